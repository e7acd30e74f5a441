/* Sets that were acknowledged, but which the host has since forgotten, or which another took. */
#include "tests/support/guests.h"

#define ONE_AT_A_TIME                                                                              \
	"pm: {enabled: false}\nsweep: {window: 1}\ndamping: {hold: 1s, max_hold: 1s}\n"
#define RED_POLICY ONE_AT_A_TIME "partitions: {red: {pkey: 16, full: all}}\n"
#define VPORT_POLICY ONE_AT_A_TIME VPORTS_ON

enum { RED = 16, HOST = 7, DELAY = 300 };

static struct testbed *slow_bed(enum dialect dialect)
{
	struct testbed *bed = testbed_new(
		"fattree2:4", &(struct sim_options){ .dialect = dialect, .ipoib = true });

	sim_set_noise(bed->sim, NO_NODE, &(struct sim_noise){ .delay = DELAY });
	return bed;
}

static struct testbed_daemon *start(struct testbed *bed, const char *policy)
{
	return testbed_start(bed, &(struct testbed_options){ .policy = policy });
}

/* It reboots so many round trips after it got its keys. False if it was Active by then. */
static bool reboot_during_set_up(struct testbed *bed, unsigned trips, bool cuts)
{
	port_id host = port_id_of(bed->fabric, HOST, 1), trunk = testbed_port(bed, "leaf1[3]");

	sim_reboot(bed->sim, HOST);
	ck_assert(testbed_run_until(bed, guests_key(bed, host, RED), SECONDS(30)));
	testbed_run_for(bed, (uint64_t)trips * DELAY);
	if (guests_is_up(bed, host))
		return false;
	sim_reboot(bed->sim, HOST);
	if (cuts)
		sim_cut(bed->sim, trunk);
	ck_assert(testbed_run_until(bed, guests_is_up(bed, host), SECONDS(30)));
	ck_assert_msg(guests_key(bed, host, RED) == (PKEY_FULL | RED),
		      "Active without its keys, after a reboot at round trip %u", trips);
	sim_restore(bed->sim, trunk);
	ck_assert_sound(bed);
	return true;
}

START_TEST(a_host_that_reboots_in_init_is_not_activated_without_its_keys)
{
	for_each_dialect(dialect) {
		struct testbed *bed = slow_bed(dialect);
		unsigned trips = 0;

		start(bed, RED_POLICY);
		ck_assert_sound(bed);
		while (reboot_during_set_up(bed, trips, false) &&
		       reboot_during_set_up(bed, trips, true))
			trips++;
		ck_assert_uint_gt(trips, 2);
		testbed_free(bed);
	}
}
END_TEST

/* The new master has read keys that are right, and then clears the flag that would tell. */
START_TEST(a_host_that_reboots_during_the_election_gets_its_keys)
{
	for_each_dialect(dialect) {
		struct testbed *bed = slow_bed(dialect);
		struct testbed_daemon *master = start(bed, RED_POLICY);
		port_id host = port_id_of(bed->fabric, HOST, 1);

		ck_assert_sound(bed);
		testbed_kill(master);
		sim_cut(bed->sim, host);
		sim_restore(bed->sim, host);
		master = start(bed, RED_POLICY);
		ck_assert(testbed_run_until(bed, master->subnet->role == SM_MASTER, SECONDS(5)));
		sim_reboot(bed->sim, HOST);
		ck_assert(testbed_run_until(bed, guests_is_up(bed, host), SECONDS(30)));
		ck_assert_uint_eq(guests_key(bed, host, RED), PKEY_FULL | RED);
		testbed_free(bed);
	}
}
END_TEST

/* SMPs for the hosts of either leaf then reach those of the other. */
static void cross_leaves(struct testbed *bed)
{
	sim_swap_cables(bed->sim, testbed_port(bed, "leaf2[3]"), testbed_port(bed, "leaf3[3]"));
}

static uint64_t count_joins(struct testbed *bed)
{
	return guests_stats(bed).joins;
}

static void cross_during_takeover(struct testbed_daemon *master, const char *policy,
				  unsigned after_joins)
{
	struct testbed *bed = master->bed;
	uint64_t joins = count_joins(bed) + after_joins;

	testbed_kill(master);
	start(bed, policy);
	ck_assert(testbed_run_until(bed, count_joins(bed) >= joins, SECONDS(30)));
	cross_leaves(bed);
	testbed_run_for(bed, SECONDS(20));
	ck_assert_sound(bed);
}

START_TEST(a_host_whose_call_to_rejoin_went_to_another_is_called_again)
{
	for_each_dialect(dialect) {
		for (unsigned called = 1; called < HOST; called++) {
			struct testbed *bed = slow_bed(dialect);
			struct testbed_daemon *master = start(bed, ONE_AT_A_TIME);
			struct error err;

			ck_assert_sound(bed);
			cross_during_takeover(master, ONE_AT_A_TIME, called);
			ck_assert_msg(!traffic_check_broadcast(bed, &err), "after %u hosts: %s",
				      called, err.text);
			testbed_free(bed);
		}
	}
}
END_TEST

START_TEST(so_are_its_virtual_ports)
{
	for (unsigned called = 1; called <= HOST + 2; called++) {
		struct testbed *bed = slow_bed(DIALECT_INFINIBAND);
		struct testbed_daemon *master = start(bed, VPORT_POLICY);
		port_id vports[4];

		ck_assert_sound(bed);
		for (unsigned i = 0; i < G_N_ELEMENTS(vports); i++) {
			vports[i] = guests_add(bed, HOST - i, MACHINE(i), SHARED_LID);
			ck_assert_up(master, vports[i]);
		}
		ck_assert_sound(bed);
		cross_during_takeover(master, VPORT_POLICY, called);
		ck_assert_status(testbed_master(bed), "\"members\":12"); /* with the 8 hosts */
		testbed_free(bed);
	}
}
END_TEST

START_TEST(cables_that_move_later_make_no_host_rejoin)
{
	struct testbed *bed = slow_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = start(bed, ONE_AT_A_TIME);

	ck_assert_sound(bed);
	testbed_kill(master);
	start(bed, ONE_AT_A_TIME);
	testbed_run_for(bed, SECONDS(25));
	uint64_t joins = count_joins(bed);

	cross_leaves(bed);
	testbed_run_for(bed, SECONDS(20));
	ck_assert_sound(bed);
	ck_assert_uint_eq(count_joins(bed), joins);
	testbed_free(bed);
}
END_TEST

SUITE("lost sets", a_host_that_reboots_in_init_is_not_activated_without_its_keys,
      a_host_that_reboots_during_the_election_gets_its_keys,
      a_host_whose_call_to_rejoin_went_to_another_is_called_again, so_are_its_virtual_ports,
      cables_that_move_later_make_no_host_rejoin)
