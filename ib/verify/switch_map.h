/*
 * switch_map: the verifier's own compact view of a fabric and its routes. Private to ib/verify.
 *
 * Switches are numbered densely, and so are their ports, which are called exits. A map keeps no
 * pointer to the fabric, so that the next one can be compared with it.
 */
#pragma once

#include "ib/verify/verify.h"

#define NOWHERE UINT32_MAX

struct mapped_switch {
	node_id node;
	uint32_t first_exit; /* port 0 */
	uint32_t part; /* the lowest switch of its connected part */
	uint32_t first_lid; /* of those that it delivers, in a list through `next_lid` */
	uint8_t port_count;
	bool has_hosts, has_workers; /* aggregation nodes are hosts, but no workers */
	const uint8_t *table;
};

struct mapped_exit {
	uint32_t from, to; /* switches; `to` is NOWHERE unless the cable leads to one */
	uint8_t port, far_port;
};

struct switch_map {
	uint32_t switch_count, exit_count;
	struct mapped_switch *switches;
	struct mapped_exit *exits;
	uint32_t *switch_of; /* by node */
	unsigned words; /* of 64 bits, in a set of one switch's ports */

	lid_t size; /* of each table and each array by LID: a multiple of LFT_BLOCK */
	uint8_t *unheld; /* 0xff for a LID that no switch delivers, or else 0 */
	uint8_t *lane, *home_port;
	uint32_t *home, *part, *next_lid;
	unsigned lane_count;
	bool lane_missing; /* some LID's is beyond the routes' count; it is mapped on lane 0 */

	uint32_t clash_count;
	port_id clash[2];
	struct routes *routes; /* holds the tables */
	uint8_t *blank; /* stands for a table that is missing */
};

struct switch_map *switch_map_new(const struct fabric *fabric, const struct routes *routes);
void switch_map_free(struct switch_map *map);

static inline unsigned map_exit_port(const struct switch_map *map, uint32_t exit)
{
	return map->exits[exit].port;
}

/* The port that holds a LID. */
static inline port_id map_holder(const struct switch_map *map, const struct fabric *fabric,
				 lid_t lid)
{
	port_id home = port_id_of(fabric, map->switches[map->home[lid]].node, map->home_port[lid]);

	return map->home_port[lid] ? fabric->ports[home].peer : home;
}
