/* The digests of each switch, and the master's record of them. */
#include "sm/core/peers.h"
#include "sm/core/snapshot.h"
#include "sm/sweep/warm/private.h"

#define RECORDING_PAUSE SECONDS(1)

enum { SWITCHES_PER_STEP = 32 };

uint32_t digest_bytes(const uint8_t *bytes, size_t size)
{
	uint64_t digest = size, word;
	size_t at = 0;

	for (; at + sizeof(word) <= size; at += sizeof(word)) {
		memcpy(&word, bytes + at, sizeof(word));
		digest = digest_mix(digest, le64toh(word));
	}
	for (; at < size; at++)
		digest = digest_mix(digest, bytes[at]);
	return digest;
}

/* Only those that are up count, since the others may be on their way there. */
static uint64_t mix_vports(uint64_t digest, const struct vports *vports, port_id host)
{
	g_autoptr(GPtrArray) all = vports->count ? vports_list(vports, host) : NULL;

	for (unsigned at = 0; all && at < all->len; at++) {
		const struct vport *vport = all->pdata[at];

		if (vport->state != PORT_ACTIVE)
			continue;
		digest = digest_mix(digest_mix(digest, vport->guid), vport->lid);
		digest = digest_mix(digest, endpoint_index(vport->id));
		for (unsigned key = 0; key < vport->key_count; key++)
			digest = digest_mix(digest, vport->keys[key]);
	}
	return digest;
}

static uint64_t mix_end_port(uint64_t digest, const struct model *model, port_id id)
{
	const struct port *port = &model->fabric->ports[id];
	const struct device *device = model->devices[port->node];
	struct device_entry entry;

	digest = digest_mix(digest_mix(digest, port->lid), port->lmc);
	for (unsigned at = 0; device_next(device, UMAD_SM_ATTR_NODE_DESC, &at, &entry);)
		digest = digest_mix(digest, digest_bytes(entry.data, entry.size));
	for (unsigned at = 0; device_next(device, UMAD_SM_ATTR_PKEY_TABLE, &at, &entry);)
		if (entry.port == port->number)
			digest = digest_mix(digest, digest_bytes(entry.data, entry.size));
	return mix_vports(digest, &model->vports, id);
}

static uint32_t digest_ports(const struct model *model, node_id node)
{
	const struct fabric *fabric = model->fabric;
	uint64_t digest = mix_end_port(0, model, port_id_of(fabric, node, 0));

	for (unsigned number = 1; number <= fabric->nodes[node].port_count; number++) {
		const struct port *port = port_of(fabric, node, number);

		if (port->peer == NO_PORT)
			continue;
		const uint64_t facts[] = { number,
					   node_of(fabric, port->peer)->guid,
					   fabric->ports[port->peer].number,
					   port->state,
					   port->mtu,
					   port->vls,
					   rate_mbps(port->rate) };

		for (size_t i = 0; i < G_N_ELEMENTS(facts); i++)
			digest = digest_mix(digest, facts[i]);
		if (is_end_port(fabric, port->peer))
			digest = mix_end_port(digest, model, port->peer);
	}
	return digest;
}

void digest_switch(const struct model *model, const struct routes *routes, node_id node, lid_t top,
		   uint8_t *record)
{
	const struct lft *table = node < routes->node_count ? routes->lft[node] : NULL;

	memset(record, 0, RECORD_SIZE_MAX);
	field_put(record, RECORD_TOP, top);
	field_put(record, RECORD_PORTS, digest_ports(model, node));
	for (lid_t first = 0; table && first <= top; first += SEGMENT_LIDS) {
		lid_t end = MIN(first + SEGMENT_LIDS, top + 1);

		if (end <= table->size)
			field_put(record, field_at(RECORD_FIRST_SEGMENT, first / SEGMENT_LIDS),
				  digest_bytes(table->port + first, end - first) ^
					  digest_entries(routes, node, first, end));
	}
}

static void record_switch(const struct model *model, node_id node)
{
	uint64_t key = htobe64(model->fabric->nodes[node].guid);
	uint8_t record[RECORD_SIZE_MAX];
	unsigned size = record_size(model->have->top);

	digest_switch(model, model->have, node, model->have->top, record);
	size += record_groups(model, node, record + size);
	ledger_put(model->ledger, LEDGER_SWITCH_TABLE, &key, sizeof(key), record, size);
}

static void list_key(void *keys, const struct ledger_record *record)
{
	if (record->key_size == sizeof(uint64_t))
		g_array_append_vals(keys, record->key, 1);
}

static void end_round(const struct model *model)
{
	g_autoptr(GArray) keys = g_array_new(false, false, sizeof(uint64_t));
	uint64_t keeper = htobe64(model->fabric->ports[model->self].guid);

	ledger_each(model->ledger, LEDGER_SWITCH_TABLE, list_key, keys);
	for (unsigned i = 0; i < keys->len; i++) {
		uint64_t key = g_array_index(keys, uint64_t, i);
		node_id node = fabric_find_node(model->fabric, be64toh(key));

		if (key != KEEPER_KEY && (node == NO_NODE || !is_live_switch(model->fabric, node)))
			ledger_delete(model->ledger, LEDGER_SWITCH_TABLE, &key, sizeof(key));
	}
	ledger_put(model->ledger, LEDGER_SWITCH_TABLE, &(uint64_t){ KEEPER_KEY }, sizeof(uint64_t),
		   &keeper, sizeof(keeper));
}

static bool is_alone(struct subnet *subnet)
{
	const struct peers *peers = slot_hold(&subnet->peers);
	bool alone = !peers || peers->count == 1;

	shared_release(peers);
	return alone;
}

/* As after a change of keys, which leaves the cables and the routes alone. */
static bool is_as_recorded(const struct warm *warm, node_id node)
{
	const struct snapshot *old = warm->recorded, *new = warm->recording;

	if (!old || old->term != warm->model->term || old->fabric != new->fabric ||
	    old->routes != new->routes || node >= new->fabric->node_count ||
	    old->devices[node] != new->devices[node])
		return false;
	for (unsigned number = 1; number <= new->fabric->nodes[node].port_count; number++) {
		port_id peer = port_of(new->fabric, node, number)->peer;

		if (peer == NO_PORT || !is_end_port(new->fabric, peer))
			continue;
		node_id host = node_id_of(new->fabric, peer);

		if (old->devices[host] != new->devices[host] ||
		    trie_find(old->vports.by_host, peer) != trie_find(new->vports.by_host, peer))
			return false;
	}
	return true;
}

uint64_t digests_step(struct warm *warm, uint64_t generation)
{
	const struct model *model = warm->model;

	if (warm->next_recorded == NO_NODE) {
		if (generation == warm->recorded_generation)
			return NEVER;
		if (is_alone(model->subnet)) {
			shared_release(g_steal_pointer(&warm->recorded));
			return NEVER;
		}
		if (model->now < warm->next_recording)
			return warm->next_recording;
		warm->recorded_generation = generation;
		shared_release(warm->recording);
		warm->recording = slot_hold(&model->subnet->snapshot);
		warm->next_recorded = 0;
	}
	for (unsigned count = 0; warm->next_recorded < model->fabric->node_count;
	     warm->next_recorded++) {
		if (!is_live_switch(model->fabric, warm->next_recorded) ||
		    is_as_recorded(warm, warm->next_recorded))
			continue;
		if (count++ == SWITCHES_PER_STEP)
			return 0;
		record_switch(model, warm->next_recorded);
	}
	end_round(model);
	shared_release(warm->recorded);
	warm->recorded = g_steal_pointer(&warm->recording);
	warm->next_recorded = NO_NODE;
	warm->next_recording = model->now + RECORDING_PAUSE;
	return 0;
}
