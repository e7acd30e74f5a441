/* links: what both ends of a cable agree on. A switch's port 0 stands for both ends of its own. */
#pragma once

#include "sm/sweep/state.h"

/* The far end of a cabled port, or port 0 itself. */
port_id link_peer(const struct sweep *sweep, port_id port);
/* False for a base port 0, which has no state, MTU or lanes of its own. */
bool port_has_link(const struct sweep *sweep, port_id port);

/* A link that is Armed or Active keeps what it has, since a change would take it down. */
uint8_t link_mtu(const struct sweep *sweep, port_id port);
uint8_t link_vls(const struct sweep *sweep, port_id port);
uint8_t link_hoq_lifetime(const struct sweep *sweep, port_id port);

/* The lane map and arbitration that the policy and the routes want for this port. */
void link_vl_tables(const struct sweep *sweep, port_id port, unsigned high_cap, unsigned low_cap,
		    struct vl_tables *tables);
