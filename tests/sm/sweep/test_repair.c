#include <infiniband/umad_sm.h>

#include "tests/support/incident.h"

static struct testbed_daemon *bring_up(const char *topology, const char *policy)
{
	struct testbed *bed =
		testbed_new(topology, &(struct sim_options){ .watch = true, .ipoib = true });
	struct testbed_daemon *master =
		testbed_start(bed, &(struct testbed_options){ .policy = policy, .store = true });

	traffic_assert_sound(master);
	ck_assert(testbed_run_until(bed, !traffic_check_broadcast(bed, NULL), SECONDS(5)));
	traffic_assert_sound(master);
	sim_reset_stats(bed->sim);
	return master;
}

static uint64_t count_smps(struct testbed *bed)
{
	struct sim_stats stats;

	sim_stats(bed->sim, &stats);
	return stats.smps;
}

static bool holds(struct testbed_daemon *master, const char *text)
{
	json_auto_t *status = testbed_call(master, "status", NULL, NULL);
	g_autofree char *held = json_dumps(json_object_get(status, "held"), 0);

	return strstr(held, text);
}

START_TEST(a_cut_is_repaired_without_waiting)
{
	struct testbed_daemon *master = bring_up("fattree3:6", NULL);
	struct testbed *bed = master->bed;
	struct sim_stats stats;

	sim_cut(bed->sim, testbed_port(bed, "leaf2-1[5]"));
	ck_assert_uint_gt(traffic_count_lost_pairs(bed), 0);
	testbed_run_for(bed, MILLISECONDS(50));
	ck_assert_uint_eq(traffic_count_lost_pairs(bed), 0);
	sim_stats(bed->sim, &stats);
	/* The two ends and at most the switches on the way to one, of 45. */
	ck_assert_uint_le(stats.gets[UMAD_SM_ATTR_SWITCH_INFO], 6);
	traffic_assert_sound(master);
	ck_assert_uint_eq(testbed_count_events(master, "link_down", "leaf2-1[5]"), 1);
	testbed_free(bed);
}
END_TEST

START_TEST(a_rack_boots_as_one_batch)
{
	struct testbed_daemon *master = bring_up("fattree2:8", NULL);
	struct testbed *bed = master->bed;

	for (node_id host = 8; host < 16; host++)
		sim_power(bed->sim, host, false);
	traffic_assert_sound(master);
	sim_reset_stats(bed->sim);
	for (node_id host = 8; host < 16; host++) {
		sim_power(bed->sim, host, true);
		testbed_run_for(bed, MILLISECONDS(20));
	}
	traffic_assert_sound(master);
	ck_assert_uint_le(traffic_count_sets(bed, UMAD_SM_ATTR_LINEAR_FT), 12);
	testbed_free(bed);
}
END_TEST

START_TEST(a_briefly_silent_switch_keeps_its_routes)
{
	struct testbed_daemon *master = bring_up("fattree2:8", NULL);
	struct testbed *bed = master->bed;

	sim_silence(bed->sim, testbed_node(bed, "spine1"), true);
	testbed_run_for(bed, SECONDS(25));
	ck_assert(testbed_has_problem(master, "silent_node"));
	sim_silence(bed->sim, testbed_node(bed, "spine1"), false);
	testbed_run_for(bed, SECONDS(11));
	traffic_assert_sound(master);
	ck_assert(!testbed_has_problem(master, "silent_node"));
	ck_assert_uint_eq(traffic_count_sets(bed, UMAD_SM_ATTR_LINEAR_FT), 0);
	testbed_free(bed);
}
END_TEST

START_TEST(a_switch_that_blocks_a_repair_is_given_up)
{
	struct testbed_daemon *master = bring_up("fattree2:8", NULL);
	struct testbed *bed = master->bed;

	sim_silence(bed->sim, testbed_node(bed, "spine1"), true);
	sim_cut(bed->sim, testbed_port(bed, "spine1[3]"));
	testbed_run_for(bed, SECONDS(60));
	ck_assert_uint_eq(traffic_count_lost_pairs(bed), 0);
	ck_assert_uint_eq(testbed_count_events(master, "switch_lost", "spine1"), 1);
	sim_silence(bed->sim, testbed_node(bed, "spine1"), false);
	testbed_run_for(bed, SECONDS(11));
	traffic_assert_sound(master);
	testbed_free(bed);
}
END_TEST

START_TEST(a_reboot_at_any_point_of_bring_up)
{
	for (unsigned delay = 0; delay < 40; delay++) {
		struct testbed *bed =
			testbed_new("fattree2:4", &(struct sim_options){ .watch = true });

		sim_set_noise(bed->sim, NO_NODE, &(struct sim_noise){ .delay = 100 });
		struct testbed_daemon *master = testbed_start(bed, NULL);

		testbed_run_for(bed, 400 * delay);
		sim_reboot(bed->sim, testbed_node(bed, delay % 2 ? "spine0" : "leaf0"));
		testbed_run_for(bed, SECONDS(2));
		traffic_assert_sound(master);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_flapping_link_is_held_out_and_comes_back)
{
	struct testbed_daemon *master = bring_up("fattree2:8", "damping: {hold: 20s}");
	struct testbed *bed = master->bed;
	port_id cable = testbed_port(bed, "leaf2[6]");

	for (unsigned flaps = 0; flaps < 100; flaps++) {
		sim_cut(bed->sim, cable);
		testbed_run_for(bed, MILLISECONDS(50));
		sim_restore(bed->sim, cable);
		testbed_run_for(bed, MILLISECONDS(50));
	}
	ck_assert_uint_lt(count_smps(bed), 1000);
	testbed_run_for(bed, SECONDS(2));
	traffic_assert_sound(master);
	ck_assert(holds(master, "keeps going down: held out"));
	ck_assert_uint_eq(traffic_count_paths(bed, cable), 0);
	testbed_run_for(bed, SECONDS(60));
	ck_assert(!holds(master, "leaf2"));
	ck_assert_uint_gt(testbed_count_events(master, "rebalanced", NULL), 0);
	ck_assert_uint_gt(traffic_count_paths(bed, cable), 0);
	testbed_free(bed);
}
END_TEST

static void report_errors(struct testbed *bed, const char *port)
{
	for (unsigned traps = 0; traps < 10; traps++) {
		sim_raise_trap(bed->sim, testbed_port(bed, port),
			       UMAD_SM_LINK_INTEGRITY_THRESHOLD_TRAP);
		testbed_run_for(bed, MILLISECONDS(100));
	}
}

START_TEST(the_only_way_in_is_never_held_out)
{
	struct testbed_daemon *master = bring_up("fattree2:4", NULL);
	struct testbed *bed = master->bed;

	report_errors(bed, "leaf2[3]");
	traffic_assert_sound(master);
	ck_assert_uint_eq(traffic_count_paths(bed, testbed_port(bed, "leaf2[3]")), 0);
	report_errors(bed, "leaf2[4]");
	traffic_assert_sound(master);
	ck_assert(holds(master, "keeps reporting errors: still in use"));
	testbed_free(bed);
}
END_TEST

START_TEST(a_rebalance_waits_and_loses_no_path)
{
	struct testbed_daemon *master = bring_up("fattree2:8", NULL);
	struct testbed *bed = master->bed;

	sim_power(bed->sim, testbed_node(bed, "spine2"), false);
	traffic_assert_sound(master);
	sim_power(bed->sim, testbed_node(bed, "spine2"), true);
	testbed_run_for(bed, SECONDS(29));
	ck_assert_uint_eq(traffic_count_paths(bed, testbed_port(bed, "spine2[4]")), 0);
	sim_set_noise(bed->sim, NO_NODE, &(struct sim_noise){ .delay = 100, .jitter = 900 });
	uint64_t writes = 0, end = sim_now(bed->sim) + SECONDS(10);

	while (testbed_step(bed, end)) {
		if (writes != traffic_count_sets(bed, UMAD_SM_ATTR_LINEAR_FT))
			ck_assert_uint_eq(traffic_count_lost_pairs(bed), 0);
		writes = traffic_count_sets(bed, UMAD_SM_ATTR_LINEAR_FT);
	}
	ck_assert_uint_gt(traffic_count_paths(bed, testbed_port(bed, "spine2[4]")), 0);
	traffic_assert_sound(master);
	testbed_free(bed);
}
END_TEST

START_TEST(a_drained_switch_can_be_replaced)
{
	struct testbed_daemon *master = bring_up("fattree2:8", NULL);
	struct testbed *bed = master->bed;
	node_id spine = testbed_node(bed, "spine0");

	incident_order(master, "drain", "{\"target\": \"spine0\"}");
	sim_power(bed->sim, spine, false);
	ck_assert_uint_eq(traffic_count_lost_pairs(bed), 0);
	ck_assert_int_eq(traffic_check_broadcast(bed, NULL), 0);
	traffic_assert_sound(master);
	testbed_stop(master);
	master = testbed_start(bed, &(struct testbed_options){ .store = true });
	traffic_assert_sound(master);
	sim_replace(bed->sim, spine, 0xabc0);
	sim_power(bed->sim, spine, true);
	testbed_run_for(bed, SECONDS(45));
	ck_assert_uint_eq(testbed_count_events(master, "switch_replaced", NULL), 1);
	ck_assert(holds(master, "switch spine0 is drained"));
	ck_assert_uint_eq(traffic_count_paths(bed, testbed_port(bed, "spine0[2]")), 0);
	incident_order(master, "undrain", "{\"target\": \"spine0\"}");
	testbed_run_for(bed, SECONDS(45));
	ck_assert_uint_gt(traffic_count_paths(bed, testbed_port(bed, "spine0[2]")), 0);
	traffic_assert_sound(master);
	testbed_free(bed);
}
END_TEST

START_TEST(a_cable_is_drained_and_undrained_by_either_end)
{
	struct testbed_daemon *master = bring_up("fattree2:8", NULL);
	struct testbed *bed = master->bed;

	incident_order(master, "drain", "{\"target\": \"leaf1[6]\"}");
	ck_assert_uint_eq(traffic_count_paths(bed, testbed_port(bed, "leaf1[6]")), 0);
	ck_assert_uint_eq(traffic_count_lost_pairs(bed), 0);
	incident_order(master, "undrain", "{\"target\": \"spine1[2]\"}");
	incident_refused(master, "undrain", "{\"target\": \"leaf1[6]\"}", "is not drained");
	incident_refused(master, "drain", "{\"target\": \"nobody\"}", "nobody");
	testbed_free(bed);
}
END_TEST

START_TEST(stranding_hosts_needs_force)
{
	struct testbed_daemon *master = bring_up("fattree2:4", NULL);

	incident_refused(master, "drain", "{\"target\": \"leaf2\"}", "They are: node[00004-00005]");
	ck_assert(!holds(master, "leaf2"));
	incident_order(master, "drain", "{\"target\": \"leaf2\", \"force\": true}");
	incident_order(master, "drain", "{\"target\": \"spine0\"}");
	incident_refused(master, "drain", "{\"target\": \"spine1\"}", "would strand");
	traffic_assert_sound(master);
	testbed_free(master->bed);
}
END_TEST

static bool is_up(struct testbed *bed, const char *port)
{
	struct fabric *fabric = sim_fabric(bed->sim);
	bool active = fabric->ports[testbed_port(bed, port)].state == PORT_ACTIVE;

	shared_release(fabric);
	return active;
}

START_TEST(a_disabled_port_stays_so)
{
	struct testbed_daemon *master = bring_up("fattree2:4", NULL);
	struct testbed *bed = master->bed;

	incident_order(master, "port", "{\"target\": \"node00005\", \"action\": \"disable\"}");
	ck_assert(!is_up(bed, "node00005"));
	subnet_request_sweep(master->subnet, SWEEP_FULL);
	sim_reboot(bed->sim, testbed_node(bed, "leaf2"));
	traffic_assert_sound(master);
	ck_assert(!is_up(bed, "node00005") && is_up(bed, "node00004"));
	ck_assert(holds(master, "leaf2[2] is disabled"));
	incident_refused(master, "port", "{\"target\": \"leaf2[2]\", \"action\": \"reset\"}",
			 "is disabled");
	incident_order(master, "port", "{\"target\": \"node00005\", \"action\": \"enable\"}");
	traffic_assert_sound(master);
	ck_assert(is_up(bed, "node00005"));
	sim_reset_stats(bed->sim);
	incident_order(master, "port", "{\"target\": \"leaf2[2]\", \"action\": \"reset\"}");
	traffic_assert_sound(master);
	ck_assert_uint_gt(traffic_count_sets(bed, UMAD_SM_ATTR_PORT_INFO), 4);
	incident_refused(master, "port", "{\"target\": \"leaf0[1]\", \"action\": \"disable\"}",
			 "own link");
	incident_refused(master, "port", "{\"target\": \"leaf0\", \"action\": \"disable\"}",
			 "is a switch");
	incident_refused(master, "port", "{\"target\": \"leaf0[2]\", \"action\": \"melt\"}",
			 "must be");
	testbed_free(bed);
}
END_TEST

START_TEST(cables_swapped_between_two_sweeps)
{
	struct testbed_daemon *master = bring_up("fattree2:8", NULL);
	struct testbed *bed = master->bed;

	sim_swap_cables(bed->sim, testbed_port(bed, "leaf0[5]"), testbed_port(bed, "leaf0[6]"));
	sim_swap_cables(bed->sim, testbed_port(bed, "leaf3[1]"), testbed_port(bed, "leaf5[2]"));
	testbed_run_for(bed, SECONDS(2));
	traffic_assert_sound(master);
	ck_assert_uint_eq(testbed_count_events(master, "duplicate_guid", NULL), 0);
	testbed_free(bed);
}
END_TEST

/* A Set that took a moved trunk was acknowledged by the wrong switch, so no table is known. */
START_TEST(no_link_is_activated_after_a_trunk_has_moved_until_every_table_is_read)
{
	struct testbed_daemon *master = bring_up("fattree2:8", NULL);
	struct testbed *bed = master->bed;
	struct sim_stats before, after;

	sim_stats(bed->sim, &before);
	sim_swap_cables(bed->sim, testbed_port(bed, "leaf0[5]"), testbed_port(bed, "leaf0[6]"));
	for (uint64_t end = sim_now(bed->sim) + SECONDS(2);
	     !is_up(bed, "leaf0[5]") && sim_now(bed->sim) < end;)
		testbed_step(bed, end);
	ck_assert(is_up(bed, "leaf0[5]"));
	sim_stats(bed->sim, &after);
	ck_assert_uint_ge(after.gets[UMAD_SM_ATTR_LINEAR_FT] - before.gets[UMAD_SM_ATTR_LINEAR_FT],
			  fabric_size(bed->fabric).switches);
	testbed_free(bed);
}
END_TEST

START_TEST(a_new_master_cuts_off_a_switch_that_never_answers)
{
	struct testbed_daemon *master = bring_up("torus:3x3:1", NULL);
	struct testbed *bed = master->bed;

	testbed_kill(master);
	sim_silence(bed->sim, testbed_node(bed, "sw1-1"), true);
	master = testbed_start(bed, NULL);
	testbed_run_for(bed, SECONDS(20));
	ck_assert(!is_up(bed, "sw1-1[2]"));
	sim_silence(bed->sim, testbed_node(bed, "sw1-1"), false);
	testbed_run_for(bed, SECONDS(11));
	traffic_assert_sound(master);
	testbed_free(bed);
}
END_TEST

START_TEST(our_own_link_returns_to_a_silent_switch)
{
	struct testbed_daemon *master = bring_up("fattree2:4", NULL);
	struct testbed *bed = master->bed;

	sim_cut(bed->sim, testbed_port(bed, "leaf0[1]"));
	testbed_run_for(bed, SECONDS(2));
	sim_silence(bed->sim, testbed_node(bed, "leaf0"), true);
	sim_restore(bed->sim, testbed_port(bed, "leaf0[1]"));
	testbed_run_for(bed, SECONDS(15));
	sim_silence(bed->sim, testbed_node(bed, "leaf0"), false);
	traffic_assert_sound(master);
	testbed_free(bed);
}
END_TEST

START_TEST(a_new_description_is_noticed)
{
	struct testbed_daemon *master = bring_up("fattree2:4", NULL);
	struct testbed *bed = master->bed;

	sim_rename(bed->sim, 3, "login\033[2J");
	traffic_assert_sound(master);
	const struct fabric *fabric = testbed_snapshot(master)->fabric;

	ck_assert_str_eq(
		fabric->nodes[fabric_find_node(fabric, bed->fabric->nodes[3].guid)].description,
		"login?[2J");
	testbed_free(bed);
}
END_TEST

START_TEST(a_branch_that_a_lost_term_left_unpruned_holds_up_the_waves)
{
	struct testbed_daemon *master = bring_up("fattree2:8", "damping: {error_traps: 1}");
	struct testbed *bed = master->bed;
	const struct snapshot *snapshot = testbed_snapshot(master);
	node_id leaf = testbed_node(bed, "leaf3");
	node_id modelled = fabric_find_node(snapshot->fabric, bed->fabric->nodes[leaf].guid);
	port_id branch = port_of(bed->fabric, leaf, snapshot->routes->tree_uplink[modelled])->peer;

	sim_silence(bed->sim, leaf, true);
	sim_raise_trap(bed->sim, branch, UMAD_SM_LINK_INTEGRITY_THRESHOLD_TRAP);
	ck_assert(
		testbed_run_until(bed, traffic_count_sets(bed, UMAD_SM_ATTR_MCAST_FT), SECONDS(2)));
	master->paused = true;
	testbed_run_for(bed, SECONDS(4));
	master->paused = false;
	testbed_run_for(bed, SECONDS(20));
	ck_assert_uint_eq(master->subnet->term, 2);
	ck_assert_uint_eq(traffic_count_sets(bed, UMAD_SM_ATTR_LINEAR_FT), 0);
	sim_silence(bed->sim, leaf, false);
	testbed_run_for(bed, SECONDS(11));
	traffic_assert_sound(master);
	testbed_free(bed);
}
END_TEST

SUITE("repair", a_cut_is_repaired_without_waiting, a_rack_boots_as_one_batch,
      a_briefly_silent_switch_keeps_its_routes, a_switch_that_blocks_a_repair_is_given_up,
      a_reboot_at_any_point_of_bring_up, a_flapping_link_is_held_out_and_comes_back,
      the_only_way_in_is_never_held_out, a_rebalance_waits_and_loses_no_path,
      a_drained_switch_can_be_replaced, a_cable_is_drained_and_undrained_by_either_end,
      stranding_hosts_needs_force, a_disabled_port_stays_so, cables_swapped_between_two_sweeps,
      no_link_is_activated_after_a_trunk_has_moved_until_every_table_is_read,
      a_new_master_cuts_off_a_switch_that_never_answers, our_own_link_returns_to_a_silent_switch,
      a_new_description_is_noticed, a_branch_that_a_lost_term_left_unpruned_holds_up_the_waves)
