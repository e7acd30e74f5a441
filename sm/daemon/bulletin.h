/*
 * bulletin: the master's latest events and gravest problems, posted in the ledger for its standbys.
 *
 * The events are a ring that the next master continues, so they outlive a takeover. A manager that
 * is alone posts nothing. What is read is untrusted.
 */
#pragma once

#include <jansson.h>

#include "sm/core/ledger.h"
#include "sm/core/subnet.h"

enum { BULLETIN_EVENTS = 1000, BULLETIN_EVENTS_PER_SECOND = 100, BULLETIN_PROBLEMS = 32 };

struct bulletin {
	uint64_t term;
	uint64_t posted; /* the journal's ID of the last event that is dealt with */
	uint64_t number; /* of the ring's latest event */
	uint64_t next_second;
	unsigned allowance; /* events that may be posted until then */
};

void bulletin_step(struct bulletin *bulletin, struct subnet *subnet, uint64_t now);

/* These are for any thread. */

/* The events of other masters, oldest first, each with its "manager". It moves `*after` on. */
json_t *bulletin_events(struct subnet *subnet, int64_t since, int64_t until, uint64_t *after);
/* Adds the master's problems to a standby's status, which must have the HA task's part. */
void bulletin_add_problems(struct subnet *subnet, json_t *status);
