#include "sm/pm/history/tables.h"

#include "sm/pm/history/chunk.h"
#include "sm/pm/history/pieces.h"

/* Time leads each key, so that writing appends. */
static const char tables[] =
	"CREATE TABLE pieces (id INTEGER PRIMARY KEY, span INTEGER, began INTEGER, ended INTEGER,"
	" measured INTEGER, first INTEGER, last INTEGER, lean INTEGER, summed INTEGER,"
	" bytes INTEGER);"
	"CREATE TABLE port_chunks (key INTEGER PRIMARY KEY, width INTEGER, sparse INTEGER,"
	" top INTEGER, data BLOB);"
	"CREATE TABLE cables (id INTEGER PRIMARY KEY, guid INTEGER, port INTEGER,"
	" peer_guid INTEGER, peer_port INTEGER, gone INTEGER);"
	"CREATE INDEX gone_cables ON cables (gone) WHERE gone IS NOT NULL;"
	"CREATE TABLE charts (id INTEGER PRIMARY KEY, time INTEGER, base INTEGER, top_lid INTEGER,"
	" size INTEGER, last_poll INTEGER, data BLOB);"
	"CREATE TABLE nodes (guid INTEGER PRIMARY KEY, name TEXT, type INTEGER, ports INTEGER)";

/* What is not yet summed counts in the longer spans too. */
static const char periods_view[] =
	"CREATE VIEW piece_periods AS SELECT id, lean, measured, column1 AS span,"
	" began / 1000000 / column1 * column1 AS start FROM pieces, (VALUES (60), (3600), (86400))"
	" WHERE column1 = pieces.span OR (column1 > pieces.span AND NOT summed)";

/* The views are for other programs, so they unpack chunks in plain SQL. */
static void add_values_view(GString *script)
{
	g_string_append_printf(
		script,
		"CREATE VIEW port_values AS WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL"
		" SELECT i + 1 FROM n WHERE i < %d), b(bytes) AS (SELECT x'",
		CHUNK_SLOTS - 1);
	for (unsigned byte = 1; byte <= UINT8_MAX; byte++)
		g_string_append_printf(script, "%02x", byte);
	g_string_append_printf(
		script,
		"'), entries AS (SELECT p.*, c.*, i, bytes, (i + 1) * (width + 2 * sparse) AS e,"
		" (1 << 8 * min(width, 7)) - 1.0 AS most FROM piece_periods p CROSS JOIN "
		"port_chunks c"
		" ON key BETWEEN id << 24 AND (id << 24) + (%d << 16) - 1 CROSS JOIN n, b"
		" WHERE e <= length(data)), codes AS (SELECT *, (key & 65535) * %d + iif(sparse,"
		" 256 * instr(bytes, substr(data, e - width - 1, 1))"
		" + instr(bytes, substr(data, e - width, 1)), i) AS slot, 0",
		COUNTER_COUNT, CHUNK_SLOTS);
	for (unsigned byte = 0; byte < CHUNK_EXACT; byte++)
		g_string_append_printf(
			script,
			" + iif(width > %u, instr(bytes, substr(data, e - %u, 1)) << %u, 0)", byte,
			byte, 8 * byte);
	g_string_append(
		script,
		" AS code FROM entries) SELECT span, start, lean, key >> 16 & 255 AS counter,"
		" iif(slot & 1, peer_guid, guid) AS guid, iif(slot & 1, peer_port, port) AS port,"
		" iif(width = 8 OR top <= most, code, CAST(top * (code / most) * (code / most)"
		" * (code / most) + .5 AS INTEGER)) AS value"
		" FROM codes CROSS JOIN cables ON cables.id = slot >> 1 WHERE code;");
}

static void add_views(GString *script)
{
	g_string_append_printf(script, "%s;", periods_view);
	add_values_view(script);
	g_string_append_printf(
		script,
		"CREATE VIEW port_traffic AS SELECT span, start, guid, port,"
		" sum(value * (counter = %d)) AS xmit_bytes,"
		" iif(max(lean), NULL, sum(value * (counter = %d))) AS rcv_bytes,"
		" sum(value * (counter = %d)) AS xmit_wait FROM port_values"
		" WHERE counter IN (%d, %d, %d) GROUP BY 1, 2, 3, 4;"
		"CREATE VIEW port_errors AS SELECT span, start, guid, port, column2 AS counter,"
		" sum(value) AS count FROM port_values CROSS JOIN (VALUES (-1, '')",
		COUNTER_XMIT_DATA, COUNTER_RCV_DATA, COUNTER_XMIT_WAIT, COUNTER_XMIT_DATA,
		COUNTER_RCV_DATA, COUNTER_XMIT_WAIT);
	for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
		if (counter_is_error(counter))
			g_string_append_printf(script, ", (%d, '%s')", counter,
					       counter_name(counter));
	g_string_append(
		script,
		") ON port_values.counter = column1 GROUP BY 1, 2, 3, 4, 5;"
		"CREATE VIEW port_periods AS SELECT span, start, sum(measured) / 1e6 AS seconds,"
		" (SELECT count(*) FROM port_traffic t WHERE t.span = p.span AND t.start = p.start)"
		" AS ports FROM piece_periods p GROUP BY 1, 2;"
		"CREATE VIEW period_order AS SELECT max(id) AS id, span, start FROM piece_periods"
		" GROUP BY 2, 3");
}

static bool has_table(struct sql *sql, const char *name)
{
	g_autofree char *query = g_strdup_printf(
		"SELECT count(*) FROM sqlite_schema WHERE type = 'table' AND name = '%s'", name);

	return sql_run(sql, query, NO_VALUES);
}

void tables_prepare(struct sql *sql)
{
	if (has_table(sql, "pieces"))
		return;
	g_autoptr(GString) views = g_string_new(NULL);

	if (has_table(sql, "port_periods"))
		tables_upgrade(sql, tables);
	else
		sql_script(sql, tables);
	add_views(views);
	sql_script(sql, views->str);
}
