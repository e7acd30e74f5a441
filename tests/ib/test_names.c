#include <glib.h>

#include "ib/names.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

static const char site[] =
	"Switch 8 \"S-00000000000000a0\" # \"MF0;sw:X/1\" base port 0 lid 1 lmc 0\n"
	"[1] \"H-0000000000000010\"[1]\n[2] \"H-0000000000000010\"[2]\n"
	"[3] \"H-0000000000000020\"[1]\n[4] \"H-0000000000000030\"[1]\n[5] "
	"\"H-0000000000000040\"[1]\n"
	"Ca 2 \"H-0000000000000010\" # \"dual mlx5_0 \"\n"
	"[1](11) \"S-00000000000000a0\"[1] # lid 4 lmc 1\n[2](12) \"S-00000000000000a0\"[2] # lid "
	"6 lmc 1\n"
	"Ca 1 \"H-0000000000000020\" # \"twin HCA-1\"\n[1](21) \"S-00000000000000a0\"[3] # lid 8 "
	"lmc 0\n"
	"Ca 1 \"H-0000000000000030\" # \"twin HCA-2\"\n[1](31) \"S-00000000000000a0\"[4] # lid 9 "
	"lmc 0\n"
	"Ca 1 \"H-0000000000000040\" # \"\"\n[1](41) \"S-00000000000000a0\"[5] # lid 10 lmc 0\n";

START_TEST(every_form_of_name_resolves)
{
	static const struct {
		const char *name;
		node_id node;
		int port;
	} cases[] = {
		{ "MF0;sw:X/1", 0, -1 },
		{ "MF0;sw:X/1/7", 0, 7 },
		{ "1", 0, -1 },
		{ "1:3", 0, 3 },
		{ "0xa0[0]", 0, 0 },
		{ "S-00000000000000a0", 0, -1 },
		{ "dual", 1, -1 },
		{ "DUAL[2]", 1, 2 },
		{ "dual mlx5_0", 1, -1 },
		{ "dual mlx5_0 [1]", 1, 1 },
		{ "7", 1, 2 },
		{ "0x12", 1, 2 },
		{ "0000:0000:0000:0010", 1, -1 },
		{ "0x9", 3, 1 },
		{ "twin HCA-2:1", 3, 1 },
	};
	struct fabric *fabric = sample_fabric(site);
	struct error err = { "" };

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		node_id node;
		port_id port;

		ck_assert_msg(!names_resolve(fabric, cases[i].name, &node, &port, &err), "%s",
			      err.text);
		ck_assert_msg(node == cases[i].node &&
				      port == (cases[i].port < 0 ?
						       NO_PORT :
						       port_id_of(fabric, node, cases[i].port)),
			      "%s", cases[i].name);
	}
	shared_release(fabric);
}
END_TEST

START_TEST(wrong_names_are_refused)
{
	static const char *const cases[][2] = {
		{ "twin", "twin HCA-1 (0x0000000000000020), twin HCA-2 (0x0000000000000030)" },
		{ "du", "no node is called \"du\"" },
		{ "", "no node" },
		{ "99", "no node" },
		{ "dual[3]", "has no port 3" },
		{ "dual[0]", "has no port 0" },
		{ "\033[2J", "\"?[2J\"" },
		{ "0x40", "no node" },
		{ "10", "no node" },
	};
	struct fabric *fabric = sample_fabric(site);
	struct error err;
	node_id node;
	port_id port;

	fabric_remove_node(fabric, 4);
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		ck_assert_int_lt(names_resolve(fabric, cases[i][0], &node, &port, &err), 0);
		ck_assert_contains(err.text, cases[i][1]);
	}
	shared_release(fabric);
}
END_TEST

START_TEST(cables_are_named_by_both_ends)
{
	struct fabric *fabric = sample_fabric(site);

	ck_assert(
		g_str_equal(cable_name(fabric, 5).text, "MF0;sw:X/1[5] <-> 0x0000000000000040[1]"));
	ck_assert(g_str_equal(cable_name(fabric, 6).text, "MF0;sw:X/1[6]"));
	shared_release(fabric);
}
END_TEST

SUITE("names", every_form_of_name_resolves, wrong_names_are_refused, cables_are_named_by_both_ends)
