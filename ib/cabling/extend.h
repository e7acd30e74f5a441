/* extend: new equipment for a fabric, to see how it would be routed. */
#pragma once

#include "ib/fabric.h"

/*
 * `what` is a cable, as "leaf1[7] <-> spine2" (no port means the first free one); or a topology,
 * whose nodes are matched as for a comparison, and added if the fabric lacks them. No cable is
 * ever moved. After a failure the fabric is of no use.
 */
int fabric_extend(struct fabric *fabric, const char *what, struct error *err);
