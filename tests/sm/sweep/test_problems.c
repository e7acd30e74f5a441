/* Whatever is wrong with the fabric is an open problem, and no longer than it lasts. */

#include "hw/sim/model.h"
#include "ib/attr_opa.h"
#include "tests/support/incident.h"

static void acknowledge(struct testbed_daemon *master, const char *name)
{
	g_autofree char *request =
		g_strdup_printf("{\"port\": \"%s\", \"action\": \"silence\"}", name);
	struct error err;
	json_auto_t *result = testbed_call(master, "ack", request, &err);

	ck_assert_msg(result, "%s", err.text);
	testbed_run_for(master->bed, SECONDS(2));
}

static bool misses_something(struct testbed_daemon *master)
{
	return testbed_has_problem(master, "switch_gone") ||
	       testbed_has_problem(master, "cable_gone");
}

START_TEST(an_unknown_m_key_is_named)
{
	for (unsigned level = 1; level <= 2; level++) {
		struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
		g_autofree char *policy = g_strdup_printf(
			"keys: {file: keys, m_key_level: %u, m_key_lease: 0}", level);

		testbed_write(bed, "keys", "m_key: 0xa1");
		testbed_kill(managers_add(bed, LAST_HOST, 0, policy));
		struct testbed_daemon *master = incident_start(bed, "version: 1");

		testbed_run_for(bed, SECONDS(20));
		ck_assert_problem(master, "unknown_m_key", "previous_m_keys");
		json_decref(testbed_reload(master, policy, NULL));
		testbed_run_for(bed, SECONDS(20));
		ck_assert_sound(bed);
		ck_assert(!testbed_has_problem(master, "unknown_m_key"));
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_lost_m_key_is_replaced_when_its_lease_ends)
{
	for (unsigned level = 1; level <= 2; level++) {
		struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
		g_autofree char *policy = g_strdup_printf(
			"keys: {file: keys, m_key_level: %u, m_key_lease: 30s}", level);

		testbed_write(bed, "keys", "m_key: 0xa1");
		testbed_kill(managers_add(bed, LAST_HOST, 0, policy));
		testbed_write(bed, "keys", "m_key: 0xb2");
		struct testbed_daemon *master =
			testbed_start(bed, &(struct testbed_options){ .policy = policy });

		testbed_run_for(bed, SECONDS(20));
		ck_assert_problem(master, "unknown_m_key", "M_Key");
		testbed_run_for(bed, SECONDS(300));
		ck_assert(!testbed_has_problem(master, "unknown_m_key"));
		sim_cut(bed->sim, testbed_port(bed, "leaf2[4]"));
		ck_assert_sound(bed);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(what_has_gone_is_a_problem_until_it_returns)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = incident_start(bed, NULL);

	sim_power(bed->sim, 7, false);
	ck_assert_sound(bed);
	ck_assert(!misses_something(master));
	sim_power(bed->sim, testbed_node(bed, "leaf2"), false);
	ck_assert_sound(bed);
	master = incident_restart(master, NULL);
	ck_assert_problem(master, "switch_gone", "`maism ack leaf2`");
	ck_assert(!testbed_has_problem(master, "cable_gone"));
	sim_cut(bed->sim, testbed_port(bed, "leaf2[4]"));
	sim_power(bed->sim, testbed_node(bed, "leaf2"), true);
	ck_assert_sound(bed);
	ck_assert(!testbed_has_problem(master, "switch_gone"));
	ck_assert_problem(master, "cable_gone", "leaf2[4]");
	sim_restore(bed->sim, testbed_port(bed, "leaf2[4]"));
	ck_assert_sound(bed);
	ck_assert(!misses_something(master));
	testbed_free(bed);
}
END_TEST

START_TEST(a_replacement_or_an_acknowledgement_ends_it_too)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = incident_start(bed, NULL);

	sim_power(bed->sim, testbed_node(bed, "leaf1"), false);
	ck_assert_sound(bed);
	sim_replace(bed->sim, testbed_node(bed, "leaf1"), 0x0002c90399990000);
	sim_power(bed->sim, testbed_node(bed, "leaf1"), true);
	ck_assert_sound(bed);
	ck_assert(!misses_something(master));
	sim_power(bed->sim, testbed_node(bed, "leaf2"), false);
	sim_cut(bed->sim, testbed_port(bed, "leaf3[4]"));
	ck_assert_sound(bed);
	acknowledge(master, "leaf2");
	ck_assert_problem(master, "cable_gone", "leaf3[4]");
	acknowledge(master, "leaf3[4]");
	ck_assert(!misses_something(incident_restart(master, NULL)));
	testbed_free(bed);
}
END_TEST

START_TEST(a_name_that_a_shell_would_act_on_stays_out_of_the_remedy)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	node_id leaf = testbed_node(bed, "leaf2");

	sim_rename(bed->sim, leaf, "MF0;leaf2");
	struct testbed_daemon *master = incident_start(bed, NULL);

	sim_power(bed->sim, leaf, false);
	ck_assert_sound(bed);
	ck_assert_problem(master, "switch_gone", "`maism ack 0x");
	testbed_free(bed);
}
END_TEST

START_TEST(the_managers_own_link_takes_no_switch_with_it)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = incident_start(bed, NULL);

	sim_cut(bed->sim, generated_host(bed->fabric, 0));
	testbed_run_for(bed, SECONDS(5));
	ck_assert(testbed_has_problem(master, "own_link_down") && !misses_something(master));
	testbed_free(bed);
}
END_TEST

START_TEST(an_observer_reports_a_credit_loop)
{
	struct testbed *bed = testbed_new("torus:6:1", NULL);

	testbed_start(bed, NULL);
	ck_assert(testbed_settle(bed));
	/* Its neighbour sends them straight back. */
	port_id port0 = port_id_of(bed->fabric, testbed_node(bed, "sw3"), 0);

	device_of(bed->sim, port0)->lft[live_port(bed->sim, port0)->lid] = 2;
	struct testbed_daemon *observer =
		testbed_start(bed, &(struct testbed_options){ .host = 3, .observe = true });

	testbed_run_for(bed, SECONDS(2));
	ck_assert_problem(observer, "credit_loop", "maism verify");
	sim_cut(bed->sim, testbed_port(bed, "sw3[2]"));
	testbed_run_for(bed, SECONDS(70));
	ck_assert(!testbed_has_problem(observer, "credit_loop") && misses_something(observer));
	testbed_free(bed);
}
END_TEST

START_TEST(a_member_that_matches_nothing_is_named)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);

	sim_power(bed->sim, 5, false);
	struct testbed_daemon *master = incident_start(
		bed,
		"groups: {g: {descriptions: [node00005]}}\npartitions: {p: {pkey: 9, full: g}}");

	ck_assert_problem(master, "unmatched_member", "\"node00005\" in group \"g\"");
	sim_power(bed->sim, 5, true);
	ck_assert_sound(bed);
	ck_assert(!testbed_has_problem(master, "unmatched_member"));
	json_decref(testbed_reload(master, "partitions: {p: {pkey: 9, full: 0x1234}}", NULL));
	ck_assert_problem(master, "unmatched_member", "1234");
	testbed_free(bed);
}
END_TEST

START_TEST(a_hosts_reboots_are_no_flaps_but_its_cables_are)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = incident_start(bed, NULL);

	for (unsigned i = 0; i < 12; i++) {
		sim_power(bed->sim, 5, i % 2);
		testbed_run_for(bed, SECONDS(1));
	}
	ck_assert(!testbed_has_problem(master, "link_held"));
	for (unsigned i = 0; i < 12; i++) {
		(i % 2 ? sim_restore : sim_cut)(bed->sim, generated_host(bed->fabric, 5));
		testbed_run_for(bed, SECONDS(1));
	}
	ck_assert_problem(master, "link_held", "node00005");
	testbed_free(bed);
}
END_TEST

START_TEST(the_log_counts_a_bring_up_from_the_handover)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *first = managers_add(bed, FIRST_HOST, 9, NULL);
	struct testbed_daemon *second = managers_add(bed, LAST_HOST, 1, NULL);

	testbed_run_for(bed, SECONDS(2));
	testbed_stop(first);
	ck_assert_sound(bed);
	ck_assert_uint_eq(testbed_count_events(second, "fabric_up", " and 0."), 1);
	testbed_free(bed);
}
END_TEST

START_TEST(status_names_the_phase_of_a_running_pass)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);

	sim_set_noise(bed->sim, NO_NODE, &(struct sim_noise){ .delay = MILLISECONDS(1) });
	struct testbed_daemon *master = testbed_start(bed, NULL);

	testbed_run_for(bed, MILLISECONDS(5));
	ck_assert_status(master, "\"sweep_phase\":\"discover\"");
	testbed_free(bed);
}
END_TEST

START_TEST(a_bad_key_is_logged_with_its_sender)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master =
		incident_start(bed, "subnet: {enforce_partitions: false}\npartitions: {p: {pkey: "
				    "9, full: 0x2c90300000091}}");

	ck_assert(!traffic_reaches(bed, 2, 5, 9));
	testbed_run_for(bed, SECONDS(1));
	ck_assert_uint_eq(testbed_count_events(master, "key_violation", "from node00002"), 1);
	testbed_free(bed);
}
END_TEST

START_TEST(what_goes_with_the_master_is_missed_by_the_next)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *first = managers_add(bed, FIRST_HOST, 9, NULL);
	struct testbed_daemon *second = managers_add(bed, LAST_HOST, 1, NULL);

	testbed_run_for(bed, SECONDS(2));
	testbed_kill(first);
	sim_power(bed->sim, testbed_node(bed, "leaf0"), false);
	sim_cut(bed->sim, testbed_port(bed, "leaf2[4]"));
	testbed_run_for(bed, SECONDS(20));
	ck_assert_problem(second, "switch_gone", "switch leaf0 ");
	ck_assert_problem(second, "cable_gone", "leaf2[4]");
	ck_assert_uint_eq(testbed_count_events(second, "cable_gone", NULL), 1);
	testbed_free(bed);
}
END_TEST

START_TEST(buffers_that_are_too_small_keep_a_link_inactive)
{
	struct testbed *bed = managers_bed(DIALECT_OMNIPATH);

	field_put(bed->sim->ports[testbed_port(bed, "node00005")].info, OPA_PORT_BUFFER_SPACE, 8);
	struct testbed_daemon *master = incident_start(bed, NULL);

	ck_assert_problem(master, "buffer_space", "leaf2[2]");
	ck_assert(traffic_reaches(bed, 0, 4, 1) && !traffic_reaches(bed, 0, 5, 1));
	testbed_free(bed);
}
END_TEST

SUITE("problems", what_goes_with_the_master_is_missed_by_the_next,
      buffers_that_are_too_small_keep_a_link_inactive, a_bad_key_is_logged_with_its_sender,
      an_unknown_m_key_is_named, a_lost_m_key_is_replaced_when_its_lease_ends,
      what_has_gone_is_a_problem_until_it_returns, a_replacement_or_an_acknowledgement_ends_it_too,
      the_managers_own_link_takes_no_switch_with_it, an_observer_reports_a_credit_loop,
      a_member_that_matches_nothing_is_named, a_hosts_reboots_are_no_flaps_but_its_cables_are,
      a_name_that_a_shell_would_act_on_stays_out_of_the_remedy,
      the_log_counts_a_bring_up_from_the_handover, status_names_the_phase_of_a_running_pass)
