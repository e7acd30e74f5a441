/* Makes a graph out of the one before it, since other threads may still be reading that. */
#include <glib.h>

#include "sm/route/graph/graph.h"

/* Beyond these, searching for a way round each cut is slower than starting anew. */
enum { CUTS_MAX = 16 };

/* So many records are compared at once. */
enum { STRETCH = 64 };

struct follower {
	const struct graph *old;
	struct graph *graph;
	bool doubts_top;
};

/* The first index from `at` on where two arrays differ, or `count`. */
static uint32_t next_change(const void *a, const void *b, size_t size, uint32_t at, uint32_t count)
{
	for (uint32_t step = STRETCH; at < count;) {
		step = MIN(step, count - at);
		if (!memcmp((const char *)a + at * size, (const char *)b + at * size, step * size))
			at += step;
		else if (step > 1)
			step = (step + 7) / 8;
		else
			break;
	}
	return at;
}

static void touch_node(struct graph *graph, node_id node)
{
	if (graph->switch_of[node] != NO_SWITCH)
		graph->vertex[graph->switch_of[node]].is_unchanged = false;
}

static void touch_port(struct follower *follower, const struct fabric *fabric, port_id id)
{
	const struct port *port = &fabric->ports[id];

	touch_node(follower->graph, port->node);
	if (port->peer != NO_PORT)
		touch_node(follower->graph, fabric->ports[port->peer].node);
	follower->doubts_top |= port->lid && port->lid + (1U << port->lmc) > follower->old->top;
}

/* False unless the switches are the same. */
static bool compare_nodes(struct follower *follower)
{
	const struct fabric *old = follower->old->fabric, *fabric = follower->graph->fabric;

	for (node_id id = 0; (id = next_change(old->nodes, fabric->nodes, sizeof(struct node), id,
					       old->node_count)) < fabric->node_count;
	     id++) {
		const struct node *node = &fabric->nodes[id];
		const struct node *was = id < old->node_count ? &old->nodes[id] : NULL;
		bool was_switch = follower->graph->switch_of[id] != NO_SWITCH;

		if (was_switch != (node_is_switch(node) && !node->absent) ||
		    (was &&
		     (was->first_port != node->first_port || was->port_count != node->port_count ||
		      (was_switch && was->guid != node->guid))))
			return false;
		for (unsigned number = 1; !was_switch && number <= node->port_count; number++)
			touch_port(follower, fabric, node->first_port + number);
	}
	return true;
}

static bool routes_alike(const struct port *a, const struct port *b)
{
	return a->peer == b->peer && a->lid == b->lid && a->lmc == b->lmc &&
	       a->unrouted == b->unrouted && rate_mbps(a->rate) == rate_mbps(b->rate);
}

static void compare_ports(struct follower *follower)
{
	const struct fabric *old = follower->old->fabric, *fabric = follower->graph->fabric;

	for (port_id id = 0; (id = next_change(old->ports, fabric->ports, sizeof(struct port), id,
					       old->port_count)) < old->port_count;
	     id++) {
		if (routes_alike(&old->ports[id], &fabric->ports[id]))
			continue;
		touch_port(follower, old, id);
		touch_port(follower, fabric, id);
	}
}

/* An array by port, with zeroes for the new ones. */
static void *copy_by_port(const struct follower *follower, const void *array, size_t size)
{
	size_t kept = follower->old->fabric->port_count * size;
	size_t whole = (follower->graph->fabric->port_count + 1UL) * size;
	char *copy = memcpy(g_malloc(whole), array, kept);

	memset(copy + kept, 0, whole - kept);
	return copy;
}

static void copy_cables(struct follower *follower)
{
	const struct graph *old = follower->old;
	struct graph *graph = follower->graph;

	graph->from = copy_by_port(follower, old->from, sizeof(*old->from));
	graph->to = copy_by_port(follower, old->to, sizeof(*old->to));
	graph->reverse = copy_by_port(follower, old->reverse, sizeof(*old->reverse));
	graph->number = copy_by_port(follower, old->number, sizeof(*old->number));
	graph->far_number = copy_by_port(follower, old->far_number, sizeof(*old->far_number));
	graph->routable = copy_by_port(follower, old->routable, sizeof(*old->routable));
	graph->slowness = copy_by_port(follower, old->slowness, sizeof(*old->slowness));
	for (port_id id = old->fabric->port_count; id <= graph->fabric->port_count; id++) {
		graph->from[id] = graph->to[id] = graph->count;
		graph->reverse[id] = id;
	}
}

static bool are_joined(const struct graph *graph, uint32_t from, uint32_t to)
{
	g_autofree uint32_t *queue = numbers_new(graph->count, from);
	g_autofree bool *met = g_new0(bool, graph->count + 1);

	/* It is enough to meet a neighbour, which spares the widest ring of the search. */
	g_autofree bool *near = g_new0(bool, graph->count + 1);

	for_each_channel(graph, to, c)
		near[graph->to[c]] = true;
	met[from] = true;
	for (uint32_t head = 0, count = 1; head < count; head++) {
		if (near[queue[head]])
			return true;
		for_each_channel(graph, queue[head], c)
			if (!met[graph->to[c]])
				met[queue[count++] = graph->to[c]] = true;
	}
	return false;
}

static bool keeps_parts(const struct graph *old, const struct graph *graph)
{
	unsigned cuts = 0;

	for (uint32_t u = 0; u < graph->count; u++) {
		const struct vertex *vertex = &graph->vertex[u];

		for (port_id c = vertex->base;
		     !vertex->is_unchanged && c <= vertex->base + vertex->ports; c++) {
			bool is_cut = old->routable[c] && old->to[c] > u &&
				      !(graph->routable[c] && graph->to[c] == old->to[c]);

			if (graph->to[c] < graph->count &&
			    graph->vertex[graph->to[c]].part != vertex->part)
				return false;
			if (is_cut && (++cuts > CUTS_MAX || !are_joined(graph, u, old->to[c])))
				return false;
		}
	}
	return true;
}

/* False if the parts or the highest speed have changed. */
static bool follow_cables(struct follower *follower)
{
	struct graph *graph = follower->graph;
	uint32_t fastest = 1;

	copy_cables(follower);
	for (uint32_t u = 0; u < graph->count; u++) {
		if (!graph->vertex[u].is_unchanged) {
			for_each_channel(graph, u, c)
				graph->channel_count--;
			graph_add_channels(graph, u);
			graph_weigh_channels(graph, u);
		}
		fastest = MAX(fastest, graph->vertex[u].fastest);
	}
	return fastest == graph->fastest && keeps_parts(follower->old, graph);
}

static void follow_lids(struct follower *follower)
{
	const struct graph *old = follower->old;
	struct graph *graph = follower->graph;

	graph->top = follower->doubts_top ? fabric_top_lid(graph->fabric) : old->top;
	graph->targets = g_new(struct target, graph->top + 1);
	graph->target_of = g_new0(const struct target *, graph->top + 1);
	for (uint32_t u = 0; u < graph->count; u++) {
		struct vertex *vertex = &graph->vertex[u];
		const struct target *target = old->targets + vertex->first_target,
				    *end = old->targets + vertex->end_target;

		/* If a port has taken one of its LIDs, a fresh look settles who has it. */
		for (const struct target *at = target; at < end && vertex->is_unchanged; at++)
			vertex->is_unchanged = !graph->target_of[at->lid];
		if (!vertex->is_unchanged) {
			graph_add_targets(graph, u);
			continue;
		}
		uint32_t t = vertex->first_target = graph->target_count;

		for (; target < end; target++, t++) {
			graph->targets[t] = *target;
			graph->target_of[target->lid] = &graph->targets[t];
		}
		vertex->end_target = graph->target_count = t;
		graph->aggregators += vertex->aggregators;
	}
}

static struct graph *copy_switches(const struct graph *old, const struct fabric *fabric)
{
	struct graph *graph = g_new(struct graph, 1);

	*graph = (struct graph){
		.fabric = fabric,
		.count = old->count,
		.vertex = g_memdup2(old->vertex, (old->count + 1) * sizeof(*old->vertex)),
		.switch_of = numbers_new(fabric->node_count, NO_SWITCH),
		.channel_count = old->channel_count,
		.fastest = old->fastest,
		.radix = old->radix,
		.follows = true,
	};
	for (uint32_t u = 0; u < graph->count; u++) {
		graph->switch_of[graph->vertex[u].node] = u;
		graph->vertex[u].is_unchanged = true;
	}
	return graph;
}

struct graph *graph_after(const struct graph *old, const struct fabric *fabric)
{
	if (old->has_bridges || fabric->node_count < old->fabric->node_count ||
	    fabric->port_count < old->fabric->port_count)
		return graph_new(fabric);
	struct follower follower = { old, copy_switches(old, fabric), false };

	if (compare_nodes(&follower)) {
		compare_ports(&follower);
		if (follow_cables(&follower)) {
			follow_lids(&follower);
			return follower.graph;
		}
	}
	graph_free(follower.graph);
	return graph_new(fabric);
}
