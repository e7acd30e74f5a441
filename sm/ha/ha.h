/*
 * ha: decides the role, and answers for it whatever the other managers are doing.
 *
 * It serves SMInfo, judges the sweep's surveys by the standard election, holds the write lease,
 * represses traps, and looks after an adapter that goes away. As a standby it watches the master
 * and copies its ledger. Its command is "handover".
 */
#pragma once

#include "sm/core/manager.h"

extern const struct manager_type ha_manager;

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

/* From any thread: hand over if there is a standby, and never stand for election again. */
void ha_retire(struct manager *manager);
bool ha_has_retired(const struct manager *manager);
/* From any thread: an election has been held, or found to be impossible for now. */
bool ha_knows_role(const struct manager *manager);
