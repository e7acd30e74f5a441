#include "ib/verify/turns.h"

#include "ib/base/parallel.h"

enum {
	PORTS = 256, /* whatever a table's byte holds */
	SKIP = 0xff,
	BATCH = 8,
	BLOCK_WORDS = (LID_UNICAST_MAX + 1) / LFT_BLOCK / 64,
	SWITCHES_PER_ITEM = 16,
	ENTRIES_PER_THREAD = 1 << 19, /* fewer are read faster than a thread starts */
};

struct blocks {
	uint64_t bits[BLOCK_WORDS];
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
	const struct chart *chart, *old;
	struct blocks every, relabelled;
	struct blocks *changed; /* by switch; NULL to read everything */
	bool settle;
	struct scratch *scratch[PARALLEL_THREADS_MAX];
};

static bool has_block(const struct blocks *blocks, unsigned block)
{
	return blocks->bits[block / 64] >> block % 64 & 1;
}

static void add_block(struct blocks *blocks, unsigned block)
{
	blocks->bits[block / 64] |= UINT64_C(1) << block % 64;
}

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
static bool harvest(struct job *job, struct scratch *scratch, const struct chart_switch *at,
		    bool afresh)
{
	const struct chart *chart = job->chart;
	bool doubtful = false;

	for (unsigned lane = 0; lane < chart->lane_count; lane++)
		for (unsigned p = 0; p <= at->port_count; p++) {
			uint32_t exit = at->first_exit + p, to = chart->exits[exit].to;
			uint64_t *row = waits_row(&job->turns->lanes[lane], exit);
			uint8_t *seen = scratch->seen[lane][p];

			if (to == NOWHERE)
				doubtful |= seen[1];
			else if (chart->switches[to].part != at->part)
				doubtful = true;
			for (unsigned w = 0; w < chart->words; w++)
				row[w] = (afresh ? 0 : row[w]) | collect(seen + 64 * w);
		}
	return doubtful;
}

static void aim(struct scratch *scratch, const struct chart *chart, const struct chart_switch *at)
{
	if (scratch->owed_part != at->part)
		for (lid_t lid = 0; lid < chart->size; lid++)
			scratch->owed[lid] = chart->part[lid] == at->part;
	scratch->owed_part = at->part;
	scratch->next[SKIP] = scratch->owed;
	for (unsigned p = 0; p <= at->port_count; p++) {
		uint32_t to = chart->exits[at->first_exit + p].to;

		scratch->next[p] = to == NOWHERE ? scratch->owed : chart->switches[to].table;
	}
}

static void read_switch(struct job *job, struct scratch *scratch, uint32_t s,
			const struct blocks *blocks)
{
	const struct chart *chart = job->chart;
	const struct chart_switch *at = &chart->switches[s];
	bool afresh = memcmp(blocks, &job->every, sizeof(*blocks)) == 0;

	aim(scratch, chart, at);
	for (lid_t lid = 0; lid < chart->size; lid += LFT_BLOCK)
		if (has_block(blocks, lid / LFT_BLOCK))
			filter_block(scratch->ports + lid, at->table + lid, chart->unheld + lid,
				     at->port_count);
	for (lid_t lid = at->first_lid; lid != NOWHERE; lid = chart->next_lid[lid])
		if (at->table[lid] == chart->home_port[lid])
			scratch->ports[lid] = SKIP;
	for (lid_t lid = 0; lid < chart->size; lid += LFT_BLOCK) {
		if (!has_block(blocks, lid / LFT_BLOCK))
			continue;
		if (chart->lane_count == 1)
			mark_block(scratch, lid, NULL);
		else
			mark_block(scratch, lid, chart->lane);
	}
	bool doubtful = harvest(job, scratch, at, afresh);

	job->turns->doubtful[s] = doubtful || (!afresh && job->turns->doubtful[s]);
}

/* A switch's turns depend on its own table, and on its neighbours'. False if none has changed. */
static bool blocks_to_read(const struct job *job, uint32_t s, struct blocks *blocks)
{
	const struct chart_switch *at = &job->chart->switches[s];
	uint64_t any = 0;

	*blocks = job->every;
	if (!job->changed || (job->settle && job->turns->doubtful[s]))
		return true;
	*blocks = job->changed[s];
	for (unsigned p = 1; p <= at->port_count; p++) {
		uint32_t to = job->chart->exits[at->first_exit + p].to;

		for (unsigned w = 0; to != NOWHERE && w < BLOCK_WORDS; w++)
			blocks->bits[w] |= job->changed[to].bits[w];
	}
	for (unsigned w = 0; w < BLOCK_WORDS; w++)
		any |= blocks->bits[w];
	return any;
}

static void read_item(void *context, unsigned item, unsigned worker)
{
	struct job *job = context;
	uint32_t end = MIN((item + 1) * SWITCHES_PER_ITEM, job->chart->switch_count);
	struct blocks blocks;

	if (!job->scratch[worker]) {
		job->scratch[worker] = g_new(struct scratch, 1);
		job->scratch[worker]->owed_part = NOWHERE;
		memset(job->scratch[worker]->seen, 0, job->chart->lane_count * PORTS * PORTS);
	}
	for (uint32_t s = item * SWITCHES_PER_ITEM; s < end; s++)
		if (blocks_to_read(job, s, &blocks))
			read_switch(job, job->scratch[worker], s, &blocks);
}

static bool is_recabled(const struct chart *old, const struct chart *chart, uint32_t s)
{
	const struct chart_switch *at = &chart->switches[s];

	for (uint32_t exit = at->first_exit; exit <= at->first_exit + at->port_count; exit++)
		if (chart->exits[exit].to != old->exits[exit].to)
			return true;
	return at->part != old->switches[s].part;
}

static void compare_item(void *context, unsigned item, unsigned worker G_GNUC_UNUSED)
{
	struct job *job = context;
	uint32_t end = MIN((item + 1) * SWITCHES_PER_ITEM, job->chart->switch_count);

	for (uint32_t s = item * SWITCHES_PER_ITEM; s < end; s++) {
		const uint8_t *was = job->old->switches[s].table,
			      *is = job->chart->switches[s].table;

		job->changed[s] =
			is_recabled(job->old, job->chart, s) ? job->every : job->relabelled;
		for (lid_t lid = 0; was != is && lid < job->chart->size; lid += LFT_BLOCK)
			if (memcmp(was + lid, is + lid, LFT_BLOCK) != 0)
				add_block(&job->changed[s], lid / LFT_BLOCK);
	}
}

static void run(struct job *job, unsigned threads)
{
	const struct chart *chart = job->chart;
	unsigned items = (chart->switch_count + SWITCHES_PER_ITEM - 1) / SWITCHES_PER_ITEM;

	threads =
		MIN(threads, 1 + (uint64_t)chart->switch_count * chart->size / ENTRIES_PER_THREAD);
	for (lid_t lid = 0; lid < chart->size; lid += LFT_BLOCK)
		add_block(&job->every, lid / LFT_BLOCK);
	if (job->changed)
		parallel_for(threads, items, compare_item, job);
	parallel_for(threads, items, read_item, job);
	for (unsigned worker = 0; worker < threads; worker++)
		g_free(job->scratch[worker]);
}

struct turns *turns_new(const struct chart *chart, unsigned threads)
{
	struct turns *turns = g_new0(struct turns, 1);

	for (unsigned lane = 0; lane < chart->lane_count; lane++)
		turns->lanes[lane] = waits_new(chart, 1);
	turns->doubtful = g_new0(bool, chart->switch_count + 1);
	run(&(struct job){ .turns = turns, .chart = chart }, threads);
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

static bool are_alike(const struct chart *old, const struct chart *chart)
{
	if (old->switch_count != chart->switch_count || old->size != chart->size ||
	    old->lane_count != chart->lane_count)
		return false;
	for (uint32_t s = 0; s < chart->switch_count; s++)
		if (old->switches[s].port_count != chart->switches[s].port_count)
			return false;
	return true;
}

bool turns_update(struct turns *turns, const struct chart *old, const struct chart *chart,
		  bool settle, unsigned threads)
{
	if (!are_alike(old, chart))
		return false;
	g_autofree struct blocks *changed = g_new(struct blocks, chart->switch_count + 1);
	struct job job = {
		.turns = turns, .chart = chart, .old = old, .changed = changed, .settle = settle
	};

	for (lid_t lid = 0; lid < chart->size; lid++)
		if (old->home[lid] != chart->home[lid] || old->part[lid] != chart->part[lid] ||
		    old->home_port[lid] != chart->home_port[lid] ||
		    old->lane[lid] != chart->lane[lid])
			add_block(&job.relabelled, lid / LFT_BLOCK);
	run(&job, threads);
	return true;
}
