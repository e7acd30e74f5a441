/* Nodes that lie, links that are too slow, and the plan. */
#include <infiniband/umad_sm.h>

#include "ib/attr.h"
#include "ib/attr_opa.h"
#include "ib/mad.h"
#include "ib/topology/topology.h"
#include "sm/core/device.h"
#include "tests/support/incident.h"

#define REPORTED "topology: {file: plan.topo}"
#define ENFORCED(what) "topology: {file: plan.topo, enforce: [" what "]}"
#define STRANGER UINT64_C(0x0002c90300abcd00)

static struct testbed *bed;

static void write_plan(const struct fabric *fabric)
{
	g_autofree char *path = g_build_filename(bed->directory, "plan.topo", NULL);
	FILE *out = fopen(path, "w");

	topology_write(fabric, out);
	ck_assert_int_eq(fclose(out), 0);
}

static void make_bed(enum dialect dialect)
{
	bed = testbed_new("fattree2:4", &(struct sim_options){ .dialect = dialect });
	write_plan(bed->fabric);
}

static bool is_active(const char *port)
{
	return incident_port_field(bed, port, attr_layout(sim_dialect(bed->sim))->port.state) ==
	       PORT_ACTIVE;
}

static unsigned count_inactive_cables(void)
{
	struct fabric *now = sim_fabric(bed->sim);
	unsigned count = 0;

	for (port_id port = 0; port < now->port_count; port++)
		count += now->ports[port].peer < port && now->ports[port].state != PORT_ACTIVE;
	shared_release(now);
	return count;
}

static void reload(struct testbed_daemon *master, const char *policy)
{
	struct error err;
	json_auto_t *result = testbed_reload(master, policy, &err);

	ck_assert_msg(result, "%s", err.text);
}

static void reload_is_refused(struct testbed_daemon *master, const char *policy, const char *why)
{
	struct error err;

	ck_assert(!testbed_reload(master, policy, &err));
	ck_assert_contains(err.text, why);
}

static void swap(const char *a, const char *b)
{
	ck_assert(!sim_swap_cables(bed->sim, testbed_port(bed, a), testbed_port(bed, b)));
}

/* Of the SA's record at that switch port, or 0. */
static uint64_t reasons_at(const struct testbed_daemon *master, const char *name)
{
	const struct snapshot *snapshot = testbed_snapshot(master);
	port_id port = testbed_port(bed, name);
	const uint8_t *record =
		device_get(snapshot->devices[fabric_find_node(snapshot->fabric,
							      node_of(bed->fabric, port)->guid)],
			   OPA_FILED_QUARANTINE, bed->fabric->ports[port].number, 0);

	return record ? field_get(record, OPA_QUARANTINE_REASONS) : 0;
}

START_TEST(a_node_that_lies_is_quarantined_until_it_stops)
{
	make_bed(DIALECT_OMNIPATH);
	node_id liar = testbed_node(bed, "node00002");

	/* It is found before the one whose GUID it claims. */
	sim_spoof_guid(bed->sim, liar, bed->fabric->nodes[testbed_node(bed, "node00007")].guid);
	struct testbed_daemon *master = incident_start(bed, "version: 1");

	ck_assert_problem(master, "quarantined", "behind leaf1[1] has GUID");
	ck_assert_status(master, "\"why\":\"quarantined\"");
	ck_assert(!is_active("leaf1[1]") && count_inactive_cables() == 1);
	ck_assert(!testbed_has_problem(master, "duplicate_guid"));
	ck_assert(!testbed_has_problem(master, "silent_link"));
	ck_assert_uint_eq(reasons_at(master, "leaf1[1]"), OPA_REASON_SPOOFED);
	ck_assert_uint_eq(incident_port_field(bed, "node00002", OPA_PORT_LID), 0);

	sim_spoof_guid(bed->sim, liar, 0);
	testbed_run_for(bed, SECONDS(11));
	ck_assert_sound(bed);
	ck_assert(!testbed_has_problem(master, "quarantined") && !reasons_at(master, "leaf1[1]"));

	sim_spoof_guid(bed->sim, liar, STRANGER);
	subnet_request_sweep(master->subnet, SWEEP_FULL);
	testbed_run_for(bed, SECONDS(3));
	ck_assert(!is_active("leaf1[1]") && !is_active("node00002"));
	reload(master, "links: {check_guids: false}");
	ck_assert_sound(bed);
	testbed_free(bed);
}
END_TEST

START_TEST(a_switch_that_lies_is_cut_off_while_it_runs)
{
	make_bed(DIALECT_OMNIPATH);
	struct testbed_daemon *master = incident_start(bed, NULL);

	sim_spoof_guid(bed->sim, testbed_node(bed, "spine1"), STRANGER);
	master = incident_restart(master, NULL);
	ck_assert_problem(master, "quarantined", "behind leaf3[4]");
	ck_assert_uint_eq(count_inactive_cables(), 4);
	ck_assert(is_active("leaf3[3]") && !is_active("leaf3[4]"));
	testbed_free(bed);
}
END_TEST

START_TEST(a_port_guid_is_checked_only_where_its_rule_is_known)
{
	struct fabric *fabric;
	struct error err;

	ck_assert(!topology_parse("mixed",
				  "Hca 1 \"a\"\n[1] \"s\"[1]\n\nHca 2 \"new\"\n[2] \"s\"[2]\n\n"
				  "Hca 1 \"liar\"\n[1] \"s\"[3]\n\nSwitch 3 \"s\"\n[1] \"a\"[1]\n"
				  "[2] \"new\"[2]\n[3] \"liar\"[1]\n",
				  DIALECT_OMNIPATH, &fabric, &err));
	/* As Linux's driver would number a second port. */
	fabric_set_port_guid(fabric, port_id_of(fabric, 1, 2), fabric->nodes[1].guid + 1);
	fabric_set_port_guid(fabric, port_id_of(fabric, 2, 1), STRANGER);
	bed = testbed_on(fabric, &(struct sim_options){ .dialect = DIALECT_OMNIPATH });
	struct testbed_daemon *master = incident_start(bed, NULL);

	ck_assert_problem(master, "quarantined", "behind s[3] has port GUID");
	ck_assert(is_active("s[2]") && !is_active("s[3]"));
	testbed_free(bed);
}
END_TEST

START_TEST(a_reload_that_starts_the_check_catches_a_running_liar)
{
	make_bed(DIALECT_OMNIPATH);
	sim_spoof_guid(bed->sim, testbed_node(bed, "node00002"), STRANGER);
	struct testbed_daemon *master = incident_start(bed, "links: {check_guids: false}");

	ck_assert(is_active("leaf1[1]"));
	reload(master, "version: 1");
	ck_assert(!is_active("leaf1[1]") && count_inactive_cables() == 1);
	testbed_free(bed);
}
END_TEST

static void count_claims(void *claims, uint8_t *mad, uint32_t *length)
{
	uint64_t guid = GUINT64_TO_BE(STRANGER);

	*(unsigned *)claims += memmem(mad, *length, &guid, sizeof(guid)) != NULL;
}

START_TEST(a_node_that_is_spared_during_a_pass_keeps_its_link)
{
	unsigned claims = 0;
	struct tamperer tamperer = { .change = count_claims, .context = &claims };

	make_bed(DIALECT_OMNIPATH);
	sim_spoof_guid(bed->sim, testbed_node(bed, "node00002"), STRANGER);
	testbed_kill(incident_start(bed, "links: {check_guids: false}"));
	sim_set_noise(bed->sim, NO_NODE, &(struct sim_noise){ .delay = MILLISECONDS(5) });
	struct testbed_daemon *master = testbed_start(
		bed, &(struct testbed_options){ .policy = "version: 1", .tamperer = &tamperer });

	ck_assert(testbed_run_until(bed, claims && master->subnet->role == SM_MASTER, SECONDS(9)));
	reload(master, "links: {check_guids: false}");
	testbed_run_for(bed, SECONDS(3));
	ck_assert(is_active("leaf1[1]"));
	ck_assert_uint_eq(sim_counter(bed->sim, testbed_port(bed, "leaf1[1]"), COUNTER_LINK_DOWNED),
			  0);
	testbed_free(bed);
}
END_TEST

struct moves {
	uint64_t guid;
	unsigned left;
};

/* As if the cable were moved again between each read of its port and the probe. */
static void move_cable(void *context, uint8_t *mad, uint32_t *length)
{
	struct moves *moves = context;
	uint64_t guid = GUINT64_TO_BE(moves->guid);
	uint8_t *at = memmem(mad, *length, &guid, sizeof(guid));

	if (at && moves->left && field_get(mad, MAD_ATTRIBUTE) != UMAD_SM_ATTR_NODE_INFO)
		at[0] ^= moves->left--;
}

START_TEST(a_cable_that_moves_between_reads_makes_no_liar)
{
	make_bed(DIALECT_OMNIPATH);
	testbed_kill(incident_start(bed, NULL));

	struct moves moves = { bed->fabric->nodes[testbed_node(bed, "node00002")].guid, 3 };
	struct tamperer tamperer = { .change = move_cable, .context = &moves };
	struct testbed_daemon *master =
		testbed_start(bed, &(struct testbed_options){ .tamperer = &tamperer });

	ck_assert_sound(bed);
	ck_assert_uint_eq(moves.left, 0);
	ck_assert_uint_eq(testbed_count_events(master, "quarantined", NULL), 0);
	testbed_free(bed);
}
END_TEST

START_TEST(a_standby_keeps_out_what_its_master_did)
{
	const char *policy = "links: {hosts: {min_width: 4}}";

	make_bed(DIALECT_OMNIPATH);
	struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 9, policy);
	struct testbed_daemon *standby = managers_add(bed, LAST_HOST, 1, policy);

	testbed_run_for(bed, SECONDS(5));
	sim_spoof_guid(bed->sim, testbed_node(bed, "node00002"), STRANGER);
	sim_reboot(bed->sim, testbed_node(bed, "node00002"));
	sim_degrade(bed->sim, testbed_port(bed, "leaf2[1]"), (struct link_rate){ .width = 1 });
	testbed_run_for(bed, SECONDS(15));
	testbed_kill(master);
	testbed_run_for(bed, SECONDS(15));
	ck_assert_role(standby, SM_MASTER);
	ck_assert(!is_active("leaf1[1]") && !is_active("leaf2[1]") && count_inactive_cables() == 2);
	ck_assert_problem(standby, "quarantined", "behind leaf1[1]");
	ck_assert_problem(standby, "link_too_slow", "runs at 1x");
	testbed_free(bed);
}
END_TEST

START_TEST(a_slow_link_is_not_activated)
{
	for_each_dialect(dialect) {
		make_bed(dialect);
		struct link_rate narrow = { .width = 1 };
		struct link_rate slow = { .speed = dialect ? SPEED_OPA_12G : SPEED_SDR };

		sim_degrade(bed->sim, testbed_port(bed, "leaf2[1]"), narrow);
		sim_degrade(bed->sim, testbed_port(bed, "leaf2[2]"), slow);
		sim_degrade(bed->sim, testbed_port(bed, "leaf0[1]"), narrow);
		struct testbed_daemon *master = incident_start(
			bed, "links: {hosts: {full_width: true}, switches: {min_rate: 100G}}");

		ck_assert_problem(master, "link_too_slow", "runs at 1x");
		ck_assert(!is_active("leaf2[1]") && count_inactive_cables() == 1);
		sim_degrade(bed->sim, testbed_port(bed, "leaf3[3]"), slow);
		testbed_run_for(bed, SECONDS(3));
		ck_assert_problem(master, "link_too_slow", "less than links.switches");
		ck_assert(!is_active("leaf3[3]") && count_inactive_cables() == 2);

		uint64_t generation = testbed_snapshot(master)->generation;

		testbed_run_for(bed, SECONDS(35));
		ck_assert_uint_eq(testbed_snapshot(master)->generation, generation);
		ck_assert_uint_eq(testbed_count_events(master, "link_too_slow", NULL), 2);
		ck_assert(!testbed_has_problem(master, "silent_link"));
		ck_assert(!testbed_has_problem(master, "cable_gone"));
		sim_degrade(bed->sim, testbed_port(bed, "leaf2[1]"), (struct link_rate){ 0 });
		sim_degrade(bed->sim, testbed_port(bed, "leaf3[3]"), (struct link_rate){ 0 });
		testbed_run_for(bed, SECONDS(1));
		ck_assert_sound(bed);
		ck_assert(!testbed_has_problem(master, "link_too_slow"));
		reload_is_refused(master, "links: {hosts: {full_speed: true}}", "1 running link");
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_port_is_told_how_many_lanes_it_may_drop)
{
	make_bed(DIALECT_OMNIPATH);
	incident_start(bed, "links: {switches: {max_dropped_lanes: 1}}");
	ck_assert_uint_eq(incident_port_field(bed, "leaf1[3]", OPA_PORT_DOWNGRADE_ENABLED), 0xc);
	ck_assert_uint_eq(incident_port_field(bed, "leaf1[1]", OPA_PORT_DOWNGRADE_ENABLED), 0xf);
	testbed_free(bed);
}
END_TEST

START_TEST(departures_from_a_plan_are_problems)
{
	for_each_dialect(dialect) {
		make_bed(dialect);
		struct testbed_daemon *master = incident_start(bed, REPORTED);

		ck_assert(!testbed_has_problem(master, "topology_departure"));
		swap("leaf1[1]", "leaf2[1]");
		sim_cut(bed->sim, testbed_port(bed, "leaf3[3]"));
		sim_power(bed->sim, testbed_node(bed, "node00007"), false);
		sim_degrade(bed->sim, testbed_port(bed, "leaf0[2]"),
			    (struct link_rate){ .width = 1 });
		ck_assert_sound(bed);
		ck_assert_problem(master, "topology_departure", "is cabled where the plan has");
		ck_assert_problem(master, "topology_departure", "which is not up");
		ck_assert_problem(master, "topology_departure", "the plan has node00007");
		ck_assert_problem(master, "topology_departure", "less than the plan says");

		struct fabric *now = sim_fabric(bed->sim);

		write_plan(now);
		shared_release(now);

		json_auto_t *changes = testbed_reload(master, REPORTED, NULL);

		ck_assert_uint_eq(json_array_size(json_object_get(changes, "settings")), 1);
		ck_assert(!testbed_has_problem(master, "topology_departure"));
		sim_restore(bed->sim, testbed_port(bed, "leaf3[3]"));
		ck_assert_sound(bed);
		ck_assert_problem(master, "topology_departure", "is not in the plan");
		reload(master, "version: 1");
		ck_assert(!testbed_has_problem(master, "topology_departure"));
		testbed_free(bed);
	}
}
END_TEST

START_TEST(an_enforced_plan_keeps_wrong_cables_and_strangers_out)
{
	for_each_dialect(dialect) {
		make_bed(dialect);
		swap("leaf1[3]", "leaf1[4]");
		struct testbed_daemon *master = incident_start(bed, ENFORCED("cables, guids"));

		/* That leaf is out of reach, and its hosts with it. */
		ck_assert_uint_eq(count_inactive_cables(), 4);
		swap("leaf1[3]", "leaf1[4]");
		ck_assert_sound(bed);
		swap("leaf2[3]", "leaf3[3]");
		sim_replace(bed->sim, testbed_node(bed, "node00003"), STRANGER);
		testbed_run_for(bed, SECONDS(25));
		ck_assert_uint_eq(count_inactive_cables(), 3);

		uint64_t generation = testbed_snapshot(master)->generation;

		testbed_run_for(bed, SECONDS(25));
		ck_assert_uint_eq(testbed_snapshot(master)->generation, generation);
		ck_assert_problem(master, "quarantined", "is not in the plan, which has");
		ck_assert_problem(master, "quarantined", "node GUID 0x0002c90300abcd00");
		ck_assert(!testbed_has_problem(master, "duplicate_guid"));
		if (dialect == DIALECT_OMNIPATH)
			ck_assert_uint_eq(reasons_at(master, "leaf1[2]"),
					  OPA_REASON_NODE_GUID | OPA_REASON_PORT_GUID);
		reload_is_refused(master, "version: 1", "no longer enforces");
		reload(master, ENFORCED("cables"));
		ck_assert(is_active("leaf1[2]") && count_inactive_cables() == 2);
		reload(master, ENFORCED(""));
		ck_assert_uint_eq(count_inactive_cables(), 0);
		ck_assert(!testbed_has_problem(master, "quarantined"));
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_topoconfig_file_is_a_plan)
{
	make_bed(DIALECT_INFINIBAND);
	const struct port *ports = bed->fabric->ports;
	g_autoptr(GString) text = g_string_new("# made by the site\n");

	for (port_id id = 0; id < bed->fabric->port_count; id++)
		if (ports[id].peer != NO_PORT && node_is_switch(node_of(bed->fabric, id)))
			g_string_append_printf(text, "0x%lx,%u,0x%lx,%u,Any,%s\r\n",
					       node_of(bed->fabric, id)->guid, ports[id].number,
					       node_of(bed->fabric, ports[id].peer)->guid,
					       ports[ports[id].peer].number,
					       id == testbed_port(bed, "leaf2[1]") ? "Disabled" :
										     "Active");
	testbed_write(bed, "plan.topo", text->str);
	struct testbed_daemon *master = incident_start(bed, ENFORCED("cables, guids"));

	ck_assert(!is_active("leaf2[1]") && count_inactive_cables() == 1);
	testbed_write(bed, "plan.topo", g_string_append(text, "0x5,1,-,-,Any,Active\n")->str);
	reload_is_refused(master, ENFORCED("cables"), "needs the far end");
	testbed_free(bed);
}
END_TEST

START_TEST(a_host_comes_in_once_it_has_its_name)
{
	make_bed(DIALECT_INFINIBAND);
	node_id host = testbed_node(bed, "node00003");

	sim_rename(bed->sim, host, "MT4123 ConnectX6 Mellanox Technologies");
	struct testbed_daemon *master = incident_start(bed, ENFORCED("names"));

	ck_assert_problem(master, "quarantined", "where the plan has \"node00003");
	sim_rename(bed->sim, host, bed->fabric->nodes[host].description);
	ck_assert(testbed_run_until(bed, is_active("node00003"), SECONDS(11)));
	testbed_free(bed);
}
END_TEST

START_TEST(hosts_come_in_once_their_switch_has_its_name)
{
	make_bed(DIALECT_INFINIBAND);
	node_id leaf = testbed_node(bed, "leaf0");

	sim_rename(bed->sim, leaf, "Quantum Mellanox Technologies");
	incident_start(bed, ENFORCED("names"));
	testbed_run_for(bed, SECONDS(20));
	ck_assert(!is_active("leaf0[2]"));
	sim_rename(bed->sim, leaf, bed->fabric->nodes[leaf].description);
	ck_assert(testbed_run_until(bed, !count_inactive_cables(), SECONDS(21)));
	testbed_free(bed);
}
END_TEST

START_TEST(a_wrong_plan_takes_no_running_link_down)
{
	make_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = incident_start(bed, "version: 1");

	testbed_write(bed, "plan.topo", "");
	reload_is_refused(master, ENFORCED("cables"), "the plan cannot be used");
	testbed_write(bed, "plan.topo",
		      "Hca 1 \"a\"\n[1] \"s\"[1]\n\nSwitch 3 \"s\"\n[1] \"a\"[1]\n");
	reload_is_refused(master, ENFORCED("cables"), "15 running links");
	incident_order(master, "reload", "{\"force\": true}");
	master = incident_restart(master, ENFORCED("cables"));
	ck_assert_sound(bed);
	ck_assert_problem(master, "link_not_allowed", "stays up");
	json_decref(testbed_call(master, "port",
				 "{\"target\": \"leaf3[1]\", \"action\": \"reset\"}", NULL));
	testbed_run_for(bed, SECONDS(2));
	ck_assert(!is_active("leaf3[1]") && count_inactive_cables() == 1);
	testbed_free(bed);
}
END_TEST

START_TEST(the_plan_outlasts_its_file_and_its_master)
{
	make_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = incident_start(bed, ENFORCED("cables"));

	testbed_write(bed, "plan.topo", "");
	master = incident_restart(master, ENFORCED("cables"));
	ck_assert_problem(master, "plan_unreadable", "plan.topo");
	struct testbed_daemon *standby = managers_add(bed, LAST_HOST, 0, NULL);

	testbed_kill(master);
	swap("leaf1[1]", "leaf2[1]");
	sim_reboot(bed->sim, testbed_node(bed, "node00003"));
	testbed_run_for(bed, SECONDS(20));
	ck_assert_role(standby, SM_MASTER);
	ck_assert(is_active("node00003") && count_inactive_cables() == 2);
	testbed_free(bed);
}
END_TEST

START_TEST(with_no_plan_at_all_only_what_runs_is_served)
{
	make_bed(DIALECT_INFINIBAND);
	testbed_kill(managers_add(bed, LAST_HOST, 0, NULL));
	testbed_write(bed, "plan.topo", "");
	sim_reboot(bed->sim, testbed_node(bed, "node00003"));
	struct testbed_daemon *master = incident_start(bed, ENFORCED("cables"));

	ck_assert_problem(master, "quarantined", "could not be read");
	ck_assert_uint_eq(count_inactive_cables(), 1);
	write_plan(bed->fabric);
	reload(master, ENFORCED("cables"));
	ck_assert(!count_inactive_cables() && !testbed_has_problem(master, "plan_unreadable"));
	testbed_free(bed);
}
END_TEST

/* What the devices hold, judged without the daemon's comparison. */
static void assert_only_right_links_run(void)
{
	struct fabric *now = sim_fabric(bed->sim);

	for (port_id id = 0; id < now->port_count; id++) {
		const struct port *port = &now->ports[id];

		if (port->peer != NO_PORT && port->state > PORT_INIT)
			ck_assert_msg(port->peer == bed->fabric->ports[id].peer &&
					      port->rate.width == 4,
				      "%s runs", cable_name(now, id).text);
	}
	shared_release(now);
}

static port_id pick_port(GRand *random)
{
	port_id own = bed->fabric->ports[port_id_of(bed->fabric, 0, 1)].peer, id;

	do
		id = g_rand_int_range(random, 0, (int)bed->fabric->port_count);
	while (id == own || bed->fabric->ports[id].peer == NO_PORT ||
	       !node_is_switch(node_of(bed->fabric, id)));
	return id;
}

START_TEST(random_faults_let_no_wrong_link_up_and_leave_no_trace)
{
	enum { FAULTS_AT_ONCE = 4 };
	const char *seeds = g_getenv("GUARD_SEEDS") ?: "6";

	for (unsigned seed = 0; seed < g_ascii_strtoull(seeds, NULL, 10); seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		port_id swapped[FAULTS_AT_ONCE][2];

		make_bed(seed % DIALECT_COUNT);
		struct testbed_daemon *master = incident_start(
			bed, ENFORCED("cables, guids") "\ndamping: {enabled: false}\n"
						       "links: {hosts: {min_width: 4}, switches: "
						       "{min_width: 4}}\n"
						       "congestion_control: {enabled: true}\npm: "
						       "{enabled: false}");

		for (unsigned step = 0; step < 2 * FAULTS_AT_ONCE; step++) {
			bool mends = step >= FAULTS_AT_ONCE;
			port_id *pair = swapped[mends ? 2 * FAULTS_AT_ONCE - 1 - step : step];

			for (unsigned i = 0; !mends && i < 2; i++)
				pair[i] = pick_port(random);
			sim_swap_cables(bed->sim, pair[0], pair[1]);
			sim_degrade(bed->sim, pick_port(random),
				    (struct link_rate){ .width = g_rand_boolean(random) });
			if (g_rand_boolean(random))
				sim_reboot(bed->sim, bed->fabric->ports[pick_port(random)].node);
			testbed_run_for(bed, MILLISECONDS(g_rand_int_range(random, 1500, 8000)));
			assert_only_right_links_run();
		}
		for (port_id id = 0; id < bed->fabric->port_count; id++)
			sim_degrade(bed->sim, id, (struct link_rate){ 0 });
		testbed_run_for(bed, SECONDS(22));
		ck_assert_sound(bed);
		ck_assert_status(master, "\"problem_count\":0");
		ck_assert_status(master, "on at 14 of 14");
		testbed_free(bed);
	}
}
END_TEST

SUITE("guards", a_node_that_lies_is_quarantined_until_it_stops,
      a_switch_that_lies_is_cut_off_while_it_runs, a_slow_link_is_not_activated,
      a_reload_that_starts_the_check_catches_a_running_liar,
      a_node_that_is_spared_during_a_pass_keeps_its_link,
      a_cable_that_moves_between_reads_makes_no_liar, a_standby_keeps_out_what_its_master_did,
      hosts_come_in_once_their_switch_has_its_name,
      a_port_guid_is_checked_only_where_its_rule_is_known,
      a_port_is_told_how_many_lanes_it_may_drop, departures_from_a_plan_are_problems,
      an_enforced_plan_keeps_wrong_cables_and_strangers_out, a_host_comes_in_once_it_has_its_name,
      a_topoconfig_file_is_a_plan, a_wrong_plan_takes_no_running_link_down,
      the_plan_outlasts_its_file_and_its_master,
      random_faults_let_no_wrong_link_up_and_leave_no_trace,
      with_no_plan_at_all_only_what_runs_is_served)
