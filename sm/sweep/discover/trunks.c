/* The stored list of the cables between switches. Each is under the end with the lower GUID. */
#include "sm/sweep/discover/private.h"

enum { PORTS_PER_RECORD = 32 };

struct trunk {
	uint8_t number;
	struct port_key far_end;
};

static void record_ports(const struct model *model, node_id node, unsigned first)
{
	const struct fabric *fabric = model->fabric;
	struct port_key key = port_key_of(fabric, port_id_of(fabric, node, 0));
	struct trunk trunks[PORTS_PER_RECORD];
	unsigned count = 0;

	for (unsigned number = first;
	     number < first + PORTS_PER_RECORD && number <= fabric->nodes[node].port_count;
	     number++) {
		port_id port = port_id_of(fabric, node, number), peer = fabric->ports[port].peer;

		if (port_joins_switches(fabric, port) &&
		    fabric->nodes[node].guid < node_of(fabric, peer)->guid)
			trunks[count++] = (struct trunk){ number, port_key_of(fabric, peer) };
	}
	key.number = first / PORTS_PER_RECORD;
	if (count)
		ledger_put(model->ledger, LEDGER_CABLES, &key, sizeof(key), trunks,
			   count * sizeof(*trunks));
	else
		ledger_delete(model->ledger, LEDGER_CABLES, &key, sizeof(key));
}

void trunks_record(const struct model *model)
{
	for (node_id node = 0; node < model->fabric->node_count; node++)
		for (unsigned first = 0; node_is_switch(&model->fabric->nodes[node]) &&
					 first <= model->fabric->nodes[node].port_count;
		     first += PORTS_PER_RECORD)
			record_ports(model, node, first);
}

struct comparison {
	struct discovery *discovery;
	GArray *obsolete; /* keys of records */
};

static void compare(void *context, const struct ledger_record *record)
{
	struct comparison *comparison = context;
	const struct fabric *fabric = comparison->discovery->fabric;
	struct port_key near;

	if (record->key_size != sizeof(near))
		return;
	memcpy(&near, record->key, sizeof(near));
	if (fabric_find_node(fabric, port_key_guid(&near)) == NO_NODE)
		g_array_append_val(comparison->obsolete, near);
	for (size_t i = 0; i < record->value_size / sizeof(struct trunk); i++) {
		const struct trunk *trunk = (const struct trunk *)record->value + i;

		near.number = trunk->number;
		port_id port = port_key_find(fabric, &near);
		struct port_key ends[] = { near, trunk->far_end };

		if (!near.number || !trunk->far_end.number ||
		    (port != NO_PORT && fabric->ports[port].peer != NO_PORT))
			continue;
		absence_add(comparison->discovery, near, trunk->far_end);
		for (struct port_key *end = ends; end < ends + G_N_ELEMENTS(ends); end++) {
			end->number = 0;
			if (port_key_find(fabric, end) == NO_PORT)
				absence_add(comparison->discovery, *end, *end);
		}
	}
}

void trunks_find_missing(struct discovery *discovery)
{
	g_autoptr(GArray) obsolete = g_array_new(false, false, sizeof(struct port_key));

	ledger_each(discovery->model->ledger, LEDGER_CABLES, compare,
		    &(struct comparison){ discovery, obsolete });
	for (unsigned i = 0; i < obsolete->len; i++)
		ledger_delete(discovery->model->ledger, LEDGER_CABLES,
			      &g_array_index(obsolete, struct port_key, i),
			      sizeof(struct port_key));
}
