/* mad: the headers that come before an attribute, in both dialects. */
#pragma once

#include <infiniband/umad_types.h>

#include "ib/wire.h"

enum mad_header {
	MAD_BASE_VERSION = FIELD(0, 0, 8),
	MAD_CLASS = FIELD(1, 0, 8),
	MAD_CLASS_VERSION = FIELD(2, 0, 8),
	MAD_METHOD = FIELD(3, 0, 8),
	MAD_RETURNING = FIELD(4, 0, 1), /* directed SMPs */
	MAD_STATUS_CODE = FIELD(4, 1, 15),
	MAD_HOP_POINTER = FIELD(6, 0, 8),
	MAD_HOP_COUNT = FIELD(7, 0, 8),
	MAD_TID = FIELD(8, 0, 64),
	MAD_TID_OWNER = FIELD(8, 0, 32),
	MAD_TID_LOW = FIELD(12, 0, 32),
	MAD_ATTRIBUTE = FIELD(16, 0, 16),
	MAD_MODIFIER = FIELD(20, 0, 32),
};

enum { MAD_HEADER_SIZE = 24, SA_HEADER_SIZE = 32 };

/* What follows it in a packet of the SA, or of the PA, which has its OUI in place of the key. */
enum sa_header {
	RMPP_VERSION = FIELD(0, 0, 8),
	RMPP_TYPE = FIELD(1, 0, 8),
	RMPP_FLAGS = FIELD(2, 5, 3),
	RMPP_STATUS = FIELD(3, 0, 8),
	RMPP_SEGMENT = FIELD(4, 0, 32),
	RMPP_LENGTH_OR_WINDOW = FIELD(8, 0, 32),
	SA_KEY = FIELD(12, 0, 64),
	VENDOR_OUI = FIELD(13, 0, 24),
	SA_RECORD_WORDS = FIELD(20, 0, 16), /* from one record to the next, in 8 bytes */
	SA_MARK = FIELD(22, 0, 16), /* reserved, so other SAs ignore it or send it back */
	SA_COMPONENTS = FIELD(24, 0, 64),
};

enum { RMPP_TYPE_DATA = 1, RMPP_TYPE_ACK, RMPP_FLAG_FIRST = 2, RMPP_FLAG_LAST = 4 };

/* One of those fields, counted from the start of the MAD. */
#define IN_MAD(field) ((field) + FIELD(MAD_HEADER_SIZE, 0, 0))

/* Marks a message for the kernel to send in as many packets as it needs. */
static inline void rmpp_start_transfer(uint8_t *header)
{
	field_put(header, RMPP_VERSION, UMAD_RMPP_VERSION);
	field_put(header, RMPP_TYPE, RMPP_TYPE_DATA);
	field_put(header, RMPP_FLAGS, UMAD_RMPP_FLAG_ACTIVE);
}
