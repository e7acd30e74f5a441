/*
 * outage: tells a link that a reboot took down from one that its cable did.
 *
 * Both ends count a loss of the link, but an end that is reset forgets it. So a cable is to blame
 * only when both ends lived through the loss, which cannot be known until both answer again.
 */
#pragma once

#include "sm/core/readings.h"

enum outage { OUTAGE_NO_RESET, OUTAGE_RESET, OUTAGE_UNDECIDED };

/* `downs` are the port's losses of the link that are still unjudged. It must be in both polls. */
enum outage outage_judge(const struct readings *before, const struct readings *after, port_id port,
			 uint64_t downs);
