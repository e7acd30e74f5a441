/*
 * courtesy: notices when the SA or the sweep is under load. Jobs wait for those two and not for
 * counters, and all three share one port, so a poll then slows down.
 */
#pragma once

#include "sm/core/subnet.h"

/* Start with all zeros. */
struct courtesy {
	uint64_t sampled_at, received;
	bool busy;
};

bool courtesy_others_are_busy(struct courtesy *courtesy, const struct subnet *subnet, uint64_t now);
