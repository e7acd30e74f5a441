/* worker: a thread that calls one function when it is woken or due, for work that may block. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "ib/base/error.h"

struct worker {
	pthread_mutex_t lock;
	pthread_cond_t wake;
	pthread_t thread;
	bool woken, stopping, has_thread;
	/* Times are on the real, monotonic clock. Returns when it is next due, or NEVER. */
	uint64_t (*step)(void *context, uint64_t now);
	void *context;
};

void worker_init(struct worker *worker, uint64_t (*step)(void *context, uint64_t now),
		 void *context);
int worker_start(struct worker *worker, const char *name, struct error *err);
/* From any thread, and harmless while there is none. */
void worker_wake(struct worker *worker);
/* Ends the thread, if there is one, after a last step. It may still be woken. */
void worker_stop(struct worker *worker);
void worker_destroy(struct worker *worker);
