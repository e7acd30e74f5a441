/* Each line is a switch, a destination and a port, and each of those is laid out only once. */
#include "sm/cli/route_table.h"

#include "ib/routes.h"
#include "sm/cli/table.h"

struct column {
	GHashTable *rows; /* LID -> the index of its line */
	struct table *table;
	char **lines; /* the heading comes first */
};

static struct column column_new(const char *headings)
{
	return (struct column){ g_hash_table_new(NULL, NULL), .table = table_new(headings) };
}

static unsigned row_of(const struct column *column, lid_t lid)
{
	return GPOINTER_TO_UINT(g_hash_table_lookup(column->rows, GUINT_TO_POINTER(lid)));
}

static void column_add(struct column *column, const struct report *report, lid_t lid)
{
	if (row_of(column, lid))
		return;
	const char *name = directory_name_of_lid(report->directory, lid);

	g_hash_table_insert(column->rows, GUINT_TO_POINTER(lid),
			    GUINT_TO_POINTER(g_hash_table_size(column->rows) + 1));
	table_cell(column->table, "%s", name && *name ? name : "-");
	table_cell(column->table, "%u", lid);
}

static void column_lay_out(struct column *column)
{
	g_autofree char *text = table_text(column->table);

	column->lines = g_strsplit(text, "\n", 0);
}

static void column_free(struct column *column)
{
	g_hash_table_unref(column->rows);
	table_free(column->table);
	g_strfreev(column->lines);
}

struct block {
	lid_t lid, first;
	const uint8_t *ports;
};

static struct block block_at(const struct sa_table *table, unsigned index)
{
	const uint8_t *record = sa_table_record(table, index);

	return (struct block){ sa_get(table->layout, record, "lid"),
			       sa_get(table->layout, record, "block") * LFT_BLOCK,
			       record + table->layout->body };
}

static void print_block(struct block block, const struct column *from, const struct column *to,
			GString *text)
{
	const char *start = from->lines[row_of(from, block.lid)];

	for (unsigned at = 0; at < LFT_BLOCK; at++) {
		char end[] = "      \n", *digit = end + strlen("     ");
		unsigned port = block.ports[at];

		if (port == NO_ROUTE)
			continue;
		do
			*digit-- = (char)('0' + port % 10);
		while (port /= 10);
		g_string_append(g_string_append(text, start), "  ");
		g_string_append(g_string_append(text, to->lines[row_of(to, block.first + at)]),
				end);
	}
}

bool route_table_print(const struct report *report, FILE *out)
{
	struct column from = column_new("NAME\t>LID"), to = column_new("TO NAME\t>TO LID");
	g_autoptr(GString) text = g_string_new(NULL);

	for (unsigned index = 0; index < report->table->count; index++) {
		struct block block = block_at(report->table, index);

		column_add(&from, report, block.lid);
		for (unsigned at = 0; at < LFT_BLOCK; at++)
			if (block.ports[at] != NO_ROUTE)
				column_add(&to, report, block.first + at);
	}
	column_lay_out(&from);
	column_lay_out(&to);

	bool has_routes = g_hash_table_size(to.rows);

	if (has_routes)
		fprintf(out, "%s  %s  PORT\n", from.lines[0], to.lines[0]);
	for (unsigned index = 0; index < report->table->count && !ferror(out); index++) {
		print_block(block_at(report->table, index), &from, &to, g_string_truncate(text, 0));
		fwrite(text->str, 1, text->len, out);
	}
	column_free(&from);
	column_free(&to);
	return has_routes;
}
