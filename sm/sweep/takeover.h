/* takeover: for an observer, works out what becoming master would change, and writes nothing. */
#pragma once

#include "sm/sweep/state.h"

/* After each look that has read the tables. */
void takeover_rehearse(struct sweep *sweep);
