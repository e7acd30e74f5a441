/* Writes the alias GUIDs that the SA has granted into their ports' GUID tables. */
#include "ib/attr_ib.h"
#include "sm/sweep/program/private.h"

enum { FIRST_GUID = FIELD(0, 0, 64), BLOCKS_PER_PORT = 32 };

struct alias_port {
	uint64_t guid; /* first, as the key of the table */
	uint32_t blocks; /* a bit for each that has held an alias */
};

/* The wanted contents of a port's block, made empty if it is new. */
static uint8_t *block_for(const struct model *model, GHashTable *blocks, port_id port,
			  unsigned block)
{
	void *key = GSIZE_TO_POINTER((size_t)port * BLOCKS_PER_PORT + block);
	uint8_t *data = g_hash_table_lookup(blocks, key);

	if (!data) {
		data = g_malloc0(IB_SMP_DATA_SIZE);
		field_put(data, FIRST_GUID, block ? 0 : model->fabric->ports[port].guid);
		g_hash_table_insert(blocks, key, data);
	}
	return data;
}

static bool is_reachable(const struct model *model, port_id port)
{
	return port != NO_PORT && port_is_addressable(model->fabric, port) &&
	       !model->nodes[node_id_of(model->fabric, port)].silent;
}

static void add_alias(struct program *program, GHashTable *blocks, const struct alias_guid *alias)
{
	struct alias_port *used = g_hash_table_lookup(program->alias_ports, &alias->port_guid);
	port_id port = fabric_find_port(program->fabric, alias->port_guid);
	unsigned block = alias->index / IB_GUIDS_PER_BLOCK;

	if (!used) {
		used = g_new0(struct alias_port, 1);
		used->guid = alias->port_guid;
		g_hash_table_add(program->alias_ports, used);
	}
	used->blocks |= 1U << block;
	if (is_reachable(program->model, port))
		field_put(block_for(program->model, blocks, port, block),
			  field_at(FIRST_GUID, alias->index % IB_GUIDS_PER_BLOCK), alias->guid);
}

/* An alias may be withdrawn while its port is away, so a block that once held one stays watched. */
static void add_used_blocks(struct program *program, GHashTable *blocks)
{
	const struct alias_port *used;
	GHashTableIter all;

	g_hash_table_iter_init(&all, program->alias_ports);
	while (g_hash_table_iter_next(&all, (void **)&used, NULL)) {
		port_id port = fabric_find_port(program->fabric, used->guid);

		if (port == NO_PORT)
			g_hash_table_iter_remove(&all);
		else if (is_reachable(program->model, port))
			for (uint32_t left = used->blocks; left; left &= left - 1)
				block_for(program->model, blocks, port, __builtin_ctz(left));
	}
}

void aliases_write(struct program *program)
{
	g_autoptr(GHashTable) blocks = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	GHashTableIter all;
	void *key, *data;

	if (!program->intent->membership || !program->dialect->has_alias_guids)
		return;
	for (unsigned i = 0; i < program->intent->membership->alias_count; i++)
		add_alias(program, blocks, &program->intent->membership->aliases[i]);
	add_used_blocks(program, blocks);
	g_hash_table_iter_init(&all, blocks);
	while (g_hash_table_iter_next(&all, &key, &data))
		table_ensure(program->exchange,
			     table_at(program->model, GPOINTER_TO_SIZE(key) / BLOCKS_PER_PORT,
				      UMAD_SM_ATTR_GUID_INFO,
				      GPOINTER_TO_SIZE(key) % BLOCKS_PER_PORT, IB_SMP_DATA_SIZE),
			     data);
}
