/* The sweep's Omni-Path dialect: its table, and what it wants of PortInfo and SwitchInfo. */
#include "sm/policy/guards.h"
#include "sm/sweep/dialect/private.h"

enum {
	/* A host that may not manage gets VL15 credits slowly, so that it cannot flood SMPs. */
	UNTRUSTED_CREDIT_RATE = 18,
	/* A port bounces its link on these framing errors, as it does under opa-fm. */
	ERROR_ACTION = 0x172000,
};

/* What a port is told while its link is down would be lost, and yet count as written. */
static void began(struct model *model, const struct operation *operation, const uint8_t *info)
{
	if (model_note_port_info(model, operation->port, info))
		operation_failed(model, operation, STATUS_SILENT);
}

const struct operation_type opa_begin = { .answered = began, .failed = operation_failed };

/* A port in Init that lacks the flag has a new link, and has lost what it was told. */
static void begin_port(struct writer *writer, port_id port)
{
	const uint8_t *info = port_info_of(writer->model, port);

	if (!info || field_get(info, OPA_PORT_STATE) != PORT_INIT ||
	    field_get(info, OPA_PORT_CONFIGURATION_STARTED))
		return;
	cache_doubt_port(writer->model, port);
	exchange_add(writer->exchange, writer,
		     info_at(writer->model, port, UMAD_SM_ATTR_PORT_INFO, &opa_begin, 0), NULL);
	for (unsigned block = 0;
	     is_end_port(writer->fabric, port) &&
	     block * OPA_PKEYS_PER_BLOCK <
		     MIN(node_of(writer->fabric, port)->partition_cap, PKEYS_MAX);
	     block++)
		table_read(writer->exchange, table_at(writer->model, port, UMAD_SM_ATTR_PKEY_TABLE,
						      block, OPA_BLOCK_SIZE));
}

/* 8B and 10B packets carry too little of a P_Key to be checked, so only switches may swap them. */
static void want_formats(const struct writer *writer, port_id port, uint8_t *info)
{
	const uint8_t *far = port_info_of(writer->model, link_peer(writer->model, port));
	unsigned barred =
		port_joins_switches(writer->fabric, port) ? 0 : OPA_FORMAT_8B | OPA_FORMAT_10B;
	unsigned formats = far ? field_get(info, OPA_PORT_FORMATS_SUPPORTED) &
					   field_get(far, OPA_PORT_FORMATS_SUPPORTED) & ~barred :
				 0;

	if (formats)
		field_put(info, OPA_PORT_FORMATS_ENABLED, formats);
}

/* The widths that it has now stay allowed, or the link would go down at once. */
static void want_downgrades(const struct writer *writer, port_id port, uint8_t *info)
{
	unsigned lanes =
		policy_link_rules(writer->model->policy, writer->fabric, port)->max_dropped_lanes;
	uint64_t widths = field_get(info, OPA_PORT_WIDTH_ACTIVE);

	if (lanes == POLICY_UNSET || !widths)
		return;
	while (lanes--)
		widths |= widths >> 1;
	widths |= field_get(info, OPA_PORT_DOWNGRADE_TX_ACTIVE) |
		  field_get(info, OPA_PORT_DOWNGRADE_RX_ACTIVE);
	field_put(info, OPA_PORT_DOWNGRADE_ENABLED,
		  widths & field_get(info, OPA_PORT_DOWNGRADE_SUPPORTED));
}

static void want_port_info(const struct writer *writer, port_id port, uint8_t *info)
{
	want_formats(writer, port, info);
	if (!port_has_link(writer->model, port))
		return;
	opa_want_vls(writer, port, info);
	if (writer->fabric->ports[port].number)
		want_downgrades(writer, port, info);
	if (writer->fabric->ports[port].number)
		field_put(info, OPA_PORT_ERROR_ACTION, ERROR_ACTION);
	if (is_end_port(writer->fabric, port))
		return;

	port_id peer = link_peer(writer->model, port);
	bool faces_host = is_end_port(writer->fabric, peer);
	const struct port *host = &writer->fabric->ports[peer];

	/* The switch checks the source LID of what the host sends. */
	field_put(info, OPA_PORT_LID, faces_host ? host->lid : 0);
	field_put(info, OPA_PORT_LMC, faces_host ? host->lmc : 0);
	field_put(info, OPA_PORT_FLOW_CONTROL_MASK, 1U << OPA_MANAGEMENT_LANE);
	field_put(info, OPA_PORT_VL15_CREDIT_RATE,
		  faces_host && !host->may_manage ? UNTRUSTED_CREDIT_RATE : 0);
}

static void want_switch_info(uint8_t *info)
{
	field_put(info, OPA_SWITCH_ROUTING_ENABLED, OPA_ROUTING_LINEAR);
	if (field_get(info, OPA_SWITCH_MULTICAST_TOP) < OPA_MLID_FIRST)
		field_put(info, OPA_SWITCH_MULTICAST_TOP, 0); /* no group */
}

/* The widths that a link may fall back to are echoed: there, 0 forbids them all. */
static void prepare_port_set(uint8_t *info)
{
	field_put(info, OPA_PORT_WIDTH_ENABLED, 0);
	field_put(info, OPA_PORT_SPEED_ENABLED, 0);
	field_put(info, OPA_PORT_CRC_ENABLED, 0);
	field_put(info, OPA_PORT_INIT_REASON, 0);
}

static bool may_activate(const uint8_t *info)
{
	return field_get(info, OPA_PORT_NEIGHBOR_NORMAL);
}

const struct sweep_dialect omnipath_dialect = {
	.switch_lifetime = 13,
	.hoq_lifetime = 11,
	.host_hoq_lifetime = 11,
	.mlids_per_block = OPA_MLIDS_PER_BLOCK,
	.ports_per_mask = OPA_PORTS_PER_MFT_MASK,
	.first_mlid = OPA_MLID_FIRST,
	.modifier = opa_modifier,
	.batch_room = OPA_BATCH_ROOM,
	.part_overhead = OPA_SEGMENT_HEADER_SIZE,
	.pack = opa_pack,
	.unpack = opa_unpack,
	.begin_port = begin_port,
	.want_port_info = want_port_info,
	.want_switch_info = want_switch_info,
	.prepare_port_set = prepare_port_set,
	.configure_vls = opa_configure_vls,
	.lanes = &omnipath_lanes,
	.may_activate = may_activate,
	.always_reregisters = true,
	.smp_pkey = PKEY_FULL | PKEY_DEFAULT,
	.port_tables = (const uint16_t[]){ UMAD_SM_ATTR_PKEY_TABLE, OPA_ATTR_SL_TO_SC,
					   OPA_ATTR_SC_TO_SL, OPA_ATTR_SC_TO_SC, OPA_ATTR_SC_TO_VLT,
					   OPA_ATTR_SC_TO_VLNT, OPA_ATTR_SC_TO_VLR,
					   UMAD_SM_ATTR_VL_ARB_TABLE, OPA_ATTR_BUFFER_CONTROL, 0 },
};
