#include "sm/pm/pa/recall.h"

#include "ib/pma_opa.h"
#include "sm/core/site.h"
#include "sm/pm/dialect.h"
#include "sm/pm/history/charts.h"

struct recall {
	const struct piece *piece;
	GArray *later; /* the pieces since */
	struct piece_reader *reader;
	const struct readings *latest;
	port_id *twins; /* by port: the same in `latest`, or NO_PORT */
	struct readings *before, *after;
	uint64_t *within, *since; /* by port, for the column that was read last */
};

static const struct piece *find_piece(const GArray *pieces, struct wish wish)
{
	const struct piece *all = (const struct piece *)pieces->data;
	int64_t index = (int64_t)pieces->len - 1;

	while (index >= 0 && all[index].began >= wish.time)
		index--;
	if (index < 0 || wish.time > all[index].ended + SECONDS(SPAN_MINUTE))
		return NULL;
	index += wish.offset;
	return index >= 0 && index < pieces->len ? &all[index] : NULL;
}

static void read_within(struct recall *recall, enum column column)
{
	memset(recall->within, 0, recall->after->fabric->port_count * sizeof(uint64_t));
	piece_read(recall->reader, recall->piece, column, add_rises, recall->within);
}

static void read_column(struct recall *recall, enum column column)
{
	read_within(recall, column);
	memset(recall->since, 0, recall->after->fabric->port_count * sizeof(uint64_t));
	for (unsigned i = 0; i < recall->later->len; i++)
		if (g_array_index(recall->later, struct piece, i).first > recall->piece->last)
			piece_read(recall->reader, &g_array_index(recall->later, struct piece, i),
				   column, add_rises, recall->since);
}

/* A device that has been reset since shows too little, but the rise stays right. */
static void set_totals(const struct recall *recall, port_id port, uint64_t now, unsigned unit,
		       uint64_t *before, uint64_t *after)
{
	uint64_t rise = recall->within[port] / unit;

	*after = MAX(now - MIN(now, recall->since[port] / unit), rise);
	*before = *after - rise;
}

static void recall_counter(struct recall *recall, enum counter counter)
{
	unsigned unit = counter <= COUNTER_RCV_DATA ? pma_dialect(DIALECT_OMNIPATH)->data_unit : 1;

	read_column(recall, (enum column)counter);
	for (port_id port = 0; port < recall->after->fabric->port_count; port++) {
		port_id twin = recall->twins[port];

		set_totals(recall, port,
			   twin == NO_PORT ? 0 : recall->latest->ports[twin].totals[counter], unit,
			   &recall->before->ports[port].totals[counter],
			   &recall->after->ports[port].totals[counter]);
	}
}

static void recall_lane(struct recall *recall, unsigned lane, unsigned index)
{
	read_column(recall, COLUMN_LANES + lane * LANE_COUNTER_COUNT + index);
	for (port_id port = 0; port < recall->after->fabric->port_count; port++) {
		port_id twin = recall->twins[port];

		set_totals(recall, port,
			   twin == NO_PORT ? 0 : readings_lane(recall->latest, twin, lane)[index],
			   1, &readings_lane(recall->before, port, lane)[index],
			   &readings_lane(recall->after, port, lane)[index]);
	}
}

static void recall_states(struct recall *recall)
{
	const struct fabric *fabric = recall->after->fabric;
	unsigned unit = pma_dialect(DIALECT_OMNIPATH)->data_unit;
	double scale = (double)unit * SECONDS(1) / (double)MAX(recall->after->interval, 1);

	read_within(recall, COLUMN_QUALITY_LOSS);
	for (port_id port = 0; port < fabric->port_count; port++) {
		struct port_reading *after = &recall->after->ports[port];
		struct port_reading *before = &recall->before->ports[port];

		if (fabric->ports[port].peer == NO_PORT && !port_is_addressable(fabric, port))
			continue;
		before->polled = after->polled = true;
		before->counters = after->counters = UINT32_MAX;
		before->lanes = after->lanes = (1U << recall->after->lane_count) - 1;
		after->link_quality =
			OPA_LINK_QUALITY_BEST - MIN(recall->within[port], OPA_LINK_QUALITY_BEST);
		reading_set_rates(after,
				  (double)reading_rise(before, after, COUNTER_XMIT_DATA) * scale,
				  (double)reading_rise(before, after, COUNTER_RCV_DATA) * scale,
				  (double)reading_rise(before, after, COUNTER_XMIT_WAIT) * scale,
				  link_capacity(fabric->ports[port].rate));
	}
	read_within(recall, COLUMN_MISSES);
	for (port_id port = 0; port < fabric->port_count; port++)
		recall->after->ports[port].misses = recall->within[port] > 0;
}

static struct readings *blank_readings(const struct fabric *fabric, uint64_t time,
				       unsigned lane_count)
{
	struct readings *readings = readings_new(fabric);

	readings->time = time;
	readings_make_lanes(readings, lane_count);
	return readings;
}

static struct image build(struct archive *archive, const struct piece *piece,
			  const struct fabric *fabric, const struct readings *latest)
{
	unsigned lane_count = piece->lean ? 0 : latest->lane_count;
	g_autoptr(GArray) later = archive_cover(archive, piece->ended, NEVER, true);
	g_autofree port_id *twins = g_new(port_id, fabric->port_count);
	g_autofree uint64_t *sums = g_new(uint64_t, 2 * (size_t)fabric->port_count);
	struct recall recall = { piece,
				 later,
				 archive_reader(archive, NULL),
				 latest,
				 twins,
				 blank_readings(fabric, piece->began, lane_count),
				 blank_readings(fabric, piece->ended, lane_count),
				 sums,
				 sums + fabric->port_count };

	recall.after->interval = piece->measured;
	for (port_id port = 0; port < fabric->port_count; port++)
		twins[port] = site_find(latest->fabric, site_of(fabric, port));
	for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
		recall_counter(&recall, counter);
	for (unsigned i = 0; i < lane_count * LANE_COUNTER_COUNT; i++)
		recall_lane(&recall, i / LANE_COUNTER_COUNT, i % LANE_COUNTER_COUNT);
	recall_states(&recall);
	piece_reader_free(recall.reader);
	return (struct image){ recall.after, recall.before, IMAGE_RECALLED | piece->ended };
}

struct image recall_image(struct archive *archive, struct wish wish, const struct readings *latest)
{
	g_autoptr(GArray) pieces = archive_cover(archive, 0, NEVER, false);
	const struct piece *piece = find_piece(pieces, wish);
	struct image image = { 0 };
	struct chart_reader charts;

	if (!piece)
		return image;
	charts_open(&charts, archive->sql, archive->fabric, piece->ended, piece->ended);
	if (charts.replay.fabric)
		image = build(archive, piece, charts.replay.fabric, latest);
	charts_close(&charts);
	return image;
}
