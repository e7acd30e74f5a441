/* Adoption: ranks and loads are rebuilt from the tables found, and a repair does the rest. */
#include <errno.h>
#include <glib.h>

#include "sm/route/basis.h"
#include "sm/route/span.h"

static uint32_t count_set(const struct lft *lft, lid_t top)
{
	uint32_t count = 0;

	for (lid_t lid = 1; lft && lid <= top; lid++)
		count += lft->port[lid] != NO_ROUTE;
	return count;
}

/* Blanks the entries for LIDs that nobody holds. Returns the share of the others that are set. */
static double tidy_tables(struct plan_basis *draft)
{
	const struct graph *graph = draft->graph;
	struct routes *routes = draft->routes;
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
static int rank_tables(struct plan_basis *draft, struct error *err)
{
	const struct survey *survey = draft->survey;
	struct routes *routes = draft->routes;
	g_autofree uint32_t *order = survey->levels ?
					     levels_height_order(survey->levels, draft->graph) :
					     graph_order_from(draft->graph, 0);
	g_autofree uint8_t *tree = span_of_routes(draft->graph, routes);

	for (unsigned lane = 0; lane < routes->lane_count; lane++) {
		struct ranks *ranks = draft->ranks[lane] = ranks_new(draft->graph, NULL);

		ranks_set_up_down(ranks, order, survey->dimension);
		ranks_count(ranks);
		ranks_hold_tables(ranks, routes, lane, 2, draft->threads);
		if (!ranks_sort(ranks))
			return error_set(err, -ELOOP, "the tables hold a credit loop on lane %u",
					 lane);
	}
	if (!memchr(tree, 0, draft->graph->count)) {
		g_autofree uint8_t *proposed = span_along(draft->graph, order, survey->dimension);

		for (uint32_t u = 0; u < draft->graph->count; u++)
			if (tree[u] == NO_ROUTE && (survey->levels || !proposed[u]))
				tree[u] = proposed[u];
		span_store(draft->graph, tree, routes);
	}
	return 0;
}

static int check_found(struct plan_basis *draft, const struct plan_options *options,
		       struct error *err)
{
	struct routes *routes = draft->routes;

	routes->lane_count = CLAMP(routes->lane_count, 1, lanes_allowed(options));
	for (lid_t lid = 0; lid <= routes->top; lid++) {
		if (!graph_target(draft->graph, lid))
			routes->lane[lid] = 0;
		routes->lane_count = MAX(routes->lane_count, routes->lane[lid] + 1U);
	}
	if (routes->lane_count > lanes_allowed(options))
		return error_set(err, -ERANGE, "the tables use %u lanes and only %u are allowed",
				 routes->lane_count, lanes_allowed(options));
	if (tidy_tables(draft) <= 0.5)
		return error_set(err, -ENOENT, "the tables lack most of their entries");
	return rank_tables(draft, err);
}

static int draft_found(const struct survey *survey, const struct routes *found,
		       const struct plan_options *options, struct plan_basis **result,
		       struct error *err)
{
	struct plan_basis *draft = basis_new(survey, options->threads);

	basis_take_tables(draft, found, survey->fabric);
	int status = check_found(draft, options, err);

	if (status) {
		basis_free(draft);
		return status;
	}
	loads_measure(draft->loads, draft->graph, draft->routes, NULL, draft->threads);
	*result = draft;
	return 0;
}

int plan_adopt(const struct fabric *fabric, const struct routes *found,
	       const struct plan_options *options, struct plan **plan, struct error *err)
{
	struct survey *survey = survey_new(fabric, options->threads);
	struct plan_basis *draft;
	int status = draft_found(survey, found, options, &draft, err);

	if (!status && !basis_repair_fully(draft, NULL)) {
		basis_free(draft);
		status = draft_found(survey, found, options, &draft, err);
		if (!status)
			basis_repair(draft, NULL, REPAIR_GENTLY);
	}
	shared_release(survey);
	return status ?:
			basis_finish(draft, options, ROUTER_ADOPTED,
				     "the tables on the switches are free of credit loops", plan,
				     err);
}
