#include "sm/route/graph/sift.h"

#include <glib.h>

struct weighed_turn {
	struct turn turn;
	uint32_t weight;
};

/* Of struct weighed_turn, the heaviest first. */
struct sift {
	GArray *host_turns; /* by the paths that make them */
	GArray *other_turns; /* by the entries */
};

/* A path that makes one of these turns outweighs many entries that serve no host. */
enum { USES_PER_PATH = 16, PATHS_MAX = USES_FOR_GOOD / USES_PER_PATH / 4 };

/* The ways from the switches with hosts to one LID. */
struct census {
	const struct graph *graph;
	const uint8_t **rows;
	lid_t lid;
	uint32_t *seen_for, *works_for; /* by switch: the LID for which that was last found */
	uint32_t *senders; /* by switch: the hosts whose path leads through it */
	port_id *exits; /* by switch */
	uint32_t *working, count; /* the switches on ways that work, each after its next hop */
	uint32_t *trail;
};

static void follow(struct census *census, uint32_t u)
{
	const struct graph *graph = census->graph;
	uint32_t length = 0;

	while (census->seen_for[u] != census->lid) {
		port_id c = census->exits[u] =
			graph_channel(graph, u, census->rows[u][census->lid]);

		census->seen_for[census->trail[length++] = u] = census->lid;
		if (c != NO_CHANNEL)
			u = graph->to[c];
	}
	if (census->works_for[u] != census->lid &&
	    !(length && census->exits[u] == NO_CHANNEL &&
	      entry_delivers(graph, census->rows, u, census->lid)))
		return;
	while (length--) {
		u = census->working[census->count++] = census->trail[length];
		census->works_for[u] = census->lid;
		census->senders[u] = graph->vertex[u].hosts;
	}
}

static void add_paths(struct census *census, const struct ranks *tally, uint32_t *paths)
{
	const struct graph *graph = census->graph;

	for (uint32_t u = 0; u < graph->count; u++)
		if (graph->vertex[u].hosts)
			follow(census, u);
	while (census->count) {
		uint32_t u = census->working[--census->count];
		port_id c = census->exits[u];

		if (c == NO_CHANNEL || census->exits[graph->to[c]] == NO_CHANNEL)
			continue;
		census->senders[graph->to[c]] += census->senders[u];
		paths[ranks_uses(tally, c, census->exits[graph->to[c]]) - tally->uses] +=
			census->senders[u] -
			(lanes_split(tally->lanes, c) ? graph->vertex[u].hosts : 0);
	}
}

/* By turn, as `tally` keeps its uses. */
static uint32_t *count_host_paths(const struct ranks *tally, const struct routes *routes)
{
	const struct graph *graph = tally->graph;
	size_t height = graph->count;
	g_autofree const uint8_t **rows = graph_rows(graph, routes);
	g_autofree uint32_t *columns = numbers_new(6 * height, 0);
	struct census census = { .graph = graph,
				 .rows = rows,
				 .seen_for = columns,
				 .works_for = columns + height,
				 .senders = columns + 2 * height,
				 .exits = columns + 3 * height,
				 .working = columns + 4 * height,
				 .trail = columns + 5 * height };
	uint32_t *paths = g_new0(uint32_t, tally->turn_count);

	for (census.lid = 1; census.lid <= graph->top; census.lid++)
		if (graph_is_host_lid(graph, census.lid))
			add_paths(&census, tally, paths);
	return paths;
}

static int heavier_first(const void *left, const void *right)
{
	const struct weighed_turn *a = left, *b = right;

	return (a->weight < b->weight) - (a->weight > b->weight);
}

static void list_turns(struct sift *sift, const struct ranks *tally, const uint32_t *paths,
		       port_id in)
{
	port_id outs[PORT_NUMBER_MAX];

	for (unsigned i = ranks_neighbours(tally, in, FORWARD, outs); i--;) {
		const uint32_t *entries = ranks_uses(tally, in, outs[i]);
		uint32_t host_paths = paths[entries - tally->uses];
		struct weighed_turn turn = { { in, outs[i] }, host_paths ?: *entries };

		g_array_append_val(host_paths ? sift->host_turns : sift->other_turns, turn);
	}
}

struct sift *sift_new(const struct graph *graph, const struct routes *routes)
{
	struct sift *sift = g_new(struct sift, 1);
	struct ranks *tally = ranks_new(graph, routes->lanes, NULL);

	ranks_count(tally);
	ranks_hold_tables(tally, routes, 1, 1);
	g_autofree uint32_t *paths = count_host_paths(tally, routes);

	sift->host_turns = g_array_new(false, false, sizeof(struct weighed_turn));
	sift->other_turns = g_array_new(false, false, sizeof(struct weighed_turn));
	/* The sort is stable, so ties go by switch and not by the order of discovery. */
	for (uint32_t u = 0; u < graph->count; u++)
		for (port_id c = graph->vertex[u].first; c < graph->vertex[u].end; c++)
			list_turns(sift, tally, paths, c);
	g_array_sort(sift->host_turns, heavier_first);
	g_array_sort(sift->other_turns, heavier_first);
	ranks_free(tally);
	return sift;
}

void sift_free(struct sift *sift)
{
	g_array_unref(sift->host_turns);
	g_array_unref(sift->other_turns);
	g_free(sift);
}

uint64_t sift_hold_host_turns(const struct sift *sift, struct ranks *ranks)
{
	uint64_t refused = 0;

	for (unsigned i = 0; i < sift->host_turns->len; i++) {
		struct weighed_turn it = g_array_index(sift->host_turns, struct weighed_turn, i);

		if (!ranks_take_many(ranks, it.turn.in, it.turn.out,
				     MIN(it.weight, PATHS_MAX) * USES_PER_PATH))
			refused += it.weight;
	}
	return refused;
}

void sift_hold_other_turns(const struct sift *sift, struct ranks *ranks)
{
	for (unsigned i = 0; i < sift->other_turns->len; i++) {
		struct weighed_turn it = g_array_index(sift->other_turns, struct weighed_turn, i);

		ranks_take_many(ranks, it.turn.in, it.turn.out, 2 * it.weight);
	}
}
