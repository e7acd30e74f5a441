#include "sm/core/json.h"
#include "sm/daemon/editions.h"
#include "sm/policy/file/dump.h"
#include "tests/support/managers.h"

/* Each policy gives the key 0x10 to the hosts with these numbers. */
#define RED(hosts)                                                                                 \
	"groups: {g: {descriptions: [\"node0000[" hosts "]\"]}}\n"                                 \
	"partitions: {red: {pkey: 0x10, full: [g]}}\n"

static struct testbed *bed;
static struct testbed_daemon *first, *second;

static struct testbed_daemon *start(node_id host, unsigned priority, const char *policy)
{
	struct testbed_daemon *daemon = testbed_start(
		bed, &(struct testbed_options){
			     .host = host, .priority = priority, .policy = policy, .store = true });

	testbed_run_for(bed, SECONDS(6));
	return daemon;
}

static void start_one(const char *policy)
{
	bed = testbed_new("fattree2:4", NULL);
	first = start(FIRST_HOST, 9, policy);
}

static void start_both(const char *policy)
{
	start_one(policy);
	second = start(LAST_HOST, 4, policy);
}

static void restart_first(const char *policy)
{
	testbed_kill(first);
	first = start(FIRST_HOST, 9, policy);
}

static void kill_first(void)
{
	testbed_kill(first);
	ck_assert(testbed_run_until(bed, second->subnet->role == SM_MASTER, SECONDS(30)));
	ck_assert_sound(bed);
}

static const char *members(void)
{
	static char digits[16];
	unsigned count = 0;

	for (unsigned host = 0; host <= LAST_HOST; host++) {
		struct sim_port_facts facts;

		sim_port_facts(bed->sim, port_id_of(bed->fabric, host, 1), &facts);
		for (unsigned i = 0; i < facts.pkey_count; i++)
			if (facts.pkeys[i] == 0x8010)
				digits[count++] = (char)('0' + host);
	}
	digits[count] = '\0';
	return digits;
}

/* A NULL policy leaves the file as it is. */
static void reload(struct testbed_daemon *daemon, const char *policy, const char *arguments,
		   const char *verdict)
{
	struct error err;

	if (policy)
		ck_assert(g_file_set_contents(daemon->policy_path, policy, -1, NULL));
	json_auto_t *result = testbed_call(daemon, "reload", arguments, &err);

	ck_assert_msg(result, "%s", err.text);
	ck_assert_str_eq(json_text_at(result, "shared"), verdict);
	testbed_run_for(bed, SECONDS(1));
}

static void set_joined(bool joined)
{
	(joined ? sim_restore : sim_cut)(bed->sim, testbed_port(bed, "leaf0[3]"));
	(joined ? sim_restore : sim_cut)(bed->sim, testbed_port(bed, "leaf0[4]"));
	testbed_run_for(bed, SECONDS(25));
}

START_TEST(a_revoked_key_stays_revoked_until_someone_means_otherwise)
{
	start_both(RED("4,5,6"));
	reload(first, RED("4,5"), NULL, "committed");
	ck_assert_status(second, "is older than the policy in force, generation 2");
	testbed_kill(first);
	ck_assert(!testbed_run_until(bed, strchr(members(), '6'), SECONDS(10)));
	ck_assert_role(second, SM_MASTER);
	ck_assert_str_eq(members(), "45");
	reload(second, NULL, NULL, "older");
	testbed_kill(second);
	second = start(LAST_HOST, 4, RED("4,5,6"));
	ck_assert_str_eq(members(), "45");
	ck_assert(testbed_has_problem(second, "policy_file_differs"));
	reload(second, NULL, "{\"force\": true}", "committed");
	ck_assert_str_eq(members(), "456");
	ck_assert(!testbed_has_problem(second, "policy_file_differs"));
	testbed_free(bed);
}
END_TEST

START_TEST(an_edit_of_a_stale_file_gives_no_key_back)
{
	struct error err;

	start_both(RED("4,5,6"));
	reload(first, RED("4,5"), NULL, "committed");
	kill_first();
	ck_assert_ptr_null(testbed_reload(second, RED("4,5,6") "sweep: {window: 9}", &err));
	ck_assert_contains(err.text, "node00006");
	testbed_kill(second);
	second = start(LAST_HOST, 4, RED("4,5,6") "sweep: {window: 9}");
	ck_assert_str_eq(members(), "45");
	reload(second, NULL, NULL, "older");
	reload(second, RED("3,4,5"), NULL, "committed");
	ck_assert_str_eq(members(), "345");
	testbed_free(bed);
}
END_TEST

START_TEST(going_back_by_restarts_takes_a_key_away_but_gives_none)
{
	static const char *const earlier[] = { RED("4"), RED("4,5,6") }, *const left[] = { "4",
											   "45" };

	for (size_t i = 0; i < G_N_ELEMENTS(earlier); i++) {
		start_both(earlier[i]);
		reload(first, RED("4,5"), NULL, "committed");
		reload(second, RED("4,5"), NULL, "same");
		testbed_kill(second);
		second = start(LAST_HOST, 4, earlier[i]);
		kill_first();
		ck_assert_str_eq(members(), left[i]);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(each_manager_may_be_reloaded_in_any_order_and_back)
{
	start_both(RED("4,5,6"));
	reload(second, RED("4,5"), NULL, "waits");
	ck_assert_str_eq(members(), "456");
	ck_assert_status(second, "give it to the master and reload there");
	reload(first, RED("4,5"), NULL, "committed");
	ck_assert_status(second, "\"problem_count\":0");
	reload(first, RED("4"), NULL, "committed");
	reload(second, RED("4"), NULL, "same");
	reload(second, RED("4,5,6"), NULL, "older");
	reload(first, RED("4,5,6"), NULL, "committed");
	ck_assert_str_eq(members(), "456");
	ck_assert_status(first, "\"problem_count\":0");
	ck_assert_status(second, "\"problem_count\":0");
	testbed_free(bed);
}
END_TEST

START_TEST(a_standbys_edit_is_applied_at_a_takeover_unless_the_master_moved_on)
{
	for (unsigned moved_on = 0; moved_on < 2; moved_on++) {
		start_both(RED("4,5,6"));
		reload(second, RED("3,5,6"), NULL, "waits");
		if (moved_on)
			reload(first, RED("4"), NULL, "committed");
		kill_first();
		reload(second, NULL, "{\"by_signal\": true}", moved_on ? "older" : "same");
		ck_assert_str_eq(members(), moved_on ? "4" : "356");
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_newcomers_file_changes_nothing_until_it_is_reloaded)
{
	start_one(RED("4,5"));
	second = start(LAST_HOST, 12, RED("4,5,6"));
	ck_assert_role(second, SM_MASTER);
	reload(second, NULL, "{\"by_signal\": true}", "older");
	ck_assert_str_eq(members(), "45");
	reload(second, NULL, NULL, "committed");
	ck_assert_str_eq(members(), "456");
	testbed_free(bed);
}
END_TEST

START_TEST(a_lone_manager_takes_an_edit_at_a_restart)
{
	start_one(RED("4,5,6"));
	restart_first(RED("4,5") "routing: {lanes: 1}\n");
	ck_assert_str_eq(members(), "45");
	ck_assert_uint_eq(testbed_snapshot(first)->policy->routing.lanes, 1);
	restart_first(RED("4,5,6"));
	ck_assert_str_eq(members(), "456");
	ck_assert_status(first, "\"policy_generation\":3");
	ck_assert_status(first, "\"problem_count\":0");
	testbed_free(bed);
}
END_TEST

START_TEST(a_start_on_a_file_that_was_cut_short_runs_on_the_stored_policy)
{
#define CUT                                                                                        \
	"groups: {g: {descriptions: [\"node0000[4-7]\"]}}\n"                                       \
	"partitions:\n  red:\n    pkey: 0x10\n    full: [hosts]\n"
	const char *cut[] = { "version: 1\n", CUT, NULL };

	for (unsigned i = 0; i < G_N_ELEMENTS(cut); i++) {
		start_one(CUT "    limited: [g]\n");
		for (unsigned again = 0; again < 2; again++) {
			restart_first(cut[i]);
			ck_assert_role(first, SM_MASTER);
			ck_assert_str_eq(members(), "0123");
			ck_assert_status(first, "the stored one stays");
		}
		testbed_kill(first);
		testbed_start(bed, &(struct testbed_options){
					   .policy = cut[i], .store = true, .force = true });
		ck_assert_sound(bed);
		ck_assert_str_eq(members(), i == 1 ? "01234567" : "");
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_manager_with_a_lost_disk_and_an_old_file_yields)
{
	start_both(RED("4,5,6"));
	reload(first, RED("4,5"), NULL, "committed");
	remove_tree(first->state_directory);
	testbed_kill(first);
	testbed_kill(second);
	first = start(FIRST_HOST, 9, RED("4,5,6"));
	second = start(LAST_HOST, 4, RED("4,5,6"));
	ck_assert_sound(bed);
	ck_assert_str_eq(members(), "45");
	ck_assert(!testbed_has_problem(first, "policy_conflict"));
	testbed_free(bed);
}
END_TEST

START_TEST(policies_from_two_halves_fail_closed)
{
	start_both(RED("2,4,5,6"));
	set_joined(false);
	reload(first, RED("1,2,4,5"), NULL, "committed");
	reload(second, RED("2,3,4,6"), NULL, "committed");
	set_joined(true);
	ck_assert_str_eq(members(), "24");
	ck_assert(testbed_has_problem(first, "policy_conflict"));
	ck_assert(testbed_has_problem(second, "policy_conflict"));
	json_auto_t *shown = testbed_call(first, "policy", NULL, NULL);

	ck_assert_uint_eq(json_array_size(json_object_get(shown, "limited_by")), 1);
	reload(first, NULL, "{\"by_signal\": true}", "older");
	ck_assert_str_eq(members(), "24");
	reload(first, NULL, NULL, "committed");
	ck_assert_str_eq(members(), "1245");
	ck_assert(!testbed_has_problem(first, "policy_conflict"));
	ck_assert(!testbed_has_problem(second, "policy_conflict"));
	testbed_free(bed);
}
END_TEST

START_TEST(one_policy_from_two_halves_is_no_conflict)
{
	start_both(RED("4,5,6"));
	set_joined(false);
	reload(first, RED("4"), NULL, "committed");
	reload(first, RED("4,5"), NULL, "committed");
	reload(second, RED("4,5"), NULL, "committed");
	set_joined(true);
	ck_assert_str_eq(members(), "45");
	ck_assert(!testbed_has_problem(first, "policy_conflict"));
	ck_assert(!ledger_has(first->subnet->ledger, LEDGER_RIVAL_POLICY));
	testbed_free(bed);
}
END_TEST

START_TEST(an_open_fabric_that_is_cabled_to_a_partitioned_one_takes_its_policy)
{
	bed = testbed_new("fattree2:4", NULL);
	set_joined(false);
	first = start(FIRST_HOST, 9, "version: 1\n");
	second = start(LAST_HOST, 4, RED("4,5"));
	sim_restore(bed->sim, testbed_port(bed, "leaf0[3]"));
	ck_assert(!testbed_run_until(bed, strcmp(members(), "45") != 0, SECONDS(30)));
	ck_assert_sound(bed);
	ck_assert(!testbed_has_problem(first, "policy_conflict"));
	ck_assert(!testbed_has_problem(first, "fabric_refused"));
	testbed_free(bed);
}
END_TEST

START_TEST(only_a_forced_reload_takes_the_partitions_from_a_standby)
{
	start_both(RED("4,5"));
	reload(first, "version: 1\n", "{\"force\": true}", "committed");
	testbed_run_for(bed, SECONDS(10));
	kill_first();
	ck_assert_str_eq(members(), "");
	testbed_free(bed);

	start_one("version: 1\n");
	second = start(LAST_HOST, 4, RED("4,5"));
	ck_assert_status(second, "it declares no partitions");
	kill_first();
	ck_assert_str_eq(members(), "45");
	ck_assert(!testbed_has_problem(second, "policy_unusable"));
	testbed_free(bed);
}
END_TEST

START_TEST(an_unsigned_copy_only_narrows_a_fabric_with_keys)
{
#define KEYS "keys: {file: keys}\n"
	bed = testbed_new("fattree2:4", NULL);
	testbed_write(bed, "keys", "port_m_keys: {0x1234: 0x99}\n");
	first = start(FIRST_HOST, 9, RED("4,5,6") KEYS);
	second = start(LAST_HOST, 4, RED("4,5,6") KEYS);
	reload(first, RED("3,4,5") KEYS, NULL, "committed");
	ck_assert_status(second, "copies are not signed");
	kill_first();
	ck_assert_str_eq(members(), "45");
	testbed_free(bed);
}
END_TEST

START_TEST(a_damaged_or_invalid_record_changes_nothing)
{
	static const char invalid[] = "partitions: {red: {pkey: 0x10, full: [nobody]}}\0";
	g_autoptr(GBytes) shared = g_bytes_new_static(invalid, sizeof(invalid));

	for (unsigned i = 0; i < 2; i++) {
		start_one(RED("4,5"));
		struct editions editions = editions_read(first->subnet->ledger);

		if (i)
			editions_replace(&editions, shared, 0);
		else
			ledger_put(first->subnet->ledger, LEDGER_POLICY, "", 1, "junk", 4);
		editions_clear(&editions);
		testbed_run_for(bed, SECONDS(1));
		restart_first(RED("4,5"));
		ck_assert_str_eq(members(), "45");
		ck_assert_status(first, i ? "nobody" : "its record is damaged");
		reload(first, NULL, "{\"force\": true}", "committed");
		ck_assert(!testbed_has_problem(first, "policy_unusable"));
		testbed_free(bed);
	}
}
END_TEST

START_TEST(no_changed_or_cut_record_gives_another_policy)
{
	g_autoptr(GBytes) shared = g_bytes_new_static("version: 1\0", 12);
	struct ledger *ledger = ledger_new();
	struct editions editions = editions_read(ledger);

	editions_replace(&editions, shared, 0);
	g_autoptr(GBytes) whole = g_bytes_ref(editions.at[0].record);
	size_t size = g_bytes_get_size(whole);

	for (size_t i = 0; i < 2 * size; i++) {
		g_autofree uint8_t *record = g_memdup2(g_bytes_get_data(whole, NULL), size);

		record[i < size ? i : i - size] ^= 0x81;
		ledger_put(ledger, LEDGER_POLICY, "", 1, record, MIN(i, size));
		editions_clear(&editions);
		editions = editions_read(ledger);
		g_autoptr(GBytes) unpacked = edition_unpack(&editions.at[0], NULL);

		ck_assert(!unpacked || (i >= size && g_bytes_equal(unpacked, shared)));
	}
	editions_clear(&editions);
	ledger_free(ledger);
}
END_TEST

START_TEST(what_the_policy_command_prints_is_a_file_for_that_host)
{
	bed = testbed_new("fattree2:4", NULL);
	g_autofree char *map =
		g_strdup_printf("# ours\r\n0x%" G_GINT64_MODIFIER "x \"node00004\"\r\n",
				bed->fabric->nodes[2].guid);

	testbed_write(bed, "names", map);
	first = start(FIRST_HOST, 9, RED("4") "manager: {node_name_map: names}\n");
	second = start(LAST_HOST, 4, "pm: {history_size: 1MiB}\n");
	json_auto_t *shown = testbed_call(second, "policy", NULL, NULL);
	g_autofree char *yaml = yaml_from_json(json_object_get(shown, "policy"));

	ck_assert_contains(yaml, "history_size: 1MiB");
	ck_assert_uint_eq(json_array_size(json_object_get(shown, "node_names")), 1);
	kill_first();
	ck_assert_str_eq(members(), "24");
	g_autofree char *file = g_strconcat(yaml, "manager: {node_name_map: names}\n", NULL);

	reload(second, file, NULL, "same");
	testbed_free(bed);
}
END_TEST

SUITE("succession", an_edit_of_a_stale_file_gives_no_key_back,
      going_back_by_restarts_takes_a_key_away_but_gives_none,
      a_revoked_key_stays_revoked_until_someone_means_otherwise,
      each_manager_may_be_reloaded_in_any_order_and_back,
      a_standbys_edit_is_applied_at_a_takeover_unless_the_master_moved_on,
      a_newcomers_file_changes_nothing_until_it_is_reloaded,
      a_lone_manager_takes_an_edit_at_a_restart,
      a_start_on_a_file_that_was_cut_short_runs_on_the_stored_policy,
      a_manager_with_a_lost_disk_and_an_old_file_yields, policies_from_two_halves_fail_closed,
      one_policy_from_two_halves_is_no_conflict,
      an_open_fabric_that_is_cabled_to_a_partitioned_one_takes_its_policy,
      only_a_forced_reload_takes_the_partitions_from_a_standby,
      an_unsigned_copy_only_narrows_a_fabric_with_keys, a_damaged_or_invalid_record_changes_nothing,
      no_changed_or_cut_record_gives_another_policy,
      what_the_policy_command_prints_is_a_file_for_that_host)
