#include "sm/ha/state.h"
#include "tests/support/ledger_text.h"
#include "tests/support/managers.h"

#define WITH_KEYS "keys: {file: keys}\n"

/* No manager reads it, as if a newer version had written it. */
#define UNKNOWN_KIND 200

static void count_record(void *count, G_GNUC_UNUSED const struct ledger_record *record)
{
	++*(unsigned *)count;
}

static unsigned count_kind(const struct testbed_daemon *daemon, enum ledger_kind kind)
{
	unsigned count = 0;

	ledger_each(daemon->subnet->ledger, kind, count_record, &count);
	return count;
}

START_TEST(a_standby_follows_through_loss_delay_and_repeats)
{
	for (uint32_t seed = 0; seed < 6; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		struct testbed *bed = managers_bed(seed % 2);
		struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 9, NULL);
		struct ledger *ledger = master->subnet->ledger;
		struct sim_noise noise = { .loss = 0.03 * seed,
					   .duplication = 0.1,
					   .jitter = MILLISECONDS(seed * seed * 3) };

		for (unsigned i = 0; i < 200; i++)
			ledger_change_at_random(ledger, UNKNOWN_KIND, 100, random);

		struct testbed_daemon *standby = managers_add(bed, LAST_HOST, 4, NULL);

		sim_set_noise(bed->sim, LAST_HOST, &noise);
		for (unsigned i = 0; i < 500; i++) {
			ledger_change_at_random(ledger, UNKNOWN_KIND, 100, random);
			testbed_run_for(bed, g_rand_int_range(random, 1, MILLISECONDS(40)));
		}
		testbed_run_for(bed, SECONDS(30));
		ck_assert_ledgers_eq(ledger, standby->subnet->ledger);
		ck_assert_uint_eq(testbed_count_events(standby, "replicated", NULL), 1);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_standby_that_fell_behind_starts_again_aside)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 9, NULL);
	struct ledger *ledger = master->subnet->ledger;

	ledger_put(ledger, UNKNOWN_KIND, "old", 3, NULL, 0);

	struct testbed_daemon *standby = managers_add(bed, LAST_HOST, 4, NULL);
	size_t had = ledger_count(standby->subnet->ledger);

	ledger_delete(ledger, UNKNOWN_KIND, "old", 3);
	for (uint32_t i = 0; i < 40000; i++) {
		ledger_put(ledger, UNKNOWN_KIND, &i, sizeof(i), NULL, 0);
		if (i % 100)
			ledger_delete(ledger, UNKNOWN_KIND, &i, sizeof(i));
	}
	ck_assert(testbed_run_until(bed, ledger_count(standby->subnet->ledger) != had, SECONDS(1)));
	ck_assert_ledgers_eq(ledger, standby->subnet->ledger);
	testbed_free(bed);
}
END_TEST

START_TEST(secrets_must_agree_and_keys_stay_home)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);

	testbed_write(bed, "keys", "replication_secret: the-first-secret-of-two\n");

	struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 9, WITH_KEYS);
	struct testbed_daemon *standby =
		managers_add(bed, LAST_HOST, 4, "sweep: {interval: 10s}\n");

	ledger_put(master->subnet->ledger, LEDGER_M_KEY, "12345678", 8, NULL, 0);
	ck_assert_uint_eq(ledger_count(standby->subnet->ledger), 0);
	ck_assert_status(master, "\"authenticated\":true");
	ck_assert_status(standby, "\"authenticated\":false");
	ck_assert(testbed_has_problem(master, "replication_refused") &&
		  testbed_has_problem(standby, "replication_refused"));
	json_decref(testbed_reload(standby, WITH_KEYS, NULL));
	testbed_run_for(bed, SECONDS(1));
	ck_assert_ledgers_eq(master->subnet->ledger, standby->subnet->ledger);
	ck_assert_uint_eq(count_kind(standby, LEDGER_M_KEY), 0);
	ck_assert_status(master, "\"problems\":[]");
	ck_assert_status(standby, "\"problems\":[]");
	testbed_free(bed);
}
END_TEST

START_TEST(both_warn_of_a_different_policy)
{
	const char *policy = "partitions:\n  default: {limited: all}\n";
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 9, policy);
	struct testbed_daemon *standby =
		managers_add(bed, LAST_HOST, 4, "partitions:\n  default: {full: all}\n");

	ck_assert(testbed_has_problem(master, "policy_differs") &&
		  testbed_has_problem(standby, "policy_differs"));
	json_decref(testbed_reload(standby, policy, NULL));
	testbed_run_for(bed, SECONDS(1));
	ck_assert(!testbed_has_problem(master, "policy_differs") &&
		  !testbed_has_problem(standby, "policy_differs"));
	testbed_free(bed);
}
END_TEST

START_TEST(any_change_to_a_packet_is_noticed)
{
	struct packet packet = { .serial = 7, .body_size = 3, .body = "abc" }, read;
	Mai_t mad = { .base.method = UMAD_METHOD_GET };

	packet_write(&packet, "secret", &mad);
	ck_assert_int_le(MAD_BASEHDR_SIZE + mad.datasize, 224);
	ck_assert_int_eq(packet_read(&mad, "secret", &read), PACKET_GOOD);
	ck_assert_int_eq(packet_read(&mad, NULL, &read), PACKET_FORGED);
	for (int at = 12; at < mad.datasize; at++) {
		mad.data[at] ^= 1;
		ck_assert_int_ne(packet_read(&mad, "secret", &read), PACKET_GOOD);
		mad.data[at] ^= 1;
	}
	mad.base.method = UMAD_METHOD_GET_RESP;
	ck_assert_int_eq(packet_read(&mad, "secret", &read), PACKET_FORGED);
}
END_TEST

START_TEST(replayed_packets_change_nothing)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 9, NULL);
	struct testbed_daemon *standby = managers_add(bed, LAST_HOST, 4, NULL);
	struct ha *feeder = task_state(master->subnet->tasks[TASK_HA]);
	struct ha *follower = task_state(standby->subnet->tasks[TASK_HA]);
	struct peer *peer = roster_find(feeder, standby->subnet->port_guid);
	struct packet old = { .flags = PACKET_RESTART | PACKET_WHOLE,
			      .serial = follower->replica.serial,
			      .epoch = 5,
			      .body_size = 0 };
	Mai_t mad = { .base.method = UMAD_METHOD_GET_RESP, .addrInfo.slid = peer->lid };

	packet_write(&old, NULL, &mad);
	replica_take_answer(follower, &mad);
	ck_assert_ledgers_eq(master->subnet->ledger, standby->subnet->ledger);

	field_put(old.body, REQUEST_GUID, standby->subnet->port_guid);
	old.body_size = REQUEST_BODY_SIZE;
	mad.base.method = UMAD_METHOD_GET;
	packet_write(&old, NULL, &mad);
	feed_serve(feeder, &mad);
	ck_assert(feed_has_reached(feeder, peer, ledger_sequence(master->subnet->ledger)));
	testbed_free(bed);
}
END_TEST

SUITE("replication", a_standby_follows_through_loss_delay_and_repeats,
      a_standby_that_fell_behind_starts_again_aside, secrets_must_agree_and_keys_stay_home,
      both_warn_of_a_different_policy, any_change_to_a_packet_is_noticed,
      replayed_packets_change_nothing)
