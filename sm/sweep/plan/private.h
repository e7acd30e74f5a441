/* What the planner's files share. */
#pragma once

#include "sm/sweep/plan/plan.h"

enum search_kind { SEARCH_ROUTINE, SEARCH_DRY_RUN, SEARCH_ORDERED };

/* Its thread has it to itself until `finished`. */
struct search {
	struct plan *from; /* NULL unless one is under way */
	enum search_kind kind;
	bool may_move;
	double least_gain;
	uint64_t trunks;
	const struct lanes *spare_lanes; /* held: those that could be had, while none are wanted */

	struct group_limits limits;
	struct balance findings;
	bool wants_lanes; /* they are worth having before routes move */
	struct plan *found; /* only if it is worth writing */
	struct waves *waves;

	atomic_bool finished;
	bool has_thread;
	pthread_t thread;
	struct task *task;
};

struct rebalancer {
	struct search search;
	struct balance findings;
	enum search_kind order; /* SEARCH_ROUTINE if none waits */
	bool repaired; /* since the last step */
	uint64_t trunks; /* a digest of the cables that routes may use */
	uint64_t due, latest;
	uint64_t traps_since; /* each step since then has found a switch's trap waiting; or 0 */
	unsigned rounds; /* rebalances in a row */
};

struct planner {
	struct model *model;
	struct fabric *fabric;
	struct holds *holds;
	struct intent *intent;
	struct address_book *addresses;
	struct virtual_lids *virtual_lids; /* NULL until one is needed */
	unsigned lidless_ports, lidless_vports;
	struct rebalancer rebalancer;

	const struct policy *given; /* as it came, without the settings that are kept */
};

/* Puts a plan in force, and takes over the caller's reference. */
void planner_adopt(struct planner *planner, struct plan *plan);

/* The same for the waves that lead to it. */
void planner_adopt_waves(struct planner *planner, struct waves *waves);

/* All zeros if routes stay static. */
struct group_limits groups_limits(const struct model *model);
void groups_free_limits(struct group_limits *limits);
/* Both replace a static plan by one with port groups. After a failure it stays. */
int groups_add(struct plan **plan, const struct group_limits *limits, const struct routes *have,
	       struct error *err);
void groups_add_now(const struct planner *planner, struct plan **plan);

void address_book_free(struct address_book *book);
/* Forgets what we assigned, and reads the ledger again. */
void addresses_reset(struct planner *planner);
/* Records the LIDs that the plan has. */
void addresses_record(struct planner *planner);
void addresses_record_virtual(struct planner *planner, uint64_t guid, lid_t lid);
/* These give 0 if the ledger has none. */
uint64_t addresses_holder(const struct planner *planner, lid_t lid, bool *is_virtual);
lid_t addresses_remembered(const struct planner *planner, uint64_t guid);

void virtual_lids_reset(struct planner *planner);
/* Before ports get their LIDs: claims those that virtual ports are up on. After: gives out more. */
void virtual_lids_keep(struct planner *planner);
void virtual_lids_assign(struct planner *planner);
/* Those that are claimed or still resting, rising. The caller frees the array. */
GArray *virtual_lids_list(const struct planner *planner);
port_id virtual_lids_find(const struct planner *planner, lid_t lid);
/* Adds them to each wave's routes, and returns the tables' top. */
lid_t virtual_lids_cover(struct planner *planner, struct wave *waves, unsigned count);
/* plan_waves() from what the switches hold, but for those LIDs. */
struct waves *virtual_lids_plan_waves(const struct planner *planner, const struct plan *plan);

/* The plan has just been repaired or adopted. */
void rebalance_schedule(struct planner *planner);
void rebalance_follow_policy(struct planner *planner, const struct policy_routing *old);
/* The plan is a fresh one, or with NULL there is none. */
void rebalance_reset(struct planner *planner, const struct plan *fresh);
void rebalance_end_search(struct search *search);
