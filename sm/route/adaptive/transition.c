/*
 * The waves between two sets of routes, of which either may have port groups:
 *
 *  1. Groups are narrowed where they stand, and entries leave those that cannot be narrowed for
 *     them. After a cut, this alone mends adaptive traffic.
 *  2. A static port moves at once if the new one is in the old group, since that adds no turn. The
 *     switches at a cut take both steps last: they have the most to write, and avoid the dead port
 *     by themselves.
 *  3. If hosts are still cut off, the moves that fit beside all of the old groups.
 *  4. A flush, and the scheduler's waves for the other static ports. No group is left near
 *     those, so the turns of the groups do not change meanwhile, and are merely an obstacle.
 *  5. A flush, and the groups are widened.
 */
#include <glib.h>

#include "sm/route/adaptive/adaptive.h"
#include "sm/route/adaptive/narrowing.h"
#include "sm/route/adaptive/standing.h"

struct transition {
	const struct plan *plan;
	struct plan_basis basis; /* the plan's, with ranks that fit the groups */
	const struct graph *graph;
	struct routes *start;
	const uint8_t **start_rows, **goal_rows;
	struct classes *classes;
	struct narrowing *narrowing;
	GPtrArray *early; /* the static tables after step 2, and after each wave of step 3 */
	struct routes *moved; /* the last of those, or the one in hand */
	const uint8_t **moved_rows;
	uint64_t moves, fills, blanks, others; /* made in step 2, and left by it */
	bool *may_move; /* by class */
	bool *is_seen; /* by LID */
	bool cuts_hosts;
	struct routes *constant; /* `moved`, without the entries that are still to change */
	GArray *list;
	bool flush;
};

typedef void visitor(struct transition *transition, uint32_t u, lid_t lid, uint8_t entry);

/* The entries of `routes` that are not the goal's. It must not be edited meanwhile. */
static void visit_pending(struct transition *transition, const struct routes *routes,
			  visitor *visit)
{
	const struct routes *goal = transition->plan->routes;
	unsigned end = goal->top / LFT_BLOCK + 1;
	struct lft *blank = lft_new(goal->top, NULL);

	for (uint32_t u = 0; u < transition->graph->count; u++) {
		node_id node = transition->graph->vertex[u].node;
		const struct lft *from = routes->lft[node] ?: blank, *to = goal->lft[node];

		for (unsigned at = 0; (at = lft_next_difference(from, to, at, end)) < end; at++) {
			for (uint64_t left = lft_differences(from, to, at); left;
			     left &= left - 1) {
				lid_t lid = at * LFT_BLOCK + __builtin_ctzll(left);

				if (lid && lid <= goal->top)
					visit(transition, u, lid, from->port[lid]);
			}
		}
	}
	shared_release(blank);
}

static struct routes *copy_of(const struct routes *routes)
{
	return routes_copy(routes, routes->node_count, routes->top);
}

static void begin_moves(struct transition *transition, const struct routes *from)
{
	transition->moved = copy_of(from);
	g_clear_pointer(&transition->moved->groups, shared_release);
	g_ptr_array_add(transition->early, transition->moved);
}

static bool may_move_in_group(const struct transition *transition, uint32_t u, lid_t lid)
{
	const struct graph *graph = transition->graph;
	const struct routes *start = transition->start;
	node_id node = graph->vertex[u].node;
	uint8_t port = transition->goal_rows[u][lid];
	struct port_set group = routes_group(start, node, routes_group_of(start, node, lid));
	port_id c = graph_channel(graph, u, port);

	return c != NO_CHANNEL && port_set_has(&group, port) &&
	       (!entry_delivers(graph, transition->start_rows, u, lid) ||
		entry_delivers(graph, transition->start_rows, graph->to[c], lid));
}

static void move_in_group(struct transition *transition, uint32_t u, lid_t lid, uint8_t entry)
{
	if (entry == NO_ROUTE) {
		transition->fills++;
	} else if (!graph_target(transition->graph, lid)) {
		transition->blanks++;
	} else if (may_move_in_group(transition, u, lid)) {
		routes_set(transition->moved, transition->graph->vertex[u].node, lid,
			   transition->goal_rows[u][lid]);
		transition->moves++;
	} else {
		transition->others++;
	}
}

static void take_tables(struct routes *routes, const struct routes *from, node_id node)
{
	shared_release(routes->lft[node]);
	routes->lft[node] = shared_hold(from->lft[node]);
}

/* Hosts that only come, or only go, need no flush. Returns whether all static ports are done. */
static bool make_free_moves(struct transition *transition)
{
	begin_moves(transition, transition->start);
	visit_pending(transition, transition->start, move_in_group);
	if (transition->others || (transition->fills && (transition->blanks || transition->moves ||
							 transition->narrowing->removes)))
		return false;
	for (uint32_t u = 0; u < transition->graph->count; u++)
		take_tables(transition->moved, transition->plan->routes,
			    transition->graph->vertex[u].node);
	if (transition->fills)
		narrowing_fill(transition->narrowing);
	return true;
}

/* No choice may lead to a switch from which the LID is lost until a later wave. */
static void note_pending(struct transition *transition, uint32_t at G_GNUC_UNUSED, lid_t lid,
			 uint8_t entry G_GNUC_UNUSED)
{
	const struct graph *graph = transition->graph;
	const struct target *target = graph_target(graph, lid);
	unsigned class_id = transition->classes->of[lid];

	transition->may_move[class_id] = true;
	if (transition->is_seen[lid] || !target || !target->port)
		return;
	transition->is_seen[lid] = true;
	for (uint32_t u = 0; u < graph->count; u++) {
		if (transition->goal_rows[u][lid] == NO_ROUTE ||
		    entry_delivers(graph, transition->moved_rows, u, lid))
			continue;
		transition->cuts_hosts |= graph->vertex[u].hosts && target->is_host;
		if (class_id)
			narrowing_avoid(transition->narrowing, u, class_id);
	}
}

static void follow_advice(struct transition *transition, const struct routes *advice)
{
	const struct routes *goal = transition->plan->routes, *before = transition->moved;
	unsigned end = goal->top / LFT_BLOCK + 1;

	begin_moves(transition, before);
	for (uint32_t u = 0; u < transition->graph->count; u++) {
		node_id node = transition->graph->vertex[u].node;
		const struct lft *to = advice->lft[node], *from = before->lft[node];

		for (unsigned at = 0;
		     to && (at = from ? lft_next_difference(from, to, at, end) : at) < end; at++)
			for (lid_t lid = at * LFT_BLOCK;
			     lid < MIN((at + 1) * LFT_BLOCK, goal->top + 1); lid++)
				if (to->port[lid] == transition->goal_rows[u][lid] &&
				    to->port[lid] != routes_port(before, node, lid) &&
				    transition->may_move[transition->classes->of[lid]])
					routes_set(transition->moved, node, lid, to->port[lid]);
	}
}

/* The scheduler's first round needs no flush, if it and all old turns fit the ranks as they are. */
static void make_early_moves(struct transition *transition)
{
	g_autofree const uint8_t **rows = graph_rows(transition->graph, transition->moved);
	g_autofree bool *may_move = g_new0(bool, transition->classes->count);
	g_autofree bool *is_seen = g_new0(bool, transition->classes->top + 1);

	transition->moved_rows = rows;
	transition->may_move = may_move;
	transition->is_seen = is_seen;
	visit_pending(transition, transition->moved, note_pending);
	if (!transition->cuts_hosts)
		return;
	struct standing old =
		standing_new(transition->graph, transition->classes, transition->start);
	struct waves *advice =
		standing_fits(&old, transition->basis.ranks, transition->plan->routes, may_move) ?
			waves_on_ranks(&transition->basis, transition->moved) :
			NULL;

	for (unsigned i = 0; advice && i < advice->count && !advice->wave[i].flush_first; i++)
		follow_advice(transition, advice->wave[i].routes);
	shared_release(advice);
	standing_destroy(&old);
}

/* `hops` more switches along the old and the new static path keep no group. */
static void clear_ahead(struct transition *transition, uint32_t u, lid_t lid, unsigned hops)
{
	const uint8_t ports[] = { transition->moved_rows[u][lid], transition->goal_rows[u][lid] };

	for (unsigned i = ports[0] == ports[1]; hops && i < G_N_ELEMENTS(ports); i++) {
		port_id c = graph_channel(transition->graph, u, ports[i]);

		if (c == NO_CHANNEL)
			continue;
		narrowing_drop(transition->narrowing, transition->graph->to[c],
			       transition->classes->of[lid]);
		clear_ahead(transition, transition->graph->to[c], lid, hops - 1);
	}
}

/* On two lanes a turn depends on the hop before it, so the entry is felt one switch further. */
static void clear_around(struct transition *transition, uint32_t u, lid_t lid,
			 uint8_t entry G_GNUC_UNUSED)
{
	const struct graph *graph = transition->graph;
	unsigned class_id = transition->classes->of[lid];
	bool has_lanes = transition->start->lanes;

	if (!class_id)
		return;
	routes_set(transition->constant, graph->vertex[u].node, lid, NO_ROUTE);
	narrowing_avoid(transition->narrowing, u, class_id);
	clear_ahead(transition, u, lid, 1 + has_lanes);
	for (port_id c = graph->vertex[u].first; has_lanes && c < graph->vertex[u].end; c++)
		if (graph->to[c] < graph->count &&
		    transition->moved_rows[graph->to[c]][lid] == graph->far_number[c])
			narrowing_avoid(transition->narrowing, graph->to[c], class_id);
}

static void drop_if_blank(struct transition *transition, uint32_t u, lid_t lid, uint8_t entry)
{
	if (entry == NO_ROUTE)
		narrowing_drop(transition->narrowing, u, transition->classes->of[lid]);
}

/* If the groups would cost a working path, they all go for the while, and nothing moves early. */
static struct waves *schedule_rest(struct transition *transition)
{
	g_autofree const uint8_t **rows = graph_rows(transition->graph, transition->moved);

	transition->moved_rows = rows;
	transition->constant = copy_of(transition->moved);
	visit_pending(transition, transition->moved, clear_around);

	struct narrowed kept = narrowing_result(transition->narrowing);

	transition->constant->groups = kept.groups;
	struct standing standing =
		standing_new(transition->graph, transition->classes, transition->constant);
	struct waves *waves =
		waves_around(&transition->basis, transition->moved, &standing.obstacle);
	struct waves *unhindered =
		waves->blanked ? waves_to(transition->plan->basis, transition->start) : NULL;

	if (unhindered &&
	    (!unhindered->blanked || unhindered->host_paths_cut < waves->host_paths_cut)) {
		narrowing_drop_all(transition->narrowing);
		g_ptr_array_set_size(transition->early, 0);
		begin_moves(transition, transition->start);
		shared_release(waves);
		waves = g_steal_pointer(&unhindered);
	}
	for (unsigned i = 0; i < waves->count; i++)
		visit_pending(transition, waves->wave[i].routes, drop_if_blank);
	shared_release(unhindered);
	standing_destroy(&standing);
	shared_release(transition->constant);
	return waves;
}

static bool shares_all(const struct graph *graph, const struct routes *a, const struct routes *b)
{
	for (uint32_t u = 0; u < graph->count; u++) {
		node_id node = graph->vertex[u].node;

		if (a->lft[node] != b->lft[node] ||
		    routes_group_table(a, node) != routes_group_table(b, node))
			return false;
	}
	return true;
}

/* Takes over the reference. */
static void add_wave(struct transition *transition, struct routes *routes)
{
	struct wave wave = { routes, transition->flush && transition->list->len };

	g_array_append_val(transition->list, wave);
	transition->flush = false;
}

enum extent { GROUPS_FIRST, ALL_BUT_WOUNDED, EVERYTHING };

/* Static ports that share blocks with changed group numbers are best written with those. */
static bool keeps_entries(const struct group_table *old, const struct group_table *new)
{
	return old && !memcmp(old->entries, new->entries, old->entry_count * sizeof(*old->entries));
}

/* Adds a wave with these static tables and groups, unless it changes nothing. */
static void add_state(struct transition *transition, const struct routes *tables,
		      const struct port_groups *groups, enum extent extent)
{
	const struct narrowing *narrowing = transition->narrowing;
	const struct routes *start = transition->start;
	GArray *list = transition->list;
	struct routes *routes = copy_of(start);

	shared_release(routes->groups);
	routes->groups = classes_new_groups(transition->classes, routes->node_count);
	for (uint32_t u = 0; u < transition->graph->count; u++) {
		node_id node = transition->graph->vertex[u].node;
		bool waits = extent != EVERYTHING && narrowing->is_wounded[u];
		bool stays = extent == GROUPS_FIRST &&
			     keeps_entries(narrowing->old->table[node], groups->table[node]);

		take_tables(routes, waits || stays ? start : tables, node);
		routes->groups->table[node] =
			shared_hold((waits ? narrowing->old : groups)->table[node]);
	}
	if (shares_all(transition->graph, routes,
		       list->len ? g_array_index(list, struct wave, list->len - 1).routes : start))
		shared_release(routes);
	else
		add_wave(transition, routes);
}

static void add_waves(struct transition *transition, const struct waves *rest, bool same_tree)
{
	struct narrowed kept = narrowing_result(transition->narrowing);
	/* Packets may be on ways that the tables no longer show. */
	bool unsettled = kept.removes || transition->moves || transition->early->len > 1 ||
			 (!rest && transition->blanks);

	if (kept.removes)
		add_state(transition, transition->early->pdata[0], kept.groups, GROUPS_FIRST);
	add_state(transition, transition->early->pdata[0], kept.groups, ALL_BUT_WOUNDED);
	for (unsigned i = 0; i < transition->early->len; i++)
		add_state(transition, transition->early->pdata[i], kept.groups, EVERYTHING);
	for (unsigned i = 0; rest && i < rest->count; i++) {
		transition->flush |= (!i && unsettled) || rest->wave[i].flush_first;
		add_state(transition, rest->wave[i].routes, kept.groups, EVERYTHING);
	}
	if (rest)
		transition->flush |= kept.is_short;
	else
		transition->flush =
			unsettled && (kept.is_short || !same_tree || transition->plan->is_step);
	add_wave(transition, shared_hold(transition->plan->routes));
	shared_release(kept.groups);
}

static struct waves *find_waves(struct transition *transition, bool same_tree)
{
	struct waves *rest = NULL;

	if (!make_free_moves(transition)) {
		make_early_moves(transition);
		rest = schedule_rest(transition);
	}
	add_waves(transition, rest, same_tree);

	struct waves *waves = waves_new(transition->list);

	if (rest) {
		waves->blanked = rest->blanked;
		waves->host_paths_cut = rest->host_paths_cut;
		waves->breaks_loop = rest->breaks_loop;
	}
	shared_release(rest);
	return waves;
}

static bool has_groups(const struct graph *graph, const struct routes *routes)
{
	for (uint32_t u = 0; routes && routes->groups && u < graph->count; u++)
		if (routes_group_top(routes, graph->vertex[u].node))
			return true;
	return false;
}

struct waves *plan_waves(const struct plan *plan, const struct routes *have)
{
	const struct adaptive_plan *adaptive = plan_as_adaptive(plan);
	const struct graph *graph = plan->basis->graph;

	if (!adaptive && !has_groups(graph, have))
		return waves_to(plan->basis, have);
	bool same_tree;
	struct routes *start = waves_start(plan->basis, have, &same_tree);
	g_autofree const uint8_t **start_rows = graph_rows(graph, start);
	g_autofree const uint8_t **goal_rows = graph_rows(graph, plan->routes);
	g_autoptr(GPtrArray) early = g_ptr_array_new_with_free_func((GDestroyNotify)shared_release);
	struct classes *classes = classes_common(graph, plan->routes, start);
	struct transition transition = {
		plan,	    *plan->basis,
		graph,	    start,
		start_rows, goal_rows,
		classes,    narrowing_new(graph, classes, start, plan->routes),
		early,	    .list = g_array_new(false, false, sizeof(struct wave))
	};

	if (adaptive)
		transition.basis.ranks = adaptive->ranks;
	/* The same groups, in the form that the waves have, so that theirs can be told from them.
	 */
	shared_release(start->groups);
	start->groups = shared_hold(transition.narrowing->old);

	struct waves *waves = find_waves(&transition, same_tree);

	narrowing_free(transition.narrowing);
	classes_free(classes);
	shared_release(start);
	return waves;
}
