/* Settings and orders outlast takeovers, replacements and shortages. */
#include "ib/attr.h"
#include "tests/support/incident.h"

#define PREFIX UINT64_C(0xfec0000000000007)

static uint64_t state_of(struct testbed *bed, const char *port)
{
	return incident_port_field(bed, port, attr_layout(bed->fabric->dialect)->port.state);
}

static void assert_settings(struct testbed *bed, uint64_t prefix, unsigned lmc)
{
	const struct attr_layout *layout = attr_layout(bed->fabric->dialect);

	ck_assert_sound(bed);
	ck_assert_uint_eq(incident_port_field(bed, "node00000", layout->port.gid_prefix), prefix);
	ck_assert_uint_eq(incident_port_field(bed, "node00005", layout->port.lmc), lmc);
	ck_assert_uint_eq(testbed_snapshot(testbed_master(bed))->policy->subnet.prefix, prefix);
}

START_TEST(the_prefix_and_lmc_stay_unless_the_policy_states_them)
{
	for_each_dialect(dialect) {
		struct testbed *bed = managers_bed(dialect);

		testbed_kill(managers_add(bed, LAST_HOST, 0,
					  "subnet: {prefix: 0xfec0000000000007, lmc: 1}"));
		g_autoptr(GBytes) before = managers_lids(bed);

		sim_reboot(bed->sim, 0);
		struct testbed_daemon *master = incident_start(bed, "version: 1");

		assert_settings(bed, PREFIX, 1);
		json_decref(testbed_reload(master, "subnet: {prefix: 0xfec0000000000007, lmc: 1}",
					   NULL));
		assert_settings(bed, PREFIX, 1);
		g_autoptr(GBytes) after = managers_lids(bed);

		ck_assert(g_bytes_equal(before, after));
		testbed_kill(master);
		incident_power_cut(bed);
		master = incident_start(bed, "version: 1");
		assert_settings(bed, PREFIX, 1);
		incident_restart(master, "subnet: {lmc: 0}");
		assert_settings(bed, PREFIX, 0);
		testbed_free(bed);
	}
}
END_TEST

static unsigned count_active_hosts(struct testbed *bed, node_id *waiting)
{
	unsigned count = 0;

	for (node_id host = 0; host < 8; host++) {
		struct sim_port_facts facts;

		sim_port_facts(bed->sim, generated_host(bed->fabric, host), &facts);
		count += facts.state == PORT_ACTIVE;
		if (facts.state == PORT_INIT)
			*waiting = host;
	}
	return count;
}

static struct testbed *bed_with_64_lids(void)
{
	struct fabric *fabric = generated_fabric("fattree2:4", DIALECT_INFINIBAND);

	fabric->nodes[fabric->node_count - 1].lft_cap = 64;
	return testbed_on(fabric, NULL);
}

START_TEST(a_shortage_of_lids_costs_only_the_ports_that_do_not_fit)
{
	struct testbed *bed = bed_with_64_lids();
	/* The manager's port is the last in line. */
	struct testbed_daemon *master = testbed_start(
		bed, &(struct testbed_options){ .host = LAST_HOST, .policy = "subnet: {lmc: 3}" });
	node_id waiting = NO_NODE;

	testbed_run_for(bed, SECONDS(5));
	ck_assert_problem(master, "lids_exhausted", "subnet.lmc");
	ck_assert_uint_eq(count_active_hosts(bed, &waiting), 7);
	ck_assert(traffic_reaches(bed, LAST_HOST, 0, 0x7fff));
	sim_power(bed->sim, 0, false);
	testbed_run_for(bed, SECONDS(2));
	ck_assert(traffic_reaches(bed, LAST_HOST, waiting, 0x7fff));
	ck_assert(!testbed_has_problem(master, "lids_exhausted"));
	/* The host that returns does not take its LID back. */
	sim_power(bed->sim, 0, true);
	testbed_run_for(bed, SECONDS(2));
	ck_assert(traffic_reaches(bed, LAST_HOST, waiting, 0x7fff));
	testbed_free(bed);
}
END_TEST

START_TEST(a_host_that_loses_its_lid_does_not_go_on_using_it)
{
	struct testbed *bed = bed_with_64_lids();
	node_id waiting;

	incident_restart(incident_start(bed, "version: 1"), "subnet: {lmc: 3}");
	testbed_run_for(bed, SECONDS(25));
	/* The switches keep their LIDs, which lie in two of the eight runs. */
	ck_assert_uint_eq(count_active_hosts(bed, &waiting), 6);
	testbed_free(bed);
}
END_TEST

START_TEST(disabling_the_last_uplink_needs_force)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = incident_start(bed, NULL);

	incident_order(master, "drain", "{\"target\": \"leaf2[4]\"}");
	incident_order(master, "port", "{\"target\": \"leaf2[3]\", \"action\": \"disable\"}");
	incident_refused(master, "port", "{\"target\": \"leaf2[4]\", \"action\": \"disable\"}",
			 "node[00004-00005]");
	ck_assert(traffic_reaches(bed, 0, 4, 0x7fff) && !testbed_has_problem(master, "cable_gone"));
	incident_order(master, "port",
		       "{\"target\": \"leaf2[4]\", \"action\": \"disable\", \"force\": true}");
	ck_assert(!traffic_reaches(bed, 0, 4, 0x7fff));
	testbed_free(bed);
}
END_TEST

static void assert_never_active(struct testbed *bed, const char *port)
{
	ck_assert(!testbed_run_until(bed, state_of(bed, port) == PORT_ACTIVE, SECONDS(12)));
}

START_TEST(a_disabled_host_is_never_active_again_until_it_is_enabled)
{
	for_each_dialect(dialect) {
		struct testbed *bed = managers_bed(dialect);
		struct testbed_daemon *master = incident_start(bed, NULL);

		incident_order(master, "port",
			       "{\"target\": \"node00005\", \"action\": \"disable\"}");
		sim_reboot(bed->sim, testbed_node(bed, "leaf2"));
		assert_never_active(bed, "node00005");
		sim_replace(bed->sim, testbed_node(bed, "leaf2"), 0x0002c90399990000);
		assert_never_active(bed, "node00005");
		ck_assert_uint_eq(state_of(bed, "node00004"), PORT_ACTIVE);
		master = incident_restart(master, NULL);
		sim_swap_cables(bed->sim, testbed_port(bed, "leaf2[2]"),
				testbed_port(bed, "leaf3[1]"));
		assert_never_active(bed, "node00005");
		incident_order(master, "port",
			       "{\"target\": \"node00005\", \"action\": \"enable\"}");
		ck_assert_sound(bed);
		ck_assert_status(master, "\"held\":[]");
		testbed_free(bed);
	}
}
END_TEST

SUITE("what is kept", the_prefix_and_lmc_stay_unless_the_policy_states_them,
      a_shortage_of_lids_costs_only_the_ports_that_do_not_fit,
      a_host_that_loses_its_lid_does_not_go_on_using_it, disabling_the_last_uplink_needs_force,
      a_disabled_host_is_never_active_again_until_it_is_enabled)
