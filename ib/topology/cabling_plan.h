/* cabling_plan: a topology that says what should be, so it matters what its file leaves open. */
#pragma once

#include "ib/fabric.h"

/* Release it with shared_release(). */
struct cabling_plan {
	struct shared shared;
	struct fabric *fabric; /* a width or a speed that the file does not give is 0 */
	struct guid_index *made_up; /* the GUIDs that a reader had to invent */
	bool totals_only; /* it gives each link's Gb/s, and no number of lanes */
};

/* As topology_load() and topology_parse(). */
int cabling_plan_load(const char *topology, enum dialect dialect, struct cabling_plan **plan,
		      struct error *err);
int cabling_plan_parse(const char *name, const char *text, enum dialect dialect,
		       struct cabling_plan **plan, struct error *err);

/* Whether the file gives that GUID. An end port's may stand in for its node's, which is then open.
 */
bool cabling_plan_states_port_guid(const struct cabling_plan *plan, port_id port);
bool cabling_plan_states_node_guid(const struct cabling_plan *plan, node_id node);
