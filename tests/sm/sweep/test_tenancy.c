/* Tenants that are made at run time, through crashes, failovers, reloads and full tables. */
#include <infiniband/umad_sm.h>

#include "ib/attr.h"
#include "sm/policy/tenants/records.h"
#include "tests/support/full_disk.h"
#include "tests/support/guests.h"

#define CLOSED "partitions: {default: {limited: all}}\n"
#define WITH_BLUE(pkey) "partitions: {default: {limited: all}, blue: {pkey: " pkey ", full: all}}\n"
#define RED "'partition': 'red'"
#define CREATE_RED "{'action': 'create', " RED ", 'pkey': 16, 'members': ['node0000[2,5]']}"

/* Arguments are written with single quotes. */
static json_t *try(struct testbed_daemon *daemon, const char *arguments, struct error *err)
{
	g_autofree char *json = g_strdelimit(g_strdup(arguments), "'", '"');

	return testbed_call(daemon, "partition", json, err);
}

static void assert_order(struct testbed_daemon *daemon, const char *arguments, const char *part)
{
	struct error err;
	json_auto_t *result = try(daemon, arguments, &err);
	g_autofree char *text = result ? json_dumps(result, 0) : g_strdup(err.text);

	ck_assert_contains(text, part);
}

static void order(struct testbed_daemon *daemon, const char *arguments)
{
	assert_order(daemon, arguments, "\"complete\": true");
}

static struct sim_port_facts facts_of(struct testbed *bed, const char *port)
{
	struct sim_port_facts facts;

	sim_port_facts(bed->sim, testbed_port(bed, port), &facts);
	return facts;
}

START_TEST(a_change_is_in_force_on_return_and_costs_its_own_ports)
{
	for_each_dialect(dialect) {
		struct testbed *bed = managers_bed(dialect);
		struct testbed_daemon *master = incident_start(bed, CLOSED);

		order(master, CREATE_RED);
		ck_assert(traffic_reaches(bed, 2, 5, 0x10) && !traffic_reaches(bed, 3, 5, 0x10));
		sim_reset_stats(bed->sim);
		order(master, "{'action': 'add', " RED ", 'limited': ['node00003', 'node00004']}");
		ck_assert_uint_eq(managers_count_sets(bed, UMAD_SM_ATTR_PKEY_TABLE), 4);
		ck_assert(traffic_reaches(bed, 3, 5, 0x10) && !traffic_reaches(bed, 3, 4, 0x10));
		assert_order(master, CREATE_RED, "nothing had to change");
		ck_assert_uint_eq(testbed_count_events(master, "tenant_changed", NULL), 2);
		order(master, "{'action': 'set', " RED ", 'members': ['node0000[3-4]']}");
		ck_assert(traffic_reaches(bed, 3, 4, 0x10) && !traffic_reaches(bed, 2, 4, 0x10));
		order(master, "{'action': 'delete', " RED "}");
		ck_assert(!traffic_reaches(bed, 3, 4, 0x10) &&
			  !traffic_reaches(bed, 3, 4, 0x7fff) &&
			  !traffic_reaches(bed, 3, 4, 0x0001));
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_refused_order_changes_nothing)
{
	static const char *const cases[][2] = {
		{ "{'action': 'add', " RED ", 'members': ['node00003', '0x12zz']}", "no member" },
		{ "{'action': 'add', " RED ", 'members': ['0002c9030000655']}", "no member" },
		{ "{'action': 'add', " RED ", 'members': ['a'], 'limited': ['a']}", "choose one" },
		{ "{'action': 'add', 'partition': 'blue', 'members': ['a']}", "in the file" },
		{ "{'action': 'delete', 'partition': '0x20'}", "in the file" },
		{ "{'action': 'create', 'partition': 'x', 'pkey': '0xffff'}", "in the file" },
		{ "{'action': 'create', 'partition': 'x', 'pkey': '0x8010'}", "red (0x0010) has" },
		{ "{'action': 'create', " RED ", 'mtu': 4096}", "other settings" },
		{ "{'action': 'remove', 'partition': 'rde', 'members': ['a']}", "no tenant rde" },
		{ "{'action': 'remove', " RED ", 'members': ['0x0002c90300000091']}",
		  "as a port of node00002" },
	};
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = incident_start(bed, WITH_BLUE("0x20"));

	order(master, CREATE_RED);

	uint64_t head = ledger_head(master->subnet->ledger, LANE_ORDERS);

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		assert_order(master, cases[i][0], cases[i][1]);
	ck_assert_uint_eq(ledger_head(master->subnet->ledger, LANE_ORDERS), head);
	testbed_free(bed);
}
END_TEST

/* Returns how many tenants it took. */
static unsigned fill(struct testbed_daemon *master, const char *host, unsigned first_key)
{
	struct error err;

	for (unsigned count = 0;; count++) {
		g_autofree char *arguments = g_strdup_printf(
			"{'action': 'create', 'partition': '%u', 'members': ['%s']}",
			first_key + count, host);
		json_auto_t *result = try(master, arguments, &err);

		if (!result) {
			ck_assert_contains(err.text, "or of its switch port is full");
			return count;
		}
	}
}

START_TEST(a_full_table_refuses_the_whole_order)
{
	struct testbed *model = managers_bed(DIALECT_INFINIBAND);
	struct fabric *fabric = fabric_copy(model->fabric);

	testbed_free(model);
	fabric->nodes[2].partition_cap = 8;

	struct testbed *bed = testbed_on(fabric, NULL);
	struct testbed_daemon *master = incident_start(bed, CLOSED);
	struct error err;

	ck_assert_uint_eq(fill(master, "node00002", 0x100), 7);
	ck_assert_uint_eq(fill(master, "node00003", 0x200), 31);
	ck_assert(!testbed_has_problem(master, "partitions_unfit"));
	assert_order(master, CREATE_RED, "table of node00002");
	ck_assert(!facts_of(bed, "node00005").pkeys[1]);
	ck_assert_ptr_null(testbed_reload(master, WITH_BLUE("0x20"), &err));
	ck_assert_contains(err.text, "take it out of some partitions");
	testbed_free(bed);
}
END_TEST

START_TEST(tenants_outlast_a_crash_a_reload_and_a_failover)
{
	static const char *const policies[] = { CLOSED, "version: 1\n" };

	for (size_t i = 0; i < G_N_ELEMENTS(policies); i++) {
		struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
		struct testbed_daemon *master = incident_start(bed, policies[i]);

		order(master, CREATE_RED);
		sim_reset_stats(bed->sim);
		master = incident_restart(master, policies[i]);
		incident_order(master, "reload", NULL);

		struct testbed_daemon *standby = managers_add(bed, LAST_HOST, 0, policies[i]);

		testbed_run_for(bed, SECONDS(5));
		ck_assert_role(standby, SM_STANDBY);
		ck_assert_uint_eq(managers_count_sets(bed, UMAD_SM_ATTR_PKEY_TABLE), 0);
		order(master, "{'action': 'set', " RED ", 'members': ['node0000[2,3]']}");
		testbed_kill(master);
		ck_assert_sound(bed);
		ck_assert(traffic_reaches(bed, 2, 3, 0x10) && !traffic_reaches(bed, 5, 2, 0x10));
		testbed_free(bed);
	}
}
END_TEST

START_TEST(an_open_fabric_stays_open_and_is_taken_again)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = incident_start(bed, "version: 1\n");

	assert_order(master, CREATE_RED, "all hosts still reach each other");
	ck_assert(incident_port_field(bed, "leaf0[2]",
				      attr_layout(DIALECT_INFINIBAND)->port.enforce_inbound));
	traffic_assert_sound(master);
	order(master, "{'action': 'delete', " RED "}");
	traffic_assert_sound(master);
	/* The ports hold a key that the disk has never heard of. */
	set_disk_full(true);
	assert_order(master, "{'action': 'create', 'partition': 'x', 'members': ['node00002']}",
		     "not on disk");
	testbed_kill(master);
	set_disk_full(false);
	master = incident_start(bed, "version: 1\n");
	traffic_assert_sound(master);
	ck_assert(!facts_of(bed, "node00002").pkeys[1]);
	testbed_free(bed);
}
END_TEST

START_TEST(a_file_that_collides_with_a_tenant_needs_force)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = incident_start(bed, CLOSED);
	struct error err;

	order(master, CREATE_RED);
	ck_assert_ptr_null(testbed_reload(master, WITH_BLUE("0x10"), &err));
	ck_assert_contains(err.text, "the tenant red (0x0010)");
	master = incident_restart(master, WITH_BLUE("0x10"));
	ck_assert_problem(master, "policy_refused", "the tenant red");
	ck_assert(traffic_reaches(bed, 2, 5, 0x10) && !traffic_reaches(bed, 3, 5, 0x10));
	incident_order(master, "reload", "{\"force\": true}");
	ck_assert_problem(master, "tenant_shadowed", "Delete them");
	order(master, "{'action': 'delete', " RED "}");
	testbed_run_for(bed, SECONDS(1));
	ck_assert(traffic_reaches(bed, 3, 5, 0x10) &&
		  !testbed_has_problem(master, "tenant_shadowed"));
	testbed_free(bed);
}
END_TEST

START_TEST(a_member_gets_its_key_when_it_comes_and_not_by_renaming_itself)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);

	sim_power(bed->sim, 5, false);

	struct testbed_daemon *master = incident_start(bed, CLOSED);

	assert_order(master,
		     "{'action': 'create', " RED
		     ", 'index0': true, 'members': ['node00005', 'gpu1']}",
		     "Not on the fabric yet: gpu1, node00005");
	sim_power(bed->sim, 5, true);
	sim_rename(bed->sim, 3, "gpu1 mlx5_0");
	testbed_run_for(bed, SECONDS(15));
	ck_assert_uint_eq(facts_of(bed, "node00005").pkeys[0], 0x9000);
	ck_assert(!traffic_reaches(bed, 3, 5, 0x1000));
	ck_assert_status(master, "maism accept");
	incident_order(master, "accept", "{\"all\": true}");
	ck_assert(traffic_reaches(bed, 3, 5, 0x1000));
	testbed_free(bed);
}
END_TEST

START_TEST(index_0_changes_by_a_bounce_only_on_request)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = incident_start(bed, CLOSED);

	order(master, CREATE_RED);
	assert_order(master, "{'action': 'add', " RED ", 'index0': true, 'members': ['node00002']}",
		     "has been down");
	ck_assert_uint_eq(facts_of(bed, "node00002").pkeys[0], 0x7fff);
	order(master, "{'action': 'add', " RED ", 'bounce': true, 'members': ['node00002']}");
	ck_assert(facts_of(bed, "node00002").pkeys[0] == 0x8010 &&
		  traffic_reaches(bed, 2, 5, 0x10));
	order(master, "{'action': 'create', 'partition': '0x20', 'index0': true, 'bounce': true, "
		      "'members': ['node00002']}");
	ck_assert_uint_eq(facts_of(bed, "node00002").pkeys[0], 0x8020);
	order(master, "{'action': 'delete', 'partition': '0x20', 'bounce': true}");
	ck_assert_uint_eq(facts_of(bed, "node00002").pkeys[0], 0x7fff);
	testbed_free(bed);
}
END_TEST

START_TEST(a_silent_host_is_named_and_its_switch_port_shuts_it_out)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = incident_start(bed, CLOSED);

	order(master, CREATE_RED);
	sim_silence(bed->sim, 5, true);
	assert_order(master, "{'action': 'remove', " RED ", 'members': ['node00005']}",
		     "These are behind: node00005");
	ck_assert(!traffic_reaches(bed, 5, 2, 0x10));
	order(master, "{'action': 'add', " RED ", 'members': ['node00003']}");
	sim_silence(bed->sim, 5, false);
	testbed_run_for(bed, SECONDS(70));
	ck_assert(!facts_of(bed, "node00005").pkeys[1]);
	testbed_free(bed);
}
END_TEST

START_TEST(a_repeat_waits_for_those_that_the_first_call_removed)
{
	static const char *const cases[][2] = {
		{ "{'action': 'delete', " RED "}", "{'action': 'delete', 'partition': '0x10'}" },
		{ "{'action': 'delete', 'partition': '0x10'}", "{'action': 'delete', " RED "}" },
		{ "{'action': 'set', " RED ", 'members': ['node00002']}",
		  "{'action': 'set', " RED ", 'members': ['node00002']}" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
		struct testbed_daemon *master = incident_start(bed, CLOSED);

		order(master, CREATE_RED);
		sim_silence(bed->sim, 5, true);
		for (unsigned call = 0; call < 3; call++)
			assert_order(master, cases[i][call % 2], "These are behind: node00005");
		order(master, "{'action': 'delete', 'partition': 'other'}");
		sim_silence(bed->sim, 5, false);
		testbed_run_for(bed, SECONDS(70));
		order(master, cases[i][0]);
		testbed_free(bed);
	}
}
END_TEST

/* NOLINTNEXTLINE(readability-non-const-parameter): a tamperer may change the length */
static void make_others_old(void *context G_GNUC_UNUSED, uint8_t *mad, uint32_t *length)
{
	uint8_t *mark = memmem(mad, *length, "masm", 4);

	if (mark)
		mark[5] &= ~0x10;
}

START_TEST(a_manager_that_knows_no_tenants_is_kept_out_while_there_are_any)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct tamperer tamperer = { .change = make_others_old };
	struct testbed_daemon *master = testbed_start(
		bed, &(struct testbed_options){
			     .policy = CLOSED, .priority = 9, .tamperer = &tamperer });

	ck_assert_sound(bed);

	struct testbed_daemon *old = managers_add(bed, LAST_HOST, 1, CLOSED);

	ck_assert_role(old, SM_STANDBY);
	order(master, CREATE_RED);
	testbed_run_for(bed, SECONDS(5));
	ck_assert_problem(master, "stray_manager", "knows nothing of tenants");
	ck_assert_role(old, SM_NOT_ACTIVE);
	order(master, "{'action': 'delete', " RED "}");
	testbed_run_for(bed, SECONDS(15));
	ck_assert_role(old, SM_STANDBY);
	testbed_free(bed);
}
END_TEST

START_TEST(no_unsigned_tenant_gets_round_the_m_keys)
{
	static const char policy[] = CLOSED "keys: {file: keys}\n";
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);

	testbed_write(bed, "keys", "port_m_keys: {0x0002c90300000091: 0xa1}\n");

	struct testbed_daemon *master = incident_start(bed, policy);
	struct testbed_daemon *other = managers_add(bed, LAST_HOST, 0, policy);

	order(master, CREATE_RED);
	record_put_member(other->subnet->ledger, 0x10, tenant_tag("red"), "node00004", false,
			  false);
	testbed_run_for(bed, SECONDS(5));
	ck_assert(!traffic_reaches(bed, 4, 5, 0x10));
	ck_assert_problem(master, "stray_manager", "replication_secret");
	testbed_write(
		bed, "keys",
		"port_m_keys: {0x0002c90300000091: 0xa1}\nreplication_secret: 0123456789abcdef");
	incident_order(master, "reload", NULL);
	json_decref(testbed_call(other, "reload", NULL, NULL));
	testbed_run_for(bed, SECONDS(15));
	ck_assert(other->subnet->has_tenants);
	ck_assert_role(other, SM_STANDBY);
	testbed_free(bed);
}
END_TEST

START_TEST(the_members_of_a_tenant_that_lost_its_key_are_dropped)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = incident_start(bed, CLOSED);
	struct testbed_daemon *standby = managers_add(bed, LAST_HOST, 0, CLOSED);

	order(master, CREATE_RED);
	record_put_member(standby->subnet->ledger, 0x10, tenant_tag("blue"), "node00003", false,
			  false);
	record_put_member(standby->subnet->ledger, 0x10, tenant_tag("red"), "node00004", false,
			  false);
	testbed_run_for(bed, SECONDS(2));
	ck_assert(!traffic_reaches(bed, 3, 5, 0x10) && traffic_reaches(bed, 4, 5, 0x10));
	ck_assert_uint_eq(testbed_count_events(master, "tenant_conflict", "node00003 in 0x0010"),
			  1);
	testbed_free(bed);
}
END_TEST

START_TEST(a_pod_has_its_key_before_or_after_it_starts)
{
	struct testbed *bed = guests_bed();
	struct testbed_daemon *master = incident_start(bed, CLOSED VPORTS_ON);
	port_id early = guests_add(bed, 2, MACHINE(1), SHARED_LID);

	ck_assert_up(master, early);
	order(master, "{'action': 'create', " RED ", 'pkey': 16, 'index0': true, 'members': "
		      "['0xaa01', '0xaa02', 'node00006']}");
	ck_assert(guests_key(bed, early, 0x10) && !traffic_reaches(bed, 2, 6, 0x10));

	port_id late = guests_add(bed, 5, MACHINE(2), SHARED_LID);
	port_id lodger = guests_add(bed, 6, MACHINE(3), SHARED_LID);

	ck_assert_up(master, late);
	ck_assert_up(master, lodger);
	ck_assert(guests_facts(bed, late).pkeys[0] == 0x8010 &&
		  guests_reach(bed, early, late, 0x10));
	ck_assert(!guests_key(bed, lodger, 0x10));
	order(master, "{'action': 'remove', " RED ", 'members': ['0xaa01']}");
	ck_assert(!guests_key(bed, early, 0x10) && guests_key(bed, late, 0x10));
	testbed_free(bed);
}
END_TEST

START_TEST(an_export_holds_the_tenants)
{
	struct testbed *bed = managers_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = incident_start(bed, CLOSED);

	order(master,
	      "{'action': 'create', " RED ", 'members': ['node00002'], 'limited': ['0xa1']}");

	json_auto_t *files = testbed_call(master, "export", NULL, NULL);

	ck_assert_contains(json_text_at(files, "partitions.conf"),
			   "\t0x0002c90300000091=full,\n\t0x00000000000000a1=limited ;");
	testbed_free(bed);
}
END_TEST

SUITE("tenancy", a_change_is_in_force_on_return_and_costs_its_own_ports,
      a_refused_order_changes_nothing, a_full_table_refuses_the_whole_order,
      tenants_outlast_a_crash_a_reload_and_a_failover, an_open_fabric_stays_open_and_is_taken_again,
      a_file_that_collides_with_a_tenant_needs_force,
      a_member_gets_its_key_when_it_comes_and_not_by_renaming_itself,
      index_0_changes_by_a_bounce_only_on_request,
      a_silent_host_is_named_and_its_switch_port_shuts_it_out,
      a_repeat_waits_for_those_that_the_first_call_removed,
      a_manager_that_knows_no_tenants_is_kept_out_while_there_are_any,
      the_members_of_a_tenant_that_lost_its_key_are_dropped,
      a_pod_has_its_key_before_or_after_it_starts, no_unsigned_tenant_gets_round_the_m_keys,
      an_export_holds_the_tenants)
