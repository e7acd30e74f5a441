/* Finds the LIDs whose entries a repair has to look at. */
#include <glib.h>

#include "sm/route/repair/repair.h"

/* The same switch in the other graph, or NO_SWITCH. */
static uint32_t counterpart(const struct graph *graph, uint32_t u, const struct graph *other)
{
	node_id node = graph->vertex[u].node;

	if (node >= other->fabric->node_count ||
	    other->fabric->nodes[node].guid != graph->fabric->nodes[node].guid)
		return NO_SWITCH;
	return other->switch_of[node];
}

static void wound(struct repair *repair, uint32_t u, uint8_t port)
{
	const uint8_t *row = repair->rows[u], *end = row + repair->start->top + 1;

	for (const uint8_t *at = row; (at = memchr(at, port, end - at)); at++) {
		repair->sole_wound[at - row] = repair->state[at - row] == LID_SOUND ? u : NO_SWITCH;
		repair->state[at - row] = LID_WOUNDED;
	}
	if (!repair->wounded_count || repair->wounded[repair->wounded_count - 1] != u)
		repair->wounded[repair->wounded_count++] = u;
}

/* Finds the entries on cables that are gone. True if some switch has new LIDs to reach. */
static bool compare_cables(struct repair *repair)
{
	const uint32_t *earlier = repair->earlier;
	const struct graph *graph = repair->graph, *old = repair->old->graph;
	bool joined = false;

	for (uint32_t u = 0; u < graph->count; u++) {
		const struct vertex *vertex = &graph->vertex[u];
		uint32_t was = earlier[u];

		if (vertex->is_unchanged && !vertex->has_unrouted)
			continue;
		if (was == NO_SWITCH) {
			memset(repair->usable + vertex->base, false, vertex->ports + 1);
			joined = true;
			continue;
		}
		for (port_id c = vertex->base; c <= vertex->base + vertex->ports; c++) {
			uint32_t peer = graph->routable[c] ? earlier[graph->to[c]] : NO_SWITCH;

			repair->usable[c] =
				peer == old->to[c] && graph->reverse[c] == old->reverse[c];
			joined |= peer != NO_SWITCH &&
				  old->vertex[peer].part != old->vertex[was].part;
			if (!repair->usable[c] && old->to[c] < old->count)
				wound(repair, u, graph->number[c]);
		}
	}
	return joined;
}

/* Returns how many have left their place, and marks those in `gone`. */
static uint32_t compare_lids(struct repair *repair, bool *gone)
{
	const struct graph *graph = repair->graph, *old = repair->old->graph;
	uint32_t count = 0;

	for (lid_t lid = 1; lid <= repair->start->top; lid++) {
		const struct target *now = graph_target(graph, lid), *was = graph_target(old, lid);

		if (now && was ?
			    now->port != was->port || repair->earlier[now->root] != was->root ||
				    now->is_host != was->is_host :
			    now != was)
			repair->state[lid] = LID_UNKNOWN;
		gone[lid] = was && !now;
		count += gone[lid];
	}
	return count;
}

/* Takes out the load of the LIDs that are gone, and that of the senders that are. */
static void compare_loads(struct repair *repair, struct loads *loads, const bool *gone)
{
	const struct graph *graph = repair->graph, *old = repair->old->graph;
	g_autofree int32_t *change = g_new(int32_t, old->count + 1);
	g_autofree int32_t *leaving = g_new0(int32_t, old->count + 1);

	for (uint32_t u = 0; u < old->count; u++)
		change[u] = -loads_senders(loads, &old->vertex[u]);
	for (uint32_t u = 0; u < graph->count; u++) {
		if (repair->earlier[u] == NO_SWITCH)
			continue;
		leaving[repair->earlier[u]] = -loads_senders(loads, &graph->vertex[u]);
		change[repair->earlier[u]] += loads_senders(loads, &graph->vertex[u]);
	}
	loads_measure(loads, &(struct paths){ old, repair->old->routes, change, NULL }, 1);
	if (gone)
		loads_measure(loads, &(struct paths){ old, repair->old->routes, leaving, gone }, 1);
}

static void blank_gone(struct repair *repair, const bool *gone, uint32_t count)
{
	g_autofree lid_t *lids = g_new(lid_t, count + 1);

	for (lid_t lid = 1, listed = 0; listed < count; lid++) {
		if (gone[lid]) {
			lids[listed++] = lid;
			repair->state[lid] = LID_SOUND;
		}
	}
	for (uint32_t u = 0; u < repair->graph->count; u++)
		for (uint32_t i = 0; i < count; i++)
			if (repair->rows[u][lids[i]] != NO_ROUTE)
				repair_set(repair, u, lids[i], NO_ROUTE);
}

/* On a cable that is no longer split, first hops must fit the ranks too. */
static void blank_unfit(struct repair *repair, port_id c)
{
	const struct graph *graph = repair->graph;

	for (lid_t lid = 1; lid <= repair->start->top; lid++) {
		if (repair->rows[graph->from[c]][lid] != graph->number[c] ||
		    ranks_fit(repair->candidate->ranks, c,
			      graph_follow(graph, repair->rows, c, lid)))
			continue;
		repair_set(repair, graph->from[c], lid, NO_ROUTE);
		repair->state[lid] = LID_UNKNOWN;
	}
}

static void compare_lanes(struct repair *repair)
{
	const struct lanes *old = repair->old->routes->lanes,
			   *now = repair->candidate->routes->lanes;

	for (port_id c = 0; old && old != now && c < repair->graph->fabric->port_count; c++)
		if (lanes_split(old, c) && !lanes_split(now, c) &&
		    repair->graph->to[c] < repair->graph->count)
			blank_unfit(repair, c);
}

/* True if some switch has new LIDs to reach. */
static bool compare_with_old(struct repair *repair)
{
	const struct graph *graph = repair->graph;
	g_autofree bool *gone = g_new0(bool, repair->start->top + 1);

	for (uint32_t u = 0; u < graph->count; u++)
		repair->earlier[u] = graph->follows ? u : counterpart(graph, u, repair->old->graph);
	repair->old_rows = graph_rows(repair->old->graph, repair->old->routes);
	bool joined = compare_cables(repair);
	uint32_t gone_count = compare_lids(repair, gone);

	for (struct loads **loads = repair->loads; *loads; loads++)
		compare_loads(repair, *loads, gone_count ? gone : NULL);
	blank_gone(repair, gone, gone_count);
	compare_lanes(repair);
	return joined;
}

/* Marks the LIDs for which a switch's entry is of the wrong kind. */
static void inspect_table(struct repair *repair, uint32_t u)
{
	const struct graph *graph = repair->graph;
	const struct vertex *vertex = &graph->vertex[u];
	const uint8_t *row = repair->rows[u];
	bool onward[NO_ROUTE + 1] = { false };

	memcpy(onward, repair->usable + vertex->base, vertex->ports + 1);
	for (uint32_t root = 0; root < graph->count; root++) {
		const struct target *target = graph->targets + graph->vertex[root].first_target;
		const struct target *end = graph->targets + graph->vertex[root].end_target;
		bool joined = graph->vertex[root].part == vertex->part;

		for (; target < end; target++) {
			uint8_t entry = row[target->lid];

			if (root == u ? entry != target->port :
			    joined    ? !onward[entry] :
					entry != NO_ROUTE)
				repair->state[target->lid] = LID_UNKNOWN;
		}
	}
}

void repair_find_suspects(struct repair *repair)
{
	memcpy(repair->usable, repair->graph->routable, repair->graph->fabric->port_count);
	if (repair->old && !compare_with_old(repair))
		return;
	for (uint32_t u = 0; u < repair->graph->count; u++)
		inspect_table(repair, u);
}
