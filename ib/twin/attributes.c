/* The attributes that a twin may hold, and where each has something secret or telling. */
#include <infiniband/umad_sm.h>

#include "ib/attr_adaptive.h"
#include "ib/attr_vport.h"
#include "ib/twin/twin.h"

#define FROM(field, size)                                                                          \
	{                                                                                          \
		(field) >> 8 >> 3, size                                                            \
	}

/* With no M_Key left, a port's protection goes too. */
static const struct twin_attribute infiniband[] = {
	{ UMAD_SM_ATTR_LINEAR_FT, IB_SMP_DATA_SIZE, .name = "LinearForwardingTable" },
	{ UMAD_SM_ATTR_PKEY_TABLE, IB_SMP_DATA_SIZE, .name = "P_KeyTable" },
	{ UMAD_SM_ATTR_SLVL_TABLE, IB_SL2VL_SIZE, .name = "SLtoVLMappingTable" },
	{ UMAD_SM_ATTR_VL_ARB_TABLE, IB_SMP_DATA_SIZE, .name = "VLArbitrationTable" },
	{ UMAD_SM_ATTR_MCAST_FT, IB_SMP_DATA_SIZE, .name = "MulticastForwardingTable" },
	{ UMAD_SM_ATTR_PORT_INFO, IB_PORT_INFO_SIZE, "PortInfo",
	  .keys = { IB_PORT_M_KEY, IB_PORT_M_KEY_PROTECTION, IB_PORT_M_KEY_LEASE } },
	{ UMAD_SM_ATTR_NODE_INFO, IB_NODE_INFO_SIZE, "NodeInfo",
	  .guids = FROM(IB_NODE_SYSTEM_GUID, 24) },
	{ UMAD_SM_ATTR_NODE_DESC, DESCRIPTION_SIZE, "NodeDescription", .is_name = true },
	{ UMAD_SM_ATTR_SWITCH_INFO, IB_SWITCH_INFO_SIZE, .name = "SwitchInfo" },
	{ UMAD_SM_ATTR_GUID_INFO, IB_SMP_DATA_SIZE, "GUIDInfo", .guids = { 0, IB_SMP_DATA_SIZE } },
	{ UMAD_SM_ATTR_SM_INFO, IB_SM_INFO_SIZE, "SMInfo", .keys = { IB_SM_KEY },
	  .guids = FROM(IB_SM_GUID, 8) },
	{ UMAD_SM_ATTR_HIERARCHY_INFO, IB_SMP_DATA_SIZE, .name = "HierarchyInfo" },
	{ UMAD_SM_ATTR_MLNX_EXT_PORT_INFO, IB_SMP_DATA_SIZE, .name = "ExtendedPortInfo" },
	{ MELLANOX_ATTR_GENERAL_INFO, GENERAL_INFO_SIZE, .name = "GeneralInfo" },
	{ MELLANOX_ATTR_ADAPTIVE_INFO, IB_SMP_DATA_SIZE, .name = "ARInfo" },
	{ MELLANOX_ATTR_ADAPTIVE_GROUPS, ADAPTIVE_BLOCK_SIZE, .name = "ARGroupTable" },
	{ MELLANOX_ATTR_ADAPTIVE_LFT, ADAPTIVE_BLOCK_SIZE, .name = "ARLinearForwardingTable" },
	{ MELLANOX_ATTR_PRIVATE_INFO, ADAPTIVE_BLOCK_SIZE, .name = "PrivateLFTInfo" },
	{ ATTR_VIRTUALIZATION_INFO, IB_SMP_DATA_SIZE, "VirtualizationInfo", .telling = { 8, 56 } },
	{ ATTR_VPORT_STATE, IB_SMP_DATA_SIZE, .name = "VPortState" },
	{ ATTR_VPORT_INFO, IB_SMP_DATA_SIZE, "VPortInfo", .guids = FROM(VPORT_GUID, 8),
	  .telling = FROM(VPORT_PROFILE, 44) },
	{ ATTR_VNODE_INFO, IB_SMP_DATA_SIZE, "VNodeInfo", .guids = FROM(VNODE_GUID, 8),
	  .telling = { 12, 52 } },
	{ ATTR_VNODE_DESCRIPTION, DESCRIPTION_SIZE, "VNodeDescription", .is_name = true },
	{ ATTR_VPORT_PKEY_TABLE, IB_SMP_DATA_SIZE, .name = "VPortPKeyTable" },
	{ 0 },
};

/* The telling bytes are IP addresses, and what is reserved around them. */
static const struct twin_attribute omnipath[] = {
	{ UMAD_SM_ATTR_LINEAR_FT, OPA_BLOCK_SIZE, .name = "LinearForwardingTable" },
	{ UMAD_SM_ATTR_VL_ARB_TABLE, OPA_ARBITRATION_SIZE, .name = "VLArbitrationTable" },
	{ UMAD_SM_ATTR_PKEY_TABLE, OPA_BLOCK_SIZE, .name = "P_KeyTable" },
	{ OPA_ATTR_PORT_GROUP, ADAPTIVE_BLOCK_SIZE, .name = "PortGroupTable" },
	{ OPA_ATTR_PORT_GROUP_FORWARDING, ADAPTIVE_BLOCK_SIZE, .name = "PortGroupForwardingTable" },
	{ OPA_ATTR_SC_TO_SC, OPA_MAP_SIZE, .name = "SCtoSCMappingTable" },
	{ OPA_ATTR_SC_TO_VLT, OPA_MAP_SIZE, .name = "SCtoVLtMappingTable" },
	{ OPA_ATTR_SC_TO_VLNT, OPA_MAP_SIZE, .name = "SCtoVLntMappingTable" },
	{ OPA_ATTR_SC_TO_VLR, OPA_MAP_SIZE, .name = "SCtoVLrMappingTable" },
	{ OPA_ATTR_SL_TO_SC, OPA_MAP_SIZE, .name = "SLtoSCMappingTable" },
	{ OPA_ATTR_SC_TO_SL, OPA_MAP_SIZE, .name = "SCtoSLMappingTable" },
	{ OPA_ATTR_BUFFER_CONTROL, OPA_BUFFER_CONTROL_SIZE, .name = "BufferControlTable" },
	{ UMAD_SM_ATTR_MCAST_FT, OPA_BLOCK_SIZE, .name = "MulticastForwardingTable" },
	{ UMAD_SM_ATTR_PORT_INFO, OPA_PORT_INFO_SIZE, "PortInfo",
	  .keys = { OPA_PORT_M_KEY, OPA_PORT_M_KEY_PROTECTION, OPA_PORT_M_KEY_LEASE },
	  .guids = FROM(OPA_PORT_NEIGHBOR_GUID, 8), .telling = { 176, 32 } },
	{ UMAD_SM_ATTR_NODE_INFO, OPA_NODE_INFO_SIZE, "NodeInfo",
	  .guids = FROM(OPA_NODE_SYSTEM_GUID, 24) },
	{ UMAD_SM_ATTR_NODE_DESC, DESCRIPTION_SIZE, "NodeDescription", .is_name = true },
	{ UMAD_SM_ATTR_SWITCH_INFO, OPA_SWITCH_INFO_SIZE, "SwitchInfo", .telling = { 28, 36 } },
	{ UMAD_SM_ATTR_SM_INFO, OPA_SM_INFO_SIZE, "SMInfo", .keys = { OPA_SM_KEY },
	  .guids = FROM(OPA_SM_GUID, 8) },
	{ 0 },
};

const struct twin_attribute *twin_attribute(enum dialect dialect, uint16_t id)
{
	for (const struct twin_attribute *row = dialect == DIALECT_OMNIPATH ? omnipath : infiniband;
	     row->name; row++)
		if (row->id == id)
			return row;
	return NULL;
}
