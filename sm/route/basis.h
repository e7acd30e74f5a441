/*
 * basis: the working state behind a plan, and the routers and repairs that work on it.
 *
 * It is a candidate until the verifier has passed it. Then it stays with its plan, unchanged, for
 * the next repair to start from.
 */
#pragma once

#include <glib.h>

#include "sm/route/graph/ranks.h"
#include "sm/route/graph/shape.h"

/* What a repair needs of a complete shape. Slight changes of the fabric leave it good enough. */
struct shape_summary {
	struct load_limits limits;
	bool is_fat_tree;
	double visits;
	uint32_t parts;
};

struct plan_basis {
	const struct shape *shape;
	const struct graph *graph;
	unsigned threads;
	bool is_adopted; /* it was made from tables that were found, and not by a repair of those */
	struct shape_summary summary;
	struct routes *routes;
	struct ranks *ranks;
	uint8_t *span; /* of a fresh plan or a step: its multicast tree, by switch */
	struct plan *goal; /* of a step: the fresh plan that it leads to */
	struct loads *loads;
	struct loads *all_loads; /* with those of aggregation nodes; NULL if there are none */
	double slack; /* by what factor the last fresh plan's busiest link missed the bound */
	struct judge *judge; /* a verifier, which the plans of one fabric share */
};

/* With empty routes, no ranks and no load. It completes the shape. */
struct plan_basis *basis_new(const struct shape *shape, const struct lanes *lanes,
			     unsigned threads);
void basis_free(struct plan_basis *candidate);
/* The old plan's tables, ranks and loads, on a fabric and lanes that may have changed. */
struct plan_basis *basis_after(const struct plan *old, const struct shape *shape,
			       const struct lanes *lanes);
/* Starts a candidate from the tables that its switches have in `routes`, made for `fabric`. It
 * keeps its lanes. */
void basis_take_tables(struct plan_basis *candidate, const struct routes *routes,
		       const struct fabric *fabric);
void basis_measure(const struct plan_basis *candidate, struct loads *loads);
/* Sets `all_loads` from the tables. */
void basis_count_aggregation(struct plan_basis *candidate);
/* Makes a plan of the candidate, or frees it if the verifier refuses it. */
int basis_finish(struct plan_basis *candidate, const struct plan_options *options,
		 enum router router, const char *reason, struct plan **result, struct error *err);
/* Asks the verifier of a plan about other routes for its fabric. */
int basis_verify(const struct plan_basis *basis, const struct routes *routes, struct error *err);
/* Makes the ranks count, and hold all the turns of the tables and of the multicast tree. */
void basis_hold_all(struct plan_basis *candidate, unsigned times);

enum { GENERAL_VARIANTS = 4 };

struct route_order {
	const struct shape *shape;
	struct plan_options options;
	const struct lanes *lanes; /* those that the plan will have */
};

/* As plan_make(). */
int plan_afresh(const struct route_order *order, struct plan **result, struct error *err);
/* A new candidate, in which every LID is routed. Only the general router has variants. */
struct plan_basis *basis_route(const struct route_order *order, enum router router,
			       unsigned variant);
/* A fat tree's fresh candidate, or NULL if that would need more than the formula. */
struct plan_basis *basis_by_formula(const struct shape *shape, const struct lanes *lanes);
/* Such a candidate, where so much has changed that it beats a repair of `old`; or NULL. */
struct plan_basis *basis_after_upheaval(const struct plan *old, const struct shape *shape,
					const struct lanes *lanes);

/*
 * A candidate that shares ranks with `old`, and brings them nearer to those of a fresh plan on the
 * same lanes. NULL if no span fits the old tables.
 */
struct plan_basis *basis_step(const struct plan_basis *old, const struct plan_basis *goal);

enum repair_mode {
	REPAIR_FULLY,
	REPAIR_GENTLY, /* stays on an unrouted cable rather than take turns from other paths */
};

/*
 * Mends the candidate's routes and tree, which are those of `old` so far, and brings its ranks and
 * loads along. With no `old`, the ranks must hold the tables twice, and all entries are checked.
 * Returns true if it had to take turns away from working paths.
 */
bool basis_repair(struct plan_basis *candidate, const struct plan_basis *old,
		  enum repair_mode mode);

/* Repairs fully. False if that blanks a working entry for the sake of an unrouted cable. */
bool basis_repair_fully(struct plan_basis *candidate, const struct plan_basis *old);
bool basis_needs_blanking(const struct plan_basis *candidate, const struct routes *have);
/* Whether some ranks hold both. Then no path is lost on the way, whatever interrupts it. */
bool basis_shares_ranks(const struct plan_basis *candidate, const struct routes *have);

/* As plan_waves(), to a candidate, for the static ports alone. */
struct waves *waves_to(const struct plan_basis *candidate, const struct routes *have);

/* Turns that are in use throughout, beside those of the tables. They fit the candidate's ranks. */
struct obstacle {
	void (*hold)(struct obstacle *obstacle, struct ranks *ranks);
};

struct waves *waves_around(const struct plan_basis *candidate, const struct routes *have,
			   struct obstacle *obstacle);
/* Waves in which every turn fits the candidate's own ranks, or NULL. */
struct waves *waves_on_ranks(const struct plan_basis *candidate, const struct routes *have);
/* `have` as the first wave finds it: of the candidate's size, and with the branches that stay. */
struct routes *waves_start(const struct plan_basis *candidate, const struct routes *have,
			   bool *same_tree);
/* Takes over a list of struct wave. */
struct waves *waves_new(GArray *list);
