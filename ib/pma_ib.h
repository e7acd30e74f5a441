/* InfiniBand's performance management attributes. */
#pragma once

#include "ib/pma.h"

enum {
	IB_PMA_VERSION = 1,
	IB_PMA_DATA_OFFSET = 64,
	IB_PMA_PORT_COUNTERS = 0x12,
	IB_PMA_PORT_COUNTERS_EXTENDED = 0x1d,
	IB_PMA_ALL_PORTS = 0xff,
};

/* In ClassPortInfo. */
enum ib_pma_capability {
	IB_PMA_CAP_ALL_PORTS = 0x100,
	IB_PMA_CAP_EXTENDED = 0x200,
	IB_PMA_CAP_EXTENDED_BASIC = 0x400, /* without the unicast and multicast counts */
	IB_PMA_CAP_XMIT_WAIT = 0x1000,
	IB_PMA_CAP2_EXTENDED_ERRORS = 0x2,
};

/* A counter's `select` holds CounterSelect in its low 16 bits, and CounterSelect2 above. */
enum ib_pma_counters {
	IB_PMA_PORT = FIELD(1, 0, 8),
	IB_PMA_SELECT = FIELD(2, 0, 16),
	IB_PMA_SELECT2 = FIELD(18, 0, 8),
	IB_PMA_EXTENDED_SELECT2 = FIELD(4, 0, 32),
};

/* PortCounters. */
extern const struct counter_layout ib_port_counters;
/* PortCountersExtended, in the three parts that capabilities announce. */
extern const struct counter_layout ib_extended_traffic, ib_extended_casts, ib_extended_errors;
