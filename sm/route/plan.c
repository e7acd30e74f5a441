#include "sm/route/plan.h"

#include <errno.h>
#include <glib.h>

#include "ib/base/parallel.h"
#include "sm/route/basis.h"

/* Lanes cost VLs and writes, so they must lighten the busiest link by this factor. */
#define LANES_GAIN 1.05
/* A larger fabric gets them untried, since a plan for comparison would double the time. */
#define VISITS_WORTH_COMPARING 2e7

static const struct {
	const char *name, *reason;
	/* Above this multiple of the bound, so much work goes into second opinions. */
	double good_enough, spare_visits;
} routers[ROUTER_COUNT] = {
	[ROUTER_AUTO] = { .name = "auto" },
	[ROUTER_FAT_TREE] = { "fat-tree", "the switches form levels, with the hosts at the bottom",
			      1.5, 5e7 },
	[ROUTER_DIMENSION] = { "dimension", "the cables run along the axes of a grid", 1.3, 2e6 },
	[ROUTER_GENERAL] = { "general", "it works on any topology", 1.15, 3e6 },
	[ROUTER_UP_DOWN] = { .name = "up-down",
			     .reason = "it is the simplest that works on any topology" },
	[ROUTER_ADOPTED] = { .name = "adopted" },
};

const char *router_name(enum router router)
{
	return routers[router].name;
}

static bool suits(const struct shape *shape, enum router router)
{
	return router == ROUTER_FAT_TREE  ? shape->levels != NULL :
	       router == ROUTER_DIMENSION ? shape->dimension != NULL :
					    router == ROUTER_GENERAL || router == ROUTER_UP_DOWN;
}

/* Adds to `reason` why it failed, if it did. */
static struct plan *try_router(const struct route_order *order, enum router router, GString *reason)
{
	const struct plan_options *options = &order->options;
	g_autofree char *why = g_strconcat(
		reason->str,
		router == options->router ? "it was asked for" : routers[router].reason, NULL);
	struct plan *plan = NULL;
	struct error err;

	if (basis_finish(basis_route(order, router, 0), options, router, why, &plan, &err))
		g_string_append_printf(reason, "the %s router's tables were refused (%.160s); ",
				       router_name(router), err.text);
	return plan;
}

struct contest {
	struct route_order order;
	unsigned first;
	struct plan_basis *candidates[GENERAL_VARIANTS];
};

static void compete(void *context, unsigned item, unsigned worker)
{
	struct contest *contest = context;

	(void)worker;
	contest->candidates[item] =
		basis_route(&contest->order, ROUTER_GENERAL, contest->first + item);
}

/* Where it is cheap and there is room to gain, variants of the general router try to do better. */
static struct plan *second_opinions(const struct route_order *order, struct plan *plan)
{
	bool same = plan->router == ROUTER_GENERAL;
	struct contest contest = { *order, .first = same };
	unsigned count =
		(unsigned)MIN(routers[plan->router].spare_visits / graph_visits(plan->basis->graph),
			      GENERAL_VARIANTS - contest.first);
	double to_beat = (double)plan->busiest_load * (same ? 0.97 : 0.9);
	const char *why = same ? plan->reason :
				 "it balances the links better than the router for this topology";
	g_autofree char *reason = g_strdup(why);

	if ((!same && plan->router == plan->options.router) ||
	    (double)plan->busiest_load <=
		    routers[plan->router].good_enough * (double)plan_outline(plan)->load_bound)
		return plan;
	contest.order.options.threads = count > 1 ? 1 : plan->options.threads;
	parallel_for(plan->basis->threads, count, compete, &contest);
	for (unsigned i = 0; i < count; i++) {
		struct plan_basis *candidate = contest.candidates[i];
		struct plan *other;

		candidate->threads = plan->basis->threads;
		if ((double)loads_busiest(candidate->loads, NULL) >= to_beat) {
			basis_free(candidate);
		} else if (!basis_finish(candidate, &plan->options, ROUTER_GENERAL, reason, &other,
					 NULL)) {
			shared_release(plan);
			plan = other;
			to_beat = (double)plan->busiest_load;
		}
	}
	return plan;
}

int plan_afresh(const struct route_order *order, struct plan **result, struct error *err)
{
	const struct shape *shape = shape_complete(order->shape);
	const struct plan_options *options = &order->options;
	g_autoptr(GString) reason = g_string_new("");
	struct plan *plan = NULL;

	if (suits(shape, options->router))
		plan = try_router(order, options->router, reason);
	else if (options->router != ROUTER_AUTO)
		g_string_printf(reason, "the %s router does not suit this fabric; ",
				router_name(options->router));
	for (enum router router = ROUTER_FAT_TREE; !plan && router < ROUTER_COUNT; router++)
		if (router != options->router && suits(shape, router))
			plan = try_router(order, router, reason);
	if (!plan)
		return error_set(
			err, -EINVAL,
			"%sso there are no sound routes. Check that no two ports share a LID",
			reason->str);
	*result = second_opinions(order, plan);
	return 0;
}

static const struct lanes *lanes_on_offer(const struct shape *shape,
					  const struct plan_options *options)
{
	if (options->lanes <= 1 || options->router == ROUTER_UP_DOWN ||
	    shape_complete(shape)->levels)
		return NULL;
	return options->ready ? shared_hold(options->ready) : lanes_everywhere(shape->fabric);
}

/* Returns the one plan that is worth keeping. */
static struct plan *try_lanes(const struct route_order *order, struct plan *plain)
{
	double to_beat = (double)plain->busiest_load / LANES_GAIN;
	struct plan *laned;

	if ((double)order->shape->limits.bound >= to_beat || plan_afresh(order, &laned, NULL))
		return plain;
	bool helps = (double)laned->busiest_load < to_beat;

	shared_release(helps ? plain : laned);
	return helps ? laned : plain;
}

int plan_make(const struct fabric *fabric, const struct plan_options *options, struct plan **plan,
	      struct error *err)
{
	struct shape *shape = shape_new(fabric, options->threads);
	struct route_order plain = { shape, *options, NULL },
			   laned = { shape, *options, lanes_on_offer(shape, options) };
	bool compares = laned.lanes && graph_visits(shape->graph) <= VISITS_WORTH_COMPARING;
	int status = plan_afresh(compares ? &plain : &laned, plan, err);

	if (compares && !status)
		*plan = try_lanes(&laned, *plan);
	shared_release(laned.lanes);
	shared_release(shape);
	return status;
}

static struct plan_basis *mend(const struct plan *old, const struct shape *shape,
			       const struct lanes *lanes)
{
	struct plan_basis *candidate = basis_after(old, shape, lanes);

	if (!basis_repair_fully(candidate, old->basis)) {
		basis_free(candidate);
		candidate = basis_after(old, shape, lanes);
		basis_repair(candidate, old->basis, REPAIR_GENTLY);
	}
	return candidate;
}

int plan_repair_on(const struct plan *old, const struct fabric *fabric, const struct lanes *lanes,
		   struct plan **plan, struct error *err)
{
	struct shape *shape = shape_after(old->basis->shape, fabric);
	struct plan_basis *fresh = basis_after_upheaval(old, shape, lanes);
	int status = fresh ? basis_finish(fresh, &old->options, ROUTER_FAT_TREE,
					  routers[ROUTER_FAT_TREE].reason, plan, err) :
			     basis_finish(mend(old, shape, lanes), &old->options, old->router,
					  old->reason, plan, err);

	shared_release(shape);
	return status;
}

int plan_repair(const struct plan *old, const struct fabric *fabric, struct plan **plan,
		struct error *err)
{
	return plan_repair_on(old, fabric, old->routes->lanes, plan, err);
}

const struct plan_outline *plan_outline(const struct plan *plan)
{
	return &shape_complete(plan->basis->shape)->outline;
}
