/* The order of a pass. A phase starts its requests and returns; the next runs when all have ended.
 */
#include "sm/sweep/private.h"

/* Links that come up close together are set up together: a rack boots as one batch. */
#define BATCH_GAP MILLISECONDS(100)
#define BATCH_LONGEST SECONDS(1)
#define REPAIR_PRECEDENCE MILLISECONDS(500)

/* Each costs every snapshot a little, until a whole one is made. */
enum { OWN_DEVICES_MAX = 128 };

enum mode {
	MODE_SURVEY = 1, /* a standby, or before the election */
	MODE_OBSERVE = 2,
	MODE_MASTER = 4,
	MODE_GREET = 8, /* a warm standby that has just become master */
	MODE_ANY = MODE_SURVEY | MODE_OBSERVE | MODE_MASTER | MODE_GREET,
};

enum outcome { PHASE_AGAIN, PHASE_NEXT, PHASE_END };

bool discovery_is_fresh(const struct sweep *sweep)
{
	return sweep->pass.discovery_ended &&
	       sweep->model->now - sweep->pass.discovery_ended < DISCOVERY_STAYS_FRESH;
}

static struct routes *routes_to_publish(const struct sweep *sweep)
{
	const struct model *model = sweep->model;

	if (model->routed || model->subnet->observe)
		return routes_copy(model->have, model->fabric->node_count, model->have->top);
	return copy_routes(sweep->warm);
}

static struct snapshot *make_snapshot(const struct sweep *sweep)
{
	const struct model *model = sweep->model;
	const struct snapshot *last = slot_hold(&model->subnet->snapshot);
	struct snapshot *snapshot;

	if (sweep->pass.routes_published && model->routed && last->fabric == model->frozen &&
	    last->own_devices < OWN_DEVICES_MAX) {
		snapshot =
			snapshot_follow(last, model->devices, model->policy, sweep->intent.grants);
	} else {
		struct routes *routes = routes_to_publish(sweep);

		snapshot = snapshot_new(model->frozen, routes, model->devices, model->policy,
					sweep->intent.grants, model->self);
		shared_release(routes);
	}
	shared_release(last);
	return snapshot;
}

void publish_snapshot(struct sweep *sweep)
{
	struct model *model = sweep->model;

	planner_update_grants(sweep->planner);
	model_freeze(model);
	if (!model_take_stale(model, STALE_SNAPSHOT) && sweep->pass.published_term == model->term)
		return;
	struct snapshot *snapshot = make_snapshot(sweep);

	snapshot->vports = vports_copy(&model->vports);
	snapshot->named = shared_hold(sweep->intent.named);
	snapshot->generation = ++sweep->pass.generation;
	snapshot->term = sweep->pass.published_term = model->term;
	subnet_publish(model->subnet, &model->subnet->snapshot, snapshot);
}

static void claim_precedence(const struct model *model, bool claimed)
{
	subnet_set_repair_deadline(model->subnet,
				   claimed && model->routed ? model->now + REPAIR_PRECEDENCE : 0);
}

static enum outcome begin_discovery(struct sweep *sweep)
{
	struct pass *pass = &sweep->pass;

	claim_precedence(sweep->model, agenda_take(sweep->model, WORK_SWITCH_TRAP));
	pass->reach = agenda_wants(sweep->model, WORK_FULL)	 ? REACH_ALL :
		      agenda_wants(sweep->model, WORK_ROLL_CALL) ? REACH_END_PORTS :
								   REACH_AGENDA;
	agenda_take(sweep->model, WORK_FULL | WORK_ROLL_CALL);
	pass->discovery_started = sweep->model->now;
	lookout_reset(sweep);
	if (pass->reach == REACH_ALL && sweep->model->routed)
		audit_stop(sweep->program);
	discovery_start(sweep->discovery, pass->reach);
	if (pass->reach != REACH_AGENDA) {
		pass->discovery_began = pass->discovery_started;
		pass->discovery_round = sweep->model->agenda.round;
		pass->discovery_was_full = pass->reach == REACH_ALL;
		copy_distrust(sweep->warm);
	}
	return PHASE_NEXT;
}

static enum outcome discover(struct sweep *sweep)
{
	if (!discovery_conclude(sweep->discovery))
		return PHASE_AGAIN;
	if (sweep->pass.reach != REACH_AGENDA)
		sweep->pass.discovery_ended = sweep->model->now;
	return PHASE_NEXT;
}

static enum outcome survey(struct sweep *sweep)
{
	struct model *model = sweep->model;

	rivals_update(sweep);
	sweep->pass.writes_due |= !sweep->pass.is_own_poll || model_is_stale(model, STALE_COPY);
	sweep->pass.blocked = false;
	sweep->pass.batch_at = NEVER;
	model->established = own_link_is_up(model) && (model->established || !model->term);
	return own_link_is_up(model) ? PHASE_NEXT : PHASE_END;
}

static uint64_t batch_end(const struct model *model)
{
	if (!model->routed || agenda_wants(model, WORK_REPAIR) || !model->agenda.first_gain)
		return 0;
	return MIN(model->agenda.last_gain + BATCH_GAP, model->agenda.first_gain + BATCH_LONGEST);
}

static enum outcome await_leave_to_write(struct sweep *sweep)
{
	const struct model *model = sweep->model;
	struct pass *pass = &sweep->pass;

	/* The tables are in doubt. A full pass goes on, or an odd device could stop all writes. */
	if (agenda_wants(model, WORK_FULL) && pass->reach != REACH_ALL)
		return PHASE_END;
	pass->blocked = !rivals_are_cleared(sweep) || !may_write(model);
	/* The verdict may have waited for a newer policy, which came during this pass. */
	if (!pass->blocked)
		sweep_follow_policy(sweep);
	if (!quarantine_is_current(sweep->discovery))
		return PHASE_END;
	claim_precedence(model, !pass->blocked && agenda_wants(model, WORK_REPAIR));
	if (!pass->blocked && batch_end(model) > model->now)
		pass->batch_at = batch_end(model);
	return !pass->writes_due || pass->blocked || pass->batch_at != NEVER ? PHASE_END :
									       PHASE_NEXT;
}

static enum outcome survey_vports(struct sweep *sweep)
{
	return virtual_survey(sweep->virtual) ? PHASE_NEXT : PHASE_AGAIN;
}

static enum outcome evict_liars(struct sweep *sweep)
{
	g_autoptr(GArray) ports = quarantine_running_liars(sweep->discovery);

	for (unsigned i = 0; i < ports->len; i++)
		port_retrain(sweep->program, g_array_index(ports, port_id, i));
	return PHASE_NEXT;
}

static enum outcome await_port_orders(struct sweep *sweep)
{
	return port_control_took_effect(sweep->program) ? PHASE_END : PHASE_NEXT;
}

static enum outcome keep_settings(struct sweep *sweep)
{
	if (sweep->model->term)
		review_names_after_damage(sweep);
	settings_update(sweep->planner);
	return PHASE_NEXT;
}

static enum outcome catch_up(struct sweep *sweep)
{
	return copy_step(sweep->warm) ? PHASE_AGAIN : PHASE_NEXT;
}

/* Nothing but the SM's address is written until the whole fabric has been read. */
static enum outcome greet(struct sweep *sweep)
{
	struct pass *pass = &sweep->pass;

	if (!discovery_is_fresh(sweep)) {
		agenda_ask(sweep->model, WORK_ROLL_CALL | WORK_PASS);
		return PHASE_END;
	}
	pass->greets = false;
	pass->owes_objection = true;
	pass->discovery_ended = 0;
	agenda_ask(sweep->model, WORK_FULL | WORK_SURVEY);
	if (copy_is_whole(sweep->warm) && sweep->model->fabric->ports[sweep->model->self].lid) {
		publish_snapshot(sweep);
		ports_greet(sweep->program, pass->discovery_round);
	}
	return PHASE_END;
}

static enum outcome assign_lids(struct sweep *sweep)
{
	sweep->pass.routes_published = false;
	addresses_assign(sweep->planner);
	return PHASE_NEXT;
}

static enum outcome probe_switches(struct sweep *sweep)
{
	adaptive_probe(sweep->adaptive);
	return PHASE_NEXT;
}

/* Then a booting host's entries are written once. But a repair waits for no host. */
static enum outcome tell_hosts_early(struct sweep *sweep)
{
	adaptive_set_limits(sweep->adaptive);
	if (sweep->model->routed && agenda_wants(sweep->model, WORK_REPAIR))
		return PHASE_NEXT;
	return adaptive_tell_hosts(sweep->adaptive) ? PHASE_NEXT : PHASE_AGAIN;
}

static enum outcome tell_hosts(struct sweep *sweep)
{
	bool was_stale = model_is_stale(sweep->model, STALE_PLAN);

	if (!adaptive_tell_hosts(sweep->adaptive))
		return PHASE_AGAIN;
	if (!was_stale && model_is_stale(sweep->model, STALE_PLAN))
		agenda_ask(sweep->model, WORK_PASS);
	return PHASE_NEXT;
}

static enum outcome start_adaptive(struct sweep *sweep)
{
	adaptive_start(sweep->adaptive, unicast_is_complete(sweep->program));
	return PHASE_NEXT;
}

static enum outcome end_adaptive_start(struct sweep *sweep)
{
	adaptive_end_start(sweep->adaptive);
	return PHASE_NEXT;
}

static enum outcome isolate_hidden_switches(struct sweep *sweep)
{
	return blockers_isolate_hidden(sweep->program) ? PHASE_NEXT : PHASE_END;
}

static enum outcome rehearse(struct sweep *sweep)
{
	planner_update_grants(sweep->planner);
	takeover_rehearse(sweep);
	return PHASE_NEXT;
}

static enum outcome plan(struct sweep *sweep)
{
	sweep->pass.writes_due = false;
	sweep->model->agenda.first_gain = 0;
	planner_update(sweep->planner);
	program_follow(sweep->program);
	if (sweep->intent.plan)
		copy_discard(sweep->warm);
	return sweep->intent.plan ? PHASE_NEXT : PHASE_END;
}

/* A takeover that changes no static route, and has no port groups, has the hosts pointed at the new
 * SA first. */
static enum outcome read_multicast_early(struct sweep *sweep)
{
	const struct waves *waves = sweep->intent.waves;

	if (sweep->model->established || !waves || waves->wave[0].routes->groups ||
	    unicast_count_differences(sweep->model, waves->wave[waves->count - 1].routes))
		multicast_read(sweep->program);
	return PHASE_NEXT;
}

static enum outcome write_waves(struct sweep *sweep)
{
	return unicast_write(sweep->program) ? PHASE_NEXT : PHASE_AGAIN;
}

/* On a fabric that is up, the SA must be able to answer before hosts are told to rejoin. */
static enum outcome end_repair(struct sweep *sweep)
{
	struct model *model = sweep->model;

	agenda_take(model, WORK_REPAIR);
	claim_precedence(model, false);
	if (sweep->pass.published_term != model->term &&
	    model->fabric->ports[model->self].state == PORT_ACTIVE)
		publish_snapshot(sweep);
	return PHASE_NEXT;
}

static enum outcome read_vports(struct sweep *sweep)
{
	virtual_lids_note_waves(sweep->planner, unicast_is_complete(sweep->program),
				model_is_stale(sweep->model, STALE_WAVES));
	virtual_read(sweep->virtual, true);
	return PHASE_NEXT;
}

static enum outcome judge_vports(struct sweep *sweep)
{
	if (!virtual_judge(sweep->virtual))
		return PHASE_AGAIN;
	errand_take_changes(sweep);
	return PHASE_NEXT;
}

static enum outcome write_vports(struct sweep *sweep)
{
	virtual_write(sweep->virtual);
	return PHASE_NEXT;
}

static enum outcome finish_ports(struct sweep *sweep)
{
	congestion_note_ports(sweep->congestion);
	ports_finish(sweep->program);
	return PHASE_NEXT;
}

static enum outcome conclude(struct sweep *sweep)
{
	virtual_finish(sweep->virtual);
	sweep->model->established = sweep->pass.has_inventory = sweep->pass.wants_headroom = true;
	sweep->pass.next_inventory = sweep->pass.inventory_done = 0;
	audit_resume(sweep->program);
	/* The replies to our Sets hold the LIDs that a survey gives. */
	if (model_is_stale(sweep->model, STALE_COPY))
		model_changed(sweep->model, CHANGE_CAPABILITIES);
	rivals_update(sweep);
	return PHASE_NEXT;
}

static enum outcome publish(struct sweep *sweep)
{
	absences_update(sweep->discovery);
	publish_snapshot(sweep);
	sweep->pass.routes_published = sweep->model->routed;
	sweep->model->regrants.done = sweep->model->regrants.taken;
	return PHASE_END;
}

/* Each has `run`, or else `request`, which never ends the pass. */
static const struct phase {
	const char *name;
	unsigned modes;
	bool yields; /* to a repair. The next pass goes on from what the devices then hold */
	enum outcome (*run)(struct sweep *sweep);
	void (*request)(struct program *program);
} phases[] = {
	{ "discover", MODE_ANY, .run = begin_discovery },
	{ "discover", MODE_ANY, .run = discover },
	{ "survey managers", MODE_ANY, .run = survey },
	{ "await leave to write", MODE_MASTER | MODE_GREET, .run = await_leave_to_write },
	{ "carry out port orders", MODE_MASTER, .run = evict_liars },
	{ "carry out port orders", MODE_MASTER, .request = port_control_apply },
	{ "carry out port orders", MODE_MASTER, .run = await_port_orders },
	{ "find virtual ports", MODE_ANY, .run = survey_vports },
	{ "keep settings", MODE_OBSERVE | MODE_MASTER | MODE_GREET, .run = keep_settings },
	{ "read unicast tables", MODE_GREET, .run = catch_up },
	{ "point the hosts here", MODE_GREET, .run = greet },
	{ "assign LIDs", MODE_MASTER, .run = assign_lids },
	{ "read unicast tables", MODE_OBSERVE | MODE_MASTER, .run = probe_switches },
	{ "read lane maps", MODE_OBSERVE | MODE_MASTER, .request = lanes_sample },
	{ "read lane maps", MODE_OBSERVE | MODE_MASTER, .request = lanes_read },
	{ "read lane maps", MODE_OBSERVE | MODE_MASTER, .request = lanes_survey },
	{ "read unicast tables", MODE_OBSERVE | MODE_MASTER, .request = unicast_read },
	{ "read unicast tables", MODE_OBSERVE | MODE_MASTER, .request = unicast_end_reading },
	{ "rehearse a takeover", MODE_OBSERVE, .run = rehearse },
	{ "isolate hidden switches", MODE_MASTER, .run = isolate_hidden_switches },
	{ "let hosts reorder", MODE_MASTER, .run = tell_hosts_early, .yields = true },
	{ "plan", MODE_MASTER, .run = plan },
	{ "read multicast tables", MODE_MASTER, .run = read_multicast_early },
	{ "prune multicast", MODE_MASTER, .request = multicast_prune },
	{ "write unicast tables", MODE_MASTER, .run = write_waves, .yields = true },
	{ "end the repair", MODE_MASTER, .run = end_repair },
	{ "read virtual ports", MODE_MASTER, .run = read_vports, .yields = true },
	{ "read virtual ports", MODE_MASTER, .run = judge_vports, .yields = true },
	{ "let hosts reorder", MODE_MASTER, .run = tell_hosts, .yields = true },
	{ "begin ports", MODE_MASTER, .request = lanes_follow },
	{ "begin ports", MODE_MASTER, .request = ports_begin },
	{ "write P_Keys", MODE_MASTER, .request = ports_write_keys, .yields = true },
	{ "write PortInfo", MODE_MASTER, .request = ports_write_info, .yields = true },
	{ "write VL tables", MODE_MASTER, .request = ports_write_vls, .yields = true },
	{ "write lane maps", MODE_MASTER, .request = lanes_write_lowering, .yields = true },
	{ "write lane maps", MODE_MASTER, .request = lanes_write_raising, .yields = true },
	{ "check lane maps", MODE_MASTER, .request = lanes_read_back, .yields = true },
	{ "check lane maps", MODE_MASTER, .request = lanes_judge_switches },
	{ "write alias GUIDs", MODE_MASTER, .request = aliases_write },
	{ "read multicast tables", MODE_MASTER, .request = multicast_read },
	{ "prune multicast", MODE_MASTER, .request = multicast_prune },
	{ "write multicast tables", MODE_MASTER, .request = multicast_write, .yields = true },
	{ "arm", MODE_MASTER, .request = ports_arm_early, .yields = true },
	{ "arm", MODE_MASTER, .request = ports_arm, .yields = true },
	{ "await neighbours", MODE_MASTER, .request = ports_await_neighbours, .yields = true },
	{ "activate", MODE_MASTER, .request = ports_activate, .yields = true },
	{ "finish ports", MODE_MASTER, .run = finish_ports },
	{ "finish ports", MODE_MASTER, .request = lanes_review },
	{ "write virtual ports", MODE_MASTER, .run = write_vports, .yields = true },
	{ "start adaptive routing", MODE_MASTER, .run = start_adaptive, .yields = true },
	{ "start adaptive routing", MODE_MASTER, .run = end_adaptive_start },
	{ "conclude", MODE_MASTER, .run = conclude },
	{ "publish", MODE_ANY, .run = publish },
};

void phases_run(struct sweep *sweep)
{
	struct model *model = sweep->model;
	enum mode mode = sweep->pass.greets	? MODE_GREET :
			 model->term		? MODE_MASTER :
			 model->subnet->observe ? MODE_OBSERVE :
						  MODE_SURVEY;

	while (sweep->pass.running && exchange_is_idle(sweep->exchange)) {
		const struct phase *phase = &phases[sweep->pass.phase];
		enum outcome outcome = PHASE_NEXT;

		report_phase(sweep, phase->name);
		sweep->pass.yields = phase->yields;
		if (phase->modes & mode && phase->run)
			outcome = phase->run(sweep);
		else if (phase->modes & mode)
			phase->request(sweep->program);
		sweep->pass.phase += outcome != PHASE_AGAIN;
		sweep->pass.running = outcome != PHASE_END;
		model->now = task_now(sweep->task);
	}
}

bool phases_are_done(const struct sweep *sweep)
{
	return sweep->pass.phase == G_N_ELEMENTS(phases);
}
