#include <glib/gstdio.h>

#include "ib/base/time.h"
#include "ib/name_map.h"
#include "sm/policy/file/dump.h"
#include "sm/policy/file/load.h"
#include "sm/policy/file/reference.h"
#include "sm/policy/file/values.h"
#include "sm/route/plan.h"
#include "tests/support/policies.h"
#include "tests/support/suite.h"

static const char everything[] =
	"manager: {device: mlx5_1, port: 2, priority: 9, allowed: [0xAB, 0002:c903:0000:00CD]}\n"
	"subnet: {prefix: 'fe80:0:0:1::', lmc: 1, pinned_lids: {0x10: 4}, max_mtu: 2048,\n"
	"  timeout: 250ms, switch_lifetime: never, head_of_queue_lifetime: 8ms}\n"
	"sweep: {interval: 1.5s}\n"
	"routing: {router: up-down, rebalance: no, rebalance_gain: 25%}\n"
	"pm: {history_size: 1G, thresholds: {congestion: 0}}\n"
	"metrics: {listen: '[::1]:9315'}\n"
	"groups: {gpu: {descriptions: 'gpu[1-4]', type: host}}\n"
	"partitions:\n"
	"  default: {limited: all}\n"
	"  a: {pkey: 0x8010, full: &members [gpu, 0x77], ipoib: on, broadcast: {rate: 2.5G},\n"
	"      multicast: [{mgid: 'ff12:401b::1', qkey: 7}]}\n"
	"  b: {pkey: 17, limited: *members}\n"
	"qos:\n"
	"  classes: {fast: {sl: 3, max_rate: 100G}}\n"
	"  rules: [{class: fast, partitions: a, service_ids: [1-5, 0x10], from: hosts}]\n"
	"  tables: {hosts: {low: ['0:64', '1:32'], high_limit: 4}}\n";

START_TEST(defaults_are_ready_to_use)
{
	struct policy *policy = policy_default();

	ck_assert(!policy->from_file);
	ck_assert_uint_eq(policy->subnet.prefix, 0xfe80000000000000);
	ck_assert_uint_eq(policy->subnet.timeout, 18);
	ck_assert_uint_eq(policy->sweep.interval, SECONDS(10));
	ck_assert_uint_eq(policy->routing.lanes, 2);
	ck_assert_uint_eq(policy_sm_key(policy, DIALECT_INFINIBAND), 1);
	ck_assert_uint_eq(policy_sm_key(policy, DIALECT_OMNIPATH), 0);
	ck_assert_uint_eq(policy->secrets.sa_key, 1);
	ck_assert_ptr_null(policy->metrics.listen);
	ck_assert(policy_allows_manager(policy, 5));
	shared_release(policy);
}
END_TEST

static void check_section(const struct section *section)
{
	uint64_t value[2];

	for (const struct setting *setting = section->settings; setting->key; setting++) {
		if (setting->section)
			check_section(setting->section);
		ck_assert_msg(!setting->fallback || value_read(setting, setting->fallback,
							       (struct place){ 0 }, NULL, value),
			      "the default of %s is not valid", setting->key);
	}
}

START_TEST(the_table_is_sound)
{
	check_section(&policy_section);
	check_section(&secrets_section);
	for (enum router router = 0; router < ROUTER_ADOPTED; router++)
		ck_assert_str_eq(type_router.words[router], router_name(router));
	ck_assert_ptr_null(type_router.words[ROUTER_ADOPTED]);
}
END_TEST

START_TEST(human_units_become_plain_ones)
{
	struct policy *policy = policy_from(everything);

	ck_assert(policy->from_file && !policy->routing.rebalance);
	ck_assert_uint_eq(policy->subnet.prefix, 0xfe80000000000001);
	ck_assert_uint_eq(policy->subnet.mtu_cap, 4);
	ck_assert_uint_eq(policy->subnet.timeout, 16);
	ck_assert_uint_eq(policy->subnet.switch_lifetime, LIFETIME_NEVER);
	ck_assert_uint_eq(policy->subnet.hoq_lifetime, 11);
	ck_assert_uint_eq(policy->subnet.pinned_lids.at[0].lid, 4);
	ck_assert_uint_eq(policy->sweep.interval, MILLISECONDS(1500));
	ck_assert_uint_eq(policy->routing.router, ROUTER_UP_DOWN);
	ck_assert_uint_eq(policy->pm.history_size, 1 << 30);
	ck_assert_uint_eq(policy->partitions.at[1].pkey, 0x10);
	ck_assert_uint_eq(policy->partitions.at[1].broadcast.rate_mbps, 2500);
	ck_assert_uint_eq(policy->partitions.at[2].limited.at[1].port_guid, 0x77);
	ck_assert(policy_allows_manager(policy, 0x0002c903000000cd) &&
		  !policy_allows_manager(policy, 5));
	shared_release(policy);
}
END_TEST

START_TEST(a_printed_policy_reads_back_the_same)
{
	struct policy *policy = policy_from(everything);
	json_auto_t *json = policy_to_json(policy);
	g_autofree char *yaml = yaml_from_json(json);
	struct policy *again = policy_from(yaml);
	json_auto_t *json_again = policy_to_json(again);

	ck_assert(json_equal(json, json_again));
	shared_release(policy);
	shared_release(again);
}
END_TEST

START_TEST(a_stated_default_is_told_from_none)
{
	g_autofree char *shipped = reference_default_policy();
	const char *texts[] = { shipped, "subnet: {prefix: 0xfe80000000000000}",
				"subnet: {lmc: 0}" };

	for (unsigned i = 0; i < G_N_ELEMENTS(texts); i++) {
		struct policy *policy = policy_from(texts[i]);
		json_auto_t *json = policy_to_json(policy);
		g_autofree char *yaml = yaml_from_json(json);
		struct policy *again = policy_from(yaml);

		ck_assert_int_eq(again->subnet.prefix_given, i == 1);
		ck_assert_int_eq(again->subnet.lmc_given, i == 2);
		shared_release(policy);
		shared_release(again);
	}
}
END_TEST

START_TEST(the_digest_is_of_what_the_fabric_gets)
{
	g_autofree char *shipped = reference_default_policy();
	struct policy *policies[] = {
		policy_default(),
		policy_from(shipped),
		policy_with_keys("manager: {priority: 3, device: x}\nsweep: {interval: 10000ms}",
				 "m_key: 5"),
		policy_from("subnet: {lmc: 1}"),
	};

	for (unsigned i = 1; i < 4; i++)
		ck_assert_int_eq(policy_digest(policies[0]) == policy_digest(policies[i]), i < 3);
	for (unsigned i = 0; i < 4; i++)
		shared_release(policies[i]);
}
END_TEST

#define PART "partitions: {a: {pkey: 2, "
#define CLASSES "qos: {classes: {"

static const char *const refusals[][2] = {
	{ "", "p:1:1: the file is empty" },
	{ "# nothing\n---\n", "the file is empty" },
	{ "guid 0x1\nlmc 0\n", "`maism import`" },
	{ "partitons: {}", "p:1:1: unknown key \"partitons\"; did you mean \"partitions\"?" },
	{ "sweep:\n  intreval: 1s", "p:2:3: unknown key \"intreval\"; did you mean \"interval\"?" },
	{ "Sweep: {}", "did you mean \"sweep\"?" },
	{ "sweep:\nlmc: 1", "did you mean \"subnet.lmc\"? Check the indentation" },
	{ "sweep: {zzz: 1}", "the keys here are interval, window" },
	{ "keys: {m_key: 5}", "belongs in the file that \"keys.file\" names" },
	{ "sweep.interval: 1s", "unknown key" },
	{ "sweep: {}\nsweep: {}", "p:2:1: duplicate key: it is on line 1" },
	{ "[1]: 2", "a key must be a word" },
	{ "version: 1\n---\nversion: 1", "a second document" },
	{ "version: 2", "from 1 to 1" },
	{ "partitions: [\n", "not valid YAML" },
	{ "sweep:\n\tinterval: 1s", "indent with spaces" },
	{ "groups: {g: {descriptions: [gpu[1-2]]}}", "a pattern needs quotes" },
	{ "groups: {g: {descriptions: *gpu}}", "needs quotes" },
	{ "version: 1\n# \x01", "p:2:3: this is not valid YAML" },
	{ "manager: {device: \"a\\0b\"}", "control character" },
	{ PART "full: [! hosts]}}", "YAML tag" },
	{ "sweep:\n  interval:1s", "a space must follow the colon" },
	{ "sweep: {interval: 10}", "p:1:19: \"interval\" must be a duration with its unit" },
	{ "sweep: {interval: 1ms}", "from 100ms to 1d" },
	{ "sweep: {interval: }", "has no value" },
	{ "sweep: {window: -1}", "whole number" },
	{ "sweep: {window: [1]}", "takes a single value, not a list" },
	{ "keys: {m_key_lease: 1.5s}", "whole seconds" },
	{ "routing: {router: fattree}", "did you mean \"fat-tree\"?" },
	{ "metrics: {listen: 'localhost:80'}", "numeric address" },
	{ "subnet: {prefix: 'ff12::'}", "unicast GID" },
	{ "subnet: {max_mtu: 1500}", "256, 512" },
	{ "subnet: {switch_lifetime: 1m}", "auto, never" },
	{ "subnet: {pinned_lids: {0xa: 1, 0x0A: 2}}", "duplicate GUID" },
	{ "subnet: {pinned_lids: {0xa: 1, 0xb: 1}}", "p:1:37: LID 1 is pinned" },
	{ "subnet: {pinned_lids: {node1: 1}}", "must be a GUID" },
	{ "manager: {allowed: []}", "would lift every restriction" },
	{ "manager: {port_guid: 0x1, port: 1}", "in place of device and port" },
	{ "damping: {hold: 2h}", "max_hold" },
	{ "partitions:", "has no value" },
	{ "partitions: {}", "would lift every restriction" },
	{ "partitions: {a: {full: all}}", "needs a pkey" },
	{ "partitions: {7up: {pkey: 1}}", "cannot be a name" },
	{ "partitions: {a: {pkey: 0x8000}}", "P_Key from 0x0001" },
	{ PART "}, b: {pkey: 0x8002}}", "has the P_Key 0x0002 already" },
	{ "partitions: {default: {}, b: {pkey: 1}}", "give \"default\" its pkey" },
	{ PART "full: [host]}}", "no group is named \"host\"; did you mean \"hosts\"?" },
	{ PART "full: [0x12g]}}", "must be a port GUID" },
	{ PART "full: 0xa, limited: 0x0a}}", "both a full and a limited" },
	{ PART "broadcast: {mtu: 4096}}}", "add \"ipoib: true\"" },
	{ PART "ipoib: true, broadcast: {rate: 7G}}}", "a link rate" },
	{ PART "multicast: [{sl: 1}]}}", "needs the key \"mgid\"" },
	{ PART "multicast: [{mgid: 'fe80::1'}]}}", "multicast GID" },
	{ PART "multicast: [{mgid: 'ff12:401b:8003::1'}]}}", "holds the P_Key 0x0003" },
	{ PART "ipoib: true, multicast: [{mgid: 'ff12:401b::ffff:ffff'}]}}",
	  "another group already" },
	{ "groups: {g: {}}", "needs port_guids" },
	{ "groups: {all: {type: host}}", "is built in" },
	{ "groups: {g: {descriptions: 'a[5-1]'}}", "rising ranges" },
	{ CLASSES "a: {share: 60%}, default: {share: 50%}}}", "add up to 110%" },
	{ CLASSES "a: {share: 100%}}}", "lower them to 99%" },
	{ CLASSES "a: {share: 5%, priority: true}}}", "cannot have priority" },
	{ CLASSES "a: {sl: 1}, b: {sl: 1}}}", "class \"b\" finds no free SL" },
	{ CLASSES "a: {share: 5%}}, tables: {all: {high_limit: 1}}}",
	  "neither share nor priority" },
	{ "qos: {tables: {all: {sl_to_vl: [0, 1]}}}", "and has 2" },
	{ "qos: {tables: {all: {low: ['15:1']}}}", "a VL from 0 to 14" },
	{ "qos: {rules: [{class: defualt}]}", "did you mean \"default\"?" },
	{ "qos: {rules: [{class: default, partitions: x}]}", "no partition is named" },
	{ "qos: {rules: [{class: default, pkeys: 0x8001}]}", "top bit" },
	{ "a: 1\nb: 2\nc: 3", "(and 2 more, which `maism check` lists)" },
};

static void assert_refused(const char *text, const char *reason)
{
	struct error err;

	ck_assert_msg(!policy_parse(text, "p", &err), "accepted: %.200s", text);
	ck_assert_contains(err.text, reason);
}

START_TEST(each_fault_is_named)
{
	for (size_t i = 0; i < G_N_ELEMENTS(refusals); i++)
		assert_refused(refusals[i][0], refusals[i][1]);
}
END_TEST

START_TEST(costly_documents_are_refused)
{
	g_autoptr(GString) bomb = g_string_new("a0: &a0 [x, x]\n");
	g_autofree char *deep = g_strnfill(100000, '['), *wide = g_strnfill(2000, 'x');

	for (int i = 1; i < 40; i++)
		g_string_append_printf(bomb, "a%d: &a%d [*a%d, *a%d]\n", i, i, i - 1, i - 1);
	assert_refused(bomb->str, "counting each alias as a copy");
	assert_refused("a: &a [*a]", "no anchor");
	assert_refused(deep, "nested more than 16");
	assert_refused(wide, "longer than 1024");
}
END_TEST

static void put(const char *folder, const char *name, const char *text, int mode)
{
	g_autofree char *path = g_build_filename(folder, name, NULL);

	if (!text)
		ck_assert_int_eq(g_remove(path), 0);
	else
		ck_assert(g_file_set_contents(path, text, -1, NULL) && g_chmod(path, mode) == 0);
}

START_TEST(files_beside_the_policy_are_read_with_it)
{
	g_autofree char *folder = g_dir_make_tmp(NULL, NULL);
	g_autofree char *path = g_build_filename(folder, "p", NULL);
	struct error err;

	ck_assert(!policy_load(path, &err));
	put(folder, "p", "\xef\xbb\xbfkeys:\r\n  file: k\r\nmanager: {node_name_map: n}\r\n", 0644);
	ck_assert(!policy_load(path, &err));
	ck_assert_contains(err.text, "/k: cannot read it");
	put(folder, "n", "0x5 \"five\"\n", 0644);
	put(folder, "k", "m_key: 0x1234", 0644);
	ck_assert(!policy_load(path, &err));
	ck_assert_contains(err.text, "open to every user");
	put(folder, "k", "m_key: 0x1234", 0640);

	struct policy *policy = policy_load(path, &err), *copy = policy_copy(policy);

	shared_release(policy);
	ck_assert_uint_eq(copy->secrets.m_key, 0x1234);
	ck_assert_str_eq(name_map_find(copy->names, 5), "five");
	shared_release(copy);
	for (const char *name = "p\0k\0n\0"; *name; name += 2)
		put(folder, name, NULL, 0);
	g_rmdir(folder);
}
END_TEST

START_TEST(no_message_quotes_a_key)
{
	static const char *const files[] = {
		"m_key: 0xc0ffeeg",
		"m_key:0xc0ffee",
		"0xc0ffee: 1",
		"{m_key:0xc0ffee}",
		"replication_secret: c0ffee",
		"port_m_keys: {c0ffee: 1}",
		"previous_m_keys: [c0ffee]",
		"m_key: *c0ffee",
		"c0ffee: 1\nc0ffee: 2",
	};

	for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
		FAULTS(faults);

		ck_assert(!policy_read_text("version: 1", "p", files[i], &faults));
		for (unsigned j = 0; j < faults_listed(&faults); j++)
			ck_assert_ptr_null(strstr(faults_at(&faults, j)->text, "c0ffee"));
	}
}
END_TEST

static void assert_guesses(const struct policy *policy, uint64_t guid, const char *digits)
{
	unsigned attempt = 0;

	for (uint64_t key; policy_m_key_guess(policy, guid, attempt, &key); attempt++)
		ck_assert_int_eq('0' + (int)key, digits[attempt]);
	ck_assert_uint_eq(attempt, strlen(digits));
}

START_TEST(every_key_that_a_port_may_hold_is_tried_once)
{
	struct policy *common = policy_with_keys(
		"version: 1",
		"m_key: 1\nprevious_m_keys: [2, 1, 3]\nport_m_keys: {0xb: 4, 0xa: 3}");
	struct policy *own =
		policy_with_keys("version: 1", "port_m_keys: {0xb: 4, 0xa: 3}\nsm_key: 1");

	ck_assert_uint_eq(policy_sm_key(own, DIALECT_OMNIPATH), 1);
	assert_guesses(common, 0xb, "1423");
	assert_guesses(common, 0xc, "123");
	assert_guesses(common, 0, "1234");
	assert_guesses(own, 0xa, "3");
	ck_assert_uint_eq(policy_m_key(common, 0xa), 1);
	ck_assert_uint_eq(policy_m_key(own, 0xb), 4);
	ck_assert_uint_eq(policy_m_key(own, 0xc), 0);
	shared_release(common);
	shared_release(own);
}
END_TEST

SUITE("policy load", defaults_are_ready_to_use, the_table_is_sound, human_units_become_plain_ones,
      a_printed_policy_reads_back_the_same, a_stated_default_is_told_from_none,
      the_digest_is_of_what_the_fabric_gets, each_fault_is_named, costly_documents_are_refused,
      files_beside_the_policy_are_read_with_it, no_message_quotes_a_key,
      every_key_that_a_port_may_hold_is_tried_once)
