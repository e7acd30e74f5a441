/*
 * history: each port's traffic and errors in history.db, by the minute, the hour and the day.
 *
 * Every rise is added to all three, so thinning is only deleting: first the periods beyond the
 * number kept, and then, while the file is above its cap, the oldest period of whichever kind holds
 * the most. Age is the order of writing and never the date, since a clock may jump. These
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

/*
 * Notes the nodes' names, and adds what rose between two polls to the periods in which the first
 * began. `before` may be NULL.
 */
int history_add(sqlite3 *db, const struct readings *before, const struct readings *after);
/* `size` is the cap in bytes for the whole file. */
int history_thin(sqlite3 *db, uint64_t size);

/*
 * Fills an empty fabric with the nodes that have history, without cables. Where just one port of a
 * node has any, that port is PORT_DOWN.
 */
int history_nodes(sqlite3 *db, struct fabric *fabric);

/*
 * Appends the latest `count` periods, oldest first, each as {"start", "seconds", "xmit_bytes",
 * "rcv_bytes", "xmit_wait", "errors": {name: count}}. `seconds` is how much of it was measured.
 */
int history_read(sqlite3 *db, uint64_t node_guid, unsigned port, const struct history_span *span,
		 unsigned count, json_t *periods);
