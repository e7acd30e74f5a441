/*
 * pass: the order of the sweep's phases, and when they run.
 *
 *   look -> survey -> LIDs -> read tables -> plan -> unicast waves -> ports -> multicast
 *        -> Armed -> Active -> publish
 *
 * A phase starts its requests and returns, and the next begins when all have ended. Whoever is not
 * master stops after the survey.
 */
#pragma once

#include "sm/sweep/state.h"

struct pass *pass_new(void);
void pass_free(struct pass *pass);

/* Starts a pass if one is due, and takes the running one as far as it goes. Returns when to call
 * again. */
uint64_t pass_step(struct sweep *sweep);
bool pass_is_running(const struct sweep *sweep);
/* Stops at once, with no further request. */
void pass_abort(struct sweep *sweep);
