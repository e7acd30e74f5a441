/* Omni-Path devices: their tables, Aggregates, lanes and management P_Keys. */
#include "hw/sim/omnipath.h"

#include <infiniband/umad_sm.h>
#include <infiniband/umad_types.h>

#include "hw/sim/choices.h"

#include "hw/sim/congestion.h"

enum {
	INTEL = 0x001175,
	PKEY_MANAGEMENT = PKEY_FULL | PKEY_DEFAULT,
	LANE_MASK = OPA_LANES - 1,
	ALL_LFT_BLOCKS = 1 << 18,
	ALL_MFT_BLOCKS = 1 << 20,
	ARBITRATION_LIST_SIZE = 2 * OPA_ARBITRATION_CAP,
	ARBITRATION_MATRIX_SIZE = 4 * OPA_LANES,
};

static unsigned count_of(const struct sma_request *request)
{
	return request->modifier >> OPA_COUNT_SHIFT;
}

static uint16_t refuse_modifier(struct sma_request *request)
{
	return sim_sma_refuse(request, SIM_REFUSED_MODIFIER,
			      "there is no such port, block or section");
}

uint16_t sim_opa_check_size(struct sma_request *request, unsigned count, size_t size)
{
	size_t total = (count - 1) * OPA_PADDED(size) + size;

	if (!count || total > request->room)
		return sim_sma_refuse(request, SIM_REFUSED_MODIFIER,
				      "the count is 0, or more than one MAD holds");
	if (request->set && total > request->given)
		return sim_sma_refuse(request, SIM_REFUSED_VALUE,
				      "the Set is shorter than its count");
	return 0;
}

/* A switch serves every port even if it refuses one. */
uint16_t sim_opa_each_port(struct sma_request *request, size_t size, opa_port_handler *serve)
{
	const struct node *node = &request->sim->fabric->nodes[request->node];
	unsigned count = count_of(request), number = request->modifier & 0xff;
	bool all = request->set && request->modifier & OPA_ALL_PORTS && node_is_switch(node);
	uint16_t status = sim_opa_check_size(request, count, size);
	uint8_t *data = request->data, given[OPA_ARBITRATION_SIZE];

	if (status)
		return status;
	if (node_is_switch(node) && !all ? number + count - 1 > node->port_count :
					   count != 1 || (all && number > node->port_count))
		return refuse_modifier(request);

	port_id first = node_is_switch(node) ? node->first_port + number : request->entry;

	memcpy(given, data, size);
	for (unsigned i = 0; i < (all ? node->port_count + 1 - number : count); i++) {
		request->data = all ? memcpy(data, given, size) : data + i * OPA_PADDED(size);
		status = serve(request, first + i) ?: status;
	}
	request->data = data;
	request->length = (count - 1) * OPA_PADDED(size) + size;
	return status;
}

/* For an attribute that has one instance and no modifier. */
static uint16_t whole(struct sma_request *request, size_t size, sma_handler *serve)
{
	if (request->modifier)
		return refuse_modifier(request);
	return sim_opa_check_size(request, 1, size) ?: serve(request);
}

static uint16_t node_description(struct sma_request *request)
{
	return whole(request, DESCRIPTION_SIZE, sim_node_description);
}

static uint16_t node_info(struct sma_request *request)
{
	return whole(request, OPA_NODE_INFO_SIZE, sim_node_info);
}

static uint16_t switch_info(struct sma_request *request)
{
	return whole(request, OPA_SWITCH_INFO_SIZE, sim_switch_info);
}

static uint16_t end_port_table(struct sma_request *request, enum sim_table table, size_t size)
{
	uint16_t status =
		request->modifier ? refuse_modifier(request) : sim_opa_check_size(request, 1, size);

	if (!status)
		sim_exchange(request, 0, sim_table(request->sim, request->end, table), size);
	return status;
}

static uint16_t sl_to_sc(struct sma_request *request)
{
	request->rerouted = request->set;
	return end_port_table(request, TABLE_SL_TO_SC, OPA_MAP_SIZE);
}

static uint16_t sc_to_sl(struct sma_request *request)
{
	return end_port_table(request, TABLE_SC_TO_SL, OPA_MAP_SIZE);
}

static uint16_t port_sc_to_vl(struct sma_request *request, port_id port)
{
	enum sim_table table =
		request->attribute == OPA_ATTR_SC_TO_VLT ? TABLE_SC_TO_VLT : TABLE_SC_TO_VLNT;

	if (request->set && !is_base_port0(request->sim, port) &&
	    (live_port(request->sim, port)->state >= PORT_ARMED ||
	     request->modifier & OPA_ASYNC_UPDATE))
		return sim_sma_refuse(request, SIM_REFUSED_STATE,
				      "SC-VL maps are fixed once the port is Armed");
	sim_exchange(request, 0, sim_table(request->sim, port, table), OPA_MAP_SIZE);
	return 0;
}

static uint16_t sc_to_vl(struct sma_request *request)
{
	return sim_opa_each_port(request, OPA_MAP_SIZE, port_sc_to_vl);
}

/* All the ports of a switch share one. */
static uint16_t port_receive_map(struct sma_request *request, port_id port G_GNUC_UNUSED)
{
	sim_exchange(request, 0, sim_table(request->sim, request->end, TABLE_SC_TO_VLR),
		     OPA_MAP_SIZE);
	return 0;
}

static uint16_t receive_map(struct sma_request *request)
{
	return sim_opa_each_port(request, OPA_MAP_SIZE, port_receive_map);
}

/* The blocks go to successive outputs, or with OPA_ALL_OUTPUTS to successive inputs. */
static uint16_t sc_to_sc(struct sma_request *request)
{
	const struct node *node = &request->sim->fabric->nodes[request->node];
	unsigned count = count_of(request), last = node->port_count;
	unsigned input = request->modifier >> OPA_INPUT_SHIFT & 0xff,
		 output = request->modifier & 0xff;
	bool all_inputs = request->modifier & OPA_ALL_INPUTS;
	bool all_outputs = request->modifier & OPA_ALL_OUTPUTS;
	uint16_t status = sim_opa_check_size(request, count, OPA_MAP_SIZE);

	if (status)
		return status;
	if (!input || !output || MAX(input, output) > last ||
	    (all_outputs ? input : output) + count - 1 > last ||
	    (!request->set && (all_inputs || all_outputs)))
		return refuse_modifier(request);
	for (unsigned i = 0; i < count; i++) {
		unsigned first_in = input + all_outputs * i, first_out = output + !all_outputs * i;

		for (unsigned out = first_out; out <= (all_outputs ? last : first_out); out++) {
			uint8_t *maps =
				sim_table(request->sim, node->first_port + out, TABLE_CHANNELS);

			for (unsigned in = first_in; in <= (all_inputs ? last : first_in); in++)
				sim_exchange(request, i * OPA_MAP_SIZE, maps + in * OPA_MAP_SIZE,
					     OPA_MAP_SIZE);
		}
	}
	request->rerouted = request->set;
	return 0;
}

static uint16_t port_arbitration(struct sma_request *request, port_id port)
{
	unsigned section = request->modifier >> OPA_SECTION_SHIFT & 0xff;
	size_t size =
		section == OPA_ARBITRATION_MATRIX ? ARBITRATION_MATRIX_SIZE : ARBITRATION_LIST_SIZE;

	if (section >= OPA_ARBITRATION_SECTIONS)
		return refuse_modifier(request);
	sim_exchange(request, 0,
		     sim_table(request->sim, port, TABLE_ARBITRATION) +
			     section * ARBITRATION_LIST_SIZE,
		     size);
	memset(request->data + size, 0, OPA_ARBITRATION_SIZE - size);
	return 0;
}

static uint16_t arbitration(struct sma_request *request)
{
	return sim_opa_each_port(request, OPA_ARBITRATION_SIZE, port_arbitration);
}

static uint16_t port_buffers(struct sma_request *request, port_id port)
{
	struct sim *sim = request->sim;
	port_id peer = live_port(sim, port)->peer;
	uint64_t total = field_get(request->data, OPA_BUFFER_SHARED_LIMIT);

	for (unsigned vl = 0; vl < OPA_LANES; vl++)
		total += field_get(request->data, OPA_BUFFER_DEDICATED(vl));
	if (request->set && peer != NO_PORT && total > info_get(sim, peer, OPA_PORT_BUFFER_SPACE))
		return sim_sma_refuse(request, SIM_REFUSED_VALUE,
				      "it shares out more buffer space than the neighbour has");
	sim_exchange(request, 0, sim_table(sim, port, TABLE_BUFFERS), OPA_BUFFER_CONTROL_SIZE);
	return 0;
}

static uint16_t buffer_control(struct sma_request *request)
{
	return sim_opa_each_port(request, OPA_BUFFER_CONTROL_SIZE, port_buffers);
}

static bool holds_limited_key(const uint8_t *block, unsigned capacity)
{
	for (unsigned i = 0; i < MIN(capacity, OPA_PKEYS_PER_BLOCK); i++)
		if (field_get(block, field_at(FIELD(0, 0, 16), i)) == PKEY_DEFAULT)
			return true;
	return false;
}

static uint16_t pkey_table(struct sma_request *request)
{
	const struct node *node = &request->sim->fabric->nodes[request->node];
	unsigned number = request->modifier >> OPA_PKEY_PORT_SHIFT & 0xff;
	unsigned block = request->modifier & 0x7ff;
	uint16_t status = sim_opa_check_size(request, count_of(request), OPA_BLOCK_SIZE);

	if (status)
		return status;
	if (node_is_switch(node) && number > node->port_count)
		return refuse_modifier(request);
	if (request->set && !node_is_switch(node) && !block &&
	    !holds_limited_key(request->data, node->partition_cap))
		return sim_sma_refuse(request, SIM_REFUSED_VALUE,
				      "an HFI's table must hold 0x7fff");
	return sim_pkey_blocks(request,
			       node_is_switch(node) ? node->first_port + number : request->entry,
			       block, count_of(request));
}

static uint16_t linear_table(struct sma_request *request)
{
	uint32_t block = request->modifier & (ALL_LFT_BLOCKS - 1);
	uint32_t blocks = request->sim->fabric->nodes[request->node].lft_cap / LFT_BLOCK;
	bool all = request->set && request->modifier & ALL_LFT_BLOCKS;
	uint16_t status = sim_opa_check_size(request, count_of(request), OPA_BLOCK_SIZE);

	while (!status) {
		status = sim_lft_blocks(request, block, all ? 1 : count_of(request));
		if (!all || ++block >= blocks)
			break;
	}
	return status;
}

static uint16_t multicast_table(struct sma_request *request)
{
	uint32_t first = (request->modifier & (ALL_MFT_BLOCKS - 1)) * OPA_MLIDS_PER_BLOCK;
	uint32_t cap = request->sim->fabric->nodes[request->node].mft_cap;
	bool all = request->set && request->modifier & ALL_MFT_BLOCKS;
	unsigned count = (all ? 1 : count_of(request)) * OPA_MLIDS_PER_BLOCK;
	uint16_t status = sim_opa_check_size(request, count_of(request), OPA_BLOCK_SIZE);

	while (!status) {
		status = sim_mft_masks(request, first, count,
				       request->modifier >> OPA_POSITION_SHIFT & 3,
				       OPA_PORTS_PER_MFT_MASK);
		first += count;
		if (!all || first >= cap)
			break;
	}
	return status;
}

/* As hfi1 does, it stops at the first failure, and marks the segment only if it is not served. */
static uint16_t aggregate(struct sma_request *request)
{
	unsigned count = request->modifier & 0xff;
	uint16_t status = 0;

	if (!count || count > OPA_SEGMENTS_MAX)
		return refuse_modifier(request);
	for (size_t offset = 0; count-- && !status;) {
		uint8_t *header = request->data + offset;
		struct sma_request part = *request;

		if (offset + OPA_SEGMENT_HEADER_SIZE > request->given)
			return sim_sma_refuse(request, SIM_REFUSED_VALUE, "a segment is missing");
		part.attribute = field_get(header, OPA_SEGMENT_ATTRIBUTE);
		part.modifier = field_get(header, OPA_SEGMENT_MODIFIER);
		part.data = header + OPA_SEGMENT_HEADER_SIZE;
		part.room = part.given = 8 * field_get(header, OPA_SEGMENT_WORDS);
		part.length = 0;
		offset += OPA_SEGMENT_HEADER_SIZE + part.room;
		if (offset > (request->set ? request->given : request->room) ||
		    part.attribute == OPA_ATTR_AGGREGATE)
			return sim_sma_refuse(request, SIM_REFUSED_VALUE,
					      "a segment is too long, or an Aggregate itself");
		status = sim_sma_handle(&part);
		field_put(header, OPA_SEGMENT_ERROR, status == UMAD_STATUS_ATTR_NOT_SUPPORTED);
		request->length = MAX(offset, request->given);
	}
	return status;
}

static void reset_switch(struct sim *sim, node_id node)
{
	uint8_t *info = sim->nodes[node].switch_info;

	field_put(info, OPA_SWITCH_ROUTING_SUPPORTED, OPA_ROUTING_LINEAR);
	field_put(info, OPA_SWITCH_COLLECTIVE_MASK, 1);
	field_put(info, OPA_SWITCH_MULTICAST_MASK, 4);
}

static uint8_t *identity_maps(unsigned count)
{
	uint8_t *maps = g_malloc_n(count, OPA_MAP_SIZE);

	for (unsigned i = 0; i < count * OPA_MAP_SIZE; i++)
		maps[i] = i % OPA_MAP_SIZE;
	return maps;
}

static uint8_t *new_table(struct sim *sim, port_id port, enum sim_table table)
{
	uint8_t *keys;

	switch (table) {
	case TABLE_PKEYS:
		keys = g_malloc0_n(MAX(sim_pkey_capacity(sim, port), OPA_PKEY_INDEX_FULL + 1), 2);
		if (!is_base_port0(sim, port))
			field_put(keys + 2 * OPA_PKEY_INDEX_LIMITED, FIELD(0, 0, 16), PKEY_DEFAULT);
		if (sim_opa_management_allowed(sim, port))
			field_put(keys + 2 * OPA_PKEY_INDEX_FULL, FIELD(0, 0, 16), PKEY_MANAGEMENT);
		return keys;
	case TABLE_ARBITRATION:
		return g_malloc0(OPA_ARBITRATION_MATRIX * ARBITRATION_LIST_SIZE +
				 ARBITRATION_MATRIX_SIZE);
	case TABLE_BUFFERS:
		return g_malloc0(OPA_BUFFER_CONTROL_SIZE);
	case TABLE_CHANNELS:
		return identity_maps(node_of(sim->fabric, port)->port_count + 1);
	default:
		return identity_maps(1);
	}
}

static bool is_scheduled(struct sim *sim, port_id port, unsigned vl)
{
	const uint8_t *lists = sim_table(sim, port, TABLE_ARBITRATION);

	for (unsigned i = 0; i < 2 * ARBITRATION_LIST_SIZE; i += 2)
		if ((lists[i] & LANE_MASK) == vl && lists[i + 1])
			return true;
	return false;
}

static bool has_credits(struct sim *sim, port_id port, unsigned vl)
{
	const uint8_t *limits = sim_table(sim, port, TABLE_BUFFERS);

	return field_get(limits, OPA_BUFFER_DEDICATED(vl)) ||
	       (field_get(limits, OPA_BUFFER_SHARED(vl)) &&
		field_get(limits, OPA_BUFFER_SHARED_LIMIT));
}

/* A packet from a switch's port 0 still has its SL when it gets to the output. */
static struct sim_hop hop(struct sim *sim, port_id in, port_id out, uint8_t channel)
{
	const struct port *port = live_port(sim, out);
	unsigned input = in == NO_PORT ? 0 : live_port(sim, in)->number;
	const uint8_t *map = input ? sim_table(sim, out, TABLE_CHANNELS) + input * OPA_MAP_SIZE :
				     sim_table(sim, end_port_of(sim->fabric, out), TABLE_SL_TO_SC);
	struct sim_hop next = { .channel = map[channel & LANE_MASK] & LANE_MASK };

	next.vl = sim_table(sim, out, TABLE_SC_TO_VLT)[next.channel] & LANE_MASK;
	next.mtu = info_get(sim, out, field_at(OPA_PORT_NEIGHBOR_MTU, next.vl));
	if (on_switch(sim, out) && field_get(device_of(sim, out)->switch_info,
					     OPA_SWITCH_ROUTING_ENABLED) != OPA_ROUTING_LINEAR)
		next.dropped = "the switch has no routing mode enabled";
	else if (!(info_get(sim, out, OPA_PORT_FORMATS_ENABLED) &
		   info_get(sim, port->peer, OPA_PORT_FORMATS_ENABLED) & OPA_FORMAT_9B))
		next.dropped = "its packet format is not enabled at both ends";
	else if (next.channel == OPA_MANAGEMENT_LANE)
		next.dropped = "it maps to SC15";
	else if (next.vl >= port->vls)
		next.dropped = "its SC maps to a VL that is not in operation";
	else if (next.vl !=
		 (sim_table(sim, port->peer, TABLE_SC_TO_VLNT)[next.channel] & LANE_MASK))
		next.dropped = "the neighbour returns its credits to another VL";
	else if (!has_credits(sim, out, next.vl))
		next.dropped = "its VL has no buffer space";
	else if (!is_scheduled(sim, out, next.vl))
		next.dropped = "its VL has no weight in the arbitration tables";
	return next;
}

static const char *check_smp_pkey(struct sim *sim, const struct mad_packet *packet)
{
	if (packet->local)
		return (packet->pkey & PKEY_DEFAULT) == PKEY_DEFAULT ?
			       NULL :
			       "it carries no management P_Key";
	if (packet->pkey != PKEY_MANAGEMENT || !sim_opa_management_allowed(sim, packet->from))
		return "only a port that is allowed to manage, with P_Key 0xffff, may send it";
	return sim_pkey_match(sim, packet->to, packet->pkey) < 0 ?
		       "the device holds no management P_Key" :
		       NULL;
}

static void describe_trap(struct sim *sim, port_id port, const struct sim_trap_details *details,
			  uint8_t *notice)
{
	field_put(notice, OPA_NOTICE_ISSUER_PREFIX, info_get(sim, port, OPA_PORT_GID_PREFIX));
	field_put(notice, OPA_NOTICE_ISSUER_GUID, live_port(sim, port)->guid);
	field_put(notice, OPA_NOTICE_LID, details->sender ?: live_port(sim, port)->lid);
	if (details->number != UMAD_SM_LOCAL_CHANGES_TRAP)
		return;
	field_put(notice, OPA_NOTICE_CAPABILITIES, live_port(sim, port)->capabilities);
	field_put(notice, OPA_NOTICE_DESCRIPTION_CHANGED, details->renamed);
}

static const struct sma_attribute attributes[] = {
	{ OPA_ATTR_AGGREGATE, SMA_SETTABLE, "Aggregate", aggregate },
	{ UMAD_SM_ATTR_PORT_INFO, SMA_SETTABLE, "PortInfo", sim_opa_port_info },
	{ UMAD_SM_ATTR_NODE_INFO, 0, "NodeInfo", node_info },
	{ UMAD_SM_ATTR_NODE_DESC, 0, "NodeDescription", node_description },
	{ UMAD_SM_ATTR_SWITCH_INFO, SMA_SETTABLE | SMA_SWITCH_ONLY, "SwitchInfo", switch_info },
	{ UMAD_SM_ATTR_PKEY_TABLE, SMA_SETTABLE, "P_KeyTable", pkey_table },
	{ UMAD_SM_ATTR_LINEAR_FT, SMA_SETTABLE | SMA_SWITCH_ONLY, "LinearForwardingTable",
	  linear_table },
	{ UMAD_SM_ATTR_MCAST_FT, SMA_SETTABLE | SMA_SWITCH_ONLY, "MulticastForwardingTable",
	  multicast_table },
	{ UMAD_SM_ATTR_VL_ARB_TABLE, SMA_SETTABLE, "VLArbitrationTable", arbitration },
	{ OPA_ATTR_PORT_GROUP, SMA_SETTABLE | SMA_SWITCH_ONLY, "PortGroupTable",
	  sim_opa_port_groups },
	{ OPA_ATTR_PORT_GROUP_FORWARDING, SMA_SETTABLE | SMA_SWITCH_ONLY,
	  "PortGroupForwardingTable", sim_opa_group_forwarding },
	{ OPA_ATTR_PORT_STATE_INFO, SMA_SETTABLE, "PortStateInfo", sim_opa_port_state_info },
	{ OPA_ATTR_SL_TO_SC, SMA_SETTABLE, "SLtoSCMappingTable", sl_to_sc },
	{ OPA_ATTR_SC_TO_SL, SMA_SETTABLE, "SCtoSLMappingTable", sc_to_sl },
	{ OPA_ATTR_SC_TO_SC, SMA_SETTABLE | SMA_SWITCH_ONLY, "SCtoSCMappingTable", sc_to_sc },
	{ OPA_ATTR_SC_TO_VLT, SMA_SETTABLE, "SCtoVLtMappingTable", sc_to_vl },
	{ OPA_ATTR_SC_TO_VLNT, SMA_SETTABLE, "SCtoVLntMappingTable", sc_to_vl },
	{ OPA_ATTR_SC_TO_VLR, SMA_SETTABLE | SMA_SWITCH_ONLY, "SCtoVLrMappingTable", receive_map },
	{ OPA_ATTR_BUFFER_CONTROL, SMA_SETTABLE, "BufferControlTable", buffer_control },
	{ UMAD_SM_ATTR_LED_INFO, SMA_SETTABLE, "LEDInfo", sim_opa_led_info },
	{ UMAD_SM_ATTR_CABLE_INFO, 0, "CableInfo", sim_omnipath_cable_info },
	{ OPA_ATTR_CONGESTION_INFO, 0, "CongestionInfo", sim_opa_congestion },
	{ OPA_ATTR_SWITCH_CONGESTION_LOG, SMA_SWITCH_ONLY, "SwitchCongestionLog",
	  sim_opa_congestion },
	{ OPA_ATTR_SWITCH_CONGESTION_SETTING, SMA_SETTABLE | SMA_SWITCH_ONLY,
	  "SwitchCongestionSetting", sim_opa_congestion },
	{ OPA_ATTR_SWITCH_PORT_CONGESTION_SETTING, SMA_SETTABLE | SMA_SWITCH_ONLY,
	  "SwitchPortCongestionSetting", sim_opa_congestion },
	{ OPA_ATTR_HFI_CONGESTION_LOG, 0, "HFICongestionLog", sim_opa_congestion },
	{ OPA_ATTR_HFI_CONGESTION_SETTING, SMA_SETTABLE, "HFICongestionSetting",
	  sim_opa_congestion },
	{ OPA_ATTR_HFI_CONGESTION_TABLE, SMA_SETTABLE, "HFICongestionControlTable",
	  sim_opa_congestion },
	{ 0 },
};

static const uint32_t switch_settings[] = {
	OPA_SWITCH_LINEAR_TOP,
	OPA_SWITCH_MULTICAST_TOP,
	OPA_SWITCH_LIFETIME,
	OPA_SWITCH_PORT_GROUP_TOP,
	OPA_SWITCH_ADAPTIVE_ROUTING,
	OPA_SWITCH_ROUTING_ENABLED,
	0,
};

const struct sim_dialect sim_omnipath = {
	.attributes = attributes,
	.host_caps = { .vendor_id = INTEL, .device_id = 0x24f0, .partition_cap = 16 },
	.switch_caps = { .vendor_id = INTEL,
			 .device_id = 0x2718,
			 .partition_cap = 32,
			 .enforcement_cap = 32,
			 .lft_cap = LID_UNICAST_MAX + 1,
			 .mft_cap = 0x2000 },
	.port_caps = { .mtu_cap = 7, .vl_cap = 8, .rate_cap = { 4, SPEED_OPA_25G } },
	.packet_size = OPA_MAD_SIZE,
	.first_mlid = OPA_MLID_FIRST,
	.switch_settings = switch_settings,
	.m_key_violations = OPA_PORT_M_KEY_VIOLATIONS,
	.p_key_violations = OPA_PORT_P_KEY_VIOLATIONS,
	.agent_pkey = PKEY_DEFAULT,
	.trap_state = PORT_ACTIVE,
	.reset_port = sim_opa_reset_port,
	.reset_switch = reset_switch,
	.link_changed = sim_opa_link_changed,
	.new_table = new_table,
	.hop = hop,
	.check_smp_pkey = check_smp_pkey,
	.describe_trap = describe_trap,
};
