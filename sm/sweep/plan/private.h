/* What the planner's files share. */
#pragma once

#include "sm/sweep/plan/plan.h"

struct rebalancer {
	uint64_t due;
	uint64_t not_before; /* the delay after the last change between switches */
	struct task *task;
	struct plan *from, *found; /* `from` is set while a search runs */
	double gain;
	atomic_bool finished;
	bool has_thread;
	pthread_t thread;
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

void address_book_free(struct address_book *book);
/* Forgets what we assigned, and reads the ledger again. */
void addresses_reset(struct planner *planner);
/* Records the LIDs and lanes that the plan has. */
void addresses_record(struct planner *planner);

/* The plan has just been repaired. */
void rebalance_schedule(struct planner *planner);
void rebalance_end_search(struct rebalancer *rebalancer);
