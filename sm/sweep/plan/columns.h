/* What virtual_lids.c, which gives LIDs out, shares with virtual_routes.c. */
#pragma once

#include "sm/sweep/plan/private.h"

/* One LID's entries, in every table. */
struct column {
	bool used;
	bool stuck; /* some switch did not take its blanking, so nobody waits for it */
	port_id vport; /* NO_PORT while it only rests */
	uint64_t guid; /* 0 for one that is not served, and whose LID is merely kept from others */
	lid_t follows; /* the host's LID, or 0 for blank entries */
	uint64_t rests_until; /* NEVER until its blanking is written */
};

struct virtual_lids {
	struct column columns[LID_UNICAST_MAX + 1];
	lid_t end; /* none from here on is used */
	lid_t next_idle;
	uint64_t noted_waves;
	uint64_t due; /* when one that is waited for has rested */
	/* The last routes that were covered, and what became of them. */
	const struct routes *bare, *covered;
	lid_t laid[LID_UNICAST_MAX + 1]; /* in those: 1 more than `follows`, or 0 where unused */
};

#define for_each_column(all, column)                                                               \
	for (struct column * (column) = (all)->columns; (column) < (all)->columns + (all)->end;    \
	     (column)++)                                                                           \
		if ((column)->used)

static inline lid_t lid_of(const struct virtual_lids *all, const struct column *column)
{
	return column - all->columns;
}

static inline void forget_cover(struct virtual_lids *all)
{
	shared_release(g_steal_pointer(&all->bare));
	shared_release(g_steal_pointer(&all->covered));
}

static inline lid_t host_lid(const struct planner *planner, port_id vport)
{
	return planner->fabric->ports[endpoint_host(vport)].lid;
}

static inline bool is_up_on(const struct vport *vport, lid_t lid)
{
	return vport->state == PORT_ACTIVE && vport->lid == lid;
}
