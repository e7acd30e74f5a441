#include "ib/verify/waits.h"

enum { LIFTS_MIN = 256 };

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

	return (struct waits){ lanes, map->words, g_new0(uint64_t, words + 1), NULL,
			       g_array_new(false, false, sizeof(uint32_t)) };
}

void waits_destroy(struct waits *waits)
{
	g_free(waits->rows);
	g_free(waits->height);
	g_clear_pointer(&waits->doubted, g_array_unref);
}

/* Lifts a channel above all that it waits for. An exit that is no channel has a height of 0. */
static void lift(const struct waits *waits, const struct switch_map *map, uint32_t channel)
{
	const struct mapped_switch *far = &map->switches[map->exits[channel].to];
	const uint32_t *heights = waits->height + far->first_exit;
	uint32_t height = waits->height[channel];

	for (unsigned w = 0; w <= far->port_count / 64U; w++) {
		uint64_t bits = waits_row(waits, channel)[w];

		if (w == far->port_count / 64U)
			bits &= UINT64_MAX >> (63 - far->port_count % 64);
		for (; bits; bits &= bits - 1)
			height = MAX(height, heights[64 * w + __builtin_ctzll(bits)] + 1);
	}
	waits->height[channel] = height;
}

static void doubt_those_behind(struct waits *waits, const struct switch_map *map, uint32_t channel)
{
	const struct mapped_switch *at = &map->switches[map->exits[channel].from];
	unsigned port = map_exit_port(map, channel);

	for (uint32_t exit = at->first_exit; exit <= at->first_exit + at->port_count; exit++) {
		if (map->exits[exit].to == NOWHERE)
			continue;
		uint32_t in =
			map->switches[map->exits[exit].to].first_exit + map->exits[exit].far_port;

		if (waits->height[in] <= waits->height[channel] &&
		    waits_row(waits, in)[port / 64] >> port % 64 & 1) {
			waits->height[in] = waits->height[channel] + 1;
			waits_doubt(waits, in);
		}
	}
}

/* A loop would lift its channels for ever, so it gives up once a full search would be quicker. */
static bool mend_heights(struct waits *waits, const struct switch_map *map)
{
	for (unsigned i = 0; i < waits->doubted->len; i++) {
		uint32_t channel = g_array_index(waits->doubted, uint32_t, i);

		if (i > LIFTS_MIN + map->exit_count / 4)
			return false;
		if (map->exits[channel].to == NOWHERE) {
			waits->height[channel] = 0;
			continue;
		}
		lift(waits, map, channel);
		doubt_those_behind(waits, map, channel);
	}
	return true;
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
			if (search->waits->height)
				lift(search->waits, search->map, search->stack[depth]);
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

static GArray *search_all(const struct waits *waits, const struct switch_map *map)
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

GArray *waits_find_loop(struct waits *waits, const struct switch_map *map)
{
	GArray *loop = NULL;

	if (!waits->height || !mend_heights(waits, map)) {
		g_free(waits->height);
		waits->height = waits->lanes == 1 ? g_new0(uint32_t, map->exit_count + 1) : NULL;
		loop = search_all(waits, map);
	}
	g_array_set_size(waits->doubted, 0);
	if (loop)
		g_clear_pointer(&waits->height, g_free);
	return loop;
}

void waits_report(const struct waits *waits, const struct switch_map *map,
		  const struct fabric *fabric, const GArray *loop, struct verdict *verdict)
{
	verdict->loop_length = loop->len;
	for (unsigned i = 0; i < MIN(loop->len, VERDICT_LOOP_MAX); i++) {
		uint32_t channel = g_array_index(loop, uint32_t, i), exit = channel / waits->lanes;

		verdict->loop[i] = (struct loop_link){
			.exit = port_id_of(fabric, map->switches[map->exits[exit].from].node,
					   map_exit_port(map, exit)),
			.lane = waits->lanes == 1 ? map->exits[exit].split : channel % waits->lanes,
		};
	}
}
