/* The Sets of SwitchInfo, which say how much of each table is in force. */
#include "sm/sweep/program/private.h"

/* An operation's `value` holds the number to set, with this bit if it is the multicast top. */
enum setting { UNICAST_TOP = 0, MULTICAST_TOP = 0x10000 };

static void fill(struct model *model, const struct operation *operation, uint8_t *info)
{
	struct program *program = operation->owner;
	const struct attr_layout *layout = model->layout;
	node_id node = operation->node;

	memcpy(info, switch_info_of(model, node), operation->size);
	field_put(info, layout->sw.lifetime,
		  model->policy->subnet.switch_lifetime ?: program->dialect->switch_lifetime);
	if (!(operation->value & MULTICAST_TOP))
		field_put(info, layout->sw.linear_top, operation->value);
	else
		field_put(info, layout->sw.multicast_top,
			  program->dialect->first_mlid + (operation->value - MULTICAST_TOP) - 1);
	if (program->dialect->want_switch_info)
		program->dialect->want_switch_info(info);
}

static void failed(struct model *model, const struct operation *operation, int status)
{
	struct program *program = operation->owner;
	struct switch_progress *node = &program->nodes[operation->node];

	node->top_failed |= !(operation->value & MULTICAST_TOP);
	node->multicast_stale |= (operation->value & MULTICAST_TOP) != 0;
	operation_failed(model, operation, status);
}

static void answered(struct model *model, const struct operation *operation, const uint8_t *info)
{
	struct program *program = operation->owner;
	node_id node = operation->node;

	if (operation_note_switch_set(model, operation, info))
		return;
	program->nodes[node].top_failed = true;
	program->nodes[node].tables_current = false;
	operation_failed(model, operation, STATUS_SILENT);
}

static void set(struct program *program, node_id node, enum setting setting, unsigned number)
{
	static const struct operation_type type = {
		.set = true, .alone = true, .fill = fill, .answered = answered, .failed = failed
	};
	struct operation operation = info_at(program->model, port_id_of(program->fabric, node, 0),
					     UMAD_SM_ATTR_SWITCH_INFO, &type, setting | number);
	uint8_t wanted[SMP_DATA_MAX];

	operation.owner = program;
	operation.node = node;
	fill(program->model, &operation, wanted);
	if (memcmp(wanted, switch_info_of(program->model, node), operation.size) != 0)
		exchange_add(program->exchange, program, operation, NULL);
}

void switch_set_unicast_top(struct program *program, node_id node, lid_t top)
{
	set(program, node, UNICAST_TOP, top);
}

bool switch_has_multicast_top(const struct program *program, node_id node)
{
	return !(program->dialect->multicast_top_capability &
		 ~port_of(program->fabric, node, 0)->capabilities);
}

void switch_set_multicast_top(struct program *program, node_id node, unsigned mlid_count)
{
	if (switch_has_multicast_top(program, node))
		set(program, node, MULTICAST_TOP, mlid_count);
}
