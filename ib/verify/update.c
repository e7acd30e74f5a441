/* Brings the turns up to date, entry by entry, at a cost that follows what has changed. */
#include "ib/base/parallel.h"
#include "ib/verify/turns.h"

/* An entry looked up by itself costs about as much as this many read in a row. */
enum { LOOKUP_COST = 4 };

struct change {
	uint32_t at;
	lid_t lid;
};

struct comparison {
	const struct switch_map *old, *map;
	uint64_t changes_max; /* beyond these, reading everything is quicker */
	atomic_uint_fast64_t change_count;
	GArray *changes[PARALLEL_THREADS_MAX];
};

/* What turns_read() finds out about one entry. */
static void read_entry(struct turns *turns, const struct switch_map *map, uint32_t s, lid_t lid)
{
	const struct mapped_switch *at = &map->switches[s];
	unsigned port = at->table[lid];

	if (map->unheld[lid] || (map->home[lid] == s && port == map->home_port[lid]))
		return;
	uint32_t to = port <= at->port_count ? map->exits[at->first_exit + port].to : NOWHERE;

	if (to == NOWHERE)
		turns->doubtful[s] |= map->part[lid] == at->part;
	else if (map->switches[to].table[lid] <= map->switches[to].port_count)
		waits_add(&turns->lanes[map->lane[lid]], at->first_exit + port, 0,
			  map->switches[to].table[lid]);
}

/* An entry makes turns with the next one, and with those that lead to it. */
static void read_change(struct turns *turns, const struct switch_map *map, struct change change)
{
	const struct mapped_switch *at = &map->switches[change.at];

	read_entry(turns, map, change.at, change.lid);
	for (unsigned p = 1; p <= at->port_count; p++) {
		const struct mapped_exit *exit = &map->exits[at->first_exit + p];

		if (exit->to != NOWHERE &&
		    map->switches[exit->to].table[change.lid] == exit->far_port)
			read_entry(turns, map, exit->to, change.lid);
	}
}

static void compare_table(const struct comparison *job, uint32_t s, GArray *changes)
{
	const uint8_t *was = job->old->switches[s].table, *is = job->map->switches[s].table;
	unsigned end = job->map->size / LFT_BLOCK;

	for (unsigned block = 0; (block = table_next_difference(was, is, block, end)) < end;
	     block++)
		for (struct change change = { s, block * LFT_BLOCK };
		     change.lid < (block + 1) * LFT_BLOCK; change.lid++)
			if (was[change.lid] != is[change.lid])
				g_array_append_val(changes, change);
}

static void compare_item(void *context, unsigned item, unsigned worker)
{
	struct comparison *job = context;
	uint32_t end = MIN((item + 1) * SWITCHES_PER_ITEM, job->map->switch_count);
	GArray *changes = job->changes[worker];
	unsigned before = changes->len;

	if (job->change_count > job->changes_max)
		return;
	for (uint32_t s = item * SWITCHES_PER_ITEM; s < end; s++)
		compare_table(job, s, changes);
	job->change_count += changes->len - before;
}

/* False if they are too many. */
static bool read_changed_entries(struct turns *turns, const struct switch_map *old,
				 const struct switch_map *map, unsigned threads)
{
	uint64_t entries = (uint64_t)map->switch_count * map->size;
	struct comparison job = {
		.old = old,
		.map = map,
		.changes_max = entries * map->switch_count / (map->exit_count + 1) / LOOKUP_COST,
	};

	threads = turns_threads(map, map->switch_count, threads);
	for (unsigned worker = 0; worker < threads; worker++)
		job.changes[worker] = g_array_new(false, false, sizeof(struct change));
	parallel_for(threads, (map->switch_count + SWITCHES_PER_ITEM - 1) / SWITCHES_PER_ITEM,
		     compare_item, &job);
	bool few = job.change_count <= job.changes_max;

	for (unsigned worker = 0; worker < threads; worker++) {
		for (unsigned i = 0; few && i < job.changes[worker]->len; i++)
			read_change(turns, map,
				    g_array_index(job.changes[worker], struct change, i));
		g_array_unref(job.changes[worker]);
	}
	return few;
}

/* LIDs whose holder, part or lane has changed. False if they are too many. */
static bool read_relabelled_lids(struct turns *turns, const struct switch_map *old,
				 const struct switch_map *map)
{
	g_autoptr(GArray) lids = g_array_new(false, false, sizeof(lid_t));

	for (lid_t lid = 0; lid < map->size; lid++)
		if (old->home[lid] != map->home[lid] || old->part[lid] != map->part[lid] ||
		    old->home_port[lid] != map->home_port[lid] || old->lane[lid] != map->lane[lid])
			g_array_append_val(lids, lid);
	if (lids->len > map->size / LOOKUP_COST)
		return false;
	for (uint32_t s = 0; s < map->switch_count; s++)
		for (unsigned i = 0; i < lids->len; i++)
			read_entry(turns, map, s, g_array_index(lids, lid_t, i));
	return true;
}

/* A cable that now leads into another part makes a switch doubtful, whatever its entries. */
static bool is_recabled(const struct switch_map *old, const struct switch_map *map, uint32_t s)
{
	const struct mapped_switch *at = &map->switches[s];

	for (uint32_t exit = at->first_exit; exit <= at->first_exit + at->port_count; exit++) {
		uint32_t to = map->exits[exit].to;

		if (to != old->exits[exit].to ||
		    (to != NOWHERE && map->switches[to].part != old->switches[to].part))
			return true;
	}
	return at->part != old->switches[s].part;
}

static bool are_alike(const struct switch_map *old, const struct switch_map *map)
{
	if (old->switch_count != map->switch_count || old->size != map->size ||
	    old->lane_count != map->lane_count)
		return false;
	for (uint32_t s = 0; s < map->switch_count; s++)
		if (old->switches[s].port_count != map->switches[s].port_count)
			return false;
	return true;
}

bool turns_update(struct turns *turns, const struct switch_map *old, const struct switch_map *map,
		  bool settle, unsigned threads)
{
	if (!are_alike(old, map) || !read_relabelled_lids(turns, old, map) ||
	    !read_changed_entries(turns, old, map, threads))
		return false;
	g_autofree uint32_t *switches = g_new(uint32_t, map->switch_count + 1);
	uint32_t count = 0;

	for (uint32_t s = 0; s < map->switch_count; s++)
		if ((settle && turns->doubtful[s]) || is_recabled(old, map, s))
			switches[count++] = s;
	turns_read(turns, map, switches, count, threads);
	return true;
}
