/* Cabling plans that have only names, against a fabric as it describes itself. */
#include <glib.h>

#include "sm/core/json.h"
#include "sm/view/diff.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

#define LEAF "\"MF0;leaf1:MQM8700/U1\""
#define BOARD "\"MF0;core:MCS8500/L06/U2\""
#define SPINE "\"MF0;core:MCS8500/S01/U1\""
#define SHARP "\"Mellanox Technologies Aggregation Node\""

#define HOST(name, port) "Hca 1 " name "\n[1] " LEAF "[" port "]\n"

static const char live[] =
	"Switch 41 " LEAF "\n[1] \"a.site mlx5_0\"[1]\n[2] \"b mlx5_0\"[1]\n[3] \"b mlx5_1\"[1]\n"
	"[4] \"10.1 mlx5_0\"[1]\n[21] " BOARD "[20]\n[41] " SHARP "[1]\n"
	"Switch 40 " BOARD "\n[20] " LEAF "[21]\n[21] " SPINE "[1]\n"
	"Switch 40 " SPINE "\n[1] " BOARD "[21]\n" HOST("\"a.site mlx5_0\"", "1")
		HOST("\"b mlx5_0\"", "2") HOST("\"b mlx5_1\"", "3") HOST("\"10.1 mlx5_0\"", "4")
			HOST(SHARP, "41");

static const char sheet[] = "StartDevice,StartPort,EndDevice,EndPort\n"
			    "LEAF1,Port 1,A,A mlx5_0\n"
			    "LEAF1,Port 2,B,mlx5_0\n"
			    "LEAF1,Port 3,B,mlx5_1\n"
			    "LEAF1,Port 4,10.1,mlx5_0\n"
			    "LEAF1,Port 21,CORE,Blade 6_Port 2/20\n";

static const char systems[] = "MQM8700 leaf1\n"
			      " P1 -> HCA_1 a P1\n"
			      " P2 -> HCA_2 b U1/P1\n"
			      " P3 -> HCA_2 b U2/P1\n"
			      " P4 -> HCA_1 10.1 U1/P1\n"
			      " P21 -> MCS8500 core L6/U2/P20\n";

static json_t *compare(const char *plan, const char *from, const char *to)
{
	g_autoptr(GString) text = g_string_new(plan);

	ck_assert(g_string_replace(text, from, to, 1));

	struct fabric *intended = sample_fabric(text->str), *found = sample_fabric(live);
	json_t *diff = diff_cabling(intended, found);

	shared_release(intended);
	shared_release(found);
	return diff;
}

START_TEST(a_plan_by_name_matches_without_the_links_inside_switches)
{
	for (unsigned i = 0; i < 2; i++) {
		json_auto_t *diff = compare(i ? sheet : systems, "\n", "\n");

		ck_assert(json_is_true(json_object_get(diff, "matches")));
		ck_assert_int_eq(json_integer_at(diff, "internal_links"), 2);
		ck_assert_uint_eq(json_array_size(json_object_get(diff, "extra_nodes")), 0);
	}
}
END_TEST

START_TEST(loose_names_hide_no_miswiring)
{
	static const char *const cases[][3] = {
		{ sheet, "A mlx5_0", "A mlx5_1" },
		{ sheet, "2,B,mlx5_0\nLEAF1,Port 3", "3,B,mlx5_0\nLEAF1,Port 2" },
		{ sheet, "10.1", "10.2" },
		{ sheet, "Blade 6", "Blade 7" },
		{ systems, "a P1", "a P2" },
		{ systems, "b U2", "c U2" },
		{ systems, "P3 ->", "P9 ->" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		json_auto_t *diff = compare(cases[i][0], cases[i][1], cases[i][2]);

		ck_assert_msg(json_array_size(json_object_get(diff, "miswired")), "case %zu", i);
	}
}
END_TEST

START_TEST(a_plan_that_has_one_internal_link_needs_all)
{
	json_auto_t *diff = compare(systems, "P20\n", "P20\nX core\n L6/U2/P9 -> X core S2/P1\n");

	ck_assert_uint_eq(json_array_size(json_object_get(diff, "extra")), 1);
	ck_assert_int_eq(json_integer_at(diff, "internal_links"), 1);
}
END_TEST

SUITE("matching", a_plan_by_name_matches_without_the_links_inside_switches,
      loose_names_hide_no_miswiring, a_plan_that_has_one_internal_link_needs_all)
