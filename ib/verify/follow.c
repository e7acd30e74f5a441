/* Brings a map up to date with a fabric and its routes, and finds by itself what has changed. */
#include "ib/verify/switch_map.h"

/* An entry looked up by itself costs about as much as this many read in a row. */
enum { LOOKUP_COST = 8 };

struct follower {
	struct switch_map *map;
	const struct fabric *fabric;
	const struct routes *routes;
	bool *stale; /* by switch: its exits and LIDs must be mapped again */
	bool doubts_top, doubts_parts;
};

static bool follow_nodes(struct switch_map *map, const struct fabric *fabric)
{
	if (fabric->node_count < map->node_count || fabric->port_count < map->port_count)
		return false;
	map->switch_of = g_renew(uint32_t, map->switch_of, fabric->node_count + 1);
	for (; map->node_count < fabric->node_count; map->node_count++)
		map->switch_of[map->node_count] = NOWHERE;
	for (node_id id = 0; id < fabric->node_count; id++)
		if ((node_is_switch(&fabric->nodes[id]) && !fabric->nodes[id].absent) !=
		    (map->switch_of[id] != NOWHERE))
			return false;
	map->notes = g_renew(struct port_note, map->notes, fabric->port_count + 1);
	for (; map->port_count < fabric->port_count; map->port_count++) {
		node_id node = fabric->ports[map->port_count].node;

		if (map->switch_of[node] != NOWHERE)
			return false;
		map->notes[map->port_count] = (struct port_note){ .node = node, .peer = NO_PORT };
	}
	return true;
}

static void doubt_node(struct follower *follower, node_id node)
{
	if (follower->map->switch_of[node] != NOWHERE)
		follower->stale[follower->map->switch_of[node]] = true;
}

static void doubt_port(struct follower *follower, struct port_note note)
{
	doubt_node(follower, note.node);
	if (note.peer != NO_PORT)
		doubt_node(follower, follower->fabric->ports[note.peer].node);
	follower->doubts_top |= note.lid && note.lid + (1U << note.lmc) > follower->map->top;
}

static bool follow_ports(struct follower *follower)
{
	const struct port *ports = follower->fabric->ports;
	struct port_note *notes = follower->map->notes;

	for (port_id id = 0, count = follower->fabric->port_count; id < count; id++) {
		if (ports[id].node == notes[id].node && ports[id].peer == notes[id].peer &&
		    ports[id].lid == notes[id].lid && ports[id].lmc == notes[id].lmc &&
		    ports[id].unrouted == notes[id].unrouted)
			continue;
		struct port_note note = port_note_of(&ports[id]);

		if (note.node != notes[id].node)
			return false;
		doubt_port(follower, notes[id]);
		doubt_port(follower, note);
		follower->doubts_parts |= note.unrouted != notes[id].unrouted;
		notes[id] = note;
	}
	return true;
}

static bool follow_top_and_lanes(struct follower *follower)
{
	struct switch_map *map = follower->map;
	const struct routes *routes = follower->routes;

	if (follower->doubts_top)
		map->top = fabric_top_lid(follower->fabric);
	for (port_id id = 0; map->lanes != routes->lanes && id < map->port_count; id++)
		if (lanes_split(map->lanes, id) != lanes_split(routes->lanes, id))
			doubt_node(follower, map->notes[id].node);
	lanes_assign(&map->lanes, routes->lanes);
	return map->top / LFT_BLOCK + 1 == map->size / LFT_BLOCK && routes->top >= map->top;
}

static bool follow_cables(struct follower *follower, GArray *recabled)
{
	struct switch_map *map = follower->map;

	for (uint32_t s = 0; s < map->switch_count; s++)
		if (follower->stale[s] && map_exits_of(map, follower->fabric, s))
			g_array_append_val(recabled, s);
	if (!recabled->len && !follower->doubts_parts)
		return true;
	g_autofree uint32_t *part = map_find_parts(map, follower->fabric);

	for (uint32_t s = 0; s < map->switch_count; s++)
		if (part[s] != map->switches[s].part)
			return false;
	return true;
}

static bool follow_lids(struct follower *follower, GArray *changed)
{
	struct switch_map *map = follower->map;
	g_autoptr(GArray) freed = g_array_new(false, false, sizeof(lid_t));

	for (uint32_t s = 0; s < map->switch_count; s++) {
		if (!follower->stale[s])
			continue;
		for (lid_t lid = map->switches[s].first_lid; lid != NOWHERE;
		     lid = map->next_lid[lid]) {
			map->unheld[lid] = 0xff;
			g_array_append_val(freed, lid);
		}
		map->switches[s].first_lid = NOWHERE;
	}
	for (uint32_t s = 0; s < map->switch_count; s++)
		if (follower->stale[s])
			map_lids_of(map, follower->fabric, s, changed);
	for (unsigned i = 0; i < freed->len; i++) {
		lid_t lid = g_array_index(freed, lid_t, i);

		if (map->unheld[lid])
			map->home[lid] = map->part[lid] = NOWHERE;
	}
	return !map->clash_count && changed->len <= map->size / LOOKUP_COST;
}

static void list_differences(const struct switch_map *map, uint32_t s, const struct lft *lft,
			     const uint8_t *passed_over, GArray *entries)
{
	const struct lft *old = map->switches[s].lft;
	unsigned end = map->size / LFT_BLOCK;

	for (unsigned block = 0; (block = lft_next_difference(old, lft, block, end)) < end;
	     block++) {
		for (uint64_t bits = lft_differences(old, lft, block); bits; bits &= bits - 1) {
			struct entry entry = { s, block * LFT_BLOCK + __builtin_ctzll(bits) };

			if (!passed_over[entry.lid])
				g_array_append_val(entries, entry);
		}
	}
}

static bool follow_tables(struct follower *follower, struct map_changes *changes)
{
	struct switch_map *map = follower->map;
	const struct routes *routes = follower->routes;
	g_autofree uint8_t *passed_over = g_memdup2(map->unheld, map->size);
	/* Each changed entry is looked up at every neighbour. */
	uint64_t most = (uint64_t)map->switch_count * map->size * map->switch_count /
			(map->exit_count + 1) / LOOKUP_COST;

	for (unsigned i = 0; i < changes->lids->len; i++)
		passed_over[g_array_index(changes->lids, lid_t, i)] = true;
	for (uint32_t s = 0; s < map->switch_count && changes->entries->len <= most; s++) {
		struct mapped_switch *at = &map->switches[s];
		bool known = at->node < routes->node_count;
		const struct lft *lft = (known ? routes->lft[at->node] : NULL) ?: map->blank;

		at->tree_uplink = known ? routes->tree_uplink[at->node] : NO_ROUTE;
		if (lft == at->lft)
			continue;
		list_differences(map, s, lft, passed_over, changes->entries);
		shared_release(at->lft);
		at->lft = shared_hold(lft);
		at->table = lft->port;
	}
	return changes->entries->len <= most;
}

bool switch_map_follow(struct switch_map *map, const struct fabric *fabric,
		       const struct routes *routes, struct map_changes *changes)
{
	g_autofree bool *stale = g_new0(bool, map->switch_count + 1);
	struct follower follower = { map, fabric, routes, .stale = stale };

	return !map->clash_count && follow_nodes(map, fabric) && follow_ports(&follower) &&
	       follow_top_and_lanes(&follower) && follow_cables(&follower, changes->recabled) &&
	       follow_lids(&follower, changes->lids) && follow_tables(&follower, changes);
}
