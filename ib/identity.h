/* identity: what a NodeInfo says its device is, and by which port it was asked. */
#pragma once

#include "ib/fabric.h"

struct identity {
	uint64_t guid, port_guid;
	unsigned type, port_count, local_port;
};

/* Fills in all of it. False if no device can be so. */
bool identity_read(enum dialect dialect, const uint8_t *node_info, struct identity *id);

/* That of an Omni-Path adapter's port follows from its node's. 0 for a port beyond the fourth. */
uint64_t hfi_port_guid(uint64_t node_guid, unsigned number);

static inline bool identity_fits(const struct identity *id, const struct node *node)
{
	return node->type == id->type && node->port_count == id->port_count;
}
