/* Our Omni-Path records against those of libopamgt-dev. */
#include "sm/sa/native.h"
#include "tests/support/suite.h"

/* Last, because it has macros named as our constants are. */
#include <iba/stl_sa_types.h>

static const struct sa_layout *ours(enum sa_record record)
{
	return sa_layout(DIALECT_OMNIPATH, record) ?: native_layout(record);
}

/* Some of their structures end in padding, which our stride has too. */
#define RECORD(record, id, type)                                                                   \
	do {                                                                                       \
		ck_assert_uint_eq(ours(record)->attribute, STL_SA_ATTR_##id);                      \
		ck_assert_uint_eq(sa_stride(ours(record)), (sizeof(type) + 7) / 8 * 8);            \
	} while (0)

#define BODY(record, id, type, member)                                                             \
	do {                                                                                       \
		RECORD(record, id, type);                                                          \
		ck_assert_uint_eq(ours(record)->body, offsetof(type, member));                     \
	} while (0)

#define SAME(record, name, type, member, mask)                                                     \
	do {                                                                                       \
		const struct sa_field *field = sa_field(ours(record), name);                       \
		ck_assert_uint_eq(field->offset, 8 * offsetof(type, member));                      \
		ck_assert_uint_eq(field->bits, 8 * sizeof(((type *)0)->member));                   \
		ck_assert_uint_eq(sa_field_mask(field), mask);                                     \
	} while (0)

START_TEST(records_have_their_ids_and_sizes)
{
	RECORD(SA_CLASS_PORT_INFO, CLASS_PORT_INFO, STL_CLASS_PORT_INFO);
	RECORD(SA_NOTICE, NOTICE, STL_NOTICE);
	RECORD(SA_INFORM_INFO, INFORM_INFO, STL_INFORM_INFO);
	RECORD(SA_LINK, LINK_RECORD, STL_LINK_RECORD);
	RECORD(SA_FABRIC, FABRICINFO_RECORD, STL_FABRICINFO_RECORD);
	RECORD(SA_PARTITION, VF_INFO_RECORD, STL_VFINFO_RECORD);
	BODY(SA_NODE, NODE_RECORD, STL_NODE_RECORD, NodeInfo);
	BODY(SA_PORT, PORTINFO_RECORD, STL_PORTINFO_RECORD, PortInfo);
	BODY(SA_SWITCH, SWITCHINFO_RECORD, STL_SWITCHINFO_RECORD, SwitchInfoData);
	BODY(SA_MANAGER, SMINFO_RECORD, STL_SMINFO_RECORD, SMInfo);
	BODY(SA_LFT, LINEAR_FWDTBL_RECORD, STL_LINEAR_FORWARDING_TABLE_RECORD, LinearFdbData);
	BODY(SA_MFT, MCAST_FWDTBL_RECORD, STL_MULTICAST_FORWARDING_TABLE_RECORD, MftTable);
	BODY(SA_PKEYS, P_KEY_TABLE_RECORD, STL_P_KEY_TABLE_RECORD, PKeyTblData);
	BODY(SA_ARBITRATION, VLARBTABLE_RECORD, STL_VLARBTABLE_RECORD, VLArbTable);
	BODY(SA_SUBSCRIPTION, INFORM_INFO_RECORD, STL_INFORM_INFO_RECORD, InformInfoData);
	BODY(SA_SC_TO_SC, SC_MAPTBL_RECORD, STL_SC_MAPPING_TABLE_RECORD, Map);
	BODY(SA_SL_TO_SC, SL2SC_MAPTBL_RECORD, STL_SL2SC_MAPPING_TABLE_RECORD, SLSCMap);
	BODY(SA_SC_TO_SL, SC2SL_MAPTBL_RECORD, STL_SC2SL_MAPPING_TABLE_RECORD, SCSLMap);
	BODY(SA_SC_TO_VLT, SC2VL_T_MAPTBL_RECORD, STL_SC2PVL_T_MAPPING_TABLE_RECORD, SCVLMap);
	BODY(SA_SC_TO_VLNT, SC2VL_NT_MAPTBL_RECORD, STL_SC2PVL_NT_MAPPING_TABLE_RECORD, SCVLMap);
	BODY(SA_SC_TO_VLR, SC2VL_R_MAPTBL_RECORD, STL_SC2PVL_R_MAPPING_TABLE_RECORD, SCVLMap);
	BODY(SA_BUFFERS, BUFF_CTRL_TAB_RECORD, STL_BUFFER_CONTROL_TABLE_RECORD, BufferControlTable);
	BODY(SA_CABLE, CABLE_INFO_RECORD, STL_CABLE_INFO_RECORD, Data);
	BODY(SA_PORT_GROUPS, PORTGROUP_TABLE_RECORD, STL_PORT_GROUP_TABLE_RECORD, GroupBlock);
	BODY(SA_PORT_GROUP_LFT, PGROUP_FWDTBL_RECORD, STL_PORT_GROUP_FORWARDING_TABLE_RECORD,
	     PGFdbData);
	BODY(SA_CONGESTION, CONGESTION_INFO_RECORD, STL_CONGESTION_INFO_RECORD, CongestionInfo);
	BODY(SA_SWITCH_CONGESTION, SWITCH_CONG_RECORD, STL_SWITCH_CONGESTION_SETTING_RECORD,
	     SwitchCongestionSetting);
	BODY(SA_PORT_CONGESTION, SWITCH_PORT_CONG_RECORD, STL_SWITCH_PORT_CONGESTION_SETTING_RECORD,
	     SwitchPortCongestionSetting);
	BODY(SA_HOST_CONGESTION, HFI_CONG_RECORD, STL_HFI_CONGESTION_SETTING_RECORD,
	     HFICongestionSetting);
	BODY(SA_CONGESTION_TABLE, HFI_CONG_CTRL_RECORD, STL_HFI_CONGESTION_CONTROL_TABLE_RECORD,
	     HFICongestionControlTable);
	RECORD(SA_TRACE, TRACE_RECORD, STL_TRACE_RECORD);
	RECORD(SA_QUARANTINE, QUARANTINED_NODE_RECORD, STL_QUARANTINED_NODE_RECORD);
	RECORD(SA_GROUP_NAME, DG_NAME_RECORD, STL_DEVICE_GROUP_NAME_RECORD);
	RECORD(SA_GROUP_MEMBER, DG_MEMBER_RECORD, STL_DEVICE_GROUP_MEMBER_RECORD);
	RECORD(SA_DEVICE_TREE, DT_MEMBER_RECORD, STL_DEVICE_TREE_MEMBER_RECORD);
	RECORD(SA_SWITCH_COST, SWITCH_COST_RECORD, STL_SWITCH_COST_RECORD);
	RECORD(SA_MEMBER, MCMEMBER_RECORD, STL_MCMEMBER_RECORD);
	RECORD(SA_SERVICE, SERVICE_RECORD, STL_SERVICE_RECORD);
}
END_TEST

START_TEST(fields_have_their_places_and_components)
{
	SAME(SA_PARTITION, "service_id", STL_VFINFO_RECORD, ServiceID,
	     STL_VFINFO_REC_COMP_SERVICEID);
	SAME(SA_PARTITION, "mgid", STL_VFINFO_RECORD, MGID, STL_VFINFO_REC_COMP_MGID);
	SAME(SA_QUARANTINE, "reasons", STL_QUARANTINED_NODE_RECORD, quarantineReasons, 0);
	SAME(SA_TRACE, "entry_id", STL_TRACE_RECORD, EntryPortID, 0);
	SAME(SA_GROUP_MEMBER, "group", STL_DEVICE_GROUP_MEMBER_RECORD, DeviceGroupName,
	     STL_DEVICE_GROUP_COMPONENTMASK_DGNAME);
	SAME(SA_GROUP_MEMBER, "description", STL_DEVICE_GROUP_MEMBER_RECORD, NodeDescription,
	     STL_DEVICE_GROUP_COMPONENTMASK_NODEDESC);
	SAME(SA_DEVICE_TREE, "active_ports", STL_DEVICE_TREE_MEMBER_RECORD, portMaskAct,
	     STL_DEVICE_TREE_COMPONENTMASK_PORTSTATEMASKACT);
	SAME(SA_DEVICE_TREE, "port_guid", STL_DEVICE_TREE_MEMBER_RECORD, GUID,
	     STL_DEVICE_TREE_COMPONENTMASK_GUID);
	SAME(SA_MEMBER, "mlid", STL_MCMEMBER_RECORD, MLID, STL_MCMEMBER_COMPONENTMASK_MLID);
	SAME(SA_MEMBER, "pkey", STL_MCMEMBER_RECORD, P_Key, STL_MCMEMBER_COMPONENTMASK_PKEY);
	SAME(SA_SERVICE, "gid", STL_SERVICE_RECORD, RID.ServiceGID,
	     STL_SERVICE_RECORD_COMP_SERVICEGID);
	SAME(SA_SERVICE, "service_name", STL_SERVICE_RECORD, ServiceName,
	     STL_SERVICE_RECORD_COMP_SERVICENAME);
	SAME(SA_NODE, "lid", STL_NODE_RECORD, RID.LID, STL_NODE_RECORD_COMP_LID);
	SAME(SA_NODE, "type", STL_NODE_RECORD, NodeInfo.NodeType, STL_NODE_RECORD_COMP_NODETYPE);
	SAME(SA_NODE, "port_guid", STL_NODE_RECORD, NodeInfo.PortGUID,
	     STL_NODE_RECORD_COMP_PORTGUID);
	SAME(SA_NODE, "description", STL_NODE_RECORD, NodeDesc, STL_NODE_RECORD_COMP_NODEDESC);
	SAME(SA_PORT, "port", STL_PORTINFO_RECORD, RID.PortNum, STL_PORTINFO_RECORD_COMP_PORTNUM);
	SAME(SA_PORT, "capabilities", STL_PORTINFO_RECORD, PortInfo.CapabilityMask,
	     STL_PORTINFO_RECORD_COMP_CAPABILITYMASK);
	SAME(SA_LINK, "port", STL_LINK_RECORD, RID.FromPort, STL_LINK_REC_COMP_FROM_PORT);
	SAME(SA_LINK, "to_port", STL_LINK_RECORD, ToPort, STL_LINK_REC_COMP_TO_PORT);
	SAME(SA_LINK, "to_lid", STL_LINK_RECORD, ToLID, STL_LINK_REC_COMP_TO_LID);
	SAME(SA_PKEYS, "block", STL_P_KEY_TABLE_RECORD, RID.Blocknum,
	     STL_PKEYTABLE_RECORD_COMP_BLOCKNUM);
	SAME(SA_PKEYS, "port", STL_P_KEY_TABLE_RECORD, RID.PortNum,
	     STL_PKEYTABLE_RECORD_COMP_PORTNUM);
	SAME(SA_ARBITRATION, "block", STL_VLARBTABLE_RECORD, RID.BlockNum,
	     STL_VLARB_COMPONENTMASK_BLOCKNUM);
	SAME(SA_SC_TO_SC, "in_port", STL_SC_MAPPING_TABLE_RECORD, RID.InputPort,
	     STL_SC2SC_RECORD_COMP_INPUTPORT);
	SAME(SA_SC_TO_SC, "port", STL_SC_MAPPING_TABLE_RECORD, RID.OutputPort,
	     STL_SC2SC_RECORD_COMP_OUTPUTPORT);
	SAME(SA_SUBSCRIPTION, "last_lid", STL_INFORM_INFO_RECORD, InformInfoData.LIDRangeEnd,
	     STL_INFORM_INFO_REC_COMP_LID_RANGE_END);
	SAME(SA_SUBSCRIPTION, "trap", STL_INFORM_INFO_RECORD, InformInfoData.u.Generic.TrapNumber,
	     STL_INFORM_INFO_REC_COMP_LID_TRAP_NUMBER);
	SAME(SA_INFORM_INFO, "subscribe", STL_INFORM_INFO, Subscribe, 0);
	SAME(SA_INFORM_INFO, "trap", STL_INFORM_INFO, u.Generic.TrapNumber, 0);
	SAME(SA_NOTICE, "issuer_gid", STL_NOTICE, IssuerGID, 0);
	SAME(SA_NOTICE, "details", STL_NOTICE, Data, 0);
	SAME(SA_FABRIC, "omitted_switch_links", STL_FABRICINFO_RECORD, NumOmittedISLs, 0);
	SAME(SA_PARTITION, "partition_name", STL_VFINFO_RECORD, vfName, STL_VFINFO_REC_COMP_NAME);
	SAME(SA_PARTITION, "routing_sls", STL_VFINFO_RECORD, routingSLs, 0);
}
END_TEST

SUITE("sa layouts", records_have_their_ids_and_sizes, fields_have_their_places_and_components)
