/*
 * sift: keeps the most useful turns of tables that hold a credit loop, or that do not fit the turns
 * that are held already.
 *
 * A host path is one that works, between two hosts. The ranks must be counting.
 */
#pragma once

#include "sm/route/graph/ranks.h"

struct sift;

/* Weighs the turns of the tables, as they are now. */
struct sift *sift_new(const struct graph *graph, const struct routes *routes);
void sift_free(struct sift *sift);

/*
 * Holds the turns of host paths, the busiest first and so often that an eviction spares
 * them. Returns how many paths it had to refuse a turn.
 */
uint64_t sift_hold_host_turns(const struct sift *sift, struct ranks *ranks);
/* Then as many of the rest as fit, twice for each entry. */
void sift_hold_other_turns(const struct sift *sift, struct ranks *ranks);
