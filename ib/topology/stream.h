/* stream: a dump, line by line. Private to the dump readers. */
#pragma once

#include <stdio.h>

#include "ib/base/error.h"
#include "ib/topology/scan.h"

enum { STREAM_LINE_MAX = 4096 };

struct stream {
	const char *name;
	struct error *err;
	struct scan scan; /* the present line, without its end */
};

/* Calls `read_line` for each line, until one fails. */
int stream_read(struct stream *stream, FILE *in, int (*read_line)(void *context), void *context);
int stream_error(const struct stream *stream, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
