#include "sm/cli/table.h"

#include <glib.h>
#include <stdbool.h>

#include "ib/base/text.h"

enum { GAP = 2 };

struct column {
	unsigned width;
	bool right;
};

struct table {
	GPtrArray *cells;
	unsigned column_count;
	struct column columns[];
};

static unsigned width_of(const char *text)
{
	unsigned width = 0;

	for (; *text; text = g_utf8_next_char(text)) {
		gunichar character = g_utf8_get_char(text);

		if (character < 0x80)
			width++;
		else if (!g_unichar_iszerowidth(character))
			width += g_unichar_iswide(character) ? 2 : 1;
	}
	return width;
}

struct table *table_new(const char *headings)
{
	g_auto(GStrv) names = g_strsplit(headings, "\t", 0);
	unsigned count = MAX(g_strv_length(names), 1);
	struct table *table = g_malloc0(sizeof(*table) + count * sizeof(struct column));
	bool named = headings[strspn(headings, "\t>")];

	table->cells = g_ptr_array_new_with_free_func(g_free);
	table->column_count = count;
	for (unsigned i = 0; names[i]; i++) {
		table->columns[i].right = names[i][0] == '>';
		if (named)
			table_cell(table, "%s", names[i] + table->columns[i].right);
	}
	return table;
}

void table_free(struct table *table)
{
	g_ptr_array_unref(table->cells);
	g_free(table);
}

void table_cell(struct table *table, const char *format, ...)
{
	struct column *column = &table->columns[table->cells->len % table->column_count];
	g_autofree char *raw = NULL;
	va_list arguments;
	char *text;

	va_start(arguments, format);
	raw = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	text = g_malloc(strlen(raw) + 1);
	text_clean(text, raw, strlen(raw));
	column->width = MAX(column->width, width_of(text));
	g_ptr_array_add(table->cells, text);
}

char *table_text(const struct table *table)
{
	GString *text = g_string_new(NULL);
	unsigned spaces = 0; /* owed, and written only if something follows on the line */

	for (unsigned i = 0; i < table->cells->len; i++) {
		const struct column *column = &table->columns[i % table->column_count];
		const char *cell = table->cells->pdata[i];
		unsigned padding = column->width - width_of(cell);

		spaces += column->right ? padding : 0;
		for (; *cell && spaces; spaces--)
			g_string_append_c(text, ' ');
		g_string_append(text, cell);
		spaces += (column->right ? 0 : padding) + GAP;
		if ((i + 1) % table->column_count == 0 || i + 1 == table->cells->len) {
			g_string_append_c(text, '\n');
			spaces = 0;
		}
	}
	return g_string_free(text, FALSE);
}

void table_flush(struct table *table, FILE *out)
{
	g_autofree char *text = table_text(table);

	fputs(text, out);
	g_ptr_array_set_size(table->cells, 0);
}

void table_print(struct table *table, FILE *out)
{
	table_flush(table, out);
	table_free(table);
}
