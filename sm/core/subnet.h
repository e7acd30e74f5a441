/*
 * subnet: all that one daemon's tasks share. They never call each other: one publishes, and the
 * others are woken to look.
 *
 *   daemon --policy--> all       sweep --snapshot--> all      SA --membership--> sweep
 *   HA --role--> all             sweep --survey--> HA --verdict--> sweep
 *
 * Every function here is for any thread.
 */
#pragma once

#include <stdatomic.h>

#include "ib/base/shared.h"
#include "ib/base/time.h"
#include "ib/types.h"

struct fabric;

enum task_id { TASK_HA, TASK_SWEEP, TASK_SA, TASK_PM, TASK_MODULES, TASK_COUNT };

enum sweep_request {
	SWEEP_SURVEY = 1, /* look afresh for other managers, and publish a survey */
	SWEEP_FULL = 2, /* read every device again, and put right what differs */
	SWEEP_ROLL_CALL = 4, /* a survey, for which a warm standby need read only the end ports */
};

struct subnet {
	/* Fixed before any task is created. */
	int device, port; /* for mai_open() */
	enum dialect dialect;
	uint64_t port_guid;
	bool observe; /* never send a Set, nor stand for election */
	bool inspect; /* an observer that only wants one snapshot */
	bool force;
	struct journal *journal;
	struct ledger *ledger;
	struct store *store; /* NULL if nothing is kept on disk */
	struct task *tasks[TASK_COUNT]; /* NULL where one does not run */

	struct slot policy, snapshot, survey, membership;
	struct slot peers; /* the SMInfo of every manager seen, from HA for the SA */
	struct slot copies; /* how much of the ledger each standby has, from HA */
	struct slot counters; /* from the PM for the views */
	struct slot modules; /* what the modules at the ends of cables have said */

	_Atomic enum sm_state role;
	_Atomic uint64_t term; /* how often it has become master */
	/*
	 * Sets may be sent until this time. HA moves it on at each step as master, so that a
	 * process that was stalled writes nothing until it has looked for a successor.
	 */
	_Atomic uint64_t write_lease;
	_Atomic uint64_t survey_cleared; /* the latest survey after which HA still is master */
	atomic_uint sweep_requests;
	/* Raised by the sweep when a pass as master ends with nothing left to retry. */
	_Atomic uint64_t settled_sweeps;
	_Atomic uint64_t
		orders_followed; /* the change of the ledger up to which that pass obeyed */
	atomic_bool sound; /* that pass left every link Active, on verified routes */
	/* While the sweep mends paths, but until then at most, the PM starts no request. */
	_Atomic uint64_t repair_deadline;
	/*
	 * The SA has yet to read the groups of another kind of master, so HA puts off a handover.
	 * It lasts a few seconds at most beyond the first survey.
	 */
	atomic_bool reading_groups;
	atomic_bool has_tenants; /* from the sweep, for HA */
	_Atomic uint64_t smps_sent; /* SMInfo's activity count */
	/* Called on the thread that caused it, after any change above. May be NULL. */
	void (*changed)(void *listener);
	/* Makes `policy` that of the ledger before it returns, which may take long. May be NULL. */
	void (*follow_policy)(void *listener, const struct fabric *fabric, uint32_t own_port);
	void *listener;
};

/* The role starts as SM_DISCOVERING, and the rest as zero. */
void subnet_init(struct subnet *subnet);
void subnet_destroy(struct subnet *subnet);

/* Wakes every task, and the daemon. */
void subnet_announce(struct subnet *subnet);
/* Takes over the caller's reference, and wakes every task. */
void subnet_publish(struct subnet *subnet, struct slot *slot, const void *object);
/* Becoming master starts a new term; leaving ends the write lease. */
void subnet_set_role(struct subnet *subnet, enum sm_state role);
void subnet_clear_survey(struct subnet *subnet, uint64_t number);
void subnet_request_sweep(struct subnet *subnet, enum sweep_request request);
/* 0 ends the repair. */
void subnet_set_repair_deadline(struct subnet *subnet, uint64_t deadline);
void subnet_report_settled(struct subnet *subnet, bool sound);
void subnet_set_reading_groups(struct subnet *subnet, bool reading);

static inline bool subnet_may_write(const struct subnet *subnet, uint64_t now)
{
	return subnet->role == SM_MASTER && now < subnet->write_lease;
}
