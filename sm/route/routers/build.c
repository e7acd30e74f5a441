#include "sm/route/routers/build.h"

#include <glib.h>

#include "ib/base/parallel.h"

/* Beyond this size only each switch's first host may reorder ranks, and threads do the rest. */
#define SERIAL_VISITS_MAX 2e7
/* Channels this far above the mean cost this much more. */
#define THRESHOLD 1.5F
#define STEEPNESS 16

struct builder {
	struct forest *forest;
	const struct build_recipe *recipe;
	float mean;
	struct grower *grower;
	struct growth growth;
	struct weights weights;
};

/* Prices rise with the share that is routed, so that early trees are spread out too. */
static void set_progress(struct builder *builder, uint32_t done)
{
	const struct forest *forest = builder->forest;
	float total = (float)MAX(forest->visit_count, 1);
	float share = MIN((float)(done + BATCH) / total, 1);
	float unit = builder->mean * CLAMP((float)forest->graph->count / total, share, 1);

	builder->growth.new_turn = builder->recipe->new_turn * unit;
	builder->growth.dead_end = builder->recipe->dead_end * unit;
	builder->growth.shared = unit / 2 + 0.5F;
	loads_set_prices(forest->loads, builder->recipe->hop * unit, STEEPNESS,
			 THRESHOLD * builder->mean * share);
}

static void build_tree(struct builder *builder, uint32_t t)
{
	struct forest *forest = builder->forest;
	const struct target *target = &forest->graph->targets[t];
	struct tree tree = forest_tree(forest, t);
	struct growth growth = builder->growth;

	/* A port's further LIDs are there to take other paths, which may need other turns. */
	if (target->offset)
		growth.new_turn = 0;
	grower_grow(builder->grower, &tree, &growth);
	if (!target->is_host)
		return;
	weights_find(&builder->weights, &tree);
	weights_load(&builder->weights, &tree, 1, forest->loads);
}

/* A tree that grows apart from the forest, on ranks that it neither changes nor counts in. */
struct seedling {
	uint32_t target;
	struct tree tree;
	struct ranks ranks;
	struct weights weights;
	uint8_t *next;
};

struct nursery {
	const struct builder *builder;
	struct grower *growers[PARALLEL_THREADS_MAX];
	struct seedling seedlings[BATCH];
};

static uint32_t first_host_target(const struct graph *graph, uint32_t u)
{
	return graph->vertex[u].end_target - graph->vertex[u].host_lids;
}

/* The tree of the first host on a target's switch, if there is one. */
static const uint8_t *leading_tree(const struct forest *forest, uint32_t t)
{
	const struct graph *graph = forest->graph;
	uint32_t root = graph->targets[t].root, first = first_host_target(graph, root);

	return graph->vertex[root].host_lids ? forest_tree(forest, first).next : NULL;
}

static void grow_seedling(void *context, unsigned item, unsigned worker)
{
	struct nursery *nursery = context;
	const struct forest *forest = nursery->builder->forest;
	struct seedling *seedling = &nursery->seedlings[item];
	struct growth growth = nursery->builder->growth;
	struct tree *tree = &seedling->tree;

	*tree = forest_tree(forest, seedling->target);
	seedling->ranks = (struct ranks){ .graph = forest->graph,
					  .lanes = tree->ranks->lanes,
					  .rank = tree->ranks->rank };
	tree->ranks = &seedling->ranks;
	tree->next = memcpy(seedling->next, tree->next, forest->graph->count + 1);
	growth.safe_tree = leading_tree(forest, seedling->target);
	grower_grow(nursery->growers[worker], tree, &growth);
	weights_find(&seedling->weights, tree);
}

static void build_batch(struct nursery *nursery, const uint32_t *targets, unsigned count)
{
	struct forest *forest = nursery->builder->forest;

	for (unsigned i = 0; i < count; i++)
		nursery->seedlings[i].target = targets[i];
	parallel_for(forest->threads, count, grow_seedling, nursery);
	for (unsigned i = 0; i < count; i++) {
		struct tree tree = forest_tree(forest, targets[i]);

		memcpy(tree.next, nursery->seedlings[i].next, forest->graph->count);
		tree_hold(&tree);
		weights_load(&nursery->seedlings[i].weights, &tree, 1, forest->loads);
	}
}

static void build_in_batches(struct builder *builder, uint32_t first)
{
	struct forest *forest = builder->forest;
	struct nursery nursery = { .builder = builder };

	for (unsigned i = 0; i < forest->threads; i++)
		nursery.growers[i] = grower_new(forest->graph);
	for (unsigned i = 0; i < BATCH; i++) {
		nursery.seedlings[i].next = g_malloc(forest->graph->count + 1);
		weights_init(&nursery.seedlings[i].weights, forest->loads);
	}
	for (; first < forest->visit_count; first += BATCH) {
		set_progress(builder, first);
		build_batch(&nursery, forest->visits + first,
			    MIN(BATCH, forest->visit_count - first));
	}
	for (unsigned i = 0; i < forest->threads; i++)
		grower_free(nursery.growers[i]);
	for (unsigned i = 0; i < BATCH; i++) {
		g_free(nursery.seedlings[i].next);
		weights_destroy(&nursery.seedlings[i].weights);
	}
}

void build_trees(struct forest *forest, const struct build_recipe *recipe, float mean,
		 const uint8_t *span)
{
	const struct graph *graph = forest->graph;
	struct builder builder = { .forest = forest,
				   .recipe = recipe,
				   .mean = mean,

				   .grower = grower_new(graph),
				   .growth = { .loads = forest->loads, .safe_span = span } };
	bool large = graph_visits(graph) > SERIAL_VISITS_MAX;
	uint32_t done = 0;

	weights_init(&builder.weights, forest->loads);
	for (; done < forest->visit_count; done++) {
		uint32_t t = forest->visits[done];

		if (large && t != first_host_target(graph, graph->targets[t].root))
			break;
		if (done % BATCH == 0)
			set_progress(&builder, done);
		build_tree(&builder, t);
	}
	build_in_batches(&builder, done);
	set_progress(&builder, forest->visit_count);
	for (uint32_t t = 0; t < graph->target_count; t++)
		if (!graph->targets[t].is_host && !leading_tree(forest, t))
			build_tree(&builder, t);
	weights_destroy(&builder.weights);
	grower_free(builder.grower);
}

void build_other_trees(struct forest *forest)
{
	const struct graph *graph = forest->graph;

	for (uint32_t t = 0; t < graph->target_count; t++) {
		const uint8_t *leader = leading_tree(forest, t);

		if (graph->targets[t].is_host || !leader)
			continue;
		struct tree tree = forest_tree(forest, t);

		memcpy(tree.next, leader, graph->count);
		tree.next[tree.root] = graph->targets[t].port;
	}
}
