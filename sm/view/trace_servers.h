/* trace_servers: the paths between servers, or lists of nodes, rail by rail. */
#pragma once

#include "sm/view/trace.h"

/*
 * trace_path(), if each name is of one node. Otherwise the first path, with them all under "paths";
 * its "arrives" then speaks for all.
 */
json_t *trace_servers(const struct snapshot *snapshot, const struct readings *readings,
		      const char *from, const char *to, struct error *err);
