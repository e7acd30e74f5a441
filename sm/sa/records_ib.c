/* InfiniBand's SA records. Hosts on Omni-Path use this format too, for most of what they ask. */
#include <infiniband/umad_types.h>

#include "ib/attr_ib.h"
#include "sm/sa/record.h"

const struct sa_field sa_class_port_info[] = {
	{ "base_version", SA_SPAN(0, 1), SA_NO_COMPONENT, SA_NUMBER, SA_COLUMN, 0 },
	{ "class_version", SA_SPAN(1, 1), SA_NO_COMPONENT, SA_NUMBER, SA_COLUMN, 0 },
	{ "capabilities", SA_SPAN(2, 2), SA_NO_COMPONENT, SA_HEX, SA_COLUMN, 0 },
	{ "capabilities2", SA_BITS(4, 0, 27), SA_NO_COMPONENT, SA_HEX, SA_COLUMN, 0 },
	{ "response_time", SA_BITS(7, 3, 5), SA_NO_COMPONENT, SA_LIFETIME, SA_COLUMN, 0 },
	{ 0 },
};

static const struct sa_field notice[] = {
	{ "generic", SA_AT(0, IB_NOTICE_IS_GENERIC), SA_NO_COMPONENT, SA_FLAG, 0, 0 },
	{ "type", SA_AT(0, IB_NOTICE_TYPE), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "producer", SA_AT(0, IB_NOTICE_PRODUCER), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "trap", SA_AT(0, IB_NOTICE_NUMBER), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "issuer_lid", SA_AT(0, IB_NOTICE_ISSUER_LID), SA_NO_COMPONENT, SA_LID, 0, 0 },
	{ "details", SA_SPAN(10, 54), SA_NO_COMPONENT, SA_BYTES, 0, 0 },
	{ "issuer_gid", SA_SPAN(64, GID_SIZE), SA_NO_COMPONENT, SA_GID, 0, 0 },
	{ 0 },
};

static const struct sa_field inform_info[] = {
	{ "gid", SA_SPAN(0, GID_SIZE), SA_NO_COMPONENT, SA_GID, 0, 0 },
	{ "first_lid", SA_SPAN(16, 2), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "last_lid", SA_SPAN(18, 2), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "generic", SA_SPAN(22, 1), SA_NO_COMPONENT, SA_FLAG, 0, 0 },
	{ "subscribe", SA_SPAN(23, 1), SA_NO_COMPONENT, SA_FLAG, 0, 0 },
	{ "type", SA_SPAN(24, 2), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "trap", SA_SPAN(26, 2), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "qp", SA_SPAN(28, 3), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ "response_time", SA_BITS(31, 3, 5), SA_NO_COMPONENT, SA_LIFETIME, 0, 0 },
	{ "producer", SA_SPAN(33, 3), SA_NO_COMPONENT, SA_NUMBER, 0, 0 },
	{ 0 },
};

static const struct sa_field subscription[] = {
	{ "subscriber_gid", SA_SPAN(0, GID_SIZE), 0, SA_GID, SA_COLUMN, 0 },
	{ "index", SA_SPAN(16, 2), 1, SA_NUMBER, SA_COLUMN, 0 },
	{ "gid", SA_SPAN(24, GID_SIZE), 3, SA_GID, 0, 0 },
	{ "first_lid", SA_SPAN(40, 2), 4, SA_NUMBER, 0, 0 },
	{ "last_lid", SA_SPAN(42, 2), 5, SA_NUMBER, 0, 0 },
	{ "generic", SA_SPAN(46, 1), 7, SA_FLAG, SA_COLUMN, 0 },
	{ "subscribe", SA_SPAN(47, 1), 8, SA_FLAG, 0, 0 },
	{ "type", SA_SPAN(48, 2), 9, SA_NUMBER, SA_COLUMN, 0 },
	{ "trap", SA_SPAN(50, 2), 10, SA_NUMBER, SA_COLUMN, 0 },
	{ "qp", SA_SPAN(52, 3), 11, SA_NUMBER, SA_COLUMN | SA_PRIVATE, 0 },
	{ "response_time", SA_BITS(55, 3, 5), 13, SA_LIFETIME, 0, 0 },
	{ "producer", SA_SPAN(57, 3), 15, SA_NUMBER, SA_COLUMN, 0 },
	{ 0 },
};

static const struct sa_field node[] = {
	{ "lid", SA_SPAN(0, 2), 0, SA_LID, SA_COLUMN, 0 },
	{ "base_version", SA_AT(4, IB_NODE_BASE_VERSION), 2, SA_NUMBER, 0, 0 },
	{ "class_version", SA_AT(4, IB_NODE_CLASS_VERSION), 3, SA_NUMBER, 0, 0 },
	{ "type", SA_AT(4, IB_NODE_TYPE), 4, SA_NODE_TYPE, SA_COLUMN, 0 },
	{ "ports", SA_AT(4, IB_NODE_PORT_COUNT), 5, SA_NUMBER, SA_COLUMN, 0 },
	{ "system_guid", SA_AT(4, IB_NODE_SYSTEM_GUID), 6, SA_GUID, 0, 0 },
	{ "node_guid", SA_AT(4, IB_NODE_GUID), 7, SA_GUID, SA_COLUMN, 0 },
	{ "port_guid", SA_AT(4, IB_NODE_PORT_GUID), 8, SA_GUID, SA_COLUMN, 0 },
	{ "partition_cap", SA_AT(4, IB_NODE_PARTITION_CAP), 9, SA_NUMBER, 0, 0 },
	{ "device_id", SA_AT(4, IB_NODE_DEVICE_ID), 10, SA_HEX, 0, 0 },
	{ "revision", SA_AT(4, IB_NODE_REVISION), 11, SA_HEX, 0, 0 },
	{ "port", SA_AT(4, IB_NODE_LOCAL_PORT), 12, SA_NUMBER, SA_COLUMN, 0 },
	{ "vendor_id", SA_AT(4, IB_NODE_VENDOR_ID), 13, SA_HEX, 0, 0 },
	{ "description", SA_SPAN(44, DESCRIPTION_SIZE), 14, SA_TEXT, 0, 0 },
	{ 0 },
};

static const struct sa_field port[] = {
	{ "lid", SA_SPAN(0, 2), 0, SA_LID, SA_COLUMN, 0 },
	{ "port", SA_SPAN(2, 1), 1, SA_NUMBER, SA_COLUMN, 0 },
	{ "m_key", SA_AT(4, IB_PORT_M_KEY), 3, SA_HEX, SA_SECRET, 0 },
	{ "gid_prefix", SA_AT(4, IB_PORT_GID_PREFIX), 4, SA_HEX, 0, 0 },
	{ "base_lid", SA_AT(4, IB_PORT_LID), 5, SA_NUMBER, 0, 0 },
	{ "sm_lid", SA_AT(4, IB_PORT_SM_LID), 6, SA_NUMBER, 0, 0 },
	{ "capabilities", SA_AT(4, IB_PORT_CAPABILITIES), 7, SA_CAPABILITIES, 0, 0 },
	{ "diagnostic_code", SA_AT(4, IB_PORT_DIAG_CODE), 8, SA_HEX, 0, 0 },
	{ "m_key_lease", SA_AT(4, IB_PORT_M_KEY_LEASE), 9, SA_NUMBER, 0, 0 },
	{ "local_port", SA_AT(4, IB_PORT_LOCAL_PORT), 10, SA_NUMBER, 0, 0 },
	{ "width_enabled", SA_AT(4, IB_PORT_WIDTH_ENABLED), 11, SA_HEX, 0, 0 },
	{ "width_supported", SA_AT(4, IB_PORT_WIDTH_SUPPORTED), 12, SA_HEX, 0, 0 },
	{ "width_active", SA_AT(4, IB_PORT_WIDTH_ACTIVE), 13, SA_HEX, 0, 0 },
	{ "speed_supported", SA_AT(4, IB_PORT_SPEED_SUPPORTED), 14, SA_HEX, 0, 0 },
	{ "state", SA_AT(4, IB_PORT_STATE), 15, SA_PORT_STATE, SA_COLUMN, 0 },
	{ "physical_state", SA_AT(4, IB_PORT_PHYSICAL_STATE), 16, SA_PHYSICAL_STATE, SA_COLUMN, 0 },
	{ "down_default_state", SA_AT(4, IB_PORT_DOWN_DEFAULT_STATE), 17, SA_PHYSICAL_STATE, 0, 0 },
	{ "m_key_protection", SA_AT(4, IB_PORT_M_KEY_PROTECTION), 18, SA_NUMBER, 0, 0 },
	{ "lmc", SA_AT(4, IB_PORT_LMC), 20, SA_NUMBER, SA_COLUMN, 0 },
	{ "speed_active", SA_AT(4, IB_PORT_SPEED_ACTIVE), 21, SA_HEX, 0, 0 },
	{ "speed_enabled", SA_AT(4, IB_PORT_SPEED_ENABLED), 22, SA_HEX, 0, 0 },
	{ "mtu", SA_AT(4, IB_PORT_NEIGHBOR_MTU), 23, SA_MTU, SA_COLUMN, 0 },
	{ "sm_sl", SA_AT(4, IB_PORT_SM_SL), 24, SA_NUMBER, 0, 0 },
	{ "vl_cap_code", SA_AT(4, IB_PORT_VL_CAP), 25, SA_NUMBER, 0, 0 },
	{ "init_type", SA_AT(4, IB_PORT_INIT_TYPE), 26, SA_HEX, 0, 0 },
	{ "vl_high_limit", SA_AT(4, IB_PORT_VL_HIGH_LIMIT), 27, SA_NUMBER, 0, 0 },
	{ "arbitration_high_cap", SA_AT(4, IB_PORT_ARBITRATION_HIGH_CAP), 28, SA_NUMBER, 0, 0 },
	{ "arbitration_low_cap", SA_AT(4, IB_PORT_ARBITRATION_LOW_CAP), 29, SA_NUMBER, 0, 0 },
	{ "init_type_reply", SA_AT(4, IB_PORT_INIT_TYPE_REPLY), 30, SA_HEX, 0, 0 },
	{ "mtu_cap", SA_AT(4, IB_PORT_MTU_CAP), 31, SA_MTU, 0, 0 },
	{ "vl_stall_count", SA_AT(4, IB_PORT_VL_STALL_COUNT), 32, SA_NUMBER, 0, 0 },
	{ "hoq_lifetime_code", SA_AT(4, IB_PORT_HOQ_LIFE), 33, SA_NUMBER, 0, 0 },
	{ "vls_code", SA_AT(4, IB_PORT_OPERATIONAL_VLS), 34, SA_NUMBER, 0, 0 },
	{ "enforce_inbound", SA_AT(4, IB_PORT_ENFORCE_INBOUND), 35, SA_FLAG, 0, 0 },
	{ "enforce_outbound", SA_AT(4, IB_PORT_ENFORCE_OUTBOUND), 36, SA_FLAG, 0, 0 },
	{ "filter_raw_inbound", SA_BITS(47, 6, 1), 37, SA_FLAG, 0, 0 },
	{ "filter_raw_outbound", SA_BITS(47, 7, 1), 38, SA_FLAG, 0, 0 },
	{ "m_key_violations", SA_AT(4, IB_PORT_M_KEY_VIOLATIONS), 39, SA_NUMBER, 0, 0 },
	{ "pkey_violations", SA_AT(4, IB_PORT_P_KEY_VIOLATIONS), 40, SA_NUMBER, 0, 0 },
	{ "qkey_violations", SA_AT(4, IB_PORT_Q_KEY_VIOLATIONS), 41, SA_NUMBER, 0, 0 },
	{ "guid_cap", SA_AT(4, IB_PORT_GUID_CAP), 42, SA_NUMBER, 0, 0 },
	{ "client_reregister", SA_AT(4, IB_PORT_CLIENT_REREGISTER), 43, SA_FLAG, 0, 0 },
	{ "subnet_timeout", SA_AT(4, IB_PORT_SUBNET_TIMEOUT), 45, SA_LIFETIME, 0, 0 },
	{ "response_time", SA_AT(4, IB_PORT_RESPONSE_TIME), 47, SA_LIFETIME, 0, 0 },
	{ "physical_error_threshold", SA_AT(4, IB_PORT_PHYSICAL_ERROR_THRESHOLD), 48, SA_NUMBER, 0,
	  0 },
	{ "overrun_threshold", SA_AT(4, IB_PORT_OVERRUN_THRESHOLD), 49, SA_NUMBER, 0, 0 },
	{ "max_credit_hint", SA_SPAN(58, 2), 50, SA_NUMBER, 0, 0 },
	{ "round_trip_latency", SA_SPAN(61, 3), 52, SA_NUMBER, 0, 0 },
	{ "capabilities2", SA_AT(4, IB_PORT_CAPABILITIES2), 53, SA_CAPABILITIES, 0, 0 },
	{ "extended_speed_active", SA_AT(4, IB_PORT_SPEED_EXT_ACTIVE), 54, SA_HEX, 0, 0 },
	{ "extended_speed_supported", SA_AT(4, IB_PORT_SPEED_EXT_SUPPORTED), 55, SA_HEX, 0, 0 },
	{ "extended_speed_enabled", SA_AT(4, IB_PORT_SPEED_EXT_ENABLED), 57, SA_HEX, 0, 0 },
	{ 0 },
};

static const struct sa_field switch_info[] = {
	{ "lid", SA_SPAN(0, 2), 0, SA_LID, SA_COLUMN, 0 },
	{ "linear_cap", SA_AT(4, IB_SWITCH_LINEAR_CAP), 2, SA_NUMBER, SA_COLUMN, 0 },
	{ "random_cap", SA_AT(4, IB_SWITCH_RANDOM_CAP), 3, SA_NUMBER, 0, 0 },
	{ "multicast_cap", SA_AT(4, IB_SWITCH_MULTICAST_CAP), 4, SA_NUMBER, SA_COLUMN, 0 },
	{ "linear_top", SA_AT(4, IB_SWITCH_LINEAR_TOP), 5, SA_NUMBER, SA_COLUMN, 0 },
	{ "default_port", SA_AT(4, IB_SWITCH_DEFAULT_PORT), 6, SA_NUMBER, 0, 0 },
	{ "default_multicast_port", SA_AT(4, IB_SWITCH_DEFAULT_MULTICAST_PORT), 7, SA_NUMBER, 0,
	  0 },
	{ "default_multicast_other_port", SA_AT(4, IB_SWITCH_DEFAULT_MULTICAST_OTHER_PORT), 8,
	  SA_NUMBER, 0, 0 },
	{ "lifetime_code", SA_AT(4, IB_SWITCH_LIFETIME), 9, SA_NUMBER, 0, 0 },
	{ "port_state_change", SA_AT(4, IB_SWITCH_PORT_STATE_CHANGE), 10, SA_FLAG, 0, 0 },
	{ "optimized_sl2vl", SA_AT(4, IB_SWITCH_OPTIMIZED_SL2VL), 11, SA_NUMBER, 0, 0 },
	{ "lids_per_port", SA_AT(4, IB_SWITCH_LIDS_PER_PORT), 12, SA_NUMBER, 0, 0 },
	{ "enforcement_cap", SA_AT(4, IB_SWITCH_ENFORCEMENT_CAP), 13, SA_NUMBER, SA_COLUMN, 0 },
	{ "can_enforce_inbound", SA_AT(4, IB_SWITCH_INBOUND_ENFORCEMENT_CAP), 14, SA_FLAG, 0, 0 },
	{ "can_enforce_outbound", SA_AT(4, IB_SWITCH_OUTBOUND_ENFORCEMENT_CAP), 15, SA_FLAG, 0, 0 },
	{ "enhanced_port0", SA_AT(4, IB_SWITCH_ENHANCED_PORT0), 18, SA_FLAG, SA_COLUMN, 0 },
	{ "multicast_top", SA_AT(4, IB_SWITCH_MULTICAST_TOP), SA_NO_COMPONENT, SA_HEX, SA_COLUMN,
	  0 },
	{ 0 },
};

static const struct sa_field link_record[] = {
	{ "lid", SA_SPAN(0, 2), 0, SA_LID, SA_COLUMN, 0 },
	{ "port", SA_SPAN(2, 1), 1, SA_NUMBER, SA_COLUMN, 0 },
	{ "to_lid", SA_SPAN(4, 2), 3, SA_LID, SA_COLUMN, 0 },
	{ "to_port", SA_SPAN(3, 1), 2, SA_NUMBER, SA_COLUMN, 0 },
	{ 0 },
};

static const struct sa_field manager[] = {
	{ "lid", SA_SPAN(0, 2), 0, SA_LID, SA_COLUMN, 0 },
	{ "port_guid", SA_AT(4, IB_SM_GUID), 2, SA_GUID, SA_COLUMN, 0 },
	{ "sm_key", SA_AT(4, IB_SM_KEY), 3, SA_HEX, SA_SECRET, 0 },
	{ "activity", SA_AT(4, IB_SM_ACTIVITY), 4, SA_NUMBER, SA_COLUMN, 0 },
	{ "priority", SA_AT(4, IB_SM_PRIORITY), 5, SA_NUMBER, SA_COLUMN, 0 },
	{ "state", SA_AT(4, IB_SM_STATE), 6, SA_MANAGER_STATE, SA_COLUMN, 0 },
	{ 0 },
};

static const struct sa_field lft[] = {
	{ "lid", SA_SPAN(0, 2), 0, SA_LID, SA_COLUMN, 0 },
	{ "block", SA_SPAN(2, 2), 1, SA_NUMBER, SA_COLUMN, 0 },
	{ "ports", SA_SPAN(8, 1), 3, SA_NUMBER, SA_COLUMN, 64 },
	{ 0 },
};

static const struct sa_field mft[] = {
	{ "lid", SA_SPAN(0, 2), 0, SA_LID, SA_COLUMN, 0 },
	{ "position", SA_BITS(2, 0, 4), 1, SA_NUMBER, SA_COLUMN, 0 },
	{ "block", SA_BITS(2, 7, 9), 3, SA_NUMBER, SA_COLUMN, 0 },
	{ "port_masks", SA_SPAN(8, 2), 5, SA_HEX, SA_COLUMN, IB_MLIDS_PER_BLOCK },
	{ 0 },
};

static const struct sa_field pkeys[] = {
	{ "lid", SA_SPAN(0, 2), 0, SA_LID, SA_COLUMN, 0 },
	{ "port", SA_SPAN(4, 1), 2, SA_NUMBER, SA_COLUMN, 0 },
	{ "block", SA_SPAN(2, 2), 1, SA_NUMBER, SA_COLUMN, 0 },
	{ "pkeys", SA_SPAN(8, 2), 4, SA_PKEY, SA_COLUMN, IB_PKEYS_PER_BLOCK },
	{ 0 },
};

static const struct sa_field sl_to_vl[] = {
	{ "lid", SA_SPAN(0, 2), 0, SA_LID, SA_COLUMN, 0 },
	{ "in_port", SA_SPAN(2, 1), 1, SA_NUMBER, SA_COLUMN, 0 },
	{ "port", SA_SPAN(3, 1), 2, SA_NUMBER, SA_COLUMN, 0 },
	{ "vls", SA_BITS(8, 0, 4), 4, SA_NUMBER, SA_COLUMN, 16 },
	{ 0 },
};

static const struct sa_field arbitration[] = {
	{ "lid", SA_SPAN(0, 2), 0, SA_LID, SA_COLUMN, 0 },
	{ "port", SA_SPAN(2, 1), 1, SA_NUMBER, SA_COLUMN, 0 },
	{ "block", SA_SPAN(3, 1), 2, SA_NUMBER, SA_COLUMN, 0 },
	{ "entries", SA_SPAN(8, 2), 4, SA_WEIGHT, SA_COLUMN, IB_ARBITRATION_PER_BLOCK },
	{ 0 },
};

static const struct sa_field guids[] = {
	{ "lid", SA_SPAN(0, 2), 0, SA_LID, SA_COLUMN, 0 },
	{ "block", SA_SPAN(2, 1), 1, SA_NUMBER, SA_COLUMN, 0 },
	{ "guids", SA_SPAN(8, 8), 4, SA_GUID, SA_COLUMN | SA_EACH, IB_GUIDS_PER_BLOCK },
	{ 0 },
};

static const struct sa_field service[] = {
	{ "service_id", SA_SPAN(0, 8), 0, SA_HEX, SA_COLUMN, 0 },
	{ "gid", SA_SPAN(8, GID_SIZE), 1, SA_GID, SA_COLUMN, 0 },
	{ "pkey", SA_SPAN(24, 2), 2, SA_PKEY, SA_COLUMN, 0 },
	{ "lease_seconds", SA_SPAN(28, 4), 4, SA_NUMBER, SA_COLUMN, 0 },
	{ "service_key", SA_SPAN(32, 16), 5, SA_BYTES, SA_PRIVATE, 0 },
	{ "service_name", SA_SPAN(48, 64), 6, SA_TEXT, SA_COLUMN, 0 },
	{ "data8", SA_SPAN(112, 1), 7, SA_NUMBER, SA_EACH, 16 },
	{ "data16", SA_SPAN(128, 2), 23, SA_NUMBER, SA_EACH, 8 },
	{ "data32", SA_SPAN(144, 4), 31, SA_NUMBER, SA_EACH, 4 },
	{ "data64", SA_SPAN(160, 8), 35, SA_HEX, SA_EACH, 2 },
	{ 0 },
};

static const struct sa_field member[] = {
	{ "mgid", SA_SPAN(MEMBER_MGID, GID_SIZE), 0, SA_GID, SA_COLUMN, 0 },
	{ "mlid", SA_AT(0, MEMBER_MLID), 3, SA_HEX, SA_COLUMN, 0 },
	{ "port_gid", SA_SPAN(MEMBER_PORT_GID, GID_SIZE), 1, SA_GID, SA_COLUMN | SA_PRIVATE, 0 },
	{ "join_state", SA_AT(0, MEMBER_JOIN_STATE), 16, SA_JOIN_STATE, SA_COLUMN | SA_PRIVATE, 0 },
	{ "proxy", SA_AT(0, MEMBER_PROXY), 17, SA_FLAG, SA_PRIVATE, 0 },
	{ "pkey", SA_AT(0, MEMBER_PKEY), 7, SA_PKEY, SA_COLUMN, 0 },
	{ "qkey", SA_AT(0, MEMBER_QKEY), 2, SA_HEX, 0, 0 },
	{ "sl", SA_AT(0, MEMBER_SL), 12, SA_NUMBER, SA_COLUMN, 0 },
	{ "mtu", SA_AT(0, MEMBER_MTU), 5, SA_MTU, SA_COLUMN | SA_SELECTED, 0 },
	{ "rate", SA_AT(0, MEMBER_RATE), 9, SA_RATE, SA_COLUMN | SA_SELECTED, 0 },
	{ "lifetime", SA_AT(0, MEMBER_LIFETIME), 11, SA_LIFETIME, SA_SELECTED, 0 },
	{ "traffic_class", SA_AT(0, MEMBER_TRAFFIC_CLASS), 6, SA_NUMBER, 0, 0 },
	{ "flow_label", SA_AT(0, MEMBER_FLOW_LABEL), 13, SA_NUMBER, 0, 0 },
	{ "hop_limit", SA_AT(0, MEMBER_HOP_LIMIT), 14, SA_NUMBER, 0, 0 },
	{ "scope", SA_AT(0, MEMBER_SCOPE), 15, SA_NUMBER, 0, 0 },
	{ 0 },
};

static const struct sa_field path[] = {
	{ "service_id", SA_AT(0, PATH_SERVICE_ID), ASKS_SERVICE_ID, SA_HEX, 0, 0 },
	{ "lid", SA_AT(0, PATH_SLID), ASKS_SLID, SA_LID, SA_COLUMN, 0 },
	{ "gid", SA_SPAN(PATH_SGID, GID_SIZE), ASKS_SGID, SA_GID, 0, 0 },
	{ "to_lid", SA_AT(0, PATH_DLID), ASKS_DLID, SA_LID, SA_COLUMN, 0 },
	{ "to_gid", SA_SPAN(PATH_DGID, GID_SIZE), ASKS_DGID, SA_GID, 0, 0 },
	{ "pkey", SA_AT(0, PATH_PKEY), ASKS_PKEY, SA_PKEY, SA_COLUMN, 0 },
	{ "sl", SA_AT(0, PATH_SL), ASKS_SL, SA_NUMBER, SA_COLUMN, 0 },
	{ "mtu", SA_AT(0, PATH_MTU), ASKS_MTU, SA_MTU, SA_COLUMN | SA_SELECTED, 0 },
	{ "rate", SA_AT(0, PATH_RATE), ASKS_RATE, SA_RATE, SA_COLUMN | SA_SELECTED, 0 },
	{ "lifetime", SA_AT(0, PATH_LIFETIME), ASKS_LIFETIME, SA_LIFETIME, SA_SELECTED, 0 },
	{ "raw", SA_AT(0, PATH_RAW), ASKS_RAW, SA_FLAG, 0, 0 },
	{ "flow_label", SA_AT(0, PATH_FLOW_LABEL), ASKS_FLOW_LABEL, SA_NUMBER, 0, 0 },
	{ "hop_limit", SA_AT(0, PATH_HOP_LIMIT), ASKS_HOP_LIMIT, SA_NUMBER, 0, 0 },
	{ "traffic_class", SA_AT(0, PATH_TRAFFIC_CLASS), ASKS_TRAFFIC_CLASS, SA_NUMBER, 0, 0 },
	{ "reversible", SA_AT(0, PATH_REVERSIBLE), ASKS_REVERSIBLE, SA_FLAG, 0, 0 },
	{ "path_count", SA_AT(0, PATH_COUNT), ASKS_COUNT, SA_NUMBER, 0, 0 },
	{ "qos_class", SA_AT(0, PATH_QOS_CLASS), ASKS_QOS_CLASS, SA_NUMBER, 0, 0 },
	{ "preference", SA_AT(0, PATH_PREFERENCE), ASKS_PREFERENCE, SA_NUMBER, 0, 0 },
	{ 0 },
};

/* The GIDs follow: the sources, and then the destinations. */
static const struct sa_field multipath[] = {
	{ "raw", SA_BITS(0, 0, 1), 0, SA_FLAG, 0, 0 },
	{ "flow_label", SA_BITS(0, 4, 20), 2, SA_NUMBER, 0, 0 },
	{ "hop_limit", SA_SPAN(3, 1), 3, SA_NUMBER, 0, 0 },
	{ "traffic_class", SA_SPAN(4, 1), 4, SA_NUMBER, 0, 0 },
	{ "reversible", SA_BITS(5, 0, 1), 5, SA_FLAG, 0, 0 },
	{ "path_count", SA_BITS(5, 1, 7), 6, SA_NUMBER, 0, 0 },
	{ "pkey", SA_SPAN(6, 2), 7, SA_PKEY, 0, 0 },
	{ "qos_class", SA_BITS(8, 0, 12), 8, SA_NUMBER, 0, 0 },
	{ "sl", SA_BITS(9, 4, 4), 9, SA_NUMBER, 0, 0 },
	{ "mtu", SA_BITS(10, 2, 6), 11, SA_MTU, SA_SELECTED, 0 },
	{ "rate", SA_BITS(11, 2, 6), 13, SA_RATE, SA_SELECTED, 0 },
	{ "lifetime", SA_BITS(12, 2, 6), 15, SA_LIFETIME, SA_SELECTED, 0 },
	{ "service_id_high", SA_SPAN(13, 1), 16, SA_HEX, 0, 0 },
	{ "sources", SA_SPAN(15, 1), 19, SA_NUMBER, 0, 0 },
	{ "destinations", SA_SPAN(16, 1), 20, SA_NUMBER, 0, 0 },
	{ "service_id_low", SA_SPAN(17, 7), 21, SA_HEX, 0, 0 },
	{ 0 },
};

/* Hosts look for this before they join a group as send-only full members. */
enum { CAPABILITY2_SEND_ONLY_FULL_MEMBER = 1 << 12 };

const struct sa_format sa_infiniband_format = {
	.name = "InfiniBand",
	.base_version = UMAD_BASE_VERSION,
	.class_version = UMAD_SA_CLASS_VERSION,
	.capabilities = UMAD_SA_CAP_MASK_IS_UD_MCAST_SUP | UMAD_SA_CAP_MASK_IS_MULTIPATH_SUP |
			UMAD_SA_CAP_MASK_IS_PORTINFO_CAP_MASK_MATCH_SUP | SA_HAS_CAPABILITIES2,
	.capabilities2 = UMAD_SA_CAP_MASK2_IS_QOS_SUP | UMAD_SA_CAP_MASK2_IS_MCAST_TOP_SUP |
			 UMAD_SA_CAP_MASK2_IS_ADDITIONAL_GUID_SUP |
			 UMAD_SA_CAP_MASK2_IS_FULL_PORTINFO_REC_SUP |
			 UMAD_SA_CAP_MASK2_IS_EXT_SPEEDS_SUP |
			 UMAD_SA_CAP_MASK2_IS_PORT_INFO_CAPMASK2_MATCH_SUP |
			 CAPABILITY2_SEND_ONLY_FULL_MEMBER,
	.notice_gid = 6,
	.notice_m_key = 14,
	.open = SA_HOSTS_RECORDS | SA_BIT(SA_PORT),
	.pads_arbitration = true,
	.hides_extended_speeds = true,
	.layouts = {
		[SA_CLASS_PORT_INFO] = { UMAD_ATTR_CLASS_PORT_INFO, 72, 0, sa_class_port_info },
		[SA_NOTICE] = { UMAD_ATTR_NOTICE, 80, 0, notice },
		[SA_INFORM_INFO] = { UMAD_ATTR_INFORM_INFO, 36, 0, inform_info },
		[SA_NODE] = { UMAD_SA_ATTR_NODE_REC, 108, 4, node },
		[SA_PORT] = { UMAD_SA_ATTR_PORT_INFO_REC, 68, 4, port },
		[SA_SWITCH] = { UMAD_SA_ATTR_SWITCH_INFO_REC, 24, 4, switch_info },
		[SA_LINK] = { UMAD_SA_ATTR_LINK_REC, 6, 0, link_record },
		[SA_MANAGER] = { UMAD_SA_ATTR_SM_INFO_REC, 25, 4, manager },
		[SA_LFT] = { UMAD_SA_ATTR_LINEAR_FT_REC, 72, 8, lft },
		[SA_MFT] = { UMAD_SA_ATTR_MCAST_FT_REC, 72, 8, mft },
		[SA_PKEYS] = { UMAD_SA_ATTR_PKEY_TABLE_REC, 72, 8, pkeys },
		[SA_SL_TO_VL] = { UMAD_SA_ATTR_SLVL_REC, 16, 8, sl_to_vl },
		[SA_ARBITRATION] = { UMAD_SA_ATTR_VL_ARB_REC, 72, 8, arbitration },
		[SA_GUIDS] = { UMAD_SA_ATTR_GUID_INFO_REC, 72, 8, guids },
		[SA_SERVICE] = { UMAD_SA_ATTR_SERVICE_REC, SERVICE_SIZE, 0, service },
		[SA_SUBSCRIPTION] = { UMAD_SA_ATTR_INFORM_INFO_REC, 60, 24, subscription },
		[SA_MEMBER] = { UMAD_SA_ATTR_MCMEMBER_REC, MEMBER_SIZE, 0, member },
		[SA_PATH] = { UMAD_SA_ATTR_PATH_REC, PATH_SIZE, 0, path },
		[SA_MULTIPATH] = { UMAD_SA_ATTR_MULTI_PATH_REC, MULTIPATH_GIDS, 0, multipath },
	},
};
