/*
 * What is done about a switch that does not answer. Waiting each one out would take minutes when
 * many die together, so during a repair its neighbours are asked at the first sign.
 */
#include "sm/sweep/discover/private.h"

/* What is tried, in turn, when a switch has not answered at all. */
enum escalation { ASK_AROUND, ASK_AGAIN, GIVE_UP };

/* So many lost cables suggest a dead switch, and so many of those a mass failure. */
enum { SEVERAL = 2 };

static void set_doubted(struct model *model, node_id node, bool doubted)
{
	if (model->nodes[node].doubted != doubted)
		model_changed(model, CHANGE_REACH);
	model->nodes[node].doubted = doubted;
}

void silence_note_answer(struct discovery *discovery, node_id node)
{
	struct model *model = discovery->model;

	discovery->nodes[node].missed = false;
	discovery->nodes[node].heard = true;
	set_doubted(model, node, false);
	if (!model->nodes[node].silent)
		return;
	model->nodes[node].silent = false;
	model_changed(model, CHANGE_NODE_ANSWERS);
	if (port_problem_close(model, port_id_of(model->fabric, node, 0), PROBLEM_SILENT_NODE))
		journal_event_at(model->journal, site_of_node(model->fabric, node), SEVERITY_INFO,
				 "node_answers", "%s answers again",
				 node_name(model->fabric, node).text);
}

/* The fault may lie on the way there. */
void silence_examine_route(struct model *model, const struct operation *operation)
{
	node_id node = operation->node;

	if (model->nodes[node].silent)
		return;
	for (port_id via = model->nodes[node].via; via != NO_PORT;
	     via = model->nodes[node_id_of(model->fabric, via)].via)
		discovery_examine_once(operation->owner, node_id_of(model->fabric, via));
}

/* One read at the far end of each of its cables tells whether it is still there. */
static void doubt(struct discovery *discovery, node_id node)
{
	const struct fabric *fabric = discovery->fabric;

	if (discovery->nodes[node].was_doubted || discovery->model->nodes[node].silent)
		return;
	discovery->nodes[node].was_doubted = true;
	set_doubted(discovery->model, node, true);
	for (unsigned number = 1; number <= fabric->nodes[node].port_count; number++)
		if (port_joins_switches(fabric, port_id_of(fabric, node, number)))
			discovery_probe(discovery, port_of(fabric, node, number)->peer);
}

void silence_note_delay(struct model *model, const struct operation *operation)
{
	struct discovery *discovery = operation->owner;

	if (!model->routed || !agenda_wants(model, WORK_REPAIR) ||
	    !is_live_switch(model->fabric, operation->node) ||
	    (discovery->nodes[operation->node].heard && discovery->dead_switches < SEVERAL))
		return;
	silence_examine_route(model, operation);
	/* Otherwise the fault is more likely on the way there. */
	if (discovery->nodes[operation->node].lost_trunks)
		doubt(discovery, operation->node);
}

/* Traps go by routes that may be broken too, so after a mass failure every switch is asked. */
void silence_note_lost_trunk(struct discovery *discovery, node_id node)
{
	if (!discovery->model->routed || ++discovery->nodes[node].lost_trunks != SEVERAL)
		return;
	doubt(discovery, node);
	if (++discovery->dead_switches != SEVERAL)
		return;
	for (node_id other = 0; other < discovery->fabric->node_count; other++)
		if (is_live_switch(discovery->fabric, other) &&
		    !discovery->model->nodes[other].silent &&
		    discovery->nodes[other].examined_in != discovery->model->agenda.round)
			discovery_poll(discovery, other);
}

static void declare_silent(struct discovery *discovery, node_id node)
{
	struct model *model = discovery->model;
	struct node_status *status = &model->nodes[node];

	status->silent_rounds = status->silent ? MIN(status->silent_rounds + 1, EAGER_TRIES) : 0;
	if (status->silent_rounds < EAGER_TRIES)
		agenda_ask(model, WORK_RETRY);
	discovery->nodes[node].missed = false;
	if (status->silent)
		return;
	status->silent = true;
	model_changed(model, CHANGE_REACH);
	/* The daemon has better words for an adapter that has gone. */
	if (node == node_id_of(model->fabric, model->self))
		return;
	port_problem_open(model, port_id_of(model->fabric, node, 0), PROBLEM_SILENT_NODE,
			  "%s does not answer, though its links are up; it keeps its routes, and "
			  "is asked again at each sweep. Restart it if it is hung",
			  node_name(model->fabric, node).text);
}

static void ask_around(struct discovery *discovery, node_id node)
{
	const struct fabric *fabric = discovery->fabric;

	silence_examine_route(discovery->model,
			      &(struct operation){ .owner = discovery, .node = node });
	for (unsigned number = 1; number <= fabric->nodes[node].port_count; number++)
		if (port_joins_switches(fabric, port_id_of(fabric, node, number)))
			discovery_examine_once(
				discovery, node_id_of(fabric, port_of(fabric, node, number)->peer));
}

bool silence_escalate(struct discovery *discovery)
{
	bool again = false;

	for_each_agenda_node(discovery->model, node) {
		struct node_reading *status = &discovery->nodes[node];

		if (!status->missed || discovery->fabric->nodes[node].absent)
			continue;
		if (discovery->model->nodes[node].silent || status->escalation == GIVE_UP ||
		    !is_live_switch(discovery->fabric, node)) {
			declare_silent(discovery, node);
			continue;
		}
		again = true;
		if (status->escalation++ == ASK_AROUND)
			ask_around(discovery, node);
		else
			discovery_examine(discovery, node);
	}
	return again;
}

void silence_end_round(struct discovery *discovery)
{
	discovery->dead_switches = 0;
	for_each_agenda_node(discovery->model, node)
		set_doubted(discovery->model, node, false);
}
