/* No accident lets one tenant reach another, or leaves a device without its M_Key. */
#include <infiniband/umad_sm.h>

#include "ib/attr.h"
#include "sm/core/ledger.h"
#include "tests/support/full_disk.h"
#include "tests/support/incident.h"

#define GROUPS(red, blue)                                                                          \
	"groups: {red: {descriptions: 'node0000[" red "]'}, blue: {descriptions: 'node0000[" blue  \
	"]'}}\n"
#define RED_AND_BLUE "red: {pkey: 0x10, full: red}, blue: {pkey: 0x20, full: blue}"
#define TENANTS GROUPS("2,3", "4,5") "partitions: {" RED_AND_BLUE "}\n"
#define MOVED GROUPS("2", "3-5") "partitions: {" RED_AND_BLUE "}\n"
#define KEYED "keys: {file: keys, m_key_level: 1, m_key_lease: 0}\n"

static bool tenants_are_apart(struct testbed *bed)
{
	return !traffic_reaches(bed, 4, 2, 0x7fff) && !traffic_reaches(bed, 4, 2, 0x0001) &&
	       !traffic_reaches(bed, 4, 2, 0x10);
}

static uint64_t m_key_of(struct testbed *bed, const char *port)
{
	return incident_port_field(bed, port, attr_layout(bed->fabric->dialect)->port.m_key);
}

static void assert_protected(struct testbed *bed, const char *port, uint64_t key)
{
	ck_assert_uint_eq(m_key_of(bed, port), key);
	ck_assert_uint_eq(
		incident_port_field(bed, port,
				    attr_layout(bed->fabric->dialect)->port.m_key_protection),
		1);
}

START_TEST(a_reload_that_opens_the_fabric_needs_force)
{
	static const char *const openings[] = {
		GROUPS("2,3", "4,5"),
		TENANTS "subnet: {enforce_partitions: false}",
		GROUPS("2,3", "4,5") "partitions: {red: {pkey: 0x10, full: hosts}, blue: {pkey: "
				     "0x20, full: blue}}",
		"partitions: {default: {full: all}}",
	};

	for_each_dialect(dialect) {
		struct testbed *bed = managers_bed(dialect);
		struct testbed_daemon *master = incident_start(bed, TENANTS);
		struct error err;

		for (size_t i = 0; i < G_N_ELEMENTS(openings); i++) {
			ck_assert_ptr_null(testbed_reload(master, openings[i], &err));
			ck_assert_contains(err.text, "--force");
		}
		ck_assert_sound(bed);
		ck_assert(tenants_are_apart(bed) && testbed_has_problem(master, "policy_refused"));
		incident_order(master, "reload", "{\"force\": true}");
		ck_assert(!tenants_are_apart(bed));
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_new_shared_partition_needs_no_force)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	json_auto_t *result = testbed_reload(
		incident_start(bed, TENANTS),
		GROUPS("2,3", "4,5") "partitions: {shared: {pkey: 5, full: all}, " RED_AND_BLUE "}",
		NULL);

	ck_assert(result && traffic_reaches(bed, 4, 2, 5));
	testbed_free(bed);
}
END_TEST

START_TEST(a_lost_policy_does_not_open_a_fabric_that_lost_power)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = incident_start(bed, TENANTS);

	/* With a stored policy it would run on that. */
	ledger_delete(master->subnet->ledger, LEDGER_POLICY, "", 1);
	testbed_run_for(bed, SECONDS(1));
	testbed_kill(master);
	incident_power_cut(bed);
	master = incident_start(bed, "version: 1");
	ck_assert_problem(master, "fabric_refused", "it had partitions");
	ck_assert(tenants_are_apart(bed));
	testbed_kill(master);
	testbed_start(bed, &(struct testbed_options){ .store = true, .force = true });
	ck_assert_sound(bed);
	testbed_free(bed);
}
END_TEST

START_TEST(an_open_fabric_does_not_swallow_a_partitioned_one)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	port_id uplink = testbed_port(bed, "leaf0[3]");

	sim_cut(bed->sim, uplink);
	sim_cut(bed->sim, uplink + 1);
	/* Without the secret the open one gets no copy of the policy. */
	testbed_write(bed, "keys", "replication_secret: not-for-the-careless\n");
	struct testbed_daemon *tenants =
		testbed_start(bed, &(struct testbed_options){ .host = 7, .policy = TENANTS KEYED });
	struct testbed_daemon *open =
		testbed_start(bed, &(struct testbed_options){ .priority = 9 });

	testbed_run_for(bed, SECONDS(5));
	sim_restore(bed->sim, uplink);
	for (unsigned i = 0; i < 400; i++) {
		testbed_run_for(bed, MILLISECONDS(100));
		ck_assert(tenants_are_apart(bed));
	}
	ck_assert_role(tenants, SM_MASTER);
	ck_assert_problem(open, "fabric_refused", "partitions");
	testbed_free(bed);
}
END_TEST

START_TEST(a_reload_returns_when_slow_devices_hold_it)
{
	for_each_dialect(dialect) {
		struct testbed *bed = managers_bed(dialect);
		struct testbed_daemon *master = incident_start(bed, TENANTS);

		sim_set_noise(bed->sim, NO_NODE, &(struct sim_noise){ .delay = MILLISECONDS(10) });
		json_auto_t *result = testbed_reload(master, MOVED, NULL);

		ck_assert(json_is_true(json_object_get(result, "complete")));
		ck_assert(!traffic_reaches(bed, 3, 2, 0x10) && traffic_reaches(bed, 3, 4, 0x20));
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_reload_names_the_devices_that_lack_it_and_no_others)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = incident_start(bed, TENANTS);

	sim_silence(bed->sim, 3, true);
	sim_silence(bed->sim, 6, true);
	sim_raise_trap(bed->sim, generated_host(bed->fabric, 6), UMAD_SM_LOCAL_CHANGES_TRAP);
	testbed_run_for(bed, SECONDS(20));
	json_auto_t *result = testbed_reload(master, MOVED, NULL);

	ck_assert(json_is_false(json_object_get(result, "complete")));
	ck_assert_contains(json_text_at(result, "warning"), "node00003");
	ck_assert_uint_eq(json_array_size(json_object_get(result, "behind")), 1);
	/* Its switch port shuts it out all the same. */
	ck_assert(!traffic_reaches(bed, 3, 2, 0x10));
	testbed_free(bed);
}
END_TEST

START_TEST(a_standby_says_that_its_reload_changed_no_device)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);

	managers_add(bed, FIRST_HOST, 9, TENANTS);
	json_auto_t *result = testbed_reload(managers_add(bed, LAST_HOST, 1, TENANTS), MOVED, NULL);

	ck_assert(json_is_false(json_object_get(result, "master")));
	testbed_free(bed);
}
END_TEST

START_TEST(keys_that_do_not_fit_leave_the_check_on)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = incident_start(bed, TENANTS);
	g_autoptr(GString) policy = g_string_new(GROUPS("2,3", "4,5") "partitions: {" RED_AND_BLUE);

	for (unsigned key = 0x100; key < 0x140; key++)
		g_string_append_printf(policy, ", p%u: {pkey: %u, full: red}", key, key);
	json_auto_t *result = testbed_reload(master, g_string_append(policy, "}")->str, NULL);

	ck_assert_contains(json_text_at(result, "warning"), "leaf1[1]");
	ck_assert_problem(master, "partitions_unfit", "leaf1[1] cannot check as many");
	ck_assert(incident_port_field(bed, "leaf1[1]",
				      attr_layout(DIALECT_INFINIBAND)->port.enforce_inbound));
	ck_assert(traffic_reaches(bed, 3, 2, 0x10));
	testbed_free(bed);
}
END_TEST

START_TEST(a_new_name_counts_once_it_is_accepted)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = incident_start(bed, TENANTS);

	sim_rename(bed->sim, 4, "node00003 mlx5_1");
	testbed_run_for(bed, SECONDS(2));
	ck_assert_problem(master, "node_renamed", "maism accept");
	/* Neither a restart nor a reboot of the host lets it in. */
	master = incident_restart(master, TENANTS);
	sim_reboot(bed->sim, 4);
	ck_assert_sound(bed);
	ck_assert(tenants_are_apart(bed) && traffic_reaches(bed, 4, 5, 0x20));
	incident_refused(master, "accept", "{\"target\": \"node00005\"}", "no new name");
	incident_order(master, "accept", "{\"target\": \"node00003 mlx5_1\"}");
	ck_assert(traffic_reaches(bed, 4, 2, 0x10) && !traffic_reaches(bed, 4, 5, 0x20));
	master = incident_restart(master, TENANTS);
	ck_assert(traffic_reaches(bed, 4, 2, 0x10) && !testbed_has_problem(master, "node_renamed"));
	testbed_free(bed);
}
END_TEST

START_TEST(a_vendors_text_is_no_name)
{
	static const char *const texts[] = { "MT4129 ConnectX7   Mellanox Technologies",
					     "localhost HCA-1", "QLogic Infiniband HCA", "" };

	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
		struct testbed *bed = managers_bed(DIALECT_INFINIBAND);

		sim_rename(bed->sim, 3, texts[i]);
		sim_rename(bed->sim, 4, "node00004 Mellanox Technologies");
		struct testbed_daemon *master = incident_start(bed, TENANTS);

		sim_rename(bed->sim, 3, "node00003 mlx5_0");
		testbed_run_for(bed, SECONDS(2));
		ck_assert(traffic_reaches(bed, 3, 2, 0x10));
		/* It keeps its keys while it boots. */
		sim_rename(bed->sim, 3, texts[i]);
		testbed_run_for(bed, SECONDS(2));
		ck_assert(traffic_reaches(bed, 3, 2, 0x10) &&
			  !testbed_has_problem(master, "node_renamed"));
		sim_rename(bed->sim, 4, "node00002 Mellanox Technologies");
		testbed_run_for(bed, SECONDS(2));
		ck_assert(tenants_are_apart(bed));
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_full_disk_leaves_no_device_without_a_key)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);

	testbed_write(bed, "keys", "m_key: 0xa1");
	struct testbed_daemon *master = incident_start(bed, KEYED);

	set_disk_full(true);
	testbed_write(bed, "keys", "m_key: 0xb2");
	json_auto_t *result = testbed_reload(master, KEYED, NULL);

	ck_assert(json_is_false(json_object_get(result, "complete")));
	sim_reboot(bed->sim, testbed_node(bed, "leaf1"));
	testbed_run_for(bed, SECONDS(5));
	assert_protected(bed, "leaf1", 0xb2);
	assert_protected(bed, "leaf2", 0xa1);
	json_auto_t *drain = testbed_call(master, "drain", "{\"target\": \"spine1\"}", NULL);

	ck_assert_contains(json_text_at(drain, "warning"), "not on disk");
	set_disk_full(false);
	testbed_run_for(bed, SECONDS(60));
	assert_protected(bed, "leaf2", 0xb2);
	testbed_free(bed);
}
END_TEST

START_TEST(a_policy_that_lost_its_keys_removes_none)
{
	for_each_dialect(dialect) {
		struct testbed *bed = managers_bed(dialect);

		testbed_write(bed, "keys", "m_key: 0xa1");
		struct testbed_daemon *master = incident_start(bed, KEYED);
		struct error err;

		ck_assert_ptr_null(testbed_reload(master, "version: 1", &err));
		ck_assert_contains(err.text, "no M_Key");
		sim_reboot(bed->sim, testbed_node(bed, "leaf1"));
		master = incident_restart(master, "version: 1");
		ck_assert_sound(bed);
		assert_protected(bed, "leaf1", 0xa1);
		assert_protected(bed, "leaf2", 0xa1);
		ck_assert_problem(master, "m_key_unstated", "keys file");
		testbed_write(bed, "keys", "m_key: 0");
		json_decref(testbed_reload(master, KEYED, NULL));
		ck_assert_uint_eq(m_key_of(bed, "leaf2"), 0);
		ck_assert(!testbed_has_problem(incident_restart(master, "version: 1"),
					       "m_key_unstated"));
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_file_that_widens_access_by_missing_lines_needs_force)
{
#define SHARED(limited)                                                                            \
	GROUPS("2,3", "4,5")                                                                       \
	"partitions: {" RED_AND_BLUE ", default: {full: all, limited: [" limited "]}}"
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = incident_start(bed, SHARED("red, blue"));
	struct error err;

	ck_assert_ptr_null(testbed_reload(master, SHARED("red"), &err));
	ck_assert_contains(err.text, "node00004");
	json_auto_t *narrower = testbed_reload(master, SHARED("red, blue, 0x2c903000000d1"), NULL);

	ck_assert(narrower && tenants_are_apart(bed));
	testbed_free(bed);
}
END_TEST

START_TEST(a_reload_names_a_link_whose_host_never_answered)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = incident_start(bed, TENANTS);

	sim_silence(bed->sim, 3, true);
	master = incident_restart(master, TENANTS);
	testbed_run_for(bed, SECONDS(20));
	json_auto_t *result = testbed_reload(master, MOVED, NULL);

	ck_assert_contains(json_text_at(result, "warning"), "leaf1[2]");
	ck_assert_problem(master, "links_inactive", "maism events");
	testbed_free(bed);
}
END_TEST

START_TEST(a_damaged_state_accepts_no_name)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = incident_start(bed, TENANTS);

	sim_rename(bed->sim, 4, "node00003 mlx5_1");
	testbed_kill(master);
	testbed_write(bed, "host0/state.db", "");
	master = incident_start(bed, TENANTS);
	ck_assert_problem(master, "node_renamed", "node00003 mlx5_1");
	ck_assert(tenants_are_apart(bed) && traffic_reaches(bed, 3, 2, 0x10));
	testbed_free(bed);
}
END_TEST

START_TEST(a_port_keeps_a_key_that_the_file_no_longer_lists)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);

	testbed_write(bed, "keys", "port_m_keys: {0x2c90300000091: 0xa1, 0x2c903000000a1: 0xb2}");
	struct testbed_daemon *master = incident_start(bed, KEYED);

	testbed_write(bed, "keys", "previous_m_keys: 0xb2\nport_m_keys: {0x2c90300000091: 0xa1}");
	incident_refused(master, "reload", NULL, "no M_Key");
	incident_restart(master, KEYED);
	assert_protected(bed, "node00003", 0xb2);
	testbed_free(bed);
}
END_TEST

START_TEST(a_new_master_with_no_state_keeps_the_fabrics_key)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);

	testbed_write(bed, "keys", "m_key: 0xa1");
	testbed_kill(managers_add(bed, LAST_HOST, 0, KEYED));
	testbed_write(bed, "keys", "previous_m_keys: 0xa1");
	struct testbed_daemon *master =
		testbed_start(bed, &(struct testbed_options){ .policy = KEYED, .force = true });

	ck_assert_sound(bed);
	sim_reboot(bed->sim, 3);
	ck_assert_sound(bed);
	assert_protected(bed, "node00003", 0xa1);
	ck_assert(testbed_has_problem(master, "m_key_unstated"));
	testbed_free(bed);
}
END_TEST

SUITE("tenants", a_file_that_widens_access_by_missing_lines_needs_force,
      a_reload_names_a_link_whose_host_never_answered, a_damaged_state_accepts_no_name,
      a_port_keeps_a_key_that_the_file_no_longer_lists,
      a_new_master_with_no_state_keeps_the_fabrics_key, a_reload_that_opens_the_fabric_needs_force,
      a_new_shared_partition_needs_no_force, a_lost_policy_does_not_open_a_fabric_that_lost_power,
      an_open_fabric_does_not_swallow_a_partitioned_one, a_reload_returns_when_slow_devices_hold_it,
      a_reload_names_the_devices_that_lack_it_and_no_others,
      a_standby_says_that_its_reload_changed_no_device, keys_that_do_not_fit_leave_the_check_on,
      a_new_name_counts_once_it_is_accepted, a_vendors_text_is_no_name,
      a_full_disk_leaves_no_device_without_a_key, a_policy_that_lost_its_keys_removes_none)
