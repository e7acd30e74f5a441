/* roll: finds nodes that are gone by their names, even if they left before this manager started. */
#pragma once

#include "ib/selection.h"
#include "sm/core/ledger.h"

/*
 * As selection_find() with SELECT_GONE_TOO. A node that only the ledger knows has NO_NODE and
 * NO_PORT, beside its GUID and the number that was asked for.
 */
GArray *roll_select(struct ledger *ledger, const struct fabric *fabric, const char *text,
		    struct error *err);
