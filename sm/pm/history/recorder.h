/*
 * recorder: hands the store's thread the PM's readings once a minute, and the routes when they have
 * changed. It never waits: what the store has no room for now goes with the next.
 */
#pragma once

#include "sm/core/snapshot.h"
#include "sm/core/subnet.h"
#include "sm/pm/history/archive.h"

struct recorder;

struct recorder *recorder_new(struct subnet *subnet);
/* No question outlives this. */
void recorder_free(struct recorder *recorder);

/* The policy's cap; with 0 nothing is added. */
void recorder_set_size(struct recorder *recorder, uint64_t size);
bool recorder_keeps_history(const struct recorder *recorder);
void recorder_take(struct recorder *recorder, const struct readings *readings);
/* `snapshot` is NULL while there is none to trust. Returns when to call it again, or NEVER. */
uint64_t recorder_follow(struct recorder *recorder, const struct snapshot *snapshot, uint64_t now);
/* Queues what is still to be recorded, and lets go of it. */
void recorder_finish(struct recorder *recorder);

/*
 * Calls `read` on another thread, with all that has been polled so far. `done` is always called,
 * with SQLite's verdict, even if `read` was not.
 */
void recorder_ask(struct recorder *recorder, void (*read)(void *context, struct archive *archive),
		  void (*done)(void *context, int status), void *context);
