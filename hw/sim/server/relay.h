/* relay: carries MADs between a program's socket and its endpoint, and never waits for either. */
#pragma once

#include "hw/sim/server/link.h"
#include "hw/sim/server/rmpp.h"

struct relay {
	int fd;
	struct sim_endpoint *endpoint;
	uint32_t raw_agents; /* a bit for each that does its own RMPP */
	GQueue outbox; /* of struct sim_message: what the socket has not taken yet */
	struct rmpp rmpp;
};

/* Leaves the socket and the endpoint to the caller. */
void relay_clear(struct relay *relay);

/* Returns the agent's number, or the kernel's error. */
int relay_register(struct relay *relay, const struct link_agent *agent);

/* Sends on one batch of what the program wrote. Returns its size, or -EPIPE if the program left. */
int relay_from_program(struct relay *relay);
/* Returns 0 when all has been passed on, -EAGAIN if the socket is full, and else it is the end. */
int relay_to_program(struct relay *relay);
