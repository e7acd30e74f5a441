/*
 * diff: how a fabric's cabling departs from the intended one.
 */
#pragma once

#include <jansson.h>

#include "ib/fabric.h"

/*
 * Lists under "missing", "extra", "miswired", "missing_nodes" and "extra_nodes"; "matches"; and
 * "internal_links", the number of links inside switches that were not compared.
 */
json_t *diff_cabling(const struct fabric *intended, const struct fabric *found);
