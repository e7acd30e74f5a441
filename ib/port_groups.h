/*
 * port_groups: the adaptive half of `struct routes`, whoever computed it.
 *
 * Beside its static port, a LID's entry may name a group of ports, of which the switch may choose
 * any. Groups count from 1. All of this is shared between copies of routes, and copied on write.
 *
 * A plan keeps one entry for each class of LIDs, such as the hosts of one switch, which saves
 * memory and time. A table in which a single entry was set keeps one for each LID.
 */
#pragma once

#include "ib/routes.h"

enum { NO_GROUP = 0, GROUPS_MAX = 4096, PORT_SET_WORDS = 4 };

/* Port n is bit n. */
struct port_set {
	uint64_t word[PORT_SET_WORDS];
};

static inline void port_set_add(struct port_set *set, unsigned port)
{
	set->word[port / 64] |= UINT64_C(1) << port % 64;
}

static inline void port_set_remove(struct port_set *set, unsigned port)
{
	set->word[port / 64] &= ~(UINT64_C(1) << port % 64);
}

static inline bool port_set_has(const struct port_set *set, unsigned port)
{
	return set->word[port / 64] >> port % 64 & 1;
}

static inline bool port_set_is_empty(const struct port_set *set)
{
	return !(set->word[0] | set->word[1] | set->word[2] | set->word[3]);
}

static inline bool port_set_equals(const struct port_set *a, const struct port_set *b)
{
	return !((a->word[0] ^ b->word[0]) | (a->word[1] ^ b->word[1]) | (a->word[2] ^ b->word[2]) |
		 (a->word[3] ^ b->word[3]));
}

/* Whether `a` holds all of `b`. */
static inline bool port_set_covers(const struct port_set *a, const struct port_set *b)
{
	return !((b->word[0] & ~a->word[0]) | (b->word[1] & ~a->word[1]) |
		 (b->word[2] & ~a->word[2]) | (b->word[3] & ~a->word[3]));
}

static inline void port_set_join(struct port_set *set, const struct port_set *other)
{
#pragma GCC unroll PORT_SET_WORDS
	for (unsigned w = 0; w < PORT_SET_WORDS; w++)
		set->word[w] |= other->word[w];
}

static inline void port_set_intersect(struct port_set *set, const struct port_set *other)
{
#pragma GCC unroll PORT_SET_WORDS
	for (unsigned w = 0; w < PORT_SET_WORDS; w++)
		set->word[w] &= other->word[w];
}

static inline unsigned port_set_count(const struct port_set *set)
{
	unsigned count = 0;

	for (unsigned w = 0; w < PORT_SET_WORDS; w++)
		count += set->word[w] ? __builtin_popcountll(set->word[w]) : 0;
	return count;
}

/* The lowest port from `from` on, or NO_ROUTE. */
static inline unsigned port_set_next(const struct port_set *set, unsigned from)
{
	for (; from < NO_ROUTE; from = (from / 64 + 1) * 64)
		if (set->word[from / 64] >> from % 64)
			return from + __builtin_ctzll(set->word[from / 64] >> from % 64);
	return NO_ROUTE;
}

struct port_walk {
	const struct port_set *set;
	uint64_t left;
	unsigned word;
};

static inline bool port_walk_next(struct port_walk *walk, unsigned *port)
{
	while (!walk->left) {
		if (++walk->word == PORT_SET_WORDS)
			return false;
		walk->left = walk->set->word[walk->word];
	}
	*port = 64 * walk->word + __builtin_ctzll(walk->left);
	walk->left &= walk->left - 1;
	return *port != NO_ROUTE;
}

/* In rising order. */
#define for_each_port_in(ports, port)                                                              \
	for (struct port_walk port##_walk = { ports, (ports)->word[0], 0 }; port##_walk.set;       \
	     port##_walk.set = NULL)                                                               \
		for (unsigned(port) = 0; port_walk_next(&port##_walk, &(port));)

/* One switch's. */
struct group_table {
	struct shared shared;
	unsigned top; /* the highest group */
	unsigned words;
	uint64_t *ports; /* `words` for each group from 0, which is empty */
	bool by_lid; /* or else by class */
	lid_t top_lid; /* higher ones have no group */
	unsigned entry_count;
	uint16_t *entries;
};

struct port_groups {
	struct shared shared;
	uint32_t node_count;
	struct group_table **table; /* by node; NULL where there is none */
	lid_t top;
	unsigned class_count;
	uint16_t *class_of; /* by LID. Class 0 has no group in any table */
};

/* With no table, and every LID in class 0. Release both kinds with shared_release(). */
struct port_groups *port_groups_new(uint32_t node_count, lid_t top);
/* By class, with empty groups from 1 to `top`, and no entry that names one. */
struct group_table *group_table_new(unsigned top, unsigned words, unsigned class_count,
				    lid_t top_lid);

static inline struct port_set group_table_ports(const struct group_table *table, unsigned group)
{
	struct port_set set = { 0 };

	if (!table || group > table->top)
		return set;
	const uint64_t *words = table->ports + (size_t)group * table->words;

	/* Unrolled, the set stays in registers. */
#pragma GCC unroll PORT_SET_WORDS
	for (unsigned w = 0; w < PORT_SET_WORDS; w++)
		set.word[w] = w < table->words ? words[w] : 0;
	return set;
}

/* The table must be unshared, and have room for the group and its ports. */
static inline void group_table_put(struct group_table *table, unsigned group,
				   const struct port_set *ports)
{
	for (unsigned w = 0; w < table->words; w++)
		table->ports[group * table->words + w] = ports->word[w];
}

/* NULL for a switch that has neither groups nor entries. */
static inline const struct group_table *routes_group_table(const struct routes *routes,
							   node_id node)
{
	return routes->groups && node < routes->groups->node_count ? routes->groups->table[node] :
								     NULL;
}

static inline unsigned routes_class_of(const struct routes *routes, lid_t lid)
{
	return routes->groups && lid <= routes->groups->top && lid <= routes->top ?
		       routes->groups->class_of[lid] :
		       0;
}

/* The table is one of those routes', or NULL. */
static inline unsigned group_table_entry(const struct group_table *table,
					 const struct routes *routes, lid_t lid)
{
	if (!table || lid > table->top_lid || lid > routes->top)
		return NO_GROUP;
	unsigned entry = table->by_lid ? lid : routes_class_of(routes, lid);

	return entry < table->entry_count ? table->entries[entry] : NO_GROUP;
}

static inline unsigned routes_group_of(const struct routes *routes, node_id node, lid_t lid)
{
	return group_table_entry(routes_group_table(routes, node), routes, lid);
}

/* No higher group holds a port. */
static inline unsigned routes_group_top(const struct routes *routes, node_id node)
{
	const struct group_table *table = routes_group_table(routes, node);

	return table ? table->top : NO_GROUP;
}

static inline struct port_set routes_group(const struct routes *routes, node_id node,
					   unsigned group)
{
	return group_table_ports(routes_group_table(routes, node), group);
}

/* Every port by which a switch may send to a LID: the static one, if any, and its group's. */
static inline struct port_set routes_exits(const struct routes *routes, node_id node, lid_t lid)
{
	struct port_set exits = routes_group(routes, node, routes_group_of(routes, node, lid));
	uint8_t port = routes_port(routes, node, lid);

	if (port != NO_ROUTE)
		port_set_add(&exits, port);
	return exits;
}

/* The node and the LIDs must lie within the routes, and a group between 1 and GROUPS_MAX. */
void routes_set_group(struct routes *routes, node_id node, unsigned group,
		      const struct port_set *ports);
/* `group` may be NO_GROUP. */
void routes_set_group_of(struct routes *routes, node_id node, lid_t lid, unsigned group);
/* On every switch, gives a LID the group that another has; none if that is LID 0. */
void routes_alias_group(struct routes *routes, lid_t lid, lid_t other);
/* Gives a switch no groups at all. */
void routes_drop_groups(struct routes *routes, node_id node);

/* The first group from `group` on in which a switch's ports differ, or NO_GROUP. */
unsigned routes_next_group_difference(const struct routes *a, const struct routes *b, node_id node,
				      unsigned group);
/* The first LID from `lid` on for which a switch names different groups, or `end`. */
lid_t routes_next_group_of_difference(const struct routes *a, const struct routes *b, node_id node,
				      lid_t lid, lid_t end);
