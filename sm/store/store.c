#include "sm/store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdatomic.h>
#include <sys/file.h>
#include <unistd.h>

#include "ib/base/time.h"
#include "sm/core/worker.h"
#include "sm/store/damage.h"
#include "sm/store/history_file.h"
#include "sm/store/state_file.h"

#define RETRY_PAUSE SECONDS(2)
#define ORDER_PRECEDENCE MILLISECONDS(20)
#define WATCH_INTERVAL SECONDS(10)
#define QUESTION_TIME_MAX SECONDS(30)
#define USUAL_LOG_LIMIT (4 << 20)

struct job {
	int (*run)(sqlite3 *history, void *argument);
	void (*release)(void *argument);
	void *argument;
	uint64_t after; /* a question waits until so many jobs are done */
};

struct store {
	int directory; /* locked */
	struct state_file state;
	struct history_file history;
	uint64_t state_retry, history_retry;
	uint64_t orders_stored, orders_expected_until;
	atomic_bool is_running; /* on its own threads, and not about to close */
	_Atomic uint64_t history_size;
	atomic_bool history_waits;
	struct worker state_writer, history_writer, reader;
	_Atomic uint64_t question_deadline;
	atomic_bool reader_yields; /* so that the log can be emptied */
	pthread_mutex_t answering; /* held throughout a question */
	pthread_mutex_t lock; /* of the rest */
	GQueue jobs, questions;
	uint64_t jobs_queued, jobs_done;
};

static int lock_directory(const char *path, struct error *err)
{
	int fd = g_mkdir_with_parents(path, 0750) || access(path, R_OK | W_OK | X_OK) ?
			 -1 :
			 open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return error_set(err, -errno,
				 "cannot keep state in %s: %s. Name a directory that this user may "
				 "write with --state-dir",
				 path, g_strerror(errno));
	if (flock(fd, LOCK_EX | LOCK_NB) == 0)
		return fd;
	int cause = errno;

	close(fd);
	return error_set(err, -cause, "cannot lock %s: %s. Give each its own --state-dir", path,
			 cause == EWOULDBLOCK ? "another maism is using it" : g_strerror(cause));
}

static void release_job(void *item)
{
	struct job *job = item;

	if (job->release)
		job->release(job->argument);
	g_free(job);
}

static int is_overdue(void *context)
{
	return (uint64_t)g_get_monotonic_time() >= ((struct store *)context)->question_deadline;
}

static uint64_t answer_question(void *context, G_GNUC_UNUSED uint64_t now)
{
	struct store *store = context;

	if (store->reader_yields)
		return NEVER;
	pthread_mutex_lock(&store->answering);
	pthread_mutex_lock(&store->lock);
	struct job *job = g_queue_peek_head(&store->questions);

	job = job && job->after <= store->jobs_done ? g_queue_pop_head(&store->questions) : NULL;
	store->question_deadline = g_get_monotonic_time() + QUESTION_TIME_MAX;
	pthread_mutex_unlock(&store->lock);
	uint64_t due = job ? 0 : NEVER;

	if (job) {
		database_read(store->history.database.path, job->run, job->argument, is_overdue,
			      store);
		release_job(job);
	}
	pthread_mutex_unlock(&store->answering);
	return due;
}

static uint64_t log_limit(const struct store *store)
{
	uint64_t size = store->history_size;

	return size ? size / 4 : USUAL_LOG_LIMIT;
}

/* False while a reader holds the log above its limit. */
static bool tend(struct database *database, uint64_t limit)
{
	damage_follow_ack(database);
	return database_trim_log(database, limit);
}

/* Our own reader holds the log too, and its questions may follow one another without a pause. */
static bool tend_history(struct store *store)
{
	struct database *database = &store->history.database;
	uint64_t limit = log_limit(store);

	if (!database_log_exceeds(database, limit))
		return tend(database, limit);
	store->reader_yields = true;
	pthread_mutex_lock(&store->answering);
	bool is_trimmed = tend(database, limit);

	pthread_mutex_unlock(&store->answering);
	store->reader_yields = false;
	worker_wake(&store->reader);
	return is_trimmed;
}

static bool save_history(struct store *store)
{
	database_was_touched(&store->history.database);
	store->history_waits = !tend_history(store);
	return !store->history_waits && history_file_save(&store->history);
}

/*
 * A commit takes several syncs, and callers wait for orders alone. So while those come one upon
 * another, the other records go with the next. Returns when to call again.
 */
static uint64_t save_state(struct store *store, uint64_t now)
{
	struct ledger *ledger = store->state.ledger;
	uint64_t orders = MAX(ledger_head(ledger, LANE_ORDERS), ledger_head(ledger, LANE_POLICY));
	bool has_orders = orders != store->orders_stored;

	if (now < store->state_retry)
		return store->state_retry;
	if (!has_orders && now < store->orders_expected_until && store->is_running)
		return store->orders_expected_until;
	store->state_retry = state_file_save(&store->state) ? 0 : now + RETRY_PAUSE;
	store->orders_stored = orders;
	if (has_orders && store->is_running)
		store->orders_expected_until = g_get_monotonic_time() + ORDER_PRECEDENCE;
	return store->state_retry ?: NEVER;
}

static uint64_t step_state(struct store *store, uint64_t now)
{
	uint64_t due = save_state(store, now);

	tend(&store->state.database, log_limit(store));
	return due;
}

/* One job a step, so that the events are never long behind. */
static uint64_t step_history(struct store *store, uint64_t now)
{
	if (now >= store->history_retry)
		store->history_retry = save_history(store) ? 0 : now + RETRY_PAUSE;

	pthread_mutex_lock(&store->lock);
	struct job *job = g_queue_pop_head(&store->jobs);

	pthread_mutex_unlock(&store->lock);
	if (!job)
		return store->history_retry ?: NEVER;
	history_file_run(&store->history, job->run, job->argument);
	release_job(job);
	pthread_mutex_lock(&store->lock);
	store->jobs_done++;
	pthread_mutex_unlock(&store->lock);
	worker_wake(&store->reader);
	return 0;
}

uint64_t store_step(struct store *store, uint64_t now)
{
	uint64_t state_due = step_state(store, now), history_due = step_history(store, now);

	return history_due && answer_question(store, now) ? MIN(state_due, history_due) : 0;
}

/* Even with nothing to write, each sees in time whether its file is still there. */
static uint64_t write_state(void *store, uint64_t now)
{
	uint64_t due = step_state(store, now);

	return MIN(due, now + WATCH_INTERVAL);
}

static uint64_t write_history(void *store, uint64_t now)
{
	uint64_t due;

	/* The last step leaves no job undone. */
	do
		due = step_history(store, now);
	while (!due && !((struct store *)store)->is_running);
	return MIN(due, now + WATCH_INTERVAL);
}

struct store *store_open(const char *directory, struct ledger *ledger, struct journal *journal,
			 struct error *err)
{
	int fd = lock_directory(directory, err);

	if (fd < 0)
		return NULL;
	struct store *store = g_new0(struct store, 1);

	store->directory = fd;
	pthread_mutex_init(&store->lock, NULL);
	pthread_mutex_init(&store->answering, NULL);
	worker_init(&store->state_writer, write_state, store);
	worker_init(&store->history_writer, write_history, store);
	worker_init(&store->reader, answer_question, store);
	state_file_init(&store->state, directory, ledger, journal);
	history_file_init(&store->history, directory, journal);
	if (history_file_load(&store->history, err) || state_file_load(&store->state, err)) {
		store_close(store);
		return NULL;
	}
	return store;
}

void store_end_questions(struct store *store)
{
	pthread_mutex_lock(&store->lock);
	GQueue questions = store->questions;

	g_queue_init(&store->questions);
	store->question_deadline = 0;
	pthread_mutex_unlock(&store->lock);
	g_queue_clear_full(&questions, release_job);
	pthread_mutex_lock(&store->answering);
	pthread_mutex_unlock(&store->answering);
}

void store_close(struct store *store)
{
	if (!store)
		return;
	store_end_questions(store);
	store->is_running = false;
	/* Each may wake the others, and history takes the state's last events. */
	worker_stop(&store->reader);
	worker_stop(&store->state_writer);
	worker_stop(&store->history_writer);
	worker_destroy(&store->state_writer);
	worker_destroy(&store->history_writer);
	worker_destroy(&store->reader);
	g_queue_clear_full(&store->jobs, release_job);
	database_destroy(&store->state.database);
	database_destroy(&store->history.database);
	pthread_mutex_destroy(&store->lock);
	pthread_mutex_destroy(&store->answering);
	close(store->directory);
	g_free(store);
}

int store_start(struct store *store, struct error *err)
{
	store->is_running = true;
	return worker_start(&store->state_writer, "store", err)		    ?:
		       worker_start(&store->history_writer, "history", err) ?:
		       worker_start(&store->reader, "reports", err);
}

void store_wake(struct store *store)
{
	worker_wake(&store->state_writer);
	worker_wake(&store->history_writer);
}

void store_set_history_size(struct store *store, uint64_t size)
{
	store->history_size = size;
}

bool store_history_waits(const struct store *store)
{
	return store->history_waits;
}

static bool enqueue(struct store *store, GQueue *queue, struct job job)
{
	struct job *item = g_memdup2(&job, sizeof(job));

	pthread_mutex_lock(&store->lock);
	bool fits = queue->length < STORE_JOBS_MAX;

	item->after = store->jobs_queued;
	store->jobs_queued += fits && queue == &store->jobs;
	if (fits)
		g_queue_push_tail(queue, item);
	pthread_mutex_unlock(&store->lock);
	if (fits)
		worker_wake(queue == &store->jobs ? &store->history_writer : &store->reader);
	else
		release_job(item);
	return fits;
}

bool store_queue(struct store *store, int (*job)(sqlite3 *history, void *argument),
		 void (*release)(void *argument), void *argument)
{
	return enqueue(store, &store->jobs, (struct job){ job, release, .argument = argument });
}

bool store_ask(struct store *store, int (*job)(sqlite3 *history, void *argument),
	       void (*release)(void *argument), void *argument)
{
	return enqueue(store, &store->questions,
		       (struct job){ job, release, .argument = argument });
}
