#include "sm/sweep/multicast.h"

#include "sm/sweep/multicast_tree.h"
#include "sm/sweep/switch_info.h"
#include "sm/sweep/unicast.h"

enum { BLOCK_SIZE = 64 };

struct multicast {
	const struct membership *written;
	uint64_t pruned_for, written_for; /* the numbers of sets of waves */
	GArray *branches; /* a port of each cable between switches that a mask may name */
	bool pruning;
	unsigned top; /* how many MLIDs the switches were last told of */
	unsigned blocks_used; /* no switch has a mask in a later block */
};

/* One block of MLIDs, for every switch, as it goes on the wire. */
struct draft {
	struct sweep *sweep;
	uint32_t *first_position; /* by node */
	uint32_t position_count;
	unsigned blocks_in_force;
	uint8_t (*positions)[BLOCK_SIZE];
	unsigned mlid; /* within the block */
};

struct multicast *multicast_new(void)
{
	struct multicast *multicast = g_new0(struct multicast, 1);

	multicast->branches = g_array_new(false, false, sizeof(port_id));
	return multicast;
}

void multicast_free(struct multicast *multicast)
{
	shared_release(multicast->written);
	g_array_unref(multicast->branches);
	g_free(multicast);
}

static unsigned positions_of(const struct sweep *sweep, node_id node)
{
	return sweep->fabric->nodes[node].port_count / sweep->dialect->ports_per_mask + 1;
}

static unsigned blocks_for(const struct sweep *sweep, unsigned mlid_count)
{
	return (mlid_count + sweep->dialect->mlids_per_block - 1) / sweep->dialect->mlids_per_block;
}

static uint32_t mask_field(const struct sweep *sweep, unsigned mlid)
{
	return field_at(FIELD(0, 0, sweep->dialect->ports_per_mask), mlid);
}

static const uint8_t empty_block[BLOCK_SIZE];

static const uint8_t *held_block(const struct sweep *sweep, node_id node, unsigned position,
				 unsigned block)
{
	return device_get(sweep->devices[node], UMAD_SM_ATTR_MCAST_FT, position, block) ?:
											  empty_block;
}

static void file_block(struct sweep *sweep, const struct operation *operation, const uint8_t *data)
{
	if (operation->type->set)
		data = operation->data;
	if (memcmp(data, empty_block, BLOCK_SIZE) != 0) {
		state_file(sweep, operation, data);
		sweep->multicast->blocks_used =
			MAX(sweep->multicast->blocks_used, operation->block + 1U);
	} else {
		device_forget(&sweep->devices[node_id_of(sweep, operation->port)],
			      operation->attribute, operation->index, operation->block);
		sweep->pending.snapshot = true;
	}
}

static void block_failed(struct sweep *sweep, const struct operation *operation, int status)
{
	struct node_status *node = &sweep->nodes[node_id_of(sweep, operation->port)];

	node->multicast_known = false;
	node->off_tree |= sweep->multicast->pruning && operation->type->set;
	state_note_failure(sweep, operation, status);
}

/* A read if `data` is NULL. */
static void exchange_block(struct sweep *sweep, node_id node, unsigned position, unsigned block,
			   const uint8_t *data)
{
	static const struct operation_type read = { .answered = file_block,
						    .failed = block_failed };
	static const struct operation_type write = { .set = true,
						     .answered = file_block,
						     .failed = block_failed };

	exchange_add(sweep,
		     (struct operation){ .type = data ? &write : &read,
					 .port = port_id_of(sweep->fabric, node, 0),
					 .attribute = UMAD_SM_ATTR_MCAST_FT,
					 .index = position,
					 .block = block,
					 .size = BLOCK_SIZE },
		     data);
}

/* No manager has set it up since its reset. Later in a term, a Set of our own may have reached it.
 */
static bool is_untouched(const struct sweep *sweep, node_id node)
{
	return !sweep->announced && !switch_unicast_top(sweep, node);
}

/* How many MLIDs a switch may forward by what somebody left in it. */
static unsigned mlids_in_force(const struct sweep *sweep, node_id node)
{
	uint64_t top = field_get(switch_info_of(sweep, node), sweep->layout->sw.multicast_top);
	unsigned capacity = sweep->fabric->nodes[node].mft_cap;

	if (is_untouched(sweep, node))
		return 0;
	if (!sweep->dialect->has_multicast_top(sweep, node) || top + 1 < sweep->dialect->first_mlid)
		return capacity;
	return MIN(capacity, top + 1 - sweep->dialect->first_mlid);
}

bool multicast_read(struct sweep *sweep)
{
	for (node_id node = 0; node < sweep->fabric->node_count; node++) {
		struct node_status *status = &sweep->nodes[node];

		if (!is_live_switch(sweep, node) || status->multicast_known || status->silent)
			continue;
		device_forget_all(&sweep->devices[node], UMAD_SM_ATTR_MCAST_FT, DEVICE_ANY_PORT);
		for (unsigned block = 0; block < blocks_for(sweep, mlids_in_force(sweep, node));
		     block++)
			for (unsigned position = 0; position < positions_of(sweep, node);
			     position++)
				exchange_block(sweep, node, position, block, NULL);
		status->multicast_blocks = is_untouched(sweep, node) ?
						   UINT16_MAX :
						   blocks_for(sweep, mlids_in_force(sweep, node));
		status->multicast_known = status->multicast_stale = true;
	}
	return true;
}

static bool takes_writes(const struct sweep *sweep, node_id node)
{
	return node < sweep->plan->routes->node_count && is_live_switch(sweep, node) &&
	       sweep->nodes[node].multicast_known && !sweep->nodes[node].silent;
}

/* The routes whose tree may carry packets now. Until the last wave, that has only the branches that
 * stay. */
static const struct routes *routes_in_force(const struct sweep *sweep)
{
	return sweep->waves && !unicast_is_complete(sweep) ? sweep->waves->wave[0].routes :
							     sweep->plan->routes;
}

/* Of the ports in `among`, those off the tree, or else all that lead to switches. */
static uint64_t ports_where(const struct sweep *sweep, node_id node, unsigned position,
			    uint64_t among, bool off_tree)
{
	const struct fabric *fabric = sweep->plan->fabric;
	unsigned first = position * sweep->dialect->ports_per_mask;
	uint64_t mask = 0;

	for (; among && first + __builtin_ctzll(among) <= fabric->nodes[node].port_count;
	     among &= among - 1) {
		port_id port = port_id_of(fabric, node, first + __builtin_ctzll(among));

		if (off_tree ? tree_excludes(fabric, routes_in_force(sweep), port) :
			       port_joins_switches(fabric, port))
			mask |= among & -among;
	}
	return mask;
}

static uint64_t ports_in(const struct sweep *sweep, const uint8_t *block)
{
	uint64_t ports = 0;

	for (unsigned mlid = 0; mlid < sweep->dialect->mlids_per_block; mlid++)
		ports |= field_get(block, mask_field(sweep, mlid));
	return ports;
}

/* Clears the `barred` ports in every mask, unless the same mask in `unless` has them. */
static void bar_ports(const struct sweep *sweep, uint8_t *block, uint64_t barred,
		      const uint8_t *unless)
{
	for (unsigned mlid = 0; mlid < sweep->dialect->mlids_per_block; mlid++) {
		uint32_t field = mask_field(sweep, mlid);

		field_put(block, field,
			  field_get(block, field) & (~barred | field_get(unless, field)));
	}
}

/* Takes up new waves. False if they leave no mask off the tree, as when a cable is merely lost. */
static bool follow_waves(struct sweep *sweep)
{
	const struct fabric *fabric = sweep->plan->fabric;
	const uint8_t *uplinks = sweep->plan->routes->tree_uplink;
	GArray *branches = sweep->multicast->branches;
	bool strays = sweep->pending.stray_branches;

	if (sweep->multicast->pruned_for == sweep->waves_number)
		return false;
	sweep->multicast->pruned_for = sweep->waves_number;
	sweep->pending.stray_branches = false;
	for (unsigned i = 0; !strays && i < branches->len; i++)
		strays = tree_excludes(fabric, routes_in_force(sweep),
				       g_array_index(branches, port_id, i));
	g_array_set_size(branches, 0);
	for (node_id node = 0; node < fabric->node_count; node++)
		if (uplinks[node] && uplinks[node] != NO_ROUTE)
			g_array_append_vals(
				branches, &(port_id){ port_id_of(fabric, node, uplinks[node]) }, 1);
	return strays;
}

bool multicast_prune(struct sweep *sweep)
{
	bool everywhere = follow_waves(sweep);
	struct device_entry entry;
	uint8_t block[BLOCK_SIZE];

	sweep->multicast->pruning = true;
	for (node_id node = 0; node < sweep->fabric->node_count; node++) {
		struct node_status *status = &sweep->nodes[node];

		if (!(everywhere || status->multicast_stale || status->off_tree) ||
		    !is_live_switch(sweep, node) || node >= sweep->plan->routes->node_count)
			continue;
		status->off_tree &= status->silent || !status->multicast_known;
		for (unsigned at = 0;
		     device_next(sweep->devices[node], UMAD_SM_ATTR_MCAST_FT, &at, &entry);) {
			uint64_t strays = ports_where(sweep, node, entry.port,
						      ports_in(sweep, entry.data), true);

			if (!strays)
				continue;
			memcpy(block, entry.data, sizeof(block));
			bar_ports(sweep, block, strays, empty_block);
			if (!status->silent)
				exchange_block(sweep, node, entry.port, entry.block, block);
			else
				status->off_tree = true;
		}
	}
	return true;
}

static void add_output(void *context, port_id port)
{
	struct draft *draft = context;
	const struct port *exit = &draft->sweep->plan->fabric->ports[port];
	unsigned width = draft->sweep->dialect->ports_per_mask;
	uint8_t *block = draft->positions[draft->first_position[exit->node] + exit->number / width];
	uint32_t field = mask_field(draft->sweep, draft->mlid);

	field_put(block, field, field_get(block, field) | UINT64_C(1) << exit->number % width);
}

static const struct mlid_members *group_at(const struct membership *membership, unsigned index)
{
	return membership && index < membership->mlid_count ? membership->mlids[index] : NULL;
}

static bool block_has_changed(const struct sweep *sweep, unsigned block)
{
	for (unsigned index = block * sweep->dialect->mlids_per_block;
	     index < (block + 1) * sweep->dialect->mlids_per_block; index++)
		if (group_at(sweep->membership, index) !=
		    group_at(sweep->multicast->written, index))
			return true;
	return false;
}

static void write_block(struct draft *draft, struct tree_pruner *pruner, unsigned block,
			bool may_branch)
{
	struct sweep *sweep = draft->sweep;

	memset(draft->positions, 0, (size_t)draft->position_count * BLOCK_SIZE);
	for (draft->mlid = 0; draft->mlid < sweep->dialect->mlids_per_block; draft->mlid++) {
		const struct mlid_members *group = group_at(
			sweep->membership, block * sweep->dialect->mlids_per_block + draft->mlid);

		if (group)
			tree_prune(pruner, group, add_output, draft);
	}
	for (node_id node = 0; node < sweep->fabric->node_count; node++) {
		if (!takes_writes(sweep, node) ||
		    block * sweep->dialect->mlids_per_block >= sweep->fabric->nodes[node].mft_cap)
			continue;
		bool is_unknown = block >= sweep->nodes[node].multicast_blocks &&
				  block < draft->blocks_in_force;
		for (unsigned position = 0; position < positions_of(sweep, node); position++) {
			uint8_t *wanted = draft->positions[draft->first_position[node] + position];
			const uint8_t *held = held_block(sweep, node, position, block);

			if (!may_branch && memcmp(wanted, held, BLOCK_SIZE) != 0)
				bar_ports(sweep, wanted,
					  ports_where(sweep, node, position,
						      ports_in(sweep, wanted), false),
					  held);
			if (is_unknown || memcmp(wanted, held, BLOCK_SIZE) != 0)
				exchange_block(sweep, node, position, block, wanted);
		}
		sweep->nodes[node].multicast_blocks += is_unknown;
	}
}

/* The tables in force have been fit for every branch of the plan's tree. */
static bool tree_is_whole(const struct sweep *sweep)
{
	const struct routes *wanted = sweep->plan->routes;

	return unicast_is_complete(sweep) ||
	       (sweep->waves && sweep->wave &&
		memcmp(sweep->have->tree_uplink, wanted->tree_uplink, wanted->node_count) == 0);
}

static void write_blocks(struct sweep *sweep, unsigned mlid_count, bool all, bool may_branch)
{
	const struct fabric *fabric = sweep->plan->fabric;
	struct tree_pruner *pruner = tree_pruner_new(fabric, sweep->plan->routes);
	struct draft draft = { .sweep = sweep,
			       .blocks_in_force = blocks_for(sweep, mlid_count),
			       .first_position = g_new(uint32_t, fabric->node_count) };

	for (node_id node = 0; node < fabric->node_count; node++) {
		draft.first_position[node] = draft.position_count;
		draft.position_count +=
			node_is_switch(&fabric->nodes[node]) ? positions_of(sweep, node) : 0;
	}
	draft.positions = g_malloc((size_t)draft.position_count * BLOCK_SIZE + 1);
	for (unsigned block = 0;
	     block < MAX(blocks_for(sweep, mlid_count), sweep->multicast->blocks_used); block++)
		if (all || block_has_changed(sweep, block) ||
		    block >= blocks_for(sweep, sweep->multicast->top))
			write_block(&draft, pruner, block, may_branch);
	g_free(draft.positions);
	g_free(draft.first_position);
	tree_pruner_free(pruner);
}

bool multicast_write(struct sweep *sweep)
{
	struct multicast *multicast = sweep->multicast;
	bool all = multicast->written_for != sweep->waves_number;
	bool may_branch = tree_is_whole(sweep);

	multicast->pruning = false;
	if (!sweep->membership)
		return true;
	unsigned mlid_count = sweep->membership->mlid_count;

	while (mlid_count && !sweep->membership->mlids[mlid_count - 1])
		mlid_count--;
	for (node_id node = 0; node < sweep->fabric->node_count; node++)
		all |= takes_writes(sweep, node) && sweep->nodes[node].multicast_stale;
	if (!all && multicast->written == sweep->membership)
		return true;
	/* The top follows the blocks, so that stale masks never come into force. */
	write_blocks(sweep, mlid_count, all, may_branch);
	for (node_id node = 0; node < sweep->fabric->node_count; node++) {
		sweep->nodes[node].multicast_stale = !takes_writes(sweep, node);
		if (takes_writes(sweep, node))
			switch_set_multicast_top(
				sweep, node, MIN(mlid_count, sweep->fabric->nodes[node].mft_cap));
	}
	multicast->top = mlid_count;
	shared_release(multicast->written);
	multicast->written = shared_hold(sweep->membership);
	multicast->written_for = may_branch ? sweep->waves_number : 0;
	return true;
}
