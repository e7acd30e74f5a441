/* cable_info: the SMPs that read a module's memory, and a device's firmware version. */
#pragma once

#include "ib/wire.h"

enum { MELLANOX_ATTR_CABLE_INFO = 0xff60, GENERAL_INFO_FIRMWARE = 1 };

/* The modifier is the port. The Get carries all but the data. */
enum mellanox_cable_info {
	MELLANOX_CABLE_BUS_ADDRESS = FIELD(0, 0, 8),
	MELLANOX_CABLE_PAGE = FIELD(1, 0, 8),
	MELLANOX_CABLE_OFFSET = FIELD(2, 0, 16),
	MELLANOX_CABLE_LENGTH = FIELD(6, 0, 16),
	MELLANOX_CABLE_DATA = 16,
	MODULE_BUS_ADDRESS = 0x50,
};

/* The high byte of its status. */
enum mellanox_cable_status {
	CABLE_BAD_PORT = 1,
	CABLE_IS_INTERNAL,
	CABLE_IS_ABSENT,
	CABLE_HAS_NO_MEMORY,
	CABLE_BAD_PAGE,
	CABLE_BAD_OFFSET,
	CABLE_BAD_BUS_ADDRESS,
	CABLE_DISTURBS_BUS,
	CABLE_BUS_BUSY,
};

/* A version is three bytes, or on newer devices three words. */
enum mellanox_firmware {
	FIRMWARE_SHORT_VERSION = 1,
	FIRMWARE_PSID = 16,
	FIRMWARE_PSID_SIZE = 16,
	FIRMWARE_LONG_VERSION = 36,
};
