/*
 * sa: subnet administration, the task that hosts ask for paths, groups and records.
 *
 * It answers from the published snapshot, and only as master with a snapshot of the present term.
 * It owns multicast groups, services, subscriptions and alias GUIDs: it keeps them in the ledger,
 * and publishes what devices need of them as a `struct membership`. It sends no SMP.
 *
 * A request waits its port's turn in the backlog. dispatch.c then hands it to the file for its kind
 * of record, which only lists candidates: request.c matches them, and hides what the asker may not
 * see. Records are tables of fields, and the dialects differ only in `struct sa_format`.
 *
 * Every host is untrusted. Whatever one can make the SA do or hold has a limit for each port.
 */
#pragma once

#include "sm/core/task.h"

extern const struct task_type sa_task;
