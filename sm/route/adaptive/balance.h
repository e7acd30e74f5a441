/*
 * balance: leaves out the choices that would overload a thin spine, or any other cable, if each
 * switch spread its packets evenly.
 *
 * A channel's price rises from pass to pass while its load is above the usual. The dearer a way is
 * than the static ones, the fewer classes may take it, and which those are follows from a fixed
 * draw. So a small change of the fabric changes few groups, although nothing is remembered.
 */
#pragma once

#include "sm/route/adaptive/choices.h"

/* Whether a fat tree is so nearly complete that there is nothing to leave out. */
bool balance_is_needless(const struct graph *graph, const struct levels *levels);

/*
 * Sets `used` and `grouped` to a part of what they were at first. A way that costs up to `slack`
 * more than the static ones is taken by all classes, and one that costs 1 more than that by none.
 */
void balance_choices(struct choices *choices, const struct choice_order *order, float slack);
