#include "ib/planes.h"

#include <glib.h>

void plane_read(struct plane *plane, const uint8_t *info)
{
	uint64_t template = field_get(info, HIERARCHY_TEMPLATE);
	unsigned count = MIN(field_get(info, HIERARCHY_LEVEL_COUNT), HIERARCHY_LEVELS_MAX);

	if (template != HIERARCHY_XDR_SWITCH && template != HIERARCHY_XDR_ADAPTER)
		return;
	for (unsigned i = 0; i < count; i++) {
		uint32_t level = field_get(info, field_at(HIERARCHY_LEVEL, i));
		uint32_t value = level % (1U << HIERARCHY_SELECTOR_SHIFT);

		if (level >> HIERARCHY_SELECTOR_SHIFT == HIERARCHY_PLANE)
			plane->number = value;
		if (level >> HIERARCHY_SELECTOR_SHIFT == HIERARCHY_PLANE_COUNT)
			plane->count = value;
	}
}

bool port_shares_guid(const struct fabric *fabric, port_id id)
{
	const struct port *port = &fabric->ports[id];
	const struct node *node = node_of(fabric, id);

	for (unsigned number = 1; !node_is_switch(node) && number <= node->port_count; number++) {
		const struct port *other = port_of(fabric, port->node, number);

		if (other != port && other->guid == port->guid && other->peer != NO_PORT)
			return true;
	}
	return false;
}

bool is_further_plane(const struct fabric *fabric, port_id near, node_id node, port_id holder)
{
	return fabric->ports[holder].node == node && !node_is_switch(&fabric->nodes[node]) &&
	       node_is_switch(node_of(fabric, near)) &&
	       fabric->ports[near].rate_cap.speed == SPEED_XDR;
}
