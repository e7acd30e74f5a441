/*
 * repair: mends a plan's tables for a fabric that has changed, and moves as few entries as it can.
 *
 * Its cost should follow the damage and not the size of the fabric, so it starts from the old
 * plan's ranks and loads. suspects.c finds the LIDs whose trees may be broken. regrow.c mends them
 * one at a time, by a known detour if one suits. When the ranks leave a switch stranded, repair.c
 * goes on to the next of its stages, each of which disturbs more. adopt.c rebuilds ranks and loads
 * for tables that have no old plan, so that they can be mended in the same way.
 *
 * This header is the state of one repair. The calls for other folders are in "sm/route/basis.h".
 */
#pragma once

#include "sm/route/basis.h"
#include "sm/route/repair/detours.h"

/* See repair.c. */
enum stage { STAGE_FIXED, STAGE_ASSUMING, STAGE_COUNTING, STAGE_EVICTING, STAGE_FORCED };

enum lid_state {
	LID_SOUND,
	LID_WOUNDED, /* its tree was whole, and only some cables of it are gone */
	LID_UNKNOWN,
};

/* So many LIDs' entries are fetched in one pass over the tables. */
enum { MEND_BATCH = 128 };

/* Beyond these, forced turns have begun to get in each other's way. */
enum { FORCED_TURNS_MAX = 64 };

struct repair {
	struct plan_basis *candidate;
	const struct plan_basis *old;
	const struct graph *graph;
	enum repair_mode mode;
	struct routes *start; /* the tables before any was mended */
	const uint8_t **rows, **old_rows;
	bool *usable; /* by channel: routable, and the same cable as before */
	uint32_t *wounded, wounded_count; /* switches with entries on other channels */
	uint8_t *state; /* by LID: enum lid_state */
	bool *mended; /* by LID: its load is that of the candidate's tables */
	uint32_t *moved; /* the switches whose path to the LID in hand has changed */
	bool *has_moved;
	struct grower *grower;
	struct detours *detours;
	const uint8_t *before; /* a column of `batch` */
	uint8_t *after, *siblings[SIBLINGS_MAX], *batch;

	unsigned lane;
	enum stage stage;
	uint8_t *span;
	uint32_t stranded_root; /* of the tree that is left in `after` when mending fails */
	struct turn forced[FORCED_TURNS_MAX];
	unsigned forced_count;
};

/* The same switch in the other graph, or NO_SWITCH. */
static inline uint32_t counterpart(const struct graph *graph, uint32_t u, const struct graph *other)
{
	node_id node = graph->vertex[u].node;

	if (node >= other->fabric->node_count ||
	    other->fabric->nodes[node].guid != graph->fabric->nodes[node].guid)
		return NO_SWITCH;
	return other->switch_of[node];
}

/* Sets `usable`, `wounded` and `state`: from what has changed, or else from the tables. */
void repair_find_suspects(struct repair *repair);

/* Copies these LIDs' entries from the tables into as many columns, one after another. */
void repair_gather(const struct repair *repair, const lid_t *lids, unsigned count,
		   uint8_t *columns);
/* Mends the suspect LIDs of the lane in hand. False at the first for which a switch is stranded. */
bool repair_regrow(struct repair *repair);
