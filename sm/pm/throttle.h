/*
 * throttle: notices when the SA or the sweep is under load. Jobs wait for those two and not for
 * counters, and all three share one port, so a poll then slows down. During a repair it pauses.
 */
#pragma once

#include "sm/core/subnet.h"

/* Start with all zeros. */
struct throttle {
	uint64_t sampled_at, received;
	uint64_t paused_for; /* in this poll; its owner resets it */
	uint64_t last_paused; /* the last step, if it paused then; else 0 */
	bool busy;
};

bool throttle_others_are_busy(struct throttle *throttle, const struct subnet *subnet, uint64_t now);
/* When a poll's pause ends, or NEVER if it may go on. Its pauses add up to `patience` at most. */
uint64_t throttle_pause(struct throttle *throttle, const struct subnet *subnet, uint64_t now,
			uint64_t patience);
