/*
 * narrowing: the choices that switches keep on the way from one set of groups to another.
 *
 * At most, those are what the old group and the new one have in common. Any part of safe choices is
 * safe, so narrowing needs no order, and where numbers are short it keeps less.
 */
#pragma once

#include "sm/route/adaptive/classes.h"

struct narrowing {
	const struct graph *graph;
	const struct classes *classes;
	const struct routes *have, *goal;
	struct port_groups *old; /* by those classes */
	unsigned words;
	uint64_t *kept; /* by switch and class */
	bool *is_wounded; /* by switch: a group holds a port that has lost its cable */
	bool removes; /* the goal lacks a choice that packets may be taking */
};

struct narrowing *narrowing_new(const struct graph *graph, const struct classes *classes,
				const struct routes *have, const struct routes *goal);
void narrowing_free(struct narrowing *narrowing);

void narrowing_drop(struct narrowing *narrowing, uint32_t u, unsigned class_id);
/* No neighbour's group leads to the switch any more. */
void narrowing_avoid(struct narrowing *narrowing, uint32_t u, unsigned class_id);
void narrowing_drop_all(struct narrowing *narrowing);
/* Entries that are blank in `have` take the goal's groups at once. */
void narrowing_fill(struct narrowing *narrowing);

struct narrowed {
	/* Each entry names the goal's group, or none. It shares the old tables that stay. */
	struct port_groups *groups;
	bool removes; /* a choice that packets may be taking */
	bool is_short; /* of some of the goal's choices */
};

/* The caller releases the groups. */
struct narrowed narrowing_result(const struct narrowing *narrowing);
