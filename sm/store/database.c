#include "sm/store/database.h"

#include <errno.h>
#include <glib.h>

#include "sm/core/journal.h"
#include "sm/store/damage.h"

enum { BUSY_WAIT_MS = 500, STEPS_BETWEEN_CHECKS = 200 };
/* Beside SQLite's own results. */
enum { NEWER = -1, NO_FILE = -2 };

void database_init(struct database *database, const struct database_format *format,
		   const char *directory, struct journal *journal)
{
	*database = (struct database){ .format = format,
				       .journal = journal,
				       .path = g_build_filename(directory, format->name, NULL) };
}

static void disconnect(struct database *database)
{
	sqlite3_close_v2(g_steal_pointer(&database->db));
}

void database_destroy(struct database *database)
{
	disconnect(database);
	g_free(database->path);
}

int database_run(sqlite3_stmt *statement)
{
	sqlite3_step(statement);
	return sqlite3_reset(statement);
}

static int ask(sqlite3 *db, const char *query, int *answer)
{
	sqlite3_stmt *statement;
	int status = sqlite3_prepare_v2(db, query, -1, &statement, NULL);

	if (status == SQLITE_OK && sqlite3_step(statement) == SQLITE_ROW)
		*answer = sqlite3_column_int(statement, 0);
	return sqlite3_finalize(statement) ?: status;
}

/* SQLITE_ERROR: our own statements do not fit its tables. */
static int check_and_load(struct database *database, void *into)
{
	const struct database_format *format = database->format;
	int id = 0, version = 0;
	int status = ask(database->db, "PRAGMA application_id", &id) ?:
			     ask(database->db, "PRAGMA user_version", &version);

	if (!status && (id != format->application_id || version < 1))
		return SQLITE_NOTADB;
	if (!status && version > format->version) {
		g_snprintf(database->cause, sizeof(database->cause),
			   "it has format version %d, from a newer maism; this one reads up to %d",
			   version, format->version);
		return NEWER;
	}
	status = status ?: format->load(database->db, into);
	return status == SQLITE_ERROR ? SQLITE_CORRUPT : status;
}

static int connect_and_load(struct database *database, void *into)
{
	const char *damage = damage_at_a_glance(database->path);

	g_strlcpy(database->cause, damage ?: "", sizeof(database->cause));
	if (damage)
		return SQLITE_CORRUPT;
	if (lstat(database->path, &(struct stat){ 0 }) && errno == ENOENT)
		return NO_FILE;
	int status = sqlite3_open_v2(database->path, &database->db, SQLITE_OPEN_READWRITE, NULL);

	if (status)
		return status;
	sqlite3_busy_timeout(database->db, BUSY_WAIT_MS);
	return check_and_load(database, into);
}

/* It appears whole or not at all, so that no crash leaves a file that looks damaged. */
static int create(struct database *database)
{
	const struct database_format *format = database->format;
	g_autofree char *script =
		g_strdup_printf("%s; PRAGMA application_id = %d; PRAGMA user_version = 1",
				format->schema, format->application_id);
	g_autoptr(GError) error = NULL;
	sqlite3_int64 size;
	sqlite3 *db;
	int status = sqlite3_open(":memory:", &db) ?: sqlite3_exec(db, script, NULL, NULL, NULL);
	void *image = status ? NULL : sqlite3_serialize(db, "main", &size, 0);

	if (!image) {
		status = status ?: SQLITE_NOMEM;
	} else if (!g_file_set_contents_full(database->path, image, size,
					     G_FILE_SET_CONTENTS_CONSISTENT |
						     G_FILE_SET_CONTENTS_DURABLE,
					     format->mode, &error)) {
		g_strlcpy(database->cause, error->message, sizeof(database->cause));
		status = SQLITE_IOERR;
	}
	sqlite3_free(image);
	sqlite3_close(db);
	return status;
}

/* In one transaction, so that a crash leaves the old version whole. */
static int migrate(struct database *database)
{
	const struct database_format *format = database->format;
	int version = format->version;
	int status = ask(database->db, "PRAGMA user_version", &version);

	if (status || version == format->version)
		return status;
	g_autoptr(GString) script = g_string_new("BEGIN IMMEDIATE; ");

	for (; version < format->version; version++)
		g_string_append_printf(script, "%s; ", format->migrations[version - 1]);
	g_string_append_printf(script, "PRAGMA user_version = %d; COMMIT", version);
	return sqlite3_exec(database->db, script->str, NULL, NULL, NULL);
}

static int connect_to_write(struct database *database)
{
	int status = connect_and_load(database, NULL);

	if (status == NO_FILE)
		status = create(database) ?: connect_and_load(database, NULL);
	status = status ?: sqlite3_exec(database->db, database->format->settings, NULL, NULL, NULL);
	return status ?: migrate(database);
}

/* Closes it without copying the log into a file that is in doubt. */
static void abandon(struct database *database)
{
	if (database->db)
		sqlite3_db_config(database->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
	disconnect(database);
}

/* Returns the remedy, or NULL if the file was damaged and has been set aside. */
static const char *handle_failure(struct database *database, int status, const char *loss)
{
	int system_error = status == SQLITE_IOERR || status == SQLITE_CANTOPEN ?
				   sqlite3_system_errno(database->db) :
				   0;

	if (!database->cause[0])
		g_strlcpy(database->cause,
			  status == SQLITE_BUSY ? "it is locked by another program" :
			  system_error		? g_strerror(system_error) :
						  sqlite3_errstr(status),
			  sizeof(database->cause));
	if (status == SQLITE_CORRUPT || status == SQLITE_NOTADB) {
		abandon(database);
		return damage_set_aside(database, loss) ?
			       "It is damaged, and cannot be set aside; move it away" :
			       NULL;
	}
	disconnect(database); /* which rolls back */
	return status == NEWER	     ? "Run the newer maism, or move the file away" :
	       status == SQLITE_BUSY ? "Close that program" :
				       "Check its owner and its disk";
}

static void report_failure(struct database *database, const char *remedy)
{
	journal_open_problem(database->journal, SEVERITY_WARNING, "store_failing", database->path,
			     "cannot write %s: %s. %s. The fabric is still managed, and writing is "
			     "tried again",
			     database->path, database->cause, remedy);
}

static void look_at_file(const struct database *database, struct stat *facts)
{
	if (stat(database->path, facts))
		*facts = (struct stat){ 0 };
}

int database_load(struct database *database, void *into, struct error *err)
{
	const struct database_format *format = database->format;
	int status = connect_and_load(database, into);
	const char *remedy =
		status && status != NO_FILE ? handle_failure(database, status, format->loss) : NULL;

	disconnect(database);
	if (remedy && !format->dispensable)
		return error_set(err, -EIO, "cannot read %s: %s. %s", database->path,
				 database->cause, remedy);
	if (remedy)
		report_failure(database, remedy);
	damage_recall(database);
	look_at_file(database, &database->seen);
	return 0;
}

bool database_write(struct database *database, int (*work)(sqlite3 *db, void *argument),
		    void *argument)
{
	int status = database->db ? SQLITE_OK : connect_to_write(database);

	status = status ?: sqlite3_exec(database->db, "BEGIN IMMEDIATE", NULL, NULL, NULL);
	status = status ?: work(database->db, argument);
	status = status ?: sqlite3_exec(database->db, "COMMIT", NULL, NULL, NULL);

	const char *remedy =
		status ? handle_failure(database, status, database->format->later_loss) : NULL;

	if (remedy)
		report_failure(database, remedy);
	if (!status && (uint64_t)g_get_monotonic_time() >= database->failing_until &&
	    journal_close_problem(database->journal, "store_failing", database->path))
		journal_event(database->journal, SEVERITY_INFO, "store_recovered",
			      "%s is being written again", database->path);
	look_at_file(database, &database->seen);
	return !status;
}

void database_read(const char *path, int (*work)(sqlite3 *db, void *argument), void *argument,
		   int (*must_end)(void *context), void *context)
{
	sqlite3 *db;

	if (!sqlite3_open_v2(path, &db, SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX, NULL) &&
	    !sqlite3_busy_timeout(db, BUSY_WAIT_MS) &&
	    !sqlite3_exec(db, "BEGIN", NULL, NULL, NULL)) {
		sqlite3_progress_handler(db, STEPS_BETWEEN_CHECKS, must_end, context);
		work(db, argument);
	}
	sqlite3_close_v2(db);
}

bool database_was_touched(struct database *database)
{
	struct stat before = database->seen, *now = &database->seen;

	look_at_file(database, now);
	if (now->st_ino == before.st_ino && now->st_size == before.st_size &&
	    now->st_mtim.tv_sec == before.st_mtim.tv_sec &&
	    now->st_mtim.tv_nsec == before.st_mtim.tv_nsec)
		return false;
	abandon(database);
	return true;
}

bool database_log_exceeds(const struct database *database, uint64_t limit)
{
	g_autofree char *log = g_strconcat(database->path, "-wal", NULL);
	struct stat facts;

	return database->db && stat(log, &facts) == 0 && (uint64_t)facts.st_size > limit;
}

bool database_trim_log(struct database *database, uint64_t limit)
{
	bool held = false;

	if (database_log_exceeds(database, limit)) {
		sqlite3_busy_timeout(database->db, 0);
		held = sqlite3_wal_checkpoint_v2(database->db, NULL, SQLITE_CHECKPOINT_TRUNCATE,
						 NULL, NULL) == SQLITE_BUSY;
		sqlite3_busy_timeout(database->db, BUSY_WAIT_MS);
		look_at_file(database, &database->seen);
	}
	if (held)
		journal_open_problem(
			database->journal, SEVERITY_WARNING, "store_log_held", database->path,
			"another program has a read open on %s, so its write-ahead log "
			"cannot be emptied and %s. Close that program",
			database->path,
			database->format->dispensable ? "new history has to wait" :
							"keeps growing");
	else
		journal_close_problem(database->journal, "store_log_held", database->path);
	return !held;
}
