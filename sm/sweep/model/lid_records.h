/* What the ledger remembers of the LID that a GUID had. */
#pragma once

#include "ib/wire.h"
#include "sm/core/ledger.h"

enum {
	RECORD_GUID = FIELD(0, 0, 64),
	RECORD_LID = FIELD(0, 0, 32),
	RECORD_SIZE = 5, /* the last byte is written as 0, and not read */
	RECORD_IS_VIRTUAL = FIELD(5, 0, 8), /* only the records of virtual ports are so long */
};

static inline bool lid_record_is_virtual(const uint8_t *value, size_t size)
{
	return size > RECORD_SIZE && field_get(value, RECORD_IS_VIRTUAL);
}
