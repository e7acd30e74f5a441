/* pacing: how long to wait, how often to try and how much to send, from what the fabric has shown.
 */
#pragma once

#include "ib/base/time.h"
#include "sm/pipeline/pipeline.h"

/* Devices are built to meet opa-fm's shortest wait. Inside a Set, hfi1 sleeps for 20 ms at a time.
 */
#define SHORTEST_FOR_GET MILLISECONDS(35)
#define SHORTEST_FOR_SET MILLISECONDS(60)

struct pacing {
	struct pipeline_limits limits;
	double window;
	double round_trip, deviation; /* smoothed; 0 before the first reply */
	double loss; /* the share of attempts that are lost on the way to devices that do answer */
	uint64_t shrunk_at;
};

/* What one target has shown. */
struct pace {
	uint32_t slowest; /* of its recent replies to requests that were sent once */
	uint32_t allowance; /* its least wait, until there is such a reply again */
};

/* The tries that share a TID. A reply does not say which of them it answers. */
struct copies {
	uint64_t first_sent, last_sent;
	unsigned count;
};

/* Until its next reply, a target is taken to be as slow as another. */
void pace_inherit(struct pace *pace, const struct pace *other);

void pacing_set_limits(struct pacing *pacing, const struct pipeline_limits *limits);
void pacing_note_reply(struct pacing *pacing, struct pace *pace, const struct copies *copies,
		       uint64_t arrival);
/* How long a reply usually takes at most. That is well before a request is sent again. */
uint64_t pacing_due(const struct pacing *pacing);
/* For the next attempt of a request that was first sent `age` ago. */
uint64_t pacing_timeout(const struct pacing *pacing, const struct pace *pace,
			const struct request *request, bool is_set, uint64_t age);
bool pacing_gives_up(const struct pacing *pacing, const struct request *request, uint64_t age);
