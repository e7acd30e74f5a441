/* conflict: what becomes of two copies of an operator's record. All managers decide alike. */
#pragma once

#include "sm/core/ledger.h"

/*
 * The copy that descends from the other or, if they were changed apart, the outcome that allows
 * less. It points into the two. `loser` is set to the other copy if that holds a policy which must
 * not be lost, and otherwise to NULL.
 */
struct ledger_record conflict_settle(const struct ledger_record *ours,
				     const struct ledger_record *theirs,
				     const struct ledger_record **loser);
/* An order of their contents, in which a deletion comes first. */
int conflict_compare(const struct ledger_record *a, const struct ledger_record *b);
