/*
 * refusing_verifier: makes the verifier refuse sound plans, as it would a faulty router's.
 *
 * It stands between the routers and the verifier, in the tests that mk/refusing_verifier.mk lists.
 * verify_routes() still tells the truth.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>

#define REFUSE_ALL UINT_MAX

/* The next `count` plans are refused for a lost path; 0 ends it. */
void verifier_refuse(unsigned count);
/* How many have been since that call. */
unsigned verifier_refusals(void);
/* Whether every plan that has port groups is refused too. */
void verifier_refuse_groups(bool refuse);
