#include "sm/pm/history/charts.h"

#include <zlib.h>

#include "ib/base/time.h"
#include "sm/pm/history/slots.h"

enum { CHAIN_LENGTH_MAX = 500, CHAIN_BYTES_FREE = 1 << 16, CHART_SIZE_MAX = 1 << 30 };

#define CLOCK_SLACK SECONDS(120)

/* The chain that `last` ends, or 0. */
static int64_t chain_of(struct sql *sql, const struct charted *last)
{
	return sql_run(sql,
		       "SELECT base FROM charts WHERE id = (SELECT max(id) FROM charts) AND id = ?"
		       " AND time = ?",
		       VALUES(last->id, last->time));
}

static bool is_too_long(struct sql *sql, int64_t base)
{
	return sql_run(sql,
		       "SELECT count(*) >= ?2 OR sum(iif(id = base, -1, 1) * length(data)) > ?3"
		       " FROM charts WHERE id >= ?1",
		       VALUES(base, CHAIN_LENGTH_MAX, CHAIN_BYTES_FREE));
}

static void insert(struct sql *sql, const GByteArray *bytes, struct sql_values values)
{
	g_autoptr(sqlite3_stmt) statement =
		sql_prepare(sql,
			    "INSERT INTO charts VALUES (?, ?, ?, ?, ?,"
			    " (SELECT ended FROM pieces ORDER BY id DESC LIMIT 1), ?)",
			    values);
	uLongf size = compressBound(bytes->len);
	g_autofree uint8_t *packed = g_malloc(size);

	if (compress2(packed, &size, bytes->data, bytes->len, Z_BEST_SPEED) != Z_OK)
		sql->status = sql->status ?: SQLITE_NOMEM;
	if (statement)
		sqlite3_bind_blob64(statement, 6, packed, size, SQLITE_STATIC);
	sql_step(sql, statement);
}

void charts_add(struct sql *sql, struct charted *last, struct chart chart, uint64_t time)
{
	int64_t base = chart_follows(last->chart, chart) ? chain_of(sql, last) : 0;
	g_autoptr(GByteArray) bytes = base ? chart_write(last->chart, chart) : NULL;

	if (!base || chart.fabric != last->chart.fabric)
		slots_note_nodes(sql, chart.fabric);
	if (base && bytes->len && is_too_long(sql, base)) {
		base = 0;
		g_clear_pointer(&bytes, g_byte_array_unref);
	}
	bytes = bytes ?: chart_write((struct chart){ 0 }, chart);
	chart_keep(&last->chart, chart);
	if (!bytes->len)
		return;
	last->id = sql_run(sql, "SELECT max(id) FROM charts", NO_VALUES) + 1;
	last->time = (int64_t)time;
	insert(sql, bytes, VALUES(last->id, time, base ?: last->id, chart.routes->top, bytes->len));
}

/* Its first columns are those that time_in() and look_ahead() read. */
#define SELECT_CHARTS(columns) "SELECT time, last_poll, id = base, " columns " FROM charts "

static uint64_t time_at(sqlite3_stmt *row, int column)
{
	return MAX(sqlite3_column_int64(row, column), 0);
}

/*
 * Time never runs back here, even if the clock did, and never beyond the present. The poll before
 * a chart whose own time is impossible tells when the clock went wrong.
 */
static uint64_t time_in(const struct chart_reader *reader, sqlite3_stmt *row, uint64_t earliest)
{
	for (int column = 0; column < 2; column++)
		if (time_at(row, column) >= earliest &&
		    time_at(row, column) <= reader->now + CLOCK_SLACK)
			return time_at(row, column);
	return earliest;
}

static void look_ahead(struct chart_reader *reader)
{
	bool more = sql_step(reader->sql, reader->rows);

	reader->next_time = more ? time_in(reader, reader->rows, reader->time) : NEVER;
	reader->next_is_whole = more && sqlite3_column_int(reader->rows, 2);
}

static void unpack(struct chart_reader *reader)
{
	uLongf size = CLAMP(sqlite3_column_int64(reader->rows, 3), 1, CHART_SIZE_MAX);
	const void *packed = sqlite3_column_blob(reader->rows, 4);

	g_byte_array_set_size(reader->bytes, size);
	if (uncompress(reader->bytes->data, &size, packed, sqlite3_column_bytes(reader->rows, 4)) !=
	    Z_OK) {
		sql_reject(reader->sql);
		size = 0;
	}
	g_byte_array_set_size(reader->bytes, size);
}

void charts_advance(struct chart_reader *reader,
		    void (*foresee)(void *context, const struct chart_change *change),
		    void *context)
{
	const GByteArray *bytes = reader->bytes;
	struct replay *replay = &reader->replay;
	struct chart_change change;
	size_t at = 0;

	unpack(reader);
	if (reader->next_is_whole || !replay->fabric) {
		replay_clear(replay);
		*replay = replay_new(reader->nodes, reader->top);
	}
	while (foresee && replay_next(replay, bytes->data, bytes->len, &at, &change))
		foresee(context, &change);
	for (at = 0; replay_next(replay, bytes->data, bytes->len, &at, &change);)
		replay_apply(replay, &change);
	if (at != bytes->len)
		sql_reject(reader->sql);
	reader->time = reader->next_time;
	look_ahead(reader);
}

/* The chain that holds `since`, or 0 for the first. It sets the reader's time to its start. */
static int64_t find_chain(struct chart_reader *reader, uint64_t since, uint64_t until)
{
	g_autoptr(sqlite3_stmt) rows =
		sql_prepare(reader->sql, SELECT_CHARTS("id") "ORDER BY id", NO_VALUES);
	int64_t base = 0;

	for (uint64_t time = 0; sql_step(reader->sql, rows);) {
		time = time_in(reader, rows, time);
		reader->is_in_doubt |= time_at(rows, 0) + CLOCK_SLACK < time &&
				       time_at(rows, 0) < until && time > since;
		if (time > since || !sqlite3_column_int(rows, 2))
			continue;
		base = sqlite3_column_int64(rows, 3);
		reader->time = time;
	}
	return base;
}

void charts_open(struct chart_reader *reader, struct sql *sql, const struct fabric *fabric,
		 uint64_t since, uint64_t until)
{
	*reader = (struct chart_reader){
		.sql = sql, .nodes = fabric, .now = g_get_real_time(), .bytes = g_byte_array_new()
	};

	int64_t base = find_chain(reader, since, until);
	int64_t top = sql_run(sql, "SELECT max(top_lid) FROM charts WHERE id >= ?", VALUES(base));

	reader->top = CLAMP(top, 0, LID_UNICAST_MAX);
	reader->rows = sql_prepare(sql, SELECT_CHARTS("size, data") "WHERE id >= ? ORDER BY id",
				   VALUES(base));
	look_ahead(reader);
	while (reader->next_time != NEVER && (!reader->replay.fabric || reader->next_time <= since))
		charts_advance(reader, NULL, NULL);
}

void charts_close(struct chart_reader *reader)
{
	sqlite3_finalize(reader->rows);
	g_byte_array_unref(reader->bytes);
	replay_clear(&reader->replay);
}
