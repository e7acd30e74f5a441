/* twin: a simulated fabric that starts live, as `maism doctor` found a real one. */
#pragma once

#include "hw/sim/sim.h"
#include "ib/twin/twin.h"

/*
 * The twin must outlive the simulator, and its dialect holds. No port has a manager or an M_Key.
 * `lacking` is set to how many of its answers are missing, or are beyond a simulated device.
 */
struct sim *sim_new_twin(const struct twin *twin, const struct sim_options *options,
			 unsigned *lacking);
