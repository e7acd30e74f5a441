/* A table that the sweep has not seen may hold anything, and new routes must wait for it. */
#include <infiniband/umad_sm.h>

#include "sm/pipeline/smp_request.h"
#include "tests/support/suite.h"
#include "tests/support/tamperer.h"
#include "tests/support/traffic.h"

struct rig {
	struct tamperer tamperer;
	uint16_t refused; /* the attribute whose replies become refusals */
	struct testbed *bed;
	struct testbed_daemon *master;
};

static void refuse(void *context, uint8_t *mad, uint32_t *length G_GNUC_UNUSED)
{
	struct umad_smp *smp = (struct umad_smp *)mad;

	if (smp->mgmt_class == UMAD_CLASS_SUBN_DIRECTED_ROUTE &&
	    be16toh(smp->attr_id) == ((struct rig *)context)->refused)
		smp->status |= htobe16(SMP_STATUS_BAD_VALUE);
}

static void bring_up(struct rig *rig)
{
	*rig = (struct rig){ .tamperer = { .change = refuse, .context = rig } };
	rig->bed = testbed_new("fattree2:8", &(struct sim_options){ .watch = true, .ipoib = true });
	rig->master = testbed_start(
		rig->bed, &(struct testbed_options){ .policy = "damping: {error_traps: 1}",
						     .tamperer = &rig->tamperer });
	ck_assert(
		testbed_run_until(rig->bed, !traffic_check_broadcast(rig->bed, NULL), SECONDS(5)));
	traffic_assert_sound(rig->master);
}

static void assert_routes_wait_for(struct rig *rig, uint16_t attribute)
{
	rig->refused = attribute;
	sim_reset_stats(rig->bed->sim);
	testbed_run_for(rig->bed, SECONDS(4));
	ck_assert_uint_gt(testbed_count_events(rig->master, "request_refused", NULL), 0);
	ck_assert_uint_eq(traffic_count_sets(rig->bed, UMAD_SM_ATTR_LINEAR_FT), 0);
	rig->refused = 0;
	testbed_run_for(rig->bed, SECONDS(11));
	ck_assert_uint_gt(traffic_count_sets(rig->bed, UMAD_SM_ATTR_LINEAR_FT), 0);
	traffic_assert_sound(rig->master);
	testbed_free(rig->bed);
}

START_TEST(a_live_part_rejoins_and_loses_a_cable_before_its_tables_are_read)
{
	struct rig rig;

	bring_up(&rig);
	port_id first_uplink = testbed_port(rig.bed, "leaf0[5]");

	for (port_id port = first_uplink; port < first_uplink + 4; port++)
		sim_cut(rig.bed->sim, port);
	traffic_assert_sound(rig.master);
	for (port_id port = first_uplink; port < first_uplink + 4; port++)
		sim_restore(rig.bed->sim, port);
	sim_cut(rig.bed->sim, testbed_port(rig.bed, "leaf3[6]"));
	assert_routes_wait_for(&rig, UMAD_SM_ATTR_LINEAR_FT);
}
END_TEST

START_TEST(a_switch_stops_answering_while_it_holds_a_dropped_branch)
{
	struct rig rig;

	bring_up(&rig);
	const struct snapshot *snapshot = testbed_snapshot(rig.master);
	node_id leaf = testbed_node(rig.bed, "leaf3");
	node_id modelled = fabric_find_node(snapshot->fabric, rig.bed->fabric->nodes[leaf].guid);

	sim_raise_trap(rig.bed->sim,
		       port_id_of(rig.bed->fabric, leaf, snapshot->routes->tree_uplink[modelled]),
		       UMAD_SM_LINK_INTEGRITY_THRESHOLD_TRAP);
	assert_routes_wait_for(&rig, UMAD_SM_ATTR_MCAST_FT);
}
END_TEST

START_TEST(a_multicast_set_reaches_a_switch_that_has_just_been_replaced)
{
	struct rig rig;
	uint8_t block[SIM_ATTRIBUTE_MAX];
	Mai_t mad = { 0 };

	bring_up(&rig);
	port_id uplink = testbed_port(rig.bed, "leaf0[8]");
	port_id spine = rig.bed->fabric->ports[uplink].peer;
	struct smp_request set = { .path = &(struct smp_path){ .hops = 2, .port = { 0, 1, 8 } },
				   .method = UMAD_METHOD_SET,
				   .attribute = UMAD_SM_ATTR_MCAST_FT,
				   .data_size = UMAD_LEN_SMP_DATA };

	ck_assert_int_gt(sim_read(rig.bed->sim, spine, UMAD_SM_ATTR_MCAST_FT, 0, block), 0);
	ck_assert_uint_eq(block[1], 0);
	sim_power(rig.bed->sim, rig.bed->fabric->ports[spine].node, false);
	traffic_assert_sound(rig.master);
	rig.master->paused = true;
	sim_replace(rig.bed->sim, rig.bed->fabric->ports[spine].node, 0x0002c90400000010);
	sim_power(rig.bed->sim, rig.bed->fabric->ports[spine].node, true);
	smp_request_build(DIALECT_INFINIBAND, &set, &mad)[1] = 0xfe;
	ck_assert(testbed_exchange(rig.bed, 1, &mad) && !smp_status(&mad));
	rig.master->paused = false;
	traffic_assert_sound(rig.master);
	ck_assert_int_gt(sim_read(rig.bed->sim, spine, UMAD_SM_ATTR_MCAST_FT, 0, block), 0);
	ck_assert_uint_eq(block[1], 0);
	testbed_free(rig.bed);
}
END_TEST

SUITE("unknown tables", a_live_part_rejoins_and_loses_a_cable_before_its_tables_are_read,
      a_switch_stops_answering_while_it_holds_a_dropped_branch,
      a_multicast_set_reaches_a_switch_that_has_just_been_replaced)
