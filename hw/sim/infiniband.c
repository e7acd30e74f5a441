/* InfiniBand devices, after the manner of ConnectX adapters and Quantum switches. */
#include <infiniband/umad_sm.h>

#include "hw/sim/choices.h"
#include "ib/attr_vport.h"
#include "ib/cable_info.h"
#include "ib/mellanox.h"

enum {
	SLS = 16,
	HOST_GUIDS = 32,
	ARBITRATION_CAP = 8,
	ARBITRATION_BLOCKS = 4,
	ALL_INPUTS = 0x20000,
	ALL_OUTPUTS = 0x10000,
	ENABLE_ALL_WIDTHS = 255,
	ENABLE_ALL_SPEEDS = 15,
	ENABLE_ALL_EXTENDED = 31,
	ENABLE_NO_EXTENDED = 30,
};

#define EXTENDED_SPEEDS_MODIFIER UINT32_C(0x80000000)

enum notice_details {
	NOTICE_144_RENAMED_FLAG = FIELD(15, 7, 1),
	NOTICE_144_CAPABILITIES = FIELD(16, 0, 32),
	NOTICE_144_RENAMED = FIELD(21, 7, 1),
};

/* By lane count. */
static const uint8_t width_bits[] = { [1] = 1, [2] = 16, [4] = 2, [8] = 4, [12] = 8 };

static const struct speed_bits {
	uint8_t basic, extended, extended2;
} speed_bits[SPEED_COUNT] = {
	[SPEED_SDR] = { 1, 0, 0 },   [SPEED_DDR] = { 2, 0, 0 }, [SPEED_QDR] = { 4, 0, 0 },
	[SPEED_FDR10] = { 4, 0, 0 }, [SPEED_FDR] = { 4, 1, 0 }, [SPEED_EDR] = { 4, 2, 0 },
	[SPEED_HDR] = { 4, 4, 0 },   [SPEED_NDR] = { 4, 8, 0 }, [SPEED_XDR] = { 4, 8, 1 },
};

/* By OperationalVLs code. */
static const uint8_t lane_counts[] = { 0, 1, 2, 4, 8, 15 };

static unsigned lanes_code(unsigned lanes)
{
	unsigned code = G_N_ELEMENTS(lane_counts) - 1;

	while (lane_counts[code] > lanes)
		code--;
	return code;
}

/* Works out, from the masks in PortInfo, what the link may train to. */
static void enable_rates(struct sim_port *port)
{
	unsigned widths = field_get(port->info, IB_PORT_WIDTH_ENABLED);
	unsigned basic = field_get(port->info, IB_PORT_SPEED_ENABLED);
	unsigned extended = field_get(port->info, IB_PORT_SPEED_EXT_ENABLED);

	port->widths = port->speeds = 0;
	for (unsigned lanes = 0; lanes < G_N_ELEMENTS(width_bits); lanes++)
		port->widths |= !!(widths & width_bits[lanes]) << lanes;
	for (enum link_speed speed = SPEED_SDR; speed <= SPEED_XDR; speed++) {
		const struct speed_bits *bits = &speed_bits[speed];

		port->speeds |= !!(bits->extended ? extended & bits->extended : basic & bits->basic)
				<< speed;
	}
	if (port->tables[TABLE_VENDOR_PORT] &&
	    !field_get(port->tables[TABLE_VENDOR_PORT], MELLANOX_PORT_FDR10_ENABLED))
		port->speeds &= ~(1U << SPEED_FDR10);
}

static void announce_capabilities(struct port *port, bool is_switch)
{
	enum link_speed speed = port->rate_cap.speed;

	port->capabilities |= IB_CAP_TRAPS | IB_CAP_SL_MAPPING | IB_CAP_SYSTEM_GUID | IB_CAP_MASK2 |
			      IB_CAP_MASK_NOTICE |
			      (is_switch ? IB_CAP_MULTICAST_TOP : IB_CAP_CLIENT_REREGISTER) |
			      (speed >= SPEED_FDR ? IB_CAP_EXTENDED_SPEEDS : 0);
	port->capabilities2 = IB_CAP2_WIDTH_2X | (speed >= SPEED_HDR ? IB_CAP2_HDR : 0) |
			      (speed >= SPEED_NDR ? IB_CAP2_NDR : 0) |
			      (speed >= SPEED_XDR ? IB_CAP2_XDR | IB_CAP2_EXTENDED_SPEEDS2 : 0);
}

static void reset_port(struct sim *sim, port_id id)
{
	struct port *port = live_port(sim, id);
	uint8_t *info = sim->ports[id].info;
	struct speed_bits best = speed_bits[port->rate_cap.speed];
	unsigned widths = 0, basic = 2 * best.basic - 1;
	unsigned extended = best.extended ? 2 * best.extended - 1 : 0;

	for (unsigned lanes = 1; lanes < G_N_ELEMENTS(width_bits); lanes++)
		widths |= lanes <= port->rate_cap.width ? width_bits[lanes] : 0;
	port->vls = port->vl_cap = lane_counts[lanes_code(port->vl_cap)];
	field_put(info, IB_PORT_WIDTH_SUPPORTED, widths);
	field_put(info, IB_PORT_WIDTH_ENABLED, widths);
	field_put(info, IB_PORT_SPEED_SUPPORTED, basic);
	field_put(info, IB_PORT_SPEED_ENABLED, basic);
	field_put(info, IB_PORT_SPEED_EXT_SUPPORTED, extended);
	field_put(info, IB_PORT_SPEED_EXT_ENABLED, extended);
	field_put(info, IB_PORT_SPEED_EXT2_SUPPORTED, best.extended2);
	field_put(info, IB_PORT_SPEED_EXT2_ENABLED, best.extended2);
	field_put(info, IB_PORT_DOWN_DEFAULT_STATE, PHYSICAL_POLLING);
	field_put(info, IB_PORT_VL_CAP, lanes_code(port->vl_cap));
	field_put(info, IB_PORT_MTU_CAP, port->mtu_cap);
	field_put(info, IB_PORT_ARBITRATION_HIGH_CAP, ARBITRATION_CAP);
	field_put(info, IB_PORT_ARBITRATION_LOW_CAP, ARBITRATION_CAP);
	enable_rates(&sim->ports[id]);
	if (!is_end_port(sim, id))
		return;
	announce_capabilities(port, on_switch(sim, id));
	if (node_of(sim->fabric, id)->type == NODE_ADAPTER &&
	    !node_is_aggregation(node_of(sim->fabric, id)))
		port->capabilities2 |= IB_CAP2_VIRTUALIZATION;
	field_put(info, IB_PORT_CAPABILITIES2, port->capabilities2);
	field_put(info, IB_PORT_GUID_CAP, on_switch(sim, id) ? 1 : HOST_GUIDS);
	field_put(info, IB_PORT_RESPONSE_TIME, 16);
}

static void reset_switch(struct sim *sim, node_id node)
{
	uint8_t *info = sim->nodes[node].switch_info;

	field_put(info, IB_SWITCH_OPTIMIZED_SL2VL, 1);
	field_put(info, IB_SWITCH_INBOUND_ENFORCEMENT_CAP, 1);
	field_put(info, IB_SWITCH_OUTBOUND_ENFORCEMENT_CAP, 1);
}

/* In bytes. A twin's ports have capacities of their own. */
static unsigned arbitration_size(const struct sim *sim, port_id port, bool high)
{
	return 2 * info_get(sim, port,
			    high ? IB_PORT_ARBITRATION_HIGH_CAP : IB_PORT_ARBITRATION_LOW_CAP);
}

static uint8_t *new_table(struct sim *sim, port_id port, enum sim_table table)
{
	unsigned inputs = on_switch(sim, port) ? node_of(sim->fabric, port)->port_count + 1 : 1;
	uint8_t *bytes;

	switch (table) {
	case TABLE_PKEYS:
		return memset(g_malloc0_n(MAX(sim_pkey_capacity(sim, port), 1), 2), 0xff, 2);
	case TABLE_GUIDS:
		return g_malloc0_n(info_get(sim, port, IB_PORT_GUID_CAP) / IB_GUIDS_PER_BLOCK + 1,
				   IB_SMP_DATA_SIZE);
	case TABLE_VENDOR_PORT:
		bytes = g_malloc0(IB_SMP_DATA_SIZE);
		if (live_port(sim, port)->rate_cap.speed >= SPEED_FDR10) {
			field_put(bytes, MELLANOX_PORT_FDR10_SUPPORTED, 1);
			field_put(bytes, MELLANOX_PORT_FDR10_ENABLED, 1);
		}
		return bytes;
	case TABLE_CHANNELS:
		bytes = g_malloc0(inputs * IB_SL2VL_SIZE);
		for (unsigned i = 0; i < inputs * SLS; i++)
			bytes[i / 2] |= i % SLS % live_port(sim, port)->vl_cap << (i % 2 ? 0 : 4);
		return bytes;
	default:
		bytes = g_malloc0(arbitration_size(sim, port, false) +
				  arbitration_size(sim, port, true) + 1);
		for (unsigned vl = 0; 2 * vl < arbitration_size(sim, port, false) &&
				      vl < live_port(sim, port)->vl_cap;
		     vl++)
			field_put(bytes + 2 * vl, FIELD(0, 0, 16), vl << 8 | 4);
		return bytes;
	}
}

static struct sim_hop hop(struct sim *sim, port_id in, port_id out, uint8_t sl)
{
	const struct port *port = live_port(sim, out);
	unsigned input = in == NO_PORT ? 0 : live_port(sim, in)->number;
	uint8_t pair = sim_table(sim, out, TABLE_CHANNELS)[input * IB_SL2VL_SIZE + sl % SLS / 2];
	struct sim_hop next = { .channel = sl,
				.vl = sl % 2 ? pair & 0xf : pair >> 4,
				.mtu = port->mtu };

	if (next.vl >= MIN(port->vls, live_port(sim, port->peer)->vls))
		next.dropped = "its SL maps to a VL that is not in operation";
	return next;
}

/* The port that a modifier names, or NO_PORT. To an adapter, 0 is the one that the SMP came by. */
static port_id named_port(const struct sma_request *request, uint32_t number)
{
	const struct node *node = &request->sim->fabric->nodes[request->node];

	if (number > node->port_count)
		return NO_PORT;
	return number || node_is_switch(node) ? node->first_port + number : request->entry;
}

/* Tables are named by port on switches only. */
static port_id table_port(const struct sma_request *request, uint32_t number)
{
	return on_switch(request->sim, request->entry) ? named_port(request, number) :
							 request->entry;
}

static uint16_t refuse_port(struct sma_request *request)
{
	return sim_sma_refuse(request, SIM_REFUSED_MODIFIER, "there is no such port or block");
}

/* An enabled mask after a Set, or -1 if it asks for what the port lacks. */
static int enabled_mask(const uint8_t *held, const uint8_t *info, uint32_t field,
			uint32_t supported_field, unsigned all)
{
	unsigned wanted = field_get(info, field), supported = field_get(held, supported_field);

	if (!wanted)
		return field_get(held, field);
	if (wanted == all)
		return supported;
	if (all == ENABLE_ALL_EXTENDED && wanted == ENABLE_NO_EXTENDED)
		return 0;
	return wanted & ~supported ? -1 : (int)wanted;
}

static const char *check_address(const struct sim *sim, port_id port, const uint8_t *info)
{
	unsigned lid = field_get(info, IB_PORT_LID), sm_lid = field_get(info, IB_PORT_SM_LID);
	unsigned lmc = field_get(info, IB_PORT_LMC);

	if (!lid || lid > LID_UNICAST_MAX || !sm_lid || sm_lid > LID_UNICAST_MAX)
		return "the LID and the SM's LID must be unicast LIDs, and not 0";
	if (lid % (1U << lmc))
		return "the LID is not aligned to its LMC";
	if (lmc && is_base_port0(sim, port))
		return "a base port 0 has no LMC";
	return NULL;
}

static uint16_t check_link(struct sma_request *request, port_id id, unsigned mtu, unsigned lanes)
{
	const struct sim *sim = request->sim;
	const struct port *port = live_port(sim, id);
	unsigned state = field_get(request->data, IB_PORT_STATE);

	if (!mtu || mtu > port->mtu_cap || lanes > port->vl_cap)
		return sim_sma_refuse(request, SIM_REFUSED_VALUE,
				      "the MTU or the number of VLs is beyond the port's");
	if (!on_switch(sim, id) && port->state >= PORT_ARMED && state != PORT_DOWN &&
	    (mtu != port->mtu || lanes != port->vls))
		return sim_sma_refuse(request, SIM_REFUSED_STATE,
				      "an adapter's MTU and VLs change only if it is set Down");
	if (state != PORT_ACTIVE || port->peer == NO_PORT)
		return 0;

	const struct port *peer = live_port(sim, port->peer);

	if (peer->state < PORT_ARMED)
		return sim_sma_refuse(request, SIM_REFUSED_STATE, "the far end is not Armed yet");
	if (mtu > peer->mtu_cap || lanes > peer->vl_cap)
		return sim_sma_refuse(request, SIM_REFUSED_STATE,
				      "the MTU or the number of VLs is beyond the far end's");
	return 0;
}

static uint16_t set_port_info(struct sma_request *request, port_id id)
{
	static const uint32_t settings[] = {
		IB_PORT_VL_HIGH_LIMIT,	   IB_PORT_VL_STALL_COUNT,
		IB_PORT_HOQ_LIFE,	   IB_PORT_PHYSICAL_ERROR_THRESHOLD,
		IB_PORT_OVERRUN_THRESHOLD, 0
	};
	struct sim *sim = request->sim;
	struct port *port = live_port(sim, id);
	const uint8_t *info = request->data;
	uint8_t *held = sim->ports[id].info;
	unsigned state = field_get(info, IB_PORT_STATE),
		 mtu = field_get(info, IB_PORT_NEIGHBOR_MTU);
	unsigned physical = field_get(info, IB_PORT_PHYSICAL_STATE);
	unsigned code = field_get(info, IB_PORT_OPERATIONAL_VLS);
	unsigned lanes =
		code < G_N_ELEMENTS(lane_counts) ? lane_counts[code] ?: port->vls : UINT_MAX;
	int widths = enabled_mask(held, info, IB_PORT_WIDTH_ENABLED, IB_PORT_WIDTH_SUPPORTED,
				  ENABLE_ALL_WIDTHS);
	int speeds = enabled_mask(held, info, IB_PORT_SPEED_ENABLED, IB_PORT_SPEED_SUPPORTED,
				  ENABLE_ALL_SPEEDS);
	int extended = enabled_mask(
		held, request->modifier & EXTENDED_SPEEDS_MODIFIER ? info : held,
		IB_PORT_SPEED_EXT_ENABLED, IB_PORT_SPEED_EXT_SUPPORTED, ENABLE_ALL_EXTENDED);
	const char *rule = is_end_port(sim, id) ? check_address(sim, id, info) : NULL;
	uint16_t status;

	if (!on_switch(sim, id) && id != request->entry)
		return sim_sma_refuse(request, SIM_REFUSED_MODIFIER,
				      "an adapter's port is set only through itself");
	if (widths < 0 || speeds < 0 || extended < 0)
		rule = "it enables a width or speed that the port lacks";
	if (field_get(info, IB_PORT_DOWN_DEFAULT_STATE) > PHYSICAL_POLLING)
		rule = "no such default state can be set";
	if (state && is_base_port0(sim, id))
		rule = "a base port 0 has no state";
	if (rule)
		return sim_sma_refuse(request, SIM_REFUSED_VALUE, rule);
	status = sim_check_state_change(request, id, state, physical);
	if (!status && !is_base_port0(sim, id))
		status = check_link(request, id, mtu, lanes);
	if (status)
		return status;

	if (!is_base_port0(sim, id)) {
		request->rerouted = lanes != port->vls && port->state == PORT_ACTIVE;
		port->mtu = mtu;
		port->vls = lanes;
	}
	sim_copy_fields(held, info, settings, false);
	field_put(held, IB_PORT_WIDTH_ENABLED, widths);
	field_put(held, IB_PORT_SPEED_ENABLED, speeds);
	field_put(held, IB_PORT_SPEED_EXT_ENABLED, extended);
	enable_rates(&sim->ports[id]);
	sim_take_port_info(sim, id, info);
	sim_change_state(request, id, state, physical);
	return 0;
}

static uint16_t port_info(struct sma_request *request)
{
	const struct sim *sim = request->sim;
	port_id id = named_port(request, request->modifier & ~EXTENDED_SPEEDS_MODIFIER);
	uint8_t *info = request->data;

	if (id == NO_PORT)
		return refuse_port(request);

	uint16_t status = request->set ? set_port_info(request, id) : 0;
	const struct port *port = live_port(sim, id);
	struct link_rate rate = port->rate.width ? port->rate : port->rate_cap;

	sim_show_port_info(request, id, info);
	field_put(info, IB_PORT_LOCAL_PORT, live_port(sim, request->entry)->number);
	field_put(info, IB_PORT_NEIGHBOR_MTU, port->mtu);
	field_put(info, IB_PORT_OPERATIONAL_VLS, lanes_code(port->vls));
	field_put(info, IB_PORT_WIDTH_ACTIVE, width_bits[MIN(rate.width, sizeof(width_bits) - 1)]);
	field_put(info, IB_PORT_SPEED_ACTIVE, speed_bits[rate.speed].basic);
	field_put(info, IB_PORT_SPEED_EXT_ACTIVE, speed_bits[rate.speed].extended);
	field_put(info, IB_PORT_SPEED_EXT2_ACTIVE, speed_bits[rate.speed].extended2);
	request->length = IB_SMP_DATA_SIZE;
	return status;
}

static uint16_t refuse_attribute(struct sma_request *request)
{
	return sim_sma_refuse(request, SIM_REFUSED_UNSUPPORTED,
			      "only some of Mellanox's devices have it");
}

/* Only this tells FDR10 from QDR. What it enables counts from the link's next training. */
static uint16_t vendor_port_info(struct sma_request *request)
{
	struct sim *sim = request->sim;
	port_id id = named_port(request, request->modifier & 0xff);
	unsigned wanted = field_get(request->data, MELLANOX_PORT_SPEEDS_ENABLED);

	if (!mellanox_has_port_info(&sim->fabric->nodes[request->node]))
		return refuse_attribute(request);
	if (id == NO_PORT)
		return refuse_port(request);

	uint8_t *held = sim_table(sim, id, TABLE_VENDOR_PORT);

	if (request->set && field_get(request->data, MELLANOX_PORT_SETS_SPEED)) {
		if (wanted & ~field_get(held, MELLANOX_PORT_SPEEDS_SUPPORTED))
			return sim_sma_refuse(request, SIM_REFUSED_VALUE,
					      "it enables a speed that the port lacks");
		field_put(held, MELLANOX_PORT_SPEEDS_ENABLED, wanted);
		enable_rates(&sim->ports[id]);
	}
	if (request->set && !on_switch(sim, id) && sim_mellanox_is_able(sim, request->node)) {
		request->rerouted = true;
		sim_copy_fields(held, request->data,
				(const uint32_t[]){ MELLANOX_PORT_REORDERED_SLS, 0 }, false);
	}
	memcpy(request->data, held, IB_SMP_DATA_SIZE);
	field_put(request->data, MELLANOX_PORT_FDR10_ACTIVE,
		  live_port(sim, id)->rate.speed == SPEED_FDR10);
	request->length = IB_SMP_DATA_SIZE;
	return 0;
}

/* Of all its pages, only those of the capabilities and the firmware are modelled. */
static uint16_t general_info(struct sma_request *request)
{
	const struct fabric *fabric = request->sim->fabric;
	bool is_able = sim_mellanox_is_able(request->sim, request->node);

	if (!mellanox_has_general_info(&fabric->nodes[request->node]))
		return refuse_attribute(request);
	if (request->modifier == GENERAL_INFO_FIRMWARE)
		return sim_mellanox_firmware(request);
	if (request->modifier != GENERAL_INFO_CAPABILITIES)
		return refuse_port(request);
	memset(request->data, 0, IB_SMP_DATA_SIZE);
	field_put(request->data, general_info_field(GENERAL_EXTENDED_PORT_INFO), 1);
	field_put(request->data, general_info_field(GENERAL_CABLE_INFO), 1);
	field_put(request->data, general_info_field(GENERAL_VIRTUAL_PORTS),
		  port_can_virtualize(fabric, request->end));
	if (on_switch(request->sim, request->end)) {
		field_put(request->data, general_info_field(GENERAL_ADAPTIVE_ROUTING), is_able);
		field_put(request->data, GENERAL_PRIVATE_TABLES, is_able);
	} else {
		field_put(request->data, GENERAL_REORDERS, is_able);
	}
	request->length = IB_SMP_DATA_SIZE;
	return 0;
}

static uint16_t guid_info(struct sma_request *request)
{
	struct sim *sim = request->sim;
	uint64_t first = (uint64_t)request->modifier * IB_GUIDS_PER_BLOCK;

	if (first >= info_get(sim, request->end, IB_PORT_GUID_CAP))
		return refuse_port(request);
	sim_exchange(request, 0, sim_table(sim, request->end, TABLE_GUIDS) + 8 * first,
		     IB_SMP_DATA_SIZE);
	if (!first)
		field_put(request->data, FIELD(0, 0, 64), live_port(sim, request->end)->guid);
	return 0;
}

static uint16_t pkey_table(struct sma_request *request)
{
	port_id port = table_port(request, request->modifier >> 16);

	if (port == NO_PORT)
		return refuse_port(request);
	return sim_pkey_blocks(request, port, request->modifier & 0xffff, 1);
}

static uint16_t sl_to_vl(struct sma_request *request)
{
	struct sim *sim = request->sim;
	const struct node *node = &sim->fabric->nodes[request->node];
	uint32_t modifier = node_is_switch(node) ? request->modifier : 0;
	bool all_inputs = request->set && modifier & ALL_INPUTS;
	bool all_outputs = request->set && modifier & ALL_OUTPUTS;
	unsigned first_in = all_inputs ? 0 : modifier >> 8 & 0xff;
	port_id first_out = all_outputs ? node->first_port : table_port(request, modifier & 0xff);

	if (first_out == NO_PORT || first_in > node->port_count)
		return refuse_port(request);
	for (port_id out = first_out; out <= first_out + all_outputs * node->port_count; out++)
		for (unsigned in = first_in; in <= first_in + all_inputs * node->port_count; in++)
			sim_exchange(request, 0,
				     sim_table(sim, out, TABLE_CHANNELS) + in * IB_SL2VL_SIZE,
				     IB_SL2VL_SIZE);
	request->rerouted = request->set;
	return 0;
}

/* Blocks 1 and 2 are of low priority, and 3 and 4 of high. */
static uint16_t arbitration(struct sma_request *request)
{
	port_id port = table_port(request, request->modifier & 0xffff);
	unsigned block = (request->modifier >> 16) - 1;

	if (port == NO_PORT || is_base_port0(request->sim, port) || block >= ARBITRATION_BLOCKS)
		return refuse_port(request);

	unsigned first = block % 2 * IB_SMP_DATA_SIZE,
		 size = arbitration_size(request->sim, port, block / 2);

	if (first >= size)
		return refuse_port(request);
	size = MIN(size - first, IB_SMP_DATA_SIZE);
	sim_exchange(request, 0,
		     sim_table(request->sim, port, TABLE_ARBITRATION) +
			     block / 2 * arbitration_size(request->sim, port, false) + first,
		     size);
	memset(request->data + size, 0, IB_SMP_DATA_SIZE - size);
	request->length = IB_SMP_DATA_SIZE;
	return 0;
}

static uint16_t multicast_table(struct sma_request *request)
{
	return sim_mft_masks(request, (request->modifier & 0xffffff) * IB_MLIDS_PER_BLOCK,
			     IB_MLIDS_PER_BLOCK, request->modifier >> 28, IB_PORTS_PER_MFT_MASK);
}

static void describe_trap(struct sim *sim, port_id port, const struct sim_trap_details *details,
			  uint8_t *notice)
{
	bool lid_first = details->number == UMAD_SM_LINK_STATE_CHANGED_TRAP;

	field_put(notice, lid_first ? IB_NOTICE_SWITCH_LID : IB_NOTICE_PORT_LID,
		  details->sender ?: live_port(sim, port)->lid);
	if (details->number != UMAD_SM_LOCAL_CHANGES_TRAP)
		return;
	field_put(notice, NOTICE_144_CAPABILITIES, live_port(sim, port)->capabilities);
	field_put(notice, NOTICE_144_RENAMED_FLAG, details->renamed);
	field_put(notice, NOTICE_144_RENAMED, details->renamed);
}

static const struct sma_attribute attributes[] = {
	{ UMAD_SM_ATTR_LINEAR_FT, SMA_SETTABLE | SMA_SWITCH_ONLY, "LinearForwardingTable",
	  sim_mellanox_plain_block },
	{ UMAD_SM_ATTR_PORT_INFO, SMA_SETTABLE, "PortInfo", port_info },
	{ UMAD_SM_ATTR_NODE_INFO, 0, "NodeInfo", sim_node_info },
	{ UMAD_SM_ATTR_NODE_DESC, 0, "NodeDescription", sim_node_description },
	{ UMAD_SM_ATTR_SWITCH_INFO, SMA_SETTABLE | SMA_SWITCH_ONLY, "SwitchInfo", sim_switch_info },
	{ UMAD_SM_ATTR_PKEY_TABLE, SMA_SETTABLE, "P_KeyTable", pkey_table },
	{ UMAD_SM_ATTR_SLVL_TABLE, SMA_SETTABLE, "SLtoVLMappingTable", sl_to_vl },
	{ UMAD_SM_ATTR_VL_ARB_TABLE, SMA_SETTABLE, "VLArbitrationTable", arbitration },
	{ UMAD_SM_ATTR_MCAST_FT, SMA_SETTABLE | SMA_SWITCH_ONLY, "MulticastForwardingTable",
	  multicast_table },
	{ UMAD_SM_ATTR_GUID_INFO, SMA_SETTABLE, "GUIDInfo", guid_info },
	{ UMAD_SM_ATTR_MLNX_EXT_PORT_INFO, SMA_SETTABLE, "ExtendedPortInfo", vendor_port_info },
	{ MELLANOX_ATTR_CABLE_INFO, 0, "CableInfo", sim_mellanox_cable_info },
	{ MELLANOX_ATTR_GENERAL_INFO, 0, "GeneralInfo", general_info },
	{ MELLANOX_ATTR_ADAPTIVE_INFO, SMA_SETTABLE | SMA_SWITCH_ONLY, "ARInfo",
	  sim_adaptive_info },
	{ MELLANOX_ATTR_ADAPTIVE_GROUPS, SMA_SETTABLE | SMA_SWITCH_ONLY, "ARGroupTable",
	  sim_adaptive_groups },
	{ MELLANOX_ATTR_ADAPTIVE_LFT, SMA_SETTABLE | SMA_SWITCH_ONLY, "ARLinearForwardingTable",
	  sim_adaptive_lft },
	{ MELLANOX_ATTR_PRIVATE_INFO, SMA_SETTABLE | SMA_SWITCH_ONLY, "PrivateLFTInfo",
	  sim_private_info },
	{ ATTR_VIRTUALIZATION_INFO, SMA_SETTABLE, "VirtualizationInfo", sim_virtualization_info },
	{ ATTR_VPORT_STATE, 0, "VPortState", sim_vport_states },
	{ ATTR_VPORT_INFO, SMA_SETTABLE, "VPortInfo", sim_vport_attribute },
	{ ATTR_VPORT_PKEY_TABLE, SMA_SETTABLE, "VPortPKeyTable", sim_vport_attribute },
	{ ATTR_VNODE_INFO, 0, "VNodeInfo", sim_vport_attribute },
	{ ATTR_VNODE_DESCRIPTION, 0, "VNodeDescription", sim_vport_attribute },
	{ ATTR_VPORT_GUID_INFO, 0, "VPortGUIDInfo", sim_vport_attribute },
	{ 0 },
};

static const uint32_t switch_settings[] = {
	IB_SWITCH_LINEAR_TOP,
	IB_SWITCH_DEFAULT_PORT,
	IB_SWITCH_DEFAULT_MULTICAST_PORT,
	IB_SWITCH_DEFAULT_MULTICAST_OTHER_PORT,
	IB_SWITCH_LIFETIME,
	IB_SWITCH_MULTICAST_TOP,
	0,
};

const struct sim_dialect sim_infiniband = {
	.attributes = attributes,
	.host_caps = { .vendor_id = VENDOR_MELLANOX, .device_id = 0x101b, .partition_cap = 128 },
	.switch_caps = { .vendor_id = VENDOR_MELLANOX,
			 .device_id = 0xd2f0,
			 .partition_cap = 8,
			 .enforcement_cap = 32,
			 .lft_cap = LID_UNICAST_MAX + 1,
			 .mft_cap = 4096 },
	.port_caps = { .mtu_cap = 5, .vl_cap = 8, .rate_cap = { 4, SPEED_EDR } },
	.packet_size = IB_PACKET_SIZE,
	.first_mlid = MLID_FIRST,
	.switch_settings = switch_settings,
	.m_key_violations = IB_PORT_M_KEY_VIOLATIONS,
	.p_key_violations = IB_PORT_P_KEY_VIOLATIONS,
	.agent_pkey = PKEY_FULL | PKEY_DEFAULT,
	.trap_state = PORT_INIT,
	.reset_port = reset_port,
	.reset_switch = reset_switch,
	.new_table = new_table,
	.hop = hop,
	.describe_trap = describe_trap,
};
