/*
 * draft: a plan while it is worked on, and the routers that work on it.
 *
 * The draft stays with its plan as the basis for the next repair, without the counts and prices.
 */
#pragma once

#include "ib/verify/verify.h"
#include "sm/route/levels.h"
#include "sm/route/plan.h"
#include "sm/route/polish.h"

/* What can be told from the cables alone. */
struct survey {
	struct shared shared;
	const struct fabric *fabric;
	struct graph *graph;
	struct levels *levels; /* NULL unless it is a fat tree */
	uint8_t *dimension; /* NULL unless it is a grid */
	unsigned dimension_count;
	struct load_limits limits;
	port_id *hosts; /* in rank order */
	uint32_t host_count;
};

struct survey *survey_new(const struct fabric *fabric);
void survey_describe(const struct survey *survey, char *text, size_t size);

struct plan_basis {
	const struct survey *survey;
	const struct graph *graph;
	unsigned threads;
	struct routes *routes;
	struct ranks *ranks[LANES_MAX + 1]; /* one for each lane, and then NULL */
	struct loads *loads;
	struct judge *judge; /* a verifier, which the plans of one fabric share */
};

/* With empty routes, no ranks and no load. */
struct plan_basis *draft_new(const struct survey *survey, unsigned threads);
void draft_free(struct plan_basis *draft);
/* Makes the ranks count, and hold all the turns of the tables and of the multicast tree. */
void draft_hold_all(struct plan_basis *draft);

/* Routers fill a new draft. Any of them routes every LID. */
void route_fat_tree(struct plan_basis *draft);
void route_general(struct plan_basis *draft, unsigned lanes, bool by_dimension);
void route_up_down(struct plan_basis *draft);

/* Improves the draft's tables where they stand. Its ranks must hold all turns. */
void draft_polish(struct plan_basis *draft);

enum repair_mode {
	REPAIR_FULLY,
	REPAIR_GENTLY, /* stays on an unrouted cable rather than take turns from other paths */
};

/*
 * Mends the draft's routes and tree, which are those of `old` so far, and brings its ranks and
 * loads along. With no `old`, the ranks must hold the tables, and all entries are checked. Returns
 * true if it had to take turns away from working paths.
 */
bool repair(struct plan_basis *draft, const struct plan_basis *old, enum repair_mode mode);

/* As plan_waves(), to a draft. */
struct waves *waves_to(const struct plan_basis *draft, const struct routes *have);
