/*
 * A tree grows against the prices of one moment, so all that a cut has moved take the same cheap
 * way. Here each of them that ends up on a hot cable chooses again, and sees the others' load.
 */
#include <glib.h>

#include "sm/route/repair/repair.h"

/*
 * Above these multiples of a fresh plan's busiest link, an entry moves: one that is to be written
 * anyway, and one that is not.
 */
#define WARM 1.05F
#define HOT 1.25F
/* Above this one it is worth counting all turns, to find room for more. */
#define STIFLING 1.5F

/* In hops: the prices of a cable twice as busy as that, of a new turn, and of waiting for a flush.
 */
enum { EXCESS_HOPS = 32, NEW_TURN_HOPS = 4, DELAY_HOPS = 64 };

struct relief {
	struct repair *repair;
	const struct graph *graph;
	const struct tree *tree;
	struct loads *loads;
	/* By switch that has moved: the highest rank by which packets still come in the old way. */
	uint64_t *inflow;
};

/* The busiest cable on a switch's path, as a multiple of a fresh plan's busiest. */
static float heat(const struct relief *relief, uint32_t u)
{
	float most = 0;

	for (port_id c; (c = tree_exit(relief->tree, u)) != NO_CHANNEL; u = relief->graph->to[c])
		most = MAX(most, loads_weighted(relief->loads, c));
	return most / MAX(relief->loads->threshold, 1);
}

static void shift_load(const struct relief *relief, uint32_t u, int32_t paths)
{
	for (port_id c; (c = tree_exit(relief->tree, u)) != NO_CHANNEL;) {
		loads_add(relief->loads, c, paths);
		relief->repair->weight[u = relief->graph->to[c]] += paths;
	}
}

/* Whether a new entry would make a turn against the ranks with an old one, before or after it. */
static bool must_wait(const struct relief *relief, port_id c)
{
	const struct graph *graph = relief->graph;
	const struct ranks *ranks = relief->tree->ranks;
	const uint8_t *before = relief->repair->before;
	uint32_t u = graph->from[c], v = graph->to[c];

	return before[u] != graph->number[c] &&
	       ((relief->inflow[u] && ranks->rank[c] <= relief->inflow[u]) ||
		(before[v] != relief->tree->next[v] &&
		 !ranks_fit(ranks, c, graph_channel(graph, v, before[v]))));
}

/* For each of the switch's paths, if they went by `c`. It stops counting at `limit`. */
static float cost_by(const struct relief *relief, uint32_t u, port_id c, float cost, float limit)
{
	const struct loads *loads = relief->loads;
	float paths = (float)relief->repair->weight[u];
	float steepness = EXCESS_HOPS * loads->hop / MAX(loads->threshold, 1);

	for (; c != NO_CHANNEL && cost < limit; c = tree_exit(relief->tree, relief->graph->to[c])) {
		float load = loads_weighted(loads, c) + paths * relief->graph->slowness[c];

		if (relief->graph->to[c] == u)
			return INFINITY;
		if (must_wait(relief, c))
			cost += DELAY_HOPS * loads->hop;
		cost += loads->hop + load + steepness * loads_excess(loads, load);
	}
	return cost;
}

static bool is_siblings(const struct tree *tree, uint32_t u, port_id c)
{
	for (unsigned i = 0; i < tree->sibling_count; i++)
		if (tree->siblings[i][u] == tree->graph->number[c])
			return true;
	return false;
}

/* With `any_turn` it tries turns against the ranks too. */
static port_id cheapest(const struct relief *relief, uint32_t u, bool any_turn)
{
	const struct tree *tree = relief->tree;
	const struct ranks *ranks = tree->ranks;
	float hop = relief->loads->hop, least = cost_by(relief, u, tree_exit(tree, u), 0, INFINITY);
	port_id best = NO_CHANNEL;
	uint64_t inflow = tree_inflow(tree, tree->next, u);
	bool relays = ranks->lanes && tree_children(tree, tree->next, u);

	for_each_channel(relief->graph, u, c) {
		struct needs needs = tree_needs(tree, c);

		if (relays)
			needs.own.out = needs.next.in;
		bool fits = ranks_fit_needs(ranks, needs) && ranks->rank[c] > inflow;

		if (!fits &&
		    !(any_turn && (!ranks->flexible || ranks_may_take_needs(ranks, needs))))
			continue;
		float cost = cost_by(relief, u, c, fits ? 0 : NEW_TURN_HOPS * hop, least);

		if (cost < least && !is_siblings(tree, u, c) &&
		    (fits || !ranks->flexible || tree_may_repoint(tree, u, c))) {
			least = cost;
			best = c;
		}
	}
	return best;
}

static void find_inflows(struct relief *relief, uint32_t count)
{
	const struct repair *repair = relief->repair;

	relief->inflow = g_new0(uint64_t, relief->graph->count);
	for (uint32_t i = 0; i < count; i++)
		relief->inflow[repair->moved[i]] =
			tree_inflow(relief->tree, repair->before, repair->moved[i]);
}

void repair_relieve(struct repair *repair, const struct tree *tree, const struct target *target,
		    uint32_t count)
{
	struct relief relief = { repair, repair->graph, tree, repair_loads(repair, target), NULL };
	/* A turn against the ranks may shut out one that a later LID needs, unless a span is held.
	 */
	bool any_turn = tree->ranks->uses && repair->span;
	bool may_count = repair->stage < STAGE_COUNTING && !tree->ranks->ahead;

	for (uint32_t i = 0; i < count; i++) {
		uint32_t u = repair->moved[i];
		int32_t paths = repair->weight[u];

		if (!paths ||
		    heat(&relief, u) <= (repair->after[u] == repair->before[u] ? HOT : WARM))
			continue;
		if (!relief.inflow)
			find_inflows(&relief, count);
		shift_load(&relief, u, -paths);
		port_id c = cheapest(&relief, u, any_turn);

		if (c != NO_CHANNEL)
			tree_repoint(tree, u, c);
		shift_load(&relief, u, paths);
		if (!may_count || repair->is_stifled || heat(&relief, u) <= STIFLING)
			continue;
		shift_load(&relief, u, -paths);
		repair->is_stifled = cheapest(&relief, u, true) != NO_CHANNEL;
		shift_load(&relief, u, paths);
	}
	g_free(relief.inflow);
}
