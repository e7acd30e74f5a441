/* The usual operations, and their usual ends. */
#include "sm/sweep/smp/private.h"

struct operation table_at(const struct model *model, port_id port, uint16_t attribute,
			  unsigned block, unsigned size)
{
	return (struct operation){ .port = port,
				   .node = node_id_of(model->fabric, port),
				   .attribute = attribute,
				   .size = size,
				   .index = model->fabric->ports[port].number,
				   .block = block };
}

struct operation info_at(const struct model *model, port_id port, uint16_t attribute,
			 const struct operation_type *type, uint32_t value)
{
	struct operation operation = { .type = type,
				       .port = port,
				       .attribute = attribute,
				       .size = model->layout->node.size,
				       .value = value };

	if (attribute == UMAD_SM_ATTR_SWITCH_INFO)
		operation.size = model->layout->sw.size;
	if (attribute == UMAD_SM_ATTR_PORT_INFO) {
		operation.size = model->layout->port.size;
		operation.index = model->fabric->ports[port].number;
	}
	return operation;
}

void operation_cache(struct model *model, const struct operation *operation, const uint8_t *data)
{
	cache_put(model, operation->node,
		  (struct device_entry){ operation->attribute, operation->size, operation->index,
					 operation->block, data });
}

bool operation_note_switch_set(struct model *model, const struct operation *operation,
			       const uint8_t *info)
{
	struct node_status *status = &model->nodes[operation->node];
	bool is_suspect =
		field_get(info, model->layout->sw.port_state_change) && !status->change_left_set;

	model_note_switch_info(model, operation->node, info);
	status->suspect |= is_suspect;
	return !is_suspect;
}

void operation_failed(struct model *model, const struct operation *operation, int status)
{
	if (status == STATUS_WITHDRAWN)
		return;
	model->ports[operation->port].failed = true;
	agenda_ask(model, WORK_RETRY);
	if (status == STATUS_UNSENT || node_of(model->fabric, operation->port)->absent)
		return;
	if (status != STATUS_SILENT && status != STATUS_PUT_OFF)
		journal_event_at(model->journal, site_of(model->fabric, operation->port),
				 SEVERITY_WARNING, "request_refused",
				 "%s %s a %s of attribute %#x, block %u (status %#x); it will be "
				 "tried again",
				 port_name(model->fabric, operation->port).text,
				 status == STATUS_SHORT ? "cut short its answer to" : "refused",
				 operation->type->set ? "Set" : "Get", operation->attribute,
				 operation->block, MAX(status, 0));
	if (!model->agenda.discovering)
		agenda_read(model, operation->port, READ_EXAMINE);
}

static const uint8_t *cached(const struct model *model, const struct operation *place)
{
	return device_get(model->devices[place->node], place->attribute, place->index,
			  place->block);
}

/* A device may mask what it does not implement, and must not be asked for ever. */
static void written(struct model *model, const struct operation *operation,
		    const uint8_t *data G_GNUC_UNUSED)
{
	operation_cache(model, operation, operation->data);
}

static void unwritten(struct model *model, const struct operation *operation, int status)
{
	if (status != STATUS_WITHDRAWN)
		cache_doubt(model, operation->node, operation->attribute, operation->index,
			    operation->block);
	operation_failed(model, operation, status);
}

static void write_if_different(struct exchange *exchange, struct operation place,
			       const void *wanted)
{
	static const struct operation_type write = { .set = true,
						     .answered = written,
						     .failed = unwritten };
	const uint8_t *held = cached(exchange->model, &place);

	place.type = &write;
	if (!held || memcmp(held, wanted, place.size) != 0)
		exchange_add(exchange, exchange, place, wanted);
}

static void compare(struct model *model, const struct operation *operation, const uint8_t *data)
{
	operation_cache(model, operation, data);
	write_if_different(operation->owner, *operation, operation->data);
}

void table_ensure(struct exchange *exchange, struct operation place, const void *data)
{
	static const struct operation_type read_first = { .answered = compare,
							  .failed = operation_failed };

	place.type = &read_first;
	if (cached(exchange->model, &place) ||
	    exchange->fabric->ports[place.port].state != PORT_ACTIVE ||
	    place.index == DEVICE_ANY_PORT || place.block == DEVICE_ANY_PORT)
		write_if_different(exchange, place, data);
	else
		exchange_add(exchange, exchange, place, data);
}

void table_read(struct exchange *exchange, struct operation place)
{
	static const struct operation_type read = { .answered = operation_cache };

	place.type = &read;
	if (!cached(exchange->model, &place))
		exchange_add(exchange, exchange, place, NULL);
}

uint8_t link_hoq_lifetime(const struct writer *writer, port_id port)
{
	const struct policy_subnet *wanted = &writer->model->policy->subnet;

	if (node_is_switch(node_of(writer->fabric, link_peer(writer->model, port))))
		return wanted->hoq_lifetime ?: writer->dialect->hoq_lifetime;
	return wanted->host_hoq_lifetime ?: writer->dialect->host_hoq_lifetime;
}
