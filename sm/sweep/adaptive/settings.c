/* The Sets that turn adaptive routing on and off, and say how much of each table is in force. */
#include "sm/sweep/adaptive/private.h"

static uint16_t attribute_of(const struct adaptive *adaptive)
{
	return adaptive_settings_attribute(adaptive->fabric->dialect);
}

static unsigned size_of(const struct adaptive *adaptive)
{
	return attribute_of(adaptive) == UMAD_SM_ATTR_SWITCH_INFO ?
		       adaptive->model->layout->sw.size :
		       ADAPTIVE_BLOCK_SIZE;
}

const uint8_t *held_settings(const struct adaptive *adaptive, node_id node)
{
	return device_get(adaptive->model->devices[node], attribute_of(adaptive), 0, 0);
}

struct adaptive_form held_form(const struct adaptive *adaptive, node_id node, lid_t top)
{
	return adaptive_form_of(adaptive->fabric->dialect, node, held_settings(adaptive, node),
				top);
}

bool settings_are_ours(const struct adaptive *adaptive, node_id node)
{
	uint8_t wanted[SMP_DATA_MAX];

	memcpy(wanted, held_settings(adaptive, node), size_of(adaptive));
	adaptive->dialect->want(wanted, true);
	return !memcmp(wanted, held_settings(adaptive, node), size_of(adaptive));
}

static void copy_fields(uint8_t *to, const uint8_t *from, const uint32_t *fields)
{
	for (; *fields; fields++)
		field_put(to, *fields, field_get(from, *fields));
}

/* SwitchInfo has other writers, so the rest is taken from the cache at the last moment. */
static void fill_settings(struct model *model G_GNUC_UNUSED, const struct operation *operation,
			  uint8_t *data)
{
	const struct adaptive *adaptive = operation->owner;

	state_of(operation)->job.has_set |=
		adaptive_is_on(adaptive->fabric->dialect, operation->data) ||
		is_on(state_of(operation));
	memcpy(data, held_settings(adaptive, operation->node), operation->size);
	copy_fields(data, operation->data, adaptive->dialect->fields);
}

/* False if the switch may have rebooted, which a Set of SwitchInfo would hide. */
static bool take_reply(struct model *model, const struct operation *operation, const uint8_t *data)
{
	if (operation->attribute != UMAD_SM_ATTR_SWITCH_INFO) {
		operation_cache(model, operation, data);
		return true;
	}
	if (operation_note_switch_set(model, operation, data))
		return true;
	job_failed(model, operation, STATUS_SILENT);
	return false;
}

static void settings_answered(struct model *model, const struct operation *operation,
			      const uint8_t *data)
{
	struct adaptive *adaptive = operation->owner;

	if (!take_reply(model, operation, data))
		return;
	for (const uint32_t *field = adaptive->dialect->fields; *field; field++)
		if (field_get(data, *field) != field_get(operation->data, *field))
			job_surprised(adaptive, operation->node,
				      "did not keep the adaptive settings that it was sent");
	job_answered(operation);
}

void settings_set(struct adaptive *adaptive, node_id node, const uint8_t *settings)
{
	static const struct operation_type type = { .set = true,
						    .alone = true,
						    .fill = fill_settings,
						    .answered = settings_answered,
						    .failed = job_failed };
	struct operation operation = block_at(adaptive, node, attribute_of(adaptive), 0, &type);

	operation.size = size_of(adaptive);
	job_add(adaptive, node, operation, settings);
}

static void change(struct adaptive *adaptive, node_id node, bool on, unsigned group_top)
{
	uint8_t settings[SMP_DATA_MAX];

	memcpy(settings, held_settings(adaptive, node), size_of(adaptive));
	adaptive->dialect->want(settings, on);
	field_put(settings, adaptive->dialect->group_top, group_top);
	if (memcmp(settings, held_settings(adaptive, node), size_of(adaptive)) != 0)
		settings_set(adaptive, node, settings);
}

bool settings_prepare(struct adaptive *adaptive, node_id node)
{
	change(adaptive, node, false, 0);
	return true;
}

/* The capacity may depend on the other settings, so it is known for certain only now. */
bool settings_raise_top(struct adaptive *adaptive, node_id node)
{
	struct switch_state *state = &adaptive->switches[node];
	unsigned top = wave_form(adaptive, node).group_top;

	if (top > held_form(adaptive, node, 0).group_top &&
	    top > adaptive->dialect
			    ->room(&adaptive->fabric->nodes[node], held_settings(adaptive, node))
			    .groups) {
		state->job.failed = true;
		model_changed(adaptive->model, CHANGE_TABLES);
		agenda_ask(adaptive->model, WORK_RETRY);
	} else {
		change(adaptive, node, state->mode == MODE_ON, top);
	}
	return true;
}

bool settings_enable(struct adaptive *adaptive, node_id node)
{
	change(adaptive, node, true, wave_form(adaptive, node).group_top);
	return true;
}

bool settings_note_on(struct adaptive *adaptive, node_id node)
{
	adaptive->switches[node].mode = MODE_ON;
	adaptive->switches[node].top = adaptive->switches[node].reach = adaptive->wave.top;
	adaptive->was_on = true;
	return true;
}

static void fill_top(struct model *model, const struct operation *operation, uint8_t *info)
{
	state_of(operation)->job.has_set = true;
	memcpy(info, switch_info_of(model, operation->node), operation->size);
	field_put(info, model->layout->sw.linear_top, state_of(operation)->linear_top);
}

static void top_answered(struct model *model, const struct operation *operation,
			 const uint8_t *info)
{
	if (take_reply(model, operation, info))
		job_answered(operation);
}

void settings_set_linear_top(struct adaptive *adaptive, node_id node, lid_t top)
{
	static const struct operation_type type = { .set = true,
						    .alone = true,
						    .fill = fill_top,
						    .answered = top_answered,
						    .failed = job_failed };

	adaptive->switches[node].linear_top = top;
	if (top != switch_unicast_top(adaptive->model, node))
		job_add(adaptive, node,
			info_at(adaptive->model, port_id_of(adaptive->fabric, node, 0),
				UMAD_SM_ATTR_SWITCH_INFO, &type, 0),
			NULL);
}
