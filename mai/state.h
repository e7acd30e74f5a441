/*
 * state: MAI's one instance, private to mai/.
 *
 * Channels, ports and filters sit in fixed arrays that are never freed, and a handle holds a slot
 * and a serial number. So a stale handle leads to valid memory, where it fails a comparison.
 *
 * Locks, outermost first:
 *   mai.admin     opening and closing; held across calls to a back end
 *   port.use      shared while a back end's port is in use, exclusive to replace it
 *   port.pkeys.lock, then whatever the back end holds when it delivers
 *   mai.dispatch  the filters, and which channels are open
 *   channel.reader.lock
 *   channel.lock  the rest of one channel
 */
#pragma once

#include <endian.h>
#include <mai.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "hw/hw.h"
#include "mai/queue.h"

enum {
	FILTERS_MAX = 1 << 15,
	FILTER_BUCKETS = 1 << 14,
	PORTS_MAX = 128,
	CLASSES_MAX = 32,
	CACHE_LINE = 64
};

/* A TID from mai_request() is this bit, the channel's slot and its sequence number. */
#define TID_ROUTED (UINT32_C(1) << 31)
#define TID_SEQUENCE_MASK ((UINT32_C(1) << MAI_REQUEST_SEQUENCE_BITS) - 1)

struct device {
	struct hw_backend *backend; /* NULL: the number is free */
	char name[HW_NAME_SIZE]; /* empty if mai_attach() made it */
};

struct pkey_cache {
	pthread_mutex_t lock; /* taken only to read the table again */
	_Atomic uint16_t keys[HW_PKEYS_MAX];
	atomic_uint count, changes;
	_Atomic uint64_t read_at; /* NEVER: read it at the next chance */
	_Atomic uint64_t checked_at[HW_PKEYS_MAX]; /* when each was last read by itself */
};

struct port {
	pthread_rwlock_t use;
	struct hw_backend *backend; /* NULL: the slot is free */
	struct hw_port *hw; /* NULL while the device is away */
	MaiPortInfo_t info; /* but for `present`; `dev` and `port` hold while the slot is in use */
	atomic_bool present;
	bool manager, attached;
	uint16_t classes[CLASSES_MAX]; /* registered: class << 8 | version */
	unsigned class_count;
	unsigned channels;
	struct pkey_cache pkeys;
};

struct filter {
	Filter_t spec; /* complete, with `value` masked; `handle` is 0 in a free slot */
	struct channel *channel;
	LIST_ENTRY(filter) in_bucket, in_channel, in_scanned;
	struct filter *next; /* among the free, or among those that match one MAD */
};

LIST_HEAD(filter_list, filter);

/* Where a channel's MADs go by default. It does not change while the channel is open. */
struct binding {
	struct port *hw;
	int dev, port, qp;
};

/*
 * The front of a channel's queue. When it runs out, it changes places with all that has arrived
 * since, so a reader and a producer on two cores meet once a batch and not once a MAD.
 */
struct channel_reader {
	_Alignas(CACHE_LINE) pthread_mutex_t lock;
	IBhandle_t handle;
	struct queue queue;
	atomic_uint count; /* of `queue`, for a producer to see */
};

struct channel {
	struct channel_reader reader;
	_Alignas(CACHE_LINE) pthread_mutex_t lock;
	IBhandle_t handle; /* 0: closed. It and `binding` change under mai.dispatch too. */
	struct binding binding;
	struct queue arrivals;
	uint32_t reader_count; /* as last seen, so never too low */
	bool waiting, napping, woken, readable;
	unsigned sleeps, nap_spacing; /* ordinary sleeps since the last nap, and before the next */
	int descriptor;
	MaiStats_t stats;
	_Atomic uint64_t
		requests; /* the next sequence number; it runs on when the slot is reused */
	uint64_t first_request;
	/* Under mai.dispatch alone: */
	struct filter_list filters;
	uint64_t served; /* the last dispatch that reached it */
};

struct mai {
	pthread_once_t once;
	atomic_bool running;
	atomic_uint end_ports;
	_Alignas(CACHE_LINE) atomic_uint last_tid;
	_Alignas(CACHE_LINE) atomic_uint wakes; /* the futex on which all receivers sleep */

	_Alignas(CACHE_LINE) pthread_mutex_t admin;
	uint32_t queue_limit;
	struct device devices[MAI_MAX_DEV + 1];
	struct port ports[PORTS_MAX];

	_Alignas(CACHE_LINE) pthread_mutex_t dispatch;
	uint64_t serial; /* counts handles and dispatches */
	unsigned filter_instances, filters_ever_used;
	struct filter *free_filters;
	struct filter_list scanned; /* the filters that name no whole TID */
	struct filter_list buckets[FILTER_BUCKETS];
	struct filter filters[FILTERS_MAX];
	struct channel channels[MAI_MAX_CHANNELS];
};

extern struct mai mai_instance __attribute__((visibility("hidden")));

/* The channels whose sleepers are to be woken, once every lock has been let go. */
typedef uint32_t wake_set;

/* mai.c */

/* Each returns with its lock held, unless it fails. */
Status_t admin_lock(void);
Status_t channel_lock(IBhandle_t fd, struct channel **channel);
Status_t reader_lock(IBhandle_t fd, struct channel **channel);
Status_t dispatch_lock(IBhandle_t fd, struct channel **channel);
Status_t channel_binding(IBhandle_t fd, struct binding *binding);
/* Under mai.admin. */
Status_t channel_open(struct port *port, uint32_t qp, IBhandle_t *fd);
void channels_close(struct port *port);

/* receive.c */

/* Under mai.dispatch. A full queue drops the MAD, and counts it. */
wake_set channel_offer(struct channel *channel, const Mai_t *envelope, const void *data);
/* Under channel.lock: there is something for the reader to see. */
wake_set channel_signal(struct channel *channel);
/* Under mai.dispatch. Drops what is queued and `unwanted`. */
void channel_purge(struct channel *channel, bool (*unwanted)(const Mai_t *mad, void *context),
		   void *context);
void channels_wake(const struct port *port);
void wake_sleepers(wake_set channels);

/* filter.c, under mai.dispatch */

/* Returns the filters that match, linked by `next`. A callback may change the envelope's type. */
struct filter *filters_matching(Mai_t *envelope, const void *data);
void filter_release(struct filter *filter);
void filters_clear(struct channel *channel);

/* dispatch.c */

void dispatch_arrivals(void *port, const struct hw_mad *mads, size_t count);
void dispatch_internal(Mai_t *envelope, const void *data, uint32_t size);

/* port.c */

/* Holds port.use shared, if the port is still the one that `binding` names. */
Status_t port_lock(const struct binding *binding);
Status_t channel_port_lock(IBhandle_t fd, struct port **port);
void port_unlock(struct port *port);
/* Under mai.admin. */
struct port *port_find(uint32_t dev, uint32_t number);
void port_close(struct port *port);

/* connect.c */

/* Under mai.admin: finds the port that `port->info` describes, and takes up its role there. */
int port_connect(struct port *port, struct error *err);
void port_disconnect(struct port *port);
/* With no lock held: a class beyond the usual ones is registered when it is first sent. */
void port_register_client(const struct binding *binding, const Mai_t *mad);
bool port_has_class(const struct port *port, uint8_t mgmt_class, uint8_t version);
Status_t status_from_errno(int code);

/* pkeys.c: all but the first two need port.use */

void pkeys_forget(void *port);
uint16_t pkeys_cached(const struct port *port, unsigned index);
uint16_t pkeys_at(struct port *port, unsigned index);
/* Returns the index, or -1. */
int pkeys_find(struct port *port, uint16_t pkey);
/* The index of the full key if `index` holds a limited one and the table has both. */
unsigned pkeys_strongest(struct port *port, unsigned index);

static inline unsigned channel_slot(const struct channel *channel)
{
	return channel - mai_instance.channels;
}

static inline bool port_is_present(const struct port *port)
{
	return port->hw && port->present;
}

static inline uint64_t port_now(const struct port *port)
{
	return port->backend->ops->now(port->backend);
}

/* Between host and wire order, either way. */
static inline Mad_t header_swapped(Mad_t header)
{
	header.status = be16toh(header.status);
	header.tid = be64toh(header.tid);
	header.aid = be16toh(header.aid);
	header.rsvd3 = be16toh(header.rsvd3);
	header.amod = be32toh(header.amod);
	return header;
}
