/*
 * build: a first tree for every LID of a forest, each grown along the channels that the earlier
 * ones left cheapest.
 */
#pragma once

#include "sm/route/routers/forest.h"

/* Prices, as multiples of the mean load. */
struct build_recipe {
	float hop;
	float new_turn; /* of a turn against the ranks, which shuts out others for good */
	float dead_end; /* of a first hop on which no other switch could follow */
};

/* For hosts, and other LIDs with no host to follow. The span must be held. */
void build_trees(struct forest *forest, const struct build_recipe *recipe, float mean,
		 const uint8_t *span);
/* Any other LID follows a host of its switch, and so needs no turn of its own. */
void build_other_trees(struct forest *forest);
