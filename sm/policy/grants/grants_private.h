/* What the files that make and read grants share. */
#pragma once

#include "sm/policy/grants/grants.h"
#include "sm/policy/grants/members.h"

enum { END_SOURCE = 1, END_DESTINATION = 2, END_EITHER = 4 };

struct grants {
	struct shared shared;
	const struct policy *policy;
	struct arena *arena; /* owns all that follows */
	uint16_t default_pkey;
	bool enforce;

	uint32_t port_count;
	const struct key_list **keys; /* by port; NULL for none */
	bool *faces_host; /* by port */

	struct granted_group *groups;
	unsigned group_count;

	uint8_t first_sl[SL_COUNT]; /* by class */
	uint8_t **rule_ends; /* by rule, then by port: END_ flags; NULL if a rule names no ports */
};

/* A partition's key in this dialect. */
static inline uint16_t grants_pkey_of(const struct grants *grants,
				      const struct policy_partition *partition)
{
	return partition->pkey ?: grants->default_pkey;
}

/* The policy's partitions, or the open one that stands in for none. */
const struct policy_partition *grants_partitions(const struct grants *grants, unsigned *count);

void grant_keys(struct grants *grants, const struct fabric *fabric, struct members *members,
		const struct grants *limit);
void grant_qos(struct grants *grants, struct members *members);
