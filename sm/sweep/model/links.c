/* What both ends of a cable agree on. */
#include "sm/sweep/model/model.h"

port_id link_peer(const struct model *model, port_id port)
{
	return model->fabric->ports[port].number ? model->fabric->ports[port].peer : port;
}

bool port_has_link(const struct model *model, port_id port)
{
	const struct node *node = node_of(model->fabric, port);

	return port == node->first_port ? node->enhanced_port0 && !node->absent :
					  model->fabric->ports[port].peer != NO_PORT;
}

static uint8_t agreed(const struct port *port, uint8_t in_use, uint8_t cap, uint8_t peer_cap,
		      unsigned limit)
{
	if (port->state >= PORT_ARMED && in_use)
		return in_use;
	return MAX(1, MIN(MIN(cap, peer_cap), limit ?: UINT8_MAX));
}

uint8_t link_mtu(const struct model *model, port_id port)
{
	const struct port *near = &model->fabric->ports[port],
			  *far = &model->fabric->ports[link_peer(model, port)];

	return agreed(near, near->mtu, near->mtu_cap, far->mtu_cap, model->policy->subnet.mtu_cap);
}

uint8_t link_vls(const struct model *model, port_id port)
{
	const struct port *near = &model->fabric->ports[port],
			  *far = &model->fabric->ports[link_peer(model, port)];

	return agreed(near, near->vls, near->vl_cap, far->vl_cap, model->policy->subnet.vl_cap);
}

bool own_link_is_up(const struct model *model)
{
	return model->self != NO_PORT && port_info_of(model, model->self) &&
	       !model->nodes[node_id_of(model->fabric, model->self)].silent &&
	       port_is_addressable(model->fabric, model->self);
}

lid_t own_sm_lid(const struct model *model)
{
	return field_get(port_info_of(model, model->self), model->layout->port.sm_lid);
}
