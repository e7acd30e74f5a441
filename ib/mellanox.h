/*
 * mellanox: the attributes of Mellanox's and NVIDIA's own, and which devices have them. A device
 * that lacks one may not even answer, so only those that are known to are asked.
 */
#pragma once

#include "ib/fabric.h"
#include "ib/wire.h"

enum {
	MELLANOX_ATTR_GENERAL_INFO = 0xff17,
	MELLANOX_ATTR_ADAPTIVE_INFO = 0xff20,
	GENERAL_INFO_CAPABILITIES = 4, /* the modifier */
	GENERAL_INFO_SIZE = 16,
};

/* ExtendedPortInfo. Its modifier is the port. */
enum mellanox_port_info {
	MELLANOX_PORT_SETS_SPEED = FIELD(3, 7, 1),
	MELLANOX_PORT_SPEEDS_SUPPORTED = FIELD(7, 0, 8),
	MELLANOX_PORT_SPEEDS_ENABLED = FIELD(11, 0, 8),
	MELLANOX_PORT_FDR10_SUPPORTED = FIELD(7, 7, 1),
	MELLANOX_PORT_FDR10_ENABLED = FIELD(11, 7, 1),
	MELLANOX_PORT_FDR10_ACTIVE = FIELD(15, 7, 1),
};

enum mellanox_adaptive_info {
	MELLANOX_RECOVERY_ENABLED = FIELD(3, 3, 1),
	MELLANOX_ADAPTIVE_ENABLED = FIELD(3, 7, 1),
};

enum general_capability {
	GENERAL_ADAPTIVE_ROUTING = 1,
	GENERAL_CABLE_INFO = 6,
	GENERAL_EXTENDED_PORT_INFO = 9,
	GENERAL_VIRTUAL_PORTS = 15,
};

/* The field of GeneralInfo that holds a capability. */
static inline uint32_t general_info_field(enum general_capability bit)
{
	return FIELD(0, bit / 32 * 32 + 31 - bit % 32, 1);
}

bool mellanox_has_port_info(const struct node *node);
bool mellanox_has_general_info(const struct node *node);

/* PortInfo shows FDR10 as QDR. Whether only ExtendedPortInfo can tell this link's speed. */
bool mellanox_may_be_fdr10(const struct fabric *fabric, port_id id);
/* Call it after each attr_read_port_info(). */
void mellanox_read_port_info(struct port *port, const uint8_t *info);
