#include "ib/attr_ib.h"
#include "tests/support/sa_rig.h"
#include "tests/support/suite.h"

#define SMALL "fattree2:4"

enum { PORTS = 14, GREATER = 0, LESS = 1, EXACTLY = 2, BEST = 3, NONE = -1 };

static const struct rig_mad *path(struct sa_rig *rig, unsigned from, unsigned to, const char *more)
{
	return sa_rig_ask(rig, from, GET, SA_PATH, "gid=%s to_gid=%s %s", sa_rig_gid(rig, from),
			  sa_rig_gid(rig, to), more);
}

/* The port by which a packet from one host to another leaves its first switch. */
static struct port *uplink(const struct sa_rig *rig, unsigned from, unsigned to)
{
	node_id leaf = rig->fabric->ports[sa_rig_host(rig, from)->peer].node;

	return port_of(rig->fabric, leaf,
		       routes_port(rig->routes, leaf, sa_rig_host(rig, to)->lid));
}

START_TEST(the_kernels_question_gets_a_whole_path)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, NULL);
	const struct rig_mad *mad =
		path(rig, 1, 6,
		     "service_id=0x1060000 reversible=1 path_count=1 pkey=0x7fff traffic_class=8");

	ck_assert_uint_eq(rig_field(mad, 0, "lid"), sa_rig_host(rig, 1)->lid);
	ck_assert_uint_eq(rig_field(mad, 0, "to_lid"), sa_rig_host(rig, 6)->lid);
	ck_assert_uint_eq(rig_field(mad, 0, "service_id"), 0x1060000);
	ck_assert_uint_eq(rig_field(mad, 0, "pkey"), 0x7fff);
	ck_assert_uint_eq(rig_field(mad, 0, "reversible"), 1);
	ck_assert_mem_eq(mad->table.records + 54, ((uint8_t[]){ 0x85, 0x90, 0x92 }), 3);
	ck_assert_uint_eq(rig_field(path(rig, 1, 1, ""), 0, "lifetime"), 0);
	ck_assert_uint_eq(rig_field(path(rig, 1, 6, "sl=3"), 0, "sl"), 3);
	ck_assert_uint_eq(path(rig, 1, 6, "to_lid=1")->status, 0x300);
	ck_assert_uint_eq(path(rig, 1, 6, "to_gid=fe80::77")->status, 0x300);
	ck_assert_uint_eq(path(rig, 1, 6, "to_gid=2001:db8::77")->status, 0x500);
	ck_assert_uint_eq(sa_rig_ask(rig, 1, GET_TABLE, SA_PATH)->table.count, PORTS * PORTS);
	ck_assert_uint_eq(sa_rig_ask(rig, 1, GET_TABLE, SA_PATH, "to_lid=2")->table.count, PORTS);
	sa_rig_free(rig);
}
END_TEST

START_TEST(a_raw_path_has_no_key_and_stays_within_a_partition)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND,
					"groups: {g: {descriptions: 'node0000[1,6]'}}\npartitions: "
					"{a: {pkey: 2, full: g}}");
	const struct rig_mad *mad = path(rig, 1, 6, "raw=1 pkey=0xffff");

	ck_assert_uint_eq(rig_field(mad, 0, "to_lid"), sa_rig_host(rig, 6)->lid);
	ck_assert_uint_eq(rig_field(mad, 0, "pkey"), 0);
	ck_assert_uint_eq(path(rig, 1, 5, "raw=1")->status, 0x300);
	sa_rig_free(rig);
}
END_TEST

START_TEST(a_rule_may_choose_a_paths_key_and_limits)
{
	struct sa_rig *rig = sa_rig_new(
		SMALL, DIALECT_INFINIBAND,
		"sa: {path_pkey: opensm}\n"
		"partitions: {default: {pkey: 0x7fff, full: all}, a: {pkey: 0x30, full: all},\n"
		"  b: {pkey: 0x101, full: all}}\n"
		"qos: {classes: {x: {sl: 2}}, any_sl: true, rules: [\n"
		"  {class: x, asked_pkeys: 0x101},\n"
		"  {class: x, service_ids: 1, use_pkeys: 0x20-0x40, max_mtu: 512, timeout: 4ms}],\n"
		"  tables: {switch_ports: {sl_to_vl: [0,0,0,0,15,0,0,0,0,0,0,0,0,0,0,0]}}}");
	const struct rig_mad *mad = path(rig, 1, 6, "");

	ck_assert(rig_field(mad, 0, "pkey") == 0x8101 && rig_field(mad, 0, "sl") == 0);
	ck_assert_uint_eq(rig_field(path(rig, 1, 6, "pkey=0x8101"), 0, "sl"), 2);
	mad = path(rig, 1, 6, "service_id=1");
	ck_assert(rig_field(mad, 0, "pkey") == 0x30 && rig_field(mad, 0, "sl") == 2);
	ck_assert(rig_field(mad, 0, "mtu") == 2 && rig_field(mad, 0, "lifetime") == 10);
	ck_assert_uint_eq(path(rig, 1, 6, "service_id=1 pkey=0xffff")->status, 0x300);
	ck_assert_uint_eq(rig_field(path(rig, 1, 6, "sl=3"), 0, "sl"), 3);
	ck_assert_uint_eq(path(rig, 1, 6, "sl=4")->status, 0x300);
	ck_assert_uint_eq(rig_field(path(rig, 1, 1, "sl=4"), 0, "sl"), 4);
	sa_rig_free(rig);
}
END_TEST

START_TEST(the_worst_link_either_way_sets_mtu_and_rate)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, NULL);

	uplink(rig, 1, 6)->mtu = 3;
	uplink(rig, 6, 1)->rate.width = 1;
	sa_rig_publish(rig);
	const struct rig_mad *mad = path(rig, 1, 6, "");

	ck_assert_uint_eq(mtu_bytes(rig_field(mad, 0, "mtu")), 1024);
	ck_assert_uint_eq(rate_code_mbps(rig_field(mad, 0, "rate")), 25000);
	ck_assert_uint_eq(mtu_bytes(rig_field(path(rig, 1, 0, ""), 0, "mtu")), 4096);

	routes_edit(rig->routes, uplink(rig, 6, 1)->node)[sa_rig_host(rig, 1)->lid] = NO_ROUTE;
	sa_rig_publish(rig);
	ck_assert_uint_eq(path(rig, 6, 1, "")->status, 0x300);
	ck_assert_uint_eq(path(rig, 1, 6, "reversible=1")->status, 0x300);
	ck_assert_uint_eq(rig_field(path(rig, 1, 6, ""), 0, "reversible"), 0);
	sa_rig_free(rig);
}
END_TEST

static uint32_t least_mbps(const struct sa_rig *rig, port_id from, lid_t to)
{
	struct route_trace trace;
	uint32_t least = 100000;

	ck_assert(routes_trace(rig->routes, rig->fabric, from, to, &trace));
	for (unsigned hop = 0; hop < trace.count; hop++)
		least = MIN(least, rate_mbps(rig->fabric->ports[trace.exits[hop]].rate));
	return least;
}

/* The SA does not follow every route, and must answer as if it did. */
START_TEST(any_slow_cable_shows_in_the_paths_that_cross_it)
{
	uint32_t seed = g_random_int();
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);
	struct sa_rig *rig = sa_rig_new("torus:12x12:1", DIALECT_INFINIBAND, NULL);
	struct fabric *fabric = rig->fabric;

	for (unsigned slowed = 1; slowed < 1000; slowed *= 3) {
		for (unsigned at = 0; at < slowed; at++) {
			struct port *port =
				&fabric->ports[g_rand_int_range(random, 0, fabric->port_count)];

			if (port->peer != NO_PORT)
				port->rate.speed = fabric->ports[port->peer].rate.speed =
					g_rand_int_range(random, SPEED_SDR, SPEED_FDR10);
		}
		sa_rig_publish(rig);
		unsigned host = g_rand_int_range(random, 0, 144);
		port_id from = port_id_of(fabric, host, 1);
		const struct rig_mad *mad =
			sa_rig_ask(rig, 0, GET_TABLE, SA_PATH, "lid=%u", fabric->ports[from].lid);

		ck_assert_uint_eq(mad->table.count, 288);
		for (unsigned at = 0; at < mad->table.count; at++) {
			port_id to = fabric_find_port(
				fabric,
				field_get(sa_table_record(&mad->table, at) + PATH_DGID, GID_GUID));
			uint32_t least = MIN(least_mbps(rig, from, fabric->ports[to].lid),
					     least_mbps(rig, to, fabric->ports[from].lid));

			ck_assert_msg(to == from ||
					      rate_code_mbps(rig_field(mad, at, "rate")) == least,
				      "seed %u", seed);
		}
	}
	sa_rig_free(rig);
}
END_TEST

START_TEST(selectors_lower_a_value_or_find_nothing)
{
	/* The path has MTU 5, rate 16 (100 Gb/s) and lifetime 18. */
	static const struct {
		const char *field;
		int selector, asked, result;
	} cases[] = {
		{ "mtu", GREATER, 4, 5 },
		{ "mtu", GREATER, 5, NONE },
		{ "mtu", LESS, 4, 3 },
		{ "mtu", LESS, 1, NONE },
		{ "mtu", LESS, 0, NONE },
		{ "mtu", EXACTLY, 2, 2 },
		{ "mtu", EXACTLY, 6, NONE },
		{ "mtu", EXACTLY, 0, NONE },
		{ "mtu", BEST, 1, 5 },
		{ "rate", GREATER, 9, 16 },
		{ "rate", GREATER, 13, NONE },
		{ "rate", GREATER, 60, NONE },
		{ "rate", LESS, 3, 5 },
		{ "rate", LESS, 2, NONE },
		{ "rate", EXACTLY, 7, 7 },
		{ "rate", EXACTLY, 10, NONE },
		{ "rate", EXACTLY, 1, NONE },
		{ "lifetime", LESS, 10, 9 },
		{ "lifetime", LESS, 0, NONE },
		{ "lifetime", EXACTLY, 0, 0 },
		{ "lifetime", GREATER, 18, NONE },
	};
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, NULL);

	for (size_t at = 0; at < G_N_ELEMENTS(cases); at++) {
		struct sa_question question =
			sa_rig_question(rig, SA_PATH, "lid=1 to_lid=%u", sa_rig_host(rig, 6)->lid);

		sa_question_put(&question, "lid", sa_rig_host(rig, 1)->lid);
		sa_question_put(&question, cases[at].field, cases[at].asked);
		field_put(question.record,
			  sa_selector(sa_element(sa_field(question.layout, cases[at].field), 0)),
			  cases[at].selector);
		const struct rig_mad *mad = sa_rig_exchange(rig, 1, GET, &question);

		ck_assert_msg((mad->status ? NONE : (int)rig_field(mad, 0, cases[at].field)) ==
				      cases[at].result,
			      "case %zu", at);
	}
	sa_rig_free(rig);
}
END_TEST

START_TEST(an_older_adapter_gets_a_rate_that_it_knows)
{
	struct sa_rig *rig = sa_rig_new(SMALL ",rate=4xNDR", DIALECT_INFINIBAND, NULL);

	sa_rig_host(rig, 1)->capabilities2 = sa_rig_host(rig, 2)->capabilities2 =
		IB_CAP2_HDR | IB_CAP2_NDR;
	sa_rig_publish(rig);
	ck_assert_uint_eq(rate_code_mbps(rig_field(path(rig, 1, 2, ""), 0, "rate")), 400000);
	ck_assert_uint_eq(rate_code_mbps(rig_field(path(rig, 1, 3, ""), 0, "rate")), 300000);
	sa_rig_free(rig);
}
END_TEST

START_TEST(lanes_have_no_say_in_the_sl)
{
	struct sa_rig *rig = sa_rig_new("torus:5x5:1", DIALECT_INFINIBAND, "routing: {lanes: 4}");
	const struct rig_mad *mad =
		sa_rig_ask(rig, 1, GET_TABLE, SA_PATH, "gid=%s", sa_rig_gid(rig, 1));

	ck_assert(rig->routes->lanes && mad->table.count == 50);
	for (unsigned at = 0; at < mad->table.count; at++)
		ck_assert_uint_eq(rig_field(mad, at, "sl"), 0);
	ck_assert_uint_eq(rig_field(path(rig, 1, 2, "sl=9"), 0, "sl"), 9);
	sa_rig_free(rig);
}
END_TEST

START_TEST(several_lids_give_distinct_paths_first)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, "subnet: {lmc: 2}");
	const char *from = sa_rig_gid(rig, 1), *to = sa_rig_gid(rig, 6);
	const struct rig_mad *mad =
		sa_rig_ask(rig, 1, GET_TABLE, SA_PATH, "gid=%s to_gid=%s path_count=4", from, to);

	ck_assert_uint_eq(mad->table.count, 4);
	for (unsigned at = 0; at < 4; at++) {
		ck_assert_uint_eq(rig_field(mad, at, "lid"), sa_rig_host(rig, 1)->lid + at);
		ck_assert_uint_eq(rig_field(mad, at, "to_lid"), sa_rig_host(rig, 6)->lid + at);
	}
	ck_assert_uint_eq(
		sa_rig_ask(rig, 1, GET_TABLE, SA_PATH, "gid=%s to_gid=%s", from, to)->table.count,
		16);
	ck_assert_uint_eq(path(rig, 1, 6, "")->status, 0);
	sa_rig_free(rig);
}
END_TEST

START_TEST(other_subnets_lie_beyond_a_router_and_groups_at_their_mlid)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, NULL);

	rig->fabric->nodes[7].type = NODE_ROUTER;
	sa_rig_publish(rig);
	const struct rig_mad *mad = path(rig, 1, 6, "to_gid=2001:db8::77");

	ck_assert_uint_eq(rig_field(mad, 0, "to_lid"), sa_rig_host(rig, 7)->lid);
	ck_assert_uint_eq(rig_field(mad, 0, "hop_limit"), 255);
	ck_assert_uint_eq(path(rig, 1, 6, "gid=2001:db8::77")->status, 0x500);
	mad = path(rig, 1, 6, "path_count=1 to_gid=" RIG_BROADCAST);
	ck_assert_uint_eq(rig_field(mad, 0, "to_lid"), 0xc000);
	ck_assert_uint_eq(mtu_bytes(rig_field(mad, 0, "mtu")), 2048);
	ck_assert_uint_eq(sa_rig_ask(rig, 1, GET, SA_PATH, "to_lid=0xc000")->status, 0);
	ck_assert_uint_eq(sa_rig_ask(rig, 1, GET, SA_PATH, "to_lid=0xc001")->status, 0x300);
	sa_rig_free(rig);
}
END_TEST

static const struct rig_mad *multipath(struct sa_rig *rig, unsigned gids, const char *fields)
{
	struct sa_question question = sa_rig_question(rig, SA_MULTIPATH, "%s", fields);

	for (unsigned host = 0; host < gids; host++, question.size += GID_SIZE) {
		field_put(question.record + question.size, GID_PREFIX, GID_LINK_LOCAL);
		field_put(question.record + question.size, GID_GUID,
			  host < 8 ? sa_rig_host(rig, host)->guid : 7);
	}
	return sa_rig_exchange(rig, 1, GET_MULTI, &question);
}

START_TEST(a_multipath_joins_two_sets)
{
	struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, NULL);
	const struct rig_mad *mad = multipath(
		rig, 5, "sources=2 destinations=3 mtu=1024 service_id_high=1 service_id_low=2");

	ck_assert_uint_eq(mad->header.method, UMAD_SA_METHOD_GET_MULTI_RESP);
	ck_assert_uint_eq(mad->table.count, 6);
	ck_assert_uint_eq(rig_field(mad, 5, "to_lid"), sa_rig_host(rig, 4)->lid);
	ck_assert_uint_eq(rig_field(mad, 5, "mtu"), 3);
	ck_assert_uint_eq(rig_field(mad, 5, "service_id"), 0x0100000000000002);
	ck_assert_uint_eq(multipath(rig, 5, "sources=2 destinations=3 path_count=4")->table.count,
			  4);
	ck_assert_uint_eq(multipath(rig, 5, "sources=2")->status, 0x600);
	ck_assert_uint_eq(multipath(rig, 4, "sources=2 destinations=3")->status, 0x200);
	ck_assert_uint_eq(multipath(rig, 9, "sources=2 destinations=7")->status, 0x500);
	sa_rig_free(rig);
}
END_TEST

START_TEST(a_route_under_repair_gets_what_any_cable_can_carry)
{
	for (unsigned mixed = 0; mixed < 2; mixed++) {
		struct sa_rig *rig = sa_rig_new(SMALL, DIALECT_INFINIBAND, NULL);

		uplink(rig, 3, 6)->mtu -= mixed;
		fabric_disconnect(rig->fabric, uplink(rig, 1, 6) - rig->fabric->ports);
		sa_rig_publish(rig);
		ck_assert_uint_eq(rig_field(path(rig, 1, 6, "reversible=1"), 0, "mtu"), 5 - mixed);
		sa_rig_free(rig);
	}
}
END_TEST

SUITE("sa paths", any_slow_cable_shows_in_the_paths_that_cross_it,
      the_kernels_question_gets_a_whole_path, the_worst_link_either_way_sets_mtu_and_rate,
      selectors_lower_a_value_or_find_nothing, an_older_adapter_gets_a_rate_that_it_knows,
      lanes_have_no_say_in_the_sl, several_lids_give_distinct_paths_first,
      other_subnets_lie_beyond_a_router_and_groups_at_their_mlid, a_multipath_joins_two_sets,
      a_raw_path_has_no_key_and_stays_within_a_partition, a_rule_may_choose_a_paths_key_and_limits,
      a_route_under_repair_gets_what_any_cable_can_carry)
