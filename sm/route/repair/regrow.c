/* Mends one LID's tree at a time: only its broken part is regrown, and its load moves along. */
#include <glib.h>

#include "sm/route/repair/repair.h"
#include "sm/route/routers/forest.h"

/*
 * Prices in hops. A turn against the ranks may shut out one that a later LID needs, so it is the
 * last resort; and a longer path is better than one that must wait for a flush.
 */
enum { NEW_TURN_HOPS = 32, DELAY_HOPS = 8 };

void repair_gather(const struct repair *repair, const lid_t *lids, unsigned count,
		   uint8_t *restrict columns)
{
	uint32_t switches = repair->graph->count;
	size_t height = switches + 1;

	for (uint32_t u = 0; u < switches; u++) {
		const uint8_t *row = repair->rows[u],
			      *next = repair->rows[MIN(u + 2, switches - 1)];

		for (unsigned i = 0; i < count; i++) {
			__builtin_prefetch(next + lids[i]);
			columns[i * height + u] = row[lids[i]];
		}
	}
	for (unsigned i = 0; i < count; i++)
		columns[i * height + switches] = NO_ROUTE;
}

static void note_moved(struct repair *repair, uint32_t u, uint32_t *count)
{
	if (!repair->has_moved[u])
		repair->moved[(*count)++] = u;
	repair->has_moved[u] = true;
}

/* Lists the switches whose entry has changed. */
static uint32_t find_changed(struct repair *repair)
{
	const struct graph *graph = repair->graph;
	const uint8_t *before = repair->before, *after = repair->after;
	uint32_t count = 0;

	for (unsigned band = 0; band < band_count(graph->count); band++) {
		uint32_t first = band * BAND, end = band_end(band, graph->count);

		if (!memcmp(before + first, after + first, end - first))
			continue;
		for (uint32_t u = first; u < end; u++)
			if (before[u] != after[u])
				note_moved(repair, u, &count);
	}
	return count;
}

/* Adds those whose entry leads down another cable now, and then all behind any of them. */
static uint32_t find_followers(struct repair *repair, uint32_t count)
{
	const struct graph *graph = repair->graph;
	const uint8_t *after = repair->after;

	for (uint32_t i = 0; i < repair->wounded_count; i++) {
		port_id c = graph_channel(graph, repair->wounded[i], after[repair->wounded[i]]);

		if (c != NO_CHANNEL && !repair->usable[c])
			note_moved(repair, repair->wounded[i], &count);
	}
	for (uint32_t i = 0; i < count; i++) {
		const struct vertex *vertex = &graph->vertex[repair->moved[i]];

		for (port_id c = vertex->first; c < vertex->end; c++)
			if (after[graph->to[c]] == graph->far_number[c])
				note_moved(repair, graph->to[c], &count);
	}
	return count;
}

/* Adds the load of one switch's paths, `sign` times over, as they run in `basis`. */
static void add_load(const struct repair *repair, const struct plan_basis *basis, uint32_t u,
		     lid_t lid, int sign)
{
	if (!repair->graph->vertex[u].hosts || !graph_is_host_lid(basis->graph, lid))
		return;
	uint32_t from = counterpart(repair->graph, u, basis->graph);

	if (from != NO_SWITCH)
		loads_follow(repair->candidate->loads, basis->graph,
			     basis == repair->old ? repair->old_rows : repair->rows, from, lid,
			     sign * repair->graph->vertex[u].hosts);
}

/* Puts the column `after` in the tables, and moves the load with it. */
static void store(struct repair *repair, lid_t lid)
{
	const struct plan_basis *loaded =
		repair->old && !repair->mended[lid] ? repair->old : repair->candidate;
	uint32_t count = find_changed(repair);

	if (graph_is_host_lid(loaded->graph, lid) ||
	    graph_is_host_lid(repair->candidate->graph, lid))
		count = find_followers(repair, count);
	for (uint32_t i = 0; i < count; i++)
		add_load(repair, loaded, repair->moved[i], lid, -1);
	for (uint32_t i = 0; i < count; i++) {
		uint32_t u = repair->moved[i];

		repair->has_moved[u] = false;
		if (repair->after[u] == repair->before[u])
			continue;
		uint8_t *row =
			routes_edit(repair->candidate->routes, repair->graph->vertex[u].node);

		row[lid] = repair->after[u];
		repair->rows[u] = row;
	}
	for (uint32_t i = 0; i < count; i++)
		add_load(repair, repair->candidate, repair->moved[i], lid, 1);
	repair->mended[lid] = true;
	repair->state[lid] = LID_SOUND;
}

static bool turn_is_held(const struct tree *tree, port_id c)
{
	const struct graph *graph = tree->graph;
	uint32_t v = graph->to[c];
	port_id exit = v == tree->root ? NO_CHANNEL : graph_channel(graph, v, tree->next[v]);

	return exit == NO_CHANNEL || *ranks_uses(tree->ranks, c, exit);
}

static bool entry_is_sound(const struct repair *repair, const struct tree *tree, uint32_t u)
{
	port_id c = graph_channel(repair->graph, u, tree->next[u]);

	return u == tree->root || (c != NO_CHANNEL && repair->usable[c] &&
				   (repair->stage < STAGE_EVICTING || turn_is_held(tree, c)));
}

/* Blanks what does not lead to the root. True if every switch has a way. */
static bool prune(struct repair *repair, const struct tree *tree, enum lid_state state)
{
	const struct graph *graph = repair->graph;
	uint32_t count = state == LID_WOUNDED ? repair->wounded_count : graph->count;
	bool whole = true;

	for (uint32_t i = 0; i < count; i++) {
		uint32_t u = state == LID_WOUNDED ? repair->wounded[i] : i;
		bool apart = graph->vertex[u].part != graph->vertex[tree->root].part;

		if (!apart && entry_is_sound(repair, tree, u))
			continue;
		/* One that was cut already has no children left. */
		if (tree->next[u] != NO_ROUTE || (!apart && repair->before[u] == NO_ROUTE))
			grower_cut(repair->grower, tree, u);
		whole &= apart;
	}
	return whole;
}

/* Whether the entries in force still lead every switch to the root, if by unrouted cables. */
static bool is_intact(const struct repair *repair, const struct tree *tree)
{
	const struct graph *graph = repair->graph;

	for (uint32_t u = 0; u < graph->count; u++) {
		port_id c = graph_channel(graph, u, repair->before[u]);

		if (u != tree->root && graph->vertex[u].part == graph->vertex[tree->root].part &&
		    (c == NO_CHANNEL ||
		     (repair->old && graph->reverse[c] != repair->old->graph->reverse[c])))
			return false;
	}
	return true;
}

static bool regrow(struct repair *repair, struct tree *tree, const struct target *target)
{
	const struct target *siblings[SIBLINGS_MAX];
	float hop = repair->candidate->loads->hop;
	struct growth growth = { .loads = repair->candidate->loads,
				 .new_turn = NEW_TURN_HOPS * hop,
				 .delay = DELAY_HOPS * hop,
				 .shared = hop / 2,
				 .earlier = repair->before,
				 .safe_span = repair->span };

	/* Reordering moves less than the safe way does, but would end a rebalance's step. */
	if (repair->stage < STAGE_COUNTING && !tree->ranks->ahead)
		growth.safe_span = NULL;
	tree->sibling_count = target_siblings(repair->graph, target, siblings);
	for (unsigned i = 0; i < tree->sibling_count; i++) {
		repair_gather(repair, &siblings[i]->lid, 1, repair->siblings[i]);
		tree->siblings[i] = repair->siblings[i];
	}
	if (repair->mode == REPAIR_GENTLY && repair->stage == STAGE_COUNTING &&
	    is_intact(repair, tree))
		growth.safe_tree = repair->before;
	/* Old turns had a spare hold, but one that was evicted and taken again has none. */
	if (repair->stage >= STAGE_EVICTING)
		tree_hold(tree);
	return grower_grow(repair->grower, tree, &growth);
}

static bool reroute(struct repair *repair, struct tree *tree, const struct target *target)
{
	enum lid_state state = repair->state[target->lid];
	bool may_repeat = !target->port && state == LID_WOUNDED && repair->stage < STAGE_COUNTING;

	if (may_repeat &&
	    detours_repeat(repair->detours, tree, repair->wounded, repair->wounded_count))
		return true;
	if (!prune(repair, tree, state) && !regrow(repair, tree, target))
		return false;
	if (may_repeat)
		detours_note(repair->detours, repair->before, tree->next);
	return true;
}

/* False, with the tables unchanged, if a switch is stranded. */
static bool mend(struct repair *repair, lid_t lid)
{
	const struct graph *graph = repair->graph;
	const struct target *target = graph_target(graph, lid);

	if (!target) {
		memset(repair->after, NO_ROUTE, graph->count + 1);
		store(repair, lid);
		return true;
	}
	struct tree tree = { .graph = graph,
			     .ranks = repair->candidate->ranks[repair->lane],
			     .next = memcpy(repair->after, repair->before, graph->count + 1),
			     .root = target->root };

	tree.next[tree.root] = target->port;
	repair->stranded_root = tree.root;
	if (!reroute(repair, &tree, target))
		return false;
	store(repair, lid);
	return true;
}

static unsigned list_suspects(const struct repair *repair, lid_t from, lid_t lids[MEND_BATCH])
{
	const struct routes *routes = repair->candidate->routes;
	unsigned count = 0;

	for (lid_t lid = from; lid <= routes->top && count < MEND_BATCH; lid++)
		if (repair->state[lid] != LID_SOUND && routes->lane[lid] == repair->lane)
			lids[count++] = lid;
	return count;
}

bool repair_regrow(struct repair *repair)
{
	lid_t lids[MEND_BATCH], from = 1;

	for (unsigned count; (count = list_suspects(repair, from, lids));
	     from = lids[count - 1] + 1) {
		repair_gather(repair, lids, count, repair->batch);
		for (unsigned i = 0; i < count; i++) {
			repair->before = repair->batch + (size_t)i * (repair->graph->count + 1);
			if (!mend(repair, lids[i]))
				return false;
		}
	}
	return true;
}
