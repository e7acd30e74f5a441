/*
 * rmpp: multi-packet messages, for programs that handle the segments themselves.
 *
 * Messages cross the simulator whole. For such a program this module plays the kernel at the far
 * end: it acknowledges and joins the segments that the program sends, and splits what the program
 * is to receive, a window at a time. Nothing is lost in between, so it needs no timer.
 */
#pragma once

#include <glib.h>

#include "hw/sim/endpoint.h"

enum { RMPP_TRANSFERS_MAX = 1024 };

/* All zeros to begin. Beyond RMPP_TRANSFERS_MAX, the oldest transfer is forgotten. */
struct rmpp {
	GQueue transfers;
};

void rmpp_clear(struct rmpp *rmpp);

/* A copy with `length` bytes of zeros for its MAD, in one block as from sim_receive(). */
struct sim_message *message_like(const struct sim_message *model, size_t length);

/*
 * Takes a packet with the Active flag from the program, and adds what it gets back to `outbox`.
 * Returns the whole message, to send and g_free(), if this packet ended one.
 */
struct sim_message *rmpp_from_program(struct rmpp *rmpp, const struct sim_message *packet,
				      GQueue *outbox);
/* Takes over a whole message for the program, and adds its first segment to `outbox`. */
void rmpp_to_program(struct rmpp *rmpp, struct sim_message *message, GQueue *outbox);

/* Gives a whole message the RMPP header of its first segment, as the kernel leaves it. */
void rmpp_stamp(struct sim_message *message);
