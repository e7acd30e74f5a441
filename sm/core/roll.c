#include "sm/core/roll.h"

#include "ib/base/text.h"
#include "ib/wire.h"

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
