/*
 * sweep: finds the fabric, plans it, and is the only writer of its devices.
 *
 *                 this folder: the role, the timers and the order of work
 *        discover/        plan/        program/        warm/        dialect/
 *                 smp/ (requests)     holds/ (cables to keep off)
 *                                 model/
 *
 * A layer includes only what is below it, and only this folder sees `struct sweep`. Events raise
 * flags in the model, and each phase of a pass does what they ask for, so a pass costs what has
 * changed: bring-up, a repair, a reload and a takeover are the same code.
 *
 * In any role it answers SWEEP_SURVEY with a discovery that writes nothing, followed by a survey
 * and a snapshot. It makes the first unasked, and keeps trying while our own link is down. As
 * master it writes once HA has cleared its latest survey, and makes a new one whenever the set of
 * other managers changes. It hears traps itself, and logs those about links; HA represses them.
 * A warm standby answers SWEEP_ROLL_CALL from the end ports alone, and a master SWEEP_FULL with an
 * audit between passes.
 * An observer reads the tables too, and reports what a takeover would change.
 */
#pragma once

#include "sm/core/snapshot.h"
#include "sm/core/task.h"

extern const struct task_type sweep_task;

/*
 * From any thread, once a policy is published: ends the call when the devices hold it. `result` is
 * taken over, and gains "master" and what the sweep's own commands answer.
 */
void sweep_await_policy(struct task *task, struct control_call *call, json_t *result);

/* Reads a live fabric and its tables through a port that MAI has, and writes nothing. Blocks. */
int sweep_inspect(int device, int port, const struct policy *policy, struct snapshot **snapshot,
		  struct error *err);
