/* Virtual ports come up, keep to their tenants and follow their machines, on any kind of adapter.
 */
#include <infiniband/umad_sm.h>

#include "ib/attr_vport.h"
#include "tests/support/guests.h"

#define PARTITIONS(red, blue)                                                                      \
	"partitions: {red: {pkey: 0x10, full: [" red "]}, blue: {pkey: 0x20, full: [" blue "]}}\n"
#define TENANTS PARTITIONS("0xaa01, 0xaa02, 0xaa05", "0xaa03, 0xaa04")

enum { RED = 0x10, BLUE = 0x20 };

#define NO_QUIRK QUIRK_COUNT

static struct testbed_daemon *start_with(enum sim_quirk quirk, const char *policy)
{
	struct testbed *bed = guests_bed();

	if (quirk < QUIRK_COUNT)
		sim_set_quirk(bed->sim, quirk, true);
	struct testbed_daemon *master = incident_start(bed, policy);

	ck_assert_sound(bed);
	return master;
}

static void finish(struct testbed *bed)
{
	ck_assert_sound(bed);
	ck_assert_msg(!guests_stats(bed).credit_loops, "%s", guests_stats(bed).first_loop);
	testbed_free(bed);
}

static port_id bring_up(struct testbed_daemon *master, node_id host, unsigned machine, bool own_lid)
{
	port_id vport = guests_add(master->bed, host, MACHINE(machine), own_lid);

	ck_assert_up(master, vport);
	return vport;
}

static void reload(struct testbed_daemon *master, const char *policy)
{
	struct error err;
	json_t *result = testbed_reload(master, policy, &err);

	ck_assert_msg(result, "%s", err.text);
	json_decref(result);
}

/* Each step would fail on some kind of adapter if the daemon took another for granted. */
static void live_a_life(struct testbed_daemon *master)
{
	struct testbed *bed = master->bed;
	port_id red = bring_up(master, 2, 1, SHARED_LID), far_red = bring_up(master, 5, 2, OWN_LID),
		blue = bring_up(master, 2, 3, OWN_LID),
		far_blue = bring_up(master, 0, 4, SHARED_LID);
	lid_t lid = guests_facts(bed, far_red).lid;

	ck_assert(guests_reach(bed, red, far_red, RED) && guests_reach(bed, far_red, red, RED));
	ck_assert(guests_reach(bed, blue, far_blue, BLUE) &&
		  guests_reach(bed, far_blue, blue, BLUE));
	ck_assert(!guests_reach(bed, red, far_blue, RED) &&
		  !guests_reach(bed, red, far_blue, BLUE));
	ck_assert(!guests_reach(bed, red, blue, PKEY_DEFAULT));
	ck_assert(!guests_key(bed, endpoint_host(red), RED));

	/* Another tenant's machine takes the index, before the daemon can see it empty. */
	sim_vport_remove(bed->sim, red);
	ck_assert_uint_eq(bring_up(master, 2, 6, SHARED_LID), red);
	ck_assert(!guests_key(bed, red, RED));

	sim_vport_remove(bed->sim, far_red);
	far_red = bring_up(master, 7, 2, OWN_LID);
	red = bring_up(master, 5, 1, OWN_LID);
	ck_assert_uint_eq(guests_facts(bed, far_red).lid, lid);
	ck_assert(guests_reach(bed, red, far_red, RED) && guests_reach(bed, far_red, red, RED));

	sim_cut(bed->sim, endpoint_host(far_red));
	testbed_run_for(bed, SECONDS(1));
	sim_restore(bed->sim, endpoint_host(far_red));
	ck_assert_up(master, far_red);
	ck_assert_sound(bed);
	ck_assert(guests_reach(bed, red, far_red, RED) &&
		  guests_is_up(bed, endpoint_host(far_red)));
	ck_assert_uint_eq(testbed_snapshot(master)->vports.in_service, 5);
	ck_assert_uint_eq(testbed_count_events(master, "vport_duplicate_guid", NULL), 0);
	ck_assert_uint_eq(testbed_count_events(master, "vports_inactive", NULL), 0);
}

static bool is_served(enum sim_quirk quirk)
{
	return quirk != QUIRK_INDEX_IS_LOW && quirk != QUIRK_LACKS_ATTRIBUTES &&
	       quirk != QUIRK_NEW_REVISION;
}

START_TEST(machines_are_served_with_each_quirk_and_without)
{
	for (enum sim_quirk quirk = 0; quirk <= QUIRK_COUNT; quirk++) {
		if (!is_served(quirk))
			continue;
		if (g_getenv("TESTBED_LOG"))
			fprintf(stderr, "quirk %u\n", quirk);
		struct testbed_daemon *master =
			start_with(quirk, "subnet: {virtual_ports: true, lmc: 1}\n" TENANTS);

		live_a_life(master);
		finish(master->bed);
	}
}
END_TEST

START_TEST(machines_are_served_with_any_mix_of_quirks_and_losses)
{
	for (unsigned seed = 0; seed < 12; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		struct testbed *bed = guests_bed();

		for (enum sim_quirk quirk = 0; quirk < QUIRK_COUNT; quirk++)
			sim_set_quirk(bed->sim, quirk, is_served(quirk) && g_rand_boolean(random));
		struct testbed_daemon *master = incident_start(bed, VPORTS_ON TENANTS);

		sim_set_noise(
			bed->sim, NO_NODE,
			&(struct sim_noise){ .loss = seed % 2 * 0.01, .delay = 50, .jitter = 100 });
		live_a_life(master);
		finish(bed);
	}
}
END_TEST

START_TEST(adapters_that_answer_otherwise_are_left_alone)
{
	for (enum sim_quirk quirk = 0; quirk < 2 * QUIRK_COUNT; quirk++) {
		if (is_served(quirk % QUIRK_COUNT))
			continue;
		struct testbed *bed = guests_bed();
		port_id vport = guests_add(bed, 2, MACHINE(1), SHARED_LID);

		sim_set_quirk(bed->sim, quirk % QUIRK_COUNT, true);
		sim_set_quirk(bed->sim, QUIRK_HIDES_WHILE_OFF, quirk >= QUIRK_COUNT);
		struct testbed_daemon *master = incident_start(bed, VPORTS_ON TENANTS);

		testbed_run_for(bed, SECONDS(25));
		ck_assert_problem(master,
				  quirk % QUIRK_COUNT == QUIRK_INDEX_IS_LOW ? "vports_unproved" :
									      "vports_unsupported",
				  "firmware version");
		ck_assert(!guests_is_up(bed, vport) && traffic_reaches(bed, 0, 2, PKEY_DEFAULT));
		ck_assert_uint_eq(guests_stats(bed).sets[ATTR_VPORT_INFO & 0xff], 0);
		ck_assert_uint_eq(guests_stats(bed).sets[ATTR_VPORT_PKEY_TABLE & 0xff], 0);
		finish(bed);
	}
}
END_TEST

START_TEST(nothing_is_enabled_until_the_policy_says_so)
{
	struct testbed_daemon *master = start_with(NO_QUIRK, TENANTS);
	struct testbed *bed = master->bed;
	port_id first = guests_add(bed, 2, MACHINE(1), SHARED_LID);

	testbed_run_for(bed, SECONDS(25));
	ck_assert_uint_eq(guests_stats(bed).sets[ATTR_VIRTUALIZATION_INFO & 0xff], 0);
	reload(master, VPORTS_ON TENANTS);
	ck_assert(guests_is_up(bed, first));
	ck_assert(traffic_reaches(bed, 0, 2, PKEY_DEFAULT));

	reload(master, TENANTS);
	port_id second = guests_add(bed, 2, MACHINE(2), SHARED_LID);

	testbed_run_for(bed, SECONDS(1));
	ck_assert(guests_is_up(bed, first) && !guests_is_up(bed, second));
	ck_assert_problem(master, "vports_off", "subnet.virtual_ports");
	reload(master, VPORTS_ON TENANTS);
	ck_assert(guests_reach(bed, first, second, RED) &&
		  !testbed_has_problem(master, "vports_off"));
	finish(bed);
}
END_TEST

START_TEST(a_reload_moves_a_machine_between_tenants)
{
	struct testbed_daemon *master = start_with(NO_QUIRK, VPORTS_ON TENANTS);
	struct testbed *bed = master->bed;
	port_id red = bring_up(master, 2, 1, SHARED_LID),
		mover = bring_up(master, 5, 2, SHARED_LID), blue = bring_up(master, 7, 3, OWN_LID);

	reload(master, VPORTS_ON PARTITIONS("0xaa01", "0xaa02, 0xaa03"));
	ck_assert(guests_reach(bed, mover, blue, BLUE) && !guests_reach(bed, mover, red, RED));
	ck_assert(!testbed_has_problem(master, "unmatched_member"));
	finish(bed);
}
END_TEST

START_TEST(a_guid_counts_only_once)
{
	struct testbed_daemon *master = start_with(NO_QUIRK, VPORTS_ON TENANTS);
	struct testbed *bed = master->bed;
	port_id first = bring_up(master, 2, 1, OWN_LID), other = bring_up(master, 3, 3, SHARED_LID);
	port_id second = guests_add(bed, 5, MACHINE(1), OWN_LID),
		blank = guests_add(bed, 5, 0, false);
	port_id thief = guests_add(bed, 6, managers_guid(bed, 0), SHARED_LID);

	testbed_run_for(bed, SECONDS(12));
	ck_assert(!guests_is_up(bed, second) && !guests_is_up(bed, blank) &&
		  !guests_is_up(bed, thief));
	ck_assert_problem(master, "vport_duplicate_guid", "The same goes for 1 more");
	ck_assert_problem(master, "vport_without_guid", "ip link set");

	/* One that is up takes a GUID in use, and loses what it had without gaining anything. */
	sim_vport_change(bed->sim, other, MACHINE(1), NULL);
	testbed_run_for(bed, SECONDS(1));
	ck_assert(!guests_key(bed, other, RED) && !guests_key(bed, other, BLUE));
	ck_assert(guests_key(bed, first, RED));

	sim_vport_remove(bed->sim, other);
	sim_vport_remove(bed->sim, thief);
	sim_vport_remove(bed->sim, first);
	sim_vport_change(bed->sim, blank, MACHINE(2), NULL);
	ck_assert_up(master, second);
	ck_assert_up(master, blank);
	testbed_run_for(bed, SECONDS(1));
	ck_assert(guests_reach(bed, blank, second, RED));
	ck_assert(!testbed_has_problem(master, "vport_duplicate_guid") &&
		  !testbed_has_problem(master, "vport_without_guid"));
	finish(bed);
}
END_TEST

START_TEST(one_may_use_the_lid_of_another)
{
	struct testbed_daemon *master = start_with(NO_QUIRK, VPORTS_ON TENANTS);
	struct testbed *bed = master->bed;
	port_id far = bring_up(master, 6, 5, SHARED_LID),
		sharer = guests_add(bed, 2, MACHINE(1), false),
		holder = guests_add(bed, 2, MACHINE(2), OWN_LID);

	sim_vport_share_lid(bed->sim, sharer, endpoint_index(holder));
	ck_assert_up(master, sharer);
	ck_assert_sound(bed);
	ck_assert_uint_eq(guests_facts(bed, sharer).lid, guests_facts(bed, holder).lid);
	ck_assert_uint_eq(snapshot_lid(testbed_snapshot(master),
				       snapshot_find_guid(testbed_snapshot(master), MACHINE(1))),
			  guests_facts(bed, holder).lid);
	ck_assert(guests_reach(bed, far, sharer, RED) && guests_reach(bed, far, holder, RED));
	finish(bed);
}
END_TEST

START_TEST(one_that_shares_a_lid_costs_only_its_host_and_switch_port)
{
	struct testbed_daemon *master = start_with(NO_QUIRK, VPORTS_ON TENANTS);
	struct testbed *bed = master->bed;
	const struct fabric *before = shared_hold(testbed_snapshot(master)->fabric);
	uint64_t start = sim_now(bed->sim);

	sim_reset_stats(bed->sim);
	bring_up(master, 2, 1, SHARED_LID);
	ck_assert_uint_lt(sim_now(bed->sim) - start, MILLISECONDS(20));
	testbed_run_for(bed, MILLISECONDS(20));
	ck_assert_uint_le(guests_stats(bed).smps, 24);
	ck_assert_uint_eq(traffic_count_sets(bed, UMAD_SM_ATTR_PKEY_TABLE), 1);
	ck_assert_uint_eq(traffic_count_sets(bed, UMAD_SM_ATTR_PORT_INFO), 0);
	ck_assert_ptr_eq(testbed_snapshot(master)->fabric, before);
	shared_release(before);
	finish(bed);
}
END_TEST

/* Machines move about while trunks go and come. The watch sees every state of the tables. */
START_TEST(their_lids_follow_repairs_and_close_no_loop)
{
	static const char *const topologies[] = { "fattree2:4", "torus:3x3:1" };
	enum { COUNT = 6 };

	for (unsigned seed = 0; seed < 4; seed++) {
		struct testbed *bed =
			testbed_new(topologies[seed % 2], &(struct sim_options){ .watch = true });
		struct testbed_daemon *master =
			incident_start(bed, VPORTS_ON "routing: {lanes: 1, rebalance_delay: 1s}\n"
						      "damping: {flaps: 1000}");
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		port_id machines[COUNT], trunk = NO_PORT;

		for (unsigned at = 0; at < COUNT; at++)
			machines[at] = bring_up(master, at, at, OWN_LID);
		for (unsigned round = 0; round < 10; round++) {
			unsigned mover = g_rand_int_range(random, 0, COUNT);

			if (trunk != NO_PORT)
				sim_restore(bed->sim, trunk);
			do
				trunk = g_rand_int_range(random, 0, bed->fabric->port_count);
			while (!port_joins_switches(bed->fabric, trunk));
			sim_vport_remove(bed->sim, machines[mover]);
			machines[mover] = guests_add(bed, g_rand_int_range(random, 0, 8),
						     MACHINE(mover), OWN_LID);
			testbed_run_for(bed, g_rand_int_range(random, 0, MILLISECONDS(1500)));
			sim_cut(bed->sim, trunk);
			ck_assert_up(master, machines[mover]);
			ck_assert_sound(bed);
			for (unsigned from = 0; from < COUNT; from++)
				ck_assert(guests_reach(bed, machines[from],
						       machines[(from + 1) % COUNT], PKEY_DEFAULT));
		}
		finish(bed);
	}
}
END_TEST

enum { MACHINE_COUNT = 8 };

static char *policy_for(unsigned reds)
{
	GString *text = g_string_new(VPORTS_ON "damping: {flaps: 1000}\npartitions:\n");

	for (unsigned is_red = 0; is_red < 2; is_red++) {
		g_string_append_printf(text, "  t%u: {pkey: %u, full: [0xaaff", is_red,
				       is_red ? RED : BLUE);
		for (unsigned at = 0; at < MACHINE_COUNT; at++)
			if ((reds >> at & 1) == is_red)
				g_string_append_printf(text, ", 0xaa0%u", at);
		g_string_append(text, "]}\n");
	}
	return g_string_free(text, false);
}

static void move(struct testbed *bed, port_id *machines, unsigned at, GRand *random)
{
	if (machines[at] != NO_PORT)
		sim_vport_remove(bed->sim, machines[at]);
	machines[at] = guests_add(bed, g_rand_int_range(random, 0, 8), MACHINE(at),
				  g_rand_boolean(random));
}

static void reboot_any(struct testbed *bed, port_id *machines, GRand *random)
{
	sim_reboot(bed->sim, g_rand_int_range(random, 1, bed->fabric->node_count));
	for (unsigned at = 0; at < MACHINE_COUNT; at++)
		if (!sim_vport_exists(bed->sim, machines[at]))
			machines[at] = NO_PORT;
	for (unsigned at = 0; at < MACHINE_COUNT; at++)
		if (machines[at] == NO_PORT)
			move(bed, machines, at, random);
}

static void assert_tenants(struct testbed_daemon *master, const port_id *machines, unsigned reds)
{
	struct testbed *bed = master->bed;

	testbed_run_for(bed, SECONDS(12));
	for (unsigned at = 0; at < MACHINE_COUNT; at++)
		ck_assert_up(master, machines[at]);
	ck_assert_sound(bed);
	ck_assert_uint_eq(testbed_snapshot(master)->vports.in_service, MACHINE_COUNT);
	for (unsigned from = 0; from < MACHINE_COUNT; from++) {
		uint16_t own = reds >> from & 1 ? RED : BLUE;

		ck_assert(!guests_key(bed, machines[from], own ^ RED ^ BLUE));
		for (unsigned to = 0; to < MACHINE_COUNT; to++)
			if (to != from)
				ck_assert_int_eq(
					guests_reach(bed, machines[from], machines[to], own),
					(reds >> from & 1) == (reds >> to & 1));
	}
}

START_TEST(tenants_hold_through_any_run_of_accidents)
{
	unsigned seeds = atoi(g_getenv("VPORT_SEEDS") ?: "8");

	for (unsigned seed = 0; seed < seeds; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		struct testbed *bed = testbed_new(
			"fattree2:4", &(struct sim_options){ .seed = seed, .watch = true });
		port_id machines[MACHINE_COUNT];
		unsigned reds = 0x0f;
		g_autofree char *policy = policy_for(reds);

		for (enum sim_quirk quirk = 0; quirk < QUIRK_COUNT; quirk++)
			sim_set_quirk(bed->sim, quirk,
				      is_served(quirk) && !g_rand_int_range(random, 0, 3));
		struct testbed_daemon *master = incident_start(bed, policy);

		sim_set_noise(bed->sim, NO_NODE,
			      &(struct sim_noise){
				      .loss = seed % 2 * 0.01, .delay = 100, .jitter = 200 });
		for (unsigned at = 0; at < MACHINE_COUNT; at++) {
			machines[at] = NO_PORT;
			move(bed, machines, at, random);
		}
		for (unsigned step = 1; step <= 24; step++) {
			unsigned choice = g_rand_int_range(random, 0, 10);

			if (choice < 6) {
				move(bed, machines, g_rand_int_range(random, 0, MACHINE_COUNT),
				     random);
			} else if (choice < 8) {
				reboot_any(bed, machines, random);
			} else if (choice == 8) {
				reds = g_rand_int_range(random, 0, 1 << MACHINE_COUNT);
				g_free(policy);
				policy = policy_for(reds);
				reload(master, policy);
			} else {
				master = incident_restart(master, policy);
			}
			testbed_run_for(
				bed,
				g_rand_int_range(random, 0, 1 << g_rand_int_range(random, 8, 21)));
			if (step % 6 == 0)
				assert_tenants(master, machines, reds);
		}
		finish(bed);
	}
}
END_TEST

START_TEST(a_new_host_takes_no_machines_lid)
{
	struct testbed *bed = guests_bed();

	sim_power(bed->sim, 7, false);
	struct testbed_daemon *master = incident_start(bed, VPORTS_ON TENANTS);
	port_id near = bring_up(master, 2, 1, OWN_LID), far = bring_up(master, 5, 2, OWN_LID);
	lid_t lid = guests_facts(bed, near).lid;

	sim_power(bed->sim, 7, true);
	ck_assert_sound(bed);
	ck_assert(guests_facts(bed, near).lid == lid && guests_reach(bed, far, near, RED));
	ck_assert(traffic_reaches(bed, 0, 7, PKEY_DEFAULT));
	finish(bed);
}
END_TEST

START_TEST(full_tables_are_reported)
{
	struct testbed *model = guests_bed();
	struct fabric *fabric = fabric_copy(model->fabric);
	g_autoptr(GString) policy = g_string_new(VPORTS_ON "partitions:\n");

	testbed_free(model);
	for (node_id node = 0; node < fabric->node_count; node++)
		if (node_is_switch(&fabric->nodes[node]))
			fabric->nodes[node].lft_cap = LFT_BLOCK;
	for (unsigned key = 1; key <= 140; key++)
		g_string_append_printf(policy, "  p%u: {pkey: %u, full: [0xaa00]}\n", key, key);
	struct testbed *bed = testbed_on(fabric, NULL);
	struct testbed_daemon *master = incident_start(bed, policy->str);
	port_id first = bring_up(master, 2, 0, OWN_LID), last = NO_PORT;

	testbed_run_for(bed, SECONDS(1));
	ck_assert_problem(master, "vport_partitions_unfit", "Take it out of some");
	while (!testbed_has_problem(master, "vport_lids_exhausted")) {
		last = guests_add(bed, 3, MACHINE(0x100) + endpoint_index(last), OWN_LID);
		ck_assert_uint_lt(endpoint_index(last), LFT_BLOCK);
		testbed_run_for(bed, MILLISECONDS(100));
	}
	ck_assert_problem(master, "vport_lids_exhausted", "subnet.lmc");
	ck_assert(!guests_is_up(bed, last));
	sim_vport_remove(bed->sim, first);
	ck_assert_up(master, last);
	ck_assert(!testbed_has_problem(master, "vport_lids_exhausted"));
	testbed_free(bed);
}
END_TEST

START_TEST(the_views_show_them)
{
	struct testbed_daemon *master = start_with(NO_QUIRK, VPORTS_ON TENANTS);
	port_id far = bring_up(master, 5, 2, OWN_LID);
	g_autofree char *by_lid = g_strdup_printf("{\"from\": \"node00002[1]/1\", \"to\": \"%u\"}",
						  guests_facts(master->bed, far).lid);

	bring_up(master, 2, 1, SHARED_LID);
	bring_up(master, 2, 3, SHARED_LID);
	guests_add(master->bed, 2, 0, SHARED_LID);
	ck_assert_sound(master->bed);
	ck_assert_status(master, "3 Active, of 4");
	json_auto_t *listing = testbed_call(master, "topology", "{\"format\": \"json\"}", NULL);
	json_auto_t *topology = json_loads(json_text_at(listing, "text"), 0, NULL);
	json_auto_t *within = testbed_call(master, "trace", by_lid, NULL);
	json_auto_t *across =
		testbed_call(master, "trace", "{\"from\": \"0xaa03\", \"to\": \"0xaa02\"}", NULL);

	ck_assert_uint_eq(json_array_size(json_object_get(topology, "virtual_ports")), 4);
	ck_assert_contains(json_text_at(listing, "text"), "\"0x8010\"");
	ck_assert_contains(json_text_at(listing, "text"), "\"no_guid\"");
	ck_assert(json_is_true(json_object_get(within, "arrives")) &&
		  json_is_true(json_object_get(within, "share_partition")));
	ck_assert_uint_eq(json_array_size(json_object_get(within, "hops")), 4);
	ck_assert(json_is_false(json_object_get(across, "share_partition")));
	incident_refused(master, "trace", "{\"from\": \"node00002[1]/3\", \"to\": \"0xaa02\"}",
			 "is not up");
	finish(master->bed);
}
END_TEST

struct forgery {
	uint16_t attribute, status;
	uint32_t field, value;
};

static void forge(void *context, uint8_t *mad, uint32_t *length G_GNUC_UNUSED)
{
	const struct forgery *forgery = context;
	struct umad_smp *smp = (void *)mad;

	if (smp->mgmt_class != UMAD_CLASS_SUBN_DIRECTED_ROUTE ||
	    be16toh(smp->attr_id) != forgery->attribute)
		return;
	smp->status |= htobe16(forgery->status);
	if (forgery->field)
		field_put(smp->data, forgery->field, forgery->value);
}

START_TEST(odd_answers_are_reported_and_stop_no_host)
{
	struct forgery forgery = { 0 };
	struct tamperer tamperer = { .change = forge, .context = &forgery };
	struct testbed *bed = guests_bed();
	struct testbed_daemon *master =
		testbed_start(bed, &(struct testbed_options){ .policy = VPORTS_ON TENANTS,
							      .tamperer = &tamperer });

	ck_assert_sound(bed);
	forgery = (struct forgery){ ATTR_VIRTUALIZATION_INFO, 0, VIRTUALIZATION_TOP, UINT16_MAX };
	bring_up(master, 2, 1, SHARED_LID);
	testbed_run_for(bed, SECONDS(1));
	ck_assert_problem(master, "vports_too_many", "Make fewer");

	forgery = (struct forgery){ ATTR_VNODE_INFO, .status = UMAD_STATUS_INVALID_ATTR_VALUE };
	port_id vport = guests_add(bed, 5, MACHINE(2), SHARED_LID);

	testbed_run_for(bed, SECONDS(5));
	ck_assert_problem(master, "vports_inactive", "maism port reset");
	ck_assert(!guests_is_up(bed, vport) && traffic_reaches(bed, 0, 5, PKEY_DEFAULT));
	forgery = (struct forgery){ 0 };
	ck_assert_up(master, vport);
	testbed_run_for(bed, SECONDS(12));
	ck_assert(!testbed_has_problem(master, "vports_inactive") &&
		  !testbed_has_problem(master, "vports_too_many"));
	finish(bed);
}
END_TEST

SUITE("virtual ports", machines_are_served_with_each_quirk_and_without,
      machines_are_served_with_any_mix_of_quirks_and_losses,
      adapters_that_answer_otherwise_are_left_alone, nothing_is_enabled_until_the_policy_says_so,
      a_reload_moves_a_machine_between_tenants, a_guid_counts_only_once,
      one_may_use_the_lid_of_another, one_that_shares_a_lid_costs_only_its_host_and_switch_port,
      their_lids_follow_repairs_and_close_no_loop, tenants_hold_through_any_run_of_accidents,
      a_new_host_takes_no_machines_lid, full_tables_are_reported, the_views_show_them,
      odd_answers_are_reported_and_stop_no_host)
