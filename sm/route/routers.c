#include <glib.h>
#include <stdlib.h>

#include "sm/route/draft.h"
#include "sm/route/fill.h"
#include "sm/route/span.h"

static double K(const char *name, double value)
{
	return getenv(name) ? atof(getenv(name)) : value;
}

/* A pass looks at every channel for every host: this many looks take about a second. */
#define LOOKS_PER_BUDGET 4e8

static unsigned affordable_passes(const struct forest *forest, unsigned least, unsigned most)
{
	double looks = (double)forest->visit_count * forest->graph->channel_count + 1;

	return (unsigned)CLAMP(K("BUDGET", LOOKS_PER_BUDGET) / looks, least, most);
}

/* Gives a lane up/down ranks, and returns the spanning tree that goes with them. */
static uint8_t *start_lane(struct plan_basis *draft, unsigned lane, const uint32_t *order,
			   const uint8_t *dimension)
{
	draft->ranks[lane] = ranks_new(draft->graph, NULL);
	ranks_set_up_down(draft->ranks[lane], order, dimension);
	uint8_t *span = span_along(draft->graph, order, dimension);

	if (!lane)
		span_store(draft->graph, span, draft->routes);
	return span;
}

static struct polish_recipe tree_recipe(const struct forest *forest,
					const struct load_limits *limits)
{
	unsigned passes = affordable_passes(forest, K("TMIN", 4), K("TMAX", 8));

	return (struct polish_recipe){ .passes = passes,
				       .full_passes = K("TFULL", 1),
				       .hop = (float)limits->mean * K("THOP", 1),
				       .depth = { K("TD0", 0.9), K("TD1", 0.05) },
				       .steepness = { K("TK0", 64), K("TK1", 1000) } };
}

static struct polish_recipe graph_recipe(const struct forest *forest, float hop)
{
	unsigned passes = affordable_passes(forest, K("GMIN", 2), K("GMAX", 12));

	return (struct polish_recipe){ .passes = passes,
				       .full_passes = passes > K("GHOT", 3) ? passes : 0,
				       .hop = hop,
				       .depth = { K("GD0", 0.25), K("GD1", 0.04) },
				       .steepness = { K("GK0", 8), K("GK1", 64) } };
}

void draft_polish(struct plan_basis *draft)
{
	const struct load_limits *limits = &draft->survey->limits;
	struct forest *forest = forest_new(draft->loads, draft->ranks, draft->routes->lane);
	struct polish_recipe recipe = draft->survey->levels ?
					      tree_recipe(forest, limits) :
					      graph_recipe(forest, (float)limits->mean / 4);

	forest_read(forest, draft->routes, draft->threads);
	polish(forest, &recipe, limits->bound);
	forest_write(forest, draft->routes, draft->threads);
	forest_free(forest);
}

void route_fat_tree(struct plan_basis *draft)
{
	const struct survey *survey = draft->survey;
	g_autofree uint32_t *order = levels_height_order(survey->levels, draft->graph);

	g_free(start_lane(draft, 0, order, NULL));
	fill_tables(draft->graph, survey->levels, order, survey->hosts, survey->host_count,
		    draft->routes, draft->threads);
	loads_measure(draft->loads, draft->routes, draft->threads);
	if (loads_busiest(draft->loads, NULL) > survey->limits.bound) {
		draft_hold_all(draft);
		draft_polish(draft);
	}
}

struct builder {
	struct forest *forest;
	struct grower *grower;
	struct growth growth;
	uint8_t *spans[LANES_MAX];
	uint8_t *previous;
};

static void builder_begin(struct builder *builder, struct plan_basis *draft)
{
	builder->forest = forest_new(draft->loads, draft->ranks, draft->routes->lane);
	builder->grower = grower_new(draft->graph);
	builder->growth.loads = draft->loads;
	builder->growth.shared = (float)draft->survey->limits.mean / 2 + 0.5F;
	builder->previous = g_malloc(draft->graph->count + 1);
}

static void builder_end(struct builder *builder, struct plan_basis *draft)
{
	forest_write(builder->forest, draft->routes, draft->threads);
	forest_free(builder->forest);
	grower_free(builder->grower);
	for (unsigned lane = 0; lane < LANES_MAX; lane++)
		g_free(builder->spans[lane]);
	g_free(builder->previous);
}

static void build_tree(struct builder *builder, uint32_t t)
{
	struct forest *forest = builder->forest;
	const struct target *target = &forest->graph->targets[t];
	struct tree tree = forest_tree(forest, t);

	builder->growth.safe_tree = NULL;
	builder->growth.safe_span = builder->spans[forest->lane[target->lid]];
	grower_grow(builder->grower, &tree, &builder->growth);
	if (target->port)
		forest_load(forest, &tree, 1);
}

/* The threshold rises with the share that is routed, so that early trees are spread out too. */
static void build_hosts(struct builder *builder, float hop, float mean)
{
	enum { STEPS = 64 };
	struct forest *forest = builder->forest;
	uint32_t step = forest->visit_count / STEPS + 1;

	for (uint32_t i = 0; i < forest->visit_count; i++) {
		if (i % step == 0)
			loads_set_prices(forest->loads, hop, K("BK", 2),
					 mean * (float)(i + step) / (float)forest->visit_count);
		build_tree(builder, forest->visits[i]);
	}
}

/* A switch's own LID carries no load, and needs no new turn if it can follow a host's. */
static void build_switches(struct builder *builder, bool with_hosts)
{
	struct forest *forest = builder->forest;
	const struct graph *graph = forest->graph;

	for (uint32_t t = 0; t < graph->target_count; t++) {
		const struct vertex *root = &graph->vertex[graph->targets[t].root];

		if (graph->targets[t].port || (root->host_lids > 0) != with_hosts)
			continue;
		if (with_hosts) {
			struct tree tree = forest_tree(forest, t);

			memcpy(tree.next,
			       forest_tree(forest, root->end_target - root->host_lids).next,
			       graph->count);
			tree.next[tree.root] = 0;
		} else {
			build_tree(builder, t);
		}
	}
}

/* Grows each tree again, now that it can see the load of all the others. */
static void rebuild_hosts(struct builder *builder, uint64_t bound)
{
	struct forest *forest = builder->forest;
	float threshold = K("RT", 0.6) * (float)loads_busiest(forest->loads, NULL);

	loads_set_prices(forest->loads, forest->loads->hop, K("RK", 2),
			 MAX(threshold, (float)bound));
	for (unsigned lane = 0; forest->ranks[lane]; lane++)
		ranks_forget_refusals(forest->ranks[lane]);
	builder->growth.safe_tree = builder->previous;
	for (uint32_t i = 0; i < forest->visit_count; i++) {
		struct tree tree = forest_tree(forest, forest->visits[i]), previous = tree;

		previous.next = memcpy(builder->previous, tree.next, forest->graph->count + 1);
		forest_load(forest, &tree, -1);
		memset(tree.next, NO_ROUTE, forest->graph->count);
		tree.next[tree.root] = previous.next[tree.root];
		grower_grow(builder->grower, &tree, &builder->growth);
		tree_drop(&previous);
		forest_load(forest, &tree, 1);
	}
}

/* The switch with the most hosts, in the part with the most. */
static uint32_t first_seed(const struct graph *graph)
{
	g_autofree uint32_t *hosts = numbers_new(graph->count, 0);
	uint64_t most = 0;
	uint32_t seed = 0;

	for (uint32_t u = 0; u < graph->count; u++)
		hosts[graph->vertex[u].part] += graph->vertex[u].hosts;
	for (uint32_t u = 0; u < graph->count; u++) {
		const struct vertex *vertex = &graph->vertex[u];
		uint64_t key = (uint64_t)hosts[vertex->part] << 32 | vertex->hosts;

		if (key > most) {
			most = key;
			seed = u;
		}
	}
	return seed;
}

/* Switches with hosts that lie far apart. Returns how many there are, up to `lanes`. */
static unsigned choose_seeds(const struct graph *graph, unsigned lanes, uint32_t *seeds)
{
	g_autofree uint32_t *distance = numbers_new(graph->count, 0);
	g_autofree uint32_t *queue = numbers_new(graph->count, 0);
	unsigned count = 1;

	for (seeds[0] = first_seed(graph); count < lanes && graph->count; count++) {
		memset(distance, 0xff, graph->count * sizeof(*distance));
		memcpy(queue, seeds, count * sizeof(*seeds));
		uint32_t last = graph_flood(graph, queue, count, distance) - 1;

		while (last >= count && !graph->vertex[queue[last]].hosts)
			last--;
		if (last < count)
			break;
		seeds[count] = queue[last];
	}
	return count;
}

/* Grows a cluster around each seed, always the one with the fewest hosts, and gives it a lane. */
static void deal_lanes(struct plan_basis *draft, uint32_t *const *orders)
{
	const struct graph *graph = draft->graph;
	uint32_t lanes = draft->routes->lane_count, hosts[LANES_MAX] = { 0 }, at[LANES_MAX] = { 0 };
	g_autofree bool *dealt = g_new0(bool, graph->count + 1);

	for (uint32_t done = 0; done < graph->count; done++) {
		unsigned lane = 0;

		for (unsigned other = 1; other < lanes; other++)
			if (hosts[other] < hosts[lane])
				lane = other;
		while (dealt[orders[lane][at[lane]]])
			at[lane]++;
		const struct vertex *vertex = &graph->vertex[orders[lane][at[lane]]];

		dealt[orders[lane][at[lane]]] = true;
		hosts[lane] += vertex->hosts;
		for (uint32_t t = vertex->first_target; t < vertex->end_target; t++)
			draft->routes->lane[graph->targets[t].lid] = lane;
	}
}

static void start_lanes(struct builder *builder, struct plan_basis *draft, unsigned lanes,
			const uint8_t *dimension)
{
	uint32_t seeds[LANES_MAX], *orders[LANES_MAX] = { 0 };

	lanes = draft->routes->lane_count = choose_seeds(draft->graph, lanes, seeds);
	for (unsigned lane = 0; lane < lanes; lane++) {
		orders[lane] = graph_order_from(draft->graph, seeds[lane]);
		builder->spans[lane] = start_lane(draft, lane, orders[lane], dimension);
		ranks_count(draft->ranks[lane]);
		span_hold(draft->ranks[lane], builder->spans[lane]);
	}
	deal_lanes(draft, orders);
	for (unsigned lane = 0; lane < lanes; lane++)
		g_free(orders[lane]);
}

void route_general(struct plan_basis *draft, unsigned lanes, bool by_dimension)
{
	const struct load_limits *limits = &draft->survey->limits;
	float mean = (float)limits->mean,
	      hop = mean * (by_dimension ? K("DHOP", 1) : K("HOP", 0.25));
	struct builder builder = { 0 };

	start_lanes(&builder, draft, lanes, by_dimension ? draft->survey->dimension : NULL);
	builder_begin(&builder, draft);
	unsigned rebuilds = by_dimension ?
				    K("DREB", 0) :
				    affordable_passes(builder.forest, 0, 8 * K("REB", 2)) / 8;
	struct polish_recipe recipe = graph_recipe(builder.forest, hop);

	builder.growth.new_turn = mean * (by_dimension ? K("DNEW", 20) : K("NEW", 0));
	loads_set_prices(draft->loads, hop, 0, 0);
	build_hosts(&builder, hop, mean);
	build_switches(&builder, false);
	/* Only multicast needs its span from here on. */
	for (unsigned lane = 1; lane < draft->routes->lane_count; lane++)
		span_drop(draft->ranks[lane], builder.spans[lane]);
	for (unsigned pass = 0; pass < rebuilds; pass++)
		rebuild_hosts(&builder, limits->bound);
	polish(builder.forest, &recipe, limits->bound);
	build_switches(&builder, true);
	builder_end(&builder, draft);
}

void route_up_down(struct plan_basis *draft)
{
	g_autofree uint32_t *order = graph_order_from(draft->graph, first_seed(draft->graph));
	float mean = (float)draft->survey->limits.mean;
	struct builder builder = { .spans = { start_lane(draft, 0, order, NULL) } };

	builder_begin(&builder, draft);
	loads_set_prices(draft->loads, mean, 0, 0);
	build_hosts(&builder, mean, mean);
	build_switches(&builder, false);
	build_switches(&builder, true);
	builder_end(&builder, draft);
}
