#include <glib.h>

#include "ib/lids.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

/* Hosts 0 and 1 on leaf0, and 2 and 3 on leaf1, with two spines. */
static const char small[] = "fattree2:4:2";

static struct port *host(const struct fabric *fabric, node_id node)
{
	return port_of(fabric, node, 1);
}

START_TEST(new_lids_go_out_switch_by_switch)
{
	struct fabric *fabric = sample_addressed(small, 0), *wide = sample_addressed(small, 2);
	static const char *const names[] = { "leaf0",	  "node00000", "node00001", "leaf1",
					     "node00002", "node00003", "spine0",    "spine1" };
	static const lid_t wide_lids[] = { 1, 4, 8, 2, 12, 16, 3, 20 };

	for (unsigned i = 0; i < G_N_ELEMENTS(names); i++) {
		ck_assert_uint_eq(sample_lid(fabric, names[i]), i + 1);
		ck_assert_uint_eq(sample_lid(wide, names[i]), wide_lids[i]);
	}
	shared_release(fabric);
	shared_release(wide);
}
END_TEST

START_TEST(claims_rank_as_promised)
{
	struct fabric *fabric = sample_fabric(small);
	struct lid_claim pinned[] = { { host(fabric, 3)->guid, 50 }, { 0xdead, 1 } };
	struct lid_claim remembered[] = { { host(fabric, 1)->guid, 40 },
					  { host(fabric, 2)->guid, 60 },
					  { 0xbeef, 2 } };

	host(fabric, 0)->lid = host(fabric, 1)->lid = 40;
	host(fabric, 2)->lid = 50;
	port_of(fabric, 6, 0)->lid = port_of(fabric, 7, 0)->lid = 70;
	ck_assert_uint_eq(lids_assign(fabric, &(struct lid_rules){ .pinned = pinned,
								   .pinned_count = 2,
								   .remembered = remembered,
								   .remembered_count = 3 }),
			  0);
	ck_assert_uint_eq(host(fabric, 3)->lid, 50);
	ck_assert_uint_eq(host(fabric, 2)->lid, 60);
	ck_assert_uint_eq(host(fabric, 1)->lid, 40);
	ck_assert_uint_eq(sample_lid(fabric, "spine0"), 70);
	ck_assert_uint_eq(sample_lid(fabric, "leaf0"), 3);
	ck_assert_uint_eq(host(fabric, 0)->lid, 4);
	shared_release(fabric);
}
END_TEST

START_TEST(a_full_space_takes_remembered_lids_but_not_pinned_ones)
{
	struct fabric *fabric = sample_fabric(small);
	struct lid_claim pinned = { 0xdead, 1 }, remembered = { 0xbeef, 2 };

	fabric->nodes[sample_node(fabric, "spine0")].lft_cap = 9;
	ck_assert_uint_eq(lids_assign(fabric, &(struct lid_rules){ .pinned = &pinned,
								   .pinned_count = 1,
								   .remembered = &remembered,
								   .remembered_count = 1 }),
			  1);
	ck_assert_uint_ne(sample_lid(fabric, "spine1"), 0);
	ck_assert_uint_eq(host(fabric, 2)->lid, 2);
	ck_assert_uint_eq(host(fabric, 3)->lid, 0);
	shared_release(fabric);
}
END_TEST

START_TEST(reserved_lids_yield_only_to_a_running_port_or_a_shortage)
{
	struct fabric *fabric = sample_fabric(small);
	struct lid_rules rules = { .reserved = (lid_t[]){ 1, 40, 41 }, .reserved_count = 3 };

	host(fabric, 0)->lid = 40;
	host(fabric, 0)->state = PORT_ACTIVE;
	host(fabric, 1)->lid = 41;
	host(fabric, 1)->state = PORT_INIT;
	ck_assert_uint_eq(lids_assign(fabric, &rules), 0);
	ck_assert_uint_eq(sample_lid(fabric, "leaf0"), 2);
	ck_assert_uint_eq(host(fabric, 0)->lid, 40);
	ck_assert_uint_eq(host(fabric, 1)->lid, 3);
	rules.limit = 8;
	ck_assert_uint_eq(lids_assign(fabric, &rules), 0);
	shared_release(fabric);
}
END_TEST

START_TEST(any_start_ends_valid_and_then_stays)
{
	for (unsigned seed = 0; seed < 100; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		struct fabric *fabric = sample_fabric("torus:3x3:3,shuffle");
		struct lid_rules rules = { .lmc = seed % 4, .limit = 400 };
		bool used[401] = { false };

		for (port_id id = 0; id < fabric->port_count; id++)
			fabric->ports[id].lid = g_rand_int_range(random, 0, seed % 2 ? 40 : 70000);
		ck_assert_uint_eq(lids_assign(fabric, &rules), 0);

		struct fabric *again = fabric_copy(fabric);

		lids_assign(again, &rules);
		for (port_id id = 0; id < fabric->port_count; id++) {
			const struct port *port = &fabric->ports[id];
			lid_t span = 1U << port->lmc;

			if (!port_is_addressable(fabric, id))
				continue;
			ck_assert_msg(port->lid && port->lid % span == 0 &&
					      port->lid + span <= 401 &&
					      port->lid == again->ports[id].lid,
				      "seed %u", seed);
			for (lid_t lid = port->lid; lid < port->lid + span; used[lid++] = true)
				ck_assert_msg(!used[lid], "seed %u", seed);
		}
		shared_release(again);
		shared_release(fabric);
	}
}
END_TEST

SUITE("lids", new_lids_go_out_switch_by_switch, claims_rank_as_promised,
      a_full_space_takes_remembered_lids_but_not_pinned_ones,
      reserved_lids_yield_only_to_a_running_port_or_a_shortage, any_start_ends_valid_and_then_stays)
