/*
 * Service levels, channels and lanes.
 *
 * A port's SC-VL maps cannot change once it is Armed, so they say nothing of the policy: SC n goes
 * on VL n mod 8, or what is left of that on a link with fewer VLs. The policy lies in the end
 * ports' SL-SC maps, and the lanes in the switches' SC-SC maps, which without lanes keep a packet's
 * SC. So neither a reload nor new routes take a link down.
 */
#include "sm/sweep/dialect/private.h"

enum {
	PACKET_HEADERS = 128, /* bytes, at most */
	MANAGEMENT_MTU = 4, /* 2,048 bytes */
	MANAGEMENT_PACKETS = 2,
	TRANSFER_PACKET = 128, /* bytes: the unit of wire and replay depths */
	CREDIT_RETURN_14_BIT = 2304, /* bytes that arrive while credits go back */
	CREDIT_RETURN = 4224,
	MAPS_PER_READ = 31, /* what one segment of an Aggregate can hold */
};

struct vl_plan {
	struct vl_tables tables; /* for VL, read SC */
	uint8_t sc_to_vl[OPA_LANES];
	uint32_t used; /* a bit for each data VL */
};

struct vl_query opa_vl_query(const struct model *model, port_id port)
{
	const uint8_t *info = port_info_of(model, port);

	return (struct vl_query){ .role = port_role_of(model->fabric, port),
				  .vls = link_vls(model, port),
				  .split = model->ports[port].is_split,
				  .high_cap = field_get(info, OPA_PORT_ARBITRATION_HIGH_CAP),
				  .low_cap = field_get(info, OPA_PORT_ARBITRATION_LOW_CAP) };
}

/* An SC means the same on all links but the split ones, where the switch chooses it. */
static void compile(const struct writer *writer, port_id port, enum port_role role,
		    struct vl_tables *tables)
{
	struct vl_query query = opa_vl_query(writer->model, port);

	query.role = role;
	if (!query.split)
		query.vls = MIN(writer->model->policy->subnet.vl_cap ?: OPA_DATA_CHANNELS,
				OPA_DATA_CHANNELS);
	grants_vl_tables(writer->intent->grants, &query, tables);
}

static void map_channels(unsigned vls, uint8_t *sc_to_vl)
{
	for (unsigned sc = 0; sc < OPA_LANES; sc++)
		sc_to_vl[sc] = sc % OPA_DATA_CHANNELS % vls;
	sc_to_vl[OPA_MANAGEMENT_LANE] = OPA_MANAGEMENT_LANE;
}

/* A switch announces these on port 0, though the first models do so on each port. */
static bool has_capability(const struct model *model, port_id port, enum opa_port_capability3 bit)
{
	const uint8_t *own = port_info_of(model, port),
		      *end = port_info_of(model, end_port_of(model->fabric, port));

	return (own && field_get(own, OPA_PORT_CAPABILITIES3) & bit) ||
	       (end && field_get(end, OPA_PORT_CAPABILITIES3) & bit);
}

/* No map leads to port 0, so packets come to it with their SC of lane 1. */
static bool takes_raised(const struct writer *writer, port_id port)
{
	return writer->intent->manages_lanes && !writer->fabric->ports[port].number;
}

static void plan_vls(const struct writer *writer, port_id port, struct vl_plan *plan)
{
	struct vl_tables hosts;

	compile(writer, port, port_role_of(writer->fabric, port), &plan->tables);
	compile(writer, port, ROLE_HOST, &hosts);
	map_channels(link_vls(writer->model, port), plan->sc_to_vl);
	plan->used = 0;
	for (unsigned sc = 0; sc < MAX(plan->tables.vls_used, hosts.vls_used); sc++)
		plan->used |= 1U << plan->sc_to_vl[sc];
	plan->used |= plan->used << plan->tables.raise;
	for (unsigned sc = 0; takes_raised(writer, port) && sc < OPA_LANES; sc++)
		if (opa_class_of(sc) < hosts.vls_used)
			plan->used |= 1U << plan->sc_to_vl[sc];
}

/*
 * hfi1 tells programs the largest MTU of any VL, in use or not. But a live link may carry packets
 * on any VL until the last of the old maps has been replaced.
 */
static unsigned unused_mtu(const struct model *model, port_id port, unsigned held)
{
	return model->fabric->ports[port].state < PORT_ARMED ? 0 : MIN(held, link_mtu(model, port));
}

void opa_want_vls(const struct writer *writer, port_id port, uint8_t *info)
{
	unsigned queue = writer->model->policy->subnet.vl_stall_count
				 << field_bits(OPA_PORT_HOQ_LIFE) |
			 link_hoq_lifetime(writer, port);
	struct vl_plan plan;

	plan_vls(writer, port, &plan);
	field_put(info, OPA_PORT_OPERATIONAL_VLS, link_vls(writer->model, port));
	field_put(info, OPA_PORT_VL_HIGH_LIMIT, plan.tables.high_limit);
	for (unsigned vl = 0; vl < OPA_LANES; vl++) {
		bool management = vl == OPA_MANAGEMENT_LANE;
		uint32_t mtu = field_at(OPA_PORT_NEIGHBOR_MTU, vl);

		if (!management && !(plan.used >> vl & 1)) {
			field_put(info, mtu, unused_mtu(writer->model, port, field_get(info, mtu)));
			continue;
		}
		field_put(info, mtu, management ? MANAGEMENT_MTU : link_mtu(writer->model, port));
		if (!is_end_port(writer->fabric, port))
			field_put(info, field_at(OPA_PORT_TRANSMIT_QUEUE, vl), queue);
	}
}

static void configure_service_levels(struct writer *writer, port_id port,
				     const struct vl_plan *plan)
{
	uint8_t sl_to_sc[OPA_MAP_SIZE], sc_to_sl[OPA_MAP_SIZE];

	memset(sl_to_sc, OPA_MANAGEMENT_LANE, sizeof(sl_to_sc));
	memset(sc_to_sl, OPA_MANAGEMENT_LANE, sizeof(sc_to_sl));
	for (unsigned sl = SL_COUNT; sl--;) {
		sl_to_sc[sl] = plan->tables.sl_to_vl[sl];
		if (sl_to_sc[sl] != OPA_MANAGEMENT_LANE)
			sc_to_sl[sl_to_sc[sl]] = sl;
	}
	for (unsigned sc = 0; takes_raised(writer, port) && sc < OPA_LANES; sc++)
		sc_to_sl[sc] = sc_to_sl[opa_class_of(sc)];
	table_ensure(writer->exchange,
		     table_at(writer->model, port, OPA_ATTR_SL_TO_SC, 0, OPA_MAP_SIZE), sl_to_sc);
	table_ensure(writer->exchange,
		     table_at(writer->model, port, OPA_ATTR_SC_TO_SL, 0, OPA_MAP_SIZE), sc_to_sl);
}

/* `data` of the operation is the wanted map, and `value` how many of its SCs are in use. */
static void compare_fixed_map(struct model *model, const struct operation *operation,
			      const uint8_t *held)
{
	operation_cache(model, operation, held);
	if (memcmp(held, operation->data, operation->value) != 0)
		port_problem_open(model, operation->port, PROBLEM_FIXED_LANES,
				  "%s maps service channels to other lanes than it should, and "
				  "cannot change that while its link is up; reset the port",
				  port_name(model->fabric, operation->port).text);
}

static void configure_sc2vl(struct writer *writer, port_id port, uint16_t attribute,
			    const struct vl_plan *plan)
{
	static const struct operation_type check = { .answered = compare_fixed_map };
	struct operation place = table_at(writer->model, port, attribute, 0, OPA_MAP_SIZE);
	const uint8_t *held = cache_get(writer->model, port, attribute, 0);

	if (writer->fabric->ports[port].state < PORT_ARMED || !port_has_link(writer->model, port)) {
		port_problem_close(writer->model, port, PROBLEM_FIXED_LANES);
		table_ensure(writer->exchange, place, plan->sc_to_vl);
		return;
	}
	place.type = &check;
	place.value = plan->tables.vls_used;
	if (!held || memcmp(held, plan->sc_to_vl, place.value) != 0)
		exchange_add(writer->exchange, writer, place, plan->sc_to_vl);
}

static void configure_arbitration(struct writer *writer, port_id port, const struct vl_plan *plan,
				  enum opa_arbitration_section section)
{
	bool high = section == OPA_ARBITRATION_HIGH;
	const struct arbitration_entry *from = high ? plan->tables.high : plan->tables.low;
	struct arbitration_entry table[OPA_ARBITRATION_SIZE / 2] = { 0 };

	for (unsigned i = 0; i < (high ? plan->tables.high_count : plan->tables.low_count); i++)
		table[i] = (struct arbitration_entry){ plan->sc_to_vl[from[i].vl], from[i].weight };
	table_ensure(
		writer->exchange,
		table_at(writer->model, port, UMAD_SM_ATTR_VL_ARB_TABLE, section, sizeof(table)),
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
			  bool can_share, uint8_t *table)
{
	unsigned unit = 8U << field_get(far, OPA_PORT_BUFFER_UNIT);
	unsigned left = field_get(far, OPA_PORT_BUFFER_SPACE), count = __builtin_popcount(data_vls);
	unsigned packet = (mtu_bytes(mtu) + PACKET_HEADERS + unit - 1) / unit;
	unsigned management =
		(MANAGEMENT_PACKETS * (mtu_bytes(MANAGEMENT_MTU) + PACKET_HEADERS) + unit - 1) /
		unit;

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

bool opa_can_buffer(const struct model *model, port_id port, unsigned vls)
{
	const uint8_t *near = port_info_of(model, port),
		      *far = port_info_of(model, link_peer(model, port));
	uint8_t table[OPA_BUFFER_CONTROL_SIZE] = { 0 };

	return near && far &&
	       share_buffers(near, far, (1U << MIN(vls, OPA_DATA_CHANNELS)) - 1,
			     link_mtu(model, port), false, table);
}

static void configure_buffers(struct writer *writer, port_id port, const struct vl_plan *plan)
{
	struct model *model = writer->model;
	const uint8_t *far = port_info_of(model, link_peer(model, port));
	uint8_t table[OPA_BUFFER_CONTROL_SIZE] = { 0 };

	if (far &&
	    share_buffers(port_info_of(model, port), far, plan->used, link_mtu(model, port),
			  has_capability(model, link_peer(model, port), OPA_CAP3_SHARED_SPACE),
			  table)) {
		port_problem_close(model, port, PROBLEM_BUFFER_SPACE);
		table_ensure(writer->exchange,
			     table_at(model, port, OPA_ATTR_BUFFER_CONTROL, 0, sizeof(table)),
			     table);
		return;
	}
	model->ports[port].failed = true;
	agenda_ask(model, WORK_RETRY);
	if (far)
		port_problem_open(
			model, port, PROBLEM_BUFFER_SPACE,
			"the neighbour of %s cannot buffer one packet for each of %d lanes; "
			"lower the MTU cap, or use fewer lanes or classes",
			port_name(model->fabric, port).text, __builtin_popcount(plan->used));
}

static struct operation all_channel_maps(const struct model *model, port_id port0)
{
	struct operation all =
		table_at(model, port0, OPA_ATTR_SC_TO_SC, DEVICE_ANY_PORT, OPA_MAP_SIZE);

	all.index = DEVICE_ANY_PORT;
	all.slow = true;
	return all;
}

static void write_identity(uint8_t *map)
{
	for (unsigned sc = 0; sc < OPA_MAP_SIZE; sc++)
		map[sc] = sc;
}

static const uint8_t *filed_channel_map(const struct model *model, port_id port0)
{
	return device_get(model->devices[node_id_of(model->fabric, port0)], OPA_ATTR_SC_TO_SC,
			  DEVICE_ANY_PORT, DEVICE_ANY_PORT);
}

/* Writes them all, unless that is under way. */
static void distrust_channel_maps(struct model *model, const struct operation *operation,
				  int status G_GNUC_UNUSED)
{
	struct writer *writer = operation->owner;
	uint8_t identity[OPA_MAP_SIZE];

	if (!filed_channel_map(model, operation->port))
		return;
	write_identity(identity);
	cache_doubt(model, operation->node, OPA_ATTR_SC_TO_SC, DEVICE_ANY_PORT, CACHE_ALL);
	table_ensure(writer->exchange, all_channel_maps(model, operation->port), identity);
}

static void compare_channel_maps(struct model *model, const struct operation *operation,
				 const uint8_t *maps)
{
	for (unsigned i = 0; i < operation->size; i++) {
		if (maps[i] != i % OPA_MAP_SIZE) {
			distrust_channel_maps(model, operation, 0);
			return;
		}
	}
}

/* A base port 0 is Active from power-on, so only the other ports tell. */
static bool is_in_use(const struct fabric *fabric, port_id port0)
{
	for (unsigned number = 1; number <= node_of(fabric, port0)->port_count; number++)
		if (fabric->ports[port0 + number].state == PORT_ACTIVE)
			return true;
	return false;
}

/* One Set writes them all. On a switch that is in use they are read, and only then written. */
static void configure_channel_maps(struct writer *writer, port_id port0)
{
	static const struct operation_type check = { .answered = compare_channel_maps,
						     .failed = distrust_channel_maps };
	unsigned ports = node_of(writer->fabric, port0)->port_count;
	struct operation all = all_channel_maps(writer->model, port0);
	uint8_t identity[OPA_MAP_SIZE];

	write_identity(identity);
	if (filed_channel_map(writer->model, port0) || !is_in_use(writer->fabric, port0)) {
		table_ensure(writer->exchange, all, identity);
		return;
	}
	operation_cache(writer->model, &all, identity);
	for (unsigned in = 1; in <= ports; in++)
		for (unsigned out = 1; out <= ports; out += MAPS_PER_READ)
			exchange_add(
				writer->exchange, writer,
				(struct operation){ .type = &check,
						    .port = port0,
						    .attribute = OPA_ATTR_SC_TO_SC,
						    .size = MIN(ports + 1 - out, MAPS_PER_READ) *
							    OPA_MAP_SIZE,
						    .index = out,
						    .block = in },
				NULL);
}

/* The VLs on which a device takes packets in. A switch has one such map, whatever its links use. */
static void configure_receive_map(struct writer *writer, port_id end)
{
	const struct fabric *fabric = writer->fabric;
	uint8_t map[OPA_MAP_SIZE];

	map_channels(fabric->ports[end].number ?
			     link_vls(writer->model, end) :
			     MAX(1, port_of(fabric, fabric->ports[end].node, 1)->vl_cap),
		     map);
	table_ensure(writer->exchange,
		     table_at(writer->model, end, OPA_ATTR_SC_TO_VLR, 0, sizeof(map)), map);
}

void opa_configure_vls(struct writer *writer, port_id port)
{
	bool is_port0 = !writer->fabric->ports[port].number;
	struct vl_plan plan;

	if (is_port0 && writer->intent->manages_lanes)
		cache_doubt(writer->model, node_id_of(writer->fabric, port), OPA_ATTR_SC_TO_SC,
			    DEVICE_ANY_PORT, DEVICE_ANY_PORT);
	else if (is_port0)
		configure_channel_maps(writer, port);
	if (!is_port0 && !port_has_link(writer->model, port))
		return;
	plan_vls(writer, port, &plan);
	if (is_end_port(writer->fabric, port))
		configure_service_levels(writer, port, &plan);
	if (is_end_port(writer->fabric, port) &&
	    has_capability(writer->model, port, OPA_CAP3_RECEIVE_MAP))
		configure_receive_map(writer, port);
	configure_sc2vl(writer, port, OPA_ATTR_SC_TO_VLT, &plan);
	if (!port_has_link(writer->model, port))
		return;
	if (!is_port0)
		configure_sc2vl(writer, port, OPA_ATTR_SC_TO_VLNT, &plan);
	if (!has_capability(writer->model, port, OPA_CAP3_FIXED_SCHEDULING)) {
		configure_arbitration(writer, port, &plan, OPA_ARBITRATION_LOW);
		configure_arbitration(writer, port, &plan, OPA_ARBITRATION_HIGH);
	}
	if (!is_port0)
		configure_buffers(writer, port, &plan);
}
