#include "sm/sa/capacity.h"

#include <glib.h>

#include "ib/attr_ib.h"

enum {
	MTU_LARGEST = 7,
	/* With worse cables on more switches than this, reading their tables would take too long.
	 */
	TABLES_READ_MAX = 128,
};

struct place {
	const uint8_t *table; /* of the LID's own switch, or NULL */
	bool needs_trace;
};

struct gauge {
	struct shared shared;
	const struct fabric *fabric;
	const struct routes *routes;
	struct capacity best, worst; /* of the cables between switches */
	struct place places[]; /* by LID, to the routes' top */
};

struct capacity port_capacity(const struct fabric *fabric, port_id id)
{
	const struct port *port = &fabric->ports[id];
	struct capacity capacity = { MTU_LARGEST, UINT32_MAX };

	if (port->number)
		capacity_lower(&capacity, port->mtu, rate_mbps(port->rate));
	else if (node_of(fabric, id)->enhanced_port0)
		capacity_lower(&capacity, port->mtu_cap, rate_mbps(port->rate));
	return capacity;
}

uint8_t port_rate_code(const struct fabric *fabric, port_id port, uint32_t mbps)
{
	/* Newer codes came with these capabilities, and an older adapter rejects them. */
	static const uint16_t needs[64] = {
		[19] = IB_CAP2_WIDTH_2X, [20] = IB_CAP2_WIDTH_2X, [21] = IB_CAP2_HDR,
		[22] = IB_CAP2_HDR,	 [23] = IB_CAP2_NDR,	  [24] = IB_CAP2_NDR,
		[25] = IB_CAP2_XDR,
	};
	uint8_t code = rate_code(mbps);

	while (needs[code] & ~fabric->ports[port].capabilities2)
		code = rate_code(rate_code_mbps(code) - 1);
	return code;
}

static const uint8_t *table_of(const struct routes *routes, node_id node)
{
	return node < routes->node_count && routes->lft[node] ? routes->lft[node]->port : NULL;
}

static void find_extremes(struct gauge *gauge)
{
	const struct fabric *fabric = gauge->fabric;

	gauge->worst = (struct capacity){ MTU_LARGEST, UINT32_MAX };
	for (node_id node = 0; node < fabric->node_count; node++)
		for (unsigned number = 1;
		     table_of(gauge->routes, node) && number <= fabric->nodes[node].port_count;
		     number++) {
			port_id port = port_id_of(fabric, node, number);

			if (!port_joins_switches(fabric, port))
				continue;
			gauge->best.mtu = MAX(gauge->best.mtu, fabric->ports[port].mtu);
			gauge->best.mbps =
				MAX(gauge->best.mbps, rate_mbps(fabric->ports[port].rate));
			capacity_lower(&gauge->worst, fabric->ports[port].mtu,
				       rate_mbps(fabric->ports[port].rate));
		}
}

/* Marks a switch's ports whose cable to another switch is not of the best kind. */
static bool find_worse(const struct gauge *gauge, node_id node, bool *worse)
{
	bool any = false;

	for (unsigned number = 1; number <= gauge->fabric->nodes[node].port_count; number++) {
		port_id id = port_id_of(gauge->fabric, node, number);
		const struct port *port = &gauge->fabric->ports[id];

		worse[number] = (port->mtu != gauge->best.mtu ||
				 rate_mbps(port->rate) != gauge->best.mbps) &&
				port_joins_switches(gauge->fabric, id);
		any |= worse[number];
	}
	return any;
}

static void mark_worse_routes(struct gauge *gauge)
{
	const struct routes *routes = gauge->routes;
	unsigned tables = 0;

	for (node_id node = 0; node < gauge->fabric->node_count && tables <= TABLES_READ_MAX;
	     node++) {
		const uint8_t *table = table_of(routes, node);
		bool worse[UINT8_MAX + 1] = { 0 };

		if (!table || !find_worse(gauge, node, worse))
			continue;
		tables++;
		for (lid_t lid = 1; lid <= routes->top; lid++)
			gauge->places[lid].needs_trace |=
				worse[table[lid]] || tables > TABLES_READ_MAX;
	}
}

static void destroy(void *object)
{
	struct gauge *gauge = object;

	shared_release(gauge->fabric);
	shared_release(gauge->routes);
	g_free(gauge);
}

struct gauge *gauge_new(const struct snapshot *snapshot)
{
	const struct fabric *fabric = snapshot->fabric;
	lid_t top = snapshot->routes->top;
	struct gauge *gauge = g_malloc0(sizeof(*gauge) + (top + 1) * sizeof(struct place));

	shared_init(gauge, destroy);
	gauge->fabric = shared_hold(fabric);
	gauge->routes = shared_hold(snapshot->routes);
	for (lid_t lid = 1; lid <= top; lid++) {
		port_id port = snapshot_port_by_lid(snapshot, lid);

		if (port != NO_PORT && fabric->ports[port].number)
			port = fabric->ports[port].peer;
		if (port != NO_PORT)
			gauge->places[lid].table =
				table_of(gauge->routes, fabric->ports[port].node);
	}
	find_extremes(gauge);
	mark_worse_routes(gauge);
	return gauge;
}

bool gauge_fits(const struct gauge *gauge, const struct snapshot *snapshot)
{
	return gauge && gauge->fabric == snapshot->fabric && gauge->routes == snapshot->routes;
}

static bool follow(const struct gauge *gauge, port_id from, lid_t to, struct capacity *capacity)
{
	struct route_trace trace;

	if (!routes_trace(gauge->routes, gauge->fabric, from, to, &trace))
		return false;
	for (unsigned hop = 0; hop < trace.count; hop++) {
		const struct port *exit = &gauge->fabric->ports[trace.exits[hop]];

		capacity_lower(capacity, exit->mtu, rate_mbps(exit->rate));
	}
	return true;
}

void gauge_prefetch(const struct gauge *gauge, lid_t a, lid_t b)
{
	if (MAX(a, b) > gauge->routes->top || !gauge->places[a].table || !gauge->places[b].table)
		return;
	__builtin_prefetch(&gauge->places[a].table[b]);
	__builtin_prefetch(&gauge->places[b].table[a]);
}

bool gauge_measure(const struct gauge *gauge, port_id from, lid_t from_lid, lid_t to,
		   struct capacity *capacity)
{
	if (MAX(from_lid, to) > gauge->routes->top)
		return follow(gauge, from, to, capacity);
	const uint8_t *table = gauge->places[from_lid].table;
	const struct place *end = &gauge->places[to];

	if (!table || !end->table || table == end->table)
		return follow(gauge, from, to, capacity);
	if (table[to] == NO_ROUTE)
		return false;
	/* A route that breaks off is being repaired, and may then take any cable. */
	if (!end->needs_trace)
		capacity_lower(capacity, gauge->best.mtu, gauge->best.mbps);
	else if (!follow(gauge, from, to, capacity))
		capacity_lower(capacity, gauge->worst.mtu, gauge->worst.mbps);
	return true;
}
