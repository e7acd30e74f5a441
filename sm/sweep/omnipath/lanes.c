/*
 * Service levels, channels and lanes.
 *
 * A port's SC-VL maps cannot change once it is Armed, so they say nothing of the policy: SC n goes
 * on VL n mod 8, and switches keep a packet's SC. The policy lies in the end ports' SL-SC maps,
 * which are planned for every lane that routes may ever use. So neither a reload nor new routes
 * take a link down. A link with fewer VLs folds the SCs so that no VL carries two lanes.
 */
#include "ib/attr_opa.h"
#include "sm/sweep/links.h"
#include "sm/sweep/omnipath/omnipath.h"
#include "sm/sweep/tables.h"

enum {
	DATA_CHANNELS = 8,
	PACKET_HEADERS = 128, /* bytes, at most */
	MANAGEMENT_MTU = 4, /* 2,048 bytes */
	MANAGEMENT_PACKETS = 2,
	TRANSFER_PACKET = 128, /* bytes: the unit of wire and replay depths */
	CREDIT_RETURN_14_BIT = 2304, /* bytes that arrive while credits go back */
	CREDIT_RETURN = 4224,
	MAPS_PER_SMP = OPA_DIRECTED_DATA_SIZE / OPA_MAP_SIZE,
};

struct lanes {
	struct vl_tables tables; /* for VL, read SC */
	uint8_t sc_to_vl[OPA_LANES];
	uint32_t used; /* a bit for each data VL */
};

static unsigned lane_cap(const struct sweep *sweep)
{
	return CLAMP(sweep->policy->routing.lanes, 1, DATA_CHANNELS);
}

static uint8_t fold(unsigned channel, unsigned vls, unsigned lanes)
{
	return channel < vls ? channel : channel % MAX(vls / lanes * lanes, lanes) % vls;
}

static void compile(const struct sweep *sweep, port_id port, enum port_role role,
		    struct vl_tables *tables)
{
	const uint8_t *info = port_info_of(sweep, port);
	struct vl_query query = {
		.role = role,
		.vls = MIN(sweep->policy->subnet.vl_cap ?: DATA_CHANNELS, DATA_CHANNELS),
		.lane_count = lane_cap(sweep),
		.high_cap = field_get(info, OPA_PORT_ARBITRATION_HIGH_CAP),
		.low_cap = field_get(info, OPA_PORT_ARBITRATION_LOW_CAP),
	};

	grants_vl_tables(sweep->grants, &query, tables);
}

static void plan_lanes(const struct sweep *sweep, port_id port, struct lanes *lanes)
{
	unsigned vls = link_vls(sweep, port);
	struct vl_tables hosts;

	compile(sweep, port, port_role_of(sweep->fabric, port), &lanes->tables);
	compile(sweep, port, ROLE_HOST, &hosts);
	for (unsigned sc = 0; sc < OPA_LANES; sc++)
		lanes->sc_to_vl[sc] = fold(sc % DATA_CHANNELS, vls, lane_cap(sweep));
	lanes->sc_to_vl[OPA_MANAGEMENT_LANE] = OPA_MANAGEMENT_LANE;
	lanes->used = 0;
	for (unsigned sc = 0; sc < MAX(lanes->tables.vls_used, hosts.vls_used); sc++)
		lanes->used |= 1U << lanes->sc_to_vl[sc];
}

void opa_want_lanes(const struct sweep *sweep, port_id port, uint8_t *info)
{
	unsigned queue = sweep->policy->subnet.vl_stall_count << field_bits(OPA_PORT_HOQ_LIFE) |
			 link_hoq_lifetime(sweep, port);
	struct lanes lanes;

	plan_lanes(sweep, port, &lanes);
	field_put(info, OPA_PORT_OPERATIONAL_VLS, link_vls(sweep, port));
	field_put(info, OPA_PORT_VL_HIGH_LIMIT, lanes.tables.high_limit);
	for (unsigned vl = 0; vl < OPA_LANES; vl++) {
		bool management = vl == OPA_MANAGEMENT_LANE;

		if (!management && !(lanes.used >> vl & 1))
			continue;
		field_put(info, field_at(OPA_PORT_NEIGHBOR_MTU, vl),
			  management ? MANAGEMENT_MTU : link_mtu(sweep, port));
		if (!is_end_port(sweep, port))
			field_put(info, field_at(OPA_PORT_TRANSMIT_QUEUE, vl), queue);
	}
}

static void configure_service_levels(struct sweep *sweep, port_id port, const struct lanes *lanes)
{
	uint8_t sl_to_sc[OPA_MAP_SIZE], sc_to_sl[OPA_MAP_SIZE];

	memset(sl_to_sc, OPA_MANAGEMENT_LANE, sizeof(sl_to_sc));
	memset(sc_to_sl, OPA_MANAGEMENT_LANE, sizeof(sc_to_sl));
	for (unsigned sl = SL_COUNT; sl--;) {
		sl_to_sc[sl] = lanes->tables.sl_to_vl[sl];
		if (sl_to_sc[sl] != OPA_MANAGEMENT_LANE)
			sc_to_sl[sl_to_sc[sl]] = sl;
	}
	table_ensure(sweep, table_at(sweep, port, OPA_ATTR_SL_TO_SC, 0, OPA_MAP_SIZE), sl_to_sc);
	table_ensure(sweep, table_at(sweep, port, OPA_ATTR_SC_TO_SL, 0, OPA_MAP_SIZE), sc_to_sl);
}

/* `data` of the operation is the wanted map, and `value` how many of its SCs are in use. */
static void compare_fixed_map(struct sweep *sweep, const struct operation *operation,
			      const uint8_t *held)
{
	struct name subject = state_subject(sweep, operation->port);

	state_file(sweep, operation, held);
	if (memcmp(held, operation->data, operation->value) != 0)
		journal_open_problem(sweep->subnet->journal, SEVERITY_WARNING, "fixed_lanes",
				     subject.text,
				     "%s maps service channels to other lanes than it should, and "
				     "cannot change that while its link is up; reset the port",
				     port_name(sweep->fabric, operation->port).text);
}

static void configure_channel_lanes(struct sweep *sweep, port_id port, uint16_t attribute,
				    const struct lanes *lanes)
{
	static const struct operation_type check = { .answered = compare_fixed_map };
	struct operation place = table_at(sweep, port, attribute, 0, OPA_MAP_SIZE);
	const uint8_t *held =
		device_get(sweep->devices[node_id_of(sweep, port)], attribute, place.index, 0);

	if (sweep->fabric->ports[port].state < PORT_ARMED) {
		journal_close_problem(sweep->subnet->journal, "fixed_lanes",
				      state_subject(sweep, port).text);
		table_ensure(sweep, place, lanes->sc_to_vl);
		return;
	}
	place.type = &check;
	place.value = lanes->tables.vls_used;
	if (!held || memcmp(held, lanes->sc_to_vl, place.value) != 0)
		exchange_add(sweep, place, lanes->sc_to_vl);
}

static void configure_arbitration(struct sweep *sweep, port_id port, const struct lanes *lanes,
				  enum opa_arbitration_section section)
{
	bool high = section == OPA_ARBITRATION_HIGH;
	const struct arbitration_entry *from = high ? lanes->tables.high : lanes->tables.low;
	struct arbitration_entry table[OPA_ARBITRATION_SIZE / 2] = { 0 };

	for (unsigned i = 0; i < (high ? lanes->tables.high_count : lanes->tables.low_count); i++)
		table[i] =
			(struct arbitration_entry){ lanes->sc_to_vl[from[i].vl], from[i].weight };
	table_ensure(sweep,
		     table_at(sweep, port, UMAD_SM_ATTR_VL_ARB_TABLE, section, sizeof(table)),
		     table);
}

static unsigned depth(const uint8_t *info, uint32_t high, uint32_t low)
{
	return field_get(info, high) << 8 | field_get(info, low);
}

/* What a sender has in flight before the first credit can be back. */
static unsigned wire_bytes(const uint8_t *near, const uint8_t *far)
{
	unsigned wire = MAX(depth(near, OPA_PORT_WIRE_DEPTH_HIGH, OPA_PORT_WIRE_DEPTH),
			    depth(far, OPA_PORT_WIRE_DEPTH_HIGH, OPA_PORT_WIRE_DEPTH));
	unsigned replay = depth(near, OPA_PORT_REPLAY_DEPTH_HIGH, OPA_PORT_REPLAY_DEPTH);

	return TRANSFER_PACKET * MIN(wire, replay) +
	       (field_get(near, OPA_PORT_CRC_ACTIVE) == OPA_CRC_14_BIT ? CREDIT_RETURN_14_BIT :
									 CREDIT_RETURN);
}

/*
 * Shares out the neighbour's buffer, in its units. Each VL owns one packet, so that none can starve
 * another, and enough more to keep the wire busy if there is room. All may use the rest.
 */
static bool share_buffers(const uint8_t *near, const uint8_t *far, uint32_t data_vls, unsigned mtu,
			  uint8_t *table)
{
	unsigned unit = 8U << field_get(far, OPA_PORT_BUFFER_UNIT);
	unsigned left = field_get(far, OPA_PORT_BUFFER_SPACE), count = __builtin_popcount(data_vls);
	unsigned packet = (mtu_bytes(mtu) + PACKET_HEADERS + unit - 1) / unit;
	unsigned management =
		(MANAGEMENT_PACKETS * (mtu_bytes(MANAGEMENT_MTU) + PACKET_HEADERS) + unit - 1) /
		unit;
	bool can_share = field_get(near, OPA_PORT_CAPABILITIES3) & OPA_CAP3_SHARED_SPACE;

	if (count * packet + management > left)
		return false;
	left -= count * packet + management;

	unsigned wire = MIN((wire_bytes(near, far) + unit - 1) / unit, left / (count + 1));

	left -= wire * (count + 1);
	field_put(table, OPA_BUFFER_SHARED_LIMIT, can_share ? left : 0);
	field_put(table, OPA_BUFFER_DEDICATED(OPA_MANAGEMENT_LANE), management + wire);
	field_put(table, OPA_BUFFER_SHARED(OPA_MANAGEMENT_LANE), can_share ? left : 0);
	for (; data_vls; data_vls &= data_vls - 1) {
		unsigned vl = __builtin_ctz(data_vls);

		field_put(table, OPA_BUFFER_DEDICATED(vl),
			  packet + wire + (can_share ? 0 : left / count));
		field_put(table, OPA_BUFFER_SHARED(vl), can_share ? left : 0);
	}
	return true;
}

static void configure_buffers(struct sweep *sweep, port_id port, const struct lanes *lanes)
{
	const uint8_t *far = port_info_of(sweep, link_peer(sweep, port));
	struct name subject = state_subject(sweep, port);
	uint8_t table[OPA_BUFFER_CONTROL_SIZE] = { 0 };

	if (far && share_buffers(port_info_of(sweep, port), far, lanes->used, link_mtu(sweep, port),
				 table)) {
		journal_close_problem(sweep->subnet->journal, "buffer_space", subject.text);
		table_ensure(sweep,
			     table_at(sweep, port, OPA_ATTR_BUFFER_CONTROL, 0, sizeof(table)),
			     table);
		return;
	}
	sweep->ports[port].failed = sweep->unfinished = true;
	if (far)
		journal_open_problem(
			sweep->subnet->journal, SEVERITY_ERROR, "buffer_space", subject.text,
			"the neighbour of %s cannot buffer one packet for each of %d lanes; "
			"lower the MTU cap, or use fewer lanes or classes",
			port_name(sweep->fabric, port).text, __builtin_popcount(lanes->used));
}

static struct operation all_channel_maps(port_id port0)
{
	return (struct operation){ .port = port0,
				   .attribute = OPA_ATTR_SC_TO_SC,
				   .size = OPA_MAP_SIZE,
				   .index = DEVICE_ANY_PORT,
				   .block = DEVICE_ANY_PORT,
				   .slow = true };
}

static void write_identity(uint8_t *map)
{
	for (unsigned sc = 0; sc < OPA_MAP_SIZE; sc++)
		map[sc] = sc;
}

static const uint8_t *filed_channel_map(const struct sweep *sweep, port_id port0)
{
	return device_get(sweep->devices[node_id_of(sweep, port0)], OPA_ATTR_SC_TO_SC,
			  DEVICE_ANY_PORT, DEVICE_ANY_PORT);
}

/* Writes them all, unless that is under way. */
static void distrust_channel_maps(struct sweep *sweep, const struct operation *operation,
				  int status G_GNUC_UNUSED)
{
	uint8_t identity[OPA_MAP_SIZE];

	if (!filed_channel_map(sweep, operation->port))
		return;
	write_identity(identity);
	device_forget_all(&sweep->devices[node_id_of(sweep, operation->port)], OPA_ATTR_SC_TO_SC,
			  DEVICE_ANY_PORT);
	table_ensure(sweep, all_channel_maps(operation->port), identity);
}

static void compare_channel_maps(struct sweep *sweep, const struct operation *operation,
				 const uint8_t *maps)
{
	for (unsigned i = 0; i < operation->size; i++) {
		if (maps[i] != i % OPA_MAP_SIZE) {
			distrust_channel_maps(sweep, operation, 0);
			return;
		}
	}
}

/* One Set writes them all. On a switch that is in use they are read, and only then written. */
static void configure_channel_maps(struct sweep *sweep, port_id port0)
{
	static const struct operation_type check = { .answered = compare_channel_maps,
						     .failed = distrust_channel_maps };
	unsigned ports = node_of(sweep->fabric, port0)->port_count;
	struct operation all = all_channel_maps(port0);
	uint8_t identity[OPA_MAP_SIZE];

	write_identity(identity);
	if (filed_channel_map(sweep, port0) || sweep->fabric->ports[port0].state != PORT_ACTIVE) {
		table_ensure(sweep, all, identity);
		return;
	}
	state_file(sweep, &all, identity);
	for (unsigned in = 1; in <= ports; in++)
		for (unsigned out = 1; out <= ports; out += MAPS_PER_SMP)
			exchange_add(
				sweep,
				(struct operation){ .type = &check,
						    .port = port0,
						    .attribute = OPA_ATTR_SC_TO_SC,
						    .size = MIN(ports + 1 - out, MAPS_PER_SMP) *
							    OPA_MAP_SIZE,
						    .index = out,
						    .block = in },
				NULL);
}

void opa_configure_lanes(struct sweep *sweep, port_id port)
{
	bool is_port0 = !sweep->fabric->ports[port].number;
	struct lanes lanes;

	if (is_port0)
		configure_channel_maps(sweep, port);
	if (!is_port0 && !port_has_link(sweep, port))
		return;
	plan_lanes(sweep, port, &lanes);
	if (is_end_port(sweep, port))
		configure_service_levels(sweep, port, &lanes);
	if (!port_has_link(sweep, port))
		return;
	configure_channel_lanes(sweep, port, OPA_ATTR_SC_TO_VLT, &lanes);
	if (!is_port0)
		configure_channel_lanes(sweep, port, OPA_ATTR_SC_TO_VLNT, &lanes);
	if (!(field_get(port_info_of(sweep, end_port_of(sweep->fabric, port)),
			OPA_PORT_CAPABILITIES3) &
	      OPA_CAP3_FIXED_SCHEDULING)) {
		configure_arbitration(sweep, port, &lanes, OPA_ARBITRATION_LOW);
		configure_arbitration(sweep, port, &lanes, OPA_ARBITRATION_HIGH);
	}
	if (!is_port0)
		configure_buffers(sweep, port, &lanes);
}
