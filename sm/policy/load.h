/* load: policy_load() and policy_parse(), for callers that want every fault and not the first. */
#pragma once

#include "sm/policy/faults.h"

/* Both return NULL if they added an error. */
struct policy *policy_read_file(const char *path, struct faults *faults);
/* With `keys` not NULL, that text stands for the keys file; "" for one that sets nothing. */
struct policy *policy_read_text(const char *text, const char *path, const char *keys,
				struct faults *faults);
