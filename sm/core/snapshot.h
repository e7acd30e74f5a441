/*
 * snapshot: the fabric as its devices last acknowledged it. The sweep publishes one after each
 * change, and nothing in it changes afterwards. Successive ones share what is unchanged.
 */
#pragma once

#include "ib/routes.h"
#include "ib/vports.h"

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
	struct vports vports;
	/* NULL, or one that owns `lid_owners` and those of the devices that it has too. */
	const struct snapshot *base;
	unsigned own_devices; /* those that the base lacks */
	port_id self;
	lid_t top; /* of the fabric's own ports */
	port_id *lid_owners; /* LIDs 0 to `top` */
	uint32_t mlid_count; /* groups that every switch can hold */
};

/* Holds a reference to each part. `devices` may be NULL. Release with shared_release(). */
struct snapshot *snapshot_new(const struct fabric *fabric, const struct routes *routes,
			      struct device *const *devices, const struct policy *policy,
			      const struct grants *grants, port_id self);

/* The same for the fabric and the routes of `last`, with no work for each of their parts. */
struct snapshot *snapshot_follow(const struct snapshot *last, struct device *const *devices,
				 const struct policy *policy, const struct grants *grants);

/* The end port that has the LID, or the virtual port that has it to itself. */
static inline port_id snapshot_endpoint_by_lid(const struct snapshot *snapshot, lid_t lid)
{
	if (lid <= snapshot->top && snapshot->lid_owners[lid] != NO_PORT)
		return snapshot->lid_owners[lid];
	const struct vport *vport = vports_find_lid(&snapshot->vports, lid);

	return vport_in_service(vport) ? vport->id : NO_PORT;
}

/* A virtual port's LID gives its host. */
static inline port_id snapshot_port_by_lid(const struct snapshot *snapshot, lid_t lid)
{
	return endpoint_host(snapshot_endpoint_by_lid(snapshot, lid));
}

static inline lid_t snapshot_top_lid(const struct snapshot *snapshot)
{
	return MAX(snapshot->top, snapshot->vports.top);
}

/* The end port with that GUID if it has a LID, or the virtual port if it is in service. */
port_id snapshot_find_guid(const struct snapshot *snapshot, uint64_t guid);

/* These take an endpoint that the snapshot has. The second gives its first LID. */
static inline uint64_t snapshot_guid(const struct snapshot *snapshot, port_id endpoint)
{
	return is_vport(endpoint) ? vports_find(&snapshot->vports, endpoint)->guid :
				    snapshot->fabric->ports[endpoint].guid;
}

static inline lid_t snapshot_lid(const struct snapshot *snapshot, port_id endpoint)
{
	return (is_vport(endpoint) ? vports_find(&snapshot->vports, endpoint)->lid : 0) ?:
		       snapshot->fabric->ports[endpoint_host(endpoint)].lid;
}

/* The M_Key that an end port is known to hold, or 0. */
uint64_t snapshot_m_key(const struct snapshot *snapshot, port_id port);
