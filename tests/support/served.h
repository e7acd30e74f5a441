/* served: a small simulated fabric behind a server of its own, in a scratch folder. */
#pragma once

#include "hw/sim/server/link.h"
#include "hw/sim/server/server.h"

struct served {
	struct fabric *fabric;
	struct sim *sim;
	struct sim_server *server;
	char *folder, *socket;
};

/* Two hosts, nodes 0 and 1, on one switch. */
struct served *served_new(enum dialect dialect);
void served_free(struct served *served);

/* Makes a call, and returns its result. With `fd`, the connection is left open there. */
int64_t served_call(const struct served *served, struct link_call call, int *fd);
