/*
 * hosts: the files that programs on a simulated host see in place of the machine's own.
 *
 * A host's folder stands for "/". It is made on first use, and holds the sysfs entries of one
 * device, empty stand-ins for its device files, and room for a manager's sockets and state.
 * A virtual machine is a host too, and its virtual port's id stands for its node.
 */
#pragma once

#include "hw/sim/sim.h"

/* libibumad takes ports 0 to 9 only. */
enum { HOST_PORTS_MAX = 9 };

struct hosts;

/* Makes a new folder whose name starts with `prefix`. */
int hosts_new(struct sim *sim, const struct fabric *fabric, const char *prefix,
	      struct hosts **hosts, struct error *err);
/* Removes that folder, with all that is in it. */
void hosts_free(struct hosts *hosts);

/* Brings a node's files up to date, and returns its folder; or NULL if they cannot be written. */
const char *hosts_refresh(struct hosts *hosts, node_id node);

/* The end port behind umad device number `index` of a node, or NO_PORT. */
port_id host_port(const struct fabric *fabric, node_id node, unsigned index);
