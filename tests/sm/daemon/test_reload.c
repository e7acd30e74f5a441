#include <infiniband/umad_sm.h>

#include "sm/core/json.h"
#include "sm/daemon/state.h"
#include "tests/support/managers.h"

#define OPEN "partitions:\n  default: {full: all}\n"
#define TENANT OPEN "  tenant: {pkey: 0x10, full: all}\n"

static bool has_tenant(struct testbed *bed)
{
	struct sim_port_facts facts;

	sim_port_facts(bed->sim, testbed_port(bed, "node00004"), &facts);
	for (unsigned i = 0; i < facts.pkey_count; i++)
		if (facts.pkeys[i] == 0x8010)
			return true;
	return false;
}

START_TEST(a_refused_policy_changes_nothing_and_status_says_so)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 9, TENANT);
	const char *broken[] = { "", "partitons: {}\n", "partitions: [\n",
				 "manager: {allowed: [0x1234]}\n" };
	struct error err;

	sim_reset_stats(bed->sim);
	for (unsigned i = 0; i < G_N_ELEMENTS(broken); i++) {
		ck_assert_ptr_null(testbed_reload(master, broken[i], &err));
		ck_assert_status(master, "policy_refused");
		ck_assert_status(master, "\"healthy\":false");
	}
	json_decref(testbed_reload(master, TENANT, &err));
	ck_assert_sound(bed);
	ck_assert_status(master, "\"healthy\":true");
	ck_assert_status(master, "\"priority\":9");
	ck_assert_uint_eq(managers_count_sets(bed, 0), 0);
	testbed_free(bed);
}
END_TEST

START_TEST(a_dry_run_only_tells)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 0, TENANT);

	testbed_write(bed, "host0.yaml", "nonsense");
	ck_assert_ptr_null(testbed_call(master, "reload", "{\"dry_run\": true}", NULL));
	ck_assert(!testbed_has_problem(master, "policy_refused"));
	testbed_write(bed, "host0.yaml", OPEN);

	json_auto_t *report = testbed_call(master, "reload", "{\"dry_run\": true}", NULL);
	json_t *partition = json_array_get(json_object_get(report, "partitions"), 0);

	ck_assert_int_ge(json_integer_at(json_object_get(partition, "lost"), "count"), 8);
	ck_assert_sound(bed);
	ck_assert(has_tenant(bed));
	json_decref(testbed_call(master, "reload", NULL, NULL));
	ck_assert_sound(bed);
	ck_assert(!has_tenant(bed));
	testbed_free(bed);
}
END_TEST

START_TEST(a_setting_that_needs_a_restart_is_named)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 0, OPEN);

	json_decref(testbed_reload(master, OPEN "routing: {lanes: 1}\n", NULL));
	ck_assert_status(master, "only at a restart: routing.lanes");
	json_decref(testbed_reload(master, OPEN, NULL));
	ck_assert(!testbed_has_problem(master, "restart_needed"));
	testbed_free(bed);
}
END_TEST

START_TEST(a_new_priority_moves_the_role)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master =
		managers_add(bed, FIRST_HOST, 0, "manager: {priority: 9}\n");
	struct testbed_daemon *standby = managers_add(bed, LAST_HOST, 4, NULL);

	json_decref(testbed_reload(master, "manager: {priority: 1}\n", NULL));
	ck_assert_sound(bed);
	ck_assert_role(standby, SM_MASTER);
	testbed_free(bed);
}
END_TEST

START_TEST(the_watchdog_allows_for_routing_but_not_for_a_hang)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 0, NULL);

	for (unsigned second = 1; second < 400; second++) {
		for (enum task_id id = 0; id < TASK_COUNT; id++)
			if (id != TASK_SWEEP && master->subnet->tasks[id])
				task_step(master->subnet->tasks[id]);
		ck_assert_int_eq(tasks_make_progress(master->daemon, SECONDS(second)),
				 second <= 301);
	}
	ck_assert_status(master, "the sweep thread has been stuck");
	task_step(master->subnet->tasks[TASK_SWEEP]);
	ck_assert(tasks_make_progress(master->daemon, SECONDS(400)));
	ck_assert_msg(tasks_make_progress(master->daemon, SECONDS(900)), "after SIGSTOP");
	ck_assert(tasks_make_progress(master->daemon, SECONDS(902)));
	ck_assert(!tasks_make_progress(master->daemon, SECONDS(903)));
	ck_assert_status(master, "the ha thread has been stuck");
	testbed_free(bed);
}
END_TEST

SUITE("reload", a_refused_policy_changes_nothing_and_status_says_so, a_dry_run_only_tells,
      a_setting_that_needs_a_restart_is_named, a_new_priority_moves_the_role,
      the_watchdog_allows_for_routing_but_not_for_a_hang)
