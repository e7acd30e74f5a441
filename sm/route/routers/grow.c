#include "sm/route/routers/grow.h"

#include <glib.h>

/*
 * Dijkstra's method with buckets one hop's price wide in place of a heap. A price too far ahead
 * goes in the last bucket: settling a switch out of turn gives a dearer path, never a wrong one.
 */
enum { BUCKETS = 256, NO_OFFER = UINT32_MAX };

#define SETTLED (-1.0F)

struct offer {
	float cost;
	uint32_t at, next;
};

struct grower {
	const struct graph *graph;
	const struct tree *tree;
	const struct growth *growth;
	float *cost; /* by switch: its best offer, or SETTLED */
	port_id *choice;
	float *onward; /* by settled switch: its path_cost(), if `known_in` is the present round */
	uint32_t *known_in, round;
	float *toll; /* by channel, for those of siblings */
	uint64_t
		*inflow; /* by open switch: the highest rank that leads there in the earlier tree */
	bool *pinned; /* on the safe way, all the way to the root */
	uint32_t *open, open_count, left;
	uint32_t *stack, *path;
	uint8_t *safe;

	struct offer *offers;
	uint32_t offer_count, offer_room, waiting;
	uint32_t bucket[BUCKETS], turn;
	float scale;
};

static inline bool is_child(const struct tree *tree, port_id c)
{
	return tree->next[tree->graph->to[c]] == tree->graph->far_number[c];
}

#define for_each_child(tree, u, c)                                                                 \
	for (port_id c = (tree)->graph->vertex[u].first; (c) < (tree)->graph->vertex[u].end;       \
	     (c)++)                                                                                \
		if (is_child(tree, c))

void tree_hold(const struct tree *tree)
{
	for (uint32_t u = 0; tree->ranks->uses && u < tree->graph->count; u++)
		if (u != tree->root && tree->next[u] != NO_ROUTE)
			ranks_take_needs(tree->ranks, tree_needs(tree, tree_exit(tree, u)));
}

unsigned tree_children(const struct tree *tree, const uint8_t *next, uint32_t u)
{
	const struct graph *graph = tree->graph;
	unsigned count = 0;

	for (port_id c = graph->vertex[u].first; c < graph->vertex[u].end; c++)
		count += next[graph->to[c]] == graph->far_number[c];
	return count;
}

/* How many entries need the turn after `c`, if its switch forwards that way. */
static inline unsigned turn_users(const struct tree *tree, const uint8_t *next, port_id c)
{
	return lanes_split(tree->ranks->lanes, c) ?
		       tree_children(tree, next, tree->graph->from[c]) :
		       1;
}

uint64_t tree_inflow(const struct tree *tree, const uint8_t *next, uint32_t u)
{
	const struct graph *graph = tree->graph;
	uint64_t inflow = 0;

	for (port_id c = graph->vertex[u].first; c < graph->vertex[u].end; c++)
		if (next[graph->to[c]] == graph->far_number[c] &&
		    turn_users(tree, next, graph->reverse[c]))
			inflow = MAX(inflow, tree->ranks->rank[graph->reverse[c]]);
	return inflow;
}

static inline bool may_turn(const struct tree *tree, port_id in, port_id out)
{
	return ranks_may_take(tree->ranks, in, out) || !turn_users(tree, tree->next, in);
}

/* Lists the channels by which a switch's children come in. False if one may not go on by `c`. */
static bool list_inputs(const struct tree *tree, uint32_t u, port_id c, port_id *inputs,
			unsigned *count)
{
	const struct graph *graph = tree->graph;
	unsigned found = 0;

	for (port_id down = graph->vertex[u].first, end = graph->vertex[u].end; down < end;
	     down++) {
		inputs[found] = graph->reverse[down];
		found += is_child(tree, down);
	}
	*count = found;
	if (found && !ranks_may_take(tree->ranks, c, tree_after(tree, c)))
		return false;
	while (found--)
		if (!may_turn(tree, inputs[found], c))
			return false;
	return true;
}

bool tree_may_repoint(const struct tree *tree, uint32_t u, port_id c)
{
	port_id inputs[PORT_NUMBER_MAX + 1];
	unsigned count;

	return list_inputs(tree, u, c, inputs, &count);
}

/* A turn that depends on one switch's entry, and how many entries need it. */
struct claim {
	struct turn turn;
	unsigned users;
};

/* The first two claims are the turns ahead of `c`. The others lead into it. */
static void aim_claims(const struct tree *tree, port_id c, struct claim *claims, unsigned count)
{
	struct needs needs = tree_needs(tree, c);

	claims[0] = (struct claim){ { c, needs.next.in },
				    lanes_split(tree->ranks->lanes, c) ? count - 2 : 1 };
	claims[1] = (struct claim){ needs.next, 1 };
	for (unsigned i = 2; i < count; i++)
		claims[i].turn.out = c;
}

static bool take_claim(struct ranks *ranks, struct claim claim)
{
	return !claim.users || ranks_take_many(ranks, claim.turn.in, claim.turn.out, claim.users);
}

bool tree_repoint(const struct tree *tree, uint32_t u, port_id c)
{
	port_id inputs[PORT_NUMBER_MAX + 1];
	struct claim claims[PORT_NUMBER_MAX + 2];
	unsigned count, taken = 0;

	if (!list_inputs(tree, u, c, inputs, &count))
		return false;
	for (unsigned i = 0; i < count; i++)
		claims[2 + i] =
			(struct claim){ { inputs[i], c }, turn_users(tree, tree->next, inputs[i]) };
	count += 2;
	aim_claims(tree, c, claims, count);
	while (taken < count && take_claim(tree->ranks, claims[taken]))
		taken++;
	if (taken == count) {
		aim_claims(tree, tree_exit(tree, u), claims, count);
		tree->next[u] = tree->graph->number[c];
	}
	for (const struct claim *unused = claims; unused < claims + taken; unused++)
		if (unused->users)
			ranks_drop_many(tree->ranks, unused->turn.in, unused->turn.out,
					unused->users);
	return taken == count;
}

struct grower *grower_new(const struct graph *graph)
{
	struct grower *grower = g_new0(struct grower, 1);
	uint32_t size = graph->count + 1;

	grower->graph = graph;
	grower->cost = g_new(float, size);
	for (uint32_t u = 0; u < size; u++)
		grower->cost[u] = SETTLED;
	grower->choice = g_new(port_id, size);
	grower->onward = g_new(float, size);
	grower->known_in = g_new0(uint32_t, size);
	grower->inflow = g_new0(uint64_t, size);
	grower->pinned = g_new0(bool, size);
	grower->open = g_new(uint32_t, size);
	grower->stack = g_new(uint32_t, size);
	grower->path = g_new(uint32_t, size);
	grower->safe = g_new(uint8_t, size);
	memset(grower->bucket, 0xff, sizeof(grower->bucket));
	return grower;
}

void grower_free(struct grower *grower)
{
	g_free(grower->cost);
	g_free(grower->choice);
	g_free(grower->onward);
	g_free(grower->known_in);
	g_free(grower->toll);
	g_free(grower->inflow);
	g_free(grower->pinned);
	g_free(grower->open);
	g_free(grower->stack);
	g_free(grower->path);
	g_free(grower->safe);
	g_free(grower->offers);
	g_free(grower);
}

static void enqueue(struct grower *grower, uint32_t u)
{
	float cost = grower->cost[u], ahead = cost * grower->scale - (float)grower->turn;
	uint32_t *bucket =
		&grower->bucket[(grower->turn + (uint32_t)CLAMP(ahead, 0, BUCKETS - 1)) % BUCKETS];

	if (grower->offer_count == grower->offer_room) {
		grower->offer_room = 2 * grower->offer_room + 1024;
		grower->offers = g_renew(struct offer, grower->offers, grower->offer_room);
	}
	grower->offers[grower->offer_count] = (struct offer){ cost, u, *bucket };
	*bucket = grower->offer_count++;
	grower->waiting++;
}

/* The price to this tree of channel `c`, which is port `number` of switch `u`. */
static inline float fare(const struct grower *grower, uint32_t u, port_id c, uint8_t number)
{
	const uint8_t *earlier = grower->growth->earlier;
	float price = grower->growth->loads->price[c];

	/* A switch that has lost its entry must not repel those that still point to it. */
	if (earlier && (earlier[u] == number || earlier[u] == NO_ROUTE))
		price /= 2;
	else if (earlier && grower->tree->ranks->rank[c] <= grower->inflow[u])
		price += grower->growth->delay;
	return grower->tree->sibling_count ? price + grower->toll[c] : price;
}

/* Notes `c` as the way for `u` if that is allowed and is its cheapest so far. */
static inline bool consider(struct grower *grower, uint32_t u, port_id c, float cost)
{
	const struct ranks *ranks = grower->tree->ranks;

	if (cost >= grower->cost[u])
		return false;
	struct needs needs = tree_needs(grower->tree, c);

	if (!ranks_fit_needs(ranks, needs)) {
		cost += grower->growth->new_turn;
		if (cost >= grower->cost[u] || !ranks_may_take_needs(ranks, needs))
			return false;
	}
	if (needs.own.out == NO_CHANNEL && !ranks_fit(ranks, c, needs.next.in)) {
		cost += grower->growth->dead_end;
		if (cost >= grower->cost[u])
			return false;
	}
	grower->cost[u] = cost;
	grower->choice[u] = c;
	return true;
}

static void offer_around(struct grower *grower, uint32_t v, float cost)
{
	const struct graph *graph = grower->graph;
	const float *price = grower->growth->loads->price, *best = grower->cost;
	const uint32_t *to = graph->to, *reverse = graph->reverse;
	float least_share = grower->growth->earlier ? 0.5F : 1;
	port_id hopeful[PORT_NUMBER_MAX + 1];
	unsigned count = 0;

	/* Few offers are any good, and which cannot be foreseen: sift them without a branch. */
	for (port_id back = graph->vertex[v].first, end = graph->vertex[v].end; back < end;
	     back++) {
		hopeful[count] = back;
		count += cost + price[reverse[back]] * least_share < best[to[back]];
	}
	for (unsigned i = 0; i < count; i++) {
		/* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.*): count grows by 0 or 1. */
		uint32_t u = to[hopeful[i]];
		port_id c = reverse[hopeful[i]];

		if (consider(grower, u, c,
			     cost + fare(grower, u, c, graph->far_number[hopeful[i]])))
			enqueue(grower, u);
	}
}

/* Answers hold for a round, so start a new one after any change to a settled path. */
static float path_cost(struct grower *grower, uint32_t from)
{
	uint32_t u = from;
	float cost = 0;

	if (grower->known_in[from] == grower->round)
		return grower->onward[from];

	for (port_id c; (c = tree_exit(grower->tree, u)) != NO_CHANNEL; u = grower->graph->to[c]) {
		float price = fare(grower, u, c, grower->tree->next[u]);

		/* An entry may still be on a cable that is not routable. */
		cost += price < INFINITY ? price : grower->growth->loads->hop;
	}
	grower->known_in[from] = grower->round;
	return grower->onward[from] = cost;
}

/* Finds the best way for an open switch among all of its settled neighbours. */
static void look_around(struct grower *grower, uint32_t u)
{
	const struct graph *graph = grower->graph;
	const struct tree *tree = grower->tree;
	bool found = false;

	grower->cost[u] = INFINITY;
	for_each_channel(graph, u, c) {
		uint32_t v = graph->to[c];

		if (tree->next[v] != NO_ROUTE &&
		    ranks_may_take_needs(tree->ranks, tree_needs(tree, c)))
			found |= consider(grower, u, c,
					  path_cost(grower, v) +
						  fare(grower, u, c, graph->number[c]));
	}
	if (found)
		enqueue(grower, u);
}

/* Its turns must have been taken. */
static void settle(struct grower *grower, uint32_t u, port_id c)
{
	grower->tree->next[u] = grower->graph->number[c];
	grower->cost[u] = SETTLED;
	grower->left--;
}

static void spread(struct grower *grower)
{
	while (grower->waiting) {
		uint32_t *bucket = &grower->bucket[grower->turn % BUCKETS];

		if (*bucket == NO_OFFER) {
			grower->turn++;
			continue;
		}
		struct offer offer = grower->offers[*bucket];
		port_id c = grower->choice[offer.at];

		*bucket = offer.next;
		grower->waiting--;
		if (offer.cost != grower->cost[offer.at])
			continue;
		if (ranks_take_needs(grower->tree->ranks, tree_needs(grower->tree, c))) {
			settle(grower, offer.at, c);
			offer_around(grower, offer.at, offer.cost);
		} else {
			look_around(grower, offer.at);
		}
	}
	grower->turn = grower->offer_count = 0;
}

/* Lists the switches that lack an entry, and makes them their first offers. */
static void begin(struct grower *grower)
{
	const struct graph *graph = grower->graph;
	const struct tree *tree = grower->tree;
	const uint8_t *at = tree->next, *end = at + graph->count;

	grower->round++;
	grower->open_count = 0;
	for (; (at = memchr(at, NO_ROUTE, end - at)); at++) {
		uint32_t u = at - tree->next;

		if (graph->vertex[u].part != graph->vertex[tree->root].part)
			continue;
		if (grower->growth->earlier)
			grower->inflow[u] = tree_inflow(tree, grower->growth->earlier, u);
		grower->open[grower->open_count++] = u;
		grower->cost[u] = INFINITY;
	}
	grower->left = grower->open_count;
	if (grower->open_count == graph->count - 1)
		offer_around(grower, tree->root, 0);
	else
		for (uint32_t i = 0; i < grower->open_count; i++)
			look_around(grower, grower->open[i]);
}

static bool leads_through(const struct tree *tree, uint32_t u, uint32_t via)
{
	while (u != via && u != tree->root)
		u = tree->graph->to[tree_exit(tree, u)];
	return u == via;
}

/* Turns the switch at the end of `c` another way, so that `c` can be followed. */
static bool make_way(struct grower *grower, port_id c)
{
	const struct graph *graph = grower->graph;
	const struct tree *tree = grower->tree;
	uint32_t v = graph->to[c];

	if (tree->next[v] == NO_ROUTE || v == tree->root || grower->pinned[v])
		return false;
	for_each_channel(graph, v, other) {
		if (tree->next[graph->to[other]] == NO_ROUTE)
			continue;
		struct needs needs = ranks_needs(tree->ranks, c, other, tree_after(tree, other));

		if (!ranks_may_take_needs(tree->ranks, needs) ||
		    !ranks_may_take_needs(tree->ranks, tree_needs(tree, other)) ||
		    leads_through(tree, graph->to[other], v) ||
		    !ranks_take_needs(tree->ranks, needs))
			continue;
		if (other == tree_exit(tree, v) || tree_repoint(tree, v, other))
			return true;
		ranks_drop_needs(tree->ranks, needs);
	}
	return false;
}

static void rescue(struct grower *grower, uint32_t u)
{
	for_each_channel(grower->graph, u, c) {
		if (!make_way(grower, c))
			continue;
		grower->round++;
		settle(grower, u, c);
		offer_around(grower, u, path_cost(grower, u));
		spread(grower);
		return;
	}
}

/* Lets go of the turns of a switch and of all that forward through it. */
static void drop_below(struct grower *grower, const struct tree *tree, uint32_t top)
{
	uint32_t count = 1;

	grower->stack[0] = top;
	while (count) {
		uint32_t u = grower->stack[--count];

		ranks_drop_needs(tree->ranks, tree_needs(tree, tree_exit(tree, u)));
		for_each_child(tree, u, c)
			grower->stack[count++] = tree->graph->to[c];
	}
}

void grower_cut(struct grower *grower, const struct tree *tree, uint32_t u)
{
	uint32_t count = 1;

	grower->stack[0] = u;
	while (count) {
		u = grower->stack[--count];
		tree->next[u] = NO_ROUTE;
		for_each_child(tree, u, c)
			grower->stack[count++] = tree->graph->to[c];
	}
}

/* A span's root moves to the tree's when the branches between the two are turned round. */
static const uint8_t *safe_way(struct grower *grower)
{
	const struct graph *graph = grower->graph;
	const uint8_t *span = grower->growth->safe_span;

	if (grower->growth->safe_tree || !span)
		return grower->growth->safe_tree;
	memcpy(grower->safe, span, graph->count);
	for (uint32_t u = grower->tree->root; span[u];) {
		port_id c = graph->vertex[u].base + span[u];

		u = graph->to[c];
		grower->safe[u] = graph->far_number[c];
	}
	return grower->safe;
}

/*
 * Puts a switch and all after it on the safe way, for good. Those that cannot follow lose their
 * entries; but each time more are pinned, so this ends.
 */
static void graft(struct grower *grower, uint32_t u, const uint8_t *safe)
{
	const struct graph *graph = grower->graph;
	const struct tree *tree = grower->tree;
	uint32_t length = 0;

	for (; u != tree->root && !grower->pinned[u];
	     u = graph->to[graph->vertex[u].base + safe[u]])
		grower->path[length++] = u;
	while (length--) {
		u = grower->path[length];
		port_id c = graph->vertex[u].base + safe[u];

		grower->pinned[u] = true;
		if (tree->next[u] != NO_ROUTE) {
			if (tree->next[u] == safe[u] || tree_repoint(tree, u, c))
				continue;
			drop_below(grower, tree, u);
			grower_cut(grower, tree, u);
		}
		ranks_take_needs(tree->ranks, tree_needs(tree, c));
		settle(grower, u, c);
	}
}

static void free_stranded(struct grower *grower)
{
	const uint8_t *safe = safe_way(grower), *next = grower->tree->next;

	while (grower->left) {
		uint32_t left = grower->left, stranded = 0;

		for (uint32_t i = 0; i < grower->open_count; i++)
			if (next[grower->open[i]] == NO_ROUTE)
				rescue(grower, stranded = grower->open[i]);
		if (grower->left < left)
			continue;
		if (!safe)
			break;
		graft(grower, stranded, safe);
		begin(grower);
		spread(grower);
	}
	memset(grower->pinned, 0, grower->graph->count);
	for (uint32_t i = 0; i < grower->open_count; i++)
		grower->cost[grower->open[i]] = SETTLED;
}

static void set_tolls(struct grower *grower, float toll)
{
	const struct tree *tree = grower->tree;

	if (tree->sibling_count && !grower->toll)
		grower->toll = g_new0(float, tree->graph->fabric->port_count + 1);
	for (unsigned i = 0; i < tree->sibling_count; i++) {
		for (uint32_t u = 0; u < tree->graph->count; u++) {
			port_id c = graph_channel(tree->graph, u, tree->siblings[i][u]);

			if (c != NO_CHANNEL)
				grower->toll[c] = toll;
		}
	}
}

bool grower_grow(struct grower *grower, const struct tree *tree, const struct growth *growth)
{
	grower->tree = tree;
	grower->growth = growth;
	grower->scale = (growth->earlier ? 2 : 1) / growth->loads->hop;
	set_tolls(grower, growth->shared);
	begin(grower);
	spread(grower);
	if (grower->left)
		free_stranded(grower);
	set_tolls(grower, 0);
	return !grower->left;
}
