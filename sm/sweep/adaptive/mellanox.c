/* Mellanox's adaptive routing: its settings, and how to ask for them. */
#include "sm/sweep/adaptive/private.h"

enum speech { SPEECH_UNKNOWN, SPEAKS, IS_MUTE };

void mellanox_turn_off(uint8_t *info)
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
	mellanox_turn_off(info);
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

static enum question question_of(const struct operation *operation)
{
	return operation->attribute == MELLANOX_ATTR_GENERAL_INFO  ? ASK_GENERAL :
	       operation->attribute == MELLANOX_ATTR_ADAPTIVE_INFO ? ASK_SETTINGS :
								     ASK_PRIVATE;
}

static bool is_worth_asking(struct model *model G_GNUC_UNUSED, const struct operation *operation)
{
	return state_of(operation)->silences[question_of(operation)] < EAGER_TRIES &&
	       speech_of(operation->owner, operation->node) != IS_MUTE;
}

static void answered(struct model *model, const struct operation *operation, const uint8_t *data)
{
	state_of(operation)->has_answered[question_of(operation)] = true;
	note_speech(operation->owner, operation->node, SPEAKS);
	job_cache(model, operation, data);
}

/*
 * A refusal says that the switch lacks it. Odd firmware says nothing, or that it is busy, and must
 * get its routes all the same. If one ignores GeneralInfo, so would all others of its model.
 */
static void unanswered(struct model *model, const struct operation *operation, int status)
{
	struct switch_state *state = state_of(operation);
	enum question question = question_of(operation);

	if (device_get(model->devices[operation->node], operation->attribute, 0, operation->block))
		state->has_answered[question] = true;
	if ((status == STATUS_SILENT || (status > 0 && !is_refusal(status))) &&
	    !state->has_answered[question] && ++state->silences[question] >= EAGER_TRIES &&
	    speech_of(operation->owner, operation->node) == SPEECH_UNKNOWN)
		note_speech(operation->owner, operation->node, IS_MUTE);
	if (!is_refusal(status) && is_worth_asking(model, operation)) {
		job_failed(model, operation, status);
		return;
	}
	cache_doubt(model, operation->node, operation->attribute, 0, operation->block);
	job_answered(operation);
}

static void ask(struct adaptive *adaptive, node_id node, uint16_t attribute, unsigned modifier)
{
	static const struct operation_type type = { .needed = is_worth_asking,
						    .answered = answered,
						    .failed = unanswered };

	job_add(adaptive, node, block_at(adaptive, node, attribute, modifier, &type), NULL);
}

static bool ask_general(struct adaptive *adaptive, node_id node)
{
	if (!mellanox_has_general_info(&adaptive->fabric->nodes[node]))
		return true;
	if (adaptive->model->nodes[node].silent)
		adaptive->switches[node].job.failed = true;
	else
		ask(adaptive, node, MELLANOX_ATTR_GENERAL_INFO, GENERAL_INFO_CAPABILITIES);
	return true;
}

bool mellanox_ask_settings(struct adaptive *adaptive, node_id node)
{
	const uint8_t *general =
		device_get(adaptive->model->devices[node], MELLANOX_ATTR_GENERAL_INFO, 0,
			   GENERAL_INFO_CAPABILITIES);

	if (general && field_get(general, general_info_field(GENERAL_ADAPTIVE_ROUTING)))
		ask(adaptive, node, MELLANOX_ATTR_ADAPTIVE_INFO, 0);
	if (general && field_get(general, GENERAL_PRIVATE_TABLES))
		ask(adaptive, node, MELLANOX_ATTR_PRIVATE_INFO, 0);
	return true;
}

const struct adaptive_dialect mellanox_adaptive = {
	.probe = (step_fn *const[]){ ask_general, mellanox_ask_settings, reading_note_mode, NULL },
	.trial = mellanox_trial,
	.start = (step_fn *const[]){ settings_prepare, settings_raise_top, tables_mark_all,
				     idle_table_remember, tables_write_groups, tables_write_entries,
				     tables_read_back, tables_judge, settings_enable,
				     settings_note_on, NULL },
	.stop = mellanox_stop,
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
