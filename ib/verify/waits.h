/*
 * waits: which buffers wait for which. Private to ib/verify.
 *
 * A packet that has left by one exit holds a buffer at the far switch until it gets credit for its
 * next exit. A circle of such turns is a credit loop. A channel is an exit on one lane, and has a
 * row of bits: one for each lane and port of the far switch. Where packets keep to their lane, each
 * lane has a graph of its own, with `lanes` = 1.
 */
#pragma once

#include <glib.h>

#include "ib/verify/switch_map.h"

struct waits {
	unsigned lanes, words;
	uint64_t *rows;
};

struct waits waits_new(const struct switch_map *map, unsigned lanes);

static inline uint32_t waits_channel(const struct waits *waits, uint32_t exit, unsigned lane)
{
	return exit * waits->lanes + lane;
}

static inline uint64_t *waits_row(const struct waits *waits, uint32_t channel)
{
	return waits->rows + (size_t)channel * waits->lanes * waits->words;
}

static inline void waits_add(struct waits *waits, uint32_t channel, unsigned lane, unsigned port)
{
	waits_row(waits, channel)[lane * waits->words + port / 64] |= UINT64_C(1) << port % 64;
}

/* The channels of a loop, in order, as uint32_t; or NULL. Turns that lead to no switch are
 * harmless. */
GArray *waits_find_loop(const struct waits *waits, const struct switch_map *map);
/* Fills in all but each link's LID. `lane` is the graph's first. */
void waits_report(const struct waits *waits, const struct switch_map *map,
		  const struct fabric *fabric, const GArray *loop, unsigned lane,
		  struct verdict *verdict);
