#include "sm/core/worker.h"

#include <errno.h>
#include <glib.h>

#include "ib/base/time.h"

void worker_init(struct worker *worker, uint64_t (*step)(void *context, uint64_t now),
		 void *context)
{
	*worker = (struct worker){ .step = step, .context = context };
	pthread_mutex_init(&worker->lock, NULL);
	pthread_cond_init(&worker->wake, NULL);
}

/* Returns false when it is time for the last step. */
static bool wait_until(struct worker *worker, uint64_t due)
{
	uint64_t limit = MIN(due, g_get_monotonic_time() + SECONDS(3600));
	struct timespec deadline = { limit / SECONDS(1), limit % SECONDS(1) * 1000 };
	int status = 0;

	pthread_mutex_lock(&worker->lock);
	while (!worker->woken && !worker->stopping && status != ETIMEDOUT)
		status = pthread_cond_clockwait(&worker->wake, &worker->lock, CLOCK_MONOTONIC,
						&deadline);
	bool goes_on = !worker->stopping;

	worker->woken = false;
	pthread_mutex_unlock(&worker->lock);
	return goes_on;
}

static void *work(void *argument)
{
	struct worker *worker = argument;

	while (wait_until(worker, worker->step(worker->context, g_get_monotonic_time())))
		continue;
	worker->step(worker->context, g_get_monotonic_time());
	return NULL;
}

int worker_start(struct worker *worker, const char *name, struct error *err)
{
	int failure = pthread_create(&worker->thread, NULL, work, worker);

	if (failure)
		return error_set(err, -failure, "cannot start the %s thread: %s", name,
				 g_strerror(failure));
	worker->has_thread = true;
	pthread_setname_np(worker->thread, name);
	return 0;
}

static void raise_flag(struct worker *worker, bool *flag)
{
	pthread_mutex_lock(&worker->lock);
	*flag = true;
	pthread_cond_signal(&worker->wake);
	pthread_mutex_unlock(&worker->lock);
}

void worker_wake(struct worker *worker)
{
	raise_flag(worker, &worker->woken);
}

void worker_stop(struct worker *worker)
{
	if (!worker->has_thread)
		return;
	raise_flag(worker, &worker->stopping);
	pthread_join(worker->thread, NULL);
	worker->has_thread = false;
}

void worker_destroy(struct worker *worker)
{
	worker_stop(worker);
	pthread_cond_destroy(&worker->wake);
	pthread_mutex_destroy(&worker->lock);
}
