#include "sm/route/routers/lanes.h"

#include <glib.h>

/* The switch with the most hosts, in the part with the most. */
static uint32_t first_seed(const struct graph *graph)
{
	g_autofree uint32_t *hosts = numbers_new(graph->count, 0);
	uint64_t most = 0;
	uint32_t seed = 0;

	for (uint32_t u = 0; u < graph->count; u++)
		hosts[graph->vertex[u].part] += graph->vertex[u].hosts;
	for (uint32_t u = 0; u < graph->count; u++) {
		const struct vertex *vertex = &graph->vertex[u];
		uint64_t key = (uint64_t)hosts[vertex->part] << 32 | vertex->hosts;

		if (key > most) {
			most = key;
			seed = u;
		}
	}
	return seed;
}

/* Switches with hosts that lie far apart. Returns how many there are, up to `lanes`. */
static unsigned choose_seeds(const struct graph *graph, unsigned lanes, uint32_t *seeds)
{
	g_autofree uint32_t *distance = numbers_new(graph->count, 0);
	g_autofree uint32_t *queue = numbers_new(graph->count, 0);
	unsigned count = 1;

	for (seeds[0] = first_seed(graph); count < lanes && graph->count; count++) {
		memset(distance, 0xff, graph->count * sizeof(*distance));
		memcpy(queue, seeds, count * sizeof(*seeds));
		uint32_t last = graph_flood(graph, queue, count, distance) - 1;

		while (last >= count && !graph->vertex[queue[last]].hosts)
			last--;
		if (last < count)
			break;
		seeds[count] = queue[last];
	}
	return count;
}

/* Grows a cluster around each seed, always the one with the fewest hosts, and gives it a lane. */
static void grow_clusters(const struct graph *graph, uint32_t *const *orders, struct routes *routes)
{
	uint32_t lanes = routes->lane_count, hosts[LANES_MAX] = { 0 }, at[LANES_MAX] = { 0 };
	g_autofree bool *dealt = g_new0(bool, graph->count + 1);

	for (uint32_t done = 0; done < graph->count; done++) {
		unsigned lane = 0;

		for (unsigned other = 1; other < lanes; other++)
			if (hosts[other] < hosts[lane])
				lane = other;
		while (dealt[orders[lane][at[lane]]])
			at[lane]++;
		const struct vertex *vertex = &graph->vertex[orders[lane][at[lane]]];

		dealt[orders[lane][at[lane]]] = true;
		hosts[lane] += vertex->hosts;
		for (uint32_t t = vertex->first_target; t < vertex->end_target; t++)
			routes->lane[graph->targets[t].lid] = lane;
	}
}

void lanes_deal(const struct graph *graph, unsigned most, struct routes *routes,
		uint32_t *orders[LANES_MAX])
{
	uint32_t seeds[LANES_MAX];

	routes->lane_count = choose_seeds(graph, most, seeds);
	for (unsigned lane = 0; lane < routes->lane_count; lane++)
		orders[lane] = graph_order_from(graph, seeds[lane]);
	grow_clusters(graph, orders, routes);
}

void lanes_copy(struct routes *routes, const struct routes *old)
{
	routes->lane_count = old->lane_count;
	memcpy(routes->lane, old->lane, MIN(routes->top, old->top) + 1);
}

/* The switch that lies farthest from those of other lanes. */
static uint32_t heart_of(const struct graph *graph, const struct routes *routes, unsigned lane)
{
	g_autofree uint32_t *distance = numbers_new(graph->count, UINT32_MAX);
	g_autofree uint32_t *queue = numbers_new(graph->count, 0);
	uint32_t count = 0;

	for (uint32_t u = 0; u < graph->count; u++) {
		const struct vertex *vertex = &graph->vertex[u];

		if (vertex->first_target == vertex->end_target ||
		    routes->lane[graph->targets[vertex->end_target - 1].lid] != lane)
			queue[count++] = u;
	}
	return count ? queue[graph_flood(graph, queue, count, distance) - 1] : first_seed(graph);
}

void lanes_keep(const struct graph *graph, const struct routes *old, struct routes *routes,
		uint32_t *orders[LANES_MAX])
{
	lanes_deal(graph, old->lane_count, routes, orders);
	unsigned dealt = routes->lane_count;
	bool same = dealt == old->lane_count;

	for (uint32_t t = 0; t < graph->target_count; t++)
		same &= routes->lane[graph->targets[t].lid] == old->lane[graph->targets[t].lid];
	lanes_copy(routes, old);
	for (unsigned lane = 0; !same && lane < routes->lane_count; lane++) {
		if (lane < dealt)
			g_free(orders[lane]);
		orders[lane] = graph_order_from(graph, heart_of(graph, routes, lane));
	}
}
