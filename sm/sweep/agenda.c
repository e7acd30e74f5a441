#include "sm/sweep/agenda.h"

void agenda_add_port(struct sweep *sweep, port_id port)
{
	port_id peer = sweep->fabric->ports[port].peer;

	agenda_add(sweep, node_id_of(sweep, port));
	if (peer != NO_PORT)
		agenda_add(sweep, node_id_of(sweep, peer));
}

void agenda_add_with_neighbours(struct sweep *sweep, node_id node)
{
	for (unsigned number = 0; number <= sweep->fabric->nodes[node].port_count; number++)
		agenda_add_port(sweep, port_id_of(sweep->fabric, node, number));
}

void agenda_add_all(struct sweep *sweep)
{
	for (node_id node = 0; node < sweep->fabric->node_count; node++)
		agenda_add(sweep, node);
}

static bool has_business(const struct sweep *sweep, node_id node)
{
	const struct node_status *status = &sweep->nodes[node];

	for (unsigned number = 0; number <= sweep->fabric->nodes[node].port_count; number++) {
		const struct port_status *port =
			&sweep->ports[port_id_of(sweep->fabric, node, number)];

		if (port->wants_probe || port->mute)
			return true;
	}
	return status->wants_poll || status->wants_examining || status->suspect;
}

void agenda_tidy(struct sweep *sweep)
{
	for_each_agenda_node(sweep, node)
		sweep->agenda[node] = has_business(sweep, node);
}

node_id agenda_node_from(const struct sweep *sweep, node_id node)
{
	uint32_t count = sweep->fabric->node_count;
	const bool *found = node < count ? memchr(sweep->agenda + node, true, count - node) : NULL;

	return found ? (node_id)(found - sweep->agenda) : NO_NODE;
}

port_id agenda_port_from(const struct sweep *sweep, port_id port)
{
	if (port >= sweep->fabric->port_count)
		return NO_PORT;
	if (sweep->agenda[node_id_of(sweep, port)])
		return port;
	node_id node = agenda_node_from(sweep, node_id_of(sweep, port));

	return node == NO_NODE ? NO_PORT : sweep->fabric->nodes[node].first_port;
}
