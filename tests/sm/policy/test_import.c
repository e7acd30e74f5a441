#include "ib/lids.h"
#include "sm/core/json.h"
#include "sm/policy/grants/grants.h"
#include "sm/policy/import/import.h"
#include "sm/view/export.h"
#include "tests/support/policies.h"
#include "tests/support/suite.h"

struct imported {
	struct import_result result;
	GString *said;
};

static void imported_clear(struct imported *imported)
{
	g_free(imported->result.policy);
	g_free(imported->result.keys);
	g_string_free(imported->said, TRUE);
}

static struct imported import(const struct import_request *request)
{
	FAULTS(faults);
	struct imported imported = { import_run(request, &faults), g_string_new(NULL) };

	for (unsigned i = 0; i < faults_listed(&faults); i++) {
		g_autofree char *text = fault_describe(faults_at(&faults, i));

		g_string_append_printf(imported.said, "%s\n", text);
	}
	return imported;
}

#define IMPORT(request)                                                                            \
	__attribute__((cleanup(imported_clear))) struct imported got = import(request)

static struct imported import_one(enum source_kind kind, const char *text)
{
	struct import_request request = { 0 };

	request.sources[kind] = (struct source){ "f", text };
	return import(&request);
}

#define IMPORT_ONE(kind, text)                                                                     \
	__attribute__((cleanup(imported_clear))) struct imported got = import_one(kind, text)

static struct source sample(GPtrArray *texts, const char *name)
{
	g_autofree char *path = g_build_filename("tests/fuzz/seeds", name, NULL);
	char *text;

	ck_assert(g_file_get_contents(path, &text, NULL, NULL));
	g_ptr_array_add(texts, text);
	return (struct source){ strchr(name, '/') + 1, text };
}

static void assert_holds_all(const char *text, const char *const *parts)
{
	ck_assert_ptr_nonnull(text);
	for (; *parts; parts++)
		ck_assert_msg(strstr(text, *parts), "\"%s\" is missing from: %.3000s", *parts,
			      text);
}

#define ASSERT_HOLDS(text, ...) assert_holds_all(text, (const char *const[]){ __VA_ARGS__, NULL })

START_TEST(a_whole_opensm_site_is_carried_over)
{
	g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
	struct import_request request = {
		{ sample(texts, "import_opensm/opensm.conf"),
		  sample(texts, "import_opensm/partitions.conf"),
		  sample(texts, "import_opensm/qos-policy.conf"),
		  sample(texts, "import_opensm/guid2lid"),
		  sample(texts, "import_opensm/guid2mkey") },
		.keys_path = "/keys",
	};
	IMPORT(&request);

	ASSERT_HOLDS(got.result.policy, "priority: 11\n", "timeout: 2s\n",
		     "head_of_queue_lifetime: never\n", "max_vls: 4\n", "0x0002c90300000081: 9\n",
		     "m_key_level: 2\n  m_key_lease: 0\n  file: /keys\n",
		     "limited: [all]\n    full: [switches, managers]\n",
		     "mtu: 4096\n      rate: 40G\n",
		     "full: [0x0002c90300000081, 0x0002c903000000a1]\n", "index0_for: [",
		     "hosts:\n      sl_to_vl: [0, 1, 1, 0,", "low: [\"0:96\", \"1:224\"]",
		     "high: [\"0:4\"]", "default:\n      sl: 1\n", "asked_pkeys: [0x10]\n",
		     "max_rate: 40G\n    timeout: 16ms\n", "to: [managers, Fileservers]\n",
		     "descriptions: [=oss1 HCA-1]\n", "service_ids: [0x12710-0x14e20]\n",
		     "#   opensm.conf:16:1: warning: lmc_esp0");
	ASSERT_HOLDS(got.said->str, "routing_engine ftree", "\"both\" becomes full");
	ck_assert_str_eq(got.result.keys, "version: 1\nm_key: 0x00000000c0ffee00\nport_m_keys:\n"
					  "  0x0002c90300000081: 0x00000000000decaf\n");
	ck_assert(!strstr(got.result.policy, "c0ffee") && !strstr(got.said->str, "log_flags"));
	ck_assert_uint_eq(got.result.grave_losses, 0);
}
END_TEST

START_TEST(virtual_ports_are_on_only_where_they_were)
{
	for (unsigned mode = 0; mode <= 2; mode++) {
		g_autofree char *text = g_strdup_printf("lmc 1\nvirt_enabled %u", mode);
		IMPORT_ONE(SOURCE_CONF, text);

		ck_assert_int_eq(strstr(got.result.policy, "virtual_ports: true") != NULL,
				 mode == 2);
		ck_assert_uint_eq(got.result.grave_losses, 0);
	}
}
END_TEST

#define ULPS(line) "qos-ulps\n" line "\ndefault : 0\nend-qos-ulps"
#define LEVEL(lines) "qos-levels\nqos-level\n" lines "\nend-qos-level\nend-qos-levels"

enum outcome { REFUSED, GRAVE, LISTED };

static const struct {
	enum source_kind kind;
	enum outcome outcome;
	const char *text, *message;
} cases[] = {
	{ SOURCE_CONF, LISTED, "routing_engine ar_ftree,updn",
	  "f:1:1: warning: routing_engine becomes routing.adaptive" },
	{ SOURCE_CONF, LISTED, "event_plugin_name armgr", "becomes routing.adaptive" },
	{ SOURCE_CONF, GRAVE, "sharp_enabled 2", "SHARP" },
	{ SOURCE_CONF, LISTED, "ar_mode 1", "becomes routing.adaptive" },
	{ SOURCE_CONF, GRAVE, "allowed_sm_guids 0", "allowed_sm_guids is not carried over" },
	{ SOURCE_CONF, GRAVE, "\n", "sets nothing" },
	{ SOURCE_CONF, LISTED, "sm_priority 99", "sm_priority has no valid value" },
	{ SOURCE_CONF, LISTED, "sweep_interval 0", "sweep.interval is 1d" },
	{ SOURCE_CONF, LISTED, "max_wire_smps 200", "sweep.window is 128" },
	{ SOURCE_CONF, LISTED, "node_name_map_name /none/such", "cannot be read here" },
	{ SOURCE_CONF, LISTED, "shield_mode 3", "shield_mode is not carried over" },
	{ SOURCE_CONF, LISTED, "hm_ports_health_policy_file /a", "maism drain" },
	{ SOURCE_CONF, LISTED, "hm_sw_flapping_action isolate", "damping" },
	{ SOURCE_CONF, LISTED, "qos true", "qos is off" },
	{ SOURCE_CONF, LISTED, "qos TRUE\nqos_sl2vl 0,99", "qos_sl2vl is not well formed" },
	{ SOURCE_CONF, GRAVE, "sm_key 7", "--keys-out" },
	{ SOURCE_CONF, GRAVE, "m_key 7\nm_key_per_port TRUE", "--guid2mkey" },
	{ SOURCE_CONF, LISTED, "sharp_enabled 2\nsharp_enabled 1\nsweep_on_trap FALSE",
	  "sweep_on_trap" },
	{ SOURCE_CONF, LISTED, "qos_vlarb_low 0:1", "qos TRUE" },
	{ SOURCE_CONF, LISTED, "partition_config_file /none/such", "--partitions" },
	{ SOURCE_CONF, LISTED, "lmc 0\nLMC 1", "f:2:1: warning: this line is skipped" },
	{ SOURCE_CONF, REFUSED, "<Config>", "not an opensm.conf" },
	{ SOURCE_PARTITIONS, LISTED, "# nothing\n", "every port may talk to every other" },
	{ SOURCE_PARTITIONS, LISTED, "a=1:ALL; b:ALL;", "it gets 0x0002" },
	{ SOURCE_PARTITIONS, LISTED, "0x5:ALL", "is the file whole?" },
	{ SOURCE_PARTITIONS, LISTED, "a=1 : ALL\n;", "starts with \";\"" },
	{ SOURCE_PARTITIONS, LISTED, "a=1 : ALL=Full ;",
	  "f:1:7: warning: \"Full\" is no membership" },
	{ SOURCE_PARTITIONS, LISTED, "a=1, ipiob : ALL ;", "did you mean \"ipoib\"?" },
	{ SOURCE_PARTITIONS, LISTED, "a=1, ipoib, mtu=2048 : ALL ;", "mtu takes a code" },
	{ SOURCE_PARTITIONS, LISTED, "a=1, sl=2 : ALL ;", "qos TRUE" },
	{ SOURCE_PARTITIONS, LISTED, "a=0x18001 : ALL ;", "last four digits" },
	{ SOURCE_PARTITIONS, LISTED, "a=1 : mgid=fe80::1 ;", "multicast GID" },
	{ SOURCE_PARTITIONS, LISTED, "a=1 : mgid=ff12:401b:8002::1 ;", "another P_Key" },
	{ SOURCE_PARTITIONS, LISTED, "a=1 : mgid=ff12:401b::1 ;", "ipoib missing" },
	{ SOURCE_PARTITIONS, LISTED, "a=1, ipoib : mgid=ff12:401b::1, mtu=5 ;", "mtu and rate" },
	{ SOURCE_PARTITIONS, REFUSED, "a=1 : all ;", "did you mean \"ALL\"?" },
	{ SOURCE_PARTITIONS, REFUSED, "a=1 : 0002c90300000081 ;", "with its 0x" },
	{ SOURCE_PARTITIONS, REFUSED, "a=1 : ALL\nb=2 : ALL ;", "\";\" missing" },
	{ SOURCE_PARTITIONS, REFUSED, "a=one : ALL ;", "not a P_Key" },
	{ SOURCE_PARTITIONS, REFUSED, "a=1 ALL ;", "a rule starts with" },
	{ SOURCE_QOS_POLICY, GRAVE, ULPS("any, target-port-guid 1-0xfffff : 1"), "too wide" },
	{ SOURCE_QOS_POLICY, GRAVE, ULPS("ipoib, pkey 5 : 1"), "--partitions" },
	{ SOURCE_QOS_POLICY, REFUSED, ULPS("nfs : 1"), "f:2: \"nfs\" is not a rule" },
	{ SOURCE_QOS_POLICY, REFUSED, ULPS("sdp, port-num 70000 : 1"), "port number" },
	{ SOURCE_QOS_POLICY, REFUSED, "qos-ulps\nend-qos-ulps", "is empty" },
	{ SOURCE_QOS_POLICY, REFUSED, "qos-level\nsl: 1", "does not start a section" },
	{ SOURCE_QOS_POLICY, REFUSED, "qos-levels\nqos-level\nsl: 1", "before \"end-qos-level\"" },
	{ SOURCE_QOS_POLICY, REFUSED, LEVEL("name: a\nsl: 1"), "named DEFAULT" },
	{ SOURCE_QOS_POLICY, REFUSED, LEVEL("name: a\nsl: 16"), "valid code" },
	{ SOURCE_QOS_POLICY, REFUSED, LEVEL("sl: 1\nsl: 2"), "has its sl already" },
	{ SOURCE_QOS_POLICY, REFUSED, LEVEL("sll: 1"), "line of a qos-level" },
	{ SOURCE_QOS_POLICY, REFUSED,
	  "qos-match-rules\nqos-match-rule\nqos-level-name: a\nend-qos-match-rule\n"
	  "end-qos-match-rules",
	  "name of a qos-level" },
	{ SOURCE_GUID2LID, LISTED, "0x1 0x1 0x1\n0x2 0x1 0x1", "line 1 has it too" },
	{ SOURCE_GUID2LID, REFUSED, "0x1 0xc000 0xc000", "first and last LID" },
	{ SOURCE_GUID2MKEY, REFUSED, "0x1 0x1 0x1", "port GUID and its key" },
};

START_TEST(congestion_control_and_a_static_topology_are_carried_over)
{
	static const struct {
		const char *conf, *part;
		bool is_there;
	} samples[] = {
		{ "congestion_control TRUE\ncc_cct (null)\n", "congestion", false },
		{ "congestion_control FALSE\ncc_sw_cong_setting_control_map 4\n", "congestion",
		  false },
		{ "congestion_control TRUE\ncc_sw_cong_setting_control_map 1\n"
		  "cc_sw_cong_setting_threshold 9\ncc_sw_cong_setting_victim_mask 0x10E\n",
		  "threshold: 0\n    victim_ports: 1-3,8\n  hosts:\n    sls: none", true },
		{ "congestion_control TRUE\ncc_cct 0:0,9:1\n", "cc_cct has no valid value", true },
		{ "congestion_control TRUE\ncc_cct 0:0,1:1\ncc_key 5\n", "--keys-out", true },
		{ "topo_config_enabled TRUE\ntopo_config_file /none/t.conf\n",
		  "file: /none/t.conf\n  enforce: [cables, guids]", true },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(samples); i++) {
		IMPORT_ONE(SOURCE_CONF, samples[i].conf);
		ck_assert_msg(!!strstr(got.result.policy, samples[i].part) == samples[i].is_there,
			      "%s", got.result.policy);
	}
}
END_TEST

START_TEST(nothing_is_dropped_in_silence)
{
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		IMPORT_ONE(cases[i].kind, cases[i].text);
		enum outcome outcome = !got.result.policy      ? REFUSED :
				       got.result.grave_losses ? GRAVE :
								 LISTED;

		ck_assert_msg(outcome == cases[i].outcome &&
				      strstr(got.said->str, cases[i].message),
			      "%s gave %d: %s", cases[i].text, outcome, got.said->str);
	}
}
END_TEST

START_TEST(the_last_mention_of_a_port_holds)
{
	IMPORT_ONE(SOURCE_PARTITIONS,
		   "a=1: 0x5=full, SELF=full, ALL, 0x6=full, 0x7=full, 0x7;\n"
		   "all=2, defmember=full: ALL, ALL_CAS=limited; Default: ALL=full;\n"
		   "b=3: 0x8=full, ALL_SWITCHES; c=4: 0x9, SELF=full;");

	ASSERT_HOLDS(got.result.policy, "default:\n    pkey: 0x7fff\n    full: [all]\n",
		     "limited: [all, 0x0000000000000005, 0x0000000000000007]\n",
		     "full: [0x0000000000000006]\n",
		     "partition-all:\n    pkey: 0x0002\n    full: [all]\n    limited: [hosts]\n",
		     "limited: [switches]\n    full: [b-full-hosts, b-full-routers]\n",
		     "b-full-hosts:\n    type: host\n    port_guids: [0x0000000000000008]\n",
		     "limited: [c-limited-ports]\n    full: [managers]\n");
}
END_TEST

START_TEST(a_line_without_its_number_changes_nothing)
{
	IMPORT_ONE(SOURCE_CONF, "lmc 1\nlmc two");

	ASSERT_HOLDS(got.result.policy, "f:2:1: warning: lmc has no valid value", "  lmc: 1\n");
}
END_TEST

START_TEST(an_ip_group_may_come_before_its_broadcast_group)
{
	IMPORT_ONE(SOURCE_PARTITIONS, "a=1 : mgid=ff12:401b::1 ;\na=1, ipoib : ALL ;");

	ASSERT_HOLDS(got.result.policy, "mgid: \"ff12:401b:8001::1\"");
}
END_TEST

START_TEST(the_last_claim_to_index0_holds)
{
	IMPORT_ONE(SOURCE_PARTITIONS, "a=1, indx0: 0x5, 0x6, 0x7; b=2, indx0: 0x6; a=1: 0x7, 0x8;");

	ASSERT_HOLDS(got.result.policy, "index0_for: [0x0000000000000005]\n",
		     "limited: [0x0000000000000006]\n    index0: true\n");
}
END_TEST

/* Enterprise Linux ships a file of this shape. */
START_TEST(a_rule_may_list_its_broadcast_group)
{
	IMPORT_ONE(SOURCE_PARTITIONS, "Default=0x7fff, rate=3, mtu=4, scope=2, defmember=full:\n"
				      "\tALL, ALL_SWITCHES=full;\n"
				      "Default=0x7fff, ipoib, rate=3, mtu=4, scope=2:\n"
				      "\tmgid=ff12:401b::ffff:ffff\t# broadcast\n"
				      "\tmgid=ff12:601b::1:3\n"
				      "\tALL=full, ALL_SWITCHES=full;\n");
	struct policy *policy = policy_from(got.result.policy);

	ck_assert_str_eq(got.said->str, "");
	ck_assert(policy->partitions.at[0].ipoib && policy->partitions.at[0].multicast.count == 1);
	shared_release(policy);
}
END_TEST

static void assert_same_grants(const struct grants *a, const struct grants *b, uint32_t port_count)
{
	unsigned a_count, b_count;
	const struct granted_group *a_groups = grants_groups(a, &a_count),
				   *b_groups = grants_groups(b, &b_count);

	for (port_id port = 0; port < port_count; port++) {
		const struct key_list *keys = grants_keys(a, port);

		ck_assert_mem_eq(keys, grants_keys(b, port),
				 sizeof(*keys) + keys->count * sizeof(uint16_t));
	}
	ck_assert_uint_eq(a_count, b_count);
	for (unsigned i = 0; i < a_count; i++)
		ck_assert_mem_eq(&a_groups[i], &b_groups[i],
				 offsetof(struct granted_group, stated));
}

START_TEST(an_export_imports_to_the_same_grants)
{
	struct fabric *fabric = generated_fabric("fattree2:4", DIALECT_INFINIBAND);
	struct policy *policy = policy_from(
		"manager: {allowed: [0x2c90300000071, 0x2c903000000e1]}\n"
		"subnet: {lmc: 1, pinned_lids: {0x66: 100}}\n"
		"groups: {g: {descriptions: 'node0000[2-4]', port_guids: 0x55}}\n"
		"partitions:\n"
		"  default: {full: [switches, managers], ipoib: true}\n"
		"  a: {pkey: 2, full: [hosts, 0x2c90300000091], limited: g, index0: true, ipoib: "
		"true,\n"
		"      broadcast: {mtu: 4096, sl: 2}, multicast: [{mgid: 'ff15::1', qkey: 3}]}\n"
		"  b: {pkey: 4, full: g, index0: true}\n"
		"  c: {pkey: 5, limited: all, index0_for: switches}\n"
		"  empty: {pkey: 3}\n");
	port_id self = generated_host(fabric, 0);
	struct grants *grants = grants_make(policy, fabric, self);
	struct routes *routes = routes_new(fabric->node_count, 1);
	struct ledger *ledger = ledger_new();

	lids_assign(fabric, &(struct lid_rules){ .lmc = 1 });
	ledger_put(ledger, LEDGER_LID, "\0\0\0\0\0\0\0\x77", 8, "\0\0\0\xc8\0", 5);
	ledger_put(ledger, LEDGER_LID, "\0\0\0\0\0\0\0\x78", 8, "\0\0\0\x64\0", 5);

	struct snapshot *snapshot = snapshot_new(fabric, routes, NULL, policy, grants, self);
	json_auto_t *files = export_opensm(snapshot, ledger);
	struct import_request request = {
		.sources = { { "conf", "qos TRUE" },
			     { "partitions", json_text_at(files, "partitions.conf") } }
	};
	IMPORT(&request);

	ck_assert_str_eq(got.said->str, "");

	struct policy *back = policy_from(got.result.policy);
	struct grants *grants_back = grants_make(back, fabric, self);

	assert_same_grants(grants, grants_back, fabric->port_count);
	ASSERT_HOLDS(got.result.policy, "0x0000000000000055");
	ASSERT_HOLDS(json_text_at(files, "guid2lid"), "0x0002c90300000071 0x",
		     "0x0000000000000066 0x0064 0x0065\n", "0x0000000000000077 0x00c8 0x00c9\n");
	ck_assert_ptr_null(strstr(json_text_at(files, "guid2lid"), "0x0000000000000078"));
	ASSERT_HOLDS(json_text_at(files, "guid2mkey"), "0x0002c90300000071 0x0000000000000000\n");
	ledger_free(ledger);
	for (const void *const *each = (const void *const[]){ snapshot, routes, grants, grants_back,
							      policy, back, fabric, NULL };
	     *each; each++)
		shared_release(*each);
}
END_TEST

SUITE("policy import", a_whole_opensm_site_is_carried_over,
      virtual_ports_are_on_only_where_they_were, nothing_is_dropped_in_silence,
      congestion_control_and_a_static_topology_are_carried_over, the_last_mention_of_a_port_holds,
      the_last_claim_to_index0_holds, a_line_without_its_number_changes_nothing,
      an_ip_group_may_come_before_its_broadcast_group, a_rule_may_list_its_broadcast_group,
      an_export_imports_to_the_same_grants)
