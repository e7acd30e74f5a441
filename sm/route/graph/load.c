#include "sm/route/graph/load.h"

#include <glib.h>
#include <stdlib.h>

#include "ib/base/parallel.h"
#include "ib/base/vectors.h"

struct loads *loads_new(const struct graph *graph, bool with_aggregation, const struct loads *from)
{
	struct loads *loads = g_new0(struct loads, 1);
	uint32_t kept = from ? from->graph->fabric->port_count : 0;
	uint32_t size = MAX(kept, graph->fabric->port_count) + 1;

	loads->graph = graph;
	loads->with_aggregation = with_aggregation;
	loads->paths = g_new(uint32_t, size);
	if (from)
		memcpy(loads->paths, from->paths, kept * sizeof(*loads->paths));
	memset(loads->paths + kept, 0, (size - kept) * sizeof(*loads->paths));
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

enum { VECTOR = 32 };

/* What loads_add() does to the price, for whole vectors of channels. */
WIDE_VECTORS static void price_all(const struct loads loads, float *restrict price,
				   const int32_t *restrict paths, const float *restrict slowness,
				   const uint8_t *restrict routable, size_t count)
{
	for (size_t c = 0; c < count / VECTOR * VECTOR; c++) {
		float load = (float)paths[c] * slowness[c], excess = load - loads.threshold;

		price[c] = loads.hop + load + loads.steepness * ((excess + fabsf(excess)) / 2) +
			   (routable[c] ? 0 : INFINITY);
	}
}

void loads_set_prices(struct loads *loads, float hop, float steepness, float threshold)
{
	uint32_t ports = loads->graph->fabric->port_count;

	if (!loads->price)
		loads->price = g_new(float, ports + 1);
	loads->hop = MAX(hop, 1);
	loads->steepness = steepness;
	loads->threshold = threshold;
	price_all(*loads, loads->price, (const int32_t *)loads->paths, loads->graph->slowness,
		  (const uint8_t *)loads->graph->routable, ports);
	for (port_id c = ports / VECTOR * VECTOR; c < ports; c++)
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

void loads_follow(struct loads *loads, const struct graph *graph, const uint8_t *const *rows,
		  uint32_t from, lid_t lid, int32_t paths)
{
	for (port_id c; (c = graph_channel(graph, from, rows[from][lid])) != NO_CHANNEL;
	     from = graph->to[c])
		loads_add(loads, c, paths);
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
static double cut_bound(const struct graph *graph, const uint32_t *group_of, bool single,
			bool with_aggregation)
{
	g_autofree struct group *groups = g_new0(struct group, graph->count + 1);
	g_autofree struct group *parts = g_new0(struct group, graph->count + 1);
	double bound = 0;

	for (uint32_t u = 0; u < graph->count; u++) {
		const struct vertex *vertex = &graph->vertex[u];
		struct group *group = &groups[group_of[u]];
		unsigned more = with_aggregation ? vertex->aggregators : 0;

		group->hosts += vertex->hosts + more;
		group->lids += vertex->host_lids + more;
		parts[vertex->part].lids += vertex->host_lids + more;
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
	double mean = mean_load(graph, threads),
	       bound = fmax(mean, cut_bound(graph, alone, true, false));

	for (unsigned i = 0; i < count; i++)
		bound = fmax(bound, cut_bound(graph, groupings[i], false, false));
	double all = graph->aggregators ? cut_bound(graph, alone, true, true) : 0;

	return (struct load_limits){ mean, (uint64_t)llround(bound),
				     (uint64_t)llround(fmax(all, bound)) };
}
