/*
 * snapshot: the fabric as its devices last acknowledged it. The sweep publishes one after each
 * change, and nothing in it changes afterwards. Successive ones share what is unchanged.
 */
#pragma once

#include "ib/routes.h"

struct device;
struct grants;
struct policy;

struct snapshot {
	struct shared shared;
	uint64_t generation;
	/*
	 * The term as master in which these devices were programmed; 0 if they were only read. The
	 * SA answers from a snapshot of the present term, and from no other.
	 */
	uint64_t term;
	const struct fabric *fabric;
	const struct routes *routes;
	const struct device **devices; /* by node */
	const struct policy *policy;
	const struct grants *grants;
	/* NULL, or the fabric with the names that the policy heeds, where hosts now show others. */
	const struct fabric *named;
	port_id self;
	lid_t top;
	port_id *lid_owners; /* LIDs 0 to `top` */
	uint32_t mlid_count; /* groups that every switch can hold */
};

/* Holds a reference to each part. `devices` may be NULL. Release with shared_release(). */
struct snapshot *snapshot_new(const struct fabric *fabric, const struct routes *routes,
			      struct device *const *devices, const struct policy *policy,
			      const struct grants *grants, port_id self);

static inline port_id snapshot_port_by_lid(const struct snapshot *snapshot, lid_t lid)
{
	return lid <= snapshot->top ? snapshot->lid_owners[lid] : NO_PORT;
}

/* The M_Key that an end port is known to hold, or 0. */
uint64_t snapshot_m_key(const struct snapshot *snapshot, port_id port);
