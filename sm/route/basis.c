#include "sm/route/basis.h"

#include <glib.h>

#include "ib/base/parallel.h"
#include "ib/verify/verify.h"
#include "sm/route/graph/span.h"

/* A smaller fabric's shape is found in no time. */
#define VISITS_WORTH_SPARING 1e5
#define SLIGHT_CHANGE 0.05

struct judge {
	struct shared shared;
	pthread_mutex_t lock;
	struct verifier *verifier;
};

static void destroy_judge(void *object)
{
	struct judge *judge = object;

	verifier_free(judge->verifier);
	pthread_mutex_destroy(&judge->lock);
	g_free(judge);
}

static struct judge *judge_new(unsigned threads)
{
	struct judge *judge = g_new(struct judge, 1);

	shared_init(judge, destroy_judge);
	pthread_mutex_init(&judge->lock, NULL);
	judge->verifier = verifier_new(threads);
	return judge;
}

static struct shape_summary summarise_shape(const struct shape *shape)
{
	shape_complete(shape);
	return (struct shape_summary){ shape->limits, shape->levels != NULL,
				       graph_visits(shape->graph),
				       graph_count_parts(shape->graph) };
}

static bool summary_suits(const struct shape_summary *summary, const struct graph *graph)
{
	return graph_visits(graph) > VISITS_WORTH_SPARING &&
	       fabs(graph_visits(graph) / summary->visits - 1) < SLIGHT_CHANGE &&
	       graph_count_parts(graph) == summary->parts;
}

static struct plan_basis *new_candidate(const struct shape *shape, unsigned threads,
					struct shape_summary summary)
{
	struct plan_basis *candidate = g_new(struct plan_basis, 1);

	*candidate = (struct plan_basis){
		.shape = shared_hold(shape),
		.graph = shape->graph,
		.threads = parallel_threads(threads),
		.summary = summary,
		.slack = 1,
	};
	return candidate;
}

struct plan_basis *basis_new(const struct shape *shape, const struct lanes *lanes, unsigned threads)
{
	struct plan_basis *candidate = new_candidate(shape, threads, summarise_shape(shape));

	candidate->routes = routes_new(shape->fabric->node_count, shape->graph->top);
	candidate->routes->lanes = shared_hold(lanes);
	candidate->loads = loads_new(shape->graph, false, NULL);
	return candidate;
}

void basis_free(struct plan_basis *candidate)
{
	ranks_free(candidate->ranks);
	g_free(candidate->span);
	shared_release(candidate->goal);
	loads_free(candidate->loads);
	loads_free(candidate->all_loads);
	shared_release(candidate->routes);
	shared_release(candidate->judge);
	shared_release(candidate->shape);
	g_free(candidate);
}

void basis_hold_all(struct plan_basis *candidate, unsigned times)
{
	g_autofree uint8_t *tree = span_of_routes(candidate->graph, candidate->routes);

	ranks_count(candidate->ranks);
	ranks_hold_tables(candidate->ranks, candidate->routes, times, candidate->threads);
	span_hold(candidate->ranks, tree);
}

void basis_measure(const struct plan_basis *candidate, struct loads *loads)
{
	loads_measure(loads, &(struct paths){ candidate->graph, candidate->routes, NULL, NULL },
		      candidate->threads);
}

void basis_count_aggregation(struct plan_basis *candidate)
{
	g_clear_pointer(&candidate->all_loads, loads_free);
	if (!candidate->graph->aggregators)
		return;
	candidate->all_loads = loads_new(candidate->graph, true, NULL);
	basis_measure(candidate, candidate->all_loads);
}

void basis_take_tables(struct plan_basis *candidate, const struct routes *routes,
		       const struct fabric *fabric)
{
	const struct fabric *now = candidate->shape->fabric;
	struct routes *old = candidate->routes;

	candidate->routes =
		routes_copy(routes, now->node_count, MAX(routes->top, candidate->graph->top));
	lanes_assign(&candidate->routes->lanes, old ? old->lanes : NULL);
	shared_release(old);
	for (node_id node = 0; node < MIN(now->node_count, fabric->node_count); node++) {
		if (candidate->graph->switch_of[node] != NO_SWITCH &&
		    fabric->nodes[node].guid == now->nodes[node].guid)
			continue;
		g_clear_pointer(&candidate->routes->lft[node], shared_release);
		candidate->routes->tree_uplink[node] = NO_ROUTE;
	}
}

struct plan_basis *basis_after(const struct plan *old, const struct shape *shape,
			       const struct lanes *lanes)
{
	const struct plan_basis *basis = old->basis;
	struct plan_basis *candidate = new_candidate(shape, basis->threads,
						     summary_suits(&basis->summary, shape->graph) ?
							     basis->summary :
							     summarise_shape(shape));

	if (shape->graph->follows)
		candidate->routes = routes_copy(old->routes, shape->fabric->node_count,
						MAX(old->routes->top, shape->graph->top));
	else
		basis_take_tables(candidate, old->routes, old->fabric);
	candidate->ranks = ranks_inherit(candidate->graph, basis->ranks);
	lanes_assign(&candidate->routes->lanes, lanes);
	lanes_assign(&candidate->ranks->lanes, lanes);
	candidate->loads = loads_new(candidate->graph, false, basis->loads);
	if (candidate->graph->aggregators)
		candidate->all_loads =
			loads_new(candidate->graph, true, basis->all_loads ?: basis->loads);
	candidate->slack = basis->slack;
	candidate->judge = shared_hold(basis->judge);
	return candidate;
}

static uint64_t count_unmoved(const struct plan_basis *candidate)
{
	const struct graph *graph = candidate->graph;
	uint64_t count = 0;

	for (uint32_t u = 0; u < graph->count; u++) {
		const struct vertex *vertex = &graph->vertex[u];

		for (port_id c = vertex->first; vertex->has_unrouted && c < vertex->end; c++) {
			if (graph->routable[c] || graph->to[c] == graph->count)
				continue;
			count += candidate->routes->tree_uplink[vertex->node] == graph->number[c];
			for (lid_t lid = 1; lid <= graph->top; lid++)
				count += routes_port(candidate->routes, vertex->node, lid) ==
					 graph->number[c];
		}
	}
	return count;
}

int basis_verify(const struct plan_basis *basis, const struct routes *routes, struct error *err)
{
	const struct fabric *fabric = basis->shape->fabric;
	struct verdict verdict;

	pthread_mutex_lock(&basis->judge->lock);
	bool sound = verifier_check(basis->judge->verifier, fabric, routes, VERIFY_ALL, &verdict);

	pthread_mutex_unlock(&basis->judge->lock);
	return sound ? 0 : verdict_error(&verdict, fabric, err);
}

static int verify(struct plan_basis *candidate, struct error *err)
{
	/* They came with tables that were copied, and do not suit the new ones. */
	g_clear_pointer(&candidate->routes->groups, shared_release);
	/* A switch that has no LID to reach has a table all the same. */
	for (uint32_t u = 0; u < candidate->graph->count; u++)
		if (!candidate->routes->lft[candidate->graph->vertex[u].node])
			routes_edit(candidate->routes, candidate->graph->vertex[u].node);
	if (!candidate->judge)
		candidate->judge = judge_new(candidate->threads);
	return basis_verify(candidate, candidate->routes, err);
}

static void destroy_plan(void *object)
{
	struct plan *plan = object;

	basis_free(plan->basis);
	g_free(plan);
}

int basis_finish(struct plan_basis *candidate, const struct plan_options *options,
		 enum router router, const char *reason, struct plan **result, struct error *err)
{
	int status = verify(candidate, err);

	if (status) {
		basis_free(candidate);
		return status;
	}
	/* Counts are large, and the tables give them back when a repair needs them. */
	ranks_fix(candidate->ranks);
	struct plan *plan = *result = g_new(struct plan, 1);

	*plan = (struct plan){ .fabric = candidate->shape->fabric,
			       .routes = candidate->routes,
			       .options = *options,
			       .router = router,
			       .unmoved_entries = count_unmoved(candidate),
			       .is_step = candidate->ranks->ahead != NULL,
			       .is_fat_tree = candidate->summary.is_fat_tree,
			       .basis = candidate };
	shared_init(plan, destroy_plan);
	plan->options.ready = NULL;
	plan->busiest_load = loads_busiest(candidate->loads, &plan->busiest_port);
	g_strlcpy(plan->reason, reason, sizeof(plan->reason));
	return 0;
}

bool basis_needs_blanking(const struct plan_basis *candidate, const struct routes *have)
{
	struct waves *waves = waves_to(candidate, have);
	bool blanks = waves->blanked > 0;

	shared_release(waves);
	return blanks;
}

bool basis_shares_ranks(const struct plan_basis *candidate, const struct routes *have)
{
	g_autofree uint8_t *tree = span_of_routes(candidate->graph, candidate->routes);
	struct ranks *ranks = ranks_share(candidate->graph, candidate->ranks);

	ranks_count(ranks);
	span_hold(ranks, tree);
	ranks_hold_tables(ranks, candidate->routes, 1, candidate->threads);
	ranks_hold_tables(ranks, have, 1, candidate->threads);
	bool common = ranks_sort(ranks);

	ranks_free(ranks);
	return common;
}

bool basis_repair_fully(struct plan_basis *candidate, const struct plan_basis *old)
{
	struct routes *have = count_unmoved(candidate) ?
				      routes_copy(candidate->routes, candidate->routes->node_count,
						  candidate->routes->top) :
				      NULL;
	bool harmful = basis_repair(candidate, old, REPAIR_FULLY) && have &&
		       basis_needs_blanking(candidate, have);

	shared_release(have);
	return !harmful;
}
