/* The program's own files are in no library. */
#include "sm/cli/table.c" /* NOLINT(bugprone-suspicious-include) */
#include "tests/support/suite.h"

static void assert_table(const char *headings, const char *const *cells, const char *expected)
{
	struct table *table = table_new(headings);
	g_autofree char *text = NULL;

	for (; *cells; cells++)
		table_cell(table, "%s", *cells);
	text = table_text(table);
	ck_assert_str_eq(text, expected);
	table_free(table);
}

START_TEST(columns_line_up_on_a_terminal)
{
	assert_table("NODE\t>LID\tNOTE",
		     (const char *[]){ "葉葉葉", "7", "", "e\xcc\x81", "1000", "x", NULL },
		     "NODE     LID  NOTE\n"
		     "葉葉葉     7\n"
		     "e\xcc\x81       1000  x\n");
}
END_TEST

START_TEST(control_codes_never_reach_it)
{
	assert_table("\t", (const char *[]){ "\033[2J\xff\n", "b", "c", NULL }, "?[2J??  b\nc\n");
}
END_TEST

SUITE("table", columns_line_up_on_a_terminal, control_codes_never_reach_it)
