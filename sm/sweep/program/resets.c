/*
 * An InfiniBand host that is reset in Init comes back in Init, without the tables that it was
 * given. Only its switch's PortStateChange tells of that. Once the host is Armed, its state does.
 * So the flag is read between arming and activating, and if it is set the host is set up again
 * while it stays Armed. That happens once at most, however often the switch's other links change.
 */
#include "sm/sweep/program/resets.h"

static bool leads_to_suspect(const struct model *model, port_id port)
{
	port_id peer = model->fabric->ports[port].peer;

	return peer != NO_PORT && model->ports[peer].may_have_reset &&
	       model->fabric->ports[peer].state >= PORT_ARMED;
}

static void flag_read(struct model *model, const struct operation *operation, const uint8_t *info)
{
	if (field_get(info, model->layout->sw.port_state_change))
		return;
	for (unsigned number = 1; number <= model->fabric->nodes[operation->node].port_count;
	     number++) {
		port_id port = port_id_of(model->fabric, operation->node, number);

		if (leads_to_suspect(model, port) && !model->ports[port].wants_probe)
			model->ports[model->fabric->ports[port].peer].may_have_reset = false;
	}
}

void resets_rule_out(struct program *program)
{
	static const struct operation_type type = { .answered = flag_read };
	const struct model *model = program->model;
	node_id asked = NO_NODE;

	if (!model_is_stale(model, STALE_PORTS))
		return;
	for (port_id port = 0; port < program->fabric->port_count; port++) {
		node_id node = node_id_of(program->fabric, port);

		if (!model->ports[port].dirty || node == asked ||
		    is_end_port(program->fabric, port) || !leads_to_suspect(model, port) ||
		    !port_is_usable(model, port))
			continue;
		asked = node;
		exchange_add(program->exchange, program,
			     info_at(model, end_port_of(program->fabric, port),
				     UMAD_SM_ATTR_SWITCH_INFO, &type, 0),
			     NULL);
	}
}

bool resets_hold_back(struct program *program, port_id port)
{
	struct model *model = program->model;

	if (!model->ports[port].may_have_reset)
		return leads_to_suspect(model, port);
	agenda_read(model, port, READ_EXAMINE);
	agenda_ask(model, WORK_PASS);
	return true;
}
