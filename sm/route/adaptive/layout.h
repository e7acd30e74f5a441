/*
 * layout: turns choices into each switch's numbered groups.
 *
 * Classes that one cut would change together share a group, and others do not while there is room,
 * so that a repair edits a group where it stands and no entry changes. In a fat tree a leaf thus
 * has a group for each other leaf, and a spine one for each other pod. In a smaller table equal
 * groups are merged. If that is not enough the most useful stay, and each other entry takes the
 * largest of those that it may use, or none.
 */
#pragma once

#include "sm/route/adaptive/choices.h"

/* NULL if no switch has a group. */
struct port_groups *layout_groups(const struct choice_order *order, const struct choices *choices);
