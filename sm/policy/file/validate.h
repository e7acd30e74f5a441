/* validate: the checks that involve more than one setting, and the lookup of names. */
#pragma once

#include "sm/policy/file/document.h"

/* For a policy that has just been read from `root`, or that holds the defaults if that is NULL. */
void validate_policy(struct policy *policy, const struct item *root, struct faults *faults);

enum { IPOIB_QKEY = 0x0b1b, SCOPE_SUBNET = 2 };

/* The MGID that a declared group or, if it has none, the broadcast group of a partition gets. */
void multicast_mgid(const struct policy_multicast *group, uint16_t pkey, uint8_t mgid[16]);
bool mgid_is_ip(const uint8_t mgid[16]);
bool policy_has_raw_tables(const struct policy *policy);
