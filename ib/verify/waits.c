#include "ib/verify/waits.h"

/* The sets have one row for each switch, so that a whole word of turns is tested at once. */
struct search {
	const struct waits *waits;
	const struct switch_map *map;
	unsigned width; /* of a row, in words */
	uint64_t *closed, *open;
	uint32_t *stack;
};

struct waits waits_new(const struct switch_map *map, unsigned lanes)
{
	size_t words = (size_t)map->exit_count * lanes * lanes * map->words;

	return (struct waits){ lanes, map->words, g_new0(uint64_t, words + 1) };
}

static inline const struct mapped_exit *exit_of(const struct search *search, uint32_t channel)
{
	/* A division would be the slowest step of the search. */
	return &search->map->exits[search->waits->lanes == 1 ? channel :
							       channel / search->waits->lanes];
}

static inline void flip(const struct search *search, uint64_t *set, uint32_t channel)
{
	const struct mapped_exit *exit = exit_of(search, channel);
	unsigned lane = channel - (exit - search->map->exits) * search->waits->lanes;

	set[(size_t)exit->from * search->width + lane * search->waits->words + exit->port / 64] ^=
		UINT64_C(1) << exit->port % 64;
}

/* The first channel in `row` and not in `closed`, among those of one switch; or NOWHERE. */
static inline uint32_t first_of(const struct search *search, const uint64_t *row, uint32_t at,
				bool *is_open)
{
	size_t start = (size_t)at * search->width;

	for (unsigned w = 0; w < search->width; w++) {
		uint64_t left = (row ? row[w] : UINT64_MAX) & ~search->closed[start + w];

		if (!left)
			continue;
		unsigned bit = __builtin_ctzll(left), words = search->waits->words;
		unsigned lane = search->waits->lanes == 1 ? 0 : w / words;

		*is_open = search->open[start + w] >> bit & 1;
		return waits_channel(
			search->waits,
			search->map->switches[at].first_exit + (w - lane * words) * 64 + bit, lane);
	}
	return NOWHERE;
}

static uint32_t next_after(const struct search *search, uint32_t channel, bool *is_open)
{
	return first_of(search, waits_row(search->waits, channel), exit_of(search, channel)->to,
			is_open);
}

/* Leaves only the channels between switches to be visited. */
static void reset(struct search *search)
{
	size_t size = (size_t)search->map->switch_count * search->width * sizeof(uint64_t);

	memset(search->closed, 0xff, size);
	memset(search->open, 0, size);
	for (uint32_t exit = 0; exit < search->map->exit_count; exit++)
		for (unsigned lane = 0;
		     search->map->exits[exit].to != NOWHERE && lane < search->waits->lanes; lane++)
			flip(search, search->closed, waits_channel(search->waits, exit, lane));
}

/* Depth first. Returns a channel that lies on a loop, or NOWHERE. */
static uint32_t descend(struct search *search, uint32_t start)
{
	uint32_t depth = 0;
	bool is_open;

	search->stack[depth++] = start;
	flip(search, search->open, start);
	while (depth) {
		uint32_t next = next_after(search, search->stack[depth - 1], &is_open);

		if (next == NOWHERE) {
			flip(search, search->closed, search->stack[--depth]);
		} else if (is_open) {
			return next;
		} else {
			search->stack[depth++] = next;
			flip(search, search->open, next);
		}
	}
	return NOWHERE;
}

/* Breadth first, since a short loop is easier to understand than the one met first. */
static GArray *shortest_through(struct search *search, uint32_t start, size_t channels)
{
	g_autofree uint32_t *before = g_new(uint32_t, channels);
	GArray *loop = g_array_new(false, false, sizeof(uint32_t));
	uint32_t *queue = search->stack, head = 0, tail = 0, next;
	bool is_open;

	reset(search);
	queue[tail++] = start;
	while ((next = next_after(search, queue[head], &is_open)) != start) {
		if (next == NOWHERE) {
			head++;
			continue;
		}
		flip(search, search->closed, next);
		before[next] = queue[head];
		queue[tail++] = next;
	}
	for (uint32_t at = queue[head]; at != start; at = before[at])
		g_array_prepend_val(loop, at);
	return g_array_prepend_val(loop, start);
}

GArray *waits_find_loop(const struct waits *waits, const struct switch_map *map)
{
	unsigned width = waits->lanes * waits->words;
	size_t channels = (size_t)map->exit_count * waits->lanes + 1;
	g_autofree uint64_t *closed = g_new(uint64_t, (size_t)map->switch_count * width + 1);
	g_autofree uint64_t *open = g_new(uint64_t, (size_t)map->switch_count * width + 1);
	g_autofree uint32_t *stack = g_new(uint32_t, channels);
	struct search search = { waits, map, width, closed, open, stack };
	bool is_open;

	reset(&search);
	for (uint32_t at = 0; at < map->switch_count; at++)
		for (uint32_t start; (start = first_of(&search, NULL, at, &is_open)) != NOWHERE;) {
			uint32_t looped = descend(&search, start);

			if (looped != NOWHERE)
				return shortest_through(&search, looped, channels);
		}
	return NULL;
}

void waits_report(const struct waits *waits, const struct switch_map *map,
		  const struct fabric *fabric, const GArray *loop, unsigned lane,
		  struct verdict *verdict)
{
	verdict->loop_length = loop->len;
	for (unsigned i = 0; i < MIN(loop->len, VERDICT_LOOP_MAX); i++) {
		uint32_t channel = g_array_index(loop, uint32_t, i), exit = channel / waits->lanes;

		verdict->loop[i] = (struct loop_link){
			.exit = port_id_of(fabric, map->switches[map->exits[exit].from].node,
					   map_exit_port(map, exit)),
			.lane = lane + channel % waits->lanes,
		};
	}
}
