/*
 * topology: fabrics that come from files and generators, and go back to files.
 *
 * A TOPOLOGY is a generator, or the path of one of TOPOLOGY_FILES, whose kind is told from what it
 * holds. A generator is KIND:SIZE[:SIZE...][,OPTION...]:
 *
 *   fattree2:RADIX[:LEAVES]   torus:6x6x6:HOSTS    dragonfly:SWITCHES:GLOBALS:HOSTS
 *   fattree3:RADIX[:PODS]     hyperx:12x8:HOSTS    dragonfly+:RADIX:GROUPS
 *   random:SWITCHES:DEGREE:HOSTS
 *
 * with the options drop-links=SHARE, drop-hosts=SHARE, shuffle, rails=N, rate=4xEDR and seed=N. Its
 * hosts come first, from "node00000 mlx5_0" on, and then switches such as "leaf0" and "spine0".
 *
 * Nodes are in the order of the file. Every node and every addressable port has a GUID of its own,
 * and both ends of a cable have the same rate, never unknown. LIDs are as the file gives them, so
 * they may be missing or clash: see lids_assign(). States, MTUs, lanes and capacities are 0.
 */
#pragma once

#include <stdio.h>

#include "ib/fabric.h"

#define TOPOLOGY_FILES                                                                             \
	"the output of ibnetdiscover, iblinkinfo or `opareport -o topology`, a .lst link list, "   \
	"an "                                                                                      \
	"ibsim net, an ibdiagnet topology file, an NDT sheet or a topoconfig file"

/* For a command's --help. */
#define TOPOLOGY_HELP                                                                              \
	"TOPOLOGY is a file: " TOPOLOGY_FILES ". Or it is one of fattree2:RADIX[:LEAVES], "        \
	"fattree3:RADIX[:PODS], torus:6x6x6:HOSTS, hyperx:12x8:HOSTS, "                            \
	"dragonfly:SWITCHES:GLOBALS:HOSTS, dragonfly+:RADIX:GROUPS and "                           \
	"random:SWITCHES:DEGREE:HOSTS. Options may follow, as in "                                 \
	"fattree2:8,drop-links=0.1,drop-hosts=0.1,shuffle,rails=4,rate=4xHDR,seed=2."

enum { TOPOLOGY_NODES_MAX = 1 << 17, TOPOLOGY_PORTS_MAX = 1 << 22, TOPOLOGY_BYTES_MAX = 1 << 28 };

/*
 * A topology whose links all have Omni-Path speeds is of that dialect, whatever `dialect` says.
 * For Omni-Path, links that name no speed of that dialect become 4x25G, and an adapter's port GUIDs
 * follow from its node GUID, as an HFI's do.
 */
int topology_load(const char *topology, enum dialect dialect, struct fabric **fabric,
		  struct error *err);
/* The same for a file's text, which ends in a NUL. Errors begin with `name`. */
int topology_parse(const char *name, const char *text, enum dialect dialect, struct fabric **fabric,
		   struct error *err);

/* The nodes that are present, in order, as ibnetdiscover writes them. The caller checks `out`. */
void topology_write(const struct fabric *fabric, FILE *out);
