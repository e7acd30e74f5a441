/* switch_info: the one attribute that describes a switch as a whole. */
#pragma once

#include "sm/sweep/state.h"

struct operation switch_info_at(const struct sweep *sweep, node_id node,
				const struct operation_type *type);
/* Files any reply. PortStateChange is filed as 0, so that an echo never clears it by accident. */
void switch_info_note(struct sweep *sweep, const struct operation *operation, const uint8_t *info);

/* These set one field, and the policy's lifetime with it, unless the switch has them already. */
void switch_set_unicast_top(struct sweep *sweep, node_id node, lid_t top);
void switch_set_multicast_top(struct sweep *sweep, node_id node, unsigned mlid_count);
lid_t switch_unicast_top(const struct sweep *sweep, node_id node);
