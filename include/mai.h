/*
 * MAI, the management API: several managers in one process share a port's QP 0 and QP 1.
 *
 * A manager opens a channel, and says with filters which MADs it wants. Each channel has a bounded
 * queue of its own, so a reader that stalls loses only its own MADs. Every call is thread-safe, and
 * a stale or invented handle is an error. Times are microseconds.
 *
 * The names follow Omni-Path's MAI interface. What this library adds is marked as an extension.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef int Status_t;
typedef intptr_t IBhandle_t; /* never 0 */

#define VSTATUS_OK 0
#define VSTATUS_TIMEOUT 1
#define VSTATUS_ILLPARM 2
#define VSTATUS_INVALID_HANDL 3
#define VSTATUS_UNINIT 4
#define VSTATUS_NODEV 5
#define VSTATUS_NOT_FOUND 6
#define VSTATUS_NORESOURCE 7
#define VSTATUS_NOSUPPORT 8
#define VSTATUS_MAI_INTERNAL 9 /* a success: the MAD received is INTERNAL */
#define VSTATUS_FILTER 10 /* a success: what was received is a take-over notice */
#define VSTATUS_BUSY 11 /* extension: another subnet manager has the port */
#define VSTATUS_DENIED 12 /* extension: no permission to use the port */

/* `active` says which fields count. The rest come from the channel. */
#define MAI_ACT_TYPE 0x1
#define MAI_ACT_ADDRINFO 0x4
#define MAI_ACT_BASE 0x40
#define MAI_ACT_DATA 0x80
#define MAI_ACT_DEV 0x100
#define MAI_ACT_PORT 0x200
#define MAI_ACT_QP 0x400
#define MAI_ACT_FMASK 0x800
#define MAI_ACT_FNAME 0x1000
#define MAI_ACT_TSTAMP 0x2000
#define MAI_ACT_DATASIZE 0x4000
#define MAI_ACT_PATH 0x10000 /* extension: path.pkey_index and path.path_bits */
#define MAI_ACT_GRH 0x20000 /* extension: the rest of `path` */
#define MAI_ACT_PAYLOAD 0x40000 /* extension: `payload` stands in for `data` */

#define MAI_TYPE_ANY (-1) /* in a filter: every type but ERROR */
#define MAI_TYPE_EXTERNAL 1 /* on the wire */
#define MAI_TYPE_INTERNAL 3 /* between channels */
#define MAI_TYPE_ERROR 8 /* the caller's own MAD, unanswered; perhaps only its header */
#define MAI_TYPE_DROP 9 /* refused on security grounds, not to be acted on */
#define MAI_TYPE_TAKEOVER 16 /* extension: a notice; `base` is the absorbing filter's value */

#define VFILTER_SHARE 0
#define VFILTER_ABSORB 0x1 /* takes its MADs from the other channels */
#define VFILTER_PURGE 0x2 /* deleting the filter also drops what it queued */
#define VFILTER_ONCE 0x8 /* gone after one match */

#define MAI_FILTER_ANY (-1)
#define MAI_FMASK_ALL (~0)
#define MAI_SMI_QP 0
#define MAI_GSI_QP 1
#define MAI_MAX_DEV 255
#define MAI_MAX_PORT 255
#define MAI_MAX_CHANNELS 256
#define MAI_FNAME_LEN 16
#define MAI_RECV_NOWAIT 0
#define MAI_RECV_FOREVER UINT64_MAX
#define MAI_DEFAULT_SEND_TIMEOUT 1000000
#define MAI_MAX_QUEUED_DEFAULT 512
#define MAI_MAX_DATA_DEFAULT (5 * MAI_MAX_QUEUED_DEFAULT)

#define MAD_BASEHDR_SIZE 24
#define IB_MAX_MAD_DATA 256
#define STL_MAX_MAD_DATA 2048
#define IB_MAD_PAYLOAD_SIZE (IB_MAX_MAD_DATA - MAD_BASEHDR_SIZE)
#define STL_MAD_PAYLOAD_SIZE (STL_MAX_MAD_DATA - MAD_BASEHDR_SIZE)
#define MAI_STL_PORTINFO_SIZE 242
#define SMI_MAD_SL 0

/* The kernel overwrites the upper half of a request's TID. */
#define MAI_MASK_TID(tid) ((uint64_t)(tid)&0xffffffffu)

/* The common header, in host order. A directed SMP's `status` includes the direction bit. */
typedef struct {
	uint8_t bversion, mclass, cversion, method;
	uint16_t status;
	uint8_t hopPointer, hopCount;
	uint64_t tid;
	uint16_t aid, rsvd3;
	uint32_t amod;
} Mad_t;

/*
 * A MAD goes to `dlid`: a request to `destqp`, a response to `srcqp`. On receipt both LIDs and
 * `srcqp` are the peer's, so a request's address serves its response unchanged.
 *
 * MAI finds `pkey` in the port's table. 0 means the management key: 0xffff, or else 0x7fff. Without
 * MAI_ACT_ADDRINFO a MAD goes to the permissive LID, as a directed SMP must. On QP 1, a QP or
 * Q_Key of 0 means the well-known one.
 */
typedef struct {
	uint32_t slid, dlid;
	uint8_t sl;
	uint16_t pkey;
	uint32_t srcqp, destqp, qkey;
} MaiAddrInfo_t;

/* Extension: the rest of the address. A reply goes as a full member if the port is one. */
typedef struct {
	uint16_t pkey_index;
	uint8_t path_bits;
	uint8_t gid_index, hop_limit, traffic_class;
	uint32_t flow_label;
	uint8_t gid[16]; /* the peer's */
} MaiPath_t;

/*
 * Only `datasize` bytes of `data` are read or written, so there is no need to clear the rest. MAI
 * pads a packet with zeros: to 256 bytes, or with base version 0x80 to a multiple of 8. A message
 * with the RMPP Active flag goes at its exact length.
 */
typedef struct {
	uint32_t active;
	int16_t datasize, type, dev, port;
	int32_t qp;
	MaiAddrInfo_t addrInfo;
	Mad_t base;
	uint64_t intime; /* arrival, on the clock of mai_now() */
	MaiPath_t path;
	/*
	 * Extension: all that follows the header, for a message too long for `data`. A sender may
	 * use it for any length. A received one is valid until the next receive on that channel.
	 */
	uint32_t payload_size;
	const uint8_t *payload;
	uint8_t data[STL_MAX_MAD_DATA]; /* what follows the header, in wire order */
} Mai_t;

/* 0 accepts. It may set the type to MAI_TYPE_DROP. It runs inside MAI, and must not call it. */
typedef int mai_filter_check_packet_t(Mai_t *mad);

typedef struct {
	uint32_t active;
	int16_t type, dev, port;
	int32_t qp;
	uint32_t unused;
	Mad_t value, mask;
	char fname[MAI_FNAME_LEN + 1];
	uint32_t refcnt, flags;
	IBhandle_t handle;
	mai_filter_check_packet_t *mai_filter_check_packet;
} Filter_t;

#define MAI_SET_FILTER_NAME(filter, name)                                                          \
	((void)snprintf((filter)->fname, MAI_FNAME_LEN, "%.15s", (name)),                          \
	 (void)((filter)->active |= MAI_ACT_FNAME))

/* Before mai_init(): lets each queue hold that many MADs, if it is more than the default. */
void mai_set_num_end_ports(unsigned count);
void mai_init(void);
/* Closes everything, and wakes blocked receivers. Calls then fail with VSTATUS_UNINIT. */
void mai_shut_down(void);
unsigned mai_get_max_filters(void);

/* A new channel can send, and receives nothing. Devices count from 0, and ports from 1. */
Status_t mai_open(uint32_t qp, uint32_t dev, uint32_t port, IBhandle_t *fd);
Status_t mai_close(IBhandle_t fd);

/* An equal filter with equal flags has the same handle, and must be deleted as often as made. */
Status_t mai_filter_create(IBhandle_t fd, const Filter_t *filter, uint32_t flags);
Status_t mai_filter_hcreate(IBhandle_t fd, const Filter_t *filter, uint32_t flags, IBhandle_t *fh);
Status_t mai_filter_delete(IBhandle_t fd, const Filter_t *filter, uint32_t flags);
Status_t mai_filter_hdelete(IBhandle_t fd, IBhandle_t fh);
Status_t mai_filter_handle(IBhandle_t fd, const Filter_t *filter, uint32_t flags, IBhandle_t *fh);

/* In these, `fh` may be NULL. */
Status_t mai_filter_mclass(IBhandle_t fd, uint32_t flags, int type, IBhandle_t *fh, uint8_t mclass);
Status_t mai_filter_method(IBhandle_t fd, uint32_t flags, int type, IBhandle_t *fh, uint8_t mclass,
			   uint8_t method);
Status_t mai_filter_aid(IBhandle_t fd, uint32_t flags, int type, IBhandle_t *fh, uint8_t mclass,
			uint8_t method, uint16_t aid);
Status_t mai_filter_amod(IBhandle_t fd, uint32_t flags, int type, IBhandle_t *fh, uint8_t mclass,
			 uint8_t method, uint16_t aid, uint32_t amod);
Status_t mai_filter_tid(IBhandle_t fd, uint32_t flags, int type, IBhandle_t *fh, uint8_t mclass,
			uint64_t tid);
Status_t mai_filter_once(IBhandle_t fd, uint32_t flags, int type, IBhandle_t *fh, uint8_t mclass,
			 uint64_t tid);

/* Each gives a TID that is new in its low 32 bits. */
Status_t mai_alloc_tid(IBhandle_t fd, uint8_t mclass, uint64_t *tid);
uint64_t mai_increment_tid(uint64_t tid);

/*
 * None waits for the reply. A request that is unanswered after `timeout` comes back as an ERROR
 * MAD; with timeout 0 neither that nor the reply comes. A response ignores `timeout`. `length`
 * counts the bytes of `data`. VSTATUS_NODEV: the device has gone. VSTATUS_NOT_FOUND: the port lacks
 * the P_Key. VSTATUS_ILLPARM: a wrong length or path, or a TID that is still in flight.
 */
Status_t mai_send(IBhandle_t fd, const Mai_t *mad);
Status_t mai_send_timeout(IBhandle_t fd, const Mai_t *mad, uint64_t timeout);
Status_t mai_stl_send(IBhandle_t fd, const Mai_t *mad, const uint32_t *length);
Status_t mai_send_stl_timeout(IBhandle_t fd, const Mai_t *mad, const uint32_t *length,
			      uint64_t timeout);

/* Waits pass in real time, whatever the back end's clock. The lowest index with a MAD wins. */
Status_t mai_recv(IBhandle_t fd, Mai_t *mad, uint64_t timeout);
Status_t mai_recv_handles(const IBhandle_t *fds, uint32_t count, uint64_t timeout, uint32_t *index,
			  Mai_t *mad);

/* Stores MAI_STL_PORTINFO_SIZE bytes in wire order. `port` 0 is the channel's own. */
Status_t mai_get_stl_portinfo(IBhandle_t fd, void *info, uint8_t port);
/* The key at index 0 of the first open port. */
uint16_t mai_get_default_pkey(void);

/* Into an Omni-Path SMP, directed or LID-routed. The offset is from the start of `data`. */
uint8_t *stl_mai_get_smp_data(Mai_t *mad);
uint32_t stl_mai_get_smp_data_offset(const Mai_t *mad);
uint64_t stl_mai_get_mkey(const Mai_t *mad);

/* Extensions: back ends and ports. */

struct hw_backend;

#define MAI_DIALECT_INFINIBAND 0
#define MAI_DIALECT_OMNIPATH 1

typedef struct {
	struct hw_backend *backend; /* NULL: libibumad */
	const char
		*device; /* NULL: the first InfiniBand or Omni-Path device, one with a link first */
	unsigned port; /* 0: any */
	/*
	 * A manager claims SMPs, traps, SA and (on Omni-Path) PA requests, and then sets IsSM.
	 * Anyone else gets only the answers to its own requests.
	 */
	bool manager;
	/* With no such device yet, succeed with `present` false, and leave it to mai_reattach(). */
	bool may_be_absent;
} MaiPortSpec_t;

typedef struct {
	uint32_t dev, port; /* for mai_open(); they stay the same when the device comes back */
	bool present;
	uint32_t generation; /* how often the port has been found: compare it to notice a return */
	/* The rest is known once `generation` is above 0. */
	int dialect;
	uint64_t guid;
	unsigned number; /* the port's own number on its device */
	char device[64];
} MaiPortInfo_t;

/*
 * Gives a back end's devices the next free numbers, for mai_open(). Unless one was added first,
 * mai_open() adds libibumad. Removing one closes its ports and their channels.
 */
Status_t mai_add_backend(struct hw_backend *backend);
Status_t mai_remove_backend(struct hw_backend *backend);

/*
 * Chooses a port, opens it and gives it a device number of its own; the back end need not have been
 * added. On failure, or if it is absent, `why` (which may be NULL) gets the cause and the remedy.
 */
Status_t mai_attach(const MaiPortSpec_t *spec, MaiPortInfo_t *info, char *why, size_t why_size);
/* Closes an attached port and its channels. MAI then has no more use for the back end. */
Status_t mai_detach(uint32_t dev, uint32_t port);

/*
 * When a device goes, its channels are woken as by mai_wake(), `present` turns false, requests in
 * flight are lost, and sends to the wire fail. Channels, filters and INTERNAL MADs keep working.
 * mai_reattach() looks once for the same port GUID, and takes up the same role there. It returns
 * VSTATUS_OK if the port is present, and wakes its channels if it has just come back.
 */
Status_t mai_reattach(IBhandle_t fd, char *why, size_t why_size);
Status_t mai_port_info(IBhandle_t fd, MaiPortInfo_t *info);

/* The clock of the channel's back end, which may be virtual. 0 for a bad handle. */
uint64_t mai_now(IBhandle_t fd);
/* Where `pkey` is in the port's table now. A limited key also finds the full one. */
Status_t mai_pkey_index(IBhandle_t fd, uint16_t pkey, uint16_t *index);

/* Extensions: requests and batches. */

#define MAI_REQUEST_SEQUENCE_BITS 23

/*
 * Sends a request, whose reply or ERROR MAD comes back to this channel with no filter. It stores a
 * new TID in `mad`: the low MAI_REQUEST_SEQUENCE_BITS count up by one for each request that the
 * channel sends. The request is tried 1 + `retries` times, `timeout` apart. The kernel does not
 * report every failure, so keep a deadline too; and see that the queue can hold all the replies.
 */
Status_t mai_request(IBhandle_t fd, Mai_t *mad, uint64_t timeout, unsigned retries);

/* These send in order and stop at the first failure, whose status they return. `sent` may be NULL.
 */
Status_t mai_request_batch(IBhandle_t fd, Mai_t *mads, uint32_t count, uint64_t timeout,
			   unsigned retries, uint32_t *sent);
Status_t mai_send_batch(IBhandle_t fd, const Mai_t *mads, uint32_t count, uint64_t timeout,
			uint32_t *sent);

/* Takes up to `room` MADs, of any type, and returns VSTATUS_OK. On a failure `count` is 0. */
Status_t mai_recv_batch(IBhandle_t fd, Mai_t *mads, uint32_t room, uint64_t timeout,
			uint32_t *count);

/* Extensions: waiting. */

/* Waits until a channel has a MAD or was woken, and takes nothing. `index` may be NULL. */
Status_t mai_wait(const IBhandle_t *fds, uint32_t count, uint64_t timeout, uint32_t *index);
/* Ends the present or the next mai_wait() on the channel, and makes its descriptor readable. */
Status_t mai_wake(IBhandle_t fd);
/*
 * A descriptor to poll, readable from an arrival until a receive finds the queue empty. It belongs
 * to the channel: neither read nor close it.
 */
Status_t mai_get_descriptor(IBhandle_t fd, int *descriptor);

/* Extensions: queues. */

typedef struct {
	uint64_t sent, send_failures;
	uint64_t received; /* MADs queued, ERROR MADs included */
	uint64_t errors; /* ERROR MADs */
	uint64_t dropped; /* for a full queue */
	uint32_t queued, most_queued, queue_limit, filters;
} MaiStats_t;

Status_t mai_get_stats(IBhandle_t fd, MaiStats_t *stats);
/* A queue takes memory as it fills, not in advance. */
Status_t mai_set_queue_limit(IBhandle_t fd, uint32_t mads);

const char *mai_status_text(Status_t status);

/* What follows the header, wherever it is kept. */
static inline const uint8_t *mai_data(const Mai_t *mad)
{
	return mad->active & MAI_ACT_PAYLOAD ? mad->payload : mad->data;
}

static inline uint32_t mai_data_size(const Mai_t *mad)
{
	return mad->active & MAI_ACT_PAYLOAD ? mad->payload_size : (uint32_t)mad->datasize;
}

#ifdef __cplusplus
}
#endif
