/*
 * pieces: what every port counted in one stretch of time, as it is stored.
 *
 * A piece has a column for each counter, and a column has a value for each slot. A slot is one end
 * of a cable: 2n and 2n + 1 are those of row n of `cables`. docs/internals/history.md has the
 * tables.
 */
#pragma once

#include "sm/core/readings.h"
#include "sm/pm/history/chunk.h"
#include "sm/pm/history/sql.h"

enum span { SPAN_MINUTE = 60, SPAN_HOUR = 3600, SPAN_DAY = 86400 };

/* These numbers are stored. The first columns are the counters, with data in bytes. */
enum column {
	/* Only minutes have these four. Seconds without errors at the start and at the end: */
	COLUMN_QUIET_START = 32,
	COLUMN_QUIET_END,
	COLUMN_QUALITY_LOSS, /* how far below the best the last poll found the link */
	COLUMN_MISSES,
	COLUMN_LANES = 64, /* then each lane's counters */
	COLUMN_COUNT = COLUMN_LANES + LANE_ROOM * LANE_COUNTER_COUNT,
};

/* Those that even a lean piece can tell. */
static inline bool counter_is_always_kept(enum counter counter)
{
	return counter <= COUNTER_RCV_DATA || counter == COUNTER_XMIT_WAIT ||
	       counter_is_error(counter);
}

enum { SLOTS_MAX = 1 << 23 };

struct piece {
	int64_t id;
	unsigned span;
	uint64_t began, ended; /* since 1970 */
	uint64_t measured; /* how long the counters were watched */
	int64_t first, last; /* the minutes that it sums, numbered in the order of writing */
	/* It has only what was sent, waits and errors. What one end received, the other sent. */
	bool lean;
	bool summed; /* it is in a piece of the next longer span */
};

/* A piece in memory. Its columns start as NULL. */
struct sheet {
	unsigned slot_count;
	uint32_t routine_errors; /* a mask of counters that are kept as traffic is */
	uint64_t *columns[COLUMN_COUNT];
};

void sheet_add(struct sheet *sheet, enum column column, unsigned slot, uint64_t value);
void sheet_clear(struct sheet *sheet);

/*
 * Stores it as exactly as `room` bytes allow, or else lean. It is given the next ID, which is also
 * a minute's number unless it has one.
 */
void piece_write(struct sql *sql, struct piece *piece, const struct sheet *sheet, uint64_t room);
void piece_delete(struct sql *sql, int64_t id);
/* Of struct piece, in the order of writing. */
GArray *pieces_load(struct sql *sql);

struct rise {
	uint32_t target;
	uint64_t value; /* never 0 */
};

typedef void take_rises(void *context, const struct rise *rises, unsigned count);

struct piece_reader;

/* `targets` says what each slot is to the caller, or NO_PORT if it is not wanted. It is copied. */
struct piece_reader *piece_reader_new(struct sql *sql, const uint32_t *targets,
				      unsigned slot_count);
void piece_reader_free(struct piece_reader *reader);
void piece_read(struct piece_reader *reader, const struct piece *piece, enum column column,
		take_rises *take, void *context);
/* The chunks themselves, of those that have a wanted slot, each with its number. */
void piece_read_chunks(struct piece_reader *reader, const struct piece *piece, enum column column,
		       void (*take)(void *context, unsigned number, const struct chunk *chunk),
		       void *context);
/* Adds each rise to an array of uint64_t, by target. */
take_rises add_rises;
