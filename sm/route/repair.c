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

enum stage { STAGE_FIXED, STAGE_COUNTING, STAGE_FORCED };

struct mender {
	struct plan_basis *draft;
	const struct plan_basis *old;
	const struct graph *graph;
	enum repair_mode mode;
	struct routes *start; /* the tables before any was mended */
	const uint8_t **rows, **old_rows;
	bool *usable; /* by channel: routable, and the same cable as before */
	bool *suspect, *reloaded; /* by LID */
	struct meter *add, *remove, *remove_old;
	struct grower *grower;
	uint8_t *before, *after, *siblings[SIBLINGS_MAX];

	unsigned lane;
	enum stage stage;
	bool check_turns;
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

static void suspect_users(struct mender *mender, uint32_t u, uint8_t port)
{
	const uint8_t *row = mender->rows[u], *end = row + mender->start->top + 1;

	for (const uint8_t *at = row; (at = memchr(at, port, end - at)); at++)
		mender->suspect[at - row] = true;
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
				suspect_users(mender, u, graph->number[c]);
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
		mender->suspect[lid] |=
			now && was ? now->port != was->port ||
					     counterpart(graph, now->root, old) != was->root :
				     now != was;
	}
}

/* Brings the loads of the old paths in line with the hosts that now send along them. */
static void compare_senders(struct mender *mender)
{
	const struct graph *old = mender->old->graph;
	g_autofree int32_t *change = g_new(int32_t, old->count + 1);
	g_autofree int32_t *removal = g_new(int32_t, old->count + 1);

	for (uint32_t u = 0; u < old->count; u++) {
		uint32_t now = counterpart(old, u, mender->graph);

		removal[u] = now == NO_SWITCH ? 0 : -mender->graph->vertex[now].hosts;
		change[u] = -removal[u] - old->vertex[u].hosts;
	}
	struct meter *meter = meter_new(old, change);

	for (uint32_t t = 0; t < old->target_count; t++)
		if (old->targets[t].port)
			meter_add(meter, mender->old_rows, old->targets[t].lid,
				  mender->draft->loads);
	meter_free(meter);
	mender->remove_old = meter_new(old, removal);
}

static void gather(const struct mender *mender, lid_t lid, uint8_t *restrict column)
{
	for (uint32_t u = 0, count = mender->graph->count; u < count; u++)
		column[u] = mender->rows[u][lid];
	column[mender->graph->count] = NO_ROUTE;
}

static void scatter(struct mender *mender, lid_t lid)
{
	for (uint32_t u = 0, count = mender->graph->count; u < count; u++) {
		if (mender->after[u] == mender->before[u])
			continue;
		uint8_t *row = routes_edit(mender->draft->routes, mender->graph->vertex[u].node);

		row[lid] = mender->after[u];
		mender->rows[u] = row;
	}
}

static void unload(struct mender *mender, lid_t lid)
{
	const struct target *target = graph_target(
		mender->old && !mender->reloaded[lid] ? mender->old->graph : mender->graph, lid);

	if (target && target->port && mender->old && !mender->reloaded[lid])
		meter_add(mender->remove_old, mender->old_rows, lid, mender->draft->loads);
	else if (target && target->port)
		meter_add(mender->remove, mender->rows, lid, mender->draft->loads);
	mender->reloaded[lid] = true;
}

static void reload(struct mender *mender, const struct target *target)
{
	if (target->port)
		meter_add(mender->add, mender->rows, target->lid, mender->draft->loads);
}

static bool turn_is_held(const struct tree *tree, port_id c)
{
	const struct graph *graph = tree->graph;
	uint32_t v = graph->to[c];
	port_id exit = v == tree->root ? NO_CHANNEL : graph_channel(graph, v, tree->next[v]);

	return exit == NO_CHANNEL || *ranks_uses(tree->ranks, c, exit);
}

/* Blanks what does not lead to the root by `usable` channels. True if every switch has a way. */
static bool prune(struct mender *mender, const struct tree *tree, const bool *usable)
{
	const struct graph *graph = mender->graph;
	uint32_t part = graph->vertex[tree->root].part;
	bool whole = true;

	for (uint32_t u = 0; u < graph->count; u++) {
		const struct vertex *vertex = &graph->vertex[u];
		uint8_t entry = tree->next[u];

		if (vertex->part != part) {
			tree->next[u] = NO_ROUTE;
		} else if (u != tree->root &&
			   (entry > vertex->ports ||
			    (usable ? !usable[vertex->base + entry] :
				      graph->to[vertex->base + entry] == graph->count) ||
			    (mender->check_turns && !turn_is_held(tree, vertex->base + entry)))) {
			if (mender->before[u] == NO_ROUTE || entry != NO_ROUTE)
				grower_cut(mender->grower, tree, u);
			whole = false;
		}
	}
	return whole;
}

/* Starts `tree` from the entries in force. */
static void plant(const struct mender *mender, const struct tree *tree, const struct target *target)
{
	memcpy(tree->next, mender->before, mender->graph->count + 1);
	tree->next[tree->root] = target->port;
}

static bool regrow(struct mender *mender, struct tree *tree, const struct target *target)
{
	const struct target *siblings[SIBLINGS_MAX];
	float hop = mender->draft->loads->hop;
	struct growth growth = { .loads = mender->draft->loads,
				 .new_turn = 2 * hop,
				 .shared = hop / 2,
				 .earlier = mender->before,
				 .safe_span = mender->stage == STAGE_FIXED ? NULL : mender->span };
	g_autofree uint8_t *intact = NULL;

	tree->sibling_count = target_siblings(mender->graph, target, siblings);
	for (unsigned i = 0; i < tree->sibling_count; i++) {
		gather(mender, siblings[i]->lid, mender->siblings[i]);
		tree->siblings[i] = mender->siblings[i];
	}
	if (mender->mode == REPAIR_GENTLY && mender->stage == STAGE_COUNTING) {
		struct tree physical = *tree;

		physical.next = intact = g_malloc(mender->graph->count + 1);
		plant(mender, &physical, target);
		growth.safe_tree = prune(mender, &physical, NULL) ? intact : NULL;
	}
	tree_hold(tree);
	if (grower_grow(mender->grower, tree, &growth))
		return true;
	tree_drop(tree);
	return false;
}

/* False, with nothing changed, if a switch is stranded. */
static bool mend(struct mender *mender, lid_t lid)
{
	const struct graph *graph = mender->graph;
	const struct target *target = graph_target(graph, lid);

	gather(mender, lid, mender->before);
	if (!target) {
		unload(mender, lid);
		memset(mender->after, NO_ROUTE, graph->count);
		scatter(mender, lid);
		return true;
	}
	struct tree tree = { .graph = graph,
			     .ranks = mender->draft->ranks[mender->lane],
			     .next = mender->after,
			     .root = target->root };

	plant(mender, &tree, target);
	bool whole = prune(mender, &tree, mender->usable);

	if (!whole && !regrow(mender, &tree, target))
		return false;
	unload(mender, lid);
	scatter(mender, lid);
	reload(mender, target);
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

static void escalate(struct mender *mender)
{
	struct plan_basis *draft = mender->draft;
	struct ranks *ranks = draft->ranks[mender->lane];

	mender->check_turns = true;
	if (++mender->stage == STAGE_FORCED) {
		find_span(mender, SPAN_FORCE);
		ranks_forget_refusals(ranks);
		for (uint32_t t = 0; t < mender->graph->target_count; t++)
			if (draft->routes->lane[mender->graph->targets[t].lid] == mender->lane)
				mender->suspect[mender->graph->targets[t].lid] = true;
		return;
	}
	if (!ranks->uses) {
		ranks_count(ranks);
		ranks_hold_tables(ranks, mender->start, mender->lane, draft->threads);
		if (mender->span || mender->lane)
			ranks_hold_tables(ranks, draft->routes, mender->lane, draft->threads);
		ranks_shed(ranks);
	}
	find_span(mender, mender->mode == REPAIR_GENTLY ? SPAN_STAY : SPAN_FIT);
}

static void mend_lane(struct mender *mender)
{
	const struct routes *routes = mender->draft->routes;

	mender->stage = STAGE_FIXED;
	mender->check_turns = false;
	g_clear_pointer(&mender->span, g_free);
	if (!mender->old)
		escalate(mender);
	else if (!mender->lane)
		find_span(mender, SPAN_FIT);
	while (!mender->lane && !mender->span)
		escalate(mender);
	for (lid_t lid = 1; lid <= routes->top; lid++) {
		if (!mender->suspect[lid] || routes->lane[lid] != mender->lane)
			continue;
		if (mend(mender, lid)) {
			mender->suspect[lid] = false;
		} else {
			escalate(mender);
			lid = 0;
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
	for (uint32_t t = 0; all && t < mender->graph->target_count; t++)
		mender->suspect[mender->graph->targets[t].lid] = true;
}

bool basis_repair(struct plan_basis *draft, const struct plan_basis *old, enum repair_mode mode)
{
	const struct graph *graph = draft->graph;
	struct routes *routes = draft->routes;
	size_t height = graph->count + 1;
	g_autofree uint8_t *columns = g_malloc((2 + SIBLINGS_MAX) * height);
	g_autofree bool *usable = g_new0(bool, graph->fabric->port_count + 1);
	g_autofree bool *suspect = g_new0(bool, routes->top + 1);
	g_autofree bool *reloaded = g_new0(bool, routes->top + 1);
	struct mender mender = { .draft = draft,
				 .old = old,
				 .graph = graph,
				 .mode = mode,
				 .start = routes_copy(routes, routes->node_count, routes->top),
				 .rows = graph_rows(graph, routes),
				 .usable = usable,
				 .suspect = suspect,
				 .reloaded = reloaded,
				 .add = meter_of_hosts(graph, 1),
				 .remove = meter_of_hosts(graph, -1),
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
	meter_free(mender.add);
	meter_free(mender.remove);
	if (old)
		meter_free(mender.remove_old);
	grower_free(mender.grower);
	return forced;
}
