/*
 * A repair regrows only the broken part of each broken tree. Lanes are independent, and each goes
 * through up to three stages, the next only when a switch is stranded:
 *
 *  1. the old ranks, fixed;
 *  2. ranks that count, with all old turns held, so that old and new entries still share ranks;
 *  3. a spanning tree forced into the ranks. The paths that lose a turn to it are regrown too, and
 *     nothing can be stranded any more.
 */
#include <glib.h>

#include "sm/route/basis.h"
#include "sm/route/forest.h"
#include "sm/route/span.h"

/*
 * Prices in hops. A turn against the ranks may shut out one that a later LID needs, so it is the
 * last resort; and a longer path is better than one that must wait for a drain.
 */
enum { NEW_TURN_HOPS = 32, DELAY_HOPS = 8 };

enum stage { STAGE_FIXED, STAGE_COUNTING, STAGE_FORCED };

enum lid_state { LID_SOUND, LID_WOUNDED, LID_UNKNOWN };

struct mender {
	struct plan_basis *draft;
	const struct plan_basis *old;
	const struct graph *graph;
	enum repair_mode mode;
	struct routes *start; /* the tables before any was mended */
	const uint8_t **rows, **old_rows;
	bool *usable; /* by channel: routable, and the same cable as before */
	uint32_t *wounded, wounded_count; /* switches with entries on other channels */
	uint8_t *state; /* by LID: enum lid_state */
	bool *mended; /* by LID: its load is that of the draft's tables */
	uint32_t *moved; /* the switches whose path to the LID in hand has changed */
	bool *has_moved;
	struct grower *grower;
	uint8_t *before, *after, *siblings[SIBLINGS_MAX];

	unsigned lane;
	enum stage stage;

	uint8_t *span;
};

/* The same switch in the other graph, or NO_SWITCH. */
static uint32_t counterpart(const struct graph *graph, uint32_t u, const struct graph *other)
{
	node_id node = graph->vertex[u].node;

	if (node >= other->fabric->node_count ||
	    other->fabric->nodes[node].guid != graph->fabric->nodes[node].guid)
		return NO_SWITCH;
	return other->switch_of[node];
}

static void wound(struct mender *mender, uint32_t u, uint8_t port)
{
	const uint8_t *row = mender->rows[u], *end = row + mender->start->top + 1;

	for (const uint8_t *at = row; (at = memchr(at, port, end - at)); at++)
		mender->state[at - row] = LID_WOUNDED;
	if (!mender->wounded_count || mender->wounded[mender->wounded_count - 1] != u)
		mender->wounded[mender->wounded_count++] = u;
}

/* Finds the entries on cables that are gone. True if some switch has new LIDs to reach. */
static bool compare_cables(struct mender *mender)
{
	const struct graph *graph = mender->graph, *old = mender->old->graph;
	bool joined = false;

	for (uint32_t u = 0; u < graph->count; u++) {
		const struct vertex *vertex = &graph->vertex[u];
		uint32_t was = counterpart(graph, u, old);

		joined |= was == NO_SWITCH;
		for (port_id c = vertex->base;
		     was != NO_SWITCH && c <= vertex->base + vertex->ports; c++) {
			uint32_t peer = graph->routable[c] ? counterpart(graph, graph->to[c], old) :
							     NO_SWITCH;

			mender->usable[c] =
				peer == old->to[c] && graph->reverse[c] == old->reverse[c];
			joined |= peer != NO_SWITCH &&
				  old->vertex[peer].part != old->vertex[was].part;
			if (!mender->usable[c] && old->to[c] < old->count)
				wound(mender, u, graph->number[c]);
		}
	}
	return joined;
}

/* A new LID takes the lane of its switch, or of a neighbour if the switch is new as well. */
static uint8_t lane_near(const struct mender *mender, uint32_t u)
{
	const struct graph *graph = mender->graph, *old = mender->old->graph;
	uint32_t known = counterpart(graph, u, old);

	for_each_channel(graph, u, c)
		if (known == NO_SWITCH)
			known = counterpart(graph, graph->to[c], old);
	if (known == NO_SWITCH || old->vertex[known].first_target == old->vertex[known].end_target)
		return 0;
	return mender->old->routes->lane[old->targets[old->vertex[known].first_target].lid];
}

static void compare_lids(struct mender *mender)
{
	const struct graph *graph = mender->graph, *old = mender->old->graph;

	for (lid_t lid = 1; lid <= mender->start->top; lid++) {
		const struct target *now = graph_target(graph, lid), *was = graph_target(old, lid);

		if (now && !was)
			mender->draft->routes->lane[lid] = lane_near(mender, now->root);
		if (now && was ? now->port != was->port ||
					 counterpart(graph, now->root, old) != was->root :
				 now != was)
			mender->state[lid] = LID_UNKNOWN;
	}
}

/* Brings the loads of the old paths in line with the hosts that now send along them. */
static void compare_senders(struct mender *mender)
{
	const struct graph *old = mender->old->graph;
	g_autofree int32_t *change = g_new(int32_t, old->count + 1);
	bool any = false;

	for (uint32_t u = 0; u < old->count; u++) {
		uint32_t now = counterpart(old, u, mender->graph);

		change[u] = (now == NO_SWITCH ? 0 : mender->graph->vertex[now].hosts) -
			    old->vertex[u].hosts;
		any |= change[u] != 0;
	}
	if (any)
		loads_measure(mender->draft->loads, old, mender->old->routes, change, 1);
}

static void gather(const struct mender *mender, lid_t lid, uint8_t *restrict column)
{
	const uint8_t *const *rows = mender->rows;

	for (uint32_t u = 0, count = mender->graph->count; u < count; u++)
		column[u] = rows[u][lid];
	column[mender->graph->count] = NO_ROUTE;
}

static void note_moved(struct mender *mender, uint32_t u, uint32_t *count)
{
	if (!mender->has_moved[u])
		mender->moved[(*count)++] = u;
	mender->has_moved[u] = true;
}

/* Lists the switches whose entry, or its cable, has changed, and then all behind them. */
static uint32_t find_moved(struct mender *mender)
{
	const struct graph *graph = mender->graph;
	const uint8_t *before = mender->before, *after = mender->after;
	uint32_t count = 0;

	for (unsigned band = 0; band < band_count(graph->count); band++) {
		uint32_t first = band * BAND, end = band_end(band, graph->count);

		if (!memcmp(before + first, after + first, end - first))
			continue;
		for (uint32_t u = first; u < end; u++)
			if (before[u] != after[u])
				note_moved(mender, u, &count);
	}
	for (uint32_t i = 0; i < mender->wounded_count; i++) {
		port_id c = graph_channel(graph, mender->wounded[i], after[mender->wounded[i]]);

		if (c != NO_CHANNEL && !mender->usable[c])
			note_moved(mender, mender->wounded[i], &count);
	}
	for (uint32_t i = 0; i < count; i++) {
		const struct vertex *vertex = &graph->vertex[mender->moved[i]];

		for (port_id c = vertex->first; c < vertex->end; c++)
			if (after[graph->to[c]] == graph->far_number[c])
				note_moved(mender, graph->to[c], &count);
	}
	return count;
}

/* Adds the load of one switch's paths, `sign` times over, as they run in `basis`. */
static void add_load(const struct mender *mender, const struct plan_basis *basis, uint32_t u,
		     lid_t lid, int sign)
{
	const struct target *target = graph_target(basis->graph, lid);
	uint32_t from = counterpart(mender->graph, u, basis->graph);

	if (target && target->port && from != NO_SWITCH && mender->graph->vertex[u].hosts)
		loads_follow(mender->draft->loads, basis->graph,
			     basis == mender->old ? mender->old_rows : mender->rows, from, lid,
			     sign * mender->graph->vertex[u].hosts);
}

/* Puts the column `after` in the tables, and moves the load with it. */
static void store(struct mender *mender, lid_t lid)
{
	const struct plan_basis *loaded =
		mender->old && !mender->mended[lid] ? mender->old : mender->draft;
	uint32_t count = find_moved(mender);

	for (uint32_t i = 0; i < count; i++)
		add_load(mender, loaded, mender->moved[i], lid, -1);
	for (uint32_t i = 0; i < count; i++) {
		uint32_t u = mender->moved[i];

		mender->has_moved[u] = false;
		if (mender->after[u] == mender->before[u])
			continue;
		uint8_t *row = routes_edit(mender->draft->routes, mender->graph->vertex[u].node);

		row[lid] = mender->after[u];
		mender->rows[u] = row;
	}
	for (uint32_t i = 0; i < count; i++)
		add_load(mender, mender->draft, mender->moved[i], lid, 1);
	mender->mended[lid] = true;
	mender->state[lid] = LID_SOUND;
}

static bool turn_is_held(const struct tree *tree, port_id c)
{
	const struct graph *graph = tree->graph;
	uint32_t v = graph->to[c];
	port_id exit = v == tree->root ? NO_CHANNEL : graph_channel(graph, v, tree->next[v]);

	return exit == NO_CHANNEL || *ranks_uses(tree->ranks, c, exit);
}

static bool entry_is_sound(const struct mender *mender, const struct tree *tree, uint32_t u)
{
	port_id c = graph_channel(mender->graph, u, tree->next[u]);

	return u == tree->root || (c != NO_CHANNEL && mender->usable[c] &&
				   (mender->stage != STAGE_FORCED || turn_is_held(tree, c)));
}

/* Blanks what does not lead to the root. True if every switch has a way. */
static bool prune(struct mender *mender, const struct tree *tree, enum lid_state state)
{
	const struct graph *graph = mender->graph;
	uint32_t count = state == LID_WOUNDED ? mender->wounded_count : graph->count;
	bool whole = true;

	for (uint32_t i = 0; i < count; i++) {
		uint32_t u = state == LID_WOUNDED ? mender->wounded[i] : i;
		bool apart = graph->vertex[u].part != graph->vertex[tree->root].part;

		if (!apart && entry_is_sound(mender, tree, u))
			continue;
		/* One that was cut already has no children left. */
		if (tree->next[u] != NO_ROUTE || (!apart && mender->before[u] == NO_ROUTE))
			grower_cut(mender->grower, tree, u);
		whole &= apart;
	}
	return whole;
}

/* Whether the entries in force still lead every switch to the root, if by unrouted cables. */
static bool is_intact(const struct mender *mender, const struct tree *tree)
{
	const struct graph *graph = mender->graph;

	for (uint32_t u = 0; u < graph->count; u++) {
		port_id c = graph_channel(graph, u, mender->before[u]);

		if (u != tree->root && graph->vertex[u].part == graph->vertex[tree->root].part &&
		    (c == NO_CHANNEL ||
		     (mender->old && graph->reverse[c] != mender->old->graph->reverse[c])))
			return false;
	}
	return true;
}

static bool regrow(struct mender *mender, struct tree *tree, const struct target *target)
{
	const struct target *siblings[SIBLINGS_MAX];
	float hop = mender->draft->loads->hop;
	struct growth growth = { .loads = mender->draft->loads,
				 .new_turn = NEW_TURN_HOPS * hop,
				 .delay = DELAY_HOPS * hop,
				 .shared = hop / 2,
				 .earlier = mender->before,
				 .safe_span = mender->stage == STAGE_FIXED ? NULL : mender->span };

	tree->sibling_count = target_siblings(mender->graph, target, siblings);
	for (unsigned i = 0; i < tree->sibling_count; i++) {
		gather(mender, siblings[i]->lid, mender->siblings[i]);
		tree->siblings[i] = mender->siblings[i];
	}
	if (mender->mode == REPAIR_GENTLY && mender->stage == STAGE_COUNTING &&
	    is_intact(mender, tree))
		growth.safe_tree = mender->before;
	/* Until now each old turn had a spare hold; one that was evicted and taken again has none.
	 */
	if (mender->stage == STAGE_FORCED)
		tree_hold(tree);
	return grower_grow(mender->grower, tree, &growth);
}

/* False, with nothing changed, if a switch is stranded. */
static bool mend(struct mender *mender, lid_t lid)
{
	const struct graph *graph = mender->graph;
	const struct target *target = graph_target(graph, lid);

	gather(mender, lid, mender->before);
	if (!target) {
		memset(mender->after, NO_ROUTE, graph->count + 1);
		store(mender, lid);
		return true;
	}
	struct tree tree = { .graph = graph,
			     .ranks = mender->draft->ranks[mender->lane],
			     .next = memcpy(mender->after, mender->before, graph->count + 1),
			     .root = target->root };

	tree.next[tree.root] = target->port;
	if (!prune(mender, &tree, mender->state[lid]) && !regrow(mender, &tree, target))
		return false;
	store(mender, lid);
	return true;
}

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
			     .next = mender->before };

	ranks_count(tree.ranks);
	ranks_hold_tables(tree.ranks, mender->start, mender->lane, 2, draft->threads);
	ranks_shed(tree.ranks);
	for (uint32_t t = 0; t < mender->graph->target_count; t++) {
		const struct target *target = &mender->graph->targets[t];

		if (!mender->mended[target->lid] ||
		    draft->routes->lane[target->lid] != mender->lane)
			continue;
		gather(mender, target->lid, tree.next);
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

static void escalate(struct mender *mender)
{
	struct ranks *ranks = mender->draft->ranks[mender->lane];

	if (++mender->stage == STAGE_FORCED) {
		find_span(mender, SPAN_FORCE);
		ranks_forget_refusals(ranks);
		for (uint32_t u = 0; u < mender->graph->count; u++)
			find_evicted(mender, u);
		return;
	}
	if (!ranks->uses)
		start_counting(mender);
	find_span(mender, mender->mode == REPAIR_GENTLY ? SPAN_STAY : SPAN_FIT);
}

static void mend_lane(struct mender *mender)
{
	const struct routes *routes = mender->draft->routes;

	mender->stage = STAGE_FIXED;

	g_clear_pointer(&mender->span, g_free);
	if (!mender->old)
		escalate(mender);
	else if (!mender->lane)
		find_span(mender, SPAN_FIT);
	while (!mender->lane && !mender->span)
		escalate(mender);
	for (lid_t lid = 1; lid <= routes->top; lid++) {
		if (mender->state[lid] == LID_SOUND || routes->lane[lid] != mender->lane ||
		    mend(mender, lid))
			continue;
		escalate(mender);
		lid = 0;
	}
}

/* Marks the LIDs for which a switch's entry is of the wrong kind. */
static void inspect_table(struct mender *mender, uint32_t u)
{
	const struct graph *graph = mender->graph;
	const struct vertex *vertex = &graph->vertex[u];
	const uint8_t *row = mender->rows[u];
	bool onward[NO_ROUTE + 1] = { false };

	memcpy(onward, mender->usable + vertex->base, vertex->ports + 1);
	for (uint32_t root = 0; root < graph->count; root++) {
		const struct target *target = graph->targets + graph->vertex[root].first_target;
		const struct target *end = graph->targets + graph->vertex[root].end_target;
		bool joined = graph->vertex[root].part == vertex->part;

		for (; target < end; target++) {
			uint8_t entry = row[target->lid];

			if (root == u ? entry != target->port :
			    joined    ? !onward[entry] :
					entry != NO_ROUTE)
				mender->state[target->lid] = LID_UNKNOWN;
		}
	}
}

static void find_suspects(struct mender *mender)
{
	bool all = true;

	if (mender->old) {
		mender->old_rows = graph_rows(mender->old->graph, mender->old->routes);
		all = compare_cables(mender);
		compare_lids(mender);
		compare_senders(mender);
	} else {
		memcpy(mender->usable, mender->graph->routable, mender->graph->fabric->port_count);
	}
	for (uint32_t u = 0; all && u < mender->graph->count; u++)
		inspect_table(mender, u);
}

bool basis_repair(struct plan_basis *draft, const struct plan_basis *old, enum repair_mode mode)
{
	const struct graph *graph = draft->graph;
	struct routes *routes = draft->routes;
	size_t height = graph->count + 1;
	g_autofree uint8_t *columns = g_malloc((2 + SIBLINGS_MAX) * height);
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
				 .before = columns,
				 .after = columns + height };
	bool forced = false;

	for (unsigned i = 0; i < SIBLINGS_MAX; i++)
		mender.siblings[i] = columns + (2 + i) * height;
	find_suspects(&mender);
	/* A hop costs more than load differs by, so that repaired paths stay short. */
	loads_set_prices(draft->loads, (float)draft->survey->limits.mean, 2,
			 (float)draft->survey->limits.bound);
	for (; mender.lane < routes->lane_count; mender.lane++) {
		mend_lane(&mender);
		forced |= mender.stage == STAGE_FORCED;
	}
	shared_release(mender.start);
	g_free(mender.rows);
	g_free(mender.old_rows);
	g_free(mender.span);

	grower_free(mender.grower);
	return forced;
}
