/* Topologies that are lists of cables: iblinkinfo, .lst, opareport, and cabling plans. */
#include <glib.h>

#include "ib/names.h"
#include "ib/topology/topology.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

#define UP "==( 4X  25.78125 Gbps Active/  LinkUp)==> "
#define DOWN "==(   Down/ Polling)==>   [  ] \"\" ( )\n"

#define SWITCH_SECTION                                                                             \
	"Switch: 0x00000000000000a0 leaf:\n"                                                       \
	"   1  1[  ] " UP "2  1[  ] \"a mlx5_0\" ( )\n"                                            \
	"   1  2[  ] " DOWN "   1 18[  ] " UP "3  1[  ] \"b mlx5_0\" ( )\n"

static const char plain[] =
	"CA: a mlx5_0:\n"
	"   0x11 2  1[  ] " UP "1  1[  ] \"leaf\" ( )\n" SWITCH_SECTION "CA: b mlx5_0:\n"
	"   0x21 3  1[  ] " UP "1 18[  ] \"leaf\" ( )\n";

static const char by_line[] = "0x11 \"  a mlx5_0\" 2  1[  ] " UP "0xa0 1  1[  ] \"leaf\" ( )\n"
			      "0xa0 \"      leaf\" 1  1[  ] " UP "0x11 2  1[  ] \"a mlx5_0\" ( )\n"
			      "0xa0 \"      leaf\" 1  2[  ] " DOWN
			      "0xa0 \"      leaf\" 1 18[  ] " UP "0x21 3  1[  ] \"b mlx5_0\" ( )\n"
			      "0x21 \"  b mlx5_0\" 3  1[  ] " UP "0xa0 1 18[  ] \"leaf\" ( )\n";

#define LEAF(port)                                                                                 \
	"{ SW Ports:24 SystemGUID:a0 NodeGUID:a0 PortGUID:a0 VenID:2C9 DevID:C738 Rev:0 {leaf} "   \
	"LID:0001 PN:" port " } "
#define HOST(name, n, lid)                                                                         \
	"{ CA-SM Ports:02 SystemGUID:" n "3 NodeGUID:" n "0 PortGUID:" n "1 VenID:2C9 "            \
	"DevID:101B0000 Rev:0 {" name " mlx5_0} LID:" lid " PN:01 } "
#define LINK(from, to) from to "PHY=4x LOG=ACT SPD=25\n"
#define FROM_LEAF LINK(LEAF("01"), HOST("a", "1", "2")) LINK(LEAF("12"), HOST("b", "2", "3"))

static const char lst[] =
	FROM_LEAF LINK(HOST("a", "1", "2"), LEAF("01")) LINK(HOST("b", "2", "3"), LEAF("12"));

static const char xml[] =
	"<?xml version=\"1.0\"?>\n<Report>\n"
	"<Nodes><Node><NodeGUID>0xa0</NodeGUID><NodeType>SW</NodeType><NodeDesc>leaf</NodeDesc>"
	"<Port><PortNum>0</PortNum></Port></Node></Nodes>\n"
	"<LinkSummary>\n<Link><Rate>100g</Rate>\n"
	"<Port><NodeGUID>0xa0</NodeGUID><PortNum>1</PortNum></Port>\n"
	"<Port><NodeGUID>0x10</NodeGUID><PortNum>1</PortNum><NodeType>FI</NodeType>"
	"<NodeDesc>a mlx5_0</NodeDesc></Port></Link>\n"
	"<Link><Port><PortNum>18</PortNum><NodeDesc>leaf</NodeDesc></Port>\n"
	"<Port><NodeType>FI</NodeType><NodeDesc>b mlx5_0</NodeDesc></Port></Link>\n"
	"</LinkSummary>\n</Report>\n";

static const char ibdm[] = "MSB7700 leaf CFG: main=4x\n"
			   "   P1 -4x-25G-> HCA_1 a mlx5_0/P1\n"
			   "   P18 -4x-25G-> HCA_1 b mlx5_0/P1 # spare\n\n"
			   "HCA_1 a\n"
			   "   mlx5_0/P1 -> MSB7700 LEAF U1/P1\n";

static const char ndt[] = "rack,#Fields:StartDevice,StartPort,EndDevice,EndPort,Speed\n"
			  "r1,leaf,Port 1,a,a mlx5_0,100000\n"
			  "r1,leaf,Port 2,,,\n"
			  "r2,b mlx5_0,Port 1,LEAF,Port 18,100000\n";

#define CABLES(rate) "leaf[1] <-> a mlx5_0[1] " rate "\nleaf[18] <-> b mlx5_0[1] " rate "\n"

static char *edit(const char *text, const char *from, const char *to)
{
	GString *copy = g_string_new(text);

	ck_assert_msg(!*from || g_string_replace(copy, from, to, 0), "no \"%s\" to replace", from);
	return g_string_free(copy, false);
}

/* As seen from the switches. */
static void assert_cables(const char *text, const char *expected)
{
	struct fabric *fabric = sample_fabric(text);
	g_autoptr(GString) cables = g_string_new(NULL);

	for (port_id id = 0; id < fabric->port_count; id++)
		if (node_is_switch(node_of(fabric, id)) && fabric->ports[id].peer != NO_PORT)
			g_string_append_printf(cables, "%s %s\n", cable_name(fabric, id).text,
					       rate_name(fabric->ports[id].rate).text);
	ck_assert_msg(g_str_equal(cables->str, expected), "%s\ngave\n%s", text, cables->str);
	shared_release(fabric);
}

START_TEST(every_kind_reads_alike_however_it_was_saved)
{
	static const char *const texts[] = { plain, SWITCH_SECTION, by_line, lst, FROM_LEAF,
					     xml,   ibdm,	    ndt };
	static const char *const line_ends[] = { "\n", "\n\n", "  \n  " };

	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
		for (size_t j = 0; j < G_N_ELEMENTS(line_ends); j++) {
			g_autofree char *edited = edit(texts[i], "\n", line_ends[j]);
			g_autofree char *logged =
				g_strconcat("Hall B cabling\n[root@a ~]# cat saved\n", edited,
					    "[root@a ~]#\n", NULL);

			assert_cables(logged, texts[i] == xml ? CABLES("4x25G") : CABLES("4xEDR"));
		}
}
END_TEST

START_TEST(addresses_and_sizes_are_kept)
{
	static const char *const texts[] = { plain, by_line, lst };

	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
		struct fabric *fabric = sample_fabric(texts[i]);
		const struct node *host = node_of(fabric, sample_port(fabric, "b"));

		ck_assert(sample_lid(fabric, "leaf") == 1 && sample_lid(fabric, "b") == 3);
		ck_assert_uint_eq(fabric_find_port(fabric, 0x21), sample_port(fabric, "b"));
		ck_assert_uint_eq(node_of(fabric, fabric_find_port(fabric, 0xa0))->port_count,
				  texts[i] == lst ? 36 : 18);
		ck_assert(texts[i] != lst || (host->guid == 0x20 && host->system_guid == 0x23 &&
					      host->device_id == 0x101b));
		shared_release(fabric);
	}
}
END_TEST

START_TEST(other_spellings_are_read)
{
	static const char *const cases[][4] = {
		{ plain, "25.78125 Gbps", "10.0 Gbps (FDR10)", CABLES("4xFDR10") },
		{ plain, "4X  25.78125", "2X 106.25", CABLES("2xNDR") },
		{ plain, "LinkUp)", "LinkUp) (HOQ:16 VL_Stall:7)", CABLES("4xEDR") },
		{ plain, "18[  ]", "18[ 7]", CABLES("4xEDR") },
		{ plain, "Switch:", "Switch", CABLES("4xEDR") },
		{ plain, "[  ] \"\" ( )", "\"Port not available\"", CABLES("4xEDR") },
		{ lst, "SPD=25", "SPD=FDR10", CABLES("4xFDR10") },
		{ lst, " SPD=25", "", CABLES("4xSDR") },
		{ ibdm, "-4x-25G->", "-12x-5G->", CABLES("12xDDR") },
		{ ndt, ",", ";", CABLES("4xEDR") },
		{ ndt, ",", "\t", CABLES("4xEDR") },
		{ ndt, "r1,", "\"one, \"\"two\"\"\nthree\",", CABLES("4xEDR") },
		{ ndt, "StartPort", "\"start port\"", CABLES("4xEDR") },
		{ ndt, "a,a mlx5_0", "a,mlx5_0/P1", CABLES("4xEDR") },
		{ ndt, "Port 18", "Port 1/9/2", CABLES("4xEDR") },
		{ ndt, "r2,", "#r0,leaf,Port 9,c,c ib0\n,,,,,\n#2,", CABLES("4xEDR") },
		{ xml, "100g", "37.5g",
		  "leaf[1] <-> a mlx5_0[1] 3x12.5G\nleaf[18] <-> b mlx5_0[1] 4x25G\n" },
		{ "StartDevice,StartPort,EndDevice,EndPort\nh,1,core,Blade 6_Port 2/20\n", "", "",
		  "core/L06/U2[20] <-> h[1] 4xSDR\n" },
		{ "Any s\n P1 -> HCA_2 h U2/P1\n", "", "", "s[1] <-> h HCA-2[1] 4xSDR\n" },
		{ "Any s\n P1 -> Any h P1\n P2 -> Any core L1/P2\n", "", "",
		  "s[1] <-> h[1] 4xSDR\ns[2] <-> core/L1[2] 4xSDR\ncore/L1[2] <-> s[2] 4xSDR\n" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *text = edit(cases[i][0], cases[i][1], cases[i][2]);

		assert_cables(text, cases[i][3]);
	}
}
END_TEST

START_TEST(a_description_cannot_pass_for_syntax)
{
	static const char *const texts[] = { plain, by_line, lst };
	static const char *const names[] = { "x,StartDevice,StartPort,", "x\" 9 9[ ] \"y",
					     "x} LID:9", "x ==( y:" };

	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
		for (size_t j = 0; j < G_N_ELEMENTS(names); j++) {
			g_autofree char *text = edit(texts[i], "a mlx5_0", names[j]);
			g_autofree char *cables = edit(CABLES("4xEDR"), "a mlx5_0", names[j]);

			assert_cables(text, cables);
		}
}
END_TEST

START_TEST(broken_files_are_refused_with_line_and_cause)
{
	static const char *const cases[][4] = {
		{ plain, "CA: b mlx5_0:\n", "", "t:7: this port is not under its node's" },
		{ plain, "1 18[  ] \"leaf\" ( )", "1 18[  ] \"le", "t:8: this line of the output" },
		{ plain, "0x21 3", "0x21 4", "t:6: no line gives this cable from port 1 of b" },
		{ SWITCH_SECTION, "3  1[", "3 19[", "t:4: no line gives this cable from port 19" },
		{ SWITCH_SECTION SWITCH_SECTION, "", "", "t:6: an earlier line has the same" },
		{ by_line, "0x21 \"  b", "0x22 \"  b", "t:4: no line gives this cable" },
		{ lst, LINK(HOST("b", "2", "3"), LEAF("12")), "", "t:2: leaf[18] is cabled to 0x" },
		{ lst, "PN:12 } PHY", "PN:1", "t:4: this line of the link list is incomplete" },
		{ lst, "PN:12", "PN:FF", "t:2: a node has 1 to 254 ports" },
		{ lst, "PN:12", "PN:00", "t:2: port 0 cannot hold a cable" },
		{ xml, "</Report>", "", "t:12: the XML is damaged" },
		{ xml, "<Report>", "<!DOCTYPE a><Report>", "t:2: a DOCTYPE" },
		{ xml, "<PortNum>18</PortNum>", "", "t:8: a Link needs two Ports" },
		{ xml, ">0x10<", ">ten<", "t:7: \"ten\" is no valid NodeGUID" },
		{ xml, ">0x10<", ">0xa0<",
		  "t:5: a node here has the GUID or name of one of another" },
		{ "<Report>xxxx", "x", "<a><a><a><a><a><a><a><a>", "t:1: elements nest more" },
		{ ibdm, "U1/P1", "U1/P2",
		  "t:6: a mlx5_0[1] is listed twice, with a cable to leaf[1]" },
		{ ibdm, "MSB7700 leaf CFG: main=4x\n", "", "t:1: this cable is under no system" },
		{ ibdm, "-> MSB7700 LEAF U1/P1", "", "t:6: this cable is unreadable" },
		{ ibdm, "U1/P1", "U1/Q1", "t:6: \"U1/Q1\" names no port" },
		{ ndt, "EndPort", "Other", "t:1: the sheet has no column headed EndPort" },
		{ ndt, "Port 18", "Port 9/2", "t:4: \"Port 9/2\" names no port" },
		{ ndt, "Port 18", "Port 1", "t:4: leaf[1] is listed twice" },
		{ ndt, "Port 18", "", "t:4: one end of this cable has no port" },
		{ ndt, ",LEAF,Port 18,100000", "", "t:4: this line of the sheet is incomplete" },
		{ ndt, "r2", "\"r2", "t:4: a quote here is never closed" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *text = edit(cases[i][0], cases[i][1], cases[i][2]);
		struct fabric *fabric = NULL;
		struct error err = { "" };

		ck_assert_msg(topology_parse("t", text, DIALECT_INFINIBAND, &fabric, &err) < 0,
			      "case %zu", i);
		ck_assert_contains(err.text, cases[i][3]);
	}
}
END_TEST

SUITE("listings", every_kind_reads_alike_however_it_was_saved, addresses_and_sizes_are_kept,
      other_spellings_are_read, a_description_cannot_pass_for_syntax,
      broken_files_are_refused_with_line_and_cause)
