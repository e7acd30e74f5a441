/* Carries ranks over to a fabric that has changed. */
#include <glib.h>
#include <stdlib.h>

#include "sm/route/graph/ranks.h"

/* Between the ranks of newcomers. It is small, so that no number of arrivals uses ranks up. */
#define NEWCOMER_GAP (1ULL << 24)

/* A switch that was away finds its ranks again, unless the others have been reordered. */
static bool is_newcomer(const struct ranks *ranks, const struct graph *old, uint32_t u)
{
	const struct graph *graph = ranks->graph;
	const struct vertex *vertex = &graph->vertex[u];
	bool is_ranked = !ranks->is_reordered;

	if (vertex->node < old->fabric->node_count && old->switch_of[vertex->node] != NO_SWITCH)
		return false;
	for_each_channel(graph, u, c)
		is_ranked &= ranks->rank[c] != 0;
	return !is_ranked;
}

static int by_key(const void *a, const void *b, void *keys)
{
	uint32_t u = *(const uint32_t *)a, v = *(const uint32_t *)b, *key = keys;

	return key[u] != key[v] ? (key[u] < key[v] ? -1 : 1) : (u > v) - (u < v);
}

/*
 * By switch: 0, or a newcomer's place from 1 on. Each comes after a neighbour, and after those as
 * near that have no hosts, since traffic can cross only the earlier ones. NULL if there is none.
 */
static uint32_t *place_newcomers(const struct ranks *ranks, const struct graph *old)
{
	const struct graph *graph = ranks->graph;
	g_autofree uint32_t *queue = numbers_new(graph->count, 0);
	g_autofree uint32_t *key = numbers_new(graph->count, UINT32_MAX);
	uint32_t known = 0;

	for (uint32_t u = 0; u < graph->count; u++)
		if (!is_newcomer(ranks, old, u))
			queue[known++] = u;
	if (known == graph->count)
		return NULL;
	uint32_t count = graph_flood(graph, queue, known, key),
		 *place = numbers_new(graph->count, 0);

	for (uint32_t u = 0; u < graph->count; u++) {
		if (key[u] == UINT32_MAX) {
			queue[count] = u;
			count += graph_flood(graph, queue + count, 1, key);
		}
	}
	for (uint32_t u = 0; u < graph->count; u++)
		key[u] = 2 * key[u] + (graph->vertex[u].hosts > 0);
	qsort_r(queue + known, count - known, sizeof(*queue), by_key, key);
	for (uint32_t i = known; i < count; i++)
		place[queue[i]] = i + 1 - known;
	return place;
}

/* They come last in the up/down order, so they reach all and are reached by all. */
static void rank_newcomers(const struct graph *graph, const uint32_t *place, uint64_t *rank)
{
	uint64_t room = (graph->count + 1) * NEWCOMER_GAP, top = room;

	for (port_id c = 0; c < graph->fabric->port_count; c++) {
		if (rank[c] == RANK_LOWEST || rank[c] == RANK_HIGHEST)
			continue;
		rank[c] += room;
		top = MAX(top, rank[c]);
	}
	for (port_id c = 0; c < graph->fabric->port_count; c++) {
		if (graph->to[c] == graph->count)
			continue;
		uint32_t tail = place[graph->from[c]], head = place[graph->to[c]];

		if (head < tail)
			rank[c] = room - tail * NEWCOMER_GAP;
		else if (head)
			rank[c] = top + (tail + 1) * NEWCOMER_GAP;
	}
}

/* A cable that is new between switches that are not can only be a path's last. */
static void rank_new_cables(struct ranks *ranks, const struct graph *old)
{
	const struct graph *graph = ranks->graph;

	for (const struct vertex *vertex = graph->vertex; vertex < graph->vertex + graph->count;
	     vertex++) {
		for (port_id c = vertex->first; !vertex->is_unchanged && c < vertex->end; c++) {
			if (ranks->rank[c] || graph->to[c] == graph->count ||
			    (c < old->fabric->port_count && old->to[c] < old->count))
				continue;
			if (!shared_is_sole(ranks->store))
				ranks_own(ranks, graph->fabric->port_count);
			ranks->rank[c] = RANK_HIGHEST;
		}
	}
}

struct ranks *ranks_inherit(const struct graph *graph, const struct ranks *old)
{
	struct ranks *ranks = ranks_share(graph, old);
	uint32_t ports = graph->fabric->port_count,
		 kept = MIN(ports, old->graph->fabric->port_count);

	if (!graph->follows || kept < ports)
		ranks_own(ranks, kept);
	g_autofree uint32_t *place = graph->follows ? NULL : place_newcomers(ranks, old->graph);

	if (place)
		rank_newcomers(graph, place, ranks->rank);
	rank_new_cables(ranks, old->graph);
	/* A step of a rebalance outlasts hosts that come and go, but no new switch. */
	if (old->ahead && !place) {
		ranks->ahead = g_new0(uint64_t, ports + 1);
		memcpy(ranks->ahead, old->ahead, kept * sizeof(*old->ahead));
	}
	return ranks;
}
