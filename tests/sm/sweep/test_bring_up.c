#include <infiniband/umad_sm.h>

#include "ib/attr_ib.h"
#include "ib/topology/topology.h"
#include "sm/core/json.h"
#include "tests/support/suite.h"
#include "tests/support/traffic.h"

static struct fabric *load(const char *topology)
{
	struct fabric *fabric;

	ck_assert_int_eq(topology_load(topology, DIALECT_INFINIBAND, &fabric, NULL), 0);
	return fabric;
}

static node_id add_node(struct fabric *fabric, enum node_type type, unsigned ports,
			const char *name)
{
	uint64_t guid = 0x7000 + 0x100 * fabric->node_count;
	node_id node = fabric_add_node(fabric, type, guid, ports);

	g_strlcpy(fabric->nodes[node].description, name, sizeof(fabric->nodes[node].description));
	for (unsigned number = type != NODE_SWITCH; number <= (type == NODE_SWITCH ? 0 : ports);
	     number++)
		fabric_set_port_guid(fabric, port_id_of(fabric, node, number), guid + number);
	return node;
}

static void join(struct fabric *fabric, node_id a, unsigned a_port, node_id b, unsigned b_port,
		 enum link_speed speed)
{
	fabric_connect(fabric, port_id_of(fabric, a, a_port), port_id_of(fabric, b, b_port));
	port_of(fabric, a, a_port)->rate = port_of(fabric, b, b_port)->rate =
		(struct link_rate){ 4, speed };
}

static uint64_t port_field(struct testbed *bed, port_id port, uint32_t field)
{
	uint8_t info[SIM_ATTRIBUTE_MAX];

	ck_assert_int_gt(sim_read(bed->sim, port, UMAD_SM_ATTR_PORT_INFO,
				  bed->fabric->ports[port].number, info),
			 0);
	return field_get(info, field);
}

static void assert_nothing_refused(struct testbed *bed)
{
	struct sim_stats stats;

	sim_stats(bed->sim, &stats);
	ck_assert_msg(!stats.refused, "%s", stats.last_refusal);
}

START_TEST(every_shape_comes_up_with_no_refusal)
{
	static const char *const shapes[] = { "fattree2:8", "fattree3:4,drop-links=0.1",
					      "torus:5:1", "dragonfly:3:1:2", "random:12:4:1" };

	for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++) {
		struct testbed *bed = testbed_new(
			shapes[i], &(struct sim_options){ .watch = true, .ipoib = true });
		struct testbed_daemon *master = testbed_start(bed, NULL);
		struct error err;

		traffic_assert_sound(master);
		ck_assert_msg(
			testbed_run_until(bed, !traffic_check_broadcast(bed, &err), SECONDS(5)),
			"%s", err.text);
		assert_nothing_refused(bed);
		ck_assert_uint_eq(testbed_count_events(master, "fabric_up", NULL), 1);
		ck_assert_uint_eq(testbed_count_events(master, "link_up", NULL), 0);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(two_hosts_back_to_back)
{
	struct fabric *fabric = fabric_new(DIALECT_INFINIBAND);
	node_id a = add_node(fabric, NODE_ADAPTER, 1, "a"),
		b = add_node(fabric, NODE_ADAPTER, 2, "b");

	join(fabric, a, 1, b, 2, SPEED_EDR);
	struct testbed *bed = testbed_on(fabric, NULL);
	struct testbed_daemon *master = testbed_start(bed, NULL);

	traffic_assert_sound(master);
	/* No switch sends a trap about this. */
	sim_reboot(bed->sim, b);
	testbed_run_for(bed, SECONDS(2));
	traffic_assert_sound(master);
	assert_nothing_refused(bed);
	testbed_free(bed);
}
END_TEST

START_TEST(odd_nodes_cables_and_speeds)
{
	struct fabric *fabric = fabric_new(DIALECT_INFINIBAND);
	node_id own = add_node(fabric, NODE_ADAPTER, 2, "own"),
		dual = add_node(fabric, NODE_ADAPTER, 2, "dual");
	node_id left = add_node(fabric, NODE_SWITCH, 65, "left"),
		right = add_node(fabric, NODE_SWITCH, 8, "right");
	node_id router = add_node(fabric, NODE_ROUTER, 1, "router"),
		sharp = add_node(fabric, NODE_ADAPTER, 1, "Aggregation Node");

	join(fabric, own, 1, left, 1, SPEED_NDR);
	join(fabric, own, 2, right, 1, SPEED_FDR);
	join(fabric, dual, 1, right, 2, SPEED_QDR);
	join(fabric, dual, 2, left, 2, SPEED_XDR);
	join(fabric, left, 3, right, 3, SPEED_HDR);
	join(fabric, left, 4, right, 4, SPEED_SDR);
	join(fabric, left, 5, left, 6, SPEED_EDR);
	join(fabric, router, 1, right, 5, SPEED_EDR);
	join(fabric, sharp, 1, left, 65, SPEED_NDR);
	port_of(fabric, router, 1)->mtu_cap = mtu_code(1024);
	struct testbed *bed = testbed_on(fabric, NULL);
	struct testbed_daemon *master = testbed_start(bed, NULL);

	traffic_assert_sound(master);
	assert_nothing_refused(bed);
	const struct fabric *found = testbed_snapshot(master)->fabric;

	ck_assert_uint_eq(fabric_size(found).cables, 9);
	for (port_id port = 0; port < fabric->port_count; port++) {
		node_id node = fabric_find_node(found, node_of(fabric, port)->guid);

		if (fabric->ports[port].peer != NO_PORT)
			ck_assert_uint_eq(
				rate_mbps(port_of(found, node, fabric->ports[port].number)->rate),
				rate_mbps(fabric->ports[port].rate));
	}
	ck_assert_uint_eq(port_field(bed, port_id_of(fabric, right, 5), IB_PORT_NEIGHBOR_MTU),
			  mtu_code(1024));
	ck_assert_uint_eq(traffic_count_paths(bed, port_id_of(fabric, left, 5)), 0);
	testbed_free(bed);
}
END_TEST

START_TEST(a_manager_on_a_switch)
{
	struct testbed *bed = testbed_new("fattree2:4", NULL);

	traffic_assert_sound(testbed_start(
		bed, &(struct testbed_options){ .host = testbed_node(bed, "spine1") }));
	assert_nothing_refused(bed);
	testbed_free(bed);
}
END_TEST

START_TEST(valid_lids_are_kept_and_clashes_resolved)
{
	struct fabric *fabric = load("fattree2:4");

	port_of(fabric, 1, 1)->lid = 700;
	port_of(fabric, 2, 1)->lid = port_of(fabric, 5, 1)->lid = 90;
	struct testbed *bed = testbed_on(fabric, &(struct sim_options){ .keep_lids = true });
	struct testbed_daemon *master = testbed_start(bed, NULL);

	traffic_assert_sound(master);
	ck_assert_uint_eq(port_field(bed, port_id_of(fabric, 1, 1), IB_PORT_LID), 700);
	ck_assert_uint_eq(port_field(bed, port_id_of(fabric, 2, 1), IB_PORT_LID), 90);
	ck_assert_uint_eq(testbed_count_events(master, "lid_moved", "node00005"), 1);
	testbed_free(bed);
}
END_TEST

START_TEST(every_lid_of_an_lmc_is_routed)
{
	struct testbed *bed = testbed_new("fattree2:4", NULL);
	port_id host = testbed_port(bed, "node00005");

	traffic_assert_sound(
		testbed_start(bed, &(struct testbed_options){ .policy = "subnet: {lmc: 2}" }));
	ck_assert_uint_eq(port_field(bed, host, IB_PORT_LMC), 2);
	ck_assert_uint_eq(port_field(bed, host, IB_PORT_LID) % 4, 0);
	ck_assert_int_eq(testbed_check_fabric(bed, NULL), 0);
	testbed_free(bed);
}
END_TEST

START_TEST(too_few_lids_leave_the_rest_working)
{
	struct fabric *fabric = load("fattree2:8");

	fabric->nodes[fabric->node_count - 1].lft_cap = 64;
	struct testbed *bed = testbed_on(fabric, NULL);
	struct testbed_daemon *master =
		testbed_start(bed, &(struct testbed_options){ .policy = "subnet: {lmc: 1}" });

	ck_assert(!testbed_settle(bed));
	ck_assert(testbed_has_problem(master, "lids_exhausted"));
	ck_assert_uint_eq(port_field(bed, testbed_port(bed, "node00000"), IB_PORT_STATE),
			  PORT_ACTIVE);
	assert_nothing_refused(bed);
	testbed_free(bed);
}
END_TEST

START_TEST(duplicate_guids_stay_out)
{
	static const char *const pairs[][2] = { { "node00003", "node00006" },
						{ "spine0", "spine1" },
						{ "leaf1", "leaf2" },
						{ "node00005", "node00000" } };

	for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++) {
		struct testbed *bed =
			testbed_new("fattree2:4", &(struct sim_options){ .watch = true });
		node_id copy = testbed_node(bed, pairs[i][0]);

		sim_duplicate_guid(bed->sim, copy, testbed_node(bed, pairs[i][1]));
		struct testbed_daemon *master = testbed_start(bed, NULL);

		ck_assert(!testbed_settle(bed));
		ck_assert_msg(testbed_has_problem(master, "duplicate_guid"), "%s", pairs[i][0]);
		ck_assert_uint_eq(port_field(bed, testbed_port(bed, "node00007"), IB_PORT_STATE),
				  PORT_ACTIVE);
		sim_replace(bed->sim, copy, 0xabc0);
		testbed_run_for(bed, SECONDS(11));
		traffic_assert_sound(master);
		ck_assert(!testbed_has_problem(master, "duplicate_guid"));
		testbed_free(bed);
	}
}
END_TEST

START_TEST(silent_hosts_hold_up_nobody)
{
	struct testbed *bed = testbed_new("fattree2:8", NULL);
	port_id last = testbed_port(bed, "node00031");

	for (node_id host = 4; host < 24; host++)
		sim_silence(bed->sim, host, true);
	struct testbed_daemon *master = testbed_start(bed, NULL);

	/* All twenty are waited for at once. */
	ck_assert(testbed_run_until(bed, port_field(bed, last, IB_PORT_STATE) == PORT_ACTIVE,
				    SECONDS(2)));
	ck_assert(!testbed_settle(bed));
	ck_assert(testbed_has_problem(master, "silent_link"));
	for (node_id host = 4; host < 24; host++)
		sim_silence(bed->sim, host, false);
	testbed_run_for(bed, SECONDS(11));
	traffic_assert_sound(master);
	ck_assert(!testbed_has_problem(master, "silent_link"));
	testbed_free(bed);
}
END_TEST

START_TEST(loss_delay_and_duplication)
{
	for (uint32_t seed = 0; seed < 5; seed++) {
		struct testbed *bed = testbed_new(
			"fattree2:8", &(struct sim_options){ .seed = seed, .watch = true });

		sim_set_noise(bed->sim, NO_NODE,
			      &(struct sim_noise){ .loss = 0.15,
						   .duplication = 0.2,
						   .delay = 200,
						   .jitter = MILLISECONDS(3) });
		struct testbed_daemon *master = testbed_start(bed, NULL);

		ck_assert_msg(testbed_run_until(bed, master->subnet->sound, SECONDS(20)), "seed %u",
			      seed);
		traffic_assert_sound(master);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(slow_devices_are_never_overrun)
{
	struct testbed *bed = testbed_new("fattree2:8", &(struct sim_options){ .watch = true });

	sim_set_noise(bed->sim, NO_NODE, &(struct sim_noise){ .delay = 300 });
	struct testbed_daemon *master = testbed_start(bed, NULL);
	struct sim_stats stats;

	traffic_assert_sound(master);
	assert_nothing_refused(bed);
	/* Its first few requests are sent again too soon; then the timeout has followed it. */
	sim_set_noise(bed->sim, testbed_node(bed, "leaf3"),
		      &(struct sim_noise){ .delay = MILLISECONDS(30) });
	sim_reset_stats(bed->sim);
	sim_reboot(bed->sim, testbed_node(bed, "leaf3"));
	testbed_run_for(bed, SECONDS(5));
	traffic_assert_sound(master);
	sim_stats(bed->sim, &stats);
	ck_assert_uint_le(stats.sets[UMAD_SM_ATTR_PORT_INFO], 3 * (2 * 8 + 1));
	ck_assert_uint_eq(testbed_count_events(master, "silent_node", NULL), 0);
	testbed_free(bed);
}
END_TEST

START_TEST(an_idle_sweep_reads_only_switch_info)
{
	struct testbed *bed = testbed_new("fattree2:8", NULL);
	struct sim_stats stats;

	traffic_assert_sound(testbed_start(bed, NULL));
	sim_reset_stats(bed->sim);
	testbed_run_for(bed, SECONDS(10));
	sim_stats(bed->sim, &stats);
	ck_assert_uint_eq(stats.gets[UMAD_SM_ATTR_SWITCH_INFO], 12);
	/* And our own port, about once a second. */
	ck_assert_uint_le(stats.smps, 12 + 11);
	testbed_free(bed);
}
END_TEST

START_TEST(a_restart_writes_no_table)
{
	struct testbed *bed =
		testbed_new("torus:3x3:2", &(struct sim_options){ .ipoib = true, .watch = true });
	struct testbed_options options = { .store = true };
	struct testbed_daemon *master = testbed_start(bed, &options);

	ck_assert(testbed_settle(bed));
	ck_assert(testbed_run_until(bed, !traffic_check_broadcast(bed, NULL), SECONDS(5)));
	ck_assert(testbed_settle(bed));
	testbed_stop(master);
	sim_reset_stats(bed->sim);
	testbed_start(bed, &options);
	ck_assert(testbed_settle(bed));
	ck_assert_uint_eq(traffic_count_sets(bed, UMAD_SM_ATTR_LINEAR_FT), 0);
	ck_assert_uint_eq(traffic_count_sets(bed, UMAD_SM_ATTR_MCAST_FT), 0);
	ck_assert_uint_eq(traffic_count_sets(bed, UMAD_SM_ATTR_PKEY_TABLE), 0);
	ck_assert_uint_eq(traffic_count_sets(bed, UMAD_SM_ATTR_VL_ARB_TABLE), 0);
	/* One ClientReregister a host. */
	ck_assert_uint_eq(traffic_count_sets(bed, UMAD_SM_ATTR_PORT_INFO), 18);
	testbed_free(bed);
}
END_TEST

START_TEST(an_observer_says_what_would_change)
{
	struct testbed *bed = testbed_new("fattree2:4", NULL);

	traffic_assert_sound(testbed_start(
		bed, &(struct testbed_options){ .policy = "partitions:\n  default: {full: all}\n  "
							  "a: {pkey: 0x10, full: hosts}\n" }));
	sim_reset_stats(bed->sim);
	struct testbed_daemon *observer =
		testbed_start(bed, &(struct testbed_options){ .host = 5, .observe = true });

	testbed_run_for(bed, SECONDS(2));
	json_auto_t *status = testbed_call(observer, "status", NULL, NULL);
	const json_t *takeover = json_object_get(status, "takeover");

	ck_assert_int_eq(json_integer_at(takeover, "ports_losing_partitions"), 8);
	ck_assert_contains(json_text_at(takeover, "text"), "would move 0 LIDs");
	ck_assert_contains(json_text_at(takeover, "text"), "write 0 table blocks");
	for (unsigned attribute = 0; attribute < SIM_ATTRIBUTES; attribute++)
		ck_assert_uint_eq(traffic_count_sets(bed, attribute), 0);
	testbed_free(bed);
}
END_TEST

SUITE("bring-up", every_shape_comes_up_with_no_refusal, two_hosts_back_to_back,
      odd_nodes_cables_and_speeds, a_manager_on_a_switch, valid_lids_are_kept_and_clashes_resolved,
      every_lid_of_an_lmc_is_routed, too_few_lids_leave_the_rest_working, duplicate_guids_stay_out,
      silent_hosts_hold_up_nobody, loss_delay_and_duplication, slow_devices_are_never_overrun,
      an_idle_sweep_reads_only_switch_info, a_restart_writes_no_table,
      an_observer_says_what_would_change)
