/*
 * draining: takes cables with findings out of the routes, if the policy says so, and lets them
 * back.
 *
 * A drained cable carries no packets, so its silence proves little. When it has been quiet for long
 * enough it therefore returns on trial, where a fraction of the usual errors drains it again, for
 * twice as long. The trial ends once it has carried traffic cleanly.
 */
#pragma once

#include "sm/core/journal.h"
#include "sm/core/ledger.h"
#include "sm/core/readings.h"
#include "sm/policy/policy.h"

struct draining;

struct draining *draining_new(struct ledger *ledger, struct journal *journal);
void draining_free(struct draining *draining);
/* For a new master. Nobody has watched the cables meanwhile, so each wait begins again. */
void draining_resume(struct draining *draining);
/* The ledger keeps them for the next master. */
void draining_stand_down(struct draining *draining);

/* After health_judge(). A poll counts once, however often it is judged. Sets each `suspect`. */
void draining_follow(struct draining *draining, struct readings *readings,
		     const struct policy_drain *rules);
/* The cable at this port is a new one. */
void draining_forget(struct draining *draining, const struct fabric *fabric, port_id port);
