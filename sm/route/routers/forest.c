#include "sm/route/routers/forest.h"

#include <glib.h>

#include "ib/base/parallel.h"

/* In a smaller graph a batch takes less time than starting a thread. */
enum { THREADED_CHANNELS_MIN = 2000, SHUFFLE_SEED = 1 };

static size_t columns_size(const struct graph *graph)
{
	return (size_t)graph->target_count * (graph->count + 1) + 1;
}

static uint8_t *column_of(const struct forest *forest, uint32_t target)
{
	return forest->columns + (size_t)target * (forest->graph->count + 1);
}

/* Routing one switch's hosts in a row would let the first switches take all the good turns. */
static void plan_visits(struct forest *forest)
{
	const struct graph *graph = forest->graph;
	g_autofree uint32_t *order = numbers_in_order(graph->count);
	g_autoptr(GRand) random = g_rand_new_with_seed(SHUFFLE_SEED);
	uint32_t rounds = 0;

	for (uint32_t u = 0; u < graph->count; u++) {
		uint32_t other = g_rand_int(random) % (u + 1);

		order[u] = order[other];
		order[other] = u;
		rounds = MAX(rounds, graph->vertex[u].host_lids);
	}
	for (uint32_t round = 0; round < rounds; round++) {
		for (uint32_t i = 0; i < graph->count; i++) {
			const struct vertex *vertex = &graph->vertex[order[i]];

			if (round < vertex->host_lids)
				forest->visits[forest->visit_count++] =
					vertex->end_target - vertex->host_lids + round;
		}
	}
}

static void visit_aggregation_nodes(struct forest *forest)
{
	for (uint32_t t = 0; t < forest->graph->target_count; t++)
		if (forest->graph->targets[t].port && !forest->graph->targets[t].is_host)
			forest->visits[forest->visit_count++] = t;
}

struct forest *forest_new(struct loads *loads, struct ranks *ranks, unsigned threads)
{
	const struct graph *graph = loads->graph;
	struct forest *forest = g_new(struct forest, 1);
	size_t size = columns_size(graph);

	*forest = (struct forest){ .graph = graph,
				   .loads = loads,
				   .ranks = ranks,

				   .columns = memset(g_malloc(size), NO_ROUTE, size),
				   .threads = graph->channel_count < THREADED_CHANNELS_MIN ?
						      1 :
						      threads };
	for (uint32_t t = 0; t < graph->target_count; t++)
		column_of(forest, t)[graph->targets[t].root] = graph->targets[t].port;
	forest->visits = numbers_new(graph->target_count, 0);
	if (loads->with_aggregation)
		visit_aggregation_nodes(forest);
	plan_visits(forest);
	return forest;
}

void forest_free(struct forest *forest)
{
	g_free(forest->columns);
	g_free(forest->visits);

	g_free(forest);
}

struct forest_copy {
	uint8_t *columns;
	uint32_t *paths;
	uint64_t *ranks;
};

struct forest_copy *forest_save(const struct forest *forest)
{
	struct forest_copy *copy = g_new0(struct forest_copy, 1);
	size_t ports = forest->graph->fabric->port_count;

	copy->columns = g_memdup2(forest->columns, columns_size(forest->graph));
	copy->paths = g_memdup2(forest->loads->paths, ports * sizeof(uint32_t));
	copy->ranks = g_memdup2(forest->ranks->rank, ports * sizeof(uint64_t));
	return copy;
}

void forest_restore(struct forest *forest, const struct forest_copy *copy)
{
	size_t ports = forest->graph->fabric->port_count;

	memcpy(forest->columns, copy->columns, columns_size(forest->graph));
	memcpy(forest->loads->paths, copy->paths, ports * sizeof(uint32_t));
	memcpy(forest->ranks->rank, copy->ranks, ports * sizeof(uint64_t));
}

void forest_copy_free(struct forest_copy *copy)
{
	g_free(copy->columns);
	g_free(copy->paths);
	g_free(copy->ranks);
	g_free(copy);
}

struct transposition {
	const struct forest *forest;
	const uint8_t **rows;
	struct routes *routes; /* NULL when reading */
};

static void read_run(const struct transposition *job, uint32_t u, uint32_t first, uint32_t end)
{
	const struct graph *graph = job->forest->graph;
	const uint8_t *row = job->rows[u];
	uint8_t *entry = column_of(job->forest, first) + u;
	size_t stride = graph->count + 1;

	for (const struct target *target = graph->targets + first, *last = graph->targets + end;
	     target < last; target++, entry += stride)
		*entry = row[target->lid];
}

static void write_run(const struct transposition *job, uint32_t u, uint32_t first, uint32_t end)
{
	const struct graph *graph = job->forest->graph;
	const struct target *target = graph->targets + first, *last = graph->targets + end;
	const uint8_t *entry = column_of(job->forest, first) + u;
	size_t stride = graph->count + 1;

	for (; target < last && job->rows[u][target->lid] == *entry; target++)
		entry += stride;
	if (target == last)
		return;
	uint8_t *row = routes_edit(job->routes, graph->vertex[u].node);

	for (job->rows[u] = row; target < last; target++, entry += stride)
		row[target->lid] = *entry;
}

/* It goes in squares that fit the first cache. */
static void transpose(void *context, unsigned band, unsigned worker)
{
	const struct transposition *job = context;
	const struct graph *graph = job->forest->graph;

	(void)worker;
	for (unsigned tile = 0; tile < band_count(graph->target_count); tile++)
		for (uint32_t u = band * BAND; u < band_end(band, graph->count); u++)
			(job->routes ? write_run : read_run)(job, u, tile * BAND,
							     band_end(tile, graph->target_count));
}

void forest_read(struct forest *forest, const struct routes *routes)
{
	g_autofree const uint8_t **rows = graph_rows(forest->graph, routes);
	struct transposition job = { forest, rows, NULL };

	parallel_for(forest->threads, band_count(forest->graph->count), transpose, &job);
}

void forest_write(const struct forest *forest, struct routes *routes)
{
	g_autofree const uint8_t **rows = graph_rows(forest->graph, routes);
	struct transposition job = { forest, rows, routes };

	parallel_for(forest->threads, band_count(forest->graph->count), transpose, &job);
}

unsigned target_siblings(const struct graph *graph, const struct target *target,
			 const struct target *siblings[SIBLINGS_MAX])
{
	unsigned count = 0;

	for (unsigned flip = 1; flip <= SIBLINGS_MAX; flip++) {
		const struct target *other =
			graph_target(graph, target->lid - target->offset + (target->offset ^ flip));

		if (other && other->root == target->root && other->port == target->port)
			siblings[count++] = other;
	}
	return count;
}

struct tree forest_tree(const struct forest *forest, uint32_t target)
{
	const struct graph *graph = forest->graph;
	const struct target *siblings[SIBLINGS_MAX];
	struct tree tree = {
		.graph = graph,
		.ranks = forest->ranks,
		.next = column_of(forest, target),
		.root = graph->targets[target].root,
		.sibling_count = target_siblings(graph, &graph->targets[target], siblings),
	};

	for (unsigned i = 0; i < tree.sibling_count; i++)
		tree.siblings[i] = column_of(forest, siblings[i] - graph->targets);
	return tree;
}

void weights_init(struct weights *weights, const struct loads *loads)
{
	const struct graph *graph = loads->graph;

	weights->senders = numbers_new(graph->count, 0);
	for (uint32_t u = 0; u < graph->count; u++)
		weights->senders[u] = loads_senders(loads, &graph->vertex[u]);
	weights->paths = numbers_new(graph->count, 0);
	weights->upstream = numbers_new(graph->count, 0);
	weights->children = numbers_new(graph->count, 0);
}

void weights_destroy(struct weights *weights)
{
	g_free(weights->senders);
	g_free(weights->paths);
	g_free(weights->upstream);
	g_free(weights->children);
}

void weights_find(struct weights *weights, const struct tree *tree)
{
	const struct vertex *vertex = tree->graph->vertex;
	const uint32_t *to = tree->graph->to, switches = tree->graph->count;
	const uint8_t *next = tree->next;
	uint32_t *restrict paths = weights->paths, *restrict children = weights->children;
	uint32_t *restrict upstream = weights->upstream, count = 0;

	for (uint32_t u = 0; u < switches; u++) {
		paths[u] = weights->senders[u];
		if (next[u] != NO_ROUTE)
			children[to[vertex[u].base + next[u]]]++;
	}
	children[tree->root]++;
	for (uint32_t u = 0; u < switches; u++) {
		upstream[count] = u;
		count += !children[u] & (next[u] != NO_ROUTE);
	}
	for (uint32_t i = 0; i < count; i++) {
		uint32_t u = upstream[i], v = to[vertex[u].base + next[u]];

		paths[v] += paths[u];
		upstream[count] = v;
		count += !--children[v];
	}
	children[tree->root] = 0;
	weights->count = count;
}

void weights_load(const struct weights *weights, const struct tree *tree, int sign,
		  struct loads *loads)
{
	for (uint32_t i = 0; i < weights->count; i++) {
		uint32_t u = weights->upstream[i];

		loads_add(loads, tree->graph->vertex[u].base + tree->next[u],
			  sign * (int32_t)weights->paths[u]);
	}
}
