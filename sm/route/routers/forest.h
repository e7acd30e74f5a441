/*
 * forest: every LID's tree while a plan is made or balanced, with the ranks and loads that go with
 * them.
 *
 * Tables hold a row for each switch; here a LID's entries lie together, which is how routers read
 * them.
 *
 * A router is a choice of starting ranks and of recipes, which routers.c makes, for shared steps.
 * A fat tree's tables come from a formula (fill), and need a forest only if they miss the bound on
 * load. On any other graph each LID gets a tree (build, with
 * grow), and single entries then move to even out the load (polish). Every step takes only turns
 * that the ranks allow, so a poor choice costs balance and cannot make a credit loop.
 */
#pragma once

#include "sm/route/routers/grow.h"

struct forest {
	const struct graph *graph;
	struct loads *loads;
	struct ranks *ranks; /* counting */
	uint8_t *columns; /* by target */
	/*
	 * The targets that are hosts: one of each switch in a round, the switches shuffled. If the
	 * loads count aggregation nodes, those come first.
	 */
	uint32_t *visits, visit_count;
	unsigned threads;
};

/*
 * Threads work on a batch of trees against the loads and ranks of one moment, and their results are
 * then taken in a fixed order, so the number of threads makes no difference.
 */
enum { BATCH = 32 };

/* How the hosts' paths run through one tree. */
struct weights {
	uint32_t *senders; /* by switch */
	uint32_t *paths; /* by switch: the hosts whose path crosses it */
	uint32_t *upstream, count; /* all but the root, each before its next hop */
	uint32_t *children;
};

void weights_init(struct weights *weights, const struct loads *loads);
void weights_destroy(struct weights *weights);
void weights_find(struct weights *weights, const struct tree *tree);
/* Adds the load that was found, `sign` times over. */
void weights_load(const struct weights *weights, const struct tree *tree, int sign,
		  struct loads *loads);

/* All entries are NO_ROUTE but those of the roots. It borrows its arguments. */
struct forest *forest_new(struct loads *loads, struct ranks *ranks, unsigned threads);
void forest_free(struct forest *forest);
void forest_read(struct forest *forest, const struct routes *routes);
/* Tables that it leaves as they are stay shared. */
void forest_write(const struct forest *forest, struct routes *routes);

/* A state to go back to. The ranks' counts of turns are not part of it, and are wrong afterwards.
 */
struct forest_copy *forest_save(const struct forest *forest);
void forest_restore(struct forest *forest, const struct forest_copy *copy);
void forest_copy_free(struct forest_copy *copy);

struct tree forest_tree(const struct forest *forest, uint32_t target);

/* The other LIDs of a target's port that should take other paths. Returns how many. */
unsigned target_siblings(const struct graph *graph, const struct target *target,
			 const struct target *siblings[SIBLINGS_MAX]);
