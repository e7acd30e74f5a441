/*
 * notices: Reports to subscribers, in order and with retries.
 *
 * A notice is kept once, however many want it: each subscription has its place in one short log,
 * and one Report in flight. One that is too slow, or does not answer, loses only its own notices.
 */
#pragma once

#include "sm/sa/state.h"

struct subscription;

void notices_start(struct sa *sa);
void notices_stop(struct sa *sa);
/* A subscription has been made, or is about to go. */
void notices_welcome(struct sa *sa, struct subscription *subscription);
void notices_forget(struct sa *sa, struct subscription *subscription);

/* `snapshot` is one that has the port, and says who may hear of it. */
void notices_raise_port(struct sa *sa, uint16_t number, const struct snapshot *snapshot,
			port_id port, uint64_t guid);
void notices_raise_group(struct sa *sa, uint16_t number, const uint8_t *mgid, uint16_t pkey);
/* Raises 64 and 65 for the physical ports that came into service or left it since `old`. */
void notices_compare(struct sa *sa, const struct snapshot *old);

void notices_hear_trap(struct sa *sa, const Mai_t *trap);
/* The answer to a Report, or the Report itself, unanswered. */
void notices_hear_answer(struct sa *sa, const Mai_t *answer);
/* Sends what it can. Returns when to call it next, or NEVER. */
uint64_t notices_deliver(struct sa *sa);
