#include <glib.h>

#include "ib/base/shared.h"
#include "ib/name_map.h"
#include "tests/support/suite.h"

START_TEST(the_usual_forms_are_read)
{
	struct name_map *map = name_map_parse("# Rack 1\n\n"
					      "0x0002C90300001234 \"leaf 1 # top\" # spare\n"
					      "  0x2\t\t\"\033<b>\"\n"
					      "0002:c903:0000:0003 spine3  # no quotes\n"
					      "0x2 \"\033<b>\"\n"
					      "0x4\"tight\"\n"
					      "17 \"decimal\"");

	ck_assert_str_eq(name_map_find(map, 0x0002c90300001234), "leaf 1 # top");
	ck_assert_str_eq(name_map_find(map, 2), "?<b>");
	ck_assert_str_eq(name_map_find(map, 0x0002c90300000003), "spine3");
	ck_assert_str_eq(name_map_find(map, 4), "tight");
	ck_assert_str_eq(name_map_find(map, 17), "decimal");
	ck_assert(!name_map_warning(map, 0));
	ck_assert(!name_map_find(map, 5) && !name_map_find(NULL, 2));
	shared_release(map);
}
END_TEST

#define SIXTY "123456789012345678901234567890123456789012345678901234567890"

START_TEST(an_odd_line_leaves_a_warning_and_spares_the_others)
{
	/* The second line, the warning, and the name that GUID 1 is left with. */
	static const char *const cases[][3] = {
		{ "leaf1 0x1", "\"leaf1\" is not a node GUID", NULL },
		{ "0x0 \"zero\"", "not a node GUID", NULL },
		{ "0x1 # \"a\"", "no name follows", NULL },
		{ "0x1 \"leaf", "no closing quote", "leaf" },
		{ "0x1 leaf\"", "no opening quote", "leaf" },
		{ "0x1 \"a\" 0x2 \"b\"", "text follows the name", "a" },
		{ "0x1 \u201cleaf\u201d", "curly quotes", "\u201cleaf\u201d" },
		{ "0x07 \"second\"", "line 1 already names", NULL },
		{ "0x1 " SIXTY "abcde", "longer than", SIXTY "abcd" },
		{ "0x1 " SIXTY "abc\u00e9", "longer than", SIXTY "abc" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *text = g_strdup_printf("0x7 \"first\"\n%s\n0x8 last", cases[i][0]);
		struct name_map *map = name_map_parse(text);

		ck_assert_msg(name_map_warning(map, 0) && !name_map_warning(map, 1), "%s", text);
		ck_assert_uint_eq(name_map_warning(map, 0)->line, 2);
		ck_assert_contains(name_map_warning(map, 0)->text, cases[i][1]);
		ck_assert_pstr_eq(name_map_find(map, 1), cases[i][2]);
		ck_assert_str_eq(name_map_find(map, 7), "first");
		ck_assert_str_eq(name_map_find(map, 8), "last");
		shared_release(map);
	}
}
END_TEST

START_TEST(the_wrong_file_is_no_flood_and_a_missing_one_is_an_error)
{
	g_autoptr(GString) text = g_string_new(NULL);
	struct error err;

	for (unsigned line = 0; line < 500; line++)
		g_string_append(text, "prose\n");

	struct name_map *map = name_map_parse(text->str);

	ck_assert_contains(name_map_warning(map, 100)->text, "later ones are not listed");
	ck_assert(!name_map_warning(map, 101));
	shared_release(map);
	ck_assert(!name_map_load("/nonexistent/names", &err));
	ck_assert_contains(err.text, "/nonexistent/names");
}
END_TEST

SUITE("name_map", the_usual_forms_are_read, an_odd_line_leaves_a_warning_and_spares_the_others,
      the_wrong_file_is_no_flood_and_a_missing_one_is_an_error)
