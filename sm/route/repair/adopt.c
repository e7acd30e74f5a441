/*
 * Adoption: ranks and loads are rebuilt from the tables found, and a repair does the rest.
 *
 * Other managers keep only the paths between hosts free of credit loops, and leave no room for a
 * multicast tree. Then the turns are sifted first, so that those paths are the last to give way.
 */
#include <errno.h>
#include <glib.h>

#include "sm/route/basis.h"
#include "sm/route/graph/sift.h"
#include "sm/route/graph/span.h"

/* So much work goes into further attempts, while each cuts some path between hosts. */
#define SPARE_VISITS 1e7

enum { FIRST_SIFTING = 1, ATTEMPTS_MAX = 32 };

/* The minimum cuts that force a tree in take too long on more. There the tree chooses first. */
enum { CHANNELS_WORTH_FORCING = 1500 };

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
				routes_set(routes, node, unheld[i], NO_ROUTE);
		needed += part_lids[graph->vertex[u].part];
		set += count_set(routes->lft[node], routes->top);
	}
	return needed ? (double)set / (double)needed : 0;
}

struct adoption {
	const struct shape *shape;
	const struct plan_options *options;
	struct routes *found; /* with no entry for a LID that nobody holds */
	struct sift *sift; /* of those, made when first needed */
	double visits; /* the work done so far */
};

static uint32_t *order_for(const struct shape *shape, unsigned attempt)
{
	const struct graph *graph = shape->graph;

	if (attempt <= FIRST_SIFTING && shape->levels)
		return levels_height_order(shape->levels, graph);
	unsigned step = MAX(attempt, FIRST_SIFTING) - FIRST_SIFTING;

	return graph_order_from(graph, (uint64_t)step * graph->count / ATTEMPTS_MAX);
}

/* Completes a tree that has no root, with the branches that go with `order`. */
static void propose_tree(struct plan_basis *candidate, const uint32_t *order)
{
	const struct shape *shape = candidate->shape;
	g_autofree uint8_t *tree = span_of_routes(candidate->graph, candidate->routes);

	if (memchr(tree, 0, candidate->graph->count))
		return;
	g_autofree uint8_t *proposed = span_along(candidate->graph, order, shape->dimension);

	for (uint32_t u = 0; u < candidate->graph->count; u++)
		if (tree[u] == NO_ROUTE && (shape->levels || !proposed[u]))
			tree[u] = proposed[u];
	span_store(candidate->graph, tree, candidate->routes);
}

/* Blanks the entries whose turns are not held. */
static void blank_refused(struct plan_basis *candidate, const struct routes *found)
{
	const struct graph *graph = candidate->graph;
	struct ranks *ranks = candidate->ranks;
	g_autofree const uint8_t **rows = graph_rows(graph, found);

	for (uint32_t u = 0; u < graph->count; u++)
		for (lid_t lid = 1; lid <= found->top; lid++)
			if (ranks_lack_turn(ranks, rows, u, lid))
				routes_set(candidate->routes, graph->vertex[u].node, lid, NO_ROUTE);
}

/* The ways to one LID make a tree whose turns are held in one direction already. NULL if none fits.
 */
static uint8_t *span_like_a_lid(struct ranks *ranks, const struct routes *found)
{
	const struct graph *graph = ranks->graph;
	g_autofree uint8_t *wanted = g_malloc(graph->count + 1);
	int64_t least_effort = ranks->effort - (int64_t)SPARE_VISITS;
	uint8_t *span = NULL;

	for (uint32_t root = 0; !span && root < graph->count && ranks->effort > least_effort;
	     root++) {
		if (!graph->vertex[root].hosts)
			continue;
		lid_t lid = graph->targets[graph->vertex[root].end_target - 1].lid;

		for (uint32_t u = 0; u < graph->count; u++)
			wanted[u] = u == root ? 0 : routes_port(found, graph->vertex[u].node, lid);
		ranks_forget_refusals(ranks);
		span = span_fit(ranks, wanted, SPAN_FIT);
		ranks->effort -= graph->channel_count;
	}
	return span;
}

/*
 * Paths between hosts have the first choice of turns. Then comes a spanning tree, along which any
 * other entry can be filled in without moving them. The other entries stay if they fit.
 */
static void sift_turns(struct adoption *adoption, struct plan_basis *candidate, unsigned attempt)
{
	struct ranks *ranks = candidate->ranks;
	g_autofree uint8_t *wanted = span_of_routes(candidate->graph, candidate->routes);

	if (!adoption->sift)
		adoption->sift = sift_new(candidate->graph, adoption->found);
	sift_hold_host_turns(adoption->sift, ranks);
	g_autofree uint8_t *span = span_fit(ranks, wanted, SPAN_FIT);

	if (!span && attempt == FIRST_SIFTING)
		span = span_like_a_lid(ranks, adoption->found);
	if (!span && candidate->graph->channel_count <= CHANNELS_WORTH_FORCING)
		span = span_fit(ranks, wanted, SPAN_FORCE);
	adoption->visits += (double)(INT64_MAX - ranks->effort);
	if (!span) {
		ranks_count(ranks);
		span = span_fit(ranks, wanted, SPAN_FORCE);
		sift_hold_host_turns(adoption->sift, ranks);
	}
	if (span)
		span_store(candidate->graph, span, candidate->routes);
	ranks_limit_effort(ranks);
	sift_hold_other_turns(adoption->sift, ranks);
	blank_refused(candidate, adoption->found);
	ranks_count(ranks);
}

/* Ranks start as those of a fresh plan would. NULL if unsifted tables hold a credit loop. */
static struct plan_basis *rank_tables(struct adoption *adoption, unsigned attempt)
{
	const struct shape *shape = adoption->shape;
	struct plan_basis *candidate =
		basis_new(shape, adoption->found->lanes, adoption->options->threads);
	g_autofree uint32_t *order = order_for(shape, attempt);

	candidate->is_adopted = true;
	basis_take_tables(candidate, adoption->found, shape->fabric);
	if (attempt > FIRST_SIFTING)
		memset(candidate->routes->tree_uplink, NO_ROUTE, candidate->routes->node_count);
	propose_tree(candidate, order);
	struct ranks *ranks = candidate->ranks =
		ranks_new(candidate->graph, candidate->routes->lanes, NULL);

	ranks_set_up_down(ranks, order, shape->dimension);
	ranks_count(ranks);
	if (attempt >= FIRST_SIFTING)
		sift_turns(adoption, candidate, attempt);
	ranks_hold_tables(ranks, candidate->routes, 2, candidate->threads);
	if (!ranks_sort(ranks)) {
		basis_free(candidate);
		return NULL;
	}
	basis_measure(candidate, candidate->loads);
	basis_count_aggregation(candidate);
	return candidate;
}

static struct plan_basis *mend_tables(struct adoption *adoption, unsigned attempt)
{
	struct plan_basis *candidate = rank_tables(adoption, attempt);

	if (candidate && !basis_repair_fully(candidate, NULL)) {
		basis_free(candidate);
		candidate = rank_tables(adoption, attempt);
		basis_repair(candidate, NULL, REPAIR_GENTLY);
	}
	return candidate;
}

static uint64_t host_paths_cut(const struct plan_basis *candidate, const struct routes *have)
{
	struct waves *waves = waves_to(candidate, have);
	uint64_t cut = waves->host_paths_cut;

	shared_release(waves);
	return cut;
}

/* The first attempt keeps every turn. The others sift them, each from another root. */
static struct plan_basis *least_harmful(struct adoption *adoption, const struct routes *have,
					bool *has_loop)
{
	struct plan_basis *best = NULL;
	uint64_t least = UINT64_MAX;
	bool is_last = false;

	for (unsigned attempt = 0; least && !is_last; attempt++) {
		struct plan_basis *candidate = mend_tables(adoption, attempt);

		adoption->visits += graph_visits(adoption->shape->graph);
		is_last = attempt >= FIRST_SIFTING &&
			  (adoption->visits > SPARE_VISITS || attempt + 1 == ATTEMPTS_MAX);
		if (!candidate) {
			*has_loop = true;
			continue;
		}
		uint64_t cut = is_last && !best ? 0 : host_paths_cut(candidate, have);
		struct plan_basis *worse = cut < least ? best : candidate;

		best = cut < least ? candidate : best;
		least = MIN(least, cut);
		if (worse)
			basis_free(worse);
	}
	return best;
}

/* A fresh plan is better balanced than one that is mostly filled in. */
static bool may_start_afresh(const struct adoption *adoption, const struct routes *have)
{
	struct plan *fresh;

	if (plan_make(adoption->shape->fabric, adoption->options, &fresh, NULL))
		return false;
	bool harmless = !host_paths_cut(fresh->basis, have);

	shared_release(fresh);
	return harmless;
}

static int check_found(struct adoption *adoption, const struct routes *found, struct error *err)
{
	struct plan_basis *tidied =
		basis_new(adoption->shape, found->lanes, adoption->options->threads);

	basis_take_tables(tidied, found, adoption->shape->fabric);
	adoption->found = shared_hold(tidied->routes);
	double share = tidy_tables(tidied);

	basis_free(tidied);
	if (!share || (share <= 0.5 && may_start_afresh(adoption, found)))
		return error_set(err, -ENOENT, "the tables lack most of their entries");
	return 0;
}

int plan_adopt(const struct fabric *fabric, const struct routes *found,
	       const struct plan_options *options, struct plan **plan, struct error *err)
{
	struct adoption adoption = { .shape = shape_new(fabric, options->threads),
				     .options = options };
	int status = check_found(&adoption, found, err);
	bool has_loop = false;
	struct plan_basis *candidate = status ? NULL : least_harmful(&adoption, found, &has_loop);

	g_clear_pointer(&adoption.sift, sift_free);
	shared_release(adoption.found);
	shared_release(adoption.shape);
	return status ?:
			basis_finish(candidate, options, ROUTER_ADOPTED,
				     has_loop ? "the tables on the switches hold a credit loop, so "
						"the entries that close it are replaced" :
						"the routes that the switches already had are kept",
				     plan, err);
}
