/* A slow device is not a dead one. */
#include <inttypes.h>

#include "tests/support/suite.h"
#include "tests/support/traffic.h"

/* A round trip is spent on the wire, or in a device that works on one SMP at a time. */
static const struct slowness {
	uint64_t on_the_wire, in_service;
} slownesses[] = {
	{ .on_the_wire = MILLISECONDS(36) },  { .on_the_wire = MILLISECONDS(220) },
	{ .on_the_wire = MILLISECONDS(790) }, { .in_service = MILLISECONDS(12) },
	{ .in_service = MILLISECONDS(40) },   { .in_service = MILLISECONDS(220) },
};

static const char *const devices[] = { "leaf2", "spine1", "node00005" };

enum { CASES = G_N_ELEMENTS(slownesses) * G_N_ELEMENTS(devices) };

static void slow_down(struct testbed *bed, unsigned index)
{
	const struct slowness *slowness = &slownesses[index / G_N_ELEMENTS(devices)];
	node_id node = testbed_node(bed, devices[index % G_N_ELEMENTS(devices)]);

	sim_set_noise(bed->sim, node, &(struct sim_noise){ .delay = slowness->on_the_wire / 2 });
	sim_set_service(bed->sim, node, (struct sim_service){ .time = slowness->in_service });
}

static void assert_nobody_blamed(struct testbed_daemon *master, unsigned index)
{
	static const char *const verdicts[] = { "silent_node", "silent_link", "switch_cut_off",
						"switch_lost" };
	g_autofree char *events = testbed_events(master);

	for (size_t i = 0; i < G_N_ELEMENTS(verdicts); i++)
		ck_assert_msg(!testbed_count_events(master, verdicts[i], NULL), "case %u:\n%s",
			      index, events);
}

/* Returns how many SMPs it took. */
static uint64_t bring_up(struct testbed *bed)
{
	struct testbed_daemon *master = testbed_start(bed, NULL);
	struct sim_stats stats;

	ck_assert(testbed_run_until(bed, master->subnet->settled_sweeps, SECONDS(120)));
	sim_stats(bed->sim, &stats);
	traffic_assert_sound(master);
	return stats.smps;
}

START_TEST(it_comes_up_and_is_not_swamped)
{
	struct testbed *bed = testbed_new("fattree2:4", NULL);
	uint64_t usual = bring_up(bed);

	testbed_free(bed);
	for (unsigned index = 0; index < CASES; index++) {
		bed = testbed_new("fattree2:4", NULL);
		slow_down(bed, index);
		uint64_t sent = bring_up(bed);

		ck_assert_msg(sent <= usual + 40, "case %u: %" PRIu64 " SMPs, not %" PRIu64, index,
			      sent, usual);
		assert_nobody_blamed(testbed_master(bed), index);
		testbed_free(bed);
	}
}
END_TEST

SUITE("slow devices", it_comes_up_and_is_not_swamped)
