/*
 * error: why a call failed, in words for the person who must fix it.
 *
 * A message names the place, the cause and the remedy. It has no prefix and no final newline.
 */
#pragma once

struct error {
	char text[1024];
};

/* Returns `code`, a negative errno, so that a caller can fail in one line. `err` may be NULL. */
int error_set(struct error *err, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
