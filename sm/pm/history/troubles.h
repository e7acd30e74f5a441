/* troubles: the errors and the waiting on each port while some paths used it. */
#pragma once

#include "sm/pm/history/waits.h"

struct port_errors {
	uint64_t counts[COUNTER_COUNT];
	uint64_t first, last; /* they came between these times */
};

struct troubles {
	GArray *pieces; /* those that were read */
	uint64_t measured; /* by all of them */
	unsigned port_count;
	struct port_errors **errors; /* by port; NULL without any */
	struct port_waits *waits; /* by port, in the direction in which the paths went */
};

struct troubles troubles_gather(const struct archive *archive, const struct usage *usage,
				uint64_t since, uint64_t until);
void troubles_clear(struct troubles *troubles);
