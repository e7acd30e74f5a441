/*
 * health: turns successive readings into findings, and those into the journal's problems.
 *
 * It remembers the last hour's errors of each port that had any, and which findings an operator has
 * acknowledged. The ledger keeps those, and the open findings about errors. A finding about errors
 * opens at its threshold and closes at half of it. Errors that come with a reset of either end are
 * left out (outage.h).
 */
#pragma once

#include "sm/core/ledger.h"
#include "sm/core/readings.h"
#include "sm/policy/policy.h"

enum { HEALTH_STORED_MAX = 1024 }; /* ports whose findings the ledger keeps */

struct health_watch;

struct health_watch *health_new(struct ledger *ledger);
void health_free(struct health_watch *health);
/* Forgets all, and reads the acknowledgements and open findings from the ledger. */
void health_restart(struct health_watch *health, uint64_t now);
void health_recall_acks(struct health_watch *health);

/* Counts what happened between two polls, and sets each strain. `before` may be NULL. */
void health_observe(struct health_watch *health, const struct readings *before,
		    struct readings *after, const struct policy_thresholds *thresholds);
/* Fills in each port's findings, acknowledgements, recent errors and health. */
void health_judge(struct health_watch *health, struct readings *readings,
		  const struct policy_thresholds *thresholds);

/* The same for a reading whose totals are all that it counted in that time, by their hourly mean.
 */
void health_judge_totals(struct port_reading *reading, enum dialect dialect, uint64_t duration,
			 const struct policy_thresholds *thresholds);

/* Replaces the mask of findings that are acknowledged on one port. */
void health_acknowledge(struct health_watch *health, const struct fabric *fabric, port_id port,
			unsigned findings);
/* Forgets one port's errors, congestion and acknowledgements. */
void health_start_afresh(struct health_watch *health, const struct fabric *fabric, port_id port);

/* What an error finding counted on this port in the last hour, and the count that opens it. */
uint64_t health_recent(const struct health_watch *health, const struct fabric *fabric, port_id port,
		       enum finding finding);
unsigned health_threshold(const struct policy_thresholds *thresholds, enum finding finding);
/* The finding that a counter counts for, or FINDING_COUNT. */
enum finding health_finding_of(enum counter counter);
/* See link_due_rate(). */
struct link_rate health_due_rate(const struct health_watch *health, const struct fabric *fabric,
				 port_id port);
/* The cables that only that limit spares a finding. */
unsigned health_spared_cables(const struct health_watch *health);
