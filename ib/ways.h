/* ways: every cable that a packet may take to a LID, where switches choose among ports. */
#pragma once

#include "ib/port_groups.h"

/* `hop` is the fewest in which a packet leaves by `exit`; the sender's own cable is the first. */
typedef void way_visitor(void *context, port_id exit, unsigned hop);

/*
 * Visits each port by which a packet from an end port may leave a node, once and nearest first. A
 * port of a group is passed over if it has no cable, as the switch does. False if some way ends
 * anywhere but at the end port `to`.
 */
bool routes_each_way(const struct routes *routes, const struct fabric *fabric, port_id from,
		     port_id to, lid_t lid, way_visitor *visit, void *context);
