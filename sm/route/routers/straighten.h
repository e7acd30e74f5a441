/*
 * straighten: polishing leaves detours in the entries that no path between hosts uses any more.
 * Port groups would lead hosts into them, so they go back to shortest paths.
 */
#pragma once

#include "sm/route/routers/forest.h"

void straighten_forest(struct forest *forest);
