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

/* Takes over `found`. */
static json_t *compare_with(struct fabric *found, const char *text, unsigned flags)
{
	struct cabling_plan *plan;
	struct error err;

	ck_assert_msg(!(strchr(text, '\n') ?
				cabling_plan_parse("plan", text, found->dialect, &plan, &err) :
				cabling_plan_load(text, found->dialect, &plan, &err)),
		      "%s", err.text);

	json_t *diff = diff_cabling(plan, found, flags);

	shared_release(plan);
	shared_release(found);
	return diff;
}

static json_t *compare(const char *plan, const char *from, const char *to)
{
	g_autoptr(GString) text = g_string_new(plan);

	ck_assert(g_string_replace(text, from, to, 1));
	return compare_with(sample_fabric(live), text->str, 0);
}

static size_t count(const json_t *diff, const char *kind)
{
	return json_array_size(json_object_get(diff, kind));
}

static bool matches(const json_t *diff)
{
	return json_is_true(json_object_get(diff, "matches"));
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

START_TEST(a_link_is_held_to_as_much_of_its_rate_as_the_plan_gives)
{
#define ARROW(text) "X leaf0\n P1 " text " HCA_1 node00000 P1\n"
#define SHEET(mbps)                                                                                \
	"StartDevice,StartPort,EndDevice,EndPort,Speed\nleaf0,1,node00000,mlx5_0," mbps "\n"
	static const struct {
		const char *plan;
		bool is_met;
	} cases[] = {
		{ ARROW("->"), true },
		{ ARROW("-2x->"), true },
		{ ARROW("-4x->"), false },
		{ ARROW("-2x-25G->"), true },
		{ ARROW("-4x-25G->"), false },
		{ ARROW("-1x-100G->"), false },
		{ SHEET(""), true },
		{ SHEET("100000"), true },
		{ SHEET("200000"), false },
		{ SHEET("200 Gb/s"), false },
		{ SHEET("\"200,000\""), false },
		{ SHEET("hdr"), false },
		{ SHEET("2xHDR"), true },
	};

	ck_assert(cabling_plan_parse("plan", SHEET("123"), DIALECT_INFINIBAND,
				     &(struct cabling_plan *){ 0 }, NULL));
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		json_auto_t *diff = compare_with(sample_fabric("fattree2:4,rate=2xHDR"),
						 cases[i].plan, COMPARE_PART);

		ck_assert_msg(matches(diff) == cases[i].is_met &&
				      count(diff, "degraded") == !cases[i].is_met,
			      "case %zu", i);
		ck_assert_int_eq(json_integer_at(diff, "outside_links"), 15);
	}
}
END_TEST

START_TEST(a_plan_of_a_part_still_sees_its_own_faults)
{
	json_auto_t *diff = compare_with(sample_fabric("fattree2:4"),
					 "X leaf0\n P3 -> X spine0 P1\n P1 -> HCA_1 node00002 "
					 "P1\nX leaf1\n P4 -> X spine1 P2\n",
					 COMPARE_PART);

	ck_assert(!matches(diff));
	ck_assert_uint_eq(count(diff, "miswired"), 1);
	ck_assert_uint_eq(count(diff, "extra"), 0);
	ck_assert_uint_eq(count(diff, "unplanned"), 2);
}
END_TEST

static void replace(struct fabric *fabric, const char *name)
{
	node_id old = sample_node(fabric, name);
	node_id node =
		fabric_add_node(fabric, NODE_SWITCH, 0xabc000 + old, fabric->nodes[old].port_count);

	g_strlcpy(fabric->nodes[node].description, "Quantum Mellanox Technologies",
		  DESCRIPTION_SIZE);
	for (unsigned number = 1; number <= fabric->nodes[old].port_count; number++)
		if (port_of(fabric, old, number)->peer != NO_PORT)
			fabric_connect(fabric, port_id_of(fabric, node, number),
				       port_of(fabric, old, number)->peer);
	fabric_remove_node(fabric, old);
}

START_TEST(replaced_switches_are_known_by_their_neighbours)
{
	for (unsigned is_miswired = 0; is_miswired < 2; is_miswired++) {
		struct fabric *found = sample_fabric("fattree3:4");
		port_id ends[] = { sample_port(found, "node00000"),
				   sample_port(found, "node00001") };

		replace(found, "leaf0-0");
		replace(found, "spine0-0");
		replace(found, "core0-0");
		if (is_miswired) {
			port_id first = found->ports[ends[0]].peer;

			fabric_connect(found, ends[0], found->ports[ends[1]].peer);
			fabric_connect(found, ends[1], first);
		}
		json_auto_t *diff = compare_with(found, "fattree3:4", 0);

		ck_assert_uint_eq(count(diff, "replaced"), 3);
		ck_assert_uint_eq(count(diff, "miswired"), 2 * is_miswired);
		ck_assert(matches(diff) == !is_miswired);
	}
}
END_TEST

START_TEST(a_part_cabled_to_the_wrong_switch_is_no_replacement)
{
	json_auto_t *diff =
		compare_with(sample_fabric("fattree2:8"),
			     "X spine9\n P1 -> X leaf0 P5\n P2 -> X leaf1 P5\n", COMPARE_PART);

	ck_assert_uint_eq(count(diff, "miswired"), 2);
}
END_TEST

SUITE("matching", a_link_is_held_to_as_much_of_its_rate_as_the_plan_gives,
      a_plan_of_a_part_still_sees_its_own_faults, replaced_switches_are_known_by_their_neighbours,
      a_part_cabled_to_the_wrong_switch_is_no_replacement,
      a_plan_by_name_matches_without_the_links_inside_switches, loose_names_hide_no_miswiring,
      a_plan_that_has_one_internal_link_needs_all)
