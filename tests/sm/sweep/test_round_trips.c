/* A bring-up reads each thing once and shares Sets, and is no less safe for it. */
#include <infiniband/umad_sm.h>

#include "ib/attr_ib.h"
#include "ib/attr_vport.h"
#include "ib/smp.h"
#include "tests/support/incident.h"
#include "tests/support/tamperer.h"

/* Of fattree2:8. */
enum { HOSTS = 32, SWITCHES = 12, SWITCH_PORTS = 96, END_PORTS = HOSTS + SWITCHES };

static struct testbed_daemon *start(struct testbed *bed, const char *policy,
				    struct tamperer *tamperer)
{
	return testbed_start(bed,
			     &(struct testbed_options){ .policy = policy, .tamperer = tamperer });
}

START_TEST(each_port_is_read_once_and_set_twice)
{
	struct testbed *bed = testbed_new("fattree2:8", NULL);
	struct sim_stats stats;

	traffic_assert_sound(start(bed, NULL, NULL));
	sim_stats(bed->sim, &stats);
	ck_assert_uint_eq(stats.gets[UMAD_SM_ATTR_NODE_DESC], END_PORTS);
	ck_assert_uint_lt(stats.gets[UMAD_SM_ATTR_PORT_INFO], SWITCH_PORTS + END_PORTS + 16);
	ck_assert_uint_le(stats.sets[UMAD_SM_ATTR_PORT_INFO], 2 * SWITCH_PORTS + 3 * END_PORTS);
	testbed_free(bed);
}
END_TEST

struct order {
	unsigned asked, asked_before_arming;
};

static void note_order(void *context, uint8_t *mad, uint32_t *length G_GNUC_UNUSED)
{
	const struct umad_smp *smp = (void *)mad;
	struct order *order = context;

	order->asked += be16toh(smp->attr_id) == ATTR_VIRTUALIZATION_INFO;
	if (be16toh(smp->attr_id) == UMAD_SM_ATTR_PORT_INFO &&
	    field_get(smp->data, IB_PORT_STATE) == PORT_ARMED)
		order->asked_before_arming = order->asked;
}

START_TEST(untouched_hosts_are_asked_for_virtual_ports_once_they_are_up)
{
	struct order order = { 0 };
	struct tamperer tamperer = { .change = note_order, .context = &order };
	struct testbed *bed = testbed_new("fattree2:8", NULL);

	traffic_assert_sound(start(bed, NULL, &tamperer));
	testbed_run_for(bed, SECONDS(1));
	ck_assert_uint_eq(order.asked, HOSTS);
	ck_assert_uint_eq(order.asked_before_arming, 0);
	testbed_free(bed);
}
END_TEST

/* The flag that would tell of it has been set since power-on. */
START_TEST(what_changes_during_the_election_is_found)
{
	for_each_dialect(dialect) {
		struct testbed *bed =
			testbed_new("fattree2:8", &(struct sim_options){ .dialect = dialect });

		sim_cut(bed->sim, testbed_port(bed, "leaf3[1]"));

		struct testbed_daemon *master = start(bed, "sweep: {interval: 1h}\n", NULL);

		ck_assert(testbed_run_until(bed, master->subnet->role == SM_MASTER, SECONDS(5)));
		sim_restore(bed->sim, testbed_port(bed, "leaf3[1]"));
		sim_swap_cables(bed->sim, testbed_port(bed, "leaf1[1]"),
				testbed_port(bed, "leaf2[1]"));
		testbed_run_for(bed, SECONDS(5));
		traffic_assert_sound(master);

		const struct fabric *seen = testbed_snapshot(master)->fabric;
		port_id moved = fabric_find_port(
			seen, bed->fabric->ports[generated_host(bed->fabric, 4)].guid);

		ck_assert_str_eq(node_of(seen, seen->ports[moved].peer)->description, "leaf2");
		testbed_free(bed);
	}
}
END_TEST

START_TEST(no_port_is_armed_while_its_far_end_has_other_vls)
{
	struct testbed *bed = testbed_new("fattree2:4", NULL);
	struct testbed_daemon *master = start(bed, "subnet: {max_vls: 2}\n", NULL);

	sim_set_noise(bed->sim, NO_NODE, &(struct sim_noise){ .delay = 100, .jitter = 1000 });
	while (!master->subnet->settled_sweeps &&
	       testbed_step(bed, SECONDS(60) + sim_now(bed->sim))) {
		struct fabric *live = sim_fabric(bed->sim);

		for (port_id port = 0; port < live->port_count; port++)
			ck_assert(live->ports[port].peer == NO_PORT ||
				  live->ports[port].state < PORT_ARMED ||
				  (live->ports[port].vls == 2 &&
				   live->ports[live->ports[port].peer].vls == 2));
		shared_release(live);
	}
	traffic_assert_sound(master);
	testbed_free(bed);
}
END_TEST

static void stay_in_init(void *refuses, uint8_t *mad, uint32_t *length G_GNUC_UNUSED)
{
	struct umad_smp *smp = (void *)mad;

	if (*(bool *)refuses && be16toh(smp->attr_id) == UMAD_SM_ATTR_PORT_INFO &&
	    field_get(smp->data, IB_PORT_STATE) == PORT_ARMED)
		field_put(smp->data, IB_PORT_STATE, PORT_INIT);
}

static uint64_t sets_after_reboot(struct testbed_daemon *master)
{
	traffic_assert_sound(master);
	sim_reset_stats(master->bed->sim);
	sim_reboot(master->bed->sim, testbed_node(master->bed, "spine3"));
	testbed_run_for(master->bed, SECONDS(2));
	return traffic_count_sets(master->bed, UMAD_SM_ATTR_PORT_INFO);
}

START_TEST(after_a_refusal_settings_go_by_themselves)
{
	bool refuses = false;
	struct tamperer tamperer = { .change = stay_in_init, .context = &refuses };
	struct testbed *bed = testbed_new("fattree2:8", NULL);
	struct testbed_daemon *master = start(bed, "damping: {flaps: 100}\n", &tamperer);
	uint64_t shared = sets_after_reboot(master);

	refuses = true;
	sets_after_reboot(master);
	refuses = false;
	testbed_run_for(bed, SECONDS(20));
	ck_assert_uint_ge(sets_after_reboot(master), shared + 8);
	testbed_free(bed);
}
END_TEST

/* A device may refuse one field of a Set, and carry out the rest. */
static void arm_without_settings(void *refusals, uint8_t *mad, uint32_t *length G_GNUC_UNUSED)
{
	struct umad_smp *smp = (void *)mad;

	if (*(int *)refusals < 0 || be16toh(smp->attr_id) != UMAD_SM_ATTR_PORT_INFO ||
	    field_get(smp->data, IB_PORT_STATE) != PORT_ARMED ||
	    !field_get(smp->data, IB_PORT_HOQ_LIFE))
		return;
	field_put(smp->data, IB_PORT_HOQ_LIFE, 0);
	if (!(*(int *)refusals)++)
		smp->status |= htobe16(SMP_STATUS_BAD_VALUE);
}

START_TEST(a_port_that_is_armed_without_its_settings_has_refused_them)
{
	int refusals = -1;
	struct tamperer tamperer = { .change = arm_without_settings, .context = &refusals };
	struct testbed *bed = testbed_new("fattree2:8", NULL);
	struct testbed_daemon *master = start(bed, "damping: {flaps: 100}\n", &tamperer);
	uint64_t shared = sets_after_reboot(master);

	refusals = 0;
	sets_after_reboot(master);
	refusals = -1;
	ck_assert_uint_ge(sets_after_reboot(master), shared + 8);
	testbed_free(bed);
}
END_TEST

SUITE("round trips", each_port_is_read_once_and_set_twice,
      untouched_hosts_are_asked_for_virtual_ports_once_they_are_up,
      what_changes_during_the_election_is_found, no_port_is_armed_while_its_far_end_has_other_vls,
      after_a_refusal_settings_go_by_themselves,
      a_port_that_is_armed_without_its_settings_has_refused_them)
