#include "sm/pm/history.h"

#include <glib.h>

#include "ib/base/time.h"
#include "sm/pm/dialect.h"

/* No link moves this much in a period, and a day's sum of them still fits 63 bits. */
#define RISE_MAX (UINT64_C(1) << 48)

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)

static const struct history_span spans[] = {
	{ "minute", 60, 24 * 60 },
	{ "hour", 3600, 30 * 24 },
	{ "day", 86400, 2 * 365 },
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
	" PRIMARY KEY (span, start, guid, port, counter)) WITHOUT ROWID;";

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

static int execute(sqlite3_stmt *statement)
{
	sqlite3_step(statement);
	return sqlite3_reset(statement);
}

static int prepare(sqlite3 *db, const char *sql, sqlite3_stmt **statement)
{
	return sqlite3_prepare_v2(db, sql, -1, statement, NULL);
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
		status = execute(writer->traffic);
		writer->rows++;
	}
	for (enum counter counter = 0; counter < COUNTER_COUNT && !status; counter++) {
		if (!reading_rise(before, after, counter) || !counter_is_error(counter))
			continue;
		BIND(writer->errors, writer->span, writer->start, guid, port,
		     rise(before, after, counter));
		sqlite3_bind_text(writer->errors, 6, counter_name(counter), -1, SQLITE_STATIC);
		status = execute(writer->errors);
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
	return execute(period);
}

int history_add(sqlite3 *db, const struct readings *before, const struct readings *after)
{
	g_autoptr(sqlite3_stmt) traffic = NULL, errors = NULL;
	int64_t began = (int64_t)(before->time / SECONDS(1));
	int status = sqlite3_exec(db, schema, NULL, NULL, NULL);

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

static int delete_through(sqlite3 *db, int64_t span, int64_t start)
{
	static const char *const deletions[] = {
		"DELETE FROM port_traffic WHERE span = ? AND start <= ?",
		"DELETE FROM port_errors WHERE span = ? AND start <= ?",
		"DELETE FROM port_periods WHERE span = ? AND start <= ?",
	};
	int status = SQLITE_OK;

	for (size_t i = 0; i < G_N_ELEMENTS(deletions) && !status; i++) {
		g_autoptr(sqlite3_stmt) statement = NULL;

		status = prepare(db, deletions[i], &statement);
		if (status)
			break;
		BIND(statement, span, start);
		status = execute(statement);
	}
	return status;
}

int history_thin(sqlite3 *db, int64_t now, uint64_t size)
{
	g_autoptr(sqlite3_stmt) surplus = NULL;
	int status = sqlite3_exec(db, schema, NULL, NULL, NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(spans) && !status; i++)
		status = delete_through(db, spans[i].seconds,
					now - (int64_t)spans[i].seconds * spans[i].kept);
	if (!status)
		status =
			prepare(db,
				"SELECT span, min(start) FROM port_periods WHERE ? < (SELECT"
				" (page_count - freelist_count) * page_size FROM pragma_page_count,"
				" pragma_freelist_count, pragma_page_size)"
				" GROUP BY span ORDER BY sum(ports + 1) DESC, span LIMIT 1",
				&surplus);
	while (!status) {
		int64_t span, start;

		BIND(surplus, MIN(size, INT64_MAX));
		if (sqlite3_step(surplus) != SQLITE_ROW)
			return sqlite3_reset(surplus);
		span = sqlite3_column_int64(surplus, 0);
		start = sqlite3_column_int64(surplus, 1);
		sqlite3_reset(surplus);
		status = delete_through(db, span, start);
	}
	return status;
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
			" FROM (SELECT * FROM port_periods WHERE span = ?1 ORDER BY start DESC"
			" LIMIT ?4) p LEFT JOIN port_traffic t ON t.span = ?1 AND t.start = p.start"
			" AND t.guid = ?2 AND t.port = ?3 ORDER BY p.start",
			&rows);
	if (status)
		return status;
	BIND(rows, span->seconds, (int64_t)node_guid, port, count);
	while (sqlite3_step(rows) == SQLITE_ROW)
		json_array_append_new(
			periods, json_loads((const char *)sqlite3_column_text(rows, 0), 0, NULL));
	return sqlite3_reset(rows);
}
