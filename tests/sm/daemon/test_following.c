/* What a standby knows of its master, and what a new master knows of the last. */
#include "sm/core/journal.h"
#include "sm/core/json.h"
#include "sm/daemon/bulletin.h"
#include "sm/daemon/protocol.h"
#include "tests/support/managers.h"

#define BAD_CABLE "{\"port\": \"leaf1[3]\", "

static struct testbed *bed;
static struct testbed_daemon *master, *standby;

static void start_both(void)
{
	bed = managers_bed(DIALECT_INFINIBAND);
	master = testbed_start(bed, &(struct testbed_options){ .priority = 9, .store = true });
	ck_assert_sound(bed);
	standby = testbed_start(bed, &(struct testbed_options){ .host = LAST_HOST, .store = true });
	ck_assert_sound(bed);
}

static void spoil_cable(void)
{
	sim_set_counter(bed->sim, testbed_port(bed, "leaf1[3]"), COUNTER_RCV_ERRORS, 500);
	testbed_run_for(bed, SECONDS(13));
	ck_assert(testbed_has_problem(master, "port_receive_errors"));
}

static void fail_over(void)
{
	testbed_kill(master);
	ck_assert(testbed_run_until(bed, standby->subnet->role == SM_MASTER, SECONDS(30)));
	testbed_run_for(bed, SECONDS(12));
}

START_TEST(a_finding_follows_the_master_and_still_ends)
{
	start_both();
	spoil_cable();
	ck_assert_status(standby, "\"master_problem_count\":1");
	ck_assert_status(standby, "500 receive errors");
	fail_over();
	ck_assert_status(standby, "500 receive errors");
	ck_assert(testbed_has_problem(standby, "port_receive_errors"));
	json_decref(testbed_call(standby, "ack", BAD_CABLE "\"action\": \"reset\"}", NULL));
	ck_assert(!ledger_has(standby->subnet->ledger, LEDGER_FINDING));
	testbed_free(bed);
}
END_TEST

START_TEST(an_ack_that_has_returned_is_on_the_standby)
{
	start_both();
	spoil_cable();
	json_auto_t *list = testbed_call(master, "ack", BAD_CABLE "\"action\": \"silence\"}", NULL);

	ck_assert_uint_eq(json_array_size(list), 1);
	fail_over();
	ck_assert(!testbed_has_problem(standby, "port_receive_errors"));
	json_decref(testbed_call(standby, "ack", BAD_CABLE "\"action\": \"undo\"}", NULL));
	ck_assert(testbed_has_problem(standby, "port_receive_errors"));
	testbed_free(bed);
}
END_TEST

START_TEST(a_damped_link_stays_held_and_is_released)
{
	start_both();
	for (unsigned i = 0; i < 8; i++) {
		(i % 2 ? sim_restore : sim_cut)(bed->sim, testbed_port(bed, "leaf1[3]"));
		testbed_run_for(bed, SECONDS(2));
	}
	ck_assert(testbed_has_problem(master, "link_held"));
	fail_over();
	ck_assert_status(standby, "keeps going down: held out of the routes");
	testbed_run_for(bed, SECONDS(60));
	ck_assert(!testbed_has_problem(standby, "link_held"));
	ck_assert(!ledger_has(standby->subnet->ledger, LEDGER_HOLD));
	testbed_free(bed);
}
END_TEST

static unsigned count_copies(const char *arguments, json_int_t *last)
{
	json_auto_t *result = testbed_call(standby, "events", arguments, NULL);
	unsigned count = 0;
	json_t *event;
	size_t i;

	json_array_foreach(json_object_get(result, "events"), i, event)
		count += g_str_has_prefix(json_text_at(event, "kind"), "test") &&
			 g_str_has_prefix(json_text_at(event, "manager"), "node00000");
	*last = json_integer_at(result, "last_copied");
	return count;
}

START_TEST(the_latest_events_follow_the_master)
{
	json_int_t last;

	start_both();
	for (unsigned i = 0; i < BULLETIN_EVENTS + 200; i++)
		journal_event(master->subnet->journal, SEVERITY_INFO,
			      (char[]){ 't', 'e', 's', 't', (char)('a' + i % 8), 0 }, "%u", i);
	testbed_run_for(bed, SECONDS(2));
	ck_assert_uint_le(count_copies(NULL, &last), 4 * BULLETIN_EVENTS_PER_SECOND);
	testbed_run_for(bed, SECONDS(15));
	ck_assert_uint_eq(count_copies(NULL, &last), BULLETIN_EVENTS);
	ck_assert_uint_le(count_copies("{\"limit\": 5}", &last), 5);
	g_autofree char *later = g_strdup_printf("{\"after\": 1, \"after_copied\": %lld}", last);

	journal_event(master->subnet->journal, SEVERITY_INFO, "test", "the last");
	testbed_run_for(bed, SECONDS(2));
	fail_over();
	ck_assert_uint_eq(count_copies(later, &last), 1);
	testbed_free(bed);
}
END_TEST

START_TEST(a_standby_names_the_master_and_keeps_its_history)
{
	const char *commands[] = { "drain", "undrain", "port", "accept", "handover", "top", "ack" };
	struct error err;

	start_both();
	for (unsigned i = 0; i < G_N_ELEMENTS(commands); i++) {
		ck_assert(!testbed_call(standby, commands[i], NULL, &err));
		ck_assert_contains(err.text, "The master is node00000");
	}
	spoil_cable();
	testbed_run_for(bed, SECONDS(70));
	testbed_kill(master);
	testbed_run_for(bed, SECONDS(10));
	master = testbed_start(bed, &(struct testbed_options){ .store = true });
	ck_assert(testbed_run_until(bed, master->subnet->role == SM_STANDBY, SECONDS(10)));
	json_auto_t *history =
		testbed_call(master, "history", BAD_CABLE "\"by\": \"day\", \"count\": 2}", &err);

	ck_assert_msg(history, "%s", err.text);
	g_autofree char *text = protocol_line(history);

	ck_assert_contains(text, "\"rcv_errors\":500");
	testbed_free(bed);
}
END_TEST

SUITE("following", a_finding_follows_the_master_and_still_ends,
      an_ack_that_has_returned_is_on_the_standby, a_damped_link_stays_held_and_is_released,
      the_latest_events_follow_the_master, a_standby_names_the_master_and_keeps_its_history)
