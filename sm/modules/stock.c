#include "sm/core/readings.h"
#include "sm/modules/private.h"

#define AGE_WITH_FINDING SECONDS(600)

/* From a change to the next round. Omni-Path's tools expect the SA to know cables once links are
 * up. */
static uint64_t round_delay(const struct stock *stock)
{
	return stock->subnet->dialect == DIALECT_OMNIPATH ? SECONDS(1) : SECONDS(300);
}

bool stock_want(struct stock *stock, port_id id, uint64_t age)
{
	struct port_stock *port = &stock->ports[id];

	port->wanted |= !port->outcome || stock->now - port->read_at >= age;
	return port->wanted;
}

void stock_hurry(struct stock *stock, node_id node, bool goes_first)
{
	if (goes_first && stock->nodes[node].queued)
		g_queue_remove(&stock->urgent, GUINT_TO_POINTER(node));
	if (goes_first)
		g_queue_push_head(&stock->urgent, GUINT_TO_POINTER(node));
	else if (!stock->nodes[node].queued)
		g_queue_push_tail(&stock->urgent, GUINT_TO_POINTER(node));
	stock->nodes[node].queued = true;
	for (struct visit *visit = stock->visits; visit < stock->visits + VISITS_MAX; visit++)
		visit->is_urgent |= visit->node == node;
}

/* Its link has come up anew, so the cable may be another, and an adapter's firmware too. */
static void renew(struct stock *stock, port_id id)
{
	const struct port *port = &stock->fabric->ports[id];
	const struct node *node = &stock->fabric->nodes[port->node];

	if (stock->nodes[port->node].visited)
		stock_cancel_visits(stock);
	if (!stock->ports[id].outcome)
		return;
	modules_forget(&stock->modules, node->guid, port->number);
	stock->ports[id].outcome = OUTCOME_UNREAD;
	stock->ports[id].wanted = true;
	stock->ports[node->first_port].wanted |= !node_is_switch(node);
	stock_hurry(stock, port->node, false);
}

static void follow_node(struct stock *stock, const struct fabric *old, node_id id)
{
	const struct node *was = &old->nodes[id], *node = &stock->fabric->nodes[id];

	for (port_id port = node->first_port; port <= node->first_port + node->port_count; port++) {
		const struct port *before = &old->ports[port], *now = &stock->fabric->ports[port];

		if (was->guid != node->guid) {
			modules_forget(&stock->modules, was->guid, before->number);
			stock->ports[port] = (struct port_stock){ 0 };
		} else if (!now->number ? was->absent && !node->absent :
					  now->peer != NO_PORT && (now->peer != before->peer ||
								   now->state < before->state)) {
			renew(stock, port);
		}
	}
	if (was->guid != node->guid)
		stock->nodes[id] = (struct node_stock){ .queued = stock->nodes[id].queued };
}

void stock_follow(struct stock *stock, const struct snapshot *snapshot)
{
	const struct snapshot *last = stock->snapshot;
	const struct fabric *old = stock->fabric, *fabric = snapshot->fabric;
	uint32_t nodes = old ? old->node_count : 0, ports = old ? old->port_count : 0;

	if (fabric != old) {
		stock_cancel_visits(stock);
		stock->fabric = fabric;
		stock->has_routes = false;
		stock->nodes = g_renew(struct node_stock, stock->nodes, fabric->node_count);
		stock->ports = g_renew(struct port_stock, stock->ports, fabric->port_count);
		memset(stock->nodes + nodes, 0,
		       (fabric->node_count - nodes) * sizeof(*stock->nodes));
		memset(stock->ports + ports, 0,
		       (fabric->port_count - ports) * sizeof(*stock->ports));
		for (node_id node = 0; node < nodes; node++)
			follow_node(stock, old, node);
		/* What has come, or moved, need not wait for the next round. */
		stock->round_due = MIN(stock->round_due, stock->now + round_delay(stock));
	}
	stock->snapshot = snapshot;
	shared_release(last);
}

/* A link may go down and come up between two snapshots, but its counter tells. */
static void follow_reading(struct stock *stock, port_id id, const struct port_reading *reading)
{
	const port_id ends[] = { id, stock->fabric->ports[id].peer };
	uint32_t downs = reading->totals[COUNTER_LINK_DOWNED] + 1;
	bool has_retrained = stock->ports[id].link_downs && stock->ports[id].link_downs != downs;

	stock->ports[id].link_downs = downs;
	for (size_t i = 0; i < G_N_ELEMENTS(ends); i++) {
		if (has_retrained)
			renew(stock, ends[i]);
		if (reading->findings && stock_want(stock, ends[i], AGE_WITH_FINDING))
			stock_hurry(stock, stock->fabric->ports[ends[i]].node, false);
	}
}

void stock_follow_counters(struct stock *stock)
{
	const struct readings *readings = slot_hold(&stock->subnet->counters);

	for (port_id id = 0;
	     readings && readings->number != stock->poll && id < stock->fabric->port_count; id++) {
		const struct port_reading *reading =
			stock->fabric->ports[id].peer == NO_PORT ?
				NULL :
				readings_find(readings, stock->fabric, id);

		if (reading && reading->counters)
			follow_reading(stock, id, reading);
	}
	stock->poll = readings ? readings->number : 0;
	shared_release(readings);
}

void stock_forget(struct stock *stock)
{
	stock_cancel_visits(stock);
	g_queue_clear(&stock->urgent);
	g_clear_pointer(&stock->nodes, g_free);
	g_clear_pointer(&stock->ports, g_free);
	shared_release(g_steal_pointer(&stock->snapshot));
	shared_release(g_steal_pointer(&stock->modules));
	stock->fabric = NULL;
	stock->next_in_round = 0;
	stock->round_due = NEVER;
}
