#include "sm/sweep/unicast.h"

#include "sm/sweep/blockers.h"
#include "sm/sweep/switch_info.h"

enum block_state {
	BLOCK_KNOWN,
	BLOCK_UNREAD, /* it is in force, and may hold anything */
	BLOCK_STALE, /* it lies above the switch's top, and must be written before that is raised */
	BLOCK_WANTED, /* it is being read, or written */
};

enum { BLOCKS_MAX = LID_UNICAST_MAX / LFT_BLOCK + 1, BLOCKS_QUEUED = 52 };

/* The subnet timeout's unit is 4.096 us. */
#define LIFETIME(code) ((UINT64_C(4096) << (code)) / 1000)
#define LONGEST_DRAIN SECONDS(5)

static void queue_blocks(struct sweep *sweep, node_id node, const struct operation_type *type)
{
	struct node_status *status = &sweep->nodes[node];

	for (; status->next_block < BLOCKS_MAX && status->blocks_in_flight < BLOCKS_QUEUED;
	     status->next_block++) {
		const uint8_t *wanted = memchr(status->blocks + status->next_block, BLOCK_WANTED,
					       BLOCKS_MAX - status->next_block);

		if (!wanted)
			return;
		status->next_block = wanted - status->blocks;
		status->blocks_in_flight++;
		exchange_add(sweep,
			     (struct operation){ .type = type,
						 .port = port_id_of(sweep->fabric, node, 0),
						 .attribute = UMAD_SM_ATTR_LINEAR_FT,
						 .block = status->next_block,
						 .size = LFT_BLOCK },
			     NULL);
	}
}

static void start_blocks(struct sweep *sweep, node_id node, const struct operation_type *type)
{
	sweep->nodes[node].next_block = sweep->nodes[node].blocks_in_flight = 0;
	sweep->nodes[node].in_wave = true;
	if (!sweep->nodes[node].silent)
		queue_blocks(sweep, node, type);
}

static void block_done(struct sweep *sweep, const struct operation *operation,
		       enum block_state state)
{
	node_id node = node_id_of(sweep, operation->port);
	struct node_status *status = &sweep->nodes[node];

	status->blocks[operation->block] = state;
	if (--status->blocks_in_flight)
		return;
	queue_blocks(sweep, node, operation->type);
	if (!status->blocks_in_flight && operation->type->set)
		switch_set_unicast_top(sweep, node, sweep->plan->routes->top);
}

static void block_failed(struct sweep *sweep, const struct operation *operation, int status)
{
	node_id node = node_id_of(sweep, operation->port);

	/* Some switches may refuse a block above their top: raise it for the next try. */
	if (sweep->nodes[node].next_block <= BLOCKS_MAX && status > 0 && operation->type->set)
		switch_set_unicast_top(sweep, node, sweep->plan->routes->top);
	sweep->nodes[node].next_block = BLOCKS_MAX + 1;
	state_note_failure(sweep, operation, status);
}

static void take_block(struct sweep *sweep, const struct operation *operation, const uint8_t *data)
{
	node_id node = node_id_of(sweep, operation->port);
	lid_t first = operation->block * LFT_BLOCK, top = switch_unicast_top(sweep, node);
	uint8_t in_force[LFT_BLOCK];
	const struct lft *have = sweep->have->lft[node];

	memset(in_force, NO_ROUTE, sizeof(in_force));
	memcpy(in_force, data, MIN(LFT_BLOCK, top + 1 - first));
	if (!have || memcmp(have->port + first, in_force, LFT_BLOCK) != 0)
		memcpy(routes_edit(sweep->have, node) + first, in_force, LFT_BLOCK);
	block_done(sweep, operation,
		   memcmp(in_force, data, LFT_BLOCK) == 0 ? BLOCK_KNOWN : BLOCK_STALE);
}

static const uint8_t *wanted_block(const struct sweep *sweep, const struct operation *operation)
{
	return sweep->waves->wave[sweep->wave]
		       .routes->lft[node_id_of(sweep, operation->port)]
		       ->port +
	       operation->block * LFT_BLOCK;
}

static void fill_block(struct sweep *sweep, const struct operation *operation, uint8_t *data)
{
	memcpy(data, wanted_block(sweep, operation), LFT_BLOCK);
}

static void block_written(struct sweep *sweep, const struct operation *operation,
			  const uint8_t *data)
{
	(void)data;
	sweep->blocks_written++;
	block_done(sweep, operation, BLOCK_KNOWN);
}

static const struct operation_type block_read = { .answered = take_block, .failed = block_failed };
static const struct operation_type block_write = {
	.set = true, .fill = fill_block, .answered = block_written, .failed = block_failed
};

/* Makes `have` the sweep's own to change, and large enough. */
static void cover_fabric(struct sweep *sweep, lid_t top)
{
	struct routes *old = sweep->have;

	sweep->have = routes_copy(old, sweep->fabric->node_count, MAX(top, old->top));
	shared_release(old);
	for (node_id node = 0; node < sweep->fabric->node_count; node++)
		if (!is_live_switch(sweep, node))
			shared_release(g_steal_pointer(&sweep->have->lft[node]));
}

static bool carries_traffic(const struct sweep *sweep, node_id node)
{
	for (unsigned number = 1; number <= sweep->fabric->nodes[node].port_count; number++)
		if (port_of(sweep->fabric, node, number)->state == PORT_ACTIVE)
			return true;
	return false;
}

/* Entries above the fabric's highest LID are of no interest: the first wave lowers the top. */
static void start_reading(struct sweep *sweep, node_id node)
{
	struct node_status *status = &sweep->nodes[node];
	lid_t top = MIN(switch_unicast_top(sweep, node), sweep->have->top);
	unsigned in_force = top ? top / LFT_BLOCK + 1 : 0;

	if (!status->blocks) {
		status->blocks = memset(g_malloc(BLOCKS_MAX), BLOCK_UNREAD, BLOCKS_MAX);
		if (top < sweep->have->top)
			shared_release(g_steal_pointer(&sweep->have->lft[node]));
		if (!sweep->have->lft[node] && carries_traffic(sweep, node))
			status->unknown_since = sweep->now;
	}
	for (unsigned block = 0; block < BLOCKS_MAX; block++)
		if (status->blocks[block] == BLOCK_UNREAD)
			status->blocks[block] = block < in_force ? BLOCK_WANTED : BLOCK_STALE;
	start_blocks(sweep, node, &block_read);
}

/* True if it has answered for every block. */
static bool close_blocks(struct node_status *status)
{
	status->in_wave = status->blocks_in_doubt = false;
	for (uint8_t *block = status->blocks;
	     (block = memchr(block, BLOCK_WANTED, status->blocks + BLOCKS_MAX - block));) {
		*block = BLOCK_UNREAD;
		status->blocks_in_doubt = true;
	}
	if (!status->blocks_in_doubt)
		status->unknown_since = 0;
	return !status->blocks_in_doubt;
}

bool unicast_read(struct sweep *sweep)
{
	bool closing = sweep->wave_open;

	if (!sweep->pending.waves && !sweep->pending.routes)
		return true;
	if (!closing)
		cover_fabric(sweep, fabric_top_lid(sweep->fabric));
	for (node_id node = 0; node < sweep->fabric->node_count; node++) {
		struct node_status *status = &sweep->nodes[node];

		if (closing && status->in_wave)
			close_blocks(status);
		else if (!closing && is_live_switch(sweep, node) &&
			 (!status->blocks || status->blocks_in_doubt))
			start_reading(sweep, node);
	}
	sweep->wave_open = !closing;
	sweep->pending.snapshot = true;
	return closing;
}

static bool block_differs(const struct sweep *sweep, node_id node, const struct lft *want,
			  unsigned block)
{
	const struct lft *have = sweep->have->lft[node];
	size_t first = block * LFT_BLOCK;

	return sweep->nodes[node].blocks[block] != BLOCK_KNOWN ||
	       (have != want && (!have || first >= have->size ||
				 memcmp(have->port + first, want->port + first, LFT_BLOCK) != 0));
}

uint64_t unicast_count_differences(const struct sweep *sweep, const struct routes *routes)
{
	uint64_t count = 0;

	for (node_id node = 0; node < routes->node_count; node++)
		for (unsigned block = 0; routes->lft[node] && sweep->nodes[node].blocks &&
					 block <= routes->top / LFT_BLOCK;
		     block++)
			count += block_differs(sweep, node, routes->lft[node], block);
	return count;
}

/* True if there are any. */
static bool mark_differences(struct sweep *sweep, node_id node, const struct lft *want)
{
	static const uint8_t all_known[BLOCKS_MAX] = { BLOCK_KNOWN };
	const struct lft *have = sweep->have->lft[node];
	uint8_t *blocks = sweep->nodes[node].blocks;
	unsigned count = sweep->plan->routes->top / LFT_BLOCK + 1;
	bool is_known =
		have && have->size >= count * LFT_BLOCK && !memcmp(blocks, all_known, count);
	bool any = false;

	for (unsigned block = 0; block < count; block++) {
		if (is_known)
			block = table_next_difference(have->port, want->port, block, count);
		if (block < count && block_differs(sweep, node, want, block)) {
			blocks[block] = BLOCK_WANTED;
			any = true;
		}
	}
	return any;
}

static void start_writing(struct sweep *sweep, node_id node, const struct lft *want)
{
	struct node_status *status = &sweep->nodes[node];
	lid_t top = sweep->plan->routes->top;
	bool differs = mark_differences(sweep, node, want);
	status->top_failed = status->silent && switch_unicast_top(sweep, node) != top;
	/* Where packets flow, the top is raised last, so that stale entries never come into force.
	 */
	if (!status->silent && (!differs || !carries_traffic(sweep, node)))
		switch_set_unicast_top(sweep, node, top);
	start_blocks(sweep, node, &block_write);
}

/* Keeps the old entries of the blocks that the switch did not acknowledge. */
static void keep_unwritten(struct sweep *sweep, node_id node, struct routes *reached)
{
	const struct lft *old = sweep->have->lft[node];

	for (lid_t first = 0; first <= reached->top; first += LFT_BLOCK) {
		if (sweep->nodes[node].blocks[first / LFT_BLOCK] != BLOCK_UNREAD)
			continue;
		uint8_t *entries = routes_edit(reached, node) + first;

		if (old && first < old->size)
			memcpy(entries, old->port + first, LFT_BLOCK);
		else
			memset(entries, NO_ROUTE, LFT_BLOCK);
	}
}

static bool close_wave(struct sweep *sweep)
{
	const struct routes *wave = sweep->waves->wave[sweep->wave].routes;
	lid_t top = sweep->plan->routes->top;
	struct routes *reached = routes_copy(wave, sweep->fabric->node_count, top);
	bool whole = true;

	for (node_id node = 0; node < sweep->fabric->node_count; node++) {
		struct node_status *status = &sweep->nodes[node];

		if (!status->in_wave)
			continue;
		memset(status->blocks + top / LFT_BLOCK + 1, BLOCK_STALE,
		       BLOCKS_MAX - 1 - top / LFT_BLOCK);
		status->tables_current = close_blocks(status) && !status->top_failed;
		if (status->tables_current) {
			status->blocking_since = 0;
			continue;
		}
		whole = false;
		keep_unwritten(sweep, node, reached);
		blocker_note(sweep, node);
	}
	/* The last wave's tree has branches that only all of its tables make safe. */
	for (node_id node = 0; !whole && node < reached->node_count; node++)
		if (reached->tree_uplink[node] != sweep->have->tree_uplink[node])
			reached->tree_uplink[node] = NO_ROUTE;
	shared_release(sweep->have);
	sweep->have = reached;
	sweep->wave_open = false;
	sweep->pending.snapshot = true;
	return whole;
}

bool unicast_is_complete(const struct sweep *sweep)
{
	return sweep->waves && sweep->wave == sweep->waves->count;
}

uint64_t unicast_next_wave(const struct sweep *sweep)
{
	if (!sweep->waves || unicast_is_complete(sweep))
		return NEVER;
	/* A new plan may build on a wave that is still draining. Only broken paths are worth the
	 * risk. */
	if (sweep->wave ? sweep->waves->wave[sweep->wave].flush_first :
			  sweep->was_draining && !sweep->pending.loss)
		return sweep->drained_at;
	return 0;
}

/* The next pass works them out anew, from what the switches then hold. */
static bool give_up_waves(struct sweep *sweep)
{
	shared_release(g_steal_pointer(&sweep->waves));
	sweep->pending.waves = sweep->unfinished = true;
	return true;
}

static bool tree_is_pruned(struct sweep *sweep)
{
	bool pruned = true;

	for (node_id node = 0; node < sweep->fabric->node_count; node++) {
		if (sweep->nodes[node].off_tree) {
			blocker_note(sweep, node);
			pruned = false;
		}
	}
	return pruned;
}

bool unicast_write(struct sweep *sweep)
{
	if (sweep->wave_open) {
		bool whole = close_wave(sweep);

		if (whole || sweep->blocks_written != sweep->blocks_before_wave) {
			sweep->drained_at =
				sweep->now +
				MIN(LONGEST_DRAIN, LIFETIME(sweep->policy->subnet.timeout));
			sweep->was_draining = sweep->wave + 1 < sweep->waves->count;
		}
		if (!whole)
			return give_up_waves(sweep);
		sweep->wave++;
		sweep->trunk_lost &= sweep->was_draining;
	}
	if (unicast_next_wave(sweep) > sweep->now)
		return true;
	if (!tree_is_pruned(sweep))
		return give_up_waves(sweep);
	const struct routes *wave = sweep->waves->wave[sweep->wave].routes;

	for (node_id node = 0; node < wave->node_count; node++)
		if (wave->lft[node] && is_live_switch(sweep, node))
			start_writing(sweep, node, wave->lft[node]);
	sweep->wave_open = true;
	sweep->blocks_before_wave = sweep->blocks_written;
	return false;
}
