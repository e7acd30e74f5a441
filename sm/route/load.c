#include "sm/route/load.h"

#include <glib.h>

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
struct source {
	uint32_t at;
	int32_t paths;
};

struct meter {
	const struct graph *graph;
	struct source *sources;
	uint32_t source_count;
	/* By switch, and by LID of the band: the paths that have come this far. */
	int32_t (*paths)[BAND];
	uint64_t *waiting;
	uint32_t *queue, queue_mask, head, tail; /* a ring of the switches where some wait */
};

struct meter *meter_new(const struct graph *graph, const int32_t *senders)
{
	struct meter *meter = g_new0(struct meter, 1);

	meter->graph = graph;
	meter->sources = g_new(struct source, graph->count + 1);
	meter->paths = g_malloc0_n(graph->count + 1, sizeof(*meter->paths));
	meter->waiting = g_new0(uint64_t, graph->count + 1);
	meter->queue_mask = (1U << g_bit_storage(graph->count + 1)) - 1;
	meter->queue = g_new(uint32_t, meter->queue_mask + 1);
	for (uint32_t u = 0; u < graph->count; u++)
		if (senders[u])
			meter->sources[meter->source_count++] = (struct source){ u, senders[u] };
	return meter;
}

struct meter *meter_of_hosts(const struct graph *graph, int sign)
{
	g_autofree int32_t *senders = g_new(int32_t, graph->count + 1);

	for (uint32_t u = 0; u < graph->count; u++)
		senders[u] = sign * graph->vertex[u].hosts;
	return meter_new(graph, senders);
}

void meter_free(struct meter *meter)
{
	g_free(meter->sources);
	g_free(meter->paths);
	g_free(meter->waiting);
	g_free(meter->queue);
	g_free(meter);
}

/* Sends on `own` paths to each LID, or with none those that wait at the switch. */
static inline void forward(struct meter *meter, uint32_t u, const uint8_t *entries, uint64_t lids,
			   int32_t own, struct loads *loads)
{
	const struct vertex vertex = meter->graph->vertex[u];
	const uint32_t *to = meter->graph->to + vertex.base, count = meter->graph->count;
	int32_t(*arrived)[BAND] = meter->paths;
	uint64_t *waiting = meter->waiting;

	for (; lids; lids &= lids - 1) {
		unsigned i = __builtin_ctzll(lids), entry = entries[i];
		int32_t paths = own ?: arrived[u][i];

		if (!own)
			arrived[u][i] = 0;
		if (entry > vertex.ports || to[entry] == count)
			continue;
		uint32_t v = to[entry];

		if (!waiting[v])
			meter->queue[meter->tail++ & meter->queue_mask] = v;
		waiting[v] |= lids & -lids;
		arrived[v][i] += paths;
		loads_add(loads, vertex.base + entry, paths);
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

		forward(meter, source.at, rows[source.at] + band * BAND, lids, source.paths, loads);
	}
	while (meter->head != meter->tail) {
		uint32_t u = meter->queue[meter->head++ & meter->queue_mask];
		uint64_t waiting = meter->waiting[u];

		if (meter->tail - meter->head > AHEAD)
			prefetch_band(rows[meter->queue[(meter->head + AHEAD) & meter->queue_mask]],
				      band);

		meter->waiting[u] = 0;
		forward(meter, u, rows[u] + band * BAND, waiting, 0, loads);
	}
}

void meter_add(struct meter *meter, const uint8_t *const *rows, lid_t lid, struct loads *loads)
{
	meter_add_band(meter, rows, lid / BAND, 1ULL << lid % BAND, loads);
}

static uint64_t host_lids_in(const struct graph *graph, unsigned band)
{
	uint64_t lids = 0;

	for (lid_t lid = band * BAND; lid < band_end(band, graph->top + 1); lid++)
		if (graph->target_of[lid] && graph->target_of[lid]->port)
			lids |= 1ULL << lid % BAND;
	return lids;
}

struct measurement {
	const struct graph *graph;
	const uint8_t **rows;
	struct meter *meters[PARALLEL_THREADS_MAX];
	struct loads *shares[PARALLEL_THREADS_MAX];
};

static void measure_lids(void *context, unsigned band, unsigned worker)
{
	struct measurement *job = context;
	const struct graph *graph = job->graph;

	if (!job->shares[worker]) {
		job->meters[worker] = meter_of_hosts(graph, 1);
		job->shares[worker] = loads_new(graph, NULL, 0);
	}
	meter_add_band(job->meters[worker], job->rows, band, host_lids_in(graph, band),
		       job->shares[worker]);
}

void loads_measure(struct loads *loads, const struct routes *routes, unsigned threads)
{
	g_autofree const uint8_t **rows = graph_rows(loads->graph, routes);
	struct measurement job = { .graph = loads->graph, .rows = rows };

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

/* The hops of all shortest paths to up to 64 switches: one search, with a bit for each. */
static double hops_to(const struct graph *graph, const uint32_t *roots, unsigned count)
{
	g_autofree uint64_t *seen = g_new0(uint64_t, 3 * (graph->count + 1));
	uint64_t *edge = seen + graph->count + 1, *next = edge + graph->count + 1;
	uint64_t all = UINT64_MAX >> (64 - count), grown = 1;
	double hops = 0;

	for (unsigned i = 0; i < count; i++)
		seen[roots[i]] = edge[roots[i]] = 1ULL << i;
	for (unsigned distance = 1; grown; distance++) {
		grown = 0;
		for (uint32_t u = 0; u < graph->count; u++) {
			uint64_t bits = 0, lids = 0;

			if (seen[u] != all)
				for_each_channel(graph, u, c)
					bits |= edge[graph->to[c]];
			next[u] = bits &= ~seen[u];
			seen[u] |= bits;
			grown |= bits;
			for (; bits && graph->vertex[u].hosts; bits &= bits - 1)
				lids += graph->vertex[roots[__builtin_ctzll(bits)]].host_lids;
			hops += (double)(lids * graph->vertex[u].hosts * distance);
		}
		memcpy(edge, next, graph->count * sizeof(*edge));
	}
	return hops;
}

static double mean_load(const struct graph *graph)
{
	g_autofree uint32_t *roots = numbers_new(graph->count, 0);
	uint32_t count = 0;
	double hops = 0, capacity = 0;

	for (uint32_t u = 0; u < graph->count; u++) {
		if (graph->vertex[u].hosts)
			roots[count++] = u;
		for_each_channel(graph, u, c)
			capacity += 1 / graph->slowness[c];
	}
	for (uint32_t i = 0; i < count; i += 64)
		hops += hops_to(graph, roots + i, MIN(count - i, 64));
	return capacity ? hops / capacity : 0;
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
			       unsigned count)
{
	g_autofree uint32_t *alone = sets_new(graph->count);
	double mean = mean_load(graph), bound = fmax(mean, cut_bound(graph, alone, true));

	for (unsigned i = 0; i < count; i++)
		bound = fmax(bound, cut_bound(graph, groupings[i], false));
	return (struct load_limits){ mean, (uint64_t)llround(bound) };
}
