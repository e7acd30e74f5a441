/* load: policy_load() and policy_parse(), for callers that want every fault and not the first. */
#pragma once

#include "sm/policy/faults.h"

/* Both return NULL if they added an error. */
struct policy *policy_read_file(const char *path, struct faults *faults);
/* With `keys` not NULL no file is opened: that text, unless it is "", stands for the keys file. */
struct policy *policy_read_text(const char *text, const char *path, const char *keys,
				struct faults *faults);
