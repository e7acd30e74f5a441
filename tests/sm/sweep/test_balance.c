/* Routes return to balance by themselves or on an order, and `status` says how they stand. */
#include <infiniband/umad_sm.h>

#include "tests/support/balance.h"
#include "tests/support/incident.h"

#define QUICK "routing: {rebalance_delay: 4s}\n"
#define NEVER_BY_ITSELF "routing: {rebalance: false, rebalance_delay: 4s}\n"

static struct testbed_daemon *start(enum dialect dialect, const char *policy)
{
	struct testbed *bed = testbed_new(
		"fattree2:8", &(struct sim_options){ .dialect = dialect, .watch = true });
	struct testbed_daemon *master =
		testbed_start(bed, &(struct testbed_options){ .policy = policy });

	traffic_assert_sound(master);
	return master;
}

/* A spine that is back carries nothing at first. */
static void lose_and_regain(struct testbed_daemon *master, const char *spine)
{
	struct testbed *bed = master->bed;

	sim_power(bed->sim, testbed_node(bed, spine), false);
	testbed_run_for(bed, SECONDS(1));
	sim_power(bed->sim, testbed_node(bed, spine), true);
	testbed_run_for(bed, SECONDS(1));
	ck_assert_int_ne(balance_check(master, NULL), 0);
}

static void assert_balanced(struct testbed_daemon *master)
{
	struct error err;

	ck_assert_msg(!balance_check(master, &err), "%s", err.text);
}

static void flap(struct testbed *bed, const char *port, uint64_t pause)
{
	sim_cut(bed->sim, testbed_port(bed, port));
	testbed_run_for(bed, pause);
	sim_restore(bed->sim, testbed_port(bed, port));
	testbed_run_for(bed, pause);
}

static json_int_t figure(struct testbed_daemon *master, const char *name)
{
	json_auto_t *status = testbed_call(master, "status", NULL, NULL);

	return json_integer_at(json_object_get(status, "balance"), name);
}

START_TEST(a_spine_that_returns_is_used_again)
{
	for_each_dialect(dialect) {
		struct testbed_daemon *master = start(dialect, QUICK);
		struct testbed *bed = master->bed;
		json_int_t fresh = figure(master, "fresh_load");

		ck_assert_int_gt(fresh, 0);
		lose_and_regain(master, "spine2");
		ck_assert_int_gt(figure(master, "busiest_load"), fresh);
		for (unsigned steps = 0; steps < 1000; steps++) {
			testbed_run_for(bed, MILLISECONDS(10));
			ck_assert(steps % 10 || !traffic_count_lost_pairs(bed));
		}
		assert_balanced(master);
		ck_assert_int_eq(figure(master, "busiest_load"), fresh);
		ck_assert(!testbed_has_problem(master, "unbalanced"));
		traffic_assert_sound(master);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_held_cable_that_flaps_does_not_put_it_off)
{
	struct testbed_daemon *master = start(DIALECT_INFINIBAND, QUICK);
	struct testbed *bed = master->bed;

	for (unsigned flaps = 0; flaps < 20; flaps++)
		flap(bed, "leaf5[5]", SECONDS(1));
	lose_and_regain(master, "spine2");
	for (unsigned flaps = 0; flaps < 5; flaps++)
		flap(bed, "leaf5[5]", SECONDS(1));
	assert_balanced(master);
	testbed_free(bed);
}
END_TEST

START_TEST(cables_that_never_rest_put_it_off_only_so_long)
{
	struct testbed_daemon *master = start(DIALECT_INFINIBAND, QUICK "damping: {flaps: 1000}\n");
	struct testbed *bed = master->bed;

	lose_and_regain(master, "spine2");
	for (unsigned flaps = 0; flaps < 12; flaps++) {
		ck_assert(flaps > 6 || !testbed_count_events(master, "rebalanced", NULL));
		flap(bed, "leaf5[7]", SECONDS(1));
	}
	ck_assert_uint_gt(testbed_count_events(master, "rebalanced", NULL), 0);
	testbed_free(bed);
}
END_TEST

START_TEST(a_lasting_gap_is_a_problem_until_an_order_closes_it)
{
	struct testbed_daemon *master = start(DIALECT_INFINIBAND, NEVER_BY_ITSELF);
	struct testbed *bed = master->bed;

	lose_and_regain(master, "spine2");
	ck_assert(!testbed_has_problem(master, "unbalanced"));
	testbed_run_for(bed, SECONDS(10));
	ck_assert_problem(master, "unbalanced", "8 healthy cables are idle. Run `maism rebalance`");
	ck_assert_int_eq(figure(master, "idle_cables"), 8);
	sim_reset_stats(bed->sim);

	json_auto_t *dry = testbed_call(master, "rebalance", "{\"dry_run\": true}", NULL);

	ck_assert_int_lt(json_integer_at(dry, "load_after"), json_integer_at(dry, "busiest_load"));
	testbed_run_for(bed, SECONDS(10));
	ck_assert_uint_eq(traffic_count_sets(bed, UMAD_SM_ATTR_LINEAR_FT), 0);

	json_auto_t *done = testbed_call(master, "rebalance", NULL, NULL);

	ck_assert(json_is_true(json_object_get(done, "complete")));
	ck_assert_int_eq(json_integer_at(done, "load_before"),
			 json_integer_at(dry, "busiest_load"));
	ck_assert_int_eq(json_integer_at(done, "busiest_load"), json_integer_at(dry, "fresh_load"));
	assert_balanced(master);
	ck_assert(!testbed_has_problem(master, "unbalanced"));
	testbed_free(bed);
}
END_TEST

START_TEST(a_reload_that_allows_it_starts_it)
{
	static const char *const before[] = { NEVER_BY_ITSELF, "routing: {rebalance_delay: 1h}\n" };

	for (size_t i = 0; i < G_N_ELEMENTS(before); i++) {
		struct testbed_daemon *master = start(DIALECT_INFINIBAND, before[i]);

		lose_and_regain(master, "spine2");
		testbed_run_for(master->bed, SECONDS(10));
		json_decref(testbed_reload(master, QUICK, NULL));
		testbed_run_for(master->bed, SECONDS(10));
		assert_balanced(master);
		ck_assert(!testbed_has_problem(master, "unbalanced"));
		testbed_free(master->bed);
	}
}
END_TEST

/* As in a large fabric, where some host comes or goes during every pass. */
START_TEST(traps_that_never_cease_do_not_put_it_off)
{
	struct testbed_daemon *master = start(DIALECT_INFINIBAND, QUICK);
	struct testbed *bed = master->bed;

	lose_and_regain(master, "spine2");
	sim_set_noise(bed->sim, NO_NODE, &(struct sim_noise){ .delay = MILLISECONDS(5) });
	for (unsigned traps = 0; traps < 1500; traps++) {
		g_autofree char *leaf = g_strdup_printf("leaf%u[0]", traps % 8);

		sim_raise_trap(bed->sim, testbed_port(bed, leaf), UMAD_SM_LINK_STATE_CHANGED_TRAP);
		testbed_run_for(bed, MILLISECONDS(10));
	}
	assert_balanced(master);
	testbed_free(bed);
}
END_TEST

START_TEST(a_restarted_master_mends_what_it_adopts)
{
	struct testbed_daemon *master = start(DIALECT_INFINIBAND, NEVER_BY_ITSELF);
	struct testbed *bed = master->bed;

	lose_and_regain(master, "spine2");
	testbed_kill(master);
	master = testbed_start(bed, &(struct testbed_options){ .policy = QUICK });
	traffic_assert_sound(master);
	testbed_run_for(bed, SECONDS(15));
	assert_balanced(master);
	testbed_free(bed);
}
END_TEST

/* Paths to switches turn at the first leaf, and a repair alone cannot take them off its spines. */
START_TEST(any_spine_can_be_drained_whole)
{
	struct testbed *bed = testbed_new("fattree3:6", NULL);
	struct testbed_daemon *master =
		testbed_start(bed, &(struct testbed_options){ .policy = NEVER_BY_ITSELF });

	traffic_assert_sound(master);
	sim_watch(bed->sim, true);
	for (unsigned spine = 0; spine < 3; spine++) {
		g_autofree char *order = g_strdup_printf("{\"target\": \"spine0-%u\"}", spine);
		json_auto_t *done = testbed_call(master, "drain", order, NULL);

		ck_assert_msg(json_is_true(json_object_get(done, "complete")), "%s",
			      json_text_at(done, "warning"));
		json_decref(testbed_call(master, "undrain", order, NULL));
		json_decref(testbed_call(master, "rebalance", NULL, NULL));
	}
	traffic_assert_sound(master);
	testbed_free(bed);
}
END_TEST

SUITE("balance", any_spine_can_be_drained_whole, a_spine_that_returns_is_used_again,
      a_held_cable_that_flaps_does_not_put_it_off, cables_that_never_rest_put_it_off_only_so_long,
      a_lasting_gap_is_a_problem_until_an_order_closes_it, a_reload_that_allows_it_starts_it,
      traps_that_never_cease_do_not_put_it_off, a_restarted_master_mends_what_it_adopts)
