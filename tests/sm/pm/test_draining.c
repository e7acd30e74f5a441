/* Sick cables, in whole daemons. */
#include "sm/core/sick.h"
#include "tests/support/managers.h"

#define POLICY(cap) "pm: {drain: {enabled: true, quiet: 1m, max_cables: " #cap "}}"

static struct testbed *bed;
static struct testbed_daemon *master;

static void start(const char *topology, const char *policy)
{
	bed = testbed_new(topology, NULL);
	master = managers_add(bed, FIRST_HOST, 9, policy);
	testbed_run_for(bed, SECONDS(11));
}

static void add_errors(const char *name, unsigned count)
{
	port_id port = testbed_port(bed, name);

	sim_set_counter(bed->sim, port, COUNTER_RCV_ERRORS,
			sim_counter(bed->sim, port, COUNTER_RCV_ERRORS) + count);
	testbed_run_for(bed, SECONDS(11));
}

/* By the tables that the switch has acknowledged. */
static bool is_out(const char *name)
{
	const struct snapshot *snapshot = testbed_snapshot(master);
	port_id port = site_find(snapshot->fabric, site_of(bed->fabric, testbed_port(bed, name)));
	const struct port *end = &snapshot->fabric->ports[port];

	for (lid_t lid = 1; end->unrouted && lid <= snapshot->top; lid++)
		ck_assert_uint_ne(routes_port(snapshot->routes, end->node, lid), end->number);
	return end->unrouted;
}

static void order(const char *command, const char *arguments)
{
	g_autofree char *text = g_strdelimit(g_strdup(arguments), "'", '"');
	struct error err;
	json_auto_t *result = testbed_call(master, command, text, &err);

	ck_assert_msg(result, "%s", err.text);
	testbed_run_for(bed, SECONDS(1));
}

START_TEST(nothing_drains_unless_the_policy_says_so)
{
	start("fattree2:4", "version: 1");
	add_errors("leaf1[3]", 50);
	ck_assert(!is_out("leaf1[3]"));
	json_decref(testbed_reload(master, POLICY(4), NULL));
	add_errors("leaf1[3]", 1);
	ck_assert(is_out("leaf1[3]"));
	json_decref(testbed_reload(master, "pm: {enabled: false, drain: {enabled: true}}", NULL));
	testbed_run_for(bed, SECONDS(1));
	ck_assert(!is_out("leaf1[3]") && !testbed_has_problem(master, "cable_drained"));
	testbed_free(bed);
}
END_TEST

START_TEST(only_traffic_proves_a_cable_clean)
{
	start("fattree2:4", POLICY(4));
	add_errors("leaf1[3]", 9);
	ck_assert(!is_out("leaf1[3]"));
	add_errors("leaf1[3]", 1);
	ck_assert(is_out("leaf1[3]") && testbed_has_problem(master, "cable_drained"));
	ck_assert_status(master, "\"why\":\"sick\"");
	ck_assert_sound(bed);

	/* Errors on the idle link begin the wait again. */
	testbed_run_for(bed, SECONDS(25));
	add_errors("leaf1[3]", 5);
	testbed_run_for(bed, SECONDS(40));
	ck_assert(is_out("leaf1[3]"));
	testbed_run_for(bed, SECONDS(25));
	ck_assert(!is_out("leaf1[3]") && !testbed_has_problem(master, "cable_drained"));

	/* Its trial goes on while it is idle, and a few errors then cost twice the wait. */
	testbed_run_for(bed, SECONDS(200));
	add_errors("leaf1[3]", 3);
	testbed_run_for(bed, SECONDS(100));
	ck_assert(is_out("leaf1[3]"));
	testbed_run_for(bed, SECONDS(25));
	ck_assert(!is_out("leaf1[3]") && !testbed_count_events(master, "cable_recovered", NULL));

	port_id port = testbed_port(bed, "leaf1[3]");

	sim_set_counter_rate(bed->sim, port, COUNTER_RCV_DATA, 100000000);
	sim_set_counter_rate(bed->sim, bed->fabric->ports[port].peer, COUNTER_RCV_DATA, 100000000);
	testbed_run_for(bed, SECONDS(75));
	ck_assert_uint_eq(testbed_count_events(master, "cable_recovered", "leaf1[3]"), 1);
	ck_assert(!ledger_has(master->subnet->ledger, LEDGER_SICK));
	testbed_free(bed);
}
END_TEST

START_TEST(the_cap_holds_and_nobody_is_cut_off)
{
	start("fattree2:4", POLICY(2));
	add_errors("node00005", 50);
	add_errors("leaf1[3]", 50);
	ck_assert(!is_out("node00005") && !testbed_has_problem(master, "drain_refused"));
	add_errors("leaf1[4]", 50);
	ck_assert(is_out("leaf1[3]") && !is_out("leaf1[4]"));
	ck_assert_uint_eq(testbed_count_events(master, "drain_refused", "under half"), 1);
	add_errors("leaf2[3]", 50);
	add_errors("leaf3[4]", 50);
	ck_assert(is_out("leaf2[3]") && !is_out("leaf3[4]"));

	/* One that had to wait takes the room of one that is mended. */
	order("ack", "{'port': 'leaf2[3]', 'action': 'reset'}");
	ck_assert(!is_out("leaf2[3]") && is_out("leaf3[4]"));
	json_decref(testbed_reload(master, POLICY(1), NULL));
	testbed_run_for(bed, SECONDS(11));
	ck_assert_int_eq(is_out("leaf1[3]") + is_out("leaf1[4]") + is_out("leaf3[4]"), 1);
	ck_assert_sound(bed);
	testbed_free(bed);
}
END_TEST

START_TEST(a_drained_cable_that_flaps_keeps_its_room)
{
	start("fattree2:4", POLICY(1));
	add_errors("leaf1[3]", 50);
	add_errors("leaf2[3]", 50);

	port_id port = testbed_port(bed, "leaf1[3]");

	sim_cut(bed->sim, port);
	testbed_run_for(bed, SECONDS(25));
	ck_assert(!is_out("leaf2[3]"));
	testbed_run_for(bed, SECONDS(60));
	ck_assert(is_out("leaf2[3]"));
	testbed_free(bed);
}
END_TEST

static void slow_down(port_id port, unsigned steps)
{
	struct link_rate rate = bed->fabric->ports[port].rate;

	rate.speed -= steps;
	ck_assert(!sim_degrade(bed->sim, port, rate));
}

/* The hosts' links are what makes the others look slow. */
START_TEST(only_a_cable_that_is_slower_than_its_fellows_drains)
{
	bed = testbed_new("fattree2:4", NULL);
	for (port_id port = 0; port < bed->fabric->port_count; port++)
		if (port_joins_switches(bed->fabric, port) && port < bed->fabric->ports[port].peer)
			slow_down(port, 1);
	master = managers_add(bed, FIRST_HOST, 9, POLICY(4));
	testbed_run_for(bed, SECONDS(25));
	ck_assert(testbed_has_problem(master, "port_slow_link"));
	ck_assert(!ledger_has(master->subnet->ledger, LEDGER_SICK));
	slow_down(testbed_port(bed, "leaf1[3]"), 2);
	testbed_run_for(bed, SECONDS(100));
	ck_assert(is_out("leaf1[3]") && !testbed_count_events(master, "cable_on_trial", NULL));
	testbed_free(bed);
}
END_TEST

START_TEST(a_ring_is_opened_once)
{
	unsigned out = 0;

	start("torus:6:1", POLICY(9));
	for (port_id port = 0; port < bed->fabric->port_count; port++)
		if (port_joins_switches(bed->fabric, port))
			sim_set_counter_rate(bed->sim, port, COUNTER_SYMBOL_ERRORS, 100);
	testbed_run_for(bed, SECONDS(25));
	for (port_id port = 0; port < bed->fabric->port_count; port++)
		out += testbed_snapshot(master)->fabric->ports[port].unrouted;

	g_autoptr(GArray) cables = sick_load(master->subnet->ledger);

	ck_assert(out == 2 && cables->len == 1 && testbed_has_problem(master, "drain_refused"));
	ck_assert_sound(bed);
	testbed_free(bed);
}
END_TEST

START_TEST(an_operators_drain_comes_first_and_stays)
{
	start("fattree2:4", POLICY(4));
	add_errors("leaf1[3]", 50);
	order("drain", "{'target': 'leaf1[4]'}");
	ck_assert(is_out("leaf1[4]") && !is_out("leaf1[3]"));
	ck_assert_status(master, "only way in");
	order("undrain", "{'target': 'leaf1[4]'}");
	ck_assert(is_out("leaf1[3]"));

	order("drain", "{'target': 'leaf1[3]'}");
	testbed_run_for(bed, SECONDS(75));
	ck_assert(testbed_count_events(master, "cable_on_trial", NULL) && is_out("leaf1[3]"));

	add_errors("leaf2[4]", 50);
	ck_assert(is_out("leaf2[4]"));
	order("ack", "{'port': 'leaf2[4],leaf1[3]', 'action': 'silence'}");
	add_errors("leaf2[4]", 50);
	ck_assert(!is_out("leaf2[4]"));
	testbed_free(bed);
}
END_TEST

START_TEST(the_next_master_keeps_it_out_and_lets_it_back)
{
	start("fattree2:4", POLICY(4));

	struct testbed_daemon *standby = managers_add(bed, LAST_HOST, 1, POLICY(4));

	add_errors("leaf1[3]", 50);
	testbed_kill(master);
	master = standby;
	ck_assert_sound(bed);
	testbed_run_for(bed, SECONDS(11));
	ck_assert(is_out("leaf1[3]") && testbed_has_problem(master, "cable_drained"));
	ck_assert_uint_eq(testbed_count_events(master, "routes_written", NULL), 0);
	testbed_run_for(bed, SECONDS(65));
	ck_assert(!is_out("leaf1[3]"));
	testbed_free(bed);
}
END_TEST

SUITE("draining", nothing_drains_unless_the_policy_says_so, only_traffic_proves_a_cable_clean,
      the_cap_holds_and_nobody_is_cut_off, a_drained_cable_that_flaps_keeps_its_room,
      only_a_cable_that_is_slower_than_its_fellows_drains, a_ring_is_opened_once,
      an_operators_drain_comes_first_and_stays, the_next_master_keeps_it_out_and_lets_it_back)
