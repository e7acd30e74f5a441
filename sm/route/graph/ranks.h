/*
 * ranks: keeps routes free of credit loops.
 *
 * A turn is two channels in a row. Every channel has a rank, and a turn may be used only if it goes
 * to a higher one, so no cycle of turns can exist. Ranks start out fixed, which costs nothing. Once
 * they count the turns in use, they make room for a new turn whenever it closes no cycle.
 *
 * A split channel's rank is that of its lane 1. The packets on its lane 0 have just entered the
 * fabric, and may turn anywhere. So the turn after it counts once for each neighbour that sends a
 * LID that way, and not at all if none does: see struct needs.
 */
#pragma once

#include "sm/route/graph/graph.h"

enum side { FORWARD, BACKWARD };

struct turn {
	port_id in, out;
};

/* Ranks are spread out, so that a few channels can move in between two others. */
#define RANK_LOWEST 0
#define RANK_HIGHEST UINT64_MAX
#define RANK_GAP (1ULL << 40)

struct ranks {
	const struct graph *graph;
	const struct lanes *lanes; /* held */
	uint64_t *rank; /* by channel */
	struct shared *store; /* of those, which fixed ranks may share */
	uint64_t *ahead; /* NULL, or other ranks that turns must fit too. Only while fixed */
	bool is_reordered; /* since its plan was fresh */
	bool flexible; /* may ranks change? Only while turns are held */
	int64_t effort; /* how many more channels its searches may visit */

	uint32_t *uses, turn_count; /* by turn; NULL unless counting */
	uint32_t *first_turn; /* by channel: its turns follow, by the port number that they leave by
			       */
	/*
	 * By channel, `words` words with a bit for each port of the switch in the middle. NULL
	 * while the ranks are fixed.
	 */
	uint64_t *after, *before, *refused;
	unsigned words;
	uint32_t *mark, stamp;
	port_id *found[2];
	struct landmarks *landmarks;
};

/* Fixed ranks, copied from `rank` unless that is NULL. */
struct ranks *ranks_new(const struct graph *graph, const struct lanes *lanes, const uint64_t *rank);
/* Fixed ranks that are those of `other` but for `ahead`, and cost no copy until they change. */
struct ranks *ranks_share(const struct graph *graph, const struct ranks *other);
/* Gives it an array of its own, for all ports of its graph. The first `kept` are as before. */
void ranks_own(struct ranks *ranks, uint32_t kept);
void ranks_free(struct ranks *ranks);

/*
 * Up/down ranks, which connect all pairs if every switch in `order` has an earlier neighbour or is
 * the first of its part. With `dimension`, by channel, each dimension comes after those below it.
 */
void ranks_set_up_down(struct ranks *ranks, const uint32_t *order, const uint8_t *dimension);
/* Fixed ranks with those of another graph's channels. New channels are ranked at the two ends. */
struct ranks *ranks_inherit(const struct graph *graph, const struct ranks *old);
/* From now on turns must fit `rank` as well. It is copied. */
void ranks_set_ahead(struct ranks *ranks, const uint64_t *rank);

/* Lets go of all turns, and leaves the ranks as they are from now on. */
void ranks_fix(struct ranks *ranks);
/* Holds every turn that fits, and all that are taken later, for good: nothing is counted. */
void ranks_assume_all(struct ranks *ranks);
/* Starts counting, with no turn held. */
void ranks_count(struct ranks *ranks);
/*
 * Holds the turns of the tables `times` over, fit or not. Follow with ranks_sort() or
 * ranks_shed(). A turn held twice outlasts the tree that drops it.
 */
void ranks_hold_tables(struct ranks *ranks, const struct routes *routes, unsigned times,
		       unsigned threads);
/* Reorders the ranks until all held turns fit. False, with no change, if they form a cycle. */
bool ranks_sort(struct ranks *ranks);
/* Lets go of the held turns that do not fit. */
void ranks_shed(struct ranks *ranks);
/* A turn that was refused is not tried again until this is called. */
void ranks_forget_refusals(struct ranks *ranks);

/* From now on searches get a fixed effort for each channel. After that no rank changes. */
static inline void ranks_limit_effort(struct ranks *ranks)
{
	enum { EFFORT_PER_CHANNEL = 2000 };

	ranks->effort = (int64_t)EFFORT_PER_CHANNEL * ranks->graph->channel_count;
}

/* Makes a turn fit, unless it would close a cycle of held turns. */
bool ranks_reorder(struct ranks *ranks, port_id a, port_id b);

/* More uses than tables can give a turn, so that eviction never picks one held that often. */
enum { USES_FOR_GOOD = 1 << 26 };

/* A choice among turns to force ends with the best so far once it has taken this much `effort`. */
enum { FORCE_CHOICE_EFFORT = 400000 };

/* How many uses ranks_force() would evict. It stops counting at `limit`. */
uint64_t ranks_force_cost(struct ranks *ranks, port_id a, port_id b, uint64_t limit);
/* Makes a turn fit, letting go of the held turns in its way that have the fewest uses in all. */
void ranks_force(struct ranks *ranks, port_id a, port_id b);

/* In all that follow, `b` may be NO_CHANNEL: the packet leaves the graph, and makes no turn. */

static inline bool ranks_fit(const struct ranks *ranks, port_id a, port_id b)
{
	return b == NO_CHANNEL || (ranks->rank[a] < ranks->rank[b] &&
				   (!ranks->ahead || ranks->ahead[a] < ranks->ahead[b]));
}

/*
 * What one entry needs of the ranks, if it sends packets down `a`, and the next two send them down
 * `b` and `c`. Tables are sound if each entry has both turns.
 */
struct needs {
	struct turn own; /* from a to b, unless a is split */
	struct turn next; /* from b to c, if b is split; or else the next entry sees to it */
};

static inline struct needs ranks_needs(const struct ranks *ranks, port_id a, port_id b, port_id c)
{
	return (struct needs){ { a, lanes_split(ranks->lanes, a) ? NO_CHANNEL : b },
			       { b, lanes_split(ranks->lanes, b) ? c : NO_CHANNEL } };
}

static inline bool ranks_fit_needs(const struct ranks *ranks, struct needs needs)
{
	return ranks_fit(ranks, needs.own.in, needs.own.out) &&
	       ranks_fit(ranks, needs.next.in, needs.next.out);
}

static inline uint64_t *ranks_word(const struct ranks *ranks, uint64_t *masks, port_id channel,
				   unsigned port)
{
	return &masks[(size_t)channel * ranks->words + port / 64];
}

/* Lists the channels that a held turn joins to `c` on one side, and returns how many. */
static inline unsigned ranks_neighbours(const struct ranks *ranks, port_id c, enum side side,
					port_id *list)
{
	const struct graph *graph = ranks->graph;
	const uint64_t *mask =
		ranks_word(ranks, side == FORWARD ? ranks->after : ranks->before, c, 0);
	port_id near = side == FORWARD ? graph->reverse[c] : c, base = near - graph->number[near];
	unsigned count = 0;

	for (unsigned word = 0; word < ranks->words; word++, base += 64) {
		for (uint64_t bits = mask[word]; bits; bits &= bits - 1) {
			port_id port = base + __builtin_ctzll(bits);

			list[count++] = side == FORWARD ? port : graph->reverse[port];
		}
	}
	return count;
}

static inline uint32_t *ranks_uses(const struct ranks *ranks, port_id a, port_id b)
{
	return &ranks->uses[ranks->first_turn[a] + ranks->graph->number[b]];
}

/* The ranks must be counting. */
static inline bool ranks_hold_needs(const struct ranks *ranks, struct needs needs)
{
	return (needs.own.out == NO_CHANNEL || *ranks_uses(ranks, needs.own.in, needs.own.out)) &&
	       (needs.next.out == NO_CHANNEL || *ranks_uses(ranks, needs.next.in, needs.next.out));
}

/* Whether the entry of switch `u` needs a turn that counting ranks do not hold. */
static inline bool ranks_lack_turn(const struct ranks *ranks, const uint8_t **rows, uint32_t u,
				   lid_t lid)
{
	const struct graph *graph = ranks->graph;
	port_id a = graph_channel(graph, u, rows[u][lid]), b = graph_follow(graph, rows, a, lid);
	port_id c = ranks->lanes ? graph_follow(graph, rows, b, lid) : NO_CHANNEL;

	return !ranks_hold_needs(ranks, ranks_needs(ranks, a, b, c));
}

static inline bool ranks_bit(const struct ranks *ranks, uint64_t *masks, port_id a, port_id b)
{
	unsigned port = ranks->graph->number[b];

	return *ranks_word(ranks, masks, a, port) >> port % 64 & 1;
}

/* Whether a turn that does not fit is worth trying. */
static inline bool ranks_may_reorder(const struct ranks *ranks, port_id a, port_id b)
{
	return ranks->flexible && !ranks_bit(ranks, ranks->refused, a, b);
}

static inline bool ranks_may_take(const struct ranks *ranks, port_id a, port_id b)
{
	return ranks_fit(ranks, a, b) || ranks_may_reorder(ranks, a, b);
}

static inline void ranks_toggle(struct ranks *ranks, port_id a, port_id b)
{
	unsigned in = ranks->graph->far_number[a], out = ranks->graph->number[b];

	*ranks_word(ranks, ranks->after, a, out) ^= 1ULL << out % 64;
	*ranks_word(ranks, ranks->before, b, in) ^= 1ULL << in % 64;
}

/* Holds a turn `times` over, if it fits or can be made to. */
static inline bool ranks_take_many(struct ranks *ranks, port_id a, port_id b, uint32_t times)
{
	if (!ranks_fit(ranks, a, b) &&
	    !(ranks_may_reorder(ranks, a, b) && ranks_reorder(ranks, a, b)))
		return false;
	if (ranks->after && b != NO_CHANNEL &&
	    (ranks->uses ? (*ranks_uses(ranks, a, b) += times) == times :
			   !ranks_bit(ranks, ranks->after, a, b)))
		ranks_toggle(ranks, a, b);
	return true;
}

static inline void ranks_drop_many(struct ranks *ranks, port_id a, port_id b, uint32_t times)
{
	if (ranks->uses && b != NO_CHANNEL && !(*ranks_uses(ranks, a, b) -= times))
		ranks_toggle(ranks, a, b);
}

static inline bool ranks_take(struct ranks *ranks, port_id a, port_id b)
{
	return ranks_take_many(ranks, a, b, 1);
}

static inline void ranks_drop(struct ranks *ranks, port_id a, port_id b)
{
	ranks_drop_many(ranks, a, b, 1);
}

static inline bool ranks_may_take_needs(const struct ranks *ranks, struct needs needs)
{
	return ranks_may_take(ranks, needs.own.in, needs.own.out) &&
	       ranks_may_take(ranks, needs.next.in, needs.next.out);
}

/* Both turns, or neither. */
static inline bool ranks_take_needs(struct ranks *ranks, struct needs needs)
{
	if (!ranks_take(ranks, needs.own.in, needs.own.out))
		return false;
	if (ranks_take(ranks, needs.next.in, needs.next.out))
		return true;
	ranks_drop(ranks, needs.own.in, needs.own.out);
	return false;
}

static inline void ranks_drop_needs(struct ranks *ranks, struct needs needs)
{
	ranks_drop(ranks, needs.own.in, needs.own.out);
	ranks_drop(ranks, needs.next.in, needs.next.out);
}
