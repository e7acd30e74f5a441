/* Running machines keep their LIDs, their keys and their groups when the master changes. */
#include <infiniband/umad_sm.h>

#include "ib/attr_vport.h"
#include "sm/core/ledger.h"
#include "tests/support/guests.h"

#define RED_FOR(members) "partitions: {red: {pkey: 0x10, full: [" members "], ipoib: true}}\n"
#define TENANTS RED_FOR("0xaa01, 0xaa02, 0xaa03")

enum { RED = 0x10 };

static const uint8_t red_broadcast[16] = { 0xff, 0x12,	      0x40, 0x1b, 0x80,
					   RED,	 [12] = 0xff, 0xff, 0xff, 0xff };

struct site {
	struct testbed *bed;
	struct testbed_daemon *master;
	port_id shared, own;
	lid_t lid;
};

static void add_machines(struct site *site)
{
	site->shared = guests_add(site->bed, 2, MACHINE(1), SHARED_LID);
	site->own = guests_add(site->bed, 5, MACHINE(2), OWN_LID);
	sim_join(site->bed->sim, site->shared, red_broadcast, RED);
	sim_join(site->bed->sim, site->own, red_broadcast, RED);
	ck_assert_up(site->master, site->own);
	ck_assert_sound(site->bed);
	site->lid = guests_facts(site->bed, site->own).lid;
}

static struct site start(void)
{
	struct site site = { .bed = guests_bed() };

	site.master = managers_add(site.bed, FIRST_HOST, 9, VPORTS_ON TENANTS);
	return site;
}

static bool they_talk(const struct site *site)
{
	return guests_reach(site->bed, site->shared, site->own, RED) &&
	       guests_reach(site->bed, site->own, site->shared, RED) &&
	       guests_facts(site->bed, site->own).lid == site->lid;
}

/* They talk after each step on the way. */
static void await_master(struct site *site, struct testbed_daemon *heir)
{
	site->master = heir;
	testbed_run_until(site->bed, !they_talk(site), SECONDS(15));
	ck_assert_msg(they_talk(site), "%.3000s", testbed_events(heir));
	ck_assert_role(heir, SM_MASTER);
	ck_assert_sound(site->bed);
	ck_assert_uint_eq(guests_stats(site->bed).credit_loops, 0);
}

/* The heir has nothing of the last master's but what the devices hold. */
static void replace_master(struct site *site, const char *policy)
{
	testbed_kill(site->master);
	sim_reset_stats(site->bed->sim);
	await_master(site, testbed_start(site->bed, &(struct testbed_options){ .host = LAST_HOST,
									       .policy = policy }));
}

static void assert_undisturbed(const struct site *site)
{
	struct sim_stats stats = guests_stats(site->bed);

	/* Index 0 of the two managers' hosts follows the management key. */
	ck_assert_uint_le(stats.sets[ATTR_VPORT_PKEY_TABLE & 0xff], 2);
	ck_assert_uint_eq(stats.sets[ATTR_VPORT_INFO & 0xff], 0);
	ck_assert_uint_eq(stats.sets[UMAD_SM_ATTR_LINEAR_FT], 0);
	struct sim_delivery delivery = sim_send_packet(
		site->bed->sim, &(struct sim_packet){ .from = site->shared,
						      .pkey = RED,
						      .bytes = 64,
						      .to = sim_joined(site->bed->sim, site->shared,
								       red_broadcast) });

	ck_assert(delivery.count == 1 && delivery.receivers[0] == site->own);
	g_free(delivery.receivers);
}

START_TEST(a_stranger_keeps_them_whether_it_wants_more_or_not)
{
	for (unsigned wanted = 0; wanted < 2; wanted++) {
		struct site site = start();

		add_machines(&site);
		replace_master(&site, wanted ? VPORTS_ON TENANTS : TENANTS);
		assert_undisturbed(&site);
		ck_assert_uint_eq(testbed_count_events(site.master, "unmatched_member", "1 member"),
				  !wanted);

		/* A link that retrains brings back what was up, and nothing more. */
		port_id fresh = guests_add(site.bed, 5, MACHINE(3), OWN_LID);

		sim_degrade(site.bed->sim, endpoint_host(site.own), (struct link_rate){ 0 });
		testbed_run_for(site.bed, SECONDS(5));
		ck_assert(they_talk(&site));
		ck_assert_int_eq(guests_is_up(site.bed, fresh), wanted);
		testbed_free(site.bed);
	}
}
END_TEST

START_TEST(they_keep_partitions_until_a_policy_declares_those)
{
	struct site site = start();

	add_machines(&site);
	replace_master(&site, VPORTS_ON "partitions: {blue: {pkey: 0x20, full: [0xaa01]}}");
	ck_assert_problem(site.master, "vport_keys_inherited", "Declare them");
	ck_assert(guests_key(site.bed, site.shared, 0x20));

	json_decref(testbed_reload(site.master, VPORTS_ON RED_FOR("0xaa01"), NULL));
	ck_assert(guests_key(site.bed, site.shared, RED) && !guests_key(site.bed, site.own, RED));
	testbed_run_for(site.bed, SECONDS(1));
	ck_assert(!testbed_has_problem(site.master, "vport_keys_inherited"));
	testbed_free(site.bed);
}
END_TEST

START_TEST(an_order_takes_an_inherited_key_from_those_that_it_names)
{
	struct site site = start();

	add_machines(&site);
	replace_master(&site, VPORTS_ON);
	incident_order(
		site.master, "partition",
		"{\"action\": \"remove\", \"partition\": \"16\", \"members\": [\"0xaa01\"]}");
	ck_assert(!guests_key(site.bed, site.shared, RED));
	testbed_run_for(site.bed, SECONDS(25));
	ck_assert(!guests_key(site.bed, site.shared, RED) && guests_key(site.bed, site.own, RED));
	incident_order(site.master, "partition", "{\"action\": \"delete\", \"partition\": \"16\"}");
	ck_assert(!guests_key(site.bed, site.own, RED));
	testbed_free(site.bed);
}
END_TEST

/* Whichever of the two a new master comes to first. */
START_TEST(one_that_was_refused_a_guid_does_not_win_it_at_a_takeover)
{
	for (node_id host = 1; host <= 6; host += 5) {
		struct site site = start();
		port_id second = guests_add(site.bed, host, MACHINE(9), SHARED_LID);

		add_machines(&site);
		sim_vport_change(site.bed->sim, second, MACHINE(1), NULL);
		testbed_run_for(site.bed, SECONDS(12));
		replace_master(&site, VPORTS_ON TENANTS);
		ck_assert(guests_is_up(site.bed, second) && !guests_key(site.bed, second, RED));
		testbed_free(site.bed);
	}
}
END_TEST

START_TEST(a_host_that_is_off_keeps_its_guid_through_a_restart)
{
	struct testbed *bed = guests_bed();
	g_autofree char *policy = g_strdup_printf(VPORTS_ON RED_FOR("%#" G_GINT64_MODIFIER "x"),
						  managers_guid(bed, 5));
	struct testbed_daemon *master = incident_start(bed, policy);

	sim_power(bed->sim, 5, false);
	testbed_run_for(bed, SECONDS(2));
	master = incident_restart(master, policy);
	port_id vport = guests_add(bed, 2, managers_guid(bed, 5), SHARED_LID);

	testbed_run_for(bed, SECONDS(12));
	ck_assert(!guests_key(bed, vport, RED) && !guests_is_up(bed, vport));
	ck_assert_problem(master, "vport_duplicate_guid", "of a port that is away");
	testbed_free(bed);
}
END_TEST

/* The record of declared keys is copied later than a tenant's. */
START_TEST(the_key_of_a_deleted_tenant_is_not_inherited)
{
	struct testbed *bed = guests_bed();
	struct testbed_daemon *master = incident_start(bed, VPORTS_ON);
	port_id vport = guests_add(bed, 2, MACHINE(1), SHARED_LID);

	ck_assert_up(master, vport);
	incident_order(
		master, "partition",
		"{\"action\": \"create\", \"partition\": \"16\", \"members\": [\"0xaa01\"]}");
	ck_assert(guests_key(bed, vport, RED));
	sim_silence(bed->sim, 2, true);
	json_decref(testbed_call(master, "partition",
				 "{\"action\": \"delete\", \"partition\": \"16\"}", NULL));
	ledger_delete(master->subnet->ledger, LEDGER_DECLARED_KEY, &(uint16_t){ htobe16(RED) }, 2);
	testbed_run_for(bed, MILLISECONDS(100));
	testbed_kill(master);
	sim_silence(bed->sim, 2, false);
	incident_start(bed, VPORTS_ON);
	testbed_run_for(bed, SECONDS(1));
	ck_assert(!guests_key(bed, vport, RED));
	testbed_free(bed);
}
END_TEST

/* The machines start after the standby has read the fabric, or just before the master dies. */
START_TEST(a_warm_standby_serves_them_at_once)
{
	for (unsigned has_time = 0; has_time < 2; has_time++) {
		struct site site = start();
		struct testbed_daemon *standby =
			managers_add(site.bed, LAST_HOST, 0, VPORTS_ON TENANTS);

		testbed_run_for(site.bed, SECONDS(5));
		standby->paused = !has_time;
		add_machines(&site);
		standby->paused = false;
		if (has_time) {
			testbed_run_for(site.bed, SECONDS(5));
			ck_assert_status(standby, "\"warm\":true");
			ck_assert_status(standby, "2 Active, of 2");
			sim_reset_stats(site.bed->sim);
			testbed_run_for(site.bed, SECONDS(5));
			ck_assert_uint_eq(guests_stats(site.bed).gets[ATTR_VNODE_INFO & 0xff], 0);
		}
		testbed_kill(site.master);
		sim_reset_stats(site.bed->sim);
		await_master(&site, standby);
		assert_undisturbed(&site);
		port_id fresh = guests_add(site.bed, 3, MACHINE(3), OWN_LID);

		ck_assert_up(standby, fresh);
		ck_assert(guests_reach(site.bed, fresh, site.own, RED) && they_talk(&site));
		testbed_free(site.bed);
	}
}
END_TEST

START_TEST(an_observer_counts_no_change_and_writes_nothing)
{
	struct site site = start();

	add_machines(&site);
	sim_reset_stats(site.bed->sim);
	struct testbed_daemon *observer =
		testbed_start(site.bed, &(struct testbed_options){ .host = LAST_HOST,
								   .policy = VPORTS_ON TENANTS,
								   .observe = true });

	site.master->paused = true;
	testbed_run_for(site.bed, SECONDS(2));
	ck_assert_status(observer, "2 Active, of 2");
	ck_assert_status(observer, "write 0 table blocks");
	ck_assert_uint_eq(managers_count_sets(site.bed, 0), 0);
	testbed_free(site.bed);
}
END_TEST

SUITE("virtual ports at takeovers", a_stranger_keeps_them_whether_it_wants_more_or_not,
      they_keep_partitions_until_a_policy_declares_those, a_warm_standby_serves_them_at_once,
      an_order_takes_an_inherited_key_from_those_that_it_names,
      one_that_was_refused_a_guid_does_not_win_it_at_a_takeover,
      a_host_that_is_off_keeps_its_guid_through_a_restart,
      the_key_of_a_deleted_tenant_is_not_inherited, an_observer_counts_no_change_and_writes_nothing)
