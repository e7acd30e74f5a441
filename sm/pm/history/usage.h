/* usage: when each port lay on the paths between some hosts, from the stored charts. */
#pragma once

#include "sm/pm/history/archive.h"
#include "sm/pm/history/paths.h"

/* A time in which a port was used, and nothing about it changed. */
struct stint {
	uint64_t from, to;
	port_id peer;
	uint32_t earlier; /* the same port's; 0 for none */
	struct link_rate rate, due_rate;
	enum use use;
	bool cut; /* it ended with the loss of the link */
};

struct reroute {
	uint64_t time;
	unsigned left, taken, changed; /* cables; the last includes the others */
};

struct usage {
	uint64_t known_from; /* for earlier times, that time's routes are assumed */
	bool is_in_doubt; /* the clock was later set back over that time */
	GArray *stints; /* from index 1 */
	uint32_t *latest; /* by port: its last stint, or 0 */
	bool *ever; /* by port: it has one */
	uint32_t *rerouted; /* by port: how often paths came to it or left it */
	GArray *reroutes;
};

/* `own` is of port_id in the archive's fabric. NULL if no chart is stored. */
struct usage *usage_trace(const struct archive *archive, const GArray *own, uint64_t since,
			  uint64_t until);
void usage_free(struct usage *usage);

/* NULL for index 0. */
static inline const struct stint *usage_stint(const struct usage *usage, uint32_t index)
{
	return index ? &g_array_index(usage->stints, struct stint, index) : NULL;
}

/* The last stint that touches that time with at least that use, or NULL. */
static inline const struct stint *usage_during(const struct usage *usage, port_id port,
					       uint64_t from, uint64_t to, enum use use)
{
	const struct stint *stint = usage_stint(usage, usage->latest[port]);

	while (stint && stint->to >= from && (stint->from > to || stint->use < use))
		stint = usage_stint(usage, stint->earlier);
	return stint && stint->to >= from ? stint : NULL;
}
