/* Version 1 had a row for each port and period, and did not know the far ends of cables. */
#include "ib/base/time.h"
#include "sm/pm/history/pieces.h"
#include "sm/pm/history/tables.h"

/* Its minutes are numbered by their time, below all that are written from now on. */
#define FIRST_MINUTE (-(INT64_C(1) << 40))

/* The earliest files lack two tables. */
static const char set_aside[] =
	"CREATE TABLE IF NOT EXISTS period_order (id INTEGER PRIMARY KEY, span, start);"
	"CREATE TABLE IF NOT EXISTS nodes (guid, name, type, ports, only_port);"
	"ALTER TABLE nodes RENAME TO old_nodes";

/* A node that has no name there can still be asked for by its GUID. */
static const char move_ports[] =
	"CREATE TABLE old_ports (guid INTEGER, port INTEGER, id INTEGER, PRIMARY KEY (guid, port))"
	" WITHOUT ROWID;"
	"INSERT INTO old_ports SELECT guid, port, row_number() OVER () - 1 FROM"
	" (SELECT guid, port FROM port_traffic UNION SELECT guid, port FROM port_errors"
	" UNION SELECT guid, only_port FROM old_nodes WHERE only_port);"
	"INSERT INTO cables SELECT id, guid, port, 0, 0, -1 FROM old_ports;"
	"INSERT INTO nodes SELECT guid, name, type, ports FROM old_nodes;"
	"INSERT OR IGNORE INTO nodes SELECT guid, '', iif(max(port) > 2 OR NOT min(port), 2, 1),"
	" max(max(port), 1) FROM old_ports GROUP BY guid";

static const char drop_old[] =
	"DROP TABLE old_ports; DROP TABLE old_nodes; DROP TABLE port_traffic;"
	"DROP TABLE port_errors; DROP TABLE port_periods; DROP TABLE period_order";

static uint64_t count_at(sqlite3_stmt *rows, int column)
{
	return MAX(sqlite3_column_int64(rows, column), 0);
}

static void fill(struct sql *sql, struct sheet *sheet, int64_t span, int64_t start)
{
	static const enum counter traffic[] = { COUNTER_XMIT_DATA, COUNTER_RCV_DATA,
						COUNTER_XMIT_WAIT };
	g_autoptr(sqlite3_stmt) rows =
		sql_prepare(sql,
			    "SELECT 2 * id, xmit_bytes, rcv_bytes, xmit_wait FROM port_traffic"
			    " CROSS JOIN old_ports USING (guid, port) WHERE span = ? AND start = ?",
			    VALUES(span, start));
	g_autoptr(sqlite3_stmt) errors =
		sql_prepare(sql,
			    "SELECT 2 * id, count, ifnull(counter, '') FROM port_errors"
			    " CROSS JOIN old_ports USING (guid, port) WHERE span = ? AND start = ?",
			    VALUES(span, start));
	enum counter counter;

	while (sql_step(sql, rows))
		for (int i = 0; i < (int)G_N_ELEMENTS(traffic); i++)
			sheet_add(sheet, (enum column)traffic[i], sqlite3_column_int(rows, 0),
				  count_at(rows, i + 1));
	while (sql_step(sql, errors))
		if (counter_parse((const char *)sqlite3_column_text(errors, 2), &counter))
			sheet_add(sheet, (enum column)counter, sqlite3_column_int(errors, 0),
				  count_at(errors, 1));
}

static void convert_periods(struct sql *sql)
{
	g_autoptr(sqlite3_stmt) periods =
		sql_prepare(sql,
			    "SELECT span, start, round(seconds * 1e6) FROM port_periods"
			    " NATURAL LEFT JOIN period_order ORDER BY id, start",
			    NO_VALUES);
	struct sheet sheet = { .slot_count = 2 * sql_run(sql, "SELECT count(*) FROM old_ports",
							 NO_VALUES) };

	while (sql_step(sql, periods)) {
		int64_t span = count_at(periods, 0), start = count_at(periods, 1);
		struct piece piece = { .span = span,
				       .began = SECONDS(start),
				       .ended = SECONDS(start) + SECONDS(span),
				       .measured = count_at(periods, 2),
				       .first = FIRST_MINUTE + start / SPAN_MINUTE,
				       .summed = span != SPAN_DAY };

		piece.last = piece.first + span / SPAN_MINUTE - 1;
		fill(sql, &sheet, span, start);
		/* The new rows then take the old ones' pages. */
		sql_run(sql, "DELETE FROM port_traffic WHERE span = ? AND start = ?",
			VALUES(span, start));
		piece_write(sql, &piece, &sheet, UINT64_MAX);
		sheet_clear(&sheet);
	}
}

void tables_upgrade(struct sql *sql, const char *script)
{
	sql_script(sql, set_aside);
	sql_script(sql, script);
	sql_script(sql, move_ports);
	convert_periods(sql);
	sql_script(sql, drop_old);
}
