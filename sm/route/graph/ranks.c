#include "sm/route/graph/ranks.h"

#include <glib.h>

#include "ib/base/parallel.h"

void ranks_own(struct ranks *ranks, uint32_t kept)
{
	uint32_t size = ranks->graph->fabric->port_count + 1;
	struct {
		struct shared shared;
		uint64_t rank[];
	} *store = g_malloc(sizeof(*store) + size * sizeof(uint64_t));

	shared_init(store, g_free);
	if (kept)
		memcpy(store->rank, ranks->rank, kept * sizeof(uint64_t));
	memset(store->rank + kept, 0, (size - kept) * sizeof(uint64_t));
	shared_release(ranks->store);
	ranks->store = &store->shared;
	ranks->rank = store->rank;
}

struct ranks *ranks_new(const struct graph *graph, const struct lanes *lanes, const uint64_t *rank)
{
	struct ranks *ranks = g_new(struct ranks, 1);

	*ranks = (struct ranks){ .graph = graph,
				 .lanes = shared_hold(lanes),
				 .rank = (uint64_t *)rank };
	ranks_own(ranks, rank ? graph->fabric->port_count : 0);
	return ranks;
}

struct ranks *ranks_share(const struct graph *graph, const struct ranks *other)
{
	struct ranks *ranks = g_new(struct ranks, 1);

	*ranks = (struct ranks){ .graph = graph,
				 .lanes = shared_hold(other->lanes),
				 .rank = other->rank,
				 .store = shared_hold(other->store),
				 .is_reordered = other->is_reordered };
	return ranks;
}

void ranks_fix(struct ranks *ranks)
{
	g_free(ranks->landmarks);
	g_free(ranks->uses);
	g_free(ranks->first_turn);
	g_free(ranks->after);
	g_free(ranks->before);
	g_free(ranks->refused);
	g_free(ranks->mark);
	g_free(ranks->found[FORWARD]);
	g_free(ranks->found[BACKWARD]);
	*ranks = (struct ranks){ .graph = ranks->graph,
				 .lanes = ranks->lanes,
				 .rank = ranks->rank,
				 .store = ranks->store,
				 .ahead = ranks->ahead,
				 .is_reordered = ranks->is_reordered };
}

void ranks_free(struct ranks *ranks)
{
	if (!ranks)
		return;
	ranks_fix(ranks);
	shared_release(ranks->store);
	shared_release(ranks->lanes);
	g_free(ranks->ahead);
	g_free(ranks);
}

void ranks_set_up_down(struct ranks *ranks, const uint32_t *order, const uint8_t *dimension)
{
	const struct graph *graph = ranks->graph;
	g_autofree uint32_t *position = graph_positions(graph, order);

	for (port_id c = 0; c < graph->fabric->port_count; c++) {
		if (graph->to[c] == graph->count)
			continue;
		uint64_t tail = position[graph->from[c]];
		bool up = position[graph->to[c]] < tail;
		uint64_t step = up ? graph->count - tail : graph->count + 1 + tail;

		if (dimension)
			step += dimension[c] * (2ULL * graph->count + 1);
		ranks->rank[c] = step * RANK_GAP;
	}
}

void ranks_set_ahead(struct ranks *ranks, const uint64_t *rank)
{
	g_free(ranks->ahead);
	ranks->ahead = g_memdup2(rank, (ranks->graph->fabric->port_count + 1) * sizeof(*rank));
}

static void make_flexible(struct ranks *ranks)
{
	uint32_t ports = ranks->graph->fabric->port_count + 1;
	unsigned words = ranks->graph->radix / 64 + 1;

	ranks_fix(ranks);
	g_free(ranks->ahead);
	if (!shared_is_sole(ranks->store))
		ranks_own(ranks, ports - 1);
	*ranks = (struct ranks){
		.store = ranks->store,
		.graph = ranks->graph,
		.lanes = ranks->lanes,
		.rank = ranks->rank,
		.is_reordered = ranks->is_reordered,
		.flexible = true,
		.effort = INT64_MAX,
		.after = g_new0(uint64_t, (size_t)ports * words),
		.before = g_new0(uint64_t, (size_t)ports * words),
		.refused = g_new0(uint64_t, (size_t)ports * words),
		.words = words,
		.mark = g_new0(uint32_t, ports),
		.found = { g_new(port_id, ports), g_new(port_id, ports) },
	};
}

enum { MASK_WORDS_MAX = PORT_NUMBER_MAX / 64 + 1 };

/* A switch's ways out that have one rank. Up/down ranks make only two of these. */
struct tier {
	uint64_t rank, exits[MASK_WORDS_MAX], entries[MASK_WORDS_MAX];
};

static void assume_turns_at(struct ranks *ranks, const struct vertex *vertex)
{
	const struct graph *graph = ranks->graph;
	struct tier tiers[PORT_NUMBER_MAX];
	uint8_t tier_of[PORT_NUMBER_MAX + 1];
	unsigned count = 0, words = ranks->words;

	for (port_id c = vertex->first; c < vertex->end; c++) {
		unsigned port = c - vertex->base, t = 0;

		while (t < count && tiers[t].rank != ranks->rank[c])
			t++;
		if (t == count)
			tiers[count++] = (struct tier){ .rank = ranks->rank[c] };
		tiers[t].exits[port / 64] |= (uint64_t)(graph->to[c] < graph->count) << port % 64;
		tier_of[port] = t;
	}
	for (port_id c = vertex->first; c < vertex->end; c++) {
		uint64_t *after = ranks_word(ranks, ranks->after, graph->reverse[c], 0);
		unsigned port = c - vertex->base;

		for (unsigned t = 0; graph->to[c] < graph->count && t < count; t++) {
			if (ranks->rank[graph->reverse[c]] >= tiers[t].rank)
				continue;
			tiers[t].entries[port / 64] |= 1ULL << port % 64;
			for (unsigned w = 0; w < words; w++)
				after[w] |= tiers[t].exits[w];
		}
		/* No sound path turns straight back. */
		after[port / 64] &= ~(1ULL << port % 64);
	}
	for (port_id c = vertex->first; c < vertex->end; c++) {
		uint64_t *before = ranks_word(ranks, ranks->before, c, 0);
		unsigned port = c - vertex->base;

		for (unsigned w = 0; graph->to[c] < graph->count && w < words; w++)
			before[w] = tiers[tier_of[port]].entries[w];
		before[port / 64] &= ~(1ULL << port % 64);
	}
}

void ranks_assume_all(struct ranks *ranks)
{
	make_flexible(ranks);
	for (uint32_t u = 0; u < ranks->graph->count; u++)
		assume_turns_at(ranks, &ranks->graph->vertex[u]);
}

void ranks_count(struct ranks *ranks)
{
	const struct graph *graph = ranks->graph;
	uint32_t turns = 1;

	make_flexible(ranks);
	ranks->first_turn = g_new0(uint32_t, graph->fabric->port_count + 1);
	for (uint32_t v = 0; v < graph->count; v++) {
		for (port_id c = graph->vertex[v].first; c < graph->vertex[v].end; c++) {
			if (graph->to[c] == graph->count)
				continue;
			ranks->first_turn[graph->reverse[c]] = turns;
			turns += graph->vertex[v].ports + 1;
		}
	}
	ranks->uses = g_new0(uint32_t, ranks->turn_count = turns);
}

void ranks_forget_refusals(struct ranks *ranks)
{
	g_clear_pointer(&ranks->landmarks, g_free);
	memset(ranks->refused, 0,
	       (size_t)ranks->graph->fabric->port_count * ranks->words * sizeof(uint64_t));
}

/* Makes the masks agree with the counts, which may include ports that are no channels. */
static void redraw_masks(struct ranks *ranks, bool fitting_only)
{
	const struct graph *graph = ranks->graph;
	size_t size = (size_t)graph->fabric->port_count * ranks->words * sizeof(uint64_t);

	memset(ranks->after, 0, size);
	memset(ranks->before, 0, size);
	for (port_id a = 0; a < graph->fabric->port_count; a++) {
		if (graph->to[a] == graph->count)
			continue;
		const struct vertex *middle = &graph->vertex[graph->to[a]];
		uint32_t *uses = ranks_uses(ranks, a, middle->base);

		for (port_id b = middle->first; b < middle->end; b++) {
			if (!uses[b - middle->base])
				continue;
			if (graph->to[b] == graph->count ||
			    (fitting_only && !ranks_fit(ranks, a, b)))
				uses[b - middle->base] = 0;
			else
				ranks_toggle(ranks, a, b);
		}
	}
}

struct table_count {
	struct ranks *ranks;
	const struct routes *routes;
	const uint8_t **rows;
	unsigned times;
};

/* By LID: how many neighbours send it to switch `u`. */
static void count_feeders(const struct table_count *job, uint32_t u, uint8_t *restrict feeders)
{
	const struct graph *graph = job->ranks->graph;
	lid_t top = job->routes->top;

	memset(feeders, 0, top + 1);
	for (port_id c = graph->vertex[u].first; c < graph->vertex[u].end; c++) {
		if (graph->to[c] == graph->count)
			continue;
		const uint8_t *row = job->rows[graph->to[c]], port = graph->far_number[c];

		for (lid_t lid = 1; lid <= top; lid++)
			feeders[lid] += row[lid] == port;
	}
}

static void count_rows(void *context, unsigned band, unsigned worker)
{
	const struct table_count *job = context;
	const struct graph *graph = job->ranks->graph;
	const struct lanes *lanes = job->ranks->lanes;
	g_autofree uint8_t *feeders = lanes ? g_malloc(job->routes->top + 1) : NULL;
	unsigned times = job->times;
	struct {
		const uint8_t *row;
		uint32_t *uses;
		int ports;
		bool is_split;
	} peers[NO_ROUTE + 1];

	(void)worker;
	for (uint32_t u = band * BAND; u < band_end(band, graph->count); u++) {
		const uint8_t *row = job->rows[u];

		for (unsigned entry = 0; entry <= NO_ROUTE; entry++) {
			port_id c = graph_channel(graph, u, entry);

			peers[entry].row = row;
			peers[entry].ports = -1;
			if (c == NO_CHANNEL)
				continue;
			peers[entry].row = job->rows[graph->to[c]];
			peers[entry].uses = &job->ranks->uses[job->ranks->first_turn[c]];
			peers[entry].ports = graph->vertex[graph->to[c]].ports;
			peers[entry].is_split = lanes_split(lanes, c);
		}
		if (feeders)
			count_feeders(job, u, feeders);
		for (lid_t lid = 1, top = job->routes->top; lid <= top; lid++) {
			uint8_t entry = row[lid], next = peers[entry].row[lid];

			if (next <= peers[entry].ports)
				peers[entry].uses[next] += feeders && peers[entry].is_split ?
								   times * feeders[lid] :
								   times;
		}
	}
}

void ranks_hold_tables(struct ranks *ranks, const struct routes *routes, unsigned times,
		       unsigned threads)
{
	g_autofree const uint8_t **rows = graph_rows(ranks->graph, routes);
	struct table_count job = { ranks, routes, rows, times };

	parallel_for(threads, band_count(ranks->graph->count), count_rows, &job);
	redraw_masks(ranks, false);
}

void ranks_shed(struct ranks *ranks)
{
	redraw_masks(ranks, true);
}
