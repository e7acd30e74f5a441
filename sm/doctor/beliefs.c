/* What we believe, in words, and the evidence for and against. */
#include "ib/names.h"
#include "sm/core/json.h"
#include "sm/doctor/private.h"

enum scope { HOST, BOTH, INFINIBAND, OMNIPATH };

#define REPORT_IT "Report it to maism's developers, with the file from --out"

static const struct {
	const char *name;
	enum scope scope;
	const char *claim;
	const char *remedy; /* NULL where the cause has it */
} beliefs[BELIEF_COUNT] = {
	/* clang-format off */
	[BELIEF_ADAPTER] = { "adapter", HOST, "This host has an adapter", NULL },
	[BELIEF_MODULE] = { "module", HOST, "The kernel module ib_umad is loaded", NULL },
	[BELIEF_PERMISSIONS] = { "permissions", HOST, "This user may open the umad and issm devices", NULL },
	[BELIEF_PORT] = { "port", HOST, "The port has a link, and can carry a manager", NULL },
	[BELIEF_PORT_IS_FREE] = { "port_is_free", HOST, "No manager runs on this port", NULL },
	[BELIEF_NEIGHBOURS] = { "neighbours", BOTH, "A device answers behind each link that is up",
		"If an M_Key protects it, give the keys with --policy. On Omni-Path, run this on a host that may manage" },
	[BELIEF_NODE_INFO] = { "node_info", BOTH, "Each node gives a valid NodeInfo and a description",
		"Check its firmware" },
	[BELIEF_UNIQUE_GUIDS] = { "unique_guids", BOTH, "No two devices share a GUID",
		"Unless cables were being moved, give one of the two a GUID of its own" },
	[BELIEF_REPLY_FORM] = { "reply_form", BOTH, "A reply names its attribute, and holds all of it",
		REPORT_IT },
	[BELIEF_REPLY_TIMES] = { "reply_times", BOTH, "Each device answers most Gets within 35 ms",
		"maism waits longer for such a device, so repairs that need it are slower" },
	[BELIEF_PORT_INFO] = { "port_info", BOTH, "PortInfo has a valid state, and an MTU and VLs within the port's",
		REPORT_IT },
	[BELIEF_RATES] = { "rates", BOTH, "Both ends of a cable show the same known width and speed",
		REPORT_IT },
	[BELIEF_SWITCH_INFO] = { "switch_info", BOTH, "SwitchInfo's table tops lie within its capacities",
		REPORT_IT },
	[BELIEF_UNICAST_SIZE] = { "unicast_size", BOTH, "Unicast tables can be read up to their top",
		REPORT_IT },
	[BELIEF_UNICAST_LAYOUT] = { "unicast_layout", BOTH, "A switch sends its own and its hosts' LIDs to their ports",
		"If the master was not sweeping, ask `maism verify` what its routes do" },
	[BELIEF_MULTICAST] = { "multicast", BOTH, "Multicast tables can be read, and name only ports that exist",
		REPORT_IT },
	[BELIEF_PKEY_SIZE] = { "pkey_size", BOTH, "P_Key tables are as long as devices say",
		REPORT_IT },
	[BELIEF_MANAGEMENT_PKEY] = { "management_pkey", BOTH, "Each end port's first block has the management P_Key",
		"Check the master's partitions" },
	[BELIEF_LANE_TABLES] = { "lane_tables", BOTH, "Ports serve the VL maps and tables that they announce",
		REPORT_IT },
	[BELIEF_SM_INFO] = { "sm_info", BOTH, "A port that shows IsSM gives SMInfo with its own GUID",
		"See whether the manager there hangs" },
	[BELIEF_CAPABILITIES] = { "capabilities", INFINIBAND, "A port that runs at an extended speed announces those",
		REPORT_IT },
	[BELIEF_REREGISTER] = { "reregister", INFINIBAND, "Hosts announce ClientReregister",
		"It will not rejoin its groups by itself after a change from another kind of manager" },
	[BELIEF_GUID_TABLE] = { "guid_table", INFINIBAND, "GUIDInfo is as long as announced, and starts with the port's GUID",
		REPORT_IT },
	[BELIEF_FDR10] = { "fdr10", INFINIBAND, "ExtendedPortInfo tells FDR10 from QDR, alike at both ends",
		"maism takes such a link for QDR. " REPORT_IT },
	[BELIEF_GENERAL_INFO] = { "general_info", INFINIBAND, "GeneralInfo's capabilities agree with what the device serves",
		REPORT_IT },
	[BELIEF_HIERARCHY] = { "hierarchy", INFINIBAND, "HierarchyInfo is served if announced, and gives XDR ports a plane",
		REPORT_IT },
	[BELIEF_ONE_PLANE] = { "one_plane", INFINIBAND, "The fabric is not planarized",
		"maism can observe this fabric, but will not be its master" },
	[BELIEF_PLANE_WIRING] = { "plane_wiring", INFINIBAND, "Cables join each plane to the same plane",
		"Check that cable" },
	[BELIEF_VPORT_SUPPORT] = { "vport_support", INFINIBAND, "Adapters that announce virtual ports serve revision 0 of them",
		"maism treats it as a plain port. " REPORT_IT },
	[BELIEF_VPORT_MODIFIERS] = { "vport_modifiers", INFINIBAND, "Our modifiers reach the virtual ports that VPortState lists",
		"Leave subnet.virtual_ports off. " REPORT_IT },
	[BELIEF_VPORT_LIDS] = { "vport_lids", INFINIBAND, "An active virtual port has a LID that leads to its host",
		REPORT_IT },
	[BELIEF_VPORT_PKEYS] = { "vport_pkeys", INFINIBAND, "Virtual ports' P_Key tables are as long as VNodeInfo says",
		REPORT_IT },
	[BELIEF_NEIGHBOUR_FIELDS] = { "neighbour_fields", OMNIPATH, "PortInfo names the node and port at the cable's far end",
		REPORT_IT },
	[BELIEF_BATCHES] = { "batches", OMNIPATH, "Aggregates and runs of blocks give what single Gets give",
		"If the master was not sweeping, report it to maism's developers" },
	[BELIEF_ADAPTIVE_SUPPORT] = { "adaptive_support", BOTH, "Switches that announce adaptive routing show its settings",
		REPORT_IT },
	[BELIEF_ADAPTIVE_OFF] = { "adaptive_off", BOTH, "No switch routes adaptively",
		"A takeover by maism turns it off, unless routing.adaptive is set" },
	[BELIEF_ADAPTIVE_ENTRIES] = { "adaptive_entries", INFINIBAND, "A switch's adaptive table sends its own hosts' LIDs to them",
		"Leave routing.adaptive off. " REPORT_IT },
	[BELIEF_ADAPTIVE_GROUPS] = { "adaptive_groups", BOTH, "The port groups in use hold only ports that lead to switches",
		"Leave routing.adaptive off. " REPORT_IT },
	/* clang-format on */
};

bool weigh(struct evidence *evidence, enum belief belief, bool holds, port_id where,
	   const char *format, ...)
{
	va_list args;

	evidence->on[belief].confirmed += holds;
	if (holds || evidence->on[belief].contradicted++)
		return holds;
	evidence->on[belief].where = where;
	va_start(args, format);
	g_vsnprintf(evidence->on[belief].why, sizeof(evidence->on[belief].why), format, args);
	va_end(args);
	return false;
}

bool weigh_answer(struct evidence *evidence, enum belief belief, const struct twin *twin,
		  const struct answer *answer)
{
	const char *name = twin_attribute(twin->fabric->dialect, answer->attribute)->name;

	if (answer->status >= ANSWER_MALFORMED)
		return weigh(evidence, belief, false, answer->port,
			     "gave no %sanswer to Get(%s) with modifier %#x",
			     answer->status == ANSWER_MALFORMED ? "usable " : "", name,
			     answer->modifier);
	return weigh(evidence, belief, !answer->status, answer->port,
		     "refused Get(%s) with modifier %#x, by status %#x", name, answer->modifier,
		     answer->status);
}

void remark(struct evidence *evidence, enum belief belief, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_vsnprintf(evidence->on[belief].note, sizeof(evidence->on[belief].note), format, args);
	va_end(args);
}

static json_t *describe(const struct evidence *evidence, enum belief belief,
			const struct fabric *fabric)
{
	const typeof(evidence->on[0]) *seen = &evidence->on[belief];
	bool has_place = seen->contradicted && seen->where != NO_PORT;
	const char *verdict = seen->contradicted ? "contradicted" :
			      seen->confirmed	 ? "confirmed" :
						   "not seen";
	g_autofree char *why = g_strconcat(has_place ? port_name(fabric, seen->where).text : "",
					   has_place ? " " : "", seen->why, NULL);
	/* It may quote what the user typed. */
	g_autofree char *example = g_utf8_make_valid(why, -1);

	return json_pack("{ss ss ss so so ss? so? ss? ss?}", "name", beliefs[belief].name, "belief",
			 beliefs[belief].claim, "verdict", verdict, "confirmed",
			 json_count(seen->confirmed), "contradicted",
			 json_count(seen->contradicted), "example",
			 seen->contradicted ? example : NULL, "where",
			 has_place ? json_port(fabric, seen->where) : NULL, "remedy",
			 seen->contradicted ? beliefs[belief].remedy : NULL, "note",
			 *seen->note ? seen->note : NULL);
}

json_t *beliefs_report(const struct evidence *evidence, const struct fabric *fabric, bool *ok)
{
	enum scope other = fabric && fabric->dialect == DIALECT_OMNIPATH ? INFINIBAND : OMNIPATH;
	json_t *report = json_array();

	for (enum belief belief = 0; belief < BELIEF_COUNT; belief++) {
		if (beliefs[belief].scope == other)
			continue;
		json_array_append_new(report, describe(evidence, belief, fabric));
		/* To run beside a manager is what the doctor is for, and it may route adaptively.
		 */
		*ok &= !evidence->on[belief].contradicted || belief == BELIEF_PORT_IS_FREE ||
		       belief == BELIEF_ADAPTIVE_OFF;
	}
	return report;
}
