/*
 * The attributes of adaptive routing. Mellanox's come from one vendor's headers, which give the
 * payloads but not the modifiers: with table 0 and no private table, each is taken to be the block.
 */
#pragma once

#include <stdbool.h>

#include "ib/attr_opa.h"
#include "ib/mellanox.h"

enum {
	MELLANOX_ATTR_PRIVATE_INFO = 0xff10,
	MELLANOX_ATTR_ADAPTIVE_GROUPS = 0xff21,
	MELLANOX_ATTR_ADAPTIVE_LFT = 0xff23,
	ADAPTIVE_BLOCK_SIZE = 64, /* of every table here, in both dialects */
	MELLANOX_MASK_SIZE = 32,
	MELLANOX_MASKS_PER_BLOCK = 2,
	MELLANOX_ENTRY_SIZE = 4,
	MELLANOX_ENTRIES_PER_BLOCK = 16,
	MELLANOX_GROUPS_MAX = 4095,
	ALL_SLS = 0xffff,
};

/* ARInfo, beside the two fields in mellanox.h. */
enum {
	MELLANOX_NO_FALLBACK = FIELD(0, 7, 1), /* a Set of the plain table is refused */
	MELLANOX_BY_SL_ENABLED = FIELD(0, 3, 1),
	MELLANOX_BY_SL_SUPPORTED = FIELD(0, 4, 1),
	MELLANOX_BY_TRANSPORT_SUPPORTED = FIELD(0, 2, 1),
	MELLANOX_EXTRA_SUBGROUPS = FIELD(2, 4, 4), /* of each group, after the first */
	MELLANOX_NOTIFICATIONS_ENABLED = FIELD(3, 2, 1),
	MELLANOX_RECOVERY_SUPPORTED = FIELD(3, 4, 1),
	MELLANOX_GROUP_TOP = FIELD(5, 0, 12),
	MELLANOX_GROUP_CAP = FIELD(6, 4, 12),
	MELLANOX_SL_MASK = FIELD(8, 0, 16),
	MELLANOX_SUBGROUPS_SUPPORTED = FIELD(10, 0, 8),
	MELLANOX_STATIC_TRANSPORTS = FIELD(15, 0, 8),
	MELLANOX_EXTRAS_ENABLED = FIELD(22, 0, 8), /* hashing, and proactive notifications */
};

enum mellanox_transport { TRANSPORT_UD = 1, TRANSPORT_RC = 2, TRANSPORT_UC = 4, TRANSPORT_DC = 8 };

/* An entry of the adaptive table. Zeros mean port 0, and not "no route". */
enum {
	MELLANOX_ENTRY_STATE = FIELD(0, 0, 2),
	MELLANOX_ENTRY_TABLE = FIELD(0, 4, 4),
	MELLANOX_ENTRY_PORT = FIELD(1, 0, 8),
	MELLANOX_ENTRY_GROUP = FIELD(2, 4, 12),
};

enum mellanox_entry_state { ENTRY_BOUNDED, ENTRY_FREE, ENTRY_STATIC, ENTRY_HASHED };

enum {
	MELLANOX_PRIVATE_MODE = FIELD(3, 0, 8), /* 0: the switch has one table for all */
	/* In ExtendedPortInfo. With the first 0, a Set leaves the speeds alone. */
	MELLANOX_PORT_CHANGES = FIELD(3, 0, 8),
	MELLANOX_PORT_REORDERED_SLS = FIELD(54, 0, 16),
};

/* In GeneralInfo. */
enum { GENERAL_PRIVATE_TABLES = FIELD(3, 7, 1), GENERAL_REORDERS = FIELD(0, 1, 1) };

static inline uint32_t mellanox_mask_field(unsigned port)
{
	return FIELD(MELLANOX_MASK_SIZE - 1 - port / 8, 7 - port % 8, 1);
}

/* Then the adaptive table is in force, and the plain one is not. */
static inline bool mellanox_adapts(const uint8_t *info)
{
	return field_get(info, MELLANOX_ADAPTIVE_ENABLED) ||
	       field_get(info, MELLANOX_RECOVERY_ENABLED);
}

/* It has a table for each kind of traffic, and how to read those is not known. `info` may be NULL.
 */
static inline bool mellanox_has_private_tables(const uint8_t *info)
{
	return info && field_get(info, MELLANOX_PRIVATE_MODE);
}

/* Omni-Path. A mask's lowest bit is port 1, and only the first 64 ports are used here. */
enum {
	OPA_GROUP_MASK_SIZE = 8,
	OPA_GROUPS_PER_BLOCK = 8,
	OPA_GROUP_PORTS = 64,
	OPA_GROUPS_MAX = 255,
	OPA_NO_GROUP = 0xff,
	OPA_SWITCH_CAN_ADAPT = FIELD(81, 7, 1),
	OPA_SWITCH_ADAPTIVE_PAUSED = FIELD(78, 1, 1),
	OPA_SWITCH_LOST_ROUTES_ONLY = FIELD(79, 0, 1),
};

/* How many LIDs, from 0, may have a group. */
static inline uint32_t opa_group_lids(const uint8_t *switch_info)
{
	return field_get(switch_info, OPA_SWITCH_PORT_GROUP_FORWARDING_CAP) ?: 8192;
}
