#include <glib.h>

#include "sm/route/adaptive/adaptive.h"
#include "sm/route/adaptive/layout.h"

static void destroy(void *object)
{
	struct adaptive_plan *adaptive = object;

	shared_release(adaptive->plan.routes);
	ranks_free(adaptive->ranks);
	shared_release(adaptive->plain);
	g_free(adaptive);
}

/* Reorders the ranks, so that they fit as many of the wanted turns as the static ones leave room
 * for. */
static void make_room(const struct choice_order *order, const struct plan_basis *basis,
		      struct ranks *ranks)
{
	struct choices *wanted = choices_new(order, ranks, false);
	struct plan_basis view = *basis;

	view.ranks = ranks;
	basis_hold_all(&view, 1);
	ranks_limit_effort(ranks);
	choices_take_turns(wanted, ranks);
	ranks_fix(ranks);
	choices_free(wanted);
}

/* A step of a rebalance keeps its ranks, which its waves rely on. */
static struct port_groups *find_groups(const struct plan *plan, const struct group_limits *limits,
				       const struct routes *have, struct ranks *ranks)
{
	const struct plan_basis *basis = plan->basis;
	const struct levels *levels =
		plan->routes->lanes ? NULL : shape_complete(basis->shape)->levels;
	struct classes *classes =
		classes_of_hosts(basis->graph, plan->routes->top, limits->reorders, levels);
	struct choice_order order = { plan->routes, classes, limits->room, basis->threads, levels };
	struct choices *choices = choices_new(&order, ranks, true);

	if (choices->refused && !plan->is_step) {
		choices_free(choices);
		make_room(&order, basis, ranks);
		choices = choices_new(&order, ranks, true);
	}
	struct port_groups *groups = layout_groups(&order, choices, levels, have);

	choices_free(choices);
	classes_free(classes);
	return groups;
}

int plan_adapt(const struct plan *plan, const struct group_limits *limits,
	       const struct routes *have, struct plan **adapted, struct error *err)
{
	const struct plan *plain = plan_as_adaptive(plan) ? plan_as_adaptive(plan)->plain : plan;
	struct adaptive_plan *adaptive = g_new(struct adaptive_plan, 1);
	const struct ranks *ranks = plain->basis->ranks;
	struct routes *routes =
		routes_copy(plain->routes, plain->routes->node_count, plain->routes->top);

	/* Not the count of references, which other threads may be changing. */
	memcpy(&adaptive->plan.shared + 1, &plain->shared + 1,
	       sizeof(*plain) - sizeof(plain->shared));
	shared_init(adaptive, destroy);
	adaptive->plan.routes = routes;
	adaptive->plain = shared_hold(plain);
	adaptive->ranks = ranks_share(plain->basis->graph, ranks);
	if (ranks->ahead)
		ranks_set_ahead(adaptive->ranks, ranks->ahead);
	routes->groups = find_groups(plain, limits, have, adaptive->ranks);

	int status = routes->groups ? basis_verify(plain->basis, routes, err) : 0;

	if (!status)
		*adapted = shared_hold(routes->groups ? &adaptive->plan : plain);
	shared_release(adaptive);
	return status;
}
