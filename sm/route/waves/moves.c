/*
 * An entry may move once every turn that a packet could then make is allowed: into it from any
 * entry that points here, or did since the last flush, and out of it into whatever the next switch
 * holds during the wave. A working entry also waits until its new next hop works.
 *
 * The turn after a split cable counts only if its switch is fed, which means that some entry points
 * there or did since the last flush. So a move also asks for the turns of the switch that it feeds.
 */
#include "sm/route/waves/scheduler.h"

struct turns {
	unsigned count;
	struct turn turn[PORT_NUMBER_MAX + 6];
};

static void add_turn(struct turns *turns, port_id in, port_id out)
{
	turns->turn[turns->count].in = in;
	turns->turn[turns->count++].out = out;
}

/* Whether packets for a LID may come in over the cable of `back`. */
static inline bool feeds(const struct scheduler *scheduler, const struct graph *graph, port_id back,
			 lid_t lid)
{
	uint32_t x = graph->to[back];

	return x < graph->count && (scheduler->flushed.rows[x][lid] == graph->far_number[back] ||
				    scheduler->after.rows[x][lid] == graph->far_number[back]);
}

static bool is_fed(const struct scheduler *scheduler, uint32_t u, lid_t lid)
{
	const struct graph *graph = scheduler->graph;

	for (port_id back = graph->vertex[u].first; back < graph->vertex[u].end; back++)
		if (feeds(scheduler, graph, back, lid))
			return true;
	return false;
}

static inline bool turn_counts(const struct scheduler *scheduler, port_id c, lid_t lid)
{
	return !lanes_split(scheduler->ranks->lanes, c) ||
	       is_fed(scheduler, scheduler->graph->from[c], lid);
}

static inline void add_turns_after(const struct scheduler *scheduler, port_id c, lid_t lid,
				   struct turns *turns)
{
	add_turn(turns, c, graph_follow(scheduler->graph, scheduler->before.rows, c, lid));
	add_turn(turns, c, graph_follow(scheduler->graph, scheduler->after.rows, c, lid));
}

/* The turns that packets for a LID could need if they are sent down a channel. */
static void list_turns(const struct scheduler *scheduler, port_id c, lid_t lid, struct turns *turns)
{
	/* A copy lets the compiler keep its pointers in registers. */
	const struct graph copy = *scheduler->graph, *graph = &copy;
	const struct vertex *vertex = &graph->vertex[graph->from[c]];
	const struct lanes *lanes = scheduler->ranks->lanes;
	const uint8_t **states[] = { scheduler->before.rows, scheduler->after.rows };

	turns->count = 0;
	if (turn_counts(scheduler, c, lid))
		add_turns_after(scheduler, c, lid, turns);
	for (unsigned i = 0; lanes && i < G_N_ELEMENTS(states); i++) {
		port_id second = graph_follow(graph, states[i], c, lid);

		if (lanes_split(lanes, second))
			add_turns_after(scheduler, second, lid, turns);
	}
	/* This very move may feed a neighbour that sends back. */
	for (port_id back = vertex->first, end = vertex->end; back < end; back++)
		if (feeds(scheduler, graph, back, lid) &&
		    (graph->to[back] == graph->to[c] ||
		     turn_counts(scheduler, graph->reverse[back], lid)))
			add_turn(turns, graph->reverse[back], c);
}

bool moves_take_turns(struct scheduler *scheduler, port_id c, lid_t lid)
{
	struct ranks *ranks = scheduler->ranks;
	struct turns turns;
	unsigned taken = 0;

	list_turns(scheduler, c, lid, &turns);
	while (taken < turns.count &&
	       ranks_take(ranks, turns.turn[taken].in, turns.turn[taken].out))
		taken++;
	if (taken == turns.count)
		return true;
	while (taken--)
		ranks_drop(ranks, turns.turn[taken].in, turns.turn[taken].out);
	return false;
}

/* Holds the turns that the move needs. */
static bool may_move(struct scheduler *scheduler, uint32_t u, lid_t lid)
{
	const struct graph *graph = scheduler->graph;
	const uint8_t **rows = scheduler->before.rows;
	port_id c = graph_channel(graph, u, scheduler->goal[u][lid]);

	return c == NO_CHANNEL || ((!entry_delivers(graph, rows, u, lid) ||
				    entry_delivers(graph, rows, graph->to[c], lid)) &&
				   moves_take_turns(scheduler, c, lid));
}

/* Moves what may move in one switch's pending blocks. If that is all, no table is copied. */
static void move_entries(struct scheduler *scheduler, const struct block *blocks, unsigned count,
			 bool hosts_only, lid_t *moves)
{
	uint64_t waiting = scheduler->waiting;
	uint32_t u = blocks[0].at, move_count = 0;

	for (unsigned i = 0; i < count; i++) {
		struct block block = blocks[i];
		bool may_wait = hosts_only && !block_serves_hosts(scheduler, block);

		for_each_difference(scheduler, block, lid) {
			if (!may_wait && may_move(scheduler, u, lid))
				moves[move_count++] = lid;
			else
				scheduler->waiting++;
		}
	}
	if (scheduler->waiting == waiting) {
		pending_take_goal(scheduler, u);
		scheduler->changed += move_count;
		return;
	}
	for (uint32_t i = 0; i < move_count; i++)
		pending_set(scheduler, u, moves[i], scheduler->goal[u][moves[i]]);
}

void moves_make(struct scheduler *scheduler, bool hosts_only)
{
	const struct block *blocks = (const struct block *)scheduler->pending->data;
	g_autofree lid_t *moves = g_new(lid_t, scheduler->after.routes->top + 1);

	scheduler->waiting = 0;
	for (unsigned first = 0, end = 0; first < scheduler->pending->len; first = end) {
		while (end < scheduler->pending->len && blocks[end].at == blocks[first].at)
			end++;
		move_entries(scheduler, blocks + first, end - first, hosts_only, moves);
	}
}
