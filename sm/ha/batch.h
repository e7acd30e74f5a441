/* batch: all that has changed in one lane of a ledger since some point, as bytes. */
#pragma once

#include "sm/core/ledger.h"

enum { BATCH_MAX = 1 << 28, RECORDS_MAX = 1 << 21 };

/*
 * With `since` 0, or too long ago, it holds the whole lane. What came from `reader` is left out. A
 * reader that does not know tenants would refuse a batch for them.
 */
GBytes *batch_make(struct ledger *ledger, enum ledger_lane lane, uint64_t since, uint64_t reader,
		   bool with_tenants);
/*
 * `writer` is the run that made it, and `reached` is set to where its lane then stood. False, with
 * nothing changed, if it is malformed or would take the ledger beyond RECORDS_MAX.
 */
bool batch_apply(struct ledger *ledger, enum ledger_lane lane, const uint8_t *bytes, size_t size,
		 uint64_t writer, bool with_tenants, uint64_t *reached);
