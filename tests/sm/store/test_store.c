#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sm/core/journal.h"
#include "sm/store/store.h"
#include "tests/support/full_disk.h"
#include "tests/support/ledger_text.h"
#include "tests/support/suite.h"
#include "tests/support/testbed.h"

#define FIXTURE "tests/sm/store/state-v1.db"

struct opened {
	struct ledger *ledger;
	struct journal *journal;
	struct store *store; /* NULL if it refused */
	struct error err;
};

static uint64_t no_time(G_GNUC_UNUSED void *context)
{
	return 0;
}

static struct opened open_in(const char *directory)
{
	struct opened opened = { .ledger = ledger_new(),
				 .journal =
					 journal_new(&(struct journal_hooks){ .now = no_time }) };

	opened.store = store_open(directory, opened.ledger, opened.journal, &opened.err);
	return opened;
}

static void close_opened(struct opened *opened)
{
	store_close(opened->store);
	journal_free(opened->journal);
	ledger_free(opened->ledger);
}

typedef char scratch;

static void remove_scratch(scratch *directory)
{
	remove_tree(directory);
	g_free(directory);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(scratch, remove_scratch)

static scratch *new_scratch(void)
{
	return g_dir_make_tmp("maism-XXXXXX", NULL);
}

static GBytes *read_bytes(const char *path)
{
	char *bytes;
	gsize size;

	ck_assert_msg(g_file_get_contents(path, &bytes, &size, NULL), "cannot read %s", path);
	return g_bytes_new_take(bytes, size);
}

static void write_bytes(const char *path, const void *bytes, size_t size)
{
	FILE *file = fopen(path, "w");

	ck_assert(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

static void assert_holds(const char *directory, struct ledger *expected)
{
	struct opened again = open_in(directory);

	ck_assert_msg(again.store, "%s", again.err.text);
	ck_assert_ledgers_eq(again.ledger, expected);
	close_opened(&again);
}

static int run_sql(sqlite3 *db, void *statement)
{
	return sqlite3_exec(db, statement, NULL, NULL, NULL);
}

/* As an operator's shell: it stays open. */
static sqlite3 *shell(const char *directory, const char *name, const char *statement)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);
	sqlite3 *db;

	ck_assert_msg(!sqlite3_open(path, &db) && !run_sql(db, (void *)statement), "%s",
		      sqlite3_errmsg(db));
	return db;
}

static char *problems_of(const struct opened *opened)
{
	json_auto_t *problems = journal_problems(opened->journal, UINT_MAX, &(unsigned){ 0 });

	return json_dumps(problems, 0);
}

static void assert_problem(const struct opened *opened, const char *kind, const char *text)
{
	g_autofree char *problems = problems_of(opened);

	ck_assert_msg(opened->store, "%s", opened->err.text);
	ck_assert_contains(problems, kind);
	ck_assert_contains(problems, text);
}

static void assert_no_problem(const struct opened *opened)
{
	g_autofree char *problems = problems_of(opened);

	ck_assert_str_eq(problems, "[]");
}

/* Leaves both files as a run with one event does. */
static scratch *used_scratch(void)
{
	scratch *directory = new_scratch();
	struct opened first = open_in(directory);

	journal_event(first.journal, SEVERITY_INFO, "kind", "text");
	store_step(first.store, 0);
	assert_no_problem(&first);
	close_opened(&first);
	return directory;
}

static void change(struct opened *opened, unsigned count, GRand *random)
{
	for (unsigned i = 0; i < count; i++)
		ledger_change_at_random(opened->ledger, LEDGER_GROUP, 200, random);
}

START_TEST(records_and_events_outlive_the_daemon)
{
	g_autoptr(scratch) top = new_scratch();
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autofree char *directory = g_build_filename(top, "new", "state", NULL);
	g_autofree char *path = g_build_filename(directory, "state.db", NULL);
	struct opened first = open_in(directory);
	struct stat facts;

	journal_event(first.journal, SEVERITY_WARNING, "kind", "'); DROP TABLE events; --");
	for (unsigned round = 0; round < 4; round++) {
		change(&first, 200, random);
		ck_assert(!ledger_is_stored(first.ledger, ledger_sequence(first.ledger)));
		ck_assert_uint_eq(store_step(first.store, 0), NEVER);
		ck_assert(ledger_is_stored(first.ledger, ledger_sequence(first.ledger)));
	}
	ck_assert(stat(path, &facts) == 0 && (facts.st_mode & 077) == 0);

	struct opened rival = open_in(directory);

	ck_assert_ptr_null(rival.store);
	ck_assert_contains(rival.err.text, "another maism is using it");
	store_close(g_steal_pointer(&first.store));

	struct opened second = open_in(directory);
	g_autofree struct event *event = journal_next(second.journal, 0);

	ck_assert_ledgers_eq(first.ledger, second.ledger);
	ck_assert_str_eq(event->text, "'); DROP TABLE events; --");
	ck_assert(event->severity == SEVERITY_WARNING &&
		  journal_last_restored(second.journal) == 1);
	close_opened(&first);
	close_opened(&rival);
	close_opened(&second);
}
END_TEST

static struct ledger *fixture_records(void)
{
	struct ledger *ledger = ledger_new();

	ledger_put(ledger, LEDGER_LID, "\0\2\xc9\3\0\0\0\x11", 8, "\0\0\0\7\0", 5);
	ledger_put(ledger, LEDGER_DISABLED_PORT, "\0\2\xc9\3\0\0\0\x20\5", 9, NULL, 0);
	ledger_put(ledger, LEDGER_TREE, "\0\2\xc9\3\0\0\0\x20", 8, "\3", 1);
	return ledger;
}

START_TEST(a_version_1_file_is_read)
{
	g_autoptr(scratch) directory = new_scratch();
	g_autofree char *path = g_build_filename(directory, "state.db", NULL);
	g_autoptr(GBytes) fixture = read_bytes(FIXTURE);
	struct ledger *expected = fixture_records();

	write_bytes(path, g_bytes_get_data(fixture, NULL), g_bytes_get_size(fixture));
	assert_holds(directory, expected);
	ledger_free(expected);
}
END_TEST

static void describe_history(void *text, const struct ledger_record *record)
{
	g_string_append_printf(text, "%d %u, ", record->deleted, lineage_length(&record->lineage));
}

START_TEST(a_version_1_file_is_migrated_and_then_keeps_withdrawals)
{
	g_autoptr(scratch) directory = new_scratch();
	g_autofree char *path = g_build_filename(directory, "state.db", NULL);
	g_autoptr(GBytes) fixture = read_bytes(FIXTURE);
	g_autoptr(GString) history = g_string_new(NULL);
	struct ledger *expected = fixture_records();

	write_bytes(path, g_bytes_get_data(fixture, NULL), g_bytes_get_size(fixture));

	struct opened opened = open_in(directory);

	ledger_put(opened.ledger, LEDGER_POLICY, "", 1, "order", 5);
	ledger_delete(opened.ledger, LEDGER_POLICY, "", 1);
	store_step(opened.store, 0);
	close_opened(&opened);
	assert_holds(directory, expected);
	opened = open_in(directory);
	ledger_extract(opened.ledger, LANE_POLICY, &(uint64_t){ 0 }, describe_history, history);
	ck_assert_str_eq(history->str, "1 2, ");
	close_opened(&opened);
	ledger_free(expected);
}
END_TEST

/* Whatever the damage, the records are all right or all absent, and the file is kept as it was. */
START_TEST(a_damaged_file_is_set_aside)
{
	g_autoptr(GBytes) fixture = read_bytes(FIXTURE);
	g_autoptr(scratch) directory = new_scratch();
	g_autofree char *path = g_build_filename(directory, "state.db", NULL);
	struct ledger *expected = fixture_records();
	size_t size = g_bytes_get_size(fixture);
	const struct {
		size_t size, flipped;
	} damages[] = { { size, 3 },
			{ size, 69 },
			{ size, size - 6 },
			{ size, size - 12 },
			{ size, size / 2 },
			{ size - 1000, 99 },
			{ 200, 99 },
			{ size / 2, size - 1 },
			{ size - 1, size - 1 },
			{ 1, 99 },
			{ 0, 99 } };

	for (unsigned i = 0; i < G_N_ELEMENTS(damages); i++) {
		g_autofree uint8_t *bytes = g_memdup2(g_bytes_get_data(fixture, NULL), size);
		g_autofree char *aside = g_strdup_printf("%s.damaged-%u", path, i + 1);

		bytes[damages[i].flipped] ^= 0x55;
		write_bytes(path, bytes, damages[i].size);

		struct opened opened = open_in(directory);

		ck_assert_msg(opened.store, "damage %u: %s", i, opened.err.text);
		ck_assert_msg(!ledger_count(opened.ledger), "damage %u went unnoticed", i);
		ck_assert(journal_close_problem(opened.journal, "store_damaged", "state.db"));
		ledger_mirror(opened.ledger, expected, (1U << LANE_COUNT) - 1);
		store_step(opened.store, 0);
		close_opened(&opened);
		assert_holds(directory, expected);

		g_autoptr(GBytes) kept = read_bytes(aside);

		ck_assert_uint_eq(g_bytes_get_size(kept), damages[i].size);
		ck_assert_mem_eq(g_bytes_get_data(kept, NULL), bytes, damages[i].size);
	}
	ledger_free(expected);
}
END_TEST

static void assert_refused(const char *name, const char *statement, const char *cause)
{
	g_autoptr(scratch) directory = used_scratch();
	g_autofree char *path = g_build_filename(directory, name, NULL);
	sqlite3 *db = shell(directory, name, statement);
	g_autoptr(GBytes) before = read_bytes(path);
	struct opened second = open_in(directory);
	g_autoptr(GBytes) after = read_bytes(path);

	ck_assert_ptr_null(second.store);
	ck_assert_contains(second.err.text, cause);
	ck_assert(g_bytes_equal(before, after));
	close_opened(&second);
	sqlite3_close(db);
}

START_TEST(a_newer_or_locked_file_is_refused_and_left_alone)
{
	assert_refused("state.db", "PRAGMA user_version = 3", "format version 3, from a newer");
	assert_refused("state.db", "BEGIN EXCLUSIVE", "locked by another program");

	struct opened opened = open_in(FIXTURE "/below");

	ck_assert_contains(opened.err.text, "--state-dir");
	close_opened(&opened);
}
END_TEST

START_TEST(changes_wait_for_a_full_disk)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(3);

	for (unsigned from_the_start = 0; from_the_start < 2; from_the_start++) {
		g_autoptr(scratch) directory = new_scratch();
		struct opened opened = open_in(directory);

		change(&opened, 100, random);
		if (!from_the_start)
			store_step(opened.store, 0);
		set_disk_full(true);
		change(&opened, 100, random);

		uint64_t retry = store_step(opened.store, 0);

		ck_assert(retry > 0 && retry < NEVER);
		ck_assert(!ledger_is_stored(opened.ledger, ledger_sequence(opened.ledger)));
		ck_assert_uint_eq(journal_count_problems(opened.journal, SEVERITY_WARNING), 2);
		set_disk_full(false);
		ck_assert_uint_eq(store_step(opened.store, retry), NEVER);
		ck_assert_uint_eq(journal_count_problems(opened.journal, SEVERITY_WARNING), 0);
		store_close(g_steal_pointer(&opened.store));
		assert_holds(directory, opened.ledger);
		close_opened(&opened);
	}
}
END_TEST

START_TEST(a_file_lost_while_running_is_written_anew)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(4);

	for (unsigned removed = 0; removed < 2; removed++) {
		g_autoptr(scratch) directory = new_scratch();
		g_autofree char *path = g_build_filename(directory, "state.db", NULL);
		g_autofree char *rubbish = g_strnfill(8192, 'x');
		struct opened opened = open_in(directory);

		change(&opened, 100, random);
		store_step(opened.store, 0);
		if (removed)
			unlink(path);
		else
			write_bytes(path, rubbish, 8192);
		change(&opened, 10, random);
		store_step(opened.store, store_step(opened.store, 0));
		store_close(g_steal_pointer(&opened.store));
		assert_holds(directory, opened.ledger);
		close_opened(&opened);
	}
}
END_TEST

static const char *const names[] = { "state.db", "history.db" };

enum harm { EMPTIED, HALVED, DROPPED, ORPHANED, HARM_COUNT };

static void harm(const char *directory, const char *name, enum harm how)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);
	g_autofree char *log = g_strconcat(path, "-wal", NULL);
	bool is_state = name == names[0];

	if (how == DROPPED)
		sqlite3_close(shell(directory, name,
				    is_state ? "DROP TABLE records" : "DROP TABLE events"));
	else if (how == ORPHANED)
		ck_assert_int_eq(rename(path, log), 0);
	else
		ck_assert_int_eq(truncate(path, how == HALVED ? 4096 : 0), 0);
}

static void assert_kept_aside(const char *directory, const char *name, enum harm how)
{
	g_autofree char *aside = g_strdup_printf("%s/%s.damaged-1%s", directory, name,
						 how == ORPHANED ? "-wal" : "");

	ck_assert_msg(access(aside, F_OK) == 0, "there is no %s", aside);
}

START_TEST(damage_is_a_problem_through_restarts_until_acknowledged)
{
	for (unsigned i = 0; i < 2 * HARM_COUNT; i++) {
		g_autoptr(scratch) directory = used_scratch();
		const char *name = names[i % 2];
		g_autofree char *remedy = g_strdup_printf("`maism ack %s`", name);

		harm(directory, name, i / 2);
		for (unsigned run = 0; run < 3; run++) {
			struct opened opened = open_in(directory);

			if (run < 2)
				assert_problem(&opened, "store_damaged", remedy);
			if (run == 1)
				journal_close_problem(opened.journal, "store_damaged", name);
			ck_assert_uint_eq(store_step(opened.store, 0), NEVER);
			if (run)
				assert_no_problem(&opened);
			close_opened(&opened);
		}
		assert_kept_aside(directory, name, i / 2);
	}
}
END_TEST

START_TEST(damage_while_running_is_seen_and_costs_no_state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(5);

	for (unsigned i = 0; i < 2 * HARM_COUNT; i++) {
		g_autoptr(scratch) directory = used_scratch();
		struct opened opened = open_in(directory);
		uint64_t now = 0;

		change(&opened, 100, random);
		journal_event(opened.journal, SEVERITY_INFO, "kind", "before");
		store_step(opened.store, 0);
		harm(directory, names[i % 2], i / 2);
		if (i % 2)
			journal_event(opened.journal, SEVERITY_INFO, "kind", "after");
		for (unsigned step = 0; step < 4 && now != NEVER; step++)
			now = store_step(opened.store, now);
		ck_assert_uint_eq(now, NEVER);
		store_close(g_steal_pointer(&opened.store));
		assert_holds(directory, opened.ledger);
		/* The log still has every page that the cut took from history.db. */
		if (i != 2 * HALVED + 1) {
			ck_assert_msg(
				journal_has_problem(opened.journal, "store_damaged", names[i % 2]),
				"harm %u went unnoticed", i);
			assert_kept_aside(directory, names[i % 2], i / 2);
		}
		close_opened(&opened);
	}
}
END_TEST

static void assert_starts_without_history(const char *directory, const char *remedy)
{
	struct opened opened = open_in(directory);

	assert_problem(&opened, "store_failing", remedy);
	ledger_put(opened.ledger, LEDGER_GROUP, "key", 3, NULL, 0);
	ck_assert_uint_lt(store_step(opened.store, 0), NEVER);
	ck_assert(ledger_is_stored(opened.ledger, ledger_sequence(opened.ledger)));
	assert_problem(&opened, "store_failing", remedy);
	close_opened(&opened);
}

START_TEST(no_history_file_stops_a_start)
{
	g_autoptr(scratch) directory = used_scratch();
	g_autofree char *path = g_build_filename(directory, "history.db", NULL);
	sqlite3 *db =
		shell(directory, "history.db", "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE");

	assert_starts_without_history(directory, "Close that program");
	sqlite3_close(db);
	sqlite3_close(shell(directory, "history.db", "PRAGMA user_version = 7"));

	g_autoptr(GBytes) before = read_bytes(path);

	assert_starts_without_history(directory, "Run the newer maism");

	g_autoptr(GBytes) after = read_bytes(path);

	ck_assert(g_bytes_equal(before, after));
	ck_assert(unlink(path) == 0 && mkdir(path, 0700) == 0);
	assert_starts_without_history(directory, "Check its owner and its disk");
}
END_TEST

static off_t log_size(const char *directory, const char *name)
{
	g_autofree char *log = g_strdup_printf("%s/%s-wal", directory, name);
	struct stat facts;

	return stat(log, &facts) ? 0 : facts.st_size;
}

START_TEST(a_reader_cannot_grow_a_log_unreported)
{
	enum { CAP = 200000 };
	g_autoptr(GRand) random = g_rand_new_with_seed(6);

	for (unsigned i = 0; i < 2; i++) {
		g_autoptr(scratch) directory = used_scratch();
		struct opened opened = open_in(directory);
		sqlite3 *reader =
			shell(directory, names[i],
			      "PRAGMA journal_mode = WAL; BEGIN; SELECT * FROM sqlite_schema");
		uint64_t now = 0;

		store_set_history_size(opened.store, CAP);
		for (unsigned round = 0; round < 60; round++) {
			change(&opened, 5, random);
			journal_event(opened.journal, SEVERITY_INFO, "kind", "%u", round);
			store_step(opened.store, now += SECONDS(3));
		}
		assert_problem(&opened, "store_log_held", "Close that program");
		ck_assert_int_eq(store_history_waits(opened.store), i);
		ck_assert_int_lt(log_size(directory, "history.db"), CAP / 2);
		ck_assert(ledger_is_stored(opened.ledger, ledger_sequence(opened.ledger)));
		sqlite3_close(reader);
		store_step(opened.store, now + SECONDS(3));
		assert_no_problem(&opened);
		ck_assert_int_lt(log_size(directory, names[i]), CAP / 2);
		store_close(g_steal_pointer(&opened.store));

		struct opened again = open_in(directory);

		ck_assert_uint_eq(journal_last(again.journal), journal_last(opened.journal));
		close_opened(&again);
		close_opened(&opened);
	}
}
END_TEST

START_TEST(a_crash_in_the_first_start_is_no_damage)
{
	for (unsigned round = 0; round < 30; round++) {
		g_autoptr(scratch) directory = new_scratch();
		struct opened opened = open_in(directory);
		pid_t writer;

		journal_event(opened.journal, SEVERITY_INFO, "kind", "text");
		writer = fork();
		ck_assert_int_ge(writer, 0);
		if (!writer) {
			store_step(opened.store, 0);
			pause();
		}
		g_usleep(round * round * 20);
		kill(writer, SIGKILL);
		waitpid(writer, NULL, 0);
		close_opened(&opened);
		opened = open_in(directory);
		ck_assert_uint_eq(store_step(opened.store, 0), NEVER);
		assert_no_problem(&opened);
		close_opened(&opened);
	}
}
END_TEST

enum { RECORDS = 300 };

/* Each commit gives every record the same new number, and then reports it. */
static void count_for_ever(const char *directory, _Atomic uint32_t *committed)
{
	struct opened opened = open_in(directory);

	for (uint32_t number = *committed + 1;; number++) {
		for (uint32_t key = 0; key < RECORDS; key++)
			ledger_put(opened.ledger, LEDGER_GROUP, &key, 4, (uint32_t[32]){ number },
				   128);
		store_step(opened.store, 0);
		*committed = number;
	}
}

static void note_range(void *context, const struct ledger_record *record)
{
	uint32_t *range = context, number;

	memcpy(&number, record->value, sizeof(number));
	range[0] = MIN(range[0], number);
	range[1] = MAX(range[1], number);
}

START_TEST(it_survives_sigkill_at_any_moment)
{
	g_autoptr(scratch) directory = new_scratch();
	_Atomic uint32_t *committed =
		mmap(NULL, 4, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	for (unsigned round = 0; round < 20; round++) {
		uint32_t before = *committed, range[2] = { UINT32_MAX, 0 };
		pid_t writer = fork();

		ck_assert_int_ge(writer, 0);
		if (!writer)
			count_for_ever(directory, committed);
		while (*committed == before)
			g_usleep(200);
		g_usleep(round * 500);
		kill(writer, SIGKILL);
		waitpid(writer, NULL, 0);

		struct opened opened = open_in(directory);

		ledger_each(opened.ledger, LEDGER_GROUP, note_range, range);
		ck_assert_uint_eq(ledger_count(opened.ledger), RECORDS);
		ck_assert(range[0] == range[1] && range[0] >= *committed);
		close_opened(&opened);
	}
}
END_TEST

START_TEST(freed_pages_go_back_to_the_disk)
{
	g_autoptr(scratch) directory = new_scratch();
	g_autofree char *path = g_build_filename(directory, "history.db", NULL);
	struct opened opened = open_in(directory);
	struct stat facts;

	store_queue(opened.store, run_sql, NULL,
		    "CREATE TABLE big AS SELECT zeroblob(1000000); DELETE FROM big");
	store_step(opened.store, 0);
	assert_no_problem(&opened);
	close_opened(&opened);
	ck_assert(stat(path, &facts) == 0 && facts.st_size < 100000);
}
END_TEST

static int find_no_room(G_GNUC_UNUSED sqlite3 *db, G_GNUC_UNUSED void *argument)
{
	return SQLITE_FULL;
}

START_TEST(room_for_an_event_is_no_recovery)
{
	g_autoptr(scratch) directory = new_scratch();
	struct opened opened = open_in(directory);

	store_queue(opened.store, find_no_room, NULL, NULL);
	while (!store_step(opened.store, 0))
		continue;
	assert_problem(&opened, "store_failing", "disk is full");
	store_queue(opened.store, run_sql, NULL, "SELECT 0");
	store_step(opened.store, 0);
	assert_no_problem(&opened);
	close_opened(&opened);
}
END_TEST

START_TEST(jobs_are_bounded_and_whole)
{
	g_autoptr(scratch) directory = new_scratch();
	struct opened opened = open_in(directory);

	ck_assert(store_queue(opened.store, run_sql, g_free, g_strdup("CREATE TABLE kept (a)")));
	for (unsigned i = 1; i <= STORE_JOBS_MAX; i++)
		ck_assert_int_eq(store_queue(opened.store, run_sql, g_free,
					     g_strdup("CREATE TABLE undone (a); nonsense")),
				 i < STORE_JOBS_MAX);
	for (unsigned i = 0; i < 3; i++)
		ck_assert_uint_eq(store_step(opened.store, 0), 0);

	g_autofree char *path = g_build_filename(directory, "history.db", NULL);
	sqlite3 *history;

	ck_assert_int_eq(sqlite3_open(path, &history), SQLITE_OK);

	ck_assert_int_eq(run_sql(history, "SELECT * FROM kept"), SQLITE_OK);
	ck_assert_int_eq(run_sql(history, "SELECT * FROM undone"), SQLITE_ERROR);
	sqlite3_close(history);
	close_opened(&opened);
}
END_TEST

SUITE("store", records_and_events_outlive_the_daemon, a_version_1_file_is_read,
      a_version_1_file_is_migrated_and_then_keeps_withdrawals, a_damaged_file_is_set_aside,
      a_newer_or_locked_file_is_refused_and_left_alone, changes_wait_for_a_full_disk,
      a_file_lost_while_running_is_written_anew,
      damage_is_a_problem_through_restarts_until_acknowledged,
      damage_while_running_is_seen_and_costs_no_state, no_history_file_stops_a_start,
      a_reader_cannot_grow_a_log_unreported, a_crash_in_the_first_start_is_no_damage,
      it_survives_sigkill_at_any_moment, freed_pages_go_back_to_the_disk,
      room_for_an_event_is_no_recovery, jobs_are_bounded_and_whole)
