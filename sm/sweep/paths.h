/* paths: the directed route to each node, along the cables that the model holds now. */
#pragma once

#include "ib/smp.h"
#include "sm/sweep/state.h"

/* Finds which nodes are in reach and by which way, if a cable has gone since it last did. */
void paths_update(struct sweep *sweep);
/* Whether the route to some node leaves by this cabled port. */
bool paths_use(const struct sweep *sweep, port_id exit);
/* To the device that has this port, arriving by it if that is an adapter. False if there is none.
 */
bool path_to(struct sweep *sweep, port_id port, struct smp_path *path);
/* One hop further, out of the port. */
bool path_through(struct sweep *sweep, port_id port, struct smp_path *path);
