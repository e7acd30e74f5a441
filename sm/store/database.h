/* database: one SQLite file, with its identity, its format version and what to do when it fails. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>

#include "ib/base/error.h"

struct journal;

/* Beside SQLite's own results. */
enum { DATABASE_NEWER = -1 };

struct database_format {
	const char *name;
	int application_id, version;
	unsigned mode;
	bool dispensable; /* the daemon starts even if it cannot be read */
	const char *settings; /* for each connection that writes */
	const char *schema;
	const char *loss; /* what its damage costs, as a sentence */
	/* Reads it at start, or returns SQLITE_CORRUPT having kept nothing. */
	int (*load)(sqlite3 *db, void *into);
};

struct database {
	const struct database_format *format;
	struct journal *journal;
	char *path;
	sqlite3 *db; /* NULL after a failure */
	char cause[256]; /* of the last failure */
};

void database_init(struct database *database, const struct database_format *format,
		   const char *directory, struct journal *journal);
void database_destroy(struct database *database);

/* Writes nothing. Fails only for a file that is sound, but that this daemon must not or cannot use.
 */
int database_load(struct database *database, void *into, struct error *err);
/*
 * Runs `work` in one transaction, opening or creating the file if need be. A failure is a problem
 * in the journal until a later write succeeds.
 */
bool database_write(struct database *database, int (*work)(sqlite3 *db, void *argument),
		    void *argument);

/* Runs a statement that has its values bound, and readies it for the next. */
int database_run(sqlite3_stmt *statement);
