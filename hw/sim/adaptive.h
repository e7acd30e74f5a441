/*
 * adaptive: switches that choose among the ports of a group, and adapters that can reorder.
 *
 * Every device is able unless it is told otherwise, and all is off at power-on.
 */
#pragma once

#include "hw/sim/sim.h"

/* What is not known of Mellanox's switches. Without the quirk, the opposite holds. */
enum adaptive_quirk {
	ADAPTIVE_REFUSES_WHILE_OFF, /* its adaptive tables take no Set until it is on */
	ADAPTIVE_OTHER_MODIFIER, /* the block lies elsewhere in the modifier, so all are block 0 */
	ADAPTIVE_OTHER_ENTRIES, /* it finds the port elsewhere in an entry, and so loses packets */
	ADAPTIVE_HIDES_PLAIN_TABLE, /* that reads as empty while it is on */
	ADAPTIVE_IGNORES_OFF, /* only a Set of the plain table turns it off */
	ADAPTIVE_STAYS_ON, /* and not even that does */
	ADAPTIVE_LACKS_RECOVERY,
	ADAPTIVE_QUIRK_COUNT
};

/*
 * These are for one node, or for all with NO_NODE, and outlast a reboot. The first makes a device
 * able or not, and clears its adaptive settings. A switch gets room for `groups`, or with 0 for the
 * usual number.
 */
void sim_set_adaptive(struct sim *sim, node_id node, bool able, unsigned groups);
void sim_set_adaptive_quirk(struct sim *sim, node_id node, enum adaptive_quirk quirk, bool on);
const char *sim_adaptive_quirk_name(enum adaptive_quirk quirk);

struct sim_adaptive_facts {
	unsigned switches; /* those that have it on */
	uint64_t entries; /* in force there, with a group */
	unsigned reordering_ports;
};

struct sim_adaptive_facts sim_adaptive_facts(struct sim *sim);
