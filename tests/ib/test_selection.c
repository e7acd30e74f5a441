#include "ib/selection.h"
#include "sm/core/roll.h"
#include "tests/support/suite.h"

/* GUIDs count from 0x101. Each adapter's port 1 is cabled to the first switch. */
static struct fabric *site(void)
{
	static const char *const switches[] = {
		"MF0;Leaf1:MQM8700/U1",	   "leaf11", "leaf12", "MF0;core:MCS8500/L01/U1",
		"MF0;core:MCS8500/S01/U1", "Quantum Mellanox Technologies", "Quantum Mellanox Technologies",
	}, *const adapters[] = {
		"gpu01 mlx5_0", "gpu01 mlx5_1", "gpu02 mlx5_0", "gpu02 mlx5_1", "gpu03.site mlx5_0",
		"MT4123 ConnectX6", "MT4123 ConnectX6", "io", "io HCA-2", "odd, name [x]",
	};
	struct fabric *fabric = fabric_new(DIALECT_INFINIBAND);

	for (size_t i = 0; i < G_N_ELEMENTS(switches) + G_N_ELEMENTS(adapters); i++) {
		bool is_switch = i < G_N_ELEMENTS(switches);
		node_id node = fabric_add_node(fabric, is_switch ? NODE_SWITCH : NODE_ADAPTER,
					       0x101 + i, is_switch ? 20 : 1);

		g_strlcpy(fabric->nodes[node].description,
			  is_switch ? switches[i] : adapters[i - G_N_ELEMENTS(switches)],
			  DESCRIPTION_SIZE);
		if (!is_switch)
			fabric_connect(fabric, port_id_of(fabric, node, 1),
				       port_id_of(fabric, 0, node));
	}
	names_mark_namesakes(fabric);
	return fabric;
}

/* Takes over the selection. */
static void expect(GArray *found, const struct error *err, const char *wanted)
{
	g_autoptr(GString) text = g_string_new(NULL);

	if (!found) {
		ck_assert_msg(!g_ascii_isdigit(wanted[0]), "%s", err->text);
		ck_assert_contains(err->text, wanted);
		return;
	}
	for (unsigned i = 0; i < found->len; i++) {
		struct selected one = g_array_index(found, struct selected, i);

		g_string_append_printf(text, "%s%d", i ? " " : "", (int)one.guid - 0x101);
		if (one.number != WHOLE_NODE)
			g_string_append_printf(text, ":%d", one.number);
	}
	ck_assert_str_eq(text->str, wanted);
	g_array_unref(found);
}

START_TEST(servers_switches_and_lists_are_found)
{
	static const char *const cases[][2] = {
		{ "gpu01", "7 8" },
		{ "GPU[01-03]", "7 8 9 10 11" },
		{ "gpu[01-02] mlx5_1", "8 10" },
		{ "gpu01[1]", "7:1 8:1" },
		{ "gpu02, gpu01 mlx5_0,gpu02\r\n", "9 10 7" },
		{ "gpu01 gpu03", "7 8 11" },
		{ "io", "14 15" },
		{ "odd, name [x]", "16" },
		{ "leaf1", "0" },
		{ "leaf1[1]", "0:1" },
		{ "leaf1[3-4],leaf11:[1,3]", "0:3 0:4 1:1 1:3" },
		{ "leaf[11-12][7]", "1:7 2:7" },
		{ "core", "3 4" },
		{ "core/L1/2", "3:2" },
		{ "MT4123 ConnectX6 (0x000000000000010e)[1]", "13:1" },
		{ "leaf1[1-2]", "for ports write \"leaf1:[1-2]\"" },
		{ "MT4123", "is ambiguous" },
		{ "Quantum", "is ambiguous" },
		{ "gpu[01-04]", "no node is called \"gpu04\"" },
		{ "gpu01 mlx5_7", "no node is called \"gpu01 mlx5_7\"" },
		{ "gpu[02-01]", "rising numbers" },
		{ "gpu01[2]", "has no port 2" },
		{ " , ", "no node" },
		{ "io, MT4123 ConnectX6 (0x000000000000010e)", "14 15 13" },
		{ "leaf11 3", "no node is called \"leaf11 3\"" },
	};
	struct fabric *fabric = site();
	struct error err;

	port_of(fabric, 2, 0)->lid = 3;
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		expect(selection_find(fabric, cases[i][0], 0, &err), &err, cases[i][1]);
	shared_release(fabric);
}
END_TEST

START_TEST(a_host_cannot_take_words_that_mean_others)
{
	/* What the last adapter calls itself, what is asked for, and what that gives. */
	static const char *const cases[][3] = {
		{ "leaf1", "leaf1[1]", "is ambiguous" },
		{ "leaf1 mlx5_0", "leaf1", "is ambiguous" },
		{ "leaf11 mlx5_0", "leaf11", "1" },
		{ "leaf1[7]", "gpu01 mlx5_0,leaf1[7]", "is ambiguous" },
		{ "leaf1:3 x", "leaf1:[3-4]", "is ambiguous" },
		{ "core/L01", "core/L01", "is ambiguous" },
		{ "gpu[01-02]", "gpu[01-02]", "is ambiguous" },
		{ "gpu01,gpu02", "gpu01,gpu02", "is ambiguous" },
		{ "gpu03 mlx5_1", "gpu03", "11 16" },
		{ "gpu03.other mlx5_1", "gpu03", "is ambiguous" },
		{ "0x0000000000000108", "0x0000000000000108", "7" },
		{ "0x0000000000000108[1]", "0x0000000000000108[1]", "7:1" },
		{ "gpu01 mlx5_0 (0x0000000000000108)", "0x111", "16" },
		{ "0x0000000000000108 mlx5_0", "0x111", "16" },
	};
	struct fabric *fabric = site();
	port_id port = port_id_of(fabric, 16, 1);
	struct error err;

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_strlcpy(fabric->nodes[16].description, cases[i][0], DESCRIPTION_SIZE);
		names_mark_namesakes(fabric);
		expect(selection_find(fabric, cases[i][1], 0, &err), &err, cases[i][2]);
		/* What is printed for it may be pasted into an order. */
		g_autofree char *words = ports_in_words(fabric, &port, 1, 200);
		const struct name name = port_name(fabric, port);
		const char *const printed[] = { words, name.text };

		for (size_t at = 0; at < G_N_ELEMENTS(printed); at++) {
			g_autoptr(GArray) back = selection_find(fabric, printed[at], 0, NULL);

			ck_assert_msg(!back || (back->len == 1 &&
						g_array_index(back, struct selected, 0).node == 16),
				      "%s", printed[at]);
		}
	}
	shared_release(fabric);
}
END_TEST

START_TEST(nodes_that_are_gone_keep_their_names)
{
	struct fabric *fabric = site();
	struct ledger *ledger = ledger_new();
	uint64_t key = GUINT64_TO_BE(0x101 + 50);
	struct error err;

	ledger_put(ledger, LEDGER_NAME, &key, sizeof(key), "gpu01 mlx5_2", 12);
	fabric_remove_node(fabric, 8);
	expect(selection_find(fabric, "gpu01", 0, &err), &err, "7");
	expect(roll_select(ledger, fabric, "gpu01[1]", &err), &err, "7:1 8:1 50:1");
	fabric_remove_node(fabric, 5);
	expect(roll_select(ledger, fabric, "Quantum", &err), &err, "6");
	ledger_free(ledger);
	shared_release(fabric);
}
END_TEST

START_TEST(ports_are_put_in_words_that_read_back)
{
	static const char *const cases[] = {
		"gpu[01-02], io",
		"gpu01, gpu02 mlx5_1",
		"gpu[01-02] mlx5_0, MF0;Leaf1:MQM8700/U1[7]",
		"MT4123 ConnectX6 (0x000000000000010d)[1]",
	};
	struct fabric *fabric = site();

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(GArray) found = selection_find(fabric, cases[i], 0, NULL);
		g_autoptr(GArray) ports = selection_ports(fabric, found);
		g_autofree char *all =
			ports_in_words(fabric, (port_id *)ports->data, ports->len, 99);
		g_autofree char *cut =
			ports_in_words(fabric, (port_id *)ports->data, ports->len, 10);

		ck_assert_str_eq(all, cases[i]);
		ck_assert(g_str_has_suffix(cut, i < 2 ? " and more" : "..."));
	}
	shared_release(fabric);
}
END_TEST

SUITE("selection", servers_switches_and_lists_are_found, nodes_that_are_gone_keep_their_names,
      a_host_cannot_take_words_that_mean_others, ports_are_put_in_words_that_read_back)
