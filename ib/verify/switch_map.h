/*
 * switch_map: the verifier's own compact view of a fabric and its routes. Private to ib/verify.
 *
 * Switches are numbered densely, and so are their ports, which are called exits. A map keeps no
 * pointer to the fabric, only a note of each port, by which it can follow later changes.
 */
#pragma once

#include <glib.h>

#include "ib/verify/verify.h"

#define NOWHERE UINT32_MAX

struct mapped_switch {
	node_id node;
	uint32_t first_exit; /* port 0 */
	uint32_t part; /* the lowest switch of its connected part */
	uint32_t first_lid; /* of those that it delivers, in a list through `next_lid` */
	uint8_t port_count;
	uint8_t tree_uplink;
	bool has_hosts; /* aggregation nodes included */
	const struct lft *lft; /* held; a blank one where the routes have none */
	const uint8_t *table; /* its entries */
};

struct mapped_exit {
	uint32_t from, to; /* switches; `to` is NOWHERE unless the cable leads to one */
	uint8_t port, far_port;
	bool split; /* it leads to a switch, on two lanes */
};

/* All that a map depends on. */
struct port_note {
	node_id node;
	port_id peer;
	uint16_t lid;
	uint8_t lmc;
	bool unrouted;
};

struct switch_map {
	uint32_t node_count, port_count;
	struct port_note *notes;
	uint32_t switch_count, exit_count;
	struct mapped_switch *switches;
	struct mapped_exit *exits;
	uint32_t *switch_of; /* by node */
	unsigned words; /* of 64 bits, in a set of one switch's ports */

	lid_t top, size; /* of each table and each array by LID: a multiple of LFT_BLOCK */
	uint8_t *unheld; /* 0xff for a LID that no switch delivers, or else 0 */
	uint8_t *home_port;
	uint32_t *home, *part, *next_lid;
	const struct lanes *lanes; /* held */
	const struct routes *routes; /* for their groups; good only during a check */

	uint32_t clash_count;
	port_id clash[2];
	struct lft *blank;
};

struct switch_map *switch_map_new(const struct fabric *fabric, const struct routes *routes);
void switch_map_free(struct switch_map *map);

struct entry {
	uint32_t at;
	lid_t lid;
};

struct map_changes {
	GArray *recabled; /* switches */
	GArray *lids; /* that have a new holder */
	GArray *entries; /* that differ, for the other LIDs that are held */
};

/*
 * Brings a map up to date, and lists what has changed. False if that is too much, or touches its
 * switches, its parts or its size: then the map is only fit to be freed.
 */
bool switch_map_follow(struct switch_map *map, const struct fabric *fabric,
		       const struct routes *routes, struct map_changes *changes);

/* The steps that both take. The first returns whether a cable leads elsewhere now, or has other
 * lanes. */
bool map_exits_of(struct switch_map *map, const struct fabric *fabric, uint32_t s);
/* By switch. Free with g_free(). */
uint32_t *map_find_parts(const struct switch_map *map, const struct fabric *fabric);
/* Adds to `changed`, unless that is NULL, the LIDs that had another holder. */
void map_lids_of(struct switch_map *map, const struct fabric *fabric, uint32_t s, GArray *changed);

static inline struct port_note port_note_of(const struct port *port)
{
	return (struct port_note){ port->node, port->peer, port->lid, port->lmc, port->unrouted };
}

static inline unsigned map_exit_port(const struct switch_map *map, uint32_t exit)
{
	return map->exits[exit].port;
}

/* Whether a neighbour sends a LID to this switch. If none does, its packets all start here. */
static inline bool map_relays(const struct switch_map *map, uint32_t s, lid_t lid)
{
	const struct mapped_switch *at = &map->switches[s];

	for (unsigned p = 1; p <= at->port_count; p++) {
		const struct mapped_exit *exit = &map->exits[at->first_exit + p];

		if (exit->to != NOWHERE && map->switches[exit->to].table[lid] == exit->far_port)
			return true;
	}
	return false;
}

/* Whether a switch may wait for the packets for a LID that have left by this exit. */
static inline bool map_binds(const struct switch_map *map, uint32_t exit, lid_t lid)
{
	return !map->exits[exit].split || map_relays(map, map->exits[exit].from, lid);
}

/* The port that holds a LID. */
static inline port_id map_holder(const struct switch_map *map, const struct fabric *fabric,
				 lid_t lid)
{
	port_id home = port_id_of(fabric, map->switches[map->home[lid]].node, map->home_port[lid]);

	return map->home_port[lid] ? fabric->ports[home].peer : home;
}
