/* compare: how a fabric's cabling departs from a plan. It costs a few steps for each port. */
#pragma once

#include <glib.h>

#include "ib/cabling/matching.h"
#include "ib/topology/cabling_plan.h"

enum departure_kind {
	DEPARTURE_MISSING, /* `intended`; both its ports are empty or away */
	DEPARTURE_EXTRA, /* `found[0]` */
	DEPARTURE_MISWIRED, /* `intended`, and one or two cables that are in its ports instead */
	DEPARTURE_RATE, /* `found[0]` is narrower or slower than `intended` */
	/* These name port 0 of a node. Its cables are departures of their own. */
	DEPARTURE_MISSING_NODE,
	DEPARTURE_EXTRA_NODE,
	/* These are worth knowing, but no faults. */
	DEPARTURE_REPLACED, /* another switch has the cables of the intended one */
	DEPARTURE_UNPLANNED, /* `found[0]` joins two nodes of a partial plan that does not list it
			      */
};

/* Each port is one end of a cable, in the plan's fabric or in the found one; or NO_PORT. */
struct departure {
	enum departure_kind kind;
	port_id intended, found[2];
};

enum cable_verdict {
	CABLE_UNJUDGED,
	CABLE_AS_PLANNED,
	CABLE_EXTRA,
	CABLE_MISWIRED,
	CABLE_OFF_RATE
};

enum compare_flag {
	COMPARE_PART = 1, /* the plan is of a part of the fabric, so nothing is extra */
};

/* It lasts as long as both fabrics stay as they are. */
struct comparison {
	struct matching matching;
	GArray *departures;
	uint8_t *verdicts; /* enum cable_verdict, by found port; alike at both ends */
	unsigned faults; /* cables that are missing, extra, miswired or off their rate */
	unsigned internal_links,
		outside_links; /* not compared: inside switches, and beyond a part */
	unsigned faster_links; /* than the plan says */
};

struct comparison *cabling_compare(const struct cabling_plan *plan, const struct fabric *found,
				   unsigned flags);
void comparison_free(struct comparison *comparison);
