/*
 * grow: the tree of next hops to one LID, grown along the cheapest channels that the ranks allow.
 *
 * A tree is a column of table entries, one for each switch and then a NO_ROUTE. While the grower
 * has a tree, that tree's turns are held in the ranks. Loads are the caller's to add.
 */
#pragma once

#include "sm/route/graph/load.h"
#include "sm/route/graph/ranks.h"

enum { SIBLINGS_MAX = 3 };

struct tree {
	const struct graph *graph;
	struct ranks *ranks;
	uint8_t *next;
	uint32_t root;
	/* Trees of other LIDs of the same port, whose channels this one avoids. */
	const uint8_t *siblings[SIBLINGS_MAX];
	unsigned sibling_count;
};

/* The channel by which a switch of the tree forwards; NO_CHANNEL at the root. */
static inline port_id tree_exit(const struct tree *tree, uint32_t u)
{
	return u == tree->root ? NO_CHANNEL : tree->graph->vertex[u].base + tree->next[u];
}

/* The same for the switch at the end of `c`, which may be NO_CHANNEL. */
static inline port_id tree_after(const struct tree *tree, port_id c)
{
	return c == NO_CHANNEL ? c : tree_exit(tree, tree->graph->to[c]);
}

/* Of an entry that names `c`. The switch at its end must have a way to the root. */
static inline struct needs tree_needs(const struct tree *tree, port_id c)
{
	port_id second = tree_exit(tree, tree->graph->to[c]);

	return ranks_needs(tree->ranks, c, second,
			   tree->ranks->lanes ? tree_after(tree, second) : NO_CHANNEL);
}

/* How many switches forward to `u`, if they follow the column `next`. */
unsigned tree_children(const struct tree *tree, const uint8_t *next, uint32_t u);
/* Takes all its turns. They must fit. */
void tree_hold(const struct tree *tree);
/* The highest rank that binds packets as they come to a switch, if they follow the column `next`.
 */
uint64_t tree_inflow(const struct tree *tree, const uint8_t *next, uint32_t u);
/* Sends a switch down another channel, which must not lead back to it, if all turns can be had. */
bool tree_repoint(const struct tree *tree, uint32_t u, port_id c);
/* False if it is known that some child could not follow. It changes nothing. */
bool tree_may_repoint(const struct tree *tree, uint32_t u, port_id c);

struct growth {
	const struct loads *loads;
	float new_turn; /* added to the price of a turn that would reorder the ranks */
	float dead_end; /* added where only a switch's own packets could take the next turn */
	float shared; /* added to the price of a channel that a sibling uses */
	const uint8_t *earlier; /* a tree whose channels cost half, or NULL */
	float delay; /* added where packets under way in that tree would have to flush first */
	/* For a switch that is stranded, a way that is held: a tree to this root, or else a span.
	 */
	const uint8_t *safe_tree, *safe_span;
};

struct grower;

struct grower *grower_new(const struct graph *graph);
void grower_free(struct grower *grower);

/*
 * Gives an entry to every switch of the root's part that has NO_ROUTE. The others must lead to the
 * root, and move only to free a stranded switch. False if one stays stranded, which a safe way
 * rules out.
 */
bool grower_grow(struct grower *grower, const struct tree *tree, const struct growth *growth);
/* Blanks a switch and all that forward through it, with no regard for their turns. */
void grower_cut(struct grower *grower, const struct tree *tree, uint32_t u);
