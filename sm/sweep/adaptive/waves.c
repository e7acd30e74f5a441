/* One wave, on the switches that have adaptive routing on: it is written, or they are stopped. */
#include "sm/sweep/adaptive/private.h"

static unsigned mark(uint8_t *states, unsigned block)
{
	bool is_new = !(states[block] & BLOCK_IS_DUE);

	states[block] |= BLOCK_IS_DUE;
	return is_new;
}

static unsigned mark_unknown(uint8_t *states, unsigned count)
{
	static const uint8_t all_known[ADAPTIVE_BLOCKS_MAX] = { BLOCK_KNOWN };
	unsigned due = 0;

	if (!memcmp(states, all_known, count))
		return 0;
	for (unsigned block = 0; block < count; block++)
		due += states[block] != BLOCK_KNOWN && mark(states, block);
	return due;
}

static unsigned mark_groups(const struct adaptive *adaptive, const struct adaptive_form *form)
{
	const struct routes *have = adaptive->model->have, *want = adaptive->wave.routes;
	uint8_t *states = block_states(adaptive, form->node, ADAPTIVE_GROUPS);
	unsigned due = mark_unknown(states, adaptive_block_count(form, ADAPTIVE_GROUPS));

	for (unsigned group = 1;
	     (group = routes_next_group_difference(have, want, form->node, group)) &&
	     group <= form->group_top;
	     group++)
		due += mark(states, adaptive_block_of_group(form->dialect, group));
	return due;
}

static unsigned mark_ports(const struct adaptive *adaptive, const struct adaptive_form *form,
			   uint8_t *states)
{
	enum { PARTS = LFT_BLOCK / MELLANOX_ENTRIES_PER_BLOCK };
	const struct lft *have = adaptive->model->have->lft[form->node],
			 *want = adaptive->wave.routes->lft[form->node];
	unsigned count = adaptive_block_count(form, ADAPTIVE_ENTRIES),
		 end = form->top / LFT_BLOCK + 1, due = 0;
	unsigned known = have ? MIN(end, have->size / LFT_BLOCK) : 0;

	for (unsigned block = 0; block < end; block++) {
		if (block < known)
			block = lft_next_difference(have, want, block, known);
		uint64_t differences =
			block < known ? lft_differences(have, want, block) : UINT64_MAX;

		for (unsigned part = block * PARTS; differences && part < count;
		     part++, differences >>= MELLANOX_ENTRIES_PER_BLOCK)
			due += (uint16_t)differences && mark(states, part);
	}
	return due;
}

static unsigned mark_entries(const struct adaptive *adaptive, const struct adaptive_form *form)
{
	const struct routes *have = adaptive->model->have, *want = adaptive->wave.routes;
	uint8_t *states = block_states(adaptive, form->node, ADAPTIVE_ENTRIES);
	unsigned count = adaptive_block_count(form, ADAPTIVE_ENTRIES),
		 per_block = adaptive_lids_per_block(form->dialect),
		 due = mark_unknown(states, count);
	lid_t end = count * per_block;

	for (lid_t lid = 0;
	     lid < end &&
	     (lid = routes_next_group_of_difference(have, want, form->node, lid, end)) < end;
	     lid = (lid / per_block + 1) * per_block) {
		due += mark(states, lid / per_block);
		adaptive->switches[form->node].regroups = true;
	}
	return due +
	       (adaptive->dialect->replaces_plain_table ? mark_ports(adaptive, form, states) : 0);
}

static bool loses_choices(const struct routes *have, const struct routes *want, node_id node)
{
	lid_t end = routes_group_top(have, node) ? have->top + 1 : 0;

	for (unsigned group = 1; (group = routes_next_group_difference(have, want, node, group));
	     group++) {
		struct port_set old = routes_group(have, node, group);

		if (!port_set_is_empty(&old))
			return true;
	}
	for (lid_t lid = 0;
	     (lid = routes_next_group_of_difference(have, want, node, lid, end)) < end; lid++)
		if (routes_group_of(have, node, lid))
			return true;
	return false;
}

/* Whether packets may be under way by an exit that the wave takes from this switch. */
static bool loses_exits(const struct routes *have, const struct routes *want, node_id node)
{
	const struct lft *old = have->lft[node], *new = want->lft[node];
	unsigned end = old ? MIN(old->size, new->size) / LFT_BLOCK : 0;

	for (unsigned block = 0; old && (block = lft_next_difference(old, new, block, end)) < end;
	     block++)
		for (uint64_t bits = lft_differences(old, new, block); bits; bits &= bits - 1)
			if (old->port[block * LFT_BLOCK + __builtin_ctzll(bits)] != NO_ROUTE)
				return true;
	return loses_choices(have, want, node);
}

unsigned adaptive_open_wave(struct adaptive *adaptive, const struct adaptive_wave *wave,
			    node_id node)
{
	struct switch_state *state = &adaptive->switches[node];
	unsigned due = state->mode == MODE_UNKNOWN || state->is_lost;

	adaptive->wave = *wave;
	state->job = (struct job){ 0 };
	state->regroups = false;
	state->is_stopping =
		!due && is_on(state) && (state->mode == MODE_FOREIGN || !may_adapt(adaptive, node));
	if (is_wanted(adaptive) && adaptive->calm_at != NEVER &&
	    (state->is_stopping || loses_exits(adaptive->model->have, wave->routes, node)))
		adaptive->calm_at = NEVER;
	if (state->is_stopping) {
		due = wave->top / LFT_BLOCK + 1;
	} else if (!due && state->mode == MODE_ON) {
		struct adaptive_form form = wave_form(adaptive, node);

		due = mark_groups(adaptive, &form) + mark_entries(adaptive, &form) +
		      (form.group_top > held_form(adaptive, node, 0).group_top);
	}
	state->is_due = due;
	return due;
}

bool adaptive_is_due(const struct adaptive *adaptive, node_id node)
{
	return adaptive->switches[node].is_due;
}

bool adaptive_goes_first(const struct adaptive *adaptive, node_id node)
{
	return adaptive->switches[node].regroups;
}

uint64_t adaptive_blocks_written(const struct adaptive *adaptive)
{
	return adaptive->blocks_written;
}

static bool block_mends(const struct adaptive *adaptive, node_id node, unsigned block)
{
	unsigned per_block = adaptive_lids_per_block(adaptive->fabric->dialect);

	for (lid_t lid = block * per_block; lid < (block + 1) * per_block; lid++)
		if (adaptive->wave.mends(adaptive->wave.context, node, lid))
			return true;
	return false;
}

static bool put_off_the_rest(struct adaptive *adaptive, node_id node)
{
	uint8_t *states = block_states(adaptive, node, ADAPTIVE_ENTRIES);

	for (unsigned block = 0; adaptive->wave.mends && block < ADAPTIVE_BLOCKS_MAX; block++)
		if (states[block] & BLOCK_IS_DUE && !block_mends(adaptive, node, block))
			states[block] ^= BLOCK_IS_DUE | BLOCK_IS_PUT_OFF;
	return true;
}

static bool note_written(struct adaptive *adaptive, node_id node)
{
	if (adaptive->wave.mends && !adaptive->switches[node].is_stopping)
		return true;
	adaptive->switches[node].is_due = false;
	adaptive->wave.written(adaptive->wave.context, node);
	return true;
}

bool waves_note_stopped(struct adaptive *adaptive, node_id node)
{
	adaptive->switches[node].has_unread = false;
	tables_discard(adaptive, node);
	reading_note_mode(adaptive, node);
	/* It may now have room for groups, or be the last that hosts were told for. */
	model_changed(adaptive->model, CHANGE_ROUTER);
	agenda_ask(adaptive->model, WORK_PASS);
	return note_written(adaptive, node);
}

void adaptive_write(struct adaptive *adaptive, const struct adaptive_wave *wave, node_id node)
{
	static step_fn *const steps[] = { settings_raise_top, tables_write_groups,
					  put_off_the_rest,   tables_write_entries,
					  note_written,	      NULL };
	const struct switch_state *state = &adaptive->switches[node];

	adaptive->wave = *wave;
	if (state->is_due && is_on(state) && !state->is_lost &&
	    !adaptive->model->nodes[node].silent && !(state->is_stopping && wave->mends))
		job_run(adaptive, node, state->is_stopping ? adaptive->dialect->stop : steps);
}

static void keep_unwritten(struct adaptive *adaptive, node_id node, struct routes *reached)
{
	struct adaptive_form form = wave_form(adaptive, node);

	for (enum adaptive_table table = 0; table < ADAPTIVE_TABLES; table++) {
		uint8_t *states = block_states(adaptive, node, table);

		for (unsigned block = 0; block < adaptive_block_count(&form, table); block++) {
			if (states[block] & (BLOCK_IS_DUE | BLOCK_IS_PUT_OFF))
				adaptive_copy_block(&form, table, block, adaptive->model->have,
						    reached);
			states[block] &= ~(BLOCK_IS_DUE | BLOCK_IS_PUT_OFF);
			adaptive->switches[node].has_unread |= states[block] == BLOCK_UNREAD;
		}
	}
}

static void keep_everything(const struct adaptive *adaptive, node_id node, struct routes *reached)
{
	const struct routes *have = adaptive->model->have;

	if (adaptive->dialect->replaces_plain_table) {
		shared_release(reached->lft[node]);
		reached->lft[node] =
			have->lft[node] ? lft_new(reached->top, have->lft[node]) : NULL;
	}
	routes_drop_groups(reached, node);
	for (unsigned group = 1; group <= routes_group_top(have, node); group++) {
		struct port_set ports = routes_group(have, node, group);

		routes_set_group(reached, node, group, &ports);
	}
	for (lid_t lid = 1; routes_group_top(have, node) && lid <= reached->top; lid++)
		routes_set_group_of(reached, node, lid, routes_group_of(have, node, lid));
}

/* What lies above the top is written before the top is raised again. */
static void note_top(struct adaptive *adaptive, node_id node)
{
	struct switch_state *state = &adaptive->switches[node];
	struct adaptive_form form = wave_form(adaptive, node);
	unsigned count = adaptive_block_count(&form, ADAPTIVE_ENTRIES);

	if (state->reach > adaptive->wave.top)
		memset(block_states(adaptive, node, ADAPTIVE_ENTRIES) + count, BLOCK_DORMANT,
		       ADAPTIVE_BLOCKS_MAX - count);
	state->top = state->reach = adaptive->wave.top;
}

bool adaptive_close_wave(struct adaptive *adaptive, node_id node, struct routes *reached)
{
	struct switch_state *state = &adaptive->switches[node];
	bool is_whole = !state->is_due;
	bool follows = state->mode == MODE_ON && !state->is_stopping && !state->is_lost;

	if (adaptive->calm_at == NEVER)
		adaptive->calm_at = adaptive->model->now + packet_lifetime(adaptive->model);
	if (follows && !is_whole)
		keep_unwritten(adaptive, node, reached);
	else if (!is_whole)
		keep_everything(adaptive, node, reached);
	else if (!follows)
		routes_drop_groups(reached, node);
	if (follows)
		note_top(adaptive, node);
	state->is_lost |= !is_whole && state->is_stopping && state->job.has_set;
	state->is_due = state->is_stopping = false;
	return is_whole;
}
