/* partitions: the policy's partitions and the tenants, side by side. */
#pragma once

#include "sm/core/control.h"

/*
 * "partitions": a list, with the members if "members" is true; or with "partition", that one and
 * its members. Its state is a `struct tenants` of its own, and its calls must not overlap.
 */
extern const struct control_command partition_views[];
