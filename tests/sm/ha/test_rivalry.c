#include "tests/support/managers.h"
#include "tests/support/rivalry.h"

#define TENANT(key) "partitions:\n  default: {full: all}\n  tenant: {pkey: " key ", full: all}\n"

START_TEST(three_managers_keep_one_state_through_random_faults)
{
	struct error err;

	for (uint32_t seed = 0; seed < 2; seed++)
		ck_assert_msg(rivalry_run(seed, seed % 2, 40, &err) == 0, "%s", err.text);
}
END_TEST

static bool has_old_key(struct testbed *bed)
{
	struct sim_port_facts facts;

	sim_port_facts(bed->sim, testbed_port(bed, "node00005"), &facts);
	for (unsigned i = 0; i < facts.pkey_count; i++)
		if (facts.pkeys[i] == 0x8010)
			return true;
	return false;
}

START_TEST(a_master_from_an_island_yields_to_a_standby_with_a_newer_policy)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = managers_add(bed, FIRST_HOST, 9, TENANT("0x10"));
	struct testbed_daemon *islander = managers_add(bed, MIDDLE_HOST, 5, TENANT("0x10"));

	managers_add(bed, LAST_HOST, 1, TENANT("0x10"));
	sim_cut(bed->sim, testbed_port(bed, "leaf1[3]"));
	sim_cut(bed->sim, testbed_port(bed, "leaf1[4]"));
	testbed_run_for(bed, SECONDS(10));
	ck_assert_role(islander, SM_MASTER);
	json_decref(testbed_reload(master, TENANT("0x20"), NULL));
	testbed_kill(master);
	sim_restore(bed->sim, testbed_port(bed, "leaf1[3]"));
	ck_assert(!testbed_run_until(bed, has_old_key(bed), SECONDS(20)));
	ck_assert_uint_eq(testbed_count_events(islander, "role", "has a newer policy"), 1);
	ck_assert_ptr_eq(testbed_master(bed), islander);
	testbed_free(bed);
}
END_TEST

SUITE("rivalry", a_master_from_an_island_yields_to_a_standby_with_a_newer_policy,
      three_managers_keep_one_state_through_random_faults)
