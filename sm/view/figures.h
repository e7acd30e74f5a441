/* figures: what routes and cabling are worth, cheaply enough to say with every plan. */
#pragma once

#include <glib.h>

#include "ib/shares.h"

struct longest_path {
	unsigned cables; /* between switches, on the way from one host to another */
	bool exact; /* on a very large fabric, only the paths to one host of each switch are tried
		     */
};

/* The routes must have passed the verifier. */
struct longest_path figures_longest_path(const struct fabric *fabric, const struct routes *routes);

/*
 * By port: the paths between hosts that leave by it, as a share of those on the busiest cable
 * between switches; 0 for any other. The routes must have passed the verifier. Free with g_free().
 */
float *figures_loads(const struct fabric *fabric, const struct routes *routes);

/* A switch, or a cable between switches, whose loss parts hosts that are on other switches. */
struct weak_point {
	port_id port; /* a switch's port 0, or one end of the cable */
	uint32_t hosts; /* ports that are cut off from the largest remaining piece */
};

/* Aggregation nodes do not count as hosts here. */
struct robustness {
	uint32_t parts; /* that are not cabled to each other */
	uint32_t largest_part; /* the host ports in it */
	uint32_t single_homed; /* hosts that depend on one switch */
	GArray *weak_points; /* struct weak_point, the worst first; the caller frees it */
};

struct robustness figures_robustness(const struct fabric *fabric);
