/*
 * planes: an XDR cable carries several links side by side, its planes. Each is a port of its own to
 * SMPs, and HierarchyInfo tells which plane it is. An adapter's planes share one port GUID and LID.
 */
#pragma once

#include "ib/fabric.h"
#include "ib/wire.h"

#define IB_CAP_HIERARCHY UINT32_C(0x80000000)

enum hierarchy_info {
	HIERARCHY_TEMPLATE = FIELD(0, 0, 64),
	HIERARCHY_TOP_INDEX = FIELD(9, 0, 8),
	HIERARCHY_LEVEL_COUNT = FIELD(10, 0, 4),
	HIERARCHY_LEVEL = FIELD(12, 0, 32), /* the first; a selector, and then 24 bits of value */
};

enum { HIERARCHY_NDR = 3, HIERARCHY_XDR_SWITCH, HIERARCHY_XDR_ADAPTER, HIERARCHY_XDR_PORT0 };
enum { HIERARCHY_PLANE = 10, HIERARCHY_PLANE_COUNT, HIERARCHY_SELECTOR_SHIFT = 24 };
enum { HIERARCHY_LEVELS_MAX = 13, HIERARCHY_INDEXES_MAX = 4 };

static inline uint16_t hierarchy_modifier(unsigned index, unsigned port)
{
	return index << 8 | port;
}

/* Both count from 1, and are 0 on an ordinary port. */
struct plane {
	uint32_t number, count;
};

/* Adds what one index of a port's HierarchyInfo says. */
void plane_read(struct plane *plane, const uint8_t *info);
/* Another cabled port of the same adapter has this one's GUID. */
bool port_shares_guid(const struct fabric *fabric, port_id id);
/*
 * Whether a port GUID that `holder` has already is that of another plane, if `node` shows it
 * through `near`. The switch there has to vouch for that, since a host can claim anything.
 */
bool is_further_plane(const struct fabric *fabric, port_id near, node_id node, port_id holder);
