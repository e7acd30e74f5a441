/* choice: the policy that follows from a file and the ledger's editions. Nothing is applied here.
 */
#pragma once

#include "sm/daemon/succession.h"

struct choice {
	struct policy *policy; /* with the options applied, and not yet shared */
	GBytes *shared;
	uint64_t mark; /* of the editions, if any of them limits the policy */
	struct error fault; /* why the ledger's policy cannot be used, or "" */
	bool would_open; /* that is because it lacks the partitions, and nobody removed them */
};

/* A copy of `written` with the options that override it. */
struct policy *choice_with_options(const struct daemon *daemon, const struct policy *written);
/* With that edition's shared part and the file's local one, or NULL. `shared` may be NULL. */
struct policy *choice_compose(const struct policy_source *file, const struct edition *edition,
			      GBytes **shared, struct error *err);
/*
 * The first edition that has partitions, limited by the others. If that cannot be used, the shared
 * part stays `fallback`, which they all limit.
 */
struct choice choice_make(struct daemon *daemon, const struct policy_source *file,
			  const struct editions *editions, GBytes *fallback);
void choice_clear(struct choice *choice);
