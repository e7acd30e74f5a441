/* rivals: tells HA of the other managers, and holds writes back until it has judged each new one.
 */
#pragma once

#include "sm/sweep/state.h"

/* After a look: publishes a survey if one was asked for, or if what it would say has changed. */
void rivals_update(struct sweep *sweep);
bool rivals_are_cleared(const struct sweep *sweep);
