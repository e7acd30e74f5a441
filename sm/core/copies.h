/* copies: how much of the ledger each of the other managers has. HA publishes it. */
#pragma once

#include <jansson.h>

#include "sm/core/ledger.h"
#include "sm/core/subnet.h"

struct policy;

/* A manager that has been silent for this long is no longer waited for. */
#define COPY_LIFETIME SECONDS(2)

struct copies {
	struct shared shared;
	unsigned count;
	struct copy {
		uint64_t port_guid;
		char name[128];
		bool awaited; /* it answers, and takes copies */
		uint64_t reached[LANE_BULK]; /* it has every change of the lane up to this one */
	} at[];
};

/*
 * Whether every standby that is awaited has the lane's changes up to `sequence` on its disk.
 * All that lack them, awaited or not, are added to the array `lacking` (or
 * NULL) as {"name", "guid"}. For any thread and a merged lane; tasks are woken when the
 * answer may have changed. One that answers but makes no headway stays awaited, so set a deadline.
 */
bool copies_have(struct subnet *subnet, enum ledger_lane lane, uint64_t sequence, json_t *lacking);
/* This manager has a key for copies, and takes no policy that is not signed with it. */
bool copies_are_authenticated(struct subnet *subnet);
/* Ports hold M_Keys, yet there is no key to sign copies with, so any host may have sent one. */
bool copies_are_exposed(struct subnet *subnet, const struct policy *policy);
