/*
 * Decides which cables are split, and when routes may count on that.
 *
 * Routes that are sound without a split are sound with it, and with any mix of its maps. So a live
 * cable is split before routes count on it, and stays so until they have ceased to, each time with
 * a flush in between. A link that is not up yet is simply split before it is armed.
 */
#include "sm/sweep/program/lanes.h"

/* For what needs no flush. */
#define LONG_AGO 1

static bool end_allows(const struct program *program, port_id port, bool is_split)
{
	const struct lane_dialect *dialect = program->dialect->lanes;
	const struct model *model = program->model;

	if (!port_info_of(model, port) ||
	    switch_lacks_lanes(program, node_id_of(model->fabric, port)))
		return false;
	struct vl_query query = dialect->query(model, port);

	/* What a live link allowed cannot change, and may be in doubt until it is read again. */
	return policy_leaves_lanes(model->policy, &query) &&
	       (is_split || !dialect->allows || dialect->allows(model, port));
}

static bool is_in_force(const struct program *program, port_id port)
{
	return port_joins_switches(program->fabric, port) && port_is_live(program->fabric, port) &&
	       program->lanes[port].ready_at;
}

static bool is_possible(const void *context, port_id port)
{
	const struct program *program = context;
	port_id peer = program->fabric->ports[port].peer;

	return port_joins_switches(program->fabric, port) &&
	       link_vls(program->model, port) == link_vls(program->model, peer) &&
	       end_allows(program, port, is_in_force(program, port)) &&
	       end_allows(program, peer, is_in_force(program, port));
}

/* It will be split before it carries anything, if routes want that. */
static bool is_promised(const struct program *program, port_id port)
{
	return lanes_split(program->model->lanes_possible, port) &&
	       !port_is_live(program->fabric, port);
}

static bool is_ready(const void *context, port_id port)
{
	const struct program *program = context;

	return is_promised(program, port) ||
	       (lanes_split(program->model->lanes_possible, port) && is_in_force(program, port) &&
		program->lanes[port].ready_at <= program->model->now);
}

static bool is_sure(const void *context, port_id port)
{
	return is_promised(context, port) || is_in_force(context, port);
}

static bool is_still_sure(const void *context, port_id port)
{
	const struct program *program = context;

	return lanes_split(program->model->have->lanes, port) && is_sure(program, port);
}

/* Returns whether they changed. */
static bool update(const struct program *program, const struct lanes **lanes, lanes_test *splits)
{
	const struct lanes *now = lanes_where(program->fabric->port_count, splits, program);
	bool changed = !lanes_equal(*lanes, now);

	if (changed)
		lanes_assign(lanes, now);
	shared_release(now);
	return changed;
}

/* Takes the splits that the last master left to be in force. False if there are none. */
static bool inherit(struct program *program)
{
	const struct lane_dialect *dialect = program->dialect->lanes;
	bool any = false;

	for (port_id port = 0; port < program->fabric->port_count; port++) {
		bool is_split = program->found_lanes && port_is_live(program->fabric, port) &&
				port_joins_switches(program->fabric, port) &&
				lane_maps_split(program, port) &&
				(!dialect->allows || dialect->allows(program->model, port));

		program->lanes[port] = (struct split){ .stage = is_split ? SPLIT_ON : SPLIT_OFF,
						       .ready_at = is_split ? LONG_AGO : 0 };
		program->model->ports[port].is_split = is_split;
		any |= is_split;
	}
	program->keeps_maps = false;
	return any;
}

/* A fat tree's repairs must not pay for lanes. */
static bool lanes_matter(const struct intent *intent)
{
	return !intent->plan || !intent->plan->is_fat_tree || intent->manages_lanes;
}

void lanes_survey(struct program *program)
{
	struct model *model = program->model;
	bool is_first = lanes_are_unknown(program), has_inherited = is_first && inherit(program);

	program->lanes_due = NEVER;
	if (!lanes_matter(program->intent)) {
		lanes_assign(&model->lanes_possible, NULL);
		lanes_assign(&model->lanes_ready, NULL);
		return;
	}
	update(program, &model->lanes_possible, is_possible);
	if (update(program, &model->lanes_ready, is_ready) && program->intent->wants_lanes)
		model_changed(model, CHANGE_LANES);
	if (is_first && !has_inherited)
		lanes_assign(&model->have->lanes, NULL);
	else if (update(program, &model->have->lanes, is_first ? is_sure : is_still_sure))
		model_changed(model, CHANGE_PUBLISHED);
}

static bool is_wanted(const struct program *program, port_id port)
{
	const struct model *model = program->model;

	return lanes_split(program->intent->plan->routes->lanes, port) ||
	       lanes_split(model->have->lanes, port) ||
	       (program->intent->wants_lanes && lanes_split(model->lanes_possible, port));
}

/* When no packet is left that earlier tables sent, or NEVER while waves are to come. */
static uint64_t routes_settle_at(const struct program *program)
{
	return unicast_is_complete(program) ? program->flushed_at : NEVER;
}

static struct split next_stage(const struct program *program, port_id port)
{
	struct split split = program->lanes[port];
	uint64_t now = program->model->now;
	bool is_trunk = port_joins_switches(program->fabric, port),
	     is_live = port_is_live(program->fabric, port);

	if (is_trunk && is_wanted(program, port))
		return (struct split){ SPLIT_ON, .ready_at = is_live ? split.ready_at : LONG_AGO };
	if (!is_trunk || !is_live ||
	    (split.stage == SPLIT_EMPTYING && split.empty_at && split.empty_at <= now))
		return (struct split){ .stage = SPLIT_OFF };
	if (split.stage == SPLIT_ON && routes_settle_at(program) <= now)
		return (struct split){ .stage = SPLIT_EMPTYING };
	return split;
}

/*
 * Another manager's maps may be all that keeps its tables from deadlock. They stay until the first
 * wave has broken the loops, and that has been flushed.
 */
static void follow_waves(struct program *program)
{
	const struct intent *intent = program->intent;
	bool writes_maps = intent->manages_vls || intent->manages_lanes ||
			   program->dialect->lanes->marks_packets;

	if (intent->waves && program->maps_judged_for != intent->waves_number)
		program->keeps_maps |= writes_maps && intent->waves->breaks_loop;
	program->maps_judged_for = intent->waves_number;
	if (program->keeps_maps && routes_settle_at(program) <= program->model->now) {
		program->keeps_maps = false;
		model_mark_all_dirty(program->model);
	}
}

/* Its maps were left for later, as when its far end was silent, and both ends can be written now.
 */
static bool can_be_completed(const struct program *program, port_id port)
{
	return program->lanes[port].stage == SPLIT_ON && !program->lanes[port].ready_at &&
	       port_joins_switches(program->fabric, port) && port_is_usable(program->model, port) &&
	       port_is_usable(program->model, program->fabric->ports[port].peer);
}

void lanes_follow(struct program *program)
{
	follow_waves(program);
	for (port_id port = 0; program->intent->manages_lanes && port < program->fabric->port_count;
	     port++) {
		struct split split = next_stage(program, port);

		if (split.stage != program->lanes[port].stage || can_be_completed(program, port))
			model_mark_dirty(program->model, port);
		split.was_tried = false;
		program->lanes[port] = split;
		program->model->ports[port].is_split = split.stage != SPLIT_OFF;
	}
}

static bool keeps_maps(const struct program *program, port_id port)
{
	const struct node *node = node_of(program->fabric, port);

	if (!program->keeps_maps || port != node->first_port)
		return program->keeps_maps && port_is_live(program->fabric, port);
	for (unsigned number = 1; number <= node->port_count; number++)
		if (port_is_live(program->fabric, port + number))
			return true;
	return false;
}

bool lanes_begin_port(struct program *program, port_id port)
{
	program->lanes[port].was_tried = true;
	return !keeps_maps(program, port);
}

/* Its VL tables were only ever written for lanes, and it is rid of those. */
static bool needs_no_vl_tables(const struct program *program, const struct node *node)
{
	for (unsigned number = 1; number <= node->port_count; number++)
		if (program->lanes[node->first_port + number].stage != SPLIT_OFF)
			return false;
	return !program->intent->manages_vls && !program->dialect->lanes->marks_packets;
}

static void judge_switch(struct program *program, node_id id)
{
	const struct node *node = &program->fabric->nodes[id];
	struct model *model = program->model;
	uint8_t *failures = &program->nodes[id].lane_failures;
	bool is_excused = switch_lacks_lanes(program, id) && needs_no_vl_tables(program, node);
	bool was_tried = false, has_failed = false;

	for (port_id port = node->first_port + 1; port <= node->first_port + node->port_count;
	     port++) {
		if (!program->lanes[port].was_tried)
			continue;
		was_tried = true;
		has_failed |= model->ports[port].failed;
		model->ports[port].failed &= !is_excused;
	}
	if (!was_tried || switch_lacks_lanes(program, id))
		return;
	*failures = has_failed ? *failures + 1 : 0;
	if (switch_lacks_lanes(program, id))
		journal_event_at(model->journal, site_of_node(model->fabric, id), SEVERITY_WARNING,
				 "lanes_refused",
				 "switch %s refuses or ignores the VL tables for a second lane, so "
				 "its cables keep to one. That is safe, but routes are less evenly "
				 "spread. Check its firmware; a restart of maism tries it again",
				 node_name(model->fabric, id).text);
}

void lanes_judge_switches(struct program *program)
{
	if (!program->intent->manages_lanes || !model_is_stale(program->model, STALE_PORTS))
		return;
	for (node_id node = 0; node < program->fabric->node_count; node++)
		if (is_live_switch(program->fabric, node))
			judge_switch(program, node);
}

/* Starts the flush that the port's writes call for. Returns when it can go on, or NEVER. */
static uint64_t review_port(struct program *program, port_id port)
{
	struct split *split = &program->lanes[port];
	uint64_t now = program->model->now, flushed = now + packet_lifetime(program->model);

	if (split->stage == SPLIT_EMPTYING)
		return split->empty_at = split->empty_at ?: flushed;
	if (split->stage == SPLIT_OFF)
		return NEVER;
	if (!is_wanted(program, port))
		return routes_settle_at(program);
	if (!split->ready_at && port_is_usable(program->model, port) &&
	    lane_maps_split(program, port))
		split->ready_at = flushed;
	return split->ready_at > now ? split->ready_at : NEVER;
}

void lanes_review(struct program *program)
{
	lanes_survey(program);
	if (program->keeps_maps)
		program->lanes_due = routes_settle_at(program);
	for (port_id port = 0; program->intent->manages_lanes && port < program->fabric->port_count;
	     port++) {
		uint64_t due = review_port(program, port);

		program->lanes_due = MIN(program->lanes_due, due);
	}
}

uint64_t lanes_next_step(const struct program *program)
{
	return program->intent->plan ? program->lanes_due : NEVER;
}
