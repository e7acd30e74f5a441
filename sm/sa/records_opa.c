/* Omni-Path's SA records. Its own formats for paths, groups and services are in native.c. */
#include <infiniband/umad_types.h>

#include "ib/attr_opa.h"
#include "sm/sa/record.h"

enum {
	ATTR_SL_TO_SC_RECORD = 0x80,
	ATTR_SC_TO_SL_RECORD,
	ATTR_SC_TO_VLNT_RECORD,
	ATTR_SC_TO_VLT_RECORD,
	ATTR_SC_TO_VLR_RECORD,
	ATTR_PORT_GROUP_FORWARDING_RECORD,
	ATTR_CABLE_INFO_RECORD = 0x88,
	ATTR_VIRTUAL_FABRIC_RECORD,
	ATTR_PORT_GROUP_RECORD = 0x8b,
	ATTR_BUFFER_CONTROL_RECORD,
	ATTR_FABRIC_INFO_RECORD,
	ATTR_QUARANTINE_RECORD = 0x90,
	ATTR_CONGESTION_INFO_RECORD,
	ATTR_SWITCH_CONGESTION_RECORD,
	ATTR_PORT_CONGESTION_RECORD,
	ATTR_HFI_CONGESTION_RECORD,
	ATTR_CONGESTION_TABLE_RECORD,
	ATTR_GROUP_MEMBER_RECORD = 0x9b,
	ATTR_GROUP_NAME_RECORD,
	ATTR_DEVICE_TREE_RECORD,
	ATTR_SWITCH_COST_RECORD = 0xa3,
};

enum { CAPABILITY2_DEVICE_GROUPS = 1 << 24, CAPABILITY2_SWITCH_COST = 1 << 25 };

static const struct sa_field notice[] = {
	{ "generic", SA_AT(0, OPA_NOTICE_IS_GENERIC), SA_NO_COMPONENT, SA_FLAG, 0, 0 },
	{ "type", SA_AT(0, OPA_NOTICE_TYPE), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "producer", SA_AT(0, OPA_NOTICE_PRODUCER), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "trap", SA_AT(0, OPA_NOTICE_NUMBER), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "issuer_lid", SA_AT(0, OPA_NOTICE_ISSUER_LID), SA_NO_COMPONENT, SA_LID, 0, 0 },
	{ "issuer_gid", SA_SPAN(16, GID_SIZE), SA_NO_COMPONENT, SA_GID, 0, 0 },
	{ "details", SA_SPAN(OPA_NOTICE_DETAILS_OFFSET, 64), SA_NO_COMPONENT, SA_BYTES, 0, 0 },
	{ 0 },
};

static const struct sa_field inform_info[] = {
	{ "gid", SA_SPAN(0, GID_SIZE), SA_NO_COMPONENT, SA_GID, 0, 0 },
	{ "first_lid", SA_SPAN(16, 4), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "last_lid", SA_SPAN(20, 4), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "generic", SA_SPAN(24, 1), SA_NO_COMPONENT, SA_FLAG, 0, 0 },
	{ "subscribe", SA_SPAN(25, 1), SA_NO_COMPONENT, SA_FLAG, 0, 0 },
	{ "type", SA_SPAN(26, 2), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "trap", SA_SPAN(30, 2), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "qp", SA_SPAN(32, 3), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "response_time", SA_BITS(35, 3, 5), SA_NO_COMPONENT, SA_LIFETIME, 0, 0 },
	{ "producer", SA_SPAN(37, 3), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ 0 },
};

static const struct sa_field subscription[] = {
	{ "lid", SA_SPAN(0, 4), 0, SA_LID, SA_COLUMN, 0 },
	{ "index", SA_SPAN(4, 2), 1, SA_NUMBER, SA_COLUMN, 0 },
	{ "gid", SA_SPAN(8, GID_SIZE), 3, SA_GID, 0, 0 },
	{ "first_lid", SA_SPAN(24, 4), 4, SA_NUMBER, 0, 0 },
	{ "last_lid", SA_SPAN(28, 4), 5, SA_NUMBER, 0, 0 },
	{ "generic", SA_SPAN(32, 1), 6, SA_FLAG, SA_COLUMN, 0 },
	{ "subscribe", SA_SPAN(33, 1), 7, SA_FLAG, 0, 0 },
	{ "type", SA_SPAN(34, 2), 8, SA_NUMBER, SA_COLUMN, 0 },
	{ "trap", SA_SPAN(38, 2), 10, SA_NUMBER, SA_COLUMN, 0 },
	{ "qp", SA_SPAN(40, 3), 11, SA_NUMBER, SA_COLUMN | SA_PRIVATE, 0 },
	{ "response_time", SA_BITS(43, 3, 5), 13, SA_LIFETIME, 0, 0 },
	{ "producer", SA_SPAN(45, 3), 15, SA_NUMBER, SA_COLUMN, 0 },
	{ 0 },
};

static const struct sa_field node[] = {
	{ "lid", SA_SPAN(0, 4), 0, SA_LID, SA_COLUMN, 0 },
	{ "base_version", SA_AT(8, OPA_NODE_BASE_VERSION), 2, SA_NUMBER, 0, 0 },
	{ "class_version", SA_AT(8, OPA_NODE_CLASS_VERSION), 3, SA_NUMBER, 0, 0 },
	{ "type", SA_AT(8, OPA_NODE_TYPE), 4, SA_NODE_TYPE, SA_COLUMN, 0 },
	{ "ports", SA_AT(8, OPA_NODE_PORT_COUNT), 5, SA_NUMBER, SA_COLUMN, 0 },
	{ "system_guid", SA_AT(8, OPA_NODE_SYSTEM_GUID), 7, SA_GUID, 0, 0 },
	{ "node_guid", SA_AT(8, OPA_NODE_GUID), 8, SA_GUID, SA_COLUMN, 0 },
	{ "port_guid", SA_AT(8, OPA_NODE_PORT_GUID), 9, SA_GUID, SA_COLUMN, 0 },
	{ "partition_cap", SA_AT(8, OPA_NODE_PARTITION_CAP), 10, SA_NUMBER, 0, 0 },
	{ "device_id", SA_AT(8, OPA_NODE_DEVICE_ID), 11, SA_HEX, 0, 0 },
	{ "revision", SA_AT(8, OPA_NODE_REVISION), 12, SA_HEX, 0, 0 },
	{ "port", SA_AT(8, OPA_NODE_LOCAL_PORT), 13, SA_NUMBER, SA_COLUMN, 0 },
	{ "vendor_id", SA_AT(8, OPA_NODE_VENDOR_ID), 14, SA_HEX, 0, 0 },
	{ "description", SA_SPAN(52, DESCRIPTION_SIZE), 15, SA_TEXT, 0, 0 },
	{ 0 },
};

static const struct sa_field port[] = {
	{ "lid", SA_SPAN(0, 4), 0, SA_LID, SA_COLUMN, 0 },
	{ "port", SA_SPAN(4, 1), 1, SA_NUMBER, SA_COLUMN, 0 },
	{ "m_key", SA_AT(8, OPA_PORT_M_KEY), SA_NO_COMPONENT, SA_HEX, SA_SECRET, 0 },
	{ "gid_prefix", SA_AT(8, OPA_PORT_GID_PREFIX), SA_NO_COMPONENT, SA_HEX, 0, 0 },
	{ "base_lid", SA_AT(8, OPA_PORT_LID), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "sm_lid", SA_AT(8, OPA_PORT_SM_LID), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "capabilities", SA_AT(8, OPA_PORT_CAPABILITIES), 3, SA_CAPABILITIES, 0, 0 },
	{ "capabilities3", SA_AT(8, OPA_PORT_CAPABILITIES3), SA_NO_COMPONENT, SA_CAPABILITIES, 0,
	  0 },
	{ "m_key_lease", SA_AT(8, OPA_PORT_M_KEY_LEASE), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "local_port", SA_AT(8, OPA_PORT_LOCAL_PORT), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "width_enabled", SA_AT(8, OPA_PORT_WIDTH_ENABLED), SA_NO_COMPONENT, SA_HEX, 0, 0 },
	{ "width_supported", SA_AT(8, OPA_PORT_WIDTH_SUPPORTED), SA_NO_COMPONENT, SA_HEX, 0, 0 },
	{ "width_active", SA_AT(8, OPA_PORT_WIDTH_ACTIVE), SA_NO_COMPONENT, SA_HEX, 0, 0 },
	{ "speed_supported", SA_AT(8, OPA_PORT_SPEED_SUPPORTED), SA_NO_COMPONENT, SA_HEX, 0, 0 },
	{ "speed_enabled", SA_AT(8, OPA_PORT_SPEED_ENABLED), SA_NO_COMPONENT, SA_HEX, 0, 0 },
	{ "speed_active", SA_AT(8, OPA_PORT_SPEED_ACTIVE), SA_NO_COMPONENT, SA_HEX, 0, 0 },
	{ "state", SA_AT(8, OPA_PORT_STATE), SA_NO_COMPONENT, SA_PORT_STATE, SA_COLUMN, 0 },
	{ "physical_state", SA_AT(8, OPA_PORT_PHYSICAL_STATE), SA_NO_COMPONENT, SA_PHYSICAL_STATE,
	  SA_COLUMN, 0 },
	{ "m_key_protection", SA_AT(8, OPA_PORT_M_KEY_PROTECTION), SA_NO_COMPONENT, SA_NUMBER, 0,
	  0 },
	{ "lmc", SA_AT(8, OPA_PORT_LMC), SA_NO_COMPONENT, SA_NUMBER, SA_COLUMN, 0 },
	{ "mtu", SA_AT(8, OPA_PORT_NEIGHBOR_MTU), SA_NO_COMPONENT, SA_MTU, SA_COLUMN, 0 },
	{ "mtu_cap", SA_AT(8, OPA_PORT_MTU_CAP), SA_NO_COMPONENT, SA_MTU, 0, 0 },
	{ "sm_sl", SA_AT(8, OPA_PORT_SM_SL), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "vl_high_limit", SA_AT(8, OPA_PORT_VL_HIGH_LIMIT), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "arbitration_high_cap", SA_AT(8, OPA_PORT_ARBITRATION_HIGH_CAP), SA_NO_COMPONENT,
	  SA_NUMBER, 0, 0 },
	{ "arbitration_low_cap", SA_AT(8, OPA_PORT_ARBITRATION_LOW_CAP), SA_NO_COMPONENT, SA_NUMBER,
	  0, 0 },
	{ "vl_stall_count", SA_AT(8, OPA_PORT_VL_STALL_COUNT), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "hoq_lifetime_code", SA_AT(8, OPA_PORT_HOQ_LIFE), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "enforce_inbound", SA_AT(8, OPA_PORT_ENFORCE_INBOUND), SA_NO_COMPONENT, SA_FLAG, 0, 0 },
	{ "enforce_outbound", SA_AT(8, OPA_PORT_ENFORCE_OUTBOUND), SA_NO_COMPONENT, SA_FLAG, 0, 0 },
	{ "m_key_violations", SA_AT(8, OPA_PORT_M_KEY_VIOLATIONS), SA_NO_COMPONENT, SA_NUMBER, 0,
	  0 },
	{ "pkey_violations", SA_AT(8, OPA_PORT_P_KEY_VIOLATIONS), SA_NO_COMPONENT, SA_NUMBER, 0,
	  0 },
	{ "qkey_violations", SA_AT(8, OPA_PORT_Q_KEY_VIOLATIONS), SA_NO_COMPONENT, SA_NUMBER, 0,
	  0 },
	{ "client_reregister", SA_AT(8, OPA_PORT_CLIENT_REREGISTER), SA_NO_COMPONENT, SA_FLAG, 0,
	  0 },
	{ "subnet_timeout", SA_AT(8, OPA_PORT_SUBNET_TIMEOUT), SA_NO_COMPONENT, SA_LIFETIME, 0, 0 },
	{ "response_time", SA_AT(8, OPA_PORT_RESPONSE_TIME), SA_NO_COMPONENT, SA_LIFETIME, 0, 0 },
	{ "neighbor_guid", SA_AT(8, OPA_PORT_NEIGHBOR_GUID), SA_NO_COMPONENT, SA_GUID, 0, 0 },
	{ "neighbor_port", SA_AT(8, OPA_PORT_NEIGHBOR_PORT), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "management_allowed", SA_AT(8, OPA_PORT_MANAGEMENT_ALLOWED), SA_NO_COMPONENT, SA_FLAG, 0,
	  0 },
	{ 0 },
};

static const struct sa_field switch_info[] = {
	{ "lid", SA_SPAN(0, 4), 0, SA_LID, SA_COLUMN, 0 },
	{ "linear_cap", SA_AT(8, OPA_SWITCH_LINEAR_CAP), 2, SA_NUMBER, SA_COLUMN, 0 },
	{ "multicast_cap", SA_AT(8, OPA_SWITCH_MULTICAST_CAP), 4, SA_NUMBER, SA_COLUMN, 0 },
	{ "linear_top", SA_AT(8, OPA_SWITCH_LINEAR_TOP), 5, SA_NUMBER, SA_COLUMN, 0 },
	{ "lifetime_code", SA_AT(8, OPA_SWITCH_LIFETIME), 18, SA_NUMBER, 0, 0 },
	{ "port_state_change", SA_AT(8, OPA_SWITCH_PORT_STATE_CHANGE), 17, SA_FLAG, 0, 0 },
	{ "enforcement_cap", SA_AT(8, OPA_SWITCH_ENFORCEMENT_CAP), 19, SA_NUMBER, SA_COLUMN, 0 },
	{ "port_group_cap", SA_AT(8, OPA_SWITCH_PORT_GROUP_CAP), 20, SA_NUMBER, 0, 0 },
	{ "port_group_top", SA_AT(8, OPA_SWITCH_PORT_GROUP_TOP), 21, SA_NUMBER, 0, 0 },
	{ "routing_supported", SA_AT(8, OPA_SWITCH_ROUTING_SUPPORTED), 22, SA_HEX, 0, 0 },
	{ "routing_enabled", SA_AT(8, OPA_SWITCH_ROUTING_ENABLED), 23, SA_HEX, 0, 0 },
	{ "enhanced_port0", SA_AT(8, OPA_SWITCH_ENHANCED_PORT0), 28, SA_FLAG, SA_COLUMN, 0 },
	{ "collective_mask", SA_AT(8, OPA_SWITCH_COLLECTIVE_MASK), 31, SA_NUMBER, 0, 0 },
	{ "multicast_mask", SA_AT(8, OPA_SWITCH_MULTICAST_MASK), 32, SA_NUMBER, 0, 0 },
	{ "capabilities", SA_AT(8, OPA_SWITCH_CAPABILITIES), 40, SA_CAPABILITIES, 0, 0 },
	{ "multicast_top", SA_AT(8, OPA_SWITCH_MULTICAST_TOP), 7, SA_HEX, SA_COLUMN, 0 },
	{ 0 },
};

static const struct sa_field link_record[] = {
	{ "lid", SA_SPAN(0, 4), 0, SA_LID, SA_COLUMN, 0 },
	{ "port", SA_SPAN(4, 1), 1, SA_NUMBER, SA_COLUMN, 0 },
	{ "to_lid", SA_SPAN(8, 4), 4, SA_LID, SA_COLUMN, 0 },
	{ "to_port", SA_SPAN(5, 1), 2, SA_NUMBER, SA_COLUMN, 0 },
	{ 0 },
};

static const struct sa_field manager[] = {
	{ "lid", SA_SPAN(0, 4), 0, SA_LID, SA_COLUMN, 0 },
	{ "port_guid", SA_AT(8, OPA_SM_GUID), 2, SA_GUID, SA_COLUMN, 0 },
	{ "sm_key", SA_AT(8, OPA_SM_KEY), 3, SA_HEX, SA_SECRET, 0 },
	{ "activity", SA_AT(8, OPA_SM_ACTIVITY), 4, SA_NUMBER, SA_COLUMN, 0 },
	{ "elapsed_seconds", SA_AT(8, OPA_SM_ELAPSED), 5, SA_NUMBER, 0, 0 },
	{ "priority", SA_AT(8, OPA_SM_PRIORITY), 6, SA_NUMBER, SA_COLUMN, 0 },
	{ "elevated_priority", SA_AT(8, OPA_SM_ELEVATED_PRIORITY), 7, SA_NUMBER, 0, 0 },
	{ "initial_priority", SA_AT(8, OPA_SM_INITIAL_PRIORITY), 8, SA_NUMBER, 0, 0 },
	{ "state", SA_AT(8, OPA_SM_STATE), 9, SA_MANAGER_STATE, SA_COLUMN, 0 },
	{ 0 },
};

static const struct sa_field lft[] = {
	{ "lid", SA_SPAN(0, 4), 0, SA_LID, SA_COLUMN, 0 },
	{ "block", SA_BITS(5, 6, 18), 2, SA_NUMBER, SA_COLUMN, 0 },
	{ "ports", SA_SPAN(8, 1), SA_NO_COMPONENT, SA_NUMBER, SA_COLUMN, OPA_BLOCK_SIZE },
	{ 0 },
};

static const struct sa_field mft[] = {
	{ "lid", SA_SPAN(0, 4), 0, SA_LID, SA_COLUMN, 0 },
	{ "position", SA_BITS(4, 0, 2), 1, SA_NUMBER, SA_COLUMN, 0 },
	{ "block", SA_BITS(5, 3, 21), 3, SA_NUMBER, SA_COLUMN, 0 },
	{ "port_masks", SA_SPAN(8, 8), SA_NO_COMPONENT, SA_HEX, SA_COLUMN, OPA_MLIDS_PER_BLOCK },
	{ 0 },
};

static const struct sa_field pkeys[] = {
	{ "lid", SA_SPAN(0, 4), 0, SA_LID, SA_COLUMN, 0 },
	{ "port", SA_SPAN(6, 1), 2, SA_NUMBER, SA_COLUMN, 0 },
	{ "block", SA_SPAN(4, 2), 1, SA_NUMBER, SA_COLUMN, 0 },
	{ "pkeys", SA_SPAN(8, 2), SA_NO_COMPONENT, SA_PKEY, SA_COLUMN, OPA_PKEYS_PER_BLOCK },
	{ 0 },
};

static const struct sa_field arbitration[] = {
	{ "lid", SA_SPAN(0, 4), 0, SA_LID, SA_COLUMN, 0 },
	{ "port", SA_SPAN(4, 1), 1, SA_NUMBER, SA_COLUMN, 0 },
	{ "block", SA_SPAN(5, 1), 2, SA_NUMBER, SA_COLUMN, 0 },
	{ "entries", SA_SPAN(8, 2), SA_NO_COMPONENT, SA_WEIGHT, SA_COLUMN,
	  OPA_ARBITRATION_SIZE / 2 },
	{ 0 },
};

static const struct sa_field sc_to_sc[] = {
	{ "lid", SA_SPAN(0, 4), 0, SA_LID, SA_COLUMN, 0 },
	{ "in_port", SA_SPAN(4, 1), 1, SA_NUMBER, SA_COLUMN, 0 },
	{ "port", SA_SPAN(5, 1), 2, SA_NUMBER, SA_COLUMN, 0 },
	{ "scs", SA_SPAN(8, 1), SA_NO_COMPONENT, SA_NUMBER, SA_COLUMN, OPA_LANES },
	{ 0 },
};

static const struct sa_field sl_to_sc[] = {
	{ "lid", SA_SPAN(0, 4), 0, SA_LID, SA_COLUMN, 0 },
	{ "scs", SA_SPAN(8, 1), SA_NO_COMPONENT, SA_NUMBER, SA_COLUMN, OPA_LANES },
	{ 0 },
};

static const struct sa_field sc_to_sl[] = {
	{ "lid", SA_SPAN(0, 4), 0, SA_LID, SA_COLUMN, 0 },
	{ "sls", SA_SPAN(8, 1), SA_NO_COMPONENT, SA_NUMBER, SA_COLUMN, OPA_LANES },
	{ 0 },
};

static const struct sa_field sc_to_vl[] = {
	{ "lid", SA_SPAN(0, 4), 0, SA_LID, SA_COLUMN, 0 },
	{ "port", SA_SPAN(4, 1), 1, SA_NUMBER, SA_COLUMN, 0 },
	{ "vls", SA_SPAN(8, 1), SA_NO_COMPONENT, SA_NUMBER, SA_COLUMN, OPA_LANES },
	{ 0 },
};

static const struct sa_field buffers[] = {
	{ "lid", SA_SPAN(0, 4), 0, SA_LID, SA_COLUMN, 0 },
	{ "port", SA_SPAN(4, 1), 1, SA_NUMBER, SA_COLUMN, 0 },
	{ "shared_limit", SA_AT(8, OPA_BUFFER_SHARED_LIMIT), SA_NO_COMPONENT, SA_NUMBER, SA_COLUMN,
	  0 },
	{ "limits", SA_SPAN(12, 4), SA_NO_COMPONENT, SA_LIMITS, SA_COLUMN, OPA_LANES },
	{ 0 },
};

static const struct sa_field fabric[] = {
	{ "hosts", SA_SPAN(0, 4), SA_NO_COMPONENT, SA_NUMBER, SA_COLUMN, 0 },
	{ "switches", SA_SPAN(4, 4), SA_NO_COMPONENT, SA_NUMBER, SA_COLUMN, 0 },
	{ "internal_host_links", SA_SPAN(8, 4), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "host_links", SA_SPAN(12, 4), SA_NO_COMPONENT, SA_NUMBER, SA_COLUMN, 0 },
	{ "internal_switch_links", SA_SPAN(16, 4), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "switch_links", SA_SPAN(20, 4), SA_NO_COMPONENT, SA_NUMBER, SA_COLUMN, 0 },
	{ "degraded_host_links", SA_SPAN(24, 4), SA_NO_COMPONENT, SA_NUMBER, SA_COLUMN, 0 },
	{ "degraded_switch_links", SA_SPAN(28, 4), SA_NO_COMPONENT, SA_NUMBER, SA_COLUMN, 0 },
	{ "omitted_host_links", SA_SPAN(32, 4), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "omitted_switch_links", SA_SPAN(36, 4), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ 0 },
};

/* Omni-Path's tools call a partition a virtual fabric. */
static const struct sa_field partition[] = {
	{ "index", SA_SPAN(0, 2), 0, SA_NUMBER, SA_COLUMN, 0 },
	{ "pkey", SA_SPAN(2, 2), 1, SA_PKEY, SA_COLUMN, 0 },
	{ "partition_name", SA_SPAN(8, 64), 3, SA_TEXT, SA_COLUMN, 0 },
	{ "service_id", SA_SPAN(72, 8), 4, SA_HEX, 0, 0 },
	{ "mgid", SA_SPAN(80, GID_SIZE), 5, SA_GID, 0, 0 },
	{ "sl", SA_BITS(96, 3, 5), 7, SA_NUMBER, SA_COLUMN, 0 },
	{ "has_mtu", SA_BITS(97, 0, 1), SA_NO_COMPONENT, SA_FLAG, 0, 0 },
	{ "mtu", SA_BITS(97, 2, 6), SA_NO_COMPONENT, SA_MTU, 0, 0 },
	{ "has_rate", SA_BITS(98, 0, 1), SA_NO_COMPONENT, SA_FLAG, 0, 0 },
	{ "rate", SA_BITS(98, 2, 6), SA_NO_COMPONENT, SA_RATE, 0, 0 },
	{ "has_group_sl", SA_BITS(107, 0, 1), SA_NO_COMPONENT, SA_FLAG, 0, 0 },
	{ "group_sl", SA_BITS(107, 3, 5), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "secure", SA_BITS(100, 7, 1), SA_NO_COMPONENT, SA_FLAG, SA_COLUMN, 0 },
	{ "routing_sls", SA_SPAN(103, 1), SA_NO_COMPONENT, SA_NUMBER, SA_COLUMN, 0 },
	{ 0 },
};

static const struct sa_field trace[] = {
	{ "generation", SA_SPAN(0, 2), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "type", SA_SPAN(3, 1), SA_NO_COMPONENT, SA_NODE_TYPE, 0, 0 },
	{ "in_port", SA_SPAN(4, 1), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "port", SA_SPAN(5, 1), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "node_id", SA_SPAN(8, 8), SA_NO_COMPONENT, SA_HEX, 0, 0 },
	{ "chassis_id", SA_SPAN(16, 8), SA_NO_COMPONENT, SA_HEX, 0, 0 },
	{ "entry_id", SA_SPAN(24, 8), SA_NO_COMPONENT, SA_HEX, 0, 0 },
	{ "exit_id", SA_SPAN(32, 8), SA_NO_COMPONENT, SA_HEX, 0, 0 },
	{ 0 },
};

static const struct sa_field cable[] = {
	{ "lid", SA_SPAN(0, 4), 0, SA_LID, SA_COLUMN, 0 },
	{ "port", SA_SPAN(4, 1), 1, SA_NUMBER, SA_COLUMN, 0 },
	{ "last_offset", SA_BITS(5, 0, 7), 2, SA_NUMBER, 0, 0 },
	{ "address", SA_BITS(6, 0, 12), 4, SA_NUMBER, 0, 0 },
	{ "port_type", SA_BITS(7, 4, 4), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "data", SA_SPAN(8, OPA_BLOCK_SIZE), SA_NO_COMPONENT, SA_BYTES, 0, 0 },
	{ 0 },
};

/* opa-fm and its tools leave the word with the position and the block little-endian. */
static const struct sa_field port_groups[] = {
	{ "lid", SA_SPAN(0, 4), 0, SA_LID, SA_COLUMN, 0 },
	{ "position", SA_BITS(5, 0, 2), 1, SA_NUMBER, SA_COLUMN, 0 },
	{ "block", SA_BITS(4, 3, 5), 2, SA_NUMBER, SA_COLUMN, 0 },
	{ "port_masks", SA_SPAN(8, 8), SA_NO_COMPONENT, SA_HEX, SA_COLUMN, 8 },
	{ 0 },
};

static const struct sa_field port_group_lft[] = {
	{ "lid", SA_SPAN(0, 4), 0, SA_LID, SA_COLUMN, 0 },
	{ "block", SA_BITS(5, 6, 18), 1, SA_NUMBER, SA_COLUMN, 0 },
	{ "groups", SA_SPAN(8, 1), SA_NO_COMPONENT, SA_NUMBER, SA_COLUMN, OPA_BLOCK_SIZE },
	{ 0 },
};

static const struct sa_field congestion[] = {
	{ "lid", SA_SPAN(0, 4), 0, SA_LID, SA_COLUMN, 0 },
	{ "table_blocks", SA_SPAN(10, 1), SA_NO_COMPONENT, SA_NUMBER, SA_COLUMN, 0 },
	{ 0 },
};

static const struct sa_field switch_congestion[] = {
	{ "lid", SA_SPAN(0, 4), 0, SA_LID, SA_COLUMN, 0 },
	{ "threshold", SA_BITS(76, 0, 4), SA_NO_COMPONENT, SA_NUMBER, SA_COLUMN, 0 },
	{ "packet_size", SA_SPAN(77, 1), SA_NO_COMPONENT, SA_NUMBER, SA_COLUMN, 0 },
	{ "marking_rate", SA_SPAN(82, 2), SA_NO_COMPONENT, SA_NUMBER, SA_COLUMN, 0 },
	{ 0 },
};

static const struct sa_field port_congestion[] = {
	{ "lid", SA_SPAN(0, 4), 0, SA_LID, SA_COLUMN, 0 },
	{ "port", SA_SPAN(4, 1), 1, SA_NUMBER, SA_COLUMN, 0 },
	{ 0 },
};

static const struct sa_field host_congestion[] = {
	{ "lid", SA_SPAN(0, 4), 0, SA_LID, SA_COLUMN, 0 },
	{ "sl_mask", SA_SPAN(8, 4), SA_NO_COMPONENT, SA_HEX, SA_COLUMN, 0 },
	{ 0 },
};

static const struct sa_field congestion_table[] = {
	{ "lid", SA_SPAN(0, 4), 0, SA_LID, SA_COLUMN, 0 },
	{ "block", SA_SPAN(4, 2), 1, SA_NUMBER, SA_COLUMN, 0 },
	{ "last_index", SA_SPAN(8, 2), SA_NO_COMPONENT, SA_NUMBER, SA_COLUMN, 0 },
	{ "entries", SA_SPAN(10, 2), SA_NO_COMPONENT, SA_HEX, SA_COLUMN, 64 },
	{ 0 },
};

/* The LID and the port are those of the trusted neighbour. */
static const struct sa_field quarantine[] = {
	{ "lid", SA_SPAN(0, 4), 0, SA_LID, SA_COLUMN, 0 },
	{ "port", SA_SPAN(4, 1), SA_NO_COMPONENT, SA_NUMBER, SA_COLUMN, 0 },
	{ "neighbor_guid", SA_AT(0, OPA_QUARANTINE_NEIGHBOR_GUID), SA_NO_COMPONENT, SA_GUID,
	  SA_COLUMN, 0 },
	{ "claimed_description", SA_SPAN(OPA_QUARANTINE_DESCRIPTION_AT, DESCRIPTION_SIZE),
	  SA_NO_COMPONENT, SA_TEXT, SA_COLUMN, 0 },
	{ "reasons", SA_AT(0, OPA_QUARANTINE_REASONS), SA_NO_COMPONENT, SA_HEX, SA_COLUMN, 0 },
	{ 0 },
};

static const struct sa_field group_name[] = {
	{ "group", SA_SPAN(0, 64), SA_NO_COMPONENT, SA_TEXT, SA_COLUMN, 0 },
	{ 0 },
};

static const struct sa_field device_group[] = {
	{ "lid", SA_SPAN(0, 4), 0, SA_LID, SA_COLUMN, 0 },
	{ "port", SA_SPAN(4, 1), 1, SA_NUMBER, SA_COLUMN, 0 },
	{ "group", SA_SPAN(8, 64), 3, SA_TEXT, SA_COLUMN, 0 },
	{ "port_guid", SA_SPAN(72, 8), 4, SA_GUID, SA_COLUMN, 0 },
	{ "description", SA_SPAN(80, DESCRIPTION_SIZE), 5, SA_TEXT, 0, 0 },
	{ 0 },
};

static const struct sa_field device_tree[] = {
	{ "lid", SA_SPAN(0, 4), 0, SA_LID, SA_COLUMN, 0 },
	{ "ports", SA_SPAN(4, 1), 1, SA_NUMBER, SA_COLUMN, 0 },
	{ "type", SA_SPAN(5, 1), 2, SA_NODE_TYPE, SA_COLUMN, 0 },
	{ "active_ports", SA_SPAN(8, 32), 4, SA_BYTES, SA_COLUMN, 0 },
	{ "port_guid", SA_SPAN(104, 8), 6, SA_GUID, SA_COLUMN, 0 },
	{ "system_guid", SA_SPAN(112, 8), 7, SA_GUID, 0, 0 },
	{ "description", SA_SPAN(120, DESCRIPTION_SIZE), 8, SA_TEXT, 0, 0 },
	{ 0 },
};

/* Each entry is a LID, a cost of 16 bits, and 16 spare. */
static const struct sa_field switch_cost[] = {
	{ "lid", SA_SPAN(0, 4), 0, SA_LID, SA_COLUMN, 0 },
	{ "costs", SA_SPAN(4, 8), SA_NO_COMPONENT, SA_HEX, SA_COLUMN, 64 },
	{ 0 },
};

const struct sa_format sa_omnipath_format = {
	.name = "Omni-Path",
	.base_version = OPA_VERSION,
	.class_version = OPA_VERSION,
	.capabilities = UMAD_SA_CAP_MASK_IS_UD_MCAST_SUP | UMAD_SA_CAP_MASK_IS_PA_SERVICES_SUP |
			UMAD_SA_CAP_MASK_IS_PORTINFO_CAP_MASK_MATCH_SUP | SA_HAS_CAPABILITIES2,
	/* Without bit 26, the kernel asks for paths in InfiniBand's format. */
	.capabilities2 = UMAD_SA_CAP_MASK2_IS_QOS_SUP | UMAD_SA_CAP_MASK2_IS_MCAST_TOP_SUP |
			 UMAD_SA_CAP_MASK2_IS_FULL_PORTINFO_REC_SUP |
			 UMAD_SA_CAP_MASK2_IS_EXT_SPEEDS_SUP | CAPABILITY2_DEVICE_GROUPS |
			 CAPABILITY2_SWITCH_COST,
	.notice_m_key = 16,
	.borrowed = SA_HOSTS_RECORDS | SA_BIT(SA_PORT) | SA_BIT(SA_LINK),
	.open = SA_HOSTS_RECORDS | SA_BIT(SA_PARTITION),
	.trusts_management_key = true,
	.completes_pkeys = true,
	.layouts = {
		[SA_CLASS_PORT_INFO] = { UMAD_ATTR_CLASS_PORT_INFO, OPA_CLASS_PORT_INFO_SIZE, 0, sa_class_port_info },
		[SA_NOTICE] = { UMAD_ATTR_NOTICE, OPA_NOTICE_SIZE, 0, notice },
		[SA_INFORM_INFO] = { UMAD_ATTR_INFORM_INFO, 40, 0, inform_info },
		[SA_NODE] = { UMAD_SA_ATTR_NODE_REC, 116, 8, node },
		/* The last 128 bytes, the history of why the link went down, stay zero. */
		[SA_PORT] = { UMAD_SA_ATTR_PORT_INFO_REC, 378, 8, port },
		[SA_SWITCH] = { UMAD_SA_ATTR_SWITCH_INFO_REC, 92, 8, switch_info },
		[SA_LINK] = { UMAD_SA_ATTR_LINK_REC, 12, 0, link_record },
		[SA_MANAGER] = { UMAD_SA_ATTR_SM_INFO_REC, 34, 8, manager },
		[SA_LFT] = { UMAD_SA_ATTR_LINEAR_FT_REC, 72, 8, lft },
		[SA_MFT] = { UMAD_SA_ATTR_MCAST_FT_REC, 72, 8, mft },
		[SA_PKEYS] = { UMAD_SA_ATTR_PKEY_TABLE_REC, 72, 8, pkeys },
		[SA_ARBITRATION] = { UMAD_SA_ATTR_VL_ARB_REC, 264, 8, arbitration },
		[SA_SUBSCRIPTION] = { UMAD_SA_ATTR_INFORM_INFO_REC, 48, 8, subscription },
		[SA_SC_TO_SC] = { UMAD_SA_ATTR_SLVL_REC, 40, 8, sc_to_sc },
		[SA_SL_TO_SC] = { ATTR_SL_TO_SC_RECORD, 40, 8, sl_to_sc },
		[SA_SC_TO_SL] = { ATTR_SC_TO_SL_RECORD, 40, 8, sc_to_sl },
		[SA_SC_TO_VLT] = { ATTR_SC_TO_VLT_RECORD, 40, 8, sc_to_vl },
		[SA_SC_TO_VLNT] = { ATTR_SC_TO_VLNT_RECORD, 40, 8, sc_to_vl },
		[SA_SC_TO_VLR] = { ATTR_SC_TO_VLR_RECORD, 40, 8, sc_to_vl },
		[SA_BUFFERS] = { ATTR_BUFFER_CONTROL_RECORD, 140, 8, buffers },
		[SA_FABRIC] = { ATTR_FABRIC_INFO_RECORD, 408, 0, fabric },
		[SA_PARTITION] = { ATTR_VIRTUAL_FABRIC_RECORD, 128, 0, partition },
		[SA_TRACE] = { UMAD_SA_ATTR_TRACE_REC, 40, 0, trace },
		[SA_CABLE] = { ATTR_CABLE_INFO_RECORD, 72, 8, cable },
		[SA_PORT_GROUPS] = { ATTR_PORT_GROUP_RECORD, 72, 8, port_groups },
		[SA_PORT_GROUP_LFT] = { ATTR_PORT_GROUP_FORWARDING_RECORD, 72, 8, port_group_lft },
		[SA_CONGESTION] = { ATTR_CONGESTION_INFO_RECORD, 12, 8, congestion },
		[SA_SWITCH_CONGESTION] = { ATTR_SWITCH_CONGESTION_RECORD, 84, 8, switch_congestion },
		[SA_PORT_CONGESTION] = { ATTR_PORT_CONGESTION_RECORD, 12, 8, port_congestion },
		[SA_HOST_CONGESTION] = { ATTR_HFI_CONGESTION_RECORD, 206, 8, host_congestion },
		[SA_CONGESTION_TABLE] = { ATTR_CONGESTION_TABLE_RECORD, 138, 8, congestion_table },
		[SA_QUARANTINE] = { ATTR_QUARANTINE_RECORD, OPA_QUARANTINE_SIZE, 0, quarantine },
		[SA_GROUP_NAME] = { ATTR_GROUP_NAME_RECORD, 64, 0, group_name },
		[SA_GROUP_MEMBER] = { ATTR_GROUP_MEMBER_RECORD, 144, 0, device_group },
		[SA_DEVICE_TREE] = { ATTR_DEVICE_TREE_RECORD, 216, 0, device_tree },
		[SA_SWITCH_COST] = { ATTR_SWITCH_COST_RECORD, 516, 0, switch_cost },
	},
};
