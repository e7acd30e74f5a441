/* counters: what a data packet adds to them. */
#pragma once

#include "hw/sim/model.h"

/* As sim_count(), for data or packets that went on that VL. */
void sim_count_on_vl(struct sim *sim, port_id port, unsigned vl, enum counter counter,
		     uint64_t amount);
