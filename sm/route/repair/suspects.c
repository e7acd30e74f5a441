/* Finds the LIDs whose entries a repair has to look at. */
#include <glib.h>

#include "sm/route/repair/repair.h"

static void wound(struct repair *repair, uint32_t u, uint8_t port)
{
	const uint8_t *row = repair->rows[u], *end = row + repair->start->top + 1;

	for (const uint8_t *at = row; (at = memchr(at, port, end - at)); at++)
		repair->state[at - row] = LID_WOUNDED;
	if (!repair->wounded_count || repair->wounded[repair->wounded_count - 1] != u)
		repair->wounded[repair->wounded_count++] = u;
}

/* Finds the entries on cables that are gone. True if some switch has new LIDs to reach. */
static bool compare_cables(struct repair *repair, const uint32_t *earlier)
{
	const struct graph *graph = repair->graph, *old = repair->old->graph;
	bool joined = false;

	for (uint32_t u = 0; u < graph->count; u++) {
		const struct vertex *vertex = &graph->vertex[u];
		uint32_t was = earlier[u];

		joined |= was == NO_SWITCH;
		for (port_id c = vertex->base;
		     was != NO_SWITCH && c <= vertex->base + vertex->ports; c++) {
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

/* A new LID takes the lane of its switch, or of a neighbour if the switch is new as well. */
static uint8_t lane_near(const struct repair *repair, uint32_t u)
{
	const struct graph *graph = repair->graph, *old = repair->old->graph;
	uint32_t known = counterpart(graph, u, old);

	for_each_channel(graph, u, c)
		if (known == NO_SWITCH)
			known = counterpart(graph, graph->to[c], old);
	if (known == NO_SWITCH || old->vertex[known].first_target == old->vertex[known].end_target)
		return 0;
	return repair->old->routes->lane[old->targets[old->vertex[known].first_target].lid];
}

static void compare_lids(struct repair *repair, const uint32_t *earlier)
{
	const struct graph *graph = repair->graph, *old = repair->old->graph;

	for (lid_t lid = 1; lid <= repair->start->top; lid++) {
		const struct target *now = graph_target(graph, lid), *was = graph_target(old, lid);

		if (now && !was)
			repair->candidate->routes->lane[lid] = lane_near(repair, now->root);
		if (now && was ? now->port != was->port || earlier[now->root] != was->root :
				 now != was)
			repair->state[lid] = LID_UNKNOWN;
	}
}

/* Brings the loads of the old paths in line with the hosts that now send along them. */
static void compare_senders(struct repair *repair)
{
	const struct graph *old = repair->old->graph;
	g_autofree int32_t *change = g_new(int32_t, old->count + 1);
	bool any = false;

	for (uint32_t u = 0; u < old->count; u++) {
		uint32_t now = counterpart(old, u, repair->graph);

		change[u] = (now == NO_SWITCH ? 0 : repair->graph->vertex[now].hosts) -
			    old->vertex[u].hosts;
		any |= change[u] != 0;
	}
	if (any)
		loads_measure(repair->candidate->loads, old, repair->old->routes, change, 1);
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
	bool all = true;

	if (repair->old) {
		g_autofree uint32_t *earlier = numbers_new(repair->graph->count, 0);

		for (uint32_t u = 0; u < repair->graph->count; u++)
			earlier[u] = counterpart(repair->graph, u, repair->old->graph);
		repair->old_rows = graph_rows(repair->old->graph, repair->old->routes);
		all = compare_cables(repair, earlier);
		compare_lids(repair, earlier);
		compare_senders(repair);
	} else {
		memcpy(repair->usable, repair->graph->routable, repair->graph->fabric->port_count);
	}
	for (uint32_t u = 0; all && u < repair->graph->count; u++)
		inspect_table(repair, u);
}
