#include "sm/pipeline/pipeline.h"

#include <glib.h>
#include <infiniband/umad_types.h>

#include "ib/base/time.h"
#include "sm/pipeline/pacing.h"

#define NONE UINT32_MAX
/* The kernel reports a timeout itself. This is for the failures that it keeps quiet about. */
#define BACKSTOP SECONDS(1)

enum { REPLIES_PER_STEP = 2048, ENTRIES_KEPT = 4096 };

struct entry {
	struct request request;
	uint32_t next;
};

struct target {
	uint32_t first, last, queued; /* its queue */
	uint32_t next_ready;
	uint32_t replies;
	struct pace pace;
	uint16_t in_flight;
	bool ready, barred;
};

struct flight {
	uint32_t tid;
	uint32_t replies_before; /* its target's, when it was first sent */
	uint64_t started, deadline;
	uint64_t due; /* when its reply should be here; NEVER once it is overdue */
	struct copies copies;
	GByteArray *contents; /* what its TID stands for; NULL if the next try needs a new one */
	struct request request;
};

struct pipeline {
	IBhandle_t channel;
	const struct pipeline_owner *calls;
	void *owner;
	struct pacing pacing;
	struct pipeline_totals totals;

	struct entry *entries;
	uint32_t entry_count, entry_room, free_entry, queued;
	struct target *targets;
	uint32_t target_count, first_ready, last_ready;
	struct flight *flights;
	/* One that is overdue leaves the window, so that losses and slow devices cannot fill it. */
	uint32_t flight_count, flight_room, overdue;
	uint64_t now, last_reply;
	/* During done() for an indirect request. What is added then is for the device that
	 * answered. */
	const struct pace *guide;
	Mai_t request, reply;
};

struct pipeline *pipeline_new(IBhandle_t channel, const struct pipeline_limits *limits,
			      const struct pipeline_owner *calls, void *owner)
{
	struct pipeline *pipeline = g_new0(struct pipeline, 1);

	pipeline->channel = channel;
	pipeline->calls = calls;
	pipeline->owner = owner;
	pipeline->free_entry = pipeline->first_ready = NONE;
	pipeline_set_limits(pipeline, limits);
	return pipeline;
}

void pipeline_free(struct pipeline *pipeline)
{
	if (!pipeline)
		return;
	pipeline_cancel(pipeline);
	g_free(pipeline->entries);
	g_free(pipeline->targets);
	g_free(pipeline->flights);
	g_free(pipeline);
}

void pipeline_set_limits(struct pipeline *pipeline, const struct pipeline_limits *limits)
{
	pacing_set_limits(&pipeline->pacing, limits);
	pipeline->flight_room = MAX(pipeline->flight_count, 2 * limits->window);
	pipeline->flights = g_renew(struct flight, pipeline->flights, pipeline->flight_room);
	mai_set_queue_limit(pipeline->channel,
			    MAX(MAI_MAX_QUEUED_DEFAULT, 2 * pipeline->flight_room));
}

static bool can_send(const struct pipeline *pipeline, const struct target *target)
{
	if (target->first == NONE || target->barred)
		return false;
	return target->in_flight < (pipeline->entries[target->first].request.alone ?
					    1 :
					    pipeline->pacing.limits.per_target);
}

/* With more than its share of the work, a target would finish last and alone. */
static bool goes_first(const struct pipeline *pipeline, const struct target *target)
{
	const struct pipeline_limits *limits = &pipeline->pacing.limits;

	return pipeline->entries[target->first].request.urgent ||
	       (target->queued > limits->per_target &&
		(uint64_t)target->queued * limits->window >
			(uint64_t)pipeline->queued * limits->per_target);
}

static void offer(struct pipeline *pipeline, uint32_t index)
{
	struct target *target = &pipeline->targets[index];

	if (target->ready || !can_send(pipeline, target))
		return;
	target->ready = true;
	if (pipeline->first_ready != NONE && goes_first(pipeline, target)) {
		target->next_ready = pipeline->first_ready;
		pipeline->first_ready = index;
		return;
	}
	target->next_ready = NONE;
	if (pipeline->first_ready == NONE)
		pipeline->first_ready = index;
	else
		pipeline->targets[pipeline->last_ready].next_ready = index;
	pipeline->last_ready = index;
}

static uint32_t new_entry(struct pipeline *pipeline)
{
	uint32_t index = pipeline->free_entry;

	if (index != NONE) {
		pipeline->free_entry = pipeline->entries[index].next;
		return index;
	}
	if (pipeline->entry_count == pipeline->entry_room) {
		pipeline->entry_room = MAX(64, 2 * pipeline->entry_room);
		pipeline->entries = g_renew(struct entry, pipeline->entries, pipeline->entry_room);
	}
	return pipeline->entry_count++;
}

void pipeline_add(struct pipeline *pipeline, struct request request)
{
	if (request.target >= pipeline->target_count) {
		uint32_t count = 2 * request.target + 2;

		pipeline->targets = g_renew(struct target, pipeline->targets, count);
		while (pipeline->target_count < count)
			pipeline->targets[pipeline->target_count++] =
				(struct target){ .first = NONE };
	}
	struct target *target = &pipeline->targets[request.target];
	uint32_t index = new_entry(pipeline);

	if (pipeline->guide)
		pace_inherit(&target->pace, pipeline->guide);
	request.attempts = 0;
	pipeline->entries[index] = (struct entry){ request, NONE };
	if (target->first == NONE)
		target->first = index;
	else
		pipeline->entries[target->last].next = index;
	target->last = index;
	target->queued++;
	pipeline->queued++;
	offer(pipeline, request.target);
}

static struct request take_entry(struct pipeline *pipeline, uint32_t *list)
{
	uint32_t index = *list;
	struct entry *entry = &pipeline->entries[index];

	*list = entry->next;
	entry->next = pipeline->free_entry;
	pipeline->free_entry = index;
	pipeline->queued--;
	return entry->request;
}

/* An indirect request that goes unanswered no longer takes up its target. */
static bool occupies_target(const struct request *request)
{
	return !request->indirect || request->attempts <= 1;
}

static void leave_target(struct pipeline *pipeline, const struct request *request)
{
	struct target *target = &pipeline->targets[request->target];

	target->in_flight--;
	target->barred &= !request->alone;
	offer(pipeline, request->target);
}

static void retire_tid(struct flight *flight)
{
	g_clear_pointer(&flight->contents, g_byte_array_unref);
}

static struct request end_flight(struct pipeline *pipeline, struct flight *flight)
{
	struct request request = flight->request;

	retire_tid(flight);
	pipeline->overdue -= flight->due == NEVER;
	*flight = pipeline->flights[--pipeline->flight_count];
	if (occupies_target(&request))
		leave_target(pipeline, &request);
	return request;
}

static void fail(struct pipeline *pipeline, struct request request)
{
	pipeline->totals.failed++;
	pipeline->calls->done(pipeline->owner, &request, NULL);
}

static GByteArray *contents_of(const Mai_t *mad)
{
	const MaiAddrInfo_t *to = &mad->addrInfo;
	const uint32_t address[] = { to->dlid, to->sl, to->pkey, to->destqp, to->qkey };
	GByteArray *contents =
		g_byte_array_sized_new(sizeof(mad->base) + sizeof(address) + mad->datasize);

	g_byte_array_append(contents, (const uint8_t *)&mad->base, sizeof(mad->base));
	g_byte_array_append(contents, (const uint8_t *)address, sizeof(address));
	return g_byte_array_append(contents, mad->data, mad->datasize);
}

/*
 * The kernel passes a reply on only while a request with its TID is waiting, and refuses a second
 * such request. So a copy goes out under the same TID once the kernel has given the last one back.
 * The kernel's own resends would not do: they go on after the owner has lost the right to send.
 */
static Status_t post(struct pipeline *pipeline, struct flight *flight, Mai_t *mad, uint64_t timeout)
{
	g_autoptr(GByteArray) before = flight->contents;

	flight->contents = contents_of(mad);
	if (before && before->len == flight->contents->len &&
	    !memcmp(before->data, flight->contents->data, before->len)) {
		mad->base.tid = flight->tid;
		flight->copies.count++;
		flight->copies.last_sent = pipeline->now;
		return mai_send_timeout(pipeline->channel, mad, timeout);
	}
	Status_t status = mai_request(pipeline->channel, mad, timeout, 0);

	flight->tid = MAI_MASK_TID(mad->base.tid);
	flight->copies = (struct copies){ pipeline->now, pipeline->now, 1 };
	return status;
}

static void transmit(struct pipeline *pipeline, struct flight *flight)
{
	struct request *request = &flight->request;
	Mai_t *mad = &pipeline->request;

	memset(mad, 0, offsetof(Mai_t, data));
	mad->active =
		MAI_ACT_TYPE | MAI_ACT_BASE | MAI_ACT_ADDRINFO | MAI_ACT_DATA | MAI_ACT_DATASIZE;
	mad->type = MAI_TYPE_EXTERNAL;
	if (!pipeline->calls->build(pipeline->owner, request, mad)) {
		end_flight(pipeline, flight);
		return;
	}
	uint64_t timeout = pacing_timeout(
		&pipeline->pacing, &pipeline->targets[request->target].pace, request,
		mad->base.method == UMAD_METHOD_SET, pipeline->now - flight->started);

	if (post(pipeline, flight, mad, timeout) != VSTATUS_OK) {
		fail(pipeline, end_flight(pipeline, flight));
		return;
	}
	pipeline->totals.sent++;
	flight->deadline = pipeline->now + timeout + BACKSTOP;
	if (++request->attempts == 2 && !occupies_target(request))
		leave_target(pipeline, request);
}

static void fill_window(struct pipeline *pipeline)
{
	while (pipeline->first_ready != NONE && pipeline->flight_count < pipeline->flight_room &&
	       pipeline->flight_count - pipeline->overdue < (unsigned)pipeline->pacing.window) {
		uint32_t index = pipeline->first_ready;
		struct target *target = &pipeline->targets[index];

		pipeline->first_ready = target->next_ready;
		target->ready = false;
		if (!can_send(pipeline, target))
			continue;
		struct flight *flight = &pipeline->flights[pipeline->flight_count++];

		*flight = (struct flight){ .replies_before = target->replies,
					   .started = pipeline->now,
					   .due = pipeline->now + pacing_due(&pipeline->pacing),
					   .request = take_entry(pipeline, &target->first) };
		target->queued--;
		target->in_flight++;
		target->barred = flight->request.alone;
		offer(pipeline, index);
		transmit(pipeline, flight);
	}
}

static void retry_or_fail(struct pipeline *pipeline, struct flight *flight)
{
	pipeline->totals.lost++;
	if (!pacing_gives_up(&pipeline->pacing, &flight->request,
			     pipeline->now - flight->started)) {
		transmit(pipeline, flight);
		return;
	}
	struct target *target = &pipeline->targets[flight->request.target];
	uint32_t doomed = NONE;

	if (!flight->request.indirect && target->replies == flight->replies_before) {
		doomed = target->first;
		target->first = NONE;
		target->queued = 0;
	}
	fail(pipeline, end_flight(pipeline, flight));
	while (doomed != NONE)
		fail(pipeline, take_entry(pipeline, &doomed));
}

static void take_reply(struct pipeline *pipeline, const Mai_t *reply)
{
	struct flight *flight = pipeline->flights, *end = flight + pipeline->flight_count;

	while (flight < end && flight->tid != MAI_MASK_TID(reply->base.tid))
		flight++;
	if (flight == end)
		return;
	if (reply->type == MAI_TYPE_ERROR) {
		retry_or_fail(pipeline, flight);
		return;
	}
	struct target *target = &pipeline->targets[flight->request.target];

	target->replies++;
	pipeline->last_reply = pipeline->now;
	pacing_note_reply(&pipeline->pacing, &target->pace, &flight->copies, reply->intime);

	struct pace pace = target->pace;
	struct request request = end_flight(pipeline, flight);

	pipeline->guide = request.indirect ? &pace : NULL;
	pipeline->calls->done(pipeline->owner, &request, reply);
	pipeline->guide = NULL;
}

static void forget_entries(struct pipeline *pipeline)
{
	pipeline->entry_count = pipeline->queued = 0;
	pipeline->free_entry = NONE;
	if (pipeline->entry_room > ENTRIES_KEPT) {
		g_clear_pointer(&pipeline->entries, g_free);
		pipeline->entry_room = 0;
	}
}

/* Returns when to look at it again: 0 if that has changed the flights, or made room among them. */
static uint64_t watch(struct pipeline *pipeline, struct flight *flight)
{
	uint64_t late = flight->started + SHORTEST_FOR_GET;

	if (flight->deadline <= pipeline->now) {
		/* The kernel may still hold it. */
		retire_tid(flight);
		retry_or_fail(pipeline, flight);
		return 0;
	}
	if (flight->due <= pipeline->now) {
		flight->due = NEVER;
		pipeline->overdue++;
		return 0;
	}
	if (late > pipeline->now)
		return MIN(late, flight->due);
	if (!pipeline->calls->put_off ||
	    !pipeline->calls->put_off(pipeline->owner, &flight->request))
		return MIN(flight->due, flight->deadline);
	end_flight(pipeline, flight);
	return 0;
}

uint64_t pipeline_step(struct pipeline *pipeline, uint64_t now)
{
	uint64_t next = NEVER;

	pipeline->now = MAX(pipeline->now, now);
	for (unsigned replies = 0;; replies++) {
		if (replies % 16 == 15)
			pipeline->now = mai_now(pipeline->channel);
		fill_window(pipeline);
		if (replies == REPLIES_PER_STEP)
			return 0;
		if (mai_recv(pipeline->channel, &pipeline->reply, MAI_RECV_NOWAIT) != VSTATUS_OK)
			break;
		take_reply(pipeline, &pipeline->reply);
	}
	for (uint32_t at = 0; at < pipeline->flight_count; at++) {
		uint64_t due = watch(pipeline, &pipeline->flights[at]);

		if (!due)
			return 0;
		next = MIN(next, due);
	}
	if (pipeline_is_idle(pipeline))
		forget_entries(pipeline);
	return next;
}

uint32_t pipeline_backlog(const struct pipeline *pipeline)
{
	return pipeline->queued;
}

enum flow pipeline_flow(const struct pipeline *pipeline)
{
	if (pipeline->overdue < pipeline->pacing.limits.window)
		return pipeline->overdue ? FLOW_LATE : FLOW_FREE;
	return pipeline->now - pipeline->last_reply >
			       pipeline->pacing.limits.timeout + pacing_due(&pipeline->pacing) ?
		       FLOW_STALLED :
		       FLOW_CLOGGED;
}

bool pipeline_is_idle(const struct pipeline *pipeline)
{
	return !pipeline->queued && !pipeline->flight_count;
}

void pipeline_cancel(struct pipeline *pipeline)
{
	for (uint32_t index = 0; index < pipeline->target_count; index++)
		pipeline->targets[index] =
			(struct target){ .first = NONE, .pace = pipeline->targets[index].pace };
	for (uint32_t at = 0; at < pipeline->flight_count; at++)
		retire_tid(&pipeline->flights[at]);
	pipeline->first_ready = NONE;
	pipeline->flight_count = pipeline->overdue = 0;
	forget_entries(pipeline);
}

struct pipeline_totals pipeline_totals(const struct pipeline *pipeline)
{
	return pipeline->totals;
}
