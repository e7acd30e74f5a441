/*
 * A repair that overtakes a rebalance shares its first wave with what is left of that. Any mix of a
 * wave's blocks is safe, so those that mend broken paths can go first.
 */
#include "sm/sweep/program/private.h"

/* Those that some switch sends to a port with no cable. */
static GArray *find_broken_lids(const struct model *model)
{
	const struct routes *have = model->have;
	g_autofree bool *broken = g_new0(bool, have->top + 1);
	GArray *lids = g_array_new(false, false, sizeof(lid_t));

	for (port_id port = 0; port < model->fabric->port_count; port++) {
		const struct port *near = &model->fabric->ports[port];

		if (!near->number || near->peer != NO_PORT || !have->lft[near->node])
			continue;
		const uint8_t *table = have->lft[near->node]->port, *end = table + have->top + 1;

		for (const uint8_t *at = table; (at = memchr(at, near->number, end - at)); at++)
			broken[at - table] = true;
	}
	for (lid_t lid = 1; lid <= have->top; lid++)
		if (broken[lid])
			g_array_append_val(lids, lid);
	return lids;
}

static bool path_is_broken(const struct model *model, node_id node, lid_t lid)
{
	struct route_trace trace;

	return !routes_trace(model->have, model->fabric, port_id_of(model->fabric, node, 0), lid,
			     &trace);
}

void mending_mark(const struct model *model, const struct routes *want)
{
	g_autoptr(GArray) lids = find_broken_lids(model);

	for (node_id node = 0; node < want->node_count; node++) {
		uint8_t *blocks = cache_blocks(model, node, UMAD_SM_ATTR_LINEAR_FT);

		for (unsigned i = 0; blocks && model->have->lft[node] && i < lids->len; i++) {
			lid_t lid = g_array_index(lids, lid_t, i);

			if ((blocks[lid / LFT_BLOCK] & (BLOCK_DUE | BLOCK_MENDS)) == BLOCK_DUE &&
			    routes_port(want, node, lid) != routes_port(model->have, node, lid) &&
			    path_is_broken(model, node, lid))
				blocks[lid / LFT_BLOCK] |= BLOCK_MENDS;
		}
	}
}
