/*
 * Queueing, sleeping and waking.
 *
 * All receivers sleep on one futex, each with a bit for every channel that it waits for. A producer
 * makes a system call only if somebody sleeps, and only after it has let go of its locks.
 */
#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "ib/base/time.h"
#include "mai/state.h"

/* What a caller wants from the first channel that has something. `mads` NULL: only to know. */
struct wish {
	Mai_t *mads;
	uint32_t room, taken, index;
};

static wake_set channel_bit(const struct channel *channel)
{
	return (wake_set)1 << channel_slot(channel) % 32;
}

wake_set channel_signal(struct channel *channel)
{
	if (channel->descriptor >= 0 && !channel->readable)
		channel->readable = !eventfd_write(channel->descriptor, 1);
	if (!channel->waiting)
		return 0;
	channel->waiting = false;
	return channel_bit(channel);
}

void wake_sleepers(wake_set channels)
{
	if (!channels)
		return;
	mai_instance.wakes++;
	syscall(SYS_futex, &mai_instance.wakes, FUTEX_WAKE_BITSET_PRIVATE, INT_MAX, NULL, NULL,
		channels);
}

wake_set channel_offer(struct channel *channel, const Mai_t *envelope, const void *data)
{
	MaiStats_t *stats = &channel->stats;
	wake_set sleepers = 0;

	pthread_mutex_lock(&channel->lock);
	if (channel->queue.count < stats->queue_limit &&
	    queue_push(&channel->queue, envelope, data)) {
		stats->received++;
		stats->errors += envelope->type == MAI_TYPE_ERROR;
		if (channel->queue.count > stats->most_queued)
			stats->most_queued = channel->queue.count;
		sleepers = channel_signal(channel);
	} else {
		stats->dropped++;
	}
	pthread_mutex_unlock(&channel->lock);
	return sleepers;
}

static wake_set rouse_and_unlock(struct channel *channel)
{
	wake_set sleepers = channel_signal(channel);

	channel->woken = true;
	pthread_mutex_unlock(&channel->lock);
	return sleepers;
}

void channels_wake(const struct port *port)
{
	wake_set sleepers = 0;

	pthread_mutex_lock(&mai_instance.dispatch);
	for (unsigned i = 0; i < MAI_MAX_CHANNELS; i++) {
		struct channel *channel = &mai_instance.channels[i];

		if (channel->handle && channel->binding.hw == port) {
			pthread_mutex_lock(&channel->lock);
			sleepers |= rouse_and_unlock(channel);
		}
	}
	pthread_mutex_unlock(&mai_instance.dispatch);
	wake_sleepers(sleepers);
}

Status_t mai_wake(IBhandle_t fd)
{
	struct channel *channel;
	Status_t status = channel_lock(fd, &channel);

	if (!status)
		wake_sleepers(rouse_and_unlock(channel));
	return status;
}

Status_t mai_get_descriptor(IBhandle_t fd, int *descriptor)
{
	struct channel *channel;
	Status_t status = descriptor ? channel_lock(fd, &channel) : VSTATUS_ILLPARM;

	if (status)
		return status;
	if (channel->descriptor < 0) {
		bool pending = channel->queue.count || channel->woken;

		channel->descriptor = eventfd(pending, EFD_NONBLOCK | EFD_CLOEXEC);
		channel->readable = pending && channel->descriptor >= 0;
	}
	*descriptor = channel->descriptor;
	pthread_mutex_unlock(&channel->lock);
	return *descriptor < 0 ? VSTATUS_NORESOURCE : VSTATUS_OK;
}

static bool grant(struct channel *channel, struct wish *wish)
{
	eventfd_t ignored;

	if (!wish->mads) {
		bool ready = channel->queue.count || channel->woken;

		channel->woken = false;
		return ready;
	}
	wish->taken = queue_pop(&channel->queue, wish->mads, wish->room);
	if (channel->readable && wish->taken < wish->room && !channel->queue.count) {
		eventfd_read(channel->descriptor, &ignored);
		channel->readable = false;
	}
	return wish->taken;
}

/* Looks once. With `watched`, it asks to be woken by each channel that has nothing. */
static Status_t look(const IBhandle_t *fds, uint32_t count, struct wish *wish, wake_set *watched)
{
	for (wish->index = 0; wish->index < count; wish->index++) {
		struct channel *channel;
		Status_t status = channel_lock(fds[wish->index], &channel);
		bool granted;

		if (status)
			return status;
		granted = grant(channel, wish);
		if (!granted && watched) {
			channel->waiting = true;
			*watched |= channel_bit(channel);
		}
		pthread_mutex_unlock(&channel->lock);
		if (granted)
			return VSTATUS_OK;
	}
	return VSTATUS_TIMEOUT;
}

/* False once the deadline has passed. */
static bool sleep_until(uint64_t deadline, unsigned wakes, wake_set watched)
{
	struct timespec at = { deadline / SECONDS(1), deadline % SECONDS(1) * 1000 };

	if (syscall(SYS_futex, &mai_instance.wakes, FUTEX_WAIT_BITSET_PRIVATE, wakes,
		    deadline == NEVER ? NULL : &at, NULL, watched) == 0)
		return true;
	return errno != ETIMEDOUT && hw_real_time(NULL) < deadline;
}

static Status_t await(const IBhandle_t *fds, uint32_t count, uint64_t timeout, struct wish *wish)
{
	uint64_t deadline = 0;
	struct binding binding;

	if (!fds || !count)
		return VSTATUS_ILLPARM;
	/* A bad handle is an error even if one before it has a MAD. */
	for (wish->index = 1; wish->index < count; wish->index++) {
		Status_t status = channel_binding(fds[wish->index], &binding);

		if (status)
			return status;
	}
	for (bool may_sleep = timeout;;) {
		unsigned wakes = mai_instance.wakes;
		wake_set watched = 0;
		Status_t status = look(fds, count, wish, may_sleep ? &watched : NULL);

		if (status != VSTATUS_TIMEOUT || !may_sleep)
			return status;
		if (!deadline && __builtin_add_overflow(hw_real_time(NULL) + 1, timeout, &deadline))
			deadline = NEVER;
		may_sleep = sleep_until(deadline, wakes, watched);
	}
}

/* The P_Key table cannot be read during a delivery, so a key that was new then is found now. */
static void complete_pkey(IBhandle_t fd, Mai_t *mad)
{
	struct port *port;

	if (mad->type != MAI_TYPE_EXTERNAL || mad->addrInfo.pkey || channel_port_lock(fd, &port))
		return;
	if (port->info.dev == (uint32_t)mad->dev && port->info.port == (uint32_t)mad->port)
		mad->addrInfo.pkey = pkeys_at(port, mad->path.pkey_index);
	port_unlock(port);
}

Status_t mai_recv_handles(const IBhandle_t *fds, uint32_t count, uint64_t timeout, uint32_t *index,
			  Mai_t *mad)
{
	struct wish wish = { .mads = mad, .room = 1 };
	Status_t status = mad && index ? await(fds, count, timeout, &wish) : VSTATUS_ILLPARM;

	if (status)
		return status;
	*index = wish.index;
	complete_pkey(fds[wish.index], mad);
	if (mad->type == MAI_TYPE_INTERNAL)
		return VSTATUS_MAI_INTERNAL;
	return mad->type == MAI_TYPE_TAKEOVER ? VSTATUS_FILTER : VSTATUS_OK;
}

Status_t mai_recv(IBhandle_t fd, Mai_t *mad, uint64_t timeout)
{
	uint32_t index;

	return mai_recv_handles(&fd, 1, timeout, &index, mad);
}

Status_t mai_recv_batch(IBhandle_t fd, Mai_t *mads, uint32_t room, uint64_t timeout,
			uint32_t *count)
{
	struct wish wish = { .mads = mads, .room = room };
	Status_t status = mads && room && count ? await(&fd, 1, timeout, &wish) : VSTATUS_ILLPARM;

	for (uint32_t i = 0; i < wish.taken; i++)
		complete_pkey(fd, &mads[i]);
	if (count)
		*count = wish.taken;
	return status;
}

Status_t mai_wait(const IBhandle_t *fds, uint32_t count, uint64_t timeout, uint32_t *index)
{
	struct wish wish = { 0 };
	Status_t status = await(fds, count, timeout, &wish);

	if (!status && index)
		*index = wish.index;
	return status;
}
