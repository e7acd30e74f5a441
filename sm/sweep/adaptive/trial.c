/*
 * The first switch of each model gets adaptive tables that say just what its plain one does. They
 * must read back, and packets must still pass through it once they are in force.
 */
#include "sm/sweep/adaptive/private.h"

/* The first two blocks of groups, of which no entry names any. */
enum { TRIAL_GROUPS = 3, HOSTS_ASKED = 2, UNHEARD_TRIALS_MAX = 8 };

/* The switch's own port, and then some of its hosts'. NO_PORT if it has no more. */
static port_id witness(const struct adaptive *adaptive, node_id node, unsigned index)
{
	const struct fabric *fabric = adaptive->fabric;

	if (!index)
		return port_id_of(fabric, node, 0);
	for (unsigned number = fabric->nodes[node].port_count; number; number--) {
		port_id peer = port_of(fabric, node, number)->peer;

		if (peer != NO_PORT && peer != adaptive->model->self &&
		    is_host_port(fabric, peer) && fabric->ports[peer].state == PORT_ACTIVE &&
		    !--index)
			return peer;
	}
	return NO_PORT;
}

/* It has hosts to ask, and our own packets do not all depend on it. Lower is better. */
static unsigned rank(const struct adaptive *adaptive, node_id node)
{
	port_id own = adaptive->model->self, home = adaptive->fabric->ports[own].peer;
	bool is_home = node == node_id_of(adaptive->fabric, home == NO_PORT ? own : home);

	return 4 * adaptive->switches[node].trials + 2 * is_home +
	       (witness(adaptive, node, 1) == NO_PORT);
}

node_id trial_choose(const struct adaptive *adaptive)
{
	node_id best = NO_NODE;

	for (node_id node = 0; find_switch(adaptive, &node); node++)
		if (is_startable(adaptive, node) &&
		    model_verdict(adaptive, node) == MODEL_UNTRIED &&
		    (best == NO_NODE || rank(adaptive, node) < rank(adaptive, best)))
			best = node;
	return best;
}

static bool add_groups(struct adaptive *adaptive, node_id node)
{
	const struct node *device = &adaptive->fabric->nodes[node];
	unsigned room = adaptive->dialect->room(device, held_settings(adaptive, node)).groups;

	for (unsigned group = 1; group <= MIN(TRIAL_GROUPS, room); group++) {
		struct port_set ports = { 0 };

		port_set_add(&ports, 1 + (group - 1) % device->port_count);
		routes_set_group(adaptive->trial_routes, node, group, &ports);
	}
	return true;
}

static bool remove_groups(struct adaptive *adaptive, node_id node)
{
	struct adaptive_form form = wave_form(adaptive, node);

	routes_drop_groups(adaptive->trial_routes, node);
	memset(block_states(adaptive, node, ADAPTIVE_GROUPS), BLOCK_DORMANT | BLOCK_IS_DUE,
	       adaptive_block_count(&form, ADAPTIVE_GROUPS));
	return true;
}

static void witness_answered(struct model *model, const struct operation *operation,
			     const uint8_t *info)
{
	if (field_get(info, model->layout->node.guid) == model->fabric->nodes[operation->node].guid)
		state_of(operation)->answered |= 1U << operation->index;
	job_answered(operation);
}

static void witness_silent(struct model *model G_GNUC_UNUSED, const struct operation *operation,
			   int status)
{
	state_of(operation)->job.failed |= status != STATUS_SILENT;
	job_answered(operation);
}

static bool ask_witnesses(struct adaptive *adaptive, node_id node)
{
	static const struct operation_type type = { .by_lid = true,
						    .answered = witness_answered,
						    .failed = witness_silent };
	struct switch_state *state = &adaptive->switches[node];

	state->answered = 0;
	for (unsigned index = 0; index <= HOSTS_ASKED; index++) {
		port_id port = witness(adaptive, node, index);

		if (port == NO_PORT || !adaptive->fabric->ports[port].lid)
			continue;
		struct operation get =
			info_at(adaptive->model, port, UMAD_SM_ATTR_NODE_INFO, &type, 0);

		get.index = index;
		job_add(adaptive, node, get, NULL);
	}
	return true;
}

static void set_level(struct adaptive *adaptive, node_id node, enum mellanox_level level)
{
	uint8_t info[ADAPTIVE_BLOCK_SIZE];

	mellanox_want(memcpy(info, held_settings(adaptive, node), sizeof(info)), level);
	settings_set(adaptive, node, info);
}

/* With nobody to answer before, the trial could show nothing. */
static bool enable_for_no_sl(struct adaptive *adaptive, node_id node)
{
	struct switch_state *state = &adaptive->switches[node];

	state->answering = state->answered;
	adaptive->unheard_trials = state->answering ? 0 : adaptive->unheard_trials + 1;
	state->job.failed = !state->answering;
	if (state->answering)
		set_level(adaptive, node, LEVEL_NO_SL);
	else if (adaptive->unheard_trials >= UNHEARD_TRIALS_MAX)
		job_surprised(adaptive, node, "cannot be tried, since it answers no SMP by LID");
	return true;
}

static bool all_answered(const struct switch_state *state)
{
	return !(state->answering & ~state->answered);
}

/* If they answer again now, it was no cut and no loss. */
static bool blame_the_switch(struct adaptive *adaptive, node_id node)
{
	if (all_answered(&adaptive->switches[node]))
		job_surprised(adaptive, node, "lost packets as soon as adaptive routing was on");
	adaptive->switches[node].job.failed = true;
	return true;
}

static bool turn_off(struct adaptive *adaptive, node_id node)
{
	set_level(adaptive, node, LEVEL_OFF);
	return true;
}

static bool judge_witnesses(struct adaptive *adaptive, node_id node)
{
	static step_fn *const retreat[] = { turn_off, ask_witnesses, blame_the_switch, NULL };

	if (all_answered(&adaptive->switches[node]))
		return true;
	adaptive->switches[node].job.step = retreat;
	return false;
}

step_fn *const mellanox_trial[] = {
	settings_prepare,    add_groups,	  settings_raise_top,	tables_mark_all,
	idle_table_remember, tables_write_groups, tables_write_entries, tables_read_back,
	tables_judge,	     remove_groups,	  tables_write_groups,	ask_witnesses,
	enable_for_no_sl,    ask_witnesses,	  judge_witnesses,	settings_enable,
	ask_witnesses,	     judge_witnesses,	  settings_note_on,	NULL,
};

void trial_begin(struct adaptive *adaptive, node_id node)
{
	const struct routes *goal = adaptive->wave.routes;

	adaptive->wave.routes = adaptive->trial_routes =
		routes_copy(goal, goal->node_count, goal->top);
	routes_drop_groups(adaptive->trial_routes, node);
	adaptive->switches[node].trials += adaptive->switches[node].trials < UINT8_MAX;
	pass_verdict(adaptive, node, MODEL_ON_TRIAL);
	job_run(adaptive, node, mellanox_trial);
}

/* Its static ports are as they were, so after a failure the next wave only has to stop it. */
void trial_end(struct adaptive *adaptive, node_id node)
{
	struct switch_state *state = &adaptive->switches[node];
	bool passed = state->mode == MODE_ON;

	shared_release(g_steal_pointer(&adaptive->trial_routes));
	if (model_verdict(adaptive, node) == MODEL_ON_TRIAL)
		pass_verdict(adaptive, node, passed ? MODEL_PROVEN : MODEL_UNTRIED);
	if (passed)
		journal_event_at(
			adaptive->model->journal, site_of_node(adaptive->fabric, node),
			SEVERITY_INFO, "adaptive_tried",
			"switch %s has passed the trial of adaptive routing, so the others of "
			"its model follow",
			node_name(adaptive->fabric, node).text);
	else if (state->job.has_set)
		state->mode = MODE_FOREIGN;
	if (passed || state->job.has_set)
		model_changed(adaptive->model, CHANGE_TABLES);
	agenda_ask(adaptive->model, passed ? WORK_PASS : WORK_RETRY);
}
