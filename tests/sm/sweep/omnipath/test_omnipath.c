#include "ib/attr_opa.h"
#include "sm/sweep/dialect/private.h"
#include "tests/support/probe.h"
#include "tests/support/suite.h"
#include "tests/support/testbed.h"

#define ONE (UINT32_C(1) << OPA_COUNT_SHIFT)

static const struct sim_options omnipath = { .dialect = DIALECT_OMNIPATH, .ipoib = true };

static struct sim_stats stats_of(const struct testbed *bed)
{
	struct sim_stats stats;

	sim_stats(bed->sim, &stats);
	return stats;
}

static void settle(struct testbed *bed)
{
	ck_assert_msg(testbed_settle(bed), "%s", testbed_events(bed->daemons->pdata[0]));
	ck_assert_msg(!stats_of(bed).refused, "%s", stats_of(bed).last_refusal);
}

static lid_t lid_of(const struct testbed *bed, port_id port)
{
	struct sim_port_facts facts;

	sim_port_facts(bed->sim, port, &facts);
	return facts.lid;
}

/* Sends the largest packet between every two hosts. Returns the VLs that they took. */
static uint32_t send_everywhere(struct testbed *bed, uint8_t sl)
{
	const struct fabric *fabric = bed->fabric;
	uint32_t lanes = 0;

	for (node_id from = 0; !node_is_switch(&fabric->nodes[from]); from++) {
		for (node_id to = 0; !node_is_switch(&fabric->nodes[to]); to++) {
			struct sim_packet packet = { port_id_of(fabric, from, 1),
						     lid_of(bed, port_id_of(fabric, to, 1)), 1, sl,
						     .bytes = 10240 };
			struct sim_delivery delivery = sim_send_packet(bed->sim, &packet);

			ck_assert_msg(delivery.count == 1, "%u to %u: %s", from, to,
				      delivery.dropped);
			lanes |= delivery.lanes;
			g_free(delivery.receivers);
		}
	}
	return lanes;
}

static uint64_t held(struct testbed *bed, const char *name, uint16_t attribute, uint32_t field)
{
	port_id port = testbed_port(bed, name);
	uint8_t data[SIM_ATTRIBUTE_MAX];

	ck_assert_int_gt(
		sim_read(bed->sim, port, attribute, ONE | bed->fabric->ports[port].number, data),
		0);
	return field_get(data, field);
}

static unsigned broadcast_receivers(struct testbed *bed)
{
	static const uint8_t mgid[16] = { 0xff, 0x12,	     0x40, 0x1b, 0x80,
					  0x01, [12] = 0xff, 0xff, 0xff, 0xff };
	port_id from = testbed_port(bed, "node00003");
	struct sim_delivery delivery = sim_send_packet(
		bed->sim,
		&(struct sim_packet){ from, sim_joined(bed->sim, from, mgid), 1, .bytes = 2048 });

	g_free(delivery.receivers);
	return delivery.count;
}

START_TEST(a_fabric_comes_up_and_heals)
{
	struct testbed *bed = testbed_new("fattree2:8", &omnipath);

	sim_watch(bed->sim, true);
	sim_allow_management(bed->sim, testbed_port(bed, "node00005"), false);
	testbed_start(bed, NULL);
	settle(bed);
	ck_assert_int_eq(send_everywhere(bed, 0), 1);
	ck_assert_int_eq(broadcast_receivers(bed), 31);
	ck_assert_int_eq(held(bed, "leaf1[1]", OPA_ATTR_BUFFER_CONTROL, OPA_BUFFER_DEDICATED(0)),
			 218);
	ck_assert_int_eq(held(bed, "leaf1[1]", UMAD_SM_ATTR_PORT_INFO, OPA_PORT_VL15_CREDIT_RATE),
			 0);
	ck_assert_int_eq(held(bed, "leaf1[2]", UMAD_SM_ATTR_PORT_INFO, OPA_PORT_VL15_CREDIT_RATE),
			 18);

	sim_reboot(bed->sim, testbed_node(bed, "leaf2"));
	sim_reboot(bed->sim, testbed_node(bed, "node00020"));
	sim_swap_cables(bed->sim, testbed_port(bed, "node00005"), testbed_port(bed, "node00030"));
	sim_replace(bed->sim, testbed_node(bed, "spine1"), 0x77);
	sim_cut(bed->sim, testbed_port(bed, "leaf5[7]"));
	testbed_run_for(bed, SECONDS(12));
	settle(bed);
	send_everywhere(bed, 0);
	ck_assert_int_eq(broadcast_receivers(bed), 31);

	sim_reboot(bed->sim, 0);
	testbed_run_for(bed, SECONDS(12));
	settle(bed);
	send_everywhere(bed, 0);
	ck_assert_int_eq(stats_of(bed).credit_loops, 0);
	testbed_free(bed);
}
END_TEST

START_TEST(a_successor_writes_no_table)
{
	static const uint16_t tables[] = {
		UMAD_SM_ATTR_LINEAR_FT, UMAD_SM_ATTR_PKEY_TABLE, UMAD_SM_ATTR_VL_ARB_TABLE,
		OPA_ATTR_SL_TO_SC,	OPA_ATTR_SC_TO_SL,	 OPA_ATTR_SC_TO_SC,
		OPA_ATTR_SC_TO_VLT,	OPA_ATTR_SC_TO_VLNT,	 OPA_ATTR_BUFFER_CONTROL,
	};
	struct testbed *bed = testbed_new("fattree2:8", &omnipath);
	struct testbed_daemon *first = testbed_start(bed, NULL);

	settle(bed);
	testbed_kill(first);
	sim_reset_stats(bed->sim);
	testbed_start(bed, &(struct testbed_options){ .host = 9 });
	settle(bed);
	for (unsigned i = 0; i < G_N_ELEMENTS(tables); i++)
		ck_assert_msg(!stats_of(bed).sets[tables[i]], "attribute %#x", tables[i]);
	ck_assert_int_ge(stats_of(bed).joins, 32);
	ck_assert_int_eq(broadcast_receivers(bed), 31);
	testbed_free(bed);
}
END_TEST

START_TEST(classes_change_while_links_stay_up)
{
	struct testbed *bed = testbed_new("fattree2:4", &omnipath);
	struct testbed_daemon *daemon =
		testbed_start(bed, &(struct testbed_options){ .policy = "{}\n" });
	struct error err;

	settle(bed);
	ck_assert_int_eq(send_everywhere(bed, 2), 1);

	json_t *result = testbed_reload(
		daemon, "qos:\n  classes:\n    storage: {share: 30%, sl: 2}\n", &err);

	ck_assert_msg(result, "%s", err.text);
	json_decref(result);
	settle(bed);
	for (unsigned sl = 0; sl < 4; sl++)
		ck_assert_int_eq(send_everywhere(bed, sl), sl == 2 ? 2 : 1);
	ck_assert_int_eq(stats_of(bed).traps, 0);
	testbed_free(bed);
}
END_TEST

START_TEST(classes_share_the_vls_of_a_narrow_link)
{
	struct testbed *bed = testbed_new("fattree2:4", &omnipath);
	struct fabric *fabric = fabric_copy(bed->fabric);

	fabric->ports[testbed_port(bed, "node00006")].vl_cap = 1;
	testbed_free(bed);
	bed = testbed_on(fabric, &omnipath);
	testbed_start(bed,
		      &(struct testbed_options){ .policy = "qos:\n  classes:\n "
							   "   storage: {share: 30%, sl: 2}\n" });
	settle(bed);
	ck_assert_int_eq(send_everywhere(bed, 1), 0x1);
	ck_assert_int_eq(send_everywhere(bed, 2), 0x2 | 0x1);
	testbed_free(bed);
}
END_TEST

/* A link that retrains while still in Init has lost its tables, and shows it by one flag only. */
START_TEST(a_bounce_at_any_moment_of_bring_up_is_noticed)
{
	for (unsigned steps = 0; steps < 400; steps += 9) {
		struct testbed *bed = testbed_new("fattree2:4", &omnipath);

		testbed_start(bed, NULL);
		sim_set_noise(bed->sim, NO_NODE, &(struct sim_noise){ .delay = 50 });
		ck_assert(testbed_run_until(bed, stats_of(bed).sets[UMAD_SM_ATTR_LINEAR_FT],
					    SECONDS(30)));
		for (unsigned i = 0; i < steps; i++)
			testbed_step(bed, sim_now(bed->sim) + MILLISECONDS(1));
		sim_degrade(bed->sim, testbed_port(bed, "node00006"), (struct link_rate){ 0 });
		sim_degrade(bed->sim, testbed_port(bed, "leaf1[3]"), (struct link_rate){ 0 });
		testbed_run_for(bed, SECONDS(12));
		ck_assert_msg(testbed_settle(bed), "after %u steps", steps);
		send_everywhere(bed, 0);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_lossy_fabric_comes_up)
{
	for (unsigned seed = 0; seed < 5; seed++) {
		struct testbed *bed = testbed_new(
			"fattree2:8",
			&(struct sim_options){ .dialect = DIALECT_OMNIPATH, .seed = seed });

		sim_set_noise(
			bed->sim, NO_NODE,
			&(struct sim_noise){ .loss = 0.05, .duplication = 0.05, .jitter = 300 });
		testbed_start(bed, NULL);
		ck_assert_msg(testbed_settle(bed), "seed %u", seed);
		send_everywhere(bed, 0);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(parts_travel_as_a_run_or_as_an_aggregate)
{
	uint8_t block[OPA_BLOCK_SIZE] = { 7 }, data[SMP_DATA_MAX] = { 0 };
	struct smp_part parts[] = { { UMAD_SM_ATTR_LINEAR_FT, sizeof(block), ONE | 4, block },
				    { UMAD_SM_ATTR_LINEAR_FT, sizeof(block), ONE | 5, block } };
	struct smp_request request;

	opa_pack(parts, 2, &request, data);
	ck_assert(request.modifier == (2 * ONE | 4) && request.data_size == 128);
	ck_assert(!opa_unpack(parts, 2, data, 127));
	ck_assert(opa_unpack(parts, 2, data, 128) && parts[1].data == data + 64);

	parts[0].data = parts[1].data = block;
	parts[1].modifier++;
	memset(data, 0, sizeof(data));
	opa_pack(parts, 2, &request, data);
	ck_assert(request.attribute == OPA_ATTR_AGGREGATE && request.modifier == 2);
	ck_assert(opa_unpack(parts, 2, data, 144) && parts[1].data == data + 80 && data[80] == 7);
	ck_assert(!opa_unpack(parts, 2, data, 143));
	field_put(data + 72, OPA_SEGMENT_ERROR, 1);
	ck_assert(!opa_unpack(parts, 2, data, 144));
}
END_TEST

/* Another manager, on the first host. Detach its endpoint when done. */
static struct probe stranger(struct testbed *bed)
{
	struct probe probe = { .sim = bed->sim,
			       .fabric = bed->fabric,
			       .layout = attr_layout(DIALECT_OMNIPATH),
			       .port = port_id_of(bed->fabric, 0, 1),
			       .pkey_index = OPA_PKEY_INDEX_FULL };

	probe.endpoint = sim_attach(bed->sim, probe.port, NULL, NULL);
	sim_register(probe.endpoint, &(struct sim_agent){ 0 });
	return probe;
}

/* Maps every SC to 2. */
static void meddle(struct testbed *bed, uint16_t attribute, uint32_t modifier)
{
	struct probe probe = stranger(bed);

	memset(probe.data, 2, OPA_MAP_SIZE);
	ck_assert_int_eq(
		probe_set(&probe, testbed_port(bed, "leaf1[1]"), attribute, modifier, OPA_MAP_SIZE),
		0);
	sim_detach(probe.endpoint);
}

START_TEST(a_wrong_fixed_map_is_reported_until_its_link_retrains)
{
	struct testbed *bed = testbed_new("fattree2:4", &omnipath);
	struct probe probe = stranger(bed);

	meddle(bed, OPA_ATTR_SC_TO_VLT, ONE | 1);
	probe_bring_up(&probe);
	sim_detach(probe.endpoint);

	struct testbed_daemon *daemon =
		testbed_start(bed, &(struct testbed_options){ .force = true });

	settle(bed);
	ck_assert(testbed_has_problem(daemon, "fixed_lanes"));
	sim_degrade(bed->sim, testbed_port(bed, "leaf1[1]"), (struct link_rate){ 0 });
	testbed_run_for(bed, SECONDS(12));
	settle(bed);
	ck_assert(!testbed_has_problem(daemon, "fixed_lanes"));
	ck_assert_int_eq(held(bed, "leaf1[1]", OPA_ATTR_SC_TO_VLT, FIELD(0, 0, 8)), 0);
	testbed_free(bed);
}
END_TEST

START_TEST(keys_and_several_lids_a_port_work_on_wide_switches)
{
	struct testbed *bed = testbed_new("fattree2:72:2", &omnipath);
	struct testbed_options options = { .store = true,
					   .policy = "keys: {file: keys}\nsubnet: {lmc: 2}\n" };

	testbed_write(bed, "keys", "m_key: 0x1234\n");
	testbed_start(bed, &options);
	ck_assert(testbed_settle(bed));
	ck_assert_int_eq(held(bed, "node00050", UMAD_SM_ATTR_PORT_INFO, OPA_PORT_M_KEY), 0x1234);
	ck_assert_int_eq(held(bed, "leaf1[1]", UMAD_SM_ATTR_PORT_INFO, OPA_PORT_LMC), 2);
	testbed_kill(bed->daemons->pdata[0]);
	sim_reset_stats(bed->sim);
	testbed_start(bed, &options);
	settle(bed);
	ck_assert_int_eq(stats_of(bed).sets[OPA_ATTR_SC_TO_SC], 0);
	send_everywhere(bed, 0);
	ck_assert_int_eq(broadcast_receivers(bed), 71);
	testbed_free(bed);
}
END_TEST

START_TEST(a_foreign_channel_map_is_found_and_replaced)
{
	struct testbed *bed = testbed_new("fattree2:4", &omnipath);
	struct testbed_daemon *first = testbed_start(bed, NULL);

	settle(bed);
	testbed_kill(first);
	meddle(bed, OPA_ATTR_SC_TO_SC, ONE | 2 << OPA_INPUT_SHIFT | 1);
	sim_reset_stats(bed->sim);
	testbed_start(bed, NULL);
	settle(bed);
	ck_assert_int_eq(stats_of(bed).sets[OPA_ATTR_SC_TO_SC], 1);
	send_everywhere(bed, 0);
	testbed_free(bed);
}
END_TEST

START_TEST(live_links_keep_the_lanes_that_they_have)
{
	struct testbed *bed = testbed_new("fattree2:4", &omnipath);
	struct testbed_daemon *daemon =
		testbed_start(bed, &(struct testbed_options){ .policy = "subnet: {max_vls: 1}\n" });

	settle(bed);
	testbed_kill(daemon);
	daemon = testbed_start(
		bed, &(struct testbed_options){
			     .policy = "qos:\n  classes:\n    storage: {share: 30%, sl: 1}\n" });
	settle(bed);
	ck_assert_int_eq(send_everywhere(bed, 1), 1);
	ck_assert(!testbed_has_problem(daemon, "fixed_lanes"));
	testbed_free(bed);
}
END_TEST

static uint64_t switch_holds(struct testbed *bed, const char *name, uint32_t field)
{
	uint8_t data[SIM_ATTRIBUTE_MAX];

	ck_assert_int_gt(
		sim_read(bed->sim, testbed_port(bed, name), UMAD_SM_ATTR_SWITCH_INFO, 0, data), 0);
	return field_get(data, field);
}

START_TEST(switches_get_all_that_they_start_without)
{
	struct testbed *bed =
		testbed_new("fattree2:4", &(struct sim_options){ .dialect = DIALECT_OMNIPATH });
	const uint16_t info = UMAD_SM_ATTR_PORT_INFO, hosts = OPA_FORMAT_9B | OPA_FORMAT_16B;
	struct sim_port_facts base, enhanced;

	ck_assert_int_eq(switch_holds(bed, "leaf1[0]", OPA_SWITCH_ROUTING_ENABLED), 0);
	ck_assert_int_eq(held(bed, "leaf1[1]", info, OPA_PORT_FORMATS_ENABLED), 0);
	testbed_start(bed,
		      &(struct testbed_options){
			      .policy = "partitions: {default: {full: all, ipoib: false}}\n" });
	settle(bed);
	send_everywhere(bed, 0);
	ck_assert_int_eq(switch_holds(bed, "leaf1[0]", OPA_SWITCH_MULTICAST_TOP), 0);
	ck_assert_int_eq(held(bed, "leaf1[0]", info, OPA_PORT_FORMATS_ENABLED), hosts);
	ck_assert_int_eq(held(bed, "leaf1[1]", info, OPA_PORT_FORMATS_ENABLED), hosts);
	ck_assert_int_eq(held(bed, "leaf1[3]", info, OPA_PORT_FORMATS_ENABLED),
			 hosts | OPA_FORMAT_8B | OPA_FORMAT_10B);
	ck_assert_int_eq(held(bed, "leaf1[2]", OPA_ATTR_SC_TO_VLR, FIELD(9, 0, 8)), 1);
	/* Only its port 0 says that a switch can share its buffers. */
	ck_assert_int_gt(held(bed, "leaf1[3]", OPA_ATTR_BUFFER_CONTROL, OPA_BUFFER_SHARED_LIMIT),
			 0);

	sim_port_facts(bed->sim, testbed_port(bed, "leaf1[0]"), &base);
	sim_port_facts(bed->sim, testbed_port(bed, "spine1[0]"), &enhanced);
	ck_assert(base.pkeys[OPA_PKEY_INDEX_LIMITED] == 0 &&
		  base.pkeys[OPA_PKEY_INDEX_FULL] == 0xffff);
	ck_assert(enhanced.pkeys[OPA_PKEY_INDEX_LIMITED] == 0x7fff &&
		  enhanced.state == PORT_ACTIVE);
	testbed_free(bed);
}
END_TEST

START_TEST(no_lane_of_a_host_keeps_an_mtu_above_the_cap)
{
	struct testbed *bed = testbed_new("fattree2:4", &omnipath);
	uint32_t unused = field_at(OPA_PORT_NEIGHBOR_MTU, 7);

	ck_assert_int_eq(held(bed, "node00003", UMAD_SM_ATTR_PORT_INFO, unused), 7);
	testbed_start(bed, &(struct testbed_options){ .policy = "subnet: {max_mtu: 2048}\n" });
	settle(bed);
	ck_assert_int_eq(held(bed, "node00003", UMAD_SM_ATTR_PORT_INFO, OPA_PORT_NEIGHBOR_MTU), 4);
	ck_assert_int_eq(held(bed, "node00003", UMAD_SM_ATTR_PORT_INFO, unused), 0);
	testbed_free(bed);
}
END_TEST

START_TEST(channel_maps_are_read_only_from_live_switches_and_in_parts_that_fit)
{
	struct testbed *bed = testbed_new("fattree2:36:2", &omnipath);
	struct testbed_daemon *first = testbed_start(bed, NULL);

	settle(bed);
	ck_assert_int_eq(stats_of(bed).gets[OPA_ATTR_SC_TO_SC], 0);
	testbed_kill(first);
	testbed_start(bed, NULL);
	settle(bed);
	ck_assert_int_gt(stats_of(bed).gets[OPA_ATTR_SC_TO_SC], 0);
	testbed_free(bed);
}
END_TEST

/* Packets take the old master's lanes until the maps are written, which can be seconds later. */
START_TEST(a_live_lane_that_falls_out_of_use_keeps_its_mtu)
{
	struct testbed *bed = testbed_new("fattree2:4", &omnipath);
	const uint16_t info = UMAD_SM_ATTR_PORT_INFO;
	uint32_t second = field_at(OPA_PORT_NEIGHBOR_MTU, 1);
	struct testbed_daemon *daemon = testbed_start(
		bed, &(struct testbed_options){
			     .policy = "qos: {classes: {storage: {share: 30%, sl: 2}}}\n" });

	settle(bed);
	ck_assert_int_eq(send_everywhere(bed, 2), 2);
	testbed_kill(daemon);
	testbed_start(bed, &(struct testbed_options){ .policy = "{}\n" });
	settle(bed);
	ck_assert_int_eq(send_everywhere(bed, 2), 1);
	ck_assert_int_eq(held(bed, "node00003", info, second), 7);
	ck_assert_int_eq(held(bed, "leaf1[3]", info, second), 7);
	testbed_free(bed);
}
END_TEST

SUITE("Omni-Path sweep", a_live_lane_that_falls_out_of_use_keeps_its_mtu,
      channel_maps_are_read_only_from_live_switches_and_in_parts_that_fit,
      switches_get_all_that_they_start_without, no_lane_of_a_host_keeps_an_mtu_above_the_cap,
      a_wrong_fixed_map_is_reported_until_its_link_retrains,
      keys_and_several_lids_a_port_work_on_wide_switches,
      a_foreign_channel_map_is_found_and_replaced, live_links_keep_the_lanes_that_they_have,
      a_fabric_comes_up_and_heals, a_successor_writes_no_table, classes_change_while_links_stay_up,
      classes_share_the_vls_of_a_narrow_link, a_bounce_at_any_moment_of_bring_up_is_noticed,
      a_lossy_fabric_comes_up, parts_travel_as_a_run_or_as_an_aggregate)
