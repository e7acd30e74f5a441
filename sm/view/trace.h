/* trace: the way that packets take from one port to another, hop by hop. */
#pragma once

#include <jansson.h>

#include "sm/core/readings.h"
#include "sm/core/snapshot.h"

/* NULL if a name is at fault. A path that ends early has "arrives" false. `readings` may be NULL.
 */
json_t *trace_path(const struct snapshot *snapshot, const struct readings *readings,
		   const char *from, const char *to, struct error *err);
