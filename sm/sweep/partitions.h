/* partitions: the P_Key tables of end ports, and of the switch ports that check them. */
#pragma once

#include "sm/sweep/state.h"

/* Makes new grants, if the policy or the end ports have changed. */
void partitions_update_grants(struct sweep *sweep);
void partitions_configure(struct sweep *sweep, port_id port);
/* An external switch port should check keys, and has room for them. */
bool partitions_are_enforced(const struct sweep *sweep, port_id port);

/* What an end port holds, in host order, into PKEYS_MAX entries. Returns how many, or 0 if unknown.
 */
unsigned partitions_held(const struct sweep *sweep, port_id port, uint16_t *keys);
/* Counts the end ports that hold a key which the grants would take away. Names one in `example`. */
unsigned partitions_count_losers(const struct sweep *sweep, port_id *example,
				 uint16_t *example_key);
