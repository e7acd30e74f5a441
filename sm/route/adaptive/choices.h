/*
 * choices: the channels that each switch may use for each class of LIDs.
 *
 * A channel is wanted if it leads to a neighbour with the shortest static path, and allowed if
 * every turn into it and out of it fits the ranks. A switch has a choice for a class only if all
 * the static ports of that class are allowed.
 *
 * Classes are taken a band at a time, as the bits of one word.
 */
#pragma once

#include <glib.h>

#include "sm/route/adaptive/classes.h"
#include "sm/route/graph/levels.h"
#include "sm/route/graph/ranks.h"
#include "sm/route/plan.h"

struct choice_order {
	const struct routes *routes;
	const struct routes *have; /* whose group numbers to keep, or NULL */
	const struct levels *levels; /* NULL unless it is a fat tree on one lane */
	const struct classes *classes;
	const struct group_room *room;
	unsigned threads;
	bool balances; /* so the static ports must be kept */
};

struct hop {
	port_id channel;
	uint32_t to;
	uint8_t number;
	bool routable, split;
	/* At the switch that sends: how many hops into it have a lower rank. */
	uint8_t lower_entries;
	/* At the far switch: how many hops out of it have no higher rank. */
	uint8_t lower_exits;
};

/* The classes that have one length of static path from a switch. */
struct step {
	uint32_t at;
	uint64_t classes;
};

struct choices {
	const struct graph *graph;
	uint32_t *first; /* by switch, and one more: where its hops start, in both lists */
	struct hop *hops; /* out of each switch, by rank */
	uint32_t *entries; /* the hops into each switch, by rank */
	uint32_t hop_count;
	unsigned bands;
	uint64_t *used; /* by band and hop: the classes that may take it, static ones too */
	uint64_t *grouped; /* by band and switch: those that have a choice there */
	uint64_t *fixed; /* by band and hop: those that have it as a static port; may be NULL */
	uint64_t *allowed, *may_group; /* `used` and `grouped` before balancing, or NULL */
	GArray **steps; /* by band: struct step, nearest first */
	/* By band: the classes whose LIDs differ so much that they would do better apart. */
	uint64_t *tangled;
	atomic_bool refused; /* the ranks forbade something that hosts would have used */
};

/* Without `obey`, all that is wanted counts as allowed. */
struct choices *choices_new(const struct choice_order *order, const struct ranks *ranks, bool obey);
void choices_free(struct choices *choices);
/* Takes as many of their turns as counting ranks have room for, the most used first. */
void choices_take_turns(const struct choices *choices, struct ranks *ranks);

static inline const uint64_t *choices_used(const struct choices *choices, unsigned band)
{
	return choices->used + (size_t)band * choices->hop_count;
}

#define for_each_hop(choices, u, h)                                                                \
	for (uint32_t h = (choices)->first[u], end_ = (choices)->first[(u) + 1]; (h) < end_; (h)++)
