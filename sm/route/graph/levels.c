#include "sm/route/graph/levels.h"

#include <glib.h>
#include <stdlib.h>

/* A tree may have hosts above its leaves, such as storage on spines, but not one in four. */
enum { STRAY_HOSTS_ONE_IN = 4 };

/* By part, the switch with the most hosts. */
static uint32_t *find_fullest(const struct graph *graph)
{
	uint32_t *fullest = numbers_in_order(graph->count);

	for (uint32_t u = 0; u < graph->count; u++) {
		uint32_t *best = &fullest[graph->vertex[u].part];

		if (graph->vertex[u].hosts > graph->vertex[*best].hosts)
			*best = u;
	}
	return fullest;
}

static bool is_bipartite(const struct graph *graph, const uint32_t *distance)
{
	for (uint32_t u = 0; u < graph->count; u++)
		for_each_channel(graph, u, c)
			if (distance[u] == distance[graph->to[c]])
				return false;
	return true;
}

/* A switch with few hosts or none is a leaf too if it has mostly the neighbours of one. */
static bool is_empty_leaf(const struct graph *graph, const uint32_t *level, uint32_t u,
			  uint32_t *shared)
{
	uint32_t neighbours = 0, most = 0, *last = shared + graph->count;

	memset(shared, 0, 2 * sizeof(*shared) * graph->count);
	for_each_channel(graph, u, c) {
		uint32_t v = graph->to[c];

		if (last[v])
			continue;
		last[v] = ++neighbours;
		for_each_channel(graph, v, down) {
			uint32_t leaf = graph->to[down];

			if (level[leaf] || last[leaf] == neighbours)
				continue;
			last[leaf] = neighbours;
			shared[leaf]++;
			most = MAX(most, shared[leaf]);
		}
	}
	return 2 * most > neighbours && (most > 1 || graph->vertex[u].hosts);
}

static void measure_from(const struct graph *graph, const uint32_t *leaves, uint32_t count,
			 uint32_t *level)
{
	g_autofree uint32_t *queue = g_memdup2(leaves, (graph->count + 1) * sizeof(*leaves));

	memset(level, 0xff, graph->count * sizeof(*level));
	graph_flood(graph, queue, count, level);
}

static uint32_t *find_pieces(const struct graph *graph, const uint32_t *level, uint32_t lowest,
			     uint32_t highest)
{
	uint32_t *sets = union_find_new(graph->count + 1);

	for (uint32_t u = 0; u < graph->count; u++) {
		if (level[u] < lowest || level[u] >= highest)
			continue;
		for_each_channel(graph, u, c)
			if (level[graph->to[c]] > level[u])
				union_find_join(sets, u, graph->to[c]);
	}
	for (uint32_t u = 0; u < graph->count; u++)
		sets[u] = union_find_root(sets, u);
	return sets;
}

/* Whether the lowest three levels join all leaves: then a fifth level is a pod without hosts. */
static bool three_levels_suffice(const struct graph *graph, const uint32_t *level,
				 const uint32_t *fullest)
{
	g_autofree uint32_t *pod = find_pieces(graph, level, 0, 2);

	for (uint32_t u = 0; u < graph->count; u++)
		if (!level[u] && pod[u] != pod[fullest[graph->vertex[u].part]])
			return false;
	return true;
}

static bool find_heights(struct levels *levels, const struct graph *graph)
{
	g_autofree uint32_t *fullest = find_fullest(graph);
	g_autofree uint32_t *leaves = numbers_new(graph->count, 0);
	g_autofree uint32_t *scratch = numbers_new(2 * graph->count, 0);
	uint32_t *level = levels->level, count = 0, hosts = 0, strays = 0;

	for (uint32_t u = 0; u < graph->count; u++)
		if (graph->vertex[u].part == u)
			leaves[count++] = fullest[u];
	measure_from(graph, leaves, count, level);
	if (!is_bipartite(graph, level))
		return false;
	for (uint32_t u = 0; u < graph->count; u++) {
		const struct vertex *vertex = &graph->vertex[u];

		if (level[u] && level[u] % 2 == 0 &&
		    4 * vertex->hosts > graph->vertex[fullest[vertex->part]].hosts)
			leaves[count++] = u;
		hosts += vertex->hosts;
		strays += level[u] % 2 ? vertex->hosts : 0;
	}
	if (STRAY_HOSTS_ONE_IN * strays > hosts)
		return false;
	measure_from(graph, leaves, count, level);
	bool folded = three_levels_suffice(graph, level, fullest);

	for (uint32_t u = 0; u < graph->count; u++)
		if (level[u] == 2 ? is_empty_leaf(graph, level, u, scratch) :
				    level[u] == 4 && folded)
			leaves[count++] = u;
	measure_from(graph, leaves, count, level);
	for (uint32_t u = 0; u < graph->count; u++)
		levels->count = MAX(levels->count, level[u] + 1);
	return levels->count <= LEVELS_MAX;
}

/* The lowest description among a switch's hosts, with numbers in their own order. */
static const char *first_name(const struct graph *graph, uint32_t u)
{
	const struct vertex *vertex = &graph->vertex[u];
	const char *first = NULL;

	for (uint32_t t = vertex->end_target - vertex->host_lids; t < vertex->end_target; t++) {
		port_id host = graph->fabric->ports[vertex->base + graph->targets[t].port].peer;
		const char *name = node_of(graph->fabric, host)->description;

		first = first && strverscmp(first, name) <= 0 ? first : name;
	}
	return first;
}

static int by_name(const void *left, const void *right, void *context)
{
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
	const char *const *names = context;
	int order = names[a] && names[b] ? strverscmp(names[a], names[b]) : !names[a] - !names[b];

	return order ?: (a > b) - (a < b);
}

struct ordering {
	const struct levels *levels;
	uint32_t *place[LEVELS_MAX]; /* by level and pod: that of its first switch by name */
};

static int by_pod(const void *left, const void *right, void *context)
{
	const struct ordering *ordering = context;
	const struct levels *levels = ordering->levels;
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

	if (levels->level[a] != levels->level[b])
		return levels->level[a] < levels->level[b] ? -1 : 1;
	for (unsigned l = levels->count; l--;)
		if (levels->pod[l][a] != levels->pod[l][b])
			return ordering->place[l][levels->pod[l][a]] <
					       ordering->place[l][levels->pod[l][b]] ?
				       -1 :
				       1;
	return 0;
}

/* Only names tell a server's rails, and so which leaves must take different ways side by side. */
static void order_switches(struct levels *levels, const struct graph *graph)
{
	g_autofree const char **names = g_new(const char *, graph->count);
	struct ordering ordering = { .levels = levels };

	for (uint32_t u = 0; u < graph->count; u++)
		names[u] = first_name(graph, u);
	levels->order = numbers_in_order(graph->count);
	qsort_r(levels->order, graph->count, sizeof(uint32_t), by_name, names);
	for (unsigned l = 0; l < levels->count; l++) {
		ordering.place[l] = numbers_new(graph->count, 0);
		for (uint32_t i = graph->count; i--;)
			ordering.place[l][levels->pod[l][levels->order[i]]] = i;
	}
	qsort_r(levels->order, graph->count, sizeof(uint32_t), by_pod, &ordering);
	for (unsigned l = 0; l < levels->count; l++)
		g_free(ordering.place[l]);
}

struct levels *levels_find(const struct graph *graph)
{
	struct levels *levels = g_new0(struct levels, 1);

	levels->level = numbers_new(graph->count, 0);
	if (!graph->count || !find_heights(levels, graph)) {
		levels_free(levels);
		return NULL;
	}
	for (unsigned l = 0; l < levels->count; l++) {
		levels->pod[l] = find_pieces(graph, levels->level, 0, l);
		levels->plane[l] = find_pieces(graph, levels->level, l, levels->count);
	}
	order_switches(levels, graph);
	return levels;
}

void levels_free(struct levels *levels)
{
	if (!levels)
		return;
	for (unsigned l = 0; l < LEVELS_MAX; l++) {
		g_free(levels->pod[l]);
		g_free(levels->plane[l]);
	}
	g_free(levels->level);
	g_free(levels->order);
	g_free(levels);
}

static uint32_t count_ancestors(const struct levels *levels, const struct graph *graph,
				uint32_t leaf, uint32_t *seen_by, uint32_t *queue)
{
	uint32_t count = 1;

	queue[0] = leaf;
	for (uint32_t head = 0; head < count; head++) {
		uint32_t u = queue[head];

		if (levels->level[u] + 1 == levels->count)
			break;
		for_each_channel(graph, u, c) {
			uint32_t v = graph->to[c];

			if (levels->level[v] > levels->level[u] && seen_by[v] != leaf) {
				seen_by[v] = leaf;
				queue[count++] = v;
			}
		}
	}
	return count;
}

/* Of the switches next to those placed, the highest; and of those, that with most parents left. */
static uint32_t take_highest(const struct levels *levels, const uint32_t *parents_left,
			     uint32_t *frontier, uint32_t *count)
{
	uint64_t most = 0;
	uint32_t best = 0;

	for (uint32_t i = 0; i < *count; i++) {
		uint32_t u = frontier[i];
		uint64_t key = (uint64_t)(levels->level[u] << 8 | parents_left[u]) << 32 | ~u;

		if (key > most) {
			most = key;
			best = i;
		}
	}
	uint32_t u = frontier[best];

	frontier[best] = frontier[--*count];
	return u;
}

uint32_t *levels_height_order(const struct levels *levels, const struct graph *graph)
{
	g_autofree uint32_t *seen_by = numbers_new(graph->count, NO_SWITCH);
	g_autofree uint32_t *frontier = numbers_new(graph->count, 0);
	g_autofree uint32_t *most = numbers_new(graph->count, 0);
	g_autofree uint32_t *root = numbers_new(graph->count, NO_SWITCH);
	g_autofree uint32_t *parents_left = numbers_new(graph->count, 0);
	g_autofree bool *met = g_new0(bool, graph->count + 1);
	uint32_t *order = numbers_new(graph->count, 0), placed = 0;

	for (uint32_t u = 0; u < graph->count; u++) {
		uint32_t part = graph->vertex[u].part;
		uint32_t ancestors =
			levels->level[u] ? 0 : count_ancestors(levels, graph, u, seen_by, frontier);

		for_each_channel(graph, u, c)
			parents_left[u] += levels->level[graph->to[c]] > levels->level[u];
		/* The paths between aggregation nodes cross the root, which had best have cables to
		 * spare. */
		uint32_t spare =
			graph->aggregators ? 256 + parents_left[u] - graph->vertex[u].hosts : 0;

		if (ancestors && (ancestors << 9 | spare) > most[part]) {
			most[part] = ancestors << 9 | spare;
			root[part] = u;
		}
	}
	for (uint32_t part = 0; part < graph->count; part++) {
		if (root[part] == NO_SWITCH)
			continue;
		met[frontier[0] = root[part]] = true;
		for (uint32_t count = 1; count;) {
			uint32_t u = take_highest(levels, parents_left, frontier, &count);

			order[placed++] = u;
			for_each_channel(graph, u, c) {
				uint32_t v = graph->to[c];

				parents_left[v] -= levels->level[v] < levels->level[u];
				if (!met[v])
					met[frontier[count++] = v] = true;
			}
		}
	}
	return order;
}
