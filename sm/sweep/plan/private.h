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

	struct balance findings;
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
	unsigned rounds; /* rebalances in a row */
};

struct planner {
	struct model *model;
	struct fabric *fabric;
	struct holds *holds;
	struct intent *intent;
	struct address_book *addresses;
	unsigned lidless_ports;
	struct rebalancer rebalancer;

	const struct policy *given; /* as it came, without the settings that are kept */
};

/* Puts a plan in force, and takes over the caller's reference. */
void planner_adopt(struct planner *planner, struct plan *plan);

/* The same for the waves that lead to it. */
void planner_adopt_waves(struct planner *planner, struct waves *waves);

void address_book_free(struct address_book *book);
/* Forgets what we assigned, and reads the ledger again. */
void addresses_reset(struct planner *planner);
/* Records the LIDs and lanes that the plan has. */
void addresses_record(struct planner *planner);

/* The plan has just been repaired or adopted. */
void rebalance_schedule(struct planner *planner);
/* The plan is a fresh one, or with NULL there is none. */
void rebalance_reset(struct planner *planner, const struct plan *fresh);
void rebalance_end_search(struct search *search);
