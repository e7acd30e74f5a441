#include "sm/policy/import/import.h"
#include "tests/support/suite.h"

enum outcome { REFUSED, GRAVE, LISTED, QUIET };

struct expectation {
	enum outcome outcome;
	const char *xml;
	const char
		*parts; /* of the faults or the policy, between bars; "!" for one that is absent */
};

static void check_import(const char *instance, struct expectation expected)
{
	FAULTS(faults);
	struct import_request request = { .sources[SOURCE_OPA_FM] = { "f", expected.xml },
					  .instance = instance };
	struct import_result result = import_run(&request, &faults);
	g_autofree char *policy = result.policy;
	g_autoptr(GString) said = g_string_new(policy);
	g_auto(GStrv) parts = g_strsplit(expected.parts, "|", 0);
	enum outcome outcome = !policy		   ? REFUSED :
			       result.grave_losses ? GRAVE :
			       faults.warnings	   ? LISTED :
						     QUIET;

	for (unsigned i = 0; !policy && i < faults_listed(&faults); i++) {
		g_autofree char *text = fault_describe(faults_at(&faults, i));

		g_string_append(said, text);
	}
	ck_assert_msg(outcome == expected.outcome, "%s: %d, %.2000s", expected.parts, outcome,
		      said->str);
	for (char **part = parts; *part; part++)
		ck_assert_msg(!strstr(said->str, *part + (**part == '!')) == (**part == '!'),
			      "%s: %.3000s", *part, said->str);
}

static void check_all(const struct expectation *cases)
{
	for (; cases->xml; cases++)
		check_import(NULL, *cases);
}

#define CHECK(...) check_all((const struct expectation[]){ __VA_ARGS__, { 0 } })

#define TAG(name, text) "<" #name ">" text "</" #name ">"
#define GROUP(name, text) TAG(DeviceGroup, TAG(Name, name) text "")
#define APP(name, text) TAG(Application, TAG(Name, name) text "")
#define VF(name, text) TAG(VirtualFabric, TAG(Name, name) TAG(Enable, "1") text "")
#define ALL TAG(Member, "All")
#define REST TAG(Application, "Rest")
#define SECURE TAG(Security, "1")
#define QOS TAG(QOS, "1")
#define COMMON                                                                                     \
	TAG(DeviceGroups,                                                                          \
	    GROUP("All", TAG(Select, "All")) GROUP("Fis", TAG(NodeType, "FI"))                     \
		    GROUP("Some", TAG(PortGUID, "10")) GROUP("Self", TAG(Select, "Self")))         \
	TAG(Applications,                                                                          \
	    APP("Rest", TAG(Select, "UnmatchedServiceID") TAG(Select, "UnmatchedMGID")))
#define SITE(text, fabrics)                                                                        \
	TAG(Config, TAG(Common, COMMON) TAG(Fm, text TAG(VirtualFabrics, fabrics)))
#define SM(text) SITE(TAG(Sm, text), VF("v", ALL REST))
#define MULTICAST(text) SM(TAG(Multicast, TAG(MulticastGroup, text)))
#define MEMBERS(text) SITE(TAG(DeviceGroups, GROUP("g", text)), VF("v", TAG(Member, "g")))
#define SERVICES(text)                                                                             \
	SITE(TAG(Applications, APP("a", text)),                                                    \
	     VF("v", ALL REST) VF("w", SECURE ALL TAG(Application, "a")))

START_TEST(a_whole_site_is_carried_over)
{
	g_autofree char *xml = NULL;

	ck_assert(
		g_file_get_contents("tests/fuzz/seeds/import_opa_fm/opafm.xml", &xml, NULL, NULL));
	check_import(NULL,
		     (struct expectation){
			     LISTED, xml,
			     "device: hfi1_1\n  port: 1\n  priority: 8\n|interval: 1m\n|"
			     "Jobs:\n    pkey: 0x0005\n    full: [all]\n    index0: true\n|"
			     "full: [switches, Servers]\n    limited: [all]\n    ipoib: true\n|"
			     "mgid: \"ff15::1\"|flow_label: 9|sl: 6\n      priority: true\n|"
			     "class: Scratch\n    max_rate: 80G\n    timeout: 1s\n"
			     "    service_ids: [0x5, 0x1060300-0x10603ff]\n|"
			     "PreemptRank|\"fm1\" starts too" });
	check_import("fm1", (struct expectation){ LISTED, xml,
						  "port_guid: 0x0002c90300000071\n  priority: 2\n|"
						  "pm:\n  enabled: false|adaptive: true" });
	check_import("fm2", (struct expectation){ REFUSED, xml, "no instance is named fm2" });
}
END_TEST

START_TEST(settings_hold_as_under_opa_fm)
{
	CHECK({ QUIET, SM(""),
		"prefix: 0xfe80000000000000\n  lmc: 0\n  timeout: 268ms\n"
		"  head_of_queue_lifetime: 1ms\n|!qos:|!ipoib" },
	      { QUIET, SM(TAG(HoqLife, "1s") TAG(HoqLife_Int, "11")), "!head_of_queue" },
	      { QUIET, SM(TAG(SwitchLifetime, "20000ns")), "switch_lifetime: 32us" },
	      { QUIET,
		SITE(TAG(Sm, TAG(Priority, "3")) TAG(Shared, TAG(Priority, "4")), VF("v", ALL)),
		"priority: 4" },
	      { LISTED, SM(TAG(Lmc, "9")), "Lmc is above 7|lmc: 0" },
	      { LISTED, SM(TAG(SmaBatchSize, "200")), "becomes 128|per_device: 128" },
	      { LISTED, SM(TAG(SweepInterval, "0")), "interval: 1d" },
	      { LISTED, SM(TAG(Novelty, "1")), "Sm/Novelty is not carried over" },
	      { LISTED, SM(TAG(TrapThreshold, "10")), "see the damping settings" },
	      { GRAVE, SM(TAG(SmKey, "0x1")), "--keys-out" },
	      { GRAVE, SM("\n <!-- INCLUDE:VF_DIR=/etc/vfs -->\n"), "f:2:2: |opafmconfigpp" },
	      { GRAVE, SITE(TAG(Shared, TAG(SubnetPrefix, "0")), VF("v", ALL)), "SubnetPrefix" },
	      { REFUSED, SM(TAG(Priority, "16")), "Priority must be a number from 0 to 15" },
	      { REFUSED, SM(TAG(HoqLife, "8")), "HoqLife must be a duration" });
}
END_TEST

#define PLAN(fields)                                                                               \
	SM(TAG(PreDefinedTopology, TAG(Enabled, "1") TAG(TopologyFilename, "/none/plan.xml")       \
					   TAG(FieldEnforcement, fields)))

START_TEST(the_guards_are_carried_over)
{
	CHECK({ QUIET, SM(""),
		"switches:\n    full_width: true\n    max_dropped_lanes: 1|!congestion|!topology" },
	      { QUIET,
		SM(TAG(ISLLinkPolicy,
		       TAG(WidthPolicy, TAG(Policy, "3X")) TAG(SpeedPolicy, TAG(Enable, "1")))),
		"switches:\n    min_width: 3\n    full_width: true\n    full_speed: true" },
	      { QUIET, SM(TAG(SmaSpoofingCheck, "0")), "check_guids: false" },
	      { LISTED, SM(TAG(SmAppliances, TAG(Enable, "1") TAG(Appliance02, "0x12"))),
		"unchecked_guids: [0x0000000000000012]" },
	      { QUIET,
		SM(TAG(CongestionControl,
		       TAG(Enable, "1") TAG(Fi, TAG(Limit, "9999") TAG(Basis, "sl")))),
		"enabled: true|victim_ports: none|max_delay_ns: 8000|table_size: 896|per_sl: "
		"true" },
	      { LISTED,
		PLAN(TAG(UndefinedLink, "Warn") TAG(NodeDesc, "Enabled") TAG(PortGUID, "enabled")),
		"is not on this host|file: /none/plan.xml\n  enforce: [guids, names]" },
	      { LISTED, PLAN(TAG(NodeGUID, "Enabled")), "partial: true|!enforce" },
	      { REFUSED, PLAN(TAG(UndefinedLink, "yes")), "one of: Disabled Warn Enabled" });
}
END_TEST

START_TEST(ports_get_the_keys_that_they_had)
{
	CHECK({ QUIET,
		SITE("", VF("a", SECURE ALL) VF("b", ALL) VF("c", TAG(PKey, "2") ALL) VF("d", ALL)),
		"a:\n    pkey: 0x0001|b:\n    pkey: 0x0003|!  d:" },
	      { QUIET, SITE("", VF("a", TAG(PKey, "10") ALL)), "pkey: 0x0010" },
	      { LISTED, SITE("", VF("a", TAG(Standby, "1") SECURE ALL) VF("b", ALL)),
		"stands by|b:\n    pkey: 0x0002|!  a:" },
	      { GRAVE, SITE("", TAG(VirtualFabric, ALL)), "has no <Enable>|no virtual fabric is" },
	      { QUIET, SITE("", VF("a", SECURE TAG(Member, "Fis") TAG(LimitedMember, "Some"))),
		"full: [every-host]\n    limited: [Some]|port_guids: [0x0000000000000010]" },
	      { LISTED, SITE("", VF("a", SECURE TAG(Member, "Some") TAG(LimitedMember, "Self"))),
		"the manager is now a limited member" },
	      { LISTED,
		SITE("",
		     VF("a", TAG(Member, "Some")) VF("b", SECURE TAG(Member, "Fis")) VF("c", ALL)),
		"another key at index 0" },
	      { LISTED, SITE("", VF("a", ALL TAG(Pkey, "5"))), "did you mean \"PKey\"?" },
	      { REFUSED, SITE("", VF("a", TAG(PKey, "8000"))), "PKey must be" },
	      { REFUSED, SITE("", VF("a", TAG(Security, "yes"))), "Security must be 0 or 1" });
}
END_TEST

START_TEST(device_groups_select_what_they_did)
{
	CHECK({ QUIET, MEMBERS(TAG(IncludeGroup, "g") TAG(NodeDesc, "?a[01-200]")), "=?a[01-99]" },
	      { QUIET, MEMBERS(TAG(NodeDesc, "a:[1-2]") TAG(NodeDesc, "b:[0-0]")),
		"type: host\n    descriptions: [|type: switch\n    descriptions: [" },
	      { LISTED, MEMBERS(TAG(NodeDesc, "a[00-15]")), "gives no port a key|!descriptions" },
	      { LISTED, MEMBERS(TAG(NodeDesc, "a*[1-5]")), "gives no port a key" },
	      { LISTED, MEMBERS(TAG(NodeDesc, "a:[2-5]")), "gives no port a key" },
	      { GRAVE, MEMBERS(TAG(NodeDesc, "a*") TAG(NodeDesc, "a:[0-0]")),
		"put this one first" },
	      { GRAVE, MEMBERS(TAG(Select, "TFIs")), "\"TFIs\" is left out" },
	      { GRAVE, MEMBERS(TAG(Select, "AllMgmtAllowed")), "full: [managers]" },
	      { GRAVE, MEMBERS(TAG(SystemImageGUID, "0x7")), "node_guids: [0x0000000000000007]" },
	      { REFUSED, MEMBERS(TAG(Select, "FI")), "Select must be All" },
	      { REFUSED, MEMBERS(TAG(IncludeGroup, "h")), "no DeviceGroup is named \"h\"" },
	      { REFUSED, SITE(TAG(DeviceGroups, GROUP("All", "")), ""), "rename one" });
}
END_TEST

START_TEST(paths_get_their_sls_and_keys)
{
	CHECK({ QUIET, SITE("", VF("a", QOS TAG(Bandwidth, "15%") ALL) VF("b", SECURE ALL)),
		"default:\n      sl: 1\n      share: 85%|a:\n      sl: 0\n      share: 15%" },
	      { QUIET,
		SITE(TAG(QOSGroups, TAG(QOSGroup, TAG(Name, "idle") TAG(Enable, "1"))
					    TAG(QOSGroup, TAG(Name, "q") TAG(Enable, "1"))),
		     VF("a", ALL TAG(QOSGroup, "q"))),
		"default:\n      sl: 1\n|!idle" },
	      { LISTED, SITE(TAG(Sm, TAG(RoutingAlgorithm, "dor")), VF("a", ALL REST)),
		"multicast keeps SL 1" },
	      { QUIET, SERVICES(TAG(ServiceIDMasked, "0x1ff*fffffffffffffef0")),
		"service_ids: [0xf0-0xff, 0x1f0-0x1ff]\n    from: [all]\n    use_pkeys: [0x0002]" },
	      { QUIET, SERVICES(TAG(Select, "SA")), "!rules" },
	      { LISTED, SERVICES(TAG(ServiceIDMasked, "1*1")), "too many gaps" },
	      { LISTED, SITE("", VF("a", ALL) VF("b", ALL TAG(MaxMTU, "2048"))), "also in \"a\"" },
	      { REFUSED, SERVICES(TAG(ServiceIDRange, "1")), "must be FIRST-LAST" },
	      { REFUSED, SERVICES(TAG(Select, "All")), "Select must be SA" },
	      { REFUSED, SITE("", VF("a", QOS TAG(Bandwidth, "96%")) VF("b", "")), "by 1%" },
	      { REFUSED,
		SITE(TAG(QOSGroups, TAG(QOSGroup, TAG(Name, "q"))), VF("a", TAG(QOSGroup, "q"))),
		"no enabled QOSGroup is named \"q\"" });
}
END_TEST

static void check_many(unsigned count, const char *settings, enum outcome outcome,
		       const char *parts)
{
	g_autoptr(GString) fabrics = g_string_new(NULL);

	for (unsigned i = count; i; i--)
		g_string_append_printf(fabrics, VF("v%u", TAG(PKey, "%x") "%s"), i, i, settings);

	g_autofree char *xml = g_strdup_printf(SITE("", "%s"), fabrics->str);

	check_import(NULL, (struct expectation){ outcome, xml, parts });
}

START_TEST(limits_are_named)
{
	check_many(500, TAG(Member, "Some") REST, QUIET, "use_pkeys: [0x01f4]");
	check_many(1000, TAG(Member, "Some") REST, GRAVE, "more than 1024 rules|!use_pkeys");
	check_many(1001, "", REFUSED, "more than 1000 virtual fabrics");
	check_many(17, QOS, REFUSED, "more than the 16 SLs");
	check_many(33, QOS, REFUSED, "more than 32 kinds of QoS");
}
END_TEST

START_TEST(multicast_groups_go_where_they_fit)
{
	CHECK({ QUIET, MULTICAST(TAG(Rate, "50")),
		"rate: 56G\n      sl: 0\n      qkey: 0x0000|ff12:601b:8001::fb" },
	      { QUIET, MULTICAST(TAG(MGID, "ff12401b00000000:5")), "ff12:401b:8001::5|!ipoib" },
	      { LISTED, MULTICAST(TAG(SL, "0")), "fits no virtual fabric|!ipoib" },
	      { GRAVE, MULTICAST(TAG(MGID, "ff12401b80020000:5")), "hold the P_Key 0x8001" },
	      { REFUSED, MULTICAST(TAG(MGID, "ff12::5")), "two hex numbers" },
	      { REFUSED, MULTICAST(TAG(Rate, "40g")), "Rate must be 12.5g" });
}
END_TEST

START_TEST(other_files_are_refused)
{
	CHECK({ REFUSED, "<!DOCTYPE a [<!ENTITY b 'c'>]><Config/>", "DOCTYPE" },
	      { REFUSED, "<a><a><a><a><a><a><a><a><a><a><a><a><a><a><a><a><a/>", "nested" },
	      { REFUSED, "<Config>\n<Fm></Config>", "f:2:7: this XML cannot be read" },
	      { REFUSED, "<Config><Fm/><Fm/></Config>", "no instance starts" },
	      { REFUSED, "<Config><Fm/><Common/></Config>", "one <Common>, before" },
	      { REFUSED, "<html/>", "not an opafm.xml" });
}
END_TEST

SUITE("policy import from opa-fm", a_whole_site_is_carried_over, settings_hold_as_under_opa_fm,
      the_guards_are_carried_over, ports_get_the_keys_that_they_had,
      device_groups_select_what_they_did, paths_get_their_sls_and_keys, limits_are_named,
      multicast_groups_go_where_they_fit, other_files_are_refused)
