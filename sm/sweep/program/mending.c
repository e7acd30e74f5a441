/*
 * A repair that overtakes a rebalance shares its first wave with what is left of that. Any mix of a
 * wave's blocks is safe, so those that mend broken paths can go first.
 */
#include "sm/sweep/program/private.h"

/* Those that some switch sends to a port with no cable. */
static GArray *find_broken_lids(const struct model *model, bool *broken)
{
	const struct routes *have = model->have;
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

bool mending_mends(void *context, node_id node, lid_t lid)
{
	const struct program *program = context;
	const struct routes *have = program->model->have,
			    *want = program->waves->wave[program->wave].routes;

	return lid <= have->top && program->broken_lids[lid] && have->lft[node] &&
	       routes_port(want, node, lid) != routes_port(have, node, lid) &&
	       path_is_broken(program->model, node, lid);
}

void mending_mark(struct program *program)
{
	const struct model *model = program->model;

	g_free(program->broken_lids);
	program->broken_lids = g_new0(bool, model->have->top + 1);
	g_autoptr(GArray) lids = find_broken_lids(model, program->broken_lids);

	for (node_id node = 0; node < model->have->node_count; node++) {
		uint8_t *blocks = cache_blocks(model, node, UMAD_SM_ATTR_LINEAR_FT);

		for (unsigned i = 0; blocks && i < lids->len; i++) {
			lid_t lid = g_array_index(lids, lid_t, i);

			if ((blocks[lid / LFT_BLOCK] & (BLOCK_DUE | BLOCK_MENDS)) == BLOCK_DUE &&
			    mending_mends(program, node, lid))
				blocks[lid / LFT_BLOCK] |= BLOCK_MENDS;
		}
	}
}
