/* Mends one LID's tree at a time: only its broken part is regrown, and its load moves along. */
#include <glib.h>

#include "sm/route/forest.h"
#include "sm/route/mender.h"

/*
 * Prices in hops. A turn against the ranks may shut out one that a later LID needs, so it is the
 * last resort; and a longer path is better than one that must wait for a drain.
 */
enum { NEW_TURN_HOPS = 32, DELAY_HOPS = 8 };

void mender_gather(const struct mender *mender, const lid_t *lids, unsigned count,
		   uint8_t *restrict columns)
{
	uint32_t switches = mender->graph->count;
	size_t height = switches + 1;

	for (uint32_t u = 0; u < switches; u++) {
		const uint8_t *row = mender->rows[u],
			      *next = mender->rows[MIN(u + 2, switches - 1)];

		for (unsigned i = 0; i < count; i++) {
			__builtin_prefetch(next + lids[i]);
			columns[i * height + u] = row[lids[i]];
		}
	}
	for (unsigned i = 0; i < count; i++)
		columns[i * height + switches] = NO_ROUTE;
}

static void note_moved(struct mender *mender, uint32_t u, uint32_t *count)
{
	if (!mender->has_moved[u])
		mender->moved[(*count)++] = u;
	mender->has_moved[u] = true;
}

/* Lists the switches whose entry has changed. */
static uint32_t find_changed(struct mender *mender)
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
	return count;
}

/* Adds those whose entry leads down another cable now, and then all behind any of them. */
static uint32_t find_followers(struct mender *mender, uint32_t count)
{
	const struct graph *graph = mender->graph;
	const uint8_t *after = mender->after;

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
	if (!mender->graph->vertex[u].hosts || !graph_is_host_lid(basis->graph, lid))
		return;
	uint32_t from = counterpart(mender->graph, u, basis->graph);

	if (from != NO_SWITCH)
		loads_follow(mender->draft->loads, basis->graph,
			     basis == mender->old ? mender->old_rows : mender->rows, from, lid,
			     sign * mender->graph->vertex[u].hosts);
}

/* Puts the column `after` in the tables, and moves the load with it. */
static void store(struct mender *mender, lid_t lid)
{
	const struct plan_basis *loaded =
		mender->old && !mender->mended[lid] ? mender->old : mender->draft;
	uint32_t count = find_changed(mender);

	if (graph_is_host_lid(loaded->graph, lid) || graph_is_host_lid(mender->draft->graph, lid))
		count = find_followers(mender, count);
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
				   (mender->stage < STAGE_EVICTING || turn_is_held(tree, c)));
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
				 .safe_span =
					 mender->stage < STAGE_COUNTING ? NULL : mender->span };

	tree->sibling_count = target_siblings(mender->graph, target, siblings);
	for (unsigned i = 0; i < tree->sibling_count; i++) {
		mender_gather(mender, &siblings[i]->lid, 1, mender->siblings[i]);
		tree->siblings[i] = mender->siblings[i];
	}
	if (mender->mode == REPAIR_GENTLY && mender->stage == STAGE_COUNTING &&
	    is_intact(mender, tree))
		growth.safe_tree = mender->before;
	/* Old turns had a spare hold, but one that was evicted and taken again has none. */
	if (mender->stage >= STAGE_EVICTING)
		tree_hold(tree);
	return grower_grow(mender->grower, tree, &growth);
}

static bool reroute(struct mender *mender, struct tree *tree, const struct target *target)
{
	enum lid_state state = mender->state[target->lid];
	bool may_repeat = !target->port && state == LID_WOUNDED && mender->stage < STAGE_COUNTING;

	if (may_repeat &&
	    detours_repeat(mender->detours, tree, mender->wounded, mender->wounded_count))
		return true;
	if (!prune(mender, tree, state) && !regrow(mender, tree, target))
		return false;
	if (may_repeat)
		detours_note(mender->detours, mender->before, tree->next);
	return true;
}

/* False, with the tables unchanged, if a switch is stranded. */
static bool mend(struct mender *mender, lid_t lid)
{
	const struct graph *graph = mender->graph;
	const struct target *target = graph_target(graph, lid);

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
	mender->stranded_root = tree.root;
	if (!reroute(mender, &tree, target))
		return false;
	store(mender, lid);
	return true;
}

static unsigned list_suspects(const struct mender *mender, lid_t from, lid_t lids[MEND_BATCH])
{
	const struct routes *routes = mender->draft->routes;
	unsigned count = 0;

	for (lid_t lid = from; lid <= routes->top && count < MEND_BATCH; lid++)
		if (mender->state[lid] != LID_SOUND && routes->lane[lid] == mender->lane)
			lids[count++] = lid;
	return count;
}

bool mender_mend(struct mender *mender)
{
	lid_t lids[MEND_BATCH], from = 1;

	for (unsigned count; (count = list_suspects(mender, from, lids));
	     from = lids[count - 1] + 1) {
		mender_gather(mender, lids, count, mender->batch);
		for (unsigned i = 0; i < count; i++) {
			mender->before = mender->batch + (size_t)i * (mender->graph->count + 1);
			if (!mend(mender, lids[i]))
				return false;
		}
	}
	return true;
}
