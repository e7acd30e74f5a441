/*
 * A repair regrows only the broken part of each broken tree. It goes
 * through these stages, the next only when a switch is stranded, or to relieve a hot cable:
 *
 *  - the old ranks, fixed;
 *  - on a fat tree, ranks that take every turn that fits to be in use. That leaves room enough
 *    there, and spares reading all the tables;
 *  - ranks that count, with all old turns held. So far, old and new entries still share ranks;
 *  - single turns forced into the ranks. The paths that lose a turn to them are regrown too;
 *  - a spanning tree forced in likewise, after which nothing can be stranded. It comes straight
 *    here when the multicast tree fits nowhere.
 */
#include <glib.h>

#include "sm/route/graph/span.h"
#include "sm/route/repair/repair.h"

/* It keeps the multicast tree as far as it can. */
static void find_span(struct repair *repair, enum span_effort effort)
{
	g_autofree uint8_t *wanted = span_of_routes(repair->graph, repair->candidate->routes);

	g_free(repair->span);
	repair->span = span_fit(repair->candidate->ranks, wanted, effort);
	if (repair->span)
		span_store(repair->graph, repair->span, repair->candidate->routes);
}

/* Holds the turns of the old tables, and of the trees that are mended so far. */
static void start_counting(struct repair *repair)
{
	struct plan_basis *candidate = repair->candidate;
	struct tree tree = { .graph = repair->graph,
			     .ranks = candidate->ranks,
			     .next = repair->after };

	ranks_count(tree.ranks);
	ranks_hold_tables(tree.ranks, repair->start, 2, candidate->threads);
	ranks_shed(tree.ranks);
	for (uint32_t t = 0; t < repair->graph->target_count; t++) {
		const struct target *target = &repair->graph->targets[t];

		if (!repair->mended[target->lid])
			continue;
		repair_gather(repair, &target->lid, 1, tree.next);
		tree.root = target->root;
		tree_hold(&tree);
	}
}

/* Marks the LIDs for which a switch makes a turn that is no longer held. */
static void find_evicted(struct repair *repair)
{
	const struct routes *routes = repair->candidate->routes;
	const struct ranks *ranks = repair->candidate->ranks;

	for (uint32_t u = 0; u < repair->graph->count; u++)
		for (lid_t lid = 1; lid <= routes->top; lid++)
			if (ranks_lack_turn(ranks, repair->rows, u, lid))
				repair->state[lid] = LID_UNKNOWN;
}

/* By stranded switch: how many stranded ones forwarded through it, itself included. */
static uint32_t *count_followers(const struct repair *repair, const struct tree *tree)
{
	const struct graph *graph = repair->graph;
	uint32_t *followers = numbers_new(graph->count, 0);

	for (uint32_t from = 0; from < graph->count; from++) {
		uint32_t u = from;

		for (uint32_t hops = 0;
		     u < graph->count && tree->next[u] == NO_ROUTE && hops < graph->count; hops++) {
			port_id c = graph_channel(graph, u, repair->before[u]);

			followers[u]++;
			u = c == NO_CHANNEL ? NO_SWITCH : graph->to[c];
		}
	}
	return followers;
}

/*
 * The turn by which a stranded switch could join the tree with the fewest evictions. One with many
 * followers weighs far more, or the cheap ones behind it would be freed one by one.
 */
static bool choose_turn(const struct repair *repair, struct turn *best)
{
	const struct graph *graph = repair->graph;
	struct ranks *ranks = repair->candidate->ranks;
	struct tree tree = {
		.graph = graph, .ranks = ranks, .next = repair->after, .root = repair->stranded_root
	};
	g_autofree uint32_t *followers = count_followers(repair, &tree);
	int64_t effort = ranks->effort;
	double least = INFINITY;

	for (uint32_t u = 0; u < graph->count; u++) {
		for_each_channel(graph, u, c) {
			if (!followers[u] || tree.next[graph->to[c]] == NO_ROUTE ||
			    effort - ranks->effort > FORCE_CHOICE_EFFORT)
				continue;
			struct needs needs = tree_needs(&tree, c);
			struct turn turn = ranks_fit(ranks, needs.own.in, needs.own.out) &&
							   needs.next.out != NO_CHANNEL ?
						   needs.next :
						   needs.own;
			double weight = (double)followers[u] * followers[u];
			uint64_t limit = (uint64_t)MIN(USES_FOR_GOOD, ceil(least * weight));
			uint64_t cost = ranks_force_cost(ranks, turn.in, turn.out, limit);

			if (cost < limit) {
				least = (double)cost / weight;
				*best = turn;
			}
		}
	}
	return least < INFINITY;
}

/* Forced turns stay, so that two LIDs cannot evict each other for ever. */
static bool force_turn(struct repair *repair)
{
	struct ranks *ranks = repair->candidate->ranks;
	struct turn turn;

	if (repair->forced_count == FORCED_TURNS_MAX || !choose_turn(repair, &turn))
		return false;
	ranks_force(ranks, turn.in, turn.out);
	ranks_take_many(ranks, turn.in, turn.out, USES_FOR_GOOD);
	repair->forced[repair->forced_count++] = turn;
	find_evicted(repair);
	return true;
}

static void force_span(struct repair *repair)
{
	struct ranks *ranks = repair->candidate->ranks;

	for (; repair->forced_count; repair->forced_count--)
		ranks_drop_many(ranks, repair->forced[repair->forced_count - 1].in,
				repair->forced[repair->forced_count - 1].out, USES_FOR_GOOD);
	find_span(repair, SPAN_FORCE);
	find_evicted(repair);
}

static void escalate(struct repair *repair)
{
	struct ranks *ranks = repair->candidate->ranks;
	bool lacks_tree = !repair->span;
	bool may_assume =
		repair->old && repair->candidate->summary.is_fat_tree && !repair->is_stifled;

	repair->is_stifled = false;
	if (repair->stage == STAGE_FIXED && may_assume) {
		repair->stage = STAGE_ASSUMING;
		ranks_assume_all(ranks);
		if (lacks_tree)
			find_span(repair, SPAN_FIT);
	} else if (repair->stage < STAGE_COUNTING) {
		repair->stage = STAGE_COUNTING;
		if (!ranks->uses)
			start_counting(repair);
		find_span(repair, repair->mode == REPAIR_GENTLY ? SPAN_STAY : SPAN_FIT);
	} else if (!lacks_tree && force_turn(repair)) {
		repair->stage = STAGE_EVICTING;
	} else {
		repair->stage = STAGE_FORCED;
		force_span(repair);
	}
}

/* Whether the old multicast tree has all its branches, and so still spans. */
static bool keep_tree(struct repair *repair)
{
	const struct graph *graph = repair->graph;
	g_autofree uint8_t *tree = span_of_routes(graph, repair->candidate->routes);

	for (uint32_t u = 0; u < graph->count; u++)
		if (!graph->follows ||
		    (tree[u] && !repair->usable[graph->vertex[u].base + tree[u]]))
			return false;
	repair->span = g_steal_pointer(&tree);
	return true;
}

static void mend_all(struct repair *repair)
{
	if (!repair->old)
		escalate(repair);
	else if (!keep_tree(repair))
		find_span(repair, SPAN_FIT);
	while (!repair->span || !repair_regrow(repair))
		escalate(repair);
}

/* A hop costs more than load differs by, so that repaired paths stay short. */
static void set_prices(const struct plan_basis *candidate)
{
	const struct load_limits *limits = &candidate->summary.limits;
	double slack = MAX(candidate->slack, 1);

	loads_set_prices(candidate->loads, (float)limits->mean, 2,
			 (float)(slack * (double)limits->bound));
	if (candidate->all_loads)
		loads_set_prices(candidate->all_loads, (float)limits->mean, 2,
				 (float)(slack * (double)limits->all_bound));
}

bool basis_repair(struct plan_basis *candidate, const struct plan_basis *old, enum repair_mode mode)
{
	const struct graph *graph = candidate->graph;
	struct routes *routes = candidate->routes;
	size_t height = graph->count + 1;
	g_autofree uint8_t *columns = g_malloc((1 + SIBLINGS_MAX + MEND_BATCH) * height);
	g_autofree bool *usable = g_new0(bool, graph->fabric->port_count + 1);
	g_autofree uint32_t *wounded = numbers_new(graph->count, 0);
	g_autofree uint8_t *state = g_malloc0(routes->top + 1);
	g_autofree bool *mended = g_new0(bool, routes->top + 1);
	g_autofree uint32_t *moved = numbers_new(graph->count, 0);
	g_autofree uint32_t *earlier = numbers_new(graph->count, NO_SWITCH);
	g_autofree uint32_t *sole_wound = g_new(uint32_t, routes->top + 1);
	g_autofree int32_t *weight = g_new0(int32_t, height);
	g_autofree bool *has_moved = g_new0(bool, height);
	struct repair repair = { .candidate = candidate,
				 .old = old,
				 .graph = graph,
				 .mode = mode,
				 .start = old && graph->follows && old->routes->top == routes->top ?
						  shared_hold(old->routes) :
						  routes_copy(routes, routes->node_count,
							      routes->top),
				 .rows = graph_rows(graph, routes),
				 .earlier = earlier,
				 .loads = { candidate->loads, candidate->all_loads },
				 .usable = usable,
				 .sole_wound = sole_wound,
				 .weight = weight,
				 .wounded = wounded,
				 .state = state,
				 .mended = mended,
				 .moved = moved,
				 .has_moved = has_moved,
				 .grower = grower_new(graph),
				 .detours = detours_new(graph, usable),
				 .after = columns,
				 .batch = columns + (1 + SIBLINGS_MAX) * height };

	for (unsigned i = 0; i < SIBLINGS_MAX; i++)
		repair.siblings[i] = columns + (1 + i) * height;
	repair_find_suspects(&repair);
	set_prices(candidate);
	mend_all(&repair);
	shared_release(repair.start);
	g_free(repair.rows);
	g_free(repair.old_rows);
	g_free(repair.span);
	g_free(repair.detours);
	grower_free(repair.grower);
	return repair.stage >= STAGE_EVICTING;
}
