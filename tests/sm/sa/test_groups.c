#include "sm/core/ledger.h"
#include "tests/support/sa_rig.h"
#include "tests/support/suite.h"

#define SMALL "fattree2:4"

START_TEST(ipoib_joins_the_broadcast_group)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, NULL);

	ck_assert_uint_eq(sa_rig_members(rig, 0xc000)->count, 0);
	for (unsigned repeat = 0; repeat < 2; repeat++) {
		const struct rig_mad *mad =
			sa_rig_change(rig, 1, SET, RIG_BROADCAST, 1, "pkey=0xffff");

		ck_assert_uint_eq(mad->header.method, UMAD_METHOD_GET_RESP);
		ck_assert_uint_eq(rig_field(mad, 0, "qkey"), 0xb1b);
		ck_assert_mem_eq(mad->table.records + 36,
				 ((uint8_t[]){ 0xc0, 0, 0x84, 0, 0xff, 0xff, 0x83 }), 7);
	}
	ck_assert_uint_eq(sa_rig_members(rig, 0xc000)->count, 1);
	ck_assert_uint_eq(sa_rig_change(rig, 2, SET, RIG_BROADCAST, 1, "qkey=1")->status, 0x200);
	ck_assert_uint_eq(sa_rig_change(rig, 2, SET, RIG_BROADCAST, 1, "mtu=4096")->status, 0x200);
	ck_assert_uint_eq(sa_rig_change(rig, 2, SET, RIG_BROADCAST, 0, "")->status, 0x200);
	ck_assert_uint_eq(sa_rig_change(rig, 2, SET, RIG_BROADCAST, 1, "port_gid=fe80::7")->status,
			  0x200);
	ck_assert_uint_eq(sa_rig_ask(rig, 2, SET, SA_MEMBER, "mgid=" RIG_BROADCAST)->status, 0x600);
	sa_rig_host(rig, 2)->mtu = 3;
	sa_rig_host(rig, 3)->rate = (struct link_rate){ 1, SPEED_SDR };
	sa_rig_publish(rig);
	ck_assert_uint_eq(sa_rig_change(rig, 2, SET, RIG_BROADCAST, 1, "")->status, 0x200);
	ck_assert_uint_eq(sa_rig_change(rig, 3, SET, RIG_BROADCAST, 1, "")->status, 0x200);
	ck_assert_uint_eq(sa_rig_change(rig, 1, DELETE, RIG_BROADCAST, 1, "")->header.method,
			  UMAD_SA_METHOD_DELETE_RESP);
	ck_assert_uint_eq(sa_rig_members(rig, 0xc000)->count, 0);
	sa_rig_free(rig);
}
END_TEST

START_TEST(join_states_add_up_and_only_full_ones_keep_a_group)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, NULL);

	ck_assert_uint_eq(sa_rig_change(rig, 1, SET, "ff12::1", 2, RIG_CREATE)->status, 0x200);
	ck_assert_uint_eq(sa_rig_change(rig, 1, SET, "ff12::1", 1, "")->status, 0x600);
	ck_assert_uint_eq(sa_rig_change(rig, 1, SET, "ff12::1", 8, RIG_CREATE)->status, 0);
	ck_assert(!sa_rig_members(rig, 0xc001)->members[0].receives);
	ck_assert_uint_eq(rig_field(sa_rig_change(rig, 1, SET, "ff12::1", 2, ""), 0, "join_state"),
			  10);
	ck_assert(sa_rig_members(rig, 0xc001)->members[0].receives);
	ck_assert_uint_eq(sa_rig_change(rig, 2, SET, "ff12::1", 4, "")->status, 0);
	ck_assert_uint_eq(sa_rig_change(rig, 1, DELETE, "ff12::1", 3, "")->status, 0x200);
	ck_assert_uint_eq(
		rig_field(sa_rig_change(rig, 1, DELETE, "ff12::1", 8, ""), 0, "join_state"), 2);
	ck_assert_ptr_null(sa_rig_members(rig, 0xc001));
	ck_assert_uint_eq(sa_rig_figure(rig, "members"), 0);
	ck_assert_uint_eq(sa_rig_change(rig, 2, DELETE, "ff12::1", 4, "")->status, 0x200);
	sa_rig_free(rig);
}
END_TEST

START_TEST(a_new_group_is_checked_and_may_be_named_by_the_sa)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, NULL);

	ck_assert(!sa_rig_create(rig, 1, "fe12::1") && !sa_rig_create(rig, 1, "ff22::1") &&
		  !sa_rig_create(rig, 1, "ff12:a01b::1"));
	ck_assert(!sa_rig_create(rig, 1, "ff12:401b:8020::1"));
	ck_assert(sa_rig_create(rig, 1, "ff02::1"));
	ck_assert_uint_eq(sa_rig_change(rig, 1, SET, "ff12::2", 1, RIG_CREATE " rate=200")->status,
			  0x200);
	ck_assert_uint_eq(rig_field(sa_rig_change(rig, 1, SET, "ff12::2", 1,
						  RIG_CREATE " mtu=4096 hop_limit=9"),
				    0, "mtu"),
			  5);
	for (unsigned repeat = 0; repeat < 2; repeat++)
		ck_assert_mem_eq(sa_rig_change(rig, 1, SET, "::", 1, RIG_CREATE)->table.records,
				 "\xff\x12\xa0\x1b\xfe\x80", 6);
	ck_assert_uint_eq(sa_rig_figure(rig, "groups"), 5);
	sa_rig_free(rig);
}
END_TEST

START_TEST(only_a_proxys_join_is_another_ports_to_change)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, NULL);
	g_autofree char *second = g_strdup_printf("port_gid=%s", sa_rig_gid(rig, 2));

	ck_assert_uint_eq(
		rig_field(sa_rig_change(rig, 1, SET, RIG_BROADCAST, 1, second), 0, "proxy"), 1);
	ck_assert_uint_eq(sa_rig_change(rig, 3, DELETE, RIG_BROADCAST, 1, second)->status, 0);
	sa_rig_change(rig, 1, SET, RIG_BROADCAST, 1, second);
	ck_assert_uint_eq(rig_field(sa_rig_change(rig, 2, SET, RIG_BROADCAST, 1, ""), 0, "proxy"),
			  0);
	ck_assert_uint_eq(sa_rig_change(rig, 1, DELETE, RIG_BROADCAST, 1, second)->status, 0x200);
	ck_assert_uint_eq(sa_rig_change(rig, 1, SET, RIG_BROADCAST, 2, second)->status, 0x200);
	sa_rig_free(rig);
}
END_TEST

START_TEST(members_are_named_only_to_the_trusted)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, NULL);

	for (unsigned host = 1; host < 4; host++)
		sa_rig_change(rig, host, SET, RIG_BROADCAST, 1, "");
	const struct rig_mad *mad = sa_rig_ask(rig, 1, GET_TABLE, SA_MEMBER);

	ck_assert_uint_eq(mad->table.count, 1);
	ck_assert_uint_eq(field_get(mad->table.records + MEMBER_PORT_GID, GID_GUID), 0);
	ck_assert_uint_eq(
		sa_rig_ask(rig, 1, GET, SA_MEMBER, "port_gid=%s", sa_rig_gid(rig, 1))->status, 0);
	ck_assert_uint_eq(
		sa_rig_ask(rig, 1, GET, SA_MEMBER, "port_gid=%s", sa_rig_gid(rig, 2))->status,
		0x300);
	rig->key = 1;
	ck_assert_uint_eq(sa_rig_ask(rig, 1, GET_TABLE, SA_MEMBER, "mlid=0xc000")->table.count, 3);
	sa_rig_free(rig);
}
END_TEST

START_TEST(solicited_node_groups_cannot_use_up_the_mlids)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, NULL);

	rig->fabric->nodes[8].mft_cap = 3;
	sa_rig_publish(rig);
	for (unsigned host = 0; host < 8; host++) {
		g_autofree char *mgid = g_strdup_printf("ff12:601b:ffff::1:ff00:%u", host);

		ck_assert_uint_eq(sa_rig_create(rig, host, mgid), 0xc001);
	}
	ck_assert_uint_eq(sa_rig_members(rig, 0xc001)->count, 8);
	ck_assert_uint_eq(sa_rig_create(rig, 1, "ff12::1"), 0xc002);
	ck_assert_uint_eq(sa_rig_change(rig, 1, SET, "ff12::2", 1, RIG_CREATE)->status, 0x100);
	sa_rig_change(rig, 1, DELETE, "ff12::1", 1, "");
	ck_assert_uint_eq(sa_rig_create(rig, 1, "ff12::2"), 0xc002);
	sa_rig_set_policy(rig, "sa: {share_solicited_node_mlids: false}");
	sa_rig_publish(rig);
	ck_assert_uint_eq(sa_rig_create(rig, 1, "ff12:601b:ffff::1:ff00:99"), 0);
	sa_rig_free(rig);
}
END_TEST

START_TEST(a_port_that_goes_leaves_its_groups)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, NULL);

	sa_rig_create(rig, 1, "ff12::1");
	sa_rig_create(rig, 1, "ff12::2");
	sa_rig_create(rig, 2, "ff12::2");
	const struct mlid_members *broadcast = sa_rig_members(rig, 0xc000);

	fabric_remove_node(rig->fabric, 1);
	sa_rig_publish(rig);
	ck_assert_ptr_null(sa_rig_members(rig, 0xc001));
	ck_assert_uint_eq(sa_rig_members(rig, 0xc002)->count, 1);
	ck_assert_ptr_eq(sa_rig_members(rig, 0xc000), broadcast);
	sa_rig_free(rig);
}
END_TEST

START_TEST(many_joins_are_published_together)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, NULL);

	sa_rig_wait(rig, SECONDS(1));
	for (unsigned host = 0; host < 8; host++)
		sa_rig_change(rig, host, SET, RIG_BROADCAST, 1, "");
	const struct membership *first = slot_hold(&rig->subnet.membership);

	ck_assert_uint_eq(first->term, rig->subnet.term);
	ck_assert_uint_eq(first->mlids[0]->count, 1);
	ck_assert_uint_eq(sa_rig_members(rig, 0xc000)->count, 8);
	shared_release(first);
	sa_rig_free(rig);
}
END_TEST

static GBytes *all_members(struct sa_rig *rig)
{
	uint64_t sum[64] = { 0 };

	rig->key = 1;
	const struct rig_mad *mad = sa_rig_ask(rig, 0, GET_TABLE, SA_MEMBER);

	for (unsigned at = 0; at < mad->table.count; at++) {
		g_autoptr(GBytes) record =
			g_bytes_new(sa_table_record(&mad->table, at), MEMBER_SIZE);

		sum[rig_field(mad, at, "mlid") % 64] += g_bytes_hash(record);
	}
	return g_bytes_new(sum, sizeof(sum));
}

START_TEST(a_successor_has_every_member_and_mlid)
{
	uint32_t seed = g_random_int();
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, "sa: {groups_per_port: 6}");

	for (unsigned round = 0; round < 20; round++) {
		for (unsigned step = 0; step < 60; step++) {
			g_autofree char *mgid = g_strdup_printf("ff12:601b:ffff::%d:ff00:%d",
								g_rand_int_range(random, 0, 2),
								g_rand_int_range(random, 0, 6));
			g_autofree char *more =
				g_strdup_printf(RIG_CREATE " port_gid=%s",
						sa_rig_gid(rig, g_rand_int_range(random, 0, 3)));

			sa_rig_change(rig, g_rand_int_range(random, 0, 3),
				      g_rand_boolean(random) ? SET : DELETE, mgid,
				      1U << g_rand_int_range(random, 0, 4), more);
		}
		g_autoptr(GBytes) before = all_members(rig);
		uint64_t members = sa_rig_figure(rig, "members"),
			 mlids = sa_rig_figure(rig, "mlids");

		sa_rig_restart(rig);
		g_autoptr(GBytes) after = all_members(rig);

		ck_assert_msg(g_bytes_equal(before, after) &&
				      members == sa_rig_figure(rig, "members") &&
				      mlids == sa_rig_figure(rig, "mlids"),
			      "seed %u", seed);
	}
	sa_rig_free(rig);
}
END_TEST

static void count_record(void *count, const struct ledger_record *record G_GNUC_UNUSED)
{
	++*(unsigned *)count;
}

START_TEST(damaged_records_in_the_ledger_are_dropped)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, NULL);
	uint8_t bytes[LEDGER_VALUE_MAX];
	unsigned count = 0;

	memset(bytes, 0xff, sizeof(bytes));
	for (enum ledger_kind kind = LEDGER_GROUP; kind <= LEDGER_ALIAS_GUID; kind++)
		for (size_t size = 1; size <= LEDGER_KEY_MAX; size++)
			ledger_put(rig->subnet.ledger, kind, bytes, size, bytes, sizeof(bytes));
	sa_rig_restart(rig);
	for (enum ledger_kind kind = LEDGER_GROUP; kind <= LEDGER_ALIAS_GUID; kind++)
		ledger_each(rig->subnet.ledger, kind, count_record, &count);
	ck_assert_uint_eq(count, 1);
	ck_assert_uint_eq(sa_rig_figure(rig, "groups"), 1);
	sa_rig_free(rig);
}
END_TEST

START_TEST(a_join_waits_for_the_snapshot_in_which_its_port_is_active)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, NULL);

	sa_rig_host(rig, 1)->state = PORT_INIT;
	sa_rig_host(rig, 1)->mtu = 1;
	sa_rig_publish(rig);
	ck_assert_ptr_null(sa_rig_change(rig, 1, SET, RIG_BROADCAST, 1, ""));
	sa_rig_host(rig, 1)->state = PORT_ACTIVE;
	sa_rig_host(rig, 1)->mtu = 5;
	sa_rig_publish(rig);
	ck_assert_uint_eq(sa_rig_take(rig)->status, 0);
	sa_rig_free(rig);
}
END_TEST

START_TEST(rdma_cms_groups_belong_to_the_partition_in_their_name)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, NULL);

	ck_assert_uint_eq(sa_rig_create(rig, 1, "ff12:4001:8010::5"), 0);
	ck_assert_uint_eq(sa_rig_create(rig, 1, "ff12:6001:8010::5"), 0);
	ck_assert_uint_ne(sa_rig_create(rig, 1, "ff12:4001:ffff::5"), 0);
	sa_rig_free(rig);
}
END_TEST

SUITE("sa groups", ipoib_joins_the_broadcast_group,
      join_states_add_up_and_only_full_ones_keep_a_group,
      a_new_group_is_checked_and_may_be_named_by_the_sa,
      only_a_proxys_join_is_another_ports_to_change, members_are_named_only_to_the_trusted,
      solicited_node_groups_cannot_use_up_the_mlids, a_port_that_goes_leaves_its_groups,
      many_joins_are_published_together, a_successor_has_every_member_and_mlid,
      damaged_records_in_the_ledger_are_dropped,
      a_join_waits_for_the_snapshot_in_which_its_port_is_active,
      rdma_cms_groups_belong_to_the_partition_in_their_name)
