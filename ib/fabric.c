#include "ib/fabric.h"

#include <glib.h>

#include "ib/guid_index.h"

static void destroy(void *object)
{
	struct fabric *fabric = object;

	shared_release(fabric->nodes_by_guid);
	shared_release(fabric->ports_by_guid);
	g_free(fabric->nodes);
	g_free(fabric->ports);
	g_free(fabric->last_peers);
	g_free(fabric);
}

struct fabric *fabric_new(enum dialect dialect)
{
	struct fabric *fabric = g_new0(struct fabric, 1);

	shared_init(fabric, destroy);
	fabric->dialect = dialect;
	return fabric;
}

struct fabric *fabric_copy(const struct fabric *fabric)
{
	struct fabric *copy = fabric_new(fabric->dialect);

	copy->node_count = copy->node_room = fabric->node_count;
	copy->port_count = copy->port_room = fabric->port_count;
	copy->nodes = g_memdup2(fabric->nodes, fabric->node_count * sizeof(struct node));
	copy->ports = g_memdup2(fabric->ports, fabric->port_count * sizeof(struct port));
	copy->last_peers = g_memdup2(fabric->last_peers, fabric->port_count * sizeof(port_id));
	copy->nodes_by_guid = shared_hold(fabric->nodes_by_guid);
	copy->ports_by_guid = shared_hold(fabric->ports_by_guid);
	return copy;
}

static void init_node(struct fabric *fabric, node_id id, struct node node)
{
	fabric->nodes[id] = node;
	for (unsigned number = 0; number <= node.port_count; number++) {
		*port_of(fabric, id, number) =
			(struct port){ .node = id, .peer = NO_PORT, .number = number };
		fabric->last_peers[port_id_of(fabric, id, number)] = NO_PORT;
	}
	guid_index_set(&fabric->nodes_by_guid, node.guid, id);
}

node_id fabric_add_node(struct fabric *fabric, enum node_type type, uint64_t guid,
			unsigned port_count)
{
	struct node node = { .guid = guid,
			     .type = type,
			     .port_count = port_count,
			     .first_port = fabric->port_count };
	node_id id = fabric->node_count++;

	fabric->port_count += port_count + 1;
	if (fabric->node_count > fabric->node_room) {
		fabric->node_room = 2 * fabric->node_count;
		fabric->nodes = g_renew(struct node, fabric->nodes, fabric->node_room);
	}
	if (fabric->port_count > fabric->port_room) {
		fabric->port_room = 2 * fabric->port_count;
		fabric->ports = g_renew(struct port, fabric->ports, fabric->port_room);
		fabric->last_peers = g_renew(port_id, fabric->last_peers, fabric->port_room);
	}
	init_node(fabric, id, node);
	return id;
}

void fabric_reuse_node(struct fabric *fabric, node_id id, enum node_type type, uint64_t guid)
{
	const struct node *old = &fabric->nodes[id];

	for (unsigned number = 0; number <= old->port_count; number++)
		fabric_set_port_guid(fabric, old->first_port + number, 0);
	if (fabric_find_node(fabric, old->guid) == id)
		guid_index_set(&fabric->nodes_by_guid, old->guid, NO_NODE);
	init_node(fabric, id,
		  (struct node){ .guid = guid,
				 .type = type,
				 .port_count = old->port_count,
				 .first_port = old->first_port });
}

void fabric_remove_node(struct fabric *fabric, node_id id)
{
	for (unsigned number = 1; number <= fabric->nodes[id].port_count; number++)
		fabric_disconnect(fabric, port_id_of(fabric, id, number));
	fabric->nodes[id].absent = true;
}

void fabric_set_port_guid(struct fabric *fabric, port_id id, uint64_t guid)
{
	struct port *port = &fabric->ports[id];

	if (port->guid != guid && fabric_find_port(fabric, port->guid) == id)
		guid_index_set(&fabric->ports_by_guid, port->guid, NO_PORT);
	port->guid = guid;
	guid_index_set(&fabric->ports_by_guid, guid, id);
}

void fabric_connect(struct fabric *fabric, port_id a, port_id b)
{
	if (fabric->ports[a].peer == b)
		return;
	fabric_disconnect(fabric, a);
	fabric_disconnect(fabric, b);
	fabric->ports[a].peer = fabric->last_peers[a] = b;
	fabric->ports[b].peer = fabric->last_peers[b] = a;
}

void fabric_disconnect(struct fabric *fabric, port_id id)
{
	struct port *port = &fabric->ports[id];

	if (port->peer == NO_PORT)
		return;
	struct port *peer = &fabric->ports[port->peer];

	port->peer = peer->peer = NO_PORT;
	port->unrouted = peer->unrouted = false;
}

node_id fabric_find_node(const struct fabric *fabric, uint64_t guid)
{
	return guid_index_find(fabric->nodes_by_guid, guid);
}

port_id fabric_find_port(const struct fabric *fabric, uint64_t port_guid)
{
	return guid_index_find(fabric->ports_by_guid, port_guid);
}

struct fabric_size fabric_size(const struct fabric *fabric)
{
	struct fabric_size size = { 0 };

	for (port_id id = 0; id < fabric->port_count; id++) {
		size.cables += fabric->ports[id].peer < id;
		if (!port_is_addressable(fabric, id))
			continue;
		if (node_is_switch(node_of(fabric, id)))
			size.switches++;
		else if (node_is_aggregation(node_of(fabric, id)))
			size.aggregation_nodes++;
		else
			size.host_ports++;
	}
	return size;
}

static lid_t last_lid(const struct port *port)
{
	return port->lid + (1U << port->lmc) - 1;
}

lid_t fabric_top_lid(const struct fabric *fabric)
{
	lid_t top = 0;

	/* Later ports tend to have higher LIDs, so few need a closer look this way round. */
	for (port_id id = fabric->port_count; id--;)
		if (fabric->ports[id].lid && last_lid(&fabric->ports[id]) > top &&
		    port_is_addressable(fabric, id))
			top = last_lid(&fabric->ports[id]);
	return MIN(top, LID_UNICAST_MAX);
}

port_id *fabric_lid_owners(const struct fabric *fabric, lid_t top)
{
	port_id *owners = g_new(port_id, top + 1);

	memset(owners, 0xff, (top + 1) * sizeof(*owners));
	for (port_id id = 0; id < fabric->port_count; id++) {
		const struct port *port = &fabric->ports[id];

		if (port->lid && port_is_addressable(fabric, id))
			for (lid_t lid = port->lid; lid <= MIN(top, last_lid(port)); lid++)
				owners[lid] = id;
	}
	return owners;
}

bool node_is_aggregation(const struct node *node)
{
	return node->type == NODE_ADAPTER && node->port_count == 1 &&
	       strstr(node->description, "Aggregation Node");
}
