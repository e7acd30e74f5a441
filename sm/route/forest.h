/*
 * forest: every LID's tree while a plan is made or balanced, with the ranks and loads that go with
 * them.
 *
 * Tables hold a row for each switch; here a LID's entries lie together, which is how routers read
 * them.
 */
#pragma once

#include "sm/route/grow.h"

struct forest {
	const struct graph *graph;
	struct loads *loads;
	struct ranks *const *ranks; /* by lane, and counting */
	const uint8_t *lane; /* by LID */
	uint8_t *columns; /* by target */
	/* The targets that are hosts: one of each switch in a round, the switches shuffled. */
	uint32_t *visits, visit_count;

	/* What forest_weigh() found, by switch. */
	uint32_t *weight; /* the hosts whose path crosses it */
	uint32_t *upstream, upstream_count; /* each switch comes before its next hop */
	uint32_t *children;
};

/* All entries are NO_ROUTE but those of the roots. It borrows its arguments. */
struct forest *forest_new(struct loads *loads, struct ranks *const *ranks, const uint8_t *lane);
void forest_free(struct forest *forest);
void forest_read(struct forest *forest, const struct routes *routes, unsigned threads);
/* Tables that it leaves as they are stay shared. */
void forest_write(const struct forest *forest, struct routes *routes, unsigned threads);

struct tree forest_tree(const struct forest *forest, uint32_t target);
void forest_weigh(struct forest *forest, const struct tree *tree);
/* Adds a tree's load `sign` times over. */
void forest_load(struct forest *forest, const struct tree *tree, int sign);

/* The other LIDs of a target's port that should take other paths. Returns how many. */
unsigned target_siblings(const struct graph *graph, const struct target *target,
			 const struct target *siblings[SIBLINGS_MAX]);
