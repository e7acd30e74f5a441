/* What the master's side and the standby's share. */
#pragma once

#include "ib/adaptive_tables.h"
#include "sm/sweep/warm/warm.h"

enum {
	SEGMENT_LIDS = 32 * LFT_BLOCK,
	SEGMENTS_MAX = LID_UNICAST_MAX / SEGMENT_LIDS + 1,
	/* A switch's record: its top, and digests of its ports and of each segment of its table. */
	RECORD_TOP = FIELD(0, 0, 32),
	RECORD_PORTS = FIELD(4, 0, 32),
	RECORD_FIRST_SEGMENT = FIELD(8, 0, 32),
	/* After those, if it has adaptive routing on: the tops of its tables, and a digest. */
	RECORD_GROUP_TOP = FIELD(0, 0, 16),
	RECORD_ENTRY_TOP = FIELD(2, 0, 16),
	RECORD_GROUPS = FIELD(4, 0, 32),
	RECORD_GROUPS_SIZE = 8,
	RECORD_SIZE_MAX = 8 + 4 * SEGMENTS_MAX + RECORD_GROUPS_SIZE,
	/* Under this key is the port GUID of the master that keeps the records. */
	KEEPER_KEY = 0,
	RECORD_GUID = FIELD(0, 0, 64),
};

struct switch_copy {
	uint32_t record_seen; /* a digest of the record that it was last compared with */
	uint32_t stale_segments; /* a bit for each */
	lid_t top;
	bool adapts, stale_groups;
	struct adaptive_form form; /* if it adapts */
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

/* Makes the copy large enough. */
void copy_cover(struct warm *warm, node_id node, lid_t top);
void copy_block_failed(struct model *model, const struct operation *operation, int status);

/* adaptive.c. Both digests are 0 for static routes. */
uint32_t digest_groups(const struct routes *routes, node_id node);
uint32_t digest_entries(const struct routes *routes, node_id node, lid_t first, lid_t end);
/* Fills in the end of the master's record, and returns its size. */
unsigned record_groups(const struct model *model, node_id node, uint8_t *end);
/* `end` is that part of a record, or NULL if it has none. */
void copy_compare_groups(struct warm *warm, node_id node, const uint8_t *end);
/* Adds the reads that are due. True if they bring the static ports too. */
bool copy_add_adaptive(struct warm *warm, node_id node);
