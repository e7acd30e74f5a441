/*
 * Omni-Path's performance management attributes. A reply repeats its request, and the modifier's
 * top byte counts the ports. Blocks for each VL follow a port's, in the order of the mask's bits.
 */
#pragma once

#include "ib/pma.h"

enum {
	OPA_PMA_DATA_OFFSET = 24,
	OPA_PMA_PORT_STATUS = 0x40,
	OPA_PMA_CLEAR_PORT_STATUS = 0x41,
	OPA_PMA_DATA_COUNTERS = 0x42,
	OPA_PMA_ERROR_COUNTERS = 0x43,
	OPA_PMA_ERROR_INFO = 0x44,

	OPA_PMA_STATUS_TOO_LARGE = 0x100, /* the reply would not fit one MAD */
	OPA_PMA_STATUS_BAD_COUNT = 0x200, /* the modifier and the port mask disagree */
	OPA_LINK_QUALITY_BEST = 5,
};

enum opa_port_status {
	OPA_STATUS_PORT = FIELD(0, 0, 8),
	OPA_STATUS_VL_MASK = FIELD(4, 0, 32),
	OPA_STATUS_LINK_QUALITY = FIELD(209, 5, 3),
	OPA_STATUS_TRAFFIC_OFFSET = 8,
	OPA_STATUS_ERRORS_OFFSET = 128,
	OPA_STATUS_SIZE = 216,
	OPA_STATUS_VL_SIZE = 112, /* opa_vl_counters, then XmitDiscards */
};

/* The other four start with a mask of 256 ports. From OPA_PMA_REQUEST_SIZE, a record for each. */
enum opa_pma_request {
	OPA_PMA_VL_MASK = FIELD(32, 0, 32),
	OPA_PMA_SELECT = FIELD(32, 0, 32), /* what ClearPortStatus and ErrorInfo clear */
	OPA_PMA_REQUEST_SIZE = 40,
};

#define OPA_PMA_PORT_BIT(port) FIELD(31 - (port) / 8, 7 - (port) % 8, 1)

enum opa_pma_record {
	OPA_RECORD_PORT = FIELD(0, 0, 8),
	OPA_RECORD_COUNTERS_OFFSET = 8,
	OPA_DATA_LINK_QUALITY = FIELD(7, 5, 3),
	OPA_DATA_ERROR_SUM = FIELD(128, 0, 64),
	OPA_DATA_RECORD_SIZE = 136,
	OPA_DATA_VL_SIZE = 104,
	OPA_ERROR_RECORD_SIZE = 96,
	OPA_ERROR_VL_SIZE = 8,
	OPA_ERROR_INFO_RECORD_SIZE = 72,
};

/* Their fields count from the offsets above. */
extern const struct counter_layout opa_traffic_counters, opa_error_counters, opa_vl_counters;
