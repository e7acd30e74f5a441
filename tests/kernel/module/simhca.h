/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * simhca: one-port adapters whose firmware and cables are in the simulator, for a test guest only.
 *
 * Frames to and from the bridge pass through /dev/simhca. There is no DMA device, so the address of
 * a buffer is a kernel pointer. Queue pairs are SMI, GSI or UD, and only the kernel can have one.
 */
#pragma once

#include <rdma/ib_verbs.h>

#include "frame.h"

enum { PKEY_FULL = 0x8000, PKEY_BASE = 0x7fff };

struct adapter {
	struct ib_device device;
	u8 number;
	bool registered, unplugged;
	struct frame_facts facts;
	unsigned long events; /* a bit for each enum ib_event_type that is yet to be raised */
	struct list_head queue_pairs;
	u32 last_qp;
	struct work_struct arrival, departure;
};

static inline struct adapter *adapter_of(struct ib_device *device)
{
	return container_of(device, struct adapter, device);
}

/* The one lock, which guards the channel, the adapters and their queues. */
extern spinlock_t simhca_lock;

/* channel.c */
/* With the lock held. The body is in `parts`. False if the host is too far behind. */
bool channel_send(struct frame *frame, const struct ib_sge *parts, int count);
/* Sleeps. Returns the length of the answer, which is 0 if the adapter has gone. */
size_t channel_call(struct adapter *adapter, struct frame *frame, const void *body, size_t length,
		    void *answer, size_t room);

/* adapter.c */
int adapters_start(void);
/* Waits until those that were unplugged have gone. */
void adapters_stop(void);
/* NULL if there is no memory. The kernel hears of it a little later. */
struct adapter *adapter_plug(u8 number, const struct frame_facts *facts);
/* The rest need the lock. */
void adapter_unplug(struct adapter *adapter);
void adapter_update(struct adapter *adapter, const struct frame_facts *facts);
void adapter_raise(struct adapter *adapter, enum ib_event_type event);
u16 adapter_pkey(const struct adapter *adapter, unsigned int index);
/* The entry of that partition which has the most rights, or 0. */
u16 adapter_pkey_index(const struct adapter *adapter, u16 pkey);

/* queues.c */
extern const struct ib_device_ops queue_ops;
/* With the lock held. */
void queues_receive(struct adapter *adapter, const struct frame *frame, const void *body);
