/*
 * An entry may move once every turn that a packet could then make is allowed: into it from any
 * entry that points here, or did since the last flush, and out of it into whatever the next switch
 * holds during the wave. A working entry also waits until its new next hop works.
 */
#include "sm/route/waves/scheduler.h"

struct turns {
	unsigned count;
	struct turn turn[PORT_NUMBER_MAX + 2];
};

static void add_turn(struct turns *turns, port_id in, port_id out)
{
	turns->turn[turns->count].in = in;
	turns->turn[turns->count++].out = out;
}

/* The turns that packets for a LID could make into and out of a channel. */
static void list_turns(const struct scheduler *scheduler, port_id c, lid_t lid, struct turns *turns)
{
	/* Copies let the compiler keep their pointers in registers. */
	const struct graph copy = *scheduler->graph, *graph = &copy;
	const uint8_t **flushed = scheduler->flushed.rows, **after = scheduler->after.rows;
	const struct vertex *vertex = &graph->vertex[graph->from[c]];
	uint32_t v = graph->to[c];

	turns->count = 0;
	add_turn(turns, c, graph_channel(graph, v, scheduler->before.rows[v][lid]));
	add_turn(turns, c, graph_channel(graph, v, scheduler->after.rows[v][lid]));
	for (port_id back = vertex->first, end = vertex->end; back < end; back++) {
		uint32_t x = graph->to[back];

		if (x < graph->count && (flushed[x][lid] == graph->far_number[back] ||
					 after[x][lid] == graph->far_number[back]))
			add_turn(turns, graph->reverse[back], c);
	}
}

bool moves_take_turns(struct scheduler *scheduler, port_id c, lid_t lid)
{
	struct ranks *ranks = scheduler->lanes[scheduler->after.routes->lane[lid]].ranks;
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
