/*
 * lanes: shares out the LIDs of a fabric among lanes.
 *
 * Each lane serves the switches around one seed, and ranks its channels up/down from that seed, so
 * that most of the shortest paths to its LIDs fit from the start.
 */
#pragma once

#include "sm/route/graph/graph.h"

/*
 * Sets the lanes in `routes`, using up to `most`. Gives each lane's order of switches, to be freed
 * with g_free().
 */
void lanes_deal(const struct graph *graph, unsigned most, struct routes *routes,
		uint32_t *orders[LANES_MAX]);
/* The same, but every LID has the lane that it has in `old`. */
void lanes_keep(const struct graph *graph, const struct routes *old, struct routes *routes,
		uint32_t *orders[LANES_MAX]);
void lanes_copy(struct routes *routes, const struct routes *old);
