/* One port's counters. A client's clear only moves a mark: no device and no total changes. */
#include "sm/pm/pa/query.h"

#define WIDE(counter, byte, bit)                                                                   \
	{                                                                                          \
		COUNTER_##counter, FIELD(byte, 0, 64), 1U << (bit)                                 \
	}

static const struct counter_field port_fields[] = {
	WIDE(XMIT_DATA, 40, 31),
	WIDE(RCV_DATA, 48, 30),
	WIDE(XMIT_PACKETS, 56, 29),
	WIDE(RCV_PACKETS, 64, 28),
	WIDE(MULTICAST_XMIT_PACKETS, 72, 27),
	WIDE(MULTICAST_RCV_PACKETS, 80, 26),
	WIDE(LOCAL_LINK_INTEGRITY_ERRORS, 88, 11),
	WIDE(FM_CONFIG_ERRORS, 96, 8),
	WIDE(RCV_ERRORS, 104, 10),
	WIDE(EXCESSIVE_BUFFER_OVERRUNS, 112, 9),
	WIDE(RCV_CONSTRAINT_ERRORS, 120, 16),
	WIDE(RCV_SWITCH_RELAY_ERRORS, 128, 15),
	WIDE(XMIT_DISCARDS, 136, 14),
	WIDE(XMIT_CONSTRAINT_ERRORS, 144, 13),
	WIDE(RCV_REMOTE_PHYSICAL_ERRORS, 152, 12),
	WIDE(CONGESTION_DISCARDS, 160, 24),
	WIDE(XMIT_WAIT, 168, 25),
	WIDE(RCV_FECN, 176, 23),
	WIDE(RCV_BECN, 184, 22),
	WIDE(XMIT_TIME_CONGESTED, 192, 21),
	WIDE(XMIT_WASTED_BANDWIDTH, 200, 20),
	WIDE(XMIT_WAIT_DATA, 208, 19),
	WIDE(RCV_BUBBLE, 216, 18),
	WIDE(MARK_FECN, 224, 17),
	{ COUNTER_LINK_ERROR_RECOVERIES, FIELD(232, 0, 32), 1U << 7 },
	{ COUNTER_LINK_DOWNED, FIELD(236, 0, 32), 1U << 6 },
	{ COUNTER_UNCORRECTABLE_ERRORS, FIELD(240, 0, 8), 1U << 5 },
};

static const struct counter_field vf_fields[] = {
	WIDE(XMIT_DATA, 112, 31),
	WIDE(RCV_DATA, 120, 30),
	WIDE(XMIT_PACKETS, 128, 29),
	WIDE(RCV_PACKETS, 136, 28),
	WIDE(XMIT_DISCARDS, 144, 27),
	WIDE(CONGESTION_DISCARDS, 152, 26),
	WIDE(XMIT_WAIT, 160, 25),
	WIDE(RCV_FECN, 168, 24),
	WIDE(RCV_BECN, 176, 23),
	WIDE(XMIT_TIME_CONGESTED, 184, 22),
	WIDE(XMIT_WASTED_BANDWIDTH, 192, 21),
	WIDE(XMIT_WAIT_DATA, 200, 20),
	WIDE(RCV_BUBBLE, 208, 19),
	WIDE(MARK_FECN, 216, 18),
};

/* By whether the request is about a virtual fabric. */
static const struct counter_layout layouts[] = { { port_fields, G_N_ELEMENTS(port_fields) },
						 { vf_fields, G_N_ELEMENTS(vf_fields) } };

struct node_marks {
	uint64_t guid; /* first, as the key of the table */
	unsigned port_count;
	uint64_t totals[]; /* for each port, by counter or else by lane and its counters */
};

/* NULL if there are none, and they are not to be made. */
static uint64_t *marks_of(const struct pa_query *query, port_id port, bool of_lanes, bool make)
{
	const struct node *node = node_of(query->fabric, port);
	GHashTable **table = of_lanes ? &query->state->lane_marks : &query->state->marks;
	size_t width = of_lanes ? LANE_ROOM * LANE_COUNTER_COUNT : COUNTER_COUNT;
	struct node_marks *marks;

	if (!*table)
		*table = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	marks = g_hash_table_lookup(*table, &node->guid);
	if (!marks || marks->port_count != node->port_count) {
		if (!make)
			return NULL;
		marks = g_malloc0(sizeof(*marks) +
				  (node->port_count + 1) * width * sizeof(uint64_t));
		marks->guid = node->guid;
		marks->port_count = node->port_count;
		g_hash_table_add(*table, marks);
	}
	return marks->totals + query->fabric->ports[port].number * width;
}

/* 0 where the whole port's counters must do. */
static unsigned lanes_meant(const struct pa_query *query, port_id port)
{
	return query->virtual_fabric ? pa_lanes(query, port) : 0;
}

/* The image may be older than the snapshot, so the snapshot's index of LIDs is only a first try. */
static port_id owner_of(const struct pa_query *query, lid_t lid)
{
	const struct fabric *fabric = query->fabric;
	port_id port = snapshot_port_by_lid(query->snapshot, lid);

	if (port < fabric->port_count && fabric->ports[port].lid == lid &&
	    port_is_addressable(fabric, port))
		return port;
	for (port = 0; lid && port < fabric->port_count; port++)
		if (fabric->ports[port].lid == lid && port_is_addressable(fabric, port))
			return port;
	return NO_PORT;
}

static port_id requested_port(const struct pa_query *query)
{
	port_id port = owner_of(query, field_get(query->request, PA_COUNTERS_LID));
	unsigned number = field_get(query->request, PA_COUNTERS_PORT);

	if (port == NO_PORT)
		return NO_PORT;
	if (node_is_switch(node_of(query->fabric, port)))
		port = number <= node_of(query->fabric, port)->port_count ? port + number : NO_PORT;
	else if (number != query->fabric->ports[port].number)
		port = NO_PORT;
	if (port == NO_PORT || !query->image->readings->ports[port].polled)
		return NO_PORT;
	return !query->virtual_fabric || pa_group_holds(query, port) ? port : NO_PORT;
}

/* A lane shows what the device does, so it falls below its mark when that is reset. */
static void add_lane(const uint64_t *shown, const uint64_t *marks, uint64_t *values)
{
	for (unsigned i = 0; i < LANE_COUNTER_COUNT; i++)
		values[lane_counters[i]] +=
			shown[i] - (marks && marks[i] <= shown[i] ? marks[i] : 0);
}

/* `values` start as zeros. */
static void work_out(const struct pa_query *query, port_id port, uint32_t flags, uint64_t *values)
{
	const struct readings *readings = query->image->readings;
	unsigned lanes = lanes_meant(query, port);
	const uint64_t *marks = flags & PA_FLAG_USER ? marks_of(query, port, lanes, false) : NULL;

	if (flags & PA_FLAG_DELTA) {
		pa_rises(query, port, lanes, values);
		return;
	}
	for (enum counter counter = 0; !lanes && counter < COUNTER_COUNT; counter++) {
		uint64_t total = readings->ports[port].totals[counter];

		values[counter] = total - (marks ? MIN(marks[counter], total) : 0);
	}
	for (size_t lane = 0; lane < LANE_ROOM; lane++)
		if (lanes >> lane & 1)
			add_lane(readings_lane(readings, port, lane),
				 marks ? marks + lane * LANE_COUNTER_COUNT : NULL, values);
}

uint16_t pa_port_counters(struct pa_query *query)
{
	uint32_t flags =
		field_get(query->request, PA_COUNTERS_FLAGS) & (PA_FLAG_DELTA | PA_FLAG_USER);
	port_id port = requested_port(query);
	const struct port_reading *reading;
	uint64_t values[COUNTER_COUNT] = { 0 };
	uint8_t *record;

	if (flags == (PA_FLAG_DELTA | PA_FLAG_USER))
		return PA_BAD_PARAMETER;
	if (port == NO_PORT)
		return PA_NO_PORT;
	reading = &query->image->readings->ports[port];
	/* The running counters of a silent port are still true, only old. */
	if (reading->misses && (!(flags & PA_FLAG_USER) || !reading->counters))
		return PA_BAD_DATA;
	work_out(query, port, flags, values);
	record = pa_add_record(query);
	counters_encode(&layouts[query->virtual_fabric], record, values);
	field_put(record, PA_COUNTERS_LID, pa_lid_of(query->fabric, port));
	field_put(record, PA_COUNTERS_PORT, query->fabric->ports[port].number);
	image_write_id(query->image, record + (query->image_id - query->request));
	if (query->virtual_fabric) {
		if (!pa_lanes(query, port) || pa_shares_lanes(query, port))
			flags |= PA_FLAG_SHARED_VL;
		pa_write_name(record + PA_VF_COUNTERS_NAME_AT, query->group.name);
	} else {
		field_put(record, PA_COUNTERS_LINK_QUALITY, reading->link_quality);
		field_put(record, PA_COUNTERS_LANES_DOWN,
			  pa_lanes_down(&query->fabric->ports[port]));
	}
	field_put(record, PA_COUNTERS_FLAGS, flags | (reading->cleared ? PA_FLAG_CLEARED : 0));
	return 0;
}

static void move_marks(struct pa_query *query, port_id port, uint32_t select)
{
	const struct counter_layout *layout = &layouts[query->virtual_fabric];
	const struct readings *readings = query->image->readings;
	unsigned lanes = lanes_meant(query, port);
	uint64_t *marks = marks_of(query, port, lanes, true);
	uint32_t chosen = 0;

	for (unsigned i = 0; i < layout->count; i++)
		if (layout->fields[i].select & select)
			chosen |= 1U << layout->fields[i].counter;
	for (enum counter counter = 0; !lanes && counter < COUNTER_COUNT; counter++)
		if (chosen >> counter & 1)
			marks[counter] = readings->ports[port].totals[counter];
	for (unsigned i = 0; i < LANE_ROOM * LANE_COUNTER_COUNT; i++)
		if (lanes >> i / LANE_COUNTER_COUNT &
		    chosen >> lane_counters[i % LANE_COUNTER_COUNT] & 1)
			marks[i] = readings_lane(readings, port, 0)[i];
}

uint16_t pa_clear_port(struct pa_query *query)
{
	uint32_t select = field_get(query->request,
				    query->virtual_fabric ? PA_CLEAR_VF_SELECT : PA_CLEAR_SELECT);
	port_id port = requested_port(query);

	if (port == NO_PORT)
		return PA_NO_PORT;
	move_marks(query, port, select);
	memcpy(pa_add_record(query), query->request, query->record_size);
	return 0;
}

uint16_t pa_clear_all(struct pa_query *query)
{
	for (port_id port = 0; port < query->fabric->port_count; port++)
		if (query->image->readings->ports[port].counters)
			move_marks(query, port, field_get(query->request, PA_CLEAR_ALL_SELECT));
	memcpy(pa_add_record(query), query->request, query->record_size);
	return 0;
}
