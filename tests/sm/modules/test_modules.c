#include <infiniband/umad_sm.h>

#include "ib/cable_info.h"
#include "sm/core/modules.h"
#include "tests/support/incident.h"
#include "tests/support/suite.h"

static struct testbed_daemon *start(const char *topology, enum dialect dialect, const char *policy)
{
	struct testbed *bed = testbed_new(topology, &(struct sim_options){ .dialect = dialect });

	testbed_write(bed, "keys", "m_key: 0xa1");

	struct testbed_daemon *master =
		testbed_start(bed, &(struct testbed_options){ .policy = policy });

	ck_assert(testbed_settle(bed));
	return master;
}

static json_t *inventory(struct testbed_daemon *master, const char *arguments)
{
	struct error err;
	json_auto_t *result = testbed_call(master, "inventory", arguments, &err);

	ck_assert_msg(result, "%s", err.text);
	return json_loads(json_text_at(result, "body"), 0, NULL);
}

static const json_t *port_at(const json_t *all, size_t index)
{
	return json_array_get(json_object_get(all, "ports"), index);
}

static struct name serial_at(struct testbed_daemon *master, const char *port)
{
	const struct modules *modules = slot_hold(&master->subnet->modules);
	struct name serial;

	g_strlcpy(serial.text,
		  modules_serial(modules, master->bed->fabric, testbed_port(master->bed, port)),
		  sizeof(serial.text));
	shared_release(modules);
	return serial;
}

static uint64_t module_reads(struct testbed *bed)
{
	struct sim_stats stats;

	sim_stats(bed->sim, &stats);
	return stats.gets[sim_attribute_slot(MELLANOX_ATTR_CABLE_INFO)] +
	       stats.gets[UMAD_SM_ATTR_CABLE_INFO];
}

START_TEST(every_kind_of_module_is_read_through_protected_ports)
{
	for (unsigned kind = 0; kind < 3; kind++) {
		struct testbed_daemon *master =
			start(kind == 1 ? "fattree2:4:2,rate=4xNDR" : "fattree2:4:2",
			      kind == 2 ? DIALECT_OMNIPATH : DIALECT_INFINIBAND,
			      "keys: {file: keys, m_key_level: 2}");
		struct sim_stats stats;

		sim_reset_stats(master->bed->sim);
		sim_set_module(master->bed->sim, testbed_port(master->bed, "leaf1[3]"), 71, 100,
			       false);

		json_auto_t *all = inventory(master, NULL);

		testbed_run_for(master->bed, SECONDS(11));
		json_auto_t *one =
			inventory(master, "{\"nodes\": \"leaf1[3]\", \"refresh\": true}");
		const json_t *module = json_object_get(port_at(one, 1), "module");

		ck_assert_uint_eq(json_array_size(json_object_get(all, "ports")), 16);
		for (size_t i = 0; i < 16; i++)
			ck_assert_str_eq(
				json_text_at(json_object_get(port_at(all, i), "module"), "vendor"),
				"Simulated");
		ck_assert_str_eq(
			json_text_at(json_array_get(json_object_get(all, "nodes"), 0), "firmware"),
			kind == 2 ? "" : "20.39.1002");
		ck_assert_uint_eq(json_array_size(json_object_get(one, "ports")), 2);
		ck_assert(json_number_at(module, "temperature_c") == 71 &&
			  json_number_at(module, "lowest_rx_dbm") == -10);
		ck_assert(json_number_at(module, "length_m") == 10);
		ck_assert_uint_eq(json_array_size(json_object_get(module, "tx_dbm")),
				  kind == 1 ? 8 : 4);
		sim_stats(master->bed->sim, &stats);
		ck_assert_msg(!stats.refused, "%s", stats.last_refusal);
		testbed_free(master->bed);
	}
}
END_TEST

START_TEST(a_round_comes_late_and_slowly_and_a_new_cable_is_read_at_once)
{
	struct testbed_daemon *master =
		start("fattree2:4", DIALECT_INFINIBAND, "pm: {interval: 60s}\n");
	struct testbed *bed = master->bed;

	testbed_run_for(bed, SECONDS(290));
	ck_assert_uint_eq(module_reads(bed), 0);
	ck_assert(testbed_run_until(bed, module_reads(bed), SECONDS(20)));
	testbed_run_for(bed, MILLISECONDS(100));
	ck_assert_uint_le(module_reads(bed), 24);
	testbed_run_for(bed, SECONDS(5));
	ck_assert_uint_eq(module_reads(bed), 16 * 2 + 16 * 3);
	for (unsigned is_quick = 0; is_quick < 2; is_quick++) {
		const char *serial = is_quick ? "QUICK" : "SLOW";

		if (!is_quick) {
			sim_cut(bed->sim, testbed_port(bed, "leaf1[3]"));
			testbed_run_for(bed, SECONDS(2));
			ck_assert(*serial_at(master, "leaf1[3]").text);
		}
		sim_change_cable(bed->sim, testbed_port(bed, "leaf1[3]"), serial);
		ck_assert(testbed_run_until(
			bed, g_str_equal(serial_at(master, "spine0[2]").text, serial),
			SECONDS(is_quick ? 70 : 3)));
	}
	testbed_free(bed);
}
END_TEST

START_TEST(a_port_with_a_finding_is_read_first)
{
	struct testbed_daemon *master =
		start("fattree2:4", DIALECT_INFINIBAND, "pm: {interval: 1s}\n");

	sim_set_counter_rate(master->bed->sim, testbed_port(master->bed, "leaf1[3]"),
			     COUNTER_SYMBOL_ERRORS, 500);
	ck_assert(testbed_run_until(master->bed, *serial_at(master, "leaf1[3]").text, SECONDS(10)));
	ck_assert(!*serial_at(master, "leaf1[4]").text);
	testbed_free(master->bed);
}
END_TEST

START_TEST(nothing_is_read_during_a_repair)
{
	struct testbed_daemon *master = start("fattree2:8", DIALECT_OMNIPATH, NULL);
	struct testbed *bed = master->bed;
	bool has_repaired = false;

	sim_set_noise(bed->sim, NO_NODE, &(struct sim_noise){ .delay = MILLISECONDS(2) });
	ck_assert(testbed_run_until(bed, module_reads(bed), SECONDS(5)));
	sim_cut(bed->sim, testbed_port(bed, "leaf1[5]"));
	ck_assert(testbed_run_until(bed, master->subnet->repair_deadline, SECONDS(1)));
	/* Those on their way still arrive. */
	testbed_run_for(bed, MILLISECONDS(2));
	for (uint64_t reads = module_reads(bed); master->subnet->repair_deadline;
	     has_repaired = true) {
		ck_assert_uint_eq(module_reads(bed), reads);
		testbed_step(bed, NEVER);
	}
	ck_assert(has_repaired);
	ck_assert(testbed_run_until(bed, *serial_at(master, "leaf7[8]").text, SECONDS(10)));
	testbed_free(bed);
}
END_TEST

START_TEST(what_cannot_be_read_says_why)
{
	struct testbed_daemon *master = start("fattree2:4:2", DIALECT_INFINIBAND, NULL);
	struct testbed *bed = master->bed;
	static const char *const cases[][2] = { { "leaf0[3]", "cannot be read" },
						{ "spine0[4]", "nothing is plugged in" },
						{ "node00003", "did not answer" } };

	sim_set_module(bed->sim, testbed_port(bed, "leaf0[3]"), 0, 0, true);
	sim_silence(bed->sim, testbed_node(bed, "node00003"), true);
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *arguments = g_strdup_printf("{\"nodes\": \"%s\"}", cases[i][0]);
		json_auto_t *all = inventory(master, arguments);
		g_autofree char *notes = g_strconcat(json_text_at(port_at(all, 0), "note"),
						     json_text_at(port_at(all, 1), "note"), NULL);

		ck_assert_contains(notes, cases[i][1]);
		ck_assert_int_eq(json_integer_at(all, "unread"), 0);
	}
	incident_refused(master, "inventory", "{\"nodes\": \"gpu1\"}", "no node is called");
	incident_refused(master, "inventory", "{\"format\": \"xml\"}", "json or csv");
	testbed_free(bed);
}
END_TEST

SUITE("modules", every_kind_of_module_is_read_through_protected_ports,
      a_round_comes_late_and_slowly_and_a_new_cable_is_read_at_once,
      a_port_with_a_finding_is_read_first, nothing_is_read_during_a_repair,
      what_cannot_be_read_says_why)
