#include "sm/route/adaptive/standing.h"

#include <glib.h>

/* What one switch does with one class. With a group, its static ports count as choices too. */
struct station {
	struct port_set exits;
	bool has_group, is_fed, is_fed_by_choice;
};

struct reader {
	const struct standing *standing;
	const uint8_t **rows, **other_rows;
	struct station *stations;
	struct port_set *turns;
	bool adds; /* to `turns`, or else it only looks them up */
};

/* False if no switch has a group for the class. */
static bool find_stations(struct reader *reader, unsigned class_id)
{
	const struct standing *standing = reader->standing;
	const struct graph *graph = standing->graph;
	lid_t lid = class_first_lid(standing->classes, class_id);
	bool any = false;

	for (uint32_t u = 0; lid && u < graph->count; u++) {
		node_id node = graph->vertex[u].node;
		unsigned group = routes_group_of(standing->routes, node, lid);
		struct port_set exits = routes_group(standing->routes, node, group);
		struct port_set ports =
			class_static_ports(standing->classes, class_id, reader->rows[u]);

		port_set_join(&exits, &ports);
		if (reader->other_rows) {
			ports = class_static_ports(standing->classes, class_id,
						   reader->other_rows[u]);
			port_set_join(&exits, &ports);
		}
		reader->stations[u] = (struct station){ exits, .has_group = group };
		any |= group != NO_GROUP;
	}
	return any;
}

static void find_fed(struct reader *reader)
{
	const struct graph *graph = reader->standing->graph;

	for (uint32_t u = 0; u < graph->count; u++) {
		for_each_port_in(&reader->stations[u].exits, port) {
			port_id c = graph_channel(graph, u, port);

			if (c == NO_CHANNEL)
				continue;
			reader->stations[graph->to[c]].is_fed = true;
			reader->stations[graph->to[c]].is_fed_by_choice |=
				reader->stations[u].has_group;
		}
	}
}

/* False if it only looks turns up, and one is missing. */
static bool read_class(struct reader *reader, unsigned class_id)
{
	const struct graph *graph = reader->standing->graph;
	const struct lanes *lanes = reader->standing->routes->lanes;

	if (!find_stations(reader, class_id))
		return true;
	if (lanes)
		find_fed(reader);
	for (uint32_t u = 0; u < graph->count; u++) {
		const struct station *at = &reader->stations[u];

		for_each_port_in(&at->exits, port) {
			port_id c = graph_channel(graph, u, port);

			if (c == NO_CHANNEL || (lanes_split(lanes, c) && !at->is_fed))
				continue;
			const struct station *next = &reader->stations[graph->to[c]];

			if (!at->has_group && !next->has_group &&
			    !(lanes_split(lanes, c) && at->is_fed_by_choice))
				continue;
			if (reader->adds)
				port_set_join(&reader->turns[c], &next->exits);
			else if (!port_set_covers(&reader->turns[c], &next->exits))
				return false;
		}
	}
	return true;
}

static void hold(struct obstacle *obstacle, struct ranks *ranks)
{
	struct standing *standing = (struct standing *)obstacle;
	const struct graph *graph = standing->graph;

	if (!standing->turns) {
		g_autofree const uint8_t **rows = graph_rows(graph, standing->routes);
		g_autofree struct station *stations = g_new(struct station, graph->count + 1);

		standing->turns = g_new0(struct port_set, graph->fabric->port_count + 1);
		struct reader reader = { standing, rows, NULL, stations, standing->turns, true };

		for (unsigned class_id = 1; class_id < standing->classes->count; class_id++)
			read_class(&reader, class_id);
	}
	for (port_id c = 0; c < graph->fabric->port_count; c++)
		for_each_port_in(&standing->turns[c], port)
			ranks_take(ranks, c, graph_channel(graph, graph->to[c], port));
}

struct standing standing_new(const struct graph *graph, const struct classes *classes,
			     const struct routes *routes)
{
	return (struct standing){ { .hold = hold }, graph, classes, shared_hold(routes), NULL };
}

void standing_destroy(struct standing *standing)
{
	shared_release(standing->routes);
	g_free(standing->turns);
}

static struct port_set *list_fitting(const struct ranks *ranks)
{
	const struct graph *graph = ranks->graph;
	struct port_set *turns = g_new(struct port_set, graph->fabric->port_count + 1);

	memset(turns, 0xff, graph->fabric->port_count * sizeof(*turns));
	for (port_id a = 0; a < graph->fabric->port_count; a++) {
		if (graph->to[a] == graph->count)
			continue;
		const struct vertex *middle = &graph->vertex[graph->to[a]];

		for (port_id b = middle->first; b < middle->end; b++)
			if (graph->to[b] < graph->count && !ranks_fit(ranks, a, b))
				port_set_remove(&turns[a], graph->number[b]);
	}
	return turns;
}

bool standing_fits(const struct standing *standing, const struct ranks *ranks,
		   const struct routes *goal, bool *may_move)
{
	const struct graph *graph = standing->graph;
	g_autofree const uint8_t **rows = graph_rows(graph, standing->routes);
	g_autofree const uint8_t **goal_rows = graph_rows(graph, goal);
	g_autofree struct station *stations = g_new(struct station, graph->count + 1);
	g_autofree struct port_set *fitting = list_fitting(ranks);
	struct reader reader = { standing, rows, NULL, stations, fitting, false };

	for (unsigned class_id = 1; class_id < standing->classes->count; class_id++) {
		reader.other_rows = goal_rows;
		may_move[class_id] = may_move[class_id] && read_class(&reader, class_id);
		reader.other_rows = NULL;
		if (!may_move[class_id] && !read_class(&reader, class_id))
			return false;
	}
	return true;
}
