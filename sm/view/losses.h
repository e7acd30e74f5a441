/* losses: the switches, hosts and cables that a live fabric has lost, for the map. */
#pragma once

#include <glib.h>

#include "ib/fabric.h"
#include "sm/core/ledger.h"

/* The switches, and cables between switches, that the master misses. Its bytes may be compared. */
GArray *losses_recall(struct ledger *ledger);
/*
 * A copy of the fabric, with the same indexes, in which those are back. So is each host whose port
 * on a switch has stayed empty. `unrecorded` is for an observer, which has no such list.
 */
struct fabric *losses_undo(const struct fabric *fabric, const GArray *losses, bool unrecorded);
