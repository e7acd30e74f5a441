/*
 * modules: the task that reads the plugs of cables, and the firmware versions of devices.
 *
 * A module sits on a slow bus, behind the agent that also takes the sweep's SMPs. So this asks each
 * device one thing at a time, sends nothing while the sweep does, and drops all that it has begun
 * for a repair. It goes round the fabric slowly. What `inventory` asks for goes first, and so do
 * ports that have a finding, or whose link has come up again. It sends only Gets, and only as
 * master.
 */
#pragma once

#include "sm/core/task.h"

extern const struct task_type modules_task;
