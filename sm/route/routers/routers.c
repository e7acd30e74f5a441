/* The routers: each chooses starting ranks, and settings for the steps that they share. */
#include <glib.h>

#include "sm/route/basis.h"
#include "sm/route/graph/span.h"
#include "sm/route/routers/build.h"
#include "sm/route/routers/fill.h"
#include "sm/route/routers/lanes.h"
#include "sm/route/routers/polish.h"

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

static const struct build_recipe dimension_build = { .hop = 0.5F, .new_turn = 14 };
static const struct build_recipe up_down_build = { .hop = 1 };

/* The first trees settle which turns the rest may use, and small changes here can matter much. */
static const struct build_recipe general_builds[GENERAL_VARIANTS] = {
	{ .hop = 0.25F, .new_turn = 7 },
	{ .hop = 0.25F, .new_turn = 14 },
	{ .hop = 0.25F, .new_turn = 4 },
	{ .hop = 0.5F, .new_turn = 9 },
};

/* Gives a lane up/down ranks, and the spanning tree that goes with them. */
static void start_lane(struct plan_basis *candidate, unsigned lane, const uint32_t *order,
		       const uint8_t *dimension)
{
	candidate->ranks[lane] = ranks_new(candidate->graph, NULL);
	ranks_set_up_down(candidate->ranks[lane], order, dimension);
	candidate->spans[lane] = span_along(candidate->graph, order, dimension);
	if (!lane)
		span_store(candidate->graph, candidate->spans[lane], candidate->routes);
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
	const struct shape *shape = candidate->shape;
	struct forest *forest = forest_new(candidate->loads, candidate->ranks,
					   candidate->routes->lane, candidate->threads);

	forest_read(forest, candidate->routes);
	if (shape->levels)
		polish_tree(forest, &shape->limits);
	else
		polish_graph(forest, &shape->limits);
	forest_write(forest, candidate->routes);
	forest_free(forest);
}

void basis_polish(struct plan_basis *candidate)
{
	polish_tables(candidate);
	basis_count_aggregation(candidate);
}

/* True if the formula alone meets the bound. */
static bool fill_fat_tree(struct plan_basis *candidate, const struct routes *lanes_of)
{
	const struct shape *shape = candidate->shape;
	g_autofree uint32_t *order = levels_height_order(shape->levels, candidate->graph);

	if (lanes_of)
		lanes_copy(candidate->routes, lanes_of);
	for (unsigned lane = 0; lane < candidate->routes->lane_count; lane++)
		start_lane(candidate, lane, order, NULL);
	fill_tables(candidate->graph, shape->levels, order, shape->outline.host_order,
		    shape->outline.host_count, candidate->routes, candidate->threads);
	basis_measure(candidate, candidate->loads);
	return loads_busiest(candidate->loads, NULL) <= shape->limits.bound;
}

struct plan_basis *basis_by_formula(const struct shape *shape, const struct routes *lanes_of)
{
	struct plan_basis *candidate = basis_new(shape, shape->threads);

	if (shape->levels && !shape->graph->aggregators && fill_fat_tree(candidate, lanes_of))
		return candidate;
	basis_free(candidate);
	return NULL;
}

static void route_fat_tree(struct plan_basis *candidate, const struct routes *lanes_of)
{
	if (fill_fat_tree(candidate, lanes_of))
		return;
	basis_hold_all(candidate, 1);
	polish_tables(candidate);
}

/* With no `balance`, the ranks stay as they start and nothing is polished. */
static void route_graph(struct plan_basis *candidate, const struct route_order *order,
			const uint8_t *dimension, const struct build_recipe *recipe, bool balance)
{
	const struct load_limits *limits = &candidate->shape->limits;
	struct forest *forest = forest_new(candidate->loads, candidate->ranks,
					   candidate->routes->lane, candidate->threads);
	uint32_t *orders[LANES_MAX];
	uint8_t **spans = candidate->spans;

	if (order->lanes_of)
		lanes_keep(candidate->graph, order->lanes_of, candidate->routes, orders);
	else
		lanes_deal(candidate->graph, balance ? lanes_allowed(&order->options) : 1,
			   candidate->routes, orders);
	for (unsigned lane = 0; lane < candidate->routes->lane_count; lane++) {
		start_lane(candidate, lane, orders[lane], dimension);
		g_free(orders[lane]);
		if (balance)
			ranks_count(candidate->ranks[lane]);
		span_hold(candidate->ranks[lane], spans[lane]);
	}
	build_trees(forest, recipe, (float)limits->mean, spans);
	for (unsigned lane = 0; lane < LANES_MAX && spans[lane]; lane++) {
		/* Only multicast needs its span from here on. */
		if (lane && !order->lanes_of) {
			span_drop(candidate->ranks[lane], spans[lane]);
			g_clear_pointer(&spans[lane], g_free);
		}
		if (balance)
			ranks_forget_refusals(candidate->ranks[lane]);
	}
	if (balance)
		polish_graph(forest, limits);
	build_other_trees(forest);
	forest_write(forest, candidate->routes);
	forest_free(forest);
}

/* Aggregation nodes get what the hosts have left. */
static void spread_aggregation(struct plan_basis *candidate)
{
	struct forest *forest = forest_new(candidate->all_loads, candidate->ranks,
					   candidate->routes->lane, candidate->threads);

	basis_hold_all(candidate, 1);
	forest_read(forest, candidate->routes);
	polish_forest(forest, &aggregation_polish, &candidate->shape->limits);
	forest_write(forest, candidate->routes);
	forest_free(forest);
}

struct plan_basis *basis_route(const struct route_order *order, enum router router,
			       unsigned variant)
{
	struct plan_basis *candidate = basis_new(order->shape, order->options.threads);

	if (router == ROUTER_FAT_TREE)
		route_fat_tree(candidate, order->lanes_of);
	else if (router == ROUTER_DIMENSION)
		route_graph(candidate, order, order->shape->dimension, &dimension_build, true);
	else if (router == ROUTER_GENERAL)
		route_graph(candidate, order, NULL, &general_builds[variant], true);
	else
		route_graph(candidate, order, NULL, &up_down_build, false);
	basis_count_aggregation(candidate);
	if (candidate->all_loads && router != ROUTER_UP_DOWN)
		spread_aggregation(candidate);
	for (struct ranks **ranks = candidate->ranks; *ranks; ranks++)
		(*ranks)->is_reordered = false;
	candidate->slack = (double)loads_busiest(candidate->loads, NULL) /
			   (double)MAX(order->shape->limits.bound, 1);
	return candidate;
}
