/*
 * chart: the cables, LIDs and forwarding tables of one moment, as a list of changes to an earlier
 * chart. Nodes go by GUID, so it can be read into any fabric that has them.
 */
#pragma once

#include <glib.h>

#include "ib/port_groups.h"

/* Of a snapshot. All zeros is the empty chart. */
struct chart {
	const struct fabric *fabric;
	const struct routes *routes;
};

/* Holds the parts of `chart`, in place of those that `*place` held. */
void chart_keep(struct chart *place, struct chart chart);
/* Whether `after` may be written as changes to `before`: no node's index has changed hands. */
bool chart_follows(struct chart before, struct chart after);
GByteArray *chart_write(struct chart before, struct chart after);

/* These numbers are stored. */
enum chart_part {
	CHART_PORTS, /* by number: GUID, LID, far end and rate */
	CHART_EXITS, /* by LID: the static port */
	CHART_GROUPS, /* by group: its ports */
	CHART_GROUP_OF, /* by LID */
	CHART_PART_COUNT
};

/* New values for some neighbouring entries of one node. */
struct chart_change {
	enum chart_part part;
	node_id node;
	uint32_t first, count;
	const uint8_t *data;
};

/* A chart that is being read. Its indexes never change. */
struct replay {
	struct fabric *fabric;
	struct routes *routes;
};

/* With the nodes of `fabric`, all absent, and room for LIDs up to `top`. */
struct replay replay_new(const struct fabric *fabric, lid_t top);
void replay_clear(struct replay *replay);
/*
 * The next change from `*at` on that the replay has a place for, cut to that place. False at the
 * end, where `*at` is `size` unless the bytes are no chart.
 */
bool replay_next(const struct replay *replay, const uint8_t *bytes, size_t size, size_t *at,
		 struct chart_change *change);
void replay_apply(struct replay *replay, const struct chart_change *change);
/* For the two parts that go by LID: whether the change gives it another value. */
bool replay_differs(const struct replay *replay, const struct chart_change *change, lid_t lid);
