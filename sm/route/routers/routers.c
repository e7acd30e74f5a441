/* The routers: each chooses starting ranks, and settings for the steps that they share. */
#include <glib.h>

#include "sm/route/basis.h"
#include "sm/route/graph/span.h"
#include "sm/route/routers/build.h"
#include "sm/route/routers/fill.h"
#include "sm/route/routers/polish.h"
#include "sm/route/routers/straighten.h"

static const struct polish_recipe tree_polish = {
	.hop = 1,
	.depth = { 0.9F, 0.05F },
	.steepness = { 64, 1000 },
	.keeps_spread = true,
	.least_passes = 5,
	.most_passes = 8,
	.most_full_passes = 1,
};

/* A cable this far above the bound counts for more than an even spread. */
#define UNBEARABLE 1.08

static const struct polish_recipe graph_polish = {
	.hop = 0.25F,
	.depth = { 0.25F, 0.04F },
	.steepness = { 8, 64 },
	.least_passes = 2,
	.most_passes = 8,
	.most_full_passes = 8,
};

/* Near the bound, the last few paths are worth moving even where they would rather converge. */
#define NEAR_BOUND 1.06

static const struct polish_recipe final_polish = {
	.hop = 0.25F,
	.depth = { 0.1F, 0.1F },
	.steepness = { 2000, 2000 },
	.unrest = 0.3F,
	.least_passes = 1,
	.most_passes = 20,
};

static const struct polish_recipe aggregation_polish = {
	.hop = 1,
	.depth = { 0.9F, 0.05F },
	.steepness = { 64, 1000 },
	.spares_hosts = true,
	.least_passes = 3,
	.most_passes = 8,
	.most_full_passes = 1,
};

/* For one lane, and for two. There far fewer turns need a rank, and each costs less. */
static const struct build_recipe dimension_builds[] = {
	{ .hop = 0.5F, .new_turn = 14 },
	{ .hop = 0.5F, .new_turn = 3, .dead_end = 1 },
};
static const struct build_recipe up_down_build = { .hop = 1 };

/* The first trees settle which turns the rest may use, and small changes here can matter much. */
static const struct build_recipe general_builds[GENERAL_VARIANTS][2] = {
	{ { .hop = 0.25F, .new_turn = 7 }, { .hop = 1, .new_turn = 2, .dead_end = 0.3F } },
	{ { .hop = 0.25F, .new_turn = 14 }, { .hop = 0.5F, .new_turn = 1 } },
	{ { .hop = 0.25F, .new_turn = 4 }, { .hop = 0.25F, .new_turn = 1, .dead_end = 0.3F } },
	{ { .hop = 0.5F, .new_turn = 9 }, { .hop = 0.5F, .new_turn = 3, .dead_end = 1 } },
};

/* The switch with the most hosts, in the part with the most. */
static uint32_t choose_root(const struct graph *graph)
{
	g_autofree uint32_t *hosts = numbers_new(graph->count, 0);
	uint64_t most = 0;
	uint32_t root = 0;

	for (uint32_t u = 0; u < graph->count; u++)
		hosts[graph->vertex[u].part] += graph->vertex[u].hosts;
	for (uint32_t u = 0; u < graph->count; u++) {
		const struct vertex *vertex = &graph->vertex[u];
		uint64_t key = (uint64_t)hosts[vertex->part] << 32 | vertex->hosts;

		if (key > most) {
			most = key;
			root = u;
		}
	}
	return root;
}

/* Up/down ranks, and the spanning tree that goes with them. */
static void start_ranks(struct plan_basis *candidate, const uint32_t *order,
			const uint8_t *dimension)
{
	candidate->ranks = ranks_new(candidate->graph, candidate->routes->lanes, NULL);
	ranks_set_up_down(candidate->ranks, order, dimension);
	candidate->span = span_along(candidate->graph, order, dimension);
	span_store(candidate->graph, candidate->span, candidate->routes);
}

static void polish_graph(struct forest *forest, const struct load_limits *limits)
{
	polish_forest(forest, &graph_polish, limits);
	uint64_t busiest = loads_busiest(forest->loads, NULL);
	double bound = (double)limits->bound;

	/* A bound that is only the mean load is hardly ever within reach. */
	if (busiest <= limits->bound || (double)busiest > NEAR_BOUND * bound ||
	    bound < limits->mean + 1)
		return;
	struct forest_copy *copy = forest_save(forest);

	polish_forest(forest, &final_polish, limits);
	if (loads_busiest(forest->loads, NULL) >= busiest)
		forest_restore(forest, copy);
	forest_copy_free(copy);
}

static void polish_tree(struct forest *forest, const struct load_limits *limits)
{
	struct load_limits bearable = *limits;
	struct polish_recipe crowding = tree_polish;

	polish_forest(forest, &tree_polish, limits);
	if ((double)loads_busiest(forest->loads, NULL) <= UNBEARABLE * (double)limits->bound)
		return;
	bearable.bound = (uint64_t)((1 + UNBEARABLE) / 2 * (double)limits->bound);
	crowding.keeps_spread = false;
	crowding.most_full_passes = 0;
	polish_forest(forest, &crowding, &bearable);
}

static void polish_tables(struct plan_basis *candidate)
{
	struct forest *forest = forest_new(candidate->loads, candidate->ranks, candidate->threads);

	forest_read(forest, candidate->routes);
	polish_tree(forest, &candidate->shape->limits);
	straighten_forest(forest);
	forest_write(forest, candidate->routes);
	forest_free(forest);
}

/* True if the formula alone meets the bound. */
static bool fill_fat_tree(struct plan_basis *candidate)
{
	const struct shape *shape = candidate->shape;
	g_autofree uint32_t *order = levels_height_order(shape->levels, candidate->graph);

	start_ranks(candidate, order, NULL);
	fill_tables(candidate->graph, shape->levels, order, shape->outline.host_order,
		    shape->outline.host_count, candidate->routes, candidate->threads);
	basis_measure(candidate, candidate->loads);
	return loads_busiest(candidate->loads, NULL) <= shape->limits.bound;
}

struct plan_basis *basis_by_formula(const struct shape *shape, const struct lanes *lanes)
{
	struct plan_basis *candidate = basis_new(shape, lanes, shape->threads);

	if (shape->levels && !shape->graph->aggregators && fill_fat_tree(candidate))
		return candidate;
	basis_free(candidate);
	return NULL;
}

static void route_fat_tree(struct plan_basis *candidate)
{
	if (fill_fat_tree(candidate))
		return;
	basis_hold_all(candidate, 1);
	polish_tables(candidate);
}

/* With no `balance`, the ranks stay as they start and nothing is polished. */
static void route_graph(struct plan_basis *candidate, const uint8_t *dimension,
			const struct build_recipe *recipe, bool balance)
{
	const struct load_limits *limits = &candidate->shape->limits;
	g_autofree uint32_t *order =
		graph_order_from(candidate->graph, choose_root(candidate->graph));

	start_ranks(candidate, order, dimension);
	struct forest *forest = forest_new(candidate->loads, candidate->ranks, candidate->threads);

	if (balance)
		ranks_count(candidate->ranks);
	span_hold(candidate->ranks, candidate->span);
	build_trees(forest, recipe, (float)limits->mean, candidate->span);
	if (balance) {
		ranks_forget_refusals(candidate->ranks);
		polish_graph(forest, limits);
	}
	build_other_trees(forest);
	forest_write(forest, candidate->routes);
	forest_free(forest);
}

/* Aggregation nodes get what the hosts have left. */
static void spread_aggregation(struct plan_basis *candidate)
{
	struct forest *forest =
		forest_new(candidate->all_loads, candidate->ranks, candidate->threads);

	basis_hold_all(candidate, 1);
	forest_read(forest, candidate->routes);
	polish_forest(forest, &aggregation_polish, &candidate->shape->limits);
	forest_write(forest, candidate->routes);
	forest_free(forest);
}

struct plan_basis *basis_route(const struct route_order *order, enum router router,
			       unsigned variant)
{
	struct plan_basis *candidate =
		basis_new(order->shape, order->lanes, order->options.threads);
	bool laned = order->lanes;

	if (router == ROUTER_FAT_TREE)
		route_fat_tree(candidate);
	else if (router == ROUTER_DIMENSION)
		route_graph(candidate, order->shape->dimension, &dimension_builds[laned], true);
	else if (router == ROUTER_GENERAL)
		route_graph(candidate, NULL, &general_builds[variant][laned], true);
	else
		route_graph(candidate, NULL, &up_down_build, false);
	basis_count_aggregation(candidate);
	if (candidate->all_loads && router != ROUTER_UP_DOWN)
		spread_aggregation(candidate);
	candidate->ranks->is_reordered = false;
	candidate->slack = (double)loads_busiest(candidate->loads, NULL) /
			   (double)MAX(order->shape->limits.bound, 1);
	return candidate;
}
