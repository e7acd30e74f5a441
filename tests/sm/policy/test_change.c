#include "sm/policy/change.h"
#include "sm/policy/review.h"
#include "tests/support/policies.h"
#include "tests/support/suite.h"

static char *compared(struct policy *running, struct policy *next)
{
	struct fabric *fabric = generated_fabric("fattree2:4", DIALECT_INFINIBAND);
	json_auto_t *report = policy_compare(running, next, fabric, generated_host(fabric, 0));

	shared_release(fabric);
	shared_release(running);
	shared_release(next);
	return policy_comparison_text(report);
}

START_TEST(settings_say_what_they_need)
{
	g_autofree char *same =
		compared(policy_default(), policy_from("sweep: {interval: 10000ms}"));
	g_autofree char *text =
		compared(policy_with_keys("qos: {classes: {a: {}, b: {}}}", "m_key: 0xc0ffee"),
			 policy_with_keys("manager: {device: mlx5_1}\nsubnet: {max_mtu: 2048}\n"
					  "sweep: {interval: 1m}\nqos: {classes: {b: {}, a: {}}}",
					  "m_key: 0xdecaf"));

	ck_assert_str_eq(same, "Nothing changes.\n");
	ck_assert_str_eq(text,
			 "manager.device: not set -> mlx5_1 (needs a restart)\n"
			 "subnet.max_mtu: 10240 -> 2048 (a link that is up needs a bounce)\n"
			 "sweep.interval: 10s -> 1m\n"
			 "qos.classes: [\"default\", \"a\", \"b\"] -> [\"default\", \"b\", \"a\"]\n"
			 "keys.file.m_key: changed\n");
}
END_TEST

START_TEST(losers_are_named)
{
	g_autofree char *text = compared(
		policy_from("partitions: {a: {pkey: 2, full: [0x2c90300000081, 0x2c90300000091]}, "
			    "old: {pkey: 3, limited: all}}"),
		policy_from("partitions: {a: {pkey: 2, limited: 0x2c90300000091, full: "
			    "0x2c903000000a1, "
			    "index0: true}}"));

	ck_assert_contains(text, "partitions.old: removed\n");
	ck_assert_contains(text, "partition a (0x0002):\n"
				 "  1 port loses it: node00001 mlx5_0[1]\n"
				 "  1 port goes from full to limited: node00002 mlx5_0[1]\n"
				 "  1 port joins: node00003 mlx5_0[1]\n");
	ck_assert_contains(
		text, "14 ports lose it: leaf[0-3], spine[0-1], node[00000-00007] mlx5_0[1]\n");
	ck_assert_contains(text, "index 0:\n  2 ports keep their present key");
}
END_TEST

START_TEST(a_successor_keeps_what_needs_a_restart)
{
	struct policy *running = policy_from("manager: {device: mlx5_0}\nsubnet: {lmc: 1}");
	struct policy *next = policy_from("manager: {device: other, priority: 4}");

	ck_assert_int_eq(policy_succeed(next, running, NULL, NO_PORT, NULL), 0);
	shared_release(running);
	ck_assert_str_eq(next->manager.device, "mlx5_0");
	ck_assert(next->subnet.lmc == 1 && next->manager.priority == 4);
	shared_release(next);
}
END_TEST

START_TEST(a_successor_that_cannot_work_is_refused)
{
	static const char *const cases[][2] = {
		{ "partitions: {default: {ipoib: true, broadcast: {mtu: 8192}}}", "at most 4096" },
		{ "manager: {allowed: 0x5}", "add 0x0002c90300000071" },
		{ "partitions: {a: {pkey: 1, full: all}, b: {pkey: 2, full: all}}",
		  "node00003 mlx5_0[1] would need 3 P_Keys and holds 2" },
	};
	struct fabric *fabric = generated_fabric("fattree2:4", DIALECT_INFINIBAND);
	struct policy *running = policy_from("routing: {lanes: 8}");
	struct error err;

	fabric->nodes[3].partition_cap = 2;
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct policy *next = policy_from(cases[i][0]);

		ck_assert_int_lt(
			policy_succeed(next, running, fabric, generated_host(fabric, 0), &err), 0);
		ck_assert_contains(err.text, cases[i][1]);
		shared_release(next);
	}
	shared_release(running);
	shared_release(fabric);
}
END_TEST

START_TEST(a_review_finds_what_matches_nothing)
{
	static const char *const expected[] = {
		"0x0002c90300000080 matches no port; it is a node's GUID",
		"0x0000000000000007 in group \"g\" matches no port",
		"0x0000000000000008 in group \"g\" matches no node",
		"\"gpu*\" in group \"g\" matches no node",
		"nothing uses the group \"idle\"",
		"root on a new host chooses its first description",
		"without an m_key",
		"must be a multiple of 2",
		"an earlier partition claims index 0 too, and gets it, on node00002",
		"\"b\" has no full member",
		"too slow to join the IPoIB group of \"a\"",
		"reach the SA and nothing else: node00000",
		"reach the SA and nothing else: leaf[0-3], spine[0-1], node[00001,",
	};
	struct fabric *fabric = generated_fabric("fattree2:4", DIALECT_INFINIBAND);
	struct policy *policy = policy_from("manager: {allowed: 0x2c90300000071}\n"
					    "subnet: {lmc: 1, pinned_lids: {0x2c90300000071: 3}}\n"
					    "groups: {g: {port_guids: 0x7, node_guids: 0x8, "
					    "descriptions: ['gpu*', node00002]},\n"
					    "  idle: {type: router}}\n"
					    "partitions:\n"
					    "  a: {pkey: 2, full: [g, 0x2c90300000080], index0: "
					    "on, ipoib: on, broadcast: {rate: 800G}}\n"
					    "  b: {pkey: 3, limited: g, index0: on}\n");
	g_autoptr(GString) text = g_string_new(NULL);
	FAULTS(faults);
	json_auto_t *report = review_fabric(policy, fabric, &faults);
	g_autofree char *totals =
		json_dumps(json_array_get(json_object_get(report, "partitions"), 0), 0);

	review_policy(policy, &faults);
	for (unsigned i = 0; i < faults_listed(&faults); i++)
		g_string_append(text, faults_at(&faults, i)->text);
	for (size_t i = 0; i < G_N_ELEMENTS(expected); i++)
		ck_assert_contains(text->str, expected[i]);
	ck_assert_uint_eq(faults_listed(&faults), G_N_ELEMENTS(expected));
	ck_assert_str_eq(totals,
			 "{\"name\": \"a\", \"pkey\": \"0x0002\", \"full\": 1, \"limited\": 0}");
	shared_release(policy);
	shared_release(fabric);
}
END_TEST

SUITE("policy change", settings_say_what_they_need, losers_are_named,
      a_successor_keeps_what_needs_a_restart, a_successor_that_cannot_work_is_refused,
      a_review_finds_what_matches_nothing)
