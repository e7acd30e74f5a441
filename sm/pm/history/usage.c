#include "sm/pm/history/usage.h"

#include "ib/base/time.h"
#include "sm/pm/dialect.h"
#include "sm/pm/history/charts.h"

struct tracing {
	struct usage *usage;
	struct chart_reader reader;
	struct paths *paths;
	int32_t *counts_before;
	bool *open; /* by port: its last stint goes on */
	uint64_t until;
	bool touched, rerouted; /* by the chart that is being read */
};

static struct chart chart_now(const struct tracing *tracing)
{
	return (struct chart){ tracing->reader.replay.fabric, tracing->reader.replay.routes };
}

static bool bears_on(const struct tracing *tracing, const struct chart_change *change, lid_t lid)
{
	const struct replay *replay = &tracing->reader.replay;
	const struct node *node = &replay->fabric->nodes[change->node];

	if (change->part == CHART_GROUPS)
		return routes_group_of(replay->routes, change->node, lid) - change->first <
		       change->count;
	if (change->part != CHART_PORTS)
		return lid - change->first < change->count && replay_differs(replay, change, lid);

	struct port_set exits = routes_exits(replay->routes, change->node, lid);

	for (unsigned number = change->first; number < change->first + change->count; number++)
		if (node_is_switch(node) ?
			    port_set_has(&exits, number) :
			    port_holds_lid(port_of(replay->fabric, change->node, number), lid))
			return true;
	return false;
}

static void foresee(void *context, const struct chart_change *change)
{
	struct tracing *tracing = context;
	struct paths *paths = tracing->paths;
	struct chart chart = chart_now(tracing);

	for (unsigned i = 0; change->part == CHART_PORTS && i < change->count; i++)
		tracing->touched |=
			paths->is_own[port_id_of(chart.fabric, change->node, change->first + i)];
	for (unsigned i = 0; i < paths->lids->len; i++) {
		lid_t lid = g_array_index(paths->lids, lid_t, i);

		if (!bears_on(tracing, change, lid))
			continue;
		paths_withdraw(paths, chart, lid);
		tracing->touched = true;
		tracing->rerouted |= change->part != CHART_PORTS;
	}
}

static bool is_alike(const struct stint *a, const struct stint *b)
{
	return a->peer == b->peer && a->use == b->use && a->rate.width == b->rate.width &&
	       a->rate.speed == b->rate.speed;
}

static void note_stints(struct tracing *tracing, uint64_t time)
{
	const struct fabric *fabric = tracing->reader.replay.fabric;
	struct link_rate best = link_best_rate(fabric);
	struct usage *usage = tracing->usage;

	for (port_id port = 0; port < fabric->port_count; port++) {
		struct stint *last =
			&g_array_index(usage->stints, struct stint, usage->latest[port]);
		struct stint now = { .from = time,
				     .to = tracing->until,
				     .peer = fabric->ports[port].peer,
				     .earlier = usage->latest[port],
				     .rate = fabric->ports[port].rate,
				     .use = paths_use(tracing->paths, fabric, port) };

		if (tracing->open[port] && is_alike(last, &now))
			continue;
		if (tracing->open[port]) {
			last->to = time;
			last->cut = last->peer != now.peer;
		}
		tracing->open[port] = now.use != UNUSED;
		if (now.use == UNUSED)
			continue;
		now.due_rate = link_due_rate(fabric, port, best);
		usage->ever[port] = true;
		usage->latest[port] = usage->stints->len;
		g_array_append_val(usage->stints, now);
	}
}

/* After note_stints(), so that a cable that was cut still has its far end. */
static void note_reroute(struct tracing *tracing, uint64_t time)
{
	const int32_t *before = tracing->counts_before, *after = tracing->paths->counts;
	struct usage *usage = tracing->usage;
	struct reroute reroute = { .time = time };

	for (port_id port = 0; port < tracing->reader.replay.fabric->port_count; port++) {
		if (before[port] == after[port])
			continue;
		port_id peer = usage_stint(usage, usage->latest[port])->peer;

		if (peer < port && before[peer] != after[peer])
			continue;
		usage->rerouted[port]++;
		usage->rerouted[peer]++;
		reroute.changed++;
		reroute.left += !after[port] && !after[peer];
		reroute.taken += !before[port] && !before[peer];
	}
	if (reroute.changed)
		g_array_append_val(usage->reroutes, reroute);
}

static void follow_chart(struct tracing *tracing)
{
	struct chart_reader *reader = &tracing->reader;
	struct paths *paths = tracing->paths;
	bool is_whole = reader->next_is_whole;
	unsigned lids = paths->lids->len;

	tracing->touched = tracing->rerouted = is_whole;
	charts_advance(reader, is_whole ? NULL : foresee, tracing);
	if (!tracing->touched)
		return;
	paths_count(paths, chart_now(tracing), is_whole);
	note_stints(tracing, reader->time);
	/* A host that comes or goes takes its paths along, and moves nobody else's. */
	if (tracing->rerouted && lids == paths->lids->len)
		note_reroute(tracing, reader->time);
	memcpy(tracing->counts_before, paths->counts, reader->nodes->port_count * sizeof(int32_t));
}

struct usage *usage_trace(const struct archive *archive, const GArray *own, uint64_t since,
			  uint64_t until)
{
	unsigned ports = archive->fabric->port_count;
	struct tracing tracing = { .until = until };

	charts_open(&tracing.reader, archive->sql, archive->fabric, since);
	if (!tracing.reader.replay.fabric) {
		charts_close(&tracing.reader);
		return NULL;
	}
	tracing.usage = g_new(struct usage, 1);
	*tracing.usage =
		(struct usage){ .known_from = tracing.reader.time,
				.stints = g_array_new(false, true, sizeof(struct stint)),
				.latest = g_new0(uint32_t, ports),
				.ever = g_new0(bool, ports),
				.rerouted = g_new0(uint32_t, ports),
				.reroutes = g_array_new(false, false, sizeof(struct reroute)) };
	g_array_set_size(tracing.usage->stints, 1);
	tracing.open = g_new0(bool, ports);
	tracing.paths = paths_new(archive->fabric, own);
	paths_count(tracing.paths, chart_now(&tracing), true);
	note_stints(&tracing, since);
	tracing.counts_before = g_memdup2(tracing.paths->counts, ports * sizeof(int32_t));
	while (tracing.reader.next_time != NEVER && tracing.reader.next_time <= until)
		follow_chart(&tracing);
	g_free(tracing.counts_before);
	g_free(tracing.open);
	paths_free(tracing.paths);
	charts_close(&tracing.reader);
	return tracing.usage;
}

void usage_free(struct usage *usage)
{
	if (!usage)
		return;
	g_array_unref(usage->stints);
	g_array_unref(usage->reroutes);
	g_free(usage->latest);
	g_free(usage->ever);
	g_free(usage->rerouted);
	g_free(usage);
}
