/* peers: the subnet managers on this fabric, which HA publishes for the SA and the PA. */
#pragma once

#include "ib/base/shared.h"
#include "ib/types.h"

/* One manager's SMInfo. */
struct sm_info {
	uint64_t port_guid;
	uint64_t sm_key; /* for trusted readers only */
	uint32_t activity;
	uint8_t priority;
	uint8_t state; /* enum sm_state */
};

/*
 * In subnet->peers: the managers that answer, this one first. It is published anew when anything
 * but an activity count changes; ours is in subnet->smps_sent. The snapshot has their LIDs.
 */
struct peers {
	struct shared shared;
	unsigned count;
	struct sm_info managers[];
};

const char *sm_state_name(enum sm_state state);
/* Writes the attribute into attr_layout(dialect)->sm.size zeroed bytes. */
void sm_info_write(enum dialect dialect, const struct sm_info *info, uint8_t *data);
