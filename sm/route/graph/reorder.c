/* The searches by which counting ranks make room for a turn, or prove that it closes a cycle. */
#include <glib.h>
#include <stdlib.h>

#include "sm/route/graph/ranks.h"

/*
 * Nearly all searches end in a cycle, and the cycles crowd through a few channels. So the places
 * where searches met become landmarks: if `b` leads to one that leads to `a`, no search is needed.
 */
enum { LANDMARK_WORDS = 4 };

struct landmarks {
	port_id recent[64];
	unsigned recent_count, next_word;
	uint64_t visits; /* by searches since they were last indexed */
	uint64_t bits[][2][LANDMARK_WORDS]; /* by channel and side: those that lie that way */
};

/* Ties go by switch, since port_ids follow the order of discovery. */
static int by_rank(const void *left, const void *right, void *context)
{
	const struct ranks *ranks = context;
	port_id a = *(const port_id *)left, b = *(const port_id *)right;

	if (ranks->rank[a] != ranks->rank[b])
		return ranks->rank[a] < ranks->rank[b] ? -1 : 1;
	if (ranks->graph->from[a] != ranks->graph->from[b])
		return ranks->graph->from[a] < ranks->graph->from[b] ? -1 : 1;
	return (a > b) - (a < b);
}

/* All channels, lowest rank first. */
static port_id *list_channels(struct ranks *ranks, uint32_t *count)
{
	const struct graph *graph = ranks->graph;
	port_id *channels = g_new(port_id, graph->fabric->port_count + 1);

	*count = 0;
	for (port_id c = 0; c < graph->fabric->port_count; c++)
		if (graph->to[c] < graph->count)
			channels[(*count)++] = c;
	qsort_r(channels, *count, sizeof(*channels), by_rank, ranks);
	return channels;
}

static void deal(struct ranks *ranks, const port_id *channels, uint32_t count, uint64_t floor,
		 uint64_t gap)
{
	for (uint32_t i = 0; i < count; i++)
		ranks->rank[channels[i]] = floor + (i + 1) * gap;
	ranks->is_reordered = true;
}

static void spread_out(struct ranks *ranks)
{
	uint32_t count;
	g_autofree port_id *channels = list_channels(ranks, &count);

	deal(ranks, channels, count, 0, RANK_GAP);
}

static bool all_fit(const struct ranks *ranks)
{
	port_id next[PORT_NUMBER_MAX];

	for (port_id c = 0; c < ranks->graph->fabric->port_count; c++)
		for (unsigned i = ranks_neighbours(ranks, c, FORWARD, next); i--;)
			if (!ranks_fit(ranks, c, next[i]))
				return false;
	return true;
}

bool ranks_sort(struct ranks *ranks)
{
	if (all_fit(ranks))
		return true;
	uint32_t count, sorted = 0;
	g_autofree port_id *channels = list_channels(ranks, &count);
	g_autofree uint32_t *waiting = numbers_new(ranks->graph->fabric->port_count, 0);
	port_id *order = ranks->found[FORWARD], list[PORT_NUMBER_MAX];

	/* A channel keeps its place, or comes right after the last one that it waits for. */
	for (uint32_t i = 0; i < count; i++)
		waiting[channels[i]] = 1 + ranks_neighbours(ranks, channels[i], BACKWARD, list);
	for (uint32_t i = 0, done = 0; i < count; i++) {
		if (!--waiting[channels[i]])
			order[sorted++] = channels[i];
		while (done < sorted)
			for (unsigned j = ranks_neighbours(ranks, order[done++], FORWARD, list);
			     j--;)
				if (!--waiting[list[j]])
					order[sorted++] = list[j];
	}
	if (sorted == count)
		deal(ranks, order, count, 0, RANK_GAP);
	return sorted == count;
}

/* One half of the search: the channels that would have to move past `pivot`. */
struct search {
	port_id *found;
	uint32_t count, done;
	uint64_t pivot, limit; /* they fit between these two ranks */
};

/* Visits one more channel. Returns where it meets the other half, which proves a cycle. */
static inline port_id advance(struct ranks *ranks, struct search *search, enum side side)
{
	port_id list[PORT_NUMBER_MAX];
	unsigned count = ranks_neighbours(ranks, search->found[search->done++], side, list);

	for (unsigned i = 0; i < count; i++) {
		port_id c = list[i];
		uint64_t rank = ranks->rank[c];

		if (side == FORWARD ? rank > search->pivot : rank < search->pivot) {
			search->limit = side == FORWARD ? MIN(search->limit, rank) :
							  MAX(search->limit, rank);
		} else if (ranks->mark[c] < ranks->stamp) {
			ranks->mark[c] = ranks->stamp + side;
			search->found[search->count++] = c;
		} else if (ranks->mark[c] != ranks->stamp + side) {
			return c;
		}
	}
	return NO_CHANNEL;
}

/* Moves the channels to just past the pivot, in their own order. False if there is no room. */
static bool shift(struct ranks *ranks, const struct search *search, enum side side)
{
	uint64_t room =
		side == FORWARD ? search->limit - search->pivot : search->pivot - search->limit;
	uint64_t gap = MIN(room, RANK_GAP) / (search->count + 1);

	if (!gap)
		return false;
	qsort_r(search->found, search->count, sizeof(port_id), by_rank, ranks);
	deal(ranks, search->found, search->count,
	     side == FORWARD ? search->pivot : search->pivot - gap * (search->count + 1), gap);
	return true;
}

static void renew_marks(struct ranks *ranks)
{
	if (ranks->stamp > UINT32_MAX - 4) {
		memset(ranks->mark, 0, ranks->graph->fabric->port_count * sizeof(uint32_t));
		ranks->stamp = 0;
	}
	ranks->stamp += 2;
}

/* Replaces the oldest word of landmarks with the recent ones, in one sweep each way. */
static void index_landmarks(struct ranks *ranks)
{
	struct landmarks *marks = ranks->landmarks;
	unsigned word = marks->next_word++ % LANDMARK_WORDS;
	uint32_t count;
	g_autofree port_id *channels = list_channels(ranks, &count);
	g_autofree uint64_t *bits = g_new(uint64_t, ranks->graph->fabric->port_count);
	port_id list[PORT_NUMBER_MAX];

	for (enum side side = FORWARD; side <= BACKWARD; side++) {
		memset(bits, 0, ranks->graph->fabric->port_count * sizeof(*bits));
		for (unsigned i = 0; i < MIN(marks->recent_count, 64); i++)
			bits[marks->recent[i]] |= 1ULL << i;
		for (uint32_t i = 0; i < count; i++) {
			port_id c = channels[side == FORWARD ? count - 1 - i : i];

			for (unsigned j = ranks_neighbours(ranks, c, side, list); j--;)
				bits[c] |= bits[list[j]];
			marks->bits[c][side][word] = bits[c];
		}
	}
	marks->recent_count = marks->visits = 0;
}

static void note_meeting(struct ranks *ranks, port_id meeting, uint32_t visits)
{
	if (!ranks->landmarks)
		ranks->landmarks = g_malloc0(sizeof(struct landmarks) +
					     ranks->graph->fabric->port_count *
						     sizeof(ranks->landmarks->bits[0]));
	struct landmarks *marks = ranks->landmarks;

	marks->recent[marks->recent_count++ % 64] = meeting;
	marks->visits += visits;
	/* Indexing costs about as much as this. */
	if (marks->visits > 4ULL * ranks->graph->channel_count)
		index_landmarks(ranks);
}

static bool landmark_between(const struct landmarks *marks, port_id b, port_id a)
{
	uint64_t common = 0;

	for (unsigned word = 0; marks && word < LANDMARK_WORDS; word++)
		common |= marks->bits[b][FORWARD][word] & marks->bits[a][BACKWARD][word];
	return common;
}

/*
 * Searches forward from `b` and backward from `a` by turns, among the channels ranked between
 * them. The half that is exhausted first is the smaller, and moving it alone is enough. Returns
 * where they meet, or NO_CHANNEL once the turn fits.
 */
static port_id search_between(struct ranks *ranks, port_id a, port_id b)
{
	port_id meeting = NO_CHANNEL;

	while (meeting == NO_CHANNEL && !ranks_fit(ranks, a, b)) {
		struct search ahead = { ranks->found[FORWARD], 1, 0, ranks->rank[a], RANK_HIGHEST };
		struct search behind = { ranks->found[BACKWARD], 1, 0, ranks->rank[b],
					 RANK_LOWEST };

		renew_marks(ranks);
		ahead.found[0] = b;
		behind.found[0] = a;
		ranks->mark[b] = ranks->stamp + FORWARD;
		ranks->mark[a] = ranks->stamp + BACKWARD;
		while (meeting == NO_CHANNEL && ahead.done < ahead.count &&
		       behind.done < behind.count)
			if ((meeting = advance(ranks, &ahead, FORWARD)) == NO_CHANNEL)
				meeting = advance(ranks, &behind, BACKWARD);
		ranks->effort -= ahead.done + behind.done;
		if (meeting == NO_CHANNEL &&
		    (ahead.done == ahead.count ? !shift(ranks, &ahead, FORWARD) :
						 !shift(ranks, &behind, BACKWARD)))
			spread_out(ranks);
	}
	return meeting;
}

bool ranks_reorder(struct ranks *ranks, port_id a, port_id b)
{
	unsigned port = ranks->graph->number[b];

	if (!landmark_between(ranks->landmarks, b, a)) {
		int64_t effort = ranks->effort;
		port_id meeting = search_between(ranks, a, b);

		ranks->flexible &= ranks->effort > 0;
		if (meeting == NO_CHANNEL)
			return true;
		note_meeting(ranks, meeting, effort - ranks->effort);
	}
	*ranks_word(ranks, ranks->refused, a, port) |= 1ULL << port % 64;
	return false;
}
