/*
 * Regular fabrics repeat themselves, and what repeats is read once. Twins are switches whose cables
 * lead to the same switches, as a pod's leaves do: where their blocks are equal, so are their
 * turns. And a run of LIDs that leave by one port and go on by one port makes a single turn.
 * On lanes there are no twins, since turns then depend on what the neighbours send.
 */
#include "ib/verify/turns.h"

#include <stdlib.h>

#include "ib/base/parallel.h"
#include "ib/base/vectors.h"

enum {
	PORTS = 256, /* whatever a table's byte holds */
	SKIP = 0xff,
	BATCH = 8,
	RUNS_WORTH_FINDING = 12, /* at most, in a block */
	TWINS_MAX = 64,
	ENTRIES_PER_THREAD = 1 << 19, /* fewer are read faster than a thread starts */
};

struct scratch {
	/* By port, and the byte that `next` gives. Plain stores are the fastest way to a set.
	 */
	uint8_t seen[PORTS][PORTS];
	/* By port: the far switch's table, or else `owed`. */
	const uint8_t *next[PORTS];
	uint8_t ports[LID_UNICAST_MAX + 2]; /* the table, with SKIP for what needs no look */
	uint8_t owed[LID_UNICAST_MAX + 2]; /* 1 for each LID of `owed_part` */
	uint32_t owed_part;
	uint8_t relayed[LID_UNICAST_MAX + 1]; /* 1 for each LID that a neighbour sends here */
	bool alike[(LID_UNICAST_MAX + 1) / LFT_BLOCK]; /* in all of the twins in hand */
};

struct job {
	struct turns *turns;
	const struct switch_map *map;
	uint32_t *switches; /* twins together */
	uint32_t *starts; /* of each set of twins, and then the end */
	struct scratch *scratch[PARALLEL_THREADS_MAX];
};

/* Port 0 stands for every entry that leads nowhere. */
static void filter_block(uint8_t *restrict ports, const uint8_t *restrict table,
			 const uint8_t *restrict unheld, uint8_t port_count)
{
	for (unsigned i = 0; i < LFT_BLOCK; i++)
		ports[i] = (table[i] <= port_count ? table[i] : 0) | unheld[i];
}

/*
 * Looks a batch up before it marks any: a processor that may not read ahead of a store whose
 * address it does not know yet would otherwise do one entry at a time.
 */
static inline __attribute__((always_inline)) void mark_block(struct scratch *scratch, size_t first)
{
	for (size_t lid = first; lid < first + LFT_BLOCK; lid += BATCH) {
		uint8_t *marks[BATCH];

#pragma GCC unroll BATCH
		for (size_t i = 0; i < BATCH; i++) {
			size_t port = scratch->ports[lid + i];

			marks[i] = &scratch->seen[port][scratch->next[port][lid + i]];
		}
#pragma GCC unroll BATCH
		for (size_t i = 0; i < BATCH; i++)
			*marks[i] = 1;
	}
}

/* Clears 64 bytes of 0 or 1, and returns them as bits. */
static uint64_t collect(uint8_t *bytes)
{
	static const uint8_t none[64];
	uint64_t bits = unequal_bytes(bytes, none);

	memset(bytes, 0, sizeof(none));
	return bits;
}

/* A bit for each entry of a block that differs from the one before it, and for the first. */
static inline uint64_t find_runs(const uint8_t *block)
{
	return unequal_bytes(block, block + 1) << 1 | 1;
}

/* False, with nothing marked, if the runs are too short to be worth it. */
static inline bool mark_runs(struct scratch *scratch, size_t first)
{
	uint64_t starts = find_runs(scratch->ports + first);

	if (__builtin_popcountll(starts) > RUNS_WORTH_FINDING)
		return false;
	while (starts) {
		uint64_t start = starts & -starts, rest = starts ^ start,
			 run = (rest & -rest) - start;
		size_t port = scratch->ports[first + __builtin_ctzll(start)];
		const uint8_t *next = scratch->next[port] + first;

		for (uint64_t turns = (find_runs(next) & run) | start; turns; turns &= turns - 1)
			scratch->seen[port][next[__builtin_ctzll(turns)]] = 1;
		starts = rest;
	}
	return true;
}

/* Adds what was marked to the switch's rows. Returns whether it makes the switch doubtful. */
static bool harvest(struct job *job, struct scratch *scratch, const struct mapped_switch *at)
{
	const struct switch_map *map = job->map;
	bool doubtful = false;

	for (unsigned p = 0; p <= at->port_count; p++) {
		uint32_t exit = at->first_exit + p, to = map->exits[exit].to;
		uint64_t *row = waits_row(&job->turns->waits, exit);
		uint8_t *seen = scratch->seen[p];

		if (to == NOWHERE)
			doubtful |= seen[1];
		else if (map->switches[to].part != at->part)
			doubtful = true;
		for (unsigned w = 0; w < map->words; w++)
			row[w] |= collect(seen + 64 * w);
	}
	return doubtful;
}

static void aim(struct scratch *scratch, const struct switch_map *map,
		const struct mapped_switch *at)
{
	if (scratch->owed_part != at->part)
		for (lid_t lid = 0; lid < map->size; lid++)
			scratch->owed[lid] = map->part[lid] == at->part;
	scratch->owed_part = at->part;
	scratch->next[SKIP] = scratch->owed;
	for (unsigned p = 0; p <= at->port_count; p++) {
		uint32_t to = map->exits[at->first_exit + p].to;

		scratch->next[p] = to == NOWHERE ? scratch->owed : map->switches[to].table;
	}
}

static void skip_first_hops(struct scratch *scratch, const struct switch_map *map,
			    const struct mapped_switch *at)
{
	const struct mapped_exit *exits = &map->exits[at->first_exit];
	uint8_t *restrict relayed = memset(scratch->relayed, 0, map->size);

	for (unsigned p = 1; p <= at->port_count; p++) {
		if (exits[p].to == NOWHERE)
			continue;
		const uint8_t *table = map->switches[exits[p].to].table, port = exits[p].far_port;

		for (lid_t lid = 0, size = map->size; lid < size; lid++)
			relayed[lid] |= table[lid] == port;
	}
	for (lid_t lid = 0; lid < map->size; lid++)
		if (!relayed[lid] && scratch->ports[lid] != SKIP &&
		    exits[scratch->ports[lid]].split)
			scratch->ports[lid] = SKIP;
}

/* Reads the blocks that are alike in all twins, or else the others. */
WIDE_VECTORS static bool read_blocks(struct job *job, struct scratch *scratch,
				     const struct mapped_switch *at, bool alike)
{
	const struct switch_map *map = job->map;

	for (lid_t lid = 0; lid < map->size; lid += LFT_BLOCK)
		if (scratch->alike[lid / LFT_BLOCK] == alike)
			filter_block(scratch->ports + lid, at->table + lid, map->unheld + lid,
				     at->port_count);
	for (lid_t lid = at->first_lid; !alike && lid != NOWHERE; lid = map->next_lid[lid])
		if (at->table[lid] == map->home_port[lid])
			scratch->ports[lid] = SKIP;
	if (map->lanes)
		skip_first_hops(scratch, map, at);
	for (lid_t lid = 0; lid < map->size; lid += LFT_BLOCK) {
		if (scratch->alike[lid / LFT_BLOCK] != alike)
			continue;
		if (!mark_runs(scratch, lid))
			mark_block(scratch, lid);
	}
	return harvest(job, scratch, at);
}

/* A block with a twin's own LIDs means something else to it than to the others. */
static void compare_twins(struct scratch *scratch, const struct switch_map *map,
			  const uint32_t *twins, uint32_t count)
{
	unsigned end = map->size / LFT_BLOCK;

	memset(scratch->alike, count > 1, end);
	for (uint32_t i = 0; count > 1 && i < count; i++) {
		const struct mapped_switch *at = &map->switches[twins[i]];
		const uint8_t *first = map->switches[twins[0]].table;

		for (lid_t lid = at->first_lid; lid != NOWHERE; lid = map->next_lid[lid])
			scratch->alike[lid / LFT_BLOCK] = false;
		for (unsigned block = 0;
		     (block = table_next_difference(first, at->table, block, end)) < end; block++)
			scratch->alike[block] = false;
	}
}

/* Gives a switch the rows of a twin, or empty ones if that is NULL. */
static void set_rows(struct job *job, const struct mapped_switch *at,
		     const struct mapped_switch *twin)
{
	size_t size = (at->port_count + 1UL) * job->map->words * sizeof(uint64_t);
	uint64_t *row = waits_row(&job->turns->waits, at->first_exit);

	if (twin)
		memcpy(row, waits_row(&job->turns->waits, twin->first_exit), size);
	else
		memset(row, 0, size);
}

static void read_twins(void *context, unsigned item, unsigned worker)
{
	struct job *job = context;
	const struct switch_map *map = job->map;
	const uint32_t *twins = job->switches + job->starts[item];
	const struct mapped_switch *first = &map->switches[twins[0]];
	uint32_t count = job->starts[item + 1] - job->starts[item];
	struct scratch *scratch = job->scratch[worker];

	if (!scratch) {
		scratch = job->scratch[worker] = g_new(struct scratch, 1);
		scratch->owed[map->size] = 0;
		memset(scratch->ports, 0, map->size + 1);
		scratch->owed_part = NOWHERE;
		memset(scratch->seen, 0, sizeof(scratch->seen));
	}
	aim(scratch, map, first);
	compare_twins(scratch, map, twins, count);
	set_rows(job, first, NULL);
	bool doubtful = count > 1 && read_blocks(job, scratch, first, true);

	for (uint32_t i = 1; i < count; i++)
		set_rows(job, &map->switches[twins[i]], first);
	for (uint32_t i = 0; i < count; i++)
		job->turns->doubtful[twins[i]] =
			read_blocks(job, scratch, &map->switches[twins[i]], false) || doubtful;
}

/* 0 for twins. Uplinks tend to be last, and neighbours in this order then read the same tables. */
static int by_cables(const void *left, const void *right, void *context)
{
	const struct switch_map *map = context;
	const struct mapped_switch *a = &map->switches[*(const uint32_t *)left],
				   *b = &map->switches[*(const uint32_t *)right];

	if (a->part != b->part)
		return a->part < b->part ? -1 : 1;
	for (unsigned p = a->port_count; a->port_count == b->port_count && p; p--) {
		uint32_t x = map->exits[a->first_exit + p].to, y = map->exits[b->first_exit + p].to;

		if (x != y)
			return x < y ? -1 : 1;
	}
	return a->port_count - b->port_count;
}

void turns_read(struct turns *turns, const struct switch_map *map, const uint32_t *switches,
		uint32_t count, unsigned threads)
{
	if (!count)
		return;
	g_autofree uint32_t *sorted = g_memdup2(switches, count * sizeof(*switches));
	g_autofree uint32_t *starts = g_new(uint32_t, count + 1);
	struct job job = { .turns = turns, .map = map, .switches = sorted, .starts = starts };
	unsigned items = 0;

	qsort_r(sorted, count, sizeof(*sorted), by_cables, (void *)map);
	for (uint32_t i = 0; i < count; i++)
		if (!i || map->lanes || i - starts[items - 1] == TWINS_MAX ||
		    by_cables(&sorted[i - 1], &sorted[i], (void *)map))
			starts[items++] = i;
	starts[items] = count;
	threads = MIN(threads, 1 + (uint64_t)count * map->size / ENTRIES_PER_THREAD);
	parallel_for(threads, items, read_twins, &job);
	for (unsigned worker = 0; worker < threads; worker++)
		g_free(job.scratch[worker]);
}

struct turns *turns_new(const struct switch_map *map, unsigned threads)
{
	struct turns *turns = g_new0(struct turns, 1);
	g_autofree uint32_t *all = g_new(uint32_t, map->switch_count + 1);

	turns->waits = waits_new(map, 1);
	turns->doubtful = g_new0(bool, map->switch_count + 1);
	for (uint32_t s = 0; s < map->switch_count; s++)
		all[s] = s;
	turns_read(turns, map, all, map->switch_count, threads);
	return turns;
}

void turns_free(struct turns *turns)
{
	if (!turns)
		return;
	waits_destroy(&turns->waits);
	g_free(turns->doubtful);
	g_free(turns);
}
