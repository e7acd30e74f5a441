/*
 * fill: a fat tree's tables by formula, one switch at a time.
 *
 * Paths are the shortest that up/down ranks allow. Among them, host number t goes up by slot
 * (t / stride) mod slots, where the stride is the product of the choices made at lower levels. On a
 * complete tree no routing does better, and shift traffic meets no contention.
 */
#pragma once

#include "sm/route/graph/levels.h"

/*
 * Gives every switch its first table, on the up/down ranks of `order`. `hosts` lists the host ports
 * in the order of their numbers.
 */
void fill_tables(const struct graph *graph, const struct levels *levels, const uint32_t *order,
		 const port_id *hosts, uint32_t host_count, struct routes *routes,
		 unsigned threads);
