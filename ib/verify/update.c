/* Brings the turns up to date, entry by entry, at a cost that follows what has changed. */
#include "ib/verify/turns.h"

/* What turns_read() finds out about one entry. */
static void read_entry(struct turns *turns, const struct switch_map *map, uint32_t s, lid_t lid)
{
	const struct mapped_switch *at = &map->switches[s];
	unsigned port = at->table[lid];

	if (map->home[lid] == s && port == map->home_port[lid])
		return;
	uint32_t to = port <= at->port_count ? map->exits[at->first_exit + port].to : NOWHERE;

	if (to == NOWHERE) {
		turns->doubtful[s] |= map->part[lid] == at->part;
		return;
	}
	struct waits *waits = &turns->waits;
	unsigned next = map->switches[to].table[lid];

	if (next <= map->switches[to].port_count && map_binds(map, at->first_exit + port, lid) &&
	    waits_add(waits, at->first_exit + port, 0, next))
		waits_doubt(waits, at->first_exit + port);
}

/* An entry makes turns with the next one, and with those that lead to it. On lanes, it
 * may also make the next one's turn count. */
static void read_change(struct turns *turns, const struct switch_map *map, struct entry entry)
{
	const struct mapped_switch *at = &map->switches[entry.at];

	read_entry(turns, map, entry.at, entry.lid);
	for (unsigned p = 1; p <= at->port_count; p++) {
		const struct mapped_exit *exit = &map->exits[at->first_exit + p];

		if (exit->to != NOWHERE &&
		    (map->switches[exit->to].table[entry.lid] == exit->far_port ||
		     (map->lanes && at->table[entry.lid] == p)))
			read_entry(turns, map, exit->to, entry.lid);
	}
}

static void read_again(struct turns *turns, const struct switch_map *map, const GArray *switches,
		       unsigned threads)
{
	turns_read(turns, map, (const uint32_t *)switches->data, switches->len, threads);
	for (unsigned i = 0; i < switches->len; i++) {
		const struct mapped_switch *at =
			&map->switches[g_array_index(switches, uint32_t, i)];

		for (unsigned p = 1; p <= at->port_count; p++)
			waits_doubt(&turns->waits, at->first_exit + p);
	}
}

void turns_update(struct turns *turns, const struct switch_map *map,
		  const struct map_changes *changes, bool settle, unsigned threads)
{
	g_autoptr(GArray) doubtful = g_array_new(false, false, sizeof(uint32_t));

	for (uint32_t s = 0; changes->lids->len && s < map->switch_count; s++)
		for (unsigned i = 0; i < changes->lids->len; i++)
			read_entry(turns, map, s, g_array_index(changes->lids, lid_t, i));
	for (unsigned i = 0; i < changes->entries->len; i++)
		read_change(turns, map, g_array_index(changes->entries, struct entry, i));
	read_again(turns, map, changes->recabled, threads);
	for (uint32_t s = 0; settle && s < map->switch_count; s++)
		if (turns->doubtful[s])
			g_array_append_val(doubtful, s);
	read_again(turns, map, doubtful, threads);
}
