/*
 * look: brings the model up to date with the devices. It changes nothing on them, except that a
 * master clears PortStateChange.
 *
 * Requests are remembered until a look runs, or start at once if one is running.
 */
#pragma once

#include "sm/sweep/state.h"

/* Reads all the ports of a switch, or one host port and its cable. */
void look_request(struct sweep *sweep, port_id port);
/* Reads this port alone, and finds what is behind it. It is a switch's, or our own. */
void look_request_probe(struct sweep *sweep, port_id port);
/* Asks a switch only whether anything has changed. */
void look_request_poll(struct sweep *sweep, node_id node);
/* Tries again whatever has stayed silent. */
void look_request_retries(struct sweep *sweep);

void look_start(struct sweep *sweep);
/* Call it whenever the exchange is idle, until it returns true. */
bool look_conclude(struct sweep *sweep);
/* Forgets what was in progress, after exchange_cancel(). */
void look_abandon(struct sweep *sweep);

/* For cabling.c: a probe has reached this port, and so its node needs reading. */
void look_at_found(struct sweep *sweep, port_id port, bool is_new);

bool own_link_is_up(const struct sweep *sweep);
