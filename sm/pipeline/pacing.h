/* pacing: how long to wait, how often to try and how much to send, from what the fabric has shown.
 */
#pragma once

#include "sm/pipeline/pipeline.h"

struct pacing {
	struct pipeline_limits limits;
	double window;
	double round_trip, deviation; /* smoothed; 0 before the first reply */
	double loss; /* the share of attempts that are lost on the way to devices that do answer */
	uint64_t shrunk_at;
};

void pacing_set_limits(struct pacing *pacing, const struct pipeline_limits *limits);
/* A reply came to the last of `attempts`. Only that proves loss, as opposed to a dead device. */
void pacing_note_reply(struct pacing *pacing, uint64_t round_trip, unsigned attempts, uint64_t now);
/* For the next attempt. `slowest` is the longest that its target has lately taken. */
uint64_t pacing_timeout(const struct pacing *pacing, const struct request *request,
			uint64_t slowest);
unsigned pacing_attempts(const struct pacing *pacing);
