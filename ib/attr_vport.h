/*
 * The attributes of virtual ports on ConnectX-4 and later. They are the vendor's, and differ from
 * those of the specification's annex. All go to the physical port, and fill a whole SMP.
 */
#pragma once

#include <stdbool.h>

#include "ib/attr_ib.h"

enum vport_attribute {
	ATTR_VIRTUALIZATION_INFO = 0xffb0,
	ATTR_VPORT_INFO,
	ATTR_VNODE_INFO,
	ATTR_VPORT_STATE, /* by block alone */
	ATTR_VNODE_DESCRIPTION,
	ATTR_VPORT_GUID_INFO,
	ATTR_VPORT_PKEY_TABLE,
};

enum {
	/* The modifier is the index, so far up, and the block. No public source confirms that. */
	VPORT_INDEX_SHIFT = 16,
	VPORT_STATES_PER_BLOCK = 128,
	VPORT_FIRST_STATE = FIELD(0, 0, 4),
	VENDOR_MELLANOX = 0x0002c9,
};

/* A function that needs a GRH sends to the SA at the subnet's prefix and this. */
#define SA_WELL_KNOWN_GUID UINT64_C(0x0200000000000002)

enum virtualization_info {
	VIRTUALIZATION_CAP = FIELD(0, 0, 16),
	VIRTUALIZATION_TOP = FIELD(2, 0, 16),
	VIRTUALIZATION_ENABLE = FIELD(4, 0, 1),
	VIRTUALIZATION_REREGISTER = FIELD(4, 1, 1),
	VIRTUALIZATION_STATE_CHANGE = FIELD(4, 2, 1),
	VIRTUALIZATION_REVISION = FIELD(6, 0, 8),
};

enum vport_info {
	VPORT_STATE = FIELD(0, 0, 4),
	VPORT_REREGISTER = FIELD(0, 4, 1),
	VPORT_LID_REQUIRED = FIELD(0, 5, 1),
	VPORT_GUID_CAP = FIELD(1, 0, 8),
	VPORT_CAPABILITIES = FIELD(2, 0, 16),
	VPORT_P_KEY_VIOLATIONS = FIELD(4, 0, 16),
	VPORT_Q_KEY_VIOLATIONS = FIELD(6, 0, 16),
	VPORT_LID = FIELD(8, 0, 16),
	VPORT_LID_BY_INDEX = FIELD(10, 0, 16),
	VPORT_GUID = FIELD(12, 0, 64),
	VPORT_PROFILE = FIELD(20, 0, 64),
};

enum vport_capability {
	VPORT_CAP_CM = 0x01,
	VPORT_CAP_SNMP = 0x02,
	VPORT_CAP_DEVICE_MANAGEMENT = 0x04,
	VPORT_CAP_VENDOR_CLASS = 0x08,
	VPORT_CAP_BOOT = 0x10,
	VPORT_CAP_IS_SM = 0x20,
};

enum vnode_info {
	VNODE_PARTITION_CAP = FIELD(0, 0, 16),
	VNODE_LOCAL_PORT = FIELD(2, 0, 8),
	VNODE_PORT_COUNT = FIELD(3, 0, 8),
	VNODE_GUID = FIELD(4, 0, 64),
};

enum vport_trap {
	TRAP_VPORT_LOCAL_CHANGE = 1144,
	TRAP_VPORT_STATE_CHANGE = 1146,
	TRAP_VPORT_BAD_P_KEY = 1257,
	TRAP_VPORT_BAD_Q_KEY = 1258,
};

enum vport_notice {
	VPORT_NOTICE_LID = FIELD(12, 0, 16), /* in 1257 and 1258, the sender's */
	VPORT_NOTICE_CHANGED_INDEX = FIELD(22, 0, 16),
	VPORT_NOTICE_VIOLATED_INDEX = FIELD(60, 0, 16),
	VPORT_NOTICE_NUMBER = FIELD(62, 0, 16),
};

static inline bool is_vport_trap(unsigned number)
{
	return number == TRAP_VPORT_LOCAL_CHANGE || number == TRAP_VPORT_STATE_CHANGE ||
	       number == TRAP_VPORT_BAD_P_KEY || number == TRAP_VPORT_BAD_Q_KEY;
}

/* Which of these traps an InfiniBand Notice is, or 0. The number may be in either place. */
static inline unsigned vport_trap_of(const uint8_t *notice)
{
	unsigned usual = field_get(notice, IB_NOTICE_NUMBER),
		 last = field_get(notice, VPORT_NOTICE_NUMBER);

	if (is_vport_trap(usual))
		return usual;
	/* The last bytes of the specification's own traps are part of a path or a GID. */
	return is_vport_trap(last) && (!field_get(notice, IB_NOTICE_IS_GENERIC) || !usual) ? last :
											     0;
}
