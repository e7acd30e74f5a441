/* device_groups: the policy's groups as Omni-Path's tools see them, and each device's live ports.
 */
#pragma once

#include "sm/sa/state.h"

sa_list_t list_group_names, list_group_members;
sa_visit_t visit_device_tree;
