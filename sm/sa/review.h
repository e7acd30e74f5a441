/* review: brings what the SA keeps into line with a new snapshot, at the cost of what differs. */
#pragma once

#include "sm/sa/state.h"

/* `sa->snapshot` is the new one already. */
void sa_review(struct sa *sa, const struct snapshot *old);
