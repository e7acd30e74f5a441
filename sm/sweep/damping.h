/* damping: links that flap or keep reporting errors are held out of the routes, for ever longer. */
#pragma once

#include "sm/sweep/state.h"

struct damping *damping_new(void);
void damping_free(struct damping *damping);

/* The port's cable has gone down or retrained. Both ends may report it. */
void damping_note_flap(struct sweep *sweep, port_id port);
void damping_note_error(struct sweep *sweep, port_id port);
/* Ends the holds that have run out. Returns when the next does. */
uint64_t damping_step(struct sweep *sweep);

/* Sets `avoid`, which is indexed by port, for each cable that is held. */
void damping_mark(const struct sweep *sweep, bool *avoid);
/* Appends an object for each hold. */
void damping_describe(const struct sweep *sweep, json_t *held);
