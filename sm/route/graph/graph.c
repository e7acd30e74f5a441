#include "sm/route/graph/graph.h"

#include <glib.h>
#include <stdlib.h>

uint32_t *numbers_new(uint32_t count, uint32_t value)
{
	uint32_t *numbers = g_new(uint32_t, count + 1);

	for (uint32_t i = 0; i <= count; i++)
		numbers[i] = value;
	return numbers;
}

static int by_guid(const void *a, const void *b, void *nodes)
{
	uint64_t x = ((struct node *)nodes)[((const struct vertex *)a)->node].guid;
	uint64_t y = ((struct node *)nodes)[((const struct vertex *)b)->node].guid;

	return (x > y) - (x < y);
}

static void add_switches(struct graph *graph)
{
	const struct fabric *fabric = graph->fabric;

	graph->vertex = g_new(struct vertex, fabric->node_count + 1);
	graph->switch_of = numbers_new(fabric->node_count, NO_SWITCH);
	for (node_id id = 0; id < fabric->node_count; id++) {
		const struct node *node = &fabric->nodes[id];

		if (!node_is_switch(node) || node->absent)
			continue;
		graph->vertex[graph->count++] = (struct vertex){ .node = id,
								 .base = node->first_port,
								 .ports = node->port_count };
		graph->radix = MAX(graph->radix, node->port_count);
	}
	qsort_r(graph->vertex, graph->count, sizeof(struct vertex), by_guid, fabric->nodes);
	for (uint32_t u = 0; u < graph->count; u++)
		graph->switch_of[graph->vertex[u].node] = u;
}

/* A copy of the graph lets the compiler keep its pointers in registers. */
static void add_channels(const struct graph graph, uint32_t u)
{
	const struct port *ports = graph.fabric->ports;
	struct vertex vertex = graph.vertex[u];

	vertex.first = vertex.end = vertex.fastest = vertex.has_unrouted = vertex.has_loopback = 0;
	for (port_id c = vertex.base, last = vertex.base + vertex.ports; c <= last; c++) {
		const struct port *peer = ports[c].peer == NO_PORT ? NULL : &ports[ports[c].peer];
		uint32_t v = peer ? graph.switch_of[peer->node] : NO_SWITCH;
		bool is_channel = v != NO_SWITCH && v != u;
		uint32_t speed = is_channel ? rate_mbps(ports[c].rate) : 0;

		graph.from[c] = u;
		graph.number[c] = c - vertex.base;
		graph.to[c] = is_channel ? v : graph.count;
		graph.reverse[c] = is_channel ? ports[c].peer : c;
		graph.far_number[c] = is_channel ? peer->number : 0;
		graph.routable[c] = is_channel && !ports[c].unrouted && !peer->unrouted;
		graph.slowness[c] = (float)speed;
		vertex.has_loopback |= v == u;
		if (!is_channel)
			continue;
		vertex.has_unrouted |= !graph.routable[c];
		vertex.fastest = MAX(vertex.fastest, speed);
		vertex.first = vertex.end ? vertex.first : c;
		vertex.end = c + 1;
	}
	graph.vertex[u] = vertex;
}

void graph_add_channels(struct graph *graph, uint32_t u)
{
	add_channels(*graph, u);
}

static void find_parts(struct graph *graph)
{
	g_autofree uint32_t *sets = union_find_new(graph->count + 1);

	for (uint32_t u = 0; u < graph->count; u++)
		for_each_channel(graph, u, c)
			if (graph->to[c] < u)
				union_find_join(sets, u, graph->to[c]);
	for (uint32_t u = 0; u < graph->count; u++)
		for (port_id c = graph->vertex[u].first; c < graph->vertex[u].end; c++)
			if (!graph->routable[c] && graph->to[c] < graph->count &&
			    union_find_join(sets, u, graph->to[c]))
				graph->routable[c] = graph->routable[graph->reverse[c]] =
					graph->has_bridges = true;
	for (uint32_t u = 0; u < graph->count; u++)
		graph->vertex[u].part = union_find_root(sets, u);
}

void graph_weigh_channels(struct graph *graph, uint32_t u)
{
	const struct vertex *vertex = &graph->vertex[u];
	float *slowness = graph->slowness, fastest = (float)graph->fastest;

	for (port_id c = vertex->base; c <= vertex->base + vertex->ports; c++) {
		graph->channel_count += graph->routable[c];
		slowness[c] = slowness[c] != 0 ? fastest / slowness[c] : 1;
	}
}

/* The end port that is reached by this port of a switch, if it has LIDs. */
static const struct port *end_behind(const struct graph *graph, port_id port)
{
	const struct fabric *fabric = graph->fabric;
	port_id end = fabric->ports[port].number ? fabric->ports[port].peer : port;

	if (end == NO_PORT ||
	    (end != port && graph->switch_of[fabric->ports[end].node] != NO_SWITCH))
		return NULL;
	return fabric->ports[end].lid ? &fabric->ports[end] : NULL;
}

/* Returns how many LIDs it added. */
static unsigned add_port(struct graph *graph, uint32_t u, uint8_t number, bool is_host)
{
	const struct port *end = end_behind(graph, graph->vertex[u].base + number);
	unsigned offset = 0;

	for (; end && offset < 1U << end->lmc; offset++) {
		lid_t lid = end->lid + offset;

		/* Of two ports with one LID only one is reached: the verifier says so. */
		if (lid > graph->top || graph->target_of[lid])
			break;
		graph->target_of[lid] = &graph->targets[graph->target_count];
		graph->targets[graph->target_count++] =
			(struct target){ lid, u, number, offset, is_host };
	}
	return offset;
}

void graph_add_targets(struct graph *graph, uint32_t u)
{
	struct vertex *vertex = &graph->vertex[u];
	uint8_t hosts[PORT_NUMBER_MAX];

	vertex->first_target = graph->target_count;
	vertex->hosts = vertex->host_lids = vertex->aggregators = 0;
	add_port(graph, u, 0, false);
	for (unsigned number = 1; number <= vertex->ports; number++) {
		const struct port *end = end_behind(graph, vertex->base + number);

		if (end && node_is_aggregation(&graph->fabric->nodes[end->node])) {
			add_port(graph, u, number, false);
			vertex->aggregators++;
		} else if (end) {
			hosts[vertex->hosts++] = number;
		}
	}
	for (unsigned i = 0; i < vertex->hosts; i++)
		vertex->host_lids += add_port(graph, u, hosts[i], true);
	vertex->end_target = graph->target_count;
	graph->aggregators += vertex->aggregators;
}

static void index_cables(struct graph *graph)
{
	uint32_t ports = graph->fabric->port_count + 1;

	graph->fastest = 1;
	graph->from = numbers_new(ports, graph->count);
	graph->to = numbers_new(ports, graph->count);
	graph->reverse = numbers_in_order(ports);
	graph->number = g_new0(uint8_t, ports);
	graph->far_number = g_new0(uint8_t, ports);
	graph->routable = g_new0(bool, ports);
	graph->slowness = g_new0(float, ports);
	for (uint32_t u = 0; u < graph->count; u++) {
		if (u + 1 < graph->count)
			fabric_prefetch_peers(graph->fabric, graph->vertex[u + 1].node);
		add_channels(*graph, u);
		graph->fastest = MAX(graph->fastest, graph->vertex[u].fastest);
	}
	find_parts(graph);
	for (uint32_t u = 0; u < graph->count; u++)
		graph_weigh_channels(graph, u);
}

static void index_lids(struct graph *graph)
{
	graph->top = fabric_top_lid(graph->fabric);
	graph->targets = g_new(struct target, graph->top + 1);
	graph->target_of = g_new0(const struct target *, graph->top + 1);
	for (uint32_t u = 0; u < graph->count; u++)
		graph_add_targets(graph, u);
}

struct graph *graph_new(const struct fabric *fabric)
{
	struct graph *graph = g_new0(struct graph, 1);

	graph->fabric = fabric;
	add_switches(graph);
	index_lids(graph);
	index_cables(graph);
	return graph;
}

void graph_free(struct graph *graph)
{
	g_free(graph->vertex);
	g_free(graph->switch_of);
	g_free(graph->from);
	g_free(graph->to);
	g_free(graph->reverse);
	g_free(graph->number);
	g_free(graph->far_number);
	g_free(graph->routable);
	g_free(graph->slowness);
	g_free(graph->targets);
	g_free(graph->target_of);
	g_free(graph);
}

uint32_t graph_count_parts(const struct graph *graph)
{
	uint32_t parts = 0;

	for (uint32_t u = 0; u < graph->count; u++)
		parts += graph->vertex[u].part == u;
	return parts;
}

uint32_t graph_flood(const struct graph *graph, uint32_t *queue, uint32_t count, uint32_t *distance)
{
	for (uint32_t i = 0; i < count; i++)
		distance[queue[i]] = 0;
	for (uint32_t head = 0; head < count; head++) {
		uint32_t u = queue[head];

		for_each_channel(graph, u, c) {
			if (distance[graph->to[c]] != UINT32_MAX)
				continue;
			distance[graph->to[c]] = distance[u] + 1;
			queue[count++] = graph->to[c];
		}
	}
	return count;
}

uint32_t *graph_order_from(const struct graph *graph, uint32_t seed)
{
	g_autofree uint32_t *distance = numbers_new(graph->count, UINT32_MAX);
	uint32_t *order = numbers_new(graph->count, seed);
	uint32_t placed = graph->count ? graph_flood(graph, order, 1, distance) : 0;

	for (uint32_t u = 0; u < graph->count; u++) {
		if (distance[u] != UINT32_MAX)
			continue;
		order[placed] = u;
		placed += graph_flood(graph, order + placed, 1, distance);
	}
	return order;
}

uint32_t *graph_positions(const struct graph *graph, const uint32_t *order)
{
	uint32_t *position = numbers_new(graph->count, 0);

	for (uint32_t i = 0; i < graph->count; i++)
		position[order[i]] = i;
	return position;
}

const uint8_t **graph_rows(const struct graph *graph, const struct routes *routes)
{
	size_t size = routes->top + LFT_BLOCK;
	const uint8_t **rows = g_malloc(graph->count * sizeof(*rows) + size);
	const uint8_t *empty = memset(rows + graph->count, NO_ROUTE, size);

	for (uint32_t u = 0; u < graph->count; u++) {
		const struct lft *lft = routes->lft[graph->vertex[u].node];

		rows[u] = lft ? lft->port : empty;
	}
	return rows;
}

bool entry_delivers(const struct graph *graph, const uint8_t **rows, uint32_t u, lid_t lid)
{
	const struct target *target = graph_target(graph, lid);

	for (uint32_t hops = 0; target && hops < graph->count; hops++) {
		port_id c = graph_channel(graph, u, rows[u][lid]);

		if (c == NO_CHANNEL)
			return u == target->root && rows[u][lid] == target->port;
		u = graph->to[c];
	}
	return false;
}
