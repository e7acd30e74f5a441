#include "sm/sweep/aliases.h"

#include "ib/attr_ib.h"
#include "sm/core/membership.h"
#include "sm/sweep/tables.h"

enum { FIRST_GUID = FIELD(0, 0, 64), BLOCKS_PER_PORT = 32 };

/* The wanted contents of a port's block, made empty if it is new. */
static uint8_t *block_for(const struct sweep *sweep, GHashTable *blocks, port_id port,
			  unsigned block)
{
	void *key = GSIZE_TO_POINTER((size_t)port * BLOCKS_PER_PORT + block);
	uint8_t *data = g_hash_table_lookup(blocks, key);

	if (!data) {
		data = g_malloc0(IB_SMP_DATA_SIZE);
		field_put(data, FIRST_GUID, block ? 0 : sweep->fabric->ports[port].guid);
		g_hash_table_insert(blocks, key, data);
	}
	return data;
}

static void add_aliases(const struct sweep *sweep, GHashTable *blocks,
			const struct membership *membership, bool wanted)
{
	for (unsigned i = 0; membership && i < membership->alias_count; i++) {
		const struct alias_guid *alias = &membership->aliases[i];
		port_id port = fabric_find_port(sweep->fabric, alias->port_guid);

		if (port == NO_PORT || !port_is_addressable(sweep->fabric, port) ||
		    sweep->nodes[node_id_of(sweep, port)].silent)
			continue;
		uint8_t *block = block_for(sweep, blocks, port, alias->index / IB_GUIDS_PER_BLOCK);

		if (wanted)
			field_put(block, field_at(FIRST_GUID, alias->index % IB_GUIDS_PER_BLOCK),
				  alias->guid);
	}
}

bool aliases_write(struct sweep *sweep)
{
	g_autoptr(GHashTable) blocks = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	GHashTableIter all;
	void *key, *data;

	if (!sweep->membership || !sweep->dialect->has_alias_guids)
		return true;
	add_aliases(sweep, blocks, sweep->aliases_written, false);
	add_aliases(sweep, blocks, sweep->membership, true);
	g_hash_table_iter_init(&all, blocks);
	while (g_hash_table_iter_next(&all, &key, &data))
		table_ensure(sweep,
			     table_at(sweep, GPOINTER_TO_SIZE(key) / BLOCKS_PER_PORT,
				      UMAD_SM_ATTR_GUID_INFO,
				      GPOINTER_TO_SIZE(key) % BLOCKS_PER_PORT, IB_SMP_DATA_SIZE),
			     data);
	shared_release(sweep->aliases_written);
	sweep->aliases_written = shared_hold(sweep->membership);
	return true;
}
