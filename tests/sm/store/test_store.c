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

	ck_assert(file && fwrite(bytes, size, 1, file) == 1 && fclose(file) == 0);
}

static void assert_holds(const char *directory, struct ledger *expected)
{
	struct opened again = open_in(directory);

	ck_assert_msg(again.store, "%s", again.err.text);
	ck_assert_ledgers_eq(again.ledger, expected);
	close_opened(&again);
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
	} damages[] = { { size, 3 },	     { size, 69 },	 { size, size - 6 },
			{ size, size - 12 }, { size, size / 2 }, { size - 1000, 99 },
			{ 200, 99 } };

	for (unsigned i = 0; i < G_N_ELEMENTS(damages); i++) {
		g_autofree uint8_t *bytes = g_memdup2(g_bytes_get_data(fixture, NULL), size);
		g_autofree char *aside = g_strdup_printf("%s.damaged-%u", path, i + 1);

		bytes[damages[i].flipped] ^= 0x55;
		write_bytes(path, bytes, damages[i].size);

		struct opened opened = open_in(directory);

		ck_assert_msg(opened.store, "damage %u: %s", i, opened.err.text);
		ck_assert_msg(!ledger_count(opened.ledger), "damage %u went unnoticed", i);
		ledger_mirror(opened.ledger, expected);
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
	g_autoptr(scratch) directory = new_scratch();
	g_autofree char *path = g_build_filename(directory, name, NULL);
	struct opened first = open_in(directory);
	sqlite3 *db;

	journal_event(first.journal, SEVERITY_INFO, "kind", "text");
	store_step(first.store, 0);
	close_opened(&first);
	ck_assert(!sqlite3_open(path, &db) && !sqlite3_exec(db, statement, NULL, NULL, NULL));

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
	assert_refused("state.db", "PRAGMA user_version = 2", "format version 2, from a newer");
	assert_refused("history.db", "PRAGMA user_version = 7", "format version 7, from a newer");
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

static int run_sql(sqlite3 *history, void *statement)
{
	return sqlite3_exec(history, statement, NULL, NULL, NULL);
}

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
      a_damaged_file_is_set_aside, a_newer_or_locked_file_is_refused_and_left_alone,
      changes_wait_for_a_full_disk, a_file_lost_while_running_is_written_anew,
      it_survives_sigkill_at_any_moment, jobs_are_bounded_and_whole)
