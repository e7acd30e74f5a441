/* problems: keeps the journal's open problems equal to the findings that nobody has acknowledged.
 */
#pragma once

#include "sm/core/journal.h"
#include "sm/pm/health.h"

/* More findings than this are counted in one problem, so that `status` stays readable. */
enum { PROBLEMS_MAX = 100 };

struct problems;

struct problems *problems_new(struct journal *journal);
void problems_free(struct problems *problems);

void problems_update(struct problems *problems, const struct readings *readings,
		     const struct health_watch *health, const struct policy_thresholds *thresholds);
void problems_close_all(struct problems *problems);
