/* review: what `maism check` says about a policy that is valid: its risks, and who gets what. */
#pragma once

#include <jansson.h>

#include "sm/policy/faults.h"
#include "sm/policy/grants/grants.h"

/* Warnings that need no fabric. */
void review_policy(const struct policy *policy, struct faults *faults);
/* A warning for each GUID or pattern among the members that matches nothing. */
void review_members(const struct policy *policy, const struct fabric *fabric,
		    const struct vports *vports, struct faults *faults);
/* An error for each set of keys that a port cannot hold, and each group MTU that no link has. */
void review_capacity(const struct grants *grants, const struct fabric *fabric,
		     struct faults *faults);
/*
 * Adds the faults that show only on a fabric, and returns
 *   partitions  [{name, pkey, full, limited}], with counts of ports
 *   grants      [{index0, full, limited, ports}], one for each set of partitions that ports have
 */
json_t *review_fabric(const struct policy *policy, const struct fabric *fabric,
		      struct faults *faults);

/* The first few of `count` ports by name. `ports` holds some or all, from json_port(). */
void review_append_ports(GString *text, const json_t *ports, size_t count);
