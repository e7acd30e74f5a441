/*
 * queue: the MADs that wait for one channel, in order. It takes no lock.
 *
 * An entry is a Mai_t cut off after `datasize` bytes. The buffer grows to the longest backlog and
 * is then reused, so only a message too long for a Mai_t costs an allocation.
 */
#pragma once

#include <mai.h>

#define ENVELOPE_SIZE offsetof(Mai_t, data)

struct queue {
	uint8_t *buffer;
	size_t head, tail, capacity;
	uint32_t count;
	size_t payload_bytes;
	void *lent; /* the payload that the reader was last given */
};

/* `envelope` is read up to its `data`, and `data` has mai_data_size() bytes. False: no room. */
bool queue_push(struct queue *queue, const Mai_t *envelope, const void *data);
/* Takes up to `room`, and stops after one with a payload, which lives until the next pop. */
uint32_t queue_pop(struct queue *queue, Mai_t *mads, uint32_t room);
/* Drops what is `unwanted`, or with NULL everything. */
void queue_purge(struct queue *queue, bool (*unwanted)(const Mai_t *mad, void *context),
		 void *context);
void queue_release(struct queue *queue);
