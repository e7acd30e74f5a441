/* Which cables a job used when, and which of them is blamed. */
#include <inttypes.h>

#include "sm/core/json.h"
#include "sm/core/site.h"
#include "sm/pm/dialect.h"
#include "tests/support/annals.h"
#include "tests/support/managers.h"

enum { CHANGES = 40 };

static void change_at_random(struct annals *annals, GRand *random, port_id *loose)
{
	struct fabric *fabric = annals->fabric;
	port_id port = g_rand_int_range(random, 0, (int)fabric->port_count);
	node_id node = fabric->ports[port].node;
	lid_t lid = g_rand_int_range(random, 1, (int)annals->routes->top + 1);
	unsigned group = g_rand_int_range(random, 1, 3), kind = g_rand_int_range(random, 0, 8);

	if (!kind && fabric->ports[port].peer != NO_PORT && loose[0] == NO_PORT) {
		loose[0] = port;
		loose[1] = fabric->ports[port].peer;
		fabric_disconnect(fabric, port);
	} else if (!kind && loose[0] != NO_PORT) {
		fabric_connect(fabric, loose[0], loose[1]);
		loose[0] = NO_PORT;
	} else if (!node_is_switch(&fabric->nodes[node])) {
		fabric->ports[port].lid =
			kind == 1 && fabric->ports[port].lid ? lid : fabric->ports[port].lid;
	} else if (kind < 3) {
		routes_set(annals->routes, node, lid, fabric->ports[port].number);
	} else if (kind < 5) {
		routes_set_group(annals->routes, node, group,
				 &(struct port_set){ { g_rand_int(random) & 0x1e } });
	} else {
		routes_set_group_of(annals->routes, node, lid, group);
	}
}

/* Every way, by a search that owes nothing to paths.c. */
static void follow_all(const struct annals *annals, port_id out, lid_t lid, bool *seen, bool *sends)
{
	const struct fabric *fabric = annals->fabric;

	if (fabric->ports[out].peer == NO_PORT || seen[out])
		return;
	node_id next = fabric->ports[fabric->ports[out].peer].node;
	struct port_set exits = routes_exits(annals->routes, next, lid);

	seen[out] = sends[out] = true;
	for (unsigned number = 1; number <= fabric->nodes[next].port_count; number++)
		if (port_set_has(&exits, number))
			follow_all(annals, port_id_of(fabric, next, number), lid, seen, sends);
}

static bool *expected_senders(const struct annals *annals, const GArray *own)
{
	const struct port *ports = annals->fabric->ports;
	bool *sends = g_new0(bool, annals->fabric->port_count);

	for (unsigned to = 0; to < own->len; to++) {
		const struct port *target = &ports[g_array_index(own, port_id, to)];
		g_autofree bool *seen = g_new0(bool, annals->fabric->port_count);

		if (target->peer == NO_PORT)
			continue;
		sends[target->peer] = true;
		for (unsigned from = 0; from < own->len; from++)
			follow_all(annals, g_array_index(own, port_id, from), target->lid, seen,
				   sends);
	}
	return sends;
}

START_TEST(stored_changes_give_every_way_of_each_time)
{
	for (unsigned seed = 1; seed <= 6; seed++) {
		struct annals *annals = annals_new("fattree3:4", DIALECT_INFINIBAND, NULL);
		g_autoptr(GArray) own =
			archive_select(annals->fabric, "node000[00,01,05,14]", NULL);
		GRand *random = g_rand_new_with_seed(seed);
		port_id loose[2] = { NO_PORT };
		struct archive archive;
		bool *expected[CHANGES];

		for (unsigned step = 0; step < CHANGES; step++) {
			annals_edit(annals);
			for (unsigned i = 0; i < 12; i++)
				change_at_random(annals, random, loose);
			annals->latest->time = SECONDS(10 + 10 * step);
			annals->charted.id *= step % 16 != 0; /* as after a restart */
			annals_chart(annals);
			expected[step] = expected_senders(annals, own);
		}
		archive_open(&archive, &annals->sql, annals->fabric);

		unsigned first = 3 * seed, wrong = 0;
		struct usage *usage = usage_trace(&archive, own, SECONDS(12 + 10 * first), NEVER);

		for (unsigned step = 0; step < CHANGES; step++) {
			uint64_t time = SECONDS(15 + 10 * step);

			for (port_id port = 0; port < annals->fabric->port_count; port++)
				wrong += (usage_during(usage, port, time, time, SENDS) != NULL) !=
					 (step >= first && expected[step][port]);
			g_free(expected[step]);
		}
		ck_assert_msg(!wrong && !annals->sql.status, "seed %u: %u wrong", seed, wrong);
		usage_free(usage);
		archive_close(&archive);
		g_rand_free(random);
		annals_free(annals);
	}
}
END_TEST

static json_t *report_on(struct annals *annals, unsigned since, unsigned until)
{
	g_autofree char *arguments = g_strdup_printf(
		"{'hosts': 'node000[00-05]', 'since': %" PRIu64 ", 'until': %" PRIu64 "}",
		SECONDS(ANNALS_MIDNIGHT + since), SECONDS(ANNALS_MIDNIGHT + until));

	return annals_ask(annals, answer_report, arguments, NULL);
}

static const json_t *cable_at(const json_t *report, size_t rank)
{
	return json_array_get(json_object_get(report, "cables"), rank);
}

static const char *name_at(const json_t *report, size_t rank)
{
	return json_text_at(json_object_get(cable_at(report, rank), "from"), "name");
}

START_TEST(the_likeliest_cause_comes_first)
{
	struct annals *annals = annals_new("fattree2:4", DIALECT_INFINIBAND, NULL);
	double ticks = link_ticks(DIALECT_INFINIBAND, annals->fabric->ports[1].rate);

	annals_chart(annals);
	annals->next->ports[1].totals[COUNTER_SYMBOL_ERRORS] = 1;
	annals->next->ports[3].totals[COUNTER_XMIT_WAIT] = (uint64_t)(30 * ticks);
	annals->next->ports[5].totals[COUNTER_RCV_ERRORS] = 400;
	annals->next->ports[13].totals[COUNTER_RCV_ERRORS] = 99999; /* of another job */
	annals_pass(annals, 60);
	annals_edit(annals);
	fabric_disconnect(annals->fabric, 7);
	annals->fabric->ports[9].rate.width = 1;
	annals->fabric->ports[annals->fabric->ports[9].peer].rate.width = 1;
	annals_chart(annals);
	annals_pass(annals, 60);

	json_auto_t *whole = report_on(annals, 0, 120), *later = report_on(annals, 61, 120);

	ck_assert_int_eq(json_integer_at(whole, "suspect_cables"), 5);
	ck_assert_contains(json_text_at(cable_at(whole, 0), "text"), "ran at 1x");
	ck_assert_str_eq(json_text_at(cable_at(whole, 1), "text"), "went down 1 time");
	ck_assert_str_eq(name_at(whole, 2), "node00002 mlx5_0");
	ck_assert_contains(json_text_at(cable_at(whole, 3), "text"),
			   "25% of the time, and 50% at worst");
	ck_assert_int_eq(
		json_integer_at(json_object_get(cable_at(whole, 4), "errors"), "symbol_errors"), 1);
	ck_assert_uint_eq(json_array_size(json_object_get(whole, "notes")), 0);
	ck_assert_int_eq(json_integer_at(later, "suspect_cables"), 1);
	ck_assert_int_eq(json_integer_at(later, "host_ports"), 5);
	annals_free(annals);
}
END_TEST

START_TEST(waiting_counts_only_where_the_paths_went)
{
	struct annals *annals = annals_new("fattree2:4", DIALECT_INFINIBAND, NULL);
	double ticks = link_ticks(DIALECT_INFINIBAND, annals->fabric->ports[1].rate);
	node_id leaf = annals->fabric->ports[annals->fabric->ports[1].peer].node;

	annals->size = 1 << 20;
	for (unsigned minute = 0; minute < 8; minute++) {
		annals_edit(annals);
		annals->latest->time += SECONDS(1);
		for (lid_t lid = 1; lid <= annals->routes->top; lid++)
			if (routes_port(annals->routes, leaf, lid) > 2)
				routes_set(annals->routes, leaf, lid,
					   minute == 3 || minute == 4 ? 3 : 4);
		annals_chart(annals);
		annals->latest->time -= SECONDS(1);
		annals->next->ports[port_id_of(annals->fabric, leaf, 3)]
			.totals[COUNTER_XMIT_WAIT] += (uint64_t)(6 * (minute + 1) * ticks);
		annals_pass(annals, 60);
	}

	/* It was used in three of the minutes, the last for a second. */
	json_auto_t *report = report_on(annals, 0, 480);

	ck_assert_double_eq_tol(json_number_at(cable_at(report, 0), "congestion"),
				(.4 + .5 + .6) / 8, .001);
	ck_assert_double_eq_tol(json_number_at(cable_at(report, 0), "peak_congestion"), .6, .001);
	ck_assert_double_eq(json_number_at(cable_at(report, 0), "peak_time"),
			    ANNALS_MIDNIGHT + 300);
	ck_assert_int_eq(json_integer_at(report, "reroute_count"), 2);
	annals_free(annals);
}
END_TEST

START_TEST(errors_are_placed_within_their_minute)
{
	struct annals *annals = annals_new("fattree2:4", DIALECT_INFINIBAND, NULL);
	struct port_reading *reading = &annals->next->ports[1];

	annals_chart(annals);
	reading->totals[COUNTER_RCV_ERRORS] = 9;
	reading->erring_since = SECONDS(ANNALS_MIDNIGHT + 20);
	reading->erred_at = SECONDS(ANNALS_MIDNIGHT + 30);
	annals->next->time += SECONDS(60);
	history_add(&annals->sql, annals->latest, annals->next, annals->size);
	for (unsigned since = 0; since < 60; since += 12) {
		json_auto_t *report = report_on(annals, since, since + 12);

		ck_assert_int_eq(json_integer_at(report, "suspect_cables"),
				 since == 12 || since == 24);
	}
	annals_free(annals);
}
END_TEST

static void assert_notes(const json_t *report, const char *part)
{
	g_autofree char *notes = json_dumps(json_object_get(report, "notes"), 0);

	ck_assert_contains(notes, part);
}

START_TEST(a_host_without_a_link_is_named)
{
	struct annals *annals = annals_new("fattree2:4", DIALECT_INFINIBAND, NULL);

	fabric_disconnect(annals->fabric, 7);
	annals_chart(annals);
	annals_pass(annals, 60);

	json_auto_t *report = report_on(annals, 0, 60);

	assert_notes(report, "Without a link in all that time: node00003");
	annals_free(annals);
}
END_TEST

START_TEST(a_host_that_is_stuck_in_its_firmware_keeps_its_name)
{
	struct annals *annals = annals_new("fattree2:4", DIALECT_INFINIBAND, NULL);

	annals_chart(annals);
	annals->next->ports[5].totals[COUNTER_RCV_ERRORS] = 400;
	annals_pass(annals, 60);
	annals_edit(annals);
	strcpy(node_of(annals->fabric, 5)->description, "MT4123 ConnectX6 Mellanox Technologies");
	annals_chart(annals);

	json_auto_t *report = report_on(annals, 0, 60);

	ck_assert_str_eq(name_at(report, 0), "node00002 mlx5_0");
	annals_free(annals);
}
END_TEST

static void set_clock(struct annals *annals, int64_t seconds)
{
	annals->latest->time = SECONDS(ANNALS_MIDNIGHT + seconds);
}

/* A minute in which the first leaf sends by one uplink, and both count errors. */
static void pass_by_uplink(struct annals *annals, unsigned number)
{
	node_id leaf = annals->fabric->ports[annals->fabric->ports[1].peer].node;

	annals_edit(annals);
	for (node_id node = 0; node < annals->fabric->node_count; node++)
		for (lid_t lid = 1;
		     g_str_has_prefix(annals->fabric->nodes[node].description, "leaf") &&
		     lid <= annals->routes->top;
		     lid++)
			if (routes_port(annals->routes, node, lid) > 2)
				routes_set(annals->routes, node, lid, number);
	annals_chart(annals);
	for (unsigned i = 3; i <= 4; i++)
		annals->next->ports[port_id_of(annals->fabric, leaf, i)]
			.totals[COUNTER_RCV_ERRORS] += 50;
	annals_pass(annals, 60);
}

static void assert_blamed(struct annals *annals, unsigned since, unsigned number)
{
	json_auto_t *report = report_on(annals, since + 10, since + 50);

	ck_assert_int_eq(json_integer_at(report, "suspect_cables"), 1);
	ck_assert_int_eq(json_integer_at(json_object_get(cable_at(report, 0), "from"), "port"),
			 number);
}

START_TEST(a_clock_that_was_wrong_for_a_while_misplaces_no_other_routes)
{
	static const int64_t wrong_times[] = { -1000 * SPAN_DAY, INT64_C(1) << 32 };

	for (unsigned i = 0; i < 2 * G_N_ELEMENTS(wrong_times); i++) {
		struct annals *annals = annals_new("fattree2:4", DIALECT_INFINIBAND, NULL);

		pass_by_uplink(annals, 3);
		pass_by_uplink(annals, 3);
		set_clock(annals, wrong_times[i / 2]);
		annals->charted.id *= i % 2; /* with a restart, and without */
		pass_by_uplink(annals, 4);
		set_clock(annals, 600);
		pass_by_uplink(annals, 4);
		pass_by_uplink(annals, 3);
		assert_blamed(annals, 60, 3);
		assert_blamed(annals, 600, 4);
		assert_blamed(annals, 660, 3);

		json_auto_t *report = report_on(annals, 60, 120);

		ck_assert_uint_eq(json_array_size(json_object_get(report, "notes")), i < 2);
		annals_free(annals);
	}
}
END_TEST

START_TEST(a_minute_does_not_last_as_long_as_the_clock_jumps)
{
	struct annals *annals = annals_new("fattree2:4", DIALECT_INFINIBAND, NULL);

	annals_chart(annals);
	annals->next->ports[1].totals[COUNTER_RCV_ERRORS] = 9;
	annals->next->clock += SECONDS(60);
	annals->next->time += SECONDS(SPAN_DAY);
	history_add(&annals->sql, annals->latest, annals->next, annals->size);
	annals->latest->time = annals->next->time;

	json_auto_t *then = report_on(annals, 0, 60), *later = report_on(annals, 600, 900);

	ck_assert_int_eq(json_integer_at(then, "suspect_cables"), 1);
	ck_assert_int_eq(json_integer_at(later, "suspect_cables"), 0);
	annals_free(annals);
}
END_TEST

static struct testbed *bed;
static struct testbed_daemon *master;

G_GNUC_PRINTF(2, 3) static char *ask(const char *command, const char *format, ...)
{
	va_list args;
	struct error err;

	va_start(args, format);
	g_autofree char *arguments = g_strdelimit(g_strdup_vprintf(format, args), "'", '"');
	json_auto_t *result = testbed_call(master, command, arguments, &err);

	va_end(args);
	return result ? json_dumps(result, 0) : g_strdup(err.text);
}

#define ck_assert_answer(holds, part, ...)                                                         \
	do {                                                                                       \
		g_autofree char *_answer = ask(__VA_ARGS__);                                       \
		ck_assert_msg(!strstr(_answer, part) == !(holds), "%s in %.3000s", part, _answer); \
	} while (0)

#define JOB "'hosts': 'node00000,node00002'"

/* Where the first host's packets to the third leave its switch. */
static port_id uplink(void)
{
	const struct snapshot *snapshot = testbed_snapshot(master);
	const struct fabric *fabric = snapshot->fabric;
	struct route_trace trace;

	ck_assert(routes_trace(snapshot->routes, fabric, site_find(fabric, site_of(bed->fabric, 1)),
			       fabric->ports[site_find(fabric, site_of(bed->fabric, 5))].lid,
			       &trace));
	return site_find(bed->fabric, site_of(fabric, trace.exits[1]));
}

static void add_errors(port_id port, unsigned count)
{
	sim_set_counter(bed->sim, port, COUNTER_RCV_ERRORS,
			sim_counter(bed->sim, port, COUNTER_RCV_ERRORS) + count);
	testbed_run_for(bed, SECONDS(130));
}

START_TEST(a_cable_is_blamed_only_for_the_time_when_it_was_used)
{
	const struct testbed_options options = { .store = true };

	bed = testbed_new("fattree2:4", NULL);
	master = testbed_start(bed, &options);
	ck_assert(testbed_settle(bed));
	testbed_run_for(bed, SECONDS(11));

	port_id first = uplink();

	add_errors(first, 111);
	g_free(ask("drain", "{'target': '%s'}", port_name(bed->fabric, first).text));
	testbed_run_for(bed, SECONDS(130));

	int64_t drained = g_get_real_time();
	port_id second = uplink();

	add_errors(first, 5000);
	add_errors(second, 22);
	ck_assert_answer(true, "111 rcv_errors", "report", "{" JOB ", 'since': 0}");
	ck_assert_answer(true, "\"reroute_count\": 1", "report", "{" JOB ", 'since': 0}");
	ck_assert_answer(true, "operator_drained", "report", "{" JOB ", 'since': 0}");
	ck_assert_answer(false, "22 rcv", "report", "{" JOB ", 'since': 0, 'until': %" PRId64 "}",
			 drained);
	ck_assert_answer(false, "rcv_errors", "report", "{'hosts': 'node0000[4-7]', 'since': 0}");
	ck_assert_answer(false, "5111", "top", "{" JOB ", 'count': 9}");
	ck_assert_answer(true, "5111", "top", "{'count': 9, 'since': 0}");
	ck_assert_answer(true, "operator_drained", "events", "{" JOB "}");
	ck_assert_answer(false, "operator_drained", "events", "{'hosts': 'node0000[4-7]'}");
	ck_assert_answer(false, "22 receive", "events", "{'until': %" PRId64 "}", drained);

	/* All of that outlives the daemon, and the hosts themselves. */
	sim_power(bed->sim, testbed_node(bed, "node00002"), false);
	testbed_run_for(bed, SECONDS(11));
	testbed_stop(master);
	master = testbed_start(bed, &options);
	ck_assert(testbed_settle(bed));
	ck_assert_answer(true, "\"suspect_cables\": 2", "report", "{" JOB ", 'since': %" PRId64 "}",
			 drained);
	ck_assert_answer(true, "22 rcv_errors", "report", "{" JOB ", 'since': %" PRId64 "}",
			 drained);
	ck_assert_answer(true, "\"peer_port\"", "events", "{'hosts': 'node00002', 'limit': 1}");

	ck_assert_answer(true, "no node is called", "report", "{'hosts': 'gpu[1-2]', 'since': 0}");
	ck_assert_answer(true, "name the hosts", "report", "{'since': 0}");
	ck_assert_answer(true, "from when on", "report", "{" JOB "}");
	ck_assert_answer(true, "the earlier", "report", "{" JOB ", 'since': 9, 'until': 8}");
	ck_assert_answer(true, "yet to come", "report", "{" JOB ", 'since': %" PRId64 "}",
			 2 * drained);

	/* Damage that only a reader meets is dealt with like any other. */
	g_autofree char *path = g_build_filename(master->state_directory, "history.db", NULL);
	struct sql sql = { 0 };

	sqlite3_open(path, &sql.db);
	sql_script(&sql, "UPDATE charts SET data = x'00'");
	sqlite3_close(sql.db);
	ck_assert_answer(true, "cannot be read now", "report", "{" JOB ", 'since': 0}");
	testbed_run_for(bed, SECONDS(11));
	ck_assert(testbed_has_problem(master, "store_damaged"));
	ck_assert_answer(true, "cables_used", "report", "{'hosts': 'node00000', 'since': 0}");
	testbed_free(bed);
}
END_TEST

START_TEST(adaptive_routes_use_every_way)
{
	for (unsigned adaptive = 0; adaptive < 2; adaptive++) {
		bed = testbed_new("fattree2:4", NULL);
		master = testbed_start(
			bed, &(struct testbed_options){
				     .policy = adaptive ? "routing: {adaptive: true}" : NULL,
				     .store = true });
		ck_assert(testbed_settle(bed));
		testbed_run_for(bed, SECONDS(30));
		add_errors(uplink() == testbed_port(bed, "leaf0[3]") ? uplink() + 1 : uplink() - 1,
			   77);
		ck_assert_answer(adaptive, "77 rcv_errors", "report", "{" JOB ", 'since': 0}");
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_standby_has_the_places_of_events)
{
	bed = managers_bed(DIALECT_INFINIBAND);
	managers_add(bed, FIRST_HOST, 9, NULL);
	master = managers_add(bed, LAST_HOST, 1, NULL);
	sim_cut(bed->sim, testbed_port(bed, "leaf1[3]"));
	testbed_run_for(bed, SECONDS(5));

	json_auto_t *result = testbed_call(master, "events", NULL, NULL);
	port_id port = testbed_port(bed, "leaf1[3]");
	unsigned found = 0;
	json_t *event;
	size_t index;

	json_array_foreach(json_object_get(result, "events"), index, event) {
		port_id end = site_find_cable(bed->fabric, site_from_json(event));

		found += !strcmp(json_text_at(event, "kind"), "link_down") &&
			 *json_text_at(event, "manager") &&
			 (end == port || end == bed->fabric->ports[port].peer);
	}
	ck_assert_uint_eq(found, 1);
	testbed_free(bed);
}
END_TEST

SUITE("report", stored_changes_give_every_way_of_each_time, the_likeliest_cause_comes_first,
      waiting_counts_only_where_the_paths_went, errors_are_placed_within_their_minute,
      a_host_without_a_link_is_named, a_host_that_is_stuck_in_its_firmware_keeps_its_name,
      a_clock_that_was_wrong_for_a_while_misplaces_no_other_routes,
      a_minute_does_not_last_as_long_as_the_clock_jumps,
      a_cable_is_blamed_only_for_the_time_when_it_was_used, adaptive_routes_use_every_way,
      a_standby_has_the_places_of_events)
