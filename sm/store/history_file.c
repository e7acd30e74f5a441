#include "sm/store/history_file.h"

#include <glib.h>

#include "ib/base/time.h"
#include "sm/core/journal.h"

/* A disk may have room for events, and none for the job that comes each minute. */
#define JOB_AWAITED SECONDS(180)

/* Where the columns of an event's site begin, among those that load() asks for. */
enum { SITE_COLUMN = 9 };

static int load(sqlite3 *db, void *journal)
{
	sqlite3_stmt *rows;
	int status = sqlite3_prepare_v2(
		db, "SELECT time, severity, kind, text, * FROM events ORDER BY id", -1, &rows,
		NULL);

	while (!status && sqlite3_step(rows) == SQLITE_ROW) {
		if (!journal)
			continue;
		struct event event = {
			.time = MAX(sqlite3_column_int64(rows, 0), 0),
			.severity = MIN((unsigned)sqlite3_column_int(rows, 1), SEVERITY_INFO),
			.kind = (const char *)sqlite3_column_text(rows, 2) ?: "",
			.text = (const char *)sqlite3_column_text(rows, 3) ?: "",
		};

		/* The file is read before it is migrated. */
		if (sqlite3_column_count(rows) > SITE_COLUMN + 3)
			event.site = (struct site){
				.guid = sqlite3_column_int64(rows, SITE_COLUMN),
				.port = sqlite3_column_int(rows, SITE_COLUMN + 1),
				.peer_guid = sqlite3_column_int64(rows, SITE_COLUMN + 2),
				.peer_port = sqlite3_column_int(rows, SITE_COLUMN + 3),
			};
		journal_restore(journal, &event);
	}
	return sqlite3_finalize(rows) ?: status;
}

static const struct database_format format = {
	.name = "history.db",
	.application_id = 0x6d617368,
	.version = 2,
	.mode = 0640,
	.dispensable = true,
	.settings = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
		    "PRAGMA journal_size_limit = 4194304; PRAGMA secure_delete = OFF",
	.schema = "PRAGMA auto_vacuum = INCREMENTAL;"
		  "CREATE TABLE events (id INTEGER PRIMARY KEY, time INTEGER NOT NULL,"
		  " severity INTEGER NOT NULL, kind TEXT NOT NULL, text TEXT NOT NULL)",
	.migrations = (const char *const[]){ "ALTER TABLE events ADD guid INTEGER;"
					     "ALTER TABLE events ADD port INTEGER;"
					     "ALTER TABLE events ADD peer_guid INTEGER;"
					     "ALTER TABLE events ADD peer_port INTEGER" },
	.loss = "History starts afresh",
	.later_loss = "History starts afresh",
	.load = load,
};

void history_file_init(struct history_file *file, const char *directory, struct journal *journal)
{
	*file = (struct history_file){ 0 };
	database_init(&file->database, &format, directory, journal);
}

int history_file_load(struct history_file *file, struct error *err)
{
	int status = database_load(&file->database, file->database.journal, err);

	file->saved = journal_last_restored(file->database.journal);
	return status;
}

struct span {
	struct journal *journal;
	uint64_t after, last;
};

static int write_events(sqlite3 *db, void *argument)
{
	struct span *span = argument;
	sqlite3_stmt *insert;
	int status = sqlite3_prepare_v2(
		db, "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", -1, &insert, NULL);
	g_autofree char *prune = g_strdup_printf(
		"DELETE FROM events WHERE id <= (SELECT max(id) FROM events) - %d", JOURNAL_EVENTS);

	while (!status && span->after < span->last) {
		g_autofree struct event *event = journal_next(span->journal, span->after);

		sqlite3_bind_int64(insert, 1, event->time);
		sqlite3_bind_int(insert, 2, event->severity);
		sqlite3_bind_text(insert, 3, event->kind, -1, SQLITE_TRANSIENT);
		sqlite3_bind_text(insert, 4, event->text, -1, SQLITE_TRANSIENT);
		sqlite3_bind_int64(insert, 5, (int64_t)event->site.guid);
		sqlite3_bind_int(insert, 6, event->site.port);
		sqlite3_bind_int64(insert, 7, (int64_t)event->site.peer_guid);
		sqlite3_bind_int(insert, 8, event->site.peer_port);
		status = database_run(insert);
		span->after = event->id;
	}
	sqlite3_finalize(insert);
	return status ?: sqlite3_exec(db, prune, NULL, NULL, NULL);
}

bool history_file_save(struct history_file *file)
{
	struct journal *journal = file->database.journal;
	struct span span = { journal, file->saved, journal_last(journal) };

	if (span.after < span.last && !database_write(&file->database, write_events, &span))
		return false;
	file->saved = span.after;
	return true;
}

struct job {
	int (*run)(sqlite3 *history, void *argument);
	void *argument;
};

static int run_and_shrink(sqlite3 *db, void *argument)
{
	const struct job *job = argument;

	return job->run(db, job->argument) ?:
		       sqlite3_exec(db, "PRAGMA incremental_vacuum", NULL, NULL, NULL);
}

bool history_file_run(struct history_file *file, int (*job)(sqlite3 *history, void *argument),
		      void *argument)
{
	file->database.failing_until = 0;
	if (database_write(&file->database, run_and_shrink, &(struct job){ job, argument }))
		return true;
	file->database.failing_until = g_get_monotonic_time() + JOB_AWAITED;
	return false;
}
