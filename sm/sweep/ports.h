/*
 * ports: takes the dirty ports through set-up to Active. These are phases, in this order; each only
 * starts its requests. A port that fails at one is left out of the rest, and stays dirty.
 */
#pragma once

#include "sm/sweep/state.h"

bool ports_begin(struct sweep *sweep);
bool ports_write_keys(struct sweep *sweep);
bool ports_write_info(struct sweep *sweep);
bool ports_write_lanes(struct sweep *sweep);
bool ports_arm(struct sweep *sweep);
bool ports_await_neighbours(struct sweep *sweep);
bool ports_activate(struct sweep *sweep);
bool ports_finish(struct sweep *sweep);

/* An operation's fill() call, for a Set of the physical state that is its `value`. */
void port_fill_physical_state(struct sweep *sweep, const struct operation *operation,
			      uint8_t *info);
