/*
 * pm: the performance manager. It polls every port's counters, judges each cable's health, keeps
 * history, and on Omni-Path answers as the PA.
 *
 *   poller -> readings -> health -> problems in the journal
 *                     \-> recorder -> history.db, on the store's thread
 *
 * Only the poller talks to devices. Each poll ends in one immutable `struct readings`, published in
 * subnet->counters; `top`, scrapes and the PA read that, so none of them delays a poll.
 */
#pragma once

#include "sm/core/task.h"
#include "sm/pm/readings.h"

extern const struct task_type pm_task;
