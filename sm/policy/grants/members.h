/*
 * members: the end ports of one fabric that each name in a policy stands for. A node
 * that is absent and yet cabled stands in for a virtual port, which has no name and is no manager.
 */
#pragma once

#include <glib.h>

#include "sm/policy/policy.h"

struct members;

/* It borrows the policy and the fabric. */
struct members *members_new(const struct policy *policy, const struct fabric *fabric,
			    port_id own_port);
void members_free(struct members *members);

/* The port_id of each, once. Only for a single GUID does the next call overwrite the array. */
const GArray *members_ports(struct members *members, const struct policy_member *member);

/* The ports that one entry of a group's `descriptions` brings in. The caller frees the array. */
GArray *members_by_pattern(struct members *members, const struct policy_group *group,
			   const char *pattern);
