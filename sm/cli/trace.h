#pragma once

#include <jansson.h>

/* Prints the result of the daemon's "trace" command as a table. */
void print_trace(const json_t *trace);
