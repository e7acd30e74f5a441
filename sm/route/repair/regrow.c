/* Mends one LID's tree at a time: only its broken part is regrown, and its load moves along. */
#include <glib.h>

#include "sm/route/repair/repair.h"
#include "sm/route/routers/forest.h"

/*
 * Prices in hops. A turn against the ranks may shut out one that a later LID needs, so it is the
 * last resort; and a longer path is better than one that must wait for a flush.
 */
enum { NEW_TURN_HOPS = 32, DELAY_HOPS = 8, DEAD_END_HOPS = 1 };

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

/* Takes out the load of the moved switches' paths, as it was last counted. */
static void unload(const struct repair *repair, struct loads *loads, lid_t lid, uint32_t count)
{
	bool is_old = repair->old && !repair->mended[lid];
	const struct graph *graph = is_old ? repair->old->graph : repair->graph;

	for (uint32_t i = 0; loads_include(loads, graph_target(graph, lid)) && i < count; i++) {
		uint32_t u = repair->moved[i], from = is_old ? repair->earlier[u] : u;
		int32_t senders = loads_senders(loads, &repair->graph->vertex[u]);

		if (senders && from != NO_SWITCH)
			loads_follow(loads, graph, is_old ? repair->old_rows : repair->rows, from,
				     lid, -senders);
	}
}

/* Adds the load of the moved switches' paths in `after`, and notes their weights. */
static void load(struct repair *repair, struct loads *loads, uint32_t count)
{
	const struct graph *graph = repair->graph;

	memset(repair->weight, 0, graph->count * sizeof(*repair->weight));
	for (uint32_t i = 0; i < count; i++) {
		uint32_t u = repair->moved[i];
		int32_t senders = loads_senders(loads, &graph->vertex[u]);

		for (port_id c;
		     senders && (c = graph_channel(graph, u, repair->after[u])) != NO_CHANNEL;
		     u = graph->to[c]) {
			repair->weight[u] += senders;
			loads_add(loads, c, senders);
		}
	}
}

/* Puts the tree in the tables, and moves the load with it. */
static void store(struct repair *repair, const struct tree *tree, const struct target *target)
{
	const struct target *was =
		repair->old ? graph_target(repair->old->graph, target->lid) : NULL;
	uint32_t count = find_changed(repair);

	if (was && was->is_host != target->is_host)
		note_moved(repair, tree->root, &count);
	if (count < repair->graph->count && (target->port || (was && was->port)))
		count = find_followers(repair, count);
	for (struct loads **loads = repair->loads; *loads; loads++) {
		unload(repair, *loads, target->lid, count);
		if (!loads_include(*loads, target))
			continue;
		load(repair, *loads, count);
		if (*loads == repair_loads(repair, target))
			repair_relieve(repair, tree, target, count);
	}
	for (uint32_t i = 0; i < count; i++) {
		uint32_t u = repair->moved[i];

		repair->has_moved[u] = false;
		if (repair->after[u] != repair->before[u])
			repair_set(repair, u, target->lid, repair->after[u]);
	}
	repair->mended[target->lid] = true;
	repair->state[target->lid] = LID_SOUND;
}

/* As tree_after(), in a tree that may be broken. */
static port_id channel_after(const struct tree *tree, port_id c)
{
	const struct graph *graph = tree->graph;

	return c == NO_CHANNEL ? c : graph_channel(graph, graph->to[c], tree->next[graph->to[c]]);
}

static bool turns_are_held(const struct tree *tree, port_id c)
{
	port_id second = channel_after(tree, c);

	return ranks_hold_needs(tree->ranks,
				ranks_needs(tree->ranks, c, second, channel_after(tree, second)));
}

static bool entry_is_sound(const struct repair *repair, const struct tree *tree, uint32_t u)
{
	port_id c = graph_channel(repair->graph, u, tree->next[u]);

	return u == tree->root || (c != NO_CHANNEL && repair->usable[c] &&
				   (repair->stage < STAGE_EVICTING || turns_are_held(tree, c)));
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
	struct growth growth = { .loads = repair_loads(repair, target),
				 .new_turn = NEW_TURN_HOPS * hop,
				 .dead_end = DEAD_END_HOPS * hop,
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
	bool may_repeat = !target->port && state == LID_WOUNDED && repair->stage < STAGE_COUNTING &&
			  !tree->ranks->lanes;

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
	struct tree tree = { .graph = graph,
			     .ranks = repair->candidate->ranks,
			     .next = memcpy(repair->after, repair->before, graph->count + 1),
			     .root = target->root };

	tree.next[tree.root] = target->port;
	repair->stranded_root = tree.root;
	if (!reroute(repair, &tree, target))
		return false;
	store(repair, &tree, target);
	return true;
}

/* Those that one entry mends are dealt with on the way. */
static unsigned list_suspects(struct repair *repair, lid_t from, lid_t lids[MEND_BATCH])
{
	const struct routes *routes = repair->candidate->routes;
	unsigned count = 0;

	for (lid_t lid = from; lid <= routes->top && count < MEND_BATCH; lid++)
		if (repair->state[lid] != LID_SOUND && !repair_sidestep(repair, lid))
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
			if (!mend(repair, lids[i]) || repair->is_stifled)
				return false;
		}
	}
	return true;
}
