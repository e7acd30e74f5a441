/* Our Omni-Path records against those of libopamgt-dev. */
#include "sm/sa/record.h"
#include "tests/support/suite.h"

/* Last, because it has macros named as our constants are. */
#include <iba/stl_sa_types.h>

static const struct sa_layout *ours(enum sa_record record)
{
	return sa_layout(DIALECT_OMNIPATH, record);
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
}
END_TEST

START_TEST(fields_have_their_places_and_components)
{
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
