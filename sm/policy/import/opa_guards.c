/* opafm.xml: congestion control, the link policies, and who is quarantined. */
#include "sm/policy/import/opa_fm.h"

enum { APPLIANCES_MAX = 5, LANES_DROPPED_MAX = 3, THEIR_PACKET_SIZE_MAX = 162 };

struct reading {
	struct draft *draft;
	const struct element *const *scopes;
};

static const struct element *find(const struct reading *reading, const char *section,
				  const char *name)
{
	g_autofree char *path = g_strconcat("Sm/", section, "/", name, NULL);

	return opa_setting(reading->scopes, path);
}

static uint64_t number_at(const struct reading *reading, const char *section, const char *name,
			  uint64_t absent)
{
	return opa_number(reading->draft, find(reading, section, name), UINT32_MAX, absent);
}

static void put_number(const struct reading *reading, const char *section, const char *key,
		       uint64_t number)
{
	g_autofree char *path = g_strconcat(section, ".", key, NULL);

	draft_number(reading->draft->policy, &policy_section, path, number);
}

/* Its place among `words`, which are separated by spaces. The first is the default. */
static unsigned word_at(const struct reading *reading, const char *section, const char *name,
			const char *words)
{
	const struct element *element = find(reading, section, name);
	g_auto(GStrv) list = g_strsplit(words, " ", 0);

	for (unsigned i = 0; list[i]; i++)
		if (!element || g_ascii_strcasecmp(element->text->str, list[i]) == 0)
			return i;
	faults_error(reading->draft->faults, element->place, "%s must be one of: %s", element->name,
		     words);
	return 0;
}

static void convert_congestion(const struct reading *reading)
{
	static const char theirs[] = "CongestionControl", ours[] = "congestion_control";
	/* opa-fm cuts a larger value down. */
	static const struct {
		const char *theirs, *ours;
		unsigned absent, max;
	} numbers[] = {
		{ "Switch/Threshold", "switches.threshold", 8, 15 },
		{ "Switch/PacketSize", "switches.packet_size", 0, THEIR_PACKET_SIZE_MAX },
		{ "Switch/MarkingRate", "switches.marking_rate", 0, UINT8_MAX },
		{ "Fi/DesiredMaxDelay", "hosts.max_delay_ns", 8000, UINT32_MAX },
	}, for_each_sl[] = {
		{ "Fi/Increase", "hosts.increase", 5, UINT8_MAX },
		{ "Fi/Timer", "hosts.timer", 10, UINT16_MAX },
		{ "Fi/Threshold", "hosts.trigger", 8, UINT8_MAX },
		{ "Fi/Min", "hosts.minimum", 0, UINT8_MAX },
	};

	if (!number_at(reading, theirs, "Enable", 0))
		return;
	put_number(reading, ours, "enabled", true);
	for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++) {
		uint64_t number = number_at(reading, theirs, numbers[i].theirs, numbers[i].absent);

		put_number(reading, ours, numbers[i].ours, MIN(number, numbers[i].max));
	}
	for (size_t i = 0; i < G_N_ELEMENTS(for_each_sl); i++) {
		uint64_t number =
			opa_number(reading->draft, find(reading, theirs, for_each_sl[i].theirs),
				   for_each_sl[i].max, for_each_sl[i].absent);

		if (number != for_each_sl[i].absent)
			draft_put(draft_object(reading->draft->policy, ours), for_each_sl[i].ours,
				  json_integer((json_int_t)number));
	}
	uint64_t last_step = number_at(reading, theirs, "Fi/Limit", 127);

	put_number(reading, ours, "hosts.table_size",
		   CLAMP(last_step + 1, 2, CONGESTION_STEPS_MAX));
	put_number(reading, ours, "hosts.per_sl", word_at(reading, theirs, "Fi/Basis", "QP SL"));
	if (!number_at(reading, theirs, "Switch/VictimMarkingEnable", 0))
		draft_put(draft_object(reading->draft->policy, ours), "switches.victim_ports",
			  json_string("none"));
}

/* Any width policy also asks for the widest that both ends support. */
static void convert_link_policy(const struct reading *reading, const char *theirs, const char *ours)
{
	uint64_t dropped = number_at(reading, theirs, "MaxDroppedLanes", 1);

	if (number_at(reading, theirs, "WidthPolicy/Enable", 1)) {
		unsigned place =
			word_at(reading, theirs, "WidthPolicy/Policy", "Supported 2x 3x 4x");

		put_number(reading, ours, "min_width", place ? place + 1 : 0);
		put_number(reading, ours, "full_width", true);
	}
	put_number(reading, ours, "full_speed",
		   number_at(reading, theirs, "SpeedPolicy/Enable", 0) > 0);
	put_number(reading, ours, "max_dropped_lanes", MIN(dropped, LANES_DROPPED_MAX));
}

static void convert_spoofing_check(const struct reading *reading)
{
	struct draft *draft = reading->draft;

	put_number(reading, "links", "check_guids",
		   opa_number(draft, opa_setting(reading->scopes, "Sm/SmaSpoofingCheck"),
			      UINT32_MAX, 1) > 0);
	if (!number_at(reading, "SmAppliances", "Enable", 0))
		return;
	for (unsigned i = 1; i <= APPLIANCES_MAX; i++) {
		g_autofree char *name = g_strdup_printf("Appliance%02u", i);
		uint64_t guid = opa_guid(draft, find(reading, "SmAppliances", name));

		if (guid)
			draft_add_once(draft_array(draft->policy, "links.unchecked_guids"),
				       value_format(&type_guid, guid).text);
	}
}

enum level { LEVEL_DISABLED, LEVEL_WARN, LEVEL_ENABLED };

static enum level level_of(const struct reading *reading, const char *field)
{
	return word_at(reading, "PreDefinedTopology/FieldEnforcement", field,
		       "Disabled Warn Enabled");
}

/* Both spellings set it, and an instance's comes later than the common one. */
static bool has_predefined_topology(const struct reading *reading)
{
	return opa_number(reading->draft,
			  xml_later(find(reading, "PreDefinedTopology", "Enable"),
				    find(reading, "PreDefinedTopology", "Enabled")),
			  UINT32_MAX, 0);
}

static void convert_topology(const struct reading *reading)
{
	static const struct {
		const char *theirs, *ours;
	} fields[] = { { "UndefinedLink", "cables" },
		       { "NodeGUID", "guids" },
		       { "PortGUID", "guids" },
		       { "NodeDesc", "names" } };
	const struct element *file = find(reading, "PreDefinedTopology", "TopologyFilename");
	struct draft *draft = reading->draft;

	if (!has_predefined_topology(reading) || !file || !file->text->len)
		return;
	draft_plan(draft, file->text->str, file->place);
	/* Without that field opa-fm checks none. */
	if (level_of(reading, "UndefinedLink") == LEVEL_DISABLED) {
		put_number(reading, "topology", "partial", true);
		return;
	}
	for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
		if (level_of(reading, fields[i].theirs) == LEVEL_ENABLED)
			draft_add_once(draft_array(draft->policy, "topology.enforce"),
				       fields[i].ours);
}

void import_opa_guards(struct draft *draft, const struct element *const scopes[SCOPE_COUNT])
{
	const struct reading reading = { draft, scopes };

	convert_congestion(&reading);
	convert_spoofing_check(&reading);
	convert_link_policy(&reading, "HFILinkPolicy", "links.hosts");
	convert_link_policy(&reading, "ISLLinkPolicy", "links.switches");
	convert_topology(&reading);
}

/* opa-fm gives a link the largest MTU of its virtual fabrics, and makes the delays for that. */
void opa_add_delay_mtu(struct converter *c)
{
	unsigned mtu = 0;

	for (const struct virtual_fabric *fabric = c->fabrics; fabric < c->fabrics_end; fabric++)
		mtu = MAX(mtu, fabric->mtu);
	if (mtu && mtu != UNCAPPED && json_object_get(c->draft->policy, "congestion_control"))
		draft_number(c->draft->policy, &policy_section,
			     "congestion_control.hosts.delay_mtu", mtu);
}
