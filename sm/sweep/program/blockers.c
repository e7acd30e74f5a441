/* A switch that takes no table holds up every later wave. In the end it is cut off. */
#include "sm/sweep/program/private.h"

#define PATIENCE SECONDS(30)
/* While a table cannot be read nothing is written at all, so this is shorter. */
#define READING_PATIENCE SECONDS(5)

static void retrained(struct model *model, const struct operation *operation,
		      const uint8_t *info G_GNUC_UNUSED)
{
	agenda_read(model, operation->port, READ_PROBE);
	agenda_ask(model, WORK_PASS);
}

void port_retrain(struct program *program, port_id port)
{
	static const struct operation_type type = { .set = true,
						    .fill = port_fill_physical_state,
						    .answered = retrained,
						    .failed = operation_failed };

	port_request_info(program, port, &type, PHYSICAL_POLLING);
}

static bool has_hosts(const struct model *model, node_id node)
{
	const struct fabric *fabric = model->fabric;

	for (unsigned number = 1; number <= fabric->nodes[node].port_count; number++) {
		port_id peer = port_of(fabric, node, number)->peer;

		if (peer != NO_PORT && is_end_port(fabric, peer) &&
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
static void cut_off(struct program *program, node_id node)
{
	journal_event_at(program->model->journal, site_of_node(program->fabric, node),
			 SEVERITY_ERROR, "switch_cut_off",
			 "switch %s holds up new routes, so its links are taken down until it "
			 "answers. Restart it",
			 node_name(program->fabric, node).text);
	for (unsigned number = 1; number <= program->fabric->nodes[node].port_count; number++) {
		port_id port = port_id_of(program->fabric, node, number);

		if (port_joins_switches(program->fabric, port))
			port_retrain(program, program->fabric->ports[port].peer);
	}
}

static bool is_home(const struct model *model, node_id node)
{
	port_id own_peer = model->fabric->ports[model->self].peer;

	return node == node_id_of(model->fabric, own_peer == NO_PORT ? model->self : own_peer);
}

void blocker_note(struct program *program, node_id node)
{
	struct model *model = program->model;
	struct switch_progress *status = &program->nodes[node];

	status->blocking_since = status->blocking_since ?: model->now;
	/* Its hosts' jobs are worth more than a drain, a rebalance or a new host's route. */
	if (model->now - status->blocking_since < PATIENCE || is_home(model, node) ||
	    (!model_is_stale(model, STALE_TRUNK_ROUTES) && has_hosts(model, node)))
		return;
	status->blocking_since = model->now;
	cut_off(program, node);
}

/* Nothing answers there, yet the tables send more LIDs that way than one host has. */
static bool hides_a_switch(const struct model *model, port_id port)
{
	const struct port *near = &model->fabric->ports[port];
	unsigned lids = 0;

	if (!model->ports[port].mute || near->state != PORT_ACTIVE ||
	    is_end_port(model->fabric, port))
		return false;
	for (lid_t lid = 1; lid <= model->have->top; lid++)
		lids += routes_port(model->have, near->node, lid) == near->number;
	return lids > 1U << model->policy->subnet.lmc;
}

/* Waves that took its table for empty could close a loop with it. In the end it is overwritten or
 * cut off. */
static bool awaits_table(struct program *program, node_id node)
{
	struct switch_progress *status = &program->nodes[node];

	if (!status->unknown_since)
		return false;
	if (program->model->now - status->unknown_since < READING_PATIENCE)
		return true;
	status->unknown_since = 0;
	if (!program->model->nodes[node].silent || is_home(program->model, node))
		return false;
	cut_off(program, node);
	return true;
}

bool blockers_isolate_hidden(struct program *program)
{
	struct model *model = program->model;
	bool may_go_on = true;

	for (node_id node = 0; node < model->fabric->node_count; node++)
		may_go_on &= !awaits_table(program, node);

	for_each_agenda_port(model, port) {
		if (!model_is_stale(model, STALE_PLAN) || !hides_a_switch(model, port))
			continue;
		if (!program->intent->plan && !model->ports[port].refused &&
		    model->ports[port].mute_rounds < EAGER_TRIES)
			may_go_on = false;
		else
			port_retrain(program, port);
	}
	if (!may_go_on)
		agenda_ask(model, WORK_RETRY);
	return may_go_on;
}
