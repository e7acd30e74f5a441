/* Kills the master at seeded points of its work, and judges what its successor makes of it. */
#include <infiniband/umad_sm.h>

#include "ib/wire.h"
#include "tests/support/full_disk.h"
#include "tests/support/managers.h"

enum { POINTS = 100, GROUPS = 3 };
enum work { BRING_UP, REPAIR, JOIN_STORM };

static const char *const topologies[] = { "fattree2:4", "torus:4:2", "fattree3:4", "random:6:3:2" };

struct trial {
	struct testbed *bed;
	struct testbed_daemon *master;
	uint32_t seed;
	unsigned hosts;
};

static uint16_t default_pkey(const struct trial *trial)
{
	return trial->bed->fabric->dialect == DIALECT_OMNIPATH ? 0x8001 : 0xffff;
}

static void mgid_of(const struct trial *trial, unsigned group, uint8_t mgid[16])
{
	memcpy(mgid, (uint8_t[16]){ 0xff, 0x12, 0x40, 0x1b, [15] = 1 + group }, 16);
	field_put(mgid, FIELD(4, 0, 16), default_pkey(trial));
}

static port_id host_port(const struct trial *trial, node_id host)
{
	return port_id_of(trial->bed->fabric, host, 1);
}

static void join_all(struct trial *trial)
{
	uint8_t mgid[16];

	for (node_id host = 0; host < trial->hosts; host++) {
		mgid_of(trial, host % GROUPS, mgid);
		sim_join(trial->bed->sim, host_port(trial, host), mgid, default_pkey(trial));
	}
}

static void assert_groups_work(struct trial *trial)
{
	uint8_t mgid[16];

	for (node_id host = 0; host < trial->hosts; host++) {
		mgid_of(trial, host % GROUPS, mgid);

		struct sim_packet packet = {
			.from = host_port(trial, host),
			.to = sim_joined(trial->bed->sim, host_port(trial, host), mgid),
			.pkey = default_pkey(trial),
		};
		unsigned others = (trial->hosts - 1 - host % GROUPS) / GROUPS;

		ck_assert_msg(packet.to, "seed %u: host %u is no member", trial->seed, host);

		struct sim_delivery delivery = sim_send_packet(trial->bed->sim, &packet);

		ck_assert_msg(delivery.count == others, "seed %u: host %u reaches %u of %u: %s",
			      trial->seed, host, delivery.count, others, delivery.dropped ?: "");
		g_free(delivery.receivers);
	}
}

static void cut_a_trunk(struct trial *trial, GRand *random)
{
	port_id port;

	do
		port = g_rand_int_range(random, 0, trial->bed->fabric->port_count);
	while (!port_joins_switches(trial->bed->fabric, port));
	sim_cut(trial->bed->sim, port);
}

/* Each round trip takes a millisecond, so that there are many moments to die in. */
static struct trial begin(enum work work, uint32_t seed, bool with_standby, GRand *random)
{
	struct sim_options options = {
		.dialect = seed / 2 % 2, .seed = seed, .ipoib = true, .watch = true
	};
	struct trial trial = { testbed_new(topologies[seed / 4 % G_N_ELEMENTS(topologies)],
					   &options),
			       NULL, seed, 0 };

	trial.hosts = fabric_size(trial.bed->fabric).host_ports;
	sim_set_noise(trial.bed->sim, NO_NODE, &(struct sim_noise){ .delay = 400, .jitter = 200 });
	trial.master = testbed_start(
		trial.bed, &(struct testbed_options){ .priority = 9, .store = !with_standby });
	if (with_standby)
		testbed_start(trial.bed, &(struct testbed_options){ .host = trial.hosts - 1 });
	if (work != JOIN_STORM)
		join_all(&trial);
	if (work != BRING_UP)
		ck_assert_msg(testbed_settle(trial.bed), "seed %u: no bring-up", seed);
	if (work == REPAIR)
		cut_a_trunk(&trial, random);
	if (work == JOIN_STORM)
		join_all(&trial);
	return trial;
}

static uint64_t smps_so_far(struct testbed *bed)
{
	struct sim_stats stats;

	sim_stats(bed->sim, &stats);
	return stats.smps;
}

static bool all_have_joined(struct trial *trial)
{
	uint8_t mgid[16];

	for (node_id host = 0; host < trial->hosts; host++) {
		mgid_of(trial, host % GROUPS, mgid);
		if (!sim_joined(trial->bed->sim, host_port(trial, host), mgid))
			return false;
	}
	return true;
}

/* False if the work was over before that point. */
static bool run_to_a_point(struct trial *trial, enum work work, GRand *random)
{
	/* About as many SMPs as each kind of work takes, for each switch. */
	static const unsigned smps[] = { [BRING_UP] = 60, [REPAIR] = 4 };
	struct testbed *bed = trial->bed;
	uint64_t settled = trial->master->subnet->settled_sweeps;

	if (work == JOIN_STORM) {
		testbed_run_for(bed, g_rand_int_range(random, 1, 2500));
		return !all_have_joined(trial);
	}
	uint64_t end = smps_so_far(bed) +
		       g_rand_int_range(random, 0, smps[work] * fabric_size(bed->fabric).switches);

	return testbed_run_until(bed, smps_so_far(bed) >= end, SECONDS(3)) &&
	       trial->master->subnet->settled_sweeps == settled;
}

static bool kill_during(enum work work, uint32_t seed, bool with_standby)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);
	struct trial trial = begin(work, seed, with_standby, random);
	struct testbed *bed = trial.bed;
	g_autoptr(GBytes) before = managers_lids(bed);
	bool interrupted = run_to_a_point(&trial, work, random);
	struct sim_stats stats;
	struct error err;

	testbed_kill(trial.master);
	if (!with_standby)
		testbed_start(bed, &(struct testbed_options){ .store = true });
	ck_assert_msg(testbed_settle(bed), "seed %u: it did not settle", seed);
	testbed_run_for(bed, SECONDS(5));
	ck_assert_msg(!testbed_check_fabric(bed, &err), "seed %u: %s", seed, err.text);
	assert_groups_work(&trial);
	sim_stats(bed->sim, &stats);
	ck_assert_msg(!stats.credit_loops, "seed %u: %s", seed, stats.first_loop);

	g_autoptr(GBytes) after = managers_lids(bed);

	ck_assert_msg(work == BRING_UP || g_bytes_equal(before, after), "seed %u: LIDs moved",
		      seed);
	testbed_free(bed);
	return interrupted;
}

static void kill_at_every_point(enum work work)
{
	unsigned interrupted = 0;

	for (uint32_t seed = 0; seed < POINTS; seed++)
		interrupted += kill_during(work, seed, seed % 2);
	ck_assert_uint_ge(interrupted, POINTS / 2);
}

START_TEST(killed_during_bring_up)
{
	kill_at_every_point(BRING_UP);
}
END_TEST

START_TEST(killed_during_repair)
{
	kill_at_every_point(REPAIR);
}
END_TEST

START_TEST(killed_during_a_join_storm)
{
	kill_at_every_point(JOIN_STORM);
}
END_TEST

START_TEST(a_settled_fabric_keeps_every_table_and_group)
{
	for (uint32_t seed = 0; seed < 16; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		struct trial trial = begin(JOIN_STORM, seed, seed % 2, random);
		struct testbed *bed = trial.bed;

		ck_assert_sound(bed);
		sim_reset_stats(bed->sim);
		testbed_kill(trial.master);
		if (seed % 2 == 0)
			testbed_start(bed, &(struct testbed_options){ .store = true });
		ck_assert_sound(bed);
		assert_groups_work(&trial);
		ck_assert_msg(!managers_count_sets(bed, UMAD_SM_ATTR_LINEAR_FT) &&
				      !managers_count_sets(bed, UMAD_SM_ATTR_MCAST_FT),
			      "seed %u: tables were rewritten", seed);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_full_disk_stops_nothing)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(0);

	set_disk_full(true);

	struct trial trial = begin(REPAIR, 0, false, random);

	ck_assert_sound(trial.bed);
	assert_groups_work(&trial);
	ck_assert_status(trial.master, "store_failing");
	set_disk_full(false);
	testbed_run_for(trial.bed, SECONDS(90)); /* history is written once a minute */
	ck_assert(!testbed_has_problem(trial.master, "store_failing"));
	testbed_kill(trial.master);
	set_disk_full(true);
	sim_reset_stats(trial.bed->sim);
	testbed_start(trial.bed, &(struct testbed_options){ .store = true });
	ck_assert_sound(trial.bed);
	assert_groups_work(&trial);
	ck_assert_uint_eq(managers_count_sets(trial.bed, UMAD_SM_ATTR_LINEAR_FT), 0);
	set_disk_full(false);
	testbed_free(trial.bed);
}
END_TEST

SUITE("failover", killed_during_bring_up, killed_during_repair, killed_during_a_join_storm,
      a_settled_fabric_keeps_every_table_and_group, a_full_disk_stops_nothing)
