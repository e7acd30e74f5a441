/* Turns adaptive routing on, between waves: first on trial, and then a few switches in each pass.
 */
#include "sm/sweep/adaptive/private.h"

/* A host's trap waits for the pass, so none writes much more than this. */
enum { BLOCKS_PER_PASS = 1 << 15 };

static const struct routes *goal_of(const struct adaptive *adaptive)
{
	const struct waves *waves = adaptive->intent->waves;

	return waves->wave[waves->count - 1].routes;
}

bool is_startable(const struct adaptive *adaptive, node_id node)
{
	const struct model *model = adaptive->model;

	return adaptive->switches[node].mode == MODE_OFF && may_adapt(adaptive, node) &&
	       !adaptive_is_in_doubt(adaptive, node) && !model->nodes[node].silent &&
	       !model->ports[port_id_of(model->fabric, node, 0)].failed;
}

static void begin_some(struct adaptive *adaptive)
{
	unsigned blocks = 0;

	for (node_id node = 0; find_switch(adaptive, &node); node++) {
		if (!is_startable(adaptive, node) ||
		    !adaptive->model->nodes[node].group_room.groups)
			continue;
		if (blocks >= BLOCKS_PER_PASS || adaptive->model->now < adaptive->calm_at) {
			adaptive->has_more = true;
			return;
		}
		struct adaptive_form form = wave_form(adaptive, node);

		blocks += adaptive_block_count(&form, ADAPTIVE_GROUPS) +
			  adaptive_block_count(&form, ADAPTIVE_ENTRIES);
		adaptive->is_starting = adaptive->switches[node].is_starting = true;
		job_run(adaptive, node, adaptive->dialect->start);
	}
}

/* The switches held the goal, but for the groups of those that were off. */
void adaptive_end_start(struct adaptive *adaptive)
{
	struct model *model = adaptive->model;

	if (!adaptive->is_starting)
		return;
	struct routes *reached =
		routes_copy(goal_of(adaptive), model->have->node_count, model->have->top);

	for (node_id node = 0; find_switch(adaptive, &node); node++) {
		struct switch_state *state = &adaptive->switches[node];

		if (state->is_starting && adaptive->trial_routes) {
			trial_end(adaptive, node);
		} else if (state->is_starting && state->mode != MODE_ON) {
			tables_discard(adaptive, node);
			state->is_lost = state->job.has_set;
			if (state->is_lost)
				model_changed(model, CHANGE_TABLES);
		}
		if (state->mode != MODE_ON && !state->is_lost)
			routes_drop_groups(reached, node);
		state->is_starting = false;
	}
	shared_release(model->have);
	model->have = reached;
	adaptive->is_starting = false;
	model_changed(model, CHANGE_PUBLISHED);
}

void adaptive_start(struct adaptive *adaptive, bool waves_are_done)
{
	struct model *model = adaptive->model;

	adaptive->has_more = false;
	if (!is_wanted(adaptive) || !waves_are_done ||
	    model_is_stale(model, STALE_PLAN | STALE_WAVES))
		return;
	adaptive->wave =
		(struct adaptive_wave){ .routes = goal_of(adaptive), .top = adaptive->intent->top };
	node_id node = adaptive->dialect->trial ? trial_choose(adaptive) : NO_NODE;

	if (node != NO_NODE) {
		adaptive->is_starting = adaptive->switches[node].is_starting = true;
		trial_begin(adaptive, node);
	} else {
		begin_some(adaptive);
	}
}

uint64_t adaptive_next_start(const struct adaptive *adaptive)
{
	return adaptive->has_more ? adaptive->calm_at : NEVER;
}
