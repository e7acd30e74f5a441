/*
 * The formula fills a fat tree's tables many times faster than a repair grows entries. So when
 * a pod returns, or goes with the root in it, the fresh tables are taken, provided that they need
 * about as few writes as a repair would. A return must lose no path on the way, either.
 */
#include <glib.h>

#include "sm/route/basis.h"

/* Fewer switches lost, or fewer LIDs gained, are mended faster than the formula runs. */
enum { SWITCHES_MIN = 4, ARRIVALS_MIN = 64, ARRIVALS_ONE_IN = 64 };
enum { WRITES_MAX_FACTOR = 2 };

static bool has_lost_root(const struct plan *old, const struct graph *graph)
{
	const struct graph *was = old->basis->graph;

	for (uint32_t u = 0; u < was->count; u++)
		if (!old->routes->tree_uplink[was->vertex[u].node] &&
		    graph->switch_of[was->vertex[u].node] == NO_SWITCH)
			return true;
	return false;
}

/* By block: whether a repair would change it in most tables. All ways to switches pass the root. */
static bool *find_doomed(const struct graph *was, const struct graph *graph, bool lost_root,
			 lid_t top)
{
	bool *doomed = g_new0(bool, top / LFT_BLOCK + 1);

	for (lid_t lid = 1; lid <= top; lid++) {
		const struct target *now = graph_target(graph, lid);

		doomed[lid / LFT_BLOCK] |=
			!now != !graph_target(was, lid) || (lost_root && now && !now->is_host);
	}
	return doomed;
}

struct writes {
	uint64_t doomed, others;
	bool moves; /* some entry that is set changes */
};

static void count_writes(const struct lft *held, const struct lft *wanted, const struct lft *blank,
			 const bool *doomed, struct writes *writes)
{
	for (unsigned block = 0; block < blank->size / LFT_BLOCK; block++) {
		uint64_t changed = lft_differences(held ?: blank, wanted, block);

		if (changed)
			++*(!held || doomed[block] ? &writes->doomed : &writes->others);
		writes->moves |= held && changed && changed & lft_differences(held, blank, block);
	}
}

static bool is_worth_taking(const struct plan *old, const struct plan_basis *fresh, bool lost_root)
{
	const struct graph *graph = fresh->graph;
	struct routes *have = routes_copy(old->routes, graph->fabric->node_count, graph->top);
	struct lft *blank = lft_new(graph->top, NULL);
	g_autofree bool *doomed = find_doomed(old->basis->graph, graph, lost_root, graph->top);
	struct writes writes = { 0 };

	for (uint32_t u = 0; u < graph->count; u++)
		count_writes(have->lft[graph->vertex[u].node],
			     fresh->routes->lft[graph->vertex[u].node], blank, doomed, &writes);
	bool worth = writes.doomed + writes.others <= WRITES_MAX_FACTOR * writes.doomed &&
		     (!writes.moves || lost_root || basis_shares_ranks(fresh, have));

	shared_release(blank);
	shared_release(have);
	return worth;
}

struct plan_basis *basis_after_upheaval(const struct plan *old, const struct shape *shape,
					const struct lanes *lanes)
{
	const struct graph *was = old->basis->graph, *graph = shape->graph;

	if (old->options.router > ROUTER_FAT_TREE || !old->basis->summary.is_fat_tree ||
	    graph->fabric->node_count < was->fabric->node_count)
		return NULL;
	bool lost_root = graph->count + SWITCHES_MIN <= was->count && has_lost_root(old, graph);

	if (!lost_root &&
	    graph->target_count <
		    was->target_count + MAX(ARRIVALS_MIN, was->target_count / ARRIVALS_ONE_IN))
		return NULL;
	struct plan_basis *fresh = basis_by_formula(shape, lanes);

	if (!fresh || is_worth_taking(old, fresh, lost_root))
		return fresh;
	basis_free(fresh);
	return NULL;
}
