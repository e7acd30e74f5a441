/*
 * graph: the switches of a fabric, the cables between them and the LIDs to reach, laid out for the
 * routers.
 *
 * Switches are numbered in GUID order, so that no result depends on the order of discovery. A
 * channel is one direction of a cable between two switches, and is named by the port_id that sends:
 * what is kept by channel therefore carries over from one fabric to the next.
 *
 * This folder holds what routers, repairs and waves all reason with, and chooses no unicast route:
 *
 *  - shape, with levels and dimensions: what the cables alone tell. It guides balance, not safety;
 *  - ranks, with reorder.c, evict.c and inherit.c: the order of channels that rules out credit
 * loops;
 *  - span: a tree that fits the ranks, for multicast and as the way that is always open;
 *  - sift: which turns to keep when not all of them fit;
 *  - load, with measure.c: the paths on each channel, and the price of one more.
 */
#pragma once

#include "ib/base/union_find.h"
#include "ib/routes.h"

#define NO_CHANNEL NO_PORT
#define NO_SWITCH UINT32_MAX

struct vertex {
	node_id node;
	port_id base; /* of port 0 */
	port_id first, end; /* a range that holds all of its channels, and maybe other ports */
	uint32_t part; /* the lowest switch that it is connected to */
	uint32_t first_target, end_target; /* its own LIDs, aggregation nodes', and then hosts' */
	uint32_t fastest; /* of its channels, in Mb/s */
	uint16_t hosts, host_lids;
	uint8_t aggregators; /* aggregation nodes, which are no hosts */
	uint8_t ports;
	bool has_unrouted; /* a channel that is marked so, routable or not */
	bool has_loopback; /* a cable between two of its own ports */
	bool is_unchanged; /* its number, cables and LIDs are those of the graph that it follows */
};

/* A LID to route to. */
struct target {
	lid_t lid;
	uint32_t root; /* the last switch on the way */
	uint8_t port; /* by which it leaves that switch; 0 for the switch's own */
	uint8_t offset; /* from the first LID of its port */
	bool is_host;
};

struct graph {
	const struct fabric *fabric;
	uint32_t count; /* of switches */
	struct vertex *vertex;
	uint32_t *switch_of; /* by node; NO_SWITCH for the rest */

	/* By port. For one that is no channel, `to` is `count`. */
	uint32_t *from, *to;
	port_id *reverse;
	uint8_t *number, *far_number; /* the port numbers at its two ends */
	bool *routable; /* a channel that new routes may use */
	float *slowness; /* 1 on the fastest cables, 2 on those of half that speed */
	uint32_t channel_count; /* routable ones */
	uint32_t fastest, aggregators;
	uint8_t radix;
	bool has_bridges; /* unrouted cables that had to stay routable */
	bool follows; /* it has the switches and parts of the graph that it was made from */

	/* By switch. */
	struct target *targets;
	uint32_t target_count;
	lid_t top;
	const struct target **target_of; /* by LID */
};

/* The graph does not outlive the fabric. Unrouted cables stay routable where nothing else joins. */
struct graph *graph_new(const struct fabric *fabric);
/* The same graph, but made from an earlier one's if only some cables and hosts have changed. */
struct graph *graph_after(const struct graph *old, const struct fabric *fabric);
void graph_free(struct graph *graph);

/* The steps that both take. Until it is weighed, a channel's `slowness` holds its speed. */
void graph_add_channels(struct graph *graph, uint32_t u);
void graph_weigh_channels(struct graph *graph, uint32_t u);
void graph_add_targets(struct graph *graph, uint32_t u);

#define for_each_channel(graph, u, c)                                                              \
	for (port_id c = (graph)->vertex[u].first; (c) < (graph)->vertex[u].end; (c)++)            \
		if ((graph)->routable[c])

/* The channel that a table entry of switch `u` names, routable or not, or NO_CHANNEL. */
static inline port_id graph_channel(const struct graph *graph, uint32_t u, uint8_t entry)
{
	const struct vertex *vertex = &graph->vertex[u];

	return entry <= vertex->ports && graph->to[vertex->base + entry] < graph->count ?
		       vertex->base + entry :
		       NO_CHANNEL;
}

/* The channel by which packets for a LID go on after `c`. Either may be NO_CHANNEL. */
static inline port_id graph_follow(const struct graph *graph, const uint8_t **rows, port_id c,
				   lid_t lid)
{
	return c == NO_CHANNEL ? c : graph_channel(graph, graph->to[c], rows[graph->to[c]][lid]);
}

static inline const struct target *graph_target(const struct graph *graph, lid_t lid)
{
	return lid <= graph->top ? graph->target_of[lid] : NULL;
}

static inline bool graph_is_host_lid(const struct graph *graph, lid_t lid)
{
	const struct target *target = graph_target(graph, lid);

	return target && target->is_host;
}

uint32_t graph_count_parts(const struct graph *graph);

/* The size of a routing job: every channel, looked at for every LID. */
static inline double graph_visits(const struct graph *graph)
{
	return (double)graph->target_count * graph->channel_count + 1;
}

/*
 * Breadth first from the `count` switches in `queue`, over those whose `distance` is UINT32_MAX.
 * Returns how many are in the queue at the end.
 */
uint32_t graph_flood(const struct graph *graph, uint32_t *queue, uint32_t count,
		     uint32_t *distance);
/* All switches: breadth first from `seed`, and then each other part. Free with g_free(). */
uint32_t *graph_order_from(const struct graph *graph, uint32_t seed);
/* The position of each switch in such an order. Free with g_free(). */
uint32_t *graph_positions(const struct graph *graph, const uint32_t *order);

/* Each switch's table, or an empty one. It is stale once a table is replaced. Free with g_free().
 */
const uint8_t **graph_rows(const struct graph *graph, const struct routes *routes);
/* Whether the packets that switch `u` sends to a LID arrive, by such tables. */
bool entry_delivers(const struct graph *graph, const uint8_t **rows, uint32_t u, lid_t lid);

/* Threads take switches or LIDs a band at a time. */
enum { BAND = 64 };

static inline unsigned band_count(uint32_t count)
{
	return (count + BAND - 1) / BAND;
}

static inline uint32_t band_end(unsigned band, uint32_t count)
{
	return (band + 1) * BAND < count ? (band + 1) * BAND : count;
}

/* An array of `count` times `value`. Free with g_free(). */
uint32_t *numbers_new(uint32_t count, uint32_t value);

/* 0, 1, 2 and so on. Free with g_free(). */
static inline uint32_t *numbers_in_order(uint32_t count)
{
	return union_find_new(count + 1);
}
