/* change: what it would mean to replace the running policy with another. Nothing is applied here.
 */
#pragma once

#include <jansson.h>

#include "sm/policy/policy.h"

/*
 * The report of `maism reload`, which never holds a secret:
 *   settings    [{setting, from, to, needs}]; `needs` is "reload", "bounce" or "restart"
 *   partitions  [{name, pkey, lost, demoted, gained, promoted}], each of those {count, ports}
 *   bounce      {count, ports}: where index 0 changes only once the link has been down
 * `fabric` may be NULL, before the first sweep; then only `settings` is filled.
 */
json_t *policy_compare(const struct policy *running, const struct policy *next,
		       const struct fabric *fabric, port_id own_port);
/* That report for people. Free it with g_free(). */
char *policy_comparison_text(const json_t *comparison);

/*
 * Readies `next`, which nobody else holds yet, to take the place of `running`: every setting that
 * needs a restart goes back to its running value. Compare the two first. Fails, and `next` must
 * then be dropped, if it cannot work with those values, would lock this manager out, or gives a
 * port of `fabric` (which may be NULL) more P_Keys than it holds.
 */
int policy_succeed(struct policy *next, const struct policy *running, const struct fabric *fabric,
		   port_id own_port, struct error *err);
