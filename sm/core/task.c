#include "sm/core/task.h"

#include <errno.h>
#include <glib.h>

enum { CHANNELS_MAX = 8 };

#define LONGEST_SLEEP MILLISECONDS(400)

struct call {
	void (*function)(void *state, void *argument);
	void *argument;
	struct call *next;
};

struct task {
	const struct task_type *type;
	struct subnet *subnet;
	void *state;
	IBhandle_t channels[CHANNELS_MAX]; /* the first only wakes it and tells the time */
	unsigned channel_count;
	_Atomic(struct call *) calls; /* the latest first */
	_Atomic uint64_t heartbeat;
	atomic_bool stopping, has_thread;
	pthread_t thread;
};

int task_open(struct task *task, unsigned qp, IBhandle_t *channel, struct error *err)
{
	g_assert(task->channel_count < CHANNELS_MAX);
	Status_t status = mai_open(qp, task->subnet->device, task->subnet->port, channel);

	if (status != VSTATUS_OK)
		return error_set(err, -EIO, "the %s manager cannot open QP %u: %s",
				 task->type->name, qp, mai_status_text(status));
	task->channels[task->channel_count++] = *channel;
	return 0;
}

static void close_and_free(struct task *task)
{
	for (unsigned i = 0; i < task->channel_count; i++)
		mai_close(task->channels[i]);
	g_free(task);
}

struct task *task_new(const struct task_type *type, struct subnet *subnet, struct error *err)
{
	struct task *task = g_new0(struct task, 1);
	IBhandle_t alarm;

	task->type = type;
	task->subnet = subnet;
	if (task_open(task, MAI_GSI_QP, &alarm, err) == 0)
		task->state = type->create(task, subnet, err);
	if (!task->state) {
		close_and_free(task);
		return NULL;
	}
	subnet->tasks[type->id] = task;
	return task;
}

static void run_calls(struct task *task)
{
	struct call *latest = task->calls ? atomic_exchange(&task->calls, NULL) : NULL;
	struct call *oldest = NULL, *next;

	for (; latest; latest = next) {
		next = latest->next;
		latest->next = oldest;
		oldest = latest;
	}
	for (; oldest; oldest = next) {
		next = oldest->next;
		oldest->function(task->state, oldest->argument);
		g_free(oldest);
	}
}

void task_free(struct task *task)
{
	if (!task)
		return;
	run_calls(task);
	task->subnet->tasks[task->type->id] = NULL;
	task->type->destroy(task->state);
	close_and_free(task);
}

const struct task_type *task_type(const struct task *task)
{
	return task->type;
}

const IBhandle_t *task_channels(const struct task *task, unsigned *count)
{
	*count = task->channel_count - 1;
	return task->channels + 1;
}

void *task_state(const struct task *task)
{
	return task->state;
}

uint64_t task_now(const struct task *task)
{
	return mai_now(task->channels[0]);
}

uint64_t task_step(struct task *task)
{
	run_calls(task);
	uint64_t next = task->type->step(task->state, task_now(task));

	task->heartbeat++;
	return next;
}

bool task_has_work(struct task *task)
{
	return mai_wait(task->channels, task->channel_count, 0, NULL) == VSTATUS_OK;
}

static void *drive(void *argument)
{
	struct task *task = argument;

	while (!task->stopping) {
		uint64_t next = task_step(task), now = task_now(task);

		if (next > now)
			mai_wait(task->channels, task->channel_count,
				 MIN(next - now, LONGEST_SLEEP), NULL);
	}
	return NULL;
}

int task_start(struct task *task, struct error *err)
{
	task->stopping = false;
	task->has_thread = true;
	int failure = pthread_create(&task->thread, NULL, drive, task);

	if (failure) {
		task->has_thread = false;
		return error_set(err, -failure, "cannot start the %s manager's thread: %s",
				 task->type->name, g_strerror(failure));
	}
	pthread_setname_np(task->thread, task->type->name);
	return 0;
}

void task_stop(struct task *task)
{
	if (!task || !task->has_thread)
		return;
	task->stopping = true;
	task_wake(task);
	pthread_join(task->thread, NULL);
	task->has_thread = false;
}

bool task_has_thread(const struct task *task)
{
	return task->has_thread;
}

void task_wake(struct task *task)
{
	mai_wake(task->channels[0]);
}

void task_call(struct task *task, void (*function)(void *state, void *argument), void *argument)
{
	struct call *call = g_new(struct call, 1);

	*call = (struct call){ function, argument, task->calls };
	while (!atomic_compare_exchange_weak(&task->calls, &call->next, call))
		continue;
	task_wake(task);
}

uint64_t task_heartbeat(const struct task *task)
{
	return task->heartbeat;
}
