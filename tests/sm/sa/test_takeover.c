/* The test plays the master that the SA takes the fabric from. */
#include "sm/core/ledger.h"
#include "sm/core/peers.h"
#include "sm/sa/sa.h"
#include "tests/support/sa_rig.h"
#include "tests/support/suite.h"

#define DEFAULT(more) "partitions:\n  default: {full: all, ipoib: true" more "}\n"
#define PARAMETERS                                                                                 \
	"pkey=0xffff qkey=0x77 mtu=4096 rate=40 sl=2 traffic_class=8 flow_label=5 hop_limit=1"
#define DEFAULTS                                                                                   \
	"pkey=0xffff qkey=0xb1b mtu=2048 rate=10 sl=0 traffic_class=0 flow_label=0 hop_limit=0"
#define FOUND "mgid=" RIG_BROADCAST " mlid=0xc005 " PARAMETERS
#define ALL_HOSTS "ff12:401b:ffff::1"
#define TENANT_BROADCAST "ff12:401b:8010::ffff:ffff"

enum { MASTER = 7, OUR_KEY = 1 };

static void show_peers(struct sa_rig *rig, enum sm_state ours, enum sm_state theirs, uint64_t key)
{
	struct peers *peers = g_malloc0(sizeof(*peers) + 2 * sizeof(struct sm_info));

	shared_init(peers, g_free);
	peers->managers[peers->count++] =
		(struct sm_info){ rig->subnet.port_guid, OUR_KEY, 0, 9, ours };
	peers->managers[peers->count++] =
		(struct sm_info){ sa_rig_host(rig, MASTER)->guid, key, 0, 0, theirs };
	subnet_set_role(&rig->subnet, ours);
	subnet_publish(&rig->subnet, &rig->subnet.peers, peers);
	sa_rig_run(rig);
}

/* A daemon that has only just started, with an empty ledger. */
static struct sa_rig *start(const char *policy)
{
	struct sa_rig *rig = sa_rig_new("fattree2:4", DIALECT_INFINIBAND, policy);
	struct error err;

	show_peers(rig, SM_DISCOVERING, SM_DISCOVERING, OUR_KEY);
	task_free(rig->task);
	ledger_free(rig->subnet.ledger);
	rig->subnet.ledger = ledger_new();
	rig->task = task_new(&sa_task, &rig->subnet, &err);
	sa_rig_run(rig);
	ck_assert(rig->subnet.reading_groups);
	return rig;
}

/* Answers the SA's question with `records`, which end with NULL. */
static void answer(struct sa_rig *rig, enum sa_record type, const char *const *records)
{
	const struct sa_layout *layout = sa_layout(DIALECT_INFINIBAND, type);
	const struct rig_mad *question = sa_rig_take(rig);
	g_autoptr(GByteArray) packet = g_byte_array_new();

	ck_assert(question && question->table.layout == layout);
	ck_assert_uint_eq(question->to.lid, sa_rig_host(rig, MASTER)->lid);
	g_byte_array_append(packet, question->bytes, MAD_BASEHDR_SIZE + SA_HEADER_SIZE);
	((struct umad_hdr *)packet->data)->method |= UMAD_METHOD_RESP_MASK;
	for (; *records; records++)
		g_byte_array_append(packet, sa_rig_question(rig, type, "%s", *records).record,
				    sa_stride(layout));
	sa_rig_deliver(rig, question->to.lid, packet->data, packet->len);
	sa_rig_run(rig);
}

#define ANSWER(rig, type, ...) answer(rig, type, (const char *[]){ __VA_ARGS__, NULL })

static struct sa_rig *stand_by(const char *policy)
{
	struct sa_rig *rig = start(policy);

	show_peers(rig, SM_STANDBY, SM_MASTER, OUR_KEY);
	return rig;
}

static void take_over(struct sa_rig *rig)
{
	show_peers(rig, SM_MASTER, SM_STANDBY, OUR_KEY);
	sa_rig_publish(rig);
}

static bool has_group(struct sa_rig *rig, const char *fields)
{
	return !sa_rig_ask(rig, 1, GET, SA_MEMBER, "%s", fields)->status;
}

static void reload(struct sa_rig *rig, const char *policy)
{
	sa_rig_set_policy(rig, policy);
	sa_rig_publish(rig);
}

START_TEST(what_is_found_stays_until_the_policy_states_otherwise)
{
	struct sa_rig *rig = stand_by(NULL);

	ck_assert(rig->subnet.reading_groups);
	ANSWER(rig, SA_MEMBER, FOUND);
	ck_assert(!rig->subnet.reading_groups);
	take_over(rig);
	ck_assert(has_group(rig, FOUND));
	sa_rig_wait(rig, SECONDS(100));
	sa_rig_restart(rig);
	ck_assert(has_group(rig, FOUND));
	reload(rig, DEFAULT(", broadcast: {rate: 100G}, multicast: [{mgid: 'ff12:401b::1'}]"));
	ck_assert(has_group(rig, FOUND " rate=100"));
	ck_assert(has_group(rig, "mgid=" ALL_HOSTS " " PARAMETERS " rate=100"));
	reload(rig, "subnet: {max_mtu: 2048}");
	ck_assert(has_group(rig, FOUND " rate=10 mtu=2048"));
	sa_rig_free(rig);
}
END_TEST

START_TEST(a_group_that_the_master_does_not_list_is_read_as_a_path)
{
	struct sa_rig *rig = stand_by(DEFAULT("") "  t: {pkey: 0x10, full: all, ipoib: true}\n");

	ANSWER(rig, SA_MEMBER, FOUND);
	ck_assert(rig->subnet.reading_groups);
	ANSWER(rig, SA_PATH,
	       "to_gid=" TENANT_BROADCAST " to_lid=0xc009 pkey=0x8010 mtu=4096 rate=40");
	ck_assert(!rig->subnet.reading_groups);
	take_over(rig);
	ck_assert(has_group(rig,
			    "mgid=" TENANT_BROADCAST " mlid=0xc009 mtu=4096 rate=40 qkey=0xb1b"));
	sa_rig_free(rig);
}
END_TEST

START_TEST(a_broadcast_group_of_another_scope_stays)
{
	struct sa_rig *rig = stand_by(NULL);

	ANSWER(rig, SA_MEMBER, FOUND " mgid=ff15:401b:ffff::ffff:ffff");
	ANSWER(rig, SA_PATH, NULL);
	take_over(rig);
	sa_rig_wait(rig, SECONDS(100));
	ck_assert(has_group(rig, "mgid=ff15:401b:ffff::ffff:ffff scope=5 mtu=4096"));
	ck_assert_uint_eq(sa_rig_figure(rig, "groups"), 1);
	sa_rig_free(rig);
}
END_TEST

START_TEST(other_groups_wait_a_minute_for_their_members)
{
	struct sa_rig *rig = stand_by(DEFAULT(", broadcast: {mtu: 2048}"));

	ANSWER(rig, SA_MEMBER, FOUND, FOUND " mgid=" ALL_HOSTS " mlid=0xc006",
	       FOUND " mgid=ff12::7 mlid=0xc007");
	take_over(rig);
	/* The host has the broadcast group's new MTU, and the group that it joins follows. */
	ck_assert_uint_eq(
		rig_field(sa_rig_change(rig, 1, SET, ALL_HOSTS, 1, PARAMETERS " mtu=2048"), 0,
			  "mlid"),
		0xc006);
	ck_assert_uint_ne(sa_rig_change(rig, 2, SET, ALL_HOSTS, 1, PARAMETERS " mtu=1024")->status,
			  0);
	ck_assert(has_group(rig, "mgid=ff12::7"));
	sa_rig_wait(rig, SECONDS(60));
	ck_assert(!has_group(rig, "mgid=ff12::7") && has_group(rig, "mgid=" ALL_HOSTS));
	sa_rig_free(rig);
}
END_TEST

START_TEST(nonsense_from_the_master_costs_no_broadcast_group)
{
	struct sa_rig *rig = stand_by(DEFAULT("") "  t: {pkey: 0x10, full: all, ipoib: true}\n");

	rig->fabric->nodes[8].mft_cap = 3;
	ANSWER(rig, SA_MEMBER, FOUND " mgid=fe80::1", FOUND " mgid=ff12::1 pkey=0",
	       "mgid=ff12::2 mlid=0xc001 pkey=0xffff", FOUND " mgid=" TENANT_BROADCAST,
	       FOUND " mgid=ff12::3 mlid=7", FOUND " mgid=ff12::4 mlid=0xc000",
	       FOUND " mgid=ff12::5 mlid=0xc001", FOUND " mgid=ff12::6 mlid=0xc002", FOUND,
	       FOUND " qkey=1");
	ANSWER(rig, SA_PATH, "to_gid=ff12::8 to_lid=0xc001 pkey=0xffff mtu=4096 rate=40");
	take_over(rig);
	ck_assert(has_group(rig, FOUND " mlid=0xc000"));
	ck_assert(has_group(rig, "mgid=" TENANT_BROADCAST " mtu=2048"));
	ck_assert_uint_eq(sa_rig_figure(rig, "groups"), 2);
	sa_rig_free(rig);
}
END_TEST

START_TEST(the_ledger_follows_the_master_within_bounds)
{
	struct sa_rig *rig = stand_by(NULL);
	g_autoptr(GPtrArray) many = g_ptr_array_new_null_terminated(0, g_free, true);

	for (unsigned at = 0; at < MLID_COUNT + 10; at++)
		g_ptr_array_add(many, g_strdup_printf("mgid=ff12::%x pkey=1 mtu=2048 rate=10", at));
	g_ptr_array_add(many, g_strdup(FOUND));
	answer(rig, SA_MEMBER, (const char *const *)many->pdata);
	ck_assert_uint_eq(ledger_count(rig->subnet.ledger), MLID_COUNT);
	sa_rig_wait(rig, SECONDS(30));
	ANSWER(rig, SA_MEMBER, FOUND " rate=100");
	ck_assert_uint_eq(ledger_count(rig->subnet.ledger), 1);
	take_over(rig);
	ck_assert(has_group(rig, FOUND " rate=100"));
	sa_rig_free(rig);
}
END_TEST

START_TEST(a_stranger_or_an_equal_copy_changes_nothing)
{
	struct sa_rig *rig = sa_rig_new("fattree2:4", DIALECT_INFINIBAND, NULL);
	uint64_t sequence = ledger_sequence(rig->subnet.ledger);

	show_peers(rig, SM_NOT_ACTIVE, SM_MASTER, OUR_KEY + 1);
	ANSWER(rig, SA_MEMBER, FOUND);
	show_peers(rig, SM_STANDBY, SM_MASTER, OUR_KEY);
	sa_rig_wait(rig, SECONDS(30));
	ANSWER(rig, SA_MEMBER, "mgid=" RIG_BROADCAST " mlid=0xc000 " DEFAULTS);
	ck_assert_uint_eq(ledger_sequence(rig->subnet.ledger), sequence);
	sa_rig_free(rig);
}
END_TEST

START_TEST(a_silent_or_missing_master_holds_up_no_takeover)
{
	struct sa_rig *rig = stand_by(NULL);

	sa_rig_wait(rig, SECONDS(4));
	ck_assert(rig->subnet.reading_groups);
	sa_rig_wait(rig, SECONDS(1));
	ck_assert(!rig->subnet.reading_groups);
	sa_rig_free(rig);
	rig = start(NULL);
	show_peers(rig, SM_STANDBY, SM_DISCOVERING, OUR_KEY);
	ck_assert(!rig->subnet.reading_groups);
	sa_rig_free(rig);
}
END_TEST

START_TEST(a_first_join_tells_what_a_stopped_master_had)
{
	static const struct {
		const char *fields;
		bool after_another, is_believed;
	} cases[] = {
		{ PARAMETERS, false, true },
		{ PARAMETERS, true, false },
		{ PARAMETERS " rate=100", false, false },
		{ PARAMETERS " mtu=256", false, false },
		{ PARAMETERS " qkey=0x80010000", false, false },
	};

	for (size_t at = 0; at < G_N_ELEMENTS(cases); at++) {
		struct sa_rig *rig = start(NULL);

		sa_rig_host(rig, 3)->rate = (struct link_rate){ 4, SPEED_QDR };
		take_over(rig);
		if (cases[at].after_another)
			sa_rig_change(rig, 2, SET, RIG_BROADCAST, 1, "");
		sa_rig_change(rig, 1, SET, ALL_HOSTS, 1, cases[at].fields);
		sa_rig_restart(rig);
		ck_assert(has_group(rig, cases[at].is_believed ?
						 "mgid=" RIG_BROADCAST " " PARAMETERS :
						 "mgid=" RIG_BROADCAST " " DEFAULTS));
		sa_rig_free(rig);
	}
}
END_TEST

SUITE("sa takeover", what_is_found_stays_until_the_policy_states_otherwise,
      a_group_that_the_master_does_not_list_is_read_as_a_path,
      a_broadcast_group_of_another_scope_stays, other_groups_wait_a_minute_for_their_members,
      nonsense_from_the_master_costs_no_broadcast_group,
      the_ledger_follows_the_master_within_bounds, a_stranger_or_an_equal_copy_changes_nothing,
      a_silent_or_missing_master_holds_up_no_takeover, a_first_join_tells_what_a_stopped_master_had)
