#include "ib/identity.h"

#include "ib/attr.h"

bool identity_read(enum dialect dialect, const uint8_t *node_info, struct identity *id)
{
	const struct attr_layout *layout = attr_layout(dialect);

	*id = (struct identity){ field_get(node_info, layout->node.guid),
				 field_get(node_info, layout->node.port_guid),
				 field_get(node_info, layout->node.type),
				 field_get(node_info, layout->node.port_count),
				 field_get(node_info, layout->node.local_port) };
	return id->guid && id->port_guid && id->type >= NODE_ADAPTER && id->type <= NODE_ROUTER &&
	       id->port_count && id->port_count <= PORT_NUMBER_MAX &&
	       id->local_port <= id->port_count && (id->local_port || id->type == NODE_SWITCH);
}
