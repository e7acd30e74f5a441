/* The task: builds the layers, and follows the role, the policy and the SA. */
#include "sm/core/membership.h"
#include "sm/sweep/dialect/dialect.h"
#include "sm/sweep/private.h"

/* A new master whose look is this old polls the switches, in case cables have moved since. */
#define POLL_AFTER MILLISECONDS(50)

static const struct sweep_dialect *const dialects[DIALECT_COUNT] = {
	[DIALECT_INFINIBAND] = &infiniband_dialect,
	[DIALECT_OMNIPATH] = &omnipath_dialect,
};

static void sweep_destroy(void *state)
{
	struct sweep *sweep = state;

	waiters_fail(sweep, "the daemon is stopping");
	tenancy_destroy(sweep);
	g_array_unref(sweep->waiters);
	g_hash_table_unref(sweep->lookout.switches);
	receipts_free(sweep->receipts);
	g_hash_table_unref(sweep->errand.rewritten);
	exchange_free(sweep->exchange);
	virtual_free(sweep->virtual);
	departures_free(sweep->departures);
	model_free(sweep->model);
	planner_free(sweep->planner);
	program_free(sweep->program);
	adaptive_free(sweep->adaptive);
	discovery_free(sweep->discovery);
	warm_free(sweep->warm);
	congestion_free(sweep->congestion);
	slices_free(sweep->slices);
	holds_free(sweep->holds);
	report_free(sweep->report);
	shared_release(sweep->intent.membership);
	shared_release(sweep->survey);
	g_free(sweep);
}

static void *sweep_create(struct task *task, struct subnet *subnet, struct error *err)
{
	const struct sweep_dialect *dialect = dialects[subnet->dialect];
	IBhandle_t channel;

	if (task_open(task, MAI_SMI_QP, &channel, err))
		return NULL;
	struct model *model = model_new(subnet, dialect->port_tables);
	struct sweep *sweep = g_new(struct sweep, 1);

	*sweep = (struct sweep){
		.task = task,
		.model = model,
		.exchange = exchange_new(model, dialect, channel),
		.holds = holds_new(model),
		.pass = { .retry_at = NEVER, .batch_at = NEVER },
		.waiters = g_array_new(false, false, sizeof(struct waiter)),
		.lookout.switches = g_hash_table_new(NULL, NULL),
		.errand.rewritten = g_hash_table_new(NULL, NULL),
		.receipts = receipts_new(subnet),
		.report = report_new(),
	};
	sweep->writer =
		(struct writer){ model, model->fabric, sweep->exchange, dialect, &sweep->intent };
	sweep->discovery = discovery_new(model, sweep->exchange, sweep->holds);
	sweep->planner = planner_new(model, sweep->holds, &sweep->intent, task);
	sweep->slices = slices_new(sweep->exchange);
	sweep->adaptive = adaptive_new(model, sweep->exchange, &sweep->intent);
	sweep->program = program_new(&sweep->writer, sweep->slices, sweep->adaptive);
	sweep->warm = warm_new(model, sweep->slices);
	sweep->virtual = virtual_new(model, sweep->exchange, &sweep->intent);
	sweep->departures = departures_new(model);
	sweep->congestion = congestion_new(task, model, &sweep->intent, err);
	agenda_ask(model, WORK_FULL);
	if (sweep->congestion && traps_listen(sweep, err) == 0)
		return sweep;
	sweep_destroy(sweep);
	return NULL;
}

/* A roll call reads no P_Keys, and so could never lift an objection. */
bool standby_is_warm(const struct sweep *sweep)
{
	return sweep->survey && !*sweep->survey->objection && copy_is_warm(sweep->warm);
}

static void change_term(struct sweep *sweep, uint64_t term)
{
	struct model *model = sweep->model;
	struct pass *pass = &sweep->pass;
	bool is_fresh = !model->term && pass->discovery_was_full && discovery_is_fresh(sweep);

	pass_abort(sweep);
	pass->greets = !model->term && standby_is_warm(sweep);
	if (model->term) {
		waiters_fail(sweep, "this manager is no longer master");
		tenant_waiters_fail(sweep);
		audit_stop(sweep->program);
		copy_keep_tables(sweep->warm);
	}
	model->term = term;
	report_warmth(sweep, false);
	if (discovery_is_fresh(sweep) && model->now - pass->discovery_ended >= POLL_AFTER)
		pass->next_sweep = model->now;
	else if (pass->greets)
		pass->next_sweep = model->now + model->policy->sweep.interval;
	if (pass->greets) {
		copy_compare(sweep->warm);
	} else {
		slices_clear(sweep->slices);
		pass->discovery_ended = 0;
	}
	shared_release(g_steal_pointer(&sweep->intent.membership));
	planner_reset(sweep->planner);
	virtual_reset(sweep->virtual);
	adaptive_reset(sweep->adaptive);
	congestion_reset(sweep->congestion);
	program_follow(sweep->program);
	absences_load(sweep->discovery);
	agenda_ask(model, WORK_PASS);
	if (!term)
		return;
	m_keys_register(sweep->exchange);
	orders_load(sweep);
	for (port_id port = 0; port < model->fabric->port_count; port++)
		model->ports[port].reregistered = false;
	if (!pass->greets)
		agenda_ask(model, WORK_CLEAR_FLAGS | (is_fresh ? 0 : WORK_FULL));
	model->established = false;
}

static bool has_had_successor(const struct model *model)
{
	return !model->term && !model->subnet->observe &&
	       (model->subnet->role == SM_STANDBY ||
		(own_link_is_up(model) &&
		 own_sm_lid(model) != model->fabric->ports[model->self].lid));
}

static void follow_role(struct sweep *sweep)
{
	struct model *model = sweep->model;
	uint64_t term = model->subnet->role == SM_MASTER ? model->subnet->term : 0;

	if (model->subnet->role == SM_STANDBY)
		report_standby(sweep);
	if (model->have->node_count && has_had_successor(model))
		cache_forget_routes(model);
	/* A master stops at once. A discovery that writes nothing may as well be finished. */
	if (term != model->term && (model->term || !sweep->pass.running))
		change_term(sweep, term);
}

void sweep_follow_policy(struct sweep *sweep)
{
	if (!settings_follow_policy(sweep->planner))
		return;
	exchange_configure(sweep->exchange);
	adaptive_follow_policy(sweep->adaptive);
	congestion_reset(sweep->congestion);
	quarantine_follow_policy(sweep->discovery);
	m_keys_register(sweep->exchange);
	agenda_ask(sweep->model, WORK_PASS | (sweep->model->term ? 0 : WORK_SURVEY));
}

static void follow_membership(struct sweep *sweep)
{
	struct model *model = sweep->model;
	const struct membership *old = sweep->intent.membership,
				*latest = slot_hold(&model->subnet->membership);

	if (!latest || latest == old || !model->term || latest->term != model->term) {
		shared_release(latest);
		return;
	}
	shared_release(old);
	sweep->intent.membership = latest;
	agenda_ask(model, WORK_PASS);
}

static void start_audit(struct sweep *sweep)
{
	audit_start(sweep->program);
	virtual_audit(sweep->virtual);
	congestion_audit(sweep->congestion);
}

static void follow_requests(struct sweep *sweep)
{
	struct model *model = sweep->model;
	unsigned requests = atomic_exchange(&model->subnet->sweep_requests, 0);

	if (requests & SWEEP_ROLL_CALL &&
	    (model->term ? sweep->pass.greets : standby_is_warm(sweep)))
		agenda_ask(model, WORK_ROLL_CALL | WORK_PASS | WORK_SURVEY);
	else if (requests & SWEEP_ROLL_CALL)
		requests |= SWEEP_SURVEY;
	if (requests & SWEEP_SURVEY)
		agenda_ask(model, WORK_FULL | WORK_SURVEY);
	else if (requests & SWEEP_FULL && model->routed)
		start_audit(sweep);
	else if (requests & SWEEP_FULL)
		agenda_ask(model, WORK_FULL);
}

/* What no repair may wait for. */
static uint64_t step_in_calm(struct sweep *sweep)
{
	const struct model *model = sweep->model;
	bool is_calm = !sweep->pass.running && !agenda_wants(model, WORK_SWITCH_TRAP) &&
		       (!model->term || (model->routed && !sweep->pass.writes_due &&
					 unicast_is_complete(sweep->program)));
	uint64_t congestion =
		congestion_step(sweep->congestion,
				is_calm && may_write(model) && exchange_is_idle(sweep->exchange));
	uint64_t departures = departures_step(sweep->departures, is_calm);

	return MIN(congestion, departures);
}

static uint64_t sweep_step(void *state, uint64_t now)
{
	struct sweep *sweep = state;

	sweep->model->now = now;
	if (!sweep->model->agenda.round && !sweep->pass.running) {
		m_keys_register(sweep->exchange);
		planner_reset(sweep->planner);
	}
	follow_role(sweep);

	uint64_t next = traps_step(sweep), holds = NEVER, rebalance = NEVER, vports = NEVER,
		 lids = NEVER;

	if (!sweep->pass.running) {
		sweep_follow_policy(sweep);
		follow_membership(sweep);
		orders_follow(sweep);
		tenancy_follow(sweep);
		follow_requests(sweep);
		holds = damping_step(sweep->holds);
		vports = virtual_step(sweep->virtual);
		lids = virtual_lids_step(sweep->planner);
		absences_follow_acks(sweep->discovery);
		rebalance = rebalance_step(sweep->planner,
					   unicast_is_complete(sweep->program) &&
						   lanes_next_step(sweep->program) == NEVER);
		program_follow(sweep->program);
	}
	uint64_t pass = pass_step(sweep), calm = step_in_calm(sweep), tenancy = tenancy_step(sweep),
		 waiters = waiters_step(sweep);

	next = MIN(next, MIN(vports, lids));
	next = MIN(next, MIN(calm, tenancy));
	return MIN(MIN(next, pass), MIN(MIN(holds, rebalance), waiters));
}

const struct task_type sweep_task = {
	.name = "sweep",
	.id = TASK_SWEEP,
	.create = sweep_create,
	.destroy = sweep_destroy,
	.step = sweep_step,
	.status = sweep_status,
	.metrics = sweep_metrics,
	.commands = sweep_commands,
};
