/* writes: what a change of routes costs on InfiniBand, in SMPs. */
#pragma once

#include "sm/route/plan.h"

/* An adaptive table has 16 LIDs or 2 groups in a block, and a plain one 64 LIDs. */
unsigned writes_between(const struct routes *old, const struct routes *now, bool adaptive);
/* Of the first `count` waves. */
unsigned writes_of_waves(const struct routes *have, const struct waves *waves, unsigned count,
			 bool adaptive);
