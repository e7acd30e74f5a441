/* dialect: the two tables that smp/smp.h describes. They keep no state of their own. */
#pragma once

#include "sm/sweep/smp/smp.h"

extern const struct sweep_dialect infiniband_dialect, omnipath_dialect;
