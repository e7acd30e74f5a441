#include "sm/core/roll.h"

#include <endian.h>
#include <inttypes.h>

#include "ib/base/text.h"
#include "ib/wire.h"

struct name roll_name(struct ledger *ledger, const struct fabric *fabric, uint64_t guid)
{
	node_id node = fabric_find_node(fabric, guid);
	uint64_t key = htobe64(guid);
	struct name name;

	if (node != NO_NODE)
		return node_name(fabric, node);
	g_autoptr(GBytes) stored = ledger_get(ledger, LEDGER_NAME, &key, sizeof(key));

	if (stored && g_bytes_get_size(stored))
		text_clean(name.text, g_bytes_get_data(stored, NULL),
			   MIN(g_bytes_get_size(stored), DESCRIPTION_SIZE));
	else
		g_snprintf(name.text, sizeof(name.text), "0x%016" PRIx64, guid);
	return name;
}

struct roll_call {
	const struct fabric *fabric;
	struct fabric *all; /* NULL while the fabric has every node */
};

static void add_departed(void *context, const struct ledger_record *record)
{
	struct roll_call *call = context;
	uint64_t guid =
		record->key_size == sizeof(guid) ? field_get(record->key, FIELD(0, 0, 64)) : 0;

	if (!guid || !record->value_size || fabric_find_node(call->fabric, guid) != NO_NODE)
		return;
	call->all = call->all ?: fabric_copy(call->fabric);

	node_id id = fabric_add_node(call->all, NODE_ADAPTER, guid, 0);
	struct node *node = &call->all->nodes[id];

	text_clean(node->description, record->value, MIN(record->value_size, DESCRIPTION_SIZE));
	node->absent = true;
	/* The type is not stored, and matters only to which other names it answers to. */
	if (!*node_host_name(node).text)
		node->type = NODE_SWITCH;
}

GArray *roll_select(struct ledger *ledger, const struct fabric *fabric, const char *text,
		    struct error *err)
{
	struct roll_call call = { fabric, NULL };

	ledger_each(ledger, LEDGER_NAME, add_departed, &call);

	GArray *found = selection_find(call.all ?: fabric, text, SELECT_GONE_TOO, err);

	for (unsigned at = 0; found && at < found->len; at++)
		if (g_array_index(found, struct selected, at).node >= fabric->node_count)
			g_array_index(found, struct selected, at).node = NO_NODE;
	shared_release(call.all);
	return found;
}
