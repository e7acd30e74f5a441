#include "sm/sa/aliases.h"

#include <infiniband/umad_sm.h>

#include "ib/attr_ib.h"
#include "sm/core/device.h"
#include "sm/sa/devices.h"
#include "sm/sa/groups.h"
#include "sm/sa/notices.h"

/* In the ledger: the port's GUID and the index, and then the alias. */
enum { STORED_GUID = FIELD(0, 0, 64), STORED_INDEX = FIELD(8, 0, 8), STORED_KEY_SIZE = 9 };

struct guid_table {
	uint64_t port_guid;
	uint64_t guids[UINT8_MAX + 1]; /* 0 where there is no alias, as at index 0 */
};

struct aliases {
	GHashTable *tables; /* by port GUID */
	GHashTable *owners; /* alias -> its table; the key lies in that table */
	bool changed;
};

static uint64_t alias_at(const struct sa *sa, uint64_t port_guid, unsigned index)
{
	const struct guid_table *table = g_hash_table_lookup(sa->aliases->tables, &port_guid);

	return table ? table->guids[index] : 0;
}

/* A port that is down keeps its GUID, or another host could collect its connections. */
static bool is_taken(const struct sa *sa, uint64_t guid)
{
	return fabric_find_port(sa->snapshot->fabric, guid) != NO_PORT ||
	       vports_find_guid(&sa->snapshot->vports, guid) ||
	       g_hash_table_contains(sa->aliases->owners, &guid);
}

/* A `guid` of 0 empties the place. */
static void put_alias(struct sa *sa, uint64_t port_guid, unsigned index, uint64_t guid)
{
	struct aliases *aliases = sa->aliases;
	struct guid_table *table = g_hash_table_lookup(aliases->tables, &port_guid);
	uint8_t key[STORED_KEY_SIZE] = { 0 };
	uint64_t stored = htobe64(guid);

	if (!table) {
		table = g_new0(struct guid_table, 1);
		table->port_guid = port_guid;
		g_hash_table_add(aliases->tables, table);
	}
	g_hash_table_remove(aliases->owners, &table->guids[index]);
	table->guids[index] = guid;
	field_put(key, STORED_GUID, port_guid);
	field_put(key, STORED_INDEX, index);
	if (guid) {
		g_hash_table_insert(aliases->owners, &table->guids[index], table);
		ledger_put(sa->subnet->ledger, LEDGER_ALIAS_GUID, key, sizeof(key), &stored,
			   sizeof(stored));
	} else {
		ledger_delete(sa->subnet->ledger, LEDGER_ALIAS_GUID, key, sizeof(key));
	}
	sa->counts[SA_ALIASES] = g_hash_table_size(aliases->owners);
	aliases->changed = true;
}

static bool restore_alias(struct sa *sa, const struct ledger_record *record)
{
	if (record->key_size != STORED_KEY_SIZE || record->value_size < sizeof(uint64_t))
		return false;
	uint64_t port_guid = field_get(record->key, STORED_GUID);
	uint64_t guid = field_get(record->value, STORED_GUID);
	unsigned index = field_get(record->key, STORED_INDEX);

	if (!index || !guid || is_taken(sa, guid) ||
	    snapshot_find_guid(sa->snapshot, port_guid) == NO_PORT)
		return false;
	put_alias(sa, port_guid, index, guid);
	return true;
}

void aliases_start(struct sa *sa)
{
	sa->aliases = g_new0(struct aliases, 1);
	sa->aliases->tables = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	sa->aliases->owners = g_hash_table_new(g_int64_hash, g_int64_equal);
	sa_restore(sa, LEDGER_ALIAS_GUID, restore_alias);
}

void aliases_stop(struct sa *sa)
{
	g_hash_table_destroy(sa->aliases->owners);
	g_hash_table_destroy(sa->aliases->tables);
	g_clear_pointer(&sa->aliases, g_free);
}

void aliases_review(struct sa *sa, const struct snapshot *old)
{
	GHashTableIter walk;
	struct guid_table *table;

	g_hash_table_iter_init(&walk, sa->aliases->tables);
	while (g_hash_table_iter_next(&walk, (void **)&table, NULL)) {
		bool gone = snapshot_find_guid(sa->snapshot, table->port_guid) == NO_PORT;

		for (unsigned index = 1; index <= UINT8_MAX; index++) {
			uint64_t guid = table->guids[index];
			bool displaced = snapshot_find_guid(sa->snapshot, guid) != NO_PORT;

			if (!guid || !(gone || displaced))
				continue;
			put_alias(sa, table->port_guid, index, 0);
			if (!displaced)
				notices_raise_port(sa, UMAD_SM_GID_OUT_OF_SERVICE_TRAP, old,
						   snapshot_find_guid(old, table->port_guid), guid);
		}
		if (gone)
			g_hash_table_iter_remove(&walk);
	}
}

port_id aliases_find_port(const struct sa *sa, const struct snapshot *snapshot, uint64_t guid)
{
	port_id port = snapshot_find_guid(snapshot, guid);

	if (port != NO_PORT)
		return port;
	const struct guid_table *table = g_hash_table_lookup(sa->aliases->owners, &guid);

	return table ? snapshot_find_guid(snapshot, table->port_guid) : NO_PORT;
}

bool aliases_changed(const struct sa *sa)
{
	return sa->aliases->changed;
}

void aliases_export(struct sa *sa, struct membership *membership)
{
	GHashTableIter walk;
	const struct guid_table *table;
	const uint64_t *guid;

	membership->aliases = g_new(struct alias_guid, g_hash_table_size(sa->aliases->owners));
	g_hash_table_iter_init(&walk, sa->aliases->owners);
	while (g_hash_table_iter_next(&walk, (void **)&guid, (void **)&table))
		membership->aliases[membership->alias_count++] =
			(struct alias_guid){ table->port_guid, *guid, guid - table->guids };
	sa->aliases->changed = false;
}

static unsigned guid_capacity(const struct snapshot *snapshot, port_id id)
{
	const struct port *port = &snapshot->fabric->ports[id];
	const uint8_t *info =
		device_get(snapshot->devices[port->node], UMAD_SM_ATTR_PORT_INFO, port->number, 0);

	return info ? MAX(field_get(info, IB_PORT_GUID_CAP), 1) : 1;
}

static void fill_block(struct sa *sa, const struct sa_request *request, port_id id, unsigned block,
		       uint8_t *record)
{
	const struct port *port = &request->snapshot->fabric->ports[id];
	const struct sa_field *guids = sa_field(request->layout, "guids");

	memset(record, 0, request->layout->size);
	sa_put(request->layout, record, "lid", port->lid);
	sa_put(request->layout, record, "block", block);
	for (unsigned at = 0; at < IB_GUIDS_PER_BLOCK; at++) {
		unsigned index = block * IB_GUIDS_PER_BLOCK + at;

		field_put(record, sa_element(guids, at),
			  index ? alias_at(sa, port->guid, index) : port->guid);
	}
}

void visit_guids(struct sa *sa, struct sa_request *request, port_id port)
{
	unsigned capacity = guid_capacity(request->snapshot, port);
	uint8_t record[SA_RECORD_MAX];

	for (unsigned block = 0; block * IB_GUIDS_PER_BLOCK < capacity; block++) {
		fill_block(sa, request, port, block, record);
		sa_offer(request, record);
	}
}

/* The same place gets the same GUID each time, unless that has been taken. */
static uint64_t invent_guid(const struct sa *sa, uint64_t port_guid, unsigned index)
{
	for (uint32_t serial = sa_hash_bytes(&port_guid, sizeof(port_guid));; serial++) {
		uint64_t guid = (uint64_t)UMAD_OPENIB_OUI << 40 | (uint64_t)serial << 8 | index;

		if (!is_taken(sa, guid))
			return guid;
	}
}

static void replace_alias(struct sa *sa, port_id port, unsigned index, uint64_t guid)
{
	uint64_t port_guid = sa->snapshot->fabric->ports[port].guid;
	uint64_t old = alias_at(sa, port_guid, index);

	if (guid == old)
		return;
	put_alias(sa, port_guid, index, guid);
	if (old) {
		groups_drop_guid(sa, old);
		notices_raise_port(sa, UMAD_SM_GID_OUT_OF_SERVICE_TRAP, sa->snapshot, port, old);
	}
	if (guid)
		notices_raise_port(sa, UMAD_SM_GID_IN_SERVICE_TRAP, sa->snapshot, port, guid);
}

/* Returns what the answer shows: 0 for a GUID that another has. */
static uint64_t set_alias(struct sa *sa, port_id port, unsigned index, uint64_t guid)
{
	uint64_t port_guid = sa->snapshot->fabric->ports[port].guid;
	uint64_t old = alias_at(sa, port_guid, index);

	if (old && (!guid || guid == old))
		return old;
	if (guid && is_taken(sa, guid))
		return 0;
	guid = guid ?: invent_guid(sa, port_guid, index);
	replace_alias(sa, port, index, guid);
	return guid;
}

static uint16_t change_guids(struct sa *sa, struct sa_request *request, bool deletes)
{
	const struct sa_field *guids = sa_field(request->layout, "guids");
	unsigned chosen = (request->pattern.components & sa_field_mask(guids)) >> guids->component;
	uint64_t lid, block, results[IB_GUIDS_PER_BLOCK] = { 0 };

	if (!sa_asks_for(request, "lid", &lid) || !sa_asks_for(request, "block", &block))
		return SA_STATUS(INSUF_COMPS);
	port_id port = snapshot_port_by_lid(sa->snapshot, lid);

	if (port == NO_PORT || !sa_sees_port(request, port))
		return SA_STATUS(NO_RECORDS);
	if (port != request->from && !sa_is_trusted(request))
		return SA_STATUS(REQ_DENIED);
	unsigned first = block * IB_GUIDS_PER_BLOCK, capacity = guid_capacity(sa->snapshot, port);

	if (first >= capacity || (!block && chosen & 1))
		return SA_STATUS(REQ_INVALID);
	for (unsigned at = 0; at < IB_GUIDS_PER_BLOCK && first + at < capacity; at++) {
		if (chosen & 1U << at && deletes)
			replace_alias(sa, port, first + at, 0);
		else if (chosen & 1U << at)
			results[at] = set_alias(sa, port, first + at,
						field_get(request->data, sa_element(guids, at)));
	}
	fill_block(sa, request, port, block, request->data);
	for (unsigned at = 0; at < IB_GUIDS_PER_BLOCK; at++)
		if (chosen & 1U << at)
			field_put(request->data, sa_element(guids, at), results[at]);
	return 0;
}

uint16_t set_guids(struct sa *sa, struct sa_request *request)
{
	return change_guids(sa, request, false);
}

uint16_t delete_guids(struct sa *sa, struct sa_request *request)
{
	return change_guids(sa, request, true);
}
