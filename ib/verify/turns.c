#include "ib/verify/turns.h"

#include "ib/base/parallel.h"

enum {
	PORTS = 256, /* whatever a table's byte holds */
	SKIP = 0xff,
	BATCH = 8,
	ENTRIES_PER_THREAD = 1 << 19, /* fewer are read faster than a thread starts */
};

struct scratch {
	/* By lane, port, and the byte that `next` gives. Plain stores are the fastest way to a set.
	 */
	uint8_t seen[LANES_MAX][PORTS][PORTS];
	/* By port: the far switch's table, or else `owed`. */
	const uint8_t *next[PORTS];
	uint8_t ports[LID_UNICAST_MAX + 1]; /* the table, with SKIP for what needs no look */
	uint8_t owed[LID_UNICAST_MAX + 1]; /* 1 for each LID of `owed_part` */
	uint32_t owed_part;
};

struct job {
	struct turns *turns;
	const struct switch_map *map;
	const uint32_t *switches; /* NULL for all */
	uint32_t count;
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
static inline __attribute__((always_inline)) void mark_block(struct scratch *scratch, size_t first,
							     const uint8_t *lane)
{
	for (size_t lid = first; lid < first + LFT_BLOCK; lid += BATCH) {
		uint8_t *marks[BATCH];

#pragma GCC unroll BATCH
		for (size_t i = 0; i < BATCH; i++) {
			size_t port = scratch->ports[lid + i];

			marks[i] = &scratch->seen[lane ? lane[lid + i] : 0][port]
						 [scratch->next[port][lid + i]];
		}
#pragma GCC unroll BATCH
		for (size_t i = 0; i < BATCH; i++)
			*marks[i] = 1;
	}
}

/* Clears 64 bytes of 0 or 1, and returns them as bits. */
static uint64_t collect(uint8_t *bytes)
{
	uint64_t bits = 0, eight;

	for (unsigned at = 0; at < 64; at += sizeof(eight)) {
		memcpy(&eight, bytes + at, sizeof(eight));
		memset(bytes + at, 0, sizeof(eight));
		bits |= (GUINT64_FROM_LE(eight) * UINT64_C(0x0102040810204080) >> 56) << at;
	}
	return bits;
}

/* Returns whether the switch is doubtful. */
static bool harvest(struct job *job, struct scratch *scratch, const struct mapped_switch *at)
{
	const struct switch_map *map = job->map;
	bool doubtful = false;

	for (unsigned lane = 0; lane < map->lane_count; lane++)
		for (unsigned p = 0; p <= at->port_count; p++) {
			uint32_t exit = at->first_exit + p, to = map->exits[exit].to;
			uint64_t *row = waits_row(&job->turns->lanes[lane], exit);
			uint8_t *seen = scratch->seen[lane][p];

			if (to == NOWHERE)
				doubtful |= seen[1];
			else if (map->switches[to].part != at->part)
				doubtful = true;
			for (unsigned w = 0; w < map->words; w++)
				row[w] = collect(seen + 64 * w);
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

static void read_switch(struct job *job, struct scratch *scratch, uint32_t s)
{
	const struct switch_map *map = job->map;
	const struct mapped_switch *at = &map->switches[s];

	aim(scratch, map, at);
	for (lid_t lid = 0; lid < map->size; lid += LFT_BLOCK)
		filter_block(scratch->ports + lid, at->table + lid, map->unheld + lid,
			     at->port_count);
	for (lid_t lid = at->first_lid; lid != NOWHERE; lid = map->next_lid[lid])
		if (at->table[lid] == map->home_port[lid])
			scratch->ports[lid] = SKIP;
	for (lid_t lid = 0; lid < map->size; lid += LFT_BLOCK) {
		if (map->lane_count == 1)
			mark_block(scratch, lid, NULL);
		else
			mark_block(scratch, lid, map->lane);
	}
	job->turns->doubtful[s] = harvest(job, scratch, at);
}

static void read_item(void *context, unsigned item, unsigned worker)
{
	struct job *job = context;
	uint32_t end = MIN((item + 1) * SWITCHES_PER_ITEM, job->count);

	if (!job->scratch[worker]) {
		job->scratch[worker] = g_new(struct scratch, 1);
		job->scratch[worker]->owed_part = NOWHERE;
		memset(job->scratch[worker]->seen, 0, job->map->lane_count * PORTS * PORTS);
	}
	for (uint32_t i = item * SWITCHES_PER_ITEM; i < end; i++)
		read_switch(job, job->scratch[worker], job->switches ? job->switches[i] : i);
}

unsigned turns_threads(const struct switch_map *map, uint32_t tables, unsigned threads)
{
	return MIN(threads, 1 + (uint64_t)tables * map->size / ENTRIES_PER_THREAD);
}

void turns_read(struct turns *turns, const struct switch_map *map, const uint32_t *switches,
		uint32_t count, unsigned threads)
{
	struct job job = { .turns = turns, .map = map, .switches = switches, .count = count };

	threads = turns_threads(map, count, threads);
	parallel_for(threads, (count + SWITCHES_PER_ITEM - 1) / SWITCHES_PER_ITEM, read_item, &job);
	for (unsigned worker = 0; worker < threads; worker++)
		g_free(job.scratch[worker]);
}

struct turns *turns_new(const struct switch_map *map, unsigned threads)
{
	struct turns *turns = g_new0(struct turns, 1);

	for (unsigned lane = 0; lane < map->lane_count; lane++)
		turns->lanes[lane] = waits_new(map, 1);
	turns->doubtful = g_new0(bool, map->switch_count + 1);
	turns_read(turns, map, NULL, map->switch_count, threads);
	return turns;
}

void turns_free(struct turns *turns)
{
	if (!turns)
		return;
	for (unsigned lane = 0; lane < LANES_MAX; lane++)
		g_free(turns->lanes[lane].rows);
	g_free(turns->doubtful);
	g_free(turns);
}
