/* Managers of another kind are played by a maism whose mark our daemon does not get to see. */
#include <inttypes.h>

#include "sm/ha/state.h"
#include "tests/support/managers.h"

#define TENANTS                                                                                    \
	"partitions:\n  default: {full: all, ipoib: true}\n  tenant: {pkey: 0x10, full: all}\n"

#define WITH_KEYS "keys: {file: keys}\n"

struct scene {
	struct testbed *bed;
	struct tamperer unmarker;
	struct testbed_daemon *ours, *other;
};

static void start_ours(struct scene *scene, const char *policy)
{
	struct testbed_options options = { .host = LAST_HOST,
					   .priority = 2,
					   .policy = policy,
					   .store = true,
					   .tamperer = managers_unmarker(&scene->unmarker) };

	scene->ours = testbed_start(scene->bed, &options);
	testbed_run_for(scene->bed, SECONDS(3));
}

/* Its GUID is lower than ours, so with priority 15 it cannot be outranked. */
static void start_other(struct scene *scene, unsigned priority)
{
	struct testbed_options options = { .host = FIRST_HOST,
					   .priority = priority,
					   .policy = TENANTS };

	scene->other = testbed_start(scene->bed, &options);
	testbed_run_for(scene->bed, SECONDS(3));
}

static void start_both(struct scene *scene, enum dialect dialect)
{
	scene->bed = managers_bed(dialect);
	start_ours(scene, TENANTS);
	start_other(scene, 9);
}

static void set_leaf0_uplinks(struct testbed *bed, bool up)
{
	(up ? sim_restore : sim_cut)(bed->sim, testbed_port(bed, "leaf0[3]"));
	(up ? sim_restore : sim_cut)(bed->sim, testbed_port(bed, "leaf0[4]"));
}

START_TEST(a_stray_gets_nothing_by_rank_by_a_stop_or_by_a_crash)
{
	for_each_dialect(dialect) {
		struct scene scene;

		start_both(&scene, dialect);
		ck_assert(testbed_has_problem(scene.ours, "stray_manager"));
		ck_assert_status(scene.ours, "in manager.allowed and reload");
		ck_assert_status(scene.ours, "\"healthy\":true");
		for (unsigned crash = 0; crash < 2; crash++) {
			(crash ? testbed_kill : testbed_stop)(scene.ours);
			testbed_run_for(scene.bed, SECONDS(20));
			start_ours(&scene, TENANTS);
			ck_assert_role(scene.ours, SM_MASTER);
		}
		ck_assert_uint_eq(scene.other->subnet->term, 0);
		testbed_kill(scene.other);
		ck_assert(testbed_run_until(
			scene.bed, !testbed_has_problem(scene.ours, "stray_manager"), SECONDS(15)));
		testbed_free(scene.bed);
	}
}
END_TEST

START_TEST(once_it_is_listed_it_is_handed_the_fabric)
{
	for (unsigned restart = 0; restart < 2; restart++) {
		struct scene scene;

		start_both(&scene, DIALECT_INFINIBAND);

		g_autofree char *policy = g_strdup_printf(
			TENANTS "manager: {allowed: [%#" PRIx64 ", %#" PRIx64 "]}\n",
			managers_guid(scene.bed, FIRST_HOST), managers_guid(scene.bed, LAST_HOST));

		if (restart) {
			testbed_stop(scene.ours);
			start_ours(&scene, policy);
		} else {
			json_decref(testbed_reload(scene.ours, policy, NULL));
		}
		testbed_run_for(scene.bed, SECONDS(20));
		ck_assert_ptr_eq(testbed_master(scene.bed), scene.other);
		ck_assert(!testbed_has_problem(scene.ours, "stray_manager"));
		testbed_free(scene.bed);
	}
}
END_TEST

START_TEST(a_handover_on_request_outlasts_a_restart)
{
	struct scene scene;
	struct error err;

	start_both(&scene, DIALECT_INFINIBAND);

	json_auto_t *to = testbed_call(scene.ours, "handover", NULL, &err);

	ck_assert_msg(to, "%s", err.text);
	for (unsigned round = 0; round < 2; round++) {
		testbed_run_for(scene.bed, SECONDS(20));
		ck_assert_ptr_eq(testbed_master(scene.bed), scene.other);
		ck_assert(!testbed_has_problem(scene.ours, "stray_manager"));
		testbed_kill(scene.ours);
		start_ours(&scene, TENANTS);
	}
	ck_assert_uint_eq(scene.other->subnet->term, 1);
	testbed_free(scene.bed);
}
END_TEST

START_TEST(a_fabric_that_was_lost_is_taken_back)
{
	struct scene scene = { .bed = managers_bed(DIALECT_INFINIBAND) };

	start_ours(&scene, TENANTS);
	testbed_kill(scene.ours);
	start_other(&scene, 9);
	ck_assert_role(scene.other, SM_MASTER);
	start_ours(&scene, TENANTS);
	testbed_run_for(scene.bed, SECONDS(20));
	ck_assert_sound(scene.bed);
	ck_assert_ptr_eq(testbed_master(scene.bed), scene.ours);
	ck_assert_uint_eq(testbed_count_events(scene.ours, "stray_manager", "acts as master"), 1);
	ck_assert_uint_eq(testbed_count_events(scene.ours, "role", "handed the fabric over"), 1);
	ck_assert_role(scene.other, SM_NOT_ACTIVE);
	testbed_free(scene.bed);
}
END_TEST

START_TEST(a_master_that_was_there_first_is_followed)
{
	struct scene scene = { .bed = managers_bed(DIALECT_INFINIBAND) };

	start_other(&scene, 9);
	start_ours(&scene, TENANTS);
	testbed_run_for(scene.bed, SECONDS(20));
	ck_assert_uint_eq(scene.ours->subnet->term, 0);
	ck_assert_status(scene.ours, "\"problems\":[]");
	testbed_free(scene.bed);
}
END_TEST

START_TEST(a_second_master_is_never_yielded_to)
{
	for (unsigned priority = 14; priority <= 15; priority++) {
		struct scene scene = { .bed = managers_bed(DIALECT_INFINIBAND) };

		set_leaf0_uplinks(scene.bed, false);
		start_ours(&scene, TENANTS);
		start_other(&scene, priority);
		set_leaf0_uplinks(scene.bed, true);
		testbed_run_for(scene.bed, SECONDS(30));
		ck_assert_role(scene.ours, SM_MASTER);
		ck_assert(subnet_may_write(scene.ours->subnet, sim_now(scene.bed->sim)));
		ck_assert_uint_eq(testbed_count_events(scene.ours, "handover", NULL), 0);
		ck_assert_int_eq(testbed_check_fabric(scene.bed, NULL), 0);
		testbed_free(scene.bed);
	}
}
END_TEST

static bool has_tenant_key(struct testbed *bed)
{
	struct sim_port_facts facts;

	sim_port_facts(bed->sim, port_id_of(bed->fabric, MIDDLE_HOST, 1), &facts);
	for (unsigned i = 0; i < facts.pkey_count; i++)
		if (facts.pkeys[i] == 0x8010)
			return true;
	return false;
}

START_TEST(what_a_stray_that_ignores_us_writes_is_put_right)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = managers_add(bed, LAST_HOST, 2, TENANTS);
	struct testbed_options options = { .policy = "keys: {file: keys}\n", .force = true };

	testbed_write(bed, "keys", "sm_key: 0x77\n");

	struct testbed_daemon *intruder = testbed_start(bed, &options);

	ck_assert(testbed_run_until(bed, !has_tenant_key(bed), SECONDS(5)));
	ck_assert(testbed_run_until(bed, has_tenant_key(bed), SECONDS(8)));
	ck_assert_status(master, "yet acts as master");
	ck_assert_status(master, "\"healthy\":false");
	testbed_kill(intruder);
	testbed_run_for(bed, SECONDS(15));
	ck_assert(has_tenant_key(bed));
	ck_assert_status(master, "\"problems\":[]");
	testbed_free(bed);
}
END_TEST

START_TEST(a_maism_without_partitions_is_a_stray)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);

	/* Without the secret it gets no copy of the policy. */
	testbed_write(bed, "keys", "replication_secret: not-for-the-careless\n");
	struct testbed_daemon *master = managers_add(bed, LAST_HOST, 2, TENANTS WITH_KEYS);
	struct testbed_options options = {
		.host = FIRST_HOST, .priority = 9, .policy = "version: 1\n", .force = true
	};
	struct testbed_daemon *careless = testbed_start(bed, &options);

	testbed_run_for(bed, SECONDS(20));
	ck_assert_status(master, "has no partitions in its policy");
	ck_assert_ptr_null(testbed_call(master, "handover", NULL, NULL));
	ck_assert_uint_eq(careless->subnet->term, 0);
	json_decref(testbed_reload(careless, TENANTS WITH_KEYS, NULL));
	testbed_run_for(bed, SECONDS(20));
	ck_assert_ptr_eq(testbed_master(bed), careless);
	ck_assert(!testbed_has_problem(master, "stray_manager"));
	testbed_free(bed);
}
END_TEST

START_TEST(a_standby_accepts_that_its_master_drops_the_partitions)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 9, TENANTS);
	struct testbed_daemon *standby = managers_add(bed, LAST_HOST, 2, TENANTS);
	struct policy *open = policy_default();

	open->manager.priority = 9;
	subnet_publish(master->subnet, &master->subnet->policy, open);
	testbed_run_for(bed, SECONDS(20));
	ck_assert(!testbed_count_events(standby, "stray_manager", NULL));
	ck_assert(!testbed_count_events(master, "role", "contest"));
	testbed_free(bed);
}
END_TEST

START_TEST(no_handover_is_invited_or_taken_while_groups_are_read)
{
	struct scene scene = { .bed = managers_bed(DIALECT_INFINIBAND) };
	struct testbed_options options = { .host = LAST_HOST,
					   .priority = 9,
					   .policy = TENANTS,
					   .tamperer = managers_unmarker(&scene.unmarker) };

	start_other(&scene, 1);
	scene.ours = testbed_start(scene.bed, &options);

	uint64_t limit = sim_now(scene.bed->sim) + SECONDS(30);

	/* It copies nothing from the other, so only a master that is stopping makes the offer. */
	for (bool retires = false;
	     !testbed_count_events(scene.other, "handover_failed", "it refused") &&
	     testbed_step(scene.bed, limit);) {
		scene.ours->subnet->reading_groups = true;
		if (!retires && sim_now(scene.bed->sim) > limit - SECONDS(25)) {
			ha_retire(scene.other->subnet->tasks[TASK_HA]);
			retires = true;
		}
	}
	ck_assert_uint_eq(testbed_count_events(scene.ours, "sm_info_refused", "multicast"), 1);
	ck_assert_role(scene.ours, SM_STANDBY);
	scene.ours->subnet->reading_groups = true;
	ck_assert_int_eq(election_shown_state(task_state(scene.ours->subnet->tasks[TASK_HA])),
			 SM_NOT_ACTIVE);
	testbed_free(scene.bed);
}
END_TEST

SUITE("strays", a_stray_gets_nothing_by_rank_by_a_stop_or_by_a_crash,
      once_it_is_listed_it_is_handed_the_fabric, a_handover_on_request_outlasts_a_restart,
      a_fabric_that_was_lost_is_taken_back, a_master_that_was_there_first_is_followed,
      a_second_master_is_never_yielded_to, what_a_stray_that_ignores_us_writes_is_put_right,
      a_maism_without_partitions_is_a_stray, a_standby_accepts_that_its_master_drops_the_partitions,
      no_handover_is_invited_or_taken_while_groups_are_read)
