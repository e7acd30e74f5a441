/* The sweep as a whole, for this folder alone. */
#pragma once

#include "sm/core/json.h"
#include "sm/core/receipts.h"
#include "sm/core/survey.h"
#include "sm/policy/tenants/order.h"
#include "sm/sweep/congestion/congestion.h"
#include "sm/sweep/discover/discover.h"
#include "sm/sweep/plan/plan.h"
#include "sm/sweep/program/program.h"
#include "sm/sweep/sweep.h"
#include "sm/sweep/virtual/virtual.h"
#include "sm/sweep/warm/warm.h"

/* A new master looks at the fabric again, unless it finished doing so within this time. */
#define DISCOVERY_STAYS_FRESH SECONDS(2)

struct pass {
	bool running;
	unsigned phase;
	enum reach reach;
	bool greets; /* this term began warm, and the hosts have yet to be pointed at us */
	bool owes_objection; /* it has greeted them, on P_Keys that may be out of date */
	bool is_own_poll; /* nothing but our own port's timer started it */
	bool includes_retries;
	bool writes_due; /* a discovery's results have not been acted on yet */
	bool blocked; /* HA has not allowed them yet */
	bool yields; /* the requests in flight are those of a phase that gives way to a repair */
	bool overtaken;
	bool routes_published; /* the last snapshot has the routes as they are */
	bool has_inventory, wants_headroom;
	node_id next_inventory, inventory_done;
	unsigned retries, sweeps;
	uint64_t next_poll, next_sweep, retry_at, batch_at;
	uint64_t discovery_started;
	/* The last discovery that read every end port. */
	uint64_t discovery_began, discovery_ended;
	uint32_t discovery_round;
	bool discovery_was_full;
	uint64_t published_term, generation;
};

enum errand_step { ERRAND_READ, ERRAND_GRANT, ERRAND_WRITE, ERRAND_FINISH };

struct errand {
	enum errand_step step; /* the next */
	GHashTable *rewritten; /* ports */
	bool is_enabling; /* as virtual_is_enabling() said when it began */
};

struct lookout {
	GHashTable *switches; /* those that have sent a trap since they were last looked at */
	unsigned reads; /* in flight */
	bool has_stalled; /* that has stopped the writes, and no pass has run to its end since */
};

struct trap_turn {
	uint64_t credit_at;
	uint64_t due; /* when a postponed trap is heeded, or 0 */
};

struct traps {
	IBhandle_t channel;
	struct trap_turn *turns; /* by node */
	uint64_t due, heard, merged;
};

/* A command that is answered only when the fabric has followed it. */
struct waiter {
	struct control_call *call;
	json_t *result;
	bool for_policy, for_balance, has_rebalanced;
	uint64_t deadline;
};

struct orders {
	uint64_t taken; /* the change of the ledger up to which the sweep knows them */
	uint64_t reported_term;
};

struct tenancy {
	GQueue requests, waiters;
	GArray *leavers; /* or NULL */
	struct host_index *hosts;
	uint64_t followed; /* the change of the ledger that the model's tenants have */
	uint64_t ticket; /* for the keys that follow from it */
	uint64_t tidied; /* 1 more than the last change by another manager that was looked at */
	const struct policy *reviewed;
};

struct sweep {
	struct task *task;
	struct model *model;
	struct exchange *exchange;
	struct slices *slices;
	struct holds *holds;
	struct discovery *discovery;
	struct planner *planner;
	struct adaptive *adaptive;
	struct program *program;
	struct warm *warm;
	struct virtual *virtual;
	struct congestion *congestion;
	struct departures *departures;
	struct intent intent;
	struct writer writer;

	struct pass pass;
	struct errand errand;
	struct traps traps;
	struct lookout lookout;
	const struct survey *survey;
	uint64_t verdict_needed; /* the survey that HA must have cleared */
	GArray *waiters;
	struct receipts *receipts;
	struct orders orders;
	struct tenancy tenancy;
	struct report *report;
};

/* Takes up a new policy. No request may be in flight. */
void sweep_follow_policy(struct sweep *sweep);
/* Starts a pass that is due, or takes the running one further. Returns when to call again. */
uint64_t pass_step(struct sweep *sweep);
/* Stops at once, with no further request. */
void pass_abort(struct sweep *sweep);
/* Runs the phases until one has requests in flight, or the pass ends. */
void phases_run(struct sweep *sweep);
/* Whether the pass that has ended got to the last of them. */
bool phases_are_done(const struct sweep *sweep);
bool standby_is_warm(const struct sweep *sweep);
bool discovery_is_fresh(const struct sweep *sweep);
void publish_snapshot(struct sweep *sweep);

/* Between passes, with no request in flight. False if there is nothing to do. */
bool errand_step(struct sweep *sweep);
/* The next pass or errand takes up what is left. */
void errand_stop(struct sweep *sweep);
/* Brings the grants up to date, and sees to the tables that differ. A pass calls it too. */
void errand_take_changes(struct sweep *sweep);
/* Each of these is about the port or virtual port that has the GUID, and its switch port. */
bool member_is_present(const struct sweep *sweep, uint64_t guid);
/* Both are true for one that is not present. */
bool member_is_held(const struct sweep *sweep, uint64_t guid);
bool member_has_room(struct sweep *sweep, uint64_t guid, uint16_t pkey);

/* A switch has sent a trap. */
void lookout_note(struct sweep *sweep, node_id node);
/* During a pass: finds out whether a repair is due, and makes the pass yield. True if it acted. */
bool lookout_step(struct sweep *sweep);
/* A discovery is about to read them all. */
void lookout_reset(struct sweep *sweep);

int traps_listen(struct sweep *sweep, struct error *err);
/* Takes the traps that have come, and heeds those put off. Returns when the next is due. */
uint64_t traps_step(struct sweep *sweep);

/* After a discovery: publishes a survey if one was asked for, or if it would say something new. */
void rivals_update(struct sweep *sweep);
/* HA has judged each new manager, so writes may go on. */
bool rivals_are_cleared(const struct sweep *sweep);

/* For an observer: works out what becoming master would change. */
void takeover_rehearse(struct sweep *sweep);

/*
 *   drain {"target", "force"}     undrain {"target"}     port {"target", "action", "force"}
 *   accept {"target"} or {"all"}     rebalance {"dry_run"}
 * Each result has "text" and "complete".
 */
extern const struct control_command sweep_commands[];

/* How the busiest link compares with a fresh plan's, with a "text". NULL if there is no plan. */
json_t *balance_describe(const struct sweep *sweep);
/* The answer to an order to rebalance, before and after it has been carried out. */
json_t *balance_begin_answer(const struct sweep *sweep, bool dry_run);
void balance_end_answer(const struct sweep *sweep, json_t *answer);

/* "partition", whose arguments are in sm/policy/tenants/order.h. */
void tenancy_command(struct subnet *subnet, void *state, struct control_call *call);
/* Between passes: takes up what the ledger has received, and the orders that wait. */
void tenancy_follow(struct sweep *sweep);
/* Answers those that are done, or have waited too long. Returns when to call again. */
uint64_t tenancy_step(struct sweep *sweep);
void tenancy_destroy(struct sweep *sweep);
/* Takes over `result`, and the GUIDs that must hold the change. */
void tenant_waiters_add(struct sweep *sweep, struct control_call *call, json_t *result,
			GArray *guids, bool may_bounce);
uint64_t tenant_waiters_step(struct sweep *sweep);
void tenant_waiters_fail(struct sweep *sweep);
/*
 * A repeat of `delete` or `set` names none of those whom the first call removed. So the `guids` of
 * an order that `removes` are kept until they hold their keys, and are added to a repeat's.
 */
void tenant_leavers_exchange(struct sweep *sweep, const struct tenant_order *order, bool removes,
			     GArray *guids);

/* For a new term, and between passes. */
void orders_load(struct sweep *sweep);
void orders_follow(struct sweep *sweep);

/* Takes over `result`, and asks for a pass. */
void waiters_add(struct sweep *sweep, struct control_call *call, json_t *result);
/* The same, but it waits for rebalance_order() too. */
void waiters_add_for_balance(struct sweep *sweep, struct control_call *call, json_t *result);
/* The sweep has settled. Each result gains "complete", and if that is false "warning" and "behind".
 */
void waiters_note_settled(struct sweep *sweep);
/* Answers those that are on disk and copied, or have waited too long. Returns when to call again.
 */
uint64_t waiters_step(struct sweep *sweep);
void waiters_fail(struct sweep *sweep, const char *why);

/* These open or close the problems "unknown_m_key" and "unmatched_member". */
void review_m_keys(const struct model *model);
void review_policy_members(struct sweep *sweep);
/* With the accepted names lost, a running host gets no key that it lacks by its name alone. */
void review_names_after_damage(struct sweep *sweep);

/* The problems "topology_departure" and "link_not_allowed". */
struct departures *departures_new(struct model *model);
void departures_free(struct departures *departures);
/* It compares only while the sweep `is_calm`. Returns when to call it again. */
uint64_t departures_step(struct departures *departures, bool is_calm);

/* What the sweep tells people: its part of `status`, its metrics, and lines in the log. */
struct report *report_new(void);
void report_free(struct report *report);
void report_standby(struct sweep *sweep);
void report_warmth(struct sweep *sweep, bool warm);
void report_start(struct sweep *sweep, bool periodic);
/* NULL between passes. */
void report_phase(struct sweep *sweep, const char *name);
void report_pass(struct sweep *sweep, bool wrote);
/* Nothing is left to try for now. */
void report_settled(struct sweep *sweep);
/* Takes over `takeover`. */
void report_takeover(struct sweep *sweep, json_t *takeover);
/* The task's hooks, for any thread. */
void sweep_status(void *state, json_t *status);
void sweep_metrics(void *state, struct metrics *metrics);
