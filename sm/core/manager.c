#include "sm/core/manager.h"

#include <errno.h>
#include <glib.h>

enum { CHANNELS_MAX = 8 };

#define LONGEST_SLEEP MILLISECONDS(400)

struct call {
	void (*function)(void *state, void *argument);
	void *argument;
	struct call *next;
};

struct manager {
	const struct manager_type *type;
	struct subnet *subnet;
	void *state;
	IBhandle_t channels[CHANNELS_MAX]; /* the first only wakes it and tells the time */
	unsigned channel_count;
	_Atomic(struct call *) calls; /* the latest first */
	_Atomic uint64_t heartbeat;
	atomic_bool stopping, has_thread;
	pthread_t thread;
};

int manager_open(struct manager *manager, unsigned qp, IBhandle_t *channel, struct error *err)
{
	g_assert(manager->channel_count < CHANNELS_MAX);
	Status_t status = mai_open(qp, manager->subnet->device, manager->subnet->port, channel);

	if (status != VSTATUS_OK)
		return error_set(err, -EIO, "the %s manager cannot open QP %u: %s",
				 manager->type->name, qp, mai_status_text(status));
	manager->channels[manager->channel_count++] = *channel;
	return 0;
}

static void close_and_free(struct manager *manager)
{
	for (unsigned i = 0; i < manager->channel_count; i++)
		mai_close(manager->channels[i]);
	g_free(manager);
}

struct manager *manager_new(const struct manager_type *type, struct subnet *subnet,
			    struct error *err)
{
	struct manager *manager = g_new0(struct manager, 1);
	IBhandle_t alarm;

	manager->type = type;
	manager->subnet = subnet;
	if (manager_open(manager, MAI_GSI_QP, &alarm, err) == 0)
		manager->state = type->create(manager, subnet, err);
	if (!manager->state) {
		close_and_free(manager);
		return NULL;
	}
	subnet->managers[type->id] = manager;
	return manager;
}

static void run_calls(struct manager *manager)
{
	struct call *latest = manager->calls ? atomic_exchange(&manager->calls, NULL) : NULL;
	struct call *oldest = NULL, *next;

	for (; latest; latest = next) {
		next = latest->next;
		latest->next = oldest;
		oldest = latest;
	}
	for (; oldest; oldest = next) {
		next = oldest->next;
		oldest->function(manager->state, oldest->argument);
		g_free(oldest);
	}
}

void manager_free(struct manager *manager)
{
	if (!manager)
		return;
	run_calls(manager);
	manager->subnet->managers[manager->type->id] = NULL;
	manager->type->destroy(manager->state);
	close_and_free(manager);
}

const struct manager_type *manager_type(const struct manager *manager)
{
	return manager->type;
}

const IBhandle_t *manager_channels(const struct manager *manager, unsigned *count)
{
	*count = manager->channel_count - 1;
	return manager->channels + 1;
}

void *manager_state(const struct manager *manager)
{
	return manager->state;
}

uint64_t manager_now(const struct manager *manager)
{
	return mai_now(manager->channels[0]);
}

uint64_t manager_step(struct manager *manager)
{
	run_calls(manager);
	uint64_t next = manager->type->step(manager->state, manager_now(manager));

	manager->heartbeat++;
	return next;
}

bool manager_has_work(struct manager *manager)
{
	return mai_wait(manager->channels, manager->channel_count, 0, NULL) == VSTATUS_OK;
}

static void *drive(void *argument)
{
	struct manager *manager = argument;

	while (!manager->stopping) {
		uint64_t next = manager_step(manager), now = manager_now(manager);

		if (next > now)
			mai_wait(manager->channels, manager->channel_count,
				 MIN(next - now, LONGEST_SLEEP), NULL);
	}
	return NULL;
}

int manager_start(struct manager *manager, struct error *err)
{
	manager->stopping = false;
	manager->has_thread = true;
	int failure = pthread_create(&manager->thread, NULL, drive, manager);

	if (failure) {
		manager->has_thread = false;
		return error_set(err, -failure, "cannot start the %s manager's thread: %s",
				 manager->type->name, g_strerror(failure));
	}
	pthread_setname_np(manager->thread, manager->type->name);
	return 0;
}

void manager_stop(struct manager *manager)
{
	if (!manager || !manager->has_thread)
		return;
	manager->stopping = true;
	manager_wake(manager);
	pthread_join(manager->thread, NULL);
	manager->has_thread = false;
}

bool manager_has_thread(const struct manager *manager)
{
	return manager->has_thread;
}

void manager_wake(struct manager *manager)
{
	mai_wake(manager->channels[0]);
}

void manager_call(struct manager *manager, void (*function)(void *state, void *argument),
		  void *argument)
{
	struct call *call = g_new(struct call, 1);

	*call = (struct call){ function, argument, manager->calls };
	while (!atomic_compare_exchange_weak(&manager->calls, &call->next, call))
		continue;
	manager_wake(manager);
}

uint64_t manager_heartbeat(const struct manager *manager)
{
	return manager->heartbeat;
}
