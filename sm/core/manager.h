/*
 * manager: a step function with its own MAI channels, and the thread that drives it.
 *
 * A test needs no thread: it calls manager_step() and moves the back end's clock.
 */
#pragma once

#include <jansson.h>
#include <mai.h>

#include "ib/base/error.h"
#include "sm/core/control.h"
#include "sm/core/subnet.h"

struct manager;
struct metrics;

struct manager_type {
	const char *name;
	enum manager_id id;
	/* Opens channels and sets filters, but sends nothing. Returns its state, or NULL. */
	void *(*create)(struct manager *manager, struct subnet *subnet, struct error *err);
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

/* Enters itself in subnet->managers. Create them all before starting any. */
struct manager *manager_new(const struct manager_type *type, struct subnet *subnet,
			    struct error *err);
/* Stop them all before freeing any. Closes its channels. */
void manager_free(struct manager *manager);
/* For create(): a channel on the subnet's port, on which a MAD causes a step. */
int manager_open(struct manager *manager, unsigned qp, IBhandle_t *channel, struct error *err);

const struct manager_type *manager_type(const struct manager *manager);
const IBhandle_t *manager_channels(const struct manager *manager, unsigned *count);
void *manager_state(const struct manager *manager);
/* The back end's clock. */
uint64_t manager_now(const struct manager *manager);

/* Runs pending calls, and then one step. Returns 0 if there is more to do at once. */
uint64_t manager_step(struct manager *manager);
/* A MAD waits, or it was woken. This takes the wake-up, so step it if so. */
bool manager_has_work(struct manager *manager);
int manager_start(struct manager *manager, struct error *err);
void manager_stop(struct manager *manager);
bool manager_has_thread(const struct manager *manager);

/* From any thread. */
void manager_wake(struct manager *manager);
/* Runs `function` on the manager's thread before its next step, or when it is freed. */
void manager_call(struct manager *manager, void (*function)(void *state, void *argument),
		  void *argument);
/* Rises at least twice a second while its thread is not stuck inside one step. */
uint64_t manager_heartbeat(const struct manager *manager);
