/* mgid: what the name of a multicast group says about it. */
#pragma once

#include <glib.h>

#include "ib/names.h"
#include "sm/sa/record.h"

enum mgid_field {
	MGID_FLAGS = FIELD(1, 0, 4),
	MGID_SCOPE = FIELD(1, 4, 4),
	MGID_SIGNATURE = FIELD(2, 0, 16),
	MGID_PKEY = FIELD(4, 0, 16),
	MGID_PREFIX = FIELD(4, 0, 64),
	MGID_SERIAL = FIELD(12, 0, 32),
};

enum { MGID_TRANSIENT = 1, SIGNATURE_OF_SA = 0xa01b };

/* Whether a group of that partition may have this name. */
bool mgid_is_valid(const uint8_t *mgid, uint16_t pkey);
bool mgid_is_ipoib(const uint8_t *mgid);
/* The broadcast group that goes with an IPoIB group: of the same scope and partition. */
void mgid_of_broadcast(const uint8_t *mgid, uint8_t *broadcast);
bool mgid_is_broadcast(const uint8_t *mgid);
/* IPv6 makes one of these for each address. */
bool mgid_is_solicited_node(const uint8_t *mgid);
struct name mgid_name(const uint8_t *mgid);

/* A set of objects that begin with an MGID. */
GHashTable *mgid_set_new(GDestroyNotify free_object);
