/* Many switches die together, and are not waited out one after another. */
#include "tests/support/incident.h"

static void kill_switches(struct testbed *bed, uint32_t seed)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);
	node_id home = bed->fabric->ports[port_of(bed->fabric, 0, 1)->peer].node;

	for (node_id node = 0; node < bed->fabric->node_count; node++) {
		if (node == home || !node_is_switch(&bed->fabric->nodes[node]) ||
		    g_rand_double(random) > 0.2)
			continue;
		sim_power(bed->sim, node, false);
		testbed_run_for(bed, seed % 3 * 500);
	}
}

static bool knows_what_is_left(struct testbed_daemon *master)
{
	const struct fabric *seen = testbed_snapshot(master)->fabric;
	struct fabric *live = sim_fabric(master->bed->sim);
	bool knows = true;

	for (node_id node = 0; node < seen->node_count; node++)
		knows &= seen->nodes[node].absent ||
			 !live->nodes[fabric_find_node(master->bed->fabric, seen->nodes[node].guid)]
				  .absent;
	shared_release(live);
	return knows;
}

/* One dead switch takes a second to wait out. */
START_TEST(a_fifth_of_the_switches_go_and_return)
{
	for (uint32_t seed = 0; seed < 6; seed++) {
		struct testbed *bed =
			testbed_new("fattree3:12", &(struct sim_options){ .dialect = seed % 2 });
		struct testbed_daemon *master = testbed_start(
			bed, &(struct testbed_options){ .policy = "pm: {enabled: false}\n" });

		ck_assert(testbed_settle(bed));
		sim_set_noise(bed->sim, NO_NODE, &(struct sim_noise){ .delay = 50 });
		kill_switches(bed, seed);
		testbed_run_for(bed, MILLISECONDS(700));
		ck_assert_msg(knows_what_is_left(master), "seed %u", seed);
		ck_assert_uint_eq(testbed_count_events(master, "silent_node", NULL), 0);
		traffic_assert_sound(master);
		for (node_id node = 0; node < bed->fabric->node_count; node++)
			sim_power(bed->sim, node, true);
		testbed_run_for(bed, SECONDS(12));
		traffic_assert_sound(master);
		testbed_free(bed);
	}
}
END_TEST

SUITE("mass failure", a_fifth_of_the_switches_go_and_return)
