#include "sm/view/csv.h"

#include <stdbool.h>

#define STAYS_NO_TEXT                                                                              \
	"^\\s*(?:[-=+@']|[^a-z]*(?:e|t|[ap]m|true|false|"                                          \
	"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6})?[^a-z]*$)"

struct csv {
	GString *text;
	GRegex *stays_no_text;
	bool in_row;
};

struct csv *csv_new(GString *text)
{
	struct csv *csv = g_new(struct csv, 1);

	*csv = (struct csv){ text,
			     g_regex_new(STAYS_NO_TEXT, G_REGEX_CASELESS | G_REGEX_RAW, 0, NULL),
			     false };
	return csv;
}

void csv_free(struct csv *csv)
{
	g_regex_unref(csv->stays_no_text);
	g_free(csv);
}

static void begin_cell(struct csv *csv)
{
	if (csv->in_row)
		g_string_append_c(csv->text, ',');
	csv->in_row = true;
}

void csv_text(struct csv *csv, const char *text)
{
	begin_cell(csv);
	if (!*text)
		return;
	g_string_append(csv->text, g_regex_match(csv->stays_no_text, text, 0, NULL) ? "\"'" : "\"");
	for (; *text; text++) {
		g_string_append_c(csv->text, *text);
		if (*text == '"')
			g_string_append_c(csv->text, '"');
		/* Where the semicolon is the separator, a cell begins after it. */
		if (*text == ';' && strspn(text + 1 + strspn(text + 1, " \""), "-=+@"))
			g_string_append_c(csv->text, '\'');
	}
	g_string_append_c(csv->text, '"');
}

void csv_value(struct csv *csv, const json_t *value)
{
	csv_text(csv, json_string_value(value) ?: "");
	if (json_is_number(value))
		g_string_append_printf(csv->text, "%.15g", json_number_value(value));
}

void csv_end_row(struct csv *csv)
{
	g_string_append(csv->text, "\r\n");
	csv->in_row = false;
}
