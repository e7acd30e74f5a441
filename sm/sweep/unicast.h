/*
 * unicast: reads the switches' forwarding tables, and writes the plan's waves to them.
 *
 * `sweep->have` holds the entries that are in force. A block whose Set went unanswered is read
 * again before anything is planned on it.
 */
#pragma once

#include "sm/sweep/state.h"

/* The phases. Call each whenever the exchange is idle, until it returns true. */
bool unicast_read(struct sweep *sweep);
/* Stops early at a wave that must wait for packets to drain, or that a switch did not take. */
bool unicast_write(struct sweep *sweep);

bool unicast_is_complete(const struct sweep *sweep);
/* When unicast_write() can go on, or NEVER. */
uint64_t unicast_next_wave(const struct sweep *sweep);
/* How many blocks would have to be written for the switches to hold these routes. */
uint64_t unicast_count_differences(const struct sweep *sweep, const struct routes *routes);
