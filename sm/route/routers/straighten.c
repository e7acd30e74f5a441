#include "sm/route/routers/straighten.h"

#include <glib.h>

/* `length` is by switch, and known for those that are nearer. */
static void shorten(const struct tree *tree, uint32_t u, uint32_t *length)
{
	const struct graph *graph = tree->graph;

	for_each_channel(graph, u, c)
		if (length[graph->to[c]] + 1 < length[u] && tree_repoint(tree, u, c))
			length[u] = length[graph->to[c]] + 1;
}

static void straighten(const struct tree *tree, struct weights *weights, const uint32_t *distance,
		       uint32_t *length)
{
	weights_find(weights, tree);
	length[tree->root] = 0;
	for (unsigned pass = 0; pass < 2; pass++) {
		for (uint32_t i = weights->count; i--;) {
			uint32_t u = weights->upstream[i];

			length[u] = length[tree->graph->to[tree_exit(tree, u)]] + 1;
			if (pass && !weights->paths[u] && length[u] > distance[u])
				shorten(tree, u, length);
		}
	}
}

void straighten_forest(struct forest *forest)
{
	const struct graph *graph = forest->graph;
	g_autofree uint32_t *distance = numbers_new(graph->count, 0);
	g_autofree uint32_t *length = numbers_new(graph->count, 0);
	g_autofree uint32_t *queue = numbers_new(graph->count, 0);
	struct weights weights;

	weights_init(&weights, forest->loads);
	for (uint32_t root = 0; root < graph->count; root++) {
		const struct vertex *vertex = &graph->vertex[root];

		if (!vertex->host_lids)
			continue;
		memset(distance, 0xff, graph->count * sizeof(*distance));
		queue[0] = root;
		graph_flood(graph, queue, 1, distance);
		for (uint32_t t = vertex->end_target - vertex->host_lids; t < vertex->end_target;
		     t++) {
			struct tree tree = forest_tree(forest, t);

			straighten(&tree, &weights, distance, length);
		}
	}
	weights_destroy(&weights);
}
