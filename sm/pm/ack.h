/* ack: what an operator says about findings. It always holds for both ends of a cable. */
#pragma once

#include <glib.h>

#include "sm/core/journal.h"
#include "sm/pm/draining.h"
#include "sm/pm/health.h"

/*
 * `request` has "port" (a list of ports, or of nodes for all of theirs), "action" ("silence",
 * "undo" or "reset") and perhaps "finding". Returns the ports that it changed, or NULL with nothing
 * done.
 */
GArray *ack_apply(struct health_watch *health, struct draining *draining,
		  const struct readings *readings, const json_t *request, struct journal *journal,
		  struct error *err);
