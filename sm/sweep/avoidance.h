/* avoidance: decides which cables new routes keep off, without ever cutting a switch off. */
#pragma once

#include "sm/sweep/state.h"

/* Sets `unrouted` in the model, from the drains and the holds. */
void avoidance_apply(struct sweep *sweep);
/*
 * With the cables in `avoid` (indexed by port; either end counts) out of use, the host ports that
 * could no longer reach the manager. The result holds port_ids.
 */
GArray *avoidance_stranded(const struct sweep *sweep, const bool *avoid);
