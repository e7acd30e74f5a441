#include "sm/pm/history/usage.h"

#include "ib/base/time.h"
#include "sm/pm/dialect.h"
#include "sm/pm/history/charts.h"

struct tracing {
	struct usage *usage;
	struct chart_reader reader;
	struct paths *paths;
	uint32_t *marks_before;
	bool *open; /* by port: its last stint goes on */
	uint64_t until;
	struct link_rate best_rate; /* at first */
	bool touched, rerouted; /* by the chart that is being read */
};

static struct chart chart_now(const struct tracing *tracing)
{
	return (struct chart){ tracing->reader.replay.fabric, tracing->reader.replay.routes };
}

static bool bears_on(const struct replay *replay, const struct chart_change *change, lid_t lid)
{
	if (change->part == CHART_GROUPS)
		return routes_group_of(replay->routes, change->node, lid) - change->first <
		       change->count;
	return lid - change->first < change->count && replay_differs(replay, change, lid);
}

static void foresee(void *context, const struct chart_change *change)
{
	struct tracing *tracing = context;
	const struct replay *replay = &tracing->reader.replay;
	struct paths *paths = tracing->paths;

	for (unsigned i = 0; change->part == CHART_PORTS && i < change->count; i++) {
		port_id port = port_id_of(replay->fabric, change->node, change->first + i);

		tracing->touched |=
			paths->is_own[port] || paths_lead_to(paths, replay->fabric, port);
	}
	for (unsigned i = 0; change->part != CHART_PORTS && i < paths->lids->len; i++) {
		if (!bears_on(replay, change, g_array_index(paths->lids, lid_t, i)))
			continue;
		paths_doubt(paths, change->node, i);
		tracing->touched = tracing->rerouted = true;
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
		now.due_rate = link_due_rate(fabric, port, tracing->best_rate);
		usage->ever[port] = true;
		usage->latest[port] = usage->stints->len;
		g_array_append_val(usage->stints, now);
	}
}

/* After note_stints(), so that a cable that was cut still has its far end. */
static void note_reroute(struct tracing *tracing, uint64_t time)
{
	const uint32_t *before = tracing->marks_before, *after = tracing->paths->marks;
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

	tracing->touched = tracing->rerouted = is_whole;
	charts_advance(reader, is_whole ? NULL : foresee, tracing);
	if (!tracing->touched)
		return;
	bool has_same_hosts = paths_walk(paths, chart_now(tracing), is_whole);

	note_stints(tracing, reader->time);
	/* A host that comes or goes takes its paths along, and moves nobody else's. */
	if (tracing->rerouted && has_same_hosts)
		note_reroute(tracing, reader->time);
	memcpy(tracing->marks_before, paths->marks, reader->nodes->port_count * sizeof(uint32_t));
}

struct usage *usage_trace(const struct archive *archive, const GArray *own, uint64_t since,
			  uint64_t until)
{
	unsigned ports = archive->fabric->port_count;
	struct tracing tracing = { .until = until };

	charts_open(&tracing.reader, archive->sql, archive->fabric, since, until);
	if (!tracing.reader.replay.fabric) {
		charts_close(&tracing.reader);
		return NULL;
	}
	tracing.usage = g_new(struct usage, 1);
	*tracing.usage =
		(struct usage){ .known_from = tracing.reader.time,
				.is_in_doubt = tracing.reader.is_in_doubt,
				.stints = g_array_new(false, true, sizeof(struct stint)),
				.latest = g_new0(uint32_t, ports),
				.ever = g_new0(bool, ports),
				.rerouted = g_new0(uint32_t, ports),
				.reroutes = g_array_new(false, false, sizeof(struct reroute)) };
	g_array_set_size(tracing.usage->stints, 1);
	tracing.best_rate = link_best_rate(tracing.reader.replay.fabric);
	tracing.open = g_new0(bool, ports);
	tracing.paths = paths_new(archive->fabric, own);
	paths_walk(tracing.paths, chart_now(&tracing), true);
	note_stints(&tracing, since);
	tracing.marks_before = g_memdup2(tracing.paths->marks, ports * sizeof(uint32_t));
	while (tracing.reader.next_time != NEVER && tracing.reader.next_time <= until)
		follow_chart(&tracing);
	g_free(tracing.marks_before);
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
