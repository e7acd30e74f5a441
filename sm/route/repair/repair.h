/*
 * repair: mends a plan's tables for a fabric that has changed, and moves as few entries as it can.
 *
 * Its cost should follow the damage and not the size of the fabric, so it starts from the old
 * plan's ranks and loads. suspects.c finds the LIDs whose trees may be broken. Most need only
 * one entry changed, which sidestep.c does. regrow.c mends the others one at a time, by a known
 * detour if one suits, and relief.c spreads the paths that then crowd a cable. When the ranks leave
 * a switch stranded, repair.c goes on to the next of its stages, each of which disturbs more.
 * adopt.c rebuilds ranks and loads for tables that have no old plan, so that they can be mended in
 * the same way.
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
	uint32_t *earlier; /* by switch: its number in the old graph, or NO_SWITCH */
	struct loads *loads[3]; /* the candidate's one or two, and then NULL */
	bool *usable; /* by channel: routable, and the same cable as before */
	uint32_t *wounded, wounded_count; /* switches with entries on other channels */
	uint8_t *state; /* by LID: enum lid_state */
	uint32_t *sole_wound; /* by wounded LID: the switch, or NO_SWITCH if there are more */
	bool *mended; /* by LID: its load is that of the candidate's tables */
	uint32_t *moved; /* the switches whose path to the LID in hand has changed */
	bool *has_moved;
	int32_t *weight; /* by such a switch: the senders whose path crosses it */
	struct grower *grower;
	struct detours *detours;
	const uint8_t *before; /* a column of `batch` */
	uint8_t *after, *siblings[SIBLINGS_MAX], *batch;

	enum stage stage;
	bool is_stifled; /* a cable is hot for want of turns that a later stage might have */
	uint8_t *span;
	uint32_t stranded_root; /* of the tree that is left in `after` when mending fails */
	struct turn forced[FORCED_TURNS_MAX];
	unsigned forced_count;
};

/* The loads by which a target's paths are chosen. */
static inline struct loads *repair_loads(const struct repair *repair, const struct target *target)
{
	return target->is_host ? repair->loads[0] : repair->loads[1] ?: repair->loads[0];
}

static inline void repair_set(struct repair *repair, uint32_t u, lid_t lid, uint8_t entry)
{
	repair->rows[u] =
		routes_set(repair->candidate->routes, repair->graph->vertex[u].node, lid, entry);
}

/*
 * Sets `usable`, `wounded` and `state`: from what has changed, or else from the tables. It blanks
 * the LIDs that are gone.
 */
void repair_find_suspects(struct repair *repair);

/* Copies these LIDs' entries from the tables into as many columns, one after another. */
void repair_gather(const struct repair *repair, const lid_t *lids, unsigned count,
		   uint8_t *columns);
/* Mends the suspect LIDs. False once a switch is stranded, or it is stifled. */
bool repair_regrow(struct repair *repair);
/* Mends a LID by one entry, if that makes no path longer and no cable hot. */
bool repair_sidestep(struct repair *repair, lid_t lid);
/* Moves some of the first `count` of `moved` off hot cables. The loads must be the tree's. */
void repair_relieve(struct repair *repair, const struct tree *tree, const struct target *target,
		    uint32_t count);
