#include <glib.h>

#include "ib/shares.h"
#include "sm/route/adaptive/adaptive.h"
#include "sm/route/adaptive/balance.h"
#include "sm/route/adaptive/layout.h"

/* From taking nearly every way to taking only those that are clearly cheaper than the static one.
 */
static const float slacks[] = { 0.4F, -0.75F, -1 };

/* Groups must leave hosts this much of the share that static routes give them. */
#define NO_WORSE 0.997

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
static struct choices *find_choices(const struct choice_order *order, const struct plan *plan,
				    struct ranks *ranks)
{
	struct choices *choices = choices_new(order, ranks, true);

	if (!choices->refused || plan->is_step)
		return choices;
	choices_free(choices);
	make_room(order, plan->basis, ranks);
	return choices_new(order, ranks, true);
}

static double permutation_share(const struct plan *plan, const struct routes *routes)
{
	const struct plan_outline *outline = plan_outline(plan);

	return shares_find(plan->fabric, routes, outline->host_order, outline->host_count)
		.permutation;
}

/* Where cables are crowded anyway, spreading a flow only makes it meet more others. */
static void add_helpful_groups(const struct choice_order *order, struct choices *choices,
			       const struct plan *plan, struct routes *routes)
{
	double wanted = NO_WORSE * permutation_share(plan, plan->routes);

	for (unsigned i = 0; i < G_N_ELEMENTS(slacks); i++) {
		balance_choices(choices, order, slacks[i]);
		routes->groups = layout_groups(order, choices);
		if (!routes->groups || permutation_share(plan, routes) >= wanted)
			return;
		g_clear_pointer(&routes->groups, shared_release);
	}
}

static void add_groups(const struct plan *plan, const struct group_limits *limits, bool balance,
		       const struct routes *have, struct ranks *ranks, struct routes *routes)
{
	const struct plan_basis *basis = plan->basis;
	const struct levels *levels = routes->lanes ? NULL : shape_complete(basis->shape)->levels;
	struct classes *classes =
		classes_of_hosts(basis->graph, routes->top, limits->reorders, levels);
	struct choice_order order = { plan->routes,
				      have,
				      levels,
				      classes,
				      limits->room,
				      basis->threads,
				      balance && (!levels ||
						  !balance_is_needless(basis->graph, levels)) };
	struct choices *choices = find_choices(&order, plan, ranks);

	if (classes_part(classes, choices->tangled)) {
		choices_free(choices);
		choices = find_choices(&order, plan, ranks);
	}
	if (order.balances)
		add_helpful_groups(&order, choices, plan, routes);
	else
		routes->groups = layout_groups(&order, choices);
	choices_free(choices);
	classes_free(classes);
}

int adaptive_plan_make(const struct plan *plan, const struct group_limits *limits, bool balance,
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
	add_groups(plain, limits, balance, have, adaptive->ranks, routes);

	int status = routes->groups ? basis_verify(plain->basis, routes, err) : 0;

	if (!status)
		*adapted = shared_hold(routes->groups ? &adaptive->plan : plain);
	shared_release(adaptive);
	return status;
}

int plan_adapt(const struct plan *plan, const struct group_limits *limits,
	       const struct routes *have, struct plan **adapted, struct error *err)
{
	return adaptive_plan_make(plan, limits, true, have, adapted, err);
}

struct group_limits group_limits_even(const struct fabric *fabric, struct group_room room)
{
	struct group_room *rooms = g_new(struct group_room, fabric->node_count + 1);

	for (node_id node = 0; node < fabric->node_count; node++)
		rooms[node] = room;
	return (struct group_limits){ rooms, memset(g_malloc(fabric->port_count + 1), true,
						    fabric->port_count) };
}

void group_limits_destroy(struct group_limits *limits)
{
	g_free((void *)limits->room);
	g_free((void *)limits->reorders);
}
