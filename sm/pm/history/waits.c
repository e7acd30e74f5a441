/* This sees every port in every minute, so it works on whole chunks, in loops that vectorise. */
#include "sm/pm/history/waits.h"

#include "ib/base/time.h"
#include "sm/pm/dialect.h"

struct chunk_waits {
	float tick[CHUNK_SLOTS]; /* in seconds; 0 while no path leaves there */
	float seconds[CHUNK_SLOTS], peak[CHUNK_SLOTS];
	uint32_t peak_piece[CHUNK_SLOTS];
	uint64_t from, until; /* the ticks hold for pieces between these */
};

struct gathering {
	const struct archive *archive;
	const struct usage *usage;
	struct chunk_waits *chunks;
	const struct piece *piece;
	uint32_t index;
};

static port_id port_at(const struct archive *archive, unsigned slot)
{
	return slot < archive->slot_ports->len ? g_array_index(archive->slot_ports, port_id, slot) :
						 NO_PORT;
}

/* When one of the port's stints next begins or ends, or NEVER. */
static uint64_t next_change(const struct usage *usage, port_id port, uint64_t time)
{
	uint64_t next = NEVER;

	for (const struct stint *stint = usage_stint(usage, usage->latest[port]);
	     stint && stint->to >= time; stint = usage_stint(usage, stint->earlier))
		next = stint->from >= time ? stint->from : stint->to;
	return next;
}

static void find_ticks(const struct gathering *gathering, unsigned number)
{
	struct chunk_waits *waits = &gathering->chunks[number];
	const struct piece *piece = gathering->piece;

	waits->from = piece->began;
	waits->until = NEVER;
	for (unsigned slot = 0; slot < CHUNK_SLOTS; slot++) {
		port_id port = port_at(gathering->archive, number * CHUNK_SLOTS + slot);

		if (port == NO_PORT || !gathering->usage->ever[port])
			continue;
		const struct stint *stint =
			usage_during(gathering->usage, port, piece->began, piece->ended, SENDS);
		double ticks =
			stint ? link_ticks(gathering->archive->fabric->dialect, stint->rate) : 0;
		uint64_t next = next_change(gathering->usage, port, piece->began);

		waits->tick[slot] = ticks > 0 ? (float)(1 / ticks) : 0;
		waits->until = MIN(waits->until, next);
	}
}

static void add_chunk(void *context, unsigned number, const struct chunk *chunk)
{
	const struct gathering *gathering = context;
	struct chunk_waits *waits = &gathering->chunks[number];
	float length = (float)MAX(gathering->piece->measured, 1) / SECONDS(1),
	      per_second = 1 / length;
	int has_peak = 0;
	float values[CHUNK_SLOTS], shares[CHUNK_SLOTS];

	if (gathering->piece->began < waits->from || gathering->piece->ended >= waits->until)
		find_ticks(gathering, number);
	chunk_spread(chunk, values);
	for (unsigned slot = 0; slot < CHUNK_SLOTS; slot++) {
		shares[slot] = values[slot] * waits->tick[slot] * per_second;
		has_peak |= shares[slot] > waits->peak[slot];
	}
	for (unsigned slot = 0; slot < CHUNK_SLOTS; slot++)
		waits->seconds[slot] += shares[slot] * length;
	for (unsigned slot = 0; has_peak && slot < CHUNK_SLOTS; slot++) {
		if (shares[slot] <= waits->peak[slot])
			continue;
		waits->peak[slot] = shares[slot];
		waits->peak_piece[slot] = gathering->index;
	}
}

/* A port that has had several cables has several slots. */
static struct port_waits *by_port(const struct gathering *gathering)
{
	const struct archive *archive = gathering->archive;
	struct port_waits *all = g_new0(struct port_waits, archive->fabric->port_count);

	for (unsigned slot = 0; slot < archive->slot_ports->len; slot++) {
		const struct chunk_waits *waits = &gathering->chunks[slot / CHUNK_SLOTS];
		unsigned at = slot % CHUNK_SLOTS;

		if (port_at(archive, slot) == NO_PORT)
			continue;
		struct port_waits *sum = &all[port_at(archive, slot)];

		sum->seconds += waits->seconds[at];
		if (waits->peak[at] > sum->peak) {
			sum->peak = MIN(waits->peak[at], 1);
			sum->peak_piece = waits->peak_piece[at];
		}
	}
	return all;
}

struct port_waits *waits_gather(const struct archive *archive, const struct usage *usage,
				const GArray *pieces)
{
	g_autofree struct chunk_waits *chunks =
		g_new0(struct chunk_waits, chunks_for(archive->slot_ports->len));
	struct gathering gathering = { archive, usage, .chunks = chunks };
	struct piece_reader *reader = archive_reader(archive, usage->ever);

	for (; gathering.index < pieces->len; gathering.index++) {
		gathering.piece = &g_array_index(pieces, struct piece, gathering.index);
		piece_read_chunks(reader, gathering.piece, (enum column)COUNTER_XMIT_WAIT,
				  add_chunk, &gathering);
	}
	piece_reader_free(reader);
	return by_port(&gathering);
}
