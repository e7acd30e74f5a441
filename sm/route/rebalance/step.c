/*
 * A way from any tables to any others, on which no path is lost.
 *
 * Tables that fit two sets of ranks can be reached from all that fit the first, and left for all
 * that fit the second. Such tables exist if one span fits both. A span fits the up/down ranks of
 * any order that follows its branches, and so does every span in which each switch hangs from an
 * earlier one. So orders and spans improve each other by turns: each order follows the goal's at
 * least one switch further than the last, and in practice a few steps do it all.
 *
 * The spans make it certain. To keep a step balanced, both its ranks then take in as many of the
 * goal's turns as they can.
 */
#include <glib.h>

#include "sm/route/basis.h"
#include "sm/route/graph/sift.h"
#include "sm/route/graph/span.h"
#include "sm/route/routers/forest.h"

/* Channels above the goal's busiest cost this much more. */
#define STEEPNESS 8

/* Each switch after the neighbour that leads to it in `span`, and else by rising `key`. */
static uint32_t *order_along(const struct graph *graph, const uint8_t *span, const uint64_t *key)
{
	g_autofree bool *met = g_new0(bool, graph->count + 1);
	uint32_t *order = numbers_new(graph->count, 0);

	for (uint32_t placed = 0, end = 0; placed < graph->count; placed++) {
		if (placed == end) {
			uint32_t root = NO_SWITCH;

			for (uint32_t u = 0; u < graph->count; u++)
				if (!met[u] && (root == NO_SWITCH || key[u] < key[root]))
					root = u;
			met[order[end++] = root] = true;
		}
		uint32_t best = placed;

		for (uint32_t i = placed; i < end; i++)
			if (key[order[i]] < key[order[best]])
				best = i;
		uint32_t u = order[best];

		order[best] = order[placed];
		order[placed] = u;
		for (port_id c = graph->vertex[u].first; c < graph->vertex[u].end; c++)
			if (span_has(graph, span, c) && !met[graph->to[c]])
				met[order[end++] = graph->to[c]] = true;
	}
	return order;
}

/* By switch, its place in an order that follows the goal's span and agrees with its ranks. */
static uint64_t *goal_places(const struct ranks *ranks, const uint8_t *span)
{
	const struct graph *graph = ranks->graph;
	uint64_t *place = g_new(uint64_t, graph->count + 1);

	for (uint32_t u = 0; u < graph->count; u++)
		place[u] = span[u] ? ~ranks->rank[graph->vertex[u].base + span[u]] : 0;
	g_autofree uint32_t *order = order_along(graph, span, place);

	for (uint32_t i = 0; i < graph->count; i++)
		place[order[i]] = i;
	return place;
}

/* Where the ranks have to get to. */
struct course {
	const struct graph *graph;
	const struct lanes *lanes;
	const uint8_t *span;
	uint64_t *place;
	struct sift *sift;
};

/* Of its earlier neighbours each switch takes the goal's parent, or the one of the lowest place. */
static uint8_t *next_span(const struct course *course, const uint8_t *from)
{
	const struct graph *graph = course->graph;
	g_autofree uint32_t *order = order_along(graph, from, course->place);
	g_autofree uint32_t *position = graph_positions(graph, order);
	uint8_t *span = g_malloc0(graph->count + 1);

	for (uint32_t u = 0; u < graph->count; u++) {
		uint64_t least = UINT64_MAX;

		for (port_id c = graph->vertex[u].first; c < graph->vertex[u].end; c++) {
			uint32_t v = graph->to[c];

			if (v == graph->count || position[v] > position[u])
				continue;
			uint64_t key =
				graph->number[c] == course->span[u] ? 0 : 1 + course->place[v];

			key += graph->routable[c] ? 0 : graph->count;
			if (key < least) {
				least = key;
				span[u] = graph->number[c];
			}
		}
	}
	return span;
}

/* Holds all of a span, or none of it. */
static bool take_span(struct ranks *ranks, const uint8_t *span)
{
	g_autofree uint8_t *found = span_fit(ranks, span, SPAN_EXACT);

	ranks_forget_refusals(ranks);
	return found != NULL;
}

/* Holds the span nearest to the goal's that fits the old turns. NULL if it finds none. */
static uint8_t *advance_span(const struct course *course, struct ranks *ranks,
			     const uint8_t *wanted)
{
	if (take_span(ranks, course->span))
		return g_memdup2(course->span, course->graph->count + 1);
	uint8_t *span = span_fit(ranks, wanted, SPAN_EXACT) ?: span_fit(ranks, wanted, SPAN_STAY);

	while (span) {
		g_autofree uint8_t *next = next_span(course, span);

		span_drop(ranks, span);
		ranks_forget_refusals(ranks);
		if (!memcmp(next, span, course->graph->count) || !take_span(ranks, next)) {
			take_span(ranks, span);
			break;
		}
		memcpy(span, next, course->graph->count);
	}
	return span;
}

static void take_goal_turns(const struct course *course, struct ranks *ranks)
{
	ranks_limit_effort(ranks);
	sift_hold_host_turns(course->sift, ranks);
	sift_hold_other_turns(course->sift, ranks);
	ranks_fix(ranks);
}

/* Ranks that hold both a span and the next. */
static struct ranks *ranks_beyond(const struct course *course, const uint8_t *span)
{
	g_autofree uint32_t *order = order_along(course->graph, span, course->place);
	g_autofree uint8_t *next = next_span(course, span);
	struct ranks *ranks = ranks_new(course->graph, course->lanes, NULL);

	ranks_set_up_down(ranks, order, NULL);
	ranks_count(ranks);
	span_hold(ranks, span);
	span_hold(ranks, next);
	take_goal_turns(course, ranks);
	return ranks;
}

/* Gives it ranks that hold the old tables, the next ones ahead, and a span that fits both. */
static bool rank_step(struct plan_basis *step, const struct plan_basis *old,
		      const struct plan_basis *goal)
{
	const struct graph *graph = step->graph;
	const struct ranks *was = old->ranks;
	struct ranks *ranks = step->ranks = ranks_new(graph, was->lanes, was->ahead ?: was->rank);
	g_autofree uint64_t *place = goal_places(goal->ranks, goal->span);
	g_autofree uint8_t *tree = span_of_routes(graph, old->routes);
	struct course course = { graph, was->lanes, goal->span, place, NULL };

	ranks_count(ranks);
	ranks_hold_tables(ranks, old->routes, 1, step->threads);
	uint8_t *span = step->span = advance_span(&course, ranks, tree);

	if (!span)
		return false;
	course.sift = sift_new(graph, goal->routes);
	take_goal_turns(&course, ranks);
	struct ranks *next = ranks_share(graph, goal->ranks);

	if (!span_hold(next, span)) {
		ranks_free(next);
		next = ranks_beyond(&course, span);
	}
	ranks_set_ahead(ranks, next->rank);
	ranks_free(next);
	sift_free(course.sift);
	return true;
}

static bool turns_fit(const struct tree *tree, uint32_t u)
{
	return ranks_fit_needs(tree->ranks, tree_needs(tree, tree_exit(tree, u)));
}

/* Regrows the parts of a tree whose turns do not fit. */
static void fit_tree(struct forest *forest, uint32_t t, struct grower *grower,
		     struct weights *weights, const uint8_t *span)
{
	const struct target *target = &forest->graph->targets[t];
	struct tree tree = forest_tree(forest, t);
	struct growth growth = { .loads = forest->loads, .safe_span = span };
	bool whole = true;

	weights_find(weights, &tree);
	for (uint32_t i = 0; whole && i < weights->count; i++)
		whole = turns_fit(&tree, weights->upstream[i]);
	if (whole)
		return;
	if (target->is_host)
		weights_load(weights, &tree, -1, forest->loads);
	for (uint32_t i = weights->count; i--;) {
		uint32_t u = weights->upstream[i];

		if (tree.next[tree.graph->to[tree_exit(&tree, u)]] == NO_ROUTE ||
		    !turns_fit(&tree, u))
			tree.next[u] = NO_ROUTE;
	}
	grower_grow(grower, &tree, &growth);
	if (!target->is_host)
		return;
	weights_find(weights, &tree);
	weights_load(weights, &tree, 1, forest->loads);
}

static void fit_tables(struct plan_basis *step, const struct plan_basis *goal)
{
	const struct graph *graph = step->graph;
	struct forest *forest = forest_new(step->loads, step->ranks, step->threads);
	struct grower *grower = grower_new(graph);
	struct weights weights;

	weights_init(&weights, step->loads);
	forest_read(forest, goal->routes);
	memcpy(step->loads->paths, goal->loads->paths,
	       graph->fabric->port_count * sizeof(*goal->loads->paths));
	loads_set_prices(step->loads, (float)step->summary.limits.mean, STEEPNESS,
			 (float)loads_busiest(goal->loads, NULL));
	for (uint32_t i = 0; i < forest->visit_count; i++)
		fit_tree(forest, forest->visits[i], grower, &weights, step->span);
	for (uint32_t t = 0; t < graph->target_count; t++)
		if (!graph->targets[t].is_host)
			fit_tree(forest, t, grower, &weights, step->span);
	forest_write(forest, step->routes);
	weights_destroy(&weights);
	grower_free(grower);
	forest_free(forest);
}

struct plan_basis *basis_step(const struct plan_basis *old, const struct plan_basis *goal)
{
	struct plan_basis *step = basis_new(goal->shape, goal->routes->lanes, goal->threads);

	if (!rank_step(step, old, goal)) {
		basis_free(step);
		return NULL;
	}
	basis_take_tables(step, goal->routes, goal->shape->fabric);
	span_store(step->graph, step->span, step->routes);
	fit_tables(step, goal);
	basis_count_aggregation(step);
	step->slack = goal->slack;
	return step;
}
