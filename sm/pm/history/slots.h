/* slots: which port each slot of a piece stands for, and the names of their nodes. */
#pragma once

#include "sm/core/site.h"
#include "sm/pm/history/sql.h"

/* Of struct site, by slot. One that is free, or the far end of no cable, has GUID 0. */
GArray *slots_load(struct sql *sql);
/* Gives the site, as a cable of its own, the first free slot from `*slot` on. */
void slots_add(struct sql *sql, GArray *slots, struct site site, unsigned *slot);
/*
 * By port, the slots for minute number `minute`, to free with g_free(). A port that has a cable or
 * is in `active` gets one, which is new if its far end is; the others have NO_PORT.
 */
uint32_t *slots_assign(struct sql *sql, const struct fabric *fabric, const bool *active,
		       int64_t minute, unsigned *slot_count);
/* Forgets the cables and nodes that no piece is about any more. */
void slots_expire(struct sql *sql);

void slots_note_nodes(struct sql *sql, const struct fabric *fabric);
/* Adds the nodes that the fabric lacks, as absent ones. */
void slots_recall_nodes(struct sql *sql, struct fabric *fabric);
