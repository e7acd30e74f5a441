/* opafm.xml: the plain settings of one manager instance. */
#include "ib/base/time.h"
#include "sm/policy/import/opa_fm.h"

#define DEFAULT_PREFIX UINT64_C(0xfe80000000000000)

/* Codes for 4.096 us times a power of 2. */
enum { CODE_1MS = 8, CODE_8MS = 11, CODE_33MS = 13, CODE_268MS = 16, CODE_LONGEST = 31 };
enum { ADAPTERS_MAX = 256, LMC_LARGEST = 7, PRIORITY_LARGEST = 15 };

/* A value that maism cannot hold gives way to the nearest that it can. */
static const struct tuning {
	const char *theirs, *ours;
	uint64_t unit; /* 0 for a time code */
	uint64_t absent; /* what opa-fm takes if the file says nothing */
	uint64_t usual; /* the value for which maism's default stands */
} tunings[] = {
	{ "Sm/PacketLifetime", "subnet.timeout", 0, CODE_268MS, UINT64_MAX },
	{ "Sm/SwitchLifetime", "subnet.switch_lifetime", 0, CODE_33MS, CODE_33MS },
	{ "Sm/HoqLife", "subnet.head_of_queue_lifetime", 0, CODE_1MS, CODE_8MS },
	{ "Sm/HoqLife", "subnet.host_head_of_queue_lifetime", 0, CODE_1MS, CODE_8MS },
	{ "Sm/VLStallCount", "subnet.vl_stall_count", 1, 7, 7 },
	{ "Sm/SweepInterval", "sweep.interval", SECONDS(1), 300, 300 },
	{ "Sm/RespTimeout", "sweep.timeout", MILLISECONDS(1), 250, 250 },
	{ "Sm/SmaBatchSize", "sweep.per_device", 1, 2, 2 },
	{ "Pm/SweepInterval", "pm.interval", SECONDS(1), 10, 0 },
};

static const struct leftover leftovers[] = {
	/* These are carried over. */
	{ "Shared/Hfi Shared/Port Shared/PortGUID Shared/SubnetPrefix Shared/Priority Sm/Priority "
	  "Sm/Lmc Sm/SmKey Sm/MKey Sm/PacketLifetime* Sm/SwitchLifetime* Sm/HoqLife* "
	  "Sm/VLStallCount Sm/SweepInterval Sm/RespTimeout Sm/SmaBatchSize Sm/SmaSpoofingCheck "
	  "Sm/PreDefinedTopology/* Sm/CongestionControl/* Sm/*LinkPolicy/*",
	  "*", NULL, false },
	{ "Sm/AdaptiveRouting/LostRouteOnly", NULL, "routing.adaptive reacts to congestion too",
	  false },
	{ "Sm/AdaptiveRouting/Algorithm", "2",
	  "switches choose at random among the least busy ports", false },
	{ "Sm/AdaptiveRouting/Threshold", "3", "switches choose anew when a queue is 80% full",
	  false },
	{ "Sm/AdaptiveRouting/ARFrequency", NULL, "switches may choose anew every 64 ms", false },
	{ "Sm/PKey_8B Sm/PKey_10B", NULL, "no port gets a P_Key for short packet formats", true },
	{ "Sm/NeighborFWAuthenEnable", NULL, "a neighbour's firmware is not checked", true },
	{ "Sm/SmAppliances/Enable", NULL,
	  "those nodes' GUIDs go unchecked, but their P_Keys and LIDs are enforced like any host's",
	  false },
	{ "Sm/RoutingAlgorithm", "shortestpath", "maism chooses its router from the fabric's shape",
	  false },
	{ "Sm/ForceRebalance", NULL, "see routing.rebalance", false },
	{ "Sm/LID", NULL, "pin the manager's LID in subnet.pinned_lids", false },
	{ "Sm/LidStrategy", "serial", "pin the planned LIDs in subnet.pinned_lids", false },
	{ "Sm/LmcE0", NULL, "a switch has one LID", false },
	{ "Sm/DynamicPacketLifetime/Enable", NULL, "every path has subnet.timeout", false },
	{ "Sm/TimerScalingEnable", NULL, "lifetimes are the same for every VL", false },
	{ "Sm/LongTermPortQuarantine/Enable Sm/TrapThreshold", NULL, "see the damping settings",
	  false },
	{ "Sm/McDosThreshold", NULL, "see sa.groups_per_port and sa.rate", false },
	{ "Sm/IgnoreTraps", NULL, "traps are always heeded", false },
	{ "Sm/EnforceVFPathRecord", "1",
	  "a path has the SL of a virtual fabric that holds both its ends", false },
	{ "Sm/PathSelection", "minimal", "the paths that share no LID come first", false },
	{ "Sm/VL15FlowControlDisable", "1", "VL15 has no flow control between switches", false },
	{ "Sm/VL15CreditRate", "18", "hosts that may not manage get the rate 18", false },
	{ "Sm/DedicatedVLMemMulti", "1", "buffers are divided by a fixed rule", false },
	{ "Sm/MinSharedVLMem", NULL, "buffers are divided by a fixed rule", false },
	{ "Sm/*DepthOverride", "-1", "buffers are divided by a fixed rule", false },
	{ "Sm/MinSupportedVLs Sm/MaxFixedVLs", "8", "a link gets the VLs it has, up to 8", false },
	{ "Sm/MulticastMask", "4", "multicast LIDs start at 0xc000", false },
	{ "Sm/CableInfoPolicy", "bylink", "it is not a setting of maism's", false },
	{ "Sm/Multicast/DisableStrictCheck", NULL,
	  "a port must have a group's MTU and rate to join it", false },
	{ "Sm/Multicast/MLIDShare/MGIDValue", "0xff12601b00000000:0x00000001ff000000",
	  "only IPv6 solicited-node groups share MLIDs", false },
	{ "*/ElevatedPriority", NULL, "a master keeps its own priority", false },
	{ "Fe/Start", NULL, "there is no out-of-band executive; use the control socket or /metrics",
	  false },
	{ "PmPortGroups/*/Enable*", NULL, "the PA has the groups All, HFIs and SWs", false },
	{ "Pm/Thresholds/*", "100 10", "set pm.thresholds, which count each kind of error", false },
	{ "Pm/ProcessHFICounters", "1", "every port is polled", false },
	{ "Pm/ShortTermHistory/Enable", "1", "set pm.history_size to 0 to keep no history", false },
	/* The details of features that have a row above. */
	{ "Sm/AdaptiveRouting/* Sm/SmAppliances/* "
	  "Sm/DynamicPacketLifetime/* Sm/LongTermPortQuarantine/* Sm/*Topology/* "
	  "Sm/Preemption/* Sm/Multicast/* Sm/McDos* Sm/TrapThresholdMinCount Fe/* PmPortGroups/*",
	  "*", NULL, false },
	/* How opa-fm itself runs, logs, polls and computes: maism has its own ways. */
	{ "Pm/* */Start* */Name */SubnetSize */CoreDump* */*Log* */Syslog* */Ssl* */*Debug* "
	  "Shared/ConfigConsistencyCheckLevel Sm/MasterPing* Sm/DbSync* Sm/MonitorStandby "
	  "Sm/SpineFirstRouting Sm/ShortestPathBalanced Sm/SaRespTime* Sm/MaxParallelReqs "
	  "Sm/TrapHoldDown Sm/MaxAttempts Sm/*Timeout* Sm/Sweep*Threshold Sm/NodeAppearance* "
	  "Sm/NonResp* Sm/SwitchCascade* Sm/NeighborNormalRetries Sm/CheckMftResponses "
	  "Sm/SaRmppChecksum Sm/DynamicPortAlloc Sm/UseCachedNodeData Sm/NoReplyIfBusy "
	  "Sm/LftMultiblock Sm/UseAggregateMADs Sm/OptimizedBufferControl Sm/PsThreads "
	  "Sm/ForceAttributeRewrite Sm/DumpCounters",
	  "*", NULL, false },
	{ "*", NULL, "maism has no such setting", false },
};

static uint64_t read_time_code(struct draft *draft, const struct element *element, uint64_t absent)
{
	uint64_t code = absent;

	if (!element || opa_is_code(element))
		return opa_number(draft, element, UINT32_MAX, absent);
	if (g_ascii_strcasecmp(element->text->str, "infinite") == 0)
		return CODE_LONGEST;

	g_autofree char *text = g_ascii_strdown(element->text->str, -1);

	if (g_str_has_suffix(text, "ns")) {
		uint64_t microseconds = g_ascii_strtoull(text, NULL, 10) / 1000;

		g_free(text);
		text = g_strdup(value_format(&type_duration, microseconds).text);
	}
	if (!type_time_code.parse(text, &code))
		faults_error(draft->faults, element->place, "%s must be %s, of at most 2h",
			     element->name, type_time_code.expected);
	return code;
}

static void tune(struct draft *draft, const struct tuning *tuning, const struct element *element)
{
	const struct setting *setting = schema_find(&policy_section, tuning->ours);
	uint64_t number = tuning->unit ? opa_number(draft, element, UINT32_MAX, tuning->absent) :
					 read_time_code(draft, element, tuning->absent);

	if (number == tuning->usual)
		return;
	if (setting->type == &type_lifetime) {
		/* opa-fm cuts even "infinite" down to the longest time. */
		number = CLAMP(number, 1, LIFETIME_NEVER - 1);
	} else if (!tuning->unit) {
		number = MIN(number, CODE_LONGEST);
	} else if (!value_in_range(setting, number *= tuning->unit)) {
		/* To opa-fm an interval of 0 means never. */
		number = !number && tuning->unit == SECONDS(1) ?
				 setting->max :
				 CLAMP(number, setting->min, setting->max);
		draft_lose(draft, element->place, false,
			   "%s is out of maism's range, and becomes %s", element->name,
			   value_format(setting->type, number).text);
	}
	draft_number(draft->policy, &policy_section, tuning->ours, number);
}

static void convert_port(struct draft *draft, const struct element *instance)
{
	uint64_t guid = opa_number(draft, xml_find(instance, "Shared/PortGUID"), UINT64_MAX, 0);
	unsigned adapter = opa_number(draft, xml_find(instance, "Shared/Hfi"), ADAPTERS_MAX, 0);
	unsigned port = opa_number(draft, xml_find(instance, "Shared/Port"), PORT_NUMBER_MAX, 0);

	if (guid) {
		draft_number(draft->policy, &policy_section, "manager.port_guid", guid);
		return;
	}
	/* opa-fm counts adapters from 1, and the driver from 0. */
	if (adapter)
		draft_put(draft->policy, "manager.device", json_sprintf("hfi1_%u", adapter - 1));
	draft_number(draft->policy, &policy_section, "manager.port", port);
}

/* <Shared> and <Sm> both set it, and the later holds. */
static void convert_priority(struct draft *draft, const struct element *const scopes[SCOPE_COUNT])
{
	const struct element *element = xml_later(opa_setting(scopes, "Shared/Priority"),
						  opa_setting(scopes, "Sm/Priority"));

	draft_number(draft->policy, &policy_section, "manager.priority",
		     opa_number(draft, element, PRIORITY_LARGEST, 0));
}

/* Both are always stated, since otherwise a fabric would keep whatever it has. */
static void convert_addresses(struct draft *draft, const struct element *const scopes[SCOPE_COUNT])
{
	const struct element *prefix = xml_find(scopes[SCOPE_INSTANCE], "Shared/SubnetPrefix");
	const struct element *lmc = opa_setting(scopes, "Sm/Lmc");

	if (!draft_number(draft->policy, &policy_section, "subnet.prefix",
			  opa_number(draft, prefix, UINT64_MAX, DEFAULT_PREFIX)))
		draft_lose(draft, prefix->place, true,
			   "SubnetPrefix is not carried over: it may be neither 0 nor multicast");
	if (!draft_number(draft->policy, &policy_section, "subnet.lmc",
			  opa_number(draft, lmc, UINT32_MAX, 0))) {
		draft_lose(draft, lmc->place, false, "Lmc is above %d, so it is 0, as under opa-fm",
			   LMC_LARGEST);
		draft_number(draft->policy, &policy_section, "subnet.lmc", 0);
	}
}

static void convert_key(struct draft *draft, const struct element *element, const char *name)
{
	uint64_t key = opa_number(draft, element, UINT64_MAX, 0);

	if (key)
		draft_number(draft->secrets, &secrets_section, name, key);
}

/* What `instance` sets too is left to it. */
static void list_leftovers(struct draft *draft, const struct element *parent, const char *prefix,
			   const struct element *instance)
{
	for (const struct element *child = parent->first_child; child; child = child->next) {
		g_autofree char *path = g_strconcat(prefix, *prefix ? "/" : "", child->name, NULL);

		if (matches_any("Applications DeviceGroups VirtualFabrics QOSGroups", path))
			continue;
		if (child->first_child && (strcmp(child->name, "MLIDShare") != 0 ||
					   opa_flag(draft, child, "Enable", true)))
			list_leftovers(draft, child, path, instance);
		else if (!child->first_child && !xml_find(instance, path))
			draft_leftover(draft, leftovers, path, child->text->str, child->place);
	}
}

void import_opa_settings(struct draft *draft, const struct element *const scopes[SCOPE_COUNT])
{
	convert_port(draft, scopes[SCOPE_INSTANCE]);
	convert_priority(draft, scopes);
	convert_addresses(draft, scopes);
	convert_key(draft, opa_setting(scopes, "Sm/MKey"), "m_key");
	convert_key(draft, opa_setting(scopes, "Sm/SmKey"), "sm_key");
	for (size_t i = 0; i < G_N_ELEMENTS(tunings); i++)
		tune(draft, &tunings[i], opa_setting(scopes, tunings[i].theirs));
	if (!opa_number(draft, opa_setting(scopes, "Pm/Start"), UINT32_MAX, 1) ||
	    !opa_number(draft, opa_setting(scopes, "Pm/SweepInterval"), UINT32_MAX, 1))
		draft_number(draft->policy, &policy_section, "pm.enabled", false);
	if (opa_number(draft, opa_setting(scopes, "Sm/AdaptiveRouting/Enable"), UINT32_MAX, 0))
		draft_number(draft->policy, &policy_section, "routing.adaptive", true);
	if (scopes[SCOPE_COMMON])
		list_leftovers(draft, scopes[SCOPE_COMMON], "", scopes[SCOPE_INSTANCE]);
	list_leftovers(draft, scopes[SCOPE_INSTANCE], "", NULL);
}
