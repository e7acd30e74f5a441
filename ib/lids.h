/* lids: gives every addressable port its addresses, moving as few as it can. */
#pragma once

#include "ib/fabric.h"

struct lid_claim {
	uint64_t port_guid;
	lid_t lid;
};

struct lid_rules {
	uint8_t lmc; /* for host ports; a switch has one LID */
	lid_t limit; /* the highest LID to use; 0 for all that the switches' tables hold */
	uint64_t manager_guid; /* the port that must not go without, or 0 */
	/* These win over everything, and are kept free while their ports are away. */
	const struct lid_claim *pinned;
	unsigned pinned_count;
	/* LIDs given out earlier. An absent port's is used for another only when no other is free.
	 */
	const struct lid_claim *remembered;
	unsigned remembered_count;
	/* Those of virtual ports. They yield to a pin, to an Active port's LID, and in a shortage.
	 */
	const lid_t *reserved;
	unsigned reserved_count;
};

/* The highest LID that every switch's table holds. */
lid_t lids_limit(const struct fabric *fabric);

/*
 * A port takes, in this order: its pinned LID; the one it holds, if that is valid and aligned (in a
 * clash, the port for which it is remembered keeps it, and then the lower GUID); its remembered
 * one; the lowest free one. New LIDs go out switch by switch, in an order that does not depend on
 * node indexes. If there are too few, the manager and the switches come first, since others depend
 * on them. Returns how many ports are left with LID 0.
 */
unsigned lids_assign(struct fabric *fabric, const struct lid_rules *rules);
