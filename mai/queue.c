#include "mai/queue.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 16 << 10, PAYLOAD_BYTES_MAX = 64 << 20 };

static size_t entry_size(const Mai_t *mad)
{
	return (ENVELOPE_SIZE + mad->datasize + 7) & ~(size_t)7;
}

static Mai_t *entry_at(const struct queue *queue, size_t offset)
{
	return (Mai_t *)(queue->buffer + offset);
}

/* A whole Mai_t always fits at the tail, so that any entry may be read through that type. */
static bool make_room(struct queue *queue)
{
	size_t used = queue->tail - queue->head, capacity;
	uint8_t *buffer;

	if (queue->tail + sizeof(Mai_t) <= queue->capacity)
		return true;
	if (queue->head > used + sizeof(Mai_t)) {
		memmove(queue->buffer, queue->buffer + queue->head, used);
		queue->head = 0;
		queue->tail = used;
		return true;
	}
	capacity = queue->capacity ? 2 * queue->capacity : FIRST_CAPACITY;
	buffer = realloc(queue->buffer, capacity);
	if (!buffer)
		return false;
	queue->buffer = buffer;
	queue->capacity = capacity;
	return true;
}

bool queue_push(struct queue *queue, const Mai_t *envelope, const void *data)
{
	Mai_t *entry;

	if (!make_room(queue))
		return false;
	entry = entry_at(queue, queue->tail);
	memcpy(entry, envelope, ENVELOPE_SIZE);
	memcpy(entry->data, data, envelope->datasize);
	if (envelope->active & MAI_ACT_PAYLOAD) {
		void *payload = queue->payload_bytes < PAYLOAD_BYTES_MAX ?
					malloc(envelope->payload_size) :
					NULL;

		if (!payload)
			return false;
		entry->payload = memcpy(payload, data, envelope->payload_size);
		queue->payload_bytes += envelope->payload_size;
	}
	queue->tail += entry_size(entry);
	queue->count++;
	return true;
}

uint32_t queue_pop(struct queue *queue, Mai_t *mads, uint32_t room)
{
	uint32_t taken = 0;

	if (queue->lent) {
		free(queue->lent);
		queue->lent = NULL;
	}
	while (taken < room && queue->count && !queue->lent) {
		const Mai_t *entry = entry_at(queue, queue->head);

		memcpy(&mads[taken++], entry, ENVELOPE_SIZE + entry->datasize);
		queue->lent = (void *)entry->payload;
		queue->payload_bytes -= entry->payload_size;
		queue->head += entry_size(entry);
		queue->count--;
	}
	if (!queue->count)
		queue->head = queue->tail = 0;
	return taken;
}

void queue_purge(struct queue *queue, bool (*unwanted)(const Mai_t *mad, void *context),
		 void *context)
{
	size_t kept = queue->head, size;

	for (size_t offset = queue->head; offset < queue->tail; offset += size) {
		Mai_t *entry = entry_at(queue, offset);

		size = entry_size(entry);
		if (!unwanted || unwanted(entry, context)) {
			queue->payload_bytes -= entry->payload_size;
			queue->count--;
			free((void *)entry->payload);
		} else {
			memmove(queue->buffer + kept, entry, size);
			kept += size;
		}
	}
	queue->tail = kept;
}

void queue_release(struct queue *queue)
{
	queue_purge(queue, NULL, NULL);
	free(queue->lent);
	free(queue->buffer);
	*queue = (struct queue){ 0 };
}
