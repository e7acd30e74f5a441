/* Which Gets a port is sent, once the walk has found it. */
#include "ib/attr_ib.h"
#include "ib/mellanox.h"
#include "ib/routes.h"
#include "ib/vports.h"
#include "sm/doctor/private.h"

#define ONE (UINT32_C(1) << OPA_COUNT_SHIFT)
#define KNOWS_EXTENDED_SPEEDS (UINT32_C(1) << 31)

enum { PKEYS_MAX = 1024, IB_HIGH_SHIFT = 16, INPUT_SHIFT = 8 };

struct subject {
	struct census *census;
	const struct twin *twin;
	const struct fabric *fabric;
	port_id id;
	const struct port *port, *end;
	const struct node *node;
	const uint8_t *info, *switch_info; /* the second is NULL until it has been read */
	bool omnipath;
};

uint32_t port_info_modifier(const struct fabric *fabric, port_id port)
{
	if (fabric->dialect == DIALECT_OMNIPATH)
		return ONE | fabric->ports[port].number;
	return fabric->ports[port].number |
	       (fabric->ports[end_port_of(fabric, port)].capabilities & IB_CAP_EXTENDED_SPEEDS ?
			KNOWS_EXTENDED_SPEEDS :
			0);
}

static void ask(const struct subject *it, uint16_t attribute, uint32_t modifier)
{
	census_ask(it->census, it->id, attribute, modifier);
}

/* Blocks from `first` on, `step` apart, for so many entries. */
static void ask_blocks(const struct subject *it, uint16_t attribute, uint32_t first, uint32_t step,
		       unsigned entries, unsigned per_block)
{
	for (unsigned block = 0; block * per_block < entries; block++)
		ask(it, attribute, (it->omnipath ? ONE : 0) | (first + block * step));
}

static bool has_link(const struct subject *it)
{
	return it->port->number ? it->port->state > PORT_DOWN : it->node->enhanced_port0;
}

static void ask_identity(const struct subject *it)
{
	if (it->port == it->end)
		ask(it, UMAD_SM_ATTR_NODE_DESC, 0);
	if (!it->port->number)
		ask(it, UMAD_SM_ATTR_SWITCH_INFO, 0);
}

static void ask_vendor(const struct subject *it)
{
	bool is_sample = it->port->number == 1 || (it->port == it->end && it->port->number);

	if (it->end->capabilities & IB_CAP_HIERARCHY && it->port->number && has_link(it))
		ask(it, UMAD_SM_ATTR_HIERARCHY_INFO, hierarchy_modifier(0, it->port->number));
	if (mellanox_may_be_fdr10(it->fabric, it->id) ||
	    (is_sample && mellanox_has_port_info(it->node)))
		ask(it, UMAD_SM_ATTR_MLNX_EXT_PORT_INFO, it->port->number);
}

static void ask_vendor_details(const struct subject *it)
{
	const uint8_t *hierarchy = twin_data(it->twin, it->id, UMAD_SM_ATTR_HIERARCHY_INFO);

	for (unsigned index = 1; hierarchy && index < HIERARCHY_INDEXES_MAX &&
				 index <= field_get(hierarchy, HIERARCHY_TOP_INDEX);
	     index++)
		ask(it, UMAD_SM_ATTR_HIERARCHY_INFO, hierarchy_modifier(index, it->port->number));
	if (it->port == it->end && mellanox_has_general_info(it->node))
		ask(it, MELLANOX_ATTR_GENERAL_INFO, GENERAL_INFO_CAPABILITIES);
}

/* With no top, InfiniBand's whole table is in force. A switch that routes nothing has no groups. */
static unsigned groups_held(const struct subject *it)
{
	const struct attr_layout *layout = attr_layout(it->fabric->dialect);
	uint64_t top = field_get(it->switch_info, layout->sw.multicast_top);
	uint64_t first = it->omnipath ? OPA_MLID_FIRST : MLID_FIRST;

	if (!it->omnipath && (!top || !(it->end->capabilities & IB_CAP_MULTICAST_TOP)))
		return field_get(it->switch_info, layout->sw.linear_top) ? it->node->mft_cap : 0;
	return top < first ? 0 : MIN(top - first + 1, it->node->mft_cap);
}

static void ask_forwarding(const struct subject *it)
{
	uint64_t top = field_get(it->switch_info, attr_layout(it->fabric->dialect)->sw.linear_top);
	unsigned per_mask = it->omnipath ? OPA_PORTS_PER_MFT_MASK : IB_PORTS_PER_MFT_MASK;

	ask_blocks(it, UMAD_SM_ATTR_LINEAR_FT, 0, 1,
		   MIN(MIN(top, LID_UNICAST_MAX) + 1, it->node->lft_cap), LFT_BLOCK);
	for (uint32_t position = 0; position * per_mask <= it->node->port_count; position++)
		ask_blocks(it, UMAD_SM_ATTR_MCAST_FT,
			   position << (it->omnipath ? OPA_POSITION_SHIFT : IB_POSITION_SHIFT), 1,
			   groups_held(it),
			   it->omnipath ? OPA_MLIDS_PER_BLOCK : IB_MLIDS_PER_BLOCK);
}

/*
 * A switch has a map of lanes for each pair of its ports. For each output, two are read: from the
 * first input, and from the next one with a link. Only if those differ are the others read.
 */

static uint16_t map_attribute(const struct subject *it)
{
	return it->omnipath ? OPA_ATTR_SC_TO_SC : UMAD_SM_ATTR_SLVL_TABLE;
}

static uint32_t map_modifier(const struct subject *it, unsigned input)
{
	return (it->omnipath ? ONE : 0) | input << INPUT_SHIFT | it->port->number;
}

static unsigned first_input(const struct subject *it)
{
	return it->omnipath;
}

static bool is_further_input(const struct subject *it, unsigned input)
{
	return input > first_input(it) && input != it->port->number &&
	       port_of(it->fabric, it->port->node, input)->state > PORT_DOWN;
}

/* 0 if there is none. */
static unsigned sample_input(const struct subject *it)
{
	for (unsigned i = 0; i < it->node->port_count; i++)
		if (is_further_input(it, (it->port->number + i) % it->node->port_count + 1))
			return (it->port->number + i) % it->node->port_count + 1;
	return 0;
}

static void ask_sample_maps(const struct subject *it)
{
	ask(it, map_attribute(it), map_modifier(it, first_input(it)));
	if (sample_input(it))
		ask(it, map_attribute(it), map_modifier(it, sample_input(it)));
}

static const uint8_t *map_from(const struct subject *it, unsigned input)
{
	return twin_block(it->twin, it->id, map_attribute(it), map_modifier(it, input));
}

static bool samples_differ(struct subject it)
{
	for (unsigned number = 0; number <= it.node->port_count; number++) {
		it.id = it.node->first_port + number;
		it.port = &it.fabric->ports[it.id];

		const uint8_t *first = map_from(&it, first_input(&it)),
			      *sample = map_from(&it, sample_input(&it));

		if (first && sample &&
		    memcmp(first, sample, it.omnipath ? OPA_MAP_SIZE : IB_SL2VL_SIZE) != 0)
			return true;
	}
	return false;
}

static void ask_other_maps(struct subject it)
{
	for (unsigned number = 0; number <= it.node->port_count; number++) {
		it.id = it.node->first_port + number;
		it.port = &it.fabric->ports[it.id];
		if (!map_from(&it, first_input(&it)))
			continue;
		for (unsigned input = 1; input <= it.node->port_count; input++)
			if (is_further_input(&it, input) && input != sample_input(&it))
				ask(&it, map_attribute(&it), map_modifier(&it, input));
	}
}

static void ask_infiniband_lanes(const struct subject *it)
{
	const uint32_t caps[] = { IB_PORT_ARBITRATION_LOW_CAP, IB_PORT_ARBITRATION_HIGH_CAP };
	bool has_map = it->port != it->end || it->port->capabilities & IB_CAP_SL_MAPPING;

	if (has_map && node_is_switch(it->node))
		ask_sample_maps(it);
	else if (has_map)
		ask(it, UMAD_SM_ATTR_SLVL_TABLE, 0);
	for (unsigned i = 0; it->port->vl_cap > 1 && i < G_N_ELEMENTS(caps); i++)
		ask_blocks(it, UMAD_SM_ATTR_VL_ARB_TABLE,
			   (1 + 2 * i) << IB_HIGH_SHIFT | it->port->number, 1 << IB_HIGH_SHIFT,
			   MIN(field_get(it->info, caps[i]), 2 * IB_ARBITRATION_PER_BLOCK),
			   IB_ARBITRATION_PER_BLOCK);
}

static void ask_omnipath_lanes(const struct subject *it)
{
	const uint8_t *end_info =
		twin_data(it->twin, end_port_of(it->fabric, it->id), UMAD_SM_ATTR_PORT_INFO);

	ask(it, OPA_ATTR_SC_TO_VLT, ONE | it->port->number);
	if (end_info && !(field_get(end_info, OPA_PORT_CAPABILITIES3) & OPA_CAP3_FIXED_SCHEDULING))
		ask_blocks(it, UMAD_SM_ATTR_VL_ARB_TABLE, it->port->number, 1 << OPA_SECTION_SHIFT,
			   it->port->number ? OPA_ARBITRATION_SECTIONS : OPA_ARBITRATION_PREEMPT,
			   1);
	if (!it->port->number)
		return;
	ask(it, OPA_ATTR_SC_TO_VLNT, ONE | it->port->number);
	ask(it, OPA_ATTR_BUFFER_CONTROL, ONE | it->port->number);
	if (node_is_switch(it->node))
		ask_sample_maps(it);
}

static void ask_tables(const struct subject *it)
{
	unsigned keys = it->port == it->end ? it->node->partition_cap : it->node->enforcement_cap;
	unsigned named = node_is_switch(it->node) || it->omnipath ? it->port->number : 0;

	if (it->port == it->end || has_link(it))
		ask_blocks(it, UMAD_SM_ATTR_PKEY_TABLE, named << IB_HIGH_SHIFT, 1,
			   MIN(keys, PKEYS_MAX), IB_PKEYS_PER_BLOCK);
	if (!it->port->number && it->switch_info)
		ask_forwarding(it);
	if (it->port == it->end && it->omnipath) {
		ask(it, OPA_ATTR_SL_TO_SC, 0);
		ask(it, OPA_ATTR_SC_TO_SL, 0);
		if (field_get(it->info, OPA_PORT_CAPABILITIES3) & OPA_CAP3_RECEIVE_MAP)
			ask(it, OPA_ATTR_SC_TO_VLR, ONE | it->port->number);
		if (!it->port->number && !has_link(it))
			ask(it, OPA_ATTR_SC_TO_VLT, ONE);
	} else if (it->port == it->end) {
		ask_blocks(it, UMAD_SM_ATTR_GUID_INFO, 0, 1, field_get(it->info, IB_PORT_GUID_CAP),
			   IB_GUIDS_PER_BLOCK);
	}
	if (has_link(it))
		(it->omnipath ? ask_omnipath_lanes : ask_infiniband_lanes)(it);
}

/* What a device may pass over in silence comes last, lest it be taken for dead. */
enum round {
	ROUND_IDENTITY,
	ROUND_TABLES,
	ROUND_MORE_TABLES,
	ROUND_MANAGERS,
	ROUND_VENDOR,
	ROUND_VENDOR_DETAILS,
	ROUND_ADAPTIVE,
	ROUND_ADAPTIVE_TABLES,
	ROUND_VPORTS,
	ROUND_COUNT = ROUND_VPORTS + VPORT_ROUNDS
};

static void ask_round(const struct subject *it, enum round round)
{
	if (round == ROUND_IDENTITY) {
		ask_identity(it);
	} else if (round == ROUND_TABLES) {
		ask_tables(it);
	} else if (round == ROUND_MORE_TABLES) {
		if (!it->port->number && samples_differ(*it))
			ask_other_maps(*it);
		if (it->omnipath && it->port == it->end)
			batches_ask(it->census, it->twin, it->id);
		if (it->omnipath && !it->port->number)
			adaptive_ask_tables(it->census, it->twin, it->id);
	} else if (round == ROUND_MANAGERS) {
		if (it->port == it->end && it->port->capabilities & IB_CAP_IS_SM)
			ask(it, UMAD_SM_ATTR_SM_INFO, 0);
	} else if (round == ROUND_VENDOR) {
		ask_vendor(it);
	} else if (round == ROUND_VENDOR_DETAILS) {
		ask_vendor_details(it);
	} else if (round == ROUND_ADAPTIVE) {
		if (!it->port->number)
			adaptive_ask_settings(it->census, it->twin, it->id);
	} else if (round == ROUND_ADAPTIVE_TABLES) {
		if (!it->port->number)
			adaptive_ask_tables(it->census, it->twin, it->id);
	} else if (port_can_virtualize(it->fabric, it->id)) {
		vports_ask(it->census, it->twin, it->id, round - ROUND_VPORTS);
	}
}

bool questions_ask(struct census *census, const struct twin *twin, unsigned round)
{
	const struct fabric *fabric = twin->fabric;
	bool omnipath = fabric->dialect == DIALECT_OMNIPATH;

	if (round == (omnipath ? ROUND_VENDOR : ROUND_COUNT))
		return false;
	for (port_id id = 0; id < fabric->port_count; id++) {
		port_id end = end_port_of(fabric, id);
		struct subject it = {
			.census = census,
			.twin = twin,
			.fabric = fabric,
			.id = id,
			.port = &fabric->ports[id],
			.end = &fabric->ports[end],
			.node = node_of(fabric, id),
			.info = twin_data(twin, id, UMAD_SM_ATTR_PORT_INFO),
			.switch_info = twin_data(twin, end, UMAD_SM_ATTR_SWITCH_INFO),
			.omnipath = omnipath,
		};

		if (it.info)
			ask_round(&it, round);
	}
	return true;
}
