/* socket_name: a port by its node's GUID and its number, which outlive the model's indexes. */
#pragma once

#include "ib/fabric.h"
#include "ib/wire.h"

/* As the ledger stores it. */
struct socket_name {
	uint8_t guid[8], number;
};

static inline uint64_t socket_guid(const struct socket_name *name)
{
	return field_get(name->guid, FIELD(0, 0, 64));
}

/* All zeros for NO_PORT. */
static inline struct socket_name socket_name_of(const struct fabric *fabric, port_id port)
{
	struct socket_name name = { { 0 }, 0 };

	if (port != NO_PORT) {
		field_put(name.guid, FIELD(0, 0, 64), node_of(fabric, port)->guid);
		name.number = fabric->ports[port].number;
	}
	return name;
}

/* NO_PORT unless its node is present. */
static inline port_id socket_find(const struct fabric *fabric, const struct socket_name *name)
{
	node_id node = fabric_find_node(fabric, socket_guid(name));

	if (node == NO_NODE || fabric->nodes[node].absent ||
	    name->number > fabric->nodes[node].port_count)
		return NO_PORT;
	return port_id_of(fabric, node, name->number);
}

static inline bool socket_is(const struct socket_name *a, const struct socket_name *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}
