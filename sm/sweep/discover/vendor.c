/* What PortInfo cannot tell of a link: whether it runs at FDR10, and whether it is a plane. */
#include "ib/attr_ib.h"
#include "ib/mellanox.h"
#include "ib/planes.h"
#include "sm/sweep/discover/private.h"

/* Either attribute is cached under its port, with its modifier as the block. */
static void ask(struct discovery *discovery, port_id port, uint16_t attribute, unsigned modifier,
		const struct operation_type *type)
{
	struct operation operation =
		table_at(discovery->model, port, attribute, modifier, IB_SMP_DATA_SIZE);

	operation.type = type;
	exchange_add(discovery->exchange, discovery, operation, NULL);
}

/* A device that refuses, or says nothing, is taken to have nothing to add. */
static void unanswered(struct model *model, const struct operation *operation, int status)
{
	static const uint8_t blank[IB_SMP_DATA_SIZE];

	if (status > 0 || status == STATUS_SILENT || status == STATUS_SHORT)
		operation->type->answered(model, operation, blank);
}

static void speed_read(struct model *model, const struct operation *operation, const uint8_t *data)
{
	operation_cache(model, operation, data);
	if (port_info_of(model, operation->port))
		model_note_port_info(model, operation->port, port_info_of(model, operation->port));
}

static void hierarchy_read(struct model *model, const struct operation *operation,
			   const uint8_t *data)
{
	unsigned next = operation->block / hierarchy_modifier(1, 0) + 1;

	operation_cache(model, operation, data);
	model_changed(model, CHANGE_CAPABILITIES);
	if (next < HIERARCHY_INDEXES_MAX && next <= field_get(data, HIERARCHY_TOP_INDEX))
		ask(operation->owner, operation->port, operation->attribute,
		    hierarchy_modifier(next, operation->index), operation->type);
}

/* Only a switch is asked, since a host could then unseat the master by its answer. */
static bool may_be_plane(const struct fabric *fabric, port_id port)
{
	return fabric->ports[port].rate_cap.speed == SPEED_XDR && !is_end_port(fabric, port) &&
	       fabric->ports[end_port_of(fabric, port)].capabilities & IB_CAP_HIERARCHY;
}

/* A link in Init may have retrained unseen. */
static bool needs_reading(const struct discovery *discovery, port_id port, uint16_t attribute)
{
	const struct port *link = &discovery->fabric->ports[port];

	return link->state == PORT_INIT || discovery->reach == REACH_ALL ||
	       !cache_get(discovery->model, port, attribute, link->number);
}

bool vendor_ask(struct discovery *discovery)
{
	static const struct operation_type speed = { .answered = speed_read, .failed = unanswered };
	static const struct operation_type hierarchy = { .answered = hierarchy_read,
							 .failed = unanswered };
	struct model *model = discovery->model;

	if (discovery->vendor_asked_in == model->agenda.round)
		return false;
	discovery->vendor_asked_in = model->agenda.round;
	for_each_agenda_port(model, port) {
		const struct port *link = &model->fabric->ports[port];

		if (link->peer == NO_PORT || model->ports[port].read_in != model->agenda.round)
			continue;
		if (mellanox_may_be_fdr10(model->fabric, port) &&
		    needs_reading(discovery, port, UMAD_SM_ATTR_MLNX_EXT_PORT_INFO))
			ask(discovery, port, UMAD_SM_ATTR_MLNX_EXT_PORT_INFO, link->number, &speed);
		if (may_be_plane(model->fabric, port) &&
		    needs_reading(discovery, port, UMAD_SM_ATTR_HIERARCHY_INFO))
			ask(discovery, port, UMAD_SM_ATTR_HIERARCHY_INFO,
			    hierarchy_modifier(0, link->number), &hierarchy);
	}
	return !exchange_is_idle(discovery->exchange);
}

static bool end_is_plane(const struct model *model, port_id port)
{
	const struct port *link = &model->fabric->ports[port];
	struct plane plane = { 0 };

	if (link->rate_cap.speed != SPEED_XDR || is_end_port(model->fabric, port))
		return false;
	for (unsigned index = 0; index < HIERARCHY_INDEXES_MAX; index++) {
		const uint8_t *info = cache_get(model, port, UMAD_SM_ATTR_HIERARCHY_INFO,
						hierarchy_modifier(index, link->number));

		if (info)
			plane_read(&plane, info);
	}
	return plane.count > 1 || port_shares_guid(model->fabric, link->peer);
}

bool cable_is_plane(const struct model *model, port_id port)
{
	port_id peer = model->fabric->ports[port].peer;

	return peer != NO_PORT && (end_is_plane(model, port) || end_is_plane(model, peer));
}

port_id discovery_find_plane(const struct model *model)
{
	for (port_id port = 0; port < model->fabric->port_count; port++)
		if (model->fabric->ports[port].peer != NO_PORT && end_is_plane(model, port))
			return port;
	return NO_PORT;
}
