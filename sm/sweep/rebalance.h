/*
 * rebalance: a repair keeps working routes, so load drifts. Once the fabric has been quiet for a
 * while, a better plan is sought on another thread, which never delays the next repair.
 */
#pragma once

#include "sm/sweep/state.h"

struct rebalancer *rebalancer_new(void);
void rebalancer_free(struct rebalancer *rebalancer);

/* The plan has just been repaired. */
void rebalance_schedule(struct sweep *sweep);
/* Between passes: starts a search that is due, or puts its result in force. Returns when to call
 * again. */
uint64_t rebalance_step(struct sweep *sweep);
