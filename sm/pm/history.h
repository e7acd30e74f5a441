/*
 * history: each port's traffic and errors in history.db, by the minute, the hour and the day.
 *
 * Every rise is added to all three, so thinning is only deleting: first what is too old, and then,
 * while the file is above its cap, the oldest period of whichever kind holds the most. These
 * functions return SQLite's codes, and belong in a job on the store's thread.
 */
#pragma once

#include <sqlite3.h>

#include "sm/pm/readings.h"

struct history_span {
	const char *name;
	unsigned seconds, kept; /* the length of a period, and how many are kept */
};

/* "minute", "hour" or "day"; NULL for any other name. */
const struct history_span *history_span(const char *name);

/* Adds what rose between two polls to the periods in which the first began. */
int history_add(sqlite3 *db, const struct readings *before, const struct readings *after);
/* `now` is in seconds since 1970, and `size` is the cap in bytes for the whole file. */
int history_thin(sqlite3 *db, int64_t now, uint64_t size);

/*
 * Appends the latest `count` periods, oldest first, each as {"start", "seconds", "xmit_bytes",
 * "rcv_bytes", "xmit_wait", "errors": {name: count}}. `seconds` is how much of it was measured.
 */
int history_read(sqlite3 *db, uint64_t node_guid, unsigned port, const struct history_span *span,
		 unsigned count, json_t *periods);
