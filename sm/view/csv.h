/* csv: rows that a spreadsheet opens without running, or rewriting, any of their text. */
#pragma once

#include <glib.h>
#include <jansson.h>

struct csv;

/* It appends to `text`. */
struct csv *csv_new(GString *text);
void csv_free(struct csv *csv);

/* Text that would be taken for a formula, a number or a date gets an apostrophe in front. */
void csv_text(struct csv *csv, const char *text);
/* A string or a number; anything else is an empty cell. */
void csv_value(struct csv *csv, const json_t *value);
void csv_end_row(struct csv *csv);
