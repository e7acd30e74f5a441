/* Mellanox's adaptive routing: its settings, how to ask for them, and the way back to plain tables.
 */
#include "sm/sweep/adaptive/private.h"

enum speech { SPEECH_UNKNOWN, SPEAKS, IS_MUTE };

static void turn_off(uint8_t *info)
{
	field_put(info, MELLANOX_ADAPTIVE_ENABLED, 0);
	field_put(info, MELLANOX_RECOVERY_ENABLED, 0);
	field_put(info, MELLANOX_NOTIFICATIONS_ENABLED, 0);
	field_put(info, MELLANOX_EXTRAS_ENABLED, 0);
	/* So any successor's plain tables take effect. */
	field_put(info, MELLANOX_NO_FALLBACK, 0);
}

void mellanox_want(uint8_t *info, enum mellanox_level level)
{
	turn_off(info);
	field_put(info, MELLANOX_EXTRA_SUBGROUPS, 0);
	field_put(info, MELLANOX_STATIC_TRANSPORTS, TRANSPORT_UD | TRANSPORT_UC);
	field_put(info, MELLANOX_ADAPTIVE_ENABLED, level != LEVEL_OFF);
	field_put(info, MELLANOX_RECOVERY_ENABLED,
		  level == LEVEL_ON && field_get(info, MELLANOX_RECOVERY_SUPPORTED));
	if (!field_get(info, MELLANOX_BY_SL_SUPPORTED))
		return;
	field_put(info, MELLANOX_BY_SL_ENABLED, 1);
	field_put(info, MELLANOX_SL_MASK, level == LEVEL_ON ? ALL_SLS : 0);
}

static void want(uint8_t *info, bool on)
{
	mellanox_want(info, on ? LEVEL_ON : LEVEL_OFF);
}

/* One that cannot tell transports apart would reorder datagrams. Group 0 stays empty. */
static struct group_room room(const struct node *node G_GNUC_UNUSED, const uint8_t *info)
{
	unsigned cap = field_get(info, MELLANOX_GROUP_CAP);

	if (cap < 2 || !field_get(info, MELLANOX_BY_TRANSPORT_SUPPORTED))
		return (struct group_room){ 0 };
	return (struct group_room){ cap - 1, LID_UNICAST_MAX };
}

bool has_private_tables(const struct adaptive *adaptive, node_id node)
{
	return mellanox_has_private_tables(
		device_get(adaptive->model->devices[node], MELLANOX_ATTR_PRIVATE_INFO, 0, 0));
}

static enum speech speech_of(const struct adaptive *adaptive, node_id node)
{
	return GPOINTER_TO_UINT(g_hash_table_lookup(adaptive->speaks, model_key(adaptive, node)));
}

static void note_speech(struct adaptive *adaptive, node_id node, enum speech speech)
{
	g_hash_table_insert(adaptive->speaks, model_key(adaptive, node), GUINT_TO_POINTER(speech));
}

static bool is_worth_asking(struct model *model G_GNUC_UNUSED, const struct operation *operation)
{
	return speech_of(operation->owner, operation->node) != IS_MUTE;
}

static void general_read(struct model *model, const struct operation *operation,
			 const uint8_t *data)
{
	state_of(operation)->silences = 0;
	note_speech(operation->owner, operation->node, SPEAKS);
	job_cache(model, operation, data);
}

/* A refusal says that the switch lacks it. */
static void lacks(struct model *model, const struct operation *operation, int status)
{
	if (!is_refusal(status)) {
		job_failed(model, operation, status);
		return;
	}
	cache_doubt(model, operation->node, operation->attribute, 0, operation->block);
	job_answered(operation);
}

/* Old firmware may say nothing, and so would all others of its model. */
static void general_unread(struct model *model, const struct operation *operation, int status)
{
	struct adaptive *adaptive = operation->owner;
	node_id node = operation->node;
	bool has_spoken =
		device_get(model->devices[node], operation->attribute, 0, operation->block);
	bool is_mute = !has_spoken && status == STATUS_SILENT &&
		       ++state_of(operation)->silences >= EAGER_TRIES;

	if (is_mute && speech_of(adaptive, node) == SPEECH_UNKNOWN)
		note_speech(adaptive, node, IS_MUTE);
	if (is_mute || speech_of(adaptive, node) == IS_MUTE)
		job_answered(operation);
	else
		lacks(model, operation, status);
}

static bool ask_general(struct adaptive *adaptive, node_id node)
{
	static const struct operation_type type = { .needed = is_worth_asking,
						    .answered = general_read,
						    .failed = general_unread };

	if (!mellanox_has_general_info(&adaptive->fabric->nodes[node]) ||
	    adaptive->switches[node].silences >= EAGER_TRIES)
		return true;
	if (adaptive->model->nodes[node].silent)
		adaptive->switches[node].job.failed = true;
	else
		job_add(adaptive, node,
			block_at(adaptive, node, MELLANOX_ATTR_GENERAL_INFO,
				 GENERAL_INFO_CAPABILITIES, &type),
			NULL);
	return true;
}

static bool ask_settings(struct adaptive *adaptive, node_id node)
{
	static const struct operation_type type = { .answered = job_cache, .failed = lacks };
	const uint8_t *general =
		device_get(adaptive->model->devices[node], MELLANOX_ATTR_GENERAL_INFO, 0,
			   GENERAL_INFO_CAPABILITIES);

	if (general && field_get(general, general_info_field(GENERAL_ADAPTIVE_ROUTING)))
		job_add(adaptive, node,
			block_at(adaptive, node, MELLANOX_ATTR_ADAPTIVE_INFO, 0, &type), NULL);
	if (general && field_get(general, GENERAL_PRIVATE_TABLES))
		job_add(adaptive, node,
			block_at(adaptive, node, MELLANOX_ATTR_PRIVATE_INFO, 0, &type), NULL);
	return true;
}

/*
 * The plain table cannot be written while it is idle, and comes into force whole. It is likely to
 * be stale, and could close a loop. So the linear top is first lowered below the first entry that
 * does not read as the wave has it.
 */

static void distrust_from(const struct operation *operation, lid_t lid)
{
	struct switch_state *state = state_of(operation);

	state->linear_top = MIN(state->linear_top, MAX(lid, 1) - 1);
	job_answered(operation);
}

static const uint8_t *wanted_block(const struct operation *operation)
{
	const struct adaptive *adaptive = operation->owner;

	return adaptive->wave.routes->lft[operation->node]->port + operation->block * LFT_BLOCK;
}

static void plain_read(struct model *model G_GNUC_UNUSED, const struct operation *operation,
		       const uint8_t *data)
{
	const uint8_t *wanted = wanted_block(operation);
	unsigned same = !operation->block;

	while (same < LFT_BLOCK && data[same] == wanted[same])
		same++;
	distrust_from(operation,
		      same < LFT_BLOCK ? operation->block * LFT_BLOCK + same : MLID_FIRST);
}

static void plain_unread(struct model *model, const struct operation *operation, int status)
{
	if (is_refusal(status))
		distrust_from(operation, operation->block * LFT_BLOCK);
	else
		job_failed(model, operation, status);
}

static bool read_plain(struct adaptive *adaptive, node_id node)
{
	static const struct operation_type type = { .answered = plain_read,
						    .failed = plain_unread };
	struct switch_state *state = &adaptive->switches[node];

	if (!state->job.cursor) {
		state->old_linear_top = switch_unicast_top(adaptive->model, node);
		state->linear_top = MIN(state->old_linear_top, adaptive->wave.top);
	}
	return job_queue(adaptive, block_at(adaptive, node, UMAD_SM_ATTR_LINEAR_FT, 0, &type), NULL,
			 state->linear_top / LFT_BLOCK + 1);
}

static bool lower_top(struct adaptive *adaptive, node_id node)
{
	settings_set_linear_top(adaptive, node, adaptive->switches[node].linear_top);
	return true;
}

/* The plain blocks may turn it off all the same. */
static void not_turned_off(struct model *model, const struct operation *operation, int status)
{
	if (is_refusal(status))
		job_answered(operation);
	else
		job_failed(model, operation, status);
}

static bool switch_off(struct adaptive *adaptive, node_id node)
{
	static const struct operation_type type = {
		.set = true, .alone = true, .answered = job_cache, .failed = not_turned_off
	};
	uint8_t info[ADAPTIVE_BLOCK_SIZE];

	adaptive->switches[node].job.has_set = true;
	if (has_private_tables(adaptive, node)) {
		memcpy(info,
		       device_get(adaptive->model->devices[node], MELLANOX_ATTR_PRIVATE_INFO, 0, 0),
		       sizeof(info));
		field_put(info, MELLANOX_PRIVATE_MODE, 0);
		job_add(adaptive, node,
			block_at(adaptive, node, MELLANOX_ATTR_PRIVATE_INFO, 0, &type), info);
	}
	if (held_settings(adaptive, node)) {
		turn_off(memcpy(info, held_settings(adaptive, node), sizeof(info)));
		job_add(adaptive, node,
			block_at(adaptive, node, MELLANOX_ATTR_ADAPTIVE_INFO, 0, &type), info);
	}
	return true;
}

static void fill_plain(struct model *model G_GNUC_UNUSED, const struct operation *operation,
		       uint8_t *data)
{
	memcpy(data, wanted_block(operation), LFT_BLOCK);
}

static void plain_written(struct model *model G_GNUC_UNUSED, const struct operation *operation,
			  const uint8_t *data G_GNUC_UNUSED)
{
	((struct adaptive *)operation->owner)->blocks_written++;
	job_answered(operation);
}

static void plain_unwritten(struct model *model, const struct operation *operation, int status)
{
	state_of(operation)->job.differs = true;
	not_turned_off(model, operation, status);
}

static bool write_plain(struct adaptive *adaptive, node_id node)
{
	static const struct operation_type type = { .set = true,
						    .fill = fill_plain,
						    .answered = plain_written,
						    .failed = plain_unwritten };

	return job_queue(adaptive, block_at(adaptive, node, UMAD_SM_ATTR_LINEAR_FT, 0, &type), NULL,
			 adaptive->wave.top / LFT_BLOCK + 1);
}

static bool is_still_on(const struct adaptive *adaptive, node_id node)
{
	return has_private_tables(adaptive, node) ||
	       adaptive_is_on(DIALECT_INFINIBAND, held_settings(adaptive, node));
}

static bool restore_top_if_stuck(struct adaptive *adaptive, node_id node)
{
	if (is_still_on(adaptive, node))
		settings_set_linear_top(adaptive, node, adaptive->switches[node].old_linear_top);
	return true;
}

static bool judge_stop(struct adaptive *adaptive, node_id node)
{
	struct model *model = adaptive->model;
	struct switch_state *state = &adaptive->switches[node];
	struct name subject = port_subject(model, port_id_of(model->fabric, node, 0));

	state->is_stuck = is_still_on(adaptive, node);
	state->job.failed = state->job.differs || state->is_stuck;
	if (state->is_stuck)
		journal_open_problem_at(
			model->journal, site_of_node(model->fabric, node), SEVERITY_ERROR,
			"adaptive_stuck", subject.text,
			"switch %s does not turn adaptive routing off, and so takes no "
			"new routes. Restart it",
			node_name(model->fabric, node).text);
	return true;
}

const struct adaptive_dialect mellanox_adaptive = {
	.probe = (step_fn *const[]){ ask_general, ask_settings, reading_note_mode, NULL },
	.trial = mellanox_trial,
	.start = (step_fn *const[]){ settings_prepare, settings_raise_top, tables_mark_all,
				     tables_write_groups, tables_write_entries, tables_read_back,
				     tables_judge, settings_enable, settings_note_on, NULL },
	.stop = (step_fn *const[]){ read_plain, lower_top, switch_off, write_plain, ask_settings,
				    restore_top_if_stuck, judge_stop, waves_note_stopped, NULL },
	.replaces_plain_table = true,
	.want = want,
	.fields = (const uint32_t[]){ MELLANOX_NO_FALLBACK, MELLANOX_BY_SL_ENABLED,
				      MELLANOX_EXTRA_SUBGROUPS, MELLANOX_ADAPTIVE_ENABLED,
				      MELLANOX_RECOVERY_ENABLED, MELLANOX_NOTIFICATIONS_ENABLED,
				      MELLANOX_GROUP_TOP, MELLANOX_SL_MASK,
				      MELLANOX_STATIC_TRANSPORTS, MELLANOX_EXTRAS_ENABLED, 0 },
	.group_top = MELLANOX_GROUP_TOP,
	.room = room,
};
