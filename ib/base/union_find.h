/* union_find: disjoint sets of the numbers below a count. A set's root is its lowest member. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Free it with g_free(). */
static inline uint32_t *union_find_new(uint32_t count)
{
	uint32_t *parents = g_new(uint32_t, count);

	for (uint32_t member = 0; member < count; member++)
		parents[member] = member;
	return parents;
}

static inline uint32_t union_find_root(uint32_t *parents, uint32_t member)
{
	while (parents[member] != member)
		member = parents[member] = parents[parents[member]];
	return member;
}

/* False if they were in one set already. */
static inline bool union_find_join(uint32_t *parents, uint32_t a, uint32_t b)
{
	a = union_find_root(parents, a);
	b = union_find_root(parents, b);
	parents[MAX(a, b)] = MIN(a, b);
	return a != b;
}
