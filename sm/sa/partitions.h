/* partitions: VFInfoRecords, by which Omni-Path's job scripts look up their P_Key and SL. */
#pragma once

#include "sm/sa/state.h"

sa_list_t list_partitions;
