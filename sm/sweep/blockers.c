#include "sm/sweep/blockers.h"

#include "sm/sweep/agenda.h"
#include "sm/sweep/look.h"
#include "sm/sweep/ports.h"
#include "sm/sweep/tables.h"

#define PATIENCE SECONDS(30)
/* While a table cannot be read nothing is written at all, so this is shorter. */
#define READING_PATIENCE SECONDS(5)

static void retrained(struct sweep *sweep, const struct operation *operation, const uint8_t *info)
{
	(void)info;
	look_request_probe(sweep, operation->port);
	sweep->pending.pass = true;
}

static void retrain(struct sweep *sweep, port_id port)
{
	static const struct operation_type type = { .set = true,
						    .fill = port_fill_physical_state,
						    .answered = retrained,
						    .failed = state_note_failure };
	struct operation operation =
		table_at(sweep, port, UMAD_SM_ATTR_PORT_INFO, 0, sweep->layout->port.size);

	operation.type = &type;
	operation.value = PHYSICAL_POLLING;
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
		      "switch %s holds up new routes, so its links are taken down until it "
		      "answers. Restart it",
		      node_name(sweep->fabric, node).text);
	for (unsigned number = 1; number <= sweep->fabric->nodes[node].port_count; number++) {
		port_id port = port_id_of(sweep->fabric, node, number);

		if (port_joins_switches(sweep->fabric, port))
			retrain(sweep, sweep->fabric->ports[port].peer);
	}
}

static bool is_home(const struct sweep *sweep, node_id node)
{
	port_id own_peer = sweep->fabric->ports[sweep->self].peer;

	return node == node_id_of(sweep, own_peer == NO_PORT ? sweep->self : own_peer);
}

void blocker_note(struct sweep *sweep, node_id node)
{
	struct node_status *status = &sweep->nodes[node];

	status->blocking_since = status->blocking_since ?: sweep->now;
	/* Its hosts' jobs are worth more than a drain, a rebalance or a new host's route. */
	if (sweep->now - status->blocking_since < PATIENCE || is_home(sweep, node) ||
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

/* Waves that took its table for empty could close a loop with it. In the end it is overwritten or
 * cut off. */
static bool awaits_table(struct sweep *sweep, node_id node)
{
	struct node_status *status = &sweep->nodes[node];

	if (!status->unknown_since)
		return false;
	if (sweep->now - status->unknown_since < READING_PATIENCE)
		return true;
	status->unknown_since = 0;
	if (!status->silent || is_home(sweep, node))
		return false;
	cut_off(sweep, node);
	return true;
}

bool blockers_isolate_hidden(struct sweep *sweep)
{
	bool may_go_on = true;

	for (node_id node = 0; node < sweep->fabric->node_count; node++)
		may_go_on &= !awaits_table(sweep, node);

	for_each_agenda_port(sweep, port) {
		if (!sweep->pending.routes || !hides_a_switch(sweep, port))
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
