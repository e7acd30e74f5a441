/* history-v1.db was written by release 0.1.0, on "fattree2:4" with errors and traffic. */
#include "sm/core/journal.h"
#include "sm/core/json.h"
#include "sm/pm/history/sql.h"
#include "tests/support/managers.h"

#define FIXTURE "tests/sm/pm/history-v1.db"

static struct sql open_beside_fixture(const char *path)
{
	struct sql sql = { 0 };

	ck_assert(!sqlite3_open_v2(path, &sql.db, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, NULL));
	sql_script(&sql, "ATTACH 'file:" FIXTURE "?immutable=1' AS old");
	return sql;
}

static void assert_kept(struct sql *sql, const char *columns, const char *table)
{
	g_autofree char *query =
		g_strdup_printf("SELECT (SELECT count(*) > 0 FROM old.%2$s) AND NOT EXISTS"
				" (SELECT %1$s FROM old.%2$s EXCEPT SELECT %1$s FROM main.%2$s)",
				columns, table);

	ck_assert_msg(sql_run(sql, query, NO_VALUES), "%s: %s", table, sqlite3_errmsg(sql->db));
}

/* Later files of that version have these too. */
static void add_names(const char *path, uint64_t guid)
{
	struct sql sql = { 0 };

	ck_assert(!sqlite3_open(path, &sql.db));
	sql_script(&sql,
		   "CREATE TABLE nodes (guid INTEGER PRIMARY KEY, name TEXT, type INTEGER,"
		   " ports INTEGER, only_port INTEGER, day INTEGER);"
		   "CREATE TABLE period_order (id INTEGER PRIMARY KEY, span INTEGER,"
		   " start INTEGER, UNIQUE (span, start));"
		   "INSERT INTO period_order (span, start) SELECT span, start FROM port_periods");
	sql_run(&sql, "INSERT INTO nodes VALUES (?, 'gpu05 mlx5_0', 1, 1, 1, 0)", VALUES(guid));
	ck_assert(!sql.status && !sqlite3_close(sql.db));
}

static void upgrade(bool has_names)
{
	const struct testbed_options options = { .store = true };
	struct testbed *bed = testbed_new("fattree2:4", NULL);
	struct testbed_daemon *master = testbed_start(bed, &options);
	g_autofree char *path = g_build_filename(master->state_directory, "history.db", NULL);
	g_autofree char *bytes = NULL;
	gsize size;

	testbed_stop(master);
	ck_assert(g_file_get_contents(FIXTURE, &bytes, &size, NULL));
	ck_assert(g_file_set_contents(path, bytes, size, NULL));

	uint64_t guid = bed->fabric->nodes[testbed_node(bed, "node00005")].guid;
	g_autofree char *name =
		has_names ? g_strdup("gpu05") : g_strdup_printf("0x%" G_GINT64_MODIFIER "x", guid);
	g_autofree char *question =
		g_strdup_printf("{\"port\": \"%s\", \"by\": \"hour\", \"count\": 9}", name);

	if (has_names)
		add_names(path, guid);
	sim_power(bed->sim, testbed_node(bed, "node00005"), false);
	master = testbed_start(bed, &options);
	ck_assert(testbed_settle(bed));
	testbed_run_for(bed, SECONDS(75));
	ck_assert(!testbed_has_problem(master, "store_damaged"));
	ck_assert(!testbed_has_problem(master, "store_failing"));
	ck_assert_uint_eq(journal_last_restored(master->subnet->journal), 6);

	json_auto_t *gone = testbed_call(master, "history", question, NULL);
	json_auto_t *report = testbed_call(master, "report",
					   "{\"hosts\": \"node0000[0-3]\", \"since\": 0}", NULL);
	const json_t *first = json_array_get(json_object_get(gone, "periods"), 0);

	ck_assert_int_eq(json_integer_at(json_object_get(first, "errors"), "symbol_errors"), 7);
	first = json_array_get(json_object_get(report, "cables"), 0);
	ck_assert_int_eq(json_integer_at(json_object_get(first, "errors"), "rcv_errors"), 500);

	struct sql sql = open_beside_fixture(path);

	ck_assert_int_eq(sql_run(&sql, "PRAGMA user_version", NO_VALUES), 2);
	assert_kept(&sql, "*", "port_traffic");
	assert_kept(&sql, "*", "port_errors");
	assert_kept(&sql, "span, start, iif(span = 60, round(seconds, 5), 0)", "port_periods");
	assert_kept(&sql, "id, time, severity, kind, text", "events");
	sqlite3_close(sql.db);
	testbed_free(bed);
}

START_TEST(a_version_1_file_opens_whole)
{
	upgrade(false);
	upgrade(true);
}
END_TEST

SUITE("history's upgrade", a_version_1_file_opens_whole)
