#include "sm/pm/history/sql.h"

sqlite3_stmt *sql_prepare(struct sql *sql, const char *text, struct sql_values values)
{
	sqlite3_stmt *statement = NULL;

	sql->status = sql->status ?: sqlite3_prepare_v2(sql->db, text, -1, &statement, NULL);
	sql_bind(statement, values);
	return statement;
}

void sql_bind(sqlite3_stmt *statement, struct sql_values values)
{
	for (unsigned i = 0; statement && i < values.count; i++)
		sqlite3_bind_int64(statement, (int)i + 1, values.at[i]);
}

bool sql_step(struct sql *sql, sqlite3_stmt *statement)
{
	if (!sql->status && sqlite3_step(statement) == SQLITE_ROW)
		return true;
	int status = sqlite3_reset(statement);

	sql->status = sql->status ?: status;
	return false;
}

int64_t sql_run(struct sql *sql, const char *text, struct sql_values values)
{
	g_autoptr(sqlite3_stmt) statement = sql_prepare(sql, text, values);

	return sql_step(sql, statement) ? sqlite3_column_int64(statement, 0) : 0;
}

void sql_script(struct sql *sql, const char *text)
{
	sql->status = sql->status ?: sqlite3_exec(sql->db, text, NULL, NULL, NULL);
}

void sql_reject(struct sql *sql)
{
	sql->status = sql->status ?: SQLITE_CORRUPT;
}
