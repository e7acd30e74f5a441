/* When a pass runs, and what is done between passes. */
#include "sm/core/headroom.h"
#include "sm/sweep/private.h"

#define OWN_PORT_INTERVAL SECONDS(1)
#define FIRST_RETRY MILLISECONDS(20)
#define BLOCKED_INTERVAL MILLISECONDS(100)

enum {
	QUICK_RETRIES = 4,
	SWEEPS_PER_PATIENT_ONE = 6,
	INVENTORY_NODES = 32,
	/* Of the model, the routers' graph and the verifier's map together. */
	REPAIR_BYTES_PER_PORT = 160,
};

static uint64_t next_write(const struct sweep *sweep)
{
	uint64_t flushed = MIN(unicast_next_wave(sweep->program), lanes_next_step(sweep->program));

	return MIN(flushed, adaptive_next_start(sweep->adaptive));
}

static void finish(struct sweep *sweep)
{
	const struct model *model = sweep->model;
	struct pass *pass = &sweep->pass;
	bool unfinished = agenda_wants(model, WORK_RETRY);
	bool wrote = (model->term && phases_are_done(sweep)) ||
		     (sweep->intent.refused && !pass->writes_due);

	report_phase(sweep, NULL);
	sweep->lookout.has_stalled &= !phases_are_done(sweep);
	if (unfinished && pass->retries < QUICK_RETRIES && pass->retry_at == NEVER)
		pass->retry_at = model->now + (FIRST_RETRY << 2 * pass->retries++);
	else if (!unfinished && pass->includes_retries)
		pass->retries = 0;
	if (pass->overtaken || (!wrote && model->term && pass->is_own_poll))
		return;
	report_pass(sweep, wrote);
	review_m_keys(model);
	if (!wrote || pass->retry_at != NEVER || agenda_wants(model, WORK_PASS | WORK_FULL) ||
	    next_write(sweep) != NEVER || virtual_is_enabling(sweep->virtual) ||
	    congestion_is_pending(sweep->congestion))
		return;
	review_policy_members(sweep);
	waiters_note_settled(sweep);
	report_settled(sweep);
}

static void request_periodic_sweep(struct model *model)
{
	/* The master clears the change flags, so an observer cannot rely on them. */
	if (model->subnet->observe && model->agenda.patient)
		agenda_ask(model, WORK_FULL);
	for (node_id node = 0; node < model->fabric->node_count; node++)
		if (is_live_switch(model->fabric, node))
			agenda_read(model, port_id_of(model->fabric, node, 0), READ_POLL);
}

static uint64_t next_periodic_sweep(const struct sweep *sweep)
{
	return sweep->model->term || sweep->model->subnet->observe ? sweep->pass.next_sweep : NEVER;
}

/* When there is more to do than to read our own port. */
static uint64_t next_work(const struct sweep *sweep)
{
	const struct model *model = sweep->model;
	uint64_t next = MIN(sweep->pass.retry_at, next_periodic_sweep(sweep));

	if (agenda_wants(model, WORK_PASS | WORK_FULL))
		return 0;
	if (!model->term || !own_link_is_up(model))
		return next;
	if (sweep->pass.blocked)
		return rivals_are_cleared(sweep) && may_write(model) ? 0 : next;
	if (sweep->pass.batch_at != NEVER)
		return MIN(next, sweep->pass.batch_at);
	if (model_is_stale(model, STALE_PLAN) && !agenda_wants(model, WORK_RETRY))
		return 0;
	return MIN(next, next_write(sweep));
}

static void start(struct sweep *sweep, bool is_own_poll)
{
	struct model *model = sweep->model;
	struct pass *pass = &sweep->pass;
	bool periodic = next_periodic_sweep(sweep) <= model->now;
	bool full = agenda_wants(model, WORK_FULL);

	errand_stop(sweep);
	if (periodic || full)
		pass->next_sweep = model->now + model->policy->sweep.interval;
	model->agenda.patient = periodic ? ++pass->sweeps % SWEEPS_PER_PATIENT_ONE == 0 :
					   full || !model->term || pass->greets;
	if (periodic) {
		pass->retries = 0;
		request_periodic_sweep(model);
	}
	pass->includes_retries = periodic || pass->retry_at <= model->now;
	if (pass->includes_retries) {
		pass->retry_at = NEVER;
		agenda_read_silent(model);
	}
	if (agenda_take(model, WORK_RETRY))
		for (port_id port = 0; port < model->fabric->port_count; port++)
			model->ports[port].failed = false;
	agenda_take(model, WORK_PASS);
	pass->running = true;
	pass->yields = pass->overtaken = false;
	pass->phase = 0;
	pass->is_own_poll = is_own_poll;
	pass->next_poll = model->now + OWN_PORT_INTERVAL;
	report_start(sweep, periodic);
}

/* A few nodes at a time, so that a trap never waits long behind it. */
static void take_inventory(struct sweep *sweep)
{
	const struct fabric *fabric = sweep->model->fabric;

	for (unsigned count = 0; count < INVENTORY_NODES; sweep->pass.next_inventory++) {
		node_id node = sweep->pass.next_inventory;
		struct node_status *status = &sweep->model->nodes[node];

		if (node == fabric->node_count) {
			sweep->pass.has_inventory = count > 0;
			if (!count)
				publish_snapshot(sweep);
			return;
		}
		if (status->inventory_taken || status->silent || fabric->nodes[node].absent)
			continue;
		status->inventory_taken = true;
		for (unsigned number = 0; number <= fabric->nodes[node].port_count; number++) {
			port_id port = port_id_of(fabric, node, number);

			if (port_info_of(sweep->model, port) &&
			    (port_is_addressable(fabric, port) ||
			     fabric->ports[port].peer != NO_PORT))
				sweep->writer.dialect->take_inventory(&sweep->writer, port);
		}
		count += 1 + fabric->nodes[node].port_count / 4;
	}
}

static void take_back_inventory(struct sweep *sweep)
{
	struct pass *pass = &sweep->pass;

	if (pass->next_inventory == pass->inventory_done)
		return;
	exchange_cancel(sweep->exchange);
	while (pass->next_inventory > pass->inventory_done)
		sweep->model->nodes[--pass->next_inventory].inventory_taken = false;
}

/* Beside the tables, which have spares. */
static size_t repair_size(const struct model *model)
{
	return (size_t)model->fabric->port_count * REPAIR_BYTES_PER_PORT;
}

static uint64_t step_as_master(struct sweep *sweep)
{
	if (!sweep->model->routed || !own_link_is_up(sweep->model))
		return NEVER;
	uint64_t next = unicast_is_complete(sweep->program) ?
				digests_step(sweep->warm, sweep->pass.generation) :
				NEVER;

	if (congestion_is_pending(sweep->congestion))
		return next;
	if (audit_step(sweep->program))
		return 0;
	if (!sweep->pass.has_inventory || !sweep->writer.dialect->take_inventory ||
	    sweep->pass.writes_due || !unicast_is_complete(sweep->program))
		return next;
	take_inventory(sweep);
	return 0;
}

static uint64_t step_as_standby(struct sweep *sweep)
{
	struct model *model = sweep->model;

	if (model->subnet->observe || !own_link_is_up(model))
		return NEVER;
	if (copy_step(sweep->warm))
		return 0;
	if (model_is_stale(model, STALE_SNAPSHOT))
		publish_snapshot(sweep);
	report_warmth(sweep, standby_is_warm(sweep));
	return copy_follow(sweep->warm, sweep->pass.generation);
}

static uint64_t step_between_passes(struct sweep *sweep)
{
	struct pass *pass = &sweep->pass;
	uint64_t next = next_work(sweep), now = sweep->model->now;

	if (MIN(next, pass->next_poll) <= now) {
		start(sweep, next > now);
		return 0;
	}
	if (errand_step(sweep))
		return 0;
	if (pass->wants_headroom && unicast_is_complete(sweep->program)) {
		pass->wants_headroom = false;
		routes_prepare_edits(sweep->intent.plan->routes);
		headroom_restore(repair_size(sweep->model));
	}
	if (pass->blocked)
		return MIN(next, now + BLOCKED_INTERVAL);
	uint64_t chore = sweep->model->term ? step_as_master(sweep) : step_as_standby(sweep);

	return MIN(MIN(next, chore), pass->next_poll);
}

static void give_way(struct sweep *sweep)
{
	unicast_pause(sweep->program);
	adaptive_end_start(sweep->adaptive);
	sweep->pass.running = false;
	sweep->pass.writes_due = true;
	agenda_ask(sweep->model, WORK_PASS | WORK_SWITCH_TRAP);
}

uint64_t pass_step(struct sweep *sweep)
{
	/* A slice whose way has just been cut would take all its timeouts. */
	if (!sweep->pass.running &&
	    agenda_wants(sweep->model, WORK_SWITCH_TRAP | WORK_SURVEY | WORK_FULL)) {
		slices_yield(sweep->slices);
		take_back_inventory(sweep);
	}
	if (sweep->errand.step != ERRAND_READ && !exchange_is_idle(sweep->exchange) &&
	    agenda_wants(sweep->model, WORK_SWITCH_TRAP))
		exchange_yield(sweep->exchange);
	uint64_t next = exchange_step(sweep->exchange, sweep->model->now);

	if (sweep->pass.running && !exchange_is_idle(sweep->exchange) && lookout_step(sweep))
		return 0;

	if (!exchange_is_idle(sweep->exchange))
		return next;
	slices_end(sweep->slices);
	sweep->pass.inventory_done = sweep->pass.next_inventory;
	if (!sweep->pass.running)
		return step_between_passes(sweep);
	if (sweep->pass.overtaken)
		give_way(sweep);
	else
		phases_run(sweep);
	if (!sweep->pass.running)
		finish(sweep);
	return 0;
}

void pass_abort(struct sweep *sweep)
{
	slices_yield(sweep->slices);
	exchange_cancel(sweep->exchange);
	errand_stop(sweep);
	discovery_abandon(sweep->discovery);
	report_phase(sweep, NULL);
	sweep->pass.running = sweep->pass.blocked = false;
	sweep->pass.retry_at = sweep->pass.batch_at = NEVER;
	sweep->pass.retries = 0;
}
