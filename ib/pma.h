/*
 * pma: the port counters of both dialects, and where each sits in an attribute.
 *
 * The layouts are tables, so that whoever reads, serves or clears counters needs one loop.
 */
#pragma once

#include <stdbool.h>

#include "ib/wire.h"

enum counter {
	/* Data counts 4-byte words on InfiniBand, and 8-byte flits on Omni-Path. */
	COUNTER_XMIT_DATA,
	COUNTER_RCV_DATA,
	COUNTER_XMIT_PACKETS,
	COUNTER_RCV_PACKETS,
	COUNTER_MULTICAST_XMIT_PACKETS,
	COUNTER_MULTICAST_RCV_PACKETS,
	COUNTER_XMIT_WAIT,
	COUNTER_RCV_CONSTRAINT_ERRORS,
	COUNTER_RCV_SWITCH_RELAY_ERRORS,
	COUNTER_XMIT_DISCARDS,
	COUNTER_XMIT_CONSTRAINT_ERRORS,
	COUNTER_RCV_REMOTE_PHYSICAL_ERRORS,
	COUNTER_LOCAL_LINK_INTEGRITY_ERRORS,
	COUNTER_RCV_ERRORS,
	COUNTER_EXCESSIVE_BUFFER_OVERRUNS,
	COUNTER_LINK_ERROR_RECOVERIES,
	COUNTER_LINK_DOWNED,
	/* InfiniBand only. */
	COUNTER_SYMBOL_ERRORS,
	COUNTER_VL15_DROPPED,
	COUNTER_UNICAST_XMIT_PACKETS,
	COUNTER_UNICAST_RCV_PACKETS,
	/* Omni-Path only. */
	COUNTER_CONGESTION_DISCARDS,
	COUNTER_RCV_FECN,
	COUNTER_RCV_BECN,
	COUNTER_XMIT_TIME_CONGESTED,
	COUNTER_XMIT_WASTED_BANDWIDTH,
	COUNTER_XMIT_WAIT_DATA,
	COUNTER_RCV_BUBBLE,
	COUNTER_MARK_FECN,
	COUNTER_FM_CONFIG_ERRORS,
	COUNTER_UNCORRECTABLE_ERRORS,
	COUNTER_COUNT
};

struct counter_field {
	enum counter counter;
	uint32_t field;
	uint32_t select; /* its bit in the mask that clears counters */
};

struct counter_layout {
	const struct counter_field *fields;
	unsigned count;
};

/* In lower case with underscores, as "symbol_errors". */
const char *counter_name(enum counter counter);
bool counter_parse(const char *name, enum counter *counter);

/*
 * `values` is indexed by enum counter. One too large for its field sticks at the field's maximum,
 * and what the layout does not hold is left alone.
 */
void counters_encode(const struct counter_layout *layout, void *data, const uint64_t *values);
