/* tables: the PM's part of history.db. */
#pragma once

#include "sm/pm/history/sql.h"

/* Makes the tables if they are missing, and moves into them all that version 1 had. */
void tables_prepare(struct sql *sql);
/* For tables.c: runs the script that makes the new tables, and moves those of version 1 in. */
void tables_upgrade(struct sql *sql, const char *script);
