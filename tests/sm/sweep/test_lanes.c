/* Lanes on a live fabric, in both dialects. The watch judges every write, on every SL. */
#include <infiniband/umad_sm.h>

#include "hw/sim/model.h"
#include "ib/attr_opa.h"
#include "ib/topology/topology.h"
#include "ib/verify/verify.h"
#include "tests/support/suite.h"
#include "tests/support/tamperer.h"
#include "tests/support/traffic.h"

#define TORUS "torus:5x4:1"
#define QUICK "routing: {rebalance_delay: 1s}\n"
#define ONE_CLASS_MORE QUICK "qos: {classes: {a: {share: 30%}}}\n"
#define FIVE_CLASSES QUICK "qos: {classes: {a: {}, b: {}, c: {}, d: {}}}\n"

enum { LIDS = MLID_FIRST + 1, RING = 6 };

static const enum dialect dialects[] = { DIALECT_INFINIBAND, DIALECT_OMNIPATH };

static struct testbed *watched(struct fabric *fabric)
{
	return testbed_on(
		fabric,
		&(struct sim_options){ .dialect = fabric->dialect, .ipoib = true, .watch = true });
}

static struct fabric *load(const char *topology, enum dialect dialect)
{
	struct fabric *fabric;

	ck_assert_int_eq(topology_load(topology, dialect, &fabric, NULL), 0);
	return fabric;
}

static struct testbed_daemon *start(struct testbed *bed, const char *policy, unsigned lanes)
{
	return testbed_start(
		bed, &(struct testbed_options){ .policy = policy, .lanes = lanes, .store = true });
}

static node_id count_hosts(const struct testbed *bed)
{
	return fabric_size(bed->fabric).host_ports;
}

/* Returns the VLs that it took. Pairs of hosts are numbered. */
static uint32_t send_one(struct testbed *bed, unsigned pair, uint8_t sl)
{
	node_id from = pair % count_hosts(bed), to = pair / count_hosts(bed) % count_hosts(bed);
	struct sim_packet packet = { .from = port_id_of(bed->fabric, from, 1),
				     .to = live_port(bed->sim, port_id_of(bed->fabric, to, 1))->lid,
				     .pkey = bed->fabric->dialect == DIALECT_OMNIPATH ?
						     1 :
						     PKEY_DEFAULT,
				     .sl = sl,
				     .bytes = 2048 };
	struct sim_delivery delivery = sim_send_packet(bed->sim, &packet);

	g_free(delivery.receivers);
	if (delivery.count != 1)
		ck_abort_msg("%u to %u on SL %u, at %s: %s", from, to, sl,
			     port_name(bed->fabric, delivery.dropped_at).text, delivery.dropped);
	return delivery.lanes;
}

static uint32_t vls_taken(struct testbed *bed, uint8_t sl)
{
	uint32_t vls = 0;

	for (unsigned pair = 0; pair < count_hosts(bed) * count_hosts(bed); pair++)
		vls |= send_one(bed, pair, sl);
	return vls;
}

/* Those of one class, on links with 8 VLs. */
static uint32_t both_lanes(const struct testbed *bed, unsigned class)
{
	return bed->fabric->dialect == DIALECT_OMNIPATH ? 0x11U << class : 0x3U << 2 * class;
}

/* Runs for a while, and sends a few packets after each step that changed something. */
static void run_without_loss(struct testbed *bed, uint64_t duration)
{
	uint64_t limit = sim_now(bed->sim) + duration, seen = 0;

	for (unsigned pair = 0; testbed_step(bed, limit);) {
		for (unsigned i = 0; seen != bed->sim->stats.watched_writes && i < 40; i++)
			send_one(bed, pair += 7, 0);
		seen = bed->sim->stats.watched_writes;
	}
}

static bool tables_need_lanes(struct testbed *bed)
{
	struct fabric *fabric = sim_fabric(bed->sim);
	struct routes *routes = sim_routes(bed->sim);
	bool is_sound = verify_routes(fabric, routes, VERIFY_LOOPS, NULL);

	shared_release(routes);
	shared_release(fabric);
	return !is_sound;
}

static void assert_sound(struct testbed_daemon *master, bool on_lanes)
{
	const struct sim_stats *stats = &master->bed->sim->stats;

	traffic_assert_sound(master);
	ck_assert_msg(!stats->credit_loops, "%s", stats->first_loop);
	ck_assert_msg(!stats->refused, "%s", stats->last_refusal);
	ck_assert_int_eq(testbed_snapshot(master)->routes->lanes != NULL, on_lanes);
	ck_assert_int_eq(tables_need_lanes(master->bed), on_lanes);
}

static uint16_t map_attribute(const struct testbed *bed)
{
	return bed->fabric->dialect == DIALECT_OMNIPATH ? OPA_ATTR_SC_TO_SC :
							  UMAD_SM_ATTR_SLVL_TABLE;
}

static uint64_t count_map_writes(struct testbed *bed)
{
	return traffic_count_sets(bed, map_attribute(bed));
}

static void drop_answer(void *context G_GNUC_UNUSED, json_t *answer)
{
	json_decref(answer);
}

/* Unlike testbed_reload(), it leaves the running to the caller. */
static void reload(struct testbed_daemon *master, const char *policy)
{
	ck_assert(g_file_set_contents(master->policy_path, policy, -1, NULL));
	daemon_submit(master->daemon, "reload", json_object(), drop_answer, NULL);
}

START_TEST(lanes_come_by_default_and_outlast_faults_and_a_restart)
{
	for (size_t i = 0; i < G_N_ELEMENTS(dialects); i++) {
		struct testbed *bed = watched(load(TORUS, dialects[i]));
		struct testbed_daemon *master = start(bed, QUICK, 0);

		assert_sound(master, true);
		ck_assert_uint_eq(vls_taken(bed, 0), both_lanes(bed, 0));
		testbed_stop(master);
		sim_reset_stats(bed->sim);
		master = start(bed, QUICK, 0);
		assert_sound(master, true);
		ck_assert_uint_eq(count_map_writes(bed) +
					  traffic_count_sets(bed, UMAD_SM_ATTR_LINEAR_FT) +
					  traffic_count_sets(bed, UMAD_SM_ATTR_VL_ARB_TABLE),
				  0);

		sim_cut(bed->sim, testbed_port(bed, "sw2-2[3]"));
		assert_sound(master, true);
		ck_assert_uint_eq(count_map_writes(bed), 0);
		sim_restore(bed->sim, testbed_port(bed, "sw2-2[3]"));
		sim_reboot(bed->sim, testbed_node(bed, "sw3-1"));
		testbed_run_for(bed, SECONDS(20));
		assert_sound(master, true);
		ck_assert_uint_eq(vls_taken(bed, 12) & both_lanes(bed, 0), both_lanes(bed, 0));
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_live_fabric_moves_onto_lanes_and_off_them_with_no_loss)
{
	for (size_t i = 0; i < G_N_ELEMENTS(dialects); i++) {
		struct testbed *bed = watched(load(TORUS, dialects[i]));
		struct testbed_daemon *master = start(bed, QUICK, 1);

		assert_sound(master, false);
		testbed_stop(master);
		master = start(bed, QUICK, 0);
		run_without_loss(bed, SECONDS(40));
		assert_sound(master, true);

		reload(master, ONE_CLASS_MORE);
		run_without_loss(bed, SECONDS(3));
		assert_sound(master, true);
		ck_assert_uint_eq(vls_taken(bed, 0), both_lanes(bed, 0));
		ck_assert_uint_eq(vls_taken(bed, 1), both_lanes(bed, 1) | 1 << 1);

		reload(master, FIVE_CLASSES);
		run_without_loss(bed, SECONDS(60));
		assert_sound(master, false);
		for (uint8_t sl = 0; sl < 5; sl++)
			ck_assert_uint_eq(vls_taken(bed, sl), 1U << sl);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_restart_on_one_lane_loses_no_path)
{
	for (size_t i = 0; i < G_N_ELEMENTS(dialects); i++) {
		struct testbed *bed = watched(load(TORUS, dialects[i]));
		struct testbed_daemon *master = start(bed, QUICK, 0);

		assert_sound(master, true);
		testbed_stop(master);
		master = start(bed, QUICK, 1);
		run_without_loss(bed, SECONDS(60));
		assert_sound(master, false);
		ck_assert_uint_eq(vls_taken(bed, 0), 1);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(each_link_has_the_lanes_that_its_vls_allow)
{
	for (size_t i = 0; i < G_N_ELEMENTS(dialects); i++) {
		struct fabric *fabric = load(TORUS, dialects[i]);
		bool by_halves = dialects[i] == DIALECT_OMNIPATH;
		unsigned trunks = 0;

		for (port_id port = 0; port < fabric->port_count; port++)
			if (port_joins_switches(fabric, port) && ++trunks % 7 == 0)
				fabric->ports[port].vl_cap = 1 << trunks / 7 % 3;
		struct testbed *bed = watched(fabric);
		struct testbed_daemon *master = start(bed, QUICK, 0);

		assert_sound(master, true);
		ck_assert_uint_eq(vls_taken(bed, 0), by_halves ? 0x17 : 0x03);
		/* The links with two VLs now need both for the classes. */
		reload(master, ONE_CLASS_MORE);
		run_without_loss(bed, SECONDS(40));
		assert_sound(master, true);
		ck_assert_uint_eq(vls_taken(bed, 0), by_halves ? 0x15 : 0x03);
		ck_assert_uint_eq(vls_taken(bed, 1), by_halves ? 0x2b : 0x0f);
		testbed_free(bed);
	}
}
END_TEST

/* Its maps were for first hops, or led to a switch. */
START_TEST(a_host_and_a_switch_may_swap_ports)
{
	for (size_t i = 0; i < G_N_ELEMENTS(dialects); i++) {
		struct testbed *bed = watched(load(TORUS, dialects[i]));
		struct testbed_daemon *master = start(bed, QUICK, 0);

		assert_sound(master, true);
		sim_swap_cables(bed->sim, testbed_port(bed, "sw2-2[1]"),
				testbed_port(bed, "sw2-2[2]"));
		testbed_run_for(bed, SECONDS(20));
		assert_sound(master, true);
		ck_assert_uint_eq(vls_taken(bed, 0), both_lanes(bed, 0));
		testbed_free(bed);
	}
}
END_TEST

/* Shortest ways round a ring, with the LIDs of each half on an SL and a VL of their own. */
static void route_by_destination(struct testbed *bed)
{
	g_autofree uint16_t *sls = g_new0(uint16_t, LIDS);

	sls[MLID_FIRST] = 1;
	for (unsigned to = 0; to < RING; to++) {
		port_id root = port_id_of(bed->fabric, RING + to, 0);
		lid_t lids[] = { live_port(bed->sim, root)->lid,
				 live_port(bed->sim, bed->fabric->ports[root + 1].peer)->lid };

		for (unsigned at = 0; at < RING; at++) {
			port_id port0 = port_id_of(bed->fabric, RING + at, 0);
			unsigned next =
				(at + ((to + RING - at) % RING <= RING / 2 ? 1 : RING - 1)) % RING;
			bool by_2 = bed->fabric->ports[bed->fabric->ports[port0 + 2].peer].node ==
				    RING + next;

			for (size_t i = 0; i < G_N_ELEMENTS(lids); i++) {
				sls[lids[i]] = 2 << (to < RING / 2);
				if (at != to)
					device_of(bed->sim, port0)->lft[lids[i]] = by_2 ? 2 : 3;
			}
		}
	}
	sim_watch_sls(bed->sim, sls, LIDS - 1);
}

START_TEST(maps_that_keep_old_tables_safe_outlast_their_loops)
{
	struct testbed *bed = watched(load("torus:6:1", DIALECT_INFINIBAND));
	struct testbed_daemon *master = start(bed, FIVE_CLASSES, 1);

	assert_sound(master, false);
	testbed_stop(master);
	route_by_destination(bed);
	ck_assert(tables_need_lanes(bed) && !sim_has_credit_loop(bed->sim, NULL));
	sim_reset_stats(bed->sim);
	master = start(bed, "qos: {classes: {a: {sl: 4}}}\n", 1);
	ck_assert(testbed_run_until(bed, !tables_need_lanes(bed), SECONDS(30)));
	testbed_run_for(bed, MILLISECONDS(900));
	ck_assert_uint_eq(count_map_writes(bed), 0);
	assert_sound(master, false);
	ck_assert_uint_eq(vls_taken(bed, 1), 1);
	ck_assert_uint_eq(vls_taken(bed, 4), 2);
	testbed_free(bed);
}
END_TEST

START_TEST(an_observer_knows_the_lanes_from_the_switches)
{
	for (size_t i = 0; i < G_N_ELEMENTS(dialects); i++) {
		struct testbed *bed = watched(load(TORUS, dialects[i]));

		assert_sound(start(bed, QUICK, 0), true);
		struct testbed_daemon *observer =
			testbed_start(bed, &(struct testbed_options){ .host = 3, .observe = true });

		testbed_run_for(bed, SECONDS(3));
		ck_assert_ptr_nonnull(testbed_snapshot(observer)->routes->lanes);
		ck_assert(!testbed_has_problem(observer, "credit_loop"));
		testbed_free(bed);
	}
}
END_TEST

START_TEST(adaptive_routes_come_along_onto_lanes)
{
	const char *policy = "routing: {rebalance_delay: 1s, adaptive: true}\n";
	struct testbed *bed = watched(load("torus:4x4:4", DIALECT_INFINIBAND));
	struct testbed_daemon *master = start(bed, policy, 1);

	sim_watch(bed->sim, false);
	assert_sound(master, false);
	sim_watch(bed->sim, true);
	for (unsigned lanes = 2; lanes; lanes--) {
		testbed_stop(master);
		master = start(bed, policy, lanes);
		testbed_run_for(bed, SECONDS(30));
		assert_sound(master, lanes > 1);
		ck_assert(lanes == 1 || testbed_snapshot(master)->routes->groups);
	}
	testbed_free(bed);
}
END_TEST

/* One Set for each port, and one more for each turn between two of a switch's four trunks. */
START_TEST(hosts_cost_no_maps_of_their_own_where_they_are_many)
{
	struct testbed *bed = watched(load("torus:5x4:6", DIALECT_INFINIBAND));

	sim_watch(bed->sim, false);
	assert_sound(start(bed, QUICK, 0), true);
	ck_assert_uint_eq(count_map_writes(bed), 5 * 4 * (4 + 6 + 4 * 3));
	testbed_free(bed);
}
END_TEST

enum oddity { REFUSES_MAPS, IGNORES_MAPS, HAS_ONE_MAP_A_PORT, REFUSES_ARBITRATION, ODDITIES };
enum { ATTRIBUTES_MAX = 64, ALL_INPUTS = 0x20000 };

/* Stands in for the simulator's dialect, so that some switches mishandle their VL tables. */
struct odd_switches {
	struct sim_dialect dialect;
	struct sma_attribute rows[ATTRIBUTES_MAX];
	const struct sma_attribute *real;
	enum oddity oddity;
	node_id node; /* NO_NODE for all */
};

static uint16_t serve_oddly(struct sma_request *request)
{
	const struct odd_switches *odd = (const void *)request->sim->dialect;
	const struct sma_attribute *row = odd->real;

	while (row->id != request->attribute)
		row++;
	if (!request->set || (odd->node != NO_NODE && odd->node != request->node))
		return row->handle(request);
	if (odd->oddity != HAS_ONE_MAP_A_PORT)
		return odd->oddity == IGNORES_MAPS ? 0 : UMAD_STATUS_INVALID_ATTR_VALUE;
	request->modifier |= ALL_INPUTS;
	return row->handle(request);
}

static void make_odd(struct testbed *bed, struct odd_switches *odd, enum oddity oddity,
		     const char *name)
{
	uint16_t attribute =
		oddity == REFUSES_ARBITRATION ? UMAD_SM_ATTR_VL_ARB_TABLE : map_attribute(bed);

	*odd = (struct odd_switches){ *bed->sim->dialect, .real = bed->sim->dialect->attributes,
				      oddity, name ? testbed_node(bed, name) : NO_NODE };
	for (unsigned i = 0; odd->real[i].name; i++) {
		odd->rows[i] = odd->real[i];
		if (odd->rows[i].id == attribute)
			odd->rows[i].handle = serve_oddly;
	}
	odd->dialect.attributes = odd->rows;
	bed->sim->dialect = &odd->dialect;
}

/* On every SL, whatever maps the odd switches were left with. */
static void assert_survives(struct testbed_daemon *master, unsigned odd_switches)
{
	struct testbed *bed = master->bed;

	traffic_assert_sound(master);
	ck_assert_msg(!bed->sim->stats.credit_loops, "%s", bed->sim->stats.first_loop);
	ck_assert_uint_eq(testbed_count_events(master, "lanes_refused", NULL), odd_switches);
	ck_assert_int_eq(testbed_snapshot(master)->routes->lanes != NULL, odd_switches == 1);
	for (uint8_t sl = 0; bed->fabric->dialect == DIALECT_INFINIBAND && sl < 8; sl++) {
		port_id port = testbed_port(bed, "sw2-2[3]");
		const uint8_t *entry = sim_table(bed->sim, port, TABLE_ARBITRATION) + 2 * sl;

		vls_taken(bed, sl);
		ck_assert_msg(entry[0] == sl && entry[1], "VL %u is never served", sl);
	}
}

START_TEST(a_switch_that_takes_no_lanes_comes_up_on_one)
{
	for (enum oddity oddity = 0; oddity < ODDITIES; oddity++) {
		struct testbed *bed = watched(load(TORUS, DIALECT_INFINIBAND));
		struct odd_switches odd;

		make_odd(bed, &odd, oddity, "sw2-2");
		assert_survives(start(bed, QUICK, 0), 1);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_fabric_that_ignores_its_maps_comes_up_on_one_lane)
{
	for (size_t i = 0; i < G_N_ELEMENTS(dialects); i++) {
		struct testbed *bed = watched(load(TORUS, dialects[i]));
		struct odd_switches odd;

		make_odd(bed, &odd, IGNORES_MAPS, NULL);
		assert_survives(start(bed, QUICK, 0), fabric_size(bed->fabric).switches);
		testbed_free(bed);
	}
}
END_TEST

static void lose_maps(void *context G_GNUC_UNUSED, uint8_t *mad, uint32_t *length)
{
	const struct umad_hdr *header = (const void *)mad;

	if (header->mgmt_class == UMAD_CLASS_SUBN_DIRECTED_ROUTE &&
	    be16toh(header->attr_id) == UMAD_SM_ATTR_SLVL_TABLE)
		*length = 0;
}

START_TEST(switches_that_never_answer_for_their_maps_come_up_on_one_lane)
{
	struct testbed *bed = watched(load(TORUS, DIALECT_INFINIBAND));
	struct tamperer tamperer = { .change = lose_maps };
	struct testbed_options options = { .policy = QUICK, .tamperer = &tamperer };

	assert_survives(testbed_start(bed, &options), fabric_size(bed->fabric).switches);
	testbed_free(bed);
}
END_TEST

START_TEST(live_routes_never_count_on_maps_that_were_not_taken)
{
	for (enum oddity oddity = REFUSES_MAPS; oddity <= IGNORES_MAPS; oddity++) {
		struct testbed *bed = watched(load(TORUS, DIALECT_INFINIBAND));
		struct testbed_daemon *master = start(bed, QUICK, 1);
		struct odd_switches odd;

		assert_sound(master, false);
		testbed_stop(master);
		make_odd(bed, &odd, oddity, "sw2-2");
		master = start(bed, QUICK, 0);
		run_without_loss(bed, SECONDS(40));
		assert_survives(master, 1);
		testbed_free(bed);
	}
}
END_TEST

/* The new cable's maps are still those of a host, so it must wait until routes have left. */
START_TEST(a_switch_may_cease_to_take_maps_while_routes_count_on_them)
{
	for (enum oddity oddity = REFUSES_MAPS; oddity <= IGNORES_MAPS; oddity++) {
		struct testbed *bed = watched(load(TORUS, DIALECT_INFINIBAND));
		struct testbed_daemon *master = start(bed, QUICK, 0);
		struct odd_switches odd;

		assert_sound(master, true);
		make_odd(bed, &odd, oddity, "sw2-2");
		sim_swap_cables(bed->sim, testbed_port(bed, "sw2-2[1]"),
				testbed_port(bed, "sw2-2[2]"));
		testbed_run_for(bed, SECONDS(40));
		assert_survives(master, 1);
		testbed_free(bed);
	}
}
END_TEST

static void assert_turns_use_lane_1(struct testbed *bed, port_id out)
{
	const struct node *node = node_of(bed->fabric, out);
	uint8_t map[SIM_ATTRIBUTE_MAX];

	for (unsigned in = 1; in <= node->port_count; in++) {
		if (node->first_port + in == out ||
		    !port_joins_switches(bed->fabric, node->first_port + in))
			continue;
		ck_assert_int_gt(sim_read(bed->sim, out, UMAD_SM_ATTR_SLVL_TABLE,
					  in << 8 | bed->fabric->ports[out].number, map),
				 0);
		ck_assert_msg(map[0] == 0x11, "%s is not split", port_name(bed->fabric, out).text);
	}
}

START_TEST(a_cable_whose_far_end_was_silent_is_split_when_that_answers)
{
	struct testbed *bed = watched(load(TORUS, DIALECT_INFINIBAND));
	struct testbed_daemon *master = start(bed, QUICK, 1);

	assert_sound(master, false);
	testbed_stop(master);
	master = start(bed, "routing: {rebalance_delay: 20s}\n", 0);
	assert_sound(master, false);
	sim_silence(bed->sim, testbed_node(bed, "sw2-2"), true);
	testbed_run_for(bed, SECONDS(30));
	sim_silence(bed->sim, testbed_node(bed, "sw2-2"), false);
	testbed_run_for(bed, SECONDS(40));
	for (port_id port = 0; port < bed->fabric->port_count; port++)
		if (port_joins_switches(bed->fabric, port))
			assert_turns_use_lane_1(bed, port);
	assert_sound(master, true);
	testbed_free(bed);
}
END_TEST

SUITE("sweep lanes", a_cable_whose_far_end_was_silent_is_split_when_that_answers,
      a_switch_that_takes_no_lanes_comes_up_on_one,
      a_fabric_that_ignores_its_maps_comes_up_on_one_lane,
      switches_that_never_answer_for_their_maps_come_up_on_one_lane,
      hosts_cost_no_maps_of_their_own_where_they_are_many,
      live_routes_never_count_on_maps_that_were_not_taken,
      a_switch_may_cease_to_take_maps_while_routes_count_on_them,
      adaptive_routes_come_along_onto_lanes, lanes_come_by_default_and_outlast_faults_and_a_restart,
      a_live_fabric_moves_onto_lanes_and_off_them_with_no_loss, a_restart_on_one_lane_loses_no_path,
      each_link_has_the_lanes_that_its_vls_allow, a_host_and_a_switch_may_swap_ports,
      maps_that_keep_old_tables_safe_outlast_their_loops,
      an_observer_knows_the_lanes_from_the_switches)
