#include "sm/route/graph/load.h"

#include <glib.h>
#include <stdlib.h>

#include "ib/base/parallel.h"

struct loads *loads_new(const struct graph *graph, const uint32_t *paths, uint32_t count)
{
	struct loads *loads = g_new0(struct loads, 1);

	loads->graph = graph;
	loads->paths = g_new0(uint32_t, MAX(count, graph->fabric->port_count) + 1);
	if (count)
		memcpy(loads->paths, paths, count * sizeof(*paths));
	return loads;
}

void loads_free(struct loads *loads)
{
	if (!loads)
		return;
	g_free(loads->paths);
	g_free(loads->price);
	g_free(loads);
}

void loads_set_prices(struct loads *loads, float hop, float steepness, float threshold)
{
	uint32_t ports = loads->graph->fabric->port_count;

	if (!loads->price)
		loads->price = g_new(float, ports + 1);
	loads->hop = MAX(hop, 1);
	loads->steepness = steepness;
	loads->threshold = threshold;
	for (port_id c = 0; c < ports; c++)
		loads_add(loads, c, 0);
}

uint64_t loads_busiest(const struct loads *loads, port_id *where)
{
	const struct graph *graph = loads->graph;
	port_id busiest = NO_CHANNEL;
	double most = 0;

	for (uint32_t u = 0; u < graph->count; u++) {
		for (port_id c = graph->vertex[u].first; c < graph->vertex[u].end; c++) {
			double load = (double)loads->paths[c] * graph->slowness[c];

			if (load > most) {
				most = load;
				busiest = c;
			}
		}
	}
	if (where)
		*where = busiest;
	return (uint64_t)llround(most);
}

/*
 * Paths advance one hop at a time, and merge where they meet, so most cost a single step. A band of
 * LIDs goes together, since their entries share a cache line.
 */
_Static_assert((int)BAND == (int)LFT_BLOCK,
	       "a band of LIDs is read whole, so it must be one block");

struct source {
	uint32_t at;
	int32_t paths;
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
	for (uint32_t u = 0; u < graph->count; u++)
		if (senders[u])
			meter->sources[meter->source_count++] = (struct source){ u, senders[u] };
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

/* The first hop, which is most of the work. */
static void set_out(struct meter *meter, struct source source, const uint8_t *entries,
		    uint64_t lids, struct loads *loads)
{
	const struct graph *graph = meter->graph;
	const struct vertex vertex = graph->vertex[source.at];
	uint64_t *restrict by_port = meter->by_port;

	memset(by_port, 0, (vertex.ports + 1) * sizeof(*by_port));
#pragma GCC unroll 64
	for (unsigned i = 0; i < BAND; i++)
		by_port[entries[i]] |= 1ULL << i;
	for (port_id c = vertex.first; c < vertex.end; c++) {
		uint64_t sent = by_port[c - vertex.base] & lids;
		struct convoy *convoy = &meter->convoys[graph->to[c]];

		if (!sent || graph->to[c] == graph->count)
			continue;
		if (convoy->lids != sent) {
			end_convoy(meter, graph->to[c]);
			*convoy = (struct convoy){ sent, __builtin_popcountll(sent), 0 };
		}
		convoy->paths += source.paths;
		loads->paths[c] += convoy->count * source.paths;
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

static void meter_add_band(struct meter *meter, const uint8_t *const *rows, unsigned band,
			   uint64_t lids, struct loads *loads)
{
	for (uint32_t i = 0; i < meter->source_count; i++) {
		struct source source = meter->sources[i];

		if (i + AHEAD < meter->source_count)
			prefetch_band(rows[meter->sources[i + AHEAD].at], band);

		set_out(meter, source, rows[source.at] + band * BAND, lids, loads);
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

static uint64_t host_lids_in(const struct graph *graph, unsigned band)
{
	uint64_t lids = 0;

	for (lid_t lid = band * BAND; lid < band_end(band, graph->top + 1); lid++)
		if (graph_is_host_lid(graph, lid))
			lids |= 1ULL << lid % BAND;
	return lids;
}

struct measurement {
	const struct graph *graph;
	const uint8_t **rows;
	const int32_t *senders;
	struct meter *meters[PARALLEL_THREADS_MAX];
	struct loads *shares[PARALLEL_THREADS_MAX];
};

static void measure_lids(void *context, unsigned band, unsigned worker)
{
	struct measurement *job = context;
	const struct graph *graph = job->graph;

	if (!job->shares[worker]) {
		job->meters[worker] = meter_new(graph, job->senders);
		job->shares[worker] = loads_new(graph, NULL, 0);
	}
	meter_add_band(job->meters[worker], job->rows, band, host_lids_in(graph, band),
		       job->shares[worker]);
}

void loads_follow(struct loads *loads, const struct graph *graph, const uint8_t *const *rows,
		  uint32_t from, lid_t lid, int32_t paths)
{
	for (port_id c; (c = graph_channel(graph, from, rows[from][lid])) != NO_CHANNEL;
	     from = graph->to[c])
		loads_add(loads, c, paths);
}

void loads_measure(struct loads *loads, const struct graph *graph, const struct routes *routes,
		   const int32_t *senders, unsigned threads)
{
	g_autofree const uint8_t **rows = graph_rows(graph, routes);
	g_autofree int32_t *hosts = g_new(int32_t, graph->count + 1);
	struct measurement job = { .graph = graph, .rows = rows, .senders = senders ?: hosts };

	for (uint32_t u = 0; u < graph->count; u++)
		hosts[u] = graph->vertex[u].hosts;
	parallel_for(threads, band_count(job.graph->top + 1), measure_lids, &job);
	for (unsigned i = 0; i < PARALLEL_THREADS_MAX; i++) {
		if (!job.shares[i])
			continue;
		for (port_id c = 0; c < job.graph->fabric->port_count; c++)
			loads_add(loads, c, job.shares[i]->paths[c]);
		meter_free(job.meters[i]);
		loads_free(job.shares[i]);
	}
}

/* One breadth-first search serves many roots, with a bit for each. */
enum { ROOT_WORDS = 4, ROOTS = 64 * ROOT_WORDS };

struct root_set {
	uint64_t word[ROOT_WORDS];
};

struct census {
	const struct graph *graph;
	const uint32_t *roots; /* those with equally many LIDs come together */
	uint32_t count;
	uint64_t hops[PARALLEL_THREADS_MAX];
};

static uint64_t lids_of(const struct graph *graph, const uint32_t *roots, uint64_t bits)
{
	if (!bits)
		return 0;
	uint64_t lids = 0, least = graph->vertex[roots[__builtin_ctzll(bits)]].host_lids;

	if (least == graph->vertex[roots[63 - __builtin_clzll(bits)]].host_lids)
		return least * __builtin_popcountll(bits);
	for (; bits; bits &= bits - 1)
		lids += graph->vertex[roots[__builtin_ctzll(bits)]].host_lids;
	return lids;
}

/* Adds up the hops of all shortest paths to one set of roots. */
static void count_hops(void *context, unsigned item, unsigned worker)
{
	struct census *census = context;
	const struct graph *graph = census->graph;
	const uint32_t *roots = census->roots + item * ROOTS;
	g_autofree struct root_set *seen = g_new0(struct root_set, 2 * graph->count);
	struct root_set *next = seen + graph->count;
	uint64_t grown = 1, hops = 0;

	for (unsigned i = 0; i < MIN(census->count - item * ROOTS, ROOTS); i++)
		seen[roots[i]].word[i / 64] = 1ULL << i % 64;
	for (uint64_t distance = 1; grown; distance++) {
		grown = 0;
		for (uint32_t u = 0; u < graph->count; u++) {
			struct root_set near = seen[u];

			for_each_channel(graph, u, c)
				for (unsigned w = 0; w < ROOT_WORDS; w++)
					near.word[w] |= seen[graph->to[c]].word[w];
			next[u] = near;
			for (unsigned w = 0; w < ROOT_WORDS; w++) {
				uint64_t fresh = near.word[w] & ~seen[u].word[w];

				grown |= fresh;
				hops += distance * graph->vertex[u].hosts *
					lids_of(graph, roots + 64 * w, fresh);
			}
		}
		memcpy(seen, next, graph->count * sizeof(*seen));
	}
	census->hops[worker] += hops;
}

static int by_lids(const void *a, const void *b, void *context)
{
	const struct vertex *vertex = context;

	return vertex[*(const uint32_t *)a].host_lids - vertex[*(const uint32_t *)b].host_lids;
}

static double mean_load(const struct graph *graph, unsigned threads)
{
	g_autofree uint32_t *roots = numbers_new(graph->count, 0);
	struct census census = { .graph = graph, .roots = roots };
	uint64_t hops = 0;
	double capacity = 0;

	for (uint32_t u = 0; u < graph->count; u++) {
		if (graph->vertex[u].hosts)
			roots[census.count++] = u;
		for_each_channel(graph, u, c)
			capacity += 1 / graph->slowness[c];
	}
	qsort_r(roots, census.count, sizeof(*roots), by_lids, graph->vertex);
	parallel_for(threads, (census.count + ROOTS - 1) / ROOTS, count_hops, &census);
	for (unsigned i = 0; i < PARALLEL_THREADS_MAX; i++)
		hops += census.hops[i];
	return capacity ? (double)hops / capacity : 0;
}

struct group {
	uint64_t hosts, lids;
	double capacity; /* of the cables that leave it */
	bool mixed; /* some of them are slower than the fastest */
};

/* All traffic between a group of switches and the rest of its part crosses the group's cables. */
static double cut_bound(const struct graph *graph, const uint32_t *group_of, bool single)
{
	g_autofree struct group *groups = g_new0(struct group, graph->count + 1);
	g_autofree struct group *parts = g_new0(struct group, graph->count + 1);
	double bound = 0;

	for (uint32_t u = 0; u < graph->count; u++) {
		const struct vertex *vertex = &graph->vertex[u];
		struct group *group = &groups[group_of[u]];

		group->hosts += vertex->hosts;
		group->lids += vertex->host_lids;
		parts[vertex->part].hosts += vertex->hosts;
		parts[vertex->part].lids += vertex->host_lids;
		for_each_channel(graph, u, c) {
			if (group_of[graph->to[c]] == group_of[u])
				continue;
			group->capacity += 1 / graph->slowness[c];
			group->mixed |= graph->slowness[c] != 1;
		}
	}
	for (uint32_t u = 0; u < graph->count; u++) {
		const struct group *group = &groups[u], *part = &parts[graph->vertex[u].part];

		if (!group->capacity)
			continue;
		double lids = (double)(part->lids - group->lids) / group->capacity;

		/* One switch sends all its hosts' traffic for a LID down one cable. */
		if (single && !group->mixed)
			lids = ceil(lids);
		bound = MAX(bound, (double)group->hosts * lids);
	}
	return bound;
}

struct load_limits load_limits(const struct graph *graph, uint32_t *const *groupings,
			       unsigned count, unsigned threads)
{
	g_autofree uint32_t *alone = numbers_in_order(graph->count);
	double mean = mean_load(graph, threads), bound = fmax(mean, cut_bound(graph, alone, true));

	for (unsigned i = 0; i < count; i++)
		bound = fmax(bound, cut_bound(graph, groupings[i], false));
	return (struct load_limits){ mean, (uint64_t)llround(bound) };
}
