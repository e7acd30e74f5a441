#include <glib.h>

#include "ib/base/time.h"
#include "ib/topology/topology.h"
#include "sm/core/json.h"
#include "sm/pm/history.h"
#include "tests/support/suite.h"

enum { MINUTE = 60, HOUR = 3600, DAY = 86400, MIDNIGHT = 20000 * DAY };

static sqlite3 *db;
static struct fabric *fabric;
static struct readings *latest;

static void start(const char *topology)
{
	ck_assert_int_eq(sqlite3_open(":memory:", &db), SQLITE_OK);
	ck_assert_int_eq(topology_load(topology, DIALECT_INFINIBAND, &fabric, NULL), 0);
	latest = readings_new(fabric);
	latest->time = SECONDS(MIDNIGHT);
	for (port_id port = 0; port < fabric->port_count; port++)
		latest->ports[port].counters = UINT32_MAX;
}

static void finish(void)
{
	shared_release(latest);
	shared_release(fabric);
	sqlite3_close(db);
}

/* Every port sends 4,000 bytes a second, and the first host has one error a period. */
static int pass(unsigned seconds, uint64_t size)
{
	struct readings *next = readings_copy(latest);
	int status;

	next->time += SECONDS(seconds);
	next->clock += SECONDS(seconds);
	for (port_id port = 0; port < fabric->port_count; port++)
		next->ports[port].totals[COUNTER_XMIT_DATA] += 1000 * seconds;
	next->ports[1].totals[COUNTER_SYMBOL_ERRORS]++;
	status = history_add(db, latest, next) ?: history_thin(db, size);
	shared_release(latest);
	latest = next;
	return status;
}

static json_t *periods_by(const char *span)
{
	json_t *periods = json_array();

	ck_assert_int_eq(
		history_read(db, fabric->nodes[0].guid, 1, history_span(span), INT_MAX, periods),
		SQLITE_OK);
	return periods;
}

static size_t count_by(const char *span)
{
	json_auto_t *periods = periods_by(span);

	return json_array_size(periods);
}

START_TEST(minutes_add_up_to_hours)
{
	json_auto_t *hours = NULL;
	const json_t *first;

	start("fattree2:4");
	ck_assert_uint_eq(count_by("day"), 0);
	for (int minute = 0; minute < 90; minute++)
		ck_assert_int_eq(pass(MINUTE, UINT64_MAX), SQLITE_OK);
	ck_assert_uint_eq(count_by("minute"), 90);
	ck_assert_uint_eq(count_by("day"), 1);
	hours = periods_by("hour");
	first = json_array_get(hours, 0);
	ck_assert_int_eq(json_integer_at(first, "start"), MIDNIGHT);
	ck_assert_int_eq(json_integer_at(first, "xmit_bytes"), 4000 * HOUR);
	ck_assert_int_eq(json_integer_at(json_object_get(first, "errors"), "symbol_errors"), 60);
	ck_assert_double_eq(json_number_at(json_array_get(hours, 1), "seconds"), 30 * MINUTE);
	finish();
}
END_TEST

static json_int_t start_of(const char *span, size_t index)
{
	json_auto_t *periods = periods_by(span);

	return json_integer_at(json_array_get(periods, index), "start");
}

/* A file without period_order, with a full day of minutes up to MIDNIGHT. */
static void write_a_day_of_minutes(void)
{
	g_autofree char *sql = g_strdup_printf(
		"CREATE TABLE port_periods (span INTEGER, start INTEGER, seconds REAL,"
		" ports INTEGER, PRIMARY KEY (span, start)) WITHOUT ROWID;"
		"WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 1440)"
		" INSERT INTO port_periods SELECT 60, %d - 60 * i, 60, 0 FROM n",
		MIDNIGHT);

	ck_assert_int_eq(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
}

START_TEST(the_oldest_beyond_the_number_kept_go)
{
	start("fattree2:4");
	write_a_day_of_minutes();
	ck_assert_uint_eq(count_by("minute"), 1440);
	ck_assert_int_eq(start_of("minute", 0), MIDNIGHT - DAY);
	pass(MINUTE, UINT64_MAX);
	ck_assert_uint_eq(count_by("minute"), 1440);
	ck_assert_int_eq(start_of("minute", 0), MIDNIGHT - DAY + MINUTE);
	finish();
}
END_TEST

/* Each new minute costs the oldest one, whatever its date. */
START_TEST(a_jump_of_the_clock_deletes_nothing)
{
	static const int days[] = { 20000, 24000, 3, 20001 };

	start("fattree2:4");
	write_a_day_of_minutes();
	for (int i = 0; i < 4; i++) {
		latest->time = SECONDS((uint64_t)days[i] * DAY);
		ck_assert_int_eq(pass(MINUTE, UINT64_MAX), SQLITE_OK);
		ck_assert_uint_eq(count_by("day"), i + 1);
		ck_assert_uint_eq(count_by("hour"), i + 1);
		ck_assert_int_eq(start_of("minute", 0), MIDNIGHT - DAY + (i + 1) * MINUTE);
		ck_assert_int_eq(start_of("minute", 1439), (json_int_t)days[i] * DAY);
	}
	finish();
}
END_TEST

static uint64_t bytes_used(void)
{
	sqlite3_stmt *query;
	uint64_t bytes;

	sqlite3_prepare_v2(
		db,
		"SELECT (page_count - freelist_count) * page_size FROM pragma_page_count,"
		" pragma_freelist_count, pragma_page_size",
		-1, &query, NULL);
	ck_assert_int_eq(sqlite3_step(query), SQLITE_ROW);
	bytes = sqlite3_column_int64(query, 0);
	sqlite3_finalize(query);
	return bytes;
}

START_TEST(the_cap_takes_minutes_before_days)
{
	start("fattree2:8");
	for (int minute = 0; minute < 200; minute++) {
		ck_assert_int_eq(pass(MINUTE, 200000), SQLITE_OK);
		ck_assert_uint_le(bytes_used(), 200000);
	}
	ck_assert(count_by("minute") > 5 && count_by("minute") < 100);
	ck_assert_uint_eq(count_by("hour"), 4);
	ck_assert_int_eq(pass(MINUTE, 1), SQLITE_OK);
	ck_assert_uint_eq(count_by("day"), 0);
	finish();
}
END_TEST

START_TEST(a_full_disk_is_an_error_and_no_more)
{
	int status = SQLITE_OK;

	start("fattree2:8");
	sqlite3_exec(db, "PRAGMA max_page_count = 12", NULL, NULL, NULL);
	for (int minute = 0; minute < 100 && !status; minute++)
		status = pass(MINUTE, UINT64_MAX);
	ck_assert_int_eq(status, SQLITE_FULL);
	ck_assert_uint_gt(count_by("minute"), 0);
	finish();
}
END_TEST

SUITE("history", minutes_add_up_to_hours, the_oldest_beyond_the_number_kept_go,
      a_jump_of_the_clock_deletes_nothing, the_cap_takes_minutes_before_days,
      a_full_disk_is_an_error_and_no_more)
