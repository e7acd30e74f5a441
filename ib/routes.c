#include "ib/routes.h"

#include <glib.h>

struct lft *lft_new(lid_t top, const struct lft *from)
{
	lid_t size = (top / LFT_BLOCK + 1) * LFT_BLOCK, kept = from ? MIN(from->size, size) : 0;
	struct lft *lft = g_malloc(sizeof(*lft) + size);

	shared_init(lft, g_free);
	lft->size = size;
	if (from)
		memcpy(lft->port, from->port, kept);
	memset(lft->port + kept, NO_ROUTE, size - kept);
	return lft;
}

unsigned table_next_difference(const uint8_t *a, const uint8_t *b, unsigned block, unsigned end)
{
	/* Most of a table is the same, and is passed over many blocks at a time. */
	for (unsigned step = 16; a != b && block < end;) {
		size_t first = (size_t)block * LFT_BLOCK;

		step = MIN(step, end - block);
		if (!memcmp(a + first, b + first, (size_t)step * LFT_BLOCK))
			block += step;
		else if (step > 1)
			step = (step + 3) / 4;
		else
			return block;
	}
	return end;
}

static void destroy(void *object)
{
	struct routes *routes = object;

	for (node_id node = 0; node < routes->node_count; node++)
		shared_release(routes->lft[node]);
	g_free(routes->lft);
	g_free(routes->lane);
	g_free(routes->tree_uplink);
	g_free(routes);
}

struct routes *routes_new(uint32_t node_count, lid_t top)
{
	struct routes *routes = g_new0(struct routes, 1);

	shared_init(routes, destroy);
	routes->node_count = node_count;
	routes->top = top;
	routes->lft = g_new0(struct lft *, node_count);
	routes->lane_count = 1;
	routes->lane = g_malloc0(top + 1);
	routes->tree_uplink = memset(g_malloc(node_count + 1), NO_ROUTE, node_count);
	return routes;
}

struct routes *routes_copy(const struct routes *routes, uint32_t node_count, lid_t top)
{
	struct routes *copy = routes_new(node_count, top);
	uint32_t common = MIN(node_count, routes->node_count);

	for (node_id node = 0; node < common; node++) {
		const struct lft *lft = routes->lft[node];

		copy->lft[node] = lft && lft->size <= top ? lft_new(top, lft) : shared_hold(lft);
	}
	copy->lane_count = routes->lane_count;
	memcpy(copy->lane, routes->lane, MIN(top, routes->top) + 1);
	memcpy(copy->tree_uplink, routes->tree_uplink, common);
	return copy;
}

uint8_t *routes_edit(struct routes *routes, node_id node)
{
	struct lft *old = routes->lft[node];

	if (!old || !shared_is_sole(old)) {
		routes->lft[node] = lft_new(routes->top, old);
		shared_release(old);
	}
	return routes->lft[node]->port;
}

bool routes_trace(const struct routes *routes, const struct fabric *fabric, port_id from, lid_t to,
		  struct route_trace *trace)
{
	trace->count = 0;
	if (port_holds_lid(&fabric->ports[from], to))
		return true;
	for (port_id at = from; trace->count < ROUTE_HOPS_MAX;) {
		const struct node *node = node_of(fabric, at);

		if (node_is_switch(node)) {
			at = routes_exit(routes, fabric, fabric->ports[at].node, to);
			if (at == NO_PORT)
				return false;
			if (at == node->first_port)
				return port_holds_lid(&fabric->ports[at], to);
		} else if (trace->count) {
			return port_holds_lid(&fabric->ports[at], to);
		}
		trace->exits[trace->count++] = at;
		at = fabric->ports[at].peer;
		if (at == NO_PORT)
			return false;
	}
	return false;
}
