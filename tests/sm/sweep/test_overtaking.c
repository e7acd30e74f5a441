/* A cut is repaired at once, whatever the sweep is writing, and that work is then finished. */
#include <infiniband/umad_sm.h>

#include "hw/sim/model.h"
#include "ib/attr_ib.h"
#include "tests/support/guests.h"

#define FABRIC "fattree3:12"
#define POLICY "pm: {enabled: false}\nsweep: {window: 4}\nrouting: {rebalance_delay: 1h}\n"
#define TENANTS                                                                                    \
	POLICY "partitions: {default: {full: all, ipoib: true}, red: {pkey: 0x10, full: all}}\n"

/* With this window on such a wire, each kind of work below takes half a second or more. */
static struct testbed_daemon *start(enum dialect dialect)
{
	struct testbed *bed = testbed_new(FABRIC, &(struct sim_options){ .dialect = dialect });
	struct testbed_daemon *master =
		testbed_start(bed, &(struct testbed_options){ .policy = POLICY });

	ck_assert(testbed_settle(bed));
	testbed_run_for(bed, SECONDS(2));
	sim_set_noise(bed->sim, NO_NODE, &(struct sim_noise){ .delay = MILLISECONDS(2) });
	sim_reset_stats(bed->sim);
	return master;
}

static void await_sets(struct testbed *bed, uint16_t attribute)
{
	ck_assert(testbed_run_until(bed, traffic_count_sets(bed, attribute) > 8, SECONDS(20)));
}

static bool leaf_reaches_all(struct testbed *bed, node_id host)
{
	for (node_id to = 0; to < fabric_size(bed->fabric).host_ports; to++)
		if (!traffic_reaches(bed, host, to, PKEY_DEFAULT) ||
		    !traffic_reaches(bed, to, host, PKEY_DEFAULT))
			return false;
	return true;
}

/* Returns the share of these Sets that were still to come once the paths were back. */
static double cut_and_finish(struct testbed_daemon *master, uint16_t attribute)
{
	struct testbed *bed = master->bed;
	port_id cable = bed->fabric->ports[generated_host(bed->fabric, 400)].peer;

	while (!port_joins_switches(bed->fabric, cable) || traffic_count_paths(bed, cable) < 400)
		cable++;
	sim_cut(bed->sim, cable);
	ck_assert(!leaf_reaches_all(bed, 400));
	for (unsigned waits = 0; !leaf_reaches_all(bed, 400); waits++) {
		ck_assert_uint_lt(waits, 1000);
		testbed_run_for(bed, MILLISECONDS(10));
	}
	double done = traffic_count_sets(bed, attribute);
	struct error err;

	testbed_run_for(bed, SECONDS(20));
	ck_assert_msg(!testbed_check_fabric(bed, &err), "%s", err.text);
	ck_assert(!sim_has_credit_loop(bed->sim, NULL));
	return 1 - done / traffic_count_sets(bed, attribute);
}

/* Some cables go, and come back to carry nothing. */
static void unbalance(struct testbed *bed)
{
	for (unsigned back = 0; back <= 1; back++) {
		for (port_id port = 0; port < bed->fabric->port_count; port += 17)
			if (port_joins_switches(bed->fabric, port))
				(back ? sim_restore : sim_cut)(bed->sim, port);
		testbed_run_for(bed, SECONDS(10));
	}
}

static void discard(void *context G_GNUC_UNUSED, json_t *answer)
{
	json_decref(answer);
}

static void give_order(struct testbed_daemon *master, const char *command)
{
	daemon_submit(master->daemon, command, json_object(), discard, NULL);
}

static void reload_tenants(struct testbed_daemon *master)
{
	ck_assert(g_file_set_contents(master->policy_path, TENANTS, -1, NULL));
	give_order(master, "reload");
	await_sets(master->bed, UMAD_SM_ATTR_PKEY_TABLE);
}

static void assert_tenants(struct testbed *bed)
{
	for (node_id host = 1; host < fabric_size(bed->fabric).host_ports; host++)
		ck_assert(traffic_reaches(bed, 0, host, 0x8010));
}

START_TEST(a_repair_overtakes_a_reload)
{
	for_each_dialect(dialect) {
		struct testbed_daemon *master = start(dialect);

		reload_tenants(master);
		ck_assert_double_gt(cut_and_finish(master, UMAD_SM_ATTR_PKEY_TABLE), 0.5);
		assert_tenants(master->bed);
		testbed_free(master->bed);
	}
}
END_TEST

START_TEST(a_repair_overtakes_a_rebalance)
{
	struct testbed_daemon *master = start(DIALECT_INFINIBAND);
	struct testbed *bed = master->bed;

	unbalance(bed);
	sim_reset_stats(bed->sim);
	give_order(master, "rebalance");
	await_sets(bed, UMAD_SM_ATTR_LINEAR_FT);
	ck_assert_double_gt(cut_and_finish(master, UMAD_SM_ATTR_LINEAR_FT), 0.5);
	testbed_free(bed);
}
END_TEST

START_TEST(hosts_that_leave_do_not_interrupt_a_reload)
{
	struct testbed_daemon *master = start(DIALECT_INFINIBAND);
	struct testbed *bed = master->bed;

	reload_tenants(master);
	for (node_id host = 100; host < 400; host += 30) {
		sim_reboot(bed->sim, host);
		testbed_run_for(bed, MILLISECONDS(20));
	}
	ck_assert_uint_eq(testbed_count_events(master, "link_down", NULL), 0);
	testbed_run_for(bed, SECONDS(20));
	assert_tenants(bed);
	testbed_free(bed);
}
END_TEST

/* Small fabrics and a window of one, so that every point is tried under the simulator's watch. */
START_TEST(a_rebalance_is_safe_to_overtake_anywhere)
{
	static const char *const shapes[] = { "fattree3:6", "torus:4x4:3", "dragonfly:4:2:2" };

	for (unsigned round = 0; round < 24; round++) {
		struct testbed *bed =
			testbed_new(shapes[round % 3], &(struct sim_options){ .dialect = round % 2,
									      .watch = true,
									      .ipoib = true });
		struct testbed_daemon *master = testbed_start(
			bed,
			&(struct testbed_options){ .policy = "pm: {enabled: false}\nsweep: "
							     "{window: 1}\nsubnet: {lmc: 2}\n" });
		port_id cable = 5 * round;

		ck_assert(testbed_settle(bed));
		unbalance(bed);
		sim_set_noise(bed->sim, NO_NODE, &(struct sim_noise){ .delay = 500 });
		sim_reset_stats(bed->sim);
		give_order(master, "rebalance");
		ck_assert(testbed_run_until(
			bed, traffic_count_sets(bed, UMAD_SM_ATTR_LINEAR_FT) > round / 3,
			SECONDS(20)));
		while (!port_joins_switches(bed->fabric, cable))
			cable = (cable + 11) % bed->fabric->port_count;
		sim_cut(bed->sim, cable);
		testbed_run_for(bed, SECONDS(60));
		traffic_assert_sound(master);
		ck_assert_int_eq(traffic_check_broadcast(bed, NULL), 0);
		testbed_free(bed);
	}
}
END_TEST

static void order_tenant(struct testbed_daemon *master, const char *action, json_t *members)
{
	daemon_submit(
		master->daemon, "partition",
		json_pack("{ss ss so*}", "action", action, "partition", "16", "members", members),
		discard, NULL);
}

static unsigned count_key_holders(struct testbed *bed)
{
	unsigned count = 0;

	for (node_id host = 0; host < fabric_size(bed->fabric).host_ports; host++)
		count += guests_key(bed, generated_host(bed->fabric, host), 16) != 0;
	return count;
}

START_TEST(keys_are_revoked_although_a_trap_interrupts)
{
	for_each_dialect(dialect) {
		struct testbed *bed =
			testbed_new("fattree2:8", &(struct sim_options){ .dialect = dialect });
		struct testbed_daemon *master = incident_start(
			bed, "sweep: {window: 1}\npartitions: {default: {limited: all}}\n");

		order_tenant(master, "create", json_pack("[s]", "node000[00-31]"));
		testbed_run_for(bed, SECONDS(2));
		ck_assert_uint_eq(count_key_holders(bed), 32);
		sim_set_noise(bed->sim, NO_NODE, &(struct sim_noise){ .delay = MILLISECONDS(1) });
		sim_reset_stats(bed->sim);
		order_tenant(master, "delete", NULL);
		await_sets(bed, UMAD_SM_ATTR_PKEY_TABLE);
		sim_raise_trap(bed->sim, testbed_port(bed, "leaf3[0]"),
			       UMAD_SM_LINK_STATE_CHANGED_TRAP);
		testbed_run_for(bed, SECONDS(2));
		ck_assert_uint_eq(count_key_holders(bed), 0);
		testbed_free(bed);
	}
}
END_TEST

static void protect(struct testbed *bed, port_id port)
{
	field_put(bed->sim->ports[port].info, IB_PORT_M_KEY, 0xa1);
	field_put(bed->sim->ports[port].info, IB_PORT_M_KEY_PROTECTION, 1);
}

/* An unknown M_Key makes a host answer Gets and drop Sets, which looks like a mass failure. */
START_TEST(hosts_that_drop_sets_do_not_keep_a_pass_from_ending)
{
	struct testbed *bed = testbed_new("fattree2:8", NULL);
	struct testbed_daemon *master = incident_start(bed, "sweep: {window: 2}\n");

	for (node_id host = 8; host < 32; host++)
		protect(bed, generated_host(bed->fabric, host));
	ck_assert(g_file_set_contents(master->policy_path,
				      "sweep: {window: 2}\nsubnet: {timeout: 2s}\n", -1, NULL));
	give_order(master, "reload");
	testbed_run_for(bed, SECONDS(1));
	sim_reboot(bed->sim, 5);
	testbed_run_for(bed, SECONDS(60));
	ck_assert_int_eq(guests_facts(bed, generated_host(bed->fabric, 5)).state, PORT_ACTIVE);
	testbed_free(bed);
}
END_TEST

SUITE("overtaking", a_repair_overtakes_a_reload, a_repair_overtakes_a_rebalance,
      hosts_that_leave_do_not_interrupt_a_reload, a_rebalance_is_safe_to_overtake_anywhere,
      keys_are_revoked_although_a_trap_interrupts,
      hosts_that_drop_sets_do_not_keep_a_pass_from_ending)
