/*
 * standing: the turns that port groups add to those of the static ports.
 *
 * The scheduler moves static entries only. The groups that stand meanwhile are an obstacle to it.
 */
#pragma once

#include "sm/route/adaptive/classes.h"
#include "sm/route/basis.h"

struct standing {
	struct obstacle obstacle;
	const struct graph *graph;
	const struct classes *classes;
	const struct routes *routes; /* held */
	struct port_set *turns; /* by channel: the ports of the far switch; NULL until needed */
};

/* Every switch must give the LIDs of a class one group. */
struct standing standing_new(const struct graph *graph, const struct classes *classes,
			     const struct routes *routes);
void standing_destroy(struct standing *standing);

/*
 * False unless all of the turns fit the ranks. Then it clears `may_move` for the classes whose
 * turns would not fit if each static port could be that of `goal` too.
 */
bool standing_fits(const struct standing *standing, const struct ranks *ranks,
		   const struct routes *goal, bool *may_move);
