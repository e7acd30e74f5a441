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
	const struct chart *old, *chart;
	uint64_t changes_max; /* beyond these, reading everything is quicker */
	atomic_uint_fast64_t change_count;
	GArray *changes[PARALLEL_THREADS_MAX];
};

/* What turns_read() finds out about one entry. */
static void read_entry(struct turns *turns, const struct chart *chart, uint32_t s, lid_t lid)
{
	const struct chart_switch *at = &chart->switches[s];
	unsigned port = at->table[lid];

	if (chart->unheld[lid] || (chart->home[lid] == s && port == chart->home_port[lid]))
		return;
	uint32_t to = port <= at->port_count ? chart->exits[at->first_exit + port].to : NOWHERE;

	if (to == NOWHERE)
		turns->doubtful[s] |= chart->part[lid] == at->part;
	else if (chart->switches[to].table[lid] <= chart->switches[to].port_count)
		waits_add(&turns->lanes[chart->lane[lid]], at->first_exit + port, 0,
			  chart->switches[to].table[lid]);
}

/* An entry makes turns with the next one, and with those that lead to it. */
static void read_change(struct turns *turns, const struct chart *chart, struct change change)
{
	const struct chart_switch *at = &chart->switches[change.at];

	read_entry(turns, chart, change.at, change.lid);
	for (unsigned p = 1; p <= at->port_count; p++) {
		const struct chart_exit *exit = &chart->exits[at->first_exit + p];

		if (exit->to != NOWHERE &&
		    chart->switches[exit->to].table[change.lid] == exit->far_port)
			read_entry(turns, chart, exit->to, change.lid);
	}
}

static void compare_table(const struct comparison *job, uint32_t s, GArray *changes)
{
	const uint8_t *was = job->old->switches[s].table, *is = job->chart->switches[s].table;
	unsigned end = job->chart->size / LFT_BLOCK;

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
	uint32_t end = MIN((item + 1) * SWITCHES_PER_ITEM, job->chart->switch_count);
	GArray *changes = job->changes[worker];
	unsigned before = changes->len;

	if (job->change_count > job->changes_max)
		return;
	for (uint32_t s = item * SWITCHES_PER_ITEM; s < end; s++)
		compare_table(job, s, changes);
	job->change_count += changes->len - before;
}

/* False if they are too many. */
static bool read_changed_entries(struct turns *turns, const struct chart *old,
				 const struct chart *chart, unsigned threads)
{
	uint64_t entries = (uint64_t)chart->switch_count * chart->size;
	struct comparison job = {
		.old = old,
		.chart = chart,
		.changes_max =
			entries * chart->switch_count / (chart->exit_count + 1) / LOOKUP_COST,
	};

	threads = turns_threads(chart, chart->switch_count, threads);
	for (unsigned worker = 0; worker < threads; worker++)
		job.changes[worker] = g_array_new(false, false, sizeof(struct change));
	parallel_for(threads, (chart->switch_count + SWITCHES_PER_ITEM - 1) / SWITCHES_PER_ITEM,
		     compare_item, &job);
	bool few = job.change_count <= job.changes_max;

	for (unsigned worker = 0; worker < threads; worker++) {
		for (unsigned i = 0; few && i < job.changes[worker]->len; i++)
			read_change(turns, chart,
				    g_array_index(job.changes[worker], struct change, i));
		g_array_unref(job.changes[worker]);
	}
	return few;
}

/* LIDs whose holder, part or lane has changed. False if they are too many. */
static bool read_relabelled_lids(struct turns *turns, const struct chart *old,
				 const struct chart *chart)
{
	g_autoptr(GArray) lids = g_array_new(false, false, sizeof(lid_t));

	for (lid_t lid = 0; lid < chart->size; lid++)
		if (old->home[lid] != chart->home[lid] || old->part[lid] != chart->part[lid] ||
		    old->home_port[lid] != chart->home_port[lid] ||
		    old->lane[lid] != chart->lane[lid])
			g_array_append_val(lids, lid);
	if (lids->len > chart->size / LOOKUP_COST)
		return false;
	for (uint32_t s = 0; s < chart->switch_count; s++)
		for (unsigned i = 0; i < lids->len; i++)
			read_entry(turns, chart, s, g_array_index(lids, lid_t, i));
	return true;
}

/* A cable that now leads into another part makes a switch doubtful, whatever its entries. */
static bool is_recabled(const struct chart *old, const struct chart *chart, uint32_t s)
{
	const struct chart_switch *at = &chart->switches[s];

	for (uint32_t exit = at->first_exit; exit <= at->first_exit + at->port_count; exit++) {
		uint32_t to = chart->exits[exit].to;

		if (to != old->exits[exit].to ||
		    (to != NOWHERE && chart->switches[to].part != old->switches[to].part))
			return true;
	}
	return at->part != old->switches[s].part;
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
	if (!are_alike(old, chart) || !read_relabelled_lids(turns, old, chart) ||
	    !read_changed_entries(turns, old, chart, threads))
		return false;
	g_autofree uint32_t *switches = g_new(uint32_t, chart->switch_count + 1);
	uint32_t count = 0;

	for (uint32_t s = 0; s < chart->switch_count; s++)
		if ((settle && turns->doubtful[s]) || is_recabled(old, chart, s))
			switches[count++] = s;
	turns_read(turns, chart, switches, count, threads);
	return true;
}
