/* The store on its own threads: history holds up no order, and a reader holds up nothing. */
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "sm/core/journal.h"
#include "sm/core/ledger.h"
#include "sm/store/store.h"
#include "tests/support/suite.h"
#include "tests/support/testbed.h"

static char *directory;
static struct ledger *ledger;
static struct journal *journal;
static struct store *store;
static sem_t began, may_end;

static uint64_t no_time(G_GNUC_UNUSED void *context)
{
	return 0;
}

static void start(void)
{
	directory = g_dir_make_tmp("maism-XXXXXX", NULL);
	ledger = ledger_new();
	journal = journal_new(&(struct journal_hooks){ .now = no_time });
	store = store_open(directory, ledger, journal, NULL);
	sem_init(&began, 0, 0);
	sem_init(&may_end, 0, 0);
	ck_assert(store && !store_start(store, NULL));
}

static void stop(void)
{
	store_close(store);
	journal_free(journal);
	ledger_free(ledger);
	remove_tree(directory);
	g_free(directory);
}

static int linger(G_GNUC_UNUSED sqlite3 *db, G_GNUC_UNUSED void *argument)
{
	sem_post(&began);
	return sem_wait(&may_end);
}

START_TEST(an_order_is_stored_during_a_long_job)
{
	start();
	store_queue(store, linger, NULL, NULL);
	sem_wait(&began);
	ledger_put(ledger, LEDGER_DRAIN, "key", 3, "value", 5);
	store_wake(store);
	for (unsigned i = 0; i < 3000 && !ledger_is_stored(ledger, ledger_sequence(ledger)); i++)
		g_usleep(1000);
	ck_assert(ledger_is_stored(ledger, ledger_sequence(ledger)));
	sem_post(&may_end);
	stop();
}
END_TEST

static int run_sql(sqlite3 *db, void *statement)
{
	return sqlite3_exec(db, statement, NULL, NULL, NULL);
}

static void post_began(G_GNUC_UNUSED void *argument)
{
	sem_post(&began);
}

static void write_history(const char *statement)
{
	store_queue(store, run_sql, post_began, (void *)statement);
	sem_wait(&began);
}

static int read_and_ask_again(sqlite3 *db, void *goes_on)
{
	int status = run_sql(db, "SELECT count(*) FROM events");

	g_usleep(20000);
	if (*(atomic_bool *)goes_on)
		store_ask(store, read_and_ask_again, NULL, goes_on);
	return status;
}

START_TEST(questions_without_a_pause_do_not_grow_the_log)
{
	atomic_bool goes_on = true;

	start();
	store_set_history_size(store, 1 << 20);
	write_history("CREATE TABLE big AS SELECT 0 AS bytes");
	for (unsigned i = 1; i < STORE_JOBS_MAX; i++)
		store_ask(store, read_and_ask_again, NULL, &goes_on);

	g_autofree char *log = g_build_filename(directory, "history.db-wal", NULL);

	for (unsigned i = 0; i < 12; i++) {
		struct stat facts;

		write_history("UPDATE big SET bytes = randomblob(100000)");
		ck_assert(!stat(log, &facts));
		ck_assert_int_lt(facts.st_size, 1 << 19);
	}
	goes_on = false;
	stop();
}
END_TEST

static int count_far(sqlite3 *db, void *status)
{
	sem_post(&began);
	return *(int *)status =
		       run_sql(db, "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1"
				   " FROM n WHERE i < 20000000) SELECT count(*) FROM n");
}

START_TEST(a_stop_cuts_a_long_question_short)
{
	int status = SQLITE_OK;

	start();
	write_history("SELECT 0");
	store_ask(store, count_far, NULL, &status);
	sem_wait(&began);
	store_end_questions(store);
	ck_assert_int_eq(status, SQLITE_INTERRUPT);
	stop();
}
END_TEST

SUITE("store threads", an_order_is_stored_during_a_long_job,
      questions_without_a_pause_do_not_grow_the_log, a_stop_cuts_a_long_question_short)
