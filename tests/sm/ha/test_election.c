#include <infiniband/umad_sm.h>
#include <inttypes.h>

#include "sm/ha/ha.h"
#include "tests/support/managers.h"

static bool is_master(const struct testbed_daemon *daemon)
{
	return daemon->subnet->role == SM_MASTER;
}

START_TEST(those_who_start_together_elect_the_best)
{
	static const struct {
		unsigned priorities[3], winner;
		const char *why;
	} cases[] = { { { 1, 9, 4 }, 1, "the higher priority" },
		      { { 5, 5, 5 }, 0, "the lower GUID" },
		      { { 0, 0, 15 }, 2, "the higher priority" } };

	for (unsigned i = 0; i < 2 * G_N_ELEMENTS(cases); i++) {
		struct testbed *bed = managers_bed(i % 2);
		struct testbed_daemon *daemons[3];

		for (unsigned n = 0; n < 3; n++)
			daemons[n] = testbed_start(
				bed,
				&(struct testbed_options){
					.host = 3 * n, .priority = cases[i / 2].priorities[n] });
		ck_assert_sound(bed);
		for (unsigned n = 0; n < 3; n++) {
			ck_assert_role(daemons[n],
				       n == cases[i / 2].winner ? SM_MASTER : SM_STANDBY);
			ck_assert_uint_eq(daemons[n]->subnet->term, n == cases[i / 2].winner);
			ck_assert_status(daemons[n], cases[i / 2].why);
			ck_assert_status(daemons[n], "\"healthy\":true");
		}
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_better_newcomer_is_handed_the_fabric_untouched)
{
	for_each_dialect(dialect) {
		struct testbed *bed = managers_bed(dialect);
		struct testbed_daemon *first = managers_add(bed, FIRST_HOST, 2, NULL);
		g_autoptr(GBytes) before = managers_lids(bed);

		sim_reset_stats(bed->sim);

		struct testbed_daemon *second = managers_add(bed, LAST_HOST, 7, NULL);
		g_autoptr(GBytes) after = managers_lids(bed);

		ck_assert_sound(bed);
		ck_assert_role(first, SM_STANDBY);
		ck_assert_role(second, SM_MASTER);
		ck_assert_uint_eq(testbed_count_events(second, "replicated", NULL), 1);
		ck_assert(g_bytes_equal(before, after));
		ck_assert_uint_eq(managers_count_sets(bed, UMAD_SM_ATTR_LINEAR_FT), 0);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_standby_replaces_a_dead_master_within_3_s)
{
	for (unsigned i = 0; i < 2 * DIALECT_COUNT; i++) {
		struct testbed *bed = managers_bed(i % 2);
		struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 9, NULL);
		struct testbed_daemon *heir = managers_add(bed, LAST_HOST, 4, NULL);
		struct testbed_daemon *spare = managers_add(bed, MIDDLE_HOST, 1, NULL);

		sim_reset_stats(bed->sim);
		testbed_kill(master);
		if (i >= 2)
			sim_power(bed->sim, FIRST_HOST, false);
		ck_assert(testbed_run_until(bed, is_master(heir), SECONDS(2)));
		ck_assert_sound(bed);
		ck_assert_role(spare, SM_STANDBY);
		ck_assert_uint_eq(spare->subnet->term, 0);
		ck_assert_status(spare, "\"in_sync\":true");
		ck_assert_uint_eq(testbed_count_events(heir, "replication_refused", NULL), 0);
		ck_assert_status(heir, "\"state\":\"gone\"");
		ck_assert(i >= 2 || !managers_count_sets(bed, UMAD_SM_ATTR_LINEAR_FT));
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_busy_master_a_lossy_link_or_a_cut_cause_no_takeover)
{
	for_each_dialect(dialect) {
		struct testbed *bed = managers_bed(dialect);
		struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 9, NULL);
		struct testbed_daemon *standby = managers_add(bed, LAST_HOST, 4, NULL);

		master->paused = true;
		testbed_run_for(bed, SECONDS(2));
		master->paused = false;
		sim_set_noise(bed->sim, FIRST_HOST, &(struct sim_noise){ .loss = 0.3 });
		testbed_run_for(bed, SECONDS(120));
		sim_set_noise(bed->sim, FIRST_HOST, &(struct sim_noise){ 0 });
		for (unsigned uplink = 3; uplink <= 4; uplink++) {
			port_id port = port_id_of(bed->fabric, testbed_node(bed, "leaf3"), uplink);

			sim_cut(bed->sim, port);
			testbed_run_for(bed, SECONDS(12));
			sim_restore(bed->sim, port);
			ck_assert_sound(bed);
		}
		ck_assert_uint_eq(master->subnet->term, 1);
		ck_assert_uint_eq(standby->subnet->term, 0);
		ck_assert_status(standby, "\"in_sync\":true");
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_hung_master_is_replaced_and_writes_nothing_on_waking)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 9, NULL);
	struct testbed_daemon *standby = managers_add(bed, LAST_HOST, 4, NULL);

	master->paused = true;
	ck_assert(testbed_run_until(bed, is_master(standby), SECONDS(7)));
	ck_assert(!subnet_may_write(master->subnet, sim_now(bed->sim)));
	sim_cut(bed->sim, testbed_port(bed, "leaf1[3]"));
	ck_assert_sound(bed);

	sim_reset_stats(bed->sim);
	master->paused = false;
	ck_assert(testbed_run_until(bed, master->subnet->role == SM_STANDBY, SECONDS(1)));
	ck_assert_uint_eq(managers_count_sets(bed, 0), 0);
	ck_assert(testbed_run_until(bed, is_master(master), SECONDS(5)));
	ck_assert_sound(bed);
	testbed_free(bed);
}
END_TEST

START_TEST(a_handover_on_request_holds_against_priority)
{
	for_each_dialect(dialect) {
		struct testbed *bed = managers_bed(dialect);
		struct testbed_daemon *first = managers_add(bed, FIRST_HOST, 9, NULL);
		struct error err;

		ck_assert_ptr_null(testbed_call(first, "handover", NULL, &err));
		ck_assert_contains(err.text, "no standby");

		struct testbed_daemon *second = managers_add(bed, LAST_HOST, 4, NULL);

		ck_assert_ptr_null(testbed_call(second, "handover", NULL, &err));
		ck_assert_contains(err.text, "is standby");
		for (unsigned turn = 0; turn < 3; turn++) {
			json_auto_t *to =
				testbed_call(turn % 2 ? second : first, "handover", NULL, &err);

			ck_assert_msg(to, "%s", err.text);
			testbed_run_for(bed, SECONDS(20));
			ck_assert_ptr_eq(testbed_master(bed), turn % 2 ? first : second);
		}
		ck_assert_uint_eq(first->subnet->term + second->subnet->term, 4);
		testbed_kill(second);
		ck_assert(testbed_run_until(bed, is_master(first), SECONDS(2)));
		ck_assert_sound(bed);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_handover_that_fails_leaves_the_fabric_managed)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 9, NULL);
	struct testbed_daemon *standby = managers_add(bed, LAST_HOST, 4, NULL);
	struct error err;

	testbed_kill(standby);
	ck_assert_ptr_null(testbed_call(master, "handover", NULL, &err));
	ck_assert_contains(err.text, "failed");
	ck_assert(testbed_run_until(bed, is_master(master), SECONDS(2)));
	ck_assert_sound(bed);
	testbed_free(bed);
}
END_TEST

START_TEST(a_clean_stop_hands_over_first)
{
	for_each_dialect(dialect) {
		struct testbed *bed = managers_bed(dialect);
		struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 9, NULL);
		struct testbed_daemon *standby = managers_add(bed, LAST_HOST, 4, NULL);

		testbed_stop(master);
		ck_assert_role(standby, SM_MASTER);
		ck_assert_sound(bed);
		ck_assert_uint_eq(standby->subnet->term, 1);
		testbed_stop(standby);
		testbed_free(bed);
	}
}
END_TEST

static void set_uplinks(struct testbed *bed, const char *leaf, bool up)
{
	for (unsigned number = 3; number <= 4; number++)
		(up ? sim_restore :
		      sim_cut)(bed->sim, port_id_of(bed->fabric, testbed_node(bed, leaf), number));
}

/* With `joined` false they are two fabrics from the start, so their LIDs clash. */
static void split_and_join(enum dialect dialect, bool joined, unsigned second_priority)
{
	struct testbed *bed = managers_bed(dialect);
	struct testbed_options options = { .host = LAST_HOST, .priority = second_priority };

	set_uplinks(bed, "leaf3", joined);

	struct testbed_daemon *first = managers_add(bed, FIRST_HOST, 5, NULL);
	struct testbed_daemon *second = testbed_start(bed, &options);

	testbed_run_for(bed, SECONDS(3));
	set_uplinks(bed, "leaf3", false);
	testbed_run_for(bed, SECONDS(15));
	ck_assert_role(first, SM_MASTER);
	ck_assert_role(second, SM_MASTER);
	set_uplinks(bed, "leaf3", true);
	ck_assert_sound(bed);
	ck_assert_ptr_eq(testbed_master(bed), second_priority > 5 ? second : first);
	ck_assert_status(second_priority > 5 ? first : second, "\"in_sync\":true");
	ck_assert(!testbed_has_problem(first, "two_masters") &&
		  !testbed_has_problem(second, "two_masters"));
	testbed_free(bed);
}

START_TEST(fabrics_cabled_together_end_with_one_master)
{
	for_each_dialect(dialect)
		for (unsigned i = 0; i < 4; i++)
			split_and_join(dialect, i % 2, i / 2 ? 9 : 1);
}
END_TEST

START_TEST(a_master_that_loses_its_link_steps_down)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 9, NULL);
	struct testbed_daemon *standby = managers_add(bed, LAST_HOST, 4, NULL);

	sim_cut(bed->sim, testbed_port(bed, "node00000"));
	ck_assert(testbed_run_until(bed, is_master(standby), SECONDS(2)));
	ck_assert(testbed_run_until(bed, !is_master(master), SECONDS(12)));
	ck_assert_status(master, "own_link_down");
	sim_restore(bed->sim, testbed_port(bed, "node00000"));
	ck_assert(testbed_run_until(bed, is_master(master), SECONDS(15)));
	ck_assert_sound(bed);
	testbed_free(bed);
}
END_TEST

START_TEST(a_standby_without_the_management_key_says_so)
{
	static const char tenant[] = "partitions: {red: {pkey: 0x10, full: [all]}}\n";
	struct testbed *bed = managers_bed(DIALECT_OMNIPATH);
	struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 9, tenant);
	struct testbed_daemon *standby = testbed_start(
		bed,
		&(struct testbed_options){ .host = LAST_HOST, .priority = 4, .policy = tenant });
	g_autofree char *listed =
		g_strdup_printf("%smanager: {allowed: [%#" PRIx64 ", %#" PRIx64 "]}\n", tenant,
				managers_guid(bed, FIRST_HOST), managers_guid(bed, LAST_HOST));
	struct error err;

	ck_assert(
		testbed_run_until(bed, testbed_has_problem(standby, "own_link_down"), SECONDS(12)));
	ck_assert_status(standby, "manager.allowed");
	ck_assert_uint_eq(testbed_count_events(standby, NULL, "link is down"), 0);

	json_auto_t *answer = testbed_reload(master, listed, &err);

	ck_assert_msg(answer, "%s", err.text);
	ck_assert(testbed_run_until(bed, standby->subnet->role == SM_STANDBY, SECONDS(30)));
	ck_assert(!testbed_has_problem(standby, "own_link_down"));
	testbed_free(bed);
}
END_TEST

START_TEST(an_adapter_may_come_late_and_be_reset)
{
	for_each_dialect(dialect) {
		struct testbed *bed = managers_bed(dialect);
		struct error err;

		sim_unplug(bed->sim, FIRST_HOST, true);

		struct testbed_daemon *daemon = testbed_start(bed, NULL);

		ck_assert_ptr_null(testbed_call(daemon, "handover", NULL, &err));
		ck_assert_contains(err.text, "waiting for its adapter");
		for (unsigned round = 0; round < 3; round++) {
			sim_unplug(bed->sim, FIRST_HOST, true);
			if (round < 2) {
				testbed_run_for(bed, SECONDS(3));
				ck_assert_role(daemon, SM_DISCOVERING);
				ck_assert_status(daemon, "adapter_missing");
				ck_assert_status(daemon, "\"healthy\":false");
			}
			sim_unplug(bed->sim, FIRST_HOST, false);
			ck_assert_sound(bed);
			ck_assert_status(daemon, "\"healthy\":true");
		}
		ck_assert_uint_eq(testbed_count_events(daemon, NULL, "link is down"), 0);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_stop_with_the_link_down_changes_the_role_once)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *daemon = managers_add(bed, FIRST_HOST, 9, NULL);

	sim_cut(bed->sim, testbed_port(bed, "node00000"));
	ck_assert(
		testbed_run_until(bed, testbed_has_problem(daemon, "own_link_down"), SECONDS(12)));

	unsigned before = testbed_count_events(daemon, "role", NULL);

	ha_retire(daemon->subnet->tasks[TASK_HA]);
	for (unsigned i = 0; i < 20; i++)
		testbed_step(bed, sim_now(bed->sim) + SECONDS(1));
	ck_assert_uint_eq(testbed_count_events(daemon, "role", NULL), before + 1);
	testbed_free(bed);
}
END_TEST

START_TEST(a_master_that_does_not_hand_over_stops_all_writing)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);

	set_uplinks(bed, "leaf3", false);

	g_autofree char *only_itself = g_strdup_printf(
		"manager: {allowed: [%#" G_GINT64_MODIFIER "x]}\n", managers_guid(bed, LAST_HOST));
	struct testbed_daemon *better = managers_add(bed, FIRST_HOST, 9, NULL);
	struct testbed_daemon *stubborn = testbed_start(
		bed, &(struct testbed_options){ .host = LAST_HOST, .policy = only_itself });

	testbed_run_for(bed, SECONDS(3));
	set_uplinks(bed, "leaf3", true);
	ck_assert(testbed_run_until(bed, testbed_has_problem(better, "two_masters"), SECONDS(15)));
	ck_assert_status(better, "stop it");
	ck_assert(!subnet_may_write(better->subnet, sim_now(bed->sim)));
	testbed_kill(stubborn);
	ck_assert(testbed_run_until(bed, !testbed_has_problem(better, "two_masters"), SECONDS(15)));
	ck_assert_sound(bed);
	testbed_free(bed);
}
END_TEST

static bool lists_a_standby(struct testbed_daemon *master)
{
	json_auto_t *status = testbed_call(master, "status", NULL, NULL);

	return json_integer_value(
		json_object_get(json_object_get(status, "replication"), "standbys"));
}

START_TEST(a_standby_can_take_the_fabric_as_soon_as_it_is_listed)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *first = managers_add(bed, FIRST_HOST, 9, NULL);
	struct error err;

	/* Its slow link keeps it discovering until the master has asked it. */
	sim_set_noise(bed->sim, LAST_HOST, &(struct sim_noise){ .delay = 300 });
	testbed_start(bed, &(struct testbed_options){ .host = LAST_HOST, .priority = 4 });
	ck_assert(testbed_run_until(bed, lists_a_standby(first), SECONDS(10)));
	ck_assert_uint_eq(testbed_count_events(first, NULL, "it is discovering"), 1);
	json_auto_t *to = testbed_call(first, "handover", NULL, &err);

	ck_assert_msg(to, "%s", err.text);
	testbed_free(bed);
}
END_TEST

SUITE("election", those_who_start_together_elect_the_best,
      a_better_newcomer_is_handed_the_fabric_untouched, a_standby_replaces_a_dead_master_within_3_s,
      a_busy_master_a_lossy_link_or_a_cut_cause_no_takeover,
      a_hung_master_is_replaced_and_writes_nothing_on_waking,
      a_handover_on_request_holds_against_priority, a_handover_that_fails_leaves_the_fabric_managed,
      a_clean_stop_hands_over_first, fabrics_cabled_together_end_with_one_master,
      a_master_that_loses_its_link_steps_down, an_adapter_may_come_late_and_be_reset,
      a_standby_without_the_management_key_says_so, a_stop_with_the_link_down_changes_the_role_once,
      a_master_that_does_not_hand_over_stops_all_writing,
      a_standby_can_take_the_fabric_as_soon_as_it_is_listed)
