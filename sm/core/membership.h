/* membership: what the SA needs written to devices. It publishes this, and the sweep writes it. */
#pragma once

#include "ib/fabric.h"

struct mlid_member {
	uint64_t port_guid; /* the physical port's, even if it joined under an alias */
	bool receives; /* a mere sender needs the tree at its switch, but no output */
};

/* Everybody in the groups that share one MLID. The sweep skips one whose address is unchanged. */
struct mlid_members {
	struct shared shared;
	unsigned count;
	struct mlid_member members[];
};

struct alias_guid {
	uint64_t port_guid, guid;
	uint8_t index; /* in the port's GUID table, from 1 */
};

/* Whoever makes one gives it a destructor that frees the arrays and releases their elements. */
struct membership {
	struct shared shared;
	/* The term that it is for. A new master leaves multicast tables alone until it has one. */
	uint64_t term;
	unsigned mlid_count;
	const struct mlid_members **mlids; /* by MLID - MLID_FIRST; NULL where unused */
	unsigned alias_count;
	struct alias_guid *aliases;
};
