/* A full sweep puts right what was changed behind the master's back, and delays no repair. */
#include <infiniband/umad_sm.h>

#include "ib/attr.h"
#include "sm/pipeline/smp_request.h"
#include "tests/support/incident.h"

#define TENANTS                                                                                    \
	"groups: {red: {descriptions: 'node0000[23]'}}\n"                                          \
	"partitions: {default: {full: all, ipoib: true}, red: {pkey: 0x10, full: red}}\n"

enum { TOOL_HOST = 3, OPA_ONE = 1 << 24 };

static uint32_t first_block(const struct testbed *bed)
{
	return bed->fabric->dialect == DIALECT_OMNIPATH ? OPA_ONE : 0;
}

static GBytes *held(struct testbed *bed, const char *port, uint16_t attribute, uint32_t modifier)
{
	uint8_t data[SIM_ATTRIBUTE_MAX];
	int size = sim_read(bed->sim, testbed_port(bed, port), attribute, modifier, data);

	ck_assert_int_gt(size, 0);
	return g_bytes_new(data, size);
}

/* As a tool on TOOL_HOST would, to its own port or to its leaf. Returns what was there. */
static GBytes *alter(struct testbed *bed, const char *port, uint16_t attribute, uint32_t modifier,
		     uint32_t field, uint64_t value)
{
	GBytes *before = held(bed, port, attribute, modifier);
	struct smp_request request = {
		.path = &(struct smp_path){ .hops = g_str_has_prefix(port, "leaf"), .port[1] = 1 },
		.method = UMAD_METHOD_SET,
		.attribute = attribute,
		.modifier = modifier,
		.data_size = g_bytes_get_size(before),
	};
	Mai_t mad;
	uint8_t *data = smp_request_build(bed->fabric->dialect, &request, &mad);

	memcpy(data, g_bytes_get_data(before, NULL), request.data_size);
	if (attribute == UMAD_SM_ATTR_PORT_INFO) {
		field_put(data, attr_layout(bed->fabric->dialect)->port.state, 0);
		field_put(data, attr_layout(bed->fabric->dialect)->port.physical_state, 0);
	}
	field_put(data, field, value);
	ck_assert(testbed_exchange(bed, TOOL_HOST, &mad) && !smp_status(&mad));

	g_autoptr(GBytes) after = held(bed, port, attribute, modifier);

	ck_assert(!g_bytes_equal(before, after));
	return before;
}

static struct testbed_daemon *start(const char *topology, enum dialect dialect, const char *policy)
{
	struct testbed *bed = testbed_new(
		topology,
		&(struct sim_options){ .dialect = dialect, .ipoib = true, .watch = true });

	return managers_add(bed, FIRST_HOST, 0, policy);
}

static uint64_t gets_of(struct testbed *bed, uint16_t attribute)
{
	struct sim_stats stats;

	sim_stats(bed->sim, &stats);
	return stats.gets[attribute];
}

START_TEST(a_sound_fabric_is_read_and_left_alone)
{
	for_each_dialect(dialect) {
		struct testbed_daemon *master = start("fattree2:4", dialect, TENANTS);
		struct testbed *bed = master->bed;

		sim_reset_stats(bed->sim);
		subnet_request_sweep(master->subnet, SWEEP_FULL);
		traffic_assert_sound(master);
		ck_assert_uint_eq(testbed_count_events(master, "audited", NULL), 1);
		ck_assert_uint_eq(gets_of(bed, UMAD_SM_ATTR_LINEAR_FT), 6);
		ck_assert_uint_eq(gets_of(bed, UMAD_SM_ATTR_NODE_DESC), 14);
		for (unsigned id = UMAD_SM_ATTR_SWITCH_INFO; id <= UMAD_SM_ATTR_MCAST_FT; id++)
			ck_assert(id == UMAD_SM_ATTR_SLVL_TABLE || !managers_count_sets(bed, id));
		testbed_free(bed);
	}
}
END_TEST

START_TEST(what_differs_is_put_right)
{
	for_each_dialect(dialect) {
		const struct attr_layout *layout = attr_layout(dialect);
		struct testbed_daemon *master = start("fattree2:4", dialect, TENANTS);
		struct testbed *bed = master->bed;
		uint32_t block = first_block(bed);
		const struct {
			const char *port;
			uint16_t attribute;
			uint32_t modifier, field, value;
		} changes[] = {
			{ "node00003", UMAD_SM_ATTR_PKEY_TABLE, block, FIELD(10, 0, 16), 0x8020 },
			{ "node00003", UMAD_SM_ATTR_PORT_INFO, block | 1, layout->port.sm_lid, 9 },
			{ "leaf1[2]", UMAD_SM_ATTR_PKEY_TABLE, block | 2 << 16, FIELD(10, 0, 16),
			  0x8020 },
			{ "leaf1[2]", UMAD_SM_ATTR_SWITCH_INFO, 0, layout->sw.lifetime, 3 },
			{ "leaf1[2]", UMAD_SM_ATTR_LINEAR_FT, block, FIELD(7, 0, 8), NO_ROUTE },
			{ "leaf1[2]", UMAD_SM_ATTR_MCAST_FT, block, FIELD(0, 0, 64), 0 },
		};

		for (size_t i = 0; i < G_N_ELEMENTS(changes); i++) {
			bool is_route = changes[i].attribute >= UMAD_SM_ATTR_LINEAR_FT;
			unsigned alarms = testbed_count_events(master, "tables_altered", "leaf1");
			g_autoptr(GBytes) before =
				alter(bed, changes[i].port, changes[i].attribute,
				      changes[i].modifier, changes[i].field, changes[i].value);

			sim_reset_stats(bed->sim);
			subnet_request_sweep(master->subnet, SWEEP_FULL);
			traffic_assert_sound(master);

			g_autoptr(GBytes) after = held(bed, changes[i].port, changes[i].attribute,
						       changes[i].modifier);

			ck_assert_msg(g_bytes_equal(before, after), "change %zu stays", i);
			ck_assert_uint_eq(testbed_count_events(master, "tables_altered", "leaf1"),
					  alarms + is_route);
			ck_assert(is_route || gets_of(bed, UMAD_SM_ATTR_LINEAR_FT) <= 7);
		}
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_silent_switch_has_its_turn_when_it_answers)
{
	for_each_dialect(dialect) {
		struct testbed_daemon *master = start("fattree2:4", dialect, NULL);
		struct testbed *bed = master->bed;

		g_bytes_unref(alter(bed, "leaf1[2]", UMAD_SM_ATTR_LINEAR_FT, first_block(bed),
				    FIELD(7, 0, 8), NO_ROUTE));
		sim_silence(bed->sim, testbed_node(bed, "leaf1"), true);
		subnet_request_sweep(master->subnet, SWEEP_FULL);
		testbed_run_for(bed, SECONDS(20));
		ck_assert_uint_eq(testbed_count_events(master, "audited", NULL), 1);
		sim_silence(bed->sim, testbed_node(bed, "leaf1"), false);
		testbed_run_for(bed, SECONDS(20));
		traffic_assert_sound(master);
		testbed_free(bed);
	}
}
END_TEST

/* From a cut to the first table write, on the virtual clock. */
static uint64_t time_repair(enum dialect dialect, uint64_t into_audit)
{
	struct testbed_daemon *master = start("fattree3:8", dialect, NULL);
	struct testbed *bed = master->bed;

	sim_reset_stats(bed->sim);
	sim_set_noise(bed->sim, NO_NODE, &(struct sim_noise){ .delay = MILLISECONDS(1) });
	if (into_audit)
		subnet_request_sweep(master->subnet, SWEEP_FULL);
	testbed_run_for(bed, into_audit);
	uint64_t began = sim_now(bed->sim);

	sim_cut(bed->sim, port_id_of(bed->fabric,
				     bed->fabric->ports[port_of(bed->fabric, 0, 1)->peer].node, 5));
	ck_assert(testbed_run_until(bed, managers_count_sets(bed, UMAD_SM_ATTR_LINEAR_FT),
				    SECONDS(30)));
	uint64_t took = sim_now(bed->sim) - began;

	ck_assert_uint_eq(testbed_count_events(master, "audited", NULL), 0);
	testbed_run_for(bed, SECONDS(3));
	traffic_assert_sound(master);
	ck_assert_uint_eq(testbed_count_events(master, "audited", NULL), into_audit > 0);
	ck_assert_uint_eq(testbed_count_events(master, "tables_altered", NULL), 0);
	testbed_free(bed);
	return took;
}

START_TEST(no_repair_waits_for_it)
{
	for_each_dialect(dialect)
		ck_assert_uint_le(time_repair(dialect, MILLISECONDS(15)),
				  time_repair(dialect, 0) + MILLISECONDS(20));
}
END_TEST

SUITE("audit", a_sound_fabric_is_read_and_left_alone, what_differs_is_put_right,
      a_silent_switch_has_its_turn_when_it_answers, no_repair_waits_for_it)
