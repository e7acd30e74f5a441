/* Judges the attributes that the two dialects' specifications give. */
#include <inttypes.h>

#include "ib/attr_ib.h"
#include "ib/routes.h"
#include "sm/doctor/private.h"

enum { FIRST_KEY = FIELD(0, 0, 16) };

/* The belief that a refusal contradicts, or BELIEF_COUNT if it is another file's business. */
static enum belief belief_about(enum dialect dialect, uint16_t attribute)
{
	switch (attribute) {
	case UMAD_SM_ATTR_NODE_DESC:
		return BELIEF_NODE_INFO;
	case UMAD_SM_ATTR_PORT_INFO:
		return BELIEF_PORT_INFO;
	case UMAD_SM_ATTR_SWITCH_INFO:
		return BELIEF_SWITCH_INFO;
	case UMAD_SM_ATTR_LINEAR_FT:
		return BELIEF_UNICAST_SIZE;
	case UMAD_SM_ATTR_MCAST_FT:
		return BELIEF_MULTICAST;
	case UMAD_SM_ATTR_PKEY_TABLE:
		return BELIEF_PKEY_SIZE;
	case UMAD_SM_ATTR_GUID_INFO:
		return BELIEF_GUID_TABLE;
	case UMAD_SM_ATTR_SM_INFO:
		return BELIEF_SM_INFO;
	case UMAD_SM_ATTR_SLVL_TABLE:
	case UMAD_SM_ATTR_VL_ARB_TABLE:
		return BELIEF_LANE_TABLES;
	default:
		return dialect == DIALECT_OMNIPATH && attribute != UMAD_SM_ATTR_NODE_INFO ?
			       BELIEF_LANE_TABLES :
			       BELIEF_COUNT;
	}
}

static void judge_infiniband_port(const struct fabric *fabric, struct evidence *evidence,
				  port_id id, const uint8_t *info)
{
	const struct port *port = &fabric->ports[id],
			  *end = &fabric->ports[end_port_of(fabric, id)];

	if (port->peer != NO_PORT && field_get(info, IB_PORT_SPEED_EXT_ACTIVE))
		weigh(evidence, BELIEF_CAPABILITIES, end->capabilities & IB_CAP_EXTENDED_SPEEDS, id,
		      "has LinkSpeedExtActive, but CapabilityMask %#x", end->capabilities);
	if (port->peer != NO_PORT && field_get(info, IB_PORT_SPEED_EXT2_ACTIVE))
		weigh(evidence, BELIEF_CAPABILITIES, end->capabilities2 & IB_CAP2_EXTENDED_SPEEDS2,
		      id, "has LinkSpeedExt2Active, but CapabilityMask2 %#x", end->capabilities2);
	if (node_of(fabric, id)->type == NODE_ADAPTER && !node_is_aggregation(node_of(fabric, id)))
		weigh(evidence, BELIEF_REREGISTER, port->capabilities & IB_CAP_CLIENT_REREGISTER,
		      id, "has CapabilityMask %#x", port->capabilities);
}

static void judge_omnipath_port(const struct fabric *fabric, struct evidence *evidence, port_id id,
				const uint8_t *info)
{
	port_id peer = fabric->ports[id].peer;
	uint64_t guid = field_get(info, OPA_PORT_NEIGHBOR_GUID);
	unsigned number = field_get(info, OPA_PORT_NEIGHBOR_PORT);

	if (peer != NO_PORT)
		weigh(evidence, BELIEF_NEIGHBOUR_FIELDS,
		      guid == node_of(fabric, peer)->guid && number == fabric->ports[peer].number,
		      id, "names port %u of %s node, and is cabled to port %u", number,
		      guid == node_of(fabric, peer)->guid ? "the right" : "another",
		      fabric->ports[peer].number);
}

/* FDR10 is vendor.c's business. */
static struct link_rate as_port_info_shows(struct link_rate rate)
{
	return (struct link_rate){ rate.width, rate.speed == SPEED_FDR10 ? SPEED_QDR : rate.speed };
}

static void judge_port_info(const struct twin *twin, struct evidence *evidence, port_id id,
			    const uint8_t *info)
{
	const struct fabric *fabric = twin->fabric;
	const struct port *port = &fabric->ports[id];

	/* A base port 0 leaves most of these fields undefined. */
	if (port->number)
		weigh(evidence, BELIEF_PORT_INFO,
		      port->state == PORT_DOWN ||
			      (port->state && port->physical_state == PHYSICAL_LINK_UP &&
			       port->mtu_cap && port->vl_cap &&
			       (port->state < PORT_ARMED ||
				(port->mtu <= port->mtu_cap && port->vls <= port->vl_cap))),
		      id, "has state %u, physical state %u, MTU code %u of %u, and %u VLs of %u",
		      port->state, port->physical_state, port->mtu, port->mtu_cap, port->vls,
		      port->vl_cap);
	if (port->peer < id && twin_data(twin, port->peer, UMAD_SM_ATTR_PORT_INFO)) {
		struct link_rate near = as_port_info_shows(port->rate),
				 far = as_port_info_shows(fabric->ports[port->peer].rate);

		/* Omni-Path may lose lanes in one direction alone. */
		weigh(evidence, BELIEF_RATES,
		      rate_mbps(near) && rate_mbps(far) && near.speed == far.speed &&
			      (near.width == far.width || fabric->dialect == DIALECT_OMNIPATH),
		      id, "shows %s, and the far end %s", rate_name(near).text,
		      rate_name(far).text);
	}
	(fabric->dialect == DIALECT_OMNIPATH ? judge_omnipath_port :
					       judge_infiniband_port)(fabric, evidence, id, info);
}

int switch_exit(const struct twin *twin, port_id port0, lid_t lid)
{
	uint32_t one = twin->fabric->dialect == DIALECT_OMNIPATH ? 1U << OPA_COUNT_SHIFT : 0;
	const uint8_t *block =
		twin_block(twin, port0, UMAD_SM_ATTR_LINEAR_FT, one | lid / LFT_BLOCK);

	if (plain_table_is_idle(twin, port0))
		return adaptive_exit(twin, port0, lid);
	return block ? block[lid % LFT_BLOCK] : -1;
}

static void judge_switch_info(const struct twin *twin, struct evidence *evidence, port_id port0,
			      const uint8_t *info)
{
	const struct fabric *fabric = twin->fabric;
	const struct attr_layout *layout = attr_layout(fabric->dialect);
	const struct node *node = node_of(fabric, port0);
	uint64_t top = field_get(info, layout->sw.linear_top),
		 group_top = field_get(info, layout->sw.multicast_top);
	uint64_t first = fabric->dialect == DIALECT_OMNIPATH ? OPA_MLID_FIRST : MLID_FIRST;

	weigh(evidence, BELIEF_SWITCH_INFO,
	      top < node->lft_cap &&
		      (!group_top ||
		       group_top + 1 - first <= field_get(info, layout->sw.multicast_cap)),
	      port0,
	      "has LinearFDBTop %#" PRIx64 " for %u entries, and MulticastFDBTop %#" PRIx64
	      " for %u",
	      top, node->lft_cap, group_top, node->mft_cap);
	for (unsigned number = 0; top && number <= node->port_count; number++) {
		port_id end = number ? fabric->ports[port0 + number].peer : port0;

		if (end == NO_PORT || !is_end_port(fabric, end) || !fabric->ports[end].lid ||
		    (number && fabric->ports[end].state != PORT_ACTIVE) ||
		    port_shares_guid(fabric, end))
			continue;
		int exit = switch_exit(twin, port0, fabric->ports[end].lid);

		if (exit >= 0)
			weigh(evidence,
			      plain_table_is_idle(twin, port0) ? BELIEF_ADAPTIVE_ENTRIES :
								 BELIEF_UNICAST_LAYOUT,
			      exit == (int)number, port0 + number,
			      "has LID %u behind it, which the table sends to port %d",
			      fabric->ports[end].lid, exit);
	}
}

static void judge_masks(const struct fabric *fabric, struct evidence *evidence,
			const struct answer *answer)
{
	bool omnipath = fabric->dialect == DIALECT_OMNIPATH;
	unsigned bits = omnipath ? OPA_PORTS_PER_MFT_MASK : IB_PORTS_PER_MFT_MASK;
	unsigned position = omnipath ? answer->modifier >> OPA_POSITION_SHIFT & 3 :
				       answer->modifier >> IB_POSITION_SHIFT;
	uint64_t all = 0;

	for (unsigned i = 0; i < 8 * IB_SMP_DATA_SIZE / bits; i++)
		all |= field_get(answer->data, field_at(FIELD(0, 0, bits), i));
	unsigned highest = all ? position * bits + 63 - __builtin_clzll(all) : 0;

	weigh(evidence, BELIEF_MULTICAST, highest <= node_of(fabric, answer->port)->port_count,
	      answer->port, "names port %u in the block with modifier %#x", highest,
	      answer->modifier);
}

/* It need not be the first, but the kernel and managers look for it there. */
static void judge_pkeys(const struct twin *twin, struct evidence *evidence,
			const struct answer *answer)
{
	bool found = false;

	if (!is_end_port(twin->fabric, answer->port) || answer->modifier & 0xffff)
		return;
	for (unsigned i = 0; i < IB_PKEYS_PER_BLOCK; i++)
		found |= (field_get(answer->data, field_at(FIRST_KEY, i)) & PKEY_DEFAULT) ==
			 PKEY_DEFAULT;
	weigh(evidence, BELIEF_MANAGEMENT_PKEY, found, answer->port,
	      "holds neither 0x7fff nor 0xffff there");
}

static void judge_contents(const struct twin *twin, struct evidence *evidence, enum belief belief,
			   const struct answer *answer)
{
	const struct fabric *fabric = twin->fabric;
	uint64_t guid = fabric->ports[answer->port].guid;

	switch (belief) {
	case BELIEF_PORT_INFO:
		judge_port_info(twin, evidence, answer->port, answer->data);
		break;
	case BELIEF_SWITCH_INFO:
		judge_switch_info(twin, evidence, answer->port, answer->data);
		break;
	case BELIEF_MULTICAST:
		judge_masks(fabric, evidence, answer);
		break;
	case BELIEF_GUID_TABLE:
		weigh(evidence, belief,
		      answer->modifier || field_get(answer->data, FIELD(0, 0, 64)) == guid,
		      answer->port, "has another GUID at index 0");
		break;
	case BELIEF_SM_INFO:
		weigh(evidence, belief,
		      field_get(answer->data, attr_layout(fabric->dialect)->sm.guid) == guid,
		      answer->port, "gives another GUID");
		break;
	case BELIEF_PKEY_SIZE:
		judge_pkeys(twin, evidence, answer);
		weigh_answer(evidence, belief, twin, answer);
		break;
	default:
		weigh_answer(evidence, belief, twin, answer);
	}
}

void standard_judge(const struct twin *twin, struct evidence *evidence)
{
	for (unsigned i = 0; i < twin->settled; i++) {
		const struct answer *answer = twin_answer(twin, i);
		enum belief belief = belief_about(twin->fabric->dialect, answer->attribute);

		if (belief != BELIEF_COUNT && answer->data)
			judge_contents(twin, evidence, belief, answer);
		else if (belief != BELIEF_COUNT)
			weigh_answer(evidence, belief, twin, answer);
	}
}
