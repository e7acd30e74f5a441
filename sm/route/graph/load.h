/*
 * load: how many paths from host ports to host LIDs cross each channel, what one more would cost,
 * and how low the busiest channel could go.
 *
 * Aggregation nodes carry little, so they must not cost the hosts any balance. Their own paths are
 * spread by a second count, which includes them.
 */
#pragma once

#include <math.h>

#include "sm/route/graph/graph.h"

struct loads {
	const struct graph *graph;
	bool with_aggregation;
	uint32_t *paths; /* by channel */
	/* By channel: hop + load + steepness * max(0, load - threshold). NULL until priced. */
	float *price;
	float hop, steepness, threshold;
};

/* Starts from the figures of `from`, unless that is NULL, and 0 for other channels. */
struct loads *loads_new(const struct graph *graph, bool with_aggregation, const struct loads *from);
void loads_free(struct loads *loads);
void loads_set_prices(struct loads *loads, float hop, float steepness, float threshold);

static inline int32_t loads_senders(const struct loads *loads, const struct vertex *vertex)
{
	return vertex->hosts + (loads->with_aggregation ? vertex->aggregators : 0);
}

/* Whether the paths to a target count. It may be NULL. */
static inline bool loads_include(const struct loads *loads, const struct target *target)
{
	return target && (loads->with_aggregation ? target->port : target->is_host);
}

static inline float loads_weighted(const struct loads *loads, port_id c)
{
	return (float)loads->paths[c] * loads->graph->slowness[c];
}

static inline float loads_excess(const struct loads *loads, float load)
{
	return load > loads->threshold ? load - loads->threshold : 0;
}

static inline float loads_price(const struct loads *loads, float load)
{
	return loads->hop + load + loads->steepness * loads_excess(loads, load);
}

static inline void loads_add(struct loads *loads, port_id c, int32_t paths)
{
	loads->paths[c] += paths;
	if (loads->price)
		loads->price[c] = loads->graph->routable[c] ?
					  loads_price(loads, loads_weighted(loads, c)) :
					  INFINITY;
}

/* The load of the busiest channel. `where` may be NULL. */
uint64_t loads_busiest(const struct loads *loads, port_id *where);

/* Some of the paths in tables that hold no forwarding loop. */
struct paths {
	const struct graph *graph;
	const struct routes *routes;
	const int32_t *senders; /* by switch, and may be negative; NULL for all that it has */
	const bool *lids; /* by LID; NULL for all */
};

/* Adds their load. The loads must not be priced yet. */
void loads_measure(struct loads *loads, const struct paths *paths, unsigned threads);
/* The same for the paths from one switch to one LID. */
void loads_follow(struct loads *loads, const struct graph *graph, const uint8_t *const *rows,
		  uint32_t from, lid_t lid, int32_t paths);

struct load_limits {
	double mean; /* of all channels, if every path were a shortest one */
	uint64_t bound; /* on the busiest channel */
	uint64_t all_bound; /* the same, with the paths of aggregation nodes */
};

/* Each of the `groupings` names for every switch a switch that stands for its group. */
struct load_limits load_limits(const struct graph *graph, uint32_t *const *groupings,
			       unsigned count, unsigned threads);
