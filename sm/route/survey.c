#include "sm/route/survey.h"

#include <glib.h>

#include "ib/base/parallel.h"
#include "sm/route/dimensions.h"

static void destroy(void *object)
{
	struct survey *survey = object;

	levels_free(survey->levels);
	g_free(survey->dimension);
	g_free(survey->outline.host_order);
	graph_free(survey->graph);
	shared_release(survey->fabric);
	pthread_mutex_destroy(&survey->lock);
	g_free(survey);
}

static void list_hosts_on(struct survey *survey, const struct vertex *vertex, bool aggregation)
{
	const struct fabric *fabric = survey->fabric;

	for (uint32_t t = vertex->first_target; t < vertex->end_target; t++) {
		const struct target *target = &survey->graph->targets[t];
		port_id host = fabric->ports[vertex->base + target->port].peer;

		if (target->port && !target->offset &&
		    (vertex->workers < vertex->hosts &&
		     node_is_aggregation(node_of(fabric, host))) == aggregation)
			survey->outline.host_order[survey->outline.host_count++] = host;
	}
}

/* Aggregation nodes come after those that run jobs, and hosts cabled to no switch last. */
static void list_hosts(struct survey *survey)
{
	const struct graph *graph = survey->graph;
	const struct fabric *fabric = survey->fabric;
	g_autofree uint32_t *near_first = survey->levels ? NULL : graph_order_from(graph, 0);
	const uint32_t *order = survey->levels ? survey->levels->order : near_first;

	survey->outline.host_order = g_new(port_id, fabric->port_count + 1);
	for (unsigned aggregation = 0; aggregation < 2; aggregation++)
		for (uint32_t i = 0; i < graph->count; i++)
			list_hosts_on(survey, &graph->vertex[order[i]], aggregation);
	for (port_id id = 0; id < fabric->port_count; id++) {
		const struct port *port = &fabric->ports[id];

		if (graph->from[id] == graph->count && port->lid && port->peer != NO_PORT &&
		    graph->from[port->peer] == graph->count)
			survey->outline.host_order[survey->outline.host_count++] = id;
	}
}

static void describe(const struct survey *survey, char *text, size_t size)
{
	const struct graph *graph = survey->graph;
	unsigned parts = graph_count_parts(graph);
	int length;

	if (graph->count == parts)
		length = g_snprintf(text, size, parts ? "single switch" : "no switches");
	else if (survey->levels)
		length = g_snprintf(text, size, "%u-level fat tree", survey->levels->count);
	else if (survey->dimension)
		length = g_snprintf(text, size, "%u-dimensional grid (torus, mesh or HyperX)",
				    survey->dimension_count);
	else
		length = g_snprintf(text, size, "general graph");
	if (parts > 1)
		g_snprintf(text + length, size - length, ", in %u unconnected parts", parts);
}

struct survey *survey_new(const struct fabric *fabric, unsigned threads)
{
	struct survey *survey = g_new0(struct survey, 1);

	shared_init(survey, destroy);
	pthread_mutex_init(&survey->lock, NULL);
	survey->fabric = shared_hold(fabric);
	survey->threads = parallel_threads(threads);
	survey->graph = graph_new(fabric);
	return survey;
}

static void complete(struct survey *survey)
{
	graph_count_workers(survey->graph);
	survey->levels = levels_find(survey->graph);
	if (!survey->levels)
		survey->dimension = dimensions_find(survey->graph, &survey->dimension_count);
	survey->limits = survey->levels ? load_limits(survey->graph, survey->levels->pod,
						      survey->levels->count, survey->threads) :
					  load_limits(survey->graph, NULL, 0, survey->threads);
	survey->outline.load_bound = survey->limits.bound;
	list_hosts(survey);
	describe(survey, survey->outline.shape, sizeof(survey->outline.shape));
	survey->is_complete = true;
}

const struct survey *survey_complete(const struct survey *survey)
{
	struct survey *own = (struct survey *)survey;

	pthread_mutex_lock(&own->lock);
	if (!own->is_complete)
		complete(own);
	pthread_mutex_unlock(&own->lock);
	return survey;
}
