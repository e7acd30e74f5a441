/* addresses: assigns LIDs, and remembers each port's LID and lane in the ledger. */
#pragma once

#include "ib/lids.h"
#include "sm/sweep/state.h"

struct address_book *address_book_new(void);
void address_book_free(struct address_book *book);

/* When the role changes: forgets what we assigned, and reads the ledger again. */
void addresses_reset(struct sweep *sweep);
/* Assigns them in `fabric`, which is the model or a copy. Returns how many ports get none. */
unsigned addresses_plan(const struct sweep *sweep, struct fabric *fabric);
/* The phase: gives the model's ports their LIDs, and marks those dirty that have to change. */
bool addresses_assign(struct sweep *sweep);

/* Records the LIDs and lanes that the plan has. */
void addresses_record(struct sweep *sweep);
/* Puts the stored lanes into routes that were read from the switches. */
void addresses_recall_lanes(const struct sweep *sweep, const struct fabric *fabric,
			    struct routes *routes);
/* The port that was given this base LID, if it is present. */
port_id addresses_find(const struct sweep *sweep, lid_t lid);
