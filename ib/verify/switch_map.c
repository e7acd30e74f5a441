#include "ib/verify/switch_map.h"

#include <glib.h>

static void *filled(size_t count, size_t size, int byte)
{
	return memset(g_malloc_n(count + 1, size), byte, count * size);
}

static void number_switches(struct switch_map *map, const struct fabric *fabric)
{
	unsigned widest = 0;

	map->switch_of = filled(fabric->node_count, sizeof(uint32_t), 0xff);
	for (node_id id = 0; id < fabric->node_count; id++)
		if (node_is_switch(&fabric->nodes[id]) && !fabric->nodes[id].absent)
			map->switch_of[id] = map->switch_count++;
	map->switches = g_new(struct mapped_switch, map->switch_count + 1);
	for (node_id id = 0; id < fabric->node_count; id++) {
		if (map->switch_of[id] == NOWHERE)
			continue;
		unsigned ports = fabric->nodes[id].port_count;

		map->switches[map->switch_of[id]] = (struct mapped_switch){
			.node = id,
			.first_exit = map->exit_count,
			.part = NOWHERE,
			.first_lid = NOWHERE,
			.port_count = ports,
		};
		map->exit_count += ports + 1;
		widest = MAX(widest, ports);
	}
	map->words = widest / 64 + 1;
}

static void map_exits(struct switch_map *map, const struct fabric *fabric)
{
	map->exits = g_new(struct mapped_exit, map->exit_count + 1);
	for (uint32_t s = 0; s < map->switch_count; s++) {
		struct mapped_switch *at = &map->switches[s];
		const struct port *ports = port_of(fabric, at->node, 0);

		if (s + 1 < map->switch_count)
			fabric_prefetch_peers(fabric, at[1].node);
		for (unsigned p = 0; p <= at->port_count; p++) {
			struct mapped_exit *exit = &map->exits[at->first_exit + p];

			*exit = (struct mapped_exit){ .from = s, .to = NOWHERE, .port = p };
			if (!p || ports[p].peer == NO_PORT)
				continue;
			const struct port *far = &fabric->ports[ports[p].peer];

			exit->to = map->switch_of[far->node];
			exit->far_port = far->number;
			if (exit->to != NOWHERE)
				continue;
			at->has_hosts = true;
			at->has_workers =
				at->has_workers || !node_is_aggregation(&fabric->nodes[far->node]);
		}
	}
}

static void find_parts(struct switch_map *map, const struct fabric *fabric)
{
	g_autofree uint32_t *queue = g_new(uint32_t, map->switch_count + 1);

	for (uint32_t first = 0; first < map->switch_count; first++) {
		if (map->switches[first].part != NOWHERE)
			continue;
		map->switches[first].part = queue[0] = first;
		for (uint32_t head = 0, tail = 1; head < tail && tail < map->switch_count; head++) {
			const struct mapped_switch *at = &map->switches[queue[head]];

			for (unsigned p = 1; p <= at->port_count; p++) {
				uint32_t to = map->exits[at->first_exit + p].to;

				if (to != NOWHERE && map->switches[to].part == NOWHERE &&
				    !port_of(fabric, at->node, p)->unrouted)
					map->switches[queue[tail++] = to].part = first;
			}
		}
	}
}

/* Where routes_port() says NO_ROUTE, so must the map's tables. */
static void take_tables(struct switch_map *map, const struct fabric *fabric,
			const struct routes *routes, lid_t top)
{
	map->routes = routes_copy(routes, fabric->node_count, top);
	map->blank = filled(map->size, 1, NO_ROUTE);
	for (uint32_t s = 0; s < map->switch_count; s++) {
		node_id node = map->switches[s].node;
		struct lft *const *lft = &map->routes->lft[node];
		lid_t beyond = routes->top + 1;

		if (*lft && top > routes->top &&
		    memcmp((*lft)->port + beyond, map->blank, top - routes->top) != 0)
			memset(routes_edit(map->routes, node) + beyond, NO_ROUTE,
			       top - routes->top);
		map->switches[s].table = *lft ? (*lft)->port : map->blank;
	}
}

static void add_lids(struct switch_map *map, const struct fabric *fabric, uint32_t s, unsigned p)
{
	struct mapped_switch *at = &map->switches[s];
	port_id id = port_id_of(fabric, at->node, p), holder = p ? fabric->ports[id].peer : id;
	const struct port *port = &fabric->ports[holder];
	lid_t end = MIN(port->lid + (1U << port->lmc), map->routes->top + 1);
	bool clashes = false;

	for (lid_t lid = port->lid; lid && lid < end; lid++) {
		if (!map->unheld[lid]) {
			if (!clashes && !map->clash_count++) {
				map->clash[0] = map_holder(map, fabric, lid);
				map->clash[1] = holder;
			}
			clashes = true;
			continue;
		}
		map->unheld[lid] = 0;
		map->home[lid] = s;
		map->home_port[lid] = p;
		map->part[lid] = at->part;
		map->next_lid[lid] = at->first_lid;
		at->first_lid = lid;
		if (map->routes->lane[lid] < map->lane_count)
			map->lane[lid] = map->routes->lane[lid];
		else
			map->lane_missing = true;
	}
}

static void map_lids(struct switch_map *map, const struct fabric *fabric)
{
	map->lane_count = CLAMP(map->routes->lane_count, 1, LANES_MAX);
	map->unheld = filled(map->size, 1, 0xff);
	map->lane = filled(map->size, 1, 0);
	map->home_port = filled(map->size, 1, 0);
	map->home = filled(map->size, sizeof(uint32_t), 0xff);
	map->part = filled(map->size, sizeof(uint32_t), 0xff);
	map->next_lid = filled(map->size, sizeof(uint32_t), 0xff);
	for (uint32_t e = 0; e < map->exit_count; e++) {
		const struct mapped_exit *exit = &map->exits[e];
		unsigned p = map_exit_port(map, e);

		if (!p || (exit->to == NOWHERE && exit->far_port))
			add_lids(map, fabric, exit->from, p);
	}
}

struct switch_map *switch_map_new(const struct fabric *fabric, const struct routes *routes)
{
	struct switch_map *map = g_new0(struct switch_map, 1);
	lid_t top = fabric_top_lid(fabric);

	map->size = (top / LFT_BLOCK + 1) * LFT_BLOCK;
	number_switches(map, fabric);
	map_exits(map, fabric);
	find_parts(map, fabric);
	take_tables(map, fabric, routes, top);
	map_lids(map, fabric);
	return map;
}

void switch_map_free(struct switch_map *map)
{
	if (!map)
		return;
	void *arrays[] = { map->switches,  map->exits, map->switch_of, map->unheld,   map->lane,
			   map->home_port, map->home,  map->part,      map->next_lid, map->blank };

	for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
		g_free(arrays[i]);
	shared_release(map->routes);
	g_free(map);
}
