#include "sm/store/database.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <unistd.h>

#include "sm/core/journal.h"

enum { BUSY_WAIT_MS = 500 };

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

/* `version` is 0 for a file that holds nothing yet. */
static int connect_and_identify(struct database *database, int *version)
{
	const struct database_format *format = database->format;
	int id = 0, tables = 0;
	int status = sqlite3_open_v2(database->path, &database->db, SQLITE_OPEN_READWRITE, NULL);

	if (status)
		return status;
	sqlite3_busy_timeout(database->db, BUSY_WAIT_MS);
	status = ask(database->db, "PRAGMA application_id", &id) ?:
			 ask(database->db, "PRAGMA user_version", version);
	if (!status && id == format->application_id && *version > format->version)
		return DATABASE_NEWER;
	status = status ?: ask(database->db, "SELECT count(*) FROM sqlite_schema", &tables);
	if (status || (!id && !*version && !tables))
		return status;
	return id == format->application_id && *version > 0 ? SQLITE_OK : SQLITE_NOTADB;
}

/* SQLITE_ERROR: our own statements do not fit its tables. */
static bool is_damage(int status)
{
	return status == SQLITE_CORRUPT || status == SQLITE_NOTADB || status == SQLITE_ERROR;
}

static void note_failure(struct database *database, int status)
{
	int system_error = status == SQLITE_IOERR || status == SQLITE_CANTOPEN ?
				   sqlite3_system_errno(database->db) :
				   0;

	g_strlcpy(database->cause,
		  status == DATABASE_NEWER ? "a newer version of maism wrote it" :
		  system_error		   ? g_strerror(system_error) :
					     sqlite3_errstr(status),
		  sizeof(database->cause));
	disconnect(database);
}

static int set_aside(struct database *database, struct error *err)
{
	static const char *const suffixes[] = { "", "-journal", "-wal", "-shm" };
	g_autofree char *aside = NULL;

	for (unsigned n = 1; !aside || access(aside, F_OK) == 0; n++) {
		g_free(aside);
		aside = g_strdup_printf("%s.damaged-%u", database->path, n);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
		g_autofree char *from = g_strconcat(database->path, suffixes[i], NULL);
		g_autofree char *to = g_strconcat(aside, suffixes[i], NULL);

		if (rename(from, to) && errno != ENOENT)
			return error_set(err, -errno,
					 "%s is damaged, and cannot be set aside: %s. Move it away",
					 from, g_strerror(errno));
	}
	journal_event(database->journal, SEVERITY_WARNING, "store_damaged",
		      "%s is damaged (%s), and was set aside as %s. %s", database->path,
		      database->cause, aside, database->format->loss);
	return 0;
}

int database_load(struct database *database, void *into, struct error *err)
{
	int version = 0;

	if (access(database->path, F_OK) && errno == ENOENT)
		return 0;
	int status = connect_and_identify(database, &version);

	if (!status && version)
		status = database->format->load(database->db, into);
	note_failure(database, status);
	if (is_damage(status))
		return set_aside(database, err);
	if (status == DATABASE_NEWER)
		return error_set(
			err, -ENOTSUP,
			"%s has format version %d, from a newer maism; this one reads up to "
			"%d. Run the newer maism, or move the file away",
			database->path, version, database->format->version);
	if (status == SQLITE_BUSY)
		return error_set(err, -EBUSY, "%s is locked by another program; close that first",
				 database->path);
	if (status && status != SQLITE_FULL && !database->format->dispensable)
		return error_set(err, -EIO, "cannot read %s: %s. Check its owner and its disk",
				 database->path, database->cause);
	return 0;
}

static int connect_to_write(struct database *database)
{
	const struct database_format *format = database->format;
	/* Made here, since SQLite would let everybody read it. */
	int fd = open(database->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, format->mode);
	int version = 0;

	if (fd >= 0)
		close(fd);
	int status = connect_and_identify(database, &version) ?:
			     sqlite3_exec(database->db, format->settings, NULL, NULL, NULL);

	if (status || version)
		return status;
	g_autofree char *creation = g_strdup_printf(
		"BEGIN; PRAGMA application_id = %d; PRAGMA user_version = %d; %s; COMMIT",
		format->application_id, format->version, format->schema);

	return sqlite3_exec(database->db, creation, NULL, NULL, NULL);
}

bool database_write(struct database *database, int (*work)(sqlite3 *db, void *argument),
		    void *argument)
{
	int status = database->db ? SQLITE_OK : connect_to_write(database);

	status = status ?: sqlite3_exec(database->db, "BEGIN IMMEDIATE", NULL, NULL, NULL);
	status = status ?: work(database->db, argument);
	status = status ?: sqlite3_exec(database->db, "COMMIT", NULL, NULL, NULL);
	if (status == SQLITE_OK) {
		if (journal_close_problem(database->journal, "store_failing", database->path))
			journal_event(database->journal, SEVERITY_INFO, "store_recovered",
				      "%s is being written again", database->path);
		return true;
	}
	note_failure(database, status); /* closing rolls back */
	if (status == SQLITE_CORRUPT || status == SQLITE_NOTADB)
		set_aside(database, NULL);
	journal_open_problem(database->journal, SEVERITY_WARNING, "store_failing", database->path,
			     "cannot write %s: %s. The fabric is still managed, and writing is "
			     "tried again; check the disk",
			     database->path, database->cause);
	return false;
}
