/*
 * multicast: keeps the switches' multicast tables in step with the SA's groups and the plan's tree.
 *
 * Branches that the waves do not count on go before the first wave of unicast writes, and new ones
 * come after the last, so that the two kinds of route never close a loop between them.
 */
#pragma once

#include "sm/core/membership.h"
#include "sm/sweep/state.h"

struct multicast *multicast_new(void);
void multicast_free(struct multicast *multicast);

/* The phases, in order. Each only starts its requests. */
bool multicast_read(struct sweep *sweep);
bool multicast_prune(struct sweep *sweep);
bool multicast_write(struct sweep *sweep);
