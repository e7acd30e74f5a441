#include "sm/pm/history/history.h"

#include "ib/base/time.h"
#include "ib/pma_opa.h"
#include "sm/pm/dialect.h"
#include "sm/pm/history/slots.h"

/* No link moves this much in a period, and a day's sum of them still fits 63 bits. */
#define RISE_MAX (UINT64_C(1) << 48)

#define CLOCK_JUMP_MIN SECONDS(300)

enum { CHARTS_SHARE = 6, CHAINS_KEPT = 730 };

static const struct history_span spans[] = {
	{ "minute", SPAN_MINUTE, 24 * 60, 85 },
	{ "hour", SPAN_HOUR, 30 * 24, 5 },
	{ "day", SPAN_DAY, 2 * 365, 4 },
};

const struct history_span *history_span(const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(spans); i++)
		if (!strcmp(name, spans[i].name))
			return &spans[i];
	return NULL;
}

static uint64_t room_for_a_piece(uint64_t size)
{
	return size / 2 / spans[0].kept;
}

struct summing {
	struct sheet sheet;
	enum column column;
};

static void add_to_sheet(void *context, const struct rise *rises, unsigned count)
{
	struct summing *summing = context;

	for (unsigned i = 0; i < count; i++)
		sheet_add(&summing->sheet, summing->column, rises[i].target, rises[i].value);
}

static void sum_columns(struct piece_reader *reader, const struct piece *part,
			struct summing *summing)
{
	for (summing->column = 0; summing->column < COLUMN_COUNT; summing->column++)
		if (summing->column < COLUMN_QUIET_START || summing->column >= COLUMN_LANES)
			piece_read(reader, part, summing->column, add_to_sheet, summing);
}

/* Sums the pieces of a span below that ID that are in no longer one yet. They share a period. */
static void sum_up(struct sql *sql, const struct history_span *span, int64_t below, uint64_t size)
{
	g_autoptr(GArray) pieces = pieces_load(sql);
	g_autoptr(GArray) slots = slots_load(sql);
	g_autofree uint32_t *same = g_new(uint32_t, slots->len + 1);
	struct summing summing = { .sheet.slot_count = slots->len };
	struct piece whole = { .span = span[1].seconds };

	for (unsigned slot = 0; slot < slots->len; slot++)
		same[slot] = slot;
	struct piece_reader *reader = piece_reader_new(sql, same, slots->len);

	for (unsigned i = 0; i < pieces->len; i++) {
		const struct piece *part = &g_array_index(pieces, struct piece, i);

		if (part->span != span->seconds || part->summed || part->id >= below)
			continue;
		whole.began = whole.first ? MIN(whole.began, part->began) : part->began;
		whole.ended = MAX(whole.ended, part->ended);
		whole.first = whole.first ?: part->first;
		whole.last = part->last;
		whole.measured += part->measured;
		whole.lean |= part->lean;
		sum_columns(reader, part, &summing);
	}
	piece_reader_free(reader);
	sql_run(sql, "UPDATE pieces SET summed = 1 WHERE span = ? AND NOT summed AND id < ?",
		VALUES(span->seconds, below));
	if (whole.first)
		piece_write(sql, &whole, &summing.sheet, room_for_a_piece(size));
	sheet_clear(&summing.sheet);
}

static void end_periods(struct sql *sql, uint64_t time, uint64_t size)
{
	for (const struct history_span *span = spans; span->seconds != SPAN_DAY; span++)
		if (sql_run(sql,
			    "SELECT 1 FROM pieces WHERE span = ?1 AND NOT summed"
			    " AND began / ?2 <> ?3 / ?2",
			    VALUES(span->seconds, SECONDS(span[1].seconds), time)))
			sum_up(sql, span, INT64_MAX, size);
}

static void add_lanes(struct sheet *sheet, unsigned slot, const struct readings *before,
		      const struct readings *after, port_id port)
{
	for (unsigned lane = 0; lane < after->lane_count; lane++) {
		uint64_t rises[LANE_COUNTER_COUNT];

		readings_lane_rises(before, after, port, lane, rises);
		for (unsigned i = 0; i < LANE_COUNTER_COUNT; i++)
			sheet_add(sheet, COLUMN_LANES + lane * LANE_COUNTER_COUNT + i, slot,
				  MIN(rises[i], RISE_MAX));
	}
}

static uint64_t whole_seconds(uint64_t from, uint64_t to)
{
	return (to - MIN(from, to)) / SECONDS(1);
}

/* Such a minute would otherwise lie in every range that the clock has skipped. */
static bool clock_jumped(const struct readings *before, const struct readings *after)
{
	return after->time > before->time + (after->clock - before->clock) + CLOCK_JUMP_MIN;
}

static void add_port(struct sheet *sheet, unsigned slot, const struct readings *before,
		     const struct readings *after, port_id port)
{
	const struct pma_dialect *dialect = pma_dialect(after->fabric->dialect);
	const struct port_reading *earlier = readings_find(before, after->fabric, port);
	const struct port_reading *reading = &after->ports[port];

	for (enum counter counter = 0; counter < COUNTER_COUNT; counter++) {
		uint64_t rise = MIN(reading_rise(earlier, reading, counter), RISE_MAX);

		sheet_add(sheet, (enum column)counter, slot,
			  counter <= COUNTER_RCV_DATA ? rise * dialect->data_unit : rise);
	}
	if (reading->erred_at > before->time && !clock_jumped(before, after)) {
		sheet_add(sheet, COLUMN_QUIET_START, slot,
			  whole_seconds(before->time, reading->erring_since));
		sheet_add(sheet, COLUMN_QUIET_END, slot,
			  whole_seconds(reading->erred_at, after->time));
	}
	if (reading->link_quality)
		sheet_add(sheet, COLUMN_QUALITY_LOSS, slot,
			  OPA_LINK_QUALITY_BEST -
				  MIN(reading->link_quality, OPA_LINK_QUALITY_BEST));
	sheet_add(sheet, COLUMN_MISSES, slot, reading->misses > 0);
	add_lanes(sheet, slot, before, after, port);
}

/* Those without a cable whose counters moved. */
static bool *find_active(const struct readings *before, const struct readings *after)
{
	const struct fabric *fabric = after->fabric;
	bool *active = g_new0(bool, fabric->port_count + 1);

	for (port_id port = 0; port < fabric->port_count; port++) {
		if (fabric->ports[port].peer != NO_PORT || !after->ports[port].counters)
			continue;
		const struct port_reading *earlier = readings_find(before, fabric, port);

		active[port] = earlier && memcmp(earlier->totals, after->ports[port].totals,
						 sizeof(earlier->totals)) != 0;
	}
	return active;
}

void history_add(struct sql *sql, const struct readings *before, const struct readings *after,
		 uint64_t size)
{
	struct piece piece = { .span = SPAN_MINUTE,
			       .began = before->time,
			       .ended = MAX(after->time, before->time),
			       .measured = after->clock - before->clock };
	int64_t shorter =
		sql_run(sql, "SELECT id FROM pieces WHERE span = ? AND began = ? AND NOT summed",
			VALUES(SPAN_MINUTE, piece.began));
	g_autofree bool *active = find_active(before, after);
	struct sheet sheet = { .routine_errors =
				       pma_dialect(after->fabric->dialect)->routine_errors };

	if (clock_jumped(before, after))
		piece.ended = piece.began + piece.measured;
	if (shorter)
		piece_delete(sql, shorter);
	end_periods(sql, piece.began, size);

	g_autofree uint32_t *slots = slots_assign(
		sql, after->fabric, active,
		sql_run(sql, "SELECT max(id) FROM pieces", NO_VALUES) + 1, &sheet.slot_count);

	for (port_id port = 0; port < after->fabric->port_count; port++)
		if (slots[port] != NO_PORT)
			add_port(&sheet, slots[port], before, after, port);
	piece_write(sql, &piece, &sheet, room_for_a_piece(size));
	sheet_clear(&sheet);
}

/* It lives on in a longer piece, unless it is the latest minute, which may yet be replaced. */
static void delete_oldest(struct sql *sql, const struct history_span *span, uint64_t size)
{
	int64_t id =
		sql_run(sql, "SELECT min(id) FROM pieces WHERE span = ?", VALUES(span->seconds));
	int64_t below = INT64_MAX;

	if (span->seconds == SPAN_MINUTE)
		below = sql_run(sql, "SELECT max(id) FROM pieces WHERE span = ?",
				VALUES(SPAN_MINUTE));
	if (span->seconds != SPAN_DAY && id < below &&
	    sql_run(sql, "SELECT NOT summed FROM pieces WHERE id = ?", VALUES(id)))
		sum_up(sql, span, below, size);
	piece_delete(sql, id);
}

static void delete_oldest_chain(struct sql *sql)
{
	sql_script(sql, "DELETE FROM charts WHERE base = (SELECT min(base) FROM charts)");
}

/* The latest chain says where packets go now, so it stays unless it alone is too much. */
static int64_t spare_chart_bytes(struct sql *sql, uint64_t size)
{
	return sql_run(
		sql,
		"SELECT iif(min(base) < max(base) OR sum(length(data)) > ?, sum(length(data)), 0)"
		" FROM charts",
		VALUES(size / 2));
}

/* From the kind that is furthest beyond its share. False if nothing is left to take. */
static bool make_room(struct sql *sql, uint64_t size)
{
	double most = (double)spare_chart_bytes(sql, size) / CHARTS_SHARE;
	const struct history_span *fullest = NULL;

	for (const struct history_span *span = spans; span < spans + G_N_ELEMENTS(spans); span++) {
		double fill = (double)sql_run(sql, "SELECT sum(bytes) FROM pieces WHERE span = ?",
					      VALUES(span->seconds)) /
			      span->share;

		if (fill > most) {
			most = fill;
			fullest = span;
		}
	}
	if (fullest)
		delete_oldest(sql, fullest, size);
	else if (most > 0)
		delete_oldest_chain(sql);
	else
		sql_script(sql, "DELETE FROM charts; DELETE FROM cables; DELETE FROM nodes");
	return most > 0;
}

void history_thin(struct sql *sql, uint64_t size)
{
	static const char too_large[] =
		"SELECT (page_count - freelist_count) * page_size > ? FROM pragma_page_count,"
		" pragma_freelist_count, pragma_page_size";

	for (const struct history_span *span = spans; span < spans + G_N_ELEMENTS(spans); span++)
		while (sql_run(sql, "SELECT count(*) > ? FROM pieces WHERE span = ?",
			       VALUES(span->kept, span->seconds)))
			delete_oldest(sql, span, size);
	while (sql_run(sql, "SELECT count(*) > ? FROM charts WHERE id = base", VALUES(CHAINS_KEPT)))
		delete_oldest_chain(sql);
	while (sql_run(sql, too_large, VALUES(MIN(size, INT64_MAX))) && make_room(sql, size))
		continue;
	slots_expire(sql);
}
