/* InfiniBand's congestion control agent. */
#include "hw/sim/congestion.h"

enum attribute {
	INFO = 0x11,
	KEY_INFO,
	LOG,
	SWITCH_SETTING,
	PORT_SETTING,
	HOST_SETTING,
	TABLE,
	TIMESTAMP
};

enum { PORTS_PER_BLOCK = 32, TICK_NANOSECONDS = 1024 };

enum { KEY_INFO_KEY = FIELD(0, 0, 64), KEY_INFO_PROTECTS = FIELD(8, 0, 1) };
enum { KEY_INFO_VIOLATIONS = FIELD(12, 0, 16) };

static bool admits_key(struct sma_request *request, uint64_t key)
{
	uint8_t *info = sim_congestion_of(request)->key_info;
	uint64_t own = field_get(info, KEY_INFO_KEY);

	request->hide_m_key = own && own != key;
	if (!request->hide_m_key || (!request->set && !field_get(info, KEY_INFO_PROTECTS)))
		return true;
	field_put(info, KEY_INFO_VIOLATIONS,
		  MIN(field_get(info, KEY_INFO_VIOLATIONS) + 1, UINT16_MAX));
	sim_sma_refuse(request, SIM_REFUSED_M_KEY, "the CC_Key is wrong");
	return false;
}

static uint16_t serve_read_only(struct sma_request *request, uint16_t attribute)
{
	if (request->set)
		return sim_sma_refuse(request, SIM_REFUSED_UNSUPPORTED, "it cannot be set");
	memset(request->data, 0, request->room);
	switch (attribute) {
	case UMAD_ATTR_CLASS_PORT_INFO:
		request->data[0] = UMAD_BASE_VERSION;
		request->data[1] = CC_CLASS_VERSION;
		return 0;
	case INFO:
		return sim_congestion_info(request);
	case LOG:
		request->data -= CC_DATA_OFFSET - CC_LOG_OFFSET;
		return sim_congestion_log(request, request->room + CC_DATA_OFFSET - CC_LOG_OFFSET);
	case TIMESTAMP:
		field_put(request->data, FIELD(0, 0, 32),
			  request->sim->now * 1000 / TICK_NANOSECONDS);
		return 0;
	default:
		return sim_sma_refuse(request, SIM_REFUSED_UNSUPPORTED,
				      "the device has no such attribute");
	}
}

static uint16_t serve(struct sma_request *request, uint16_t attribute)
{
	if (request->modifier > (attribute == TABLE || attribute == PORT_SETTING ? UINT8_MAX : 0))
		return sim_sma_refuse(request, SIM_REFUSED_MODIFIER, "there is no such block");
	switch (attribute) {
	case KEY_INFO:
		sim_exchange(request, 0, sim_congestion_of(request)->key_info,
			     SIM_CC_KEY_INFO_SIZE);
		if (request->hide_m_key)
			field_put(request->data, KEY_INFO_KEY, 0);
		return 0;
	case SWITCH_SETTING:
		return sim_congestion_switch_setting(request);
	case PORT_SETTING:
		return sim_congestion_ports(request, request->modifier * PORTS_PER_BLOCK,
					    PORTS_PER_BLOCK);
	case HOST_SETTING:
		return sim_congestion_host_setting(request);
	case TABLE:
		return sim_congestion_table(request, request->modifier, 1);
	default:
		return serve_read_only(request, attribute);
	}
}

void sim_congestion_receive(struct sim *sim, struct mad_packet *packet)
{
	uint16_t attribute = field_get(packet->mad, MAD_ATTRIBUTE), status;
	uint8_t *payload = packet->mad + MAD_HEADER_SIZE;
	struct sma_request request = {
		.sim = sim,
		.node = live_port(sim, packet->to)->node,
		.entry = packet->entry,
		.end = packet->to,
		.set = field_get(packet->mad, MAD_METHOD) == UMAD_METHOD_SET,
		/* So that a refusal does not name the SMP attribute that has the same ID. */
		.attribute = UMAD_CLASS_CONG_MGMT << 8 | attribute,
		.modifier = field_get(packet->mad, MAD_MODIFIER),
		.data = payload + CC_DATA_OFFSET,
		.room = IB_PACKET_SIZE - MAD_HEADER_SIZE - CC_DATA_OFFSET,
	};

	sim->stats.congestion_requests++;
	sim->stats.congestion_sets += request.set;
	if (device_of(sim, packet->to)->lacks_congestion_control) {
		status = sim_sma_refuse(&request, SIM_REFUSED_UNSUPPORTED,
					"the device has no congestion control");
	} else if (field_get(packet->mad, MAD_BASE_VERSION) != UMAD_BASE_VERSION ||
		   field_get(packet->mad, MAD_CLASS_VERSION) != CC_CLASS_VERSION) {
		sim_sma_refuse(&request, SIM_REFUSED_UNSUPPORTED, "the version is wrong");
		status = UMAD_STATUS_BAD_VERSION;
	} else if (admits_key(&request, field_get(payload, CC_KEY))) {
		status = serve(&request, attribute);
	} else {
		return;
	}
	sim_wire_reply(sim, packet, status);
}
