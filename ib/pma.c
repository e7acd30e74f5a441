#include "ib/pma.h"

#include <strings.h>

#include "ib/pma_ib.h"
#include "ib/pma_opa.h"

#define LAYOUT(fields)                                                                             \
	{                                                                                          \
		fields, sizeof(fields) / sizeof((fields)[0])                                       \
	}

static const char *const names[COUNTER_COUNT] = {
	[COUNTER_XMIT_DATA] = "xmit_data",
	[COUNTER_RCV_DATA] = "rcv_data",
	[COUNTER_XMIT_PACKETS] = "xmit_packets",
	[COUNTER_RCV_PACKETS] = "rcv_packets",
	[COUNTER_MULTICAST_XMIT_PACKETS] = "multicast_xmit_packets",
	[COUNTER_MULTICAST_RCV_PACKETS] = "multicast_rcv_packets",
	[COUNTER_XMIT_WAIT] = "xmit_wait",
	[COUNTER_RCV_CONSTRAINT_ERRORS] = "rcv_constraint_errors",
	[COUNTER_RCV_SWITCH_RELAY_ERRORS] = "rcv_switch_relay_errors",
	[COUNTER_XMIT_DISCARDS] = "xmit_discards",
	[COUNTER_XMIT_CONSTRAINT_ERRORS] = "xmit_constraint_errors",
	[COUNTER_RCV_REMOTE_PHYSICAL_ERRORS] = "rcv_remote_physical_errors",
	[COUNTER_LOCAL_LINK_INTEGRITY_ERRORS] = "local_link_integrity_errors",
	[COUNTER_RCV_ERRORS] = "rcv_errors",
	[COUNTER_EXCESSIVE_BUFFER_OVERRUNS] = "excessive_buffer_overruns",
	[COUNTER_LINK_ERROR_RECOVERIES] = "link_error_recoveries",
	[COUNTER_LINK_DOWNED] = "link_downed",
	[COUNTER_SYMBOL_ERRORS] = "symbol_errors",
	[COUNTER_VL15_DROPPED] = "vl15_dropped",
	[COUNTER_UNICAST_XMIT_PACKETS] = "unicast_xmit_packets",
	[COUNTER_UNICAST_RCV_PACKETS] = "unicast_rcv_packets",
	[COUNTER_CONGESTION_DISCARDS] = "congestion_discards",
	[COUNTER_RCV_FECN] = "rcv_fecn",
	[COUNTER_RCV_BECN] = "rcv_becn",
	[COUNTER_XMIT_TIME_CONGESTED] = "xmit_time_congested",
	[COUNTER_XMIT_WASTED_BANDWIDTH] = "xmit_wasted_bandwidth",
	[COUNTER_XMIT_WAIT_DATA] = "xmit_wait_data",
	[COUNTER_RCV_BUBBLE] = "rcv_bubble",
	[COUNTER_MARK_FECN] = "mark_fecn",
	[COUNTER_FM_CONFIG_ERRORS] = "fm_config_errors",
	[COUNTER_UNCORRECTABLE_ERRORS] = "uncorrectable_errors",
};

static const struct counter_field ib_port_counters_fields[] = {
	{ COUNTER_SYMBOL_ERRORS, FIELD(4, 0, 16), 1U << 0 },
	{ COUNTER_LINK_ERROR_RECOVERIES, FIELD(6, 0, 8), 1U << 1 },
	{ COUNTER_LINK_DOWNED, FIELD(7, 0, 8), 1U << 2 },
	{ COUNTER_RCV_ERRORS, FIELD(8, 0, 16), 1U << 3 },
	{ COUNTER_RCV_REMOTE_PHYSICAL_ERRORS, FIELD(10, 0, 16), 1U << 4 },
	{ COUNTER_RCV_SWITCH_RELAY_ERRORS, FIELD(12, 0, 16), 1U << 5 },
	{ COUNTER_XMIT_DISCARDS, FIELD(14, 0, 16), 1U << 6 },
	{ COUNTER_XMIT_CONSTRAINT_ERRORS, FIELD(16, 0, 8), 1U << 7 },
	{ COUNTER_RCV_CONSTRAINT_ERRORS, FIELD(17, 0, 8), 1U << 8 },
	{ COUNTER_LOCAL_LINK_INTEGRITY_ERRORS, FIELD(19, 0, 4), 1U << 9 },
	{ COUNTER_EXCESSIVE_BUFFER_OVERRUNS, FIELD(19, 4, 4), 1U << 10 },
	{ COUNTER_VL15_DROPPED, FIELD(22, 0, 16), 1U << 11 },
	{ COUNTER_XMIT_DATA, FIELD(24, 0, 32), 1U << 12 },
	{ COUNTER_RCV_DATA, FIELD(28, 0, 32), 1U << 13 },
	{ COUNTER_XMIT_PACKETS, FIELD(32, 0, 32), 1U << 14 },
	{ COUNTER_RCV_PACKETS, FIELD(36, 0, 32), 1U << 15 },
	{ COUNTER_XMIT_WAIT, FIELD(40, 0, 32), 1U << 16 },
};
const struct counter_layout ib_port_counters = LAYOUT(ib_port_counters_fields);

static const struct counter_field ib_extended_traffic_fields[] = {
	{ COUNTER_XMIT_DATA, FIELD(8, 0, 64), 1U << 0 },
	{ COUNTER_RCV_DATA, FIELD(16, 0, 64), 1U << 1 },
	{ COUNTER_XMIT_PACKETS, FIELD(24, 0, 64), 1U << 2 },
	{ COUNTER_RCV_PACKETS, FIELD(32, 0, 64), 1U << 3 },
};
const struct counter_layout ib_extended_traffic = LAYOUT(ib_extended_traffic_fields);

static const struct counter_field ib_extended_casts_fields[] = {
	{ COUNTER_UNICAST_XMIT_PACKETS, FIELD(40, 0, 64), 1U << 4 },
	{ COUNTER_UNICAST_RCV_PACKETS, FIELD(48, 0, 64), 1U << 5 },
	{ COUNTER_MULTICAST_XMIT_PACKETS, FIELD(56, 0, 64), 1U << 6 },
	{ COUNTER_MULTICAST_RCV_PACKETS, FIELD(64, 0, 64), 1U << 7 },
};
const struct counter_layout ib_extended_casts = LAYOUT(ib_extended_casts_fields);

static const struct counter_field ib_extended_errors_fields[] = {
	{ COUNTER_SYMBOL_ERRORS, FIELD(72, 0, 64), 1U << 16 },
	{ COUNTER_LINK_ERROR_RECOVERIES, FIELD(80, 0, 64), 1U << 17 },
	{ COUNTER_LINK_DOWNED, FIELD(88, 0, 64), 1U << 18 },
	{ COUNTER_RCV_ERRORS, FIELD(96, 0, 64), 1U << 19 },
	{ COUNTER_RCV_REMOTE_PHYSICAL_ERRORS, FIELD(104, 0, 64), 1U << 20 },
	{ COUNTER_RCV_SWITCH_RELAY_ERRORS, FIELD(112, 0, 64), 1U << 21 },
	{ COUNTER_XMIT_DISCARDS, FIELD(120, 0, 64), 1U << 22 },
	{ COUNTER_XMIT_CONSTRAINT_ERRORS, FIELD(128, 0, 64), 1U << 23 },
	{ COUNTER_RCV_CONSTRAINT_ERRORS, FIELD(136, 0, 64), 1U << 24 },
	{ COUNTER_LOCAL_LINK_INTEGRITY_ERRORS, FIELD(144, 0, 64), 1U << 25 },
	{ COUNTER_EXCESSIVE_BUFFER_OVERRUNS, FIELD(152, 0, 64), 1U << 26 },
	{ COUNTER_VL15_DROPPED, FIELD(160, 0, 64), 1U << 27 },
	{ COUNTER_XMIT_WAIT, FIELD(168, 0, 64), 1U << 28 },
};
const struct counter_layout ib_extended_errors = LAYOUT(ib_extended_errors_fields);

static const struct counter_field opa_traffic_counters_fields[] = {
	{ COUNTER_XMIT_DATA, FIELD(0, 0, 64), 1U << 31 },
	{ COUNTER_RCV_DATA, FIELD(8, 0, 64), 1U << 30 },
	{ COUNTER_XMIT_PACKETS, FIELD(16, 0, 64), 1U << 29 },
	{ COUNTER_RCV_PACKETS, FIELD(24, 0, 64), 1U << 28 },
	{ COUNTER_MULTICAST_XMIT_PACKETS, FIELD(32, 0, 64), 1U << 27 },
	{ COUNTER_MULTICAST_RCV_PACKETS, FIELD(40, 0, 64), 1U << 26 },
	{ COUNTER_XMIT_WAIT, FIELD(48, 0, 64), 1U << 25 },
	{ COUNTER_CONGESTION_DISCARDS, FIELD(56, 0, 64), 1U << 24 },
	{ COUNTER_RCV_FECN, FIELD(64, 0, 64), 1U << 23 },
	{ COUNTER_RCV_BECN, FIELD(72, 0, 64), 1U << 22 },
	{ COUNTER_XMIT_TIME_CONGESTED, FIELD(80, 0, 64), 1U << 21 },
	{ COUNTER_XMIT_WASTED_BANDWIDTH, FIELD(88, 0, 64), 1U << 20 },
	{ COUNTER_XMIT_WAIT_DATA, FIELD(96, 0, 64), 1U << 19 },
	{ COUNTER_RCV_BUBBLE, FIELD(104, 0, 64), 1U << 18 },
	{ COUNTER_MARK_FECN, FIELD(112, 0, 64), 1U << 17 },
};
const struct counter_layout opa_traffic_counters = LAYOUT(opa_traffic_counters_fields);

static const struct counter_field opa_error_counters_fields[] = {
	{ COUNTER_RCV_CONSTRAINT_ERRORS, FIELD(0, 0, 64), 1U << 16 },
	{ COUNTER_RCV_SWITCH_RELAY_ERRORS, FIELD(8, 0, 64), 1U << 15 },
	{ COUNTER_XMIT_DISCARDS, FIELD(16, 0, 64), 1U << 14 },
	{ COUNTER_XMIT_CONSTRAINT_ERRORS, FIELD(24, 0, 64), 1U << 13 },
	{ COUNTER_RCV_REMOTE_PHYSICAL_ERRORS, FIELD(32, 0, 64), 1U << 12 },
	{ COUNTER_LOCAL_LINK_INTEGRITY_ERRORS, FIELD(40, 0, 64), 1U << 11 },
	{ COUNTER_RCV_ERRORS, FIELD(48, 0, 64), 1U << 10 },
	{ COUNTER_EXCESSIVE_BUFFER_OVERRUNS, FIELD(56, 0, 64), 1U << 9 },
	{ COUNTER_FM_CONFIG_ERRORS, FIELD(64, 0, 64), 1U << 8 },
	{ COUNTER_LINK_ERROR_RECOVERIES, FIELD(72, 0, 32), 1U << 7 },
	{ COUNTER_LINK_DOWNED, FIELD(76, 0, 32), 1U << 6 },
	{ COUNTER_UNCORRECTABLE_ERRORS, FIELD(80, 0, 8), 1U << 5 },
};
const struct counter_layout opa_error_counters = LAYOUT(opa_error_counters_fields);

static const struct counter_field opa_vl_counters_fields[] = {
	{ COUNTER_XMIT_DATA, FIELD(0, 0, 64), 1U << 31 },
	{ COUNTER_RCV_DATA, FIELD(8, 0, 64), 1U << 30 },
	{ COUNTER_XMIT_PACKETS, FIELD(16, 0, 64), 1U << 29 },
	{ COUNTER_RCV_PACKETS, FIELD(24, 0, 64), 1U << 28 },
	{ COUNTER_XMIT_WAIT, FIELD(32, 0, 64), 1U << 25 },
	{ COUNTER_CONGESTION_DISCARDS, FIELD(40, 0, 64), 1U << 24 },
	{ COUNTER_RCV_FECN, FIELD(48, 0, 64), 1U << 23 },
	{ COUNTER_RCV_BECN, FIELD(56, 0, 64), 1U << 22 },
	{ COUNTER_XMIT_TIME_CONGESTED, FIELD(64, 0, 64), 1U << 21 },
	{ COUNTER_XMIT_WASTED_BANDWIDTH, FIELD(72, 0, 64), 1U << 20 },
	{ COUNTER_XMIT_WAIT_DATA, FIELD(80, 0, 64), 1U << 19 },
	{ COUNTER_RCV_BUBBLE, FIELD(88, 0, 64), 1U << 18 },
	{ COUNTER_MARK_FECN, FIELD(96, 0, 64), 1U << 17 },
};
const struct counter_layout opa_vl_counters = LAYOUT(opa_vl_counters_fields);

const char *counter_name(enum counter counter)
{
	return names[counter];
}

bool counter_parse(const char *name, enum counter *counter)
{
	for (enum counter each = 0; each < COUNTER_COUNT; each++) {
		if (!strcasecmp(name, names[each])) {
			*counter = each;
			return true;
		}
	}
	return false;
}

void counters_encode(const struct counter_layout *layout, void *data, const uint64_t *values)
{
	for (unsigned i = 0; i < layout->count; i++) {
		uint32_t field = layout->fields[i].field;
		uint64_t value = values[layout->fields[i].counter];

		field_put(data, field, value < field_max(field) ? value : field_max(field));
	}
}
