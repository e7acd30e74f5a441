/* Finds out what each switch forwards by, and later whether it still does. */
#include "sm/sweep/adaptive/private.h"

static bool is_untouched(const struct model *model, node_id node)
{
	const uint8_t *info = port_info_of(model, port_id_of(model->fabric, node, 0));

	return info && !field_get(info, model->layout->port.lid) &&
	       !switch_unicast_top(model, node);
}

static void doubt_routes(struct model *model, node_id node)
{
	cache_doubt(model, node, UMAD_SM_ATTR_LINEAR_FT, DEVICE_ANY_PORT, CACHE_ALL);
}

bool reading_note_mode(struct adaptive *adaptive, node_id node)
{
	struct switch_state *state = &adaptive->switches[node];
	const uint8_t *settings = held_settings(adaptive, node);
	bool has_private = has_private_tables(adaptive, node);

	state->is_able = settings &&
			 adaptive->dialect->room(&adaptive->fabric->nodes[node], settings).groups;
	if (!has_private && !adaptive_is_on(adaptive->fabric->dialect, settings)) {
		state->mode = MODE_OFF;
		state->is_stuck = false;
		return true;
	}
	state->mode = !has_private && state->is_able && settings_are_ours(adaptive, node) ?
			      MODE_ON :
			      MODE_FOREIGN;
	state->is_fresh = adaptive->was_on = adaptive->hosts_due = true;
	tables_forget(adaptive, node, BLOCK_UNREAD);
	doubt_routes(adaptive->model, node);
	return true;
}

/* Omni-Path's settings are in SwitchInfo, which discovery reads. */
static bool has_drifted(const struct adaptive *adaptive, node_id node)
{
	const struct switch_state *state = &adaptive->switches[node];

	if (adaptive->dialect->replaces_plain_table || state->mode < MODE_OFF)
		return false;
	return state->mode == MODE_ON ?
		       !settings_are_ours(adaptive, node) :
		       is_on(state) != adaptive_is_on(adaptive->fabric->dialect,
						      held_settings(adaptive, node));
}

/* A switch that came up on its plain table may have missed the question. */
static bool has_unasked(const struct adaptive *adaptive)
{
	for (node_id node = 0; find_switch(adaptive, &node); node++)
		if (adaptive->switches[node].mode == MODE_UNASKED &&
		    !adaptive->model->nodes[node].silent)
			return true;
	return false;
}

void adaptive_probe(struct adaptive *adaptive)
{
	struct model *model = adaptive->model;

	adaptive->has_more = false;
	if (is_wanted(adaptive) && has_unasked(adaptive))
		model_changed(model, CHANGE_TABLES);
	if (!model_is_stale(model, STALE_PLAN | STALE_WAVES))
		return;
	for (node_id node = 0; find_switch(adaptive, &node); node++) {
		struct switch_state *state = &adaptive->switches[node];

		if (state->is_lost || has_drifted(adaptive, node))
			doubt_routes(model, node);
		state->is_lost = false;
		if (!cache_blocks(model, node, UMAD_SM_ATTR_LINEAR_FT)) {
			state->mode = is_untouched(model, node) &&
						      adaptive->dialect->replaces_plain_table ?
					      MODE_UNASKED :
					      MODE_UNKNOWN;
			state->has_unread = false;
			if (state->mode == MODE_UNASKED) /* it may have new firmware */
				memset(state->silences, 0, sizeof(state->silences));
			tables_discard(adaptive, node);
			cache_doubt(model, node, MELLANOX_ATTR_ADAPTIVE_INFO, 0, 0);
			cache_doubt(model, node, MELLANOX_ATTR_PRIVATE_INFO, 0, 0);
		}
		if (state->mode == MODE_UNKNOWN ||
		    (state->mode == MODE_UNASKED && is_wanted(adaptive)))
			job_run(adaptive, node, adaptive->dialect->probe);
	}
}

bool adaptive_has_ports(const struct adaptive *adaptive, node_id node)
{
	const struct switch_state *state = &adaptive->switches[node];

	return adaptive->dialect->replaces_plain_table &&
	       (state->mode == MODE_UNKNOWN || is_on(state));
}

bool adaptive_is_in_doubt(const struct adaptive *adaptive, node_id node)
{
	const struct switch_state *state = &adaptive->switches[node];

	return state->mode == MODE_UNKNOWN || state->has_unread || state->is_lost;
}

/* A switch that has the very settings that we write has shown that its model takes them. */
static bool note_read(struct adaptive *adaptive, node_id node)
{
	adaptive->switches[node].has_unread = false;
	if (adaptive->switches[node].mode == MODE_ON &&
	    model_verdict(adaptive, node) == MODEL_UNTRIED)
		pass_verdict(adaptive, node, MODEL_PROVEN);
	return true;
}

/* No wave is safe beside tables that cannot be read, so they go out of force first. */
static bool empty_private_tables(struct adaptive *adaptive, node_id node)
{
	if (adaptive->model->term)
		settings_set_linear_top(adaptive, node, 0);
	return true;
}

/* If so, the last known groups count until their blocks have been read. */
static bool reads_over_groups(const struct adaptive *adaptive, node_id node, lid_t top)
{
	const struct routes *have = adaptive->model->have;
	struct adaptive_form form = held_form(adaptive, node, top);

	return form.subgroups == 1 && form.group_top >= routes_group_top(have, node) &&
	       top >= have->top;
}

void adaptive_read(struct adaptive *adaptive, node_id node, lid_t top)
{
	static step_fn *const tables[] = { tables_read_groups, tables_read_entries, note_read,
					   NULL };
	static step_fn *const private_tables[] = { empty_private_tables, note_read, NULL };
	struct switch_state *state = &adaptive->switches[node];
	struct routes *have = adaptive->model->have;
	bool has_private = has_private_tables(adaptive, node);

	if (state->mode != MODE_UNKNOWN &&
	    (!is_on(state) || has_private ||
	     (state->is_fresh && !reads_over_groups(adaptive, node, top))))
		routes_drop_groups(have, node);
	if (has_private)
		shared_release(g_steal_pointer(&have->lft[node]));
	state->is_fresh = false;
	if (!state->has_unread || adaptive->model->nodes[node].silent)
		return;
	state->top = top;
	state->reach = MAX(state->reach, top);
	job_run(adaptive, node, has_private ? private_tables : tables);
}

void adaptive_audit(const struct adaptive *adaptive, node_id node,
		    void (*add)(void *context, struct operation read), void *context)
{
	const struct switch_state *state = &adaptive->switches[node];

	if (!is_live_switch(adaptive->fabric, node)) {
		adapters_audit(adaptive, node, add, context);
		return;
	}
	if (adaptive->dialect->replaces_plain_table && held_settings(adaptive, node))
		add(context, block_at(adaptive, node, MELLANOX_ATTR_ADAPTIVE_INFO, 0, NULL));
	for (enum adaptive_table table = 0; state->mode == MODE_ON && table < ADAPTIVE_TABLES;
	     table++) {
		struct adaptive_form form = held_form(adaptive, node, state->top);

		for (unsigned block = 0; block < adaptive_block_count(&form, table); block++)
			add(context,
			    block_at(adaptive, node, adaptive_attribute(form.dialect, table), block,
				     NULL));
	}
}

static bool holds_settings(const struct adaptive *adaptive, node_id node, const uint8_t *found)
{
	const uint8_t *held = held_settings(adaptive, node);

	for (const uint32_t *field = adaptive->dialect->fields; held && *field; field++)
		if (field_get(found, *field) != field_get(held, *field))
			return false;
	return true;
}

bool adaptive_confirm(struct adaptive *adaptive, const struct operation *read, const uint8_t *data)
{
	const struct switch_state *state = &adaptive->switches[read->node];
	enum adaptive_table table = adaptive_table_of(read->attribute);

	if (read->attribute == UMAD_SM_ATTR_MLNX_EXT_PORT_INFO) {
		adapters_confirm(adaptive, read->port, data);
		return true;
	}
	if (state->is_lost || !cache_blocks(adaptive->model, read->node, UMAD_SM_ATTR_LINEAR_FT))
		return true;
	if (read->attribute == MELLANOX_ATTR_ADAPTIVE_INFO)
		return holds_settings(adaptive, read->node, data);
	if (state->mode != MODE_ON ||
	    block_states(adaptive, read->node, table)[read->block] != BLOCK_KNOWN)
		return true;
	struct adaptive_form form = held_form(adaptive, read->node, state->top);

	return adaptive_matches(&form, table, read->block, data, adaptive->model->have);
}
