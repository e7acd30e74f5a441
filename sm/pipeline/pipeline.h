/*
 * pipeline: many requests in flight to many devices, over a fabric that loses some.
 *
 * Each target has its own queue, served in turn and in order, under a limit for each target and a
 * window for all, which shrinks on loss. Timeouts follow the measured round trip, and a slow
 * target's own. A target that stays silent fails all its requests at once, and holds up nobody.
 *
 * A request is only a few numbers. Its MAD is built when it is sent, anew for each attempt. While
 * that comes out the same it keeps its TID, so a late reply to any attempt counts.
 */
#pragma once

#include <mai.h>
#include <stdbool.h>

struct request {
	uint32_t target; /* a small index, such as a node's */
	uint32_t modifier;
	uint32_t tag; /* these four mean what the owner wants */
	uint16_t attribute;
	uint8_t kind, port;
	uint8_t attempts; /* how often it has been sent */
	bool alone; /* waits for its target's earlier requests, and the later ones wait for it */
	bool indirect; /* it only passes through its target, so silence says nothing of that */
	bool urgent; /* its target is served before the others */
	bool slow; /* the device may take several times the longest timeout */
};

struct pipeline_owner {
	/*
	 * Fills in the address, the header but for its TID, `data` and `datasize`, on a MAD whose
	 * header and address are zero and marked active. False drops the request, with no call of
	 * done().
	 */
	bool (*build)(void *owner, const struct request *request, Mai_t *mad);
	/* `reply` is NULL if none came, and is otherwise untrusted. Both may add requests. */
	void (*done)(void *owner, const struct request *request, const Mai_t *reply);
	/*
	 * Optional. Asked at each step about a request that has been out for the shortest wait or
	 * longer. True drops it, with no call of done().
	 */
	bool (*put_off)(void *owner, const struct request *request);
};

struct pipeline_limits {
	unsigned window; /* with 0, only retries are sent */
	unsigned per_target;
	uint64_t timeout; /* the longest wait for one attempt, but for the last and a slow target's
			   */
	unsigned attempts; /* on a quiet fabric; more are made as the loss rises */
};

struct pipeline_totals {
	uint64_t sent, lost, failed;
};

struct pipeline;

/* It reads `channel`, which has no other use. */
struct pipeline *pipeline_new(IBhandle_t channel, const struct pipeline_limits *limits,
			      const struct pipeline_owner *calls, void *owner);
void pipeline_free(struct pipeline *pipeline);
void pipeline_set_limits(struct pipeline *pipeline, const struct pipeline_limits *limits);

void pipeline_add(struct pipeline *pipeline, struct request request);
/* Takes replies and sends what fits. Returns the time by which to call it again, or NEVER. */
uint64_t pipeline_step(struct pipeline *pipeline, uint64_t now);
/* How many requests have yet to be sent. */
uint32_t pipeline_backlog(const struct pipeline *pipeline);

enum flow {
	FLOW_FREE,
	FLOW_LATE, /* some request is overdue */
	FLOW_CLOGGED, /* so many are that they take room from the others */
	FLOW_STALLED, /* and for some time none has been answered */
};

enum flow pipeline_flow(const struct pipeline *pipeline);
/* Nothing is queued or in flight. */
bool pipeline_is_idle(const struct pipeline *pipeline);
/* Forgets every request, with no call of done(). */
void pipeline_cancel(struct pipeline *pipeline);
struct pipeline_totals pipeline_totals(const struct pipeline *pipeline);
