/*
 * granted: the groups that exist because the policy says so, IPoIB's broadcast groups above all.
 *
 * Each parameter is the one that the policy states, or else the one that the group was found with,
 * or else the default. A group that gets no MLID waits for the next that comes free.
 */
#pragma once

#include "sm/sa/groups.h"

/* At the start of a term, and after a change of the policy or the fabric. Both review all groups.
 */
void granted_start(struct sa *sa);
void granted_review(struct sa *sa);
/* Gives MLIDs that have come free to the groups that wait. Returns NEVER. */
uint64_t granted_step(struct sa *sa);
bool granted_includes(const struct sa *sa, const uint8_t *mgid);

/*
 * IPoIB joins its other groups with the parameters that it has for the broadcast group. Before such
 * a join is judged, this learns them if ours are a guess, and passes ours on to the group joined.
 */
void granted_hear_ipoib_join(struct sa *sa, const struct sa_request *request);
