/* blockers: a switch that takes no table holds up every later wave. In the end it is cut off. */
#pragma once

#include "sm/sweep/state.h"

/* It has failed a wave once more. */
void blocker_note(struct sweep *sweep, node_id node);
/*
 * Cuts off the switches that forward but have never answered us, before tables change around them.
 * False if one of those, or a switch whose table could not be read, first gets another chance.
 */
bool blockers_isolate_hidden(struct sweep *sweep);
