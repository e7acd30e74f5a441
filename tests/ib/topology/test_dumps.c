#include <glib.h>

#include "ib/topology/dumps.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

/* One switch with LID 1, and hosts with LIDs 2 and 3. */
#define STAR "torus:1:2"
#define HEADING "Unicast lids [0x0-0x3] of switch Lid 1 guid 0x0002c90300000010 (sw0):\n"

static int read_tables(const struct fabric *fabric, const char *text, struct routes **routes,
		       struct error *err)
{
	FILE *in = fmemopen((void *)text, strlen(text), "r");
	int result = dumps_read_tables(in, "lfts", fabric, routes, err);

	fclose(in);
	return result;
}

static int read_lanes(struct lane_dump *lanes, bool maps, const char *text, struct error *err)
{
	FILE *in = fmemopen((void *)text, strlen(text), "r");
	int result = (maps ? lane_dump_read_maps : lane_dump_read_levels)(lanes, in, "lanes", err);

	fclose(in);
	return result;
}

START_TEST(every_tool_is_read)
{
	static const char *const dumps[] = {
		HEADING "  Lid  Out   Destination\n       Port     Info \n0x0001 000 : (Switch "
			"portguid 0x1: 'Unicast lids')\n"
			"0x0002 255 : (path #0 - illegal port)\n0x0003 002 : (Channel Adapter)\n2 "
			"valid lids dumped \n"
			"ibroute: iberror: failed\nMulticast mlids [0xc000-0xc3ff] of switch Lid 1 "
			"guid 0x10 (sw0):\n0xc000   x x\n",
		"\xef\xbb\xbfUnicast lids [0x0-0x3] of switch DR path slid 0; dlid 0; 0,1 guid "
		"0x0002C90300000010 (sw0):\r\n"
		"0x0001 000\r\r\n  0X0003\t002\r\n0x0999 001",
		"Unicast lids [0-3] of switch Lid 1 guid 0x0002c90300000010 ('sw0'):\n0x0001 000 # "
		"Switch\n0x0003 002 # Channel\n3 lids dumped\n",
		"Unicast\xc2\xa0lids of switch guid 0x2c90300000010\r0x0001 000\r0x0003 002\r",
		"osm_ucast_mgr_dump_ucast_routes: Switch 0x0002c90300000010\nLID    : Port : Hops "
		": Optimal\n"
		"0x0001 : 000  : 00   : yes\n0x0002 : UNREACHABLE\n0x0003 : 002  : 01   : yes\n",
	};
	struct fabric *fabric = sample_addressed(STAR, 0);

	for (size_t i = 0; i < G_N_ELEMENTS(dumps); i++) {
		struct routes *routes;
		struct error err = { "" };

		ck_assert_msg(!read_tables(fabric, dumps[i], &routes, &err), "%s", err.text);
		ck_assert_mem_eq(routes->lft[2]->port, "\xff\x00\xff\x02", 4);
		shared_release(routes);
	}
	shared_release(fabric);
}
END_TEST

START_TEST(broken_tables_are_refused)
{
	g_autofree char *long_line = g_strnfill(5000, 'x');
	const char *const cases[][2] = {
		{ "hello\n", "lfts: it holds no unicast table" },
		{ "0x0001 000\n", "lfts:1: an entry comes before" },
		{ HEADING "0x0001\n", "lfts:2: this entry is unreadable" },
		{ HEADING "0x0001 256\n", "lfts:2: this entry is unreadable" },
		{ HEADING "0x0001 0x2\n", "lfts:2: this entry is unreadable" },
		{ HEADING "0x0002 001\n" HEADING "0x0002 002\n",
		  "lfts:4: this switch has another entry for LID 2" },
		{ "Unicast lids [0x0-0x3] of switch Lid 1\n",
		  "lfts:1: this heading names no switch" },
		{ "Unicast lids of switch Lid 1 guid 0x77\n",
		  "lfts:1: the topology has no switch 0x0000000000000077" },
		{ "Unicast lids of switch Lid 7 guid 0x2c90300000010\n",
		  "sw0 has LID 7 here, but 1 in the topology" },
		{ long_line, "lfts:1: this line holds a NUL, or over" },
	};
	struct fabric *fabric = sample_addressed(STAR, 0);

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct routes *routes;
		struct error err = { "" };

		ck_assert_int_lt(read_tables(fabric, cases[i][0], &routes, &err), 0);
		ck_assert_contains(err.text, cases[i][1]);
	}
	shared_release(fabric);
}
END_TEST

START_TEST(what_is_written_reads_back_and_verifies)
{
	struct fabric *fabric = sample_addressed("torus:5x5:1", 1);
	struct routes *routes = sample_routes(fabric, 4), *read;
	g_autofree char *tables = sample_output(dumps_write_tables(fabric, routes, out));
	g_autofree char *levels = sample_output(dumps_write_levels(fabric, routes, out));
	g_autofree char *maps = sample_output(dumps_write_maps(fabric, routes, out));
	struct lane_dump *lanes = lane_dump_new(fabric);
	struct traffic traffic = lane_dump_traffic(lanes);
	struct verdict verdict;

	ck_assert_ptr_nonnull(routes->lanes);
	ck_assert_int_eq(read_tables(fabric, tables, &read, NULL), 0);
	ck_assert(!read_lanes(lanes, false, levels, NULL) && !read_lanes(lanes, true, maps, NULL));
	for (node_id node = 0; node < fabric->node_count; node++)
		for (lid_t lid = 1; lid <= routes->top; lid++)
			ck_assert_uint_eq(routes_port(read, node, lid),
					  routes_port(routes, node, lid));
	ck_assert_uint_eq(traffic.levels(lanes, 1, routes->top), 1);
	ck_assert(verify_traffic(fabric, read, &traffic, &verdict));
	ck_assert(!verify_routes(fabric, read, VERIFY_LOOPS, NULL));
	lane_dump_free(lanes);
	shared_release(read);
	shared_release(routes);
	shared_release(fabric);
}
END_TEST

START_TEST(lanes_go_by_sender_and_port)
{
	struct fabric *fabric = sample_addressed(STAR, 0);
	struct lane_dump *lanes = lane_dump_new(fabric);
	struct traffic traffic = lane_dump_traffic(lanes);
	struct error err;

	ck_assert_int_eq(read_lanes(lanes, false,
				    "# SLs\n0 3 1\n2 3 4\n2 3 5\n0x0002c90300000030 2 6\n", NULL),
			 0);
	ck_assert_uint_eq(traffic.levels(lanes, sample_port(fabric, "2"), 3), 0x30);
	ck_assert_uint_eq(traffic.levels(lanes, sample_port(fabric, "1"), 3), 0x02);
	ck_assert_uint_eq(traffic.levels(lanes, sample_port(fabric, "3"), 2), 0x40);
	ck_assert_uint_eq(traffic.levels(lanes, sample_port(fabric, "3"), 1), 0x01);
	ck_assert_int_eq(
		read_lanes(lanes, true, "0x0002c90300000010 1 2 0x3f 0 0 0 0 0 0 0\n", NULL), 0);
	ck_assert(traffic.lane(lanes, 2, 1, 2, 0) == 3 && traffic.lane(lanes, 2, 1, 2, 1) == 15);
	ck_assert_uint_eq(traffic.lane(lanes, 2, 0, 2, 9), 1);
	ck_assert_int_lt(read_lanes(lanes, false, "\n2 3 16\n", &err), 0);
	ck_assert_contains(err.text, "lanes:2: a line is a sender");
	ck_assert_int_lt(read_lanes(lanes, false, "9 3 1\n", &err), 0);
	ck_assert_contains(err.text, "no such sender");
	ck_assert_int_lt(read_lanes(lanes, true, "0x0002c90300000010 1 2 0x3f\n", &err), 0);
	ck_assert_contains(err.text, "eight bytes");
	lane_dump_free(lanes);
	shared_release(fabric);
}
END_TEST

SUITE("dumps", every_tool_is_read, broken_tables_are_refused,
      what_is_written_reads_back_and_verifies, lanes_go_by_sender_and_port)
