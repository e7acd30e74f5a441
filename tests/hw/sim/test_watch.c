#include <glib.h>

#include "ib/attr_ib.h"
#include "tests/support/probe.h"
#include "tests/support/suite.h"

enum { RING = 4, CLOCKWISE = 2, COUNTERCLOCKWISE = 3 };

static port_id ring_switch(const struct probe *probe, unsigned index)
{
	return port_id_of(probe->fabric, RING + index % RING, 0);
}

/* Four switches in a ring, each with a host, that route as if the ring were a line. */
static struct probe *line(enum dialect dialect)
{
	g_autoptr(GString) text = g_string_new(NULL);

	for (unsigned i = 0; i < RING; i++)
		g_string_append_printf(text, "Hca 1 \"h%u\"\n[1] \"s%u\"[1]\n\n", i, i);
	for (unsigned i = 0; i < RING; i++)
		g_string_append_printf(
			text,
			"Switch 3 \"s%u\"\n[1] \"h%u\"[1]\n[2] \"s%u\"[3]\n[3] \"s%u\"[2]\n\n", i,
			i, (i + 1) % RING, (i + RING - 1) % RING);

	struct probe *probe = probe_new(text->str, (struct sim_options){ .dialect = dialect });

	probe_bring_up(probe);
	for (unsigned at = 0; at < RING; at++) {
		for (unsigned to = 0; to < RING; to++) {
			unsigned out = to > at ? CLOCKWISE : COUNTERCLOCKWISE;

			probe_route(probe, ring_switch(probe, at), probe_lid(probe_host(probe, to)),
				    to == at ? 1 : out);
			probe_route(probe, ring_switch(probe, at),
				    probe_lid(ring_switch(probe, to)), to == at ? 0 : out);
		}
	}
	sim_watch(probe->sim, true);
	return probe;
}

/* The line has the clockwise turns at s1 and s2. This adds those at s3 and s0. */
static void close_the_ring(struct probe *probe, lid_t to_h0, lid_t to_h1)
{
	probe_route(probe, ring_switch(probe, 3), to_h0, CLOCKWISE);
	probe_route(probe, ring_switch(probe, 2), to_h0, CLOCKWISE);
	ck_assert_int_eq(probe_stats(probe).credit_loops, 0);
	probe_route(probe, ring_switch(probe, 3), to_h1, CLOCKWISE);
}

START_TEST(the_write_that_closes_a_loop_is_caught)
{
	for (enum dialect dialect = 0; dialect < DIALECT_COUNT; dialect++) {
		struct probe *probe = line(dialect);
		lid_t to_h1 = probe_lid(probe_host(probe, 1));

		close_the_ring(probe, probe_lid(probe_host(probe, 0)), to_h1);
		probe_route(probe, ring_switch(probe, 3), to_h1, COUNTERCLOCKWISE);
		ck_assert(!sim_has_credit_loop(probe->sim, NULL));
		ck_assert_int_eq(probe_stats(probe).watched_writes, 4);
		ck_assert_int_eq(probe_stats(probe).credit_loops, 1);
		ck_assert_str_eq(probe_stats(probe).first_loop,
				 "\"s0\" port 2 VL0 -> \"s1\" port 2 VL0 -> \"s2\" port 2 VL0 -> "
				 "\"s3\" port 2 VL0");
		probe_free(probe);
	}
}
END_TEST

START_TEST(a_loop_on_any_sl_counts)
{
	struct probe *probe = line(DIALECT_INFINIBAND);

	close_the_ring(probe, probe_lid(probe_host(probe, 0)), probe_lid(probe_host(probe, 1)));
	for (unsigned kept = 0; kept < 2; kept++) {
		/* One switch discards every SL, and then all but the last. */
		memset(probe->data, 0xff, IB_SL2VL_SIZE);
		probe->data[IB_SL2VL_SIZE - 1] = kept ? 0xf0 : 0xff;
		probe_set(probe, ring_switch(probe, 1), UMAD_SM_ATTR_SLVL_TABLE, 0x30000,
			  IB_SL2VL_SIZE);
		ck_assert_int_eq(sim_has_credit_loop(probe->sim, NULL), kept);
	}
	probe_free(probe);
}
END_TEST

START_TEST(only_turns_that_packets_take_count)
{
	struct probe *probe = line(DIALECT_INFINIBAND);
	lid_t to_h1 = probe_lid(probe_host(probe, 1)),
	      unused = probe_lid(probe->fabric->port_count);
	uint16_t sls[64];

	for (unsigned at = 0; at < RING; at++)
		probe_route(probe, ring_switch(probe, at), unused, CLOCKWISE);
	close_the_ring(probe, probe_lid(probe_host(probe, 0)), to_h1);
	ck_assert(sim_has_credit_loop(probe->sim, NULL));

	for (unsigned lid = 0; lid < G_N_ELEMENTS(sls); lid++)
		sls[lid] = lid == to_h1 ? 2 : 1;
	sim_watch_sls(probe->sim, sls, G_N_ELEMENTS(sls) - 1);
	ck_assert(!sim_has_credit_loop(probe->sim, NULL));
	sim_reset_stats(probe->sim);
	for (unsigned at = 0; at < RING; at++) {
		ck_assert_int_eq(probe_stats(probe).credit_loops, 0);
		memset(probe->data, 0, IB_SL2VL_SIZE);
		probe_set(probe, ring_switch(probe, (at + 1) % RING), UMAD_SM_ATTR_SLVL_TABLE,
			  0x30000, IB_SL2VL_SIZE);
	}
	ck_assert_int_eq(probe_stats(probe).credit_loops, 1);

	sim_cut(probe->sim, ring_switch(probe, 1) + CLOCKWISE);
	sim_restore(probe->sim, ring_switch(probe, 1) + CLOCKWISE);
	ck_assert(!sim_has_credit_loop(probe->sim, NULL));
	probe_free(probe);
}
END_TEST

/* The twin gets the same writes, and is searched in full after each. */
START_TEST(the_watch_agrees_with_a_full_search)
{
	for (unsigned seed = 0; seed < 20; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		struct probe *watched = line(seed % DIALECT_COUNT),
			     *twin = line(seed % DIALECT_COUNT);

		sim_watch(twin->sim, false);
		for (unsigned write = 0; write < 60; write++) {
			port_id at = ring_switch(twin, g_rand_int_range(random, 0, RING));
			lid_t lid = probe_lid(probe_host(twin, g_rand_int_range(random, 0, RING)));
			unsigned out = g_rand_int_range(random, 1, 4);
			struct sim_stats before = probe_stats(watched);

			probe_route(watched, at, lid, out);
			probe_route(twin, at, lid, out);
			if (probe_stats(watched).watched_writes > before.watched_writes)
				ck_assert_msg(probe_stats(watched).credit_loops -
							      before.credit_loops ==
						      sim_has_credit_loop(twin->sim, NULL),
					      "seed %u", seed);
		}
		probe_free(watched);
		probe_free(twin);
	}
}
END_TEST

SUITE("credit loop watch", the_watch_agrees_with_a_full_search,
      the_write_that_closes_a_loop_is_caught, a_loop_on_any_sl_counts,
      only_turns_that_packets_take_count)
