#include <glib.h>
#include <infiniband/umad_types.h>

#include "ib/lids.h"
#include "ib/pma_ib.h"
#include "tests/support/pm_rig.h"
#include "tests/support/suite.h"

static struct pm_rig *rig;
static struct rig_agent *agent;
static uint64_t *counters;
static port_id port;

static void start(enum dialect dialect, const char *policy)
{
	rig = pm_rig_new("fattree2:4", dialect, policy);
	port = pm_rig_port(rig, "leaf1[3]");
	agent = &rig->agents[rig->fabric->ports[port].node];
	counters = rig->counters[port];
}

/* An agent with no 64-bit counters at all. */
static void start_old(const char *policy)
{
	start(DIALECT_INFINIBAND, policy);
	agent->capabilities = agent->capabilities2 = 0;
}

static const struct port_reading *poll_port(void)
{
	pm_rig_poll(rig);
	return &rig->readings->ports[port];
}

static uint64_t total(enum counter counter)
{
	return poll_port()->totals[counter];
}

START_TEST(every_cabled_port_is_read_with_one_request)
{
	for (enum dialect dialect = 0; dialect < DIALECT_COUNT; dialect++) {
		start(dialect, "");
		for (port_id id = 0; id < rig->fabric->port_count; id++)
			rig->counters[id][COUNTER_RCV_ERRORS] = (UINT64_C(1) << 40) + id;
		pm_rig_poll(rig);
		for (port_id id = 0; id < rig->fabric->port_count; id++)
			if (rig->fabric->ports[id].peer != NO_PORT)
				ck_assert_uint_eq(
					rig->readings->ports[id].totals[COUNTER_RCV_ERRORS],
					(UINT64_C(1) << 40) + id);
		agent->gets = 0;
		ck_assert_int_eq(poll_port()->health, HEALTH_GOOD);
		ck_assert_uint_eq(agent->gets, 4 + (dialect == DIALECT_OMNIPATH));
		ck_assert_uint_eq(rig->readings->interval, SECONDS(10));
		pm_rig_free(rig);
	}
}
END_TEST

START_TEST(rates_follow_the_link)
{
	const struct port_reading *reading;

	start(DIALECT_INFINIBAND, "");
	rig->fabric->ports[port].rate = (struct link_rate){ 4, SPEED_QDR }; /* 4 GB/s of data */
	pm_rig_publish(rig);
	counters[COUNTER_XMIT_DATA] = UINT64_C(1) << 50;
	ck_assert_float_eq(poll_port()->xmit_rate, 0);
	counters[COUNTER_XMIT_DATA] += 5000000000;
	counters[COUNTER_RCV_DATA] += 250000000;
	counters[COUNTER_XMIT_WAIT] += 1000000000;
	reading = poll_port();
	ck_assert_float_eq_tol(reading->xmit_rate, 2e9, 1e3);
	ck_assert_float_eq_tol(reading->rcv_rate, 1e8, 1e3);
	ck_assert_float_eq_tol(reading->load, .5, 1e-3);
	ck_assert_float_eq_tol(reading->congestion, .1, 1e-3);
	pm_rig_free(rig);
}
END_TEST

START_TEST(only_what_is_about_to_saturate_is_cleared)
{
	start_old("");
	counters[COUNTER_SYMBOL_ERRORS] = 49000;
	counters[COUNTER_LINK_DOWNED] = 3;
	ck_assert_uint_eq(total(COUNTER_SYMBOL_ERRORS), 49000);
	ck_assert_uint_eq(agent->sets, 0);
	counters[COUNTER_SYMBOL_ERRORS] = 50000;
	ck_assert_uint_eq(total(COUNTER_SYMBOL_ERRORS), 50000);
	ck_assert(!rig->readings->ports[port].cleared);
	ck_assert_uint_eq(agent->sets, 1);
	ck_assert_uint_eq(counters[COUNTER_SYMBOL_ERRORS], 0);
	ck_assert_uint_eq(counters[COUNTER_LINK_DOWNED], 3);
	counters[COUNTER_SYMBOL_ERRORS] = 60000;
	ck_assert_uint_eq(total(COUNTER_SYMBOL_ERRORS), 110000);
	pm_rig_free(rig);

	start(DIALECT_OMNIPATH, "");
	counters[COUNTER_UNCORRECTABLE_ERRORS] = 200;
	counters[COUNTER_RCV_ERRORS] = UINT64_MAX - 1;
	ck_assert_uint_eq(total(COUNTER_UNCORRECTABLE_ERRORS), 200);
	ck_assert_uint_eq(counters[COUNTER_UNCORRECTABLE_ERRORS], 0);
	ck_assert_uint_eq(counters[COUNTER_RCV_ERRORS], UINT64_MAX - 1);
	pm_rig_free(rig);
}
END_TEST

START_TEST(narrow_data_counters_are_left_alone_beside_wide_ones)
{
	start(DIALECT_INFINIBAND, "");
	agent->capabilities = IB_PMA_CAP_EXTENDED_BASIC;
	agent->capabilities2 = 0;
	counters[COUNTER_XMIT_DATA] = UINT64_C(1) << 40;
	counters[COUNTER_LINK_DOWNED] = 255;
	counters[COUNTER_XMIT_WAIT] = UINT32_MAX;
	ck_assert_uint_eq(total(COUNTER_XMIT_DATA), UINT64_C(1) << 40);
	ck_assert_uint_eq(counters[COUNTER_XMIT_DATA], UINT64_C(1) << 40);
	ck_assert_uint_eq(counters[COUNTER_LINK_DOWNED], 0);
	ck_assert_uint_eq(poll_port()->counters &
				  (1 << COUNTER_XMIT_WAIT | 1 << COUNTER_MULTICAST_RCV_PACKETS),
			  0);
	pm_rig_free(rig);
}
END_TEST

START_TEST(nothing_is_cleared_without_leave)
{
	for (int reason = 0; reason < 3; reason++) {
		start_old(reason == 0 ? "pm: {clear_counters: false}" : "");
		rig->subnet.observe = reason == 1;
		rig->subnet.write_lease = reason == 2 ? 0 : NEVER;
		counters[COUNTER_SYMBOL_ERRORS] = 70000;
		ck_assert_uint_eq(total(COUNTER_SYMBOL_ERRORS), 65535);
		ck_assert(poll_port()->saturated);
		ck_assert_uint_eq(agent->sets, 0);
		pm_rig_free(rig);
	}
}
END_TEST

START_TEST(a_clear_that_is_ignored_counts_nothing_twice)
{
	start_old("");
	agent->ignores_clears = true;
	counters[COUNTER_SYMBOL_ERRORS] = 60000;
	for (int i = 0; i < 3; i++)
		ck_assert_uint_eq(total(COUNTER_SYMBOL_ERRORS), 60000);
	pm_rig_free(rig);
}
END_TEST

START_TEST(totals_outlast_clears_and_reboots)
{
	port_id peer;

	start(DIALECT_INFINIBAND, "");
	port = pm_rig_port(rig, "node00003[1]");
	peer = rig->fabric->ports[port].peer;
	counters = rig->counters[port];
	counters[COUNTER_RCV_ERRORS] = 100;
	pm_rig_poll(rig);
	counters[COUNTER_RCV_ERRORS] = 7;
	ck_assert_uint_eq(total(COUNTER_RCV_ERRORS), 107);
	ck_assert(rig->readings->ports[port].cleared);

	fabric_remove_node(rig->fabric, rig->fabric->ports[port].node);
	pm_rig_publish(rig);
	ck_assert(!poll_port()->polled);
	ck_assert(rig->readings->ports[peer].polled);
	node_of(rig->fabric, port)->absent = false;
	fabric_connect(rig->fabric, port, peer);
	rig->fabric->ports[port].state = PORT_ACTIVE;
	lids_assign(rig->fabric, &(struct lid_rules){ 0 });
	pm_rig_publish(rig);
	counters[COUNTER_RCV_ERRORS] = 2;
	ck_assert_uint_eq(total(COUNTER_RCV_ERRORS), 109);
	pm_rig_free(rig);
}
END_TEST

START_TEST(a_newcomer_inherits_no_totals)
{
	start(DIALECT_INFINIBAND, "");
	counters[COUNTER_RCV_ERRORS] = 100;
	pm_rig_poll(rig);
	fabric_set_port_guid(rig->fabric, end_port_of(rig->fabric, port), 0x77);
	pm_rig_publish(rig);
	counters[COUNTER_RCV_ERRORS] = 1;
	ck_assert_uint_eq(total(COUNTER_RCV_ERRORS), 1);
	pm_rig_free(rig);
}
END_TEST

START_TEST(totals_never_fall_or_overcount)
{
	for (uint32_t seed = 1; seed <= 20; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		uint64_t happened = 0, last = 0;
		bool exact = seed % 2;

		start_old("");
		for (int i = 0; i < 60; i++) {
			uint64_t rise = g_rand_int_range(random, 0, exact ? 16000 : 90000), seen;

			if (!exact && !g_rand_int_range(random, 0, 5))
				counters[COUNTER_SYMBOL_ERRORS] = 0;
			agent->silent = !exact && !g_rand_int_range(random, 0, 8);
			counters[COUNTER_SYMBOL_ERRORS] += rise;
			happened += rise;
			seen = total(COUNTER_SYMBOL_ERRORS);
			ck_assert_msg(seen >= last && (exact ? seen == happened : seen <= happened),
				      "seed %u, poll %d", seed, i);
			last = seen;
		}
		pm_rig_free(rig);
	}
}
END_TEST

START_TEST(a_silent_node_is_flagged_and_delays_nobody)
{
	g_autofree char *problems = NULL, *later = NULL;

	start(DIALECT_INFINIBAND, "");
	pm_rig_poll(rig);
	agent->silent = true;
	ck_assert_int_eq(poll_port()->health, HEALTH_UNKNOWN);
	ck_assert_int_eq(poll_port()->health, HEALTH_SILENT);
	ck_assert_uint_eq(rig->readings->duration, 0);
	ck_assert_int_eq(rig->readings->ports[rig->fabric->ports[port].peer].health, HEALTH_GOOD);
	problems = pm_rig_problems(rig);
	ck_assert_contains(problems, "leaf1 does not answer");
	ck_assert_ptr_eq(strstr(problems, "port_silent"), g_strrstr(problems, "port_silent"));

	agent->silent = false;
	ck_assert_int_eq(poll_port()->health, HEALTH_GOOD);
	later = pm_rig_problems(rig);
	ck_assert_str_eq(later, "[]");
	pm_rig_free(rig);
}
END_TEST

START_TEST(odd_agents_are_still_read)
{
	for (int quirk = 0; quirk < 3; quirk++) {
		start(DIALECT_INFINIBAND, "");
		agent->qp = quirk == 0 ? 77 : 0;
		agent->busy = quirk == 1;
		agent->lacks_extended = quirk == 2;
		counters[COUNTER_RCV_ERRORS] = 9;
		if (agent->lacks_extended)
			pm_rig_poll(rig);
		ck_assert_uint_eq(total(COUNTER_RCV_ERRORS), 9);
		pm_rig_free(rig);
	}
}
END_TEST

static void name_another_port(void *context G_GNUC_UNUSED, uint8_t *reply,
			      uint32_t *length G_GNUC_UNUSED)
{
	reply[IB_PMA_DATA_OFFSET + 1] ^= 0x40;
}

START_TEST(an_answer_about_another_port_is_not_taken)
{
	start(DIALECT_INFINIBAND, "");
	pm_rig_poll(rig);
	counters[COUNTER_RCV_ERRORS] = 9;
	rig->tamper = name_another_port;
	ck_assert_uint_eq(total(COUNTER_RCV_ERRORS), 0);
	ck_assert_uint_eq(rig->readings->ports[port].misses, 1);
	pm_rig_free(rig);
}
END_TEST

START_TEST(only_a_master_or_an_observer_polls)
{
	struct error err;

	start(DIALECT_INFINIBAND, "");
	pm_rig_poll(rig);
	subnet_set_role(&rig->subnet, SM_STANDBY);
	agent->gets = 0;
	pm_rig_run(rig, SECONDS(60));
	ck_assert(!rig->readings && !agent->gets);
	ck_assert(!pm_rig_call(rig, "top", "{\"count\": 1}", &err));
	ck_assert_contains(err.text, "not the master");

	/* The snapshot is of the old term, so its LIDs may be another's by now. */
	subnet_set_role(&rig->subnet, SM_MASTER);
	pm_rig_run(rig, SECONDS(60));
	ck_assert(!rig->readings);
	pm_rig_publish(rig);
	pm_rig_poll(rig);

	pm_rig_set_policy(rig, "pm: {enabled: false}");
	pm_rig_run(rig, SECONDS(60));
	ck_assert(!pm_rig_call(rig, "top", "{\"count\": 1}", &err));
	ck_assert_contains(err.text, "pm.enabled");
	pm_rig_free(rig);
}
END_TEST

static void *create_listener(struct task *task, struct subnet *subnet, struct error *err)
{
	IBhandle_t channel;

	ck_assert(!task_open(task, MAI_GSI_QP, &channel, err));
	ck_assert(!mai_filter_mclass(channel, 0, MAI_TYPE_EXTERNAL, NULL, UMAD_CLASS_SUBN_ADM));
	return subnet;
}

static void destroy_listener(void *state G_GNUC_UNUSED)
{
}

static uint64_t requests_sent(void)
{
	uint64_t sent = 0;

	for (node_id node = 0; node < rig->fabric->node_count; node++)
		sent += rig->agents[node].gets;
	return sent;
}

/* How many requests a poll opens with, when the SA has just had this many. */
static unsigned opening_requests(unsigned sa_requests)
{
	static const struct task_type listener = {
		.name = "sa", .id = TASK_SA, .create = create_listener, .destroy = destroy_listener
	};
	struct task *sa;

	start(DIALECT_INFINIBAND, "pm: {window: 12}");
	sa = task_new(&listener, &rig->subnet, NULL);
	pm_rig_run(rig, MILLISECONDS(9950));
	pm_rig_run(rig, 0);
	for (unsigned i = 0; i < sa_requests; i++)
		puppet_deliver(rig->puppet, (Mad_t){ 1, UMAD_CLASS_SUBN_ADM, 2, .method = 1 }, 0);
	for (node_id node = 0; node < rig->fabric->node_count; node++)
		rig->agents[node] = (struct rig_agent){ .silent = true };
	pm_rig_run(rig, MILLISECONDS(50));
	unsigned sent = requests_sent();

	task_free(sa);
	pm_rig_free(rig);
	return sent;
}

START_TEST(a_poll_gives_way_to_a_busy_sa)
{
	ck_assert_uint_eq(opening_requests(10), 12);
	ck_assert_uint_eq(opening_requests(500), 1);
}
END_TEST

static void take_time(G_GNUC_UNUSED void *context, G_GNUC_UNUSED uint8_t *reply,
		      G_GNUC_UNUSED uint32_t *length)
{
	rig->puppet->now += MILLISECONDS(5);
}

START_TEST(the_silent_are_probed_even_when_polls_overrun)
{
	start(DIALECT_INFINIBAND, "pm: {interval: 100ms}");
	rig->tamper = take_time;
	agent->silent = true;
	pm_rig_poll(rig);
	ck_assert_int_eq(poll_port()->health, HEALTH_SILENT);
	ck_assert_uint_gt(rig->readings->duration, MILLISECONDS(100));
	agent->silent = false;
	pm_rig_poll(rig);
	ck_assert_int_eq(poll_port()->health, HEALTH_GOOD);
	pm_rig_free(rig);
}
END_TEST

/* Runs while the sweep keeps renewing its claim. */
static void run_repairing(unsigned tenths_of_a_second)
{
	while (tenths_of_a_second--) {
		subnet_set_repair_deadline(&rig->subnet, rig->puppet->now + MILLISECONDS(500));
		pm_rig_run(rig, MILLISECONDS(100));
	}
}

START_TEST(a_poll_pauses_for_a_repair_but_not_for_ever)
{
	start(DIALECT_INFINIBAND, "");
	pm_rig_run(rig, MILLISECONDS(9900));
	uint64_t sent = requests_sent(), polls = rig->readings->number;

	run_repairing(10);
	ck_assert_uint_eq(requests_sent(), sent);
	subnet_set_repair_deadline(&rig->subnet, 0);
	pm_rig_run(rig, MILLISECONDS(10));
	ck_assert_uint_eq(rig->readings->number, polls + 1);
	run_repairing(160);
	ck_assert_uint_eq(rig->readings->number, polls + 2);
	pm_rig_free(rig);
}
END_TEST

SUITE("poller", a_poll_gives_way_to_a_busy_sa, every_cabled_port_is_read_with_one_request,
      rates_follow_the_link, only_what_is_about_to_saturate_is_cleared,
      narrow_data_counters_are_left_alone_beside_wide_ones, nothing_is_cleared_without_leave,
      a_clear_that_is_ignored_counts_nothing_twice, totals_outlast_clears_and_reboots,
      a_newcomer_inherits_no_totals, totals_never_fall_or_overcount,
      a_silent_node_is_flagged_and_delays_nobody, odd_agents_are_still_read,
      an_answer_about_another_port_is_not_taken, only_a_master_or_an_observer_polls,
      the_silent_are_probed_even_when_polls_overrun, a_poll_pauses_for_a_repair_but_not_for_ever)
