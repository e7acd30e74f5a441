/*
 * holds: the cables that routes keep off, though their links are up. It sends nothing.
 *
 * An operator drains a cable or a switch. That is kept in the ledger with its neighbours, by which
 * a replacement is recognised. A link that flaps or keeps reporting errors is damped: held out for
 * ever longer. The PM may drain a sick one. None of these ever cuts a switch off.
 */
#pragma once

#include <jansson.h>

#include "sm/sweep/model/model.h"

struct holds *holds_new(struct model *model);
void holds_free(struct holds *holds);
/* Sets `unrouted` in the fabric. */
void holds_apply(struct holds *holds);
/*
 * With the cables in `avoid` (indexed by port; either end counts) out of use, the host ports that
 * could no longer reach the manager. The result holds port_ids.
 */
GArray *holds_stranded(const struct model *model, const bool *avoid);

void drains_load(struct holds *holds);
/* `port` is one end of a cable, or port 0 for a whole switch. */
void drains_add(struct holds *holds, port_id port);
/* By either end of a cable. False if that is not drained. */
bool drains_remove(struct holds *holds, const struct port_key *key);
/* These set `avoid` for what is drained, and for what one drain would cover. */
void drains_mark(const struct holds *holds, bool *avoid);
void drain_mark_one(const struct fabric *fabric, port_id port, bool *avoid);
/* "switch spine1", or the cable's name. Free it with g_free(). */
char *drain_name(const struct fabric *fabric, port_id port);

/* The port's cable has gone down or retrained. Both ends may report it. */
void damping_note_flap(struct holds *holds, port_id port);
void damping_note_error(struct holds *holds, port_id port);
/* One of its links is flapping, so its traps are heeded slowly. */
bool damping_is_noisy(const struct holds *holds, node_id node);
/* Ends the holds that have run out. Returns when the next does. */
uint64_t damping_step(struct holds *holds);

/* Takes the PM's latest word from the ledger. */
void sick_follow(struct holds *holds);

/* These append an object for each. */
void drains_describe(const struct holds *holds, json_t *held);
void damping_describe(const struct holds *holds, json_t *held);
