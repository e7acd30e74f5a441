#include "sm/pm/history.h"

#include <glib.h>

#include "ib/base/text.h"
#include "ib/base/time.h"
#include "sm/pm/dialect.h"
#include "sm/store/database.h"

/* No link moves this much in a period, and a day's sum of them still fits 63 bits. */
#define RISE_MAX (UINT64_C(1) << 48)

enum { DAY = 86400 };

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)

static const struct history_span spans[] = {
	{ "minute", 60, 24 * 60 },
	{ "hour", 3600, 30 * 24 },
	{ "day", DAY, 2 * 365 },
};

/* Time leads each key, so that writing appends and thinning cuts off one end. */
static const char schema[] =
	"CREATE TABLE IF NOT EXISTS port_periods (span INTEGER, start INTEGER, seconds REAL,"
	" ports INTEGER, PRIMARY KEY (span, start)) WITHOUT ROWID;"
	"CREATE TABLE IF NOT EXISTS port_traffic (span INTEGER, start INTEGER, guid INTEGER,"
	" port INTEGER, xmit_bytes INTEGER, rcv_bytes INTEGER, xmit_wait INTEGER,"
	" PRIMARY KEY (span, start, guid, port)) WITHOUT ROWID;"
	"CREATE TABLE IF NOT EXISTS port_errors (span INTEGER, start INTEGER, guid INTEGER,"
	" port INTEGER, counter TEXT, count INTEGER,"
	" PRIMARY KEY (span, start, guid, port, counter)) WITHOUT ROWID;"
	"CREATE TABLE IF NOT EXISTS nodes (guid INTEGER PRIMARY KEY, name TEXT, type INTEGER,"
	" ports INTEGER, only_port INTEGER, day INTEGER);"
	"CREATE TABLE IF NOT EXISTS period_order (id INTEGER PRIMARY KEY, span INTEGER,"
	" start INTEGER, UNIQUE (span, start));"
	/* A file may have periods from before there was that table. */
	"INSERT OR IGNORE INTO period_order (span, start) SELECT span, start FROM port_periods"
	" ORDER BY start";

const struct history_span *history_span(const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(spans); i++)
		if (!strcmp(name, spans[i].name))
			return &spans[i];
	return NULL;
}

static void bind_integers(sqlite3_stmt *statement, const int64_t *values, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		sqlite3_bind_int64(statement, (int)i + 1, values[i]);
}

#define BIND(statement, ...)                                                                       \
	bind_integers(statement, (const int64_t[]){ __VA_ARGS__ },                                 \
		      sizeof((int64_t[]){ __VA_ARGS__ }) / sizeof(int64_t))

static int prepare(sqlite3 *db, const char *sql, sqlite3_stmt **statement)
{
	return sqlite3_prepare_v2(db, sql, -1, statement, NULL);
}

static int run_on_period(sqlite3 *db, const char *sql, int64_t span, int64_t start)
{
	g_autoptr(sqlite3_stmt) statement = NULL;
	int status = prepare(db, sql, &statement);

	if (status)
		return status;
	BIND(statement, span, start);
	return database_run(statement);
}

struct writer {
	sqlite3_stmt *traffic, *errors;
	int64_t span, start, rows;
	unsigned data_unit;
};

static int64_t rise(const struct port_reading *before, const struct port_reading *after,
		    enum counter counter)
{
	return (int64_t)MIN(reading_rise(before, after, counter), RISE_MAX);
}

static int add_port(struct writer *writer, int64_t guid, unsigned port,
		    const struct port_reading *before, const struct port_reading *after)
{
	int64_t xmit = rise(before, after, COUNTER_XMIT_DATA) * writer->data_unit;
	int64_t rcv = rise(before, after, COUNTER_RCV_DATA) * writer->data_unit;
	int64_t wait = rise(before, after, COUNTER_XMIT_WAIT);
	int status = SQLITE_OK;

	if (xmit || rcv || wait) {
		BIND(writer->traffic, writer->span, writer->start, guid, port, xmit, rcv, wait);
		status = database_run(writer->traffic);
		writer->rows++;
	}
	for (enum counter counter = 0; counter < COUNTER_COUNT && !status; counter++) {
		if (!reading_rise(before, after, counter) || !counter_is_error(counter))
			continue;
		BIND(writer->errors, writer->span, writer->start, guid, port,
		     rise(before, after, counter));
		sqlite3_bind_text(writer->errors, 6, counter_name(counter), -1, SQLITE_STATIC);
		status = database_run(writer->errors);
		writer->rows++;
	}
	return status;
}

static int add_span(sqlite3 *db, struct writer *writer, const struct readings *before,
		    const struct readings *after)
{
	const struct fabric *fabric = after->fabric;
	g_autoptr(sqlite3_stmt) period = NULL;
	int status = prepare(db,
			     "INSERT INTO port_periods VALUES (?1, ?2, ?3 / 1e6, ?4) ON CONFLICT DO"
			     " UPDATE SET seconds = seconds + ?3 / 1e6, ports = max(ports, ?4)",
			     &period);

	for (port_id port = 0; port < fabric->port_count && !status; port++)
		if (after->ports[port].counters)
			status = add_port(writer, (int64_t)node_of(fabric, port)->guid,
					  fabric->ports[port].number,
					  readings_find(before, fabric, port), &after->ports[port]);
	if (status)
		return status;
	BIND(period, writer->span, writer->start, after->clock - before->clock, writer->rows);
	return database_run(period) ?:
		       run_on_period(db, "REPLACE INTO period_order VALUES (NULL, ?, ?)",
				     writer->span, writer->start);
}

static int add_nodes(sqlite3 *db, const struct readings *readings, int64_t day)
{
	const struct fabric *fabric = readings->fabric;
	g_autoptr(sqlite3_stmt) upsert = NULL;
	int status =
		prepare(db,
			"INSERT INTO nodes VALUES (?1, ?6, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE"
			" SET (name, type, ports, only_port, day) = (?6, ?2, ?3, ?4, ?5)"
			" WHERE (name, only_port, day) <> (?6, ?4, ?5)",
			&upsert);

	for (node_id id = 0; id < fabric->node_count && !status; id++) {
		const struct node *node = &fabric->nodes[id];
		unsigned read = 0, last = 0;

		for (unsigned number = 1; number <= node->port_count; number++)
			if (readings->ports[port_id_of(fabric, id, number)].counters) {
				read++;
				last = number;
			}
		if (!read)
			continue;
		BIND(upsert, (int64_t)node->guid, node->type, node->port_count,
		     read == 1 ? last : 0, day);
		sqlite3_bind_text(upsert, 6, node->description, -1, SQLITE_STATIC);
		status = database_run(upsert);
	}
	return status;
}

int history_add(sqlite3 *db, const struct readings *before, const struct readings *after)
{
	g_autoptr(sqlite3_stmt) traffic = NULL, errors = NULL;
	int64_t began = (int64_t)((before ?: after)->time / SECONDS(1));
	int status = sqlite3_exec(db, schema, NULL, NULL, NULL) ?:
			     add_nodes(db, after, began - began % DAY);

	if (!before)
		return status;
	if (!status)
		status = prepare(db,
				 "INSERT INTO port_traffic VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)"
				 " ON CONFLICT DO UPDATE SET xmit_bytes = xmit_bytes + ?5,"
				 " rcv_bytes = rcv_bytes + ?6, xmit_wait = xmit_wait + ?7",
				 &traffic);
	if (!status)
		status = prepare(db,
				 "INSERT INTO port_errors VALUES (?1, ?2, ?3, ?4, ?6, ?5)"
				 " ON CONFLICT DO UPDATE SET count = count + ?5",
				 &errors);
	for (size_t i = 0; i < G_N_ELEMENTS(spans) && !status; i++) {
		struct writer writer = { .traffic = traffic,
					 .errors = errors,
					 .span = spans[i].seconds,
					 .start = began - began % spans[i].seconds,
					 .data_unit =
						 pma_dialect(after->fabric->dialect)->data_unit };

		status = add_span(db, &writer, before, after);
	}
	return status;
}

static int delete_period(sqlite3 *db, int64_t span, int64_t start)
{
	static const char *const deletions[] = {
		"DELETE FROM port_traffic WHERE span = ? AND start = ?",
		"DELETE FROM port_errors WHERE span = ? AND start = ?",
		"DELETE FROM port_periods WHERE span = ? AND start = ?",
		"DELETE FROM period_order WHERE span = ? AND start = ?",
		"DELETE FROM nodes WHERE ? = 86400 AND day = ?",
	};
	int status = SQLITE_OK;

	for (size_t i = 0; i < G_N_ELEMENTS(deletions) && !status; i++)
		status = run_on_period(db, deletions[i], span, start);
	return status;
}

/* Deletes the period that `query` gives, until it gives none. */
static int delete_while(sqlite3 *db, const char *query, int64_t limit, int64_t only_span)
{
	g_autoptr(sqlite3_stmt) surplus = NULL;
	int status = prepare(db, query, &surplus);

	while (!status) {
		int64_t span, start;

		BIND(surplus, limit, only_span);
		if (sqlite3_step(surplus) != SQLITE_ROW)
			return sqlite3_reset(surplus);
		span = sqlite3_column_int64(surplus, 0);
		start = sqlite3_column_int64(surplus, 1);
		sqlite3_reset(surplus);
		status = delete_period(db, span, start);
	}
	return status;
}

int history_thin(sqlite3 *db, uint64_t size)
{
	static const char too_many[] = "SELECT span, start FROM period_order WHERE span = ?2"
				       " ORDER BY id DESC LIMIT 1 OFFSET ?1";
	static const char too_large[] =
		"SELECT span, start, min(id) FROM port_periods NATURAL JOIN period_order WHERE ?1 <"
		" (SELECT (page_count - freelist_count) * page_size FROM pragma_page_count,"
		" pragma_freelist_count, pragma_page_size)"
		" GROUP BY span ORDER BY sum(ports + 1) DESC, span LIMIT 1";
	int status = sqlite3_exec(db, schema, NULL, NULL, NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(spans) && !status; i++)
		status = delete_while(db, too_many, spans[i].kept, spans[i].seconds);
	return status ?: delete_while(db, too_large, MIN(size, INT64_MAX), 0);
}

int history_nodes(sqlite3 *db, struct fabric *fabric)
{
	g_autoptr(sqlite3_stmt) rows = NULL;
	int status =
		sqlite3_exec(db, schema, NULL, NULL, NULL) ?:
							     prepare(db,
								     "SELECT guid, type, ports, only_port, ifnull(name, '') FROM nodes"
													  " WHERE guid AND ports BETWEEN 1 AND 254"
													  " AND only_port BETWEEN 0 AND ports",
								     &rows);

	while (!status && sqlite3_step(rows) == SQLITE_ROW) {
		node_id id =
			fabric_add_node(fabric, sqlite3_column_int(rows, 1),
					sqlite3_column_int64(rows, 0), sqlite3_column_int(rows, 2));

		port_of(fabric, id, sqlite3_column_int(rows, 3))->state = PORT_DOWN;
		text_clean(fabric->nodes[id].description, sqlite3_column_text(rows, 4),
			   DESCRIPTION_SIZE);
	}
	return status ?: sqlite3_reset(rows);
}

int history_read(sqlite3 *db, uint64_t node_guid, unsigned port, const struct history_span *span,
		 unsigned count, json_t *periods)
{
	g_autoptr(sqlite3_stmt) rows = NULL;
	int status = sqlite3_exec(db, schema, NULL, NULL, NULL);

	if (!status)
		status = prepare(
			db,
			"SELECT json_object('start', p.start, 'seconds', round(seconds, 3),"
			" 'xmit_bytes', ifnull(xmit_bytes, 0), 'rcv_bytes', ifnull(rcv_bytes, 0),"
			" 'xmit_wait', ifnull(xmit_wait, 0), 'errors', json((SELECT"
			" json_group_object(counter, count) FROM port_errors e WHERE e.span = ?1"
			" AND e.start = p.start AND e.guid = ?2 AND e.port = ?3)))"
			" FROM (SELECT * FROM port_periods NATURAL JOIN period_order WHERE span = "
			"?1"
			" ORDER BY id DESC LIMIT ?4) p LEFT JOIN port_traffic t ON t.span = ?1"
			" AND t.start = p.start AND t.guid = ?2 AND t.port = ?3 ORDER BY p.id",
			&rows);
	if (status)
		return status;
	BIND(rows, span->seconds, (int64_t)node_guid, port, count);
	while (sqlite3_step(rows) == SQLITE_ROW)
		json_array_append_new(
			periods, json_loads((const char *)sqlite3_column_text(rows, 0), 0, NULL));
	return sqlite3_reset(rows);
}
