#include "sm/core/readings.h"

#include <glib.h>

#include "ib/base/time.h"
#include "sm/core/json.h"
#include "sm/core/modules.h"

#define BIT(n) (UINT32_C(1) << (n))
#define QUIET_RUN SECONDS(60)

static const uint32_t error_counters =
	BIT(COUNTER_RCV_CONSTRAINT_ERRORS) | BIT(COUNTER_RCV_SWITCH_RELAY_ERRORS) |
	BIT(COUNTER_XMIT_DISCARDS) | BIT(COUNTER_XMIT_CONSTRAINT_ERRORS) |
	BIT(COUNTER_RCV_REMOTE_PHYSICAL_ERRORS) | BIT(COUNTER_LOCAL_LINK_INTEGRITY_ERRORS) |
	BIT(COUNTER_RCV_ERRORS) | BIT(COUNTER_EXCESSIVE_BUFFER_OVERRUNS) |
	BIT(COUNTER_LINK_ERROR_RECOVERIES) | BIT(COUNTER_LINK_DOWNED) | BIT(COUNTER_SYMBOL_ERRORS) |
	BIT(COUNTER_VL15_DROPPED) | BIT(COUNTER_FM_CONFIG_ERRORS) |
	BIT(COUNTER_UNCORRECTABLE_ERRORS);

_Static_assert(COUNTER_COUNT <= 32, "a reading has a 32-bit mask of counters");

const enum counter lane_counters[LANE_COUNTER_COUNT] = {
	COUNTER_XMIT_DATA,
	COUNTER_RCV_DATA,
	COUNTER_XMIT_PACKETS,
	COUNTER_RCV_PACKETS,
	COUNTER_XMIT_WAIT,
	COUNTER_CONGESTION_DISCARDS,
	COUNTER_RCV_FECN,
	COUNTER_RCV_BECN,
	COUNTER_XMIT_TIME_CONGESTED,
	COUNTER_XMIT_WASTED_BANDWIDTH,
	COUNTER_XMIT_WAIT_DATA,
	COUNTER_RCV_BUBBLE,
	COUNTER_MARK_FECN,
	COUNTER_XMIT_DISCARDS,
};

static const char *const finding_names[FINDING_COUNT] = {
	[FINDING_SYMBOL_ERRORS] = "symbol_errors",
	[FINDING_LINK_RECOVERIES] = "link_recoveries",
	[FINDING_LINK_DOWNS] = "link_downs",
	[FINDING_RECEIVE_ERRORS] = "receive_errors",
	[FINDING_TRANSMIT_DISCARDS] = "transmit_discards",
	[FINDING_INTEGRITY_ERRORS] = "integrity_errors",
	[FINDING_BUFFER_OVERRUNS] = "buffer_overruns",
	[FINDING_CONSTRAINT_ERRORS] = "constraint_errors",
	[FINDING_CONGESTION] = "congestion",
	[FINDING_NARROW_LINK] = "narrow_link",
	[FINDING_SLOW_LINK] = "slow_link",
	[FINDING_SILENT] = "silent",
	[FINDING_LINK_QUALITY] = "link_quality",
};

static const char *const health_names[] = {
	[HEALTH_UNKNOWN] = "unknown", [HEALTH_GOOD] = "good", [HEALTH_CONGESTED] = "congested",
	[HEALTH_SILENT] = "silent",   [HEALTH_BAD] = "bad",
};

static void destroy(void *object)
{
	struct readings *readings = object;

	shared_release(readings->fabric);
	shared_release(readings->modules);
	g_free(readings->ports);
	g_free(readings->lanes);
	g_free(readings);
}

struct readings *readings_new(const struct fabric *fabric)
{
	struct readings *readings = g_new0(struct readings, 1);

	shared_init(readings, destroy);
	readings->fabric = shared_hold(fabric);
	readings->ports = g_new0(struct port_reading, fabric->port_count);
	return readings;
}

void readings_make_lanes(struct readings *readings, unsigned lane_count)
{
	readings->lane_count = lane_count;
	readings->lanes = g_new0(uint64_t, (size_t)readings->fabric->port_count * lane_count *
						   LANE_COUNTER_COUNT);
}

struct readings *readings_copy(const struct readings *readings)
{
	struct readings *copy = readings_new(readings->fabric);

	copy->number = readings->number;
	copy->time = readings->time;
	copy->clock = readings->clock;
	copy->duration = readings->duration;
	copy->interval = readings->interval;
	memcpy(copy->ports, readings->ports, readings->fabric->port_count * sizeof(*copy->ports));
	copy->modules = shared_hold(readings->modules);
	copy->lane_count = readings->lane_count;
	copy->lanes = g_memdup2(readings->lanes, sizeof(uint64_t) * readings->fabric->port_count *
							 readings->lane_count * LANE_COUNTER_COUNT);
	return copy;
}

const struct port_reading *readings_find(const struct readings *readings,
					 const struct fabric *fabric, port_id port)
{
	unsigned number = fabric->ports[port].number;
	const struct port_reading *reading;
	node_id node;

	if (!readings)
		return NULL;
	node = fabric_find_node(readings->fabric, node_of(fabric, port)->guid);
	if (node == NO_NODE || number > readings->fabric->nodes[node].port_count)
		return NULL;
	reading = &readings->ports[port_id_of(readings->fabric, node, number)];
	return reading->polled || reading->counters ? reading : NULL;
}

static bool has_erred(const struct port_reading *before, const struct port_reading *after,
		      uint32_t counters)
{
	for (; counters; counters &= counters - 1)
		if (reading_rise(before, after, __builtin_ctz(counters)))
			return true;
	return false;
}

void readings_follow(const struct readings *before, struct readings *after, uint32_t routine_errors)
{
	uint32_t errors = error_counters & ~routine_errors;

	for (port_id port = 0; before && port < after->fabric->port_count; port++) {
		struct port_reading *reading = &after->ports[port];
		const struct port_reading *earlier =
			reading->counters ? readings_find(before, after->fabric, port) : NULL;

		if (!earlier)
			continue;
		reading->erring_since = earlier->erring_since;
		reading->erred_at = earlier->erred_at;
		if (has_erred(earlier, reading, errors)) {
			/* Or else the clock has been set back. */
			if (earlier->erred_at + QUIET_RUN < before->time ||
			    earlier->erring_since > before->time)
				reading->erring_since = before->time;
			reading->erred_at = after->time;
		}
		if (!reading->misses || reading->lanes || !earlier->lanes ||
		    before->lane_count != after->lane_count)
			continue;
		reading->lanes = earlier->lanes;
		memcpy(readings_lane(after, port, 0),
		       readings_lane(before, earlier - before->ports, 0),
		       sizeof(uint64_t) * after->lane_count * LANE_COUNTER_COUNT);
	}
}

struct name readings_serial_in_words(const struct readings *readings, port_id port)
{
	const char *serial = modules_serial(readings->modules, readings->fabric, port);
	struct name words = { "" };

	if (*serial)
		g_snprintf(words.text, sizeof(words.text), ". Its serial number is %s", serial);
	return words;
}

void readings_lane_rises(const struct readings *before, const struct readings *after, port_id port,
			 unsigned lane, uint64_t *rises)
{
	const struct port_reading *earlier = readings_find(before, after->fabric, port);

	memset(rises, 0, LANE_COUNTER_COUNT * sizeof(*rises));
	if (!earlier || !((earlier->lanes & after->ports[port].lanes) >> lane & 1))
		return;
	const uint64_t *old = readings_lane(before, earlier - before->ports, lane);
	const uint64_t *new = readings_lane(after, port, lane);

	/* One that fell was cleared, so all that it shows is new. */
	for (unsigned i = 0; i < LANE_COUNTER_COUNT; i++)
		rises[i] = new[i] < old[i] ? new[i] : new[i] - old[i];
}

void reading_set_rates(struct port_reading *reading, double sent, double received, double waited,
		       double capacity)
{
	/* No link carries more, whatever its counter says. */
	double most = capacity > 0 ? capacity : 1e12;

	reading->xmit_rate = MIN(sent, most);
	reading->rcv_rate = MIN(received, most);
	reading->load = capacity > 0 ? MIN(sent / capacity, 1) : 0;
	reading->congestion = capacity > 0 ? MIN(waited / capacity, 1) : 0;
}

bool counter_is_error(enum counter counter)
{
	return error_counters & BIT(counter);
}

json_t *findings_json(unsigned findings)
{
	json_t *names = json_array();

	for (enum finding finding = 0; finding < FINDING_COUNT; finding++)
		if (findings & BIT(finding))
			json_array_append_new(names, json_string(finding_names[finding]));
	return names;
}

json_t *errors_json(const uint64_t *counts)
{
	json_t *errors = json_object();

	for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
		if (counter_is_error(counter) && counts[counter])
			json_object_set_new(errors, counter_name(counter),
					    json_count(counts[counter]));
	return errors;
}

json_t *reading_json(const struct port_reading *reading)
{
	if (!reading)
		return json_null();
	return json_pack("{ss so so sf sf sI sI sI so}", "health", health_names[reading->health],
			 "findings", findings_json(reading->findings & ~reading->acknowledged),
			 "acknowledged", findings_json(reading->findings & reading->acknowledged),
			 "load", (double)reading->load, "congestion", (double)reading->congestion,
			 "xmit_bytes_per_second", (json_int_t)reading->xmit_rate,
			 "rcv_bytes_per_second", (json_int_t)reading->rcv_rate, "recent_errors",
			 (json_int_t)reading->recent_errors, "errors",
			 errors_json(reading->totals));
}

const char *finding_name(enum finding finding)
{
	return finding_names[finding];
}

const char *health_name(enum health health)
{
	return health_names[health];
}

bool finding_parse(const char *name, enum finding *finding)
{
	for (*finding = 0; *finding < FINDING_COUNT; ++*finding)
		if (!strcmp(name, finding_names[*finding]))
			return true;
	return false;
}
