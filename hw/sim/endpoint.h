/*
 * endpoint: what an open umad device is to a program, on a simulated end port.
 *
 * This is the kernel's part: agents, the upper half of TIDs, resends and timeouts, RMPP, and
 * issm. Errors are the kernel's, as negative errnos. With no delay set, a device's reply is
 * queued before sim_send() returns.
 */
#pragma once

#include "hw/hw.h"
#include "hw/sim/sim.h"

struct sim_endpoint;

enum { SIM_AGENTS_MAX = 32, SIM_QUEUE_MAX = 200000, SIM_MESSAGE_MAX = 64 << 20 };

struct sim_agent {
	uint8_t class, class_version; /* class 0 only sends */
	uint32_t oui; /* classes 0x30 to 0x4f */
	uint64_t methods[2]; /* the requests that it takes: bit n for method n */
	bool rmpp; /* it sends and receives messages whole, however long; else one packet of each */
};

struct sim_message {
	unsigned agent;
	struct hw_address address;
	uint64_t timeout; /* for each try; with 0 no reply is ever delivered */
	unsigned retries;
	int status; /* received: 0, or ETIMEDOUT with only the 24-byte header of what was sent */
	size_t length;
	const uint8_t *mad;
};

enum sim_news {
	SIM_NEWS_MESSAGE, /* its queue is no longer empty, or its device was unplugged */
	SIM_NEWS_PORT, /* sim_port_facts() may have changed */
};

/* Runs in any thread, with the simulator locked: only wake somebody, and call nothing here. */
typedef void sim_notify(void *context, enum sim_news news);

/*
 * `notify` may be NULL. Returns NULL for an unplugged device, or a port that is no end port. A
 * virtual port has no QP 0, and one that shares a LID sends nothing without a GRH.
 */
struct sim_endpoint *sim_attach(struct sim *sim, port_id id, sim_notify *notify, void *context);
void sim_detach(struct sim_endpoint *endpoint);

/* Returns the agent's number; -EINVAL if another on the port takes one of its methods. */
int sim_register(struct sim_endpoint *endpoint, const struct sim_agent *agent);
int sim_unregister(struct sim_endpoint *endpoint, unsigned agent);
/* Sets IsSM until it is let go, or the endpoint detached. -EAGAIN if another holds it. */
int sim_hold_issm(struct sim_endpoint *endpoint, bool hold);

/* Copies the MAD. -EINVAL for a bad agent, length or directed route, or a TID still in flight. */
int sim_send(struct sim_endpoint *endpoint, const struct sim_message *message);
/* The oldest message, in one block to free with g_free(). -ETIMEDOUT if none is there; -ENODEV. */
int sim_receive(struct sim_endpoint *endpoint, struct sim_message **message);
