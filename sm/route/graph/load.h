/*
 * load: how many paths from host ports to host LIDs cross each channel, what one more would cost,
 * and how low the busiest channel could go.
 */
#pragma once

#include <math.h>

#include "sm/route/graph/graph.h"

struct loads {
	const struct graph *graph;
	uint32_t *paths; /* by channel */
	/* By channel: hop + load + steepness * max(0, load - threshold). NULL until priced. */
	float *price;
	float hop, steepness, threshold;
};

/* Starts from the `count` figures in `paths`, and 0 for other channels. */
struct loads *loads_new(const struct graph *graph, const uint32_t *paths, uint32_t count);
void loads_free(struct loads *loads);
void loads_set_prices(struct loads *loads, float hop, float steepness, float threshold);

static inline float loads_weighted(const struct loads *loads, port_id c)
{
	return (float)loads->paths[c] * loads->graph->slowness[c];
}

static inline float loads_excess(const struct loads *loads, float load)
{
	return load > loads->threshold ? load - loads->threshold : 0;
}

static inline void loads_add(struct loads *loads, port_id c, int32_t paths)
{
	loads->paths[c] += paths;
	if (!loads->price)
		return;
	float load = loads_weighted(loads, c);

	loads->price[c] = loads->graph->routable[c] ?
				  loads->hop + load + loads->steepness * loads_excess(loads, load) :
				  INFINITY;
}

/* The load of the busiest channel. `where` may be NULL. */
uint64_t loads_busiest(const struct loads *loads, port_id *where);
/*
 * Adds the load of the paths to all host LIDs, in tables that hold no forwarding loop. `senders`,
 * by switch, may be negative; NULL means its hosts.
 */
void loads_measure(struct loads *loads, const struct graph *graph, const struct routes *routes,
		   const int32_t *senders, unsigned threads);
/* The same for the paths from one switch to one LID. */
void loads_follow(struct loads *loads, const struct graph *graph, const uint8_t *const *rows,
		  uint32_t from, lid_t lid, int32_t paths);

struct load_limits {
	double mean; /* of all channels, if every path were a shortest one */
	uint64_t bound; /* on the busiest channel */
};

/* Each of the `groupings` names for every switch a switch that stands for its group. */
struct load_limits load_limits(const struct graph *graph, uint32_t *const *groupings,
			       unsigned count, unsigned threads);
