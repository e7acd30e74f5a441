/* No one device, however it misbehaves, may keep the rest of the fabric from being managed. */
#include <infiniband/umad_sm.h>

#include "hw/sim/endpoint.h"
#include "hw/sim/model.h"
#include "ib/attr_ib.h"
#include "tests/support/suite.h"
#include "tests/support/tamperer.h"
#include "tests/support/traffic.h"

enum { HOST = 5, OTHER_HOST = 9 };
enum { REPLY_PORT = FIELD(23, 0, 8) };

#define TICK MILLISECONDS(10)

/* Refuses the next `count` requests for an attribute that go at least three hops. */
struct refusal {
	uint16_t attribute, status;
	int port; /* -1 for any */
	unsigned count;
};

struct scene {
	struct testbed *bed;
	struct testbed_daemon *master;
	struct tamperer tamperer;
	struct refusal refusal;
	struct sim_endpoint *endpoints[2];
	void (*each_tick)(struct scene *scene, unsigned tick);
	unsigned ticks;
};

static void refuse(void *context, uint8_t *mad, uint32_t *length)
{
	struct refusal *refusal = context;

	(void)length;
	if (refusal->count && field_get(mad, MAD_ATTRIBUTE) == refusal->attribute &&
	    field_get(mad, MAD_HOP_COUNT) >= 3 &&
	    (refusal->port < 0 || (int)field_get(mad, REPLY_PORT) == refusal->port)) {
		field_put(mad, MAD_STATUS_CODE, refusal->status);
		refusal->count--;
	}
}

static void start_master(struct scene *scene)
{
	scene->tamperer = (struct tamperer){ .change = refuse, .context = &scene->refusal };
	scene->master = testbed_start(
		scene->bed, &(struct testbed_options){ .tamperer = &scene->tamperer,
						       .policy = "routing: {rebalance_gain: 1%}" });
}

static void open_scene(struct scene *scene)
{
	*scene = (struct scene){ .bed = testbed_new(
					 "fattree2:8",
					 &(struct sim_options){ .ipoib = true, .watch = true }) };
	start_master(scene);
	traffic_assert_sound(scene->master);
	testbed_run_for(scene->bed, SECONDS(3));
	sim_reset_stats(scene->bed->sim);
}

static void run(struct scene *scene, uint64_t duration)
{
	for (; duration >= TICK; duration -= TICK) {
		if (scene->each_tick)
			scene->each_tick(scene, scene->ticks++);
		testbed_run_for(scene->bed, TICK);
	}
}

static void assert_quick_repair(struct scene *scene, const char *cable)
{
	unsigned lost_before = traffic_count_lost_pairs(scene->bed);

	sim_cut(scene->bed->sim, testbed_port(scene->bed, cable));
	ck_assert_uint_gt(traffic_count_lost_pairs(scene->bed), lost_before);
	run(scene, MILLISECONDS(100));
	ck_assert_uint_le(traffic_count_lost_pairs(scene->bed), lost_before);
}

static port_id host_port(const struct scene *scene, node_id host)
{
	return port_id_of(scene->bed->fabric, host, 1);
}

static uint8_t *port_info(const struct scene *scene, port_id port)
{
	return scene->bed->sim->ports[port].info;
}

static void lock_out(struct scene *scene, port_id port)
{
	field_put(port_info(scene, port), IB_PORT_M_KEY, 0x1234);
	field_put(port_info(scene, port), IB_PORT_M_KEY_PROTECTION, 2);
	sim_raise_trap(scene->bed->sim, port, UMAD_SM_LOCAL_CHANGES_TRAP);
}

static void send_traps(struct scene *scene, unsigned tick)
{
	if (tick % 5 == 0)
		sim_raise_trap(scene->bed->sim, host_port(scene, HOST), UMAD_SM_LOCAL_CHANGES_TRAP);
}

START_TEST(hosts_with_a_foreign_key)
{
	struct scene scene;

	open_scene(&scene);
	lock_out(&scene, host_port(&scene, HOST));
	run(&scene, MILLISECONDS(530));
	lock_out(&scene, host_port(&scene, OTHER_HOST));
	run(&scene, SECONDS(15));
	assert_quick_repair(&scene, "leaf3[6]");
	testbed_free(scene.bed);
}
END_TEST

START_TEST(a_host_that_keeps_sending_traps)
{
	struct scene scene;

	open_scene(&scene);
	sim_set_noise(scene.bed->sim, HOST, &(struct sim_noise){ .delay = MILLISECONDS(5) });
	scene.each_tick = send_traps;
	run(&scene, SECONDS(2));
	assert_quick_repair(&scene, "leaf3[6]");
	testbed_free(scene.bed);
}
END_TEST

static void toggle_is_sm(struct scene *scene, unsigned tick)
{
	for (unsigned i = 0; i < 2; i++)
		if ((tick + 45 * i) % 90 % 70 == 0)
			sim_hold_issm(scene->endpoints[i], (tick + 45 * i) % 90 == 0);
}

START_TEST(hosts_that_pose_as_managers)
{
	struct scene scene;

	open_scene(&scene);
	scene.endpoints[0] = sim_attach(scene.bed->sim, host_port(&scene, HOST), NULL, NULL);
	scene.endpoints[1] = sim_attach(scene.bed->sim, host_port(&scene, OTHER_HOST), NULL, NULL);
	scene.each_tick = toggle_is_sm;
	run(&scene, SECONDS(2));
	assert_quick_repair(&scene, "leaf3[6]");
	sim_detach(scene.endpoints[0]);
	sim_detach(scene.endpoints[1]);
	testbed_free(scene.bed);
}
END_TEST

START_TEST(a_cut_while_a_silent_host_is_asked)
{
	struct scene scene;
	struct sim_stats stats = { 0 };

	open_scene(&scene);
	sim_silence(scene.bed->sim, HOST, true);
	sim_reboot(scene.bed->sim, HOST);
	run(&scene, SECONDS(20));
	for (sim_reset_stats(scene.bed->sim); !stats.gets[UMAD_SM_ATTR_SWITCH_INFO];
	     run(&scene, TICK))
		sim_stats(scene.bed->sim, &stats);
	assert_quick_repair(&scene, "leaf3[6]");
	testbed_free(scene.bed);
}
END_TEST

START_TEST(a_duplicate_switch_met_at_takeover)
{
	struct scene scene;

	open_scene(&scene);
	struct fabric *live = scene.bed->sim->fabric;
	node_id original = testbed_node(scene.bed, "leaf6"),
		copy = testbed_node(scene.bed, "leaf7");

	testbed_kill(scene.master);
	live->nodes[copy].guid = live->nodes[original].guid;
	port_of(live, copy, 0)->guid = port_of(live, original, 0)->guid;
	start_master(&scene);
	ck_assert(testbed_run_until(scene.bed, scene.master->subnet->settled_sweeps, SECONDS(30)));
	ck_assert(testbed_has_problem(scene.master, "duplicate_guid"));
	testbed_free(scene.bed);
}
END_TEST

START_TEST(a_switch_that_is_too_small_takes_no_lids)
{
	struct scene scene;

	open_scene(&scene);
	node_id spine = testbed_node(scene.bed, "spine3");

	sim_power(scene.bed->sim, spine, false);
	run(&scene, SECONDS(3));
	sim_power(scene.bed->sim, spine, true);
	field_put(scene.bed->sim->nodes[spine].switch_info, IB_SWITCH_LINEAR_CAP, 16);
	run(&scene, SECONDS(12));
	ck_assert(testbed_has_problem(scene.master, "invalid_device"));
	ck_assert_uint_eq(traffic_count_lost_pairs(scene.bed), 0);
	ck_assert_uint_eq(testbed_count_events(scene.master, "lid_moved", NULL), 0);
	testbed_free(scene.bed);
}
END_TEST

START_TEST(switches_that_hide_their_multicast_tables)
{
	struct scene scene;

	open_scene(&scene);
	testbed_kill(scene.master);
	scene.refusal =
		(struct refusal){ UMAD_SM_ATTR_MCAST_FT, SMP_STATUS_BAD_VALUE, -1, UINT_MAX };
	start_master(&scene);
	run(&scene, SECONDS(5));
	assert_quick_repair(&scene, "leaf3[6]");
	run(&scene, SECONDS(45));
	ck_assert_uint_eq(traffic_count_lost_pairs(scene.bed), 0);
	testbed_free(scene.bed);
}
END_TEST

START_TEST(one_refused_read_loses_no_event)
{
	static const uint16_t statuses[] = { UMAD_STATUS_BUSY, SMP_STATUS_BAD_VALUE };

	for (size_t i = 0; i < G_N_ELEMENTS(statuses); i++) {
		struct scene scene;

		open_scene(&scene);
		sim_power(scene.bed->sim, HOST, false);
		run(&scene, SECONDS(3));
		scene.refusal = (struct refusal){ UMAD_SM_ATTR_PORT_INFO, statuses[i], 2, 1 };
		sim_power(scene.bed->sim, HOST, true);
		traffic_assert_sound(scene.master);
		ck_assert_uint_eq(scene.refusal.count, 0);
		testbed_free(scene.bed);
	}
}
END_TEST

START_TEST(our_adapters_other_port_does_not_depose_us)
{
	struct testbed *bed = testbed_new("fattree2:4", NULL);
	struct fabric *fabric = fabric_copy(bed->fabric);
	port_id first = testbed_port(bed, "leaf0[1]"), second = testbed_port(bed, "leaf0[2]");
	node_id own = fabric_add_node(fabric, NODE_ADAPTER, 0x100, 2);

	testbed_free(bed);
	for (unsigned number = 1; number <= 2; number++) {
		fabric_set_port_guid(fabric, port_id_of(fabric, own, number), 0x100 + number);
		fabric_connect(fabric, port_id_of(fabric, own, number),
			       number == 1 ? first : second);
		port_of(fabric, own, number)->rate = fabric->ports[first].rate;
	}
	struct scene scene = { .bed = testbed_on(fabric, NULL) };

	scene.master = testbed_start(scene.bed, &(struct testbed_options){ .host = own });
	ck_assert(testbed_settle(scene.bed));
	lock_out(&scene, port_id_of(fabric, own, 2));
	run(&scene, SECONDS(30));
	ck_assert_uint_eq(scene.master->subnet->term, 1);
	testbed_free(scene.bed);
}
END_TEST

START_TEST(a_host_that_changes_its_guid_costs_no_table_read)
{
	struct scene scene;
	struct sim_stats stats;

	open_scene(&scene);
	scene.bed->sim->fabric->nodes[HOST].guid += 0x777000;
	scene.bed->sim->fabric->ports[host_port(&scene, HOST)].guid += 0x777000;
	sim_raise_trap(scene.bed->sim, host_port(&scene, HOST), UMAD_SM_LOCAL_CHANGES_TRAP);
	traffic_assert_sound(scene.master);
	sim_stats(scene.bed->sim, &stats);
	ck_assert_uint_eq(testbed_count_events(scene.master, "link_down", "another device"), 1);
	ck_assert_uint_eq(stats.gets[UMAD_SM_ATTR_LINEAR_FT], 0);
	testbed_free(scene.bed);
}
END_TEST

START_TEST(a_far_lid_from_elsewhere_grows_no_table)
{
	struct scene scene;

	open_scene(&scene);
	sim_replace(scene.bed->sim, HOST, 0xabcdef00);
	field_put(port_info(&scene, host_port(&scene, HOST)), IB_PORT_LID, 0xbff0);
	scene.bed->sim->fabric->ports[host_port(&scene, HOST)].lid = 0xbff0;
	traffic_assert_sound(scene.master);
	ck_assert_uint_le(traffic_count_sets(scene.bed, UMAD_SM_ATTR_LINEAR_FT), 24);
	testbed_free(scene.bed);
}
END_TEST

START_TEST(a_setting_that_has_drifted_is_put_right)
{
	struct scene scene;

	open_scene(&scene);
	uint8_t *info = port_info(&scene, host_port(&scene, HOST));

	field_put(info, IB_PORT_GID_PREFIX, 0x1234);
	sim_raise_trap(scene.bed->sim, host_port(&scene, HOST), UMAD_SM_LOCAL_CHANGES_TRAP);
	traffic_assert_sound(scene.master);
	ck_assert_uint_eq(field_get(info, IB_PORT_GID_PREFIX), 0xfe80000000000000);
	testbed_free(scene.bed);
}
END_TEST

START_TEST(rebooting_hosts_do_not_put_off_a_rebalance)
{
	struct scene scene;

	open_scene(&scene);
	port_id cable = testbed_port(scene.bed, "leaf3[6]");

	sim_cut(scene.bed->sim, cable);
	testbed_run_for(scene.bed, SECONDS(3));
	sim_restore(scene.bed->sim, cable);
	for (unsigned round = 0; round < 6; round++) {
		sim_power(scene.bed->sim, HOST, round % 2);
		testbed_run_for(scene.bed, SECONDS(10));
	}
	ck_assert_uint_gt(testbed_count_events(scene.master, "rebalanced", NULL), 0);
	testbed_free(scene.bed);
}
END_TEST

SUITE("bad devices", hosts_with_a_foreign_key, a_host_that_keeps_sending_traps,
      hosts_that_pose_as_managers, a_cut_while_a_silent_host_is_asked,
      a_duplicate_switch_met_at_takeover, a_switch_that_is_too_small_takes_no_lids,
      switches_that_hide_their_multicast_tables, one_refused_read_loses_no_event,
      our_adapters_other_port_does_not_depose_us, a_host_that_changes_its_guid_costs_no_table_read,
      a_far_lid_from_elsewhere_grows_no_table, a_setting_that_has_drifted_is_put_right,
      rebooting_hosts_do_not_put_off_a_rebalance)
