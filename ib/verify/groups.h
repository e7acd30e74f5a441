/*
 * groups: what port groups add to the proof. Private to ib/verify.
 *
 * A switch may choose any port of an entry's group for any packet, whatever other switches choose.
 * So each of an entry's exits makes a turn with each exit of the next, and the argument of turns.h
 * holds for all combinations at once.
 */
#pragma once

#include "ib/port_groups.h"
#include "ib/verify/losses.h"
#include "ib/verify/waits.h"

/* Adds their turns. Returns whether some group may hold a port that leads nowhere. */
bool groups_read(struct waits *waits, const struct switch_map *map, unsigned threads);
/* Whether a LID's packets may make this turn, on a buffer that a switch may wait for. */
bool groups_make_turn(const struct switch_map *map, lid_t lid, uint32_t in, uint32_t out);
/* After the static ports are traced: the switches whose packets only arrive by some choices. */
void groups_trace(const struct switch_map *map, lid_t lid, bool hosts_only, uint8_t *fates,
		  struct lid_losses *losses);

/* The ports of an entry's group. */
static inline struct port_set map_group(const struct switch_map *map, uint32_t s, lid_t lid)
{
	node_id node = map->switches[s].node;

	return routes_group(map->routes, node, routes_group_of(map->routes, node, lid));
}
