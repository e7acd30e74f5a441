/* roll: the names of nodes that are gone, even if they left before this manager started. */
#pragma once

#include "ib/selection.h"
#include "sm/core/ledger.h"

/* As node_name(), for any node GUID. One that was never known is called by that. */
struct name roll_name(struct ledger *ledger, const struct fabric *fabric, uint64_t guid);
/*
 * As selection_find() with SELECT_GONE_TOO. A node that only the ledger knows has NO_NODE and
 * NO_PORT, beside its GUID and the number that was asked for.
 */
GArray *roll_select(struct ledger *ledger, const struct fabric *fabric, const char *text,
		    struct error *err);
