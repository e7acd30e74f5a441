/* Keeps the switches' multicast tables in step with the SA's groups and the plan's tree. */
#include "sm/sweep/program/private.h"

enum { BLOCK_SIZE = 64 };

/* One block of MLIDs, for every switch, as it goes on the wire. */
struct block_masks {
	struct program *program;
	uint32_t *first_position; /* by node */
	uint32_t position_count;
	unsigned blocks_in_force;
	uint8_t (*positions)[BLOCK_SIZE];
	unsigned mlid; /* within the block */
};

static unsigned positions_of(const struct program *program, node_id node)
{
	return program->fabric->nodes[node].port_count / program->dialect->ports_per_mask + 1;
}

static unsigned blocks_for(const struct program *program, unsigned mlid_count)
{
	return (mlid_count + program->dialect->mlids_per_block - 1) /
	       program->dialect->mlids_per_block;
}

static uint32_t mask_field(const struct program *program, unsigned mlid)
{
	return field_at(FIELD(0, 0, program->dialect->ports_per_mask), mlid);
}

static const uint8_t empty_block[BLOCK_SIZE];

static uint8_t *blocks_of(const struct model *model, node_id node)
{
	return cache_blocks(model, node, UMAD_SM_ATTR_MCAST_FT);
}

static const uint8_t *held_block(const struct model *model, node_id node, unsigned position,
				 unsigned block)
{
	return device_get(model->devices[node], UMAD_SM_ATTR_MCAST_FT, position, block) ?:
											  empty_block;
}

static void file_block(struct model *model, const struct operation *operation, const uint8_t *data)
{
	struct program *program = operation->owner;

	if (operation->type->set)
		data = operation->data;
	operation_cache(model, operation, data);
	if (memcmp(data, empty_block, BLOCK_SIZE) != 0)
		program->multicast.blocks_used =
			MAX(program->multicast.blocks_used, operation->block + 1U);
}

static void block_failed(struct model *model, const struct operation *operation, int status)
{
	struct program *program = operation->owner;
	node_id node = operation->node;

	if (status == STATUS_WITHDRAWN) {
		program->nodes[node].multicast_stale = true;
		if (blocks_of(model, node) && operation->value == BLOCK_DORMANT)
			blocks_of(model, node)[operation->block] = BLOCK_DORMANT;
		return;
	}
	cache_doubt(model, node, UMAD_SM_ATTR_MCAST_FT, DEVICE_ANY_PORT, CACHE_ALL);
	program->nodes[node].off_tree |= program->multicast.pruning && operation->type->set;
	operation_failed(model, operation, status);
}

static struct operation block_at(const struct program *program, node_id node, unsigned position,
				 unsigned block)
{
	return (struct operation){ .port = port_id_of(program->fabric, node, 0),
				   .attribute = UMAD_SM_ATTR_MCAST_FT,
				   .index = position,
				   .block = block,
				   .size = BLOCK_SIZE };
}

/* A read if `data` is NULL. The operation's `value` is the block's state before. */
static void exchange_block(struct program *program, node_id node, unsigned position, unsigned block,
			   const uint8_t *data)
{
	static const struct operation_type read = { .answered = file_block,
						    .failed = block_failed };
	static const struct operation_type write = { .set = true,
						     .answered = file_block,
						     .failed = block_failed };
	struct operation operation = block_at(program, node, position, block);

	operation.type = data ? &write : &read;
	operation.value = blocks_of(program->model, node) ? blocks_of(program->model, node)[block] :
							    BLOCK_UNREAD;
	exchange_add(program->exchange, program, operation, data);
}

/* No manager has set it up since its reset. Later in a term, a Set of our own may have reached it.
 */
static bool is_untouched(const struct model *model, node_id node)
{
	return !model->established && !switch_unicast_top(model, node);
}

/* How many MLIDs a switch may forward by what somebody left in it. */
static unsigned mlids_in_force(const struct program *program, node_id node)
{
	uint64_t top = field_get(switch_info_of(program->model, node),
				 program->model->layout->sw.multicast_top);
	unsigned capacity = program->fabric->nodes[node].mft_cap;

	if (is_untouched(program->model, node))
		return 0;
	if (!switch_has_multicast_top(program, node) || top + 1 < program->dialect->first_mlid)
		return capacity;
	return MIN(capacity, top + 1 - program->dialect->first_mlid);
}

void multicast_read(struct program *program)
{
	for (node_id node = 0; node < program->fabric->node_count; node++) {
		if (!is_live_switch(program->fabric, node) || blocks_of(program->model, node) ||
		    program->model->nodes[node].silent)
			continue;
		uint8_t *blocks = cache_reset_blocks(
			program->model, node, UMAD_SM_ATTR_MCAST_FT,
			blocks_for(program, MLID_COUNT),
			is_untouched(program->model, node) ? BLOCK_KNOWN : BLOCK_DORMANT);

		/* If one of these fails, the whole table is in doubt again. */
		for (unsigned block = 0; block < blocks_for(program, mlids_in_force(program, node));
		     block++) {
			blocks[block] = BLOCK_KNOWN;
			for (unsigned position = 0; position < positions_of(program, node);
			     position++)
				exchange_block(program, node, position, block, NULL);
		}
		program->nodes[node].multicast_stale = true;
	}
}

void multicast_audit(struct program *program, node_id node)
{
	if (!blocks_of(program->model, node))
		return;
	for (unsigned block = 0; block < blocks_for(program, mlids_in_force(program, node));
	     block++)
		for (unsigned position = 0; position < positions_of(program, node); position++)
			audit_add_routes(program, block_at(program, node, position, block));
}

bool multicast_holds(const struct model *model, const struct operation *block, const uint8_t *data)
{
	return memcmp(held_block(model, block->node, block->index, block->block), data,
		      BLOCK_SIZE) == 0;
}

static bool takes_writes(const struct program *program, node_id node)
{
	return node < program->intent->plan->routes->node_count &&
	       is_live_switch(program->fabric, node) && blocks_of(program->model, node) &&
	       !program->model->nodes[node].silent;
}

/* The routes whose tree may carry packets now. Until the last wave, that has only the branches that
 * stay. */
static const struct routes *routes_in_force(const struct program *program)
{
	return program->waves && !unicast_is_complete(program) ? program->waves->wave[0].routes :
								 program->intent->plan->routes;
}

/* Of the ports in `among`, those off the tree, or else all that lead to switches. */
static uint64_t ports_where(const struct program *program, node_id node, unsigned position,
			    uint64_t among, bool off_tree)
{
	const struct fabric *fabric = program->intent->plan->fabric;
	unsigned first = position * program->dialect->ports_per_mask;
	uint64_t mask = 0;

	for (; among && first + __builtin_ctzll(among) <= fabric->nodes[node].port_count;
	     among &= among - 1) {
		port_id port = port_id_of(fabric, node, first + __builtin_ctzll(among));

		if (off_tree ? tree_excludes(fabric, routes_in_force(program), port) :
			       port_joins_switches(fabric, port))
			mask |= among & -among;
	}
	return mask;
}

static uint64_t ports_in(const struct program *program, const uint8_t *block)
{
	uint64_t ports = 0;

	for (unsigned mlid = 0; mlid < program->dialect->mlids_per_block; mlid++)
		ports |= field_get(block, mask_field(program, mlid));
	return ports;
}

/* Clears the `barred` ports in every mask, unless the same mask in `unless` has them. */
static void bar_ports(const struct program *program, uint8_t *block, uint64_t barred,
		      const uint8_t *unless)
{
	for (unsigned mlid = 0; mlid < program->dialect->mlids_per_block; mlid++) {
		uint32_t field = mask_field(program, mlid);

		field_put(block, field,
			  field_get(block, field) & (~barred | field_get(unless, field)));
	}
}

/* Takes up new waves. False if they leave no mask off the tree, as when a cable is merely lost. */
static bool follow_waves(struct program *program)
{
	const struct fabric *fabric = program->intent->plan->fabric;
	const uint8_t *uplinks = program->intent->plan->routes->tree_uplink;
	GArray *branches = program->multicast.branches;

	if (program->multicast.pruned_for == program->waves_number)
		return false;
	program->multicast.pruned_for = program->waves_number;
	bool strays = model_take_stale(program->model, STALE_BRANCHES);

	for (unsigned i = 0; !strays && i < branches->len; i++)
		strays = tree_excludes(fabric, routes_in_force(program),
				       g_array_index(branches, port_id, i));
	g_array_set_size(branches, 0);
	for (node_id node = 0; node < fabric->node_count; node++)
		if (uplinks[node] && uplinks[node] != NO_ROUTE)
			g_array_append_vals(
				branches, &(port_id){ port_id_of(fabric, node, uplinks[node]) }, 1);
	return strays;
}

void multicast_prune(struct program *program)
{
	struct model *model = program->model;
	bool everywhere = follow_waves(program);
	struct device_entry entry;
	uint8_t block[BLOCK_SIZE];

	program->multicast.pruning = true;
	for (node_id node = 0; node < model->fabric->node_count; node++) {
		struct switch_progress *status = &program->nodes[node];

		if (!(everywhere || status->multicast_stale || status->off_tree) ||
		    !is_live_switch(model->fabric, node) ||
		    node >= program->intent->plan->routes->node_count)
			continue;
		status->off_tree &= model->nodes[node].silent || !blocks_of(model, node);
		for (unsigned at = 0;
		     device_next(model->devices[node], UMAD_SM_ATTR_MCAST_FT, &at, &entry);) {
			uint64_t strays = ports_where(program, node, entry.port,
						      ports_in(program, entry.data), true);

			if (!strays)
				continue;
			memcpy(block, entry.data, sizeof(block));
			bar_ports(program, block, strays, empty_block);
			if (!model->nodes[node].silent)
				exchange_block(program, node, entry.port, entry.block, block);
			else
				status->off_tree = true;
		}
	}
}

static void add_output(void *context, port_id port)
{
	struct block_masks *masks = context;
	const struct port *exit = &masks->program->intent->plan->fabric->ports[port];
	unsigned width = masks->program->dialect->ports_per_mask;
	uint8_t *block = masks->positions[masks->first_position[exit->node] + exit->number / width];
	uint32_t field = mask_field(masks->program, masks->mlid);

	field_put(block, field, field_get(block, field) | UINT64_C(1) << exit->number % width);
}

static const struct mlid_members *group_at(const struct membership *membership, unsigned index)
{
	return membership && index < membership->mlid_count ? membership->mlids[index] : NULL;
}

static bool block_has_changed(const struct program *program, unsigned block)
{
	for (unsigned index = block * program->dialect->mlids_per_block;
	     index < (block + 1) * program->dialect->mlids_per_block; index++)
		if (group_at(program->intent->membership, index) !=
		    group_at(program->multicast.written, index))
			return true;
	return false;
}

static void write_block(struct block_masks *masks, struct tree_pruner *pruner, unsigned block,
			bool may_branch)
{
	struct program *program = masks->program;

	memset(masks->positions, 0, (size_t)masks->position_count * BLOCK_SIZE);
	for (masks->mlid = 0; masks->mlid < program->dialect->mlids_per_block; masks->mlid++) {
		const struct mlid_members *group =
			group_at(program->intent->membership,
				 block * program->dialect->mlids_per_block + masks->mlid);

		if (group)
			tree_prune(pruner, group, add_output, masks);
	}
	for (node_id node = 0; node < program->fabric->node_count; node++) {
		if (!takes_writes(program, node) || block * program->dialect->mlids_per_block >=
							    program->fabric->nodes[node].mft_cap)
			continue;
		bool is_unknown = blocks_of(program->model, node)[block] == BLOCK_DORMANT &&
				  block < masks->blocks_in_force;

		for (unsigned position = 0; position < positions_of(program, node); position++) {
			uint8_t *wanted = masks->positions[masks->first_position[node] + position];
			const uint8_t *held = held_block(program->model, node, position, block);

			if (!may_branch && memcmp(wanted, held, BLOCK_SIZE) != 0)
				bar_ports(program, wanted,
					  ports_where(program, node, position,
						      ports_in(program, wanted), false),
					  held);
			if (is_unknown || memcmp(wanted, held, BLOCK_SIZE) != 0)
				exchange_block(program, node, position, block, wanted);
		}
		if (is_unknown)
			blocks_of(program->model, node)[block] = BLOCK_KNOWN;
	}
}

/* The tables in force have been fit for every branch of the plan's tree. */
static bool tree_is_whole(const struct program *program)
{
	const struct routes *wanted = program->intent->plan->routes;

	return unicast_is_complete(program) ||
	       (program->waves && program->wave &&
		memcmp(program->model->have->tree_uplink, wanted->tree_uplink,
		       wanted->node_count) == 0);
}

static void write_blocks(struct program *program, unsigned mlid_count, bool all, bool may_branch)
{
	const struct fabric *fabric = program->intent->plan->fabric;
	struct tree_pruner *pruner = tree_pruner_new(fabric, program->intent->plan->routes);
	struct block_masks masks = { .program = program,
				     .blocks_in_force = blocks_for(program, mlid_count),
				     .first_position = g_new(uint32_t, fabric->node_count) };

	for (node_id node = 0; node < fabric->node_count; node++) {
		masks.first_position[node] = masks.position_count;
		masks.position_count +=
			node_is_switch(&fabric->nodes[node]) ? positions_of(program, node) : 0;
	}
	masks.positions = g_malloc((size_t)masks.position_count * BLOCK_SIZE + 1);
	for (unsigned block = 0;
	     block < MAX(blocks_for(program, mlid_count), program->multicast.blocks_used); block++)
		if (all || block_has_changed(program, block) ||
		    block >= blocks_for(program, program->multicast.top))
			write_block(&masks, pruner, block, may_branch);
	g_free(masks.positions);
	g_free(masks.first_position);
	tree_pruner_free(pruner);
}

void multicast_write(struct program *program)
{
	struct multicast *multicast = &program->multicast;
	bool all = multicast->written_for != program->waves_number;
	bool may_branch = tree_is_whole(program);

	multicast->pruning = false;
	if (!program->intent->membership)
		return;
	unsigned mlid_count = program->intent->membership->mlid_count;

	while (mlid_count && !program->intent->membership->mlids[mlid_count - 1])
		mlid_count--;
	for (node_id node = 0; node < program->fabric->node_count; node++)
		all |= takes_writes(program, node) && program->nodes[node].multicast_stale;
	if (!all && multicast->written == program->intent->membership)
		return;
	/* The top follows the blocks, so that stale masks never come into force. */
	write_blocks(program, mlid_count, all, may_branch);
	for (node_id node = 0; node < program->fabric->node_count; node++) {
		program->nodes[node].multicast_stale = !takes_writes(program, node);
		if (takes_writes(program, node))
			switch_set_multicast_top(
				program, node,
				MIN(mlid_count, program->fabric->nodes[node].mft_cap));
	}
	multicast->top = mlid_count;
	shared_release(multicast->written);
	multicast->written = shared_hold(program->intent->membership);
	multicast->written_for = may_branch ? program->waves_number : 0;
}
