/* scheduler: the state from which waves.c works out the waves, with pending.c and moves.c. */
#pragma once

#include <glib.h>

#include "sm/route/basis.h"

struct tables {
	struct routes *routes;
	const uint8_t **rows;
};

struct lane {
	struct ranks *ranks;
	bool common; /* its ranks hold both the tables of the moment and the goal */
};

struct block {
	uint32_t at;
	lid_t first;
	uint64_t entries; /* a bit for each that may differ from the goal */
};

struct scheduler {
	const struct plan_basis *candidate;
	const struct graph *graph;
	bool counted;
	struct tables flushed; /* as of the last flush */
	struct tables before, after; /* the wave in hand */
	const uint8_t **goal;
	GArray *pending; /* the blocks that differ from it */
	struct lane lanes[LANES_MAX];
	unsigned lane;
	GArray *waves;
	bool flush;
	bool blanks_wait; /* the wave in hand blanks entries that the last may still have relied on
			   */
	uint64_t changed, waiting, blanked, host_paths_cut;
};

typedef void visitor(struct scheduler *scheduler, uint32_t u, lid_t lid);

/* With a copy of the routes, or NULL for none. */
void tables_set(const struct graph *graph, struct tables *tables, const struct routes *routes);
/* For tables that will not be edited. */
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
