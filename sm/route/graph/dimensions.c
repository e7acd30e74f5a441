#include "sm/route/graph/dimensions.h"

#include <glib.h>

/* A damaged grid leaves some cables in no square, but not one in five. */
enum { LOOSE_ONE_IN = 5, CLASSES_MAX = 8192, NO_CLASS = UINT32_MAX };

/* The first two ways from the switch in hand to one that is two hops off. */
struct detour {
	uint32_t from, count;
	port_id first[2], second[2];
};

struct grid {
	const struct graph *graph;
	port_id *cable; /* by channel: one that stands for all between the same two switches */
	uint32_t *sets; /* of channels that run side by side */
	uint32_t *class; /* by channel */
	uint32_t class_count;
	bool *cornered; /* by channel */
	bool *crosses; /* by pair of classes */
	struct detour *detours;
	uint32_t *neighbour_of;
};

static bool are_adjacent(const struct graph *graph, uint32_t u, uint32_t v)
{
	for_each_channel(graph, u, c)
		if (graph->to[c] == v)
			return true;
	return false;
}

static void join_parallel_cables(struct grid *grid)
{
	const struct graph *graph = grid->graph;
	g_autofree port_id *first_to = numbers_new(graph->count, NO_CHANNEL);

	for (uint32_t u = 0; u < graph->count; u++) {
		for_each_channel(graph, u, c) {
			port_id *first = &first_to[graph->to[c]];

			if (*first == NO_CHANNEL || graph->from[*first] != u)
				*first = c;
			grid->cable[c] = *first;
			union_find_join(grid->sets, c, *first);
			union_find_join(grid->sets, c, graph->reverse[c]);
		}
	}
}

static void note_detours(struct grid *grid, uint32_t u, port_id c)
{
	const struct graph *graph = grid->graph;

	for_each_channel(graph, graph->to[c], onward) {
		struct detour *detour = &grid->detours[graph->to[onward]];

		if (grid->cable[onward] != onward)
			continue;
		if (detour->from != u + 1)
			*detour = (struct detour){ .from = u + 1 };
		if (detour->count < 2) {
			detour->first[detour->count] = c;
			detour->second[detour->count] = onward;
		}
		detour->count++;
	}
}

/* A square is two switches with exactly two common neighbours, and neither diagonal. */
static void for_each_square(struct grid *grid, void (*visit)(struct grid *, const struct detour *))
{
	const struct graph *graph = grid->graph;

	memset(grid->detours, 0, graph->count * sizeof(*grid->detours));
	for (uint32_t u = 0; u < graph->count; u++) {
		for_each_channel(graph, u, c) {
			grid->neighbour_of[graph->to[c]] = u;
			if (grid->cable[c] == c)
				note_detours(grid, u, c);
		}
		for (uint32_t v = u + 1; v < graph->count; v++) {
			const struct detour *detour = &grid->detours[v];

			if (detour->from == u + 1 && detour->count == 2 &&
			    grid->neighbour_of[v] != u &&
			    !are_adjacent(graph, graph->to[detour->first[0]],
					  graph->to[detour->first[1]]))
				visit(grid, detour);
		}
	}
}

static void join_opposites(struct grid *grid, const struct detour *square)
{
	for (unsigned i = 0; i < 2; i++) {
		union_find_join(grid->sets, square->first[i], square->second[!i]);
		grid->cornered[square->first[i]] = true;
	}
}

static void note_crossing(struct grid *grid, const struct detour *square)
{
	uint32_t a = grid->class[square->first[0]], b = grid->class[square->first[1]];

	grid->crosses[a * grid->class_count + b] = grid->crosses[b * grid->class_count + a] = true;
}

/* False if too many cables are in no square. */
static bool number_classes(struct grid *grid)
{
	const struct graph *graph = grid->graph;
	uint32_t loose = 0;

	for (uint32_t u = 0; u < graph->count; u++) {
		for_each_channel(graph, u, c) {
			uint32_t *class = &grid->class[union_find_root(grid->sets, c)];

			if (grid->cornered[c] && *class == NO_CLASS)
				*class = grid->class_count++;
		}
	}
	for (uint32_t u = 0; u < graph->count; u++) {
		for_each_channel(graph, u, c) {
			grid->class[c] = grid->class[union_find_root(grid->sets, c)];
			loose += grid->class[c] == NO_CLASS;
		}
	}
	return grid->class_count && grid->class_count <= CLASSES_MAX &&
	       LOOSE_ONE_IN * loose <= graph->channel_count;
}

/* Gives each class the lowest dimension that none crossing it has. Returns 0 if there is none. */
static unsigned colour(const struct grid *grid, uint8_t *dimension_of)
{
	unsigned count = 0;

	for (uint32_t a = 0; a < grid->class_count; a++) {
		const bool *crosses = &grid->crosses[a * grid->class_count];
		uint32_t taken = 0;

		for (uint32_t b = 0; b < a; b++)
			taken |= (uint32_t)crosses[b] << dimension_of[b];
		dimension_of[a] = __builtin_ctz(~taken);
		if (crosses[a] || dimension_of[a] >= DIMENSIONS_MAX)
			return 0;
		count = MAX(count, dimension_of[a] + 1U);
	}
	return count;
}

static uint8_t *assign(struct grid *grid, unsigned *count)
{
	const struct graph *graph = grid->graph;
	g_autofree bool *crosses = g_new0(bool, grid->class_count * grid->class_count);
	g_autofree uint8_t *dimension_of = g_malloc(grid->class_count);

	grid->crosses = crosses;
	for_each_square(grid, note_crossing);
	*count = colour(grid, dimension_of);
	if (!*count)
		return NULL;
	uint8_t *dimension = g_malloc0(graph->fabric->port_count);

	for (uint32_t u = 0; u < graph->count; u++)
		for_each_channel(graph, u, c)
			if (grid->class[c] != NO_CLASS)
				dimension[c] = dimension_of[grid->class[c]];
	return dimension;
}

uint8_t *dimensions_find(const struct graph *graph, unsigned *count)
{
	uint32_t ports = graph->fabric->port_count;
	g_autofree port_id *cable = numbers_new(ports, NO_CHANNEL);
	g_autofree uint32_t *sets = union_find_new(ports + 1);
	g_autofree uint32_t *class = numbers_new(ports, NO_CLASS);
	g_autofree bool *cornered = g_new0(bool, ports + 1);
	g_autofree struct detour *detours = g_new(struct detour, graph->count + 1);
	g_autofree uint32_t *neighbour_of = numbers_new(graph->count, NO_SWITCH);
	struct grid grid = { .graph = graph,
			     .cable = cable,
			     .sets = sets,
			     .class = class,
			     .cornered = cornered,
			     .detours = detours,
			     .neighbour_of = neighbour_of };

	join_parallel_cables(&grid);
	for_each_square(&grid, join_opposites);
	return number_classes(&grid) ? assign(&grid, count) : NULL;
}
