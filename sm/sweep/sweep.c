#include "sm/sweep/sweep.h"

#include <errno.h>

#include "sm/core/ledger.h"
#include "sm/core/membership.h"
#include "sm/sweep/addresses.h"
#include "sm/sweep/commands.h"
#include "sm/sweep/damping.h"
#include "sm/sweep/drains.h"
#include "sm/sweep/look.h"
#include "sm/sweep/m_keys.h"
#include "sm/sweep/multicast.h"
#include "sm/sweep/pass.h"
#include "sm/sweep/planning.h"
#include "sm/sweep/port_control.h"
#include "sm/sweep/rebalance.h"
#include "sm/sweep/report.h"
#include "sm/sweep/traps.h"
#include "sm/sweep/waiters.h"

/* A new master reads the fabric again, unless the look that elected it ended within this time. */
#define LOOK_STAYS_FRESH SECONDS(2)

static const struct sweep_dialect *const dialects[DIALECT_COUNT] = {
	[DIALECT_INFINIBAND] = &infiniband_dialect,
	[DIALECT_OMNIPATH] = &omnipath_dialect,
};

static void sweep_destroy(void *state)
{
	struct sweep *sweep = state;

	waiters_fail(sweep, "the daemon is stopping");
	g_array_unref(sweep->waiters);
	exchange_free(sweep->exchange);
	rebalancer_free(sweep->rebalancer);
	pass_free(sweep->pass);
	address_book_free(sweep->addresses);
	multicast_free(sweep->multicast);
	damping_free(sweep->damping);
	g_array_unref(sweep->drains);
	g_array_unref(sweep->port_orders);
	report_free(sweep->report);
	state_destroy(sweep);
	g_free(sweep);
}

static void *sweep_create(struct task *task, struct subnet *subnet, struct error *err)
{
	IBhandle_t channel;

	if (task_open(task, MAI_SMI_QP, &channel, err))
		return NULL;
	struct sweep *sweep = g_new(struct sweep, 1);

	*sweep = (struct sweep){
		.subnet = subnet,
		.task = task,
		.dialect = dialects[subnet->dialect],
		.layout = attr_layout(subnet->dialect),
		.channel = channel,
		.policy = slot_hold(&subnet->policy),
		.pending = { .deep_look = true },
		.pass = pass_new(),
		.addresses = address_book_new(),
		.rebalancer = rebalancer_new(),
		.multicast = multicast_new(),
		.damping = damping_new(),
		.drains = drains_new(),
		.port_orders = port_orders_new(),
		.waiters = waiters_new(),
		.report = report_new(),
	};
	state_init(sweep);
	sweep->exchange = exchange_new(sweep, channel);
	sweep->likely_key = sweep->policy->secrets.m_key;
	if (traps_listen(sweep, err) == 0)
		return sweep;
	sweep_destroy(sweep);
	return NULL;
}

static void change_term(struct sweep *sweep, uint64_t term)
{
	bool is_fresh = !sweep->term && sweep->all_read_until &&
			sweep->now - sweep->all_read_until < LOOK_STAYS_FRESH;

	pass_abort(sweep);
	waiters_fail(sweep, "this manager is no longer master");
	sweep->term = term;
	sweep->all_read_until = 0;
	shared_release(g_steal_pointer(&sweep->membership));
	planning_forget(sweep);
	addresses_reset(sweep);
	sweep->pending.pass = true;
	if (!term)
		return;
	m_keys_register(sweep);
	drains_load(sweep);
	port_control_load(sweep);
	for (port_id port = 0; port < sweep->fabric->port_count; port++)
		sweep->ports[port].reregistered = false;
	sweep->pending.deep_look |= !is_fresh;
	sweep->pending.clears = true;
	sweep->announced = false;
}

static void follow_role(struct sweep *sweep)
{
	uint64_t term = sweep->subnet->role == SM_MASTER ? sweep->subnet->term : 0;

	/* A master stops at once. A look that writes nothing may as well be finished. */
	if (term != sweep->term && (sweep->term || !pass_is_running(sweep)))
		change_term(sweep, term);
}

static void follow_policy(struct sweep *sweep)
{
	const struct policy *old = sweep->policy;

	sweep->policy = slot_hold(&sweep->subnet->policy);
	if (sweep->policy != old) {
		exchange_configure(sweep->exchange);
		m_keys_register(sweep);
		for (node_id node = 0; node < sweep->fabric->node_count; node++)
			state_note_description(sweep, node);
		state_mark_all_dirty(sweep);
		sweep->pending.pass = sweep->pending.grants = sweep->pending.addresses =
			sweep->pending.waves = true;
		sweep->pending.routes |= sweep->policy->routing.router != old->routing.router;
		sweep->pending.survey |= !sweep->term;
	}
	shared_release(old);
}

static void follow_membership(struct sweep *sweep)
{
	const struct membership *latest = slot_hold(&sweep->subnet->membership);

	if (!latest || latest == sweep->membership || !sweep->term || latest->term != sweep->term) {
		shared_release(latest);
		return;
	}
	shared_release(sweep->membership);
	sweep->membership = latest;
	sweep->pending.pass = true;
}

static void follow_requests(struct sweep *sweep)
{
	unsigned requests = atomic_exchange(&sweep->subnet->sweep_requests, 0);

	sweep->pending.deep_look |= requests != 0;
	sweep->pending.survey |= (requests & SWEEP_SURVEY) != 0;
}

static uint64_t sweep_step(void *state, uint64_t now)
{
	struct sweep *sweep = state;

	sweep->now = now;
	if (!sweep->look_number && !pass_is_running(sweep)) {
		m_keys_register(sweep);
		addresses_reset(sweep);
	}
	follow_role(sweep);

	uint64_t next = traps_step(sweep), holds = NEVER, rebalance = NEVER;

	if (!pass_is_running(sweep)) {
		follow_policy(sweep);
		follow_membership(sweep);
		follow_requests(sweep);
		holds = damping_step(sweep);
		rebalance = rebalance_step(sweep);
	}
	uint64_t pass = pass_step(sweep);

	return MIN(MIN(next, pass), MIN(holds, rebalance));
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
