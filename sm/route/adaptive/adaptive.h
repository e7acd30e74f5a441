/*
 * adaptive: port groups for a static plan, and the waves that lead to and from them.
 *
 * Groups are derived afresh from each plan's tables, so routers and repairs know nothing of them.
 * The ports of a group depend on the fabric and those tables alone; only its number has a history.
 *
 *  - classes: the LIDs that are treated as one;
 *  - choices: the ports that each switch may use for them;
 *  - balance: which of those to leave out;
 *  - layout: groups and their numbers;
 *  - transition.c, with narrow.c and standing.c: the waves.
 */
#pragma once

#include "sm/route/basis.h"

/* The plan's basis is the static plan's. */
struct adaptive_plan {
	struct plan plan;
	const struct plan *plain;
	struct ranks *ranks; /* they fit the groups too */
};

static inline const struct adaptive_plan *plan_as_adaptive(const struct plan *plan)
{
	return plan->routes->groups ? (const struct adaptive_plan *)plan : NULL;
}

/* As plan_adapt(). Without `balance`, groups hold every port that is allowed. */
int adaptive_plan_make(const struct plan *plan, const struct group_limits *limits, bool balance,
		       const struct routes *have, struct plan **adapted, struct error *err);
