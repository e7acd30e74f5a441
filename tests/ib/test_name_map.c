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
					      "0x4\"tight\"",
					      "names", NULL);

	ck_assert_str_eq(name_map_find(map, 0x0002c90300001234), "leaf 1 # top");
	ck_assert_str_eq(name_map_find(map, 2), "?<b>");
	ck_assert_str_eq(name_map_find(map, 0x0002c90300000003), "spine3");
	ck_assert_str_eq(name_map_find(map, 4), "tight");
	ck_assert(!name_map_find(map, 5) && !name_map_find(NULL, 2));
	shared_release(map);
}
END_TEST

START_TEST(a_fault_names_its_line)
{
	static const char *const cases[][2] = {
		{ "\nleaf1 0x1", "names:2: \"leaf1\" is not a node GUID" },
		{ "0x0 \"zero\"", "not a node GUID" },
		{ "0x1 \"leaf", "no closing quote" },
		{ "0x1 leaf\"", "no opening quote" },
		{ "0x1 \"a\" 0x2 \"b\"", "text follows the name" },
		{ "0x1 \u201cleaf\u201d", "curly quotes" },
		{ "0x1 # \"a\"", "no name follows" },
		{ "0x1 \"a\"\n0x01 \"b\"", "names:2: line 1 already names" },
		{ "0x1 12345678901234567890123456789012345678901234567890123456789012345",
		  "65 bytes" },
	};
	struct error err;

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		ck_assert(!name_map_parse(cases[i][0], "names", &err));
		ck_assert_contains(err.text, cases[i][1]);
	}
	ck_assert(!name_map_load("/nonexistent/names", &err));
	ck_assert_contains(err.text, "/nonexistent/names");
}
END_TEST

SUITE("name_map", the_usual_forms_are_read, a_fault_names_its_line)
