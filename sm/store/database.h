/* database: one SQLite file, with its identity, its format version and what to do when it fails. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "ib/base/error.h"

struct journal;

struct database_format {
	const char *name;
	int application_id, version;
	unsigned mode;
	bool dispensable; /* the daemon starts even if it cannot be read */
	const char *settings; /* for each connection that writes */
	const char *schema; /* of version 1 */
	const char *const *migrations; /* the first makes version 2 of that, and so on */
	/* What its damage costs at start and later on, as sentences. */
	const char *loss, *later_loss;
	/* Reads it, or with a NULL `into` only checks it. SQLITE_CORRUPT if it is unsound. */
	int (*load)(sqlite3 *db, void *into);
};

struct database {
	const struct database_format *format;
	struct journal *journal;
	char *path;
	sqlite3 *db; /* NULL after a failure */
	char cause[256]; /* of the last failure */
	struct stat seen; /* the file as we left it */
	uint64_t
		failing_until; /* on the monotonic clock; till then no write counts as a recovery */
	bool awaits_ack; /* of its damage */
};

void database_init(struct database *database, const struct database_format *format,
		   const char *directory, struct journal *journal);
void database_destroy(struct database *database);

/* Fails only for a file that is needed, and that this daemon must not or cannot use. */
int database_load(struct database *database, void *into, struct error *err);
/*
 * Runs `work` in one transaction, opening or creating the file if need be. A failure is a problem
 * in the journal until a later write succeeds.
 */
bool database_write(struct database *database, int (*work)(sqlite3 *db, void *argument),
		    void *argument);

/*
 * Runs `work` on one state of the file, through a connection of its own, if that can be had. Its
 * statements are interrupted once `must_end` says so.
 */
void database_read(const char *path, int (*work)(sqlite3 *db, void *argument), void *argument,
		   int (*must_end)(void *context), void *context);

/* True if another hand has changed or removed the file. The next write then checks it first. */
bool database_was_touched(struct database *database);
bool database_log_exceeds(const struct database *database, uint64_t limit);
/*
 * Empties a write-ahead log of over `limit` bytes. False, with an open problem, while another
 * program's read prevents that.
 */
bool database_trim_log(struct database *database, uint64_t limit);

/* Runs a statement that has its values bound, and readies it for the next. */
int database_run(sqlite3_stmt *statement);
