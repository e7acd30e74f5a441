/* routes: Omni-Path's records of the way between two ports, and of how far apart switches are. */
#pragma once

#include "sm/sa/state.h"

sa_list_t list_trace;
sa_visit_t visit_costs;
