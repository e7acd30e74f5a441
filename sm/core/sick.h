/*
 * sick: the cables that have drained themselves, in the ledger. The PM decides, the sweep keeps the
 * routes off them, and the next master goes on from there.
 */
#pragma once

#include "sm/core/ledger.h"
#include "sm/core/site.h"

struct sick_cable {
	struct site site; /* from the end that had the finding */
	uint8_t finding; /* the PM's number for it */
	uint8_t relapses;
	bool on_trial; /* it may carry routes again, but is not yet known to be sound */
};

/* Of struct sick_cable. */
GArray *sick_load(struct ledger *ledger);
void sick_put(struct ledger *ledger, const struct sick_cable *cable);
void sick_delete(struct ledger *ledger, const struct sick_cable *cable);
