/* What the master's side and the standby's share. */
#pragma once

#include "sm/sweep/warm/warm.h"

enum {
	SEGMENT_LIDS = 32 * LFT_BLOCK,
	SEGMENTS_MAX = LID_UNICAST_MAX / SEGMENT_LIDS + 1,
	/* A switch's record: its top, and digests of its ports and of each segment of its table. */
	RECORD_TOP = FIELD(0, 0, 32),
	RECORD_PORTS = FIELD(4, 0, 32),
	RECORD_FIRST_SEGMENT = FIELD(8, 0, 32),
	RECORD_SIZE_MAX = 8 + 4 * SEGMENTS_MAX,
	/* Under this key is the port GUID of the master that keeps the records. */
	KEEPER_KEY = 0,
	RECORD_GUID = FIELD(0, 0, 64),
};

struct switch_copy {
	uint32_t record_seen; /* a digest of the record that it was last compared with */
	uint32_t stale_segments; /* a bit for each */
	lid_t top;
	bool is_whole; /* its table is read or being read, and no read has failed */
};

struct warm {
	struct model *model;
	struct slices *slices;

	uint64_t recorded_generation, next_recording;
	/* The snapshots with which this round began, and the last that ended. Or NULL. */
	const struct snapshot *recording, *recorded;
	node_id next_recorded; /* NO_NODE between rounds */

	struct routes *copy;
	struct switch_copy *switches; /* by node */
	uint64_t keeper; /* 0 if the ledger names none */
	uint64_t compared_sequence, next_comparison;
	node_id next_copied;
};

static inline unsigned record_size(lid_t top)
{
	return 8 + 4 * (top / SEGMENT_LIDS + 1);
}

uint32_t digest_bytes(const uint8_t *bytes, size_t size);
/* As this manager knows the switch, with these routes up to `top`. */
void digest_switch(const struct model *model, const struct routes *routes, node_id node, lid_t top,
		   uint8_t *record);
