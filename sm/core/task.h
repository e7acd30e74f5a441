/*
 * task: a step function with its own MAI channels, and the thread that drives it.
 *
 * A test needs no thread: it calls task_step() and moves the back end's clock.
 */
#pragma once

#include <jansson.h>
#include <mai.h>

#include "ib/base/error.h"
#include "sm/core/control.h"
#include "sm/core/subnet.h"

struct task;
struct metrics;

struct task_type {
	const char *name;
	enum task_id id;
	/* Opens channels and sets filters, but sends nothing. Returns its state, or NULL. */
	void *(*create)(struct task *task, struct subnet *subnet, struct error *err);
	void (*destroy)(void *state);
	/*
	 * Does what can be done without waiting. Returns when it next has work of its own, or
	 * NEVER. It is stepped sooner when a MAD arrives, or when anything in the subnet changes.
	 */
	uint64_t (*step)(void *state, uint64_t now);
	/* These two run on another thread, at any time, and must not wait for a step. Optional. */
	void (*status)(void *state, json_t *status);
	void (*metrics)(void *state, struct metrics *metrics);
	const struct control_command *commands; /* ends with an empty one; optional */
};

/* Enters itself in subnet->tasks. Create them all before starting any. */
struct task *task_new(const struct task_type *type, struct subnet *subnet, struct error *err);
/* Stop them all before freeing any. Closes its channels. */
void task_free(struct task *task);
/* For create(): a channel on the subnet's port, on which a MAD causes a step. */
int task_open(struct task *task, unsigned qp, IBhandle_t *channel, struct error *err);

const struct task_type *task_type(const struct task *task);
const IBhandle_t *task_channels(const struct task *task, unsigned *count);
void *task_state(const struct task *task);
/* The back end's clock. */
uint64_t task_now(const struct task *task);

/* Runs pending calls, and then one step. Returns 0 if there is more to do at once. */
uint64_t task_step(struct task *task);
/* A MAD waits, or it was woken. This takes the wake-up, so step it if so. */
bool task_has_work(struct task *task);
int task_start(struct task *task, struct error *err);
void task_stop(struct task *task);
bool task_has_thread(const struct task *task);

/* From any thread. */
void task_wake(struct task *task);
/* Runs `function` on the task's thread before its next step, or when it is freed. */
void task_call(struct task *task, void (*function)(void *state, void *argument), void *argument);
/* Rises at least twice a second while its thread is not stuck inside one step. */
uint64_t task_heartbeat(const struct task *task);
