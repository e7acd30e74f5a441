#include "tests/support/sa_rig.h"
#include "tests/support/suite.h"

#define DEFAULT(more) "partitions:\n  default: {full: all" more "}\n"

static const char *problems(struct sa_rig *rig)
{
	sa_rig_wait(rig, SECONDS(1));
	return sa_rig_problems(rig, "ipoib_join_refused");
}

static uint16_t join(struct sa_rig *rig, unsigned host, const char *fields)
{
	return sa_rig_change(rig, host, SET, RIG_BROADCAST, 1, fields)->status;
}

START_TEST(each_cause_is_named_with_its_remedy)
{
	static const struct {
		const char *policy, *fields, *cause, *remedy;
	} cases[] = {
		{ DEFAULT(", ipoib: true, broadcast: {rate: 200G}"), "",
		  "rate is 200 Gb/s, and its link's is 100", "broadcast: {rate}" },
		{ DEFAULT(", ipoib: true, broadcast: {mtu: 4096}"), "",
		  "MTU is 4096, and its link's is 2048", "broadcast: {mtu}" },
		{ DEFAULT(""), "", "no such group", "partition default `ipoib: true`" },
		{ NULL, "mgid=ff12:401b:8010::ffff:ffff", "P_Key 0x8010", "Add it" },
		{ NULL, "qkey=7", "asks for qkey", "down and up" },
		{ NULL, "port_gid=fe80::7", "GUID 0x0000000000000007", "register it" },
		{ "sa: {groups_per_port: 1}", "", "in 1 group", "sa.groups_per_port" },
	};

	for (size_t at = 0; at < G_N_ELEMENTS(cases); at++) {
		struct sa_rig *rig = sa_rig_new("fattree2:4", DIALECT_INFINIBAND, cases[at].policy);

		sa_rig_host(rig, 1)->mtu = 4;
		sa_rig_publish(rig);
		sa_rig_create(rig, 1, "ff12::1");
		ck_assert_uint_ne(join(rig, 1, cases[at].fields), 0);
		ck_assert_contains(problems(rig), "refused to 1 port. node00001");
		ck_assert_contains(problems(rig), cases[at].cause);
		ck_assert_contains(problems(rig), cases[at].remedy);
		sa_rig_free(rig);
	}
}
END_TEST

START_TEST(many_refusals_are_one_problem_for_each_cause)
{
	struct sa_rig *rig = sa_rig_new("fattree2:16", DIALECT_INFINIBAND, DEFAULT(""));

	for (unsigned host = 0; host < 128; host++)
		join(rig, host, "");
	for (unsigned key = 1; key < 200; key++) {
		g_autofree char *mgid =
			g_strdup_printf("mgid=ff12:401b:%x::ffff:ffff", 0x8000 | key);

		join(rig, 5, mgid);
	}
	join(rig, 5, "");
	g_auto(GStrv) lines = g_strsplit(problems(rig), "\n", 0);

	ck_assert_uint_eq(g_strv_length(lines), 3);
	ck_assert_contains(problems(rig), "refused to 128 ports. node00000");
	sa_rig_free(rig);
}
END_TEST

START_TEST(a_refusal_is_forgotten_when_it_no_longer_applies)
{
	enum { JOINED, RELOADED, GONE, SILENT, DEPOSED, WAYS };

	for (unsigned way = 0; way < WAYS; way++) {
		struct sa_rig *rig = sa_rig_new("fattree2:4", DIALECT_INFINIBAND, NULL);

		join(rig, 1, "mtu=4096");
		sa_rig_wait(rig, SECONDS(30));
		ck_assert_str_ne(problems(rig), "");
		if (way == JOINED)
			join(rig, 1, "");
		if (way == RELOADED)
			sa_rig_set_policy(rig, DEFAULT(", ipoib: true, broadcast: {mtu: 4096}"));
		if (way == GONE)
			fabric_remove_node(rig->fabric, 1);
		if (way == SILENT)
			sa_rig_wait(rig, SECONDS(30));
		if (way == DEPOSED)
			subnet_set_role(&rig->subnet, SM_STANDBY);
		sa_rig_publish(rig);
		ck_assert_str_eq(problems(rig), "");
		sa_rig_free(rig);
	}
}
END_TEST

START_TEST(a_sender_to_a_group_that_nobody_joined_is_no_problem)
{
	struct sa_rig *rig = sa_rig_new("fattree2:4", DIALECT_INFINIBAND, NULL);

	ck_assert_uint_ne(join(rig, 1, "mgid=ff12:401b:ffff::16"), 0);
	ck_assert_uint_ne(join(rig, 1, "mgid=ff12:401b:ffff::2 join_state=4"), 0);
	ck_assert_str_eq(problems(rig), "");
	sa_rig_free(rig);
}
END_TEST

SUITE("sa refusals", each_cause_is_named_with_its_remedy,
      many_refusals_are_one_problem_for_each_cause,
      a_refusal_is_forgotten_when_it_no_longer_applies,
      a_sender_to_a_group_that_nobody_joined_is_no_problem)
