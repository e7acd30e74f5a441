/*
 * plan: keeps the intent in step with the model: LIDs, grants, a verified plan and the waves that
 * lead to it. It sends nothing, and leaves the routing itself to sm/route.
 *
 * A repair keeps working routes, so load drifts. Once the fabric has been quiet for a while, a
 * better plan is sought on another thread, which never delays the next repair.
 */
#pragma once

#include "sm/core/task.h"
#include "sm/sweep/holds/holds.h"

/* It alone changes `intent`, but for the membership. `task` is woken when a search ends. */
struct planner *planner_new(struct model *model, struct holds *holds, struct intent *intent,
			    struct task *task);
void planner_free(struct planner *planner);
/* When the role changes: forgets the plan and the LIDs that we assigned. */
void planner_reset(struct planner *planner);
void planner_update_grants(struct planner *planner);
/* If no plan passes the verifier the last good tables stay, and nothing is activated. */
void planner_update(struct planner *planner);
/* What a new master would do on `fabric`: keep the switches' tables if they are sound, or route. */
int planner_take_over(const struct planner *planner, const struct fabric *fabric,
		      struct plan **plan, struct error *why_not_kept, struct error *err);

/*
 * model->policy is the daemon's, with the fabric's own prefix and LMC where that states none.
 * The first takes up a new policy, and returns true if there was one.
 */
bool settings_follow_policy(struct planner *planner);
void settings_update(struct planner *planner);
/* It has the tenants' partitions too. The second gives the daemon's policy as it is. */
void settings_follow_tenants(struct planner *planner);
const struct policy *settings_given(const struct planner *planner);

/* Assigns LIDs in `fabric`, which is the model's or a copy. Returns how many ports get none. */
unsigned addresses_plan(struct planner *planner, struct fabric *fabric);
/* Gives the model's ports their LIDs, and marks those dirty that have to change. */
void addresses_assign(struct planner *planner);
/* The port that was given this base LID, or whose virtual port was, if it is present. */
port_id addresses_find(const struct planner *planner, lid_t lid);

/* For an observer: `routes` with the LIDs of virtual ports, as a master would write them. */
struct routes *virtual_lids_foresee(struct planner *planner, const struct routes *routes);
/* After the waves have been written, as far as they could be. */
void virtual_lids_note_waves(struct planner *planner, bool complete, bool given_up);
/* Asks for a pass when a LID has rested. Returns when to call again. */
uint64_t virtual_lids_step(struct planner *planner);

/* What the last search for better routes found. */
struct balance {
	struct plan_balance measured;
	uint64_t next_load; /* the busiest link after a rebalance */
	bool is_known, is_current; /* there has been one; and no repair since */
};

/* On an operator's order: searches at once, and unless `dry_run` takes any gain, however small. */
void rebalance_order(struct planner *planner, bool dry_run);
bool rebalance_is_ordered(const struct planner *planner);
const struct balance *rebalance_findings(const struct planner *planner);
/* Between passes: starts a search that is due, or adopts its result. Returns when to call again. */
uint64_t rebalance_step(struct planner *planner, bool waves_are_done);
