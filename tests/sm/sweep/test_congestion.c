/* Congestion control, in both dialects. */
#include <infiniband/umad_sm.h>
#include <infiniband/umad_types.h>

#include "ib/attr_opa.h"
#include "ib/congestion.h"
#include "sm/core/device.h"
#include "tests/support/incident.h"

#define ON "congestion_control: {enabled: true}"

enum { ONE_BLOCK = 1 << OPA_COUNT_SHIFT, KEY_INFO = 0x12, OTHER_HOST = 5 };

static struct testbed *bed;
static const struct congestion_layout *layout;

static void make_bed(enum dialect dialect)
{
	bed = testbed_new("fattree2:4", &(struct sim_options){ .dialect = dialect });
	layout = congestion_layout(dialect);
}

static struct sim_stats stats(void)
{
	struct sim_stats stats;

	sim_stats(bed->sim, &stats);
	return stats;
}

static Mai_t request_to(const char *name, uint8_t method, uint16_t attribute, uint32_t modifier)
{
	struct sim_port_facts facts;

	sim_port_facts(bed->sim, end_port_of(bed->fabric, testbed_port(bed, name)), &facts);
	return (Mai_t){ .active = MAI_ACT_TYPE | MAI_ACT_BASE | MAI_ACT_ADDRINFO | MAI_ACT_DATA |
				  MAI_ACT_DATASIZE,
			.type = MAI_TYPE_EXTERNAL,
			.addrInfo.dlid = facts.lid,
			.base = { .bversion = 1,
				  .mclass = UMAD_CLASS_CONG_MGMT,
				  .cversion = CC_CLASS_VERSION,
				  .method = method,
				  .aid = attribute,
				  .amod = modifier },
			.datasize = IB_MAD_PAYLOAD_SIZE };
}

static unsigned status_of(Mai_t mad)
{
	ck_assert(testbed_exchange(bed, OTHER_HOST, &mad));
	return mad.base.status;
}

/* A field of what the device holds; of a table, in its first block. */
static uint64_t held(const char *name, uint16_t attribute, uint32_t field)
{
	uint8_t data[SIM_ATTRIBUTE_MAX];

	if (sim_dialect(bed->sim) == DIALECT_OMNIPATH) {
		ck_assert_int_gt(sim_read(bed->sim, testbed_port(bed, name), attribute,
					  attribute == layout->id.table ? ONE_BLOCK : 0, data),
				 0);
		return field_get(data, field);
	}
	Mai_t mad = request_to(name, UMAD_METHOD_GET, attribute, 0);

	ck_assert(testbed_exchange(bed, OTHER_HOST, &mad) && !mad.base.status);
	return field_get(mad.data + CC_DATA_OFFSET, field);
}

static uint64_t threshold_of(const char *name)
{
	return held(name, layout->id.switch_setting, CC_SWITCH_THRESHOLD);
}

static uint64_t timer_of(const char *name, unsigned sl)
{
	return held(name, layout->id.host_setting,
		    layout->host.timer +
			    FIELD(layout->host.first_sl + sl * layout->host.sl_size, 0, 0));
}

static uint64_t step_of(const char *name, unsigned step)
{
	return held(name, layout->id.table,
		    CC_DELAY_MULTIPLIER + FIELD(layout->first_step + 2 * step, 0, 0));
}

static void reload(struct testbed_daemon *master, const char *policy)
{
	struct error err;
	json_auto_t *result = testbed_reload(master, policy, &err);

	ck_assert_msg(result, "%s", err.text);
}

START_TEST(it_is_written_only_when_stated_and_only_where_it_differs)
{
	const char *policy = "congestion_control: {enabled: true, switches: {threshold: 12},\n"
			     "  hosts: {sls: 0-2, timer: [20, 30]}}";

	for_each_dialect(dialect) {
		make_bed(dialect);
		struct testbed_daemon *master = incident_start(bed, "version: 1");

		ck_assert_sound(bed);
		ck_assert_uint_eq(stats().congestion_requests, 0);
		reload(master, policy);
		ck_assert_status(master, "on at 14 of 14");
		ck_assert_uint_eq(threshold_of("spine1[1]"), 12);
		ck_assert_uint_eq(held("leaf1[1]", layout->id.switch_setting, FIELD(35, 0, 8)),
				  dialect == DIALECT_OMNIPATH ? 0x1e : 0x06);
		ck_assert_uint_eq(held("node00007", layout->id.table, CC_TABLE_LAST_STEP), 127);
		for (unsigned sl = 0; sl < 4; sl++)
			ck_assert_uint_eq(timer_of("node00007", sl),
					  ((unsigned[]){ 20, 30, 30, 0 })[sl]);
		if (dialect == DIALECT_OMNIPATH)
			ck_assert(device_get(testbed_snapshot(master)->devices[0], layout->id.table,
					     1, 0));

		sim_reset_stats(bed->sim);
		master = incident_restart(master, policy);
		ck_assert_status(master, "on at 14 of 14");
		ck_assert_uint_eq(stats().congestion_sets, 0);

		sim_reset_stats(bed->sim);
		reload(master, "version: 1");
		testbed_run_for(bed, SECONDS(11));
		ck_assert_uint_eq(stats().congestion_requests, 0);
		ck_assert_uint_eq(threshold_of("spine1[1]"), 12);

		reload(master, "congestion_control: {enabled: false}");
		ck_assert_uint_eq(threshold_of("spine1[1]"), 0);
		ck_assert_uint_eq(timer_of("node00007", 0), 0);
		ck_assert_uint_eq(stats().refused, 0);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(it_follows_a_reboot_and_a_new_rate)
{
	for_each_dialect(dialect) {
		make_bed(dialect);
		incident_start(bed, ON);
		uint64_t step = step_of("node00003", 63);

		ck_assert_uint_gt(step, 0);
		sim_reset_stats(bed->sim);
		sim_reboot(bed->sim, testbed_node(bed, "spine1"));
		sim_reboot(bed->sim, testbed_node(bed, "node00007"));
		sim_degrade(bed->sim, testbed_port(bed, "node00003"),
			    (struct link_rate){ .width = 1 });
		ck_assert_sound(bed);
		ck_assert_uint_eq(threshold_of("spine1[1]"), 8);
		ck_assert_uint_eq(timer_of("node00007", 0), 10);
		ck_assert_uint_le(labs((long)(step_of("node00003", 63) - step / 4)), 1);
		ck_assert_uint_le(stats().congestion_sets, 7);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_device_that_lacks_it_is_asked_and_no_more)
{
	for_each_dialect(dialect) {
		make_bed(dialect);
		sim_set_congestion_control(bed->sim, testbed_node(bed, "leaf2"), false);
		sim_set_congestion_control(bed->sim, testbed_node(bed, "node00003"), false);

		struct testbed_daemon *master = incident_start(bed, ON);

		testbed_run_for(bed, SECONDS(15));
		ck_assert_status(master, "on at 12 of 14 switches and host ports; 2 lack it");
		ck_assert_uint_eq(stats().refused, 2);
		ck_assert(!testbed_has_problem(master, "congestion_control_failed"));
		testbed_free(bed);
	}
}
END_TEST

/* A device that holds a CC_Key answers Gets, and drops Sets that lack it. */
static void set_key(const char *name)
{
	Mai_t mad = request_to(name, UMAD_METHOD_SET, KEY_INFO, 0);

	field_put(mad.data + CC_DATA_OFFSET, FIELD(0, 0, 64), 0x77);
	ck_assert_uint_eq(status_of(mad), 0);
}

START_TEST(a_silent_agent_is_a_problem_and_holds_up_no_repair)
{
	make_bed(DIALECT_INFINIBAND);
	struct testbed_daemon *master = incident_start(bed, "version: 1");

	set_key("leaf1[1]");
	reload(master, ON);
	ck_assert_problem(master, "congestion_control_failed", "leaf1[0] does not answer");
	uint64_t sets = stats().congestion_sets;

	ck_assert(testbed_run_until(bed, stats().congestion_sets > sets, SECONDS(20)));
	sim_reset_stats(bed->sim);
	sim_cut(bed->sim, testbed_port(bed, "leaf1[4]"));
	/* That Set is tried for 800 ms. */
	ck_assert(testbed_run_until(bed, stats().sets[UMAD_SM_ATTR_LINEAR_FT], MILLISECONDS(100)));
	ck_assert_sound(bed);

	testbed_write(bed, "keys.yaml", "cc_key: 0x77");
	reload(master, ON "\nkeys: {file: keys.yaml}");
	ck_assert(!testbed_has_problem(master, "congestion_control_failed"));
	ck_assert_uint_eq(threshold_of("leaf1[1]"), 8);
	testbed_free(bed);
}
END_TEST

START_TEST(the_simulated_agent_is_strict)
{
	make_bed(DIALECT_INFINIBAND);
	incident_start(bed, NULL);
	Mai_t old = request_to("leaf1[1]", UMAD_METHOD_GET, layout->id.info, 0);
	Mai_t long_table = request_to("node00003", UMAD_METHOD_SET, layout->id.table, 0);

	old.base.cversion = 1;
	field_put(long_table.data + CC_DATA_OFFSET, CC_TABLE_LAST_STEP, 128);
	ck_assert_uint_eq(status_of(old), UMAD_STATUS_BAD_VERSION);
	ck_assert_uint_eq(status_of(long_table), UMAD_STATUS_INVALID_ATTR_VALUE);
	ck_assert_uint_eq(status_of(request_to("node00003", UMAD_METHOD_GET, layout->id.table, 2)),
			  UMAD_STATUS_INVALID_ATTR_VALUE);
	ck_assert_uint_eq(
		status_of(request_to("node00003", UMAD_METHOD_SET, layout->id.switch_setting, 0)),
		UMAD_STATUS_ATTR_NOT_SUPPORTED);
	ck_assert_uint_eq(
		status_of(request_to("leaf1[1]", UMAD_METHOD_SET, layout->id.host_setting, 0)),
		UMAD_STATUS_ATTR_NOT_SUPPORTED);
	testbed_free(bed);
}
END_TEST

SUITE("congestion control", it_is_written_only_when_stated_and_only_where_it_differs,
      it_follows_a_reboot_and_a_new_rate, a_device_that_lacks_it_is_asked_and_no_more,
      a_silent_agent_is_a_problem_and_holds_up_no_repair, the_simulated_agent_is_strict)
