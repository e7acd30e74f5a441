/*
 * matching: which node of a real fabric each node of an intended one stands for.
 *
 * The surest evidence goes first: the description, a GUID, the name as a cabling plan would spell
 * it, and last a host's name alone. A name counts only if no other node that is left has it.
 * A switch that none of these finds is the one that has most of its neighbours.
 */
#pragma once

#include "ib/topology/cabling_plan.h"

enum match { UNMATCHED, BY_NAME, BY_GUID, BY_NEIGHBOURS };

struct matching {
	const struct cabling_plan *plan;
	const struct fabric *intended, *found;
	node_id *twins; /* by intended node: the found one, or NO_NODE */
	uint8_t *how; /* enum match, by found node */
};

struct matching matching_make(const struct cabling_plan *plan, const struct fabric *found);
void matching_free(struct matching *matching);
/* The found port that an intended one stands for, or NO_PORT. */
port_id matching_port(const struct matching *matching, port_id id);
bool port_joins_aggregation_node(const struct fabric *fabric, port_id port);
