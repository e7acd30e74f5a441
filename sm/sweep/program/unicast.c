/* Reads the switches' forwarding tables, and writes the plan's waves to them. */
#include "ib/port_groups.h"
#include "sm/sweep/program/private.h"

enum { BLOCKS_MAX = LID_UNICAST_MAX / LFT_BLOCK + 1, BLOCKS_QUEUED = 52 };
/* One cut changes fewer than this for each switch. */
enum { BLOCKS_PER_CUT = 2 };

static uint8_t *blocks_of(const struct model *model, node_id node)
{
	return cache_blocks(model, node, UMAD_SM_ATTR_LINEAR_FT);
}

static void queue_blocks(struct program *program, node_id node, const struct operation_type *type)
{
	struct switch_progress *status = &program->nodes[node];
	const uint8_t *blocks = blocks_of(program->model, node);
	uint8_t flag = program->mending ? BLOCK_MENDS : BLOCK_DUE;

	for (; status->next_block < status->end_block && status->blocks_in_flight < BLOCKS_QUEUED;
	     status->next_block++) {
		if (!(blocks[status->next_block] & flag))
			continue;
		status->blocks_in_flight++;
		exchange_add(program->exchange, program,
			     (struct operation){ .type = type,
						 .port = port_id_of(program->fabric, node, 0),
						 .attribute = UMAD_SM_ATTR_LINEAR_FT,
						 .block = status->next_block,
						 .size = LFT_BLOCK },
			     NULL);
	}
}

/* Call it for a switch's blocks in rising order. */
static void mark_due(struct program *program, node_id node, unsigned block)
{
	struct switch_progress *status = &program->nodes[node];

	blocks_of(program->model, node)[block] |= BLOCK_DUE;
	if (!status->blocks_due++)
		status->next_block = block;
	status->end_block = block + 1;
}

static void open_blocks(struct program *program, node_id node)
{
	struct switch_progress *status = &program->nodes[node];

	status->next_block = status->end_block = status->blocks_due = status->blocks_in_flight = 0;
	status->in_wave = true;
}

static void start_blocks(struct program *program, node_id node, const struct operation_type *type)
{
	if (!program->model->nodes[node].silent)
		queue_blocks(program, node, type);
}

static void raise_top_if_written(void *context, node_id node)
{
	struct program *program = context;

	if (!program->nodes[node].blocks_due && !adaptive_is_due(program->adaptive, node))
		switch_set_unicast_top(program, node, program->intent->top);
}

static void block_done(struct program *program, const struct operation *operation,
		       enum block_state state)
{
	node_id node = operation->node;
	struct switch_progress *status = &program->nodes[node];

	blocks_of(program->model, node)[operation->block] = state;
	status->blocks_due--;
	if (--status->blocks_in_flight)
		return;
	queue_blocks(program, node, operation->type);
	if (operation->type->set)
		raise_top_if_written(program, node);
}

static void block_failed(struct model *model, const struct operation *operation, int status)
{
	struct program *program = operation->owner;
	node_id node = operation->node;

	/* Some switches may refuse a block above their top: raise it for the next try. */
	if (program->nodes[node].next_block <= BLOCKS_MAX && status > 0 && operation->type->set)
		switch_set_unicast_top(program, node, program->intent->top);
	program->nodes[node].next_block = BLOCKS_MAX + 1;
	operation_failed(model, operation, status);
}

static void take_block(struct model *model, const struct operation *operation, const uint8_t *data)
{
	node_id node = operation->node;
	lid_t first = operation->block * LFT_BLOCK, top = switch_unicast_top(model, node);
	uint8_t in_force[LFT_BLOCK];
	const struct lft *have = model->have->lft[node];

	memset(in_force, NO_ROUTE, sizeof(in_force));
	memcpy(in_force, data, MIN(LFT_BLOCK, top + 1 - first));
	if (!have || memcmp(have->port + first, in_force, LFT_BLOCK) != 0)
		memcpy(routes_edit(model->have, node) + first, in_force, LFT_BLOCK);
	block_done(operation->owner, operation,
		   memcmp(in_force, data, LFT_BLOCK) == 0 ? BLOCK_KNOWN : BLOCK_DORMANT);
}

static const uint8_t *wanted_block(const struct program *program, const struct operation *operation)
{
	return program->waves->wave[program->wave].routes->lft[operation->node]->port +
	       operation->block * LFT_BLOCK;
}

/* Until it is acknowledged, the switch may hold either. */
static void fill_block(struct model *model, const struct operation *operation, uint8_t *data)
{
	blocks_of(model, operation->node)[operation->block] = BLOCK_UNREAD | BLOCK_DUE;
	memcpy(data, wanted_block(operation->owner, operation), LFT_BLOCK);
}

static void block_written(struct model *model G_GNUC_UNUSED, const struct operation *operation,
			  const uint8_t *data G_GNUC_UNUSED)
{
	struct program *program = operation->owner;

	program->blocks_written++;
	block_done(program, operation, BLOCK_KNOWN);
}

static const struct operation_type block_read = { .answered = take_block, .failed = block_failed };
static const struct operation_type block_write = {
	.set = true, .fill = fill_block, .answered = block_written, .failed = block_failed
};

/* Makes `have` the sweep's own to change, and large enough. */
static void cover_fabric(struct model *model, lid_t top)
{
	struct routes *old = model->have;

	model->have = routes_copy(old, model->fabric->node_count, MAX(top, old->top));
	shared_release(old);
	for (node_id node = 0; node < model->fabric->node_count; node++)
		if (!is_live_switch(model->fabric, node)) {
			shared_release(g_steal_pointer(&model->have->lft[node]));
			routes_drop_groups(model->have, node);
		}
}

static bool carries_traffic(const struct model *model, node_id node)
{
	for (unsigned number = 1; number <= model->fabric->nodes[node].port_count; number++)
		if (port_of(model->fabric, node, number)->state == PORT_ACTIVE)
			return true;
	return false;
}

/* Entries above the fabric's highest LID are of no interest: the first wave lowers the top. */
static void start_reading(struct program *program, node_id node)
{
	struct model *model = program->model;
	struct switch_progress *status = &program->nodes[node];
	lid_t top = MIN(switch_unicast_top(model, node), model->have->top);
	unsigned in_force = top ? top / LFT_BLOCK + 1 : 0;
	uint8_t *blocks = blocks_of(model, node);

	if (!blocks) {
		blocks = cache_reset_blocks(model, node, UMAD_SM_ATTR_LINEAR_FT, BLOCKS_MAX,
					    BLOCK_UNREAD);
		if (top < model->have->top)
			shared_release(g_steal_pointer(&model->have->lft[node]));
		if (!model->have->lft[node] && carries_traffic(model, node))
			status->unknown_since = model->now;
	}
	open_blocks(program, node);
	adaptive_read(program->adaptive, node, top);
	if (adaptive_has_ports(program->adaptive, node))
		return;
	for (unsigned block = 0; block < BLOCKS_MAX; block++)
		if (blocks[block] == BLOCK_UNREAD && block < in_force)
			mark_due(program, node, block);
		else if (blocks[block] == BLOCK_UNREAD)
			blocks[block] = BLOCK_DORMANT;
	start_blocks(program, node, &block_read);
}

static void close_blocks(struct program *program, node_id node)
{
	struct switch_progress *status = &program->nodes[node];
	uint8_t *blocks = blocks_of(program->model, node);

	status->in_wave = false;
	status->blocks_in_doubt = adaptive_is_in_doubt(program->adaptive, node);
	for (unsigned block = 0; status->blocks_due && block < status->end_block; block++) {
		blocks[block] &= ~(BLOCK_DUE | BLOCK_MENDS);
		status->blocks_in_doubt |= blocks[block] == BLOCK_UNREAD;
	}
	if (!status->blocks_in_doubt)
		status->unknown_since = 0;
}

void unicast_read(struct program *program)
{
	if (!model_is_stale(program->model, STALE_PLAN | STALE_WAVES))
		return;
	cover_fabric(program->model,
		     MAX(fabric_top_lid(program->fabric), program->model->virtual_top));
	for (node_id node = 0; node < program->fabric->node_count; node++)
		if (is_live_switch(program->fabric, node) &&
		    (!blocks_of(program->model, node) || program->nodes[node].blocks_in_doubt ||
		     adaptive_is_in_doubt(program->adaptive, node)))
			start_reading(program, node);
	model_changed(program->model, CHANGE_PUBLISHED);
}

/* While its plain table is idle, the states stand for the static ports that it does forward by. */
static void note_ports_known(struct program *program, node_id node, lid_t top)
{
	uint8_t *blocks = blocks_of(program->model, node);

	memset(blocks, BLOCK_DORMANT, BLOCKS_MAX);
	memset(blocks, BLOCK_KNOWN, top / LFT_BLOCK + 1);
}

static void end_reading(struct program *program, node_id node)
{
	close_blocks(program, node);
	if (adaptive_has_ports(program->adaptive, node) && !program->nodes[node].blocks_in_doubt)
		note_ports_known(program, node, program->model->have->top);
}

void unicast_end_reading(struct program *program)
{
	if (!model_is_stale(program->model, STALE_PLAN | STALE_WAVES))
		return;
	for (node_id node = 0; node < program->fabric->node_count; node++)
		if (program->nodes[node].in_wave)
			end_reading(program, node);
}

void unicast_audit(struct program *program, node_id node)
{
	const struct model *model = program->model;
	const uint8_t *blocks =
		adaptive_has_ports(program->adaptive, node) ? NULL : blocks_of(model, node);

	for (unsigned block = 0; blocks && block <= switch_unicast_top(model, node) / LFT_BLOCK;
	     block++)
		if (blocks[block] == BLOCK_KNOWN)
			audit_add_routes(program,
					 table_at(model, port_id_of(model->fabric, node, 0),
						  UMAD_SM_ATTR_LINEAR_FT, block, LFT_BLOCK));
}

bool unicast_holds(const struct model *model, const struct operation *block, const uint8_t *data)
{
	lid_t first = block->block * LFT_BLOCK,
	      top = MIN(switch_unicast_top(model, block->node), model->have->top);

	for (lid_t lid = first; lid < first + LFT_BLOCK && lid <= top; lid++)
		if (data[lid - first] != routes_port(model->have, block->node, lid))
			return false;
	return true;
}

static bool block_differs(const struct model *model, node_id node, const struct lft *want,
			  unsigned block)
{
	const struct lft *have = model->have->lft[node];
	size_t first = block * LFT_BLOCK;

	return blocks_of(model, node)[block] != BLOCK_KNOWN ||
	       (have != want && (!have || first >= have->size ||
				 memcmp(have->port + first, want->port + first, LFT_BLOCK) != 0));
}

uint64_t unicast_count_differences(const struct model *model, const struct routes *routes)
{
	uint64_t count = 0;

	for (node_id node = 0; node < routes->node_count; node++)
		for (unsigned block = 0; routes->lft[node] && blocks_of(model, node) &&
					 block <= routes->top / LFT_BLOCK;
		     block++)
			count += block_differs(model, node, routes->lft[node], block);
	return count;
}

static void mark_differences(struct program *program, node_id node, const struct lft *want)
{
	static const uint8_t all_known[BLOCKS_MAX] = { BLOCK_KNOWN };
	const struct lft *have = program->model->have->lft[node];
	unsigned count = program->intent->top / LFT_BLOCK + 1;
	bool is_known = have && have->size >= count * LFT_BLOCK &&
			!memcmp(blocks_of(program->model, node), all_known, count);

	open_blocks(program, node);
	program->nodes[node].plain_is_idle = adaptive_has_ports(program->adaptive, node);
	for (unsigned block = 0; block < count && !program->nodes[node].plain_is_idle; block++) {
		if (is_known)
			block = lft_next_difference(have, want, block, count);
		if (block < count && block_differs(program->model, node, want, block))
			mark_due(program, node, block);
	}
}

static void start_writing(struct program *program, const struct adaptive_wave *wave, node_id node)
{
	struct model *model = program->model;
	struct switch_progress *status = &program->nodes[node];
	lid_t top = program->intent->top;

	status->top_failed = model->nodes[node].silent && switch_unicast_top(model, node) != top;
	/* Where packets flow, the top is raised last, so that stale entries never come into force.
	 */
	if (!model->nodes[node].silent && !program->mending &&
	    !adaptive_is_due(program->adaptive, node) &&
	    (!status->blocks_due || !carries_traffic(model, node)))
		switch_set_unicast_top(program, node, top);
	start_blocks(program, node, &block_write);
	adaptive_write(program->adaptive, wave, node);
}

static void open_wave(struct program *program)
{
	const struct routes *wave = program->waves->wave[program->wave].routes;
	struct adaptive_wave adaptive = { wave, program->intent->top,
					  .written = raise_top_if_written, .context = program };
	uint64_t due = 0, usual = 0;

	for (node_id node = 0; node < wave->node_count; node++) {
		if (!wave->lft[node] || !is_live_switch(program->fabric, node))
			continue;
		mark_differences(program, node, wave->lft[node]);
		due += program->nodes[node].blocks_due +
		       adaptive_open_wave(program->adaptive, &adaptive, node);
		usual += BLOCKS_PER_CUT;
	}
	program->mending = program->has_backlog && due > usual && !program->wave &&
			   !program->wave_begun && agenda_wants(program->model, WORK_REPAIR);
	if (program->mending) {
		mending_mark(program);
		adaptive.mends = mending_mends;
	}
	for (unsigned late = 0; late < 2; late++)
		for (node_id node = 0; node < wave->node_count; node++)
			if (program->nodes[node].in_wave &&
			    adaptive_goes_first(program->adaptive, node) == !late)
				start_writing(program, &adaptive, node);
	program->wave_open = program->wave_begun = program->has_backlog = true;
	program->blocks_before_wave = unicast_blocks_written(program);
}

/* Keeps the old entries of the blocks that the switch did not acknowledge. */
static void keep_unwritten(struct model *model, node_id node, struct routes *reached)
{
	const struct lft *old = model->have->lft[node];

	for (lid_t first = 0; first <= reached->top; first += LFT_BLOCK) {
		if (!(blocks_of(model, node)[first / LFT_BLOCK] & BLOCK_DUE))
			continue;
		uint8_t *entries = routes_edit(reached, node) + first;

		if (old && first < old->size)
			memcpy(entries, old->port + first, LFT_BLOCK);
		else
			memset(entries, NO_ROUTE, LFT_BLOCK);
	}
}

enum wave_end { WAVE_WHOLE, WAVE_PAUSED, WAVE_FAILED };

/* With `paused`, a switch is not blamed for what it was never sent. */
static enum wave_end close_wave(struct program *program, bool paused)
{
	struct model *model = program->model;
	const struct routes *wave = program->waves->wave[program->wave].routes;
	lid_t top = program->intent->top;
	struct routes *reached = routes_copy(wave, model->fabric->node_count, top);
	bool whole = !paused, failed = false;

	for (node_id node = 0; node < model->fabric->node_count; node++) {
		struct switch_progress *status = &program->nodes[node];

		if (!status->in_wave)
			continue;
		memset(blocks_of(model, node) + top / LFT_BLOCK + 1, BLOCK_DORMANT,
		       BLOCKS_MAX - 1 - top / LFT_BLOCK);
		if (status->blocks_due)
			keep_unwritten(model, node, reached);
		bool is_adapted = adaptive_close_wave(program->adaptive, node, reached);

		if (is_adapted && status->plain_is_idle)
			note_ports_known(program, node, top);
		close_blocks(program, node);
		status->tables_current = is_adapted && !status->blocks_due && !status->top_failed &&
					 !program->mending;
		if (status->tables_current) {
			status->blocking_since = 0;
		} else if (!paused || status->blocks_in_doubt) {
			whole = false;
			failed = true;
			blocker_note(program, node);
		}
	}
	/* The last wave's tree has branches that only all of its tables make safe. */
	for (node_id node = 0; !whole && node < reached->node_count; node++)
		if (reached->tree_uplink[node] != model->have->tree_uplink[node])
			reached->tree_uplink[node] = NO_ROUTE;
	shared_release(model->have);
	model->have = reached;
	program->wave_open = false;
	program->mending = false;
	model_changed(model, CHANGE_PUBLISHED);
	return failed ? WAVE_FAILED : whole ? WAVE_WHOLE : WAVE_PAUSED;
}

bool unicast_is_complete(const struct program *program)
{
	return program->waves && program->wave == program->waves->count;
}

/* The first of static waves breaks every loop. With port groups, that may be left to a later one.
 */
bool unicast_allows_link(const struct program *program, port_id port)
{
	const struct fabric *fabric = program->fabric;
	const struct waves *waves = program->intent->waves;

	if (!waves || !waves->wave[0].routes->groups || unicast_is_complete(program) ||
	    is_end_port(fabric, port) || is_end_port(fabric, fabric->ports[port].peer))
		return true;
	return program->waves && !waves->breaks_loop && port_joins_switches(fabric, port);
}

uint64_t unicast_blocks_written(const struct program *program)
{
	return program->blocks_written + adaptive_blocks_written(program->adaptive);
}

uint64_t unicast_next_wave(const struct program *program)
{
	if (!program->waves || unicast_is_complete(program))
		return NEVER;
	if (program->wave_begun)
		return 0;
	/* A new plan may build on a wave that is still being flushed. Only broken paths are worth
	 * the risk. */
	if (program->wave ? program->waves->wave[program->wave].flush_first :
			    program->was_flushing && !agenda_wants(program->model, WORK_REPAIR))
		return program->flushed_at;
	return 0;
}

/* The next pass works them out anew, from what the switches then hold. */
static void give_up_waves(struct program *program)
{
	program->waves = NULL;
	model_changed(program->model, CHANGE_TABLES);
	agenda_ask(program->model, WORK_RETRY);
}

static bool tree_is_pruned(struct program *program)
{
	bool pruned = true;

	for (node_id node = 0; node < program->fabric->node_count; node++) {
		if (program->nodes[node].off_tree) {
			blocker_note(program, node);
			pruned = false;
		}
	}
	return pruned;
}

/* False if the waves are void. */
static bool end_wave(struct program *program, bool paused)
{
	struct model *model = program->model;

	if (program->mending)
		agenda_take(model, WORK_REPAIR);
	enum wave_end end = close_wave(program, paused || program->mending);

	if (end == WAVE_WHOLE || unicast_blocks_written(program) != program->blocks_before_wave) {
		program->flushed_at = model->now + packet_lifetime(model);
		program->was_flushing = program->wave + 1 < program->waves->count;
	}
	if (end == WAVE_FAILED) {
		give_up_waves(program);
		return false;
	}
	if (end == WAVE_PAUSED)
		return true;
	program->wave++;
	program->wave_begun = false;
	if (!program->was_flushing) {
		program->has_backlog = false;
		model_take_stale(model, STALE_TRUNK_ROUTES);
	}
	return true;
}

void unicast_pause(struct program *program)
{
	if (program->wave_open)
		end_wave(program, true);
}

bool unicast_write(struct program *program)
{
	if ((program->wave_open && !end_wave(program, false)) ||
	    unicast_next_wave(program) > program->model->now)
		return true;
	if (!tree_is_pruned(program)) {
		give_up_waves(program);
		return true;
	}
	open_wave(program);
	return false;
}
