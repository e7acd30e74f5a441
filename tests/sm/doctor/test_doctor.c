/* Each belief is confirmed on a sound fabric, and contradicted by a device that breaks it. */
#include <errno.h>
#include <infiniband/umad_sm.h>

#include "hw/sim/backend.h"
#include "ib/attr_opa.h"
#include "ib/attr_vport.h"
#include "ib/mad.h"
#include "ib/mellanox.h"
#include "sm/core/json.h"
#include "tests/support/examination.h"
#include "tests/support/incident.h"

#define assert_verdict(report, name, verdict)                                                      \
	ck_assert_msg(!strcmp(verdict_on(report, name), verdict), "%s is %s: %s", name,            \
		      verdict_on(report, name), json_text_at(belief_in(report, name), "example"))

enum { SOME_HOST = 2 };

static struct testbed *bed_that_is_up(enum dialect dialect, const char *topology)
{
	struct testbed *bed =
		testbed_new(topology, &(struct sim_options){ .dialect = dialect, .ipoib = true });

	testbed_start(bed, &(struct testbed_options){ .host = 1, .policy = "subnet: {lmc: 3}" });
	ck_assert(testbed_settle(bed));
	return bed;
}

static void assert_contradicted(struct testbed *bed, const struct examination *how,
				const char *name, const char *words)
{
	json_auto_t *report = examine(bed, how);

	assert_verdict(report, name, "contradicted");
	ck_assert_contains(json_text_at(belief_in(report, name), "example"), words);
	ck_assert(json_is_false(json_object_get(report, "ok")));
}

static const struct hw_ops *real_ops;

static int post_only_gets(struct hw_port *port, const struct hw_mad *mads, size_t count)
{
	for (size_t i = 0; i < count; i++)
		ck_assert_uint_eq(field_get(mads[i].data, MAD_METHOD), UMAD_METHOD_GET);
	return real_ops->post(port, mads, count);
}

static int register_no_methods(struct hw_port *port, const struct hw_class *class,
			       struct error *err)
{
	ck_assert_uint_eq(class->access, 0);
	return real_ops->register_class(port, class, err);
}

static int all_is_well(struct hw_backend *backend G_GNUC_UNUSED, struct error *err G_GNUC_UNUSED)
{
	return 0;
}

static void watch_every_call(struct hw_ops *ops)
{
	static struct hw_ops real;

	real = *ops;
	real_ops = &real;
	ops->post = post_only_gets;
	ops->register_class = register_no_methods;
	ops->hold_sm = NULL;
	ops->check_driver = all_is_well;
}

START_TEST(a_sound_fabric_confirms_all_that_it_shows_and_is_sent_only_gets)
{
	static const char unseen[] = " fdr10 hierarchy plane_wiring vport_modifiers vport_lids "
				     "vport_pkeys adaptive_entries adaptive_groups ";

	for_each_dialect(dialect) {
		struct testbed *bed = bed_that_is_up(dialect, "fattree2:4");
		struct sim_stats stats;
		json_t *belief;
		size_t index;

		sim_reset_stats(bed->sim);
		json_auto_t *report =
			examine(bed, &(struct examination){ .change_ops = watch_every_call });

		json_array_foreach(json_object_get(report, "beliefs"), index, belief) {
			const char *name = json_text_at(belief, "name");
			g_autofree char *word = g_strdup_printf(" %s ", name);

			assert_verdict(report, name,
				       strstr(unseen, word) ? "not seen" : "confirmed");
		}
		ck_assert(json_is_true(json_object_get(report, "ok")));
		ck_assert_int_eq(json_integer_at(report, "cables"),
				 fabric_size(bed->fabric).cables);
		sim_stats(bed->sim, &stats);
		ck_assert_msg(!stats.refused, "%s", stats.last_refusal);
		for (unsigned attribute = 0; attribute < SIM_ATTRIBUTES; attribute++)
			ck_assert_uint_eq(stats.sets[attribute], 0);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_fabric_that_nobody_manages_is_left_as_it_is)
{
	for_each_dialect(dialect) {
		struct testbed *bed =
			testbed_new("fattree2:4", &(struct sim_options){ .dialect = dialect });
		json_auto_t *report = examine(bed, NULL);

		ck_assert(json_is_true(json_object_get(report, "ok")));
		assert_verdict(report, "unicast_layout", "not seen");
		assert_verdict(report, "sm_info", "not seen");
		if (dialect == DIALECT_OMNIPATH)
			ck_assert(!incident_port_field(bed, "leaf0[1]",
						       OPA_PORT_CONFIGURATION_STARTED));
		testbed_free(bed);
	}
}
END_TEST

/* With no field, the value is the status. Our own device stays sound. */
struct lie {
	const char *belief;
	enum dialect dialect;
	uint16_t attribute;
	uint32_t field;
	uint64_t value;
};

static void tell_lie(void *context, uint8_t *mad, uint32_t *length)
{
	const struct lie *lie = context;
	unsigned offset = MAD_HEADER_SIZE + smp_format(lie->dialect)->directed_data;

	if (field_get(mad, MAD_ATTRIBUTE) != lie->attribute || !field_get(mad, MAD_HOP_COUNT))
		return;
	if (lie->field)
		field_put(mad + offset, lie->field, lie->value);
	else if (lie->value)
		field_put(mad, MAD_STATUS_CODE, lie->value);
	else
		*length = offset;
}

START_TEST(a_device_that_answers_otherwise_contradicts_its_belief)
{
	enum { REFUSED = SMP_STATUS_BAD_VALUE };
	static const struct lie lies[] = {
		{ "node_info", DIALECT_INFINIBAND, UMAD_SM_ATTR_NODE_INFO, IB_NODE_TYPE, 9 },
		{ "node_info", DIALECT_OMNIPATH, UMAD_SM_ATTR_NODE_DESC, 0, REFUSED },
		{ "reply_form", DIALECT_OMNIPATH, UMAD_SM_ATTR_SWITCH_INFO, 0, 0 },
		{ "port_info", DIALECT_INFINIBAND, UMAD_SM_ATTR_PORT_INFO, IB_PORT_MTU_CAP, 1 },
		{ "rates", DIALECT_OMNIPATH, UMAD_SM_ATTR_PORT_INFO, OPA_PORT_SPEED_ACTIVE, 0x80 },
		{ "rates", DIALECT_INFINIBAND, UMAD_SM_ATTR_PORT_INFO, IB_PORT_WIDTH_ACTIVE, 1 },
		{ "switch_info", DIALECT_INFINIBAND, UMAD_SM_ATTR_SWITCH_INFO, IB_SWITCH_LINEAR_CAP,
		  8 },
		{ "switch_info", DIALECT_OMNIPATH, UMAD_SM_ATTR_SWITCH_INFO,
		  OPA_SWITCH_MULTICAST_TOP, 0xc001 },
		{ "unicast_size", DIALECT_INFINIBAND, UMAD_SM_ATTR_LINEAR_FT, 0, REFUSED },
		{ "unicast_layout", DIALECT_INFINIBAND, UMAD_SM_ATTR_LINEAR_FT, FIELD(16, 0, 8),
		  4 },
		{ "multicast", DIALECT_INFINIBAND, UMAD_SM_ATTR_MCAST_FT, FIELD(0, 0, 16), 0x20 },
		{ "multicast", DIALECT_OMNIPATH, UMAD_SM_ATTR_MCAST_FT, FIELD(0, 0, 8), 1 },
		{ "pkey_size", DIALECT_INFINIBAND, UMAD_SM_ATTR_NODE_INFO, IB_NODE_PARTITION_CAP,
		  160 },
		{ "management_pkey", DIALECT_INFINIBAND, UMAD_SM_ATTR_PKEY_TABLE, FIELD(0, 0, 16),
		  1 },
		{ "lane_tables", DIALECT_INFINIBAND, UMAD_SM_ATTR_VL_ARB_TABLE, 0, REFUSED },
		{ "lane_tables", DIALECT_OMNIPATH, OPA_ATTR_BUFFER_CONTROL, 0, REFUSED },
		{ "sm_info", DIALECT_INFINIBAND, UMAD_SM_ATTR_SM_INFO, IB_SM_GUID, 7 },
		{ "capabilities", DIALECT_INFINIBAND, UMAD_SM_ATTR_PORT_INFO, IB_PORT_CAPABILITIES,
		  0 },
		{ "reregister", DIALECT_INFINIBAND, UMAD_SM_ATTR_PORT_INFO, IB_PORT_CAPABILITIES,
		  0 },
		{ "guid_table", DIALECT_INFINIBAND, UMAD_SM_ATTR_GUID_INFO, FIELD(0, 0, 64), 7 },
		{ "general_info", DIALECT_INFINIBAND, MELLANOX_ATTR_GENERAL_INFO, FIELD(0, 0, 32),
		  0 },
		{ "hierarchy", DIALECT_INFINIBAND, UMAD_SM_ATTR_PORT_INFO, FIELD(20, 0, 1), 1 },
		{ "vport_support", DIALECT_INFINIBAND, ATTR_VIRTUALIZATION_INFO,
		  VIRTUALIZATION_REVISION, 1 },
		{ "adaptive_support", DIALECT_INFINIBAND, MELLANOX_ATTR_ADAPTIVE_INFO, 0, REFUSED },
		{ "adaptive_support", DIALECT_OMNIPATH, UMAD_SM_ATTR_SWITCH_INFO,
		  OPA_SWITCH_PORT_GROUP_CAP, 0 },
		{ "neighbour_fields", DIALECT_OMNIPATH, UMAD_SM_ATTR_PORT_INFO,
		  OPA_PORT_NEIGHBOR_PORT, 9 },
		{ "batches", DIALECT_OMNIPATH, OPA_ATTR_AGGREGATE,
		  FIELD(OPA_SEGMENT_HEADER_SIZE, 0, 8), 9 },
		{ "batches", DIALECT_OMNIPATH, OPA_ATTR_AGGREGATE, 0, REFUSED },
	};

	for_each_dialect(dialect) {
		struct testbed *bed = bed_that_is_up(dialect, "fattree2:4");

		for (const struct lie *lie = lies; lie < lies + G_N_ELEMENTS(lies); lie++) {
			struct tamperer tamperer = { .change = tell_lie, .context = (void *)lie };

			if (lie->dialect == dialect)
				assert_contradicted(bed,
						    &(struct examination){ .tamperer = &tamperer },
						    lie->belief, "[");
		}
		testbed_free(bed);
	}
}
END_TEST

START_TEST(silent_slow_and_cloned_devices_are_named)
{
	for_each_dialect(dialect) {
		struct testbed *bed =
			testbed_new("fattree2:4", &(struct sim_options){ .dialect = dialect });

		sim_silence(bed->sim, 1, true);
		assert_contradicted(bed, NULL, "neighbours", "leaf0[2] is up, but");
		sim_silence(bed->sim, 1, false);
		sim_set_service(bed->sim, 1, (struct sim_service){ .time = MILLISECONDS(50) });
		assert_contradicted(bed, NULL, "reply_times", "node00001");
		sim_set_service(bed->sim, 1, (struct sim_service){ 0 });
		sim_duplicate_guid(bed->sim, 1, 0);
		assert_contradicted(bed, NULL, "unique_guids", "leaf0[2]");
		ck_assert(!sim_replace(bed->sim, 1, 0x7700));
		sim_duplicate_guid(bed->sim, testbed_node(bed, "leaf2"),
				   testbed_node(bed, "leaf1"));
		assert_contradicted(bed, NULL, "unique_guids", "GUID of another");
		testbed_free(bed);
	}
}
END_TEST

static int post_no_arbitration(struct hw_port *port, const struct hw_mad *mads, size_t count)
{
	uint8_t copy[256];
	struct hw_mad lost = *mads;

	ck_assert_uint_eq(count, 1);
	lost.data = memcpy(copy, mads->data, sizeof(copy));
	if (field_get(copy, MAD_ATTRIBUTE) == UMAD_SM_ATTR_VL_ARB_TABLE &&
	    field_get(copy, MAD_MODIFIER) == 0x10001 && field_get(copy, MAD_HOP_COUNT) == 1) {
		field_put(copy, MAD_HOP_COUNT, 2);
		copy[MAD_HEADER_SIZE + smp_format(DIALECT_INFINIBAND)->initial_path + 2] = 99;
	}
	return real_ops->post(port, &lost, 1);
}

static void lose_one_get(struct hw_ops *ops)
{
	watch_every_call(ops);
	ops->post = post_no_arbitration;
}

START_TEST(a_get_that_is_passed_over_costs_no_other_answer)
{
	struct testbed *bed = bed_that_is_up(DIALECT_INFINIBAND, "fattree2:4");
	json_auto_t *report = examine(bed, &(struct examination){ .change_ops = lose_one_get });

	ck_assert_int_eq(json_integer_at(belief_in(report, "lane_tables"), "contradicted"), 1);
	assert_verdict(report, "pkey_size", "confirmed");
	testbed_free(bed);
}
END_TEST

static int lacks_module(struct hw_backend *backend G_GNUC_UNUSED, struct error *err)
{
	return error_set(err, -ENODEV, "modprobe it");
}

static void unload_module(struct hw_ops *ops)
{
	ops->check_driver = lacks_module;
}

static int denies_issm(struct hw_backend *backend G_GNUC_UNUSED,
		       const struct hw_port_info *which G_GNUC_UNUSED, struct error *err)
{
	return error_set(err, -EACCES, "issm is root's");
}

static void deny_issm(struct hw_ops *ops)
{
	ops->check_sm_access = denies_issm;
}

START_TEST(the_host_is_checked)
{
	struct testbed *bed = bed_that_is_up(DIALECT_INFINIBAND, "fattree2:4");
	json_auto_t *beside = examine(bed, &(struct examination){ .host = 1 });

	assert_verdict(beside, "port_is_free", "contradicted");
	ck_assert(json_is_true(json_object_get(beside, "ok")));
	assert_contradicted(bed, &(struct examination){ .change_ops = unload_module }, "module",
			    "modprobe it");
	assert_contradicted(bed, &(struct examination){ .change_ops = deny_issm }, "permissions",
			    "issm is root's");
	sim_cut(bed->sim, testbed_port(bed, "node00000"));
	assert_contradicted(bed, NULL, "port", "has no link");
	sim_unplug(bed->sim, 0, true);
	assert_contradicted(bed, NULL, "adapter", "unplugged");
	testbed_free(bed);
}
END_TEST

START_TEST(protected_ports_are_read_with_the_policys_keys)
{
	for_each_dialect(dialect) {
		struct testbed *bed =
			testbed_new("fattree2:4", &(struct sim_options){ .dialect = dialect });

		testbed_write(bed, "keys.yaml", "m_key: 0x1234");
		testbed_start(bed, &(struct testbed_options){
					   .host = SOME_HOST,
					   .store = true,
					   .policy = "keys: {file: keys.yaml, m_key_level: 2}" });
		ck_assert(testbed_settle(bed));
		assert_contradicted(bed, NULL, "neighbours", "own port");

		json_auto_t *report = examine(
			bed,
			&(struct examination){ .keys = "m_key: 5\nprevious_m_keys: [0x1234]" });

		ck_assert(json_is_true(json_object_get(report, "ok")));
		ck_assert_int_eq(json_integer_at(report, "cables"),
				 fabric_size(bed->fabric).cables);
		testbed_free(bed);
	}
}
END_TEST

START_TEST(fdr10_is_told_from_qdr)
{
	struct testbed *bed = testbed_new("fattree2:4,rate=4xFDR10", NULL);
	struct lie lie = { "fdr10", DIALECT_INFINIBAND, UMAD_SM_ATTR_MLNX_EXT_PORT_INFO,
			   MELLANOX_PORT_FDR10_ACTIVE, 0 };
	struct tamperer tamperer = { .change = tell_lie, .context = &lie };
	json_auto_t *report = examine(bed, NULL);

	assert_verdict(report, "fdr10", "confirmed");
	assert_contradicted(bed, &(struct examination){ .tamperer = &tamperer }, "fdr10",
			    "shows 4xFDR10, and the far end 4xQDR");
	testbed_free(bed);
}
END_TEST

START_TEST(planes_are_no_duplicates_and_their_wiring_is_judged)
{
	struct twin *twin = planarized_twin(SIGN_HIERARCHY | SIGN_SHARED_GUIDS);
	struct testbed *bed = testbed_on_twin(twin, NULL);
	json_auto_t *report = examine(bed, NULL);

	assert_verdict(report, "unique_guids", "confirmed");
	assert_verdict(report, "hierarchy", "confirmed");
	assert_verdict(report, "plane_wiring", "confirmed");
	assert_verdict(report, "one_plane", "contradicted");
	ck_assert_int_eq(json_integer_at(report, "cables"), 7);
	sim_swap_cables(bed->sim, testbed_port(bed, "b[1]"), testbed_port(bed, "b[2]"));
	assert_contradicted(bed, NULL, "plane_wiring", "of 2, and the far end plane");
	testbed_free(bed);
	twin_free(twin);
}
END_TEST

SUITE("doctor", a_sound_fabric_confirms_all_that_it_shows_and_is_sent_only_gets,
      a_fabric_that_nobody_manages_is_left_as_it_is,
      a_device_that_answers_otherwise_contradicts_its_belief,
      silent_slow_and_cloned_devices_are_named, a_get_that_is_passed_over_costs_no_other_answer,
      the_host_is_checked, protected_ports_are_read_with_the_policys_keys, fdr10_is_told_from_qdr,
      planes_are_no_duplicates_and_their_wiring_is_judged)
