/*
 * polish: evens out the load of a forest, by moving one table entry at a time.
 *
 * A move must lower the sum, over all channels, of
 *
 *	hop * load + (load^2 - sum of own^2) / 2 + steepness * max(0, load - threshold)^2 / 2
 *
 * where `own` is one LID's part of the load. Flows to one host never compete in a permutation, so
 * they may converge for free. From pass to pass the threshold closes in on the busiest channel.
 */
#pragma once

#include "sm/route/routers/forest.h"

struct polish_recipe {
	float hop; /* as a share of the mean load */
	/* In the first and the last pass. The threshold lies `depth` below the busiest channel. */
	float depth[2], steepness[2];
	/* Relief counts this share extra, so that an excess wanders on until it meets a gap. */
	float unrest;
	/* A switch keeps the hosts of any other switch spread over its cables, for jobs on few
	 * leaves. */
	bool keeps_spread;
	bool spares_hosts; /* only the paths of aggregation nodes move */
	unsigned least_passes, most_passes; /* a larger fabric gets fewer */
	unsigned most_full_passes; /* the rest move only the paths that cross the threshold */
};

void polish_forest(struct forest *forest, const struct polish_recipe *recipe,
		   const struct load_limits *limits);
