#include "sm/route/basis.h"

#include <glib.h>

#include "ib/base/parallel.h"
#include "ib/verify/verify.h"
#include "sm/route/span.h"

/* A smaller fabric is surveyed in no time. */
#define LOOKS_WORTH_SPARING 1e5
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

static struct bearings take_bearings(const struct survey *survey)
{
	survey_complete(survey);
	return (struct bearings){ survey->limits, survey->levels != NULL,
				  graph_looks(survey->graph), graph_count_parts(survey->graph) };
}

static bool bearings_suit(const struct bearings *bearings, const struct graph *graph)
{
	return graph_looks(graph) > LOOKS_WORTH_SPARING &&
	       fabs(graph_looks(graph) / bearings->looks - 1) < SLIGHT_CHANGE &&
	       graph_count_parts(graph) == bearings->parts;
}

static struct plan_basis *new_draft(const struct survey *survey, unsigned threads,
				    struct bearings bearings)
{
	struct plan_basis *draft = g_new(struct plan_basis, 1);

	*draft = (struct plan_basis){
		.survey = shared_hold(survey),
		.graph = survey->graph,
		.threads = parallel_threads(threads),
		.bearings = bearings,
	};
	return draft;
}

struct plan_basis *basis_new(const struct survey *survey, unsigned threads)
{
	struct plan_basis *draft = new_draft(survey, threads, take_bearings(survey));

	draft->routes = routes_new(survey->fabric->node_count, survey->graph->top);
	draft->loads = loads_new(survey->graph, NULL, 0);
	return draft;
}

void basis_free(struct plan_basis *draft)
{
	for (unsigned lane = 0; lane < LANES_MAX; lane++)
		ranks_free(draft->ranks[lane]);
	loads_free(draft->loads);
	shared_release(draft->routes);
	shared_release(draft->judge);
	shared_release(draft->survey);
	g_free(draft);
}

void basis_hold_all(struct plan_basis *draft, unsigned times)
{
	g_autofree uint8_t *tree = span_of_routes(draft->graph, draft->routes);

	for (unsigned lane = 0; draft->ranks[lane]; lane++) {
		ranks_count(draft->ranks[lane]);
		ranks_hold_tables(draft->ranks[lane], draft->routes, lane, times, draft->threads);
	}
	span_hold(draft->ranks[0], tree);
}

void basis_take_tables(struct plan_basis *draft, const struct routes *routes,
		       const struct fabric *fabric)
{
	const struct fabric *now = draft->survey->fabric;

	shared_release(draft->routes);
	draft->routes = routes_copy(routes, now->node_count, MAX(routes->top, draft->graph->top));
	for (node_id node = 0; node < MIN(now->node_count, fabric->node_count); node++) {
		if (draft->graph->switch_of[node] != NO_SWITCH &&
		    fabric->nodes[node].guid == now->nodes[node].guid)
			continue;
		g_clear_pointer(&draft->routes->lft[node], shared_release);
		draft->routes->tree_uplink[node] = NO_ROUTE;
	}
}

struct plan_basis *basis_after(const struct plan *old, const struct survey *survey)
{
	const struct plan_basis *basis = old->basis;
	struct plan_basis *draft =
		new_draft(survey, basis->threads,
			  bearings_suit(&basis->bearings, survey->graph) ? basis->bearings :
									   take_bearings(survey));

	basis_take_tables(draft, old->routes, old->fabric);
	for (unsigned lane = 0; basis->ranks[lane]; lane++) {
		draft->ranks[lane] = ranks_new(draft->graph, NULL);
		ranks_inherit(draft->ranks[lane], basis->graph, basis->ranks[lane]->rank);
	}
	draft->loads = loads_new(draft->graph, basis->loads->paths, old->fabric->port_count);
	draft->judge = shared_hold(basis->judge);
	return draft;
}

static uint64_t count_unmoved(const struct plan_basis *draft)
{
	const struct graph *graph = draft->graph;
	uint64_t count = 0;

	for (uint32_t u = 0; u < graph->count; u++) {
		const struct vertex *vertex = &graph->vertex[u];

		for (port_id c = vertex->first; c < vertex->end; c++) {
			if (graph->routable[c] || graph->to[c] == graph->count)
				continue;
			count += draft->routes->tree_uplink[vertex->node] == graph->number[c];
			for (lid_t lid = 1; lid <= graph->top; lid++)
				count += routes_port(draft->routes, vertex->node, lid) ==
					 graph->number[c];
		}
	}
	return count;
}

static int verify(struct plan_basis *draft, struct error *err)
{
	const struct fabric *fabric = draft->survey->fabric;
	struct verdict verdict;

	/* A switch that has no LID to reach has a table all the same. */
	for (uint32_t u = 0; u < draft->graph->count; u++)
		if (!draft->routes->lft[draft->graph->vertex[u].node])
			routes_edit(draft->routes, draft->graph->vertex[u].node);
	if (!draft->judge)
		draft->judge = judge_new(draft->threads);
	pthread_mutex_lock(&draft->judge->lock);
	bool sound =
		verifier_check(draft->judge->verifier, fabric, draft->routes, VERIFY_ALL, &verdict);

	pthread_mutex_unlock(&draft->judge->lock);
	return sound ? 0 : verdict_error(&verdict, fabric, err);
}

static void destroy_plan(void *object)
{
	struct plan *plan = object;

	basis_free(plan->basis);
	g_free(plan);
}

int basis_finish(struct plan_basis *draft, const struct plan_options *options, enum router router,
		 const char *reason, struct plan **result, struct error *err)
{
	int status = verify(draft, err);

	if (status) {
		basis_free(draft);
		return status;
	}
	/* Counts are large, and the tables give them back when a repair needs them. */
	for (struct ranks **ranks = draft->ranks; *ranks; ranks++)
		ranks_fix(*ranks);
	struct plan *plan = *result = g_new(struct plan, 1);

	*plan = (struct plan){ .fabric = draft->survey->fabric,
			       .routes = draft->routes,
			       .options = *options,
			       .router = router,
			       .unmoved_entries = count_unmoved(draft),
			       .basis = draft };
	shared_init(plan, destroy_plan);
	plan->busiest_load = loads_busiest(draft->loads, &plan->busiest_port);
	g_strlcpy(plan->reason, reason, sizeof(plan->reason));
	return 0;
}

bool basis_needs_blanking(const struct plan_basis *draft, const struct routes *have)
{
	struct waves *waves = waves_to(draft, have);
	bool blanks = waves->blanked > 0;

	shared_release(waves);
	return blanks;
}

bool basis_repair_fully(struct plan_basis *draft, const struct plan_basis *old)
{
	struct routes *have =
		routes_copy(draft->routes, draft->routes->node_count, draft->routes->top);
	bool draining = count_unmoved(draft) > 0;
	bool harmful = basis_repair(draft, old, REPAIR_FULLY) && draining &&
		       basis_needs_blanking(draft, have);

	shared_release(have);
	return !harmful;
}
