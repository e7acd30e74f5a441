/* paths: PathRecords, whose MTU, rate and SL are those of the route as it is programmed. */
#pragma once

#include "sm/sa/state.h"

sa_list_t list_paths, list_multipaths;
