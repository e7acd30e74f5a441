/* Adoption: ranks and loads are rebuilt from the tables found, and a repair does the rest. */
#include <errno.h>
#include <glib.h>

#include "sm/route/basis.h"
#include "sm/route/graph/span.h"

static uint32_t count_set(const struct lft *lft, lid_t top)
{
	uint32_t count = 0;

	for (lid_t lid = 1; lft && lid <= top; lid++)
		count += lft->port[lid] != NO_ROUTE;
	return count;
}

/* Blanks the entries for LIDs that nobody holds. Returns the share of the others that are set. */
static double tidy_tables(struct plan_basis *candidate)
{
	const struct graph *graph = candidate->graph;
	struct routes *routes = candidate->routes;
	g_autofree uint32_t *part_lids = numbers_new(graph->count, 0);
	g_autofree lid_t *unheld = numbers_new(routes->top, 0);
	uint64_t set = 0, needed = 0, unheld_count = 0;

	for (lid_t lid = 1; lid <= routes->top; lid++) {
		const struct target *target = graph_target(graph, lid);

		if (target)
			part_lids[graph->vertex[target->root].part]++;
		else
			unheld[unheld_count++] = lid;
	}
	for (uint32_t u = 0; u < graph->count; u++) {
		node_id node = graph->vertex[u].node;

		for (uint32_t i = 0; i < unheld_count; i++)
			if (routes_port(routes, node, unheld[i]) != NO_ROUTE)
				routes_edit(routes, node)[unheld[i]] = NO_ROUTE;
		needed += part_lids[graph->vertex[u].part];
		set += count_set(routes->lft[node], routes->top);
	}
	return needed ? (double)set / (double)needed : 0;
}

/* Ranks that fit the tables, as near as can be to those that a fresh plan would start from. */
static int rank_tables(struct plan_basis *candidate, struct error *err)
{
	const struct shape *shape = candidate->shape;
	struct routes *routes = candidate->routes;
	g_autofree uint32_t *order = shape->levels ?
					     levels_height_order(shape->levels, candidate->graph) :
					     graph_order_from(candidate->graph, 0);
	g_autofree uint8_t *tree = span_of_routes(candidate->graph, routes);

	for (unsigned lane = 0; lane < routes->lane_count; lane++) {
		struct ranks *ranks = candidate->ranks[lane] = ranks_new(candidate->graph, NULL);

		ranks_set_up_down(ranks, order, shape->dimension);
		ranks_count(ranks);
		ranks_hold_tables(ranks, routes, lane, 2, candidate->threads);
		if (!ranks_sort(ranks))
			return error_set(err, -ELOOP, "the tables hold a credit loop on lane %u",
					 lane);
	}
	if (!memchr(tree, 0, candidate->graph->count)) {
		g_autofree uint8_t *proposed =
			span_along(candidate->graph, order, shape->dimension);

		for (uint32_t u = 0; u < candidate->graph->count; u++)
			if (tree[u] == NO_ROUTE && (shape->levels || !proposed[u]))
				tree[u] = proposed[u];
		span_store(candidate->graph, tree, routes);
	}
	return 0;
}

static int check_found(struct plan_basis *candidate, const struct plan_options *options,
		       struct error *err)
{
	struct routes *routes = candidate->routes;

	routes->lane_count = CLAMP(routes->lane_count, 1, lanes_allowed(options));
	for (lid_t lid = 0; lid <= routes->top; lid++) {
		if (!graph_target(candidate->graph, lid))
			routes->lane[lid] = 0;
		routes->lane_count = MAX(routes->lane_count, routes->lane[lid] + 1U);
	}
	if (routes->lane_count > lanes_allowed(options))
		return error_set(err, -ERANGE, "the tables use %u lanes and only %u are allowed",
				 routes->lane_count, lanes_allowed(options));
	if (tidy_tables(candidate) <= 0.5)
		return error_set(err, -ENOENT, "the tables lack most of their entries");
	return rank_tables(candidate, err);
}

static int candidate_found(const struct shape *shape, const struct routes *found,
			   const struct plan_options *options, struct plan_basis **result,
			   struct error *err)
{
	struct plan_basis *candidate = basis_new(shape, options->threads);

	basis_take_tables(candidate, found, shape->fabric);
	int status = check_found(candidate, options, err);

	if (status) {
		basis_free(candidate);
		return status;
	}
	loads_measure(candidate->loads, candidate->graph, candidate->routes, NULL,
		      candidate->threads);
	*result = candidate;
	return 0;
}

int plan_adopt(const struct fabric *fabric, const struct routes *found,
	       const struct plan_options *options, struct plan **plan, struct error *err)
{
	struct shape *shape = shape_new(fabric, options->threads);
	struct plan_basis *candidate;
	int status = candidate_found(shape, found, options, &candidate, err);

	if (!status && !basis_repair_fully(candidate, NULL)) {
		basis_free(candidate);
		status = candidate_found(shape, found, options, &candidate, err);
		if (!status)
			basis_repair(candidate, NULL, REPAIR_GENTLY);
	}
	shared_release(shape);
	return status ?:
			basis_finish(candidate, options, ROUTER_ADOPTED,
				     "the tables on the switches are free of credit loops", plan,
				     err);
}
