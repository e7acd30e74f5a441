/* Links that PortInfo does not describe in full: FDR10, and the planes of XDR. */
#include <infiniband/umad_sm.h>

#include "ib/attr_ib.h"
#include "ib/mad.h"
#include "ib/names.h"
#include "ib/topology/topology.h"
#include "sm/pipeline/smp_request.h"
#include "sm/pm/dialect.h"
#include "tests/support/examination.h"
#include "tests/support/incident.h"

enum { EXTENDED_PORT_INFO = UMAD_SM_ATTR_MLNX_EXT_PORT_INFO % SIM_ATTRIBUTES };

static struct link_rate rate_seen(const struct testbed_daemon *daemon, const char *name)
{
	const struct fabric *fabric = testbed_snapshot(daemon)->fabric;
	node_id node;
	port_id port;

	ck_assert(!names_resolve(fabric, name, &node, &port, NULL));
	ck_assert_uint_eq(fabric->ports[port].rate.speed,
			  fabric->ports[fabric->ports[port].peer].rate.speed);
	return fabric->ports[port].rate;
}

static struct sim_stats stats_of(struct testbed *bed)
{
	struct sim_stats stats;

	sim_stats(bed->sim, &stats);
	return stats;
}

START_TEST(fdr10_is_told_from_qdr_whenever_a_link_trains)
{
	struct testbed *bed = testbed_new("fattree2:4,rate=4xFDR10", NULL);
	struct testbed_daemon *master = testbed_start(bed, NULL);

	ck_assert(testbed_settle(bed));
	ck_assert_uint_eq(rate_seen(master, "leaf1[3]").speed, SPEED_FDR10);
	ck_assert_double_eq(link_capacity(rate_seen(master, "leaf0[1]")), 5e9);
	sim_reset_stats(bed->sim);
	subnet_request_sweep(master->subnet, SWEEP_FULL);
	testbed_run_for(bed, SECONDS(25));
	ck_assert_uint_eq(stats_of(bed).gets[EXTENDED_PORT_INFO], 0);
	ck_assert_uint_eq(rate_seen(master, "leaf1[3]").speed, SPEED_FDR10);
	ck_assert(!testbed_has_problem(master, "port_slow_link"));

	sim_degrade(bed->sim, testbed_port(bed, "leaf1[3]"), (struct link_rate){ 4, SPEED_QDR });
	testbed_run_for(bed, SECONDS(25));
	ck_assert_double_eq(link_capacity(rate_seen(master, "leaf1[3]")), 4e9);
	ck_assert_problem(master, "port_slow_link", "4xFDR10");
	sim_degrade(bed->sim, testbed_port(bed, "leaf1[3]"), (struct link_rate){ 0 });
	testbed_run_for(bed, SECONDS(5));
	ck_assert_uint_eq(rate_seen(master, "leaf1[3]").speed, SPEED_FDR10);
	testbed_free(bed);
}
END_TEST

START_TEST(only_known_devices_that_show_qdr_are_asked)
{
	static const char *const topologies[] = { "fattree2:4", "fattree2:4,rate=4xQDR" };

	for (size_t i = 0; i < G_N_ELEMENTS(topologies); i++) {
		struct fabric *fabric = generated_fabric(topologies[i], DIALECT_INFINIBAND);

		for (node_id node = 0; i && node < fabric->node_count; node++)
			fabric->nodes[node].vendor_id = 0x1175;

		struct testbed *bed = testbed_on(fabric, NULL);
		uint8_t data[SIM_ATTRIBUTE_MAX];

		testbed_start(bed, NULL);
		ck_assert(testbed_settle(bed));
		ck_assert_uint_eq(stats_of(bed).gets[EXTENDED_PORT_INFO], 0);
		ck_assert_int_eq(
			sim_read(bed->sim, 1, UMAD_SM_ATTR_MLNX_EXT_PORT_INFO, 1, data) < 0, i);
		testbed_free(bed);
	}
}
END_TEST

static void refuse_vendor(void *context G_GNUC_UNUSED, uint8_t *mad, uint32_t *length G_GNUC_UNUSED)
{
	if (field_get(mad, MAD_ATTRIBUTE) == UMAD_SM_ATTR_MLNX_EXT_PORT_INFO)
		field_put(mad, MAD_STATUS_CODE, UMAD_STATUS_ATTR_NOT_SUPPORTED);
}

START_TEST(a_refusal_means_qdr)
{
	struct testbed *bed = testbed_new("fattree2:4,rate=4xFDR10", NULL);
	struct tamperer tamperer = { .change = refuse_vendor };
	struct testbed_daemon *master =
		testbed_start(bed, &(struct testbed_options){ .tamperer = &tamperer });

	ck_assert(testbed_settle(bed));
	ck_assert_uint_eq(rate_seen(master, "leaf1[3]").speed, SPEED_QDR);
	testbed_free(bed);
}
END_TEST

START_TEST(a_planarized_fabric_is_observed_and_never_taken)
{
	for (unsigned signs = 1; signs <= (SIGN_HIERARCHY | SIGN_SHARED_GUIDS); signs++) {
		struct twin *twin = planarized_twin(signs);
		struct testbed *bed = testbed_on_twin(twin, NULL);
		struct testbed_daemon *daemons[] = {
			testbed_start(bed, &(struct testbed_options){ .force = true }),
			testbed_start(bed,
				      &(struct testbed_options){ .host = testbed_node(bed, "c") }),
			testbed_start(bed,
				      &(struct testbed_options){ .host = testbed_node(bed, "b"),
								 .observe = true }),
		};

		testbed_run_for(bed, SECONDS(15));
		for (size_t i = 0; i < G_N_ELEMENTS(daemons); i++) {
			ck_assert_int_eq(daemons[i]->subnet->role, SM_NOT_ACTIVE);
			ck_assert_uint_eq(fabric_size(testbed_snapshot(daemons[i])->fabric).cables,
					  7);
			ck_assert(!testbed_has_problem(daemons[i], "duplicate_guid"));
		}
		ck_assert_problem(daemons[0], "fabric_refused",
				  "it is planarized (XDR), as at plane");
		ck_assert_problem(daemons[1], "fabric_refused", "watch it with --observe");
		ck_assert(!testbed_has_problem(daemons[2], "fabric_refused"));
		for (unsigned attribute = 0; attribute < SIM_ATTRIBUTES; attribute++)
			ck_assert_uint_eq(stats_of(bed).sets[attribute], 0);
		testbed_free(bed);
		twin_free(twin);
	}
}
END_TEST

START_TEST(planes_that_are_cabled_to_a_running_fabric_stay_inactive)
{
	struct twin *twin = planarized_twin(SIGN_HIERARCHY | SIGN_SHARED_GUIDS);
	struct testbed *bed = testbed_on_twin(twin, NULL);
	struct testbed_options options = { .host = testbed_node(bed, "c") };
	const struct attr_layout *layout = attr_layout(DIALECT_INFINIBAND);

	sim_cut(bed->sim, testbed_port(bed, "plain[2]"));

	struct testbed_daemon *master = testbed_start(bed, &options);

	ck_assert(testbed_settle(bed));
	sim_restore(bed->sim, testbed_port(bed, "plain[2]"));
	for (unsigned run = 0; run < 2; run++) {
		testbed_run_for(bed, SECONDS(25));
		ck_assert(testbed_master(bed) == master && master->subnet->term == 1);
		ck_assert_problem(master, "invalid_device", "is on one plane of a planarized");
		ck_assert_uint_eq(incident_port_field(bed, "plane1[1]", layout->port.state),
				  PORT_INIT);
		ck_assert_uint_eq(incident_port_field(bed, "plane2[2]", layout->port.state),
				  PORT_INIT);
		testbed_kill(master);
		master = testbed_start(bed, &options);
	}
	testbed_free(bed);
	twin_free(twin);
}
END_TEST

START_TEST(a_live_planarized_fabric_is_shut_out_of_a_running_one)
{
	for (unsigned signs = SIGN_HIERARCHY; signs <= SIGN_SHARED_GUIDS; signs++) {
		struct twin *twin = planarized_twin(signs);

		for (port_id id = 0; id < twin->fabric->port_count; id++)
			if (twin->fabric->ports[id].rate.speed == SPEED_XDR &&
			    twin->fabric->ports[id].peer != NO_PORT)
				field_put((uint8_t *)twin_data(twin, id, UMAD_SM_ATTR_PORT_INFO),
					  IB_PORT_STATE, PORT_ACTIVE);
		twin_settle(twin);

		struct testbed *bed = testbed_on_twin(twin, NULL);
		struct testbed_options options = { .host = testbed_node(bed, "c") };

		sim_cut(bed->sim, testbed_port(bed, "plain[2]"));

		struct testbed_daemon *master = testbed_start(bed, &options);

		ck_assert(testbed_settle(bed));
		sim_restore(bed->sim, testbed_port(bed, "plain[2]"));
		for (unsigned run = 0; run < 2; run++) {
			testbed_run_for(bed, SECONDS(25));
			ck_assert(testbed_master(bed) == master && master->subnet->term == 1);
			ck_assert_problem(master, "invalid_device", "plain[2] is part of a plana");
			ck_assert_uint_eq(testbed_count_events(master, "switch_lost", NULL), 0);
			ck_assert_uint_eq(fabric_size(testbed_snapshot(master)->fabric).cables, 1);
			ck_assert_uint_eq(incident_port_field(bed, "plain[2]", IB_PORT_STATE),
					  PORT_INIT);
			ck_assert_uint_eq(incident_port_field(bed, "plane1[0]", IB_PORT_LID), 0);
			testbed_kill(master);
			master = testbed_start(bed, &options);
		}
		testbed_free(bed);
		twin_free(twin);
	}
}
END_TEST

/* A master may step down for any better manager that stands, even one that is still discovering. */
START_TEST(it_does_not_stand_before_it_has_seen_the_fabric)
{
	struct twin *twin = planarized_twin(SIGN_HIERARCHY);
	struct testbed *bed = testbed_on_twin(twin, NULL);
	const struct smp_path path = { 2, { 0, 1, 1 } };
	Mai_t mad = { 0 };

	sim_set_service(bed->sim, testbed_node(bed, "plain"),
			(struct sim_service){ .time = MILLISECONDS(100) });
	testbed_start(bed, &(struct testbed_options){ .force = true });
	smp_request_build(DIALECT_INFINIBAND,
			  &(struct smp_request){ .path = &path,
						 .method = UMAD_METHOD_GET,
						 .attribute = UMAD_SM_ATTR_SM_INFO },
			  &mad);
	ck_assert(testbed_exchange(bed, testbed_node(bed, "b"), &mad) && !smp_status(&mad));
	ck_assert_uint_eq(
		field_get(smp_data(DIALECT_INFINIBAND, &mad, IB_SM_INFO_SIZE), IB_SM_STATE),
		SM_NOT_ACTIVE);
	testbed_free(bed);
	twin_free(twin);
}
END_TEST

START_TEST(an_observer_is_told_of_a_missing_smi_device)
{
	struct twin *twin = planarized_twin(0);

	field_put(
		(uint8_t *)twin_data(twin, port_id_of(twin->fabric, 0, 1), UMAD_SM_ATTR_PORT_INFO),
		IB_PORT_CAPABILITIES,
		port_of(twin->fabric, 0, 1)->capabilities | IB_CAP_SM_DISABLED);
	twin_settle(twin);

	struct testbed *bed = testbed_on_twin(twin, NULL);
	struct testbed_daemon *observer =
		testbed_start(bed, &(struct testbed_options){ .observe = true });

	ck_assert_uint_eq(testbed_count_events(observer, "port_unfit", "rdma dev add"), 1);
	testbed_free(bed);
	twin_free(twin);
}
END_TEST

START_TEST(without_an_xdr_switch_a_shared_port_guid_is_a_duplicate)
{
	struct fabric *fabric;

	ck_assert(!topology_parse(
		"t",
		"Hca 1 \"a\"\n[1] \"s\"[1]\n\nHca 2 \"b\"\n[1] \"s\"[2]\n[2] \"s\"[3]\n\n"
		"Switch 3 \"s\"\n[1] \"a\"[1]\n[2] \"b\"[1]\n[3] \"b\"[2]\n",
		DIALECT_INFINIBAND, &fabric, NULL));
	port_of(fabric, 1, 2)->guid = port_of(fabric, 1, 1)->guid;

	struct testbed *bed = testbed_on(fabric, NULL);
	struct testbed_daemon *master = testbed_start(bed, NULL);

	testbed_run_for(bed, SECONDS(5));
	ck_assert(testbed_master(bed) == master && testbed_has_problem(master, "duplicate_guid"));
	testbed_free(bed);
}
END_TEST

SUITE("new hardware", fdr10_is_told_from_qdr_whenever_a_link_trains,
      only_known_devices_that_show_qdr_are_asked, a_refusal_means_qdr,
      a_planarized_fabric_is_observed_and_never_taken,
      planes_that_are_cabled_to_a_running_fabric_stay_inactive,
      a_live_planarized_fabric_is_shut_out_of_a_running_one,
      it_does_not_stand_before_it_has_seen_the_fabric, an_observer_is_told_of_a_missing_smi_device,
      without_an_xdr_switch_a_shared_port_guid_is_a_duplicate)
