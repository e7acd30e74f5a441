/* What the files that make and read grants share. */
#pragma once

#include "sm/policy/grants/grants.h"
#include "sm/policy/grants/members.h"

enum { END_SOURCE = 1, END_DESTINATION = 2, END_EITHER = 4 };

/* What one port or virtual port has, in place of what the arrays say. */
struct revision {
	struct shared shared;
	struct key_list *keys;
	uint8_t rule_ends[];
};

struct grants {
	struct shared shared;
	const struct policy *policy;
	struct arena *arena; /* owns the arrays */
	enum dialect dialect;
	uint16_t default_pkey;
	bool enforce;

	uint32_t port_count;
	const struct key_list **keys; /* by port; NULL for none */
	bool *faces_host; /* by port */

	struct trie *revisions[2]; /* by id: those of ports, and those of virtual ports */

	struct arena *groups_arena;
	struct granted_group *groups;
	unsigned group_count;

	uint8_t class_sl[SL_COUNT]; /* by class */
	uint8_t **rule_ends; /* by rule, then by port: END_ flags; NULL if a rule names no ports */
};

/* A partition's key in this dialect. */
static inline uint16_t grants_pkey_of(const struct grants *grants,
				      const struct policy_partition *partition)
{
	return partition->pkey ?: grants->default_pkey;
}

static inline const struct revision *grants_revision(const struct grants *grants, port_id port)
{
	const struct trie *revisions = grants->revisions[is_vport(port)];

	return revisions ? trie_find(revisions, port) : NULL;
}

/* The policy's partitions, or the open one that stands in for none. */
const struct policy_partition *grants_partitions(const struct grants *grants, unsigned *count);

/* Those of the fabric's own ports, and no groups. */
struct grants *grants_of_ports(const struct grant_basis *basis);
/* A copy that shares every part. */
struct grants *grants_copy(const struct grants *grants);
void grant_groups(struct grants *grants);
/* Those of virtual ports and of the ports to be worked out again, and their switch ports. */
void grant_revisions(struct grants *grants, const struct grant_basis *basis,
		     const port_id *endpoints, unsigned count);
/*
 * A list to g_free(), with `more` keys added in any order. Where a key is there twice the full one
 * holds. `index0` is 0, or one of them that takes index 0.
 */
struct key_list *key_list_extend(const struct key_list *list, const uint16_t *more, unsigned count,
				 uint16_t index0, enum dialect dialect);
void grant_keys(struct grants *grants, const struct fabric *fabric, struct members *members,
		const struct grants *limit);
void grant_qos(struct grants *grants, struct members *members);
