#include <glib.h>

#include "ib/guid_index.h"
#include "ib/routes.h"
#include "ib/wire.h"
#include "tests/support/suite.h"

START_TEST(a_field_changes_its_own_bits_only)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (unsigned round = 0; round < 2000; round++) {
		unsigned bit = g_rand_int(random) % 8, bits = 1 + g_rand_int(random) % (64 - bit);
		uint64_t value = (uint64_t)g_rand_int(random) << 32 | g_rand_int(random);
		uint8_t background = round % 2 ? 0xff : 0, bytes[12];

		field_put(memset(bytes, background, sizeof(bytes)), FIELD(2, bit, bits), value);
		for (unsigned at = 0, first = 16 + bit; at < 8 * sizeof(bytes); at++)
			ck_assert_uint_eq(bytes[at / 8] >> (7 - at % 8) & 1,
					  at >= first && at < first + bits ?
						  value >> (first + bits - 1 - at) & 1 :
						  background & 1U);
		ck_assert_uint_eq(field_get(bytes, FIELD(2, bit, bits)),
				  value & UINT64_MAX >> (64 - bits));
	}
}
END_TEST

START_TEST(a_guid_index_agrees_with_an_array)
{
	enum { GUIDS = 500 };
	g_autoptr(GRand) random = g_rand_new_with_seed(2);
	struct guid_index *index = NULL, *early = NULL;
	uint32_t values[GUIDS], early_values[GUIDS];

	memset(values, 0xff, sizeof(values));
	for (uint32_t step = 0; step < 20000; step++) {
		unsigned which = g_rand_int(random) % GUIDS;

		values[which] = step % 3 ? step : UINT32_MAX;
		guid_index_set(&index, (which + UINT64_C(1)) << 40, values[which]);
		if (step == 300) {
			early = shared_hold(index);
			memcpy(early_values, values, sizeof(values));
		}
	}
	for (unsigned which = 0; which < GUIDS; which++) {
		ck_assert_uint_eq(guid_index_find(index, (which + UINT64_C(1)) << 40),
				  values[which]);
		ck_assert_uint_eq(guid_index_find(early, (which + UINT64_C(1)) << 40),
				  early_values[which]);
	}
	shared_release(index);
	shared_release(early);
}
END_TEST

START_TEST(rate_codes_are_not_in_order_of_speed)
{
	struct link_rate rate;

	ck_assert(rate_parse("4xfdr10 and more", &rate));
	ck_assert_str_eq(rate_name(rate).text, "4xFDR10");
	ck_assert(!rate_parse("5xEDR", &rate) && !rate_parse("4xEDRA", &rate));
	ck_assert_uint_eq(rate_code(rate_mbps((struct link_rate){ 4, SPEED_FDR })), 12);
	ck_assert_uint_eq(rate_code(rate_mbps((struct link_rate){ 4, SPEED_NDR })), 21);
	ck_assert_uint_eq(rate_code(rate_mbps((struct link_rate){ 4, SPEED_XDR })), 23);
	ck_assert_uint_eq(rate_code(75000), 8);
	ck_assert_uint_eq(mtu_bytes(mtu_code(10240)), 10240);
}
END_TEST

START_TEST(an_index_passes_to_a_newcomer_and_not_to_copies)
{
	struct fabric *fabric = fabric_new(DIALECT_INFINIBAND);
	node_id host = fabric_add_node(fabric, NODE_ADAPTER, 10, 1),
		leaf = fabric_add_node(fabric, NODE_SWITCH, 20, 4);

	fabric_set_port_guid(fabric, port_id_of(fabric, host, 1), 11);
	fabric_connect(fabric, port_id_of(fabric, host, 1), port_id_of(fabric, leaf, 2));
	struct fabric *copy = fabric_copy(fabric);

	fabric_remove_node(fabric, host);
	ck_assert_uint_eq(fabric_size(fabric).cables, 0);
	fabric_reuse_node(fabric, host, NODE_ADAPTER, 30);
	ck_assert_uint_eq(fabric_find_node(fabric, 30), host);
	ck_assert_uint_eq(fabric_find_node(fabric, 10), NO_NODE);
	ck_assert_uint_eq(fabric_find_port(fabric, 11), NO_PORT);
	ck_assert_uint_eq(fabric_find_node(copy, 10), host);
	ck_assert_uint_eq(fabric_size(copy).cables, 1);
	shared_release(fabric);
	shared_release(copy);
}
END_TEST

START_TEST(routes_share_tables_until_one_changes)
{
	struct routes *routes = routes_new(2, 10);

	routes_edit(routes, 0)[5] = 1;
	routes_edit(routes, 1)[5] = 2;
	struct routes *copy = routes_copy(routes, 3, 20), *larger = routes_copy(routes, 2, 100);

	routes_edit(copy, 1)[5] = 3;
	ck_assert_ptr_eq(copy->lft[0], routes->lft[0]);
	ck_assert_uint_eq(routes_port(routes, 1, 5), 2);
	ck_assert_uint_eq(routes_port(larger, 1, 5), 2);
	ck_assert_uint_eq(routes_port(larger, 1, 100), NO_ROUTE);
	shared_release(routes);
	shared_release(copy);
	shared_release(larger);
}
END_TEST

START_TEST(differing_blocks_are_found_wherever_they_lie)
{
	enum { BLOCKS = 70 };
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (unsigned round = 0; round < 300; round++) {
		unsigned end = 1 + round % BLOCKS, expected = 0;
		g_autofree uint8_t *a = g_malloc0_n(end, LFT_BLOCK),
				   *b = g_malloc0_n(end, LFT_BLOCK);
		bool differs[BLOCKS + 1] = { false };

		for (unsigned count = round % 5; count--;) {
			unsigned lid = g_rand_int_range(random, 0, (int)end * LFT_BLOCK);

			b[lid] = differs[lid / LFT_BLOCK] = true;
		}
		for (unsigned from = 0; from <= end; from = ++expected) {
			while (expected < end && !differs[expected])
				expected++;
			ck_assert_uint_eq(table_next_difference(a, b, from, end), expected);
		}
	}
}
END_TEST

SUITE("model", a_field_changes_its_own_bits_only, a_guid_index_agrees_with_an_array,
      rate_codes_are_not_in_order_of_speed, an_index_passes_to_a_newcomer_and_not_to_copies,
      routes_share_tables_until_one_changes, differing_blocks_are_found_wherever_they_lie)
