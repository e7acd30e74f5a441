/*
 * Lets a repair overtake a long run of writes. A trap does not say which port has changed, and most
 * are for hosts, which must not keep stopping the writes. So the switch's cables to other switches
 * are read beside them, and only one that is down ends the pass. The next discovery does the rest.
 */
#include "sm/sweep/private.h"

static void stop_writes(struct sweep *sweep)
{
	sweep->pass.overtaken = true;
	exchange_yield(sweep->exchange);
}

static void overtake(struct model *model, const struct operation *operation)
{
	agenda_read(model, operation->port, READ_EXAMINE);
	stop_writes(operation->owner);
}

static void answered(struct model *model, const struct operation *operation, const uint8_t *info)
{
	((struct sweep *)operation->owner)->lookout.reads--;
	if (field_get(info, model->layout->port.state) != PORT_ACTIVE)
		overtake(model, operation);
}

static void failed(struct model *model G_GNUC_UNUSED, const struct operation *operation,
		   int status G_GNUC_UNUSED)
{
	((struct sweep *)operation->owner)->lookout.reads--;
}

static void read_trunk(struct sweep *sweep, port_id port, const struct operation_type *type)
{
	const struct fabric *fabric = sweep->model->fabric;

	if (!port_joins_switches(fabric, port) || fabric->ports[port].unrouted ||
	    fabric->ports[port].state != PORT_ACTIVE)
		return;
	sweep->lookout.reads++;
	exchange_add(sweep->exchange, sweep,
		     info_at(sweep->model, port, UMAD_SM_ATTR_PORT_INFO, type, 0), NULL);
}

static void read_trunks(struct sweep *sweep, node_id node)
{
	/* The way to the switch may be what was cut. */
	static const struct operation_type type = {
		.urgent = true, .delayed = overtake, .answered = answered, .failed = failed
	};

	for (unsigned number = 1; number <= sweep->model->fabric->nodes[node].port_count; number++)
		read_trunk(sweep, port_id_of(sweep->model->fabric, node, number), &type);
}

/* The trap for a cut on the way there may have no route. */
static void read_route(struct sweep *sweep, node_id node)
{
	static const struct operation_type type = { .urgent = true,
						    .answered = answered,
						    .failed = failed };
	const struct model *model = sweep->model;

	for (port_id via = model->nodes[node].via; via != NO_PORT;
	     via = model->nodes[node_id_of(model->fabric, via)].via)
		read_trunk(sweep, via, &type);
}

void lookout_note(struct sweep *sweep, node_id node)
{
	if (is_live_switch(sweep->model->fabric, node) && !sweep->model->nodes[node].silent)
		g_hash_table_add(sweep->lookout.switches, GUINT_TO_POINTER(node));
}

bool lookout_step(struct sweep *sweep)
{
	GHashTableIter all;
	void *node;

	if (!sweep->pass.yields || sweep->pass.overtaken)
		return false;
	enum flow flow = exchange_flow(sweep->exchange);

	/*
	 * Many switches may have died, and no trap have found a way here. But devices that only
	 * drop Sets stall each pass alike, so the next one waits them out.
	 */
	if (flow == FLOW_STALLED && sweep->model->established && !sweep->lookout.has_stalled &&
	    exchange_has_backlog(sweep->exchange)) {
		sweep->lookout.has_stalled = true;
		stop_writes(sweep);
		return true;
	}
	/* One repair gives way to the next only if it may be waiting for a dead switch. */
	if (sweep->lookout.reads ||
	    (flow == FLOW_FREE &&
	     (agenda_wants(sweep->model, WORK_REPAIR) || !exchange_has_backlog(sweep->exchange))))
		return false;
	node_id late = exchange_take_late_node(sweep->exchange);

	if (late != NO_NODE)
		read_route(sweep, late);
	g_hash_table_iter_init(&all, sweep->lookout.switches);
	while (g_hash_table_iter_next(&all, &node, NULL)) {
		read_trunks(sweep, GPOINTER_TO_UINT(node));
		g_hash_table_iter_remove(&all);
	}
	return sweep->lookout.reads;
}

void lookout_reset(struct sweep *sweep)
{
	g_hash_table_remove_all(sweep->lookout.switches);
	sweep->lookout.reads = 0;
}
