#include "sm/pm/history/pieces.h"

enum { ROW_OVERHEAD = 24, COLUMN_SHIFT = 16, PIECE_SHIFT = 24 };

_Static_assert(COUNTER_UNCORRECTABLE_ERRORS == 30, "counters' numbers are stored: add at the end");
_Static_assert(COLUMN_COUNT <= 1 << (PIECE_SHIFT - COLUMN_SHIFT), "a column is a byte of a key");

static int64_t key_of(int64_t piece, unsigned column, unsigned chunk)
{
	return (int64_t)((uint64_t)piece << PIECE_SHIFT | column << COLUMN_SHIFT | chunk);
}

void sheet_add(struct sheet *sheet, enum column column, unsigned slot, uint64_t value)
{
	if (!value)
		return;
	if (!sheet->columns[column])
		sheet->columns[column] =
			g_new0(uint64_t, (size_t)chunks_for(sheet->slot_count) * CHUNK_SLOTS);
	sheet->columns[column][slot] += value;
}

void sheet_clear(struct sheet *sheet)
{
	for (enum column column = 0; column < COLUMN_COUNT; column++)
		g_clear_pointer(&sheet->columns[column], g_free);
}

struct grade {
	unsigned width; /* of traffic; errors are exact */
	bool lean;
};

/* 0 leaves the column out. */
static unsigned width_of(const struct sheet *sheet, struct grade grade, unsigned column)
{
	if (!sheet->columns[column])
		return 0;
	if (column < COUNTER_COUNT && counter_is_error(column) &&
	    !(sheet->routine_errors >> column & 1))
		return CHUNK_EXACT;
	if (grade.lean && column != COUNTER_XMIT_DATA && column != COUNTER_XMIT_WAIT)
		return 0;
	return column >= COLUMN_QUIET_START && column < COLUMN_LANES ? CHUNK_EXACT : grade.width;
}

/* Returns the bytes that it takes. Without `insert` it only counts them. */
static uint64_t pack(struct sql *sql, sqlite3_stmt *insert, int64_t id, const struct sheet *sheet,
		     struct grade grade)
{
	uint8_t data[CHUNK_SIZE_MAX];
	uint64_t bytes = ROW_OVERHEAD;

	for (enum column column = 0; column < COLUMN_COUNT; column++) {
		unsigned width = width_of(sheet, grade, column);

		for (size_t i = 0; width && i < chunks_for(sheet->slot_count); i++) {
			const uint64_t *values = sheet->columns[column] + i * CHUNK_SLOTS;
			struct chunk chunk = chunk_plan(values, width);

			bytes += chunk.top ? ROW_OVERHEAD + chunk.size : 0;
			if (!chunk.top || !insert)
				continue;
			chunk_write(&chunk, values, data);
			sql_bind(insert, VALUES(key_of(id, column, i), chunk.width, chunk.sparse,
						chunk.top));
			sqlite3_bind_blob(insert, 5, data, (int)chunk.size, SQLITE_STATIC);
			sql_step(sql, insert);
		}
	}
	return bytes;
}

static struct grade grade_for(const struct sheet *sheet, uint64_t room)
{
	static const struct grade grades[] = { { .width = CHUNK_EXACT },
					       { .width = 2 },
					       { .width = 1 } };
	size_t worst = G_N_ELEMENTS(grades) - 1, best = 0;

	if (pack(NULL, NULL, 0, sheet, grades[worst]) > room)
		return (struct grade){ 1, true };
	while (best < worst && pack(NULL, NULL, 0, sheet, grades[best]) > room)
		best++;
	return grades[best];
}

void piece_write(struct sql *sql, struct piece *piece, const struct sheet *sheet, uint64_t room)
{
	g_autoptr(sqlite3_stmt) insert =
		sql_prepare(sql, "INSERT INTO port_chunks VALUES (?, ?, ?, ?, ?)", NO_VALUES);
	struct grade grade = grade_for(sheet, room);

	piece->lean = grade.lean |= piece->lean;
	piece->id = sql_run(sql, "SELECT max(id) FROM pieces", NO_VALUES) + 1;
	if (!piece->first)
		piece->first = piece->last = piece->id;
	uint64_t bytes = pack(sql, insert, piece->id, sheet, grade);

	sql_run(sql, "INSERT INTO pieces VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
		VALUES(piece->id, piece->span, piece->began, piece->ended, piece->measured,
		       piece->first, piece->last, piece->lean, piece->summed, bytes));
}

void piece_delete(struct sql *sql, int64_t id)
{
	sql_run(sql, "DELETE FROM port_chunks WHERE key >= ? AND key < ?",
		VALUES(key_of(id, 0, 0), key_of(id + 1, 0, 0)));
	sql_run(sql, "DELETE FROM pieces WHERE id = ?", VALUES(id));
}

GArray *pieces_load(struct sql *sql)
{
	g_autoptr(sqlite3_stmt) rows =
		sql_prepare(sql,
			    "SELECT id, span, began, ended, measured, first, last, lean, summed"
			    " FROM pieces WHERE span IN (60, 3600, 86400) ORDER BY id",
			    NO_VALUES);
	GArray *pieces = g_array_new(false, false, sizeof(struct piece));

	while (sql_step(sql, rows)) {
		struct piece piece = { sqlite3_column_int64(rows, 0), sqlite3_column_int(rows, 1),
				       sqlite3_column_int64(rows, 2), sqlite3_column_int64(rows, 3),
				       sqlite3_column_int64(rows, 4), sqlite3_column_int64(rows, 5),
				       sqlite3_column_int64(rows, 6), sqlite3_column_int(rows, 7),
				       sqlite3_column_int(rows, 8) };

		g_array_append_val(pieces, piece);
	}
	return pieces;
}

struct piece_reader {
	struct sql *sql;
	sqlite3_stmt *rows;
	unsigned first_chunk, end_chunk; /* of those that have a wanted slot */
	struct picks {
		uint32_t targets[CHUNK_SLOTS];
		uint16_t wanted[CHUNK_SLOTS], count;
	} chunks[];
};

struct piece_reader *piece_reader_new(struct sql *sql, const uint32_t *targets, unsigned slot_count)
{
	unsigned count = chunks_for(slot_count);
	struct piece_reader *reader = g_malloc0(sizeof(*reader) + count * sizeof(struct picks));

	reader->sql = sql;
	reader->rows = sql_prepare(
		sql,
		"SELECT key, width, sparse, top, data FROM port_chunks WHERE key >= ? AND key < ?",
		NO_VALUES);
	for (unsigned slot = 0; slot < count * CHUNK_SLOTS; slot++) {
		struct picks *picks = &reader->chunks[slot / CHUNK_SLOTS];

		picks->targets[slot % CHUNK_SLOTS] = slot < slot_count ? targets[slot] : NO_PORT;
		if (picks->targets[slot % CHUNK_SLOTS] == NO_PORT)
			continue;
		picks->wanted[picks->count++] = slot % CHUNK_SLOTS;
		if (!reader->end_chunk)
			reader->first_chunk = slot / CHUNK_SLOTS;
		reader->end_chunk = slot / CHUNK_SLOTS + 1;
	}
	return reader;
}

void piece_reader_free(struct piece_reader *reader)
{
	sqlite3_finalize(reader->rows);
	g_free(reader);
}

void piece_read_chunks(struct piece_reader *reader, const struct piece *piece, enum column column,
		       void (*take)(void *context, unsigned number, const struct chunk *chunk),
		       void *context)
{
	int64_t base = key_of(piece->id, column, 0);
	sqlite3_stmt *rows = reader->rows;

	sql_bind(rows, VALUES(base + reader->first_chunk, base + reader->end_chunk));
	while (sql_step(reader->sql, rows)) {
		unsigned number = sqlite3_column_int64(rows, 0) - base;

		/* A damaged file may give keys that were not asked for. */
		if (number >= reader->end_chunk || !reader->chunks[number].count)
			continue;
		struct chunk chunk = { .width = sqlite3_column_int(rows, 1),
				       .sparse = sqlite3_column_int(rows, 2),
				       .top = sqlite3_column_int64(rows, 3),
				       .data = sqlite3_column_blob(rows, 4) };

		chunk.size = sqlite3_column_bytes(rows, 4);
		if (chunk_open(&chunk))
			take(context, number, &chunk);
		else
			sql_reject(reader->sql);
	}
}

struct picking {
	const struct piece_reader *reader;
	bool far; /* each slot gets the value of its cable's other end */
	take_rises *take;
	void *context;
};

static void pick(void *context, unsigned number, const struct chunk *chunk)
{
	const struct picking *picking = context;
	const struct picks *picks = &picking->reader->chunks[number];
	struct rise rises[CHUNK_SLOTS];
	unsigned count = 0, far = picking->far;

	for (unsigned i = 0; i < (chunk->sparse ? chunk->count : picks->count); i++) {
		unsigned slot = chunk->sparse ? chunk_offset(chunk, i) ^ far : picks->wanted[i];
		unsigned entry = chunk->sparse ? i : slot ^ far;

		if (slot >= CHUNK_SLOTS || entry >= chunk->count || picks->targets[slot] == NO_PORT)
			continue;
		rises[count] = (struct rise){ picks->targets[slot], chunk_value(chunk, entry) };
		count += rises[count].value != 0;
	}
	picking->take(picking->context, rises, count);
}

void piece_read(struct piece_reader *reader, const struct piece *piece, enum column column,
		take_rises *take, void *context)
{
	bool far = piece->lean && column == (unsigned)COUNTER_RCV_DATA;

	piece_read_chunks(reader, piece, far ? (enum column)COUNTER_XMIT_DATA : column, pick,
			  &(struct picking){ reader, far, take, context });
}

void add_rises(void *context, const struct rise *rises, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		((uint64_t *)context)[rises[i].target] += rises[i].value;
}
