/*
 * waits: which buffers wait for which. Private to ib/verify.
 *
 * A packet that has left by one exit holds a buffer at the far switch until it gets credit for its
 * next exit. A circle of such turns is a credit loop. A channel is an exit on one lane, and has a
 * row of bits: one for each lane and port of the far switch. On our own lanes, only one buffer of
 * each exit is ever waited for, so `lanes` is 1.
 */
#pragma once

#include <glib.h>

#include "ib/verify/switch_map.h"

struct waits {
	unsigned lanes, words;
	uint64_t *rows;
	/*
	 * By channel: more than that of any that it waits for, which proves that there is no loop.
	 * NULL unless a search of a single lane has found none.
	 */
	uint32_t *height;
	GArray *doubted; /* channels for which that may have ceased to hold */
};

struct waits waits_new(const struct switch_map *map, unsigned lanes);
void waits_destroy(struct waits *waits);

static inline uint32_t waits_channel(const struct waits *waits, uint32_t exit, unsigned lane)
{
	return exit * waits->lanes + lane;
}

static inline uint64_t *waits_row(const struct waits *waits, uint32_t channel)
{
	return waits->rows + (size_t)channel * waits->lanes * waits->words;
}

/* Returns whether the turn is new. */
static inline bool waits_add(struct waits *waits, uint32_t channel, unsigned lane, unsigned port)
{
	uint64_t *word = &waits_row(waits, channel)[lane * waits->words + port / 64], was = *word;

	return (*word |= UINT64_C(1) << port % 64) != was;
}

/* For each channel that has gained a turn or a cable since the last search. */
static inline void waits_doubt(struct waits *waits, uint32_t channel)
{
	if (waits->height)
		g_array_append_val(waits->doubted, channel);
}

/*
 * The channels of a loop, in order, as uint32_t; or NULL. Turns that lead to no switch are
 * harmless. After a search that found none, the next starts from the doubted channels.
 */
GArray *waits_find_loop(struct waits *waits, const struct switch_map *map);
/* Fills in all but each link's LID.  */
void waits_report(const struct waits *waits, const struct switch_map *map,
		  const struct fabric *fabric, const GArray *loop, struct verdict *verdict);
