/*
 * pm: the performance manager. It polls every port's counters, judges each cable's health, keeps
 * history, serves /metrics, and on Omni-Path answers as the PA.
 *
 * After each poll it publishes a `struct readings` in subnet->counters. Free it before the other
 * managers: until then its HTTP thread may call their metrics hooks.
 */
#pragma once

#include "sm/core/task.h"
#include "sm/pm/readings.h"

extern const struct task_type pm_task;
