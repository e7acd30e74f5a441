/*
 * sa: subnet administration, the manager that hosts ask for paths, groups and records.
 *
 * It answers from the published snapshot, and only as master with a snapshot of the present term.
 * It owns multicast groups, services, subscriptions and alias GUIDs: it keeps them in the ledger,
 * and publishes what devices need of them as a `struct membership`.
 */
#pragma once

#include "sm/core/task.h"

extern const struct task_type sa_task;
