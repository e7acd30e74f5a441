/* range: the options --hosts, --since and --until, and times as commands print them. */
#pragma once

#include <argp.h>
#include <jansson.h>

#include "ib/names.h"

struct range_options {
	const char *hosts; /* NULL if not given */
	const char *since_text, *until_text;
	bool has_since, has_until;
	int64_t since, until; /* since 1970 */
};

/* An argp child. Its input is a struct range_options. */
extern const struct argp range_argp;

/* Adds those that were given to a command's arguments, and returns these. */
json_t *range_add(const struct range_options *range, json_t *arguments);

/* Seconds since 1970 in local time, with its zone, in a form that --since takes. */
struct name range_time(double seconds);
