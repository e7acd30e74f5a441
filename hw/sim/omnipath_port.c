/* Omni-Path's PortInfo and port states, with the rules of the hfi1 driver. */
#include "hw/sim/omnipath.h"
#include "ib/attr_ib.h"

enum {
	LID_BITS = 24,
	ALL_WIDTHS = 0xf,
	ENABLE_ALL = 0xffff,
	MTU_2048 = 4,
	NEIGHBOR_LAG = 1000, /* microseconds from arming until the far end knows */
	HOQ_FOREVER = 31,
	HOST_FORMATS = OPA_FORMAT_9B | OPA_FORMAT_16B,
	ALL_FORMATS = HOST_FORMATS | OPA_FORMAT_8B | OPA_FORMAT_10B,
};

static const struct {
	uint32_t field, value;
} power_on[] = {
	{ OPA_PORT_ARBITRATION_HIGH_CAP, OPA_ARBITRATION_CAP },
	{ OPA_PORT_ARBITRATION_LOW_CAP, OPA_ARBITRATION_CAP },
	{ OPA_PORT_COLLECTIVE_MASK, 1 },
	{ OPA_PORT_MULTICAST_MASK, 4 },
	{ OPA_PORT_INIT_REASON, 1 },
	{ OPA_PORT_SA_QP, 1 },
	{ OPA_PORT_DOWNGRADE_SUPPORTED, ALL_WIDTHS },
	{ OPA_PORT_DOWNGRADE_ENABLED, ALL_WIDTHS },
	{ OPA_PORT_LINK_MODE_SUPPORTED, OPA_LINK_MODE_NATIVE },
	{ OPA_PORT_LINK_MODE_ENABLED, OPA_LINK_MODE_NATIVE },
	{ OPA_PORT_LINK_MODE_ACTIVE, OPA_LINK_MODE_NATIVE },
	{ OPA_PORT_CRC_SUPPORTED, OPA_CRC_14_BIT | OPA_CRC_16_BIT },
	{ OPA_PORT_CRC_ENABLED, OPA_CRC_14_BIT | OPA_CRC_16_BIT },
	{ OPA_PORT_CRC_ACTIVE, OPA_CRC_14_BIT },
	{ OPA_PORT_DISTANCE_SUPPORTED, 1 },
	{ OPA_PORT_DISTANCE_ENABLED, 1 },
	{ OPA_PORT_VL15_INIT, 0x110 },
	{ OPA_PORT_BUFFER_UNIT, 3 },
	{ OPA_PORT_BUFFER_SPACE, 0x880 },
	{ OPA_PORT_REPLAY_DEPTH, 128 },
	{ OPA_PORT_WIRE_DEPTH, 10 },
	{ OPA_PORT_RESPONSE_TIME, 8 },
};

/* What a Set takes as given: on every port, and on a switch's external ports. */
static const uint32_t settings[] = {
	OPA_PORT_VL_HIGH_LIMIT,
	OPA_PORT_PREEMPTING_LIMIT,
	OPA_PORT_P_KEY_8B,
	OPA_PORT_P_KEY_10B,
	OPA_PORT_TRAP_QP,
	OPA_PORT_SA_QP,
	OPA_PORT_DOWNGRADE_ENABLED,
	OPA_PORT_ACTIVE_OPTIMIZE,
	OPA_PORT_NESTING_ENABLED,
	OPA_PORT_PREEMPT_MIN_INITIAL,
	OPA_PORT_PREEMPT_MIN_TAIL,
	OPA_PORT_PREEMPT_LARGE_PACKET,
	OPA_PORT_PREEMPT_SMALL_PACKET,
	OPA_PORT_PREEMPT_LIMIT,
	OPA_PORT_ERROR_ACTION,
	OPA_PORT_VL15_CREDIT_RATE,
	OPA_PORT_MULTICAST_TRAP_SUPPRESSION,
	0,
};
static const uint32_t external_settings[] = { OPA_PORT_LID, OPA_PORT_LMC,
					      OPA_PORT_FLOW_CONTROL_MASK, 0 };
/* In these, 0 means no change. */
static const uint32_t optional_settings[] = {
	OPA_PORT_INIT_REASON,
	OPA_PORT_SPEED_ENABLED,
	OPA_PORT_WIDTH_ENABLED,
	OPA_PORT_CRC_ENABLED,
	OPA_PORT_FORMATS_ENABLED,
	OPA_PORT_DISTANCE_ENABLED,
	0,
};

static unsigned width_bit(unsigned lanes)
{
	return lanes ? 1U << (MIN(lanes, 4) - 1) : 0;
}

static void enable_rates(struct sim_port *port)
{
	port->widths = field_get(port->info, OPA_PORT_WIDTH_ENABLED) << 1;
	port->speeds = field_get(port->info, OPA_PORT_SPEED_ENABLED) << SPEED_OPA_12G;
}

/* An HFI's data VLs start with the largest MTU, and a switch's with none. */
static void forget_mtus(struct sim *sim, port_id id)
{
	struct port *port = live_port(sim, id);

	port->mtu = on_switch(sim, id) ? 0 : port->mtu_cap;
	for (unsigned vl = 0; vl < OPA_LANES; vl++)
		field_put(sim->ports[id].info, field_at(OPA_PORT_NEIGHBOR_MTU, vl),
			  vl == OPA_MANAGEMENT_LANE ? MTU_2048 :
			  vl < port->vl_cap	    ? port->mtu :
						      0);
}

/* What a switch is not documented to start with, it starts without. */
static void reset_abilities(struct sim *sim, port_id id)
{
	uint8_t *info = sim->ports[id].info;
	bool is_switch = on_switch(sim, id);

	field_put(info, OPA_PORT_FORMATS_SUPPORTED, is_switch ? ALL_FORMATS : HOST_FORMATS);
	field_put(info, OPA_PORT_FORMATS_ENABLED, is_switch ? 0 : HOST_FORMATS);
	if (is_end_port(sim, id))
		field_put(info, OPA_PORT_CAPABILITIES3,
			  OPA_CAP3_SHARED_SPACE | (is_switch ? OPA_CAP3_RECEIVE_MAP : 0));
}

void sim_opa_reset_port(struct sim *sim, port_id id)
{
	struct port *port = live_port(sim, id);
	uint8_t *info = sim->ports[id].info;
	unsigned widths = 2 * width_bit(port->rate_cap.width) - 1;
	unsigned speeds = 2 * opa_speed_bit(port->rate_cap.speed) - 1;

	for (unsigned i = 0; i < G_N_ELEMENTS(power_on); i++)
		field_put(info, power_on[i].field, power_on[i].value);
	field_put(info, OPA_PORT_VL_CAP, port->vl_cap);
	field_put(info, OPA_PORT_MTU_CAP, port->mtu_cap);
	field_put(info, OPA_PORT_TYPE, port->number ? OPA_PORT_TYPE_QSFP : OPA_PORT_TYPE_FIXED);
	field_put(info, OPA_PORT_WIDTH_SUPPORTED, widths);
	field_put(info, OPA_PORT_WIDTH_ENABLED, widths);
	field_put(info, OPA_PORT_SPEED_SUPPORTED, speeds);
	field_put(info, OPA_PORT_SPEED_ENABLED, speeds);
	enable_rates(&sim->ports[id]);
	reset_abilities(sim, id);
	forget_mtus(sim, id);
	if (is_end_port(sim, id))
		port->capabilities |= IB_CAP_MASK_NOTICE;
}

bool sim_opa_management_allowed(const struct sim *sim, port_id id)
{
	const struct port *port = live_port(sim, id);

	if (port->peer == NO_PORT)
		return !port->number;
	return !sim->ports[on_switch(sim, id) ? port->peer : id].management_denied;
}

/* A link comes up with its defaults, and the full management P_Key lasts only as long as it. */
void sim_opa_link_changed(struct sim *sim, port_id id)
{
	struct sim_port *held = &sim->ports[id];
	port_id peer = live_port(sim, id)->peer;
	bool faces_host = peer != NO_PORT && !on_switch(sim, peer);

	held->neighbor_normal_at = NEVER;
	field_put(held->info, OPA_PORT_CONFIGURATION_STARTED, 0);
	field_put(held->info, OPA_PORT_ACTIVE_OPTIMIZE, 0);
	g_clear_pointer(&held->tables[TABLE_BUFFERS], g_free);
	if (held->tables[TABLE_PKEYS])
		field_put(held->tables[TABLE_PKEYS], field_at(FIELD(0, 0, 16), OPA_PKEY_INDEX_FULL),
			  sim_opa_management_allowed(sim, id) ? PKEY_FULL | PKEY_DEFAULT : 0);
	if (!on_switch(sim, id))
		return;
	g_clear_pointer(&held->tables[TABLE_PKEYS], g_free);
	held->enforce_inbound = held->enforce_outbound = faces_host;
	field_put(held->info, OPA_PORT_LID, 0);
	field_put(held->info, OPA_PORT_LMC, 0);
	field_put(held->info, OPA_PORT_FLOW_CONTROL_MASK, ~(1U << OPA_MANAGEMENT_LANE));
	field_put(held->info, OPA_PORT_VL15_CREDIT_RATE, faces_host ? 18 : 0);
	for (unsigned vl = 0; vl < OPA_LANES; vl++)
		field_put(held->info, field_at(OPA_PORT_TRANSMIT_QUEUE, vl), 7 << 5 | HOQ_FOREVER);
	forget_mtus(sim, id);
}

/* The lag also ends once a manager has met it, so that it ends on a clock that stands still. */
static bool neighbor_is_normal(const struct sma_request *request, port_id id)
{
	struct sim *sim = request->sim;
	uint64_t *at = &sim->ports[id].neighbor_normal_at;
	bool normal = *at <= sim->now;

	if (!normal && *at != NEVER && !request->peek)
		*at = sim->now;
	return normal;
}

static void start_configuration(const struct sma_request *request, port_id id)
{
	if (request->modifier & OPA_START_CONFIGURATION && !request->peek &&
	    live_port(request->sim, id)->state == PORT_INIT)
		field_put(request->sim->ports[id].info, OPA_PORT_CONFIGURATION_STARTED, 1);
}

/* Sets `*state` to 0 where the device ignores it. */
static uint16_t check_state(struct sma_request *request, port_id id, unsigned *state,
			    unsigned physical)
{
	const struct sim *sim = request->sim;
	const struct port *port = live_port(sim, id);
	bool reached =
		*state == port->state || (*state == PORT_ARMED && port->state == PORT_ACTIVE);

	if (reached && !physical)
		*state = 0;
	if (*state == PORT_DOWN && !reached)
		return sim_sma_refuse(request, SIM_REFUSED_STATE,
				      "a link is bounced through its physical state");

	uint16_t status = sim_check_state_change(request, id, *state, physical);

	if (status)
		return status;
	if (*state == PORT_ARMED && !(request->modifier & OPA_START_CONFIGURATION) &&
	    !info_get(sim, id, OPA_PORT_CONFIGURATION_STARTED))
		return sim_sma_refuse(request, SIM_REFUSED_STATE,
				      "the link came up after its configuration began");
	if (*state == PORT_ACTIVE && port->number && !neighbor_is_normal(request, id))
		return sim_sma_refuse(request, SIM_REFUSED_NEIGHBOR, "NeighborNormal is not 1 yet");
	return 0;
}

/* Each step is told to the far end, which may follow into Active by itself. */
static void change_state(struct sma_request *request, port_id id, unsigned state, unsigned physical)
{
	struct sim *sim = request->sim;
	port_id peer = live_port(sim, id)->peer;

	if (state == PORT_ARMED)
		start_configuration(request, id);
	sim_change_state(request, id, state, physical);
	if (peer == NO_PORT)
		return;
	if (state == PORT_ARMED)
		sim->ports[peer].neighbor_normal_at = sim->now + NEIGHBOR_LAG;
	if (state == PORT_ACTIVE && live_port(sim, peer)->state == PORT_ARMED &&
	    info_get(sim, peer, OPA_PORT_ACTIVE_OPTIMIZE)) {
		sim->ports[peer].neighbor_normal_at = sim->now;
		sim_link_advance(sim, peer, PORT_ACTIVE);
	}
}

static bool enables_too_much(const uint8_t *held, uint8_t *info, uint32_t field, uint32_t supported)
{
	if (field_get(info, field) == ENABLE_ALL)
		field_put(info, field, field_get(held, supported));
	return field_get(info, field) & ~field_get(held, supported);
}

static const char *check_values(const struct sim *sim, port_id id, uint8_t *info)
{
	const struct port *port = live_port(sim, id);
	const uint8_t *held = sim->ports[id].info;
	uint64_t lid = field_get(info, OPA_PORT_LID), sm_lid = field_get(info, OPA_PORT_SM_LID);
	bool beyond_init = MAX(port->state, field_get(info, OPA_PORT_STATE)) > PORT_INIT;

	if ((lid | sm_lid) >> LID_BITS)
		return "a LID has more than 24 bits";
	if (is_end_port(sim, id) && beyond_init && (!lid || !sm_lid))
		return "the LID and the SM's LID may not be 0 beyond Init";
	if (lid % (1U << field_get(info, OPA_PORT_LMC)))
		return "the LID is not aligned to its LMC";
	if (enables_too_much(held, info, OPA_PORT_WIDTH_ENABLED, OPA_PORT_WIDTH_SUPPORTED) ||
	    enables_too_much(held, info, OPA_PORT_SPEED_ENABLED, OPA_PORT_SPEED_SUPPORTED) ||
	    enables_too_much(held, info, OPA_PORT_DOWNGRADE_ENABLED, OPA_PORT_DOWNGRADE_SUPPORTED))
		return "it enables a width or speed that the port lacks";
	if (field_get(info, OPA_PORT_OPERATIONAL_VLS) > port->vl_cap)
		return "the number of VLs is beyond the port's";
	for (unsigned vl = 0; vl < port->vl_cap; vl++)
		if (field_get(info, field_at(OPA_PORT_NEIGHBOR_MTU, vl)) > port->mtu_cap)
			return "an MTU is beyond the port's";
	return NULL;
}

static void take_lanes(struct sim *sim, port_id id, const uint8_t *info)
{
	struct port *port = live_port(sim, id);
	uint8_t *held = sim->ports[id].info;

	for (unsigned vl = 0; vl < OPA_LANES; vl++) {
		uint32_t mtu = field_at(OPA_PORT_NEIGHBOR_MTU, vl);
		uint32_t queue = field_at(OPA_PORT_TRANSMIT_QUEUE, vl);

		if (vl < port->vl_cap)
			field_put(held, mtu, field_get(info, mtu));
		else if (vl == OPA_MANAGEMENT_LANE)
			field_put(held, mtu, MAX(field_get(info, mtu), MTU_2048));
		if (!is_end_port(sim, id))
			field_put(held, queue, field_get(info, queue));
	}
	port->mtu = field_get(held, OPA_PORT_NEIGHBOR_MTU);
	port->vls = field_get(info, OPA_PORT_OPERATIONAL_VLS) ?: port->vls;
}

static uint16_t set_port_info(struct sma_request *request, port_id id)
{
	struct sim *sim = request->sim;
	uint8_t *info = request->data, *held = sim->ports[id].info;
	unsigned state = field_get(info, OPA_PORT_STATE);
	unsigned physical = field_get(info, OPA_PORT_PHYSICAL_STATE);
	const char *rule = check_values(sim, id, info);
	uint16_t status = rule ? sim_sma_refuse(request, SIM_REFUSED_VALUE, rule) :
				 check_state(request, id, &state, physical);

	if (status)
		return status;
	sim_copy_fields(held, info, settings, false);
	sim_copy_fields(held, info, optional_settings, true);
	if (!is_end_port(sim, id))
		sim_copy_fields(held, info, external_settings, false);
	take_lanes(sim, id, info);
	enable_rates(&sim->ports[id]);
	sim_take_port_info(sim, id, info);
	change_state(request, id, state, physical);
	return 0;
}

static void show_port_info(const struct sma_request *request, port_id id, uint8_t *info)
{
	const struct sim *sim = request->sim;
	const struct port *port = live_port(sim, id);

	start_configuration(request, id);
	sim_show_port_info(request, id, info);
	field_put(info, OPA_PORT_LOCAL_PORT, live_port(sim, request->entry)->number);
	field_put(info, OPA_PORT_OPERATIONAL_VLS, port->vls);
	field_put(info, OPA_PORT_SPEED_ACTIVE, opa_speed_bit(port->rate.speed));
	field_put(info, OPA_PORT_WIDTH_ACTIVE, width_bit(port->rate.width));
	field_put(info, OPA_PORT_DOWNGRADE_TX_ACTIVE, width_bit(port->rate.width));
	field_put(info, OPA_PORT_DOWNGRADE_RX_ACTIVE, width_bit(port->rate.width));
	field_put(info, OPA_PORT_MANAGEMENT_ALLOWED, sim_opa_management_allowed(sim, id));
	field_put(info, OPA_PORT_NEIGHBOR_NORMAL, neighbor_is_normal(request, id));
	if (!port->number && !is_base_port0(sim, id))
		field_put(info, OPA_PORT_NEIGHBOR_GUID, node_of(sim->fabric, id)->guid);
	if (port->peer == NO_PORT)
		return;
	field_put(info, OPA_PORT_NEIGHBOR_GUID, node_of(sim->fabric, port->peer)->guid);
	field_put(info, OPA_PORT_NEIGHBOR_PORT, live_port(sim, port->peer)->number);
	field_put(info, OPA_PORT_NEIGHBOR_IS_SWITCH, on_switch(sim, port->peer));
}

static uint16_t port_info(struct sma_request *request, port_id id)
{
	uint16_t status = request->set ? set_port_info(request, id) : 0;

	show_port_info(request, id, request->data);
	return status;
}

uint16_t sim_opa_port_info(struct sma_request *request)
{
	return sim_opa_each_port(request, OPA_PORT_INFO_SIZE, port_info);
}

static uint16_t set_port_state(struct sma_request *request, port_id id)
{
	const struct sim *sim = request->sim;
	unsigned state = field_get(request->data, OPA_STATE_LOGICAL);
	unsigned physical = field_get(request->data, OPA_STATE_PHYSICAL);

	if (state > PORT_INIT && is_end_port(sim, id) &&
	    (!live_port(sim, id)->lid || !info_get(sim, id, OPA_PORT_SM_LID)))
		return sim_sma_refuse(request, SIM_REFUSED_STATE,
				      "the port has no LID or no SM LID");

	uint16_t status = check_state(request, id, &state, physical);

	if (!status)
		change_state(request, id, state, physical);
	return status;
}

static uint16_t port_state_info(struct sma_request *request, port_id id)
{
	uint16_t status = request->set ? set_port_state(request, id) : 0;
	uint8_t info[OPA_PORT_INFO_SIZE] = { 0 };

	show_port_info(request, id, info);
	field_put(request->data, OPA_STATE_STATES, field_get(info, OPA_PORT_STATES));
	field_put(request->data, OPA_STATE_TX_WIDTH, field_get(info, OPA_PORT_DOWNGRADE_TX_ACTIVE));
	field_put(request->data, OPA_STATE_RX_WIDTH, field_get(info, OPA_PORT_DOWNGRADE_RX_ACTIVE));
	return status;
}

uint16_t sim_opa_port_state_info(struct sma_request *request)
{
	return sim_opa_each_port(request, OPA_PORT_STATE_INFO_SIZE, port_state_info);
}

static uint16_t led_info(struct sma_request *request, port_id id)
{
	if (request->set)
		field_put(request->sim->ports[id].info, OPA_PORT_LED, request->data[0] >> 7);
	field_put(request->data, FIELD(0, 0, 64), info_get(request->sim, id, OPA_PORT_LED) << 63);
	return 0;
}

uint16_t sim_opa_led_info(struct sma_request *request)
{
	return sim_opa_each_port(request, OPA_LED_INFO_SIZE, led_info);
}
