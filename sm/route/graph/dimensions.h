/*
 * dimensions: the axes of a torus, mesh or HyperX, found from its cables alone.
 *
 * Opposite sides of a square of cables run along one axis, and adjacent sides along two.
 */
#pragma once

#include "sm/route/graph/graph.h"

enum { DIMENSIONS_MAX = 16 };

/* Each channel's dimension, or NULL if the graph has no such shape. Free with g_free(). */
uint8_t *dimensions_find(const struct graph *graph, unsigned *count);
