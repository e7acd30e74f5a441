/* Which turns ranks hold, and which they give up, on random graphs. */
#include "sm/route/graph/ranks.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

/* The second has more ports than one word of a mask holds. */
static const char *const topologies[] = { "random:16:4:1,drop-links=0.1", "torus:4x3:62" };

static GArray *all_turns(const struct graph *graph)
{
	GArray *turns = g_array_new(false, false, sizeof(struct turn));

	for (uint32_t u = 0; u < graph->count; u++)
		for_each_channel(graph, u, in)
			for_each_channel(graph, graph->to[in], out)
				g_array_append_vals(turns, &(struct turn){ in, out }, 1);
	return turns;
}

/* Few distinct ranks make many ties. */
static struct ranks *random_ranks(const struct graph *graph, GRand *random, int distinct)
{
	struct ranks *ranks = ranks_new(graph, NULL, NULL);

	for (port_id c = 0; c < graph->fabric->port_count; c++)
		ranks->rank[c] = g_rand_int_range(random, 1, distinct + 1) * RANK_GAP;
	return ranks;
}

static bool is_listed(const struct ranks *ranks, port_id c, enum side side, port_id other)
{
	port_id list[PORT_NUMBER_MAX];

	for (unsigned i = ranks_neighbours(ranks, c, side, list); i--;)
		if (list[i] == other)
			return true;
	return false;
}

START_TEST(every_turn_that_fits_is_assumed_unless_it_turns_back)
{
	for (unsigned seed = 0; seed < 8; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		struct fabric *fabric = sample_addressed(topologies[seed % 2], 0);
		struct graph *graph = graph_new(fabric);
		struct ranks *ranks = random_ranks(graph, random, 2 << seed);
		g_autoptr(GArray) turns = all_turns(graph);
		unsigned wrong = 0;

		ranks_assume_all(ranks);
		for (unsigned i = 0; i < turns->len; i++) {
			struct turn turn = g_array_index(turns, struct turn, i);
			bool held = ranks_fit(ranks, turn.in, turn.out) &&
				    turn.out != graph->reverse[turn.in];

			wrong += is_listed(ranks, turn.in, FORWARD, turn.out) != held ||
				 is_listed(ranks, turn.out, BACKWARD, turn.in) != held;
		}
		ck_assert_msg(!wrong, "seed %u: %u turns are wrong", seed, wrong);
		ranks_free(ranks);
		graph_free(graph);
		shared_release(fabric);
	}
}
END_TEST

/* A flow as large as the cut proves that no cut is smaller. Returns the uses that it evicted. */
static uint64_t force_and_check(struct ranks *ranks, const GArray *turns, struct turn forced)
{
	g_autofree uint32_t *before = g_memdup2(ranks->uses, ranks->turn_count * sizeof(uint32_t));
	uint64_t cost = ranks_force_cost(ranks, forced.in, forced.out, UINT64_MAX), evicted = 0;
	unsigned unfit = 0, needless = 0;

	ranks_force(ranks, forced.in, forced.out);
	ck_assert(ranks_fit(ranks, forced.in, forced.out) &&
		  ranks_take(ranks, forced.in, forced.out));
	for (unsigned i = 0; i < turns->len; i++) {
		struct turn turn = g_array_index(turns, struct turn, i);
		const uint32_t *uses = ranks_uses(ranks, turn.in, turn.out);

		if (*uses) {
			unfit += !ranks_fit(ranks, turn.in, turn.out);
		} else if (before[uses - ranks->uses]) {
			evicted += before[uses - ranks->uses];
			needless += ranks_take(ranks, turn.in, turn.out);
		}
	}
	ck_assert_uint_eq(unfit, 0);
	ck_assert_uint_eq(needless, 0);
	ck_assert_uint_eq(evicted, cost);
	return evicted;
}

START_TEST(a_forced_turn_evicts_no_more_than_it_must)
{
	for (unsigned seed = 0; seed < 8; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		struct fabric *fabric = sample_addressed(topologies[seed % 2], 0);
		struct graph *graph = graph_new(fabric);
		struct ranks *ranks = random_ranks(graph, random, 100);
		g_autoptr(GArray) turns = all_turns(graph);
		uint64_t evicted = 0;

		ranks_count(ranks);
		for (unsigned i = 0; i < 4 * turns->len; i++) {
			struct turn turn = g_array_index(
				turns, struct turn, g_rand_int_range(random, 0, (int)turns->len));

			if (i % 16 == 15 && i > 2 * turns->len)
				evicted += force_and_check(ranks, turns, turn);
			else
				ranks_take_many(ranks, turn.in, turn.out,
						g_rand_int_range(random, 1, 20));
		}
		ck_assert_uint_gt(evicted, 0);
		ranks_free(ranks);
		graph_free(graph);
		shared_release(fabric);
	}
}
END_TEST

SUITE("route ranks", every_turn_that_fits_is_assumed_unless_it_turns_back,
      a_forced_turn_evicts_no_more_than_it_must)
