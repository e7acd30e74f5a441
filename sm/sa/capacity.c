#include "sm/sa/capacity.h"

#include <glib.h>

#include "ib/attr_ib.h"
#include "ib/ways.h"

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

struct capacity_map {
	struct shared shared;
	const struct fabric *fabric;
	const struct routes *routes;
	struct capacity best, worst; /* of the cables between switches */
	struct place places[]; /* by LID, to the routes' top */
};

struct capacity port_capacity(const struct fabric *fabric, port_id id)
{
	const struct port *port = &fabric->ports[endpoint_host(id)];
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
	const struct port *end = &fabric->ports[endpoint_host(port)];
	/* Omni-Path has no such bits. Its faster adapters are newer than every code. */
	uint16_t has = end->rate_cap.speed >= SPEED_OPA_50G ? UINT16_MAX : end->capabilities2;
	uint8_t code = rate_code(mbps);

	while (needs[code] & ~has)
		code = rate_code(rate_code_mbps(code) - 1);
	return code;
}

static const uint8_t *table_of(const struct routes *routes, node_id node)
{
	return node < routes->node_count && routes->lft[node] ? routes->lft[node]->port : NULL;
}

static void find_extremes(struct capacity_map *capacities)
{
	const struct fabric *fabric = capacities->fabric;

	capacities->worst = (struct capacity){ MTU_LARGEST, UINT32_MAX };
	for (node_id node = 0; node < fabric->node_count; node++)
		for (unsigned number = 1;
		     table_of(capacities->routes, node) && number <= fabric->nodes[node].port_count;
		     number++) {
			port_id port = port_id_of(fabric, node, number);

			if (!port_joins_switches(fabric, port))
				continue;
			capacities->best.mtu = MAX(capacities->best.mtu, fabric->ports[port].mtu);
			capacities->best.mbps =
				MAX(capacities->best.mbps, rate_mbps(fabric->ports[port].rate));
			capacity_lower(&capacities->worst, fabric->ports[port].mtu,
				       rate_mbps(fabric->ports[port].rate));
		}
}

/* Marks a switch's ports whose cable to another switch is not of the best kind. */
static bool find_worse(const struct capacity_map *capacities, node_id node, bool *worse)
{
	bool any = false;

	for (unsigned number = 1; number <= capacities->fabric->nodes[node].port_count; number++) {
		port_id id = port_id_of(capacities->fabric, node, number);
		const struct port *port = &capacities->fabric->ports[id];

		worse[number] = (port->mtu != capacities->best.mtu ||
				 rate_mbps(port->rate) != capacities->best.mbps) &&
				port_joins_switches(capacities->fabric, id);
		any |= worse[number];
	}
	return any;
}

static void mark_worse_groups(struct capacity_map *capacities, node_id node, const bool *worse)
{
	const struct routes *routes = capacities->routes;
	bool has_worse[GROUPS_MAX + 1] = { false }, any = false;

	for (unsigned group = 1; group <= routes_group_top(routes, node); group++) {
		struct port_set ports = routes_group(routes, node, group);

		for_each_port_in(&ports, number)
			has_worse[group] |= worse[number];
		any |= has_worse[group];
	}
	for (lid_t lid = 1; any && lid <= routes->top; lid++)
		capacities->places[lid].needs_trace |=
			has_worse[routes_group_of(routes, node, lid)];
}

static void mark_worse_routes(struct capacity_map *capacities)
{
	const struct routes *routes = capacities->routes;
	unsigned tables = 0;

	for (node_id node = 0; node < capacities->fabric->node_count && tables <= TABLES_READ_MAX;
	     node++) {
		const uint8_t *table = table_of(routes, node);
		bool worse[UINT8_MAX + 1] = { 0 };

		if (!table || !find_worse(capacities, node, worse))
			continue;
		tables++;
		mark_worse_groups(capacities, node, worse);
		for (lid_t lid = 1; lid <= routes->top; lid++)
			capacities->places[lid].needs_trace |=
				worse[table[lid]] || tables > TABLES_READ_MAX;
	}
}

static void destroy(void *object)
{
	struct capacity_map *capacities = object;

	shared_release(capacities->fabric);
	shared_release(capacities->routes);
	g_free(capacities);
}

struct capacity_map *capacity_map_new(const struct snapshot *snapshot)
{
	const struct fabric *fabric = snapshot->fabric;
	lid_t top = snapshot->routes->top;
	struct capacity_map *capacities =
		g_malloc0(sizeof(*capacities) + (top + 1) * sizeof(struct place));

	shared_init(capacities, destroy);
	capacities->fabric = shared_hold(fabric);
	capacities->routes = shared_hold(snapshot->routes);
	for (lid_t lid = 1; lid <= top; lid++) {
		port_id port = snapshot_port_by_lid(snapshot, lid);

		if (port != NO_PORT && fabric->ports[port].number)
			port = fabric->ports[port].peer;
		if (port != NO_PORT)
			capacities->places[lid].table =
				table_of(capacities->routes, fabric->ports[port].node);
	}
	find_extremes(capacities);
	mark_worse_routes(capacities);
	return capacities;
}

bool capacity_map_fits(const struct capacity_map *capacities, const struct snapshot *snapshot)
{
	return capacities && capacities->fabric == snapshot->fabric &&
	       capacities->routes == snapshot->routes;
}

struct measuring {
	const struct fabric *fabric;
	struct capacity *capacity;
};

static void lower_to_cable(void *context, port_id exit, unsigned hop G_GNUC_UNUSED)
{
	const struct measuring *measuring = context;
	const struct port *port = &measuring->fabric->ports[exit];

	capacity_lower(measuring->capacity, port->mtu, rate_mbps(port->rate));
}

/* With port groups, a packet has to fit every way that it may take. */
static bool follow(const struct capacity_map *capacities, port_id from, lid_t to,
		   struct capacity *capacity)
{
	struct measuring measuring = { capacities->fabric, capacity };
	struct route_trace trace;

	if (!routes_trace(capacities->routes, capacities->fabric, from, to, &trace))
		return false;
	for (unsigned hop = 0; hop < trace.count; hop++)
		lower_to_cable(&measuring, trace.exits[hop], hop);
	if (capacities->routes->groups && trace.count)
		routes_each_way(capacities->routes, capacities->fabric, from, NO_PORT, to,
				lower_to_cable, &measuring);
	return true;
}

void capacity_map_prefetch(const struct capacity_map *capacities, lid_t a, lid_t b)
{
	if (MAX(a, b) > capacities->routes->top || !capacities->places[a].table ||
	    !capacities->places[b].table)
		return;
	__builtin_prefetch(&capacities->places[a].table[b]);
	__builtin_prefetch(&capacities->places[b].table[a]);
}

bool capacity_map_measure(const struct capacity_map *capacities, port_id from, lid_t from_lid,
			  lid_t to, struct capacity *capacity)
{
	if (MAX(from_lid, to) > capacities->routes->top)
		return follow(capacities, from, to, capacity);
	const uint8_t *table = capacities->places[from_lid].table;
	const struct place *end = &capacities->places[to];

	if (!table || !end->table || table == end->table)
		return follow(capacities, from, to, capacity);
	if (table[to] == NO_ROUTE)
		return false;
	/* A route that breaks off is being repaired, and may then take any cable. */
	if (!end->needs_trace)
		capacity_lower(capacity, capacities->best.mtu, capacities->best.mbps);
	else if (!follow(capacities, from, to, capacity))
		capacity_lower(capacity, capacities->worst.mtu, capacities->worst.mbps);
	return true;
}
