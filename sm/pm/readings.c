#include "sm/pm/readings.h"

#include <glib.h>

#include "sm/core/json.h"

#define BIT(n) (UINT32_C(1) << (n))

static const uint32_t error_counters =
	BIT(COUNTER_RCV_CONSTRAINT_ERRORS) | BIT(COUNTER_RCV_SWITCH_RELAY_ERRORS) |
	BIT(COUNTER_XMIT_DISCARDS) | BIT(COUNTER_XMIT_CONSTRAINT_ERRORS) |
	BIT(COUNTER_RCV_REMOTE_PHYSICAL_ERRORS) | BIT(COUNTER_LOCAL_LINK_INTEGRITY_ERRORS) |
	BIT(COUNTER_RCV_ERRORS) | BIT(COUNTER_EXCESSIVE_BUFFER_OVERRUNS) |
	BIT(COUNTER_LINK_ERROR_RECOVERIES) | BIT(COUNTER_LINK_DOWNED) | BIT(COUNTER_SYMBOL_ERRORS) |
	BIT(COUNTER_VL15_DROPPED) | BIT(COUNTER_FM_CONFIG_ERRORS) |
	BIT(COUNTER_UNCORRECTABLE_ERRORS);

_Static_assert(COUNTER_COUNT <= 32, "a reading has a 32-bit mask of counters");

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
	g_free(readings->ports);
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

struct readings *readings_copy(const struct readings *readings)
{
	struct readings *copy = readings_new(readings->fabric);

	copy->number = readings->number;
	copy->time = readings->time;
	copy->clock = readings->clock;
	copy->duration = readings->duration;
	copy->interval = readings->interval;
	memcpy(copy->ports, readings->ports, readings->fabric->port_count * sizeof(*copy->ports));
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

json_t *reading_json(const struct port_reading *reading)
{
	json_t *errors;

	if (!reading)
		return json_null();
	errors = json_object();
	for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
		if (counter_is_error(counter) && reading->totals[counter])
			json_object_set_new(errors, counter_name(counter),
					    json_count(reading->totals[counter]));
	return json_pack("{ss so so sf sf sI sI sI so}", "health", health_names[reading->health],
			 "findings", findings_json(reading->findings & ~reading->acknowledged),
			 "acknowledged", findings_json(reading->findings & reading->acknowledged),
			 "load", (double)reading->load, "congestion", (double)reading->congestion,
			 "xmit_bytes_per_second", (json_int_t)reading->xmit_rate,
			 "rcv_bytes_per_second", (json_int_t)reading->rcv_rate, "recent_errors",
			 (json_int_t)reading->recent_errors, "errors", errors);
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
