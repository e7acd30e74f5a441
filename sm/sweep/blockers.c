#include "sm/sweep/blockers.h"

#include "sm/sweep/look.h"
#include "sm/sweep/ports.h"
#include "sm/sweep/tables.h"

#define PATIENCE SECONDS(30)

static void fill(struct sweep *sweep, const struct operation *operation, uint8_t *info)
{
	port_start_set(sweep, operation->port, info);
	field_put(info, sweep->layout->port.physical_state, PHYSICAL_POLLING);
}

static void retrained(struct sweep *sweep, const struct operation *operation, const uint8_t *info)
{
	(void)info;
	look_request_probe(sweep, operation->port);
	sweep->pending.pass = true;
}

static void retrain(struct sweep *sweep, port_id port)
{
	static const struct operation_type type = {
		.set = true, .fill = fill, .answered = retrained, .failed = state_note_failure
	};
	struct operation operation =
		table_at(sweep, port, UMAD_SM_ATTR_PORT_INFO, 0, sweep->layout->port.size);

	operation.type = &type;
	exchange_add(sweep, operation, NULL);
}

static bool has_hosts(const struct sweep *sweep, node_id node)
{
	const struct fabric *fabric = sweep->fabric;

	for (unsigned number = 1; number <= fabric->nodes[node].port_count; number++) {
		port_id peer = port_of(fabric, node, number)->peer;

		if (peer != NO_PORT && is_end_port(sweep, peer) &&
		    !node_is_aggregation(node_of(fabric, peer)))
			return true;
	}
	return false;
}

/*
 * Routing around it would not do: it still forwards by its old table, and that could close a loop
 * with the new ones. Its neighbours retrain their links, which then stay in Init while it is
 * silent.
 */
static void cut_off(struct sweep *sweep, node_id node)
{
	journal_event(sweep->subnet->journal, SEVERITY_ERROR, "switch_cut_off",
		      "switch %s has held up new routes for %.0f s, so its links are taken down "
		      "until it answers. Restart it",
		      node_name(sweep->fabric, node).text, PATIENCE / 1e6);
	for (unsigned number = 1; number <= sweep->fabric->nodes[node].port_count; number++) {
		port_id port = port_id_of(sweep->fabric, node, number);

		if (port_joins_switches(sweep->fabric, port))
			retrain(sweep, sweep->fabric->ports[port].peer);
	}
}

void blocker_note(struct sweep *sweep, node_id node)
{
	struct node_status *status = &sweep->nodes[node];
	port_id own_peer = sweep->fabric->ports[sweep->self].peer;
	bool is_home = node == node_id_of(sweep, own_peer == NO_PORT ? sweep->self : own_peer);

	status->blocking_since = status->blocking_since ?: sweep->now;
	/* Its hosts' jobs are worth more than a drain, a rebalance or a new host's route. */
	if (sweep->now - status->blocking_since < PATIENCE || is_home ||
	    (!sweep->trunk_lost && has_hosts(sweep, node)))
		return;
	status->blocking_since = sweep->now;
	cut_off(sweep, node);
}

/* Nothing answers there, yet the tables send more LIDs that way than one host has. */
static bool hides_a_switch(const struct sweep *sweep, port_id port)
{
	const struct port *model = &sweep->fabric->ports[port];
	unsigned lids = 0;

	if (!sweep->ports[port].mute || model->state != PORT_ACTIVE || is_end_port(sweep, port))
		return false;
	for (lid_t lid = 1; lid <= sweep->have->top; lid++)
		lids += routes_port(sweep->have, model->node, lid) == model->number;
	return lids > 1U << sweep->policy->subnet.lmc;
}

bool blockers_isolate_hidden(struct sweep *sweep)
{
	bool may_go_on = true;

	for (port_id port = 0; sweep->pending.routes && port < sweep->fabric->port_count; port++) {
		if (!hides_a_switch(sweep, port))
			continue;
		if (!sweep->plan && !sweep->ports[port].refused &&
		    sweep->ports[port].mute_looks < EAGER_LOOKS)
			may_go_on = false;
		else
			retrain(sweep, port);
	}
	sweep->unfinished |= !may_go_on;
	return may_go_on;
}
