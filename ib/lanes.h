/*
 * lanes: which cables between switches have a second lane, and which packets take it.
 *
 * On a split cable, a packet that has just entered the fabric goes on lane 0, and one that comes
 * from another switch on lane 1. A switch tells them apart by the input port, so neither the SL nor
 * the routes have a say. No switch ever waits for a buffer of that lane 0, so the turn after a
 * packet's first cable cannot be part of a credit loop.
 *
 * Routes that are free of loops stay so when more cables are split.
 */
#pragma once

#include "ib/fabric.h"

/* The most VLs that are ever told apart, whoever routes. */
enum { LANES_MAX = 8 };

/* Immutable and counted. NULL stands for none split, and for nothing else. */
struct lanes {
	struct shared shared;
	uint32_t port_count;
	bool split[]; /* by the port that sends */
};

typedef bool lanes_test(const void *context, port_id port);

/* Release the results with shared_release(). */
const struct lanes *lanes_where(uint32_t port_count, lanes_test *splits, const void *context);
const struct lanes *lanes_join(const struct lanes *a, const struct lanes *b);
/* Every cable between switches, but those that are known to have one VL. */
const struct lanes *lanes_everywhere(const struct fabric *fabric);

/* Whether `a` splits all that `b` does. */
bool lanes_cover(const struct lanes *a, const struct lanes *b);
/* Puts a new reference to `lanes` in place of the old one. */
void lanes_assign(const struct lanes **place, const struct lanes *lanes);

static inline bool lanes_equal(const struct lanes *a, const struct lanes *b)
{
	return lanes_cover(a, b) && lanes_cover(b, a);
}

static inline bool lanes_split(const struct lanes *lanes, port_id port)
{
	return lanes && port < lanes->port_count && lanes->split[port];
}

static inline unsigned lanes_count(const struct lanes *lanes)
{
	return lanes ? 2 : 1;
}

/* The lane on which packets leave a switch by `out`, if they came in by its port `in`. */
unsigned lanes_of_turn(const struct lanes *lanes, const struct fabric *fabric, port_id in,
		       port_id out);
