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
			.first_lid = NOWHERE,
			.port_count = ports,
		};
		map->exit_count += ports + 1;
		widest = MAX(widest, ports);
	}
	map->words = widest / 64 + 1;
}

bool map_exits_of(struct switch_map *map, const struct fabric *fabric, uint32_t s)
{
	struct mapped_switch *at = &map->switches[s];
	const struct port *ports = port_of(fabric, at->node, 0);
	bool recabled = false;

	at->has_hosts = false;
	for (unsigned p = 0; p <= at->port_count; p++) {
		struct mapped_exit exit = { .from = s, .to = NOWHERE, .port = p };

		if (p && ports[p].peer != NO_PORT) {
			const struct port *far = &fabric->ports[ports[p].peer];

			exit.to = map->switch_of[far->node];
			exit.far_port = far->number;
			exit.split = exit.to != NOWHERE &&
				     lanes_split(map->lanes, port_id_of(fabric, at->node, p));
			at->has_hosts |= exit.to == NOWHERE;
		}
		struct mapped_exit *old = &map->exits[at->first_exit + p];

		recabled |= exit.to != old->to || exit.split != old->split ||
			    (exit.to != NOWHERE && exit.far_port != old->far_port);
		*old = exit;
	}
	return recabled;
}

uint32_t *map_find_parts(const struct switch_map *map, const struct fabric *fabric)
{
	g_autofree uint32_t *queue = g_new(uint32_t, map->switch_count + 1);
	uint32_t *part = filled(map->switch_count, sizeof(uint32_t), 0xff);

	for (uint32_t first = 0; first < map->switch_count; first++) {
		if (part[first] != NOWHERE)
			continue;
		part[first] = queue[0] = first;
		for (uint32_t head = 0, tail = 1; head < tail && tail < map->switch_count; head++) {
			const struct mapped_switch *at = &map->switches[queue[head]];

			for (unsigned p = 1; p <= at->port_count; p++) {
				uint32_t to = map->exits[at->first_exit + p].to;

				if (to != NOWHERE && part[to] == NOWHERE &&
				    !port_of(fabric, at->node, p)->unrouted)
					part[queue[tail++] = to] = first;
			}
		}
	}
	return part;
}

static void map_cables(struct switch_map *map, const struct fabric *fabric)
{
	map->node_count = fabric->node_count;
	map->port_count = fabric->port_count;
	map->notes = g_new(struct port_note, fabric->port_count + 1);
	for (port_id id = 0; id < fabric->port_count; id++)
		map->notes[id] = port_note_of(&fabric->ports[id]);
	map->exits = g_new0(struct mapped_exit, map->exit_count + 1);
	for (uint32_t s = 0; s < map->switch_count; s++) {
		if (s + 1 < map->switch_count)
			fabric_prefetch_peers(fabric, map->switches[s + 1].node);
		map_exits_of(map, fabric, s);
	}
	g_autofree uint32_t *part = map_find_parts(map, fabric);

	for (uint32_t s = 0; s < map->switch_count; s++)
		map->switches[s].part = part[s];
}

/* Where routes_port() says NO_ROUTE, so must the map's tables. */
static void take_tables(struct switch_map *map, const struct fabric *fabric,
			const struct routes *routes)
{
	struct routes *copy = routes_copy(routes, fabric->node_count, map->top);
	lid_t beyond = routes->top + 1;

	map->blank = lft_new(map->top, NULL);
	for (uint32_t s = 0; s < map->switch_count; s++) {
		struct mapped_switch *at = &map->switches[s];
		struct lft *const *lft = &copy->lft[at->node];

		if (*lft && map->top > routes->top &&
		    memcmp((*lft)->port + beyond, map->blank->port, map->top - routes->top) != 0)
			memset(routes_edit(copy, at->node) + beyond, NO_ROUTE,
			       map->top - routes->top);
		at->lft = shared_hold(*lft ?: map->blank);
		at->table = at->lft->port;
		at->tree_uplink = copy->tree_uplink[at->node];
	}
	shared_release(copy);
}

static void add_lids(struct switch_map *map, const struct fabric *fabric, uint32_t s, unsigned p,
		     GArray *changed)
{
	struct mapped_switch *at = &map->switches[s];
	port_id id = port_id_of(fabric, at->node, p), holder = p ? fabric->ports[id].peer : id;
	const struct port *port = &fabric->ports[holder];
	lid_t end = MIN(port->lid + (1U << port->lmc), map->top + 1);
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
		if (changed && (map->home[lid] != s || map->home_port[lid] != p))
			g_array_append_val(changed, lid);
		map->unheld[lid] = 0;
		map->home[lid] = s;
		map->home_port[lid] = p;
		map->part[lid] = at->part;
		map->next_lid[lid] = at->first_lid;
		at->first_lid = lid;
	}
}

void map_lids_of(struct switch_map *map, const struct fabric *fabric, uint32_t s, GArray *changed)
{
	const struct mapped_switch *at = &map->switches[s];

	for (unsigned p = 0; p <= at->port_count; p++) {
		const struct mapped_exit *exit = &map->exits[at->first_exit + p];

		if (!p || (exit->to == NOWHERE && exit->far_port))
			add_lids(map, fabric, s, p, changed);
	}
}

static void map_lids(struct switch_map *map, const struct fabric *fabric)
{
	map->unheld = filled(map->size, 1, 0xff);
	map->home_port = filled(map->size, 1, 0);
	map->home = filled(map->size, sizeof(uint32_t), 0xff);
	map->part = filled(map->size, sizeof(uint32_t), 0xff);
	map->next_lid = filled(map->size, sizeof(uint32_t), 0xff);
	for (uint32_t s = 0; s < map->switch_count; s++)
		map_lids_of(map, fabric, s, NULL);
}

struct switch_map *switch_map_new(const struct fabric *fabric, const struct routes *routes)
{
	struct switch_map *map = g_new0(struct switch_map, 1);

	map->routes = routes;
	map->top = fabric_top_lid(fabric);
	map->size = (map->top / LFT_BLOCK + 1) * LFT_BLOCK;
	map->lanes = shared_hold(routes->lanes);
	number_switches(map, fabric);
	map_cables(map, fabric);
	take_tables(map, fabric, routes);
	map_lids(map, fabric);
	return map;
}

void switch_map_free(struct switch_map *map)
{
	if (!map)
		return;
	void *arrays[] = { map->switches, map->exits, map->switch_of, map->unheld, map->home_port,
			   map->home,	  map->part,  map->next_lid,  map->notes };

	for (uint32_t s = 0; s < map->switch_count; s++)
		shared_release(map->switches[s].lft);
	for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
		g_free(arrays[i]);
	shared_release(map->blank);
	shared_release(map->lanes);
	g_free(map);
}
