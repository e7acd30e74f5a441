#include "sm/route/polish.h"

#include <glib.h>

enum { TRIES = 2 };

struct polisher {
	struct forest *forest;
	const struct graph *graph;
	struct loads *loads;
	struct tree tree;
	/* By switch. */
	float *cost; /* of one more path from there to the root */
	bool *hot; /* that path crosses a channel above the threshold */
	uint32_t *mark, stamp;
};

/* Brings a switch up to date with its next hop. */
static inline void appraise(struct polisher *polisher, uint32_t u)
{
	const struct graph *graph = polisher->graph;
	const struct loads *loads = polisher->loads;
	port_id c = graph->vertex[u].base + polisher->tree.next[u];
	uint32_t v = graph->to[c];

	polisher->cost[u] = polisher->cost[v] + loads->price[c] -
			    (float)polisher->forest->weight[u] * graph->slowness[c];
	polisher->hot[u] = polisher->hot[v] | (loads_weighted(loads, c) > loads->threshold);
}

/* How the sum changes if `moved` more paths, or fewer, cross a channel that `own` cross now. */
static inline float change(const struct loads *loads, port_id c, float own, float moved)
{
	float slowness = loads->graph->slowness[c], load = loads_weighted(loads, c);
	float before = loads_excess(loads, load),
	      after = loads_excess(loads, load + moved * slowness);

	return moved * (loads->hop + load - own * slowness) +
	       loads->steepness * (after - before) * (after + before) / (2 * slowness);
}

/* Where the path by `c` rejoins that of `u`, if moving there lowers the sum; else NO_SWITCH. */
static uint32_t judge(struct polisher *polisher, uint32_t u, port_id c)
{
	const struct tree *tree = &polisher->tree;
	const uint32_t *weight = polisher->forest->weight, *to = polisher->graph->to;
	float moved = (float)weight[u], sum = change(polisher->loads, c, 0, moved);
	uint32_t meeting = to[c];

	polisher->mark[tree->root] = ++polisher->stamp;
	for (uint32_t v = u; v != tree->root; v = to[tree_exit(tree, v)])
		polisher->mark[v] = polisher->stamp;
	for (; polisher->mark[meeting] != polisher->stamp; meeting = to[tree_exit(tree, meeting)])
		sum += change(polisher->loads, tree_exit(tree, meeting), (float)weight[meeting],
			      moved);
	if (meeting == u)
		return NO_SWITCH;
	for (uint32_t v = u; v != meeting; v = to[tree_exit(tree, v)])
		sum += change(polisher->loads, tree_exit(tree, v), (float)weight[v], -moved);
	/* A switch without hosts' paths has nothing to lose, and follows the prices. */
	return sum < 0 || !weight[u] ? meeting : NO_SWITCH;
}

static void shift_load(struct polisher *polisher, port_id c, uint32_t meeting, int32_t paths)
{
	for (;;) {
		uint32_t v = polisher->graph->to[c];

		loads_add(polisher->loads, c, paths);
		if (v == meeting)
			return;
		polisher->forest->weight[v] += paths;
		c = tree_exit(&polisher->tree, v);
	}
}

static bool move(struct polisher *polisher, uint32_t u, port_id c)
{
	struct ranks *ranks = polisher->tree.ranks;
	port_id old = tree_exit(&polisher->tree, u);
	int32_t paths = (int32_t)polisher->forest->weight[u];
	uint32_t meeting = judge(polisher, u, c);

	if (meeting == NO_SWITCH)
		return false;
	if (!paths) {
		bool flexible = ranks->flexible;

		ranks->flexible = false;
		bool moved = tree_repoint(&polisher->tree, u, c);

		ranks->flexible = flexible;
		return moved;
	}
	if (!tree_repoint(&polisher->tree, u, c))
		return false;
	shift_load(polisher, old, meeting, -paths);
	shift_load(polisher, c, meeting, paths);
	return true;
}

static bool is_open(const struct polisher *polisher, uint32_t u, port_id c)
{
	const struct tree *tree = &polisher->tree;
	uint8_t port = polisher->graph->number[c];

	for (unsigned i = 0; i < tree->sibling_count; i++)
		if (tree->siblings[i][u] == port && polisher->graph->vertex[u].hosts)
			return false;
	return port != tree->next[u] &&
	       ranks_may_take(tree->ranks, c, tree_exit(tree, polisher->graph->to[c]));
}

static inline port_id cheapest(const struct polisher *polisher, uint32_t u, port_id refused)
{
	const struct vertex *vertex = &polisher->graph->vertex[u];
	const float *price = polisher->loads->price, *cost = polisher->cost;
	const uint32_t *to = polisher->graph->to;
	port_id best = NO_CHANNEL;
	float least = cost[u];

	for (port_id c = vertex->first, end = vertex->end; c < end; c++) {
		float offer = price[c] + cost[to[c]];

		if (offer < least && c != refused && is_open(polisher, u, c)) {
			least = offer;
			best = c;
		}
	}
	return best;
}

static void polish_tree(struct polisher *polisher, bool hot_only)
{
	const struct forest *forest = polisher->forest;
	bool any_hot = false;

	forest_weigh(polisher->forest, &polisher->tree);
	polisher->cost[polisher->tree.root] = 0;
	polisher->hot[polisher->tree.root] = false;
	for (uint32_t i = forest->upstream_count; i--;) {
		appraise(polisher, forest->upstream[i]);
		any_hot |= polisher->hot[forest->upstream[i]];
	}
	for (uint32_t i = any_hot || !hot_only ? forest->upstream_count : 0; i--;) {
		uint32_t u = forest->upstream[i];
		port_id c = NO_CHANNEL;

		appraise(polisher, u);
		if (hot_only && !polisher->hot[u])
			continue;
		for (unsigned try = 0; try < TRIES && (c = cheapest(polisher, u, c)) != NO_CHANNEL;
		     try++) {
			if (move(polisher, u, c)) {
				appraise(polisher, u);
				break;
			}
		}
	}
}

/* From `range[0]` to `range[1]` in equal ratios. */
static float glide(const float range[2], unsigned pass, unsigned passes)
{
	return range[0] * powf(range[1] / range[0], (float)pass / (float)MAX(passes - 1, 1));
}

void polish(struct forest *forest, const struct polish_recipe *recipe, uint64_t bound)
{
	const struct graph *graph = forest->graph;
	g_autofree float *cost = g_new0(float, graph->count + 1);
	g_autofree bool *hot = g_new0(bool, graph->count + 1);
	g_autofree uint32_t *mark = numbers_new(graph->count, 0);
	struct polisher polisher = { forest, graph, forest->loads, .cost = cost, hot, mark };

	for (unsigned pass = 0; pass < recipe->passes; pass++) {
		uint64_t busiest = loads_busiest(forest->loads, NULL);
		float threshold = (float)busiest * (1 - glide(recipe->depth, pass, recipe->passes));

		if (busiest <= bound && pass)
			break;
		loads_set_prices(forest->loads, recipe->hop,
				 glide(recipe->steepness, pass, recipe->passes),
				 MAX(threshold, (float)bound));
		for (unsigned lane = 0; lane < LANES_MAX && forest->ranks[lane]; lane++)
			ranks_forget_refusals(forest->ranks[lane]);
		for (uint32_t i = 0; i < forest->visit_count; i++) {
			polisher.tree = forest_tree(forest, forest->visits[i]);
			polish_tree(&polisher, pass >= recipe->full_passes);
		}
	}
}
