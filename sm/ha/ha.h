/*
 * ha: decides the role, and answers for it whatever the other managers are doing.
 *
 * It serves SMInfo, judges the sweep's surveys by the standard election, holds the write lease,
 * represses traps, and looks after an adapter that goes away. As a standby it watches the master
 * and copies its ledger. It keeps a partitioned fabric from managers that would open it. Its
 * command is "handover".
 */
#pragma once

#include "sm/core/peers.h"
#include "sm/core/task.h"

extern const struct task_type ha_task;

/* From any thread: hand over if there is a standby, and never stand for election again. */
void ha_retire(struct task *task);
bool ha_has_retired(const struct task *task);
/* From any thread: an election has been held, or found to be impossible for now. */
bool ha_knows_role(const struct task *task);
