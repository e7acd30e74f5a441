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

enum { HOST = 2, CASES = G_N_ELEMENTS(slownesses) * G_N_ELEMENTS(devices) };

static void slow_down(struct testbed *bed, unsigned index)
{
	const struct slowness *slowness = &slownesses[index / G_N_ELEMENTS(devices)];
	node_id node = testbed_node(bed, devices[index % G_N_ELEMENTS(devices)]);

	sim_set_noise(bed->sim, node, &(struct sim_noise){ .delay = slowness->on_the_wire / 2 });
	sim_set_service(bed->sim, node, (struct sim_service){ .time = slowness->in_service });
}

static void assert_nobody_blamed(struct testbed_daemon *master, unsigned index)
{
	static const char *const verdicts[] = { "silent_node", "silent_link", "switch_cut_off" };
	g_autofree char *events = testbed_events(master);

	for (size_t i = 0; i < G_N_ELEMENTS(verdicts); i++)
		ck_assert_msg(!testbed_count_events(master, verdicts[i], NULL), "case %u:\n%.3000s",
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

static struct testbed_daemon *start_sound(void)
{
	struct testbed *bed = testbed_new("fattree2:4", NULL);

	bring_up(bed);
	return testbed_master(bed);
}

static void finish(struct testbed_daemon *master, unsigned index)
{
	testbed_run_for(master->bed, SECONDS(70));
	assert_nobody_blamed(master, index);
	traffic_assert_sound(master);
	testbed_free(master->bed);
}

/* What the slow device does while a cable elsewhere is cut. */
enum event { NOTHING, SENDS_A_TRAP, REBOOTS, POWERS_ON, EVENTS };

static void cause(struct testbed_daemon *master, unsigned index, enum event event)
{
	struct testbed *bed = master->bed;
	const char *device = devices[index % G_N_ELEMENTS(devices)];

	if (event == POWERS_ON) {
		sim_power(bed->sim, testbed_node(bed, device), false);
		testbed_run_for(bed, SECONDS(3));
	}
	slow_down(bed, index);
	if (event == SENDS_A_TRAP)
		sim_rename(bed->sim, testbed_node(bed, device),
			   bed->fabric->nodes[testbed_node(bed, device)].description);
	else if (event != NOTHING)
		sim_reboot(bed->sim, testbed_node(bed, device));
}

START_TEST(a_repair_does_not_take_it_for_dead)
{
	for (unsigned index = 0; index < CASES * EVENTS; index++) {
		struct testbed_daemon *master = start_sound();

		cause(master, index % CASES, index / CASES);
		testbed_run_for(master->bed, MILLISECONDS(20));
		sim_cut(master->bed->sim, testbed_port(master->bed, "leaf1[4]"));
		finish(master, index);
	}
}
END_TEST

START_TEST(a_slow_host_does_not_hold_up_a_repair)
{
	for (unsigned index = HOST; index < CASES; index += G_N_ELEMENTS(devices)) {
		struct testbed_daemon *master = start_sound();

		cause(master, index, SENDS_A_TRAP);
		testbed_run_for(master->bed, MILLISECONDS(300));
		sim_cut(master->bed->sim, testbed_port(master->bed, "leaf1[4]"));
		testbed_run_for(master->bed, MILLISECONDS(150));
		ck_assert_uint_eq(traffic_count_lost_pairs(master->bed), 0);
		finish(master, index);
	}
}
END_TEST

START_TEST(a_host_that_was_put_off_is_found_dead_afterwards)
{
	for (enum event event = SENDS_A_TRAP; event <= POWERS_ON; event++) {
		struct testbed_daemon *master = start_sound();
		struct testbed *bed = master->bed;

		cause(master, HOST, event);
		testbed_run_for(bed, MILLISECONDS(20));
		sim_silence(bed->sim, testbed_node(bed, devices[HOST]), true);
		sim_cut(bed->sim, testbed_port(bed, "leaf1[4]"));
		testbed_run_for(bed, SECONDS(5));
		ck_assert(testbed_has_problem(master, event == SENDS_A_TRAP ? "silent_node" :
									      "silent_link"));
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_new_master_does_not_take_it_for_dead)
{
	for (unsigned index = 0; index < CASES; index++) {
		struct testbed_daemon *master = start_sound();
		struct testbed *bed = master->bed;

		testbed_kill(master);
		slow_down(bed, index);
		finish(testbed_start(bed, NULL), index);
	}
}
END_TEST

SUITE("slow devices", it_comes_up_and_is_not_swamped, a_repair_does_not_take_it_for_dead,
      a_slow_host_does_not_hold_up_a_repair, a_host_that_was_put_off_is_found_dead_afterwards,
      a_new_master_does_not_take_it_for_dead)
