/* Keeps track of the entries that have yet to reach the goal. */
#include "sm/route/waves/scheduler.h"

void tables_set(const struct graph *graph, struct tables *tables, const struct routes *routes)
{
	struct routes *copy = routes ? routes_copy(routes, routes->node_count, routes->top) : NULL;

	shared_release(tables->routes);
	g_free(tables->rows);
	*tables = (struct tables){ copy, copy ? graph_rows(graph, copy) : NULL };
}

void tables_share(const struct graph *graph, struct tables *tables, const struct routes *routes)
{
	tables_set(graph, tables, NULL);
	*tables = (struct tables){ shared_hold(routes), graph_rows(graph, routes) };
}

void pending_set(struct scheduler *scheduler, uint32_t u, lid_t lid, uint8_t entry)
{
	scheduler->after.rows[u] =
		routes_set(scheduler->after.routes, scheduler->graph->vertex[u].node, lid, entry);
	scheduler->changed++;
}

static void find_pending_at(struct scheduler *scheduler, uint32_t u, const struct lft *blank)
{
	node_id node = scheduler->graph->vertex[u].node;
	const struct lft *table = scheduler->after.routes->lft[node] ?: blank,
			 *goal = scheduler->candidate->routes->lft[node] ?: blank;
	lid_t top = scheduler->after.routes->top;
	unsigned end = top / LFT_BLOCK + 1;

	for (unsigned at = 0; (at = lft_next_difference(table, goal, at, end)) < end; at++) {
		struct block block = { u, at * LFT_BLOCK, lft_differences(table, goal, at) };

		if (!at)
			block.entries &= ~UINT64_C(1);
		if (at == end - 1)
			block.entries &= UINT64_MAX >> (LFT_BLOCK - 1 - top % LFT_BLOCK);
		if (block.entries)
			g_array_append_val(scheduler->pending, block);
	}
}

void pending_find(struct scheduler *scheduler)
{
	struct lft *blank = lft_new(scheduler->after.routes->top, NULL);

	g_array_set_size(scheduler->pending, 0);
	for (uint32_t u = 0; u < scheduler->graph->count; u++)
		find_pending_at(scheduler, u, blank);
	shared_release(blank);
}

void pending_visit(struct scheduler *scheduler, visitor *visit)
{
	for (unsigned i = 0; i < scheduler->pending->len; i++) {
		struct block block = g_array_index(scheduler->pending, struct block, i);

		for_each_difference(scheduler, block, lid)
			visit(scheduler, block.at, lid);
	}
}

void pending_take_goal(struct scheduler *scheduler, uint32_t u)
{
	node_id node = scheduler->graph->vertex[u].node;
	struct lft **table = &scheduler->after.routes->lft[node];

	if (*table == scheduler->candidate->routes->lft[node])
		return;
	shared_release(*table);
	*table = shared_hold(scheduler->candidate->routes->lft[node]);
	scheduler->after.rows[u] = scheduler->goal[u];
}

void pending_retire(struct scheduler *scheduler)
{
	struct block *blocks = (struct block *)scheduler->pending->data;
	g_autofree bool *unfinished = g_new0(bool, scheduler->graph->count + 1);
	unsigned count = 0;

	for (unsigned i = 0; i < scheduler->pending->len; i++) {
		struct block rest = blocks[i];

		if (next_difference(scheduler, &rest)) {
			unfinished[blocks[i].at] = true;
			blocks[count++] = blocks[i];
		}
	}
	g_array_set_size(scheduler->pending, count);
	for (uint32_t u = 0; u < scheduler->graph->count; u++)
		if (!unfinished[u])
			pending_take_goal(scheduler, u);
}

bool block_serves_hosts(const struct scheduler *scheduler, struct block block)
{
	for_each_difference(scheduler, block, lid)
		if (graph_is_host_lid(scheduler->graph, lid))
			return true;
	return false;
}
