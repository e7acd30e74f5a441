#include "sm/route/routers/polish.h"

#include <glib.h>

#include "ib/base/parallel.h"

enum { TRIES = 2 };

/* About a second of work. */
#define VISITS_PER_PLAN 1.5e8

struct polisher {
	const struct graph *graph;
	struct loads *loads;
	struct tree tree;
	struct weights weights;
	const uint8_t *neighbours; /* the trees of the root's hosts, if they must stay spread */
	bool hot_only, spares_hosts;
	float unrest;

	uint32_t hopeful_count;
	/* By switch. */
	float *cost; /* of one more path from there to the root */
	bool *hot; /* that path crosses a channel above the threshold */
	bool *settled; /* paths between hosts cross it, and only those of aggregation nodes may move
			*/
	bool *hopeful; /* it seemed to have a move, when the batch began */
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
			    (float)polisher->weights.paths[u] * graph->slowness[c];
	polisher->hot[u] = polisher->hot[v] | (loads_weighted(loads, c) > loads->threshold);
}

/* How the sum changes if `moved` more paths, or fewer, cross a channel that `own` cross now. */
static inline float change(const struct polisher *polisher, port_id c, float own, float moved)
{
	const struct loads *loads = polisher->loads;
	float slowness = loads->graph->slowness[c], load = loads_weighted(loads, c);
	float before = loads_excess(loads, load),
	      after = loads_excess(loads, load + moved * slowness);
	float steepness = loads->steepness * (moved < 0 ? 1 + polisher->unrest : 1);

	return moved * (loads->hop + load - own * slowness) +
	       steepness * (after - before) * (after + before) / (2 * slowness);
}

/* Where the path by `c` rejoins that of `u`, if moving there lowers the sum; else NO_SWITCH. */
static uint32_t judge(struct polisher *polisher, uint32_t u, port_id c)
{
	const struct tree *tree = &polisher->tree;
	const uint32_t *weight = polisher->weights.paths, *to = polisher->graph->to;
	float moved = (float)weight[u], sum = change(polisher, c, 0, moved);
	uint32_t meeting = to[c];

	polisher->mark[tree->root] = ++polisher->stamp;
	for (uint32_t v = u; v != tree->root; v = to[tree_exit(tree, v)])
		polisher->mark[v] = polisher->stamp;
	for (; polisher->mark[meeting] != polisher->stamp; meeting = to[tree_exit(tree, meeting)])
		sum += change(polisher, tree_exit(tree, meeting), (float)weight[meeting], moved);
	if (meeting == u)
		return NO_SWITCH;
	for (uint32_t v = u; v != meeting; v = to[tree_exit(tree, v)])
		sum += change(polisher, tree_exit(tree, v), (float)weight[v], -moved);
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
		polisher->weights.paths[v] += paths;
		c = tree_exit(&polisher->tree, v);
	}
}

static bool move(struct polisher *polisher, uint32_t u, port_id c)
{
	struct ranks *ranks = polisher->tree.ranks;
	port_id old = tree_exit(&polisher->tree, u);
	int32_t paths = (int32_t)polisher->weights.paths[u];
	uint32_t meeting = judge(polisher, u, c);

	if (meeting == NO_SWITCH)
		return false;
	/* A turn against the ranks shuts out others, so it is spent only on hosts' paths. */
	ranks->flexible = paths > 0;
	bool moved = tree_repoint(&polisher->tree, u, c);

	ranks->flexible = true;
	if (moved && paths) {
		shift_load(polisher, old, meeting, -paths);
		shift_load(polisher, c, meeting, paths);
	}
	return moved;
}

/* Whether a switch would send too many of the root's hosts by one port, and more than before. */
static bool would_crowd(const struct polisher *polisher, uint32_t u, uint8_t port)
{
	const struct graph *graph = polisher->graph;
	unsigned lids = graph->vertex[polisher->tree.root].host_lids, here = 0, there = 0,
		 cables = 0;

	for (size_t i = 0; i < lids; i++) {
		uint8_t entry = polisher->neighbours[i * (graph->count + 1) + u];

		here += entry == polisher->tree.next[u];
		there += entry == port;
	}
	if (there < here)
		return false;
	for_each_channel(graph, u, c)
		cables++;
	return there * cables >= lids;
}

/* The switches behind `u` need its own turn even on a split cable. */
static bool may_take_turns(const struct polisher *polisher, uint32_t u, port_id c)
{
	struct needs needs = tree_needs(&polisher->tree, c);

	if (polisher->weights.paths[u] > polisher->weights.senders[u])
		needs.own.out = needs.next.in;
	return ranks_may_take_needs(polisher->tree.ranks, needs);
}

static bool is_open(const struct polisher *polisher, uint32_t u, port_id c)
{
	const struct tree *tree = &polisher->tree;
	uint8_t port = polisher->graph->number[c];

	for (unsigned i = 0; i < tree->sibling_count; i++)
		if (tree->siblings[i][u] == port && polisher->graph->vertex[u].hosts)
			return false;
	return port != tree->next[u] && may_take_turns(polisher, u, c) &&
	       !(polisher->neighbours && polisher->graph->vertex[u].hosts &&
		 would_crowd(polisher, u, port));
}

static inline port_id cheapest(const struct polisher *polisher, uint32_t u, port_id refused)
{
	const struct vertex *vertex = &polisher->graph->vertex[u];
	const float *price = polisher->loads->price, *cost = polisher->cost;
	const uint32_t *to = polisher->graph->to;
	port_id best = NO_CHANNEL, cheaper[PORT_NUMBER_MAX + 1];
	float least = cost[u];
	unsigned count = 0;

	for (port_id c = vertex->first, end = vertex->end; c < end; c++) {
		cheaper[count] = c;
		count += price[c] + cost[to[c]] < least;
	}
	for (unsigned i = 0; i < count; i++) {
		/* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.*): count grows by 0 or 1. */
		port_id c = cheaper[i];
		float offer = price[c] + cost[to[c]];

		if (offer < least && c != refused && is_open(polisher, u, c)) {
			least = offer;
			best = c;
		}
	}
	return best;
}

static bool appraise_all(struct polisher *polisher)
{
	bool any_hot = false;

	polisher->cost[polisher->tree.root] = 0;
	polisher->hot[polisher->tree.root] = false;
	for (uint32_t i = polisher->weights.count; i--;) {
		appraise(polisher, polisher->weights.upstream[i]);
		any_hot |= polisher->hot[polisher->weights.upstream[i]];
	}
	return any_hot;
}

/* Whether a switch seems to have a move. If so, those behind it count on its new cost. */
static bool foresee(struct polisher *polisher, uint32_t u)
{
	port_id c = NO_CHANNEL;

	for (unsigned try = 0; try < TRIES && (c = cheapest(polisher, u, c)) != NO_CHANNEL; try++) {
		if (judge(polisher, u, c) != NO_SWITCH && tree_may_repoint(&polisher->tree, u, c)) {
			polisher->cost[u] =
				polisher->loads->price[c] + polisher->cost[polisher->graph->to[c]];
			return true;
		}
	}
	return false;
}

static void find_settled(struct polisher *polisher)
{
	const struct graph *graph = polisher->graph;

	for (uint32_t u = 0; u < graph->count; u++)
		polisher->settled[u] = graph->vertex[u].hosts;
	for (uint32_t i = 0; i < polisher->weights.count; i++) {
		uint32_t u = polisher->weights.upstream[i];

		polisher->settled[graph->to[tree_exit(&polisher->tree, u)]] |= polisher->settled[u];
	}
}

/* The searching, which changes nothing that is shared. */
static void find_hopefuls(void *batch, unsigned item, unsigned worker)
{
	struct polisher *polisher = (struct polisher *)batch + item;

	(void)worker;
	polisher->hopeful_count = 0;
	weights_find(&polisher->weights, &polisher->tree);
	if (!appraise_all(polisher) && polisher->hot_only)
		return;
	if (polisher->spares_hosts)
		find_settled(polisher);
	for (uint32_t i = polisher->weights.count; i--;) {
		uint32_t u = polisher->weights.upstream[i];

		appraise(polisher, u);
		polisher->hopeful[u] = (polisher->hot[u] || !polisher->hot_only) &&
				       !(polisher->spares_hosts && polisher->settled[u]) &&
				       foresee(polisher, u);
		polisher->hopeful_count += polisher->hopeful[u];
	}
}

static void move_hopefuls(struct polisher *polisher)
{
	if (!polisher->hopeful_count)
		return;
	appraise_all(polisher);
	for (uint32_t i = polisher->weights.count; i--;) {
		uint32_t u = polisher->weights.upstream[i];
		port_id c = NO_CHANNEL;

		appraise(polisher, u);
		if (!polisher->hopeful[u])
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

static void polish_pass(struct forest *forest, struct polisher *batch, bool hot_only,
			const struct polish_recipe *recipe)
{
	for (uint32_t first = 0; first < forest->visit_count; first += BATCH) {
		unsigned count = MIN(BATCH, forest->visit_count - first);

		for (unsigned i = 0; i < count; i++) {
			batch[i].tree = forest_tree(forest, forest->visits[first + i]);
			const struct vertex *root = &forest->graph->vertex[batch[i].tree.root];

			batch[i].neighbours =
				recipe->keeps_spread ?
					forest_tree(forest, root->end_target - root->host_lids)
						.next :
					NULL;
			batch[i].spares_hosts =
				recipe->spares_hosts &&
				forest->graph->targets[forest->visits[first + i]].is_host;
			batch[i].hot_only = hot_only;
		}
		parallel_for(forest->threads, count, find_hopefuls, batch);
		for (unsigned i = 0; i < count; i++)
			move_hopefuls(&batch[i]);
	}
}

static void polisher_init(struct polisher *polisher, const struct forest *forest)
{
	uint32_t size = forest->graph->count + 1;

	*polisher = (struct polisher){ .graph = forest->graph,
				       .loads = forest->loads,
				       .cost = g_new0(float, size),
				       .hot = g_new0(bool, size),
				       .settled = g_new0(bool, size),
				       .hopeful = g_new0(bool, size),
				       .mark = g_new0(uint32_t, size) };
	weights_init(&polisher->weights, forest->loads);
}

static void polisher_destroy(struct polisher *polisher)
{
	weights_destroy(&polisher->weights);
	g_free(polisher->cost);
	g_free(polisher->hot);
	g_free(polisher->settled);
	g_free(polisher->hopeful);
	g_free(polisher->mark);
}

/* From `range[0]` to `range[1]` in equal ratios. */
static float glide(const float range[2], unsigned pass, unsigned passes)
{
	return range[0] * powf(range[1] / range[0], (float)pass / (float)MAX(passes - 1, 1));
}

void polish_forest(struct forest *forest, const struct polish_recipe *recipe,
		   const struct load_limits *limits)
{
	double affordable = VISITS_PER_PLAN / graph_visits(forest->graph);
	unsigned passes = (unsigned)CLAMP(affordable, recipe->least_passes, recipe->most_passes);
	struct polisher batch[BATCH];

	for (unsigned i = 0; i < BATCH; i++) {
		polisher_init(&batch[i], forest);
		batch[i].unrest = recipe->unrest;
	}
	for (unsigned pass = 0; pass < passes; pass++) {
		uint64_t busiest = loads_busiest(forest->loads, NULL);
		float threshold = (float)busiest * (1 - glide(recipe->depth, pass, passes));

		if (busiest <= limits->bound && pass)
			break;
		loads_set_prices(forest->loads, recipe->hop * (float)limits->mean,
				 glide(recipe->steepness, pass, passes),
				 MAX(threshold, (float)limits->bound));
		polish_pass(forest, batch,
			    pass >= recipe->most_full_passes || pass + 2 > affordable, recipe);
	}
	for (unsigned i = 0; i < BATCH; i++)
		polisher_destroy(&batch[i]);
}
