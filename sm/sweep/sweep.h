/*
 * sweep: finds the fabric, plans it, and is the only writer of its devices.
 *
 * In any role it answers SWEEP_SURVEY with a look that writes nothing, followed by a survey and a
 * snapshot. It takes the first look unasked, and keeps looking while our own link is down. As
 * master it writes once HA has cleared its latest survey, and makes a new one whenever the set of
 * other managers changes. It hears traps itself, and logs those about links; HA represses them.
 * An observer reads the tables too, and reports what a takeover would change.
 *
 * Its commands are "drain", "undrain" and "port".
 */
#pragma once

#include "sm/core/snapshot.h"
#include "sm/core/task.h"

extern const struct task_type sweep_task;

/* Reads a live fabric and its tables through a port that MAI has, and writes nothing. Blocks. */
int sweep_inspect(int device, int port, const struct policy *policy, struct snapshot **snapshot,
		  struct error *err);
