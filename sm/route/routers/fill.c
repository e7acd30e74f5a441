#include "sm/route/routers/fill.h"

#include <glib.h>
#include <stdlib.h>

#include "ib/base/parallel.h"
#include "ib/base/vectors.h"

/* Distances to all switches lie in rows of bytes, worked on a vector at a time. */
enum { VECTOR = 32, STRIP = 16 * VECTOR, FAR = 254, SLOTS_MAX = 255 };

struct fill {
	const struct graph *graph;
	const struct levels *levels;
	const uint32_t *order;
	uint32_t *position;
	struct routes *routes;

	size_t width;
	uint8_t *down; /* by switch and destination: hops if every one goes down */
	uint8_t *hops; /* hops of the path that is taken; it goes down if the two are equal */

	uint32_t *plane_index; /* by switch: of its own plane, among those in the plane below */
	uint32_t *plane_count; /* by switch: how many planes of the next level its own holds */
	uint32_t slots[LEVELS_MAX];
	/* By level and target: its number divided by the stride, and that modulo the slots. */
	uint32_t *turn[LEVELS_MAX];
	uint8_t *slot[LEVELS_MAX];
};

static uint8_t *row_of(const struct fill *fill, uint8_t *rows, uint32_t u)
{
	return rows + u * fill->width;
}

static bool is_later(const struct fill *fill, port_id c)
{
	return fill->position[fill->graph->to[c]] > fill->position[fill->graph->from[c]];
}

static void lower_to(uint8_t *restrict row, const uint8_t *restrict peer, size_t width)
{
	for (size_t t = 0; t < width / VECTOR * VECTOR; t++)
		row[t] = MIN(row[t], (uint8_t)(peer[t] + 1));
}

/* Where the earlier peer may come down through this switch, it must go on down. */
static void mark_descents(uint8_t *restrict must, const uint8_t *restrict down,
			  const uint8_t *restrict peer_down, const uint8_t *restrict peer_hops,
			  size_t width)
{
	for (size_t t = 0; t < width / VECTOR * VECTOR; t++)
		must[t] |=
			(peer_hops[t] == peer_down[t]) & (peer_down[t] == (uint8_t)(down[t] + 1));
}

static void choose_hops(uint8_t *restrict hops, const uint8_t *restrict down,
			const uint8_t *restrict must, size_t width)
{
	for (size_t t = 0; t < width / VECTOR * VECTOR; t++)
		hops[t] = (must[t] | (down[t] < hops[t])) ? down[t] : hops[t];
}

/* Destinations are independent, so each thread takes a strip of them. */
WIDE_VECTORS static void measure_strip(void *context, unsigned strip, unsigned worker)
{
	const struct fill *fill = context;
	const struct graph *graph = fill->graph;
	size_t left = (size_t)strip * STRIP, width = MIN(STRIP, fill->width - left);
	uint8_t *down = fill->down + left, *hops = fill->hops + left;
	g_autofree uint8_t *must = g_malloc(width);

	(void)worker;
	for (uint32_t i = graph->count; i--;) {
		uint32_t u = fill->order[i];
		uint8_t *row = memset(row_of(fill, down, u), FAR, width);

		if (u - left < width)
			row[u - left] = 0;
		for_each_channel(graph, u, c)
			if (is_later(fill, c))
				lower_to(row, row_of(fill, down, graph->to[c]), width);
	}
	for (uint32_t i = 0; i < graph->count; i++) {
		uint32_t u = fill->order[i];
		uint8_t *row = memset(row_of(fill, hops, u), FAR, width);

		memset(must, 0, width);
		for_each_channel(graph, u, c) {
			if (is_later(fill, c))
				continue;
			lower_to(row, row_of(fill, hops, graph->to[c]), width);
			mark_descents(must, row_of(fill, down, u), row_of(fill, down, graph->to[c]),
				      row_of(fill, hops, graph->to[c]), width);
		}
		choose_hops(row, row_of(fill, down, u), must, width);
	}
}

static void number_planes(struct fill *fill)
{
	const struct levels *levels = fill->levels;
	uint32_t count = fill->graph->count;

	fill->plane_index = numbers_new(count, 0);
	fill->plane_count = numbers_new(count, 1);
	for (unsigned l = 1; l < levels->count; l++) {
		g_autofree uint32_t *index = numbers_new(count, NO_SWITCH);
		g_autofree uint32_t *planes = numbers_new(count, 0);

		for (uint32_t u = 0; u < count; u++) {
			uint32_t *own = &index[levels->plane[l][u]];

			if (levels->level[u] != l)
				continue;
			if (*own == NO_SWITCH)
				*own = planes[levels->plane[l - 1][u]]++;
			fill->plane_index[u] = *own;
		}
		for (uint32_t u = 0; u < count; u++)
			if (levels->level[u] == l - 1)
				fill->plane_count[u] = planes[levels->plane[l - 1][u]];
	}
}

struct link {
	port_id channel;
	uint32_t peer;
	uint32_t parallel; /* how many earlier links go to the same peer */
	uint32_t slot; /* UINT32_MAX unless it goes to the level above */
};

static int by_parallel(const void *left, const void *right)
{
	const struct link *a = left, *b = right;

	if (a->parallel != b->parallel)
		return a->parallel < b->parallel ? -1 : 1;
	return (a->peer > b->peer) - (a->peer < b->peer);
}

/* A switch's links, one to each peer before any second one. Returns how many. */
static unsigned list_links(const struct fill *fill, uint32_t u, struct link *links)
{
	const struct graph *graph = fill->graph;
	unsigned count = 0;

	for_each_channel(graph, u, c) {
		links[count] = (struct link){ c, graph->to[c], 0, UINT32_MAX };
		for (unsigned i = 0; i < count; i++)
			links[count].parallel += links[i].peer == graph->to[c];
		count++;
	}
	qsort(links, count, sizeof(*links), by_parallel);
	for (unsigned i = 0; i < count; i++) {
		uint32_t plane = fill->plane_index[links[i].peer];

		if (fill->levels->level[links[i].peer] < fill->levels->level[u])
			continue;
		links[i].slot = plane;
		for (unsigned j = 0; j < i; j++)
			if (links[j].slot != UINT32_MAX &&
			    fill->plane_index[links[j].peer] == plane)
				links[i].slot += fill->plane_count[u];
	}
	return count;
}

/* By target. A switch's own LID follows its first host. */
static uint32_t *number_targets(const struct graph *graph, const port_id *hosts, uint32_t count)
{
	uint32_t *number = numbers_in_order(graph->target_count);

	for (uint32_t i = 0; i < count; i++) {
		const struct target *first =
			graph_target(graph, graph->fabric->ports[hosts[i]].lid);

		if (first)
			number[first - graph->targets] = i;
	}
	for (uint32_t t = 0; t < graph->target_count; t++) {
		const struct target *target = &graph->targets[t];
		const struct vertex *vertex = &graph->vertex[target->root];

		if (target->offset)
			number[t] = number[t - 1];
		else if (!target->port && vertex->host_lids)
			number[t] = number[vertex->end_target - vertex->host_lids];
	}
	return number;
}

/* Each level has the slots of its best cabled switch. A port's further LIDs take the next ones. */
static void deal_slots(struct fill *fill, const uint32_t *number)
{
	const struct graph *graph = fill->graph;
	uint32_t parents[LEVELS_MAX] = { 0 }, stride = 1;
	struct link links[PORT_NUMBER_MAX];

	for (uint32_t u = 0; u < graph->count; u++) {
		uint32_t level = fill->levels->level[u], distinct = 0, uplinks = 0;

		for (unsigned i = list_links(fill, u, links); i--;) {
			uplinks += links[i].slot != UINT32_MAX;
			distinct += links[i].slot != UINT32_MAX && !links[i].parallel;
		}
		fill->slots[level] = MAX(fill->slots[level], uplinks);
		parents[level] = MAX(parents[level], distinct);
	}
	for (unsigned l = 0; l < fill->levels->count; l++) {
		fill->turn[l] = g_new(uint32_t, graph->target_count + 1);
		fill->slot[l] = g_new(uint8_t, graph->target_count + 1);
		for (uint32_t t = 0; t < graph->target_count; t++) {
			uint32_t offset = graph->targets[t].offset;

			fill->turn[l][t] = number[t] / stride + offset / stride;
			fill->slot[l][t] = fill->turn[l][t] % MAX(fill->slots[l], 1);
		}
		stride = MIN(stride * MAX(parents[l], 1), LID_UNICAST_MAX);
	}
}

/* One switch's links, and by destination switch what they offer. */
struct fan {
	uint32_t at;
	struct link links[PORT_NUMBER_MAX];
	unsigned link_count;
	uint8_t port_of_slot[SLOTS_MAX];
	/* The distance that a peer must have to be a candidate, if it is earlier and if it is
	 * later. */
	uint8_t *wanted[2];
	uint8_t *candidates[2]; /* how many links without a slot, and with one */
	uint8_t *only_port; /* where there is just one */
};

enum { FAN_ROWS = 5 };

static void find_wanted(uint8_t *restrict earlier, uint8_t *restrict later,
			const uint8_t *restrict hops, const uint8_t *restrict down, size_t width)
{
	for (size_t t = 0; t < width / VECTOR * VECTOR; t++) {
		earlier[t] = hops[t] == down[t] ? UINT8_MAX : hops[t] - 1;
		later[t] = hops[t] == down[t] ? hops[t] - 1 : UINT8_MAX;
	}
}

static void tally(uint8_t *restrict candidates, uint8_t *restrict only_port,
		  const uint8_t *restrict wanted, const uint8_t *restrict peer, uint8_t port,
		  size_t width)
{
	for (size_t t = 0; t < width / VECTOR * VECTOR; t++) {
		uint8_t fits = peer[t] == wanted[t] ? UINT8_MAX : 0;

		candidates[t] -= fits;
		only_port[t] |= fits & port;
	}
}

static const uint8_t *peer_row(const struct fill *fill, const struct link *link)
{
	return row_of(fill, is_later(fill, link->channel) ? fill->down : fill->hops, link->peer);
}

WIDE_VECTORS static void find_candidates(const struct fill *fill, struct fan *fan)
{
	uint32_t slots = fill->slots[fill->levels->level[fan->at]];

	fan->link_count = list_links(fill, fan->at, fan->links);
	find_wanted(fan->wanted[false], fan->wanted[true], row_of(fill, fill->hops, fan->at),
		    row_of(fill, fill->down, fan->at), fill->width);
	memset(fan->candidates[false], 0, fill->width);
	memset(fan->candidates[true], 0, fill->width);
	memset(fan->only_port, 0, fill->width);
	for (const struct link *link = fan->links; link < fan->links + fan->link_count; link++) {
		uint8_t port = fill->graph->number[link->channel];

		if (link->slot < slots)
			fan->port_of_slot[link->slot] = port;
		tally(fan->candidates[link->slot < slots], fan->only_port,
		      fan->wanted[is_later(fill, link->channel)], peer_row(fill, link), port,
		      fill->width);
	}
}

/* Some slots do not lead to `root`: their targets go round the links that do. */
static void fill_uneven(const struct fill *fill, const struct fan *fan, uint32_t root, uint8_t *row)
{
	const struct graph *graph = fill->graph;
	uint32_t level = fill->levels->level[fan->at], slots = fill->slots[level], count = 0;

	uint8_t ports[PORT_NUMBER_MAX], port_of_slot[SLOTS_MAX];

	memset(port_of_slot, 0, slots + 1);
	for (const struct link *link = fan->links; link < fan->links + fan->link_count; link++) {
		if (peer_row(fill, link)[root] != fan->wanted[is_later(fill, link->channel)][root])
			continue;
		ports[count++] = graph->number[link->channel];
		if (link->slot < slots)
			port_of_slot[link->slot] = graph->number[link->channel];
	}
	for (uint32_t t = graph->vertex[root].first_target;
	     count && t < graph->vertex[root].end_target; t++) {
		uint32_t turn = fill->turn[level][t], slot = fill->slot[level][t];

		if (fan->candidates[true][root])
			turn = turn / slots + slot;
		else if (level)
			turn += graph->targets[t].offset;
		row[graph->targets[t].lid] = port_of_slot[slot] ?: ports[turn % count];
	}
}

/* A table that sends every LID up by its slot. Switches that are cabled alike start from one. */
struct pattern {
	uint8_t port_of_slot[SLOTS_MAX];
	struct lft *lft;
};

static const struct lft *pattern_for(const struct fill *fill, const struct fan *fan,
				     struct pattern *pattern)
{
	const struct target *targets = fill->graph->targets;
	uint32_t level = fill->levels->level[fan->at];
	const uint8_t *slot = fill->slot[level];

	if (pattern->lft && !memcmp(pattern->port_of_slot, fan->port_of_slot, fill->slots[level]))
		return pattern->lft;
	memcpy(pattern->port_of_slot, fan->port_of_slot, SLOTS_MAX);
	pattern->lft = pattern->lft ?: lft_new(fill->routes->top, NULL);
	for (uint32_t t = 0, count = fill->graph->target_count; t < count; t++)
		pattern->lft->port[targets[t].lid] = fan->port_of_slot[slot[t]];
	return pattern->lft;
}

/* Corrects the pattern for the switches that are not reached by every slot. */
static void fill_row(const struct fill *fill, const struct fan *fan, uint8_t *restrict row)
{
	const struct graph *graph = fill->graph;
	const struct target *targets = graph->targets;
	uint32_t slots = fill->slots[fill->levels->level[fan->at]];

	for (uint32_t root = 0; root < graph->count; root++) {
		uint32_t t = graph->vertex[root].first_target, end = graph->vertex[root].end_target;
		unsigned slotted = fan->candidates[true][root];

		if (slots && slotted == slots)
			continue;
		if (root == fan->at) {
			for (; t < end; t++)
				row[targets[t].lid] = targets[t].port;
		} else if (slotted + fan->candidates[false][root] <= 1) {
			for (uint8_t port = fan->only_port[root] ?: NO_ROUTE; t < end; t++)
				row[targets[t].lid] = port;
		} else {
			fill_uneven(fill, fan, root, row);
		}
	}
}

static void fill_rows(void *context, unsigned band, unsigned worker)
{
	const struct fill *fill = context;
	g_autofree uint8_t *rows = g_malloc(FAN_ROWS * fill->width);
	struct fan fan = { .wanted = { row_of(fill, rows, 0), row_of(fill, rows, 1) },
			   .candidates = { row_of(fill, rows, 2), row_of(fill, rows, 3) },
			   .only_port = row_of(fill, rows, 4) };
	struct pattern patterns[LEVELS_MAX] = { 0 };

	(void)worker;
	for (fan.at = band * BAND; fan.at < band_end(band, fill->graph->count); fan.at++) {
		find_candidates(fill, &fan);
		struct lft *lft =
			lft_new(fill->routes->top,
				pattern_for(fill, &fan, &patterns[fill->levels->level[fan.at]]));

		fill_row(fill, &fan, lft->port);
		fill->routes->lft[fill->graph->vertex[fan.at].node] = lft;
	}
	for (unsigned l = 0; l < LEVELS_MAX; l++)
		shared_release(patterns[l].lft);
}

void fill_tables(const struct graph *graph, const struct levels *levels, const uint32_t *order,
		 const port_id *hosts, uint32_t host_count, struct routes *routes, unsigned threads)
{
	uint32_t vectors = (graph->count + VECTOR - 1) / VECTOR;
	g_autofree uint32_t *position = graph_positions(graph, order);
	g_autofree uint32_t *number = number_targets(graph, hosts, host_count);
	g_autofree uint8_t *down = g_malloc((size_t)vectors * VECTOR * graph->count);
	g_autofree uint8_t *hops = g_malloc((size_t)vectors * VECTOR * graph->count);
	struct fill fill = { .graph = graph,
			     .levels = levels,
			     .order = order,
			     .position = position,
			     .routes = routes,
			     .width = (size_t)vectors * VECTOR,
			     .down = down,
			     .hops = hops };

	number_planes(&fill);
	deal_slots(&fill, number);
	parallel_for(threads, (fill.width + STRIP - 1) / STRIP, measure_strip, &fill);
	parallel_for(threads, band_count(graph->count), fill_rows, &fill);
	for (unsigned l = 0; l < levels->count; l++) {
		g_free(fill.turn[l]);
		g_free(fill.slot[l]);
	}
	g_free(fill.plane_index);
	g_free(fill.plane_count);
}
