/* cables: Omni-Path's CableInfoRecords, from what the modules said when they were last read. */
#pragma once

#include "sm/sa/state.h"

sa_list_t list_cables;
