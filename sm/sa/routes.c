/* opa-fm and its tools leave a trace's node GUID and every cost entry little-endian. */
#include "sm/sa/routes.h"

#include "sm/sa/devices.h"

enum {
	TRACE_GENERATION = 0xff,
	TRACE_DISGUISE = 0x55555555, /* every GUID is XORed with it */
	COST_OF_ONE_MBPS = 1200000,
	COSTS_PER_RECORD = 64,
	PORTS_PER_CANDIDATE = 16,
};

/* The query is a PathRecord. NO_PORT if there is no such port. */
static port_id find_end(const struct sa_request *request, enum sa_path_component by_lid,
			uint32_t lid_field, unsigned gid_at, lid_t *lid)
{
	const struct snapshot *snapshot = request->snapshot;
	const uint8_t *gid = request->data + gid_at;

	if (sa_asks(request, SA_BIT(by_lid))) {
		*lid = field_get(request->data, lid_field);
		return snapshot_port_by_lid(snapshot, *lid);
	}
	port_id port = sa_gid_is_local(snapshot, gid) ?
			       snapshot_find_guid(snapshot, field_get(gid, GID_GUID)) :
			       NO_PORT;

	*lid = port == NO_PORT ? 0 : snapshot_lid(snapshot, port);
	return port;
}

static void add_hop(struct sa_request *request, port_id entry, port_id exit)
{
	const struct fabric *fabric = request->snapshot->fabric;
	const struct sa_layout *layout = request->layout;
	const struct node *node = node_of(fabric, entry);
	uint8_t record[SA_RECORD_MAX] = { 0 };

	sa_put(layout, record, "generation", TRACE_GENERATION);
	sa_put(layout, record, "type", node->type);
	sa_put(layout, record, "node_id", GUINT64_SWAP_LE_BE(node->guid ^ TRACE_DISGUISE));
	sa_put(layout, record, "chassis_id", node->system_guid ^ TRACE_DISGUISE);
	sa_put(layout, record, "entry_id",
	       (node_is_switch(node) ? 0 : fabric->ports[entry].guid) ^ TRACE_DISGUISE);
	sa_put(layout, record, "exit_id", TRACE_DISGUISE);
	if (node_is_switch(node)) {
		sa_put(layout, record, "in_port", fabric->ports[entry].number);
		sa_put(layout, record, "port", fabric->ports[exit].number);
	}
	sa_add(request, record);
}

bool list_trace(struct sa *sa G_GNUC_UNUSED, struct sa_request *request)
{
	const struct snapshot *snapshot = request->snapshot;
	uint64_t asked = request->pattern.components;
	struct route_trace trace;
	lid_t source, target;

	if (!(asked & (SA_BIT(ASKS_SLID) | SA_BIT(ASKS_SGID))) ||
	    !(asked & (SA_BIT(ASKS_DLID) | SA_BIT(ASKS_DGID))))
		return sa_fail(request, SA_STATUS(INSUF_COMPS));
	port_id entry = find_end(request, ASKS_SLID, PATH_SLID, PATH_SGID, &source);
	port_id last = find_end(request, ASKS_DLID, PATH_DLID, PATH_DGID, &target);

	if (entry == NO_PORT || last == NO_PORT ||
	    !routes_trace(snapshot->routes, snapshot->fabric, entry, target, &trace))
		return true;
	for (unsigned hop = 0; hop < trace.count; hop++) {
		add_hop(request, entry, trace.exits[hop]);
		entry = snapshot->fabric->ports[trace.exits[hop]].peer;
	}
	add_hop(request, entry, last);
	return true;
}

/* By node; UINT16_MAX if out of reach. With one kind of cable, this is a search by breadth. Free
 * the result. */
static uint16_t *costs_from(struct sa_request *request, node_id source)
{
	const struct fabric *fabric = request->snapshot->fabric;
	uint16_t *costs = g_new(uint16_t, fabric->node_count);
	g_autofree bool *queued = g_new0(bool, fabric->node_count);
	GQueue queue = G_QUEUE_INIT;

	memset(costs, 0xff, fabric->node_count * sizeof(*costs));
	costs[source] = 0;
	for (g_queue_push_tail(&queue, GUINT_TO_POINTER(source)); queue.length;) {
		node_id node = GPOINTER_TO_UINT(g_queue_pop_head(&queue));

		queued[node] = false;
		request->work += 1 + fabric->nodes[node].port_count / PORTS_PER_CANDIDATE;
		for (unsigned number = 1; number <= fabric->nodes[node].port_count; number++) {
			port_id id = port_id_of(fabric, node, number);
			const struct port *port = &fabric->ports[id];

			if (!port_joins_switches(fabric, id) || port->unrouted ||
			    !rate_mbps(port->rate))
				continue;
			node_id far = fabric->ports[port->peer].node;
			unsigned cost = costs[node] + COST_OF_ONE_MBPS / rate_mbps(port->rate);

			if (cost >= costs[far])
				continue;
			costs[far] = cost;
			if (!queued[far])
				g_queue_push_tail(&queue, GUINT_TO_POINTER(far));
			queued[far] = true;
		}
	}
	return costs;
}

/* Costs are the same both ways, so in the whole table a switch lists only the lower LIDs. */
void visit_costs(struct sa *sa G_GNUC_UNUSED, struct sa_request *request, port_id end)
{
	const struct snapshot *snapshot = request->snapshot;
	const struct port *ports = snapshot->fabric->ports;
	const struct sa_field *entries = sa_field(request->layout, "costs");
	uint8_t record[SA_RECORD_MAX];
	uint64_t asked;
	unsigned count = 0;

	if (ports[end].number)
		return;
	g_autofree uint16_t *costs = costs_from(request, ports[end].node);
	lid_t top = sa_asks_for(request, "lid", &asked) ? snapshot->top : ports[end].lid - 1;

	sa_start_record(request, request->layout, record, end, NULL, 0);
	for (lid_t lid = 1; lid <= top; lid++) {
		port_id other = snapshot->lid_owners[lid];

		if (other == NO_PORT || ports[other].number || ports[other].lid != lid)
			continue;
		if (count == COSTS_PER_RECORD) {
			sa_add(request, record);
			sa_start_record(request, request->layout, record, end, NULL, 0);
			count = 0;
		}
		field_put(record, sa_element(entries, count++),
			  GUINT64_SWAP_LE_BE((uint64_t)costs[ports[other].node] << 32 | lid));
	}
	sa_add(request, record);
}
