/* plans: plans to test, and judgements of plans and waves that owe nothing to the routers. */
#pragma once

#include <glib.h>

#include "ib/port_groups.h"
#include "sm/route/plan.h"
#include "tests/support/sample.h"

/* These fail the test if the call does. */
struct plan *plan_of(const struct fabric *fabric, unsigned lanes);
/* On these lanes, whether they help or not. */
struct plan *plan_on(const struct fabric *fabric, const struct lanes *lanes);
struct plan *plan_topology(const char *topology, unsigned lmc, unsigned lanes);
struct plan *plan_after(const struct plan *old, const struct fabric *fabric);
/* The repair after this port's cable is pulled. */
struct plan *plan_without(const struct plan *old, port_id port);

/* Every switch holds `groups`, and every host reorders. `have` may be NULL. */
struct plan *plan_adapted(const struct plan *plan, unsigned groups, const struct routes *have);
/* With every port that is allowed, whether it helps or not. NULL limits are as above, and wide. */
struct plan *plan_with_every_choice(const struct plan *plan, const struct group_limits *limits,
				    const struct routes *have);

/* The first port of the switch `name` whose cable leads to `peer`. */
port_id port_towards(const struct fabric *fabric, const char *name, const char *peer);

/* Whether a switch's entry delivers its packets. */
bool entry_works(const struct fabric *fabric, const struct routes *routes, node_id node, lid_t lid);
/* The same whichever ports of their groups the switches choose. */
bool choices_work(const struct fabric *fabric, const struct routes *routes, node_id node,
		  lid_t lid);

struct table_changes {
	uint64_t changed, broken, moved; /* moved ones changed though they worked */
	uint32_t tables;
};

struct table_changes table_changes(const struct fabric *fabric, const struct routes *old,
				   const struct routes *now);

/* The plan is sound, and its figures are true. `label` goes into any failure. */
void assert_plan(const struct plan *plan, const char *label);

/*
 * The waves end in the plan. No mix of blocks holds a credit loop, even with packets still under
 * way from before the last flush, and none loses a working path unless the waves say so.
 */
void assert_waves(const struct plan *plan, const struct routes *have, const struct waves *waves,
		  GRand *random, const char *label);
/* What switches may hold while they go from `old` to `now`, with the branches that both have. */
struct routes *routes_mix(const struct fabric *fabric, const struct routes *old,
			  const struct routes *now, GRand *random);
/* How many paths between hosts are missing once the first `count` waves are written. */
uint64_t host_paths_lost(const struct plan *plan, const struct waves *waves, unsigned count);
unsigned waves_flushes(const struct waves *waves);

/* Takes the range in ROUTE_SEEDS=FIRST-LAST, if that is set. */
void route_seeds(unsigned *first, unsigned *last);
