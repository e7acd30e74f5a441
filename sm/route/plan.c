#include "sm/route/plan.h"

#include <errno.h>
#include <glib.h>

#include "ib/base/parallel.h"
#include "sm/route/draft.h"
#include "sm/route/span.h"

/* A fat tree this far above its bound may be none, so the general router has a try as well. */
#define DOUBTFUL_LOAD 1.5
#define DOUBTFUL_LOOKS_MAX 1e8

struct judge {
	struct shared shared;
	pthread_mutex_t lock;
	struct verifier *verifier;
};

static const struct {
	const char *name, *reason;
} routers[ROUTER_COUNT] = {
	[ROUTER_AUTO] = { "auto", "" },
	[ROUTER_FAT_TREE] = { "fat-tree",
			      "the switches form levels, with the hosts at the bottom" },
	[ROUTER_DIMENSION] = { "dimension", "the cables run along the axes of a grid" },
	[ROUTER_GENERAL] = { "general", "it suits any graph" },
	[ROUTER_UP_DOWN] = { "up-down", "it is the simplest that suits any graph" },
	[ROUTER_ADOPTED] = { "adopted", "the tables on the switches are free of credit loops" },
};

const char *router_name(enum router router)
{
	return routers[router].name;
}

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

struct plan_basis *draft_new(const struct survey *survey, unsigned threads)
{
	struct plan_basis *draft = g_new(struct plan_basis, 1);

	*draft = (struct plan_basis){
		.survey = shared_hold(survey),
		.graph = survey->graph,
		.threads = parallel_threads(threads),
		.routes = routes_new(survey->fabric->node_count, survey->graph->top),
		.loads = loads_new(survey->graph, NULL, 0),
	};
	return draft;
}

void draft_free(struct plan_basis *draft)
{
	for (unsigned lane = 0; lane < LANES_MAX; lane++)
		ranks_free(draft->ranks[lane]);
	loads_free(draft->loads);
	shared_release(draft->routes);
	shared_release(draft->judge);
	shared_release(draft->survey);
	g_free(draft);
}

void draft_hold_all(struct plan_basis *draft)
{
	g_autofree uint8_t *tree = span_of_routes(draft->graph, draft->routes);

	for (unsigned lane = 0; draft->ranks[lane]; lane++) {
		ranks_count(draft->ranks[lane]);
		ranks_hold_tables(draft->ranks[lane], draft->routes, lane, draft->threads);
	}
	span_hold(draft->ranks[0], tree);
}

/* Starts a draft from the tables that its switches have in `routes`, made for `fabric`. */
static void take_tables(struct plan_basis *draft, const struct routes *routes,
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

/* The old plan's tables, ranks and loads, on a fabric that may have changed. */
static struct plan_basis *draft_after(const struct plan *old, const struct survey *survey)
{
	const struct plan_basis *basis = old->basis;
	struct plan_basis *draft = draft_new(survey, basis->threads);

	take_tables(draft, old->routes, old->fabric);
	for (unsigned lane = 0; basis->ranks[lane]; lane++) {
		draft->ranks[lane] = ranks_new(draft->graph, NULL);
		ranks_inherit(draft->ranks[lane], basis->graph, basis->ranks[lane]->rank);
	}
	loads_free(draft->loads);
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

	draft_free(plan->basis);
	g_free(plan);
}

/* Takes over the draft, and frees it if the verifier refuses it. */
static int finish(struct plan_basis *draft, const struct plan_options *options, enum router router,
		  const char *reason, struct plan **result, struct error *err)
{
	int status = verify(draft, err);

	if (status) {
		draft_free(draft);
		return status;
	}
	/* Counts are large, and the tables give them back when a repair needs them. */
	for (struct ranks **ranks = draft->ranks; *ranks; ranks++) {
		struct ranks *fixed = ranks_new(draft->graph, (*ranks)->rank);

		ranks_free(*ranks);
		*ranks = fixed;
	}
	struct plan *plan = *result = g_new(struct plan, 1);

	*plan = (struct plan){ .fabric = draft->survey->fabric,
			       .routes = draft->routes,
			       .options = *options,
			       .router = router,
			       .host_order = draft->survey->hosts,
			       .host_count = draft->survey->host_count,
			       .load_bound = draft->survey->limits.bound,
			       .unmoved_entries = count_unmoved(draft),
			       .basis = draft };
	shared_init(plan, destroy_plan);
	plan->busiest_load = loads_busiest(draft->loads, &plan->busiest_port);
	g_strlcpy(plan->reason, reason, sizeof(plan->reason));
	survey_describe(draft->survey, plan->shape, sizeof(plan->shape));
	return 0;
}

static unsigned lanes_allowed(const struct plan_options *options)
{
	return CLAMP(options->lanes, 1, LANES_MAX);
}

static bool suits(const struct survey *survey, enum router router)
{
	return router == ROUTER_FAT_TREE  ? survey->levels != NULL :
	       router == ROUTER_DIMENSION ? survey->dimension != NULL :
					    router == ROUTER_GENERAL || router == ROUTER_UP_DOWN;
}

/* Adds to `reason` why it is used, or why not. */
static struct plan *try_router(const struct survey *survey, const struct plan_options *options,
			       enum router router, GString *reason)
{
	struct plan_basis *draft = draft_new(survey, options->threads);
	g_autofree char *why = g_strconcat(
		reason->str,
		router == options->router ? "it was asked for" : routers[router].reason, NULL);
	struct plan *plan = NULL;
	struct error err;

	if (router == ROUTER_FAT_TREE)
		route_fat_tree(draft);
	else if (router == ROUTER_UP_DOWN)
		route_up_down(draft);
	else
		route_general(draft, lanes_allowed(options), router == ROUTER_DIMENSION);
	if (finish(draft, options, router, why, &plan, &err))
		g_string_append_printf(reason, "the %s router's tables were refused (%.160s); ",
				       router_name(router), err.text);
	return plan;
}

static struct plan *second_opinion(const struct survey *survey, struct plan *plan)
{
	const struct graph *graph = survey->graph;

	if (plan->router != ROUTER_FAT_TREE || plan->options.router == ROUTER_FAT_TREE ||
	    (double)plan->busiest_load <= DOUBTFUL_LOAD * (double)plan->load_bound ||
	    (double)graph->target_count * graph->channel_count > DOUBTFUL_LOOKS_MAX)
		return plan;
	g_autoptr(GString) reason = g_string_new("the fat-tree router left a busier link, and ");
	struct plan *other = try_router(survey, &plan->options, ROUTER_GENERAL, reason);
	bool better = other && (double)other->busiest_load < 0.9 * (double)plan->busiest_load;

	shared_release(better ? plan : other);
	return better ? other : plan;
}

static int make(const struct survey *survey, const struct plan_options *options,
		struct plan **result, struct error *err)
{
	g_autoptr(GString) reason = g_string_new("");
	struct plan *plan = NULL;

	if (suits(survey, options->router))
		plan = try_router(survey, options, options->router, reason);
	else if (options->router != ROUTER_AUTO)
		g_string_printf(reason, "the %s router does not suit this fabric; ",
				router_name(options->router));
	for (enum router router = ROUTER_FAT_TREE; !plan && router < ROUTER_COUNT; router++)
		if (router != options->router && suits(survey, router))
			plan = try_router(survey, options, router, reason);
	if (!plan)
		return error_set(
			err, -EINVAL,
			"%sso there are no sound routes. Check that no two ports share a LID",
			reason->str);
	*result = second_opinion(survey, plan);
	return 0;
}

int plan_make(const struct fabric *fabric, const struct plan_options *options, struct plan **plan,
	      struct error *err)
{
	struct survey *survey = survey_new(fabric);
	int status = make(survey, options, plan, err);

	shared_release(survey);
	return status;
}

static bool needs_blanking(const struct plan_basis *draft, const struct routes *have)
{
	struct waves *waves = waves_to(draft, have);
	bool blanks = waves->blanked > 0;

	shared_release(waves);
	return blanks;
}

int plan_repair(const struct plan *old, const struct fabric *fabric, struct plan **plan,
		struct error *err)
{
	struct survey *survey = survey_new(fabric);
	struct plan_basis *draft = draft_after(old, survey);
	bool draining = count_unmoved(draft) > 0;

	if (repair(draft, old->basis, REPAIR_FULLY) && draining &&
	    needs_blanking(draft, old->routes)) {
		draft_free(draft);
		draft = draft_after(old, survey);
		repair(draft, old->basis, REPAIR_GENTLY);
	}
	shared_release(survey);
	if (!finish(draft, &old->options, old->router, old->reason, plan, NULL))
		return 0;
	/* The last resort may not change lanes either, and only with one is that certain. */
	if (old->routes->lane_count > 1)
		return error_set(err, -EINVAL, "the repaired tables were refused; route afresh");
	struct plan_options options = old->options;

	options.lanes = 1;
	int status = plan_make(fabric, &options, plan, err);

	if (!status)
		(*plan)->options = old->options;
	return status;
}

/* Blanks the entries for LIDs that nobody holds. Returns the share of the others that are set. */
static double tidy_tables(struct plan_basis *draft)
{
	const struct graph *graph = draft->graph;
	g_autofree uint32_t *part_lids = numbers_new(graph->count, 0);
	uint64_t set = 0, needed = 0;

	for (uint32_t t = 0; t < graph->target_count; t++)
		part_lids[graph->vertex[graph->targets[t].root].part]++;
	for (uint32_t u = 0; u < graph->count; u++) {
		node_id node = graph->vertex[u].node;

		needed += part_lids[graph->vertex[u].part];
		for (lid_t lid = 1; draft->routes->lft[node] && lid <= draft->routes->top; lid++) {
			if (draft->routes->lft[node]->port[lid] == NO_ROUTE)
				continue;
			if (graph_target(graph, lid))
				set++;
			else
				routes_edit(draft->routes, node)[lid] = NO_ROUTE;
		}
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
		ranks_hold_tables(ranks, routes, lane, draft->threads);
		if (!ranks_sort(ranks))
			return error_set(
				err, -ELOOP,
				"the tables on the switches hold a credit loop on lane %u, "
				"so they are replaced",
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
		return error_set(err, -ERANGE,
				 "the tables on the switches use %u lanes and only %u are allowed, "
				 "so they are replaced",
				 routes->lane_count, lanes_allowed(options));
	if (tidy_tables(draft) <= 0.5)
		return error_set(
			err, -ENOENT,
			"the switches lack most of their table entries, so all are routed afresh");
	return rank_tables(draft, err);
}

int plan_adopt(const struct fabric *fabric, const struct routes *found,
	       const struct plan_options *options, struct plan **plan, struct error *err)
{
	struct survey *survey = survey_new(fabric);
	struct plan_basis *draft = draft_new(survey, options->threads);

	shared_release(survey);
	take_tables(draft, found, fabric);
	int status = check_found(draft, options, err);

	if (status) {
		draft_free(draft);
		return status;
	}
	loads_measure(draft->loads, draft->routes, draft->threads);
	repair(draft, NULL, REPAIR_FULLY);
	return finish(draft, options, ROUTER_ADOPTED, routers[ROUTER_ADOPTED].reason, plan, err);
}

/* A fresh plan is best, if it keeps the lanes and can be reached with no path lost. */
static struct plan *rebalance_afresh(const struct plan *old)
{
	const struct graph *graph = old->basis->graph;
	struct plan_options options = old->options;
	struct plan *plan;

	options.lanes = old->routes->lane_count;
	if (make(old->basis->survey, &options, &plan, NULL))
		return NULL;
	plan->options = old->options;
	bool usable = plan->busiest_load < old->busiest_load;

	for (uint32_t t = 0; t < graph->target_count; t++)
		usable &= plan->routes->lane[graph->targets[t].lid] ==
			  old->routes->lane[graph->targets[t].lid];
	if (usable && !needs_blanking(plan->basis, old->routes))
		return plan;
	shared_release(plan);
	return NULL;
}

/* With every old turn held a second time, old and new entries are sure to share ranks. */
static struct plan *rebalance_in_place(const struct plan *old)
{
	struct plan_basis *draft = draft_after(old, old->basis->survey);
	struct plan *plan = NULL;

	draft_hold_all(draft);
	for (unsigned lane = 0; draft->ranks[lane]; lane++)
		ranks_hold_tables(draft->ranks[lane], draft->routes, lane, draft->threads);
	draft_polish(draft);
	if (loads_busiest(draft->loads, NULL) < old->busiest_load)
		finish(draft, &old->options, old->router, old->reason, &plan, NULL);
	else
		draft_free(draft);
	return plan;
}

struct plan *plan_rebalance(const struct plan *old, double *gain)
{
	struct plan *plan = NULL;

	if (old->busiest_load > old->load_bound)
		plan = rebalance_afresh(old) ?: rebalance_in_place(old);
	*gain = plan ? 1 - (double)plan->busiest_load / (double)old->busiest_load : 0;
	return plan;
}
