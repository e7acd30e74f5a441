#include "hw/umad/reader.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

/* No signal ends a wait on ibsim's descriptor, and nothing else can be polled beside it. */
enum { WAIT_MS = 100, PAUSE_AFTER_FAILURE_US = 1000, RING_SLOTS = 32 };

/* Packets are read into the ring until the descriptor is empty or the ring full, then handed up. */
struct ring {
	unsigned head; /* the next slot to fill */
	uint64_t sequence; /* packets handed up so far */
	struct hw_mad mads[RING_SLOTS];
	struct umad_buffer slots[RING_SLOTS];
};

struct reader {
	int fd;
	struct hw_sink sink;
	pthread_t thread;
	atomic_bool stopping;
	struct ring ring;
};

void address_to_umad(ib_mad_addr_t *umad, const struct hw_address *address)
{
	*umad = (ib_mad_addr_t){
		.qpn = htobe32(address->qp),
		.qkey = htobe32(address->qkey),
		.lid = htobe16(address->lid),
		.sl = address->sl,
		.path_bits = address->path_bits,
		.pkey_index = address->pkey_index,
	};
	if (!address->has_grh)
		return;
	umad->grh_present = 1;
	umad->gid_index = address->grh.gid_index;
	umad->hop_limit = address->grh.hop_limit;
	umad->traffic_class = address->grh.traffic_class;
	umad->flow_label = htobe32(address->grh.flow_label);
	memcpy(umad->gid, address->grh.gid, sizeof(umad->gid));
}

static void address_from_umad(struct hw_address *address, const ib_mad_addr_t *umad)
{
	*address = (struct hw_address){
		.lid = be16toh(umad->lid),
		.qp = be32toh(umad->qpn),
		.qkey = be32toh(umad->qkey),
		.pkey_index = umad->pkey_index,
		.sl = umad->sl,
		.path_bits = umad->path_bits,
	};
	if (!umad->grh_present)
		return;
	address->has_grh = true;
	address->grh.gid_index = umad->gid_index;
	address->grh.hop_limit = umad->hop_limit;
	address->grh.traffic_class = umad->traffic_class;
	address->grh.flow_label = be32toh(umad->flow_label);
	memcpy(address->grh.gid, umad->gid, sizeof(umad->gid));
}

bool descriptor_is_dead(int fd)
{
	struct pollfd poll_fd = { .fd = fd, .events = POLLIN };

	return poll(&poll_fd, 1, 0) > 0 && poll_fd.revents & (POLLERR | POLLHUP | POLLNVAL);
}

static void describe(struct hw_mad *mad, const struct ib_user_mad *umad, int length)
{
	*mad = (struct hw_mad){ .data = umad->data, .length = length, .status = umad->status };
	address_from_umad(&mad->address, &umad->addr);
}

static void hand_up(struct reader *reader)
{
	struct ring *ring = &reader->ring;

	if (ring->head)
		reader->sink.deliver(reader->sink.context, ring->mads, ring->head);
	ring->sequence += ring->head;
	ring->head = 0;
}

/* The slow path. A message too long for a slot blocks the descriptor until it has been read. */
static int read_message(struct reader *reader, int length)
{
	struct ib_user_mad *umad = malloc(sizeof(*umad) + length);
	int agent = umad ? umad_recv(reader->fd, umad, &length, 0) : -ENOMEM;
	struct hw_mad mad;

	if (agent >= 0) {
		describe(&mad, umad, length);
		reader->sink.deliver(reader->sink.context, &mad, 1);
	}
	free(umad);
	return agent;
}

/* Waits for one packet, and takes those behind it. Returns a negative errno if none came. */
static int receive_all(struct reader *reader)
{
	struct ring *ring = &reader->ring;
	uint64_t before = ring->sequence;
	int agent = 0, length = 0;

	while (agent >= 0 && ring->head < RING_SLOTS) {
		struct ib_user_mad *umad = (void *)&ring->slots[ring->head];

		length = UMAD_PACKET_MAX;
		agent = umad_recv(reader->fd, umad, &length, ring->head ? 0 : WAIT_MS);
		if (agent >= 0 && !length)
			agent = -EIO;
		if (agent >= 0)
			describe(&ring->mads[ring->head++], umad, length);
	}
	hand_up(reader);
	if (agent == -ENOSPC && length > UMAD_PACKET_MAX)
		return read_message(reader, length);
	return ring->sequence == before ? agent : 0;
}

static void *read_until_stopped(void *context)
{
	struct reader *reader = context;

	while (!reader->stopping) {
		int code = receive_all(reader);

		if (code >= 0 || code == -ETIMEDOUT || code == -EAGAIN)
			continue;
		if (descriptor_is_dead(reader->fd)) {
			reader->sink.removed(reader->sink.context);
			break;
		}
		usleep(PAUSE_AFTER_FAILURE_US);
	}
	return NULL;
}

struct reader *reader_start(int fd, const struct hw_sink *sink)
{
	struct reader *reader = calloc(1, sizeof(*reader));
	sigset_t all, before;
	int failed;

	if (!reader)
		return NULL;
	reader->fd = fd;
	reader->sink = *sink;
	/* Signals are the program's business, on its own threads. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	failed = pthread_create(&reader->thread, NULL, read_until_stopped, reader);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (failed) {
		free(reader);
		return NULL;
	}
	pthread_setname_np(reader->thread, "umad");
	return reader;
}

void reader_stop(struct reader *reader)
{
	if (reader)
		reader->stopping = true;
}

void reader_free(struct reader *reader)
{
	if (!reader)
		return;
	reader_stop(reader);
	pthread_join(reader->thread, NULL);
	free(reader);
}
