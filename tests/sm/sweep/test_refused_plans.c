/* While the verifier refuses every plan, the switches are left as they are. */
#include <infiniband/umad_sm.h>

#include "hw/sim/adaptive.h"
#include "tests/support/refusing_verifier.h"
#include "tests/support/suite.h"
#include "tests/support/traffic.h"

static struct testbed_daemon *start_sound(void)
{
	struct testbed *bed = testbed_new("fattree2:4", &(struct sim_options){ .watch = true });
	struct testbed_daemon *master = testbed_start(bed, NULL);

	traffic_assert_sound(master);
	return master;
}

static void refuse_all(struct testbed *bed)
{
	verifier_refuse(REFUSE_ALL);
	sim_reset_stats(bed->sim);
}

static void assert_nothing_written(struct testbed_daemon *master)
{
	testbed_run_for(master->bed, SECONDS(45));
	ck_assert_uint_gt(verifier_refusals(), 0);
	ck_assert(testbed_has_problem(master, "routes_refused"));
	ck_assert(!master->subnet->sound);
	ck_assert_uint_eq(traffic_count_sets(master->bed, UMAD_SM_ATTR_LINEAR_FT), 0);
}

static unsigned state_of(struct testbed *bed, const char *port)
{
	struct fabric *fabric = sim_fabric(bed->sim);
	unsigned state = fabric->ports[testbed_port(bed, port)].state;

	shared_release(fabric);
	return state;
}

/* The verdict on one fabric does not change, so it takes an event to bring a new one. */
static void assert_recovery(struct testbed_daemon *master)
{
	struct testbed *bed = master->bed;
	struct sim_stats stats;

	verifier_refuse(0);
	sim_power(bed->sim, testbed_node(bed, "node00007"), false);
	testbed_run_for(bed, SECONDS(15));
	traffic_assert_sound(master);
	ck_assert(!testbed_has_problem(master, "routes_refused"));
	sim_stats(bed->sim, &stats);
	ck_assert_uint_eq(stats.credit_loops, 0);
	testbed_free(bed);
}

START_TEST(a_cold_fabric_stays_down)
{
	struct testbed *bed = testbed_new("fattree2:4", &(struct sim_options){ .watch = true });

	refuse_all(bed);
	struct testbed_daemon *master = testbed_start(bed, NULL);

	assert_nothing_written(master);
	ck_assert_uint_eq(state_of(bed, "node00000"), PORT_INIT);
	ck_assert_uint_eq(state_of(bed, "leaf1[3]"), PORT_INIT);
	assert_recovery(master);
}
END_TEST

START_TEST(the_last_good_tables_stay_and_no_link_is_activated)
{
	struct testbed_daemon *master = start_sound();
	struct testbed *bed = master->bed;

	sim_power(bed->sim, testbed_node(bed, "node00005"), false);
	sim_cut(bed->sim, testbed_port(bed, "leaf3[3]"));
	traffic_assert_sound(master);
	refuse_all(bed);
	sim_power(bed->sim, testbed_node(bed, "node00005"), true);
	sim_restore(bed->sim, testbed_port(bed, "leaf3[3]"));
	sim_cut(bed->sim, testbed_port(bed, "leaf1[4]"));
	unsigned lost = traffic_count_lost_pairs(bed);

	assert_nothing_written(master);
	ck_assert_uint_eq(traffic_count_lost_pairs(bed), lost);
	ck_assert_uint_eq(state_of(bed, "node00005"), PORT_INIT);
	ck_assert_uint_eq(state_of(bed, "leaf3[3]"), PORT_INIT);
	assert_recovery(master);
}
END_TEST

START_TEST(a_new_master_leaves_the_tables_that_it_finds)
{
	struct testbed_daemon *master = start_sound();
	struct testbed *bed = master->bed;

	testbed_kill(master);
	refuse_all(bed);
	master = testbed_start(bed, NULL);
	assert_nothing_written(master);
	ck_assert_uint_eq(traffic_count_lost_pairs(bed), 0);
	assert_recovery(master);
}
END_TEST

START_TEST(a_refused_repair_makes_way_for_a_fresh_plan)
{
	struct testbed_daemon *master = start_sound();

	verifier_refuse(1);
	sim_cut(master->bed->sim, testbed_port(master->bed, "leaf1[4]"));
	traffic_assert_sound(master);
	ck_assert_uint_eq(verifier_refusals(), 1);
	ck_assert_uint_eq(testbed_count_events(master, "routed", NULL), 2);
	ck_assert_uint_eq(testbed_count_events(master, "routes_refused", NULL), 0);
	testbed_free(master->bed);
}
END_TEST

START_TEST(refused_groups_leave_static_routes)
{
	struct testbed *bed = testbed_new("fattree2:6", &(struct sim_options){ .watch = true });
	struct testbed_daemon *master = testbed_start(
		bed, &(struct testbed_options){ .policy = "routing: {adaptive: true}\n" });

	traffic_assert_sound(master);
	for (unsigned round = 0; round < 2; round++) {
		verifier_refuse_groups(!round);
		sim_cut(bed->sim, testbed_port(bed, round ? "leaf2[4]" : "leaf1[4]"));
		testbed_run_for(bed, SECONDS(8));
		traffic_assert_sound(master);
		ck_assert_int_eq(testbed_has_problem(master, "groups_refused"), !round);
		ck_assert_int_eq(!sim_adaptive_facts(bed->sim).entries, !round);
	}
	testbed_free(bed);
}
END_TEST

SUITE("refused plans in the sweep", refused_groups_leave_static_routes, a_cold_fabric_stays_down,
      the_last_good_tables_stay_and_no_link_is_activated,
      a_new_master_leaves_the_tables_that_it_finds, a_refused_repair_makes_way_for_a_fresh_plan)
