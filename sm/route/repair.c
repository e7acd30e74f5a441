/*
 * A repair regrows only the broken part of each broken tree. Lanes are independent, and each goes
 * through these stages, the next only when a switch is stranded:
 *
 *  - the old ranks, fixed;
 *  - on a fat tree, ranks that take every turn that fits to be in use. That leaves room enough
 *    there, and spares reading all the tables;
 *  - ranks that count, with all old turns held. So far, old and new entries still share ranks;
 *  - single turns forced into the ranks. The paths that lose a turn to them are regrown too;
 *  - a spanning tree forced in likewise, after which nothing can be stranded. Lane 0 comes straight
 *    here when its multicast tree fits nowhere.
 */
#include <glib.h>

#include "sm/route/mender.h"
#include "sm/route/span.h"

/* Lane 0 keeps its multicast tree as far as it can. On the others any span will do. */
static void find_span(struct mender *mender, enum span_effort effort)
{
	g_autofree uint8_t *wanted = span_of_routes(mender->graph, mender->draft->routes);

	for (uint32_t u = 0; mender->lane && u < mender->graph->count; u++)
		wanted[u] = wanted[u] ? NO_ROUTE : 0;
	g_free(mender->span);
	mender->span = span_fit(mender->draft->ranks[mender->lane], wanted, effort);
	if (mender->span && !mender->lane)
		span_store(mender->graph, mender->span, mender->draft->routes);
}

/* Holds the turns of the old tables, and of the trees that are mended so far. */
static void start_counting(struct mender *mender)
{
	struct plan_basis *draft = mender->draft;
	struct tree tree = { .graph = mender->graph,
			     .ranks = draft->ranks[mender->lane],
			     .next = mender->after };

	ranks_count(tree.ranks);
	ranks_hold_tables(tree.ranks, mender->start, mender->lane, 2, draft->threads);
	ranks_shed(tree.ranks);
	for (uint32_t t = 0; t < mender->graph->target_count; t++) {
		const struct target *target = &mender->graph->targets[t];

		if (!mender->mended[target->lid] ||
		    draft->routes->lane[target->lid] != mender->lane)
			continue;
		mender_gather(mender, &target->lid, 1, tree.next);
		tree.root = target->root;
		tree_hold(&tree);
	}
}

/* Marks the LIDs for which this switch makes a turn that is no longer held. */
static void find_evicted(struct mender *mender, uint32_t u)
{
	const struct graph *graph = mender->graph;
	const struct routes *routes = mender->draft->routes;
	const struct ranks *ranks = mender->draft->ranks[mender->lane];

	for (lid_t lid = 1; lid <= routes->top; lid++) {
		port_id a = graph_channel(graph, u, mender->rows[u][lid]);

		if (a == NO_CHANNEL || routes->lane[lid] != mender->lane)
			continue;
		port_id b = graph_channel(graph, graph->to[a], mender->rows[graph->to[a]][lid]);

		if (b != NO_CHANNEL && !*ranks_uses(ranks, a, b))
			mender->state[lid] = LID_UNKNOWN;
	}
}

static void find_all_evicted(struct mender *mender)
{
	for (uint32_t u = 0; u < mender->graph->count; u++)
		find_evicted(mender, u);
}

/* By stranded switch: how many stranded ones forwarded through it, itself included. */
static uint32_t *count_followers(const struct mender *mender, const struct tree *tree)
{
	const struct graph *graph = mender->graph;
	uint32_t *followers = numbers_new(graph->count, 0);

	for (uint32_t from = 0; from < graph->count; from++) {
		uint32_t u = from;

		for (uint32_t hops = 0;
		     u < graph->count && tree->next[u] == NO_ROUTE && hops < graph->count; hops++) {
			port_id c = graph_channel(graph, u, mender->before[u]);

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
static bool choose_turn(const struct mender *mender, struct turn *best)
{
	const struct graph *graph = mender->graph;
	struct ranks *ranks = mender->draft->ranks[mender->lane];
	struct tree tree = { .graph = graph, .next = mender->after, .root = mender->stranded_root };
	g_autofree uint32_t *followers = count_followers(mender, &tree);
	int64_t effort = ranks->effort;
	double least = INFINITY;

	for (uint32_t u = 0; u < graph->count; u++) {
		for_each_channel(graph, u, c) {
			if (!followers[u] || tree.next[graph->to[c]] == NO_ROUTE ||
			    effort - ranks->effort > FORCE_CHOICE_EFFORT)
				continue;
			struct turn turn = { c, tree_exit(&tree, graph->to[c]) };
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
static bool force_turn(struct mender *mender)
{
	struct ranks *ranks = mender->draft->ranks[mender->lane];
	struct turn turn;

	if (mender->forced_count == FORCED_TURNS_MAX || !choose_turn(mender, &turn))
		return false;
	ranks_force(ranks, turn.in, turn.out);
	ranks_take_many(ranks, turn.in, turn.out, USES_FOR_GOOD);
	mender->forced[mender->forced_count++] = turn;
	find_all_evicted(mender);
	return true;
}

static void force_span(struct mender *mender)
{
	struct ranks *ranks = mender->draft->ranks[mender->lane];

	for (; mender->forced_count; mender->forced_count--)
		ranks_drop_many(ranks, mender->forced[mender->forced_count - 1].in,
				mender->forced[mender->forced_count - 1].out, USES_FOR_GOOD);
	find_span(mender, SPAN_FORCE);
	find_all_evicted(mender);
}

static void escalate(struct mender *mender)
{
	struct ranks *ranks = mender->draft->ranks[mender->lane];
	bool lacks_tree = !mender->lane && !mender->span;

	if (mender->stage == STAGE_FIXED && mender->old && mender->draft->bearings.is_fat_tree) {
		mender->stage = STAGE_ASSUMING;
		ranks_assume_all(ranks);
		if (lacks_tree)
			find_span(mender, SPAN_FIT);
	} else if (mender->stage < STAGE_COUNTING) {
		mender->stage = STAGE_COUNTING;
		if (!ranks->uses)
			start_counting(mender);
		find_span(mender, mender->mode == REPAIR_GENTLY ? SPAN_STAY : SPAN_FIT);
	} else if (!lacks_tree && force_turn(mender)) {
		mender->stage = STAGE_EVICTING;
	} else {
		mender->stage = STAGE_FORCED;
		force_span(mender);
	}
}

static void mend_lane(struct mender *mender)
{
	mender->stage = STAGE_FIXED;
	mender->forced_count = 0;
	g_clear_pointer(&mender->span, g_free);
	if (!mender->old)
		escalate(mender);
	else if (!mender->lane)
		find_span(mender, SPAN_FIT);
	while ((!mender->lane && !mender->span) || !mender_mend(mender))
		escalate(mender);
}

bool basis_repair(struct plan_basis *draft, const struct plan_basis *old, enum repair_mode mode)
{
	const struct graph *graph = draft->graph;
	struct routes *routes = draft->routes;
	size_t height = graph->count + 1;
	g_autofree uint8_t *columns = g_malloc((1 + SIBLINGS_MAX + MEND_BATCH) * height);
	g_autofree bool *usable = g_new0(bool, graph->fabric->port_count + 1);
	g_autofree uint32_t *wounded = numbers_new(graph->count, 0);
	g_autofree uint8_t *state = g_malloc0(routes->top + 1);
	g_autofree bool *mended = g_new0(bool, routes->top + 1);
	g_autofree uint32_t *moved = numbers_new(graph->count, 0);
	g_autofree bool *has_moved = g_new0(bool, height);
	struct mender mender = { .draft = draft,
				 .old = old,
				 .graph = graph,
				 .mode = mode,
				 .start = routes_copy(routes, routes->node_count, routes->top),
				 .rows = graph_rows(graph, routes),
				 .usable = usable,
				 .wounded = wounded,
				 .state = state,
				 .mended = mended,
				 .moved = moved,
				 .has_moved = has_moved,
				 .grower = grower_new(graph),
				 .detours = detours_new(graph, usable),
				 .after = columns,
				 .batch = columns + (1 + SIBLINGS_MAX) * height };
	bool forced = false;

	for (unsigned i = 0; i < SIBLINGS_MAX; i++)
		mender.siblings[i] = columns + (1 + i) * height;
	mender_find_suspects(&mender);
	/* A hop costs more than load differs by, so that repaired paths stay short. */
	loads_set_prices(draft->loads, (float)draft->bearings.limits.mean, 2,
			 (float)draft->bearings.limits.bound);
	for (; mender.lane < routes->lane_count; mender.lane++) {
		mend_lane(&mender);
		forced |= mender.stage >= STAGE_EVICTING;
	}
	shared_release(mender.start);
	g_free(mender.rows);
	g_free(mender.old_rows);
	g_free(mender.span);
	detours_free(mender.detours);
	grower_free(mender.grower);
	return forced;
}
