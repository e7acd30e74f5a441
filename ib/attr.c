#include "ib/attr.h"

#include <glib.h>

#include "ib/attr_ib.h"
#include "ib/attr_opa.h"

/* The best of the values whose bits are in `mask`, or 0. */
static uint8_t best_of(unsigned mask, const uint8_t *by_bit, unsigned count)
{
	uint8_t best = 0;

	for (unsigned bit = 0; bit < count; bit++)
		if (mask >> bit & 1)
			best = MAX(best, by_bit[bit]);
	return best;
}

#define BEST_OF(mask, ...)                                                                         \
	best_of(mask, (const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ }))

static struct link_rate infiniband_rate(const struct port *end_port, unsigned widths,
					unsigned speeds, unsigned extended, unsigned extended2)
{
	struct link_rate rate = { BEST_OF(widths, 1, 4, 8, 12, 2),
				  BEST_OF(speeds, SPEED_SDR, SPEED_DDR, SPEED_QDR) };

	if (end_port->capabilities & IB_CAP_EXTENDED_SPEEDS && extended)
		rate.speed = BEST_OF(extended, SPEED_FDR, SPEED_EDR, SPEED_HDR, SPEED_NDR);
	if (end_port->capabilities2 & IB_CAP2_EXTENDED_SPEEDS2 && extended2 & 1)
		rate.speed = SPEED_XDR;
	return rate;
}

/* InfiniBand's codes for 1, 2, 4, 8 and 15 data VLs. A count is rounded down. */
static uint8_t ib_vl_count(unsigned code)
{
	return code >= 1 && code <= 5 ? MIN(15, 1 << (code - 1)) : 0;
}

uint8_t ib_vl_code(unsigned count)
{
	return count >= 15 ? 5 : g_bit_storage(count);
}

static uint8_t valid_mtu(unsigned code)
{
	return mtu_bytes(code) ? code : 0;
}

static void read_infiniband_link(struct port *port, const struct port *end_port,
				 const uint8_t *info)
{
	if (port == end_port)
		port->capabilities2 = port->capabilities & IB_CAP_MASK2 ?
					      field_get(info, IB_PORT_CAPABILITIES2) :
					      0;
	port->rate = infiniband_rate(end_port, field_get(info, IB_PORT_WIDTH_ACTIVE),
				     field_get(info, IB_PORT_SPEED_ACTIVE),
				     field_get(info, IB_PORT_SPEED_EXT_ACTIVE),
				     field_get(info, IB_PORT_SPEED_EXT2_ACTIVE));
	port->rate_cap = infiniband_rate(end_port, field_get(info, IB_PORT_WIDTH_SUPPORTED),
					 field_get(info, IB_PORT_SPEED_SUPPORTED),
					 field_get(info, IB_PORT_SPEED_EXT_SUPPORTED),
					 field_get(info, IB_PORT_SPEED_EXT2_SUPPORTED));
	port->mtu = valid_mtu(field_get(info, IB_PORT_NEIGHBOR_MTU));
	port->mtu_cap = valid_mtu(field_get(info, IB_PORT_MTU_CAP));
	port->vls = ib_vl_count(field_get(info, IB_PORT_OPERATIONAL_VLS));
	port->vl_cap = ib_vl_count(field_get(info, IB_PORT_VL_CAP));
}

static struct link_rate omnipath_rate(unsigned widths, unsigned speeds)
{
	return (struct link_rate){ BEST_OF(widths, 1, 2, 3, 4),
				   BEST_OF(speeds, SPEED_OPA_12G, SPEED_OPA_25G, SPEED_OPA_50G,
					   SPEED_OPA_100G) };
}

static void read_omnipath_link(struct port *port, const struct port *end_port, const uint8_t *info)
{
	/* A link that has lost lanes since it trained says so only in its downgraded width. */
	unsigned widths = field_get(info, OPA_PORT_DOWNGRADE_TX_ACTIVE) ?:
				  field_get(info, OPA_PORT_WIDTH_ACTIVE);

	port->rate = omnipath_rate(widths, field_get(info, OPA_PORT_SPEED_ACTIVE));
	port->rate_cap = omnipath_rate(field_get(info, OPA_PORT_WIDTH_SUPPORTED),
				       field_get(info, OPA_PORT_SPEED_SUPPORTED));
	port->mtu = valid_mtu(field_get(info, OPA_PORT_NEIGHBOR_MTU));
	port->mtu_cap = valid_mtu(field_get(info, OPA_PORT_MTU_CAP));
	port->vls = field_get(info, OPA_PORT_OPERATIONAL_VLS);
	port->vl_cap = field_get(info, OPA_PORT_VL_CAP);
	/* An adapter's own word on this counts for nothing. */
	if (port != end_port)
		port->may_manage = field_get(info, OPA_PORT_MANAGEMENT_ALLOWED);
}

/* Both dialects' headers give these fields the same names. */
#define COMMON_FIELDS(D)                                                                               \
	.node = { D##_NODE_INFO_SIZE,	  D##_NODE_TYPE,      D##_NODE_PORT_COUNT,                     \
		  D##_NODE_SYSTEM_GUID,	  D##_NODE_GUID,      D##_NODE_PORT_GUID,                      \
		  D##_NODE_PARTITION_CAP, D##_NODE_DEVICE_ID, D##_NODE_VENDOR_ID,                      \
		  D##_NODE_LOCAL_PORT },                                                               \
	.sw = { D##_SWITCH_INFO_SIZE,	      D##_SWITCH_LINEAR_CAP,	  D##_SWITCH_LINEAR_TOP,       \
		D##_SWITCH_MULTICAST_CAP,     D##_SWITCH_MULTICAST_TOP,	  D##_SWITCH_LIFETIME,         \
		D##_SWITCH_PORT_STATE_CHANGE, D##_SWITCH_ENFORCEMENT_CAP, D##_SWITCH_ENHANCED_PORT0 }, \
	.port = { D##_PORT_INFO_SIZE,                                                                  \
		  D##_PORT_LID,                                                                        \
		  D##_PORT_LMC,                                                                        \
		  D##_PORT_SM_LID,                                                                     \
		  D##_PORT_SM_SL,                                                                      \
		  D##_PORT_GID_PREFIX,                                                                 \
		  D##_PORT_SUBNET_TIMEOUT,                                                             \
		  D##_PORT_M_KEY,                                                                      \
		  D##_PORT_M_KEY_LEASE,                                                                \
		  D##_PORT_M_KEY_PROTECTION,                                                           \
		  D##_PORT_CAPABILITIES,                                                               \
		  D##_PORT_STATE,                                                                      \
		  D##_PORT_PHYSICAL_STATE,                                                             \
		  D##_PORT_CLIENT_REREGISTER,                                                          \
		  D##_PORT_ENFORCE_INBOUND,                                                            \
		  D##_PORT_ENFORCE_OUTBOUND },                                                         \
	.sm = { D##_SM_INFO_SIZE, D##_SM_GUID,	   D##_SM_KEY,                                         \
		D##_SM_ACTIVITY,  D##_SM_PRIORITY, D##_SM_STATE },                                     \
	.notice = { D##_NOTICE_SIZE,	 D##_NOTICE_IS_GENERIC, D##_NOTICE_TYPE,                       \
		    D##_NOTICE_PRODUCER, D##_NOTICE_NUMBER,	D##_NOTICE_ISSUER_LID,                 \
		    D##_NOTICE_PORT_LID, D##_NOTICE_PORT_NUMBER }

#define OPA_NOTICE_PORT_LID OPA_NOTICE_LID

static const struct attr_layout layouts[DIALECT_COUNT] = {
	[DIALECT_INFINIBAND] = { COMMON_FIELDS(IB), .read_link = read_infiniband_link },
	[DIALECT_OMNIPATH] = { COMMON_FIELDS(OPA), .read_link = read_omnipath_link },
};

const struct attr_layout *attr_layout(enum dialect dialect)
{
	return &layouts[dialect];
}

void attr_read_node_info(struct fabric *fabric, node_id node, const uint8_t *info)
{
	const struct attr_layout *layout = &layouts[fabric->dialect];
	struct node *into = &fabric->nodes[node];

	into->system_guid = field_get(info, layout->node.system_guid);
	into->vendor_id = field_get(info, layout->node.vendor_id);
	into->device_id = field_get(info, layout->node.device_id);
	into->partition_cap = field_get(info, layout->node.partition_cap);
}

void attr_read_switch_info(struct fabric *fabric, node_id node, const uint8_t *info)
{
	const struct attr_layout *layout = &layouts[fabric->dialect];
	struct node *into = &fabric->nodes[node];

	into->lft_cap = field_get(info, layout->sw.linear_cap);
	into->mft_cap = MIN(MLID_COUNT, field_get(info, layout->sw.multicast_cap));
	into->enforcement_cap = field_get(info, layout->sw.enforcement_cap);
	into->enhanced_port0 = field_get(info, layout->sw.enhanced_port0);
}

void attr_read_port_info(struct fabric *fabric, port_id port, const uint8_t *info)
{
	const struct attr_layout *layout = &layouts[fabric->dialect];
	struct port *into = &fabric->ports[port],
		    *end_port = &fabric->ports[end_port_of(fabric, port)];

	if (into == end_port) {
		lid_t lid = field_get(info, layout->port.lid);

		into->lid = lid <= LID_UNICAST_MAX ? lid : 0;
		into->lmc = MIN(7, field_get(info, layout->port.lmc));
		into->capabilities = field_get(info, layout->port.capabilities);
	}
	/* State 5, ActDefer, is Active to a manager. */
	into->state = MIN(PORT_ACTIVE, field_get(info, layout->port.state));
	into->physical_state = field_get(info, layout->port.physical_state);
	layout->read_link(into, end_port, info);
}
