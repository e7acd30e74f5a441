/* A standby serves from its copy at once, and plans no write on it. */
#include <infiniband/umad_sm.h>

#include "ib/attr.h"
#include "tests/support/incident.h"

#define TENANTS(red)                                                                               \
	"keys: {file: keys, m_key_level: 1, m_key_lease: 0}\n"                                     \
	"routing: {rebalance_delay: 2s, rebalance_gain: 1%}\n"                                     \
	"groups: {red: {descriptions: 'node0000[" red "]'}}\n"                                     \
	"partitions: {default: {full: all, ipoib: true}, red: {pkey: 0x10, full: red}}\n"

enum { SEEDS = 24 };

struct pair {
	struct testbed *bed;
	struct testbed_daemon *master, *standby;
	node_id standby_host;
};

static struct pair start(const char *topology, enum dialect dialect)
{
	struct pair pair = { .bed = testbed_new(topology, &(struct sim_options){ .dialect = dialect,
										 .ipoib = true,
										 .watch = true }) };

	testbed_write(pair.bed, "keys", "m_key: 0x1234\n");
	pair.standby_host = fabric_size(pair.bed->fabric).host_ports - 1;
	pair.master = managers_add(pair.bed, FIRST_HOST, 9, TENANTS("2-4"));
	pair.standby =
		testbed_start(pair.bed, &(struct testbed_options){ .host = pair.standby_host,
								   .policy = TENANTS("2-4") });
	testbed_run_for(pair.bed, SECONDS(5));
	sim_set_noise(pair.bed->sim, NO_NODE, &(struct sim_noise){ .delay = 400, .jitter = 200 });
	sim_reset_stats(pair.bed->sim);
	return pair;
}

static struct sim_stats stats_of(const struct pair *pair)
{
	struct sim_stats stats;

	sim_stats(pair->bed->sim, &stats);
	return stats;
}

static struct sim_port_facts facts_of(const struct pair *pair, node_id host)
{
	struct sim_port_facts facts;

	sim_port_facts(pair->bed->sim, generated_host(pair->bed->fabric, host), &facts);
	return facts;
}

static bool all_point_at(const struct pair *pair, node_id manager)
{
	for (node_id host = 0; host <= pair->standby_host; host++)
		if (facts_of(pair, host).sm_lid != facts_of(pair, manager).lid)
			return false;
	return true;
}

static port_id any_trunk(const struct pair *pair, GRand *random)
{
	for (;;) {
		port_id port = g_rand_int_range(random, 0, pair->bed->fabric->port_count);

		if (port_joins_switches(pair->bed->fabric, port))
			return port;
	}
}

/* Its snapshot has the cables that are up, and each switch's very table. */
static void assert_current(const struct pair *pair, const struct testbed_daemon *daemon)
{
	const struct snapshot *snapshot = testbed_snapshot(daemon);
	struct fabric *fabric = sim_fabric(pair->bed->sim);
	struct routes *routes = sim_routes(pair->bed->sim);

	ck_assert_uint_eq(fabric_size(snapshot->fabric).cables, fabric_size(fabric).cables);
	for (node_id node = 0; node < fabric->node_count; node++) {
		node_id known = fabric_find_node(snapshot->fabric, fabric->nodes[node].guid);

		for (lid_t lid = 1; routes->lft[node] && lid <= routes->top; lid++)
			ck_assert_uint_eq(routes_port(snapshot->routes, known, lid),
					  routes_port(routes, node, lid));
	}
	shared_release(routes);
	shared_release(fabric);
}

static void assert_served_warm(const struct pair *pair, struct testbed_daemon *heir, node_id host)
{
	struct fabric_size size = fabric_size(pair->bed->fabric);

	ck_assert(testbed_run_until(pair->bed, all_point_at(pair, host), SECONDS(2)));
	struct sim_stats stats = stats_of(pair);

	ck_assert_uint_eq(testbed_snapshot(heir)->term, heir->subnet->term);
	assert_current(pair, heir);
	ck_assert_uint_eq(stats.gets[UMAD_SM_ATTR_LINEAR_FT], 0);
	ck_assert_uint_le(stats.smps - stats.gets[UMAD_SM_ATTR_SM_INFO],
			  2 * size.host_ports + 5 * size.switches);
	ck_assert_sound(pair->bed);
	ck_assert_uint_ge(stats_of(pair).gets[UMAD_SM_ATTR_LINEAR_FT], size.switches);
	ck_assert_uint_eq(stats_of(pair).sets[UMAD_SM_ATTR_LINEAR_FT], 0);
	ck_assert_uint_eq(stats_of(pair).sets[UMAD_SM_ATTR_PORT_INFO],
			  size.host_ports + size.switches);
	ck_assert_uint_eq(stats_of(pair).refused, 0);
}

START_TEST(it_serves_before_it_reads_a_table)
{
	for_each_dialect(dialect) {
		struct pair pair = start("fattree3:4", dialect);

		ck_assert_status(pair.standby, "\"warm\":true");
		testbed_kill(pair.master);
		assert_served_warm(&pair, pair.standby, pair.standby_host);
		testbed_free(pair.bed);
	}
}
END_TEST

START_TEST(a_handover_is_warm_both_ways)
{
	for_each_dialect(dialect) {
		struct pair pair = start("fattree3:4", dialect);

		json_decref(testbed_call(pair.master, "handover", NULL, NULL));
		assert_served_warm(&pair, pair.standby, pair.standby_host);
		testbed_run_for(pair.bed, SECONDS(70));
		sim_reset_stats(pair.bed->sim);
		json_decref(testbed_call(pair.standby, "handover", NULL, NULL));
		assert_served_warm(&pair, pair.master, FIRST_HOST);
		testbed_free(pair.bed);
	}
}
END_TEST

START_TEST(the_copy_follows_the_fabric_and_rests_with_it)
{
	for_each_dialect(dialect) {
		g_autoptr(GRand) random = g_rand_new_with_seed(dialect);
		struct pair pair = start("fattree3:4", dialect);
		port_id trunk = any_trunk(&pair, random);

		sim_cut(pair.bed->sim, trunk);
		sim_power(pair.bed->sim, 5, false);
		testbed_run_for(pair.bed, SECONDS(40));
		assert_current(&pair, pair.standby);
		sim_restore(pair.bed->sim, trunk);
		sim_power(pair.bed->sim, 5, true);
		testbed_run_for(pair.bed, SECONDS(40));
		assert_current(&pair, pair.standby);
		sim_reset_stats(pair.bed->sim);
		testbed_run_for(pair.bed, SECONDS(130));
		ck_assert_uint_eq(stats_of(&pair).gets[UMAD_SM_ATTR_LINEAR_FT], 0);
		ck_assert_uint_lt(stats_of(&pair).gets[UMAD_SM_ATTR_NODE_DESC], 10);
		testbed_free(pair.bed);
	}
}
END_TEST

START_TEST(after_another_kind_of_master_it_reads_everything_first)
{
	for_each_dialect(dialect) {
		struct tamperer tamperer;
		struct testbed *bed = managers_bed(dialect);
		struct pair pair = { bed, managers_add(bed, FIRST_HOST, 9, NULL), NULL, LAST_HOST };

		testbed_start(
			bed, &(struct testbed_options){ .host = LAST_HOST,
							.tamperer = managers_unmarker(&tamperer) });
		testbed_run_for(bed, SECONDS(15));
		sim_reset_stats(bed->sim);
		testbed_kill(pair.master);
		ck_assert(testbed_run_until(bed, stats_of(&pair).sets[UMAD_SM_ATTR_PORT_INFO],
					    SECONDS(5)));
		ck_assert_uint_eq(stats_of(&pair).gets[UMAD_SM_ATTR_LINEAR_FT], 6);
		ck_assert_uint_ge(stats_of(&pair).gets[UMAD_SM_ATTR_NODE_DESC], 14);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_cold_standby_sees_cables_that_move_after_its_discovery)
{
	for_each_dialect(dialect) {
		struct tamperer tamperer;
		struct testbed *bed = managers_bed(dialect);
		struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 9, NULL);
		g_autoptr(GBytes) before = managers_lids(bed);

		testbed_start(
			bed, &(struct testbed_options){ .host = LAST_HOST,
							.tamperer = managers_unmarker(&tamperer) });
		testbed_run_for(bed, SECONDS(15));
		testbed_kill(master);
		testbed_run_for(bed, MILLISECONDS(800));
		sim_swap_cables(bed->sim, testbed_port(bed, "leaf1[1]"),
				testbed_port(bed, "leaf2[1]"));
		ck_assert_sound(bed);

		g_autoptr(GBytes) after = managers_lids(bed);

		ck_assert(g_bytes_equal(before, after));
		testbed_free(bed);
	}
}
END_TEST

START_TEST(partitions_that_the_copy_lacks_are_not_removed)
{
	for_each_dialect(dialect) {
		struct testbed *bed = managers_bed(dialect);
		struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 9, "version: 1"),
				      *standby = managers_add(bed, LAST_HOST, 4, "version: 1");

		testbed_run_for(bed, SECONDS(5));
		standby->paused = true;
		testbed_write(bed, "keys", "m_key: 0\n");
		json_decref(testbed_reload(master, TENANTS("2-4"), NULL));
		testbed_kill(master);
		standby->paused = false;
		testbed_run_for(bed, SECONDS(15));
		ck_assert(traffic_reaches(bed, 2, 3, 0x10));
		ck_assert_problem(standby, "fabric_refused", "0x0010");
		testbed_free(bed);
	}
}
END_TEST

enum work { REPAIR, REBALANCE, RELOAD, NOTHING };

static uint64_t writes_of(const struct pair *pair)
{
	struct sim_stats stats = stats_of(pair);

	return stats.sets[UMAD_SM_ATTR_LINEAR_FT] + stats.sets[UMAD_SM_ATTR_PKEY_TABLE];
}

static void drop_answer(void *context G_GNUC_UNUSED, json_t *answer)
{
	json_decref(answer);
}

static void begin_work(struct pair *pair, enum work work, GRand *random)
{
	struct testbed *bed = pair->bed;
	port_id trunk = any_trunk(pair, random);

	if (work == REPAIR || work == REBALANCE)
		sim_cut(bed->sim, trunk);
	if (work == REBALANCE) {
		testbed_run_for(bed, SECONDS(5));
		sim_restore(bed->sim, trunk);
		testbed_run_for(bed, SECONDS(1));
		sim_reset_stats(bed->sim);
	}
	if (work == RELOAD) {
		json_decref(testbed_reload(pair->standby, TENANTS("2,5"), NULL));
		ck_assert(g_file_set_contents(pair->master->policy_path, TENANTS("2,5"), -1, NULL));
		daemon_submit(pair->master->daemon, "reload", NULL, drop_answer, NULL);
	}
}

static void change_cables(const struct pair *pair, GRand *random)
{
	const struct fabric *fabric = pair->bed->fabric;
	port_id a = any_trunk(pair, random), b = any_trunk(pair, random);

	switch (g_rand_int_range(random, 0, 4)) {
	case 0:
		/* A switch that is cabled to itself may be lost to the fabric. */
		if (fabric->ports[a].node != fabric->ports[fabric->ports[b].peer].node &&
		    fabric->ports[b].node != fabric->ports[fabric->ports[a].peer].node)
			sim_swap_cables(pair->bed->sim, a, b);
		break;
	case 1:
		sim_swap_cables(pair->bed->sim, port_of(fabric, 2, 1)->peer,
				port_of(fabric, 4, 1)->peer);
		break;
	case 2:
		sim_reboot(pair->bed->sim, fabric->ports[a].node);
		break;
	default:
		sim_cut(pair->bed->sim, a);
	}
}

/* True if the master was in the middle of its writes. */
static bool kill_during(enum work work, uint32_t seed)
{
	static const char *const topologies[] = { "fattree3:4", "torus:3x3:1", "fattree2:6" };
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);
	struct pair pair = start(topologies[seed / 2 % G_N_ELEMENTS(topologies)], seed % 2);
	struct testbed *bed = pair.bed;
	g_autoptr(GBytes) before = managers_lids(bed);
	uint64_t writes = g_rand_int_range(random, 1, 5);
	struct error err;

	begin_work(&pair, work, random);
	bool was_writing = testbed_run_until(bed, writes_of(&pair) >= writes, SECONDS(5));

	testbed_kill(pair.master);
	if (work == NOTHING || g_rand_boolean(random)) {
		testbed_run_for(bed, g_rand_int_range(random, 0, MILLISECONDS(1100)));
		change_cables(&pair, random);
	}
	testbed_run_for(bed, SECONDS(25));
	ck_assert_msg(testbed_settle(bed), "seed %u:\n%.3000s", seed, testbed_events(pair.standby));
	ck_assert_msg(!testbed_check_fabric(bed, &err), "seed %u: %s", seed, err.text);
	ck_assert_msg(!traffic_check_broadcast(bed, &err), "seed %u: %s", seed, err.text);
	ck_assert_msg(!stats_of(&pair).credit_loops, "seed %u: %s", seed,
		      stats_of(&pair).first_loop);
	ck_assert_msg(all_point_at(&pair, pair.standby_host), "seed %u: the SM LID", seed);
	ck_assert_msg(traffic_reaches(bed, 2, 3, 0x10) == (work != RELOAD) &&
			      traffic_reaches(bed, 2, 5, 0x10) == (work == RELOAD),
		      "seed %u: the P_Keys", seed);

	g_autoptr(GBytes) after = managers_lids(bed);

	ck_assert_msg(g_bytes_equal(before, after), "seed %u: LIDs moved", seed);
	testbed_free(bed);
	return was_writing;
}

static void kill_at_every_point(enum work work)
{
	unsigned interrupted = 0;

	for (uint32_t seed = 0; seed < SEEDS; seed++)
		interrupted += kill_during(work, seed);
	ck_assert(work == NOTHING || interrupted >= SEEDS / 4);
}

START_TEST(killed_during_a_repair)
{
	kill_at_every_point(REPAIR);
}
END_TEST

START_TEST(killed_during_a_rebalance)
{
	kill_at_every_point(REBALANCE);
}
END_TEST

START_TEST(killed_during_a_reload)
{
	kill_at_every_point(RELOAD);
}
END_TEST

START_TEST(cables_change_while_no_manager_runs)
{
	kill_at_every_point(NOTHING);
}
END_TEST

SUITE("warm", it_serves_before_it_reads_a_table, a_handover_is_warm_both_ways,
      the_copy_follows_the_fabric_and_rests_with_it,
      after_another_kind_of_master_it_reads_everything_first,
      a_cold_standby_sees_cables_that_move_after_its_discovery,
      partitions_that_the_copy_lacks_are_not_removed, killed_during_a_repair,
      killed_during_a_rebalance, killed_during_a_reload, cables_change_while_no_manager_runs)
