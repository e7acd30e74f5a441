/*
 * predecessor: reads the multicast groups of the master, so that a takeover can keep them.
 *
 * It asks as any host may, and puts in the ledger what differs from what is there. A maism master
 * is asked only once, since HA copies its ledger. subnet->reading_groups is true until the first
 * reading has ended, has taken too long, or has been found needless.
 */
#pragma once

#include "sm/sa/state.h"

struct predecessor;

struct predecessor *predecessor_new(struct subnet *subnet, IBhandle_t channel);
void predecessor_free(struct predecessor *predecessor);
/* Returns when to call it next. */
uint64_t predecessor_step(struct predecessor *predecessor, const struct sa *sa);
