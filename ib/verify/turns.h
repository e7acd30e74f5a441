/*
 * turns: reads the tables once, switch by switch, and follows no path. Private to ib/verify.
 *
 * Every switch sends to every LID, so each entry is in use, and makes a turn with the next switch's
 * entry for that LID. A packet that circles for ever makes a loop of turns. So if the turns hold no
 * loop, and each entry either delivers its LID or leads to another switch, every packet arrives.
 *
 * A split exit stands for its lane 1. Nothing waits for its lane 0, so a turn that only a switch's
 * own packets make there is left out. Packets that circle make no such turn.
 */
#pragma once

#include "ib/verify/waits.h"

struct turns {
	struct waits waits;
	bool *doubtful; /* by switch: it may have an entry that does neither */
};

struct turns *turns_new(const struct switch_map *map, unsigned threads);
void turns_free(struct turns *turns);
/* Replaces the turns out of `count` switches. */
void turns_read(struct turns *turns, const struct switch_map *map, const uint32_t *switches,
		uint32_t count, unsigned threads);

/*
 * Adds the turns of whatever has changed, and may keep some that are gone: that can show a loop
 * that is not there, but hides none. With `settle`, doubtful switches are read again too.
 */
void turns_update(struct turns *turns, const struct switch_map *map,
		  const struct map_changes *changes, bool settle, unsigned threads);
