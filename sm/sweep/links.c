#include "sm/sweep/links.h"

port_id link_peer(const struct sweep *sweep, port_id port)
{
	return sweep->fabric->ports[port].number ? sweep->fabric->ports[port].peer : port;
}

bool port_has_link(const struct sweep *sweep, port_id port)
{
	const struct node *node = node_of(sweep->fabric, port);

	return port == node->first_port ? node->enhanced_port0 && !node->absent :
					  sweep->fabric->ports[port].peer != NO_PORT;
}

static uint8_t agreed(const struct port *port, uint8_t in_use, uint8_t cap, uint8_t peer_cap,
		      unsigned limit)
{
	if (port->state >= PORT_ARMED && in_use)
		return in_use;
	return MAX(1, MIN(MIN(cap, peer_cap), limit ?: UINT8_MAX));
}

uint8_t link_mtu(const struct sweep *sweep, port_id port)
{
	const struct port *near = &sweep->fabric->ports[port],
			  *far = &sweep->fabric->ports[link_peer(sweep, port)];

	return agreed(near, near->mtu, near->mtu_cap, far->mtu_cap, sweep->policy->subnet.mtu_cap);
}

uint8_t link_vls(const struct sweep *sweep, port_id port)
{
	const struct port *near = &sweep->fabric->ports[port],
			  *far = &sweep->fabric->ports[link_peer(sweep, port)];

	return agreed(near, near->vls, near->vl_cap, far->vl_cap, sweep->policy->subnet.vl_cap);
}

uint8_t link_hoq_lifetime(const struct sweep *sweep, port_id port)
{
	const struct policy_subnet *wanted = &sweep->policy->subnet;

	if (node_is_switch(node_of(sweep->fabric, link_peer(sweep, port))))
		return wanted->hoq_lifetime ?: sweep->dialect->hoq_lifetime;
	return wanted->host_hoq_lifetime ?: sweep->dialect->host_hoq_lifetime;
}

void link_vl_tables(const struct sweep *sweep, port_id port, unsigned high_cap, unsigned low_cap,
		    struct vl_tables *tables)
{
	struct vl_query query = { .role = port_role_of(sweep->fabric, port),
				  .vls = link_vls(sweep, port),
				  .lane_count = sweep->plan->routes->lane_count,
				  .high_cap = high_cap,
				  .low_cap = low_cap };

	grants_vl_tables(sweep->grants, &query, tables);
}
