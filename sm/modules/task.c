/* When to read, and which node next. */
#include "ib/cabling/matching.h"
#include "sm/modules/modules.h"
#include "sm/modules/private.h"
#include "sm/policy/policy.h"

#define ROUND_INTERVAL SECONDS(6 * 3600)
#define QUIET MILLISECONDS(20) /* since the sweep's last SMP */
#define PUBLISH_INTERVAL MILLISECONDS(200)

enum { ROUND_VISITS = 4 };

static void follow_term(struct stock *stock)
{
	const struct subnet *subnet = stock->subnet;
	const struct snapshot *snapshot = slot_hold(&stock->subnet->snapshot);
	uint64_t term = subnet->role == SM_MASTER ? subnet->term : 0;

	if (term != stock->term) {
		inventory_fail_all(stock, "this manager's role has changed; ask again");
		stock_forget(stock);
		stock->term = term;
	}
	if (snapshot && snapshot->self != NO_PORT &&
	    (subnet->observe || (term && snapshot->term == term)))
		stock_follow(stock, snapshot);
	else
		shared_release(snapshot);
}

static bool want_for_round(struct stock *stock, node_id id)
{
	const struct node *node = &stock->fabric->nodes[id];
	bool any = false;

	for (port_id port = node->first_port;
	     !node->absent && port <= node->first_port + node->port_count; port++)
		if (port == node->first_port || (stock->fabric->ports[port].peer != NO_PORT &&
						 !port_joins_aggregation_node(stock->fabric, port)))
			any |= stock_want(stock, port,
					  stock->ports[port].outcome == OUTCOME_SILENT ?
						  SECONDS(300) :
						  ROUND_INTERVAL / 2);
	return any;
}

static node_id next_of_round(struct stock *stock)
{
	if (!stock->term || !stock->snapshot->policy->pm.enabled)
		return NO_NODE;
	if (!stock->next_in_round && stock->now < stock->round_due)
		return NO_NODE;
	if (!stock->next_in_round)
		stock->round_due = stock->now + ROUND_INTERVAL;
	while (stock->next_in_round < stock->fabric->node_count) {
		node_id node = stock->next_in_round++;

		if (want_for_round(stock, node) && !stock->nodes[node].visited)
			return node;
	}
	stock->next_in_round = 0;
	return NO_NODE;
}

/* One that is being visited needs no other visit: that goes on until nothing there is wanted. */
static node_id next_urgent(struct stock *stock)
{
	while (stock->urgent.length) {
		node_id node = GPOINTER_TO_UINT(g_queue_pop_head(&stock->urgent));

		stock->nodes[node].queued = false;
		if (!stock->nodes[node].visited)
			return node;
	}
	return NO_NODE;
}

static uint64_t read_on(struct stock *stock)
{
	for (unsigned at = VISITS_MAX; at--;) {
		if (stock->visits[at].active)
			continue;
		node_id urgent = next_urgent(stock);
		node_id node =
			urgent != NO_NODE || at >= ROUND_VISITS ? urgent : next_of_round(stock);

		if (node != NO_NODE)
			stock_visit(stock, &stock->visits[at], node, node == urgent);
	}
	uint64_t next = stock_step_visits(stock);

	return stock->round_due > stock->now ? MIN(next, stock->round_due) : next;
}

static uint64_t publish(struct stock *stock)
{
	if (stock->modules == stock->published)
		return NEVER;
	if (stock->now < stock->publish_at)
		return stock->publish_at;
	/* The slot's reference makes the next change a copy. Nobody waits for this, so none is
	 * woken. */
	slot_publish(&stock->subnet->modules, stock->published = shared_hold(stock->modules));
	stock->publish_at = stock->now + PUBLISH_INTERVAL;
	return NEVER;
}

static uint64_t step(void *state, uint64_t now)
{
	struct stock *stock = state;
	uint64_t repair_end = stock->subnet->repair_deadline, smps = stock->subnet->smps_sent;

	stock->now = now;
	if (smps != stock->smps_seen)
		stock->quiet_from = now + QUIET;
	stock->smps_seen = smps;
	if (now < repair_end)
		stock_cancel_visits(stock);
	else
		follow_term(stock);
	/* Late replies to what was cancelled are taken too, or they would keep the thread awake. */
	uint64_t next = pipeline_step(stock->pipeline, now),
		 more = MAX(repair_end, stock->quiet_from);

	if (now >= repair_end && stock->snapshot)
		stock_follow_counters(stock);
	if (now >= more)
		more = stock->snapshot ? read_on(stock) : NEVER;

	uint64_t published = publish(stock), answered = inventory_step(stock);

	return MIN(MIN(next, more), MIN(published, answered));
}

static void *create(struct task *task, struct subnet *subnet, struct error *err)
{
	static const struct pipeline_limits limits = { VISITS_MAX, 1, MILLISECONDS(200), 3 };
	IBhandle_t channel;

	if (task_open(task, MAI_SMI_QP, &channel, err))
		return NULL;
	struct stock *stock = g_new(struct stock, 1);

	*stock = (struct stock){ task, subnet, pipeline_new(channel, &limits, &stock_calls, stock),
				 .round_due = NEVER, .waiters = inventory_waiters_new() };
	return stock;
}

static void destroy(void *state)
{
	struct stock *stock = state;

	inventory_fail_all(stock, "the daemon is stopping");
	stock_forget(stock);
	slot_publish(&stock->subnet->modules, NULL);
	pipeline_free(stock->pipeline);
	g_array_unref(stock->waiters);
	g_free(stock);
}

static const struct control_command commands[] = {
	{ "inventory", .on_task_thread = true, .run = inventory_command },
	{ 0 },
};

const struct task_type modules_task = {
	.name = "modules",
	.id = TASK_MODULES,
	.create = create,
	.destroy = destroy,
	.step = step,
	.commands = commands,
};
