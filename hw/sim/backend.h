/* backend: the ports of one simulated node, behind the operations of "hw/hw.h". */
#pragma once

#include "hw/hw.h"
#include "hw/sim/sim.h"

/* The device is called "sim0", and its clock is the simulator's. */
struct hw_backend *sim_backend_new(struct sim *sim, node_id node);
/* Close its ports first. */
void sim_backend_free(struct hw_backend *backend);
