/* table: aligned columns for a terminal, measured in the cells that UTF-8 text takes there. */
#pragma once

#include <stdio.h>

struct table;

/*
 * Headings are separated by tabs, and one that starts with '>' aligns its column to the right:
 * "NODE\t>LID". If all are empty, as in "\t", there is no heading line.
 */
struct table *table_new(const char *headings);
void table_free(struct table *table);

/* Adds the next cell; a row ends when it is full. Control codes and invalid UTF-8 become '?'. */
void table_cell(struct table *table, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* No line ends in a space. Free the text with g_free(). */
char *table_text(const struct table *table);
/* Between rows: prints and forgets those so far. Columns keep their widths, and may grow. */
void table_flush(struct table *table, FILE *out);
/* Prints the table, and frees it. */
void table_print(struct table *table, FILE *out);
