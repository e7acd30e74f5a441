/*
 * scheduler: the order in which to write a plan over the tables that the switches hold.
 *
 * Both may be sound and still deadlock when mixed, since a packet can come by an old entry and go
 * on by a new one. A wave is a set of writes that is safe in any order. A flush is a wait until the
 * packets that took the old way are gone; only then are the old entries' turns free for others. So
 * the scheduler keeps the tables as of the last flush, and those before and after the wave in hand.
 *
 * pending.c tracks the entries that differ from the goal, moves.c says which of them may move now,
 * and waves.c makes rounds of that, and blanks entries when nothing else helps. The calls for other
 * folders are in "sm/route/basis.h".
 */
#pragma once

#include <glib.h>

#include "sm/route/basis.h"

struct tables {
	struct routes *routes;
	const uint8_t **rows;
};

struct block {
	uint32_t at;
	lid_t first;
	uint64_t entries; /* a bit for each that may differ from the goal */
};

struct scheduler {
	const struct plan_basis *candidate;
	const struct graph *graph;
	struct obstacle *obstacle; /* or NULL */
	bool counted;
	struct tables flushed; /* as of the last flush */
	struct tables before, after; /* the wave in hand */
	const uint8_t **goal;
	GArray *pending; /* the blocks that differ from it */
	struct ranks *ranks;
	bool common; /* they hold both the tables of the moment and the goal */
	bool breaks_loop;
	GArray *waves;
	bool flush;
	/* The wave in hand blanks entries that the last may still have relied on. */
	bool blanks_wait;
	uint64_t changed, waiting, blanked, host_paths_cut;
};

typedef void visitor(struct scheduler *scheduler, uint32_t u, lid_t lid);

/* With a copy of the routes, or NULL for none. */
void tables_set(const struct graph *graph, struct tables *tables, const struct routes *routes);
/* For routes that nobody else will edit. */
void tables_share(const struct graph *graph, struct tables *tables, const struct routes *routes);

/* An entry is pending while `after` differs from the goal there. */
void pending_find(struct scheduler *scheduler);
void pending_visit(struct scheduler *scheduler, visitor *visit);
void pending_set(struct scheduler *scheduler, uint32_t u, lid_t lid, uint8_t entry);
/* The switch shares the goal's own table from now on. */
void pending_take_goal(struct scheduler *scheduler, uint32_t u);
/* Forgets the blocks that have reached the goal. */
void pending_retire(struct scheduler *scheduler);
bool block_serves_hosts(const struct scheduler *scheduler, struct block block);

static inline lid_t next_difference(const struct scheduler *scheduler, struct block *left)
{
	for (; left->entries; left->entries &= left->entries - 1) {
		lid_t lid = left->first + __builtin_ctzll(left->entries);

		if (scheduler->after.rows[left->at][lid] != scheduler->goal[left->at][lid]) {
			left->entries &= left->entries - 1;
			return lid;
		}
	}
	return 0;
}

/* The LIDs of a block whose entries have not reached the goal. It uses the block up. */
#define for_each_difference(scheduler, block, lid)                                                 \
	for (lid_t lid; ((lid) = next_difference(scheduler, &(block)));)

/* Takes all the turns that packets for a LID could make into and out of a channel, or none. */
bool moves_take_turns(struct scheduler *scheduler, port_id c, lid_t lid);
/* Moves every entry that may move now, and counts the others in `waiting`. */
void moves_make(struct scheduler *scheduler, bool hosts_only);
