#include "sm/core/json.h"
#include "sm/ha/batch.h"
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
	ck_assert_uint_eq(count_kind(standby, LEDGER_LID), 0);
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

static bool is_copied(struct testbed *bed, struct testbed_daemon *from, struct testbed_daemon *to)
{
	uint64_t now = sim_now(bed->sim);

	ledger_put(from->subnet->ledger, LEDGER_ACK, &now, sizeof(now), NULL, 0);
	testbed_run_for(bed, SECONDS(3));

	g_autoptr(GBytes) copy = ledger_get(to->subnet->ledger, LEDGER_ACK, &now, sizeof(now));

	return copy;
}

static void rekey(struct testbed_daemon *daemon, const char *keys)
{
	testbed_write(daemon->bed, "keys", keys);
	json_decref(testbed_reload(daemon, WITH_KEYS, NULL));
}

START_TEST(the_m_key_signs_copies_through_a_rotation)
{
	for (unsigned first = 0; first < 2; first++) {
		struct testbed *bed = managers_bed(DIALECT_INFINIBAND);

		testbed_write(bed, "keys", "m_key: 0x1111\n");

		struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 9, WITH_KEYS);
		struct testbed_daemon *standby = managers_add(bed, LAST_HOST, 4, WITH_KEYS);

		ck_assert_status(standby, "\"authenticated\":true");
		rekey(first ? standby : master, "m_key: 0x2222\nprevious_m_keys: [0x1111]\n");
		ck_assert(is_copied(bed, master, standby) && is_copied(bed, standby, master));
		ck_assert(!testbed_has_problem(master, "replication_refused"));
		rekey(master, "m_key: 0x2222\n");
		rekey(standby, "m_key: 0x3333\n");
		ck_assert(!is_copied(bed, master, standby) && !is_copied(bed, standby, master));
		testbed_free(bed);
	}
}
END_TEST

START_TEST(any_change_to_a_packet_is_noticed)
{
	struct packet packet = { .serial = 7, .body_size = 3, .body = "abc" };
	struct packet_key key = { .secret = "secret" };
	Mai_t mad = { .base.method = UMAD_METHOD_GET };

	packet_write(&packet, key, &mad);
	ck_assert_int_le(MAD_BASEHDR_SIZE + mad.datasize, 224);
	ck_assert(packet_is_signed(&mad, key));
	ck_assert(!packet_is_signed(&mad, (struct packet_key){ 0 }));
	for (int at = 12; at < mad.datasize; at++) {
		mad.data[at] ^= 1;
		ck_assert(!packet_is_signed(&mad, key));
		mad.data[at] ^= 1;
	}
	mad.base.method = UMAD_METHOD_GET_RESP;
	ck_assert(!packet_is_signed(&mad, key));
}
END_TEST

START_TEST(replayed_greetings_change_nothing)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 9, NULL);
	struct testbed_daemon *standby = managers_add(bed, LAST_HOST, 4, NULL);
	struct ha *ha = task_state(master->subnet->tasks[TASK_HA]);
	struct peer *peer = roster_find(ha, standby->subnet->port_guid);
	struct partner *partner = partner_find(ha, standby->subnet->port_guid);
	struct packet old = { .version = PACKET_VERSION,
			      .subject = SUBJECT_GREETING,
			      .serial = partner->answered,
			      .sender = partner->port_guid,
			      .body_size = 8 };

	field_put(old.body, BODY_OTHER_RUN, ha->replica.run);
	for (unsigned i = 0; i < 4; i++) {
		Mai_t mad = { .base.method = i % 2 ? UMAD_METHOD_GET : UMAD_METHOD_GET_RESP,
			      .addrInfo.slid = peer->lid };

		old.run = partner->run + i / 2;
		old.number = partner->said.number + i / 2;
		packet_write(&old, (struct packet_key){ 0 }, &mad);
		if (i % 2)
			replica_serve(ha, &mad);
		else
			replica_take_answer(ha, &mad);
		ck_assert(progress_has_reached(ha, peer, ledger_sequence(master->subnet->ledger)));
	}
	testbed_free(bed);
}
END_TEST

START_TEST(a_batch_is_taken_whole_or_not_at_all)
{
	struct ledger *source = ledger_new(), *copy = ledger_new();
	uint64_t reached = 0;
	size_t size;

	ledger_put(source, LEDGER_DRAIN, "a", 1, "first", 5);
	ledger_put(source, LEDGER_NAME, "b", 1, "second", 6);
	ledger_put(source, LEDGER_M_KEY, "c", 1, "secret", 6);

	g_autoptr(GBytes) batch = batch_make(source, LANE_ORDERS, 0, 1, true);
	const uint8_t *bytes = g_bytes_get_data(batch, &size);

	ck_assert(!batch_apply(copy, LANE_ORDERS, bytes, size - 1, 2, true, &reached));
	ck_assert(!batch_apply(copy, LANE_BULK, bytes, size, 2, true, &reached));
	ck_assert_uint_eq(ledger_sequence(copy), 0);
	ck_assert(batch_apply(copy, LANE_ORDERS, bytes, size, 2, true, &reached));
	ck_assert_ledgers_eq(source, copy);

	g_autoptr(GBytes) echo = batch_make(copy, LANE_ORDERS, 0, 2, true);

	ck_assert_uint_lt(g_bytes_get_size(echo), 10);
	ledger_free(source);
	ledger_free(copy);
}
END_TEST

static void add_bulk(struct testbed_daemon *master, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		ledger_put(master->subnet->ledger, UNKNOWN_KIND, &i, sizeof(i), (char[500]){ 0 },
			   500);
}

START_TEST(an_order_overtakes_bulk_and_a_large_policy)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 9, NULL);
	struct testbed_daemon *standby = managers_add(bed, LAST_HOST, 4, NULL);
	g_autofree void *large = g_malloc0(1 << 19);

	sim_set_noise(bed->sim, LAST_HOST, &(struct sim_noise){ .delay = MILLISECONDS(5) });
	add_bulk(master, 1000);
	ledger_put(master->subnet->ledger, LEDGER_POLICY, "unread", 6, large, 1 << 19);

	json_auto_t *result = testbed_call(master, "drain", "{\"target\": \"spine1\"}", NULL);

	ck_assert(result && !json_object_get(result, "lacking"));
	ck_assert_uint_eq(count_kind(standby, LEDGER_DRAIN), 1);
	ck_assert_uint_eq(count_kind(standby, UNKNOWN_KIND), 0);
	testbed_run_for(bed, SECONDS(2));
	ck_assert_ledgers_eq(master->subnet->ledger, standby->subnet->ledger);
	testbed_free(bed);
}
END_TEST

START_TEST(the_answer_names_a_standby_that_lacks_the_order)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 9, NULL);
	struct testbed_daemon *standby = managers_add(bed, LAST_HOST, 4, NULL);
	uint64_t began = sim_now(bed->sim);

	standby->paused = true;

	json_auto_t *result = testbed_call(master, "drain", "{\"target\": \"spine1\"}", NULL);

	ck_assert_contains(json_text_at(result, "note"), "node00007");
	ck_assert(json_is_true(json_object_get(result, "complete")));
	ck_assert_uint_gt(sim_now(bed->sim) - began, COPY_LIFETIME - MILLISECONDS(200));
	ck_assert_uint_le(sim_now(bed->sim) - began, COPY_LIFETIME);
	standby->paused = false;
	ck_assert(testbed_run_until(bed, count_kind(standby, LEDGER_DRAIN), SECONDS(15)));
	testbed_free(bed);
}
END_TEST

START_TEST(a_standby_that_cannot_store_is_reported_and_not_handed_the_fabric)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 4, NULL);
	struct testbed_daemon *standby =
		testbed_start(bed, &(struct testbed_options){ .host = LAST_HOST, .priority = 9 });
	struct error err;

	ledger_set_stored(standby->subnet->ledger, 0);
	ck_assert(testbed_run_until(bed, testbed_has_problem(master, "standby_out_of_step"),
				    SECONDS(30)));
	ck_assert_ptr_null(testbed_call(master, "handover", NULL, &err));
	ck_assert_contains(err.text, "not yet copied");
	ck_assert_uint_eq(standby->subnet->term, 0);
	ledger_set_stored(standby->subnet->ledger, UINT64_MAX);
	ck_assert(testbed_run_until(bed, standby->subnet->term, SECONDS(90)));
	ck_assert(!testbed_has_problem(master, "standby_out_of_step"));
	testbed_free(bed);
}
END_TEST

static struct testbed_daemon *start_with_disk(struct testbed *bed, node_id host, unsigned priority)
{
	return testbed_start(bed, &(struct testbed_options){
					  .host = host, .priority = priority, .store = true });
}

static void order(struct testbed_daemon *daemon, const char *command, const char *arguments)
{
	struct error err;
	json_auto_t *result = testbed_call(daemon, command, arguments, &err);

	ck_assert_msg(result, "%s", err.text);
}

#define SPINE "{\"target\": \"spine1\"}"
#define PORT(action) "{\"target\": \"leaf2[1]\", \"action\": \"" action "\", \"force\": true}"

START_TEST(the_newest_state_takes_a_vacant_fabric_and_is_copied_first)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *older = start_with_disk(bed, LAST_HOST, 1);

	ck_assert_sound(bed);
	add_bulk(older, 20);
	order(older, "drain", SPINE);
	testbed_kill(older);
	older = start_with_disk(bed, LAST_HOST, 1);

	struct testbed_daemon *better = start_with_disk(bed, FIRST_HOST, 9);

	ck_assert(testbed_run_until(bed, better->subnet->term, SECONDS(30)));
	ck_assert_uint_eq(testbed_count_events(older, "role", "the newer state"), 1);
	ck_assert(count_kind(better, UNKNOWN_KIND) == 20 && count_kind(better, LEDGER_DRAIN) == 1);
	testbed_free(bed);
}
END_TEST

START_TEST(a_master_takes_up_orders_given_elsewhere_and_reports_a_conflict)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *first = start_with_disk(bed, FIRST_HOST, 9);

	ck_assert_sound(bed);

	struct testbed_daemon *second = start_with_disk(bed, LAST_HOST, 4);

	testbed_run_for(bed, SECONDS(3));
	order(first, "drain", SPINE);
	order(first, "port", PORT("disable"));
	testbed_stop(first);
	testbed_settle(bed);
	order(second, "drain", SPINE);
	order(second, "port", PORT("enable"));
	testbed_kill(second);
	first = start_with_disk(bed, FIRST_HOST, 9);
	testbed_settle(bed);
	order(first, "undrain", SPINE);
	start_with_disk(bed, LAST_HOST, 12);
	testbed_run_for(bed, SECONDS(10));
	ck_assert_sound(bed);
	second = testbed_master(bed);
	ck_assert_ptr_ne(second, first);
	ck_assert_status(second, "\"cables\":16");
	ck_assert_status(second, "switch spine1 is drained");
	ck_assert(testbed_has_problem(second, "order_conflict"));
	order(second, "undrain", SPINE);
	ck_assert(!testbed_has_problem(second, "order_conflict"));
	testbed_free(bed);
}
END_TEST

/* NOLINTNEXTLINE(readability-non-const-parameter): a tamperer may change the length */
static void mark_as_first_version(G_GNUC_UNUSED void *context, uint8_t *mad, uint32_t *length)
{
	uint8_t *mark = memmem(mad, *length, "masm", 4);

	if (mark)
		mark[4] = PACKET_FIRST_VERSION;
}

static void answer_as_first_version(struct testbed_daemon *standby, struct packet answer)
{
	struct ha *ha = task_state(standby->subnet->tasks[TASK_HA]);
	Mai_t mad = { .base.method = UMAD_METHOD_GET_RESP };

	testbed_run_for(standby->bed, MILLISECONDS(200));
	answer.version = PACKET_FIRST_VERSION;
	answer.serial = ha->replica.serial;
	answer.run = 5;
	packet_write(&answer, (struct packet_key){ 0 }, &mad);
	replica_take_answer(ha, &mad);
}

START_TEST(a_master_of_the_first_protocol_is_followed)
{
	enum { WHOLE = 1, RESTART = 2, PARTIAL = 4 };
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct tamperer tamperer = { .change = mark_as_first_version };

	managers_add(bed, FIRST_HOST, 9, NULL);

	struct testbed_daemon *standby = testbed_start(
		bed, &(struct testbed_options){ .host = LAST_HOST, .tamperer = &tamperer });

	testbed_run_for(bed, SECONDS(3));
	answer_as_first_version(standby,
				(struct packet){ .flags = RESTART | PARTIAL,
						 .body_size = 6,
						 .body = { LEDGER_DRAIN, 1, 0, 2, 'k', 1 } });
	answer_as_first_version(standby,
				(struct packet){ .flags = PARTIAL, .subject = 6, .body_size = 1 });
	ck_assert_uint_eq(count_kind(standby, LEDGER_DRAIN), 0);
	answer_as_first_version(standby, (struct packet){ .flags = WHOLE });
	ck_assert_uint_eq(count_kind(standby, LEDGER_DRAIN), 1);
	ck_assert(testbed_has_problem(standby, "policy_differs"));
	answer_as_first_version(standby,
				(struct packet){ .flags = WHOLE,
						 .body_size = 5,
						 .body = { LEDGER_DRAIN, 1, 255, 255, 'k' } });
	ck_assert_uint_eq(count_kind(standby, LEDGER_DRAIN), 0);
	testbed_free(bed);
}
END_TEST

START_TEST(an_unsigned_first_protocol_is_refused_once_a_policy_is_stored)
{
	enum { WHOLE = 1, RESTART = 2 };
	const char *policy = "keys: {file: keys}";
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct tamperer tamperer = { .change = mark_as_first_version };
	struct testbed_options options = { .host = LAST_HOST, .policy = policy, .store = true };

	testbed_write(bed, "keys", "m_key: 0xa1");
	managers_add(bed, FIRST_HOST, 9, policy);
	struct testbed_daemon *standby = testbed_start(bed, &options);

	testbed_run_for(bed, SECONDS(3));
	testbed_stop(standby);
	options.tamperer = &tamperer;
	standby = testbed_start(bed, &options);
	testbed_run_for(bed, SECONDS(3));
	ck_assert_role(standby, SM_STANDBY);
	answer_as_first_version(standby,
				(struct packet){ .flags = RESTART | WHOLE,
						 .body_size = 6,
						 .body = { LEDGER_DRAIN, 1, 0, 1, 'k', 1 } });
	ck_assert_uint_eq(count_kind(standby, LEDGER_DRAIN), 0);
	testbed_free(bed);
}
END_TEST

SUITE("replication", an_unsigned_first_protocol_is_refused_once_a_policy_is_stored,
      a_standby_follows_through_loss_delay_and_repeats,
      a_standby_that_fell_behind_starts_again_aside, secrets_must_agree_and_keys_stay_home,
      the_m_key_signs_copies_through_a_rotation, any_change_to_a_packet_is_noticed,
      replayed_greetings_change_nothing, a_batch_is_taken_whole_or_not_at_all,
      an_order_overtakes_bulk_and_a_large_policy, the_answer_names_a_standby_that_lacks_the_order,
      a_standby_that_cannot_store_is_reported_and_not_handed_the_fabric,
      the_newest_state_takes_a_vacant_fabric_and_is_copied_first,
      a_master_takes_up_orders_given_elsewhere_and_reports_a_conflict,
      a_master_of_the_first_protocol_is_followed)
