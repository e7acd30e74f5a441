#include "ib/identity.h"

#include "ib/attr.h"

enum { HFI_PORT_SHIFT = 30, HFI_PORTS = 4 };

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

uint64_t hfi_port_guid(uint64_t node_guid, unsigned number)
{
	uint64_t index = number - 1U, mask = HFI_PORTS - 1;

	return index < HFI_PORTS ?
		       (node_guid & ~(mask << HFI_PORT_SHIFT)) | index << HFI_PORT_SHIFT :
		       0;
}
