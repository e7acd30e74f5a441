/* Counts the paths on each channel, from the tables. */
#include <glib.h>

#include "ib/base/parallel.h"
#include "ib/base/vectors.h"
#include "sm/route/graph/load.h"

/*
 * Paths advance one hop at a time, and merge where they meet, so most cost a single step. A band of
 * LIDs goes together, since their entries share a cache line.
 */
_Static_assert((int)BAND == (int)LFT_BLOCK,
	       "a band of LIDs is read whole, so it must be one block");

struct source {
	uint32_t at;
	int32_t paths;
	bool is_twin; /* its cables lead where those of the one before it do */
};

/* The leaves of a pod send the same LIDs to a spine, and are counted there together. */
struct convoy {
	uint64_t lids;
	int32_t count, paths;
};

struct meter {
	uint64_t by_port[NO_ROUTE + 1];
	struct convoy *convoys; /* by switch */
	const struct graph *graph;
	struct source *sources;
	uint32_t source_count;
	/* By switch, and by LID of the band: the paths that have come this far. */
	int32_t (*paths)[BAND];
	uint64_t *waiting;
	uint32_t *queue, queue_mask, head, tail; /* a ring of the switches where some wait */
};

static bool are_twins(const struct graph *graph, uint32_t u, uint32_t v)
{
	const struct vertex *a = &graph->vertex[u], *b = &graph->vertex[v];

	return a->ports == b->ports && !memcmp(graph->to + a->base, graph->to + b->base,
					       (a->ports + 1) * sizeof(*graph->to));
}

static struct meter *meter_new(const struct graph *graph, const int32_t *senders)
{
	struct meter *meter = g_new0(struct meter, 1);

	meter->graph = graph;
	meter->sources = g_new(struct source, graph->count + 1);
	meter->paths = g_malloc0_n(graph->count + 1, sizeof(*meter->paths));
	meter->convoys = g_new0(struct convoy, graph->count + 1);
	meter->waiting = g_new0(uint64_t, graph->count + 1);
	meter->queue_mask = (1U << g_bit_storage(graph->count + 1)) - 1;
	meter->queue = g_new(uint32_t, meter->queue_mask + 1);
	for (uint32_t u = 0, last = NO_SWITCH; u < graph->count; u++) {
		if (!senders[u])
			continue;
		meter->sources[meter->source_count++] =
			(struct source){ u, senders[u],
					 last != NO_SWITCH && are_twins(graph, last, u) };
		last = u;
	}
	return meter;
}

static void meter_free(struct meter *meter)
{
	g_free(meter->sources);
	g_free(meter->paths);
	g_free(meter->convoys);
	g_free(meter->waiting);
	g_free(meter->queue);
	g_free(meter);
}

/* Leaves some paths at `v`, for each of these LIDs. */
static inline void arrive(struct meter *meter, uint32_t v, uint64_t lids, int32_t paths)
{
	if (!meter->waiting[v])
		meter->queue[meter->tail++ & meter->queue_mask] = v;
	meter->waiting[v] |= lids;
	for (; lids; lids &= lids - 1)
		meter->paths[v][__builtin_ctzll(lids)] += paths;
}

static void end_convoy(struct meter *meter, uint32_t v)
{
	if (meter->convoys[v].lids)
		arrive(meter, v, meter->convoys[v].lids, meter->convoys[v].paths);
	meter->convoys[v] = (struct convoy){ 0 };
}

/* The first hop, for twins that have the same entries. */
static void set_out(struct meter *meter, const struct source *sources, uint32_t count,
		    const uint8_t *entries, uint64_t lids, struct loads *loads)
{
	const struct graph *graph = meter->graph;
	const struct vertex vertex = graph->vertex[sources->at];
	uint64_t *restrict by_port = meter->by_port;
	int32_t sent_by[PORT_NUMBER_MAX + 1], paths = 0;

	memset(by_port, 0, (vertex.ports + 1) * sizeof(*by_port));
#pragma GCC unroll 64
	for (unsigned i = 0; i < BAND; i++)
		by_port[entries[i]] |= 1ULL << i;
	for (uint32_t i = 0; i < count; i++)
		paths += sources[i].paths;
	for (port_id c = vertex.first; c < vertex.end; c++) {
		uint64_t sent = graph->to[c] < graph->count ? by_port[c - vertex.base] & lids : 0;
		struct convoy *convoy = &meter->convoys[graph->to[c]];

		if (sent && convoy->lids != sent) {
			end_convoy(meter, graph->to[c]);
			*convoy = (struct convoy){ sent, __builtin_popcountll(sent), 0 };
		}
		convoy->paths += sent ? paths : 0;
		sent_by[c - vertex.first] = sent ? convoy->count : 0;
	}
	for (uint32_t i = 0; i < count; i++) {
		uint32_t *own = loads->paths + graph->vertex[sources[i].at].first;

		for (size_t c = 0; c < vertex.end - vertex.first; c++)
			own[c] += sent_by[c] * sources[i].paths;
	}
}

static void forward(struct meter *meter, uint32_t u, const uint8_t *entries, struct loads *loads)
{
	uint64_t lids = meter->waiting[u];

	for (meter->waiting[u] = 0; lids; lids &= lids - 1) {
		unsigned i = __builtin_ctzll(lids);
		port_id c = graph_channel(meter->graph, u, entries[i]);
		int32_t paths = meter->paths[u][i];

		meter->paths[u][i] = 0;
		if (c == NO_CHANNEL)
			continue;
		arrive(meter, meter->graph->to[c], lids & -lids, paths);
		loads->paths[c] += paths;
	}
}

/* Every switch's table lies elsewhere, so the processor cannot guess what is read next. */
enum { AHEAD = 4 };

static inline void prefetch_band(const uint8_t *row, unsigned band)
{
	__builtin_prefetch(row + band * BAND);
	__builtin_prefetch(row + band * BAND + BAND - 1);
}

WIDE_VECTORS static void meter_add_band(struct meter *meter, const uint8_t *const *rows,
					unsigned band, uint64_t lids, struct loads *loads)
{
	const struct source *sources = meter->sources;

	for (uint32_t first = 0, i = 1; i <= meter->source_count; i++) {
		const uint8_t *entries = rows[sources[first].at] + band * BAND;

		if (i + AHEAD < meter->source_count)
			prefetch_band(rows[sources[i + AHEAD].at], band);
		if (i < meter->source_count && sources[i].is_twin &&
		    !memcmp(entries, rows[sources[i].at] + band * BAND, BAND))
			continue;
		set_out(meter, sources + first, i - first, entries, lids, loads);
		first = i;
	}
	for (uint32_t v = 0; v < meter->graph->count; v++)
		end_convoy(meter, v);
	while (meter->head != meter->tail) {
		uint32_t u = meter->queue[meter->head++ & meter->queue_mask];

		if (meter->tail - meter->head > AHEAD)
			prefetch_band(rows[meter->queue[(meter->head + AHEAD) & meter->queue_mask]],
				      band);

		forward(meter, u, rows[u] + band * BAND, loads);
	}
}

struct measurement {
	const struct paths *paths;
	const uint8_t **rows;
	const int32_t *senders;
	struct meter *meters[PARALLEL_THREADS_MAX];
	struct loads *shares[PARALLEL_THREADS_MAX]; /* the first is the whole */
	const struct loads *loads;
};

static bool is_counted(const struct measurement *job, lid_t lid)
{
	return (!job->paths->lids || job->paths->lids[lid]) &&
	       loads_include(job->loads, graph_target(job->paths->graph, lid));
}

static void measure_lids(void *context, unsigned band, unsigned worker)
{
	struct measurement *job = context;
	const struct graph *graph = job->paths->graph;
	uint64_t lids = 0;

	for (lid_t lid = band * BAND; lid < band_end(band, graph->top + 1); lid++)
		lids |= (uint64_t)is_counted(job, lid) << lid % BAND;
	if (!lids)
		return;
	if (!job->meters[worker])
		job->meters[worker] = meter_new(graph, job->senders);
	if (!job->shares[worker])
		job->shares[worker] = loads_new(graph, false, NULL);
	meter_add_band(job->meters[worker], job->rows, band, lids, job->shares[worker]);
}

/* One switch's paths seldom meet. They go a hop at a time, so that no read waits for another. */
static void measure_switch(const struct measurement *job, uint32_t from, struct loads *loads)
{
	const struct graph graph = *job->paths->graph;
	g_autofree struct packet {
		lid_t lid;
		uint32_t at, root;
	} *packets = g_new(struct packet, graph.top + 1);
	g_autofree uint8_t *entries = g_malloc(graph.top + 1);
	uint32_t count = 0, paths = job->senders[from];

	for (lid_t lid = 1; lid <= graph.top; lid++)
		if (is_counted(job, lid))
			packets[count++] = (struct packet){ lid, from, graph.target_of[lid]->root };
	for (uint32_t left = 0; count; count = left, left = 0) {
		for (uint32_t i = 0; i < count; i++)
			entries[i] = job->rows[packets[i].at][packets[i].lid];
		for (uint32_t i = 0; i < count; i++) {
			port_id c = graph_channel(&graph, packets[i].at, entries[i]);

			if (c == NO_CHANNEL)
				continue;
			loads->paths[c] += paths;
			packets[left] =
				(struct packet){ packets[i].lid, graph.to[c], packets[i].root };
			left += graph.to[c] != packets[i].root;
		}
	}
}

void loads_measure(struct loads *loads, const struct paths *paths, unsigned threads)
{
	enum { FEW_SENDERS = 4 };
	const struct graph *graph = paths->graph;
	g_autofree const uint8_t **rows = graph_rows(graph, paths->routes);
	g_autofree int32_t *all = g_new(int32_t, graph->count + 1);
	struct measurement job = { paths, rows, paths->senders ?: all, .shares = { loads },
				   .loads = loads };
	uint32_t senders = 0;

	for (uint32_t u = 0; u < graph->count; u++) {
		all[u] = loads_senders(loads, &graph->vertex[u]);
		senders += job.senders[u] != 0;
	}
	if (senders <= FEW_SENDERS) {
		for (uint32_t u = 0; u < graph->count; u++)
			if (job.senders[u])
				measure_switch(&job, u, loads);
		return;
	}
	parallel_for(threads, band_count(graph->top + 1), measure_lids, &job);
	for (unsigned i = 0; i < PARALLEL_THREADS_MAX; i++) {
		g_clear_pointer(&job.meters[i], meter_free);
		if (!i || !job.shares[i])
			continue;
		for (port_id c = 0; c < graph->fabric->port_count; c++)
			loads->paths[c] += job.shares[i]->paths[c];
		loads_free(job.shares[i]);
	}
}
