/* The instance, and the lives of its channels. */
#include <unistd.h>

#include "mai/state.h"

struct mai mai_instance;

static void make_locks(void)
{
	pthread_rwlockattr_t fair;
	pthread_mutexattr_t spinning;

	/* These locks are held for a copy or two, which is far cheaper than a sleep. */
	pthread_mutexattr_init(&spinning);
	pthread_mutexattr_settype(&spinning, PTHREAD_MUTEX_ADAPTIVE_NP);
	pthread_rwlockattr_init(&fair);
	pthread_rwlockattr_setkind_np(&fair, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);

	pthread_mutex_init(&mai_instance.admin, NULL);
	pthread_mutex_init(&mai_instance.dispatch, &spinning);
	for (unsigned i = 0; i < MAI_MAX_CHANNELS; i++) {
		pthread_mutex_init(&mai_instance.channels[i].lock, &spinning);
		pthread_mutex_init(&mai_instance.channels[i].reader.lock, NULL);
	}
	for (unsigned i = 0; i < PORTS_MAX; i++) {
		pthread_rwlock_init(&mai_instance.ports[i].use, &fair);
		pthread_mutex_init(&mai_instance.ports[i].pkeys.lock, NULL);
	}
}

void mai_set_num_end_ports(unsigned count)
{
	mai_instance.end_ports = count;
}

void mai_init(void)
{
	unsigned end_ports = mai_instance.end_ports;

	pthread_once(&mai_instance.once, make_locks);
	pthread_mutex_lock(&mai_instance.admin);
	mai_instance.queue_limit =
		end_ports > MAI_MAX_QUEUED_DEFAULT ? end_ports : MAI_MAX_QUEUED_DEFAULT;
	mai_instance.running = true;
	pthread_mutex_unlock(&mai_instance.admin);
}

void mai_shut_down(void)
{
	if (admin_lock())
		return;
	mai_instance.running = false;
	for (unsigned i = 0; i < PORTS_MAX; i++)
		if (mai_instance.ports[i].backend)
			port_close(&mai_instance.ports[i]);
	for (unsigned i = 0; i <= MAI_MAX_DEV; i++)
		mai_instance.devices[i].backend = NULL;
	pthread_mutex_unlock(&mai_instance.admin);
}

Status_t admin_lock(void)
{
	pthread_once(&mai_instance.once, make_locks);
	pthread_mutex_lock(&mai_instance.admin);
	if (mai_instance.running)
		return VSTATUS_OK;
	pthread_mutex_unlock(&mai_instance.admin);
	return VSTATUS_UNINIT;
}

static struct channel *slot_of(IBhandle_t fd)
{
	return &mai_instance.channels[(uintptr_t)fd % MAI_MAX_CHANNELS];
}

static Status_t lock_if_open(IBhandle_t fd, pthread_mutex_t *lock, const IBhandle_t *handle)
{
	if (!mai_instance.running)
		return VSTATUS_UNINIT;
	pthread_mutex_lock(lock);
	if (fd && *handle == fd)
		return VSTATUS_OK;
	pthread_mutex_unlock(lock);
	return mai_instance.running ? VSTATUS_INVALID_HANDL : VSTATUS_UNINIT;
}

Status_t channel_lock(IBhandle_t fd, struct channel **channel)
{
	*channel = slot_of(fd);
	return lock_if_open(fd, &(*channel)->lock, &(*channel)->handle);
}

Status_t reader_lock(IBhandle_t fd, struct channel **channel)
{
	*channel = slot_of(fd);
	return lock_if_open(fd, &(*channel)->reader.lock, &(*channel)->reader.handle);
}

Status_t dispatch_lock(IBhandle_t fd, struct channel **channel)
{
	*channel = slot_of(fd);
	return lock_if_open(fd, &mai_instance.dispatch, &(*channel)->handle);
}

static void lock_whole(struct channel *channel)
{
	pthread_mutex_lock(&mai_instance.dispatch);
	pthread_mutex_lock(&channel->reader.lock);
	pthread_mutex_lock(&channel->lock);
}

static void unlock_whole(struct channel *channel)
{
	pthread_mutex_unlock(&channel->lock);
	pthread_mutex_unlock(&channel->reader.lock);
	pthread_mutex_unlock(&mai_instance.dispatch);
}

Status_t channel_binding(IBhandle_t fd, struct binding *binding)
{
	struct channel *channel;
	Status_t status = channel_lock(fd, &channel);

	if (status)
		return status;
	*binding = channel->binding;
	pthread_mutex_unlock(&channel->lock);
	return VSTATUS_OK;
}

Status_t channel_open(struct port *port, uint32_t qp, IBhandle_t *fd)
{
	struct channel *channel = mai_instance.channels;

	while (channel->handle)
		if (++channel == mai_instance.channels + MAI_MAX_CHANNELS)
			return VSTATUS_NORESOURCE;
	lock_whole(channel);
	channel->handle = ++mai_instance.serial * MAI_MAX_CHANNELS + channel_slot(channel);
	channel->binding = (struct binding){ port, port->info.dev, port->info.port, qp };
	channel->woken = channel->readable = false;
	channel->descriptor = -1;
	channel->stats = (MaiStats_t){ .queue_limit = mai_instance.queue_limit };
	channel->first_request = channel->requests;
	*fd = channel->reader.handle = channel->handle;
	unlock_whole(channel);
	port->channels++;
	return VSTATUS_OK;
}

static void channel_close(struct channel *channel)
{
	wake_set sleepers;

	lock_whole(channel);
	filters_clear(channel);
	channel->handle = channel->reader.handle = 0;
	sleepers = channel_signal(channel);
	queue_release(&channel->arrivals);
	queue_release(&channel->reader.queue);
	channel->reader.count = channel->reader_count = 0;
	if (channel->descriptor >= 0)
		close(channel->descriptor);
	unlock_whole(channel);
	channel->binding.hw->channels--;
	wake_sleepers(sleepers);
}

void channels_close(struct port *port)
{
	for (unsigned i = 0; i < MAI_MAX_CHANNELS; i++) {
		struct channel *channel = &mai_instance.channels[i];

		if (channel->handle && channel->binding.hw == port)
			channel_close(channel);
	}
}

Status_t mai_close(IBhandle_t fd)
{
	struct binding binding;
	Status_t status = admin_lock();

	if (status)
		return status;
	status = channel_binding(fd, &binding);
	if (!status) {
		channel_close(slot_of(fd));
		if (!binding.hw->channels && !binding.hw->attached)
			port_close(binding.hw);
	}
	pthread_mutex_unlock(&mai_instance.admin);
	return status;
}

Status_t mai_get_stats(IBhandle_t fd, MaiStats_t *stats)
{
	struct channel *channel;
	Status_t status = stats ? dispatch_lock(fd, &channel) : VSTATUS_ILLPARM;
	struct filter *filter;

	if (status)
		return status;
	pthread_mutex_lock(&channel->lock);
	*stats = channel->stats;
	stats->queued = channel->arrivals.count + channel->reader.count;
	pthread_mutex_unlock(&channel->lock);
	LIST_FOREACH(filter, &channel->filters, in_channel)
	stats->filters += filter->spec.refcnt;
	pthread_mutex_unlock(&mai_instance.dispatch);
	return VSTATUS_OK;
}

Status_t mai_set_queue_limit(IBhandle_t fd, uint32_t mads)
{
	struct channel *channel;
	Status_t status = mads ? channel_lock(fd, &channel) : VSTATUS_ILLPARM;

	if (status)
		return status;
	channel->stats.queue_limit = mads;
	pthread_mutex_unlock(&channel->lock);
	return VSTATUS_OK;
}

uint64_t mai_increment_tid(uint64_t tid)
{
	uint32_t low;

	do
		low = ++mai_instance.last_tid & ~TID_ROUTED;
	while (!low || low == MAI_MASK_TID(tid));
	return (tid ^ MAI_MASK_TID(tid)) | low;
}

Status_t mai_alloc_tid(IBhandle_t fd, uint8_t mclass __attribute__((unused)), uint64_t *tid)
{
	struct binding binding;
	Status_t status = tid ? channel_binding(fd, &binding) : VSTATUS_ILLPARM;

	if (!status)
		*tid = mai_increment_tid(0);
	return status;
}

const char *mai_status_text(Status_t status)
{
	static const char *const texts[] = {
		[VSTATUS_OK] = "success",
		[VSTATUS_TIMEOUT] = "timed out",
		[VSTATUS_ILLPARM] = "invalid argument",
		[VSTATUS_INVALID_HANDL] = "stale or unknown handle",
		[VSTATUS_UNINIT] = "MAI is not running",
		[VSTATUS_NODEV] = "no such device or port",
		[VSTATUS_NOT_FOUND] = "not found",
		[VSTATUS_NORESOURCE] = "out of resources",
		[VSTATUS_NOSUPPORT] = "not supported",
		[VSTATUS_MAI_INTERNAL] = "internal message",
		[VSTATUS_FILTER] = "take-over notice",
		[VSTATUS_BUSY] = "another subnet manager has the port",
		[VSTATUS_DENIED] = "permission denied",
	};

	return (size_t)status < sizeof(texts) / sizeof(texts[0]) ? texts[status] : "unknown status";
}
