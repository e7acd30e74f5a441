/* Adaptive routing on the simulator, whose watch judges every choice after every write. */
#include <infiniband/umad_sm.h>
#include <infiniband/umad_types.h>

#include "hw/sim/adaptive.h"
#include "ib/attr_adaptive.h"
#include "ib/mad.h"
#include "ib/port_groups.h"
#include "sm/sa/capacity.h"
#include "tests/support/examination.h"
#include "tests/support/guests.h"

#define STATIC "pm: {enabled: false}\nrouting: {threads: 1, rebalance_delay: 2s}\n"
#define ADAPTIVE                                                                                   \
	"pm: {enabled: false}\nrouting: {threads: 1, rebalance_delay: 2s, adaptive: true}\n"

enum { SWITCHES = 9, HOSTS = 18 };

static struct testbed *tree(enum dialect dialect)
{
	return testbed_new("fattree2:6",
			   &(struct sim_options){ .dialect = dialect, .watch = true });
}

static struct testbed_daemon *bring_up(struct testbed *bed, const char *policy)
{
	struct testbed_daemon *master = incident_start(bed, policy);

	traffic_assert_sound(master);
	return master;
}

static uint64_t sets_of(struct testbed *bed, uint16_t attribute)
{
	return guests_stats(bed).sets[sim_attribute_slot(attribute)];
}

static uint64_t table_sets(struct testbed *bed)
{
	static const uint16_t attributes[] = {
		UMAD_SM_ATTR_LINEAR_FT,		 MELLANOX_ATTR_ADAPTIVE_INFO,
		MELLANOX_ATTR_ADAPTIVE_GROUPS,	 MELLANOX_ATTR_ADAPTIVE_LFT,
		UMAD_SM_ATTR_MLNX_EXT_PORT_INFO, OPA_ATTR_PORT_GROUP,
		OPA_ATTR_PORT_GROUP_FORWARDING
	};
	uint64_t count = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(attributes); i++)
		count += sets_of(bed, attributes[i]);
	return count;
}

#define ck_assert_adapting(master, count)                                                          \
	ck_assert_msg(sim_adaptive_facts((master)->bed->sim).switches == (count),                  \
		      "%u switches adapt; last refusal: %s\n%.2500s",                              \
		      sim_adaptive_facts((master)->bed->sim).switches,                             \
		      guests_stats((master)->bed).last_refusal, testbed_events(master))

static void reload(struct testbed_daemon *master, const char *policy)
{
	struct error err;
	json_auto_t *result = testbed_reload(master, policy, &err);

	ck_assert_msg(result, "%s", err.text);
}

static bool has_groups_for(struct testbed_daemon *master, lid_t lid)
{
	const struct routes *routes = testbed_snapshot(master)->routes;

	for (node_id node = 0; node < routes->node_count; node++)
		if (routes_group_of(routes, node, lid))
			return true;
	return false;
}

static lid_t lid_of_host(struct testbed *bed, node_id host)
{
	return guests_facts(bed, port_id_of(bed->fabric, host, 1)).lid;
}

/* Sets one field of a device's attribute, as another manager would. */
static void tamper(struct testbed *bed, const char *name, uint16_t attribute, uint32_t modifier,
		   uint32_t field, uint64_t value)
{
	port_id port = testbed_port(bed, name);
	uint8_t data[SIM_ATTRIBUTE_MAX];
	int size = sim_read(bed->sim, port, attribute, modifier, data);

	ck_assert_int_gt(size, 0);
	field_put(data, field, value);
	ck_assert_int_eq(sim_write(bed->sim, port, attribute, modifier, data, size), 0);
}

START_TEST(with_the_policy_off_a_cold_fabric_is_not_even_asked)
{
	struct testbed *bed = tree(DIALECT_INFINIBAND);
	struct testbed_daemon *master = bring_up(bed, STATIC);
	struct sim_stats stats = guests_stats(bed);

	for (unsigned slot = sim_attribute_slot(0xff00); slot < SIM_ATTRIBUTES; slot++)
		ck_assert_uint_eq(stats.gets[slot] + stats.sets[slot], 0);
	ck_assert_adapting(master, 0);
	testbed_free(bed);
}
END_TEST

START_TEST(a_switch_goes_round_a_cut_while_the_manager_is_stopped)
{
	for_each_dialect(dialect) {
		struct testbed *bed = tree(dialect);
		struct testbed_daemon *master = bring_up(bed, ADAPTIVE);

		ck_assert_adapting(master, SWITCHES);
		ck_assert_status(master,
				 "on in 9 of 9 switches, with recovery in 9; towards 18 of 18");
		ck_assert_uint_eq(guests_stats(bed).refused, 0);
		master->paused = true;
		sim_cut(bed->sim, testbed_port(bed, "leaf1[4]"));
		for (node_id to = 0; to < HOSTS; to++)
			ck_assert(traffic_reaches(bed, 3, to,
						  dialect == DIALECT_OMNIPATH ? 0x8001 : 0xffff));
		master->paused = false;
		traffic_assert_sound(master);
		ck_assert_sound(bed);
		ck_assert_adapting(master, SWITCHES);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_restart_and_an_audit_write_no_table)
{
	for_each_dialect(dialect) {
		struct testbed *bed = tree(dialect);
		struct testbed_daemon *master = bring_up(bed, ADAPTIVE);

		for (unsigned round = 0; round < 2; round++) {
			sim_reset_stats(bed->sim);
			master = incident_restart(master, ADAPTIVE);
			subnet_request_sweep(master->subnet, SWEEP_FULL);
			traffic_assert_sound(master);
			ck_assert_uint_eq(table_sets(bed), 0);
			ck_assert_uint_eq(
				testbed_count_events(master, "adaptive_found", "stays so"), 1);
			ck_assert_uint_eq(testbed_count_events(master, "tables_altered", NULL), 0);
			sim_cut(bed->sim, testbed_port(bed, "leaf2[5]"));
			testbed_run_for(bed, SECONDS(8));
		}
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_warm_standby_has_the_groups_and_takes_over_without_a_write)
{
	for_each_dialect(dialect) {
		struct testbed *bed = tree(dialect);
		struct testbed_daemon *master = managers_add(bed, 0, 9, ADAPTIVE),
				      *standby = managers_add(bed, HOSTS - 1, 1, ADAPTIVE);

		sim_cut(bed->sim, testbed_port(bed, "leaf2[5]"));
		testbed_run_for(bed, SECONDS(12));
		ck_assert_status(standby, "\"warm\":true");
		const struct snapshot *own = testbed_snapshot(master),
				      *copy = testbed_snapshot(standby);

		for (node_id node = 0; node < own->fabric->node_count; node++) {
			node_id same =
				fabric_find_node(copy->fabric, own->fabric->nodes[node].guid);

			for (lid_t lid = 1; lid <= own->routes->top; lid++) {
				struct port_set a = routes_exits(own->routes, node, lid),
						b = routes_exits(copy->routes, same, lid);

				ck_assert_msg(port_set_equals(&a, &b), "node %u, LID %u", node,
					      lid);
			}
		}
		ck_assert(has_groups_for(standby, lid_of_host(bed, 5)));
		sim_reset_stats(bed->sim);
		testbed_kill(master);
		traffic_assert_sound(standby);
		ck_assert_uint_eq(table_sets(bed), 0);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_reload_turns_it_on_and_off_and_loses_no_path)
{
	for_each_dialect(dialect) {
		struct testbed *bed = tree(dialect);
		struct testbed_daemon *master = bring_up(bed, STATIC);

		sim_set_adaptive_quirk(bed->sim, testbed_node(bed, "spine1"), ADAPTIVE_IGNORES_OFF,
				       true);
		for (unsigned round = 0; round < 2; round++) {
			reload(master, ADAPTIVE);
			ck_assert_adapting(master, SWITCHES);
			ck_assert_uint_gt(sim_adaptive_facts(bed->sim).entries, 0);
			sim_reset_stats(bed->sim);
			reload(master, STATIC);
			ck_assert_adapting(master, 0);
			ck_assert_uint_eq(sim_adaptive_facts(bed->sim).reordering_ports, 0);
			if (dialect == DIALECT_INFINIBAND)
				ck_assert_uint_eq(sets_of(bed, UMAD_SM_ATTR_SWITCH_INFO), 0);
			traffic_assert_sound(master);
		}
		testbed_free(bed);
	}
}
END_TEST

/* Cables have moved since the plain tables were last written. */
START_TEST(a_stale_plain_table_never_comes_into_force)
{
	struct testbed *bed = tree(DIALECT_INFINIBAND);
	struct testbed_daemon *master = bring_up(bed, ADAPTIVE);

	sim_swap_cables(bed->sim, testbed_port(bed, "leaf1[4]"), testbed_port(bed, "leaf2[5]"));
	sim_swap_cables(bed->sim, testbed_port(bed, "leaf3[1]"), testbed_port(bed, "spine2[5]"));
	testbed_run_for(bed, SECONDS(15));
	traffic_assert_sound(master);
	sim_reset_stats(bed->sim);
	master = incident_restart(master, STATIC);
	traffic_assert_sound(master);
	ck_assert_adapting(master, 0);
	ck_assert_uint_gt(sets_of(bed, UMAD_SM_ATTR_SWITCH_INFO), 0);
	ck_assert_uint_eq(testbed_count_events(master, "adaptive_found", "will be turned off"), 1);
	testbed_free(bed);
}
END_TEST

static struct testbed *left_by_the_vendor(bool with_private_tables)
{
	struct testbed *bed = tree(DIALECT_INFINIBAND);

	testbed_kill(bring_up(bed, ADAPTIVE));
	sim_set_adaptive_quirk(bed->sim, NO_NODE, ADAPTIVE_HIDES_PLAIN_TABLE, true);
	tamper(bed, "leaf1", MELLANOX_ATTR_ADAPTIVE_INFO, 0, MELLANOX_NO_FALLBACK, 1);
	tamper(bed, "leaf2", MELLANOX_ATTR_ADAPTIVE_LFT, 0,
	       field_at(FIELD(0, 0, 8), lid_of_host(bed, 0) * MELLANOX_ENTRY_SIZE), ENTRY_BOUNDED);
	if (with_private_tables)
		tamper(bed, "spine0", MELLANOX_ATTR_PRIVATE_INFO, 0, MELLANOX_PRIVATE_MODE, 1);
	return bed;
}

START_TEST(another_managers_tables_are_noticed_whatever_the_policy)
{
	for (unsigned variant = 0; variant < 4; variant++) {
		struct testbed *bed = left_by_the_vendor(variant / 2);
		struct testbed_daemon *master = bring_up(bed, variant % 2 ? ADAPTIVE : STATIC);

		testbed_run_for(bed, SECONDS(8));
		traffic_assert_sound(master);
		ck_assert_adapting(master, variant % 2 ? SWITCHES : 0);
		ck_assert_uint_eq(testbed_count_events(master, "adaptive_found", "will be"), 1);
		ck_assert_uint_eq(guests_stats(bed).refused, 0);
		if (variant % 2)
			ck_assert_status(master, "\"foreign_switches\":0");
		testbed_free(bed);
	}
}
END_TEST

START_TEST(an_observer_says_what_would_be_lost)
{
	static const char *const cases[][2] = {
		{ STATIC, "turn off adaptive routing, and recovery from cuts, in 9 switches" },
		{ ADAPTIVE, "set adaptive routing up anew in 3 switches" }
	};
	struct testbed *bed = left_by_the_vendor(true);

	sim_reset_stats(bed->sim);
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct testbed_daemon *observer = testbed_start(
			bed, &(struct testbed_options){
				     .host = 1, .policy = cases[i][0], .observe = true });

		testbed_run_for(bed, SECONDS(1));
		ck_assert_status(observer, cases[i][1]);
		ck_assert_status(observer, "may drop packets");
		ck_assert_status(observer, "private tables of 1 switch cannot be read");
		ck_assert(has_groups_for(observer, lid_of_host(bed, 5)));
		testbed_kill(observer);
	}
	ck_assert_uint_eq(managers_count_sets(bed, 0), 0);
	testbed_free(bed);
}
END_TEST

START_TEST(a_surprise_at_the_first_switch_spares_the_others)
{
	static const struct {
		enum adaptive_quirk quirk;
		const char *text;
	} cases[] = { { ADAPTIVE_REFUSES_WHILE_OFF, "did not serve a Set" },
		      { ADAPTIVE_OTHER_MODIFIER, "does not read back" },
		      { ADAPTIVE_OTHER_ENTRIES, "lost packets" } };

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct testbed *bed = tree(DIALECT_INFINIBAND);

		sim_set_adaptive_quirk(bed->sim, NO_NODE, cases[i].quirk, true);
		struct testbed_daemon *master = bring_up(bed, ADAPTIVE);

		testbed_run_for(bed, SECONDS(25));
		traffic_assert_sound(master);
		ck_assert_problem(master, "adaptive_failed", cases[i].text);
		ck_assert_adapting(master, 0);
		ck_assert_uint_le(sets_of(bed, MELLANOX_ATTR_ADAPTIVE_LFT), 2);
		ck_assert_uint_eq(sim_adaptive_facts(bed->sim).reordering_ports, 0);

		sim_set_adaptive_quirk(bed->sim, NO_NODE, cases[i].quirk, false);
		reload(master, ADAPTIVE);
		ck_assert_adapting(master, SWITCHES);
		ck_assert(!testbed_has_problem(master, "adaptive_failed"));
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_mixed_fabric_adapts_where_it_can)
{
	for_each_dialect(dialect) {
		struct testbed *bed = tree(dialect);
		bool is_infiniband = dialect == DIALECT_INFINIBAND;

		sim_set_adaptive(bed->sim, testbed_node(bed, "leaf3"), false, 0);
		sim_set_adaptive(bed->sim, testbed_node(bed, "leaf4"), true, 2);
		sim_set_adaptive(bed->sim, 7, false, 0);
		sim_set_adaptive_quirk(bed->sim, testbed_node(bed, "leaf5"),
				       ADAPTIVE_LACKS_RECOVERY, true);
		sim_set_adaptive_quirk(bed->sim, testbed_node(bed, "spine2"),
				       ADAPTIVE_OTHER_MODIFIER, true);
		sim_cut(bed->sim, testbed_port(bed, "leaf1[4]"));
		struct testbed_daemon *master = bring_up(bed, ADAPTIVE);

		ck_assert_adapting(master, SWITCHES - 1U - is_infiniband);
		ck_assert(has_groups_for(master, lid_of_host(bed, 8)));
		ck_assert_int_eq(has_groups_for(master, lid_of_host(bed, 7)), !is_infiniband);
		ck_assert_uint_eq(guests_stats(bed).refused, 0);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(switches_that_cannot_are_a_problem)
{
	for_each_dialect(dialect) {
		struct testbed *bed = tree(dialect);

		sim_set_adaptive(bed->sim, NO_NODE, false, 0);
		struct testbed_daemon *master = bring_up(bed, ADAPTIVE);

		ck_assert_problem(master, "adaptive_unsupported", "routes are static");
		reload(master, STATIC);
		ck_assert(!testbed_has_problem(master, "adaptive_unsupported"));
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_switch_that_stays_on_is_a_problem_until_it_reboots)
{
	struct testbed *bed = tree(DIALECT_INFINIBAND);
	struct testbed_daemon *master = bring_up(bed, ADAPTIVE);
	node_id stuck = testbed_node(bed, "leaf2");

	sim_set_adaptive_quirk(bed->sim, stuck, ADAPTIVE_STAYS_ON, true);
	reload(master, STATIC);
	ck_assert_problem(master, "adaptive_stuck", "leaf2");
	ck_assert_uint_eq(traffic_count_lost_pairs(bed), 0);
	sim_reboot(bed->sim, stuck);
	testbed_run_for(bed, SECONDS(12));
	traffic_assert_sound(master);
	ck_assert(!testbed_has_problem(master, "adaptive_stuck"));
	ck_assert_adapting(master, 0);
	testbed_free(bed);
}
END_TEST

START_TEST(devices_that_reboot_get_it_back)
{
	for_each_dialect(dialect) {
		struct testbed *bed = tree(dialect);
		struct testbed_daemon *master = bring_up(bed, ADAPTIVE);
		struct sim_adaptive_facts before = sim_adaptive_facts(bed->sim);

		sim_reboot(bed->sim, testbed_node(bed, "leaf2"));
		sim_reboot(bed->sim, 4);
		testbed_run_for(bed, SECONDS(8));
		traffic_assert_sound(master);
		ck_assert_adapting(master, SWITCHES);
		ck_assert_uint_eq(sim_adaptive_facts(bed->sim).entries, before.entries);
		ck_assert_uint_eq(sim_adaptive_facts(bed->sim).reordering_ports,
				  before.reordering_ports);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(no_choice_is_left_on_a_drained_cable)
{
	for_each_dialect(dialect) {
		struct testbed *bed = tree(dialect);
		struct testbed_daemon *master = bring_up(bed, ADAPTIVE);
		port_id cable = testbed_port(bed, "leaf1[4]");

		incident_order(master, "drain", "{\"target\": \"leaf1[4]\"}");
		sim_set_counter(bed->sim, cable, COUNTER_XMIT_PACKETS, 0);
		sim_set_counter(bed->sim, cable, COUNTER_RCV_PACKETS, 0);
		ck_assert_uint_eq(traffic_count_lost_pairs(bed), 0);
		ck_assert_uint_eq(sim_counter(bed->sim, cable, COUNTER_XMIT_PACKETS) +
					  sim_counter(bed->sim, cable, COUNTER_RCV_PACKETS),
				  0);
		testbed_free(bed);
	}
}
END_TEST

static uint8_t *data_of(uint8_t *mad)
{
	return mad + MAD_HEADER_SIZE + smp_format(DIALECT_INFINIBAND)->directed_data;
}

static void spoil_reply(void *context, uint8_t *mad, uint32_t *length G_GNUC_UNUSED)
{
	uint16_t attribute = *(uint16_t *)context;

	if (field_get(mad, MAD_ATTRIBUTE) != attribute)
		return;
	if (attribute == UMAD_SM_ATTR_MLNX_EXT_PORT_INFO)
		field_put(data_of(mad), MELLANOX_PORT_REORDERED_SLS, 0);
	else if (attribute != UMAD_SM_ATTR_NODE_INFO ||
		 field_get(mad, MAD_CLASS) == UMAD_CLASS_SUBN_LID_ROUTED)
		field_put(mad, MAD_TID, 0);
}

START_TEST(devices_that_do_not_answer_as_expected_stay_static)
{
	static const struct {
		uint16_t attribute;
		const char *problem, *text;
	} cases[] = { { UMAD_SM_ATTR_MLNX_EXT_PORT_INFO, "adaptive_failed",
			"did not keep the SLs" },
		      { UMAD_SM_ATTR_NODE_INFO, "adaptive_failed", "answers no SMP by LID" },
		      { MELLANOX_ATTR_GENERAL_INFO, "adaptive_unsupported", "routes are static" } };

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct testbed *bed = tree(DIALECT_INFINIBAND);
		uint16_t attribute = cases[i].attribute;
		struct tamperer tamperer = { .change = spoil_reply, .context = &attribute };
		struct testbed_daemon *master =
			testbed_start(bed, &(struct testbed_options){ .policy = ADAPTIVE,
								      .tamperer = &tamperer });

		testbed_run_for(bed, SECONDS(60));
		traffic_assert_sound(master);
		ck_assert_problem(master, cases[i].problem, cases[i].text);
		ck_assert_uint_eq(sim_adaptive_facts(bed->sim).entries, 0);
		ck_assert_uint_le(sets_of(bed, UMAD_SM_ATTR_MLNX_EXT_PORT_INFO), 1);
		testbed_free(bed);
	}
}
END_TEST

/* Each switch answers everything else. */
START_TEST(a_switch_that_ignores_a_vendors_attribute_still_gets_its_routes)
{
	uint16_t attributes[] = { MELLANOX_ATTR_GENERAL_INFO, MELLANOX_ATTR_ADAPTIVE_INFO,
				  MELLANOX_ATTR_PRIVATE_INFO };

	for (size_t i = 0; i < G_N_ELEMENTS(attributes); i++) {
		struct testbed *bed = tree(DIALECT_INFINIBAND);
		struct tamperer tamperer = { .change = spoil_reply, .context = &attributes[i] };

		testbed_kill(bring_up(bed, STATIC));
		sim_reset_stats(bed->sim);
		struct testbed_daemon *master = testbed_start(
			bed, &(struct testbed_options){ .policy = STATIC, .tamperer = &tamperer });

		traffic_assert_sound(master);
		ck_assert_uint_eq(table_sets(bed), 0);
		sim_cut(bed->sim, testbed_port(bed, "leaf1[4]"));
		testbed_run_for(bed, MILLISECONDS(100));
		ck_assert_uint_eq(traffic_count_lost_pairs(bed), 0);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_hidden_plain_table_is_remembered)
{
	struct testbed *bed = tree(DIALECT_INFINIBAND);

	sim_set_adaptive_quirk(bed->sim, NO_NODE, ADAPTIVE_HIDES_PLAIN_TABLE, true);
	struct testbed_daemon *master = bring_up(bed, ADAPTIVE);

	sim_reset_stats(bed->sim);
	reload(master, STATIC);
	ck_assert_adapting(master, 0);
	ck_assert_uint_eq(sets_of(bed, UMAD_SM_ATTR_SWITCH_INFO), 0);

	reload(master, ADAPTIVE);
	sim_swap_cables(bed->sim, testbed_port(bed, "leaf1[4]"), testbed_port(bed, "leaf2[5]"));
	sim_swap_cables(bed->sim, testbed_port(bed, "leaf3[1]"), testbed_port(bed, "spine2[5]"));
	testbed_run_for(bed, SECONDS(15));
	sim_reset_stats(bed->sim);
	reload(master, STATIC);
	traffic_assert_sound(master);
	ck_assert_uint_gt(sets_of(bed, UMAD_SM_ATTR_SWITCH_INFO), 0);
	testbed_free(bed);
}
END_TEST

static void age_second_block(void *context G_GNUC_UNUSED, uint8_t *mad,
			     uint32_t *length G_GNUC_UNUSED)
{
	if (field_get(mad, MAD_ATTRIBUTE) == UMAD_SM_ATTR_LINEAR_FT &&
	    field_get(mad, MAD_MODIFIER) == 1)
		data_of(mad)[0] ^= 1;
}

START_TEST(packets_wait_only_for_the_stale_blocks)
{
	enum { BLOCKS = 10 };
	struct testbed *bed = tree(DIALECT_INFINIBAND);
	struct tamperer tamperer = { .change = age_second_block };

	testbed_kill(bring_up(bed, "subnet: {lmc: 5}\n" ADAPTIVE));
	sim_set_noise(bed->sim, NO_NODE, &(struct sim_noise){ .delay = 20 });
	sim_reset_stats(bed->sim);
	struct testbed_daemon *master =
		testbed_start(bed, &(struct testbed_options){ .policy = "subnet: {lmc: 5}\n" STATIC,
							      .tamperer = &tamperer });

	ck_assert(testbed_run_until(bed, sets_of(bed, UMAD_SM_ATTR_SWITCH_INFO) == 2 * SWITCHES,
				    SECONDS(9)));
	ck_assert_uint_lt(sets_of(bed, UMAD_SM_ATTR_LINEAR_FT), SWITCHES * BLOCKS / 2);
	ck_assert_uint_eq(traffic_count_lost_pairs(bed), 0);
	traffic_assert_sound(master);
	ck_assert_uint_ge(sets_of(bed, UMAD_SM_ATTR_LINEAR_FT), SWITCHES * BLOCKS);
	testbed_free(bed);
}
END_TEST

START_TEST(a_switch_that_stays_on_is_not_emptied_at_each_try)
{
	struct testbed *bed = left_by_the_vendor(false);

	sim_set_adaptive_quirk(bed->sim, testbed_node(bed, "leaf2"), ADAPTIVE_STAYS_ON, true);
	sim_set_adaptive_quirk(bed->sim, testbed_node(bed, "leaf2"), ADAPTIVE_HIDES_PLAIN_TABLE,
			       true);
	struct testbed_daemon *master = incident_start(bed, STATIC);

	ck_assert_problem(master, "adaptive_stuck", "leaf2");
	sim_reset_stats(bed->sim);
	testbed_run_for(bed, SECONDS(25));
	ck_assert_uint_gt(sets_of(bed, MELLANOX_ATTR_ADAPTIVE_INFO), 0);
	ck_assert_uint_eq(sets_of(bed, UMAD_SM_ATTR_SWITCH_INFO), 0);
	ck_assert_uint_eq(traffic_count_lost_pairs(bed), 0);
	testbed_free(bed);
}
END_TEST

START_TEST(hosts_learn_of_a_new_master_before_they_are_told_to_keep_order)
{
	struct testbed *bed = left_by_the_vendor(false);

	sim_set_noise(bed->sim, NO_NODE, &(struct sim_noise){ .delay = 20 });
	sim_reset_stats(bed->sim);
	struct testbed_daemon *master =
		testbed_start(bed, &(struct testbed_options){ .host = 1, .policy = STATIC });

	ck_assert(
		testbed_run_until(bed, sets_of(bed, UMAD_SM_ATTR_MLNX_EXT_PORT_INFO), SECONDS(30)));
	ck_assert_uint_ge(sets_of(bed, UMAD_SM_ATTR_PORT_INFO), HOSTS);
	traffic_assert_sound(master);
	ck_assert_uint_eq(sim_adaptive_facts(bed->sim).reordering_ports, 0);
	testbed_free(bed);
}
END_TEST

/* The first dies after ever more Sets. Its successors take turns to finish the job and undo it. */
START_TEST(a_crash_while_it_is_turned_on_or_off_leaves_nothing_behind)
{
	for (unsigned variant = 0; variant < 4; variant++) {
		struct testbed *bed = tree(variant / 2 ? DIALECT_OMNIPATH : DIALECT_INFINIBAND);
		const char *from = variant % 2 ? ADAPTIVE : STATIC,
			   *to = variant % 2 ? STATIC : ADAPTIVE;
		struct testbed_daemon *master = bring_up(bed, from);

		sim_set_adaptive_quirk(bed->sim, NO_NODE, ADAPTIVE_HIDES_PLAIN_TABLE, true);
		sim_set_noise(bed->sim, NO_NODE, &(struct sim_noise){ .delay = 20, .jitter = 40 });
		for (unsigned round = 0, sets = 1; sets < 90; round++, sets += 1 + sets / 2) {
			testbed_kill(master);
			sim_reset_stats(bed->sim);
			master = testbed_start(
				bed, &(struct testbed_options){ .policy = to, .store = true });
			(void)testbed_run_until(bed, managers_count_sets(bed, 0) >= sets,
						SECONDS(5));
			const char *next = round % 2 ? from : to;

			master = incident_restart(master, next);
			traffic_assert_sound(master);
			ck_assert_adapting(master, strcmp(next, STATIC) ? SWITCHES : 0);
			reload(master, from);
		}
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_cut_or_a_reboot_may_interrupt_a_stop)
{
	for (unsigned sets = 1; sets < 36; sets += 5) {
		struct testbed *bed = left_by_the_vendor(false);

		sim_set_noise(bed->sim, NO_NODE, &(struct sim_noise){ .delay = 20, .jitter = 40 });
		sim_reset_stats(bed->sim);
		struct testbed_daemon *master =
			testbed_start(bed, &(struct testbed_options){ .policy = STATIC });

		ck_assert(testbed_run_until(bed, managers_count_sets(bed, 0) >= sets, SECONDS(30)));
		if (sets % 2)
			sim_cut(bed->sim, testbed_port(bed, "leaf1[4]"));
		else
			sim_reboot(bed->sim, testbed_node(bed, "spine1"));
		ck_assert(testbed_run_until(bed, !traffic_count_lost_pairs(bed), SECONDS(5)));
		traffic_assert_sound(master);
		ck_assert_adapting(master, 0);
		testbed_free(bed);
	}
}
END_TEST

static void scramble_tables(void *context, uint8_t *mad, uint32_t *length G_GNUC_UNUSED)
{
	unsigned attribute = field_get(mad, MAD_ATTRIBUTE);

	for (unsigned i = 0; i < ADAPTIVE_BLOCK_SIZE; i++)
		if ((attribute == MELLANOX_ATTR_ADAPTIVE_GROUPS ||
		     attribute == MELLANOX_ATTR_ADAPTIVE_LFT) &&
		    !g_rand_int_range(context, 0, 12))
			data_of(mad)[i] = g_rand_int(context) >> g_rand_int_range(context, 24, 32);
}

/* As if the tables were laid out otherwise. The watch cannot be satisfied meanwhile. */
START_TEST(tables_that_make_no_sense_are_replaced)
{
	for (unsigned seed = 0; seed < 4; seed++) {
		struct testbed *bed = left_by_the_vendor(false);
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		struct tamperer tamperer = { .change = scramble_tables, .context = random };
		struct testbed_daemon *master = testbed_start(
			bed, &(struct testbed_options){ .policy = STATIC, .tamperer = &tamperer });

		testbed_run_for(bed, SECONDS(8));
		sim_reset_stats(bed->sim);
		traffic_assert_sound(master);
		ck_assert_adapting(master, 0);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_paused_switch_is_turned_off_and_keeps_its_routes)
{
	struct testbed *bed = tree(DIALECT_OMNIPATH);
	struct testbed_daemon *master = bring_up(bed, ADAPTIVE);

	tamper(bed, "leaf2", UMAD_SM_ATTR_SWITCH_INFO, 0, OPA_SWITCH_ADAPTIVE_PAUSED, 1);
	tamper(bed, "leaf2", OPA_ATTR_PORT_GROUP, 1 << OPA_COUNT_SHIFT, FIELD(7, 0, 8), 0x3f);
	sim_reset_stats(bed->sim);
	master = incident_restart(master, STATIC);
	traffic_assert_sound(master);
	ck_assert_adapting(master, 0);
	ck_assert_uint_eq(table_sets(bed), 0);
	testbed_free(bed);
}
END_TEST

START_TEST(a_lid_has_groups_only_while_its_adapter_can_reorder)
{
	struct testbed *bed = tree(DIALECT_INFINIBAND);
	struct testbed_daemon *master = bring_up(bed, ADAPTIVE);
	lid_t lid = lid_of_host(bed, 7);

	for (unsigned round = 0; round < 2; round++) {
		bool is_able = round % 2;

		sim_reboot(bed->sim, 7);
		sim_set_adaptive(bed->sim, 7, is_able, 0);
		sim_reset_stats(bed->sim);
		ck_assert(testbed_run_until(
			bed, guests_facts(bed, port_id_of(bed->fabric, 7, 1)).state == PORT_ACTIVE,
			SECONDS(9)));
		ck_assert(is_able || sim_adaptive_facts(bed->sim).entries == 85);
		traffic_assert_sound(master);
		ck_assert_uint_eq(sim_adaptive_facts(bed->sim).entries, is_able ? 90 : 85);
		ck_assert_uint_eq(lid_of_host(bed, 7), lid);
		ck_assert_uint_eq(guests_stats(bed).refused, 0);
	}
	testbed_free(bed);
}
END_TEST

START_TEST(the_audit_puts_right_what_was_altered)
{
	static const struct {
		enum dialect dialect;
		const char *name;
		uint16_t attribute;
		uint32_t modifier, field;
		uint64_t value;
	} cases[] = {
		{ DIALECT_INFINIBAND, "leaf2", MELLANOX_ATTR_ADAPTIVE_GROUPS, 0, FIELD(63, 0, 8),
		  0x10 },
		{ DIALECT_INFINIBAND, "leaf2", MELLANOX_ATTR_ADAPTIVE_LFT, 0, FIELD(5, 0, 8),
		  NO_ROUTE },
		{ DIALECT_INFINIBAND, "leaf2", MELLANOX_ATTR_ADAPTIVE_INFO, 0, MELLANOX_SL_MASK,
		  1 },
		{ DIALECT_INFINIBAND, "node00004", UMAD_SM_ATTR_MLNX_EXT_PORT_INFO, 1,
		  MELLANOX_PORT_REORDERED_SLS, 1 },
		{ DIALECT_OMNIPATH, "leaf2", OPA_ATTR_PORT_GROUP, 1 << OPA_COUNT_SHIFT,
		  FIELD(7, 0, 8), 8 },
		{ DIALECT_OMNIPATH, "leaf2", UMAD_SM_ATTR_SWITCH_INFO, 0,
		  OPA_SWITCH_ADAPTIVE_PAUSED, 1 },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct testbed *bed = tree(cases[i].dialect);
		struct testbed_daemon *master = bring_up(bed, ADAPTIVE);
		uint8_t data[SIM_ATTRIBUTE_MAX];

		tamper(bed, cases[i].name, cases[i].attribute, cases[i].modifier, cases[i].field,
		       cases[i].value);
		sim_reset_stats(bed->sim);
		subnet_request_sweep(master->subnet, SWEEP_FULL);
		testbed_run_for(bed, SECONDS(8));
		traffic_assert_sound(master);
		sim_read(bed->sim, testbed_port(bed, cases[i].name), cases[i].attribute,
			 cases[i].modifier, data);
		ck_assert_msg(field_get(data, cases[i].field) != cases[i].value, "case %zu", i);
		ck_assert_adapting(master, SWITCHES);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_virtual_lid_has_its_hosts_groups)
{
	struct testbed *bed = tree(DIALECT_INFINIBAND);
	struct testbed_daemon *master = bring_up(bed, VPORTS_ON ADAPTIVE);
	uint64_t entries = sim_adaptive_facts(bed->sim).entries;
	port_id guest = guests_add(bed, 5, MACHINE(1), OWN_LID);

	ck_assert_up(master, guest);
	traffic_assert_sound(master);
	ck_assert(has_groups_for(master, guests_facts(bed, guest).lid));
	ck_assert_uint_eq(sim_adaptive_facts(bed->sim).entries, entries + entries / HOSTS);
	sim_reset_stats(bed->sim);
	master = incident_restart(master, VPORTS_ON ADAPTIVE);
	traffic_assert_sound(master);
	ck_assert_uint_eq(table_sets(bed), 0);

	sim_cut(bed->sim, testbed_port(bed, "leaf1[4]"));
	traffic_assert_sound(master);
	for (unsigned i = 0; i < 16; i++)
		ck_assert(guests_reach(bed, port_id_of(bed->fabric, 12, 1), guest, 0xffff));
	sim_vport_remove(bed->sim, guest);
	traffic_assert_sound(master);
	ck_assert_uint_eq(sim_adaptive_facts(bed->sim).entries, entries);
	testbed_free(bed);
}
END_TEST

START_TEST(a_trace_and_a_path_cover_every_way)
{
	struct testbed *bed = tree(DIALECT_INFINIBAND);
	struct testbed_daemon *master = bring_up(bed, ADAPTIVE);
	json_auto_t *trace = testbed_call(master, "trace",
					  "{\"from\": \"node00003\", \"to\": \"node00012\"}", NULL);
	const struct snapshot *last = testbed_snapshot(master);
	struct fabric *fabric = fabric_copy(last->fabric);
	lid_t from = lid_of_host(bed, 3), to = lid_of_host(bed, 12);
	port_id sender = snapshot_port_by_lid(last, from);
	node_id leaf = fabric->ports[fabric->ports[sender].peer].node;
	struct capacity capacity = port_capacity(fabric, sender);

	ck_assert_uint_eq(json_array_size(json_object_get(trace, "hops")), 4);
	ck_assert_uint_eq(json_array_size(json_object_get(trace, "other_hops")), 4);
	port_of(fabric, leaf, routes_port(last->routes, leaf, to) == 4 ? 5 : 4)->mtu = 2;
	struct snapshot *narrow =
		snapshot_new(fabric, last->routes, NULL, last->policy, last->grants, last->self);
	struct capacity_map *capacities = capacity_map_new(narrow);

	ck_assert(capacity_map_measure(capacities, sender, from, to, &capacity));
	ck_assert_uint_eq(capacity.mtu, 2);
	shared_release(capacities);
	shared_release(narrow);
	shared_release(fabric);
	testbed_free(bed);
}
END_TEST

static void assert_example(struct testbed *bed, const char *belief, const char *part)
{
	json_auto_t *report = examine(bed, NULL);

	ck_assert_contains(json_text_at(belief_in(report, belief), "example"), part);
}

START_TEST(the_doctor_decodes_the_tables_and_a_twin_keeps_them)
{
	for_each_dialect(dialect) {
		struct testbed *bed = tree(dialect);

		bring_up(bed, ADAPTIVE);
		json_auto_t *report = examine(bed, NULL);
		struct twin *twin = twin_of(bed, false);
		struct testbed *copy = testbed_on_twin(twin, NULL);

		ck_assert(json_is_true(json_object_get(report, "ok")));
		ck_assert_str_eq(verdict_on(report, "adaptive_off"), "contradicted");
		ck_assert_str_eq(verdict_on(report, "adaptive_groups"), "confirmed");
		ck_assert_contains(json_text_at(belief_in(report, "adaptive_groups"), "note"),
				   "90 entries");
		ck_assert_uint_eq(sim_adaptive_facts(copy->sim).entries, 90);
		if (dialect == DIALECT_INFINIBAND) {
			ck_assert_str_eq(verdict_on(report, "adaptive_entries"), "confirmed");
			sim_set_adaptive_quirk(copy->sim, NO_NODE, ADAPTIVE_OTHER_MODIFIER, true);
			assert_example(copy, "adaptive_entries", "which the table sends to");
			tamper(bed, "leaf2", MELLANOX_ATTR_ADAPTIVE_GROUPS, 0, FIELD(63, 6, 1), 1);
		} else {
			tamper(bed, "leaf2", OPA_ATTR_PORT_GROUP, 1 << OPA_COUNT_SHIFT,
			       FIELD(7, 7, 1), 1);
		}
		assert_example(bed, "adaptive_groups", "a group with port 1");
		testbed_free(copy);
		twin_free(twin);
		testbed_free(bed);
	}
}
END_TEST

SUITE("adaptive routing", with_the_policy_off_a_cold_fabric_is_not_even_asked,
      a_switch_goes_round_a_cut_while_the_manager_is_stopped, a_restart_and_an_audit_write_no_table,
      a_warm_standby_has_the_groups_and_takes_over_without_a_write,
      a_reload_turns_it_on_and_off_and_loses_no_path, a_stale_plain_table_never_comes_into_force,
      another_managers_tables_are_noticed_whatever_the_policy, an_observer_says_what_would_be_lost,
      a_surprise_at_the_first_switch_spares_the_others, a_mixed_fabric_adapts_where_it_can,
      switches_that_cannot_are_a_problem, a_switch_that_stays_on_is_a_problem_until_it_reboots,
      devices_that_reboot_get_it_back, no_choice_is_left_on_a_drained_cable,
      devices_that_do_not_answer_as_expected_stay_static,
      a_switch_that_ignores_a_vendors_attribute_still_gets_its_routes,
      a_hidden_plain_table_is_remembered, packets_wait_only_for_the_stale_blocks,
      a_switch_that_stays_on_is_not_emptied_at_each_try,
      hosts_learn_of_a_new_master_before_they_are_told_to_keep_order,
      a_crash_while_it_is_turned_on_or_off_leaves_nothing_behind,
      a_cut_or_a_reboot_may_interrupt_a_stop, tables_that_make_no_sense_are_replaced,
      a_paused_switch_is_turned_off_and_keeps_its_routes,
      a_lid_has_groups_only_while_its_adapter_can_reorder, the_audit_puts_right_what_was_altered,
      a_virtual_lid_has_its_hosts_groups, a_trace_and_a_path_cover_every_way,
      the_doctor_decodes_the_tables_and_a_twin_keeps_them)
