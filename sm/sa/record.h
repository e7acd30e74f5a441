/*
 * record: the SA's records on the wire, as tables of fields.
 *
 * One table serves the matcher, the code that fills records and `maism query`. A field has the same
 * name in both formats, so whoever goes by name need not know which one it has. Reserved bits have
 * no field, and their components are ignored.
 */
#pragma once

#include <infiniband/umad_sa.h>
#include <stdbool.h>
#include <stddef.h>

#include "ib/mad.h"
#include "ib/types.h"

enum { SA_RECORD_MAX = 520, SA_HAS_CAPABILITIES2 = 4 };

/* How a maism that reads the master's groups learns that the master is one too. */
enum { MARK_ASKS = 0x6d3f, MARK_ANSWERS = 0x6d21 };

#define SA_STATUS(name) (UMAD_SA_STATUS_##name << 8)
#define SA_BIT(component) (UINT64_C(1) << (component))

enum sa_record {
	SA_CLASS_PORT_INFO,
	SA_NOTICE,
	SA_INFORM_INFO,
	SA_NODE,
	SA_PORT,
	SA_SWITCH,
	SA_LINK,
	SA_MANAGER,
	SA_LFT,
	SA_MFT,
	SA_PKEYS,
	SA_SL_TO_VL,
	SA_ARBITRATION,
	SA_GUIDS,
	SA_SERVICE,
	SA_SUBSCRIPTION,
	SA_MEMBER,
	SA_PATH,
	SA_MULTIPATH,
	SA_SC_TO_SC,
	SA_SL_TO_SC,
	SA_SC_TO_SL,
	SA_SC_TO_VLT,
	SA_SC_TO_VLNT,
	SA_SC_TO_VLR,
	SA_BUFFERS,
	SA_FABRIC,
	SA_PARTITION,
	SA_TRACE,
	SA_CABLE,
	SA_PORT_GROUPS,
	SA_PORT_GROUP_LFT,
	SA_CONGESTION,
	SA_SWITCH_CONGESTION,
	SA_PORT_CONGESTION,
	SA_HOST_CONGESTION,
	SA_CONGESTION_TABLE,
	SA_QUARANTINE,
	SA_GROUP_NAME,
	SA_GROUP_MEMBER,
	SA_DEVICE_TREE,
	SA_SWITCH_COST,
	SA_RECORD_COUNT
};

/* What every host needs. */
#define SA_HOSTS_RECORDS                                                                           \
	(SA_BIT(SA_CLASS_PORT_INFO) | SA_BIT(SA_INFORM_INFO) | SA_BIT(SA_NODE) |                   \
	 SA_BIT(SA_SERVICE) | SA_BIT(SA_SUBSCRIPTION) | SA_BIT(SA_MEMBER) | SA_BIT(SA_PATH) |      \
	 SA_BIT(SA_MULTIPATH))

/* What a field means, which decides how it is matched and shown. */
enum sa_kind {
	SA_NUMBER,
	SA_HEX,
	SA_FLAG,
	SA_LID,
	SA_GUID,
	SA_GID,
	SA_TEXT,
	SA_BYTES,
	SA_PKEY, /* the membership bit does not count in a match */
	SA_CAPABILITIES,
	SA_MTU,
	SA_RATE,
	SA_LIFETIME,
	SA_NODE_TYPE,
	SA_PORT_STATE,
	SA_PHYSICAL_STATE,
	SA_MANAGER_STATE,
	SA_JOIN_STATE,
	SA_WEIGHT, /* a VL and its weight in arbitration */
	SA_LIMITS, /* dedicated and shared buffer space */
	SA_KIND_COUNT
};

enum sa_field_flag {
	SA_COLUMN = 1, /* a table shows it, and not only JSON */
	SA_SELECTED = 2, /* the two bits and the component before it are its selector */
	SA_EACH = 4, /* every element of the array is a component */
	SA_PRIVATE = 8, /* zero for an untrusted reader */
	SA_SECRET = 16, /* a key to the fabric */
};

enum { SA_NO_COMPONENT = 0xff };

struct sa_field {
	const char *name;
	uint16_t offset, bits; /* both in bits; an array's `bits` are one element's */
	uint8_t component, kind, flags;
	uint8_t count; /* an array's elements, or 0 */
};

struct sa_layout {
	uint16_t attribute, size;
	uint16_t body; /* where the device's own attribute starts, if the record holds one */
	const struct sa_field *fields; /* they end with an empty one */
};

/* All that differs between the dialects: the format of the packets, and the ways of the SA. */
struct sa_format {
	const char *name;
	uint8_t base_version, class_version;
	uint16_t capabilities;
	uint32_t capabilities2;
	uint8_t notice_gid; /* where the details of notices 64 to 67 hold the GID */
	uint8_t notice_m_key; /* and those of trap 256 the key that was refused */
	uint64_t borrowed; /* a bit for each record that is served in InfiniBand's format */
	uint64_t open; /* and for each in this format that needs no management P_Key */
	bool trusts_management_key; /* its holders see all, but members only group by group */
	bool completes_pkeys; /* a path's P_Key has the full bit if the source's has */
	bool pads_arbitration; /* tools ask for a second block that a short table lacks */
	bool hides_extended_speeds; /* unless a query for ports says that it knows them */
	struct sa_layout layouts[SA_RECORD_COUNT];
};

extern const struct sa_format sa_infiniband_format, sa_omnipath_format;
/* The two formats agree on as much of it as matters. */
extern const struct sa_field sa_class_port_info[];

/* For the tables: a FIELD() that lies `byte` bytes into the record, and a run of whole bytes. */
#define SA_AT(byte, field) (byte) * 8 + ((field) >> 8), (field)&0xff
#define SA_BITS(byte, bit, bits) (byte) * 8 + (bit), (bits)
#define SA_SPAN(byte, size) (byte) * 8, (size)*8

const struct sa_format *sa_format(enum dialect dialect);
/* NULL if the format has no such record. */
const struct sa_layout *sa_layout(enum dialect format, enum sa_record record);

static inline bool sa_serves(enum dialect dialect, enum dialect format, enum sa_record record)
{
	return format == dialect ||
	       (format == DIALECT_INFINIBAND && sa_format(dialect)->borrowed & SA_BIT(record));
}

static inline unsigned sa_stride(const struct sa_layout *layout)
{
	return (layout->size + 7U) & ~7U;
}

/* NULL if the layout has none of that name. */
const struct sa_field *sa_field(const struct sa_layout *layout, const char *name);
/* The bits of a component mask that ask for a field, its selector's included. 0 for NULL. */
uint64_t sa_field_mask(const struct sa_field *field);

/* For field_get() and field_put(). The field is at most 64 bits wide. */
static inline uint32_t sa_element(const struct sa_field *field, unsigned index)
{
	return field_at(FIELD(0, field->offset, field->bits), index);
}

/* The two bits before an SA_SELECTED field. */
static inline uint32_t sa_selector(uint32_t field)
{
	return FIELD(0, field_offset(field) - 2, 2);
}

/* A field that the layout lacks reads as 0, and is not written. */
uint64_t sa_get(const struct sa_layout *layout, const uint8_t *record, const char *name);
void sa_put(const struct sa_layout *layout, uint8_t *record, const char *name, uint64_t value);
/* Cuts the text short, so that a zero ends it. */
void sa_put_text(const struct sa_layout *layout, uint8_t *record, const char *name,
		 const char *text);
/* The first byte of a field that the layout has. */
uint8_t *sa_bytes(const struct sa_layout *layout, const uint8_t *record, const char *name);

/* Copies each field that both layouts have, under the same name and of the same kind and count. */
void sa_translate(const struct sa_layout *from, const uint8_t *source, const struct sa_layout *to,
		  uint8_t *target);
/* Zeroes the fields that have any of these flags. */
void sa_blank(const struct sa_layout *layout, uint8_t *record, unsigned flags);
/* The bytes that a record must have to hold every field that `components` asks for. */
unsigned sa_size_needed(const struct sa_layout *layout, uint64_t components);

/* The records below have one format only, and code on the fast path names their fields. */

enum sa_path {
	PATH_SERVICE_ID = FIELD(0, 0, 64),
	PATH_DLID = FIELD(40, 0, 16),
	PATH_SLID = FIELD(42, 0, 16),
	PATH_RAW = FIELD(44, 0, 1),
	PATH_FLOW_LABEL = FIELD(44, 4, 20),
	PATH_HOP_LIMIT = FIELD(47, 0, 8),
	PATH_TRAFFIC_CLASS = FIELD(48, 0, 8),
	PATH_REVERSIBLE = FIELD(49, 0, 1),
	PATH_COUNT = FIELD(49, 1, 7),
	PATH_PKEY = FIELD(50, 0, 16),
	PATH_QOS_CLASS = FIELD(52, 0, 12),
	PATH_SL = FIELD(53, 4, 4),
	PATH_MTU = FIELD(54, 2, 6),
	PATH_RATE = FIELD(55, 2, 6),
	PATH_LIFETIME = FIELD(56, 2, 6),
	PATH_PREFERENCE = FIELD(57, 0, 8),
};

enum { PATH_DGID = 8, PATH_SGID = 24, PATH_SIZE = 64, MULTIPATH_GIDS = 24 };

enum sa_path_component {
	ASKS_SERVICE_ID_HIGH,
	ASKS_SERVICE_ID,
	ASKS_DGID,
	ASKS_SGID,
	ASKS_DLID,
	ASKS_SLID,
	ASKS_RAW,
	ASKS_FLOW_LABEL = 8,
	ASKS_HOP_LIMIT,
	ASKS_TRAFFIC_CLASS,
	ASKS_REVERSIBLE,
	ASKS_COUNT,
	ASKS_PKEY,
	ASKS_QOS_CLASS,
	ASKS_SL,
	ASKS_MTU = 17,
	ASKS_RATE = 19,
	ASKS_LIFETIME = 21,
	ASKS_PREFERENCE,
};

enum sa_member {
	MEMBER_QKEY = FIELD(32, 0, 32),
	MEMBER_MLID = FIELD(36, 0, 16),
	MEMBER_MTU = FIELD(38, 2, 6),
	MEMBER_TRAFFIC_CLASS = FIELD(39, 0, 8),
	MEMBER_PKEY = FIELD(40, 0, 16),
	MEMBER_RATE = FIELD(42, 2, 6),
	MEMBER_LIFETIME = FIELD(43, 2, 6),
	MEMBER_SL = FIELD(44, 0, 4),
	MEMBER_FLOW_LABEL = FIELD(44, 4, 20),
	MEMBER_HOP_LIMIT = FIELD(47, 0, 8),
	MEMBER_SCOPE = FIELD(48, 0, 4),
	MEMBER_JOIN_STATE = FIELD(48, 4, 4),
	MEMBER_PROXY = FIELD(49, 0, 1),
};

enum { MEMBER_MGID = 0, MEMBER_PORT_GID = 16, MEMBER_SIZE = 52, SERVICE_SIZE = 176 };

enum sa_gid { GID_PREFIX = FIELD(0, 0, 64), GID_GUID = FIELD(8, 0, 64) };

enum { GID_SIZE = 16, GID_MULTICAST = 0xff };

#define GID_LINK_LOCAL UINT64_C(0xfe80000000000000)
