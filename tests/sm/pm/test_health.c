#include <glib.h>

#include "ib/names.h"
#include "ib/pma_opa.h"
#include "sm/core/json.h"
#include "sm/core/modules.h"
#include "sm/pm/problems.h"
#include "tests/support/pm_rig.h"
#include "tests/support/suite.h"

static struct pm_rig *rig;
static port_id port, peer;

static void start(const char *topology)
{
	rig = pm_rig_new(topology, DIALECT_INFINIBAND,
			 "pm: {thresholds: {symbol_errors: 100, link_downs: 0, congestion: 10%}}");
	port = pm_rig_port(rig, "leaf1[3]");
	peer = rig->fabric->ports[port].peer;
}

static unsigned add_errors(uint64_t count)
{
	rig->counters[port][COUNTER_SYMBOL_ERRORS] += count;
	pm_rig_poll(rig);
	return rig->readings->ports[port].findings;
}

static unsigned count_in_problems(const char *part)
{
	g_autofree char *problems = pm_rig_problems(rig);
	g_auto(GStrv) pieces = g_strsplit(problems, part, 0);

	return g_strv_length(pieces) - 1;
}

/* The number of ports that it changed, or 0. */
static size_t ack(const char *name, const char *action, const char *finding, struct error *err)
{
	g_autofree char *arguments =
		g_strdup_printf("{\"port\": \"%s\", \"action\": \"%s\", \"finding\": \"%s\"}", name,
				action, finding);
	json_auto_t *result = pm_rig_call(rig, "ack", arguments, err);

	return json_array_size(result);
}

START_TEST(a_finding_names_both_ends_and_ages_out)
{
	start("fattree2:4");
	ck_assert_uint_eq(add_errors(5000), 0); /* from before our time */
	ck_assert_uint_eq(add_errors(60), 0);
	pm_rig_run(rig, SECONDS(1800));
	ck_assert_uint_eq(add_errors(60), 1 << FINDING_SYMBOL_ERRORS);
	ck_assert_int_eq(rig->readings->ports[port].health, HEALTH_BAD);
	ck_assert_uint_eq(count_in_problems(cable_name(rig->fabric, port).text), 1);
	ck_assert_uint_eq(count_in_problems("120 symbol errors"), 1);

	pm_rig_run(rig, SECONDS(2400));
	ck_assert_uint_eq(rig->readings->ports[port].recent_errors, 60);
	ck_assert_uint_eq(count_in_problems("port_symbol_errors"), 1);
	pm_rig_run(rig, SECONDS(1800));
	ck_assert_uint_eq(count_in_problems("port_"), 0);
	pm_rig_free(rig);
}
END_TEST

START_TEST(each_kind_of_error_opens_its_own_problem)
{
	static const struct {
		enum counter counter;
		const char *kind;
	} kinds[] = {
		{ COUNTER_SYMBOL_ERRORS, "port_symbol_errors" },
		{ COUNTER_LINK_ERROR_RECOVERIES, "port_link_recoveries" },
		{ COUNTER_LINK_DOWNED, "port_link_downs" },
		{ COUNTER_RCV_ERRORS, "port_receive_errors" },
		{ COUNTER_XMIT_DISCARDS, "port_transmit_discards" },
		{ COUNTER_LOCAL_LINK_INTEGRITY_ERRORS, "port_integrity_errors" },
		{ COUNTER_EXCESSIVE_BUFFER_OVERRUNS, "port_buffer_overruns" },
		{ COUNTER_RCV_CONSTRAINT_ERRORS, "port_constraint_errors" },
	};

	start("fattree2:4");
	pm_rig_set_policy(rig, "");
	pm_rig_poll(rig);
	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
		rig->counters[port][kinds[i].counter] = 200;
		pm_rig_poll(rig);
		ck_assert_uint_eq(count_in_problems(kinds[i].kind), 1);
		ck_assert_uint_eq(count_in_problems("port_"), i + 1);
	}
	rig->agents[rig->fabric->ports[peer].node].silent = true;
	pm_rig_run(rig, SECONDS(30));
	ck_assert_uint_eq(count_in_problems("port_silent"), 1);
	pm_rig_free(rig);
}
END_TEST

START_TEST(a_threshold_of_zero_finds_nothing)
{
	start("fattree2:4");
	pm_rig_poll(rig);
	rig->counters[port][COUNTER_LINK_DOWNED] = 1000;
	ck_assert_uint_eq(add_errors(0), 0);
	pm_rig_free(rig);
}
END_TEST

START_TEST(a_link_below_what_both_ends_support)
{
	struct port *ports;

	start("fattree2:4,rate=4xEDR");
	ports = rig->fabric->ports;
	ports[port].rate_cap.speed = SPEED_HDR;
	pm_rig_publish(rig);
	ck_assert_uint_eq(add_errors(0), 0);
	ports[peer].rate_cap = (struct link_rate){ 12, SPEED_NDR };
	ports[port].rate_cap.width = 12;
	pm_rig_publish(rig);
	ck_assert_uint_eq(add_errors(0), 0); /* no cable here does better */
	ports[1].rate.speed = ports[ports[1].peer].rate.speed = SPEED_NDR;
	ports[port].rate.width = ports[peer].rate.width = 1;
	pm_rig_publish(rig);
	ck_assert_uint_eq(add_errors(0), 1 << FINDING_NARROW_LINK | 1 << FINDING_SLOW_LINK);
	ck_assert_uint_eq(count_in_problems("runs at 1xEDR, narrower than the 4xHDR"), 1);
	ck_assert_uint_eq(count_in_problems("slower than"), 1);
	ck_assert_uint_eq(count_in_problems("port_slow_link"), 1);
	pm_rig_free(rig);
}
END_TEST

static void rate_poorly(void *context G_GNUC_UNUSED, uint8_t *reply, uint32_t *length G_GNUC_UNUSED)
{
	field_put(reply + OPA_PMA_DATA_OFFSET, OPA_STATUS_LINK_QUALITY, 2);
}

START_TEST(omnipath_is_judged_by_link_quality_and_not_by_retries)
{
	rig = pm_rig_new("fattree2:4", DIALECT_OMNIPATH, "");
	port = pm_rig_port(rig, "leaf1[3]");
	pm_rig_poll(rig);
	rig->counters[port][COUNTER_LOCAL_LINK_INTEGRITY_ERRORS] = 100000;
	ck_assert_uint_eq(add_errors(0), 0);
	rig->tamper = rate_poorly;
	ck_assert_uint_eq(add_errors(0), 1 << FINDING_LINK_QUALITY);
	ck_assert_uint_eq(count_in_problems("rates the link 2 out of 5"), 32);
	ck_assert_uint_eq(count_in_problems("port_link_quality"), 32);
	pm_rig_free(rig);
}
END_TEST

START_TEST(congestion_must_last)
{
	start("fattree2:4,rate=4xEDR");
	pm_rig_poll(rig);
	for (int poll = 1; poll <= 6; poll++) {
		rig->counters[port][COUNTER_XMIT_WAIT] += poll <= 3 ? UINT64_C(6250000000) : 0;
		ck_assert_uint_eq(add_errors(0),
				  poll >= 3 && poll < 6 ? 1 << FINDING_CONGESTION : 0);
		ck_assert_uint_eq(count_in_problems("20% of the time"), poll == 3);
		ck_assert_uint_eq(count_in_problems("port_congestion"), poll >= 3 && poll < 6);
	}
	pm_rig_free(rig);
}
END_TEST

START_TEST(an_ack_silences_from_either_end_and_outlives_the_term)
{
	json_auto_t *list = NULL;

	start("fattree2:4");
	pm_rig_poll(rig);
	add_errors(500);
	ck_assert_uint_eq(ack(port_name(rig->fabric, peer).text, "silence", "", NULL), 1);
	ck_assert_uint_eq(count_in_problems("port_"), 0);
	ck_assert_int_eq(rig->readings->ports[port].health, HEALTH_GOOD);

	subnet_set_role(&rig->subnet, SM_STANDBY);
	subnet_set_role(&rig->subnet, SM_MASTER);
	pm_rig_publish(rig);
	pm_rig_poll(rig);
	rig->counters[port][COUNTER_RCV_ERRORS] += 500;
	add_errors(500);
	ck_assert_uint_eq(count_in_problems("port_symbol_errors"), 0);
	ck_assert_uint_eq(count_in_problems("port_receive_errors"), 1);
	list = pm_rig_call(rig, "findings", "{}", NULL);
	ck_assert_uint_eq(json_array_size(list), 1);

	ck_assert_uint_eq(ack("leaf1", "undo", "symbol_errors", NULL), 1);
	ck_assert_uint_eq(count_in_problems("port_symbol_errors"), 1);
	pm_rig_free(rig);
}
END_TEST

START_TEST(a_reset_starts_afresh_but_keeps_totals)
{
	start("fattree2:4");
	pm_rig_poll(rig);
	add_errors(500);
	ack("leaf1[3]", "silence", "", NULL);
	ck_assert_uint_eq(ack("leaf1[3]", "reset", "", NULL), 2);
	ck_assert_uint_eq(add_errors(99), 0);
	ck_assert_uint_eq(rig->readings->ports[port].totals[COUNTER_SYMBOL_ERRORS], 599);
	add_errors(1);
	ck_assert_uint_eq(count_in_problems("port_symbol_errors"), 1);
	pm_rig_free(rig);
}
END_TEST

/* NULL leaves that end unread. */
static void read_plugs(const char *near, const char *far)
{
	const char *serials[] = { near, far };
	struct modules *modules = NULL;

	for (size_t i = 0; i < G_N_ELEMENTS(serials); i++) {
		struct site site = site_of(rig->fabric, i ? peer : port);
		struct module_reading reading = { .guid = site.guid, .port = site.port };

		if (serials[i] &&
		    g_strlcpy(reading.module.serial, serials[i], sizeof(reading.module.serial)))
			modules_put(&modules, &reading);
	}
	slot_publish(&rig->subnet.modules, modules);
}

START_TEST(a_new_serial_number_starts_the_cable_afresh)
{
	start("fattree2:4");
	read_plugs("NEAR1", "FAR1");
	add_errors(0);
	ck_assert(add_errors(500));
	ck_assert_uint_eq(count_in_problems("serial number is NEAR1"), 1);

	/* One that is not read yet is not new. */
	read_plugs(NULL, "FAR1");
	ck_assert(add_errors(0));
	ck_assert_uint_eq(ack("leaf1[3]", "silence", "", NULL), 1);

	/* The far plug is swapped while nobody is master. */
	subnet_set_role(&rig->subnet, SM_STANDBY);
	pm_rig_run(rig, SECONDS(1));
	read_plugs("NEAR1", "FAR2");
	subnet_set_role(&rig->subnet, SM_MASTER);
	rig->subnet.write_lease = NEVER;
	pm_rig_publish(rig);
	ck_assert(!add_errors(0) && !rig->readings->ports[port].acknowledged);
	ck_assert(!add_errors(99) && add_errors(1) && add_errors(0));
	pm_rig_free(rig);
}
END_TEST

START_TEST(a_wrong_ack_says_why)
{
	static const char *const cases[][4] = {
		{ "leaf1[3]", "silence", "", "no open finding" },
		{ "leaf1[3]", "undo", "", "nothing of that kind" },
		{ "leaf1[3]", "silence", "symbols", "symbol_errors, link_recoveries" },
		{ "leaf1[3]", "forget", "", "silence, undo or reset" },
		{ "nobody", "reset", "", "nobody" },
	};
	struct error err;

	start("fattree2:4");
	pm_rig_poll(rig);
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		ck_assert_uint_eq(ack(cases[i][0], cases[i][1], cases[i][2], &err), 0);
		ck_assert_contains(err.text, cases[i][3]);
	}
	pm_rig_free(rig);
}
END_TEST

static void open_ackable(const char *kind, const char *subject, const char *name, const char *other)
{
	journal_open_problem(rig->subnet.journal, SEVERITY_WARNING, kind, subject, "is gone");
	journal_allow_ack(rig->subnet.journal, kind, subject,
			  (const char *[]){ name, other, NULL });
}

START_TEST(an_ack_closes_the_problems_of_others_with_polling_off)
{
	struct error err;

	start("fattree2:4");
	pm_rig_set_policy(rig, "pm: {enabled: false}");
	pm_rig_run(rig, SECONDS(1));
	journal_open_problem(rig->subnet.journal, SEVERITY_ERROR, "other", "old", "stays");
	open_ackable("switch_gone", "1", "twin", "0x00000000000000a1");
	open_ackable("switch_gone", "2", "twin", "0x00000000000000a2");
	open_ackable("cable_gone", "3", "old[5]", "top[1]");
	open_ackable("cable_gone", "4", "old[6]", "top[2]");
	open_ackable("cable_gone", "5", "old[7]", "top[3]");
	open_ackable("cable_gone", "6", "older[1]", "top[31]");

	json_auto_t *list = pm_rig_call(rig, "findings", "{}", NULL);

	ck_assert_uint_eq(json_array_size(list), 6);
	ck_assert_uint_eq(ack("twin", "silence", "", &err), 0);
	ck_assert_contains(err.text, "give a GUID");
	ck_assert_uint_eq(ack("0xA1", "silence", "", NULL), 1);
	ck_assert(!journal_has_problem(rig->subnet.journal, "switch_gone", "1"));
	ck_assert_uint_eq(ack("twin", "undo", "", &err), 0);
	ck_assert_uint_eq(ack("twin", "silence", "cable_gone", &err), 0);
	ck_assert_uint_eq(ack("twin", "silence", "switch_gone", NULL), 1);
	ck_assert_uint_eq(ack("Top:3", "silence", "", NULL), 1);
	ck_assert_uint_eq(ack("old", "silence", "", NULL), 2);
	ck_assert_uint_eq(count_in_problems("is gone"), 1);
	ck_assert_uint_eq(count_in_problems("stays"), 1);
	pm_rig_free(rig);
}
END_TEST

START_TEST(a_flood_of_findings_is_counted)
{
	start("fattree2:8");
	pm_rig_poll(rig);
	for (port_id id = 0; id < rig->fabric->port_count; id++)
		rig->counters[id][COUNTER_SYMBOL_ERRORS] = UINT64_MAX;
	pm_rig_poll(rig);
	ck_assert_uint_eq(count_in_problems("port_symbol_errors"), PROBLEMS_MAX);
	ck_assert_uint_eq(count_in_problems("28 more findings"), 1);
	ck_assert_uint_eq(count_in_problems("port_findings"), 1);
	subnet_set_role(&rig->subnet, SM_STANDBY);
	pm_rig_run(rig, 0);
	ck_assert_uint_eq(count_in_problems("port_"), 0);
	pm_rig_free(rig);
}
END_TEST

START_TEST(top_lists_each_cable_once_from_its_worse_end)
{
	const json_t *busiest, *sickest, *first;
	json_auto_t *top = NULL;
	struct error err;

	start("fattree2:4,rate=4xEDR");
	pm_rig_poll(rig);
	rig->counters[port][COUNTER_XMIT_DATA] = 1000000;
	rig->counters[peer][COUNTER_XMIT_DATA] = UINT64_C(15625000000);
	rig->counters[pm_rig_port(rig, "leaf0[1]")][COUNTER_RCV_ERRORS] = 1;
	add_errors(500);
	top = pm_rig_call(rig, "top", "{\"count\": 100}", NULL);
	busiest = json_object_get(top, "busiest");
	sickest = json_object_get(top, "sickest");
	ck_assert_uint_eq(json_array_size(busiest), fabric_size(rig->fabric).cables);
	first = json_object_get(json_array_get(busiest, 0), "from");
	ck_assert_str_eq(json_text_at(first, "name"), node_of(rig->fabric, peer)->description);
	ck_assert_double_eq_tol(json_number_at(json_object_get(first, "reading"), "load"), .5,
				1e-3);
	ck_assert_uint_eq(json_array_size(sickest), 2);
	ck_assert_str_eq(json_text_at(json_object_get(json_array_get(sickest, 0), "from"), "name"),
			 "leaf1");
	ck_assert(!pm_rig_call(rig, "top", "{\"count\": -1}", &err));
	pm_rig_free(rig);
}
END_TEST

SUITE("health", a_finding_names_both_ends_and_ages_out, each_kind_of_error_opens_its_own_problem,
      a_threshold_of_zero_finds_nothing, a_link_below_what_both_ends_support,
      omnipath_is_judged_by_link_quality_and_not_by_retries, congestion_must_last,
      an_ack_silences_from_either_end_and_outlives_the_term, a_reset_starts_afresh_but_keeps_totals,
      a_new_serial_number_starts_the_cable_afresh, a_wrong_ack_says_why,
      an_ack_closes_the_problems_of_others_with_polling_off, a_flood_of_findings_is_counted,
      top_lists_each_cable_once_from_its_worse_end)
