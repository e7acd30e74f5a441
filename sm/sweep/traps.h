/* traps: turns what devices report into looks, at a rate that a storm cannot exploit. */
#pragma once

#include "sm/sweep/state.h"

int traps_listen(struct sweep *sweep, struct error *err);
/* Takes the traps that have come, and heeds those that were put off. Returns when the next is due.
 */
uint64_t traps_step(struct sweep *sweep);
