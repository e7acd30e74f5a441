#include <glib.h>

#include "ib/base/text.h"
#include "sm/core/json.h"
#include "sm/core/readings.h"
#include "sm/view/diff.h"
#include "sm/view/trace.h"
#include "sm/view/view.h"
#include "sm/view/words.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

static const char hostile[] = "\"];</script><!--&lt;\\\033[2J\n\xff,x=y\\";
static const char cleaned[] = "\"];</script><!--&lt;\\?[2J??,x=y\\";

static void describe(struct fabric *fabric, const char *name, const char *description)
{
	text_clean(fabric->nodes[sample_node(fabric, name)].description, description,
		   strlen(description));
}

static char *render(const struct fabric *fabric, const struct readings *readings,
		    const char *format)
{
	struct view view = { .fabric = fabric, .readings = readings };

	return sample_output(view_format_find(format)->write(&view, out));
}

static void assert_words(const json_t *cable, const char *expected)
{
	struct name name = words_cable(cable, "<->");

	ck_assert_str_eq(name.text, expected);
}

START_TEST(a_hostile_description_stays_text)
{
	struct fabric *fabric = sample_addressed("fattree2:2", 0);

	describe(fabric, "node00000", hostile);
	describe(fabric, "leaf1", hostile);

	g_autofree char *records = render(fabric, NULL, "ibnetdiscover"),
			*json = render(fabric, NULL, "json");
	g_autofree char *dot = render(fabric, NULL, "dot"), *slurm = render(fabric, NULL, "slurm");
	g_autofree char *html = render(fabric, NULL, "html");
	struct fabric *again = sample_fabric(records);
	json_auto_t *parsed = json_loads(json, 0, NULL);
	const char *data = strstr(html, "{\"status\"");
	json_auto_t *embedded = json_loadb(data, strcspn(data, "<"), 0, NULL);

	ck_assert_str_eq(again->nodes[0].description, cleaned);
	ck_assert_str_eq(again->nodes[3].description, cleaned);
	ck_assert_uint_eq(port_of(again, 3, 0)->lid, port_of(fabric, 3, 0)->lid);
	ck_assert_str_eq(json_text_at(json_array_get(json_object_get(parsed, "nodes"), 0), "name"),
			 cleaned);
	ck_assert_pstr_eq(
		json_string_value(json_array_get(
			json_array_get(
				json_object_get(
					json_object_get(json_object_get(embedded, "map"), "fabric"),
					"nodes"),
				0),
			0)),
		cleaned);
	ck_assert_contains(
		dot, "label=\"&#34;];&#60;/script&#62;&#60;!--&#38;lt;\\\\?[2J??,x=y\\\\\"];\n");
	ck_assert_contains(slurm,
			   "no host name: 1 port\nSwitchName=_____script___--_lt____2J___x_y_ "
			   "Nodes=node00001\n");
	shared_release(again);
	shared_release(fabric);
}
END_TEST

START_TEST(levels_rise_from_the_leaves)
{
	struct fabric *fabric = sample_fabric("fattree3:8:2");

	/* One host on a core does not make it a leaf. */
	fabric_connect(fabric, sample_port(fabric, "node00000"), sample_port(fabric, "core0-0[8]"));
	for (unsigned number = 1; number <= 8; number++)
		fabric_disconnect(fabric, sample_port(fabric, "core3-3") + number);

	g_autofree uint32_t *levels = view_levels(fabric);
	static const char *const names[] = { "node00000", "leaf1-0", "spine0-3", "core0-0" };

	for (unsigned level = 0; level < G_N_ELEMENTS(names); level++)
		ck_assert_uint_eq(levels[sample_node(fabric, names[level])], level);
	ck_assert_uint_eq(levels[sample_node(fabric, "core3-3")], 1);
	shared_release(fabric);
}
END_TEST

START_TEST(slurm_gets_a_tree_whatever_the_cabling)
{
	struct fabric *tree = sample_fabric("fattree2:4:2"), *ring = sample_fabric("torus:3:1");
	struct fabric *mixed = sample_fabric("fattree2:10:2");

	describe(tree, "node00001", "node00000 mlx5_1");
	describe(tree, "node00002", "MT4123 ConnectX6 Mellanox Technologies");
	describe(tree, "leaf1", "leaf0");
	describe(tree, "spine0", "leaf0");
	fabric_connect(mixed, sample_port(mixed, "node00000"), sample_port(mixed, "spine0[9]"));

	g_autofree char *of_tree = render(tree, NULL, "slurm"),
			*of_ring = render(ring, NULL, "slurm");
	g_autofree char *of_mixed = render(mixed, NULL, "slurm");

	ck_assert_str_eq(strstr(of_tree, "Sw"),
			 "SwitchName=leaf0 Nodes=node00000\nSwitchName=leaf0-2 Nodes=node00003\n"
			 "SwitchName=leaf0-3 Switches=leaf0,leaf0-2\nSwitchName=spine1 "
			 "Switches=leaf0,leaf0-2\n");
	ck_assert(g_str_has_suffix(
		of_ring, "SwitchName=sw2 Nodes=node00002\nSwitchName=fabric Switches=sw[0-2]\n"));
	ck_assert_contains(of_mixed, "SwitchName=spine0-hosts Nodes=node00000\nSwitchName=spine0 "
				     "Switches=spine0-hosts,leaf[0-1]\n");
	shared_release(tree);
	shared_release(ring);
	shared_release(mixed);
}
END_TEST

START_TEST(a_rail_group_is_one_leaf_and_a_stray_cable_merges_no_more)
{
	struct fabric *fabric = sample_fabric("fattree2:8,rails=4");
	const char *const hosts[] = { "NODE00000", "node00001", "node00005", "node00099", NULL };
	port_id ends[] = { sample_port(fabric, "node00000 mlx5_0"),
			   sample_port(fabric, "node00004 mlx5_0") };
	port_id first = fabric->ports[ends[0]].peer;

	fabric_connect(fabric, ends[0], fabric->ports[ends[1]].peer);
	fabric_connect(fabric, ends[1], first);
	describe(fabric, "node00001 mlx5_2", "node00001.site mlx5_2");
	describe(fabric, "leaf4", "MF0;leaf4:MQM8700/U1");

	g_autofree char *tree = render(fabric, NULL, "slurm");
	g_autofree char *blocks = sample_output(
		view_write_slurm_blocks(&(struct view){ fabric, .hosts = hosts }, out));

	ck_assert_contains(tree, "# The rails leaf[0-3]\nSwitchName=leaf0 Nodes=node[00000-00003]\n"
				 "# The rails leaf[4-7]\nSwitchName=leaf4 Nodes=node[00004-00007]\n"
				 "SwitchName=spine0 Switches=leaf[0,4]\n");
	ck_assert_contains(blocks, "no such hosts: node00099\n");
	ck_assert_contains(blocks, " Nodes=NODE00000,node00001\n");
	ck_assert(g_str_has_suffix(blocks, " Nodes=node00005\nBlockSizes=1,2\n"));
	shared_release(fabric);
}
END_TEST

static struct readings *with_bad_port(const struct fabric *fabric, const char *name)
{
	struct readings *readings = readings_new(fabric);

	readings->ports[sample_port(fabric, name)] =
		(struct port_reading){ .totals[COUNTER_SYMBOL_ERRORS] = 77,
				       .counters = 1 << COUNTER_SYMBOL_ERRORS,
				       .recent_errors = 70,
				       .load = 0.5F,
				       .findings = 1 << FINDING_SYMBOL_ERRORS,
				       .health = HEALTH_BAD,
				       .polled = true };
	return readings;
}

START_TEST(load_and_health_are_shown)
{
	struct fabric *fabric = sample_addressed("fattree2:2", 0);
	struct readings *readings = with_bad_port(fabric, "spine0[2]");
	g_autofree char *json = render(fabric, readings, "json"),
			*dot = render(fabric, readings, "dot");
	g_autofree char *html = render(fabric, readings, "html");

	ck_assert_contains(json, "\"symbol_errors\": 77");
	ck_assert_contains(dot, "[taillabel=2, headlabel=2, tooltip=\"4xEDR\", color=red]");
	ck_assert(strstr(html, "\"loads\":[-1,-1,-1,50],\"healths\":\"0004\""));
	ck_assert(strstr(html, "\"notes\":[[3,70,[\"symbol_errors\"]]]"));
	shared_release(readings);
	shared_release(fabric);
}
END_TEST

START_TEST(a_trace_shows_each_hop_and_where_it_ends)
{
	struct fabric *fabric = sample_addressed("fattree2:2", 1);
	struct routes *routes = sample_routes(fabric, 1);
	struct snapshot *snapshot = snapshot_new(fabric, routes, NULL, NULL, NULL, 1);
	struct readings *readings = with_bad_port(fabric, "spine0[2]");
	lid_t second = sample_lid(fabric, "node00001") + 1;
	g_autofree char *by_lid = g_strdup_printf("%u", second);
	struct error err;

	routes_edit(routes, sample_node(fabric, "spine0"))[second] = NO_ROUTE;

	json_auto_t *whole = trace_path(snapshot, readings, "node00000", "node00001", &err);
	json_auto_t *broken = trace_path(snapshot, NULL, "node00000", by_lid, &err);
	const json_t *hop = json_array_get(json_object_get(whole, "hops"), 2);

	ck_assert(json_is_true(json_object_get(whole, "arrives")) &&
		  json_is_false(json_object_get(broken, "arrives")));
	ck_assert_uint_eq(json_array_size(json_object_get(whole, "hops")), 4);
	ck_assert_uint_eq(json_array_size(json_object_get(broken, "hops")), 2);
	assert_words(hop, "spine0[2] <-> leaf1[2]");
	ck_assert_str_eq(json_text_at(json_object_get(hop, "from_counters"), "health"), "bad");
	ck_assert_ptr_null(trace_path(snapshot, NULL, "node00000", "nobody", &err));
	ck_assert_contains(err.text, "nobody");
	for (node_id node = 0; node < routes->node_count; node++)
		shared_release(g_steal_pointer(&routes->lft[node]));
	ck_assert_ptr_null(trace_path(snapshot, NULL, "node00000", "node00001", &err));
	ck_assert_contains(err.text, "ask the master");
	shared_release(readings);
	shared_release(snapshot);
	shared_release(routes);
	shared_release(fabric);
}
END_TEST

static const json_t *only(const json_t *diff, const char *key)
{
	ck_assert_uint_eq(json_array_size(json_object_get(diff, key)), 1);
	return json_array_get(json_object_get(diff, key), 0);
}

START_TEST(a_diff_sorts_cables_into_missing_extra_and_miswired)
{
	struct fabric *intended = sample_fabric("fattree2:8:3"), *found = fabric_copy(intended);

	fabric_remove_node(found, sample_node(found, "node00005"));
	fabric_connect(found, sample_port(found, "spine0[7]"), sample_port(found, "spine1[7]"));
	fabric_connect(found, sample_port(found, "leaf2[8]"), sample_port(found, "spine2[8]"));
	describe(found, "leaf0", "renamed");

	json_auto_t *diff = diff_cabling(&(struct cabling_plan){ .fabric = intended }, found, 0);

	ck_assert(json_is_false(json_object_get(diff, "matches")));
	assert_words(only(diff, "missing"), "node00005 mlx5_0[1] <-> leaf1[2]");
	assert_words(only(diff, "extra"), "spine0[7] <-> spine1[7]");
	assert_words(json_object_get(only(diff, "miswired"), "intended"), "leaf2[8] <-> spine3[3]");
	assert_words(only(only(diff, "miswired"), "found"), "leaf2[8] <-> spine2[8]");
	ck_assert_str_eq(json_text_at(only(diff, "missing_nodes"), "name"), "node00005 mlx5_0");
	shared_release(found);
	shared_release(intended);
}
END_TEST

START_TEST(a_plan_needs_no_real_guids_and_may_be_a_port_list)
{
	static const char records[] =
		"Switch 2 \"S-00000000000000a0\" # \"sw\"\n[1] \"H-0000000000000010\"[1]\n[2] "
		"\"H-0000000000000010\"[2]\n"
		"Ca 2 \"H-0000000000000010\" # \"dual\"\n[1](11) "
		"\"S-00000000000000a0\"[1]\n[2](12) \"S-00000000000000a0\"[2]\n";
	static const char *const same[] = {
		"Switch 2 \"sw\"\n[1] \"dual\"[1]\n[2] \"dual\"[2]\nHca 2 \"dual\"\n[1] "
		"\"sw\"[1]\n[2] \"sw\"[2]\n",
		"SW 1 1 0xa0 4x SDR - CA 2 1 0x11 ( 'sw' - 'dual' )\nSW 1 2 0xa0 4x SDR - CA 3 2 "
		"0x12 ( 'sw' - 'dual' )\n"
		"CA 2 1 0x11 4x SDR - SW 1 1 0xa0 ( 'dual' - 'sw' )\nCA 3 2 0x12 4x SDR - SW 1 2 "
		"0xa0 ( 'dual' - 'sw' )\n",
	};

	for (size_t i = 0; i < G_N_ELEMENTS(same); i++) {
		struct fabric *one = sample_fabric(records), *other = sample_fabric(same[i]);
		json_auto_t *forth =
			diff_cabling(&(struct cabling_plan){ .fabric = one }, other, 0);
		json_auto_t *back = diff_cabling(&(struct cabling_plan){ .fabric = other }, one, 0);

		ck_assert(json_is_true(json_object_get(forth, "matches")) &&
			  json_equal(forth, back));
		ck_assert_uint_eq(json_array_size(json_object_get(forth, "extra_nodes")), 0);
		shared_release(one);
		shared_release(other);
	}
}
END_TEST

SUITE("views", a_hostile_description_stays_text, levels_rise_from_the_leaves,
      slurm_gets_a_tree_whatever_the_cabling,
      a_rail_group_is_one_leaf_and_a_stray_cable_merges_no_more, load_and_health_are_shown,
      a_trace_shows_each_hop_and_where_it_ends, a_diff_sorts_cables_into_missing_extra_and_miswired,
      a_plan_needs_no_real_guids_and_may_be_a_port_list)
