/*
 * levels: the shape of a fat tree, complete or not, found from its cables alone.
 *
 * GUIDs and port numbers say nothing about the shape. Wrong levels cost balance, never safety.
 */
#pragma once

#include "sm/route/graph/graph.h"

enum { LEVELS_MAX = 8 };

struct levels {
	unsigned count;
	uint32_t *level; /* by switch; 0 for leaves */
	/*
	 * By level and switch, each named by one of its switches. Pods are the connected pieces of
	 * that level and those below, planes of that level and those above.
	 */
	uint32_t *pod[LEVELS_MAX], *plane[LEVELS_MAX];
	uint32_t *order; /* of all switches: the leaves, pod by pod and by their hosts' names, then
			    the rest */
};

/* NULL if the graph is no fat tree. */
struct levels *levels_find(const struct graph *graph);
void levels_free(struct levels *levels);

/*
 * An order for up/down ranks that keeps the tree's own paths between leaves. It starts at a leaf,
 * so that the turns from down to up, which other switches need, all lie there. Free with g_free().
 */
uint32_t *levels_height_order(const struct levels *levels, const struct graph *graph);
