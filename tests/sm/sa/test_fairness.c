#include "sm/core/metrics.h"
#include "sm/core/transfers.h"
#include "sm/sa/sa.h"
#include "tests/support/sa_rig.h"
#include "tests/support/suite.h"

/* 128 hosts and 24 switches. */
#define MEDIUM "fattree2:16"

enum { PORTS = 152 };

static void send_join(struct sa_rig *rig, unsigned host)
{
	struct sa_question join = sa_rig_question(
		rig, SA_MEMBER, "mgid=" RIG_BROADCAST " port_gid=%s join_state=full",
		sa_rig_gid(rig, host));

	sa_rig_send(rig, host, SET, &join);
}

static void send_many(struct sa_rig *rig, unsigned host, unsigned count, uint8_t method,
		      const char *fields)
{
	struct sa_question question = sa_rig_question(rig, SA_PATH, "%s", fields);

	while (count--)
		sa_rig_send(rig, host, method, &question);
}

/* How many steps it takes until a join is answered. */
static unsigned steps_until_joined(struct sa_rig *rig)
{
	uint64_t before = sa_rig_figure(rig, "members");
	unsigned steps = 0;

	for (; sa_rig_figure(rig, "members") == before && steps < 1000; steps++)
		task_step(rig->task);
	return steps;
}

static void assert_metric(struct sa_rig *rig, const char *line)
{
	g_autoptr(GString) text = g_string_new(NULL);

	sa_task.metrics(task_state(rig->task), &(struct metrics){ .text = text });
	ck_assert_contains(text->str, line);
}

START_TEST(a_flood_does_not_hold_up_a_join)
{
	struct sa_rig *rig = sa_rig_new(MEDIUM, DIALECT_INFINIBAND, NULL);

	rig->only_count = true;
	send_many(rig, 1, 20000, GET, "lid=1 to_lid=2");
	send_join(rig, 2);
	steps_until_joined(rig);
	ck_assert_uint_eq(sa_rig_figure(rig, "members"), 1);
	ck_assert_uint_lt(rig->sent_count, 1400);
	sa_rig_run(rig);
	ck_assert_uint_gt(sa_rig_figure(rig, "dropped"), 10000);
	ck_assert_uint_eq(sa_rig_figure(rig, "dropped") + rig->sent_count, 20001);
	sa_rig_free(rig);
}
END_TEST

START_TEST(asking_for_every_path_holds_up_nobody)
{
	struct sa_rig *rig = sa_rig_new(MEDIUM, DIALECT_INFINIBAND, NULL);
	const struct rig_mad *mad;

	send_many(rig, 1, 10, GET_TABLE, "");
	for (unsigned step = 0; step < 5; step++)
		task_step(rig->task);
	send_join(rig, 2);
	ck_assert_uint_eq(steps_until_joined(rig), 1);
	send_join(rig, 1);
	ck_assert_uint_eq(steps_until_joined(rig), 1);
	/* Another's long answer overtakes the ten. */
	send_many(rig, 3, 1, GET_TABLE, "");
	sa_rig_run(rig);
	ck_assert(sa_rig_take(rig) && sa_rig_take(rig));
	for (unsigned place = 0; place < 11; place++) {
		mad = sa_rig_take(rig);
		ck_assert_uint_eq(mad->table.count, PORTS * PORTS);
		ck_assert(place < 2 || mad->to.lid == sa_rig_host(rig, 1)->lid);
	}
	sa_rig_free(rig);
}
END_TEST

START_TEST(a_long_answer_is_of_one_snapshot_and_made_once)
{
	struct sa_rig *rig = sa_rig_new(MEDIUM, DIALECT_INFINIBAND, NULL);

	send_many(rig, 1, 1, GET_TABLE, "");
	task_step(rig->task);
	rig->tid--;
	send_many(rig, 1, 1, GET_TABLE, "");
	fabric_remove_node(rig->fabric, 100);
	sa_rig_publish(rig);
	ck_assert_uint_eq(sa_rig_take(rig)->table.count, PORTS * PORTS);
	ck_assert_ptr_null(sa_rig_take(rig));
	assert_metric(rig, "maism_sa_dropped_total{reason=\"repeat\"} 1\n");
	sa_rig_free(rig);
}
END_TEST

START_TEST(replies_rates_and_groups_have_limits)
{
	struct sa_rig *rig = sa_rig_new(MEDIUM, DIALECT_INFINIBAND,
					"sa: {reply_size: 10KiB, rate: 100, groups_per_port: 3}");

	ck_assert_uint_eq(sa_rig_ask(rig, 1, GET_TABLE, SA_PATH, "lid=1")->table.count, PORTS);
	ck_assert_uint_eq(sa_rig_ask(rig, 1, GET_TABLE, SA_NODE)->status, 0x100);
	for (unsigned group = 0; group < 5; group++)
		ck_assert_uint_eq(sa_rig_ask(rig, 2, SET, SA_MEMBER,
					     "mgid=ff12::%u port_gid=%s join_state=1 " RIG_CREATE,
					     group, sa_rig_gid(rig, 5))
					  ->status,
				  group < 3 ? 0 : 0x100);
	/* A proxy uses up its own share, and not the member's. */
	send_join(rig, 5);
	ck_assert_uint_eq(steps_until_joined(rig), 1);
	assert_metric(rig, "maism_sa_over_limit_total 2\n");

	rig->sent_count = 0;
	send_many(rig, 3, 500, GET, "lid=1 to_lid=2");
	sa_rig_wait(rig, MILLISECONDS(500));
	ck_assert_uint_eq(rig->sent_count, 100);
	send_many(rig, 3, 500, GET, "lid=1 to_lid=2");
	send_many(rig, 4, 1, GET, "lid=1 to_lid=2");
	sa_rig_run(rig);
	ck_assert_uint_eq(rig->sent_count, 151);
	sa_rig_free(rig);
}
END_TEST

START_TEST(malformed_requests_are_counted_and_refused)
{
	struct sa_rig *rig = sa_rig_new("fattree2:4", DIALECT_OMNIPATH, NULL);
	struct sa_question question = sa_rig_question(rig, SA_NODE, "description=leaf0");
	uint8_t packet[RIG_PACKET_MAX];
	lid_t lid = sa_rig_host(rig, 0)->lid;
	uint32_t length = sa_rig_encode(rig, GET, &question, packet);

	sa_rig_deliver(rig, lid, packet, 40);
	sa_rig_deliver(rig, lid, packet, length - 8);
	((struct umad_hdr *)packet)->class_version = 3;
	sa_rig_deliver(rig, lid, packet, length);
	sa_rig_run(rig);
	ck_assert_uint_eq(sa_rig_take(rig)->status, 0x200);
	ck_assert_uint_eq(sa_rig_take(rig)->status, UMAD_STATUS_BAD_VERSION);
	ck_assert_uint_eq(sa_rig_figure(rig, "malformed"), 3);
	/* A query may stop after the last field that it names. */
	question = sa_rig_question(rig, SA_NODE, "lid=1");
	question.size = 8;
	ck_assert_uint_eq(sa_rig_exchange(rig, 0, GET, &question)->status, 0);
	ck_assert_uint_eq(sa_rig_ask(rig, 0, SET, SA_MANAGER)->status, 0xc);
	ck_assert_uint_eq(sa_rig_ask(rig, 0, UMAD_SA_METHOD_GET_TRACE_TABLE, SA_PATH)->status, 0xc);
	sa_rig_free(rig);
}
END_TEST

START_TEST(only_a_master_with_its_own_snapshot_answers)
{
	struct sa_rig *rig = sa_rig_new(MEDIUM, DIALECT_INFINIBAND, NULL);

	send_many(rig, 1, 1, GET_TABLE, "");
	task_step(rig->task);
	subnet_set_role(&rig->subnet, SM_STANDBY);
	ck_assert_ptr_null(sa_rig_ask(rig, 1, GET, SA_CLASS_PORT_INFO));
	subnet_set_role(&rig->subnet, SM_MASTER);
	send_join(rig, 1);
	sa_rig_wait(rig, SECONDS(1));
	ck_assert_uint_eq(rig->sent_count, 0);
	/* What came while the sweep was at work is answered as soon as it is done. */
	sa_rig_publish(rig);
	ck_assert_uint_eq(rig->sent_count, 1);
	ck_assert_uint_eq(sa_rig_members(rig, 0xc000)->count, 1);
	sa_rig_free(rig);
}
END_TEST

START_TEST(a_port_that_is_not_yet_known_is_answered_when_it_is)
{
	struct sa_rig *rig = sa_rig_new("fattree2:4", DIALECT_INFINIBAND, NULL);
	port_id cable = sa_rig_host(rig, 1)->peer;

	fabric_disconnect(rig->fabric, cable);
	sa_rig_publish(rig);
	send_join(rig, 1);
	sa_rig_wait(rig, SECONDS(5));
	assert_metric(rig, "maism_sa_dropped_total{reason=\"unknown_port\"} 1\n");
	send_join(rig, 1);
	sa_rig_wait(rig, SECONDS(1));
	fabric_connect(rig->fabric, cable, port_id_of(rig->fabric, 1, 1));
	sa_rig_publish(rig);
	ck_assert_uint_eq(rig->good_count, 1);
	sa_rig_free(rig);
}
END_TEST

static uint16_t ask_for_a_table(struct sa_rig *rig, unsigned host)
{
	return sa_rig_ask(rig, host, GET_TABLE, SA_PATH, "lid=1 to_lid=2")->status;
}

START_TEST(a_port_that_acknowledges_no_table_gets_no_more)
{
	struct sa_rig *rig = sa_rig_new("fattree2:4", DIALECT_INFINIBAND, NULL);

	for (unsigned count = 0; count < 2 * TRANSFERS_PER_PORT; count++)
		ck_assert_uint_eq(ask_for_a_table(rig, 2), 0);
	rig->withholds_acks = true;
	for (unsigned count = 0; count < TRANSFERS_PER_PORT + 20; count++)
		ck_assert_uint_eq(ask_for_a_table(rig, 1), count < TRANSFERS_PER_PORT ? 0 : 0x100);
	ck_assert_uint_eq(sa_rig_figure(rig, "over_limit"), 20);
	ck_assert_uint_eq(sa_rig_ask(rig, 1, GET, SA_PATH, "lid=1 to_lid=2")->status, 0);
	ck_assert_uint_eq(ask_for_a_table(rig, 2), 0);
	g_hash_table_remove_all(rig->held);
	ck_assert_uint_eq(ask_for_a_table(rig, 1), 0);
	sa_rig_free(rig);
}
END_TEST

START_TEST(long_tables_count_for_as_long_as_the_kernel_holds_them)
{
	struct sa_rig *rig = sa_rig_new(MEDIUM, DIALECT_INFINIBAND, NULL);
	unsigned size = PORTS * PORTS * PATH_SIZE;

	rig->withholds_acks = true;
	for (unsigned held = 0; held < TRANSFER_BYTES_PER_PORT; held += size) {
		ck_assert_uint_eq(sa_rig_ask(rig, 1, GET_TABLE, SA_PATH)->status, 0);
		sa_rig_wait(rig, SECONDS(60));
	}
	ck_assert_uint_eq(sa_rig_ask(rig, 1, GET_TABLE, SA_PATH)->status, 0x100);
	g_hash_table_remove_all(rig->held);
	ck_assert_uint_eq(ask_for_a_table(rig, 1), 0);
	sa_rig_free(rig);
}
END_TEST

SUITE("sa fairness", a_port_that_acknowledges_no_table_gets_no_more,
      long_tables_count_for_as_long_as_the_kernel_holds_them, a_flood_does_not_hold_up_a_join,
      asking_for_every_path_holds_up_nobody, a_long_answer_is_of_one_snapshot_and_made_once,
      replies_rates_and_groups_have_limits, malformed_requests_are_counted_and_refused,
      only_a_master_with_its_own_snapshot_answers,
      a_port_that_is_not_yet_known_is_answered_when_it_is)
