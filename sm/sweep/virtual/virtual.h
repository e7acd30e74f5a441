/*
 * virtual: finds the virtual ports of adapters, and brings them up. It keeps model->vports.
 *
 * Adapters wait in line, and are served a batch at a time: read, judge, write, finish. Each call
 * only starts its requests, as a phase does. A batch that is cut short is part of the next.
 *
 * The layout of the attribute modifier is not published. So nothing is written to a virtual port
 * whose own answers have not shown that the modifier reaches it.
 */
#pragma once

#include "sm/sweep/smp/smp.h"

struct virtual *virtual_new(struct model *model, struct exchange *exchange,
			    const struct intent *intent);
void virtual_free(struct virtual *virtual);
/* When the role changes, after exchange_cancel(). */
void virtual_reset(struct virtual *virtual);

/* Puts in line the adapters whose time has come. Returns when to call again. */
uint64_t virtual_step(struct virtual *virtual);
void virtual_hear_trap(struct virtual *virtual, port_id port, const uint8_t *notice);
/* Has everything read again, a few adapters at a time. */
void virtual_audit(struct virtual *virtual);
bool virtual_has_work(const struct virtual *virtual);
/* Some running hosts have yet to get the policy's virtual ports. */
bool virtual_is_enabling(const struct virtual *virtual);

/*
 * Before LIDs are assigned: drops what has gone and, until the term has a plan, reads all the rest.
 * It writes nothing. Call it until it returns true.
 */
bool virtual_survey(struct virtual *virtual);

/* A pass takes all that is urgent. An errand takes some of that, and some of what can wait. */
void virtual_read(struct virtual *virtual, bool in_pass);
/* Brings the model up to date. False if it has to read more first. */
bool virtual_judge(struct virtual *virtual);
/* This endpoint's keys or LID have changed, so its adapter joins the batch. */
void virtual_visit(struct virtual *virtual, port_id endpoint);
void virtual_write(struct virtual *virtual);
void virtual_finish(struct virtual *virtual);

/*
 * Takes a key from those that keep it from an earlier manager: all, or those in `members`, by their
 * names as tenants' members. Their GUIDs are added to `guids`.
 */
void virtual_disinherit(struct virtual *virtual, uint16_t pkey, GHashTable *members, GArray *guids);

/* False if it is up, and its virtual P_Key table is not as the grants say. */
bool virtual_keys_are_held(const struct virtual *virtual, port_id endpoint);
