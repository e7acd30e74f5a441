/*
 * server: opens a simulated fabric to other processes, through a Unix socket.
 *
 * Programs that run under the preload library get umad and issm devices, sysfs and port events from
 * it, and `sim ctl` sends it commands. It runs on a thread of its own, so a daemon may use the same
 * simulator in process. No client can hold it up.
 */
#pragma once

#include "hw/sim/sim.h"

struct sim_server;

/*
 * `fabric` is what `sim` was made from, with SIM_CLOCK_REAL. Calls are answered as soon as `path`
 * exists. The hosts' files go in a new folder beside it.
 */
int sim_server_start(struct sim *sim, const struct fabric *fabric, const char *path,
		     struct sim_server **server, struct error *err);
/* To its programs, their device has gone. Removes the socket and the folder. Takes NULL. */
void sim_server_stop(struct sim_server *server);
