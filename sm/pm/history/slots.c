#include "sm/pm/history/slots.h"

#include "ib/base/text.h"
#include "ib/names.h"
#include "sm/pm/history/pieces.h"

static struct site *site_at(const GArray *slots, unsigned slot)
{
	return &g_array_index(slots, struct site, slot);
}

static void put(GArray *slots, unsigned slot, struct site site)
{
	g_array_set_size(slots, MAX(slots->len, slot + 2));
	*site_at(slots, slot) = site;
	*site_at(slots, slot + 1) = site_reversed(site);
}

GArray *slots_load(struct sql *sql)
{
	g_autoptr(sqlite3_stmt) rows =
		sql_prepare(sql,
			    "SELECT id, guid, peer_guid, port, peer_port FROM cables"
			    " WHERE id >= 0 AND id < ?",
			    VALUES(SLOTS_MAX / 2));
	GArray *slots = g_array_new(false, true, sizeof(struct site));

	while (sql_step(sql, rows))
		put(slots, 2 * sqlite3_column_int(rows, 0),
		    (struct site){ sqlite3_column_int64(rows, 1), sqlite3_column_int64(rows, 2),
				   sqlite3_column_int(rows, 3), sqlite3_column_int(rows, 4) });
	return slots;
}

void slots_add(struct sql *sql, GArray *slots, struct site site, unsigned *slot)
{
	while (*slot < slots->len && site_at(slots, *slot)->guid)
		*slot += 2;
	put(slots, *slot, site);
	sql_run(sql, "INSERT INTO cables VALUES (?, ?, ?, ?, ?, NULL)",
		VALUES(*slot / 2, site.guid, site.port, site.peer_guid, site.peer_port));
}

/* Only what has changed is written. */
static void note_use(struct sql *sql, const bool *in_use, unsigned cable_count, int64_t minute)
{
	g_autoptr(sqlite3_stmt) rows = sql_prepare(
		sql, "SELECT id FROM cables WHERE gone IS NOT NULL AND id >= 0 AND id < ?",
		VALUES(cable_count));
	g_autoptr(sqlite3_stmt) update =
		sql_prepare(sql, "UPDATE cables SET gone = nullif(?, 0) WHERE id = ?", NO_VALUES);
	g_autofree bool *was_gone = g_new0(bool, cable_count + 1);

	while (sql_step(sql, rows))
		was_gone[sqlite3_column_int(rows, 0)] = true;
	for (unsigned cable = 0; cable < cable_count; cable++) {
		if (was_gone[cable] != in_use[cable])
			continue;
		sql_bind(update, VALUES(in_use[cable] ? 0 : minute, cable));
		sql_step(sql, update);
	}
}

uint32_t *slots_assign(struct sql *sql, const struct fabric *fabric, const bool *active,
		       int64_t minute, unsigned *slot_count)
{
	g_autoptr(GArray) slots = slots_load(sql);
	g_autofree bool *in_use = g_new0(bool, slots->len / 2 + 1);
	uint32_t *by_port = g_new(uint32_t, fabric->port_count + 1);
	unsigned free_slot = 0;

	memset(by_port, 0xff, fabric->port_count * sizeof(*by_port));
	for (unsigned slot = 0; slot < slots->len; slot += 2) {
		port_id port = site_find_cable(fabric, *site_at(slots, slot));
		port_id peer = port == NO_PORT ? NO_PORT : fabric->ports[port].peer;

		if (port == NO_PORT || (peer == NO_PORT && !active[port]))
			continue;
		in_use[slot / 2] = true;
		by_port[port] = slot;
		if (peer != NO_PORT)
			by_port[peer] = slot + 1;
	}
	note_use(sql, in_use, slots->len / 2, minute);
	for (port_id port = 0; port < fabric->port_count; port++) {
		port_id peer = fabric->ports[port].peer;

		if (by_port[port] != NO_PORT || (peer == NO_PORT && !active[port]))
			continue;
		slots_add(sql, slots, site_of(fabric, port), &free_slot);
		by_port[port] = free_slot;
		if (peer != NO_PORT)
			by_port[peer] = free_slot + 1;
	}
	*slot_count = slots->len;
	return by_port;
}

void slots_expire(struct sql *sql)
{
	sql_run(sql, "DELETE FROM cables WHERE gone < (SELECT min(first) FROM pieces)", NO_VALUES);
	if (!sql->status && sqlite3_changes(sql->db))
		sql_script(sql, "DELETE FROM nodes WHERE guid NOT IN"
				" (SELECT guid FROM cables UNION SELECT peer_guid FROM cables)");
}

static sqlite3_stmt *node_rows(struct sql *sql)
{
	return sql_prepare(sql,
			   "SELECT guid, type, ports, ifnull(name, '') FROM nodes"
			   " WHERE guid AND ports BETWEEN 1 AND 254",
			   NO_VALUES);
}

/* A server that has crashed shows its adapter's own description until it has booted. */
static bool has_lost_its_name(const struct node *node, const unsigned char *stored)
{
	if (node_is_switch(node) || *node_host_name(node).text)
		return false;
	struct node before = *node;

	text_clean(before.description, stored, DESCRIPTION_SIZE);
	return *node_host_name(&before).text;
}

void slots_note_nodes(struct sql *sql, const struct fabric *fabric)
{
	g_autoptr(sqlite3_stmt) rows = node_rows(sql);
	g_autoptr(sqlite3_stmt) replace = sql_prepare(
		sql, "REPLACE INTO nodes (guid, type, ports, name) VALUES (?, ?, ?, ?)", NO_VALUES);
	g_autofree bool *known = g_new0(bool, fabric->node_count + 1);

	while (sql_step(sql, rows)) {
		node_id id = fabric_find_node(fabric, sqlite3_column_int64(rows, 0));
		const unsigned char *name = sqlite3_column_text(rows, 3);

		if (id != NO_NODE)
			known[id] = fabric->nodes[id].port_count == sqlite3_column_int(rows, 2) &&
				    (g_str_equal(fabric->nodes[id].description, name) ||
				     has_lost_its_name(&fabric->nodes[id], name));
	}
	for (node_id id = 0; id < fabric->node_count && !sql->status; id++) {
		const struct node *node = &fabric->nodes[id];

		if (known[id] || node->absent)
			continue;
		sql_bind(replace, VALUES(node->guid, node->type, node->port_count));
		sqlite3_bind_text(replace, 4, node->description, -1, SQLITE_STATIC);
		sql_step(sql, replace);
	}
}

void slots_recall_nodes(struct sql *sql, struct fabric *fabric)
{
	g_autoptr(sqlite3_stmt) rows = node_rows(sql);

	while (sql_step(sql, rows)) {
		uint64_t guid = sqlite3_column_int64(rows, 0);
		node_id id = fabric_find_node(fabric, guid);
		const unsigned char *name = sqlite3_column_text(rows, 3);

		if (id == NO_NODE) {
			id = fabric_add_node(fabric, sqlite3_column_int(rows, 1), guid,
					     sqlite3_column_int(rows, 2));
			fabric->nodes[id].absent = true;
		} else if (!has_lost_its_name(&fabric->nodes[id], name)) {
			continue;
		}
		text_clean(fabric->nodes[id].description, name, DESCRIPTION_SIZE);
	}
}
