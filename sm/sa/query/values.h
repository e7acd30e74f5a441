/* values: a record's fields in people's terms, such as bytes and Gb/s in place of codes. */
#pragma once

#include <jansson.h>

#include "sm/sa/query/client.h"

struct value_key {
	char text[48];
};

/* Its name in JSON, which ends in its unit if it has one. */
struct value_key value_key(const struct sa_field *field);
/* A new reference. Null for a code that means nothing. Unless `whole`, a table of keys, GUIDs or
 * weights ends with its last entry in use. */
json_t *value_json(const struct sa_field *field, const uint8_t *record, bool whole);
/* Reads a value as value_json() writes it, and makes the question ask for it. */
int value_parse(const struct sa_field *field, const char *text, struct sa_question *question,
		struct error *err);
