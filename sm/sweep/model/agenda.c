/* What is to be read, and how soon. */
#include "sm/sweep/model/model.h"

void agenda_read(struct model *model, port_id port, enum depth depth)
{
	node_id node = node_id_of(model->fabric, port);
	port_id probed =
		depth == READ_PROBE || port == model->self ? port : model->fabric->ports[port].peer;

	model->agenda.listed[node] = true;
	if (depth != READ_PROBE && is_live_switch(model->fabric, node)) {
		model->nodes[node].wants_poll |= depth == READ_POLL;
		model->nodes[node].wants_examining |= depth == READ_EXAMINE;
	} else if (depth != READ_POLL && probed != NO_PORT) {
		model->agenda.listed[node_id_of(model->fabric, probed)] = true;
		model->ports[probed].wants_probe = true;
	}
}

void agenda_read_silent(struct model *model)
{
	for (port_id port = 0; port < model->fabric->port_count; port++) {
		node_id node = node_id_of(model->fabric, port);

		if (model->ports[port].mute)
			agenda_read(model, port, READ_PROBE);
		else if (model->nodes[node].silent)
			agenda_read(model, port,
				    is_live_switch(model->fabric, node) ? READ_POLL : READ_EXAMINE);
	}
}

void agenda_ask(struct model *model, unsigned work)
{
	model->agenda.work |= work;
}

bool agenda_wants(const struct model *model, unsigned work)
{
	return model->agenda.work & work;
}

bool agenda_take(struct model *model, unsigned work)
{
	bool wanted = agenda_wants(model, work);

	model->agenda.work &= ~work;
	return wanted;
}

void agenda_list_cable(struct model *model, port_id port)
{
	port_id peer = model->fabric->ports[port].peer;

	model->agenda.listed[node_id_of(model->fabric, port)] = true;
	if (peer != NO_PORT)
		model->agenda.listed[node_id_of(model->fabric, peer)] = true;
}

void agenda_list_all(struct model *model)
{
	memset(model->agenda.listed, true, model->fabric->node_count);
}

static bool has_business(const struct model *model, node_id node)
{
	const struct node_status *status = &model->nodes[node];
	const struct port_status *ports = &model->ports[port_id_of(model->fabric, node, 0)];

	for (unsigned number = 0; number <= model->fabric->nodes[node].port_count; number++)
		if (ports[number].wants_probe || ports[number].mute)
			return true;
	return status->wants_poll || status->wants_examining || status->suspect;
}

void agenda_tidy(struct model *model)
{
	for_each_agenda_node(model, node)
		model->agenda.listed[node] = has_business(model, node);
}

node_id agenda_node_from(const struct model *model, node_id node)
{
	const bool *listed = model->agenda.listed;
	uint32_t count = model->fabric->node_count;
	const bool *found = node < count ? memchr(listed + node, true, count - node) : NULL;

	return found ? (node_id)(found - listed) : NO_NODE;
}

port_id agenda_port_from(const struct model *model, port_id port)
{
	if (port >= model->fabric->port_count)
		return NO_PORT;
	if (model->agenda.listed[node_id_of(model->fabric, port)])
		return port;
	node_id node = agenda_node_from(model, node_id_of(model->fabric, port));

	return node == NO_NODE ? NO_PORT : model->fabric->nodes[node].first_port;
}
