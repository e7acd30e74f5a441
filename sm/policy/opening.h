/* opening: tells a policy that widens access by accident from one that is meant to. */
#pragma once

#include "sm/policy/policy.h"

/*
 * Fails if `next` does what a file that was cut short would: it lets all hosts reach each other, it
 * widens access by leaving lines out, or it leaves out an M_Key, the enforcement of a plan, or the
 * part of that plan which running links are in. `fabric` may be NULL.
 */
int policy_check_opening(const struct policy *next, const struct policy *running,
			 const struct fabric *fabric, port_id own_port, struct error *err);

/* A host to which both `next` and `stale` give a key that `running` does not, or NO_PORT. */
port_id policy_find_regainer(const struct policy *next, const struct policy *running,
			     const struct policy *stale, const struct fabric *fabric,
			     port_id own_port);
