/* paths: PathRecords, whose MTU, rate and SL are those of the route as it is programmed. */
#pragma once

#include "sm/sa/state.h"

enum { PATHS_PREFETCH_MAX = 32 };

sa_list_t list_paths, list_multipaths;

/*
 * On a large fabric, a path costs mostly cache misses, each of which leads to the next. Taking each
 * step for a whole batch lets them overlap. Any of the requests may be NULL or of another type.
 */
void paths_prefetch(const struct sa *sa, struct sa_request *const *requests, unsigned count);
