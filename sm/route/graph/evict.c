/*
 * Makes room for a turn that would close a cycle, by letting go of the held turns with the fewest
 * uses in all. They are a minimum cut between its two channels, which Dinic's method finds.
 */
#include <glib.h>

#include "sm/route/graph/ranks.h"

struct flow {
	struct ranks *ranks;
	port_id source, sink;
	uint32_t *sent; /* by turn */
	uint32_t *level; /* by channel: 1 at the source, 0 if out of reach */
	port_id *reached, *path;
	uint32_t reached_count;
};

static struct flow flow_begin(struct ranks *ranks, port_id a, port_id b)
{
	return (struct flow){ .ranks = ranks,
			      .source = b,
			      .sink = a,
			      .sent = g_new0(uint32_t, ranks->turn_count),
			      .level = g_new0(uint32_t, ranks->graph->fabric->port_count),
			      .reached = ranks->found[FORWARD],
			      .path = ranks->found[BACKWARD] };
}

static void flow_end(struct flow *flow)
{
	g_free(flow->sent);
	g_free(flow->level);
}

static uint32_t *sent_through(const struct flow *flow, port_id a, port_id b)
{
	return flow->sent + (ranks_uses(flow->ranks, a, b) - flow->ranks->uses);
}

/* Against a turn, there is room to take back what was sent through it. */
static uint32_t room(const struct flow *flow, port_id from, port_id to)
{
	if (!ranks_fit(flow->ranks, from, to))
		return *sent_through(flow, to, from);
	return flow->ranks->rank[to] > flow->ranks->rank[flow->sink] ?
		       0 :
		       *ranks_uses(flow->ranks, from, to) - *sent_through(flow, from, to);
}

static unsigned list_adjacent(const struct flow *flow, port_id c, port_id list[2 * PORT_NUMBER_MAX])
{
	unsigned count = ranks_neighbours(flow->ranks, c, FORWARD, list);

	flow->ranks->effort--;
	return count + ranks_neighbours(flow->ranks, c, BACKWARD, list + count);
}

/* False if the sink is out of reach: then `reached` holds the source's side of the cut. */
static bool find_levels(struct flow *flow)
{
	port_id list[2 * PORT_NUMBER_MAX];

	while (flow->reached_count)
		flow->level[flow->reached[--flow->reached_count]] = 0;
	flow->level[flow->reached[flow->reached_count++] = flow->source] = 1;
	for (uint32_t head = 0; head < flow->reached_count && !flow->level[flow->sink]; head++) {
		port_id c = flow->reached[head];

		for (unsigned i = list_adjacent(flow, c, list); i--;)
			if (!flow->level[list[i]] && room(flow, c, list[i]))
				flow->level[flow->reached[flow->reached_count++] = list[i]] =
					flow->level[c] + 1;
	}
	return flow->level[flow->sink];
}

static port_id step_on(const struct flow *flow, port_id c)
{
	port_id list[2 * PORT_NUMBER_MAX];

	for (unsigned i = list_adjacent(flow, c, list); i--;)
		if (flow->level[list[i]] == flow->level[c] + 1 && room(flow, c, list[i]))
			return list[i];
	return NO_CHANNEL;
}

/* Along one path that goes up the levels. Returns how much, or 0 if there is none. */
static uint32_t send_more(struct flow *flow)
{
	port_id *path = flow->path;
	uint32_t length = 1, amount = UINT32_MAX;

	for (path[0] = flow->source; length && path[length - 1] != flow->sink;) {
		path[length] = step_on(flow, path[length - 1]);
		if (path[length] == NO_CHANNEL)
			flow->level[path[--length]] = 0;
		else
			length++;
	}
	for (uint32_t i = 1; i < length; i++)
		amount = MIN(amount, room(flow, path[i - 1], path[i]));
	for (uint32_t i = 1; i < length; i++) {
		if (ranks_fit(flow->ranks, path[i - 1], path[i]))
			*sent_through(flow, path[i - 1], path[i]) += amount;
		else
			*sent_through(flow, path[i], path[i - 1]) -= amount;
	}
	return length ? amount : 0;
}

static uint64_t saturate(struct flow *flow, uint64_t limit)
{
	uint64_t total = 0;

	while (total < limit && find_levels(flow))
		for (uint32_t amount; total < limit && (amount = send_more(flow));)
			total += amount;
	return total;
}

uint64_t ranks_force_cost(struct ranks *ranks, port_id a, port_id b, uint64_t limit)
{
	if (ranks_fit(ranks, a, b))
		return 0;
	struct flow flow = flow_begin(ranks, a, b);
	uint64_t cost = saturate(&flow, limit);

	flow_end(&flow);
	return cost;
}

void ranks_force(struct ranks *ranks, port_id a, port_id b)
{
	if (ranks_fit(ranks, a, b))
		return;
	struct flow flow = flow_begin(ranks, a, b);
	port_id list[PORT_NUMBER_MAX];

	saturate(&flow, UINT64_MAX);
	for (uint32_t at = 0; at < flow.reached_count; at++) {
		port_id c = flow.reached[at];

		for (unsigned i = ranks_neighbours(ranks, c, FORWARD, list); i--;)
			if (!flow.level[list[i]] && *sent_through(&flow, c, list[i]))
				ranks_drop_many(ranks, c, list[i], *ranks_uses(ranks, c, list[i]));
	}
	flow_end(&flow);
	ranks_forget_refusals(ranks);
	ranks_reorder(ranks, a, b);
}
