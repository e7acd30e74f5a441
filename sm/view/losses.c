#include "sm/view/losses.h"

#include "ib/base/text.h"
#include "ib/wire.h"

/* A record of LEDGER_GONE: its key, and then its value. */
struct loss {
	struct loss_end {
		uint8_t guid[8], number;
	} ends[2];
	char names[2][DESCRIPTION_SIZE];
};

static void recall(void *losses, const struct ledger_record *record)
{
	enum { KEY_SIZE = sizeof(struct loss_end), VALUE_SIZE = sizeof(struct loss) - KEY_SIZE };
	uint8_t loss[sizeof(struct loss)];

	if (record->key_size != KEY_SIZE || record->value_size < VALUE_SIZE)
		return;
	memcpy(loss, record->key, KEY_SIZE);
	memcpy(loss + KEY_SIZE, record->value, VALUE_SIZE);
	g_array_append_vals(losses, loss, 1);
}

GArray *losses_recall(struct ledger *ledger)
{
	GArray *losses = g_array_new(false, false, sizeof(struct loss));

	ledger_each(ledger, LEDGER_GONE, recall, losses);
	return losses;
}

/* Returns that port, or NO_PORT. A switch that went before a restart is known only by name. */
static port_id bring_back(struct fabric *fabric, const struct loss_end *end, const char *name)
{
	uint64_t guid = field_get(end->guid, FIELD(0, 0, 64));

	if (!guid)
		return NO_PORT;
	node_id node = fabric_find_node(fabric, guid);

	if (node == NO_NODE) {
		node = fabric_add_node(fabric, NODE_SWITCH, guid, PORT_NUMBER_MAX);
		text_clean(fabric->nodes[node].description, name, DESCRIPTION_SIZE);
	}
	fabric->nodes[node].absent = false;
	return end->number && end->number <= fabric->nodes[node].port_count ?
		       port_id_of(fabric, node, end->number) :
		       NO_PORT;
}

static void reconnect(struct fabric *fabric, port_id a, port_id b)
{
	if (a == NO_PORT || b == NO_PORT || a == b || fabric->ports[a].peer != NO_PORT ||
	    fabric->ports[b].peer != NO_PORT)
		return;
	node_of(fabric, a)->absent = node_of(fabric, b)->absent = false;
	fabric_connect(fabric, a, b);
}

struct fabric *losses_undo(const struct fabric *fabric, const GArray *losses, bool unrecorded)
{
	struct fabric *whole = fabric_copy(fabric);

	for (unsigned i = 0; i < losses->len; i++) {
		const struct loss *loss = &g_array_index(losses, struct loss, i);
		port_id near = bring_back(whole, &loss->ends[0], loss->names[0]);

		reconnect(whole, near, bring_back(whole, &loss->ends[1], loss->names[1]));
	}
	for (port_id port = 0; port < fabric->port_count; port++) {
		port_id far = fabric->last_peers[port];

		if (far != NO_PORT && fabric->last_peers[far] == port &&
		    (unrecorded ||
		     (!node_is_switch(node_of(fabric, port)) && !node_of(whole, far)->absent)))
			reconnect(whole, port, far);
	}
	return whole;
}
