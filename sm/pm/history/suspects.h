/* suspects: the cables that may have slowed a job, and how likely each is. */
#pragma once

#include "sm/pm/history/troubles.h"
#include "sm/policy/policy.h"

struct evidence {
	const struct fabric *fabric;
	const struct usage *usage;
	const struct troubles *troubles;
	const struct policy_thresholds *thresholds;
};

struct suspect {
	double score;
	port_id ends[2]; /* the worse first */
	bool one_sided; /* the far end has had another cable since, and counts with that */
	unsigned cuts;
	const struct stint *slowest;
};

/* Whether this is the one end by which its cable is listed. */
bool evidence_leads(const struct evidence *evidence, port_id port);
/* Of struct suspect, the likeliest cause first. */
GArray *suspects_rank(const struct evidence *evidence);
json_t *suspect_json(const struct evidence *evidence, const struct suspect *suspect);
