#include "sm/sweep/pass.h"

#include "sm/core/snapshot.h"
#include "sm/sweep/addresses.h"
#include "sm/sweep/aliases.h"
#include "sm/sweep/blockers.h"
#include "sm/sweep/headroom.h"
#include "sm/sweep/look.h"
#include "sm/sweep/multicast.h"
#include "sm/sweep/partitions.h"
#include "sm/sweep/planning.h"
#include "sm/sweep/port_control.h"
#include "sm/sweep/ports.h"
#include "sm/sweep/report.h"
#include "sm/sweep/rivals.h"
#include "sm/sweep/takeover.h"
#include "sm/sweep/unicast.h"
#include "sm/sweep/waiters.h"

#define OWN_PORT_INTERVAL SECONDS(1)
#define FIRST_RETRY MILLISECONDS(20)
#define BLOCKED_INTERVAL MILLISECONDS(100)
/* Links that come up close together are set up together: a rack boots as one batch. */
#define BATCH_GAP MILLISECONDS(100)
#define BATCH_LONGEST SECONDS(1)
#define REPAIR_PRECEDENCE MILLISECONDS(500)

enum { QUICK_RETRIES = 4, SWEEPS_PER_PATIENT_ONE = 6, INVENTORY_NODES = 32 };

struct pass {
	bool running;
	unsigned phase;
	bool is_own_poll; /* nothing but our own port's timer started it */
	bool includes_retries;
	bool writes_due; /* a look's results have not been acted on yet */
	bool blocked; /* HA has not allowed them yet */
	bool has_inventory;
	bool wants_headroom;
	unsigned retries, sweeps;
	uint64_t next_poll, next_sweep, retry_at, batch_at;
	uint64_t published_term, generation;
};

struct pass *pass_new(void)
{
	struct pass *pass = g_new0(struct pass, 1);

	pass->retry_at = pass->batch_at = NEVER;
	return pass;
}

void pass_free(struct pass *pass)
{
	g_free(pass);
}

bool pass_is_running(const struct sweep *sweep)
{
	return sweep->pass->running;
}

static void publish(struct sweep *sweep)
{
	struct pass *pass = sweep->pass;

	partitions_update_grants(sweep);
	state_freeze(sweep);
	if (!sweep->pending.snapshot && pass->published_term == sweep->term)
		return;
	struct routes *routes =
		routes_copy(sweep->have, sweep->fabric->node_count, sweep->have->top);
	struct snapshot *snapshot = snapshot_new(sweep->frozen, routes, sweep->devices,
						 sweep->policy, sweep->grants, sweep->self);

	shared_release(routes);
	snapshot->generation = ++pass->generation;
	snapshot->term = pass->published_term = sweep->term;
	sweep->pending.snapshot = false;
	subnet_publish(sweep->subnet, &sweep->subnet->snapshot, snapshot);
}

static bool end_here(struct sweep *sweep)
{
	sweep->pass->running = false;
	return true;
}

static void claim_precedence(struct sweep *sweep, bool claimed)
{
	subnet_set_repair_deadline(sweep->subnet,
				   claimed && sweep->plan ? sweep->now + REPAIR_PRECEDENCE : 0);
}

static bool begin_look(struct sweep *sweep)
{
	claim_precedence(sweep, sweep->pending.switch_trap);
	look_start(sweep);
	return true;
}

static uint64_t batch_end(const struct sweep *sweep)
{
	if (!sweep->plan || sweep->pending.loss || !sweep->first_gain)
		return 0;
	return MIN(sweep->last_gain + BATCH_GAP, sweep->first_gain + BATCH_LONGEST);
}

static bool decide(struct sweep *sweep)
{
	struct pass *pass = sweep->pass;

	rivals_update(sweep);
	pass->writes_due |= !pass->is_own_poll || sweep->pending.freeze;
	pass->blocked = false;
	pass->batch_at = NEVER;
	if (!own_link_is_up(sweep)) {
		sweep->announced = false;
		return end_here(sweep);
	}
	sweep->announced = sweep->announced || !sweep->term;
	if (sweep->subnet->observe)
		return true;
	if (!sweep->term) {
		publish(sweep);
		return end_here(sweep);
	}
	pass->blocked = !rivals_are_cleared(sweep) || !may_write(sweep);
	claim_precedence(sweep, !pass->blocked && sweep->pending.loss);
	if (!pass->blocked && batch_end(sweep) > sweep->now)
		pass->batch_at = batch_end(sweep);
	return !pass->writes_due || pass->blocked || pass->batch_at != NEVER ? end_here(sweep) :
									       true;
}

static bool assign_addresses(struct sweep *sweep)
{
	return sweep->subnet->observe || addresses_assign(sweep);
}

static bool isolate_hidden_switches(struct sweep *sweep)
{
	return sweep->subnet->observe || blockers_isolate_hidden(sweep) || end_here(sweep);
}

static bool plan_routes(struct sweep *sweep)
{
	partitions_update_grants(sweep);
	if (sweep->subnet->observe) {
		takeover_rehearse(sweep);
		publish(sweep);
		return end_here(sweep);
	}
	sweep->pass->writes_due = false;
	sweep->first_gain = 0;
	planning_update(sweep);
	return sweep->plan || end_here(sweep);
}

/* A takeover that changes no route has the hosts pointed at the new SA first. */
static bool read_multicast_early(struct sweep *sweep)
{
	return (!sweep->announced && !unicast_count_differences(sweep, sweep->plan->routes)) ||
	       multicast_read(sweep);
}

/* On a fabric that is up, the SA must be able to answer before hosts are told to rejoin. */
static bool publish_early(struct sweep *sweep)
{
	sweep->pending.loss = false;
	claim_precedence(sweep, false);
	if (sweep->pass->published_term != sweep->term &&
	    sweep->fabric->ports[sweep->self].state == PORT_ACTIVE)
		publish(sweep);
	return true;
}

static bool conclude(struct sweep *sweep)
{
	sweep->announced = sweep->pass->has_inventory = sweep->pass->wants_headroom = true;
	sweep->next_inventory = 0;
	sweep->pending.rivals |= sweep->pending.freeze;
	rivals_update(sweep);
	publish(sweep);
	return end_here(sweep);
}

/* Each is called when the exchange is idle, until it returns true. */
static bool (*const phases[])(struct sweep *sweep) = {
	begin_look,
	look_conclude,
	decide,
	assign_addresses,
	unicast_read,
	isolate_hidden_switches,
	plan_routes,
	read_multicast_early,
	multicast_prune,
	unicast_write,
	publish_early,
	ports_begin,
	ports_write_keys,
	ports_write_info,
	ports_write_lanes,
	aliases_write,
	multicast_read,
	multicast_prune,
	multicast_write,
	ports_arm,
	ports_await_neighbours,
	ports_activate,
	ports_finish,
	port_control_apply,
	conclude,
};

static void schedule_retry(struct sweep *sweep)
{
	struct pass *pass = sweep->pass;

	if (sweep->unfinished && pass->retries < QUICK_RETRIES && pass->retry_at == NEVER)
		pass->retry_at = sweep->now + (FIRST_RETRY << 2 * pass->retries++);
	else if (!sweep->unfinished && pass->includes_retries)
		pass->retries = 0;
}

static void finish(struct sweep *sweep)
{
	struct pass *pass = sweep->pass;
	bool wrote =
		pass->phase == G_N_ELEMENTS(phases) || (sweep->plan_refused && !pass->writes_due);

	schedule_retry(sweep);
	if (!wrote && sweep->term && pass->is_own_poll)
		return;
	report_pass(sweep, wrote);
	if (!wrote || pass->retry_at != NEVER || sweep->pending.pass || sweep->pending.deep_look ||
	    unicast_next_wave(sweep) != NEVER)
		return;
	waiters_answer(sweep);
	report_settled(sweep);
}

static void request_periodic_sweep(struct sweep *sweep)
{
	struct pass *pass = sweep->pass;

	pass->retries = 0;
	/* The master clears the change flags, so an observer cannot rely on them. */
	if (sweep->subnet->observe && sweep->patient)
		sweep->pending.deep_look = true;
	for (node_id node = 0; node < sweep->fabric->node_count; node++)
		look_request_poll(sweep, node);
}

static bool sweeps_periodically(const struct sweep *sweep)
{
	return sweep->term || sweep->subnet->observe;
}

/* When there is more to do than to read our own port. */
static uint64_t next_work(const struct sweep *sweep)
{
	const struct pass *pass = sweep->pass;
	uint64_t next = MIN(pass->retry_at, sweeps_periodically(sweep) ? pass->next_sweep : NEVER);

	if (sweep->pending.pass || sweep->pending.deep_look)
		return 0;
	if (!sweep->term || !own_link_is_up(sweep))
		return next;
	if (pass->blocked)
		return rivals_are_cleared(sweep) && may_write(sweep) ? 0 : next;
	if (pass->batch_at != NEVER)
		return MIN(next, pass->batch_at);
	return sweep->pending.routes && !sweep->unfinished ? 0 :
							     MIN(next, unicast_next_wave(sweep));
}

static void start(struct sweep *sweep, bool is_own_poll)
{
	struct pass *pass = sweep->pass;
	bool periodic = sweeps_periodically(sweep) && pass->next_sweep <= sweep->now;

	if (periodic || sweep->pending.deep_look)
		pass->next_sweep = sweep->now + sweep->policy->sweep.interval;
	sweep->patient = periodic ? ++pass->sweeps % SWEEPS_PER_PATIENT_ONE == 0 :
				    sweep->pending.deep_look || !sweep->term;
	if (periodic)
		request_periodic_sweep(sweep);
	pass->includes_retries = periodic || pass->retry_at <= sweep->now;
	if (pass->includes_retries) {
		pass->retry_at = NEVER;
		look_request_retries(sweep);
	}
	for (port_id port = 0; sweep->unfinished && port < sweep->fabric->port_count; port++)
		sweep->ports[port].failed = false;
	pass->running = true;
	pass->phase = 0;
	pass->is_own_poll = is_own_poll;
	pass->next_poll = sweep->now + OWN_PORT_INTERVAL;
	sweep->pending.pass = sweep->unfinished = false;
	report_start(sweep, periodic);
}

/* A few nodes at a time, so that a trap never waits long behind it. */
static void take_inventory(struct sweep *sweep)
{
	for (unsigned count = 0; count < INVENTORY_NODES; sweep->next_inventory++) {
		node_id node = sweep->next_inventory;

		if (node == sweep->fabric->node_count) {
			sweep->pass->has_inventory = count > 0;
			if (!count)
				publish(sweep);
			return;
		}
		if (sweep->nodes[node].inventory_taken || sweep->nodes[node].silent ||
		    sweep->fabric->nodes[node].absent)
			continue;
		sweep->nodes[node].inventory_taken = true;
		for (unsigned number = 0; number <= sweep->fabric->nodes[node].port_count;
		     number++) {
			port_id port = port_id_of(sweep->fabric, node, number);

			if (port_info_of(sweep, port) &&
			    (port_is_addressable(sweep->fabric, port) ||
			     sweep->fabric->ports[port].peer != NO_PORT))
				sweep->dialect->take_inventory(sweep, port);
		}
		count += 1 + sweep->fabric->nodes[node].port_count / 4;
	}
}

static uint64_t step_between_passes(struct sweep *sweep)
{
	struct pass *pass = sweep->pass;
	uint64_t next = next_work(sweep);

	if (MIN(next, pass->next_poll) <= sweep->now) {
		start(sweep, next > sweep->now);
		return 0;
	}
	if (pass->has_inventory && sweep->dialect->take_inventory && sweep->term &&
	    !pass->writes_due && unicast_is_complete(sweep)) {
		take_inventory(sweep);
		return 0;
	}
	if (pass->wants_headroom && unicast_is_complete(sweep)) {
		pass->wants_headroom = false;
		headroom_restore(sweep);
	}
	return MIN(next, pass->blocked ? sweep->now + BLOCKED_INTERVAL : pass->next_poll);
}

uint64_t pass_step(struct sweep *sweep)
{
	struct pass *pass = sweep->pass;
	uint64_t next = exchange_step(sweep->exchange, sweep->now);

	if (!exchange_is_idle(sweep->exchange))
		return next;
	if (!pass->running)
		return step_between_passes(sweep);
	while (pass->running && exchange_is_idle(sweep->exchange)) {
		pass->phase += phases[pass->phase](sweep);
		sweep->now = mai_now(sweep->channel);
	}
	if (!pass->running)
		finish(sweep);
	return 0;
}

void pass_abort(struct sweep *sweep)
{
	exchange_cancel(sweep->exchange);
	look_abandon(sweep);
	sweep->pass->running = sweep->pass->blocked = false;
	sweep->pass->retry_at = sweep->pass->batch_at = NEVER;
	sweep->pass->retries = 0;
}
