#include <infiniband/umad_sm.h>

#include "ib/attr.h"
#include "ib/smp.h"
#include "tests/support/sa_rig.h"
#include "tests/support/suite.h"

#define SMALL "fattree2:4"
#define KEY "service_key=0x000102030405060708090a0b0c0d0e0f"
#define ANY "generic=1 first_lid=0xffff type=0xffff producer=0xffffff"

enum { LEAF = 8 };

static unsigned services(struct sa_rig *rig)
{
	return sa_rig_ask(rig, 5, GET_TABLE, SA_SERVICE)->table.count;
}

START_TEST(a_service_lasts_for_its_lease)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, NULL);

	ck_assert_uint_eq(sa_rig_ask(rig, 1, SET, SA_SERVICE, "service_id=1")->status, 0x600);
	sa_rig_ask(rig, 1, SET, SA_SERVICE, "service_id=1 gid=::1 service_name=old");
	sa_rig_ask(rig, 1, SET, SA_SERVICE, "service_id=1 gid=::1 service_name=lasting");
	sa_rig_ask(rig, 1, SET, SA_SERVICE, "service_id=2 gid=::1 lease_seconds=4");
	sa_rig_ask(rig, 1, SET, SA_SERVICE, "service_id=3 gid=::1 lease_seconds=4");
	ck_assert_uint_eq(sa_rig_ask(rig, 2, GET, SA_SERVICE, "service_name=old")->status, 0x300);
	sa_rig_wait(rig, SECONDS(3));
	sa_rig_ask(rig, 1, SET, SA_SERVICE, "service_id=3 gid=::1 lease_seconds=4");
	ck_assert_uint_eq(services(rig), 3);
	sa_rig_wait(rig, SECONDS(2));
	ck_assert_uint_eq(services(rig), 2);
	sa_rig_restart(rig);
	ck_assert_uint_eq(services(rig), 2);
	sa_rig_wait(rig, SECONDS(100000));
	ck_assert_uint_eq(rig_field(sa_rig_ask(rig, 2, GET, SA_SERVICE), 0, "service_id"), 1);
	sa_rig_free(rig);
}
END_TEST

START_TEST(a_service_is_its_owners_or_its_keys)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, "sa: {services_per_port: 2}");

	ck_assert_uint_eq(
		sa_rig_ask(rig, 1, SET, SA_SERVICE, "service_id=1 gid=::1 " KEY)->table.records[47],
		0);
	sa_rig_ask(rig, 1, SET, SA_SERVICE, "service_id=2 gid=::1 service_name=open");
	ck_assert_uint_eq(sa_rig_ask(rig, 1, SET, SA_SERVICE, "service_id=3 gid=::1")->status,
			  0x100);
	ck_assert_uint_eq(sa_rig_ask(rig, 2, GET, SA_SERVICE, KEY)->table.records[47], 0);
	ck_assert_uint_eq(sa_rig_ask(rig, 2, SET, SA_SERVICE, "service_id=2 gid=::1")->status,
			  0x700);
	ck_assert_uint_eq(sa_rig_ask(rig, 2, DELETE, SA_SERVICE, "service_name=open")->status,
			  0x700);
	ck_assert_uint_eq(sa_rig_ask(rig, 1, DELETE, SA_SERVICE)->status, 0x600);
	ck_assert_uint_eq(
		sa_rig_ask(rig, 2, DELETE, SA_SERVICE, "service_id=1 gid=::1 pkey=0 " KEY)->status,
		0);
	ck_assert_uint_eq(
		sa_rig_ask(rig, 1, DELETE, SA_SERVICE, "service_id=1 gid=::1 pkey=0")->status,
		0x300);
	ck_assert_uint_eq(rig_field(sa_rig_ask(rig, 1, DELETE, SA_SERVICE, "service_name=open"), 0,
				    "service_id"),
			  2);
	ck_assert_uint_eq(sa_rig_ask(rig, 1, SET, SA_SERVICE, "service_id=3 gid=::1")->status, 0);
	sa_rig_free(rig);
}
END_TEST

/* Returns the GUID that the answer has at that index, or the status. */
static uint64_t alias(struct sa_rig *rig, unsigned host, unsigned of, uint8_t method,
		      unsigned index, uint64_t guid)
{
	struct sa_question question = sa_rig_question(rig, SA_GUIDS, "lid=%u block=%u",
						      sa_rig_host(rig, of)->lid, index / 8);
	const struct sa_field *guids = sa_field(question.layout, "guids");

	field_put(question.record, sa_element(guids, index % 8), guid);
	question.components |= SA_BIT(guids->component + index % 8);
	const struct rig_mad *mad = sa_rig_exchange(rig, host, method, &question);

	return mad->status ?: field_get(mad->table.records, sa_element(guids, index % 8));
}

START_TEST(an_alias_stands_for_its_port)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, NULL);
	uint64_t assigned = alias(rig, 1, 1, SET, 9, 0);

	ck_assert_uint_gt(assigned, UINT32_MAX);
	ck_assert_uint_eq(alias(rig, 1, 1, SET, 9, 0), assigned);
	ck_assert_uint_eq(alias(rig, 1, 1, SET, 1, 0xa1), 0xa1);
	ck_assert_uint_eq(alias(rig, 2, 2, SET, 1, 0xa1), 0);
	ck_assert_uint_eq(alias(rig, 2, 2, SET, 1, sa_rig_host(rig, 3)->guid), 0);
	ck_assert_uint_eq(alias(rig, 1, 1, SET, 0, 0xa2), 0x200);
	ck_assert_uint_eq(alias(rig, 1, 1, SET, 16, 0xa2), 0x200);
	ck_assert_uint_eq(alias(rig, 1, 1, SET, 12, 0xa2), 0);
	ck_assert_uint_eq(alias(rig, 2, 1, SET, 2, 0xa2), 0x700);
	ck_assert_uint_eq(sa_rig_ask(rig, 1, SET, SA_MEMBER,
				     "mgid=" RIG_BROADCAST " port_gid=fe80::a1 join_state=full")
				  ->status,
			  0);

	sa_rig_restart(rig);
	ck_assert_uint_eq(alias(rig, 2, 1, GET, 1, 0xa1), 0xa1);
	ck_assert_uint_eq(
		rig_field(sa_rig_ask(rig, 2, GET, SA_PATH, "to_gid=fe80::a1"), 0, "to_lid"),
		sa_rig_host(rig, 1)->lid);
	ck_assert_uint_eq(sa_rig_members(rig, 0xc000)->members[0].port_guid,
			  sa_rig_host(rig, 1)->guid);
	ck_assert_uint_eq(alias(rig, 1, 1, DELETE, 1, 0), 0);
	ck_assert_uint_eq(sa_rig_members(rig, 0xc000)->count, 0);
	const struct membership *membership = slot_hold(&rig->subnet.membership);

	ck_assert_uint_eq(membership->alias_count, 1);
	ck_assert(membership->aliases[0].guid == assigned && membership->aliases[0].index == 9);
	shared_release(membership);
	fabric_remove_node(rig->fabric, 1);
	sa_rig_publish(rig);
	ck_assert_uint_eq(sa_rig_figure(rig, "alias_guids"), 0);
	sa_rig_free(rig);
}
END_TEST

static uint16_t subscribe(struct sa_rig *rig, unsigned host, unsigned trap, const char *more)
{
	return sa_rig_ask(rig, host, SET, SA_INFORM_INFO, ANY " subscribe=1 trap=%u %s", trap, more)
		->status;
}

/* Takes the next Report and acknowledges it. Returns its number, or 0 if there is none. */
static unsigned hear(struct sa_rig *rig)
{
	const struct rig_mad *report = sa_rig_take(rig);

	if (!report)
		return 0;
	g_autofree uint8_t *answer = g_memdup2(report->bytes, report->length);

	ck_assert_uint_eq(report->header.method, UMAD_METHOD_REPORT);
	((struct umad_hdr *)answer)->method = UMAD_METHOD_REPORT_RESP;
	sa_rig_deliver(rig, report->to.lid, answer, report->length);
	sa_rig_run(rig);
	return rig_field(report, 0, "trap");
}

static uint64_t subject(const struct rig_mad *report, enum dialect format)
{
	return field_get(sa_bytes(report->table.layout, report->table.records, "details") +
				 sa_format(format)->notice_gid,
			 GID_GUID);
}

static void set_state(struct sa_rig *rig, unsigned host, enum port_state state)
{
	sa_rig_host(rig, host)->state = state;
	sa_rig_publish(rig);
}

/* Its details are all ones. */
static void trap_from(struct sa_rig *rig, unsigned node, unsigned number)
{
	const struct smp_format *format = smp_format(rig->fabric->dialect);
	const struct attr_layout *layout = attr_layout(rig->fabric->dialect);
	struct umad_packet trap = { .mad_hdr = { format->base_version, UMAD_CLASS_SUBN_LID_ROUTED,
						 format->class_version, UMAD_METHOD_TRAP,
						 .attr_id = htobe16(UMAD_ATTR_NOTICE) } };

	field_put(trap.data + format->routed_data, layout->notice.is_generic, 1);
	field_put(trap.data + format->routed_data, layout->notice.number, number);
	memset(sa_bytes(sa_layout(rig->fabric->dialect, SA_NOTICE), trap.data + format->routed_data,
			"details"),
	       0xff, 54);
	sa_rig_deliver(rig, sa_rig_host(rig, node)->lid, &trap, sizeof(trap));
	sa_rig_run(rig);
}

static void raise_trap(struct sa_rig *rig, unsigned number)
{
	trap_from(rig, LEAF, number);
}

START_TEST(a_subscriber_hears_of_ports_groups_and_traps_in_order)
{
	for (unsigned variant = 0; variant < 3; variant++) {
		struct sa_rig *rig = sa_rig_new(SMALL, variant > 0, NULL);
		enum dialect format = variant == 1;
		const char *pkey = variant ? "pkey=0x8001" : "";

		rig->foreign = variant == 2;
		rig->qp = 0x48;
		ck_assert_uint_eq(subscribe(rig, 0, 0xffff, ""), 0);
		sa_rig_restart(rig);
		set_state(rig, 3, PORT_INIT);
		set_state(rig, 3, PORT_ACTIVE);
		sa_rig_ask(rig, 1, SET, SA_MEMBER,
			   "mgid=ff12::9 port_gid=%s join_state=1 " RIG_CREATE " %s",
			   sa_rig_gid(rig, 1), pkey);
		sa_rig_ask(rig, 1, DELETE, SA_MEMBER, "mgid=ff12::9 port_gid=%s join_state=1",
			   sa_rig_gid(rig, 1));
		raise_trap(rig, 128);
		ck_assert_uint_eq(rig->sent.length, 1);
		ck_assert_uint_eq(hear(rig), 65);
		ck_assert_uint_eq(rig->taken->to.qp, 0x48);
		ck_assert_uint_eq(hear(rig), 64);
		ck_assert_uint_eq(subject(rig->taken, format), sa_rig_host(rig, 3)->guid);
		ck_assert_uint_eq(hear(rig), 66);
		ck_assert_uint_eq(subject(rig->taken, format), 9);
		ck_assert_uint_eq(hear(rig), 67);
		ck_assert_uint_eq(hear(rig), 128);
		ck_assert_uint_eq(rig_field(rig->taken, 0, "issuer_lid"),
				  sa_rig_host(rig, LEAF)->lid);
		ck_assert_uint_eq(hear(rig), 0);
		ck_assert_uint_eq(sa_rig_figure(rig, "reports_delivered"), 5);
		sa_rig_free(rig);
	}
}
END_TEST

START_TEST(a_subscription_chooses_its_notices)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, NULL);
	g_autofree char *gid = g_strdup_printf("gid=%s", sa_rig_gid(rig, 4));
	g_autofree char *lid = g_strdup_printf("first_lid=%u", sa_rig_host(rig, 5)->lid);

	ck_assert_uint_eq(subscribe(rig, 1, 256, ""), 0x200);
	ck_assert_uint_eq(subscribe(rig, 1, 0xffff, "type=0"), 0);
	raise_trap(rig, 257);
	ck_assert_uint_eq(hear(rig), 0);
	subscribe(rig, 1, 65, gid);
	subscribe(rig, 1, 64, lid);
	for (unsigned host = 3; host < 7; host++) {
		set_state(rig, host, PORT_INIT);
		ck_assert_uint_eq(hear(rig), host == 4 ? 65 : 0);
		set_state(rig, host, PORT_ACTIVE);
		ck_assert_uint_eq(hear(rig), host == 5 ? 64 : 0);
	}
	rig->key = 1;
	ck_assert_uint_eq(subscribe(rig, 2, 257, ""), 0);
	raise_trap(rig, 257);
	ck_assert_uint_eq(hear(rig), 257);
	sa_rig_free(rig);
}
END_TEST

START_TEST(subscriptions_are_listed_ended_and_limited)
{
	struct sa_rig *rig =
		sa_rig_new(SMALL, DIALECT_INFINIBAND, "sa: {subscriptions_per_port: 2}");

	ck_assert_uint_eq(subscribe(rig, 1, 64, "subscribe=0"), 0x200);
	ck_assert_uint_eq(subscribe(rig, 1, 64, "") | subscribe(rig, 1, 64, "") |
				  subscribe(rig, 1, 65, ""),
			  0);
	ck_assert_uint_eq(subscribe(rig, 1, 66, ""), 0x100);
	ck_assert_uint_eq(sa_rig_ask(rig, 2, GET, SA_INFORM_INFO)->status, 0xc);
	ck_assert_uint_eq(rig_field(sa_rig_ask(rig, 2, GET, SA_SUBSCRIPTION, "trap=64"), 0, "qp"),
			  0);
	rig->key = 1;
	ck_assert_uint_eq(rig_field(sa_rig_ask(rig, 2, GET_TABLE, SA_SUBSCRIPTION,
					       "subscriber_gid=%s", sa_rig_gid(rig, 1)),
				    1, "qp"),
			  1);
	ck_assert_uint_eq(subscribe(rig, 2, 64, "subscribe=0 qp=1"), 0x200);
	ck_assert_uint_eq(subscribe(rig, 1, 64, "subscribe=0 qp=1"), 0);
	fabric_remove_node(rig->fabric, 1);
	sa_rig_publish(rig);
	ck_assert_uint_eq(sa_rig_figure(rig, "subscriptions"), 0);
	sa_rig_free(rig);
}
END_TEST

START_TEST(a_silent_subscriber_loses_only_its_own_notices)
{
	struct sa_rig *rig =
		sa_rig_new(SMALL, DIALECT_INFINIBAND, "sa: {subscriptions_per_port: 1}");
	unsigned heard = 0, ignored = 0;

	subscribe(rig, 1, 128, "");
	subscribe(rig, 2, 128, "");
	for (unsigned trap = 0; trap < 1000; trap++)
		raise_trap(rig, 128);
	for (unsigned second = 0; second < 10; second++, sa_rig_wait(rig, SECONDS(1)))
		for (const struct rig_mad *next; (next = g_queue_peek_head(&rig->sent));) {
			if (next->to.lid == sa_rig_host(rig, 2)->lid)
				heard += hear(rig) == 128 && !second;
			else
				ignored += !!sa_rig_take(rig);
		}
	ck_assert_uint_eq(heard, 200); /* as many traps as are forwarded in a second */
	ck_assert_uint_eq(ignored, 2);
	/* Its successor, on another QP, takes its place. */
	rig->qp = 9;
	ck_assert_uint_eq(subscribe(rig, 1, 128, ""), 0);
	ck_assert_uint_eq(subscribe(rig, 2, 128, ""), 0x100);
	sa_rig_free(rig);
}
END_TEST

START_TEST(the_port_that_a_service_names_takes_it_over)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, "sa: {services_per_port: 1}");
	struct sa_question service =
		sa_rig_question(rig, SA_SERVICE, "service_id=1 gid=%s", sa_rig_gid(rig, 1));

	ck_assert_uint_eq(sa_rig_exchange(rig, 2, SET, &service)->status, 0);
	ck_assert_uint_eq(sa_rig_exchange(rig, 1, SET, &service)->status, 0);
	ck_assert_uint_eq(sa_rig_exchange(rig, 2, SET, &service)->status, 0x700);
	ck_assert_uint_eq(sa_rig_ask(rig, 2, SET, SA_SERVICE, "service_id=2 gid=::1")->status, 0);
	ck_assert_uint_eq(sa_rig_ask(rig, 1, SET, SA_SERVICE, "service_id=3 gid=::1")->status,
			  0x100);
	sa_rig_free(rig);
}
END_TEST

START_TEST(a_port_that_leaves_takes_its_aliases_and_keeps_its_guid)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, NULL);

	alias(rig, 1, 1, SET, 1, 0xa1);
	subscribe(rig, 2, 65, "");
	fabric_remove_node(rig->fabric, 1);
	sa_rig_publish(rig);
	ck_assert_uint_eq(hear(rig), 65);
	ck_assert_uint_eq(hear(rig), 65);
	ck_assert_uint_eq(subject(rig->taken, DIALECT_INFINIBAND), 0xa1);
	ck_assert_uint_eq(alias(rig, 3, 3, SET, 1, sa_rig_host(rig, 1)->guid), 0);
	sa_rig_free(rig);
}
END_TEST

START_TEST(a_host_neither_speaks_for_the_sa_nor_drowns_a_switch)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, NULL);

	subscribe(rig, 1, 0xffff, "");
	trap_from(rig, 2, 65);
	ck_assert_uint_eq(hear(rig), 0);
	for (unsigned trap = 0; trap < 300; trap++)
		trap_from(rig, 2, 144);
	raise_trap(rig, 128);
	for (unsigned trap = 0; trap < 10; trap++)
		ck_assert_uint_eq(hear(rig), 144);
	ck_assert_uint_eq(hear(rig), 128);
	sa_rig_free(rig);
}
END_TEST

START_TEST(a_refused_m_key_is_not_passed_on)
{
	for (enum dialect dialect = 0; dialect < DIALECT_COUNT; dialect++) {
		struct sa_rig *rig = sa_rig_new(SMALL, dialect, NULL);

		rig->key = !dialect;
		subscribe(rig, 0, 256, "");
		raise_trap(rig, 256);
		ck_assert_uint_eq(hear(rig), 256);
		const struct sa_table *notice = &rig->taken->table;

		ck_assert_mem_eq(sa_bytes(notice->layout, notice->records, "details") +
					 (dialect ? 15 : 13),
				 ((uint8_t[]){ 0xff, [9] = 0xff }), 10);
		sa_rig_free(rig);
	}
}
END_TEST

START_TEST(groups_that_nobody_listens_for_push_out_no_notice)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, NULL);
	struct sa_question join =
		sa_rig_question(rig, SA_MEMBER, "mgid=ff12::9 port_gid=%s join_state=1 " RIG_CREATE,
				sa_rig_gid(rig, 2));

	subscribe(rig, 1, 65, "");
	set_state(rig, 3, PORT_INIT);
	set_state(rig, 4, PORT_INIT);
	for (unsigned round = 0; round < 16400; round++)
		sa_rig_exchange(rig, 2, round % 2 ? DELETE : SET, &join);
	ck_assert_uint_eq(hear(rig), 65);
	ck_assert_uint_eq(hear(rig), 65);
	sa_rig_free(rig);
}
END_TEST

START_TEST(dead_subscribers_leave_room_for_the_living)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, NULL);

	for (rig->qp = 10; rig->qp < 110; rig->qp++)
		ck_assert_uint_eq(subscribe(rig, 1 + rig->qp % 4, 128, ""), 0);
	raise_trap(rig, 128);
	sa_rig_wait(rig, SECONDS(10));
	while (sa_rig_take(rig))
		continue;
	subscribe(rig, 5, 128, "");
	raise_trap(rig, 128);
	ck_assert_uint_eq(rig->sent.length, 9);
	ck_assert_uint_eq(((struct rig_mad *)g_queue_peek_tail(&rig->sent))->to.lid,
			  sa_rig_host(rig, 5)->lid);
	sa_rig_free(rig);
}
END_TEST

START_TEST(a_notice_that_all_have_seen_holds_no_memory)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, NULL);

	subscribe(rig, 1, 65, "");
	set_state(rig, 3, PORT_INIT);
	set_state(rig, 4, PORT_INIT);
	const struct snapshot *snapshot = slot_hold(&rig->subnet.snapshot);
	const struct grants *grants = shared_hold(snapshot->grants);

	shared_release(snapshot);
	/* One Report stays in flight throughout. */
	for (unsigned host = 5; host < 8; host++) {
		set_state(rig, host, PORT_INIT);
		ck_assert_uint_eq(hear(rig), 65);
	}
	set_state(rig, 2, PORT_INIT);
	ck_assert(shared_is_sole(grants));
	shared_release(grants);
	sa_rig_free(rig);
}
END_TEST

SUITE("sa registrations", a_service_lasts_for_its_lease, a_service_is_its_owners_or_its_keys,
      an_alias_stands_for_its_port, a_subscriber_hears_of_ports_groups_and_traps_in_order,
      a_subscription_chooses_its_notices, subscriptions_are_listed_ended_and_limited,
      a_silent_subscriber_loses_only_its_own_notices, the_port_that_a_service_names_takes_it_over,
      a_port_that_leaves_takes_its_aliases_and_keeps_its_guid,
      a_host_neither_speaks_for_the_sa_nor_drowns_a_switch, a_refused_m_key_is_not_passed_on,
      groups_that_nobody_listens_for_push_out_no_notice, dead_subscribers_leave_room_for_the_living,
      a_notice_that_all_have_seen_holds_no_memory)
