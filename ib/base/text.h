/* text: bytes from the wire or from a file, made safe to show. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "ib/base/error.h"

/*
 * Copies up to `length` bytes, or to the first NUL, as valid UTF-8 that holds no control or
 * formatting character: each offending byte becomes '?'. `out` needs `length` + 1 bytes. Quotes and
 * markup are kept, so every output format still escapes its own syntax.
 */
void text_clean(char *out, const void *bytes, size_t length);

/*
 * Reads a whole text file as NUL-terminated UTF-8 with LF line ends and no byte-order mark. Refuses
 * one of more than `limit` bytes. Free the text with g_free(). `length` may be NULL.
 */
int text_read_file(const char *path, size_t limit, char **text, size_t *length, struct error *err);

/* 1 to 16 hex digits in either case, after 0x or with colons, or exactly 16 bare digits. */
bool text_parse_guid(const char *text, uint64_t *guid);
