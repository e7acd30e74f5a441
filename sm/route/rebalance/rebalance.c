/* A rebalance ends in the very tables of a fresh plan, whatever the history of the old ones. */
#include <glib.h>

#include "sm/route/basis.h"

#define HOT_STEP 2

static unsigned count_idle(const struct plan_basis *basis, const struct plan_basis *fresh)
{
	const struct graph *graph = basis->graph;
	const uint32_t *paths = basis->loads->paths, *wanted = fresh->loads->paths;
	unsigned count = 0;

	for (uint32_t u = 0; u < graph->count; u++)
		for_each_channel(graph, u, c)
			count += c < graph->reverse[c] && !paths[c] && !paths[graph->reverse[c]] &&
				 (wanted[c] || wanted[graph->reverse[c]]);
	return count;
}

static struct plan *fresh_plan(const struct plan *old)
{
	struct route_order order = { old->basis->shape, old->options, old->routes->lanes };
	struct plan *plan = shared_hold(old->basis->goal);

	return plan || !plan_afresh(&order, &plan, NULL) ? plan : NULL;
}

static struct plan *take_step(const struct plan *old, struct plan *fresh)
{
	struct plan_basis *candidate = basis_step(old->basis, fresh->basis);
	struct plan *plan = NULL;

	if (!candidate)
		return NULL;
	candidate->goal = shared_hold(fresh);
	basis_finish(candidate, &old->options, old->router, old->reason, &plan, NULL);
	return plan;
}

/*
 * Waves that get by without shared ranks might not do so again after an interruption. So they serve
 * only where a step would be a hot spot.
 */
static struct plan *approach(const struct plan *old, struct plan *fresh)
{
	if (basis_shares_ranks(fresh->basis, old->routes))
		return shared_hold(fresh);
	struct plan *step = take_step(old, fresh);

	if ((step && (double)step->busiest_load <= HOT_STEP * (double)old->busiest_load) ||
	    basis_needs_blanking(fresh->basis, old->routes))
		return step;
	shared_release(step);
	return shared_hold(fresh);
}

struct plan *plan_rebalance(const struct plan *old, struct plan_balance *balance)
{
	struct plan *fresh = fresh_plan(old), *plan = NULL;

	*balance = (struct plan_balance){ old->busiest_load, old->busiest_load, 0 };
	if (!fresh)
		return NULL;
	balance->fresh_load = fresh->busiest_load;
	balance->idle_cables = count_idle(old->basis, fresh->basis);
	if (fresh->busiest_load < old->busiest_load || balance->idle_cables || old->is_step ||
	    old->unmoved_entries > fresh->unmoved_entries)
		plan = approach(old, fresh);
	shared_release(fresh);
	return plan;
}
