#include "sm/sa/mlids.h"
#include "tests/support/sa_rig.h"
#include "tests/support/suite.h"

#define OPEN "partitions:\n  default: {full: all, ipoib: true}\n"
#define TENANT_BROADCAST "ff12:401b:8010::ffff:ffff"

enum { HOSTS = 8, A_SWITCH = 8 };

static void resize(struct sa_rig *rig, unsigned table_size)
{
	rig->fabric->nodes[A_SWITCH].mft_cap = table_size;
	sa_rig_publish(rig);
}

static struct sa_rig *start(unsigned table_size)
{
	struct sa_rig *rig = sa_rig_new("fattree2:4", DIALECT_INFINIBAND, OPEN);

	resize(rig, table_size);
	return rig;
}

static const char *name(unsigned host, unsigned number)
{
	g_autofree char *mgid = g_strdup_printf("ff12::%u:%u", host, number);

	return g_intern_string(mgid);
}

/* Returns how many it got. */
static unsigned take_all(struct sa_rig *rig, unsigned host)
{
	unsigned count = 0;

	while (sa_rig_create(rig, host, name(host, count)))
		count++;
	return count;
}

/* 0 if there is no such group. */
static lid_t mlid_of(struct sa_rig *rig, const char *mgid)
{
	const struct rig_mad *mad = sa_rig_ask(rig, 1, GET, SA_MEMBER, "mgid=%s", mgid);

	return mad->status ? 0 : rig_field(mad, 0, "mlid");
}

START_TEST(one_host_leaves_mlids_for_the_others)
{
	static const unsigned sizes[] = { 3, 17, 1024 }, shares[] = { 1, 12, 767 };

	for (size_t at = 0; at < G_N_ELEMENTS(sizes); at++) {
		struct sa_rig *rig = start(sizes[at]);

		ck_assert_uint_eq(take_all(rig, 1), shares[at]);
		ck_assert_contains(sa_rig_problems(rig, NO_MLIDS), "refused to node00001");
		sa_rig_restart(rig);
		ck_assert(!sa_rig_create(rig, 1, "ff12::1") && sa_rig_create(rig, 2, "ff12::1"));
		ck_assert(sa_rig_create(rig, 1, "ff12::1"));
		resize(rig, 2048);
		ck_assert_str_eq(sa_rig_problems(rig, NO_MLIDS), "");
		sa_rig_free(rig);
	}
}
END_TEST

START_TEST(an_mlid_counts_against_whoever_keeps_it)
{
	struct sa_rig *rig = start(17);

	for (unsigned number = 0, count = take_all(rig, 1); number < count; number++) {
		sa_rig_create(rig, 2, name(1, number));
		sa_rig_change(rig, 1, DELETE, name(1, number), 1, "");
	}
	ck_assert_str_eq(sa_rig_problems(rig, NO_MLIDS), "");
	ck_assert_uint_eq(take_all(rig, 2), 0);
	ck_assert_uint_gt(take_all(rig, 1), 0);
	sa_rig_free(rig);
}
END_TEST

START_TEST(the_policys_groups_wait_and_get_the_next_mlids)
{
	struct sa_rig *rig = start(17);

	for (unsigned host = 1; host < HOSTS; host++)
		take_all(rig, host);
	ck_assert_uint_eq(sa_rig_figure(rig, "mlids"), 17);
	sa_rig_set_policy(rig, OPEN "  s: {pkey: 9, full: all, multicast: [{mgid: 'ff12::9'}]}\n"
				    "  t: {pkey: 0x10, full: all, ipoib: true}\n");
	sa_rig_publish(rig);
	ck_assert_contains(sa_rig_problems(rig, NO_MLIDS), "2 multicast groups of the policy");
	sa_rig_change(rig, 2, SET, TENANT_BROADCAST, 1, "");
	ck_assert_contains(sa_rig_problems(rig, "ipoib_join_refused"), "no MLID");

	/* A host's request that is already waiting does not get in first. */
	struct sa_question leave = sa_rig_question(
		rig, SA_MEMBER, "mgid=%s port_gid=%s join_state=1", name(1, 0), sa_rig_gid(rig, 1));

	sa_rig_send(rig, 1, DELETE, &leave);
	ck_assert(!sa_rig_create(rig, 7, "ff12::7"));
	ck_assert(mlid_of(rig, TENANT_BROADCAST) && !mlid_of(rig, "ff12::9"));
	resize(rig, 1024);
	ck_assert(mlid_of(rig, "ff12::9"));
	ck_assert_str_eq(sa_rig_problems(rig, NO_MLIDS), "");
	sa_rig_free(rig);
}
END_TEST

START_TEST(a_smaller_table_costs_only_the_groups_beyond_it)
{
	struct sa_rig *rig = start(1024);

	for (unsigned number = 0; number < 3; number++)
		sa_rig_create(rig, 1, name(1, number));
	sa_rig_set_policy(rig, OPEN "  t: {pkey: 0x10, full: all, ipoib: true}\n");
	sa_rig_publish(rig);
	sa_rig_change(rig, 1, DELETE, name(1, 0), 1, "");
	resize(rig, 3);
	ck_assert_uint_eq(mlid_of(rig, TENANT_BROADCAST), 0xc001);
	ck_assert_contains(sa_rig_problems(rig, NO_MLIDS), "does not forward 1 that is in use");
	sa_rig_change(rig, 1, DELETE, name(1, 2), 1, "");
	ck_assert_str_eq(sa_rig_problems(rig, NO_MLIDS), "");
	sa_rig_free(rig);
}
END_TEST

SUITE("sa mlids", one_host_leaves_mlids_for_the_others, an_mlid_counts_against_whoever_keeps_it,
      the_policys_groups_wait_and_get_the_next_mlids,
      a_smaller_table_costs_only_the_groups_beyond_it)
