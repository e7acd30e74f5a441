/* The PM inside whole daemons, on the simulator's strict devices. */
#include "sm/core/json.h"
#include "sm/core/readings.h"
#include "sm/core/site.h"
#include "tests/support/suite.h"
#include "tests/support/testbed.h"

static struct testbed *bed;
static struct testbed_daemon *master;

static void start(enum dialect dialect, const struct testbed_options *options)
{
	bed = testbed_new("fattree2:4", &(struct sim_options){ .dialect = dialect });
	master = testbed_start(bed, options);
	ck_assert(testbed_settle(bed));
	testbed_run_for(bed, SECONDS(11));
}

static uint64_t total(const struct testbed_daemon *daemon, port_id port, enum counter counter)
{
	const struct readings *readings = slot_hold(&daemon->subnet->counters);
	const struct port_reading *reading = readings_find(readings, bed->fabric, port);
	uint64_t value;

	ck_assert(reading && !reading->misses);
	value = reading->totals[counter];
	shared_release(readings);
	return value;
}

START_TEST(totals_survive_a_reboot_in_both_dialects)
{
	for (enum dialect dialect = 0; dialect < DIALECT_COUNT; dialect++) {
		struct sim_stats stats;
		port_id port;

		start(dialect, NULL);
		port = testbed_port(bed, "leaf2[3]");
		sim_set_counter(bed->sim, port, COUNTER_RCV_ERRORS, 500);
		testbed_run_for(bed, SECONDS(11));
		ck_assert(testbed_has_problem(master, "port_receive_errors"));
		sim_reboot(bed->sim, testbed_node(bed, "leaf2"));
		testbed_run_for(bed, SECONDS(40));
		sim_set_counter(bed->sim, port, COUNTER_RCV_ERRORS, 3);
		testbed_run_for(bed, SECONDS(11));
		ck_assert_uint_eq(total(master, port, COUNTER_RCV_ERRORS), 503);
		sim_stats(bed->sim, &stats);
		ck_assert_msg(!stats.refused_for[SIM_REFUSED_P_KEY], "%s", stats.last_refusal);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_degraded_link_is_found_and_a_sound_fabric_has_no_finding)
{
	for (enum dialect dialect = 0; dialect < DIALECT_COUNT; dialect++) {
		json_auto_t *none = NULL;

		start(dialect, NULL);
		none = testbed_call(master, "findings", NULL, NULL);
		ck_assert(none && !json_array_size(none));
		sim_degrade(bed->sim, testbed_port(bed, "leaf2[3]"),
			    (struct link_rate){ .width = 1 });
		testbed_run_for(bed, SECONDS(30));
		ck_assert_uint_eq(testbed_count_events(master, "port_narrow_link", "leaf2[3]"), 1);
		sim_degrade(bed->sim, testbed_port(bed, "leaf2[3]"), (struct link_rate){ 0 });
		testbed_run_for(bed, SECONDS(30));
		ck_assert(!testbed_has_problem(master, "port_narrow_link"));
		testbed_free(bed);
	}
}
END_TEST

START_TEST(an_observer_reads_but_never_clears)
{
	struct testbed_daemon *observer;
	port_id port;

	start(DIALECT_OMNIPATH, &(struct testbed_options){ .policy = "pm: {enabled: false}" });
	port = testbed_port(bed, "leaf2[3]");
	sim_set_counter(bed->sim, port, COUNTER_UNCORRECTABLE_ERRORS, 250);
	observer = testbed_start(bed, &(struct testbed_options){ .host = 3, .observe = true });
	testbed_run_for(bed, SECONDS(25));
	ck_assert_uint_eq(total(observer, port, COUNTER_UNCORRECTABLE_ERRORS), 250);
	ck_assert_uint_eq(sim_counter(bed->sim, port, COUNTER_UNCORRECTABLE_ERRORS), 250);

	json_decref(testbed_reload(master, "pm: {enabled: true}", NULL));
	testbed_run_for(bed, SECONDS(25));
	ck_assert_uint_eq(sim_counter(bed->sim, port, COUNTER_UNCORRECTABLE_ERRORS), 0);
	ck_assert_uint_eq(total(observer, port, COUNTER_UNCORRECTABLE_ERRORS), 250);
	ck_assert_uint_eq(total(master, port, COUNTER_UNCORRECTABLE_ERRORS), 250);
	testbed_free(bed);
}
END_TEST

START_TEST(omnipath_is_polled_for_each_vl_in_use)
{
	start(DIALECT_OMNIPATH,
	      &(struct testbed_options){
		      .policy = "partitions: {default: {full: all}, two: {pkey: 0x10, full: all}}\n"
				"qos: {classes: {bulk: {sl: 1}}, rules: [{class: bulk, partitions: "
				"two}]}" });

	const struct fabric *fabric = testbed_snapshot(master)->fabric;
	port_id from = testbed_port(bed, "node00002");
	lid_t to = fabric->ports[site_find(fabric,
					   site_of(bed->fabric, testbed_port(bed, "node00005")))]
			   .lid;

	for (unsigned i = 0; i < 3; i++)
		g_free(sim_send_packet(bed->sim, &(struct sim_packet){ .from = from,
								       .to = to,
								       .pkey = 0x8010,
								       .sl = i > 0 })
			       .receivers);
	testbed_run_for(bed, SECONDS(11));

	const struct readings *readings = slot_hold(&master->subnet->counters);
	port_id port = site_find(readings->fabric, site_of(bed->fabric, from));

	ck_assert_uint_eq(readings->ports[port].lanes, 7);
	ck_assert_int_eq(lane_counters[2], COUNTER_XMIT_PACKETS);
	ck_assert_uint_eq(readings_lane(readings, port, LANE_OF_VL0 + 1)[2], 2);
	ck_assert_uint_eq(readings_lane(readings, port, LANE_OF_VL0)[2],
			  readings->ports[port].totals[COUNTER_XMIT_PACKETS] - 2);
	shared_release(readings);
	testbed_free(bed);
}
END_TEST

START_TEST(loss_makes_no_node_silent)
{
	start(DIALECT_INFINIBAND, NULL);
	sim_set_noise(bed->sim, NO_NODE, &(struct sim_noise){ .loss = .05, .duplication = .05 });
	testbed_run_for(bed, SECONDS(600));
	ck_assert_uint_eq(testbed_count_events(master, "port_silent", NULL), 0);
	testbed_free(bed);
}
END_TEST

static json_int_t errors_recorded(void)
{
	json_auto_t *history =
		testbed_call(master, "history",
			     "{\"port\": \"node00001\", \"by\": \"day\", \"count\": 5}", NULL);
	json_int_t errors = 0;
	json_t *period;
	size_t index;

	ck_assert(history);
	json_array_foreach(json_object_get(history, "periods"), index, period)
		errors += json_integer_at(json_object_get(period, "errors"), "rcv_errors");
	return errors;
}

static void assert_history_refused(const char *arguments, const char *reason)
{
	struct error err;

	ck_assert(!testbed_call(master, "history", arguments, &err));
	ck_assert_contains(err.text, reason);
}

START_TEST(history_and_acks_outlive_the_daemon)
{
	const struct testbed_options options = { .policy = "pm: {interval: 10s}", .store = true };
	port_id port;

	start(DIALECT_INFINIBAND, &options);
	port = testbed_port(bed, "node00001");
	sim_set_counter(bed->sim, port, COUNTER_RCV_ERRORS, 500);
	testbed_run_for(bed, SECONDS(11));
	ck_assert_int_eq(errors_recorded(), 500);
	json_decref(testbed_call(master, "ack",
				 "{\"port\": \"node00001\", \"action\": \"silence\"}", NULL));
	testbed_run_for(bed, SECONDS(2));
	testbed_kill(master);

	master = testbed_start(bed, &options);
	ck_assert(testbed_settle(bed));
	testbed_run_for(bed, SECONDS(11));
	sim_set_counter(bed->sim, port, COUNTER_RCV_ERRORS, 900);
	testbed_run_for(bed, SECONDS(11));
	ck_assert_int_eq(errors_recorded(), 900);
	ck_assert(!testbed_has_problem(master, "port_receive_errors"));

	assert_history_refused("{\"port\": \"leaf0\", \"by\": \"day\", \"count\": 1}",
			       "as \"leaf0[1]\"");
	assert_history_refused("{\"port\": \"leaf0[1]\"}", "by minute, hour or day");
	json_decref(testbed_reload(master, "pm: {history_size: 0}", NULL));
	testbed_run_for(bed, SECONDS(1));
	assert_history_refused("{\"port\": \"leaf0[1]\"}", "keeps no history");
	testbed_free(bed);
}
END_TEST

START_TEST(a_host_that_has_gone_keeps_its_history)
{
	const struct testbed_options options = { .store = true };

	start(DIALECT_INFINIBAND, &options);
	sim_set_counter(bed->sim, testbed_port(bed, "node00001"), COUNTER_RCV_ERRORS, 5);
	testbed_run_for(bed, SECONDS(11));
	sim_power(bed->sim, testbed_node(bed, "node00001"), false);
	testbed_run_for(bed, SECONDS(11));
	ck_assert_int_eq(errors_recorded(), 5);
	testbed_kill(master);
	master = testbed_start(bed, &options);
	ck_assert(testbed_settle(bed));
	ck_assert_int_eq(errors_recorded(), 5);
	assert_history_refused("{\"port\": \"never\", \"by\": \"day\", \"count\": 1}",
			       "no node is called");
	testbed_free(bed);
}
END_TEST

START_TEST(a_damaged_state_file_is_acknowledged_by_name)
{
	const struct testbed_options options = { .policy = "pm: {enabled: false}", .store = true };

	start(DIALECT_INFINIBAND, &options);

	g_autofree char *path = g_build_filename(master->state_directory, "state.db", NULL);

	testbed_kill(master);
	ck_assert(g_file_set_contents(path, "", 0, NULL));
	master = testbed_start(bed, &options);
	ck_assert(testbed_has_problem(master, "store_damaged"));
	json_decref(testbed_call(master, "ack", "{\"port\": \"state.db\", \"action\": \"silence\"}",
				 NULL));
	testbed_run_for(bed, SECONDS(1));
	testbed_kill(master);
	master = testbed_start(bed, &options);
	ck_assert(!testbed_has_problem(master, "store_damaged"));
	testbed_free(bed);
}
END_TEST

/* As real ports do, the far end counts noise when the link goes and when it trains. */
static void add_noise(port_id port)
{
	static const enum counter noise[] = { COUNTER_RCV_ERRORS, COUNTER_LINK_ERROR_RECOVERIES,
					      COUNTER_XMIT_DISCARDS };

	for (size_t i = 0; i < G_N_ELEMENTS(noise); i++)
		sim_set_counter(bed->sim, port, noise[i],
				sim_counter(bed->sim, port, noise[i]) + 20);
}

START_TEST(reboots_blame_no_cable)
{
	/* Seen by a poll or not, of a host or of a switch, and busy or idle. */
	for (unsigned way = 0; way < 8; way++) {
		start(way % 3 ? DIALECT_INFINIBAND : DIALECT_OMNIPATH, NULL);

		port_id own = testbed_port(bed, way & 2 ? "spine1[3]" : "node00005");
		port_id far = bed->fabric->ports[own].peer;

		for (unsigned i = 0; i < 4; i++) {
			sim_set_counter(bed->sim, own, COUNTER_XMIT_DATA, way & 4 ? 1000000 : 0);
			testbed_run_for(bed, SECONDS(20));
			sim_power(bed->sim, bed->fabric->ports[own].node, false);
			add_noise(far);
			testbed_run_for(bed, way & 1 ? SECONDS(30) : 0);
			sim_power(bed->sim, bed->fabric->ports[own].node, true);
			add_noise(far);
			testbed_run_for(bed, SECONDS(20));
		}
		ck_assert_uint_eq(total(master, far, COUNTER_LINK_DOWNED), 4);
		ck_assert_msg(!testbed_count_events(master, NULL, "within an hour"), "way %u", way);
		add_noise(far);
		testbed_run_for(bed, SECONDS(11));
		ck_assert(testbed_has_problem(master, "port_receive_errors"));
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_host_cable_that_flaps_is_found_at_both_ends)
{
	for (unsigned seen = 0; seen < 2; seen++) {
		start(DIALECT_INFINIBAND, NULL);
		sim_reboot(bed->sim, testbed_node(bed, "node00005"));
		for (unsigned i = 0; i < 3; i++) {
			testbed_run_for(bed, SECONDS(20));
			ck_assert(!testbed_has_problem(master, "port_link_downs"));
			sim_cut(bed->sim, testbed_port(bed, "node00005"));
			testbed_run_for(bed, seen * SECONDS(30));
			sim_restore(bed->sim, testbed_port(bed, "node00005"));
		}
		testbed_run_for(bed, SECONDS(20));
		ck_assert_uint_eq(testbed_count_events(master, "port_link_downs", "node00005"), 2);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_cable_that_flaps_too_fast_to_poll_its_host_is_found)
{
	start(DIALECT_INFINIBAND, NULL);
	for (unsigned i = 0; i < 12; i++) {
		sim_restore(bed->sim, testbed_port(bed, "node00005"));
		sim_cut(bed->sim, testbed_port(bed, "node00005"));
		testbed_run_for(bed, SECONDS(5));
	}
	ck_assert(testbed_has_problem(master, "port_link_downs"));
	testbed_free(bed);
}
END_TEST

SUITE("pm in the daemon", totals_survive_a_reboot_in_both_dialects,
      a_degraded_link_is_found_and_a_sound_fabric_has_no_finding,
      an_observer_reads_but_never_clears, omnipath_is_polled_for_each_vl_in_use,
      loss_makes_no_node_silent, history_and_acks_outlive_the_daemon,
      a_host_that_has_gone_keeps_its_history, a_damaged_state_file_is_acknowledged_by_name,
      reboots_blame_no_cable, a_host_cable_that_flaps_is_found_at_both_ends,
      a_cable_that_flaps_too_fast_to_poll_its_host_is_found)
