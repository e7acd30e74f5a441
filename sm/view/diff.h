/*
 * diff: how a fabric's cabling departs from the intended one.
 *
 * Nodes are matched by a description that is unique on both sides, and otherwise by port or node
 * GUID. So a plan needs no real GUIDs, and a replaced adapter is no difference.
 */
#pragma once

#include <jansson.h>

#include "ib/fabric.h"

/* Lists under "missing", "extra", "miswired", "missing_nodes" and "extra_nodes", and "matches". */
json_t *diff_cabling(const struct fabric *intended, const struct fabric *found);
