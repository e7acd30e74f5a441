/*
 * Entries move in rounds of waves, with a flush between one round and the next.
 *
 * If old and new turns fit the same ranks, some entry can always move, so that is the state to be
 * in. Otherwise it first tries a few rounds on ranks of the moment, and then blanks the old
 * entries that are still in the way.
 */
#include "sm/route/graph/sift.h"
#include "sm/route/graph/span.h"
#include "sm/route/waves/scheduler.h"

enum { LOOSE_ROUNDS_MAX = 4, PATIENT_ROUNDS_MAX = 32, BLOCKS_WORTH_A_WAVE = 8 };

/* Counting turns lets more entries move before a flush, but reads all of the tables. */
enum { COUNTED_ENTRIES_MAX = 1 << 22 };

static void blank(struct scheduler *scheduler, uint32_t u, lid_t lid)
{
	bool works = entry_delivers(scheduler->graph, scheduler->before.rows, u, lid);

	scheduler->blanked += works;
	scheduler->blanks_wait |= works;
	pending_set(scheduler, u, lid, NO_ROUTE);
}

/* The channel of an old entry that is still in force, or NO_CHANNEL. */
static port_id old_channel(const struct scheduler *scheduler, uint32_t u, lid_t lid)
{
	return graph_channel(scheduler->graph, u, scheduler->after.rows[u][lid]);
}

static void admit(struct scheduler *scheduler, uint32_t u, lid_t lid)
{
	port_id c = old_channel(scheduler, u, lid);

	if (c == NO_CHANNEL || !scheduler->common)
		return;
	uint32_t v = scheduler->graph->to[c];

	/* If the goal has no entry here, those that lead here are pending too, and have their turn.
	 */
	if (scheduler->goal[u][lid] == NO_ROUTE && scheduler->goal[v][lid] == NO_ROUTE &&
	    !scheduler->ranks->lanes)
		scheduler->common = ranks_fit(
			scheduler->ranks, c,
			graph_channel(scheduler->graph, v, scheduler->after.rows[v][lid]));
	else
		scheduler->common = moves_take_turns(scheduler, c, lid);
}

/* An entry that leads nowhere only keeps others waiting. */
static void blank_if_broken(struct scheduler *scheduler, uint32_t u, lid_t lid)
{
	const struct graph *graph = scheduler->graph;

	if (graph_channel(graph, u, scheduler->after.rows[u][lid]) != NO_CHANNEL &&
	    !entry_delivers(graph, scheduler->after.rows, u, lid))
		pending_set(scheduler, u, lid, NO_ROUTE);
}

/* A cable that was moved may now lead back into its own switch, and so to the same entry. */
static void blank_if_circling(struct scheduler *scheduler, uint32_t u, lid_t lid)
{
	const struct vertex *vertex = &scheduler->graph->vertex[u];
	const struct port *ports = scheduler->graph->fabric->ports;
	uint8_t entry = scheduler->after.rows[u][lid];
	port_id peer = entry <= vertex->ports ? ports[vertex->base + entry].peer : NO_PORT;

	if (peer != NO_PORT && ports[peer].node == vertex->node)
		pending_set(scheduler, u, lid, NO_ROUTE);
}

/* Ranks that start as the goal's, and hold the multicast tree of `routes`. */
static struct ranks *ranks_of_tree(const struct scheduler *scheduler, const struct routes *routes)
{
	struct ranks *ranks = ranks_share(scheduler->graph, scheduler->candidate->ranks);

	lanes_assign(&ranks->lanes, scheduler->after.routes->lanes);
	if (!routes)
		return ranks;
	g_autofree uint8_t *tree = span_of_routes(scheduler->graph, routes);

	ranks_count(ranks);
	span_hold(ranks, tree);
	if (scheduler->obstacle)
		scheduler->obstacle->hold(scheduler->obstacle, ranks);
	ranks_limit_effort(ranks);
	return ranks;
}

/* Takes such ranks, which hold the tables that are given too. */
static bool reset_ranks(struct scheduler *scheduler, const struct routes *first,
			const struct routes *second)
{
	const struct plan_basis *candidate = scheduler->candidate;

	ranks_free(scheduler->ranks);
	scheduler->ranks = ranks_of_tree(scheduler, first);
	if (!first)
		return true;
	ranks_hold_tables(scheduler->ranks, first, 1, candidate->threads);
	if (second)
		ranks_hold_tables(scheduler->ranks, second, 1, candidate->threads);
	return ranks_sort(scheduler->ranks);
}

static void blank_refused(struct scheduler *scheduler)
{
	for (uint32_t u = 0; u < scheduler->graph->count; u++)
		for (lid_t lid = 1; lid <= scheduler->after.routes->top; lid++)
			if (ranks_lack_turn(scheduler->ranks, scheduler->after.rows, u, lid))
				blank(scheduler, u, lid);
	pending_find(scheduler);
}

/*
 * Blanks old entries until the rest share ranks with the goal, those on paths between hosts last.
 * With `spare_hosts` it only breaks the tables' own loops instead, if that spares all such paths.
 */
static void clear_the_way(struct scheduler *scheduler, bool spare_hosts)
{
	struct sift *sift = sift_new(scheduler->graph, scheduler->after.routes);

	reset_ranks(scheduler, scheduler->candidate->routes, NULL);
	uint64_t cut = sift_hold_host_turns(sift, scheduler->ranks);

	scheduler->common = true;
	if (cut && spare_hosts) {
		struct ranks *own = ranks_of_tree(scheduler, scheduler->after.routes);

		if (!sift_hold_host_turns(sift, own)) {
			ranks_free(scheduler->ranks);
			scheduler->ranks = g_steal_pointer(&own);
			scheduler->common = false;
			cut = 0;
		}
		ranks_free(own);
	}
	sift_hold_other_turns(sift, scheduler->ranks);
	sift_free(sift);
	blank_refused(scheduler);
	scheduler->host_paths_cut += cut;
}

/* Chooses the ranks for a round. False if the tables of the moment hold a loop. */
static bool prepare_ranks(struct scheduler *scheduler)
{
	if (!scheduler->counted) {
		reset_ranks(scheduler, NULL, NULL);
		scheduler->common = true;
		pending_visit(scheduler, admit);
	}
	scheduler->common =
		scheduler->common ||
		reset_ranks(scheduler, scheduler->candidate->routes, scheduler->after.routes);
	return scheduler->common || reset_ranks(scheduler, scheduler->after.routes, NULL);
}

static void add_wave(struct scheduler *scheduler, const struct routes *routes)
{
	struct wave wave = { shared_hold(routes), scheduler->flush && scheduler->waves->len };

	g_array_append_val(scheduler->waves, wave);
	scheduler->flush = false;
}

/* Ends the wave in hand. Blanks for entries that are broken anyway join the wave before them. */
static void commit(struct scheduler *scheduler, bool only_blanks)
{
	GArray *waves = scheduler->waves;

	if (!scheduler->changed)
		return;
	pending_retire(scheduler);
	/* With nothing pending, nothing is edited again. */
	(scheduler->pending->len ? tables_set : tables_share)(scheduler->graph, &scheduler->before,
							      scheduler->after.routes);
	if (only_blanks && waves->len && !scheduler->flush && !scheduler->blanks_wait) {
		struct wave *last = &g_array_index(waves, struct wave, waves->len - 1);

		shared_release(last->routes);
		last->routes = shared_hold(scheduler->before.routes);
	} else {
		add_wave(scheduler, scheduler->before.routes);
	}
	scheduler->changed = 0;
	scheduler->blanks_wait = false;
}

static void flush(struct scheduler *scheduler)
{
	commit(scheduler, true);
	tables_share(scheduler->graph, &scheduler->flushed, scheduler->before.routes);
	scheduler->flush = true;
}

/* Whether the hosts would wait noticeably for blocks that only change the ways to switches. */
static bool hosts_go_first(const struct scheduler *scheduler)
{
	unsigned others = 0;

	for (unsigned i = 0; !scheduler->waves->len && i < scheduler->pending->len; i++)
		others += !block_serves_hosts(scheduler,
					      g_array_index(scheduler->pending, struct block, i));
	return others >= BLOCKS_WORTH_A_WAVE && 5 * others >= scheduler->pending->len;
}

/* Waves that need no flush between them. Returns whether any entry moved. */
static bool run_round(struct scheduler *scheduler)
{
	bool moved = false;

	for (bool hosts_only = hosts_go_first(scheduler);; hosts_only = false) {
		moves_make(scheduler, hosts_only);
		if (!scheduler->changed && !hosts_only)
			return moved;
		moved |= scheduler->changed > 0;
		commit(scheduler, false);
		if (!scheduler->waiting)
			return moved;
	}
}

static void run(struct scheduler *scheduler)
{
	/* The broken paths of a repair wait for these rounds. A takeover is in no such hurry. */
	unsigned rounds = scheduler->candidate->is_adopted ? PATIENT_ROUNDS_MAX : LOOSE_ROUNDS_MAX;

	for (uint32_t u = 0; u < scheduler->graph->count; u++) {
		if (scheduler->graph->vertex[u].has_loopback) {
			pending_visit(scheduler, blank_if_circling);
			break;
		}
	}
	for (unsigned round = 1;; round++) {
		if (!scheduler->common && !prepare_ranks(scheduler)) {
			scheduler->breaks_loop = true;
			clear_the_way(scheduler, true);
		}
		if (scheduler->changed)
			flush(scheduler);
		bool moved = run_round(scheduler);

		if (!scheduler->waiting)
			return;
		pending_visit(scheduler, blank_if_broken);
		if (!scheduler->common && (round >= rounds || !(moved || scheduler->changed)))
			clear_the_way(scheduler, false);
		flush(scheduler);
	}
}

/* The branches of the goal's tree that `have` has too. True if that is all of them. */
static bool keep_branches(const struct plan_basis *candidate, struct routes *have)
{
	const struct graph *graph = candidate->graph;
	g_autofree uint8_t *old = span_of_routes(graph, have);
	g_autofree uint8_t *tree = span_of_routes(graph, candidate->routes);
	bool all = true;

	for (uint32_t u = 0; u < graph->count; u++) {
		port_id c = graph_channel(graph, u, tree[u]);

		if (c != NO_CHANNEL && old[u] != tree[u] &&
		    old[graph->to[c]] != graph->far_number[c]) {
			tree[u] = NO_ROUTE;
			all = false;
		}
	}
	span_store(graph, tree, have);
	return all;
}

static void destroy(void *object)
{
	struct waves *waves = object;

	for (unsigned i = 0; i < waves->count; i++)
		shared_release(waves->wave[i].routes);
	g_free(waves->wave);
	g_free(waves);
}

struct waves *waves_new(GArray *list)
{
	struct waves *waves = g_new0(struct waves, 1);

	shared_init(waves, destroy);
	waves->count = list->len;
	waves->wave = (struct wave *)g_array_free(list, false);
	return waves;
}

/* Whether the goal only fills blanks: then every mix is a part of it. */
static bool only_fills(const struct scheduler *scheduler)
{
	for (unsigned i = 0; i < scheduler->pending->len; i++) {
		struct block block = g_array_index(scheduler->pending, struct block, i);

		for_each_difference(scheduler, block, lid)
			if (scheduler->after.rows[block.at][lid] != NO_ROUTE)
				return false;
	}
	return true;
}

/* It has only the switches that are there, and the lanes of both sides. */
struct routes *waves_start(const struct plan_basis *candidate, const struct routes *have,
			   bool *same_tree)
{
	const struct routes *goal = candidate->routes;
	struct routes *routes = have ? routes_copy(have, goal->node_count, goal->top) :
				       routes_new(goal->node_count, goal->top);
	const struct lanes *lanes = lanes_join(routes->lanes, goal->lanes);

	shared_release(routes->lanes);
	routes->lanes = lanes;
	for (node_id node = 0; node < routes->node_count; node++)
		if (candidate->graph->switch_of[node] == NO_SWITCH)
			g_clear_pointer(&routes->lft[node], shared_release);
	*same_tree = keep_branches(candidate, routes);
	return routes;
}

static struct waves *schedule(const struct plan_basis *candidate, const struct routes *have,
			      struct obstacle *obstacle, bool counted)
{
	const struct graph *graph = candidate->graph;
	g_autofree const uint8_t **goal = graph_rows(graph, candidate->routes);
	struct scheduler scheduler = { .candidate = candidate,
				       .graph = graph,
				       .obstacle = obstacle,
				       .counted = counted,
				       .goal = goal,
				       .pending = g_array_new(false, false, sizeof(struct block)),
				       .waves = g_array_new(false, false, sizeof(struct wave)) };
	bool same_tree;
	struct routes *start = waves_start(candidate, have, &same_tree);
	/* Then it serves for the tables that are only read. */
	bool suits = have && have->top >= start->top && have->node_count >= start->node_count;
	struct tables *tables[] = { &scheduler.flushed, &scheduler.before, &scheduler.after };

	tables_share(graph, &scheduler.flushed, suits ? have : start);
	tables_share(graph, &scheduler.before, suits ? have : start);
	(suits ? tables_share : tables_set)(graph, &scheduler.after, start);
	if (have)
		pending_find(&scheduler);
	if (!only_fills(&scheduler))
		run(&scheduler);
	/* New multicast branches may not meet packets that are still on their old way. */
	if (scheduler.waves->len && !same_tree && !scheduler.common)
		scheduler.flush = true;
	/* Nor may the next step of a rebalance. */
	if (scheduler.waves->len && candidate->ranks->ahead)
		scheduler.flush = true;
	if (!scheduler.waves->len || scheduler.flush)
		add_wave(&scheduler, candidate->routes);

	struct waves *waves = waves_new(scheduler.waves);

	waves->blanked = scheduler.blanked;
	waves->breaks_loop = scheduler.breaks_loop;
	waves->host_paths_cut = scheduler.host_paths_cut;
	shared_release(waves->wave[waves->count - 1].routes);
	waves->wave[waves->count - 1].routes = shared_hold(candidate->routes);
	for (unsigned i = 0; i < G_N_ELEMENTS(tables); i++)
		tables_set(graph, tables[i], NULL);
	ranks_free(scheduler.ranks);
	g_array_free(scheduler.pending, true);
	shared_release(start);
	return waves;
}

struct waves *waves_around(const struct plan_basis *candidate, const struct routes *have,
			   struct obstacle *obstacle)
{
	struct waves *waves = schedule(candidate, have, obstacle, false);
	bool flushes = false;

	for (unsigned i = 0; i < waves->count; i++)
		flushes |= waves->wave[i].flush_first;
	if (!flushes || candidate->summary.is_fat_tree ||
	    (uint64_t)candidate->graph->count * candidate->graph->target_count >
		    COUNTED_ENTRIES_MAX)
		return waves;
	shared_release(waves);
	return schedule(candidate, have, obstacle, true);
}

struct waves *waves_to(const struct plan_basis *candidate, const struct routes *have)
{
	return waves_around(candidate, have, NULL);
}

/* An obstacle is only ever held by ranks that may change. */
struct tripwire {
	struct obstacle obstacle;
	bool tripped;
};

static void trip(struct obstacle *obstacle, struct ranks *ranks G_GNUC_UNUSED)
{
	((struct tripwire *)obstacle)->tripped = true;
}

struct waves *waves_on_ranks(const struct plan_basis *candidate, const struct routes *have)
{
	struct tripwire wire = { .obstacle = { trip } };
	struct waves *waves = schedule(candidate, have, &wire.obstacle, false);

	if (wire.tripped)
		g_clear_pointer(&waves, shared_release);
	return waves;
}
