/* Each kind of fault, planted in tables that are made here, and not by a router. */
#include <glib.h>

#include "ib/port_groups.h"
#include "ib/verify/verify.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

enum { RING = 5 };

/* Switch i has LID 2i + 1, and its host, on port 1, the next. */
struct ring {
	struct fabric *fabric;
	struct routes *routes;
	struct verdict verdict;
};

static node_id sw(unsigned i)
{
	return RING + i % RING;
}

static lid_t host_lid(unsigned i)
{
	return 2 * (i % RING) + 2;
}

static uint8_t towards(const struct ring *ring, unsigned from, unsigned to)
{
	return ring->fabric->ports[port_of(ring->fabric, sw(from), 2)->peer].node == sw(to) ? 2 : 3;
}

static void set(struct ring *ring, unsigned at, lid_t lid, uint8_t port)
{
	routes_edit(ring->routes, sw(at))[lid] = port;
}

/* Routed as a line, which leaves out the cable from sw4 to sw0. */
static struct ring ring_new(void)
{
	struct ring ring = { .fabric = sample_addressed("torus:5:1", 0),
			     .routes = routes_new(2 * RING, 2 * RING) };

	for (unsigned at = 0; at < RING; at++)
		for (unsigned to = 0; to < RING; to++) {
			uint8_t port = towards(&ring, at, to > at ? at + 1 : at + RING - 1);

			set(&ring, at, host_lid(to), to == at ? 1 : port);
			set(&ring, at, host_lid(to) - 1, to == at ? 0 : port);
		}
	ck_assert(verify_routes(ring.fabric, ring.routes, VERIFY_ALL, NULL));
	return ring;
}

static void ring_free(struct ring *ring)
{
	shared_release(ring->routes);
	shared_release(ring->fabric);
}

static bool is_sound(struct ring *ring, enum verify_scope scope)
{
	return verify_routes(ring->fabric, ring->routes, scope, &ring->verdict);
}

static void assert_fault(struct ring *ring, const char *words)
{
	struct error err;

	ck_assert(!is_sound(ring, VERIFY_ALL));

	g_autofree char *text = verdict_describe(&ring->verdict, ring->fabric);

	ck_assert_contains(text, words);
	ck_assert_int_lt(verdict_error(&ring->verdict, ring->fabric, &err), 0);
	ck_assert_ptr_null(strchr(err.text, '\n'));
}

/* The line's turns lack only those through sw4 and sw0, which these two LIDs add. */
static void close_ring(struct ring *ring, lid_t of_sw0, lid_t of_sw1)
{
	set(ring, 3, of_sw0, towards(ring, 3, 4));
	set(ring, 4, of_sw0, towards(ring, 4, 0));
	set(ring, 4, of_sw1, towards(ring, 4, 0));
}

START_TEST(each_bad_entry_is_a_lost_path)
{
	static const struct {
		unsigned at, port, count;
		enum loss_cause cause;
		const char *words;
	} cases[] = {
		{ 2, NO_ROUTE, 3, LOSS_NO_ENTRY,
		  "from sw0 to LID 10 (node00004 mlx5_0[1]): sw2 has no entry" },
		{ 1, 4, 2, LOSS_NO_CABLE, "sw1 sends it to a port that has no cable" },
		{ 0, 1, 1, LOSS_WRONG_PORT, "1 lost path to 1 LID" },
		{ 3, 0, 4, LOSS_WRONG_PORT, "sw3 delivers it to the wrong port" },
		{ 4, 0, 5, LOSS_WRONG_PORT, "sw4 delivers" },
		{ 4, NO_ROUTE, 5, LOSS_NO_ENTRY, "sw4 has no entry" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct ring ring = ring_new();

		set(&ring, cases[i].at, host_lid(4), cases[i].port);
		ck_assert(is_sound(&ring, VERIFY_LOOPS));
		assert_fault(&ring, cases[i].words);
		ck_assert_uint_eq(ring.verdict.lost_count, cases[i].count);
		ck_assert_uint_eq(ring.verdict.lost[0].cause, cases[i].cause);
		ring_free(&ring);
	}
}
END_TEST

START_TEST(missing_cables_and_tables_lose_paths)
{
	struct ring cut = ring_new(), blank = ring_new(), brief = ring_new();

	fabric_disconnect(cut.fabric, port_id_of(cut.fabric, sw(1), towards(&cut, 1, 2)));
	assert_fault(&cut, "24 lost paths to 10 LIDs");
	shared_release(blank.routes->lft[sw(0)]);
	blank.routes->lft[sw(0)] = NULL;
	assert_fault(&blank, "sw0 has no entry");
	brief.routes->top--;
	assert_fault(&brief, "5 lost paths to 1 LID");
	ring_free(&cut);
	ring_free(&blank);
	ring_free(&brief);
}
END_TEST

START_TEST(a_forwarding_loop_is_both_faults)
{
	struct ring ring = ring_new();

	set(&ring, 2, host_lid(4), towards(&ring, 2, 1));
	assert_fault(&ring, "sends it round in circles");
	ck_assert_uint_eq(ring.verdict.loop_length, 2);
	ck_assert(!is_sound(&ring, VERIFY_LOOPS));
	ring_free(&ring);
}
END_TEST

START_TEST(a_credit_loop_is_named_cable_by_cable)
{
	struct ring ring = ring_new();

	close_ring(&ring, host_lid(0), host_lid(1));
	assert_fault(&ring, "  sw4[3] -> sw0[3], lane 0, packets for LID 4\n");
	ck_assert(ring.verdict.loop_length == RING && !ring.verdict.lost_count);
	ck_assert(!is_sound(&ring, VERIFY_LOOPS));
	ring_free(&ring);
}
END_TEST

static bool is_not(const void *port, port_id other)
{
	return other != *(const port_id *)port;
}

START_TEST(a_turn_after_a_split_cable_counts_once_its_switch_relays)
{
	struct ring ring = ring_new();
	port_id closing = port_id_of(ring.fabric, sw(4), towards(&ring, 4, 0));
	struct verifier *verifier = verifier_new(1);

	close_ring(&ring, host_lid(0), host_lid(1));
	ring.routes->lanes = lanes_where(ring.fabric->port_count, is_not, &closing);
	set(&ring, 2, host_lid(0), towards(&ring, 2, 3));
	set(&ring, 4, host_lid(2), towards(&ring, 4, 0));
	ck_assert(!verifier_check(verifier, ring.fabric, ring.routes, VERIFY_ALL, NULL));
	shared_release(ring.routes->lanes);
	ring.routes->lanes = lanes_everywhere(ring.fabric);
	ck_assert(verifier_check(verifier, ring.fabric, ring.routes, VERIFY_ALL, NULL));
	/* The turn that closes the loop is made further on, by entries that stay. */
	set(&ring, 3, host_lid(1), towards(&ring, 3, 4));
	ck_assert(!verifier_check(verifier, ring.fabric, ring.routes, VERIFY_ALL, NULL));
	assert_fault(&ring, "  sw4[3] -> sw0[3], lane 1, packets for LID 4\n");
	verifier_free(verifier);
	ring_free(&ring);
}
END_TEST

START_TEST(paths_to_switches_count)
{
	struct ring ring = ring_new();

	close_ring(&ring, host_lid(0) - 1, host_lid(1) - 1);
	assert_fault(&ring, "credit loop through 5 cables");
	ck_assert(verify_traffic(ring.fabric, ring.routes, &(struct traffic){ .hosts_only = true },
				 &ring.verdict));
	ring_free(&ring);
}
END_TEST

static void plant_tree(struct ring *ring, unsigned root)
{
	ring->routes->tree_uplink[sw(root)] = 0;
	for (unsigned at = root + 1; at < root + RING; at++)
		ring->routes->tree_uplink[sw(at)] = towards(ring, at, at - 1);
}

START_TEST(the_multicast_tree_counts)
{
	struct ring ring = ring_new();

	plant_tree(&ring, 0);
	ck_assert(is_sound(&ring, VERIFY_ALL));
	plant_tree(&ring, 2);
	assert_fault(&ring, "lane 0, multicast\n");
	ring.routes->lanes = lanes_everywhere(ring.fabric);
	assert_fault(&ring, "lane 1, multicast\n");
	ring.routes->tree_uplink[sw(2)] = towards(&ring, 2, 1);
	assert_fault(&ring, "credit loop");

	static const uint8_t breaks[] = { NO_ROUTE, 0, 1, 9 };

	for (size_t i = 0; i < sizeof(breaks); i++) {
		plant_tree(&ring, 0);
		ring.routes->tree_uplink[sw(3)] = breaks[i];
		assert_fault(&ring, "2 switches off the multicast tree, such as sw3");
		ck_assert(is_sound(&ring, VERIFY_LOOPS));
	}
	ring_free(&ring);
}
END_TEST

START_TEST(a_lid_has_one_holder)
{
	struct ring ring = ring_new();

	port_of(ring.fabric, 3, 1)->lid = 2;
	assert_fault(&ring, "node00000 mlx5_0[1] and node00003 mlx5_0[1] on LID 2");
	ring_free(&ring);
}
END_TEST

START_TEST(only_a_connected_part_must_be_reached)
{
	struct ring ring = ring_new();

	fabric_disconnect(ring.fabric, port_id_of(ring.fabric, sw(1), towards(&ring, 1, 2)));
	port_of(ring.fabric, sw(0), 3)->unrouted = port_of(ring.fabric, sw(4), 3)->unrouted = true;
	ck_assert(is_sound(&ring, VERIFY_ALL));
	/* A packet that strays into the other part is lost there. */
	set(&ring, 0, host_lid(1), 3);
	assert_fault(&ring, "from sw0 to LID 4");
	ring_free(&ring);
}
END_TEST

static unsigned dateline(const void *context G_GNUC_UNUSED, node_id node, unsigned in G_GNUC_UNUSED,
			 unsigned out G_GNUC_UNUSED, unsigned sl)
{
	return sl == 2 && node == sw(2) ? 15 : sl == 1 || node == sw(2);
}

static uint16_t level_of_sw4(const void *context, port_id from, lid_t to G_GNUC_UNUSED)
{
	return from == 9 || from == 26 ? *(const uint16_t *)context : 1;
}

START_TEST(lanes_may_go_by_sender_and_change_on_the_way)
{
	struct ring ring = ring_new();
	uint16_t levels = 1;
	struct traffic traffic = { .levels = level_of_sw4, .lane = dateline, .context = &levels };

	ck_assert(sample_port(ring.fabric, "node00004") == 9 &&
		  sample_port(ring.fabric, "sw4") == 26);
	close_ring(&ring, host_lid(0), host_lid(1));
	ck_assert(!verify_traffic(ring.fabric, ring.routes, &traffic, &ring.verdict));
	ck_assert_uint_eq(ring.verdict.loop_length, RING);
	for (unsigned i = 0; i < RING; i++) {
		ck_assert_uint_eq(ring.verdict.loop[i].lane,
				  ring.fabric->ports[ring.verdict.loop[i].exit].node == sw(2));
		ck_assert_uint_ne(ring.verdict.loop[i].lid, 0);
	}
	levels = 2;
	ck_assert(verify_traffic(ring.fabric, ring.routes, &traffic, &ring.verdict));
	levels = 6;
	ck_assert(!verify_traffic(ring.fabric, ring.routes, &traffic, &ring.verdict));
	ck_assert(ring.verdict.lost[0].cause == LOSS_NO_LANE && ring.verdict.lost[0].at == sw(2));
	ring_free(&ring);
}
END_TEST

/* Gives an entry a group of its static port and one more. */
static void offer(struct ring *ring, unsigned at, lid_t lid, uint8_t port)
{
	struct port_set ports = routes_exits(ring->routes, sw(at), lid);

	port_set_add(&ports, port);
	routes_set_group(ring->routes, sw(at), lid, &ports);
	routes_set_group_of(ring->routes, sw(at), lid, lid);
}

/* Both ways of judging find it, and neither does once the one choice is gone. */
static void assert_choice_fault(struct ring *ring, unsigned at, lid_t lid, uint8_t port,
				const char *words)
{
	ck_assert(is_sound(ring, VERIFY_ALL));
	offer(ring, at, lid, port);
	ck_assert(!verify_traffic(ring->fabric, ring->routes, &(struct traffic){ 0 },
				  &ring->verdict));
	assert_fault(ring, words);
	routes_set_group_of(ring->routes, sw(at), lid, NO_GROUP);
	ck_assert(
		verify_traffic(ring->fabric, ring->routes, &(struct traffic){ 0 }, &ring->verdict));
}

START_TEST(one_bad_port_in_a_group_loses_a_path)
{
	static const uint8_t ports[] = { 0, 1, 9, 200 };
	struct ring ring = ring_new();

	for (size_t i = 0; i < sizeof(ports); i++)
		assert_choice_fault(&ring, 1, host_lid(3), ports[i],
				    "sw1 has a port in its group that leads to no switch");
	assert_choice_fault(&ring, 2, host_lid(4), towards(&ring, 2, 1), "round in circles");
	fabric_disconnect(ring.fabric, port_id_of(ring.fabric, sw(4), towards(&ring, 4, 0)));
	assert_choice_fault(&ring, 4, host_lid(0), 5 - towards(&ring, 4, 3), "1 lost path");
	ring_free(&ring);
}
END_TEST

START_TEST(one_choice_closes_a_credit_loop)
{
	struct ring ring = ring_new();

	set(&ring, 3, host_lid(0), towards(&ring, 3, 4));
	set(&ring, 4, host_lid(0), towards(&ring, 4, 0));
	assert_choice_fault(&ring, 4, host_lid(1), towards(&ring, 4, 0), "packets for LID 4\n");
	ring_free(&ring);
}
END_TEST

START_TEST(one_choice_closes_a_loop_with_multicast)
{
	struct ring ring = ring_new();
	static const unsigned parents[RING] = { 1, 2, 2, 2, 0 };

	set(&ring, 4, host_lid(0), towards(&ring, 4, 0));
	offer(&ring, 3, host_lid(0), towards(&ring, 3, 4));
	ck_assert(is_sound(&ring, VERIFY_ALL));
	for (unsigned i = 0; i < RING; i++)
		ring.routes->tree_uplink[sw(i)] =
			parents[i] == i ? 0 : towards(&ring, i, parents[i]);
	assert_fault(&ring, "multicast\n");
	routes_drop_groups(ring.routes, sw(3));
	ck_assert(is_sound(&ring, VERIFY_ALL));
	ring_free(&ring);
}
END_TEST

/* The choice makes no new turn. It only sends packets on lane 1 into one that was a first hop's. */
START_TEST(one_choice_makes_a_switch_a_relay)
{
	struct ring ring = ring_new();

	ring.routes->lanes = lanes_everywhere(ring.fabric);
	for (unsigned to = 0; to < RING; to++) {
		for (unsigned away = 1; away < RING; away++) {
			unsigned at = to + RING - away;

			set(&ring, at, host_lid(to),
			    towards(&ring, at, away <= 2 + !!to ? at + 1 : at + RING - 1));
			set(&ring, at, host_lid(to) - 1,
			    towards(&ring, at, away <= 2 ? at + 1 : at + RING - 1));
		}
	}
	assert_choice_fault(&ring, 2, host_lid(0), towards(&ring, 2, 3), "credit loop through 5");
	ring_free(&ring);
}
END_TEST

static unsigned drop_towards(const void *port, node_id node, unsigned in G_GNUC_UNUSED,
			     unsigned out, unsigned sl G_GNUC_UNUSED)
{
	return node == sw(4) && out == *(const uint8_t *)port ? LANES_MAX : 0;
}

START_TEST(one_choice_has_no_lane)
{
	struct ring ring = ring_new();
	uint8_t port = towards(&ring, 4, 0);
	struct traffic traffic = { .lane = drop_towards, .context = &port };

	ck_assert(verify_traffic(ring.fabric, ring.routes, &traffic, &ring.verdict));
	offer(&ring, 4, host_lid(0), port);
	ck_assert(is_sound(&ring, VERIFY_ALL));
	ck_assert(!verify_traffic(ring.fabric, ring.routes, &traffic, &ring.verdict));
	ck_assert(ring.verdict.lost[0].cause == LOSS_NO_LANE && ring.verdict.lost[0].at == sw(4));
	ring_free(&ring);
}
END_TEST

SUITE("verify faults", one_bad_port_in_a_group_loses_a_path, one_choice_closes_a_credit_loop,
      one_choice_closes_a_loop_with_multicast, one_choice_makes_a_switch_a_relay,
      one_choice_has_no_lane, each_bad_entry_is_a_lost_path, missing_cables_and_tables_lose_paths,
      a_forwarding_loop_is_both_faults, a_credit_loop_is_named_cable_by_cable,
      a_turn_after_a_split_cable_counts_once_its_switch_relays, paths_to_switches_count,
      the_multicast_tree_counts, a_lid_has_one_holder, only_a_connected_part_must_be_reached,
      lanes_may_go_by_sender_and_change_on_the_way)
