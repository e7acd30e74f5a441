/*
 * span: a spanning tree whose turns, in both directions, fit the ranks.
 *
 * It is the multicast tree, and also a way from every switch to every other
 * that can always be taken. A tree is each switch's port towards its root, 0 on a root.
 */
#pragma once

#include "sm/route/graph/ranks.h"

/* How far span_fit() may go when nothing else joins a switch to the tree. */
enum span_effort {
	SPAN_EXACT, /* it takes the wanted branches, unrouted or not, and no others */
	SPAN_FIT, /* no further than the ranks allow */
	SPAN_STAY, /* it keeps a wanted branch on an unrouted cable */
	SPAN_FORCE, /* it evicts held turns; the ranks must be counting */
};

/* The tree in which each switch hangs from an earlier one, in its highest dimension if given. */
uint8_t *span_along(const struct graph *graph, const uint32_t *order, const uint8_t *dimension);
/* The multicast tree of some routes, which may be partial or no tree at all. */
uint8_t *span_of_routes(const struct graph *graph, const struct routes *routes);
void span_store(const struct graph *graph, const uint8_t *tree, struct routes *routes);

/* Whether a port of a switch is one end of a branch. */
static inline bool span_has(const struct graph *graph, const uint8_t *tree, port_id c)
{
	return graph->to[c] < graph->count && (tree[graph->from[c]] == graph->number[c] ||
					       tree[graph->to[c]] == graph->far_number[c]);
}

/*
 * A tree with as much of `wanted` as fits, and with its turns held. NULL, with nothing held, if it
 * finds none. Free trees with g_free().
 */
uint8_t *span_fit(struct ranks *ranks, const uint8_t *wanted, enum span_effort effort);
/* Holds the turns of as many of these branches as fit. False if some do not. */
bool span_hold(struct ranks *ranks, const uint8_t *branches);
void span_drop(struct ranks *ranks, const uint8_t *tree);
