/*
 * Queueing, sleeping and waking.
 *
 * All receivers sleep on one futex, each with a bit for every channel that it waits for. A producer
 * makes a system call only if somebody sleeps, and only after it has let go of its locks.
 *
 * A wake-up costs as much as twenty MADs. So a receiver that keeps sleeping now and then tries a
 * nap instead, which ends after NAP_US or when NAP_MADS have gathered. It goes on napping while
 * that many come in time, and otherwise tries ever more rarely.
 */
#include <limits.h>
#include <linux/futex.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "ib/base/time.h"
#include "mai/state.h"

enum { NAP_US = 50, NAP_MADS = 64, NAP_SPACING_MIN = 16, NAP_SPACING_MAX = 4096 };

/* How a receiver that found nothing is to sleep. */
struct rest {
	wake_set watched;
	bool may_nap, naps;
};

/* What a caller wants from the first channel that has something. `mads` NULL: only to know. */
struct wish {
	Mai_t *mads;
	uint32_t room, taken, index;
};

static wake_set channel_bit(const struct channel *channel)
{
	return (wake_set)1 << channel_slot(channel) % 32;
}

static wake_set signal_unless_napping(struct channel *channel)
{
	if (channel->descriptor >= 0 && !channel->readable)
		channel->readable = !eventfd_write(channel->descriptor, 1);
	if (!channel->waiting)
		return 0;
	channel->waiting = channel->napping = false;
	return channel_bit(channel);
}

wake_set channel_signal(struct channel *channel)
{
	channel->waiting |= channel->napping;
	return signal_unless_napping(channel);
}

static wake_set signal_arrival(struct channel *channel)
{
	uint32_t queued = channel->arrivals.count;

	if (!channel->napping || (queued < NAP_MADS && queued < channel->stats.queue_limit / 2))
		return signal_unless_napping(channel);
	if (queued >= NAP_MADS)
		channel->sleeps = channel->nap_spacing = 0;
	return channel_signal(channel);
}

static void prepare_rest(struct channel *channel, struct rest *rest)
{
	rest->watched |= channel_bit(channel);
	rest->naps = rest->may_nap && channel->sleeps++ >= channel->nap_spacing;
	if (!rest->naps) {
		channel->waiting = true;
		return;
	}
	channel->napping = true;
	channel->sleeps = 0;
	if (channel->nap_spacing < NAP_SPACING_MAX)
		channel->nap_spacing =
			channel->nap_spacing ? 4 * channel->nap_spacing : NAP_SPACING_MIN;
}

void wake_sleepers(wake_set channels)
{
	if (!channels)
		return;
	mai_instance.wakes++;
	syscall(SYS_futex, &mai_instance.wakes, FUTEX_WAKE_BITSET_PRIVATE, INT_MAX, NULL, NULL,
		channels);
}

/* Exact if it would reach the limit or set a record, and otherwise perhaps too high. */
static uint32_t backlog(struct channel *channel)
{
	uint32_t most = channel->arrivals.count + channel->reader_count;

	if (channel->reader_count &&
	    (most >= channel->stats.most_queued || most >= channel->stats.queue_limit))
		channel->reader_count = channel->reader.count;
	return channel->arrivals.count + channel->reader_count;
}

wake_set channel_offer(struct channel *channel, const Mai_t *envelope, const void *data)
{
	MaiStats_t *stats = &channel->stats;
	wake_set sleepers = 0;
	uint32_t queued;

	pthread_mutex_lock(&channel->lock);
	queued = backlog(channel);
	if (queued < stats->queue_limit && queue_push(&channel->arrivals, envelope, data)) {
		stats->received++;
		stats->errors += envelope->type == MAI_TYPE_ERROR;
		if (queued >= stats->most_queued)
			stats->most_queued = queued + 1;
		sleepers = signal_arrival(channel);
	} else {
		stats->dropped++;
	}
	pthread_mutex_unlock(&channel->lock);
	return sleepers;
}

void channel_purge(struct channel *channel, bool (*unwanted)(const Mai_t *mad, void *context),
		   void *context)
{
	pthread_mutex_lock(&channel->reader.lock);
	pthread_mutex_lock(&channel->lock);
	queue_purge(&channel->reader.queue, unwanted, context);
	queue_purge(&channel->arrivals, unwanted, context);
	channel->reader.count = channel->reader.queue.count;
	pthread_mutex_unlock(&channel->lock);
	pthread_mutex_unlock(&channel->reader.lock);
}

static bool has_news(const struct channel *channel)
{
	return channel->arrivals.count || channel->reader.count || channel->woken;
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
		bool pending = has_news(channel);

		channel->descriptor = eventfd(pending, EFD_NONBLOCK | EFD_CLOEXEC);
		channel->readable = pending && channel->descriptor >= 0;
	}
	*descriptor = channel->descriptor;
	pthread_mutex_unlock(&channel->lock);
	return *descriptor < 0 ? VSTATUS_NORESOURCE : VSTATUS_OK;
}

/* Returns whether the reader's part of the queue ran out before the wish was met. */
static bool take(struct channel_reader *reader, struct wish *wish)
{
	wish->taken +=
		queue_pop(&reader->queue, wish->mads + wish->taken, wish->room - wish->taken);
	atomic_store_explicit(&reader->count, reader->queue.count, memory_order_relaxed);
	return wish->taken < wish->room && !reader->queue.lent;
}

/* With the reader's part empty. Returns whether anything had arrived. */
static bool fetch_arrivals(struct channel *channel)
{
	struct queue spent = channel->reader.queue;

	channel->reader.queue = channel->arrivals;
	channel->arrivals = spent;
	channel->reader_count = channel->reader.queue.count;
	atomic_store_explicit(&channel->reader.count, channel->reader_count, memory_order_relaxed);
	return channel->reader_count;
}

/* Under the reader's lock. With `rest`, a channel that has nothing is to wake the caller. */
static bool grant(struct channel *channel, struct wish *wish, struct rest *rest)
{
	bool more, granted;
	eventfd_t ignored;

	do {
		if (wish->mads && !take(&channel->reader, wish))
			return true;
		pthread_mutex_lock(&channel->lock);
		channel->napping = false;
		more = wish->mads && fetch_arrivals(channel);
		granted = wish->mads ? more || wish->taken : has_news(channel);
		if (!wish->mads) {
			channel->woken = false;
		} else if (!more && channel->readable) {
			eventfd_read(channel->descriptor, &ignored);
			channel->readable = false;
		}
		if (!granted && rest)
			prepare_rest(channel, rest);
		pthread_mutex_unlock(&channel->lock);
	} while (more);
	return granted;
}

static Status_t look(const IBhandle_t *fds, uint32_t count, struct wish *wish, struct rest *rest)
{
	for (wish->index = 0; wish->index < count; wish->index++) {
		struct channel *channel;
		Status_t status = reader_lock(fds[wish->index], &channel);
		bool granted;

		if (status)
			return status;
		granted = grant(channel, wish, rest);
		pthread_mutex_unlock(&channel->reader.lock);
		if (granted)
			return VSTATUS_OK;
	}
	return VSTATUS_TIMEOUT;
}

static void sleep_until(uint64_t deadline, unsigned wakes, wake_set watched)
{
	struct timespec at = { deadline / SECONDS(1), deadline % SECONDS(1) * 1000 };

	syscall(SYS_futex, &mai_instance.wakes, FUTEX_WAIT_BITSET_PRIVATE, wakes,
		deadline == NEVER ? NULL : &at, NULL, watched);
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
	for (;;) {
		unsigned wakes = mai_instance.wakes;
		struct rest rest = { .may_nap = count == 1 };
		Status_t status = look(fds, count, wish, timeout ? &rest : NULL);
		uint64_t now;

		if (status != VSTATUS_TIMEOUT || !timeout)
			return status;
		now = hw_real_time(NULL);
		if (!deadline && __builtin_add_overflow(now + 1, timeout, &deadline))
			deadline = NEVER;
		if (now >= deadline)
			return VSTATUS_TIMEOUT;
		sleep_until(rest.naps && now + NAP_US < deadline ? now + NAP_US : deadline, wakes,
			    rest.watched);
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
