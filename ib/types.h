/* Names and limits that both dialects share. */
#pragma once

#include <stdint.h>

enum dialect { DIALECT_INFINIBAND, DIALECT_OMNIPATH, DIALECT_COUNT };

typedef uint32_t lid_t;

enum {
	LID_UNICAST_MAX = 0xbfff,
	MLID_FIRST = 0xc000, /* the model numbers groups as InfiniBand does, in both dialects */
	MLID_COUNT = 0x3fff,
	LID_PERMISSIVE = 0xffff,
	PKEY_DEFAULT = 0x7fff,
	PKEY_FULL = 0x8000,
	PORT_NUMBER_MAX = 254,
	DESCRIPTION_SIZE = 64,
};

/* These enums hold the values on the wire. */
enum node_type { NODE_ADAPTER = 1, NODE_SWITCH, NODE_ROUTER };
enum port_state { PORT_DOWN = 1, PORT_INIT, PORT_ARMED, PORT_ACTIVE };
enum physical_state { PHYSICAL_POLLING = 2, PHYSICAL_DISABLED = 3, PHYSICAL_LINK_UP = 5 };
enum sm_state { SM_NOT_ACTIVE, SM_DISCOVERING, SM_STANDBY, SM_MASTER };
