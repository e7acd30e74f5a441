/*
 * charts: the fabric's cables and routes through time, in history.db.
 *
 * They form chains. The first of each is whole, and the others say what changed. A new chain
 * begins when the changes outweigh that, so that reading stays quick and old chains can go.
 */
#pragma once

#include "sm/pm/history/chart.h"
#include "sm/pm/history/sql.h"

/* The latest chart that was stored. All zeros at first; release it with chart_keep(). */
struct charted {
	struct chart chart;
	int64_t id, time;
};

/* Stores what differs. All of it, if the file lacks `last`, as after a write that failed. */
void charts_add(struct sql *sql, struct charted *last, struct chart chart, uint64_t time);

struct chart_reader {
	struct sql *sql;
	const struct fabric *nodes;
	struct replay replay; /* its fabric is NULL if no chart is stored */
	uint64_t now, time; /* the present, and that of the chart that it shows */
	bool is_in_doubt; /* the clock was set back over the time that was asked for */
	/* The one that comes next. */
	uint64_t next_time; /* NEVER after the last */
	bool next_is_whole;
	sqlite3_stmt *rows;
	GByteArray *bytes;
	lid_t top;
};

/* Shows the chart of `since`, or else the earliest, on the nodes of `fabric`. */
void charts_open(struct chart_reader *reader, struct sql *sql, const struct fabric *fabric,
		 uint64_t since, uint64_t until);
void charts_close(struct chart_reader *reader);
/* Moves on to the next. `foresee`, if given, sees each of its changes before any is made. */
void charts_advance(struct chart_reader *reader,
		    void (*foresee)(void *context, const struct chart_change *change),
		    void *context);
