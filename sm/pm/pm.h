/*
 * pm: the performance manager. It polls every port's counters, judges each cable's health, keeps
 * history, and on Omni-Path answers as the PA.
 *
 *   poller -> readings -> health -> problems in the journal
 *                     |         \-> draining -> sick cables in the ledger, for the sweep
 *                     \-> recorder -> history.db, on the store's thread
 *
 * Only the poller talks to devices. Each poll ends in one immutable `struct readings`, published in
 * subnet->counters; `top`, scrapes and the PA read that, so none of them delays a poll.
 */
#pragma once

#include "sm/core/readings.h"
#include "sm/core/task.h"

extern const struct task_type pm_task;

/*
 * Ends a call of "events" with `result`, which it takes over, once that holds only the latest
 * "limit" events that bear on the call's "hosts". From any thread.
 */
void pm_sift_events(struct subnet *subnet, struct control_call *call, json_t *result);
