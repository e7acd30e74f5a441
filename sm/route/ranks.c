#include "sm/route/ranks.h"

#include <glib.h>
#include <stdlib.h>

#include "ib/base/parallel.h"

enum side { FORWARD, BACKWARD };

/* Ranks are spread out, so that a few channels can move in between two others. */
#define RANK_LOWEST 0
#define RANK_HIGHEST UINT64_MAX
#define RANK_GAP (1ULL << 40)

struct ranks *ranks_new(const struct graph *graph, const uint64_t *rank)
{
	struct ranks *ranks = g_new0(struct ranks, 1);
	uint32_t ports = graph->fabric->port_count;

	ranks->graph = graph;
	ranks->rank = g_new0(uint64_t, ports + 1);
	if (rank)
		memcpy(ranks->rank, rank, ports * sizeof(*rank));
	return ranks;
}

static void stop_counting(struct ranks *ranks)
{
	g_free(ranks->uses);
	g_free(ranks->first_turn);
	g_free(ranks->after);
	g_free(ranks->before);
	g_free(ranks->refused);
	g_free(ranks->mark);
	g_free(ranks->found[FORWARD]);
	g_free(ranks->found[BACKWARD]);
}

void ranks_free(struct ranks *ranks)
{
	if (!ranks)
		return;
	stop_counting(ranks);
	g_free(ranks->rank);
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

void ranks_inherit(struct ranks *ranks, const struct graph *old, const uint64_t *rank)
{
	const struct graph *graph = ranks->graph;

	/* A new switch comes last in the up/down order: it reaches all, and nothing crosses it. */
	for (uint32_t u = 0; u < graph->count; u++) {
		const struct vertex *vertex = &graph->vertex[u];
		bool known = vertex->node < old->fabric->node_count;

		for (port_id c = vertex->first; c < vertex->end; c++) {
			if (known && (rank[c] || old->to[c] < old->count))
				ranks->rank[c] = rank[c];
			else if (known && old->switch_of[vertex->node] != NO_SWITCH)
				ranks->rank[c] = RANK_HIGHEST;
			else
				ranks->rank[c] = RANK_LOWEST;
		}
	}
	/* A cable or a switch that is away finds its ranks again when it returns. */
	for (port_id c = 0; c < MIN(old->fabric->port_count, graph->fabric->port_count); c++)
		if (graph->to[c] == graph->count)
			ranks->rank[c] = rank[c];
}

void ranks_count(struct ranks *ranks)
{
	const struct graph *graph = ranks->graph;
	uint32_t ports = graph->fabric->port_count + 1, turns = 1;

	stop_counting(ranks);
	ranks->first_turn = g_new0(uint32_t, ports);
	for (uint32_t v = 0; v < graph->count; v++) {
		for (port_id c = graph->vertex[v].first; c < graph->vertex[v].end; c++) {
			if (graph->to[c] == graph->count)
				continue;
			ranks->first_turn[graph->reverse[c]] = turns;
			turns += graph->vertex[v].ports + 1;
		}
	}
	ranks->uses = g_new0(uint32_t, turns);
	ranks->words = graph->radix / 64 + 1;
	ranks->after = g_new0(uint64_t, (size_t)ports * ranks->words);
	ranks->before = g_new0(uint64_t, (size_t)ports * ranks->words);
	ranks->refused = g_new0(uint64_t, (size_t)ports * ranks->words);
	ranks->mark = g_new0(uint32_t, ports);
	ranks->stamp = 0;
	ranks->found[FORWARD] = g_new(port_id, ports);
	ranks->found[BACKWARD] = g_new(port_id, ports);
	ranks->flexible = true;
	ranks->effort = INT64_MAX;
}

void ranks_forget_refusals(struct ranks *ranks)
{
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
	unsigned lane;
};

static void count_rows(void *context, unsigned band, unsigned worker)
{
	const struct table_count *job = context;
	const struct graph *graph = job->ranks->graph;
	const uint8_t *lane = job->routes->lane;
	struct {
		const uint8_t *row;
		uint32_t *uses;
		int ports;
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
		}
		for (lid_t lid = 1, top = job->routes->top; lid <= top; lid++) {
			uint8_t entry = row[lid], next = peers[entry].row[lid];

			if (next <= peers[entry].ports && lane[lid] == job->lane)
				peers[entry].uses[next]++;
		}
	}
}

void ranks_hold_tables(struct ranks *ranks, const struct routes *routes, unsigned lane,
		       unsigned threads)
{
	g_autofree const uint8_t **rows = graph_rows(ranks->graph, routes);
	struct table_count job = { ranks, routes, rows, lane };

	parallel_for(threads, band_count(ranks->graph->count), count_rows, &job);
	redraw_masks(ranks, false);
}

void ranks_shed(struct ranks *ranks)
{
	redraw_masks(ranks, true);
}

/* Ties go by switch, since port_ids follow the order of discovery. */
static int by_rank(const void *left, const void *right, void *context)
{
	const struct ranks *ranks = context;
	port_id a = *(const port_id *)left, b = *(const port_id *)right;

	if (ranks->rank[a] != ranks->rank[b])
		return ranks->rank[a] < ranks->rank[b] ? -1 : 1;
	if (ranks->graph->from[a] != ranks->graph->from[b])
		return ranks->graph->from[a] < ranks->graph->from[b] ? -1 : 1;
	return (a > b) - (a < b);
}

/* All channels, lowest rank first. */
static port_id *list_channels(struct ranks *ranks, uint32_t *count)
{
	const struct graph *graph = ranks->graph;
	port_id *channels = g_new(port_id, graph->fabric->port_count + 1);

	*count = 0;
	for (port_id c = 0; c < graph->fabric->port_count; c++)
		if (graph->to[c] < graph->count)
			channels[(*count)++] = c;
	qsort_r(channels, *count, sizeof(*channels), by_rank, ranks);
	return channels;
}

static void deal(struct ranks *ranks, const port_id *channels, uint32_t count, uint64_t floor,
		 uint64_t gap)
{
	for (uint32_t i = 0; i < count; i++)
		ranks->rank[channels[i]] = floor + (i + 1) * gap;
}

static void spread_out(struct ranks *ranks)
{
	uint32_t count;
	g_autofree port_id *channels = list_channels(ranks, &count);

	deal(ranks, channels, count, 0, RANK_GAP);
}

/* Lists the channels that a held turn joins to `c` on one side, and returns how many. */
static inline unsigned neighbours(const struct ranks *ranks, port_id c, enum side side,
				  port_id *list)
{
	const struct graph *graph = ranks->graph;
	const uint64_t *mask =
		ranks_word(ranks, side == FORWARD ? ranks->after : ranks->before, c, 0);
	port_id near = side == FORWARD ? graph->reverse[c] : c, base = near - graph->number[near];
	unsigned count = 0;

	for (unsigned word = 0; word < ranks->words; word++, base += 64) {
		for (uint64_t bits = mask[word]; bits; bits &= bits - 1) {
			port_id port = base + __builtin_ctzll(bits);

			list[count++] = side == FORWARD ? port : graph->reverse[port];
		}
	}
	return count;
}

static bool all_fit(const struct ranks *ranks)
{
	port_id next[PORT_NUMBER_MAX];

	for (port_id c = 0; c < ranks->graph->fabric->port_count; c++)
		for (unsigned i = neighbours(ranks, c, FORWARD, next); i--;)
			if (!ranks_fit(ranks, c, next[i]))
				return false;
	return true;
}

bool ranks_sort(struct ranks *ranks)
{
	if (all_fit(ranks))
		return true;
	uint32_t count, sorted = 0;
	g_autofree port_id *channels = list_channels(ranks, &count);
	g_autofree uint32_t *waiting = numbers_new(ranks->graph->fabric->port_count, 0);
	port_id *order = ranks->found[FORWARD], list[PORT_NUMBER_MAX];

	/* A channel keeps its place, or comes right after the last one that it waits for. */
	for (uint32_t i = 0; i < count; i++)
		waiting[channels[i]] = 1 + neighbours(ranks, channels[i], BACKWARD, list);
	for (uint32_t i = 0, done = 0; i < count; i++) {
		if (!--waiting[channels[i]])
			order[sorted++] = channels[i];
		while (done < sorted)
			for (unsigned j = neighbours(ranks, order[done++], FORWARD, list); j--;)
				if (!--waiting[list[j]])
					order[sorted++] = list[j];
	}
	if (sorted == count)
		deal(ranks, order, count, 0, RANK_GAP);
	return sorted == count;
}

/* One half of the search: the channels that would have to move past `pivot`. */
struct search {
	port_id *found;
	uint32_t count, done;
	uint64_t pivot, limit; /* they fit between these two ranks */
};

/* Visits one more channel. False if it meets the other half, which proves a cycle. */
static inline bool advance(struct ranks *ranks, struct search *search, enum side side)
{
	port_id list[PORT_NUMBER_MAX];
	unsigned count = neighbours(ranks, search->found[search->done++], side, list);

	for (unsigned i = 0; i < count; i++) {
		port_id c = list[i];
		uint64_t rank = ranks->rank[c];

		if (side == FORWARD ? rank > search->pivot : rank < search->pivot) {
			search->limit = side == FORWARD ? MIN(search->limit, rank) :
							  MAX(search->limit, rank);
		} else if (ranks->mark[c] < ranks->stamp) {
			ranks->mark[c] = ranks->stamp + side;
			search->found[search->count++] = c;
		} else if (ranks->mark[c] != ranks->stamp + side) {
			return false;
		}
	}
	return true;
}

/* Moves the channels to just past the pivot, in their own order. False if there is no room. */
static bool shift(struct ranks *ranks, const struct search *search, enum side side)
{
	uint64_t room =
		side == FORWARD ? search->limit - search->pivot : search->pivot - search->limit;
	uint64_t gap = MIN(room, RANK_GAP) / (search->count + 1);

	if (!gap)
		return false;
	qsort_r(search->found, search->count, sizeof(port_id), by_rank, ranks);
	deal(ranks, search->found, search->count,
	     side == FORWARD ? search->pivot : search->pivot - gap * (search->count + 1), gap);
	return true;
}

static void renew_marks(struct ranks *ranks)
{
	if (ranks->stamp > UINT32_MAX - 4) {
		memset(ranks->mark, 0, ranks->graph->fabric->port_count * sizeof(uint32_t));
		ranks->stamp = 0;
	}
	ranks->stamp += 2;
}

/*
 * Searches forward from `b` and backward from `a` by turns, among the channels ranked between
 * them. The half that is exhausted first is the smaller, and moving it alone is enough.
 */
bool ranks_reorder(struct ranks *ranks, port_id a, port_id b)
{
	while (!ranks_fit(ranks, a, b)) {
		struct search ahead = { ranks->found[FORWARD], 1, 0, ranks->rank[a], RANK_HIGHEST };
		struct search behind = { ranks->found[BACKWARD], 1, 0, ranks->rank[b],
					 RANK_LOWEST };
		bool apart = true;

		renew_marks(ranks);
		ahead.found[0] = b;
		behind.found[0] = a;
		ranks->mark[b] = ranks->stamp + FORWARD;
		ranks->mark[a] = ranks->stamp + BACKWARD;
		while (apart && ahead.done < ahead.count && behind.done < behind.count)
			apart = advance(ranks, &ahead, FORWARD) &&
				advance(ranks, &behind, BACKWARD);
		ranks->effort -= ahead.done + behind.done;
		if (ranks->effort < 0)
			ranks->flexible = false;
		if (!apart) {
			unsigned port = ranks->graph->number[b];

			*ranks_word(ranks, ranks->refused, a, port) |= 1ULL << port % 64;
			return false;
		}
		if (ahead.done == ahead.count ? !shift(ranks, &ahead, FORWARD) :
						!shift(ranks, &behind, BACKWARD))
			spread_out(ranks);
	}
	return true;
}

/* Lets go of the least used turn on a shortest chain of held turns from `b` to `a`. */
static void cut_chain(struct ranks *ranks, port_id a, port_id b)
{
	port_id *queue = ranks->found[FORWARD], *previous = ranks->found[BACKWARD];
	port_id list[PORT_NUMBER_MAX], weakest = a;
	uint32_t count = 1;

	renew_marks(ranks);
	queue[0] = b;
	for (uint32_t head = 0; ranks->mark[a] != ranks->stamp; head++) {
		for (unsigned i = neighbours(ranks, queue[head], FORWARD, list); i--;) {
			port_id c = list[i];

			if (ranks->mark[c] == ranks->stamp || ranks->rank[c] > ranks->rank[a])
				continue;
			ranks->mark[c] = ranks->stamp;
			previous[c] = queue[head];
			queue[count++] = c;
		}
	}
	for (port_id c = a; c != b; c = previous[c])
		if (*ranks_uses(ranks, previous[c], c) <
		    *ranks_uses(ranks, previous[weakest], weakest))
			weakest = c;
	ranks_drop_many(ranks, previous[weakest], weakest,
			*ranks_uses(ranks, previous[weakest], weakest));
}

void ranks_force(struct ranks *ranks, port_id a, port_id b)
{
	while (!ranks_reorder(ranks, a, b))
		cut_chain(ranks, a, b);
}
