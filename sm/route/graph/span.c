#include "sm/route/graph/span.h"

#include <glib.h>

enum way { BY_FITTING, BY_REORDERING, BY_FORCE };

struct span {
	struct ranks *ranks;
	const struct graph *graph;
	bool *branch; /* by channel, in both directions */
	uint32_t *sets; /* the pieces that are joined so far */
	uint32_t *root; /* by part */
};

uint8_t *span_along(const struct graph *graph, const uint32_t *order, const uint8_t *dimension)
{
	g_autofree uint32_t *position = graph_positions(graph, order);
	uint8_t *tree = g_malloc0(graph->count + 1);

	for (uint32_t u = 0; u < graph->count; u++) {
		int64_t best = INT64_MAX;

		for_each_channel(graph, u, c) {
			int64_t key = position[graph->to[c]];

			if (key > position[u])
				continue;
			key -= dimension ? (int64_t)dimension[c] * graph->count : 0;
			if (key < best) {
				best = key;
				tree[u] = graph->number[c];
			}
		}
	}
	return tree;
}

uint8_t *span_of_routes(const struct graph *graph, const struct routes *routes)
{
	uint8_t *tree = g_malloc(graph->count + 1);

	for (uint32_t u = 0; u < graph->count; u++)
		tree[u] = routes->tree_uplink[graph->vertex[u].node];
	return tree;
}

void span_store(const struct graph *graph, const uint8_t *tree, struct routes *routes)
{
	memset(routes->tree_uplink, NO_ROUTE, routes->node_count);
	for (uint32_t u = 0; u < graph->count; u++)
		routes->tree_uplink[graph->vertex[u].node] = tree[u];
}

enum { BRANCH_TURNS_MAX = 4 * PORT_NUMBER_MAX };

/* The turns between the cable of `c` and the other branches at its two ends. */
static unsigned list_turns(const struct span *span, port_id c, struct turn *turns)
{
	const struct graph *graph = span->graph;
	const port_id ends[] = { c, graph->reverse[c] };
	unsigned count = 0;

	for (unsigned i = 0; i < G_N_ELEMENTS(ends); i++) {
		const struct vertex *vertex = &graph->vertex[graph->from[ends[i]]];

		for (port_id other = vertex->first; other < vertex->end; other++) {
			if (!span->branch[other] || other == ends[i])
				continue;
			turns[count++] = (struct turn){ graph->reverse[other], ends[i] };
			turns[count++] = (struct turn){ graph->reverse[ends[i]], other };
		}
	}
	return count;
}

static void drop_turns(struct ranks *ranks, const struct turn *turns, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		ranks_drop_many(ranks, turns[i].in, turns[i].out, USES_FOR_GOOD);
}

static bool add_branch(struct span *span, port_id c, enum way way)
{
	const struct graph *graph = span->graph;
	struct turn turns[BRANCH_TURNS_MAX];

	if (union_find_root(span->sets, graph->from[c]) ==
	    union_find_root(span->sets, graph->to[c]))
		return false;
	unsigned count = list_turns(span, c, turns);

	for (unsigned i = 0; i < count; i++) {
		if (way == BY_FORCE)
			ranks_force(span->ranks, turns[i].in, turns[i].out);
		if ((way == BY_FITTING && !ranks_fit(span->ranks, turns[i].in, turns[i].out)) ||
		    !ranks_take_many(span->ranks, turns[i].in, turns[i].out, USES_FOR_GOOD)) {
			drop_turns(span->ranks, turns, i);
			return false;
		}
	}
	span->branch[c] = span->branch[graph->reverse[c]] = true;
	return union_find_join(span->sets, graph->from[c], graph->to[c]);
}

/* Returns how many of the wanted branches it left out. */
static uint32_t add_wanted(struct span *span, const uint8_t *wanted, bool unrouted_too)
{
	uint32_t left = 0;

	for (uint32_t u = 0; u < span->graph->count; u++) {
		port_id c = graph_channel(span->graph, u, wanted[u]);

		if (c != NO_CHANNEL && !span->branch[c])
			left += !((span->graph->routable[c] || unrouted_too) &&
				  add_branch(span, c, BY_REORDERING));
	}
	return left;
}

static bool is_rooted(struct span *span, uint32_t u)
{
	return union_find_root(span->sets, u) ==
	       union_find_root(span->sets, span->root[span->graph->vertex[u].part]);
}

/* Joins pieces to their roots wherever that way allows. False if it joined none. */
static bool extend(struct span *span, enum way way)
{
	const struct graph *graph = span->graph;
	bool grown = false;

	for (uint32_t u = 0; u < graph->count; u++) {
		if (is_rooted(span, u))
			continue;
		for_each_channel(graph, u, c)
			grown |= is_rooted(span, graph->to[c]) && add_branch(span, c, way);
	}
	return grown;
}

/* The uses that forcing this branch would evict, at most. It stops counting at `limit`. */
static uint64_t force_cost(const struct span *span, port_id c, uint64_t limit)
{
	struct turn turns[BRANCH_TURNS_MAX];
	uint64_t cost = 0;

	for (unsigned i = list_turns(span, c, turns); i-- && cost < limit;)
		cost += ranks_force_cost(span->ranks, turns[i].in, turns[i].out, limit - cost);
	return cost;
}

static bool force_one(struct span *span)
{
	const struct graph *graph = span->graph;
	uint64_t least = UINT64_MAX;
	int64_t effort = span->ranks->effort;
	port_id best = NO_CHANNEL;

	for (uint32_t u = 0; u < graph->count; u++) {
		if (is_rooted(span, u))
			continue;
		for_each_channel(graph, u, c) {
			if (!is_rooted(span, graph->to[c]) ||
			    effort - span->ranks->effort > FORCE_CHOICE_EFFORT)
				continue;
			uint64_t cost = force_cost(span, c, least);

			if (cost < least) {
				least = cost;
				best = c;
			}
		}
	}
	return best != NO_CHANNEL && add_branch(span, best, BY_FORCE);
}

/* NULL if the branches do not span. */
static uint8_t *orient(struct span *span)
{
	const struct graph *graph = span->graph;
	g_autofree uint32_t *queue = numbers_new(graph->count, 0);
	g_autofree uint8_t *tree = g_malloc0(graph->count + 1);
	uint32_t count = 0;

	for (uint32_t u = 0; u < graph->count; u++)
		if (span->root[graph->vertex[u].part] == u)
			queue[count++] = u;
	for (uint32_t head = 0; head < count; head++) {
		uint32_t u = queue[head];

		for (port_id c = graph->vertex[u].first; c < graph->vertex[u].end; c++) {
			if (!span->branch[c] || graph->number[c] == tree[u])
				continue;
			tree[graph->to[c]] = graph->far_number[c];
			queue[count++] = graph->to[c];
		}
	}
	return count == graph->count ? g_steal_pointer(&tree) : NULL;
}

static void drop_branches(struct span *span)
{
	struct turn turns[BRANCH_TURNS_MAX];

	for (port_id c = 0; c < span->graph->fabric->port_count; c++) {
		if (!span->branch[c])
			continue;
		drop_turns(span->ranks, turns, list_turns(span, c, turns));
		span->branch[c] = span->branch[span->graph->reverse[c]] = false;
	}
}

static struct span span_begin(struct ranks *ranks)
{
	const struct graph *graph = ranks->graph;

	return (struct span){ ranks, graph, g_new0(bool, graph->fabric->port_count + 1),
			      union_find_new(graph->count + 1), numbers_in_order(graph->count) };
}

static void span_end(struct span *span)
{
	g_free(span->branch);
	g_free(span->sets);
	g_free(span->root);
}

static uint8_t *try_span(struct ranks *ranks, const uint8_t *wanted, enum span_effort effort)
{
	struct span span = span_begin(ranks);

	for (uint32_t u = span.graph->count; u--;)
		if (!wanted[u])
			span.root[span.graph->vertex[u].part] = u;
	add_wanted(&span, wanted, effort == SPAN_STAY || effort == SPAN_EXACT);
	while (effort != SPAN_EXACT &&
	       (extend(&span, BY_FITTING) || (ranks->flexible && extend(&span, BY_REORDERING)) ||
		(effort == SPAN_FORCE && force_one(&span))))
		;
	uint8_t *tree = orient(&span);

	if (!tree)
		drop_branches(&span);
	span_end(&span);
	return tree;
}

uint8_t *span_fit(struct ranks *ranks, const uint8_t *wanted, enum span_effort effort)
{
	uint8_t *tree = effort == SPAN_STAY ? try_span(ranks, wanted, SPAN_FIT) : NULL;

	return tree ?: try_span(ranks, wanted, effort);
}

bool span_hold(struct ranks *ranks, const uint8_t *branches)
{
	struct span span = span_begin(ranks);
	uint32_t left = add_wanted(&span, branches, true);

	span_end(&span);
	return !left;
}

void span_drop(struct ranks *ranks, const uint8_t *tree)
{
	struct span span = span_begin(ranks);

	for (uint32_t u = 0; u < span.graph->count; u++) {
		port_id c = graph_channel(span.graph, u, tree[u]);

		if (c != NO_CHANNEL)
			span.branch[c] = span.branch[span.graph->reverse[c]] = true;
	}
	drop_branches(&span);
	span_end(&span);
}
