/* joins: MCMemberRecords. Who may create, join, leave and see a multicast group. */
#pragma once

#include "sm/sa/state.h"

sa_list_t list_members;
sa_change_t join_group, leave_group;
