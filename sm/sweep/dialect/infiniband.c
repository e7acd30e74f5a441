/* The sweep's InfiniBand dialect. */
#include "ib/attr_vport.h"
#include "sm/sweep/dialect/dialect.h"
#include "sm/sweep/smp/lane_maps.h"

enum {
	SL2VL_ALL_OUTPUTS = 0x10000,
	SL2VL_ALL_INPUTS = 0x20000,
	MFT_POSITION_SHIFT = 28,
	ARBITRATION_LOW = 1,
	ARBITRATION_HIGH = 3,
	FIRST_SL = FIELD(0, 0, 4),
};

#define KNOWS_EXTENDED_SPEEDS (UINT32_C(1) << 31)

static uint32_t capabilities_of(const struct model *model, port_id port)
{
	return model->fabric->ports[end_port_of(model->fabric, port)].capabilities;
}

static uint32_t sl2vl_modifier(unsigned out, unsigned in)
{
	return (out == DEVICE_ANY_PORT ? SL2VL_ALL_OUTPUTS : out) |
	       (in == DEVICE_ANY_PORT ? SL2VL_ALL_INPUTS : in << 8);
}

static uint32_t modifier(const struct model *model, const struct operation *operation)
{
	if (operation->port == NO_PORT || operation->type->probe)
		return 0;
	unsigned switch_port =
		node_is_switch(node_of(model->fabric, operation->port)) ? operation->index : 0;

	switch (operation->attribute) {
	case UMAD_SM_ATTR_PORT_INFO:
		return operation->index |
		       (capabilities_of(model, operation->port) & IB_CAP_EXTENDED_SPEEDS ?
				KNOWS_EXTENDED_SPEEDS :
				0);
	case UMAD_SM_ATTR_PKEY_TABLE:
		return switch_port << 16 | operation->block;
	case UMAD_SM_ATTR_SLVL_TABLE:
		return sl2vl_modifier(switch_port, operation->block);
	case UMAD_SM_ATTR_VL_ARB_TABLE:
		return (uint32_t)operation->block << 16 | operation->index;
	case UMAD_SM_ATTR_MCAST_FT:
		return (uint32_t)operation->index << MFT_POSITION_SHIFT | operation->block;
	case ATTR_VIRTUALIZATION_INFO ... ATTR_VPORT_PKEY_TABLE:
		return operation->value << VPORT_INDEX_SHIFT | operation->block;
	default:
		return operation->block;
	}
}

static struct vl_query vl_query_of(const struct model *model, port_id port)
{
	const uint8_t *info = port_info_of(model, port);

	return (struct vl_query){ .role = port_role_of(model->fabric, port),
				  .vls = link_vls(model, port),
				  .split = model->ports[port].is_split,
				  .high_cap = field_get(info, IB_PORT_ARBITRATION_HIGH_CAP),
				  .low_cap = field_get(info, IB_PORT_ARBITRATION_LOW_CAP) };
}

static void vl_tables_of(const struct writer *writer, port_id port, struct vl_tables *tables)
{
	struct vl_query query = vl_query_of(writer->model, port);

	grants_vl_tables(writer->intent->grants, &query, tables);
}

static void want_port_info(const struct writer *writer, port_id port, uint8_t *info)
{
	const struct policy_subnet *wanted = &writer->model->policy->subnet;
	struct vl_tables tables;

	if (!port_has_link(writer->model, port))
		return;
	field_put(info, IB_PORT_NEIGHBOR_MTU, link_mtu(writer->model, port));
	field_put(info, IB_PORT_OPERATIONAL_VLS, ib_vl_code(link_vls(writer->model, port)));
	if (writer->intent->manages_vls) {
		vl_tables_of(writer, port, &tables);
		field_put(info, IB_PORT_VL_HIGH_LIMIT, tables.high_limit);
	}
	if (!writer->fabric->ports[port].number)
		return;
	field_put(info, IB_PORT_PHYSICAL_ERROR_THRESHOLD, wanted->physical_error_threshold);
	field_put(info, IB_PORT_OVERRUN_THRESHOLD, wanted->overrun_threshold);
	field_put(info, IB_PORT_DOWN_DEFAULT_STATE, PHYSICAL_POLLING);
	if (is_end_port(writer->fabric, port))
		return;
	const uint8_t *switch_info =
		switch_info_of(writer->model, node_id_of(writer->fabric, port));

	field_put(info, IB_PORT_HOQ_LIFE, link_hoq_lifetime(writer, port));
	field_put(info, IB_PORT_VL_STALL_COUNT, wanted->vl_stall_count);
	if (!field_get(switch_info, IB_SWITCH_INBOUND_ENFORCEMENT_CAP))
		field_put(info, IB_PORT_ENFORCE_INBOUND, 0);
	if (!field_get(switch_info, IB_SWITCH_OUTBOUND_ENFORCEMENT_CAP))
		field_put(info, IB_PORT_ENFORCE_OUTBOUND, 0);
}

static void prepare_port_set(uint8_t *info)
{
	field_put(info, IB_PORT_WIDTH_ENABLED, 0);
	field_put(info, IB_PORT_SPEED_ENABLED, 0);
	field_put(info, IB_PORT_SPEED_EXT_ENABLED, 0);
	field_put(info, IB_PORT_SPEED_EXT2_ENABLED, 0);
}

static void configure_arbitration(struct writer *writer, port_id port, unsigned first_block,
				  const struct arbitration_entry *entries, unsigned capacity)
{
	for (unsigned first = 0; first < MIN(capacity, ARBITRATION_MAX);
	     first += IB_ARBITRATION_PER_BLOCK)
		table_ensure(writer->exchange,
			     table_at(writer->model, port, UMAD_SM_ATTR_VL_ARB_TABLE,
				      first_block + first / IB_ARBITRATION_PER_BLOCK,
				      IB_SMP_DATA_SIZE),
			     entries + first);
}

static bool has_sl2vl(const struct model *model, port_id port)
{
	return !is_end_port(model->fabric, port) ||
	       capabilities_of(model, port) & IB_CAP_SL_MAPPING;
}

static void want_sl2vl(const struct writer *writer, port_id out, unsigned lane, uint8_t *map)
{
	struct vl_tables tables;

	vl_tables_of(writer, out, &tables);
	memset(map, 0, IB_SL2VL_SIZE);
	for (unsigned sl = 0; sl < SL_COUNT; sl++)
		field_put(map, field_at(FIRST_SL, sl), tables.sl_to_vl[sl] + lane * tables.raise);
}

static bool sl2vl_keeps_to(const uint8_t *map, unsigned width, unsigned lane)
{
	for (unsigned sl = 0; sl < SL_COUNT; sl++) {
		unsigned vl = field_get(map, field_at(FIRST_SL, sl));

		if (vl % 2 != lane || vl / 2 >= width)
			return false;
	}
	return true;
}

static void set_all_inputs(struct writer *writer, struct operation place, const uint8_t *map)
{
	/* The maps of single inputs are about to be overwritten. */
	cache_doubt(writer->model, place.node, place.attribute, place.index,
		    cache_get(writer->model, place.port, place.attribute, DEVICE_ANY_PORT) ?
			    0 :
			    CACHE_ALL);
	place.block = DEVICE_ANY_PORT;
	place.slow = true;
	table_ensure(writer->exchange, place, map);
}

/* The lane of most of a switch's inputs. Those without a cable are likely to get hosts. */
static unsigned commonest_lane(const struct fabric *fabric, const struct node *node)
{
	unsigned trunks = 0;

	for (unsigned number = 1; number <= node->port_count; number++)
		trunks += port_joins_switches(fabric, node->first_port + number);
	return 2 * trunks > node->port_count + 2U;
}

/* A split port's maps are written one by one, but until it is live most can be set at once. */
static void configure_sl2vl(struct writer *writer, port_id port)
{
	struct model *model = writer->model;
	struct operation place = table_at(model, port, UMAD_SM_ATTR_SLVL_TABLE, 0, IB_SL2VL_SIZE);
	const struct node *node = node_of(writer->fabric, port);
	bool is_split = model->ports[port].is_split;
	uint8_t map[IB_SL2VL_SIZE];

	want_sl2vl(writer, port, is_split && commonest_lane(writer->fabric, node), map);
	if (!node_is_switch(node)) {
		table_ensure(writer->exchange, place, map);
	} else if (field_get(switch_info_of(model, place.node), IB_SWITCH_OPTIMIZED_SL2VL) & 1) {
		if (!is_split || (!port_is_live(writer->fabric, port) &&
				  !cache_get(model, port, place.attribute, 0)))
			set_all_inputs(writer, place, map);
	} else {
		for (; !is_split && place.block <= node->port_count; place.block++)
			table_ensure(writer->exchange, place, map);
	}
}

/* Lanes leave hosts' live links alone. A port that comes up may have been split before. */
static bool needs_vl_tables(const struct writer *writer, port_id port)
{
	const struct fabric *fabric = writer->fabric;

	return writer->intent->manages_vls ||
	       (writer->intent->manages_lanes && !is_end_port(fabric, port) &&
		(port_joins_switches(fabric, port) || !port_is_live(fabric, port)));
}

/* Without QoS no VL is starved, since old maps may use any, and a switch may keep those. */
static void serve_every_vl(struct vl_tables *tables, unsigned vls)
{
	for (unsigned vl = 1; vl < vls; vl++)
		tables->low[vl] = (struct arbitration_entry){ vl, tables->low[0].weight };
}

static void configure_vls(struct writer *writer, port_id port)
{
	struct vl_tables tables;

	if (!needs_vl_tables(writer, port) || !port_has_link(writer->model, port))
		return;
	const uint8_t *info = port_info_of(writer->model, port);
	unsigned low_cap = field_get(info, IB_PORT_ARBITRATION_LOW_CAP),
		 high_cap = field_get(info, IB_PORT_ARBITRATION_HIGH_CAP);

	vl_tables_of(writer, port, &tables);
	if (!writer->intent->manages_vls)
		serve_every_vl(&tables, MIN(link_vls(writer->model, port), low_cap));
	if (has_sl2vl(writer->model, port))
		configure_sl2vl(writer, port);
	if (link_vls(writer->model, port) > 1) {
		configure_arbitration(writer, port, ARBITRATION_LOW, tables.low, low_cap);
		configure_arbitration(writer, port, ARBITRATION_HIGH, tables.high, high_cap);
	}
}

static void read_blocks(struct writer *writer, port_id port, uint16_t attribute,
			unsigned first_block, unsigned entries, unsigned per_block)
{
	for (unsigned block = 0; block * per_block < entries; block++)
		table_read(writer->exchange, table_at(writer->model, port, attribute,
						      first_block + block, IB_SMP_DATA_SIZE));
}

/* Of a switch's SL2VL maps, which number the square of its ports, only those from port 0 are read.
 */
static void take_inventory(struct writer *writer, port_id port)
{
	struct model *model = writer->model;
	const uint8_t *info = port_info_of(model, port);
	const struct port *near = &model->fabric->ports[port];

	if (is_end_port(model->fabric, port))
		read_blocks(writer, port, UMAD_SM_ATTR_GUID_INFO, 0,
			    MIN(IB_GUIDS_PER_BLOCK, field_get(info, IB_PORT_GUID_CAP)),
			    IB_GUIDS_PER_BLOCK);
	if (!port_has_link(model, port))
		return;
	if (has_sl2vl(model, port) &&
	    !device_get_map(model->devices[near->node], UMAD_SM_ATTR_SLVL_TABLE, near->number, 0))
		table_read(writer->exchange,
			   table_at(model, port, UMAD_SM_ATTR_SLVL_TABLE, 0, IB_SL2VL_SIZE));
	if (near->vl_cap <= 1)
		return;
	read_blocks(writer, port, UMAD_SM_ATTR_VL_ARB_TABLE, ARBITRATION_LOW,
		    MIN(ARBITRATION_MAX, field_get(info, IB_PORT_ARBITRATION_LOW_CAP)),
		    IB_ARBITRATION_PER_BLOCK);
	read_blocks(writer, port, UMAD_SM_ATTR_VL_ARB_TABLE, ARBITRATION_HIGH,
		    MIN(ARBITRATION_MAX, field_get(info, IB_PORT_ARBITRATION_HIGH_CAP)),
		    IB_ARBITRATION_PER_BLOCK);
}

static const struct lane_dialect infiniband_lanes = {
	.attribute = UMAD_SM_ATTR_SLVL_TABLE,
	.size = IB_SL2VL_SIZE,
	.query = vl_query_of,
	.want = want_sl2vl,
	.keeps_to = sl2vl_keeps_to,
};

const struct sweep_dialect infiniband_dialect = {
	.switch_lifetime = 18,
	.hoq_lifetime = 18,
	.host_hoq_lifetime = 16,
	.mlids_per_block = IB_MLIDS_PER_BLOCK,
	.ports_per_mask = IB_PORTS_PER_MFT_MASK,
	.first_mlid = MLID_FIRST,
	.multicast_top_capability = IB_CAP_MULTICAST_TOP,
	.modifier = modifier,
	.want_port_info = want_port_info,
	.prepare_port_set = prepare_port_set,
	.configure_vls = configure_vls,
	.lanes = &infiniband_lanes,
	.take_inventory = take_inventory,
	.port_tables = (const uint16_t[]){ UMAD_SM_ATTR_PKEY_TABLE, UMAD_SM_ATTR_SLVL_TABLE,
					   UMAD_SM_ATTR_VL_ARB_TABLE, UMAD_SM_ATTR_GUID_INFO, 0 },
	.arms_with_settings = true,
	.has_alias_guids = true,
};
