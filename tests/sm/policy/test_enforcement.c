/* Whole daemons on the strict simulator: what a policy says is what the devices do. */
#include <infiniband/umad_sm.h>

#include "ib/attr_ib.h"
#include "sm/core/json.h"
#include "sm/policy/grants/grants.h"
#include "tests/support/policies.h"
#include "tests/support/suite.h"
#include "tests/support/testbed.h"

#define TENANTS                                                                                    \
	"groups: {red: {node_guids: [0x2c90300000090, 0x2c903000000e0]}, "                         \
	"blue: {node_guids: [0x2c903000000a0, 0x2c903000000d0]}, "                                 \
	"server: {node_guids: 0x2c90300000080}}\n"                                                 \
	"partitions: {store: {pkey: 0x30, full: server, limited: hosts}, "
#define RED "red: {pkey: 0x10, full: red, index0: true}"
#define BLUE "blue: {pkey: 0x20, full: blue, index0: true}"

enum { RED_1 = 2, RED_2 = 7, BLUE_1 = 3, BLUE_2 = 6, SERVER = 1 };

static struct testbed *bed_with(enum dialect dialect, const char *policy, const char *keys)
{
	struct testbed *bed =
		testbed_new("fattree2:4", &(struct sim_options){ .dialect = dialect });

	if (keys)
		testbed_write(bed, "keys", keys);
	testbed_start(bed,
		      &(struct testbed_options){ .policy = policy, .priority = 5, .store = true });
	ck_assert(testbed_settle(bed));
	return bed;
}

static struct sim_port_facts facts_of(struct testbed *bed, unsigned host)
{
	struct sim_port_facts facts;

	sim_port_facts(bed->sim, generated_host(bed->fabric, host), &facts);
	return facts;
}

/* The VLs that the packet travelled on, or 0 if it did not arrive. */
static uint32_t deliver(struct testbed *bed, unsigned from, unsigned to, uint16_t pkey, uint8_t sl)
{
	struct sim_packet packet = { generated_host(bed->fabric, from), facts_of(bed, to).lid, pkey,
				     sl, .bytes = 64 };
	struct sim_delivery delivery = sim_send_packet(bed->sim, &packet);

	g_free(delivery.receivers);
	return delivery.count ? delivery.lanes : 0;
}

static void reload(struct testbed *bed, const char *policy)
{
	struct error err;
	json_auto_t *report = testbed_reload(testbed_master(bed), policy, &err);

	ck_assert_msg(report, "%s", err.text);
	ck_assert(testbed_settle(bed));
}

static uint64_t port_field(struct testbed *bed, port_id port, uint32_t field)
{
	uint8_t data[SIM_ATTRIBUTE_MAX];

	ck_assert_int_gt(sim_read(bed->sim, port, UMAD_SM_ATTR_PORT_INFO,
				  bed->fabric->ports[port].number, data),
			 0);
	return field_get(data, field);
}

static void keep_tenants_apart(enum dialect dialect)
{
	struct testbed *bed = bed_with(dialect, TENANTS RED ", " BLUE "}", NULL);

	ck_assert_uint_eq(facts_of(bed, RED_1).pkeys[0], 0x8010);
	ck_assert(deliver(bed, RED_1, RED_2, 0x10, 0) && deliver(bed, BLUE_1, BLUE_2, 0x20, 0));
	ck_assert(deliver(bed, RED_1, SERVER, 0x30, 0) && deliver(bed, SERVER, BLUE_2, 0x30, 0));
	ck_assert(!deliver(bed, RED_1, BLUE_2, 0x10, 0) && !deliver(bed, RED_1, BLUE_2, 0x20, 0));
	ck_assert(!deliver(bed, RED_1, BLUE_2, 0x30, 0) &&
		  !deliver(bed, RED_1, BLUE_2, PKEY_DEFAULT, 0));
	ck_assert_uint_gt(sim_counter(bed->sim,
				      bed->fabric->ports[generated_host(bed->fabric, BLUE_2)].peer,
				      COUNTER_XMIT_CONSTRAINT_ERRORS),
			  0);
	testbed_free(bed);
}

START_TEST(tenants_are_kept_apart_on_infiniband)
{
	keep_tenants_apart(DIALECT_INFINIBAND);
}
END_TEST

START_TEST(tenants_are_kept_apart_on_omnipath)
{
	keep_tenants_apart(DIALECT_OMNIPATH);
}
END_TEST

START_TEST(a_reload_writes_only_what_differs_and_moves_no_key)
{
	struct testbed *bed = bed_with(DIALECT_INFINIBAND, TENANTS RED "}", NULL);
	struct sim_stats stats;
	struct error err;

	sim_reset_stats(bed->sim);
	reload(bed, TENANTS RED "}\npm: {interval: 1m}");
	ck_assert(!testbed_reload(testbed_master(bed), "partitons: {" RED "}", &err));
	ck_assert(testbed_has_problem(testbed_master(bed), "policy_refused"));
	reload(bed, TENANTS BLUE "}");
	sim_stats(bed->sim, &stats);
	/* Four hosts, and the switch ports that face them. */
	ck_assert_uint_eq(stats.sets[UMAD_SM_ATTR_PKEY_TABLE], 8);
	ck_assert_uint_eq(stats.sets[UMAD_SM_ATTR_LINEAR_FT] + stats.sets[UMAD_SM_ATTR_PORT_INFO],
			  0);

	struct sim_port_facts red = facts_of(bed, RED_1), blue = facts_of(bed, BLUE_1);

	ck_assert(!red.pkeys[0] && red.pkeys[1] == 0x30 && red.pkeys[2] == 0x7fff);
	ck_assert(blue.pkeys[0] == 0x7fff && blue.pkeys[1] == 0x30 && blue.pkeys[2] == 0x8020);
	ck_assert(!deliver(bed, RED_1, RED_2, 0x10, 0) && deliver(bed, BLUE_1, BLUE_2, 0x20, 0));

	sim_cut(bed->sim, generated_host(bed->fabric, BLUE_1));
	testbed_run_for(bed, SECONDS(1));
	sim_restore(bed->sim, generated_host(bed->fabric, BLUE_1));
	testbed_run_for(bed, SECONDS(15));
	ck_assert_uint_eq(facts_of(bed, BLUE_1).pkeys[0], 0x8020);
	testbed_free(bed);
}
END_TEST

static void give_classes_their_vls(enum dialect dialect)
{
	struct testbed *bed = bed_with(
		dialect, "qos: {classes: {bulk: {share: 20%}, urgent: {priority: true}}}", NULL);
	uint16_t pkey = facts_of(bed, RED_1).pkeys[0];

	for (uint8_t sl = 0; sl < 4; sl++)
		ck_assert_uint_eq(deliver(bed, RED_1, RED_2, pkey, sl), 1 << sl % 3);
	reload(bed, "version: 1");
	ck_assert_uint_eq(deliver(bed, RED_1, RED_2, pkey, 2), 1);
	reload(bed, "qos: {classes: {bulk: {sl: 9}}}");
	ck_assert_uint_eq(deliver(bed, RED_1, RED_2, pkey, 9), 2);
	testbed_free(bed);
}

START_TEST(classes_travel_on_their_own_vls_on_infiniband)
{
	give_classes_their_vls(DIALECT_INFINIBAND);
}
END_TEST

START_TEST(classes_travel_on_their_own_vls_on_omnipath)
{
	give_classes_their_vls(DIALECT_OMNIPATH);
}
END_TEST

static void assert_m_key_everywhere(struct testbed *bed, uint64_t key)
{
	for (port_id port = 0; port < bed->fabric->port_count; port++)
		if (port_is_addressable(bed->fabric, port))
			ck_assert_uint_eq(port_field(bed, port, IB_PORT_M_KEY), key);
}

START_TEST(the_m_key_changes_without_a_lock_out)
{
	const char *policy = "keys: {file: keys, m_key_level: 2, m_key_lease: 0}";
	struct testbed *bed = bed_with(DIALECT_INFINIBAND, policy, "m_key: 0xa1");

	assert_m_key_everywhere(bed, 0xa1);

	/* This host is away during the change, and the old key is not even listed. */
	sim_cut(bed->sim, generated_host(bed->fabric, RED_1));
	ck_assert(testbed_settle(bed));
	testbed_write(bed, "keys", "m_key: 0xb2");
	reload(bed, policy);
	sim_restore(bed->sim, generated_host(bed->fabric, RED_1));
	testbed_run_for(bed, SECONDS(15));
	assert_m_key_everywhere(bed, 0xb2);

	/* Another manager, with no state, knows it from the file alone. */
	testbed_kill(testbed_master(bed));
	testbed_write(bed, "keys", "m_key: 0xc3\nprevious_m_keys: [0x5, 0xb2]");
	testbed_start(bed, &(struct testbed_options){ .host = 5, .policy = policy });
	ck_assert(testbed_settle(bed));
	assert_m_key_everywhere(bed, 0xc3);

	testbed_write(bed, "keys", "m_key: 0");
	reload(bed, policy);
	assert_m_key_everywhere(bed, 0);
	testbed_free(bed);
}
END_TEST

START_TEST(an_unlisted_manager_does_not_get_the_fabric)
{
	const char *policy = "manager: {allowed: 0x2c90300000071}\nkeys: {file: keys}";
	struct testbed *bed = bed_with(DIALECT_INFINIBAND, policy, "m_key: 0xa1");
	struct testbed_daemon *master = testbed_master(bed);
	struct error err;

	ck_assert(!testbed_try_start(bed, &(struct testbed_options){ .host = 4, .policy = policy },
				     &err));
	ck_assert_contains(err.text, "manager.allowed");
	testbed_start(bed, &(struct testbed_options){ .host = 5, .priority = 15 });
	testbed_run_for(bed, SECONDS(60));
	ck_assert_ptr_eq(testbed_master(bed), master);
	ck_assert_uint_eq(facts_of(bed, RED_1).sm_lid, facts_of(bed, 0).lid);
	ck_assert_uint_gt(testbed_count_events(master, NULL, "not among the managers"), 0);
	testbed_free(bed);
}
END_TEST

SUITE("policy enforcement", tenants_are_kept_apart_on_infiniband,
      tenants_are_kept_apart_on_omnipath, a_reload_writes_only_what_differs_and_moves_no_key,
      classes_travel_on_their_own_vls_on_infiniband, classes_travel_on_their_own_vls_on_omnipath,
      the_m_key_changes_without_a_lock_out, an_unlisted_manager_does_not_get_the_fabric)
