/* sql: statements whose first failure sticks. All later calls then do nothing. */
#pragma once

#include <glib.h>
#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)

struct sql {
	sqlite3 *db;
	int status;
};

struct sql_values {
	const int64_t *at;
	unsigned count;
};

/* Integers for a statement's first parameters. */
#define VALUES(...)                                                                                \
	((struct sql_values){ (const int64_t[]){ __VA_ARGS__ },                                    \
			      sizeof((int64_t[]){ __VA_ARGS__ }) / sizeof(int64_t) })
#define NO_VALUES ((struct sql_values){ 0 })

/* NULL after a failure, which the two calls below accept. */
sqlite3_stmt *sql_prepare(struct sql *sql, const char *text, struct sql_values values);
void sql_bind(sqlite3_stmt *statement, struct sql_values values);
/* True for each row. After the last, the statement is ready to be bound again. */
bool sql_step(struct sql *sql, sqlite3_stmt *statement);

/* Runs one statement, and gives its first number, or 0. */
int64_t sql_run(struct sql *sql, const char *text, struct sql_values values);
void sql_script(struct sql *sql, const char *text);
/* What was read makes no sense. */
void sql_reject(struct sql *sql);
