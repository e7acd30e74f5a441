/* opafm.xml: the plain settings of one manager instance. */
#include "sm/policy/import/opa_fm.h"

struct conversion {
	const char *manager, *name, *path;
	const char *unit; /* that the text lacks; NULL for a plain number */
	const char *their_default;
};

static const struct conversion conversions[] = {
	{ "Sm", "Port", "manager.port", NULL, NULL },
	{ "Sm", "PortGUID", "manager.port_guid", "", "0x0000000000000000 0x0 0" },
	{ "Sm", "Priority", "manager.priority", NULL, NULL },
	{ "Sm", "SubnetPrefix", "subnet.prefix", NULL, NULL },
	{ "Sm", "Lmc", "subnet.lmc", NULL, NULL },
	{ "Sm", "PacketLifetime", "subnet.timeout", "", NULL },
	{ "Sm", "SwitchLifetime", "subnet.switch_lifetime", "", "33ms" },
	{ "Sm", "HoqLife", "subnet.head_of_queue_lifetime", "", "8ms" },
	{ "Sm", "HoqLife", "subnet.host_head_of_queue_lifetime", "", "8ms" },
	{ "Sm", "VLStallCount", "subnet.vl_stall_count", NULL, NULL },
	{ "Sm", "SweepInterval", "sweep.interval", "s", "300" },
	{ "Sm", "RespTimeout", "sweep.timeout", "ms", "250" },
	{ "Sm", "SmaBatchSize", "sweep.per_device", NULL, NULL },
	{ "Pm", "SweepInterval", "pm.interval", "s", "0" },
	{ "Sm", "MKey", "m_key", NULL, NULL },

};

static const struct leftover leftovers[] = {
	{ "Sm/AdaptiveRouting/Enable", NULL, "adaptive routing is not supported yet", true },
	{ "Sm/PreDefinedTopology/Enable", NULL,
	  "no node is quarantined; `maism topology --diff` shows what differs from a plan", true },
	{ "Sm/CongestionControl/Enable", NULL, "congestion control is left as it is", false },
	{ "Sm/SmAppliances/Enable", NULL, "no node is exempt from enforcement", false },
	{ "Sm/RoutingAlgorithm", "shortestpath", "maism chooses its router from the fabric's shape",
	  false },
	{ "Sm/LID", NULL, "pin the manager's LID in subnet.pinned_lids", false },
	{ "Sm/SmaSpoofingCheck", NULL, "a node's own word is taken for its type and GUID", false },
	{ "Sm/*LinkPolicy/*Policy/Enable", NULL, "a slow link is used, and reported as a finding",
	  false },
	{ "Sm/DynamicPacketLifetime/Enable", NULL, "every path has subnet.timeout", false },
	{ "Sm/LongTermPortQuarantine/Enable", NULL, "see the damping settings", false },
	{ "Sm/Multicast/MLIDShare/MGIDValue", "0xff12601b00000000:0x00000001ff000000",
	  "only IPv6 solicited-node groups share MLIDs", false },
	{ "*/ElevatedPriority", NULL, "a master keeps its own priority", false },
	{ "Fe/Start", NULL, "there is no out-of-band executive; use the control socket or /metrics",
	  false },
	{ "PmPortGroups/*/Enable", NULL, "the PA has the groups All, HFIs and SWs", false },
	{ "Pm/Thresholds/*", "100 10", "set pm.thresholds, which count each kind of error", false },
	/* The details of features that have a row above. */
	{ "Sm/AdaptiveRouting/* Sm/PreDefinedTopology/* Sm/CongestionControl/* Sm/SmAppliances/* "
	  "Sm/*LinkPolicy/* Sm/DynamicPacketLifetime/* Sm/LongTermPortQuarantine/* Sm/*Topology/* "
	  "Sm/Preemption/* Sm/Multicast/* Fe/* PmPortGroups/*",
	  "*", NULL, false },
	/* How opa-fm itself runs, logs, polls and computes: maism has its own ways. */
	{ "Pm/* */Start* */Name */SubnetSize */CoreDump* */*Log* */Syslog* */Ssl* */*Debug "
	  "Sm/MasterPing* Sm/DbSync* Sm/SpineFirstRouting Sm/VL15* Sm/*VLMem* Sm/*DepthOverride "
	  "Sm/SaRespTime Sm/PathSelection Sm/EnforceVFPathRecord Sm/MaxParallelReqs "
	  "Sm/TrapHoldDown "
	  "Sm/MaxAttempts Sm/*Timeout* Sm/*Threshold* Sm/McDosInterval Sm/NonResp* "
	  "Sm/MulticastMask "
	  "Sm/LidStrategy Sm/SwitchCascade* Sm/NeighborNormalRetries",
	  "*", NULL, false },
	{ "*", NULL, "maism has no such setting", false },
};

bool xml_flag(const struct element *parent, const char *path, bool fallback)
{
	const struct element *flag = xml_find(parent, path);

	return flag ? strcmp(flag->text->str, "0") != 0 : fallback;
}

/* The element that holds: the instance's before the common one, a manager's before the shared. */
static struct element *take(struct element *const scopes[SCOPE_COUNT], const char *manager,
			    const char *name)
{
	struct element *found = NULL;

	for (unsigned i = 0; i < 2 * SCOPE_COUNT; i++) {
		g_autofree char *path = g_strconcat(i % 2 ? manager : "Shared", "/", name, NULL);

		found = xml_find(scopes[i / 2], path) ?: found;
		if (found)
			found->used = true;
	}
	return found;
}

static void convert(struct draft *draft, const struct conversion *how,
		    const struct element *element)
{
	bool secret = !strchr(how->path, '.');
	const struct section *section = secret ? &secrets_section : &policy_section;
	const struct value_type *type = schema_find(section, how->path)->type;
	bool endless = g_ascii_strcasecmp(element->text->str, "infinite") == 0;
	g_autofree char *text =
		g_strconcat(endless ? "never" : element->text->str, how->unit, NULL);
	uint64_t number;

	if (how->their_default && matches_any(how->their_default, element->text->str))
		return;
	if (!(how->unit ? type->parse : value_parse_number)(text, &number) ||
	    !draft_number(secret ? draft->secrets : draft->policy, section, how->path, number))
		draft_lose(draft, element->place, true,
			   "%s is not carried over: its value is not one that maism can use",
			   how->name);
}

/* Here 0 is the default, and so a 1 must be written out. */
static void convert_sm_key(struct draft *draft, const struct element *element)
{
	uint64_t key = 0;

	if (element && !value_parse_number(element->text->str, &key))
		faults_error(draft->faults, element->place, "SmKey must be %s", type_key.expected);
	else if (key)
		draft_put(draft->secrets, "sm_key", value_show_number(&type_key, key));
}

static void convert_settings(struct draft *draft, struct element *const scopes[SCOPE_COUNT])
{
	const struct element *adapter = take(scopes, "Sm", "Hfi"), *element;
	uint64_t number;

	/* opa-fm counts adapters from 1, and the driver from 0. */
	if (adapter && value_parse_number(adapter->text->str, &number) && number && number <= 256)
		draft_put(draft->policy, "manager.device",
			  json_sprintf("hfi1_%d", (int)number - 1));
	for (size_t i = 0; i < G_N_ELEMENTS(conversions); i++)
		if ((element = take(scopes, conversions[i].manager, conversions[i].name)))
			convert(draft, &conversions[i], element);
	if (json_object_get(json_object_get(draft->policy, "manager"), "port_guid")) {
		draft_put(draft->policy, "manager.device", NULL);
		draft_put(draft->policy, "manager.port", NULL);
	}
	convert_sm_key(draft, take(scopes, "Sm", "SmKey"));
	element = take(scopes, "Pm", "SweepInterval");
	if ((element && strcmp(element->text->str, "0") == 0) ||
	    !xml_flag(scopes[SCOPE_INSTANCE], "Pm/Start",
		      xml_flag(scopes[SCOPE_COMMON], "Pm/Start", true)))
		draft_number(draft->policy, &policy_section, "pm.enabled", false);
}

/* What `instance` sets too is left to it. */
static void list_leftovers(struct draft *draft, const struct element *parent, const char *prefix,
			   const struct element *instance)
{
	for (const struct element *child = parent->first_child; child; child = child->next) {
		g_autofree char *path = g_strconcat(prefix, *prefix ? "/" : "", child->name, NULL);

		if (child->used ||
		    matches_any("Applications DeviceGroups VirtualFabrics QOSGroups", path))
			continue;
		if (child->first_child &&
		    (strcmp(child->name, "MLIDShare") != 0 || xml_flag(child, "Enable", true)))
			list_leftovers(draft, child, path, instance);
		else if (!child->first_child && !xml_find(instance, path))
			draft_leftover(draft, leftovers, path, child->text->str, child->place);
	}
}

static struct element *choose_instance(struct draft *draft, const struct element *root)
{
	const char *wanted = draft->request->instance;
	struct element *chosen = NULL;

	XML_EACH(instance, root, "Fm") {
		const char *name = xml_text(instance, "Shared/Name");
		bool starts = xml_flag(instance, "Shared/Start", true);

		if (!chosen && (wanted ? strcmp(wanted, name) == 0 : starts))
			chosen = instance;
		else if (starts && !wanted)
			draft_lose(draft, instance->place, false,
				   "the instance \"%.64s\" starts too: import it with --instance",
				   name);
	}
	if (!chosen)
		faults_error(draft->faults, root->place,
			     "%s%s; give the <Name> of an <Fm> with --instance",
			     wanted ? "no instance is named " : "no instance starts", wanted ?: "");
	return chosen;
}

static void import_config(struct draft *draft, const struct element *root)
{
	struct element *const scopes[] = { xml_find(root, "Common"), choose_instance(draft, root) };

	if (!scopes[SCOPE_INSTANCE])
		return;
	convert_settings(draft, scopes);
	import_virtual_fabrics(draft, scopes);
	if (scopes[SCOPE_COMMON])
		list_leftovers(draft, scopes[SCOPE_COMMON], "", scopes[SCOPE_INSTANCE]);
	list_leftovers(draft, scopes[SCOPE_INSTANCE], "", NULL);
}

void import_opa_fm(struct draft *draft, const char *text)
{
	struct element *root = xml_read(text, draft->faults);

	if (root && strcmp(root->name, "Config") != 0)
		faults_error(draft->faults, root->place,
			     "this is not an opafm.xml, which starts with <Config>");
	else if (root)
		import_config(draft, root);
	xml_free(root);
}
