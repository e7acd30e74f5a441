/*
 * history: each port's counters in history.db, by the minute, the hour and the day.
 *
 * Only minutes are recorded, and nothing is changed in place: when an hour or a day is over, its
 * parts are summed into one more piece. A piece is exact if a day of its like fits half of the cap.
 * Age is the order of writing and never the date, since a clock may jump. These functions belong in
 * a job on the store's thread, after tables_prepare().
 */
#pragma once

#include "sm/pm/history/pieces.h"

struct history_span {
	const char *name;
	enum span seconds;
	unsigned kept;
	unsigned share; /* per cent of the cap, when all kinds want more */
};

/* "minute", "hour" or "day"; NULL for any other name. */
const struct history_span *history_span(const char *name);

/*
 * Adds what rose between two polls, in place of an earlier piece that began with the same poll.
 * `size` is the cap in bytes for the whole file.
 */
void history_add(struct sql *sql, const struct readings *before, const struct readings *after,
		 uint64_t size);
/* Deletes the pieces beyond the numbers kept, and then the oldest while the file is too large. */
void history_thin(struct sql *sql, uint64_t size);
