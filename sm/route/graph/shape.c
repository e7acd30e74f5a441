#include "sm/route/graph/shape.h"

#include <glib.h>

#include "ib/base/parallel.h"
#include "sm/route/graph/dimensions.h"

static void destroy(void *object)
{
	struct shape *shape = object;

	levels_free(shape->levels);
	g_free(shape->dimension);
	g_free(shape->outline.host_order);
	graph_free(shape->graph);
	shared_release(shape->fabric);
	pthread_mutex_destroy(&shape->lock);
	g_free(shape);
}

static void list_hosts_on(struct shape *shape, const struct vertex *vertex, bool aggregation)
{
	const struct fabric *fabric = shape->fabric;

	for (uint32_t t = vertex->first_target; t < vertex->end_target; t++) {
		const struct target *target = &shape->graph->targets[t];
		port_id host = fabric->ports[vertex->base + target->port].peer;

		if (target->port && !target->offset && target->is_host != aggregation)
			shape->outline.host_order[shape->outline.host_count++] = host;
	}
}

/* Aggregation nodes come after those that run jobs, and hosts cabled to no switch last. */
static void list_hosts(struct shape *shape)
{
	const struct graph *graph = shape->graph;
	const struct fabric *fabric = shape->fabric;
	g_autofree uint32_t *near_first = shape->levels ? NULL : graph_order_from(graph, 0);
	const uint32_t *order = shape->levels ? shape->levels->order : near_first;

	shape->outline.host_order = g_new(port_id, fabric->port_count + 1);
	for (unsigned aggregation = 0; aggregation < 2; aggregation++)
		for (uint32_t i = 0; i < graph->count; i++)
			list_hosts_on(shape, &graph->vertex[order[i]], aggregation);
	for (port_id id = 0; id < fabric->port_count; id++) {
		const struct port *port = &fabric->ports[id];

		if (graph->from[id] == graph->count && port->lid && port->peer != NO_PORT &&
		    graph->from[port->peer] == graph->count)
			shape->outline.host_order[shape->outline.host_count++] = id;
	}
}

static void describe(const struct shape *shape, char *text, size_t size)
{
	const struct graph *graph = shape->graph;
	unsigned parts = graph_count_parts(graph);
	int length;

	if (graph->count == parts)
		length = g_snprintf(text, size, parts ? "single switch" : "no switches");
	else if (shape->levels)
		length = g_snprintf(text, size, "%u-level fat tree", shape->levels->count);
	else if (shape->dimension)
		length = g_snprintf(text, size, "%u-dimensional grid (torus, mesh or HyperX)",
				    shape->dimension_count);
	else
		length = g_snprintf(text, size, "general graph");
	if (parts > 1)
		g_snprintf(text + length, size - length, ", in %u unconnected parts", parts);
}

static struct shape *shape_of(struct graph *graph, unsigned threads)
{
	struct shape *shape = g_new0(struct shape, 1);

	shared_init(shape, destroy);
	pthread_mutex_init(&shape->lock, NULL);
	shape->fabric = shared_hold(graph->fabric);
	shape->threads = parallel_threads(threads);
	shape->graph = graph;
	return shape;
}

struct shape *shape_new(const struct fabric *fabric, unsigned threads)
{
	return shape_of(graph_new(fabric), threads);
}

struct shape *shape_after(const struct shape *old, const struct fabric *fabric)
{
	return shape_of(graph_after(old->graph, fabric), old->threads);
}

static void complete(struct shape *shape)
{
	shape->levels = levels_find(shape->graph);
	if (!shape->levels)
		shape->dimension = dimensions_find(shape->graph, &shape->dimension_count);
	shape->limits = shape->levels ? load_limits(shape->graph, shape->levels->pod,
						    shape->levels->count, shape->threads) :
					load_limits(shape->graph, NULL, 0, shape->threads);
	shape->outline.load_bound = shape->limits.bound;
	list_hosts(shape);
	describe(shape, shape->outline.shape, sizeof(shape->outline.shape));
	shape->is_complete = true;
}

const struct shape *shape_complete(const struct shape *shape)
{
	struct shape *own = (struct shape *)shape;

	pthread_mutex_lock(&own->lock);
	if (!own->is_complete)
		complete(own);
	pthread_mutex_unlock(&own->lock);
	return shape;
}
