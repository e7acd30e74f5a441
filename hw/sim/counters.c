/* Port counters, and the performance management agent that serves them in both formats. */
#include "hw/sim/counters.h"

#include <infiniband/umad_types.h>

#include "ib/attr_opa.h"
#include "ib/pma_ib.h"
#include "ib/pma_opa.h"

enum { RESPONSE_TIME = 18, OPA_PMA_ROOM = OPA_MAD_SIZE - OPA_PMA_DATA_OFFSET };

enum { DATA_VLS = 8, VL_COUNTERS = COUNTER_RCV_PACKETS + 1, HFI_VL_MASK = 0x80ff };

enum class_port_info {
	CLASS_VERSIONS = FIELD(0, 0, 16),
	CLASS_CAPABILITIES = FIELD(2, 0, 16),
	CLASS_CAPABILITIES2 = FIELD(4, 0, 27),
	CLASS_RESPONSE_TIME = FIELD(7, 3, 5),
};

/* Each counter is its value, plus what its rate has added since `since`. */
struct sim_counters {
	uint64_t since;
	uint64_t values[COUNTER_COUNT], rates[COUNTER_COUNT];
	uint64_t on_vl[DATA_VLS][VL_COUNTERS]; /* VL0 has whatever the others do not */
};

struct pma_request {
	struct sim *sim;
	port_id port;
	bool set;
	uint16_t attribute;
	unsigned port_count; /* Omni-Path */
	uint8_t *data;
	size_t length; /* of the reply's data, on Omni-Path */
};

static void read_counters(const struct sim *sim, port_id port, uint64_t *values)
{
	const struct sim_counters *counters = sim->ports[port].counters;

	for (enum counter i = 0; i < COUNTER_COUNT; i++)
		values[i] = !counters ?
				    0 :
				    counters->values[i] +
					    (uint64_t)((unsigned __int128)counters->rates[i] *
						       (sim->now - counters->since) / SECONDS(1));
}

static struct sim_counters *counters_of(struct sim *sim, port_id port)
{
	if (!sim->ports[port].counters)
		sim->ports[port].counters = g_new0(struct sim_counters, 1);
	return sim->ports[port].counters;
}

static struct sim_counters *settle(struct sim *sim, port_id port)
{
	struct sim_counters *counters = counters_of(sim, port);

	read_counters(sim, port, counters->values);
	counters->since = sim->now;
	return counters;
}

void sim_count(struct sim *sim, port_id port, enum counter counter, uint64_t amount)
{
	counters_of(sim, port)->values[counter] += amount;
}

void sim_count_on_vl(struct sim *sim, port_id port, unsigned vl, enum counter counter,
		     uint64_t amount)
{
	sim_count(sim, port, counter, amount);
	if (vl < DATA_VLS)
		sim->ports[port].counters->on_vl[vl][counter] += amount;
}

static void restart(struct sim *sim, port_id port, enum counter counter, uint64_t value)
{
	struct sim_counters *counters = settle(sim, port);

	counters->values[counter] = value;
	for (unsigned vl = 0; counter < (unsigned)VL_COUNTERS && vl < DATA_VLS; vl++)
		counters->on_vl[vl][counter] = 0;
}

void sim_set_counter(struct sim *sim, port_id port, enum counter counter, uint64_t value)
{
	SIM_LOCKED(sim);
	restart(sim, port, counter, value);
}

void sim_set_counter_rate(struct sim *sim, port_id port, enum counter counter, uint64_t rate)
{
	SIM_LOCKED(sim);
	settle(sim, port)->rates[counter] = rate;
}

uint64_t sim_counter(struct sim *sim, port_id port, enum counter counter)
{
	uint64_t values[COUNTER_COUNT];

	SIM_LOCKED(sim);
	read_counters(sim, port, values);
	return values[counter];
}

static void clear(struct sim *sim, port_id port, const struct counter_layout *layout, uint32_t mask)
{
	for (unsigned i = 0; i < layout->count && sim->ports[port].counters; i++)
		if (layout->fields[i].select & mask)
			restart(sim, port, layout->fields[i].counter, 0);
}

/* An adapter answers only for the port that was asked. */
static port_id selected_port(const struct pma_request *request, unsigned number)
{
	const struct node *node = node_of(request->sim->fabric, request->port);

	if (!node_is_switch(node))
		return !number || node->first_port + number == request->port ? request->port :
									       NO_PORT;
	return number <= node->port_count ? node->first_port + number : NO_PORT;
}

/* The narrow and the wide counters are the same ones, as on some hardware. */
static uint16_t ib_counters(struct pma_request *request, uint32_t select2,
			    const struct counter_layout *const *layouts)
{
	struct sim *sim = request->sim;
	const struct node *node = node_of(sim->fabric, request->port);
	unsigned number = field_get(request->data, IB_PMA_PORT);
	bool all = number == IB_PMA_ALL_PORTS && node_is_switch(node);
	port_id first = all ? node->first_port : selected_port(request, number);
	uint32_t mask = field_get(request->data, IB_PMA_SELECT) | field_get(request->data, select2)
									  << 16;
	uint64_t sums[COUNTER_COUNT] = { 0 }, values[COUNTER_COUNT];

	if (first == NO_PORT)
		return UMAD_STATUS_INVALID_ATTR_VALUE;
	for (port_id port = first; port <= first + all * node->port_count; port++) {
		for (unsigned i = 0; request->set && layouts[i]; i++)
			clear(sim, port, layouts[i], mask);
		read_counters(sim, port, values);
		for (enum counter i = 0; i < COUNTER_COUNT; i++)
			sums[i] += values[i];
	}
	for (; *layouts; layouts++)
		counters_encode(*layouts, request->data, sums);
	return 0;
}

static uint16_t class_port_info(struct pma_request *request, unsigned version, unsigned mask,
				unsigned mask2)
{
	if (request->set)
		return UMAD_STATUS_ATTR_NOT_SUPPORTED;
	memset(request->data, 0, OPA_CLASS_PORT_INFO_SIZE);
	field_put(request->data, CLASS_VERSIONS, version << 8 | version);
	field_put(request->data, CLASS_CAPABILITIES, mask);
	field_put(request->data, CLASS_CAPABILITIES2, mask2);
	field_put(request->data, CLASS_RESPONSE_TIME, RESPONSE_TIME);
	request->length = OPA_CLASS_PORT_INFO_SIZE;
	return 0;
}

static uint16_t serve_infiniband(struct pma_request *request)
{
	static const struct counter_layout *const narrow[] = { &ib_port_counters, NULL };
	static const struct counter_layout *const wide[] = { &ib_extended_traffic,
							     &ib_extended_casts,
							     &ib_extended_errors, NULL };
	bool is_switch = on_switch(request->sim, request->port);
	/* Devices from before HDR have only the narrow error counters. */
	enum link_speed speed = live_port(request->sim, request->port)->rate_cap.speed;
	bool wide_errors = speed >= SPEED_HDR && speed <= SPEED_XDR;
	static const struct counter_layout *const older[] = { &ib_extended_traffic,
							      &ib_extended_casts, NULL };

	switch (request->attribute) {
	case UMAD_ATTR_CLASS_PORT_INFO:
		return class_port_info(request, IB_PMA_VERSION,
				       IB_PMA_CAP_EXTENDED | IB_PMA_CAP_XMIT_WAIT |
					       (is_switch ? IB_PMA_CAP_ALL_PORTS : 0),
				       wide_errors ? IB_PMA_CAP2_EXTENDED_ERRORS : 0);
	case IB_PMA_PORT_COUNTERS:
		return ib_counters(request, IB_PMA_SELECT2, narrow);
	case IB_PMA_PORT_COUNTERS_EXTENDED:
		return ib_counters(request, IB_PMA_EXTENDED_SELECT2, wide_errors ? wide : older);
	default:
		return UMAD_STATUS_ATTR_NOT_SUPPORTED;
	}
}

static unsigned link_quality(const struct sim *sim, port_id port)
{
	return live_port(sim, port)->state == PORT_DOWN ? 0 : OPA_LINK_QUALITY_BEST;
}

/* A block of `size` bytes for each VL of the mask, in its order. */
static void write_vl_blocks(const struct sim *sim, port_id port, uint32_t mask, uint8_t *block,
			    size_t size)
{
	const struct sim_counters *counters = sim->ports[port].counters;
	uint64_t values[DATA_VLS][COUNTER_COUNT] = { 0 };

	read_counters(sim, port, values[0]);
	for (unsigned vl = 1; counters && vl < DATA_VLS; vl++)
		for (unsigned i = 0; i < VL_COUNTERS; i++)
			values[0][i] -= values[vl][i] = counters->on_vl[vl][i];
	for (unsigned vl = 0; vl < DATA_VLS; vl++) {
		if (!(mask >> vl & 1))
			continue;
		counters_encode(&opa_vl_counters, block, values[vl]);
		if (size > OPA_DATA_VL_SIZE)
			field_put(block + OPA_DATA_VL_SIZE, FIELD(0, 0, 64),
				  values[vl][COUNTER_XMIT_DISCARDS]);
		block += size;
	}
}

static uint16_t opa_port_status(struct pma_request *request)
{
	port_id port = selected_port(request, field_get(request->data, OPA_STATUS_PORT));
	uint32_t lanes = field_get(request->data, OPA_STATUS_VL_MASK);
	uint64_t values[COUNTER_COUNT];

	if (port == NO_PORT || request->port_count != 1 ||
	    (lanes & ~HFI_VL_MASK && !on_switch(request->sim, port)))
		return UMAD_STATUS_INVALID_ATTR_VALUE;
	request->length = OPA_STATUS_SIZE + __builtin_popcount(lanes) * OPA_STATUS_VL_SIZE;
	if (request->length > OPA_PMA_ROOM)
		return OPA_PMA_STATUS_TOO_LARGE;
	memset(request->data + OPA_STATUS_TRAFFIC_OFFSET, 0,
	       request->length - OPA_STATUS_TRAFFIC_OFFSET);
	read_counters(request->sim, port, values);
	counters_encode(&opa_traffic_counters, request->data + OPA_STATUS_TRAFFIC_OFFSET, values);
	counters_encode(&opa_error_counters, request->data + OPA_STATUS_ERRORS_OFFSET, values);
	field_put(request->data, OPA_STATUS_LINK_QUALITY, link_quality(request->sim, port));
	write_vl_blocks(request->sim, port, lanes, request->data + OPA_STATUS_SIZE,
			OPA_STATUS_VL_SIZE);
	return 0;
}

static void data_record(const struct pma_request *request, port_id port, uint8_t *record)
{
	uint64_t values[COUNTER_COUNT], errors = 0;

	read_counters(request->sim, port, values);
	for (unsigned i = 0; i < opa_error_counters.count; i++)
		errors += values[opa_error_counters.fields[i].counter];
	counters_encode(&opa_traffic_counters, record + OPA_RECORD_COUNTERS_OFFSET, values);
	field_put(record, OPA_DATA_LINK_QUALITY, link_quality(request->sim, port));
	field_put(record, OPA_DATA_ERROR_SUM, errors);
	write_vl_blocks(request->sim, port, field_get(request->data, OPA_PMA_VL_MASK),
			record + OPA_DATA_RECORD_SIZE, OPA_DATA_VL_SIZE);
}

static void error_record(const struct pma_request *request, port_id port, uint8_t *record)
{
	uint64_t values[COUNTER_COUNT];

	read_counters(request->sim, port, values);
	counters_encode(&opa_error_counters, record + OPA_RECORD_COUNTERS_OFFSET, values);
	if (field_get(request->data, OPA_PMA_VL_MASK) & 1)
		field_put(record + OPA_ERROR_RECORD_SIZE, FIELD(0, 0, 64),
			  values[COUNTER_XMIT_DISCARDS]);
}

static void clear_record(const struct pma_request *request, port_id port,
			 uint8_t *record G_GNUC_UNUSED)
{
	uint32_t mask = field_get(request->data, OPA_PMA_SELECT);

	clear(request->sim, port, &opa_traffic_counters, mask);
	clear(request->sim, port, &opa_error_counters, mask);
}

/* The attributes that name their ports by a mask. */
static const struct masked_attribute {
	uint16_t id;
	bool get, set;
	unsigned record_size, vl_size;
	void (*serve)(const struct pma_request *request, port_id port, uint8_t *record);
} masked_attributes[] = {
	{ OPA_PMA_CLEAR_PORT_STATUS, false, true, 0, 0, clear_record },
	{ OPA_PMA_DATA_COUNTERS, true, false, OPA_DATA_RECORD_SIZE, OPA_DATA_VL_SIZE, data_record },
	{ OPA_PMA_ERROR_COUNTERS, true, false, OPA_ERROR_RECORD_SIZE, OPA_ERROR_VL_SIZE,
	  error_record },
	{ OPA_PMA_ERROR_INFO, true, true, OPA_ERROR_INFO_RECORD_SIZE, 0, NULL },
};

static uint16_t serve_ports(struct pma_request *request, const struct masked_attribute *attribute)
{
	unsigned lanes = __builtin_popcount(field_get(request->data, OPA_PMA_VL_MASK));
	size_t size = attribute->record_size + lanes * attribute->vl_size;
	port_id ports[PORT_NUMBER_MAX + 2];
	unsigned count = 0;

	for (unsigned number = 0; number < G_N_ELEMENTS(ports); number++)
		if (field_get(request->data, OPA_PMA_PORT_BIT(number)) &&
		    (ports[count++] = selected_port(request, number)) == NO_PORT)
			return UMAD_STATUS_INVALID_ATTR_VALUE;
	/* One clear serves any number of ports. */
	if (!count || request->port_count != (size ? count : 1))
		return OPA_PMA_STATUS_BAD_COUNT;
	request->length = OPA_PMA_REQUEST_SIZE + count * size;
	if (request->length > OPA_PMA_ROOM)
		return OPA_PMA_STATUS_TOO_LARGE;
	for (unsigned i = 0; i < count; i++) {
		uint8_t *record = memset(request->data + OPA_PMA_REQUEST_SIZE + i * size, 0, size);

		if (size)
			field_put(record, OPA_RECORD_PORT,
				  live_port(request->sim, ports[i])->number);
		if (attribute->serve)
			attribute->serve(request, ports[i], record);
	}
	return 0;
}

static uint16_t serve_omnipath(struct pma_request *request)
{
	if (request->attribute == UMAD_ATTR_CLASS_PORT_INFO)
		return class_port_info(request, OPA_VERSION, 0, 0);
	if (request->attribute == OPA_PMA_PORT_STATUS && !request->set)
		return opa_port_status(request);
	for (unsigned i = 0; i < G_N_ELEMENTS(masked_attributes); i++) {
		const struct masked_attribute *row = &masked_attributes[i];

		if (row->id == request->attribute && (request->set ? row->set : row->get))
			return serve_ports(request, row);
	}
	return UMAD_STATUS_ATTR_NOT_SUPPORTED;
}

void sim_pma_receive(struct sim *sim, struct mad_packet *packet)
{
	unsigned versions = field_get(packet->mad, MAD_BASE_VERSION) << 8 |
			    field_get(packet->mad, MAD_CLASS_VERSION);
	uint16_t status = UMAD_STATUS_BAD_VERSION;
	struct pma_request request = {
		.sim = sim,
		.port = packet->to,
		.set = field_get(packet->mad, MAD_METHOD) == UMAD_METHOD_SET,
		.attribute = field_get(packet->mad, MAD_ATTRIBUTE),
		.port_count = field_get(packet->mad, MAD_MODIFIER) >> OPA_COUNT_SHIFT,
	};

	if (!sim_sma_admits_pkey(sim, packet))
		return;
	sim->stats.pma_requests++;
	if (versions == (UMAD_BASE_VERSION << 8 | IB_PMA_VERSION)) {
		request.data = packet->mad + IB_PMA_DATA_OFFSET;
		status = serve_infiniband(&request);
	} else if (versions == (OPA_VERSION << 8 | OPA_VERSION) &&
		   sim_dialect(sim) == DIALECT_OMNIPATH) {
		request.data = packet->mad + OPA_PMA_DATA_OFFSET;
		memset(packet->mad + packet->length, 0, PACKET_MAX - packet->length);
		status = serve_omnipath(&request);
		if (!status)
			packet->length = OPA_PMA_DATA_OFFSET + OPA_PADDED(request.length);
	}
	sim_wire_reply(sim, packet, status);
}
