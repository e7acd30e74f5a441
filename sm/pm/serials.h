/*
 * serials: notices that a cable with a past has been swapped. The ledger has the serial number in
 * each such port, so that a swap is noticed after a restart or a takeover too.
 */
#pragma once

#include "sm/core/journal.h"
#include "sm/core/ledger.h"
#include "sm/core/readings.h"

/* Of port_id: the ports whose plug now has another serial number than when their troubles began. */
GArray *serials_follow(struct ledger *ledger, struct journal *journal,
		       const struct readings *readings);
