/*
 * Reads again all that the cache holds, and doubts what differs. It believes no answer, since the
 * route may lead to another device by now: the next pass reads what is in doubt, and puts it right.
 */
#include "sm/sweep/program/private.h"

static void ask_for_pass(struct program *program, port_id port, enum depth depth)
{
	agenda_read(program->model, port, depth);
	model_mark_dirty(program->model, port);
	agenda_ask(program->model, WORK_PASS);
}

static const uint8_t *held_for(const struct model *model, const struct operation *operation)
{
	return device_get(model->devices[operation->node], operation->attribute, operation->index,
			  operation->block);
}

static void doubt_node(struct program *program, node_id node)
{
	slices_drop(program->audit.slices, node);
	cache_doubt_node(program->model, node);
	ask_for_pass(program, port_id_of(program->fabric, node, 0), READ_EXAMINE);
}

/* A device that is merely slow keeps its tables, and has another turn when it has answered. */
static void unanswered(struct model *model, const struct operation *operation, int status)
{
	struct program *program = operation->owner;
	struct node_audit *node = &program->audit.nodes[operation->node];

	if (model->fabric->nodes[operation->node].absent || node->is_due)
		return;
	ask_for_pass(program, operation->port, READ_EXAMINE);
	if (status > 0 || status == STATUS_SHORT || ++node->misses == EAGER_TRIES) {
		doubt_node(program, operation->node);
		return;
	}
	slices_drop(program->audit.slices, operation->node);
	node->is_due = program->audit.has_leftovers = true;
}

static void doubt_table(struct program *program, const struct operation *operation)
{
	cache_doubt(program->model, operation->node, operation->attribute, operation->index,
		    operation->block);
	program->model->nodes[operation->node].inventory_taken = false;
	ask_for_pass(program, operation->port, READ_EXAMINE);
}

static void table_answered(struct model *model, const struct operation *operation,
			   const uint8_t *data)
{
	const uint8_t *held = held_for(model, operation);

	if (held && memcmp(held, data, operation->size) != 0)
		doubt_table(operation->owner, operation);
}

static void table_failed(struct model *model, const struct operation *operation, int status)
{
	if (status > 0 || status == STATUS_SHORT)
		doubt_table(operation->owner, operation);
	else
		unanswered(model, operation, status);
}

static void port_answered(struct model *model, const struct operation *operation,
			  const uint8_t *info)
{
	port_id port = operation->port;

	if (!model_holds_port_info(model, port, info))
		ask_for_pass(operation->owner, port, READ_EXAMINE);
	/* A discovery may have cached somebody's change without minding it. */
	else if (model->fabric->ports[port].state == PORT_ACTIVE &&
		 port_info_differs(operation->owner, port))
		model_mark_dirty(model, port);
}

static void probe_failed(struct model *model G_GNUC_UNUSED, const struct operation *operation,
			 int status G_GNUC_UNUSED)
{
	ask_for_pass(operation->owner, operation->port, READ_PROBE);
}

static void probe_answered(struct model *model, const struct operation *operation,
			   const uint8_t *info)
{
	port_id peer = model->fabric->ports[operation->port].peer;

	if (peer == NO_PORT ||
	    field_get(info, model->layout->node.guid) != node_of(model->fabric, peer)->guid ||
	    field_get(info, model->layout->node.local_port) != model->fabric->ports[peer].number)
		ask_for_pass(operation->owner, operation->port, READ_PROBE);
}

/* Who wrote one switch's table may have written any, and waves are safe only if all are known. */
static void doubt_all_tables(struct model *model, node_id node)
{
	if (!agenda_wants(model, WORK_FULL))
		journal_event_at(
			model->journal, site_of_node(model->fabric, node), SEVERITY_WARNING,
			"tables_altered",
			"switch %s does not hold the routes that it acknowledged, so the "
			"whole fabric is read again. Look for another manager, or for a tool "
			"that writes tables",
			node_name(model->fabric, node).text);
	agenda_ask(model, WORK_FULL);
}

static void switch_answered(struct model *model, const struct operation *operation,
			    const uint8_t *info)
{
	const uint8_t *held = switch_info_of(model, operation->node);
	uint64_t top = field_get(info, model->layout->sw.linear_top);
	uint8_t shown[SMP_DATA_MAX];

	memcpy(shown, info, operation->size);
	field_put(shown, model->layout->sw.port_state_change, 0);
	if (field_get(info, model->layout->sw.port_state_change))
		ask_for_pass(operation->owner, operation->port, READ_EXAMINE);
	if (!held || memcmp(held, shown, operation->size) == 0)
		return;
	/* A top of 0 is a mere reboot. */
	if (top && top != field_get(held, model->layout->sw.linear_top))
		doubt_all_tables(model, operation->node);
	doubt_node(operation->owner, operation->node);
}

static void routes_answered(struct model *model, const struct operation *operation,
			    const uint8_t *data)
{
	const uint8_t *blocks = cache_blocks(model, operation->node, operation->attribute);
	bool (*holds)(const struct model *, const struct operation *, const uint8_t *) =
		operation->attribute == UMAD_SM_ATTR_LINEAR_FT ? unicast_holds : multicast_holds;

	if (operation->attribute == UMAD_SM_ATTR_LINEAR_FT &&
	    adaptive_has_ports(((struct program *)operation->owner)->adaptive, operation->node))
		return;
	if (blocks && blocks[operation->block] == BLOCK_KNOWN && !holds(model, operation, data))
		doubt_all_tables(model, operation->node);
}

static void add(struct program *program, struct operation read, const struct operation_type *type)
{
	read.type = type;
	slices_add(program->audit.slices, program, read);
}

void audit_add_routes(struct program *program, struct operation block)
{
	static const struct operation_type type = { .answered = routes_answered,
						    .failed = unanswered };

	add(program, block, &type);
}

static void adaptive_answered(struct model *model, const struct operation *operation,
			      const uint8_t *data)
{
	if (!adaptive_confirm(((struct program *)operation->owner)->adaptive, operation, data))
		doubt_all_tables(model, operation->node);
}

static void add_adaptive(void *program, struct operation read)
{
	static const struct operation_type type = { .answered = adaptive_answered,
						    .failed = unanswered };

	add(program, read, &type);
}

static void add_port(struct program *program, port_id port)
{
	static const struct operation_type type = { .answered = port_answered,
						    .failed = unanswered };

	add(program, info_at(program->model, port, UMAD_SM_ATTR_PORT_INFO, NULL, 0), &type);
}

static void add_probe(struct program *program, port_id port)
{
	static const struct operation_type type = { .probe = true,
						    .answered = probe_answered,
						    .failed = probe_failed };

	add(program, info_at(program->model, port, UMAD_SM_ATTR_NODE_INFO, NULL, 0), &type);
}

static void add_ports(struct program *program, node_id node)
{
	const struct model *model = program->model;

	for (unsigned number = 0; number <= program->fabric->nodes[node].port_count; number++) {
		port_id port = port_id_of(program->fabric, node, number);
		bool is_end = is_end_port(program->fabric, port);

		if (port_info_of(model, port) &&
		    (!is_end || port_is_addressable(program->fabric, port)))
			add_port(program, port);
		if (program->fabric->ports[port].peer != NO_PORT &&
		    (!is_end || port == model->self))
			add_probe(program, port);
	}
}

/* A cable between two unconfirmed switches is left to the second. */
static void add_cables(struct program *program, node_id node)
{
	const struct fabric *fabric = program->fabric;

	for (unsigned number = 1; number <= fabric->nodes[node].port_count; number++) {
		port_id port = port_id_of(fabric, node, number), peer = fabric->ports[port].peer;

		if (peer == NO_PORT)
			add_port(program, port);
		else if (!program->model->nodes[node_id_of(fabric, peer)].unconfirmed)
			add_probe(program, port);
	}
}

static port_id first_addressable(const struct fabric *fabric, node_id node)
{
	for (unsigned number = 0; number <= fabric->nodes[node].port_count; number++)
		if (port_is_addressable(fabric, port_id_of(fabric, node, number)))
			return port_id_of(fabric, node, number);
	return NO_PORT;
}

/* A map that was set for many ports at once cannot be read, so it is written again. */
static void doubt_wildcard(struct program *program, node_id node, struct device_entry entry)
{
	cache_doubt(program->model, node, entry.attribute, entry.port, entry.block);
	for (unsigned number = 0; number <= program->fabric->nodes[node].port_count; number++)
		model_mark_dirty(program->model, port_id_of(program->fabric, node, number));
	agenda_ask(program->model, WORK_PASS);
}

static void add_tables(struct program *program, node_id node, uint16_t attribute)
{
	static const struct operation_type type = { .answered = table_answered,
						    .failed = table_failed };
	const struct fabric *fabric = program->fabric;
	const struct device *device = shared_hold(program->model->devices[node]);
	struct device_entry entry;

	for (unsigned at = 0; device_next(device, attribute, &at, &entry);) {
		if (entry.port == DEVICE_ANY_PORT || entry.block == DEVICE_ANY_PORT) {
			doubt_wildcard(program, node, entry);
			continue;
		}
		port_id port = attribute == UMAD_SM_ATTR_NODE_DESC ?
				       first_addressable(fabric, node) :
				       port_id_of(fabric, node, entry.port);

		if (port != NO_PORT && port_is_addressable(fabric, end_port_of(fabric, port)))
			add(program,
			    (struct operation){ .port = port,
						.attribute = attribute,
						.size = entry.size,
						.index = entry.port,
						.block = entry.block },
			    &type);
	}
	shared_release(device);
}

static void add_node(struct program *program, node_id node)
{
	static const struct operation_type type = { .answered = switch_answered,
						    .failed = unanswered };
	bool is_switch = is_live_switch(program->fabric, node);

	if (is_switch)
		add(program,
		    info_at(program->model, port_id_of(program->fabric, node, 0),
			    UMAD_SM_ATTR_SWITCH_INFO, NULL, 0),
		    &type);
	add_ports(program, node);
	add_tables(program, node, UMAD_SM_ATTR_NODE_DESC);
	for (const uint16_t *attribute = program->model->port_tables; *attribute; attribute++)
		add_tables(program, node, *attribute);
	if (is_switch) {
		unicast_audit(program, node);
		multicast_audit(program, node);
	}
	adaptive_audit(program->adaptive, node, add_adaptive, program);
}

void audit_start(struct program *program)
{
	for (node_id node = 0; node < program->fabric->node_count; node++)
		program->audit.nodes[node] = (struct node_audit){ .is_due = true };
	program->audit.unseen = program->fabric->node_count;
	program->audit.began = program->audit.began ?: program->model->now;
}

void audit_stop(struct program *program)
{
	for (node_id node = 0; node < program->fabric->node_count; node++)
		program->audit.nodes[node].is_due = false;
	program->audit.unseen = program->audit.began = 0;
	slices_clear(program->audit.slices);
}

void audit_resume(struct program *program)
{
	if (agenda_take(program->model, WORK_CONFIRM) || program->audit.has_leftovers)
		program->audit.unseen = program->fabric->node_count;
	program->audit.has_leftovers = false;
}

bool audit_step(struct program *program)
{
	struct audit *audit = &program->audit;

	/* It goes round from where it is, so that a new request never starves the last nodes. */
	for (; audit->unseen && slices_have_room(audit->slices); audit->unseen--) {
		node_id node = audit->next++ % program->fabric->node_count;
		struct node_status *status = &program->model->nodes[node];

		if (!(audit->nodes[node].is_due || status->unconfirmed) ||
		    program->fabric->nodes[node].absent)
			continue;
		if (status->silent) {
			audit->has_leftovers = true;
			continue;
		}
		status->unconfirmed = false;
		(audit->nodes[node].is_due ? add_node : add_cables)(program, node);
		audit->nodes[node].is_due = false;
	}
	if (slices_send(audit->slices))
		return true;
	if (!audit->began)
		return false;
	journal_event(program->model->journal, SEVERITY_INFO, "audited",
		      "every device that answers has been read again, in %.3f s",
		      (program->model->now - audit->began) / 1e6);
	audit->began = 0;
	agenda_ask(program->model, WORK_PASS);
	return true;
}
