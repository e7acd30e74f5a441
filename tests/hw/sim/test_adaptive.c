/* Adaptive devices, programmed by hand. */
#include <glib.h>

#include "hw/sim/adaptive.h"
#include "ib/attr_adaptive.h"
#include "tests/support/probe.h"
#include "tests/support/suite.h"

#define ONE (1U << OPA_COUNT_SHIFT)
#define ck_assert_bad(call, reason) ck_assert_refused(probe, call, SMP_STATUS_BAD_VALUE, reason)

/* A leaf has hosts on ports 1 and 2, and spines on 3 and 4. A spine has leaf n on port n + 1. */
static struct probe *tree(enum dialect dialect)
{
	struct probe *probe = probe_new("fattree2:4", (struct sim_options){ .dialect = dialect });

	probe_bring_up(probe);
	sim_watch(probe->sim, true);
	return probe;
}

static bool is_omnipath(const struct probe *probe)
{
	return sim_dialect(probe->sim) == DIALECT_OMNIPATH;
}

static int change(struct probe *probe, port_id port, uint16_t attribute, uint32_t modifier,
		  uint32_t field, uint64_t value)
{
	ck_assert_int_eq(probe_get(probe, port, attribute, modifier), 0);
	field_put(probe->data, field, value);
	return probe_set(probe, port, attribute, modifier, probe->length);
}

static int set_info(struct probe *probe, port_id port, uint32_t field, uint64_t value)
{
	return change(probe, port,
		      is_omnipath(probe) ? UMAD_SM_ATTR_SWITCH_INFO : MELLANOX_ATTR_ADAPTIVE_INFO,
		      0, field, value);
}

/* The first group, with port n as bit n. */
static int set_group(struct probe *probe, port_id port, uint8_t ports)
{
	memset(probe->data, 0, ADAPTIVE_BLOCK_SIZE);
	probe->data[is_omnipath(probe) ? 7 : 31] = ports >> is_omnipath(probe);
	return is_omnipath(probe) ?
		       probe_set(probe, port, OPA_ATTR_PORT_GROUP, ONE, ADAPTIVE_BLOCK_SIZE) :
		       probe_set(probe, port, MELLANOX_ATTR_ADAPTIVE_GROUPS, 0,
				 ADAPTIVE_BLOCK_SIZE);
}

static void copy_plain_table(struct probe *probe, port_id port, lid_t adaptive_lid)
{
	struct routes *routes = sim_routes(probe->sim);

	for (lid_t lid = 0; lid <= (routes->top | 15); lid++) {
		uint8_t *entry = memset(probe->data + lid % 16 * MELLANOX_ENTRY_SIZE, 0,
					MELLANOX_ENTRY_SIZE);

		field_put(entry, MELLANOX_ENTRY_STATE,
			  lid == adaptive_lid ? ENTRY_FREE : ENTRY_STATIC);
		entry[1] = routes_port(routes, probe->fabric->ports[port].node, lid);
		if (lid % 16 == 15)
			ck_assert(!probe_set(probe, port, MELLANOX_ATTR_ADAPTIVE_LFT, lid / 16,
					     ADAPTIVE_BLOCK_SIZE));
	}
	shared_release(routes);
}

/* Gives one host's LID that group on one switch. */
static void adapt(struct probe *probe, const char *name, port_id host, uint8_t ports)
{
	port_id port = probe_port(probe, name, 0);
	lid_t lid = probe_lid(host);

	ck_assert(!set_group(probe, port, ports));
	if (is_omnipath(probe)) {
		ck_assert(!change(probe, port, OPA_ATTR_PORT_GROUP_FORWARDING, ONE | lid / 64,
				  field_at(FIELD(0, 0, 8), lid % 64), 0));
		ck_assert(!set_info(probe, port, OPA_SWITCH_PORT_GROUP_TOP, 1));
		ck_assert(!set_info(probe, port, OPA_SWITCH_ADAPTIVE_ENABLED, 1));
		return;
	}
	copy_plain_table(probe, port, lid);
	ck_assert(!change(probe, host, UMAD_SM_ATTR_MLNX_EXT_PORT_INFO, 1,
			  MELLANOX_PORT_REORDERED_SLS, ALL_SLS));
	ck_assert(!set_info(probe, port, MELLANOX_STATIC_TRANSPORTS, TRANSPORT_UD | TRANSPORT_UC));
	ck_assert(!set_info(probe, port, MELLANOX_ADAPTIVE_ENABLED, 1));
}

static bool arrives(struct probe *probe, struct sim_packet packet)
{
	packet.from = probe->port;
	packet.to = probe_lid(probe_host(probe, 7));
	packet.pkey = 0xffff;
	struct sim_delivery delivery = sim_send_packet(probe->sim, &packet);

	g_free(delivery.receivers);
	return delivery.count;
}

static unsigned count_uplinks_used(struct probe *probe, bool ordered)
{
	port_id first = probe_port(probe, "leaf0", 3);

	for (port_id port = first; port <= first + 1; port++)
		sim_set_counter(probe->sim, port, COUNTER_XMIT_PACKETS, 0);
	for (unsigned i = 0; i < 32; i++)
		ck_assert(arrives(probe, (struct sim_packet){ .ordered = ordered }));
	return !!sim_counter(probe->sim, first, COUNTER_XMIT_PACKETS) +
	       !!sim_counter(probe->sim, first + 1, COUNTER_XMIT_PACKETS);
}

START_TEST(packets_spread_over_a_group_and_go_round_a_cut)
{
	for (enum dialect dialect = 0; dialect < DIALECT_COUNT; dialect++) {
		struct probe *probe = tree(dialect);
		port_id leaf = probe_port(probe, "leaf0", 0);
		struct routes *routes = sim_routes(probe->sim);
		unsigned own = routes_port(routes, probe->fabric->ports[leaf].node,
					   probe_lid(probe_host(probe, 7)));

		shared_release(routes);
		ck_assert_uint_eq(count_uplinks_used(probe, false), 1);
		adapt(probe, "leaf0", probe_host(probe, 7), 0x18);
		ck_assert_uint_eq(count_uplinks_used(probe, false), 2);
		ck_assert_uint_eq(count_uplinks_used(probe, true), 1);
		ck_assert_uint_eq(probe_stats(probe).unsafe_choices, 0);

		sim_cut(probe->sim, leaf + own);
		ck_assert(arrives(probe, (struct sim_packet){ .every_way = true }));
		ck_assert_int_eq(arrives(probe, (struct sim_packet){ .ordered = true }),
				 is_omnipath(probe));
		if (!is_omnipath(probe))
			set_info(probe, leaf, MELLANOX_RECOVERY_ENABLED, 1);
		ck_assert(arrives(probe, (struct sim_packet){ .ordered = true }));
		sim_reboot(probe->sim, probe->fabric->ports[leaf].node);
		ck_assert_uint_eq(sim_adaptive_facts(probe->sim).switches, 0);
		probe_free(probe);
	}
}
END_TEST

START_TEST(a_fault_in_one_choice_is_caught)
{
	for (enum dialect dialect = 0; dialect < DIALECT_COUNT; dialect++) {
		struct probe *probe = tree(dialect);
		port_id host = probe_host(probe, 7);

		adapt(probe, "leaf0", host, 0x1c);
		ck_assert(!arrives(probe, (struct sim_packet){ .every_way = true }));
		set_group(probe, probe_port(probe, "leaf0", 0), 0x18);
		adapt(probe, "leaf1", host, 0x18);
		adapt(probe, "spine0", host, 0x12);
		adapt(probe, "spine1", host, 0x10);
		ck_assert_uint_eq(probe_stats(probe).credit_loops, 0);
		set_group(probe, probe_port(probe, "spine1", 0), 0x14);
		ck_assert_uint_eq(probe_stats(probe).credit_loops, 1);
		set_group(probe, probe_port(probe, "spine1", 0), 0);
		ck_assert_contains(probe_stats(probe).first_unsafe, "its group is empty");
		probe_free(probe);
	}
}
END_TEST

START_TEST(reordering_needs_the_receivers_consent)
{
	struct probe *probe = tree(DIALECT_INFINIBAND);

	adapt(probe, "leaf0", probe_host(probe, 7), 0x18);
	change(probe, probe_host(probe, 7), UMAD_SM_ATTR_MLNX_EXT_PORT_INFO, 1,
	       MELLANOX_PORT_REORDERED_SLS, 1);
	ck_assert_contains(probe_stats(probe).first_unsafe, "has not been told");
	sim_reset_stats(probe->sim);
	set_info(probe, probe_port(probe, "leaf0", 0), MELLANOX_STATIC_TRANSPORTS, 0);
	ck_assert_contains(probe_stats(probe).first_unsafe, "UD and UC");
	sim_reset_stats(probe->sim);
	set_info(probe, probe_port(probe, "leaf1", 0), MELLANOX_RECOVERY_ENABLED, 1);
	ck_assert_contains(probe_stats(probe).first_unsafe, "above GroupTop");
	probe_free(probe);
}
END_TEST

START_TEST(infiniband_refuses_what_a_switch_lacks)
{
	struct probe *probe = tree(DIALECT_INFINIBAND);
	port_id leaf = probe_port(probe, "leaf0", 0);

	sim_set_adaptive(probe->sim, NO_NODE, true, 4);
	ck_assert_bad(set_info(probe, leaf, MELLANOX_GROUP_TOP, 4), SIM_REFUSED_VALUE);
	ck_assert_bad(set_info(probe, leaf, MELLANOX_EXTRA_SUBGROUPS, 2), SIM_REFUSED_VALUE);
	ck_assert_bad(set_info(probe, leaf, MELLANOX_NOTIFICATIONS_ENABLED, 1), SIM_REFUSED_VALUE);
	ck_assert_bad(set_group(probe, leaf, 1), SIM_REFUSED_VALUE);
	ck_assert_bad(set_group(probe, leaf, 0x20), SIM_REFUSED_VALUE);
	ck_assert_bad(probe_get(probe, leaf, MELLANOX_ATTR_ADAPTIVE_GROUPS, 2),
		      SIM_REFUSED_MODIFIER);
	ck_assert_bad(probe_get(probe, leaf, MELLANOX_ATTR_ADAPTIVE_LFT, 1 << 24),
		      SIM_REFUSED_MODIFIER);

	adapt(probe, "leaf0", probe_host(probe, 7), 0x18);
	set_info(probe, leaf, MELLANOX_NO_FALLBACK, 1);
	ck_assert_bad(probe_route(probe, leaf, 1, 1), SIM_REFUSED_STATE);
	set_info(probe, leaf, MELLANOX_NO_FALLBACK, 0);
	ck_assert_int_eq(probe_route(probe, leaf, 1, 1), 0);
	ck_assert_uint_eq(sim_adaptive_facts(probe->sim).switches, 0);

	sim_set_adaptive(probe->sim, NO_NODE, false, 0);
	ck_assert_refused(probe, probe_get(probe, leaf, MELLANOX_ATTR_ADAPTIVE_INFO, 0),
			  UMAD_STATUS_ATTR_NOT_SUPPORTED, SIM_REFUSED_UNSUPPORTED);
	probe_free(probe);
}
END_TEST

START_TEST(omnipath_refuses_what_a_switch_lacks)
{
	struct probe *probe = tree(DIALECT_OMNIPATH);
	port_id leaf = probe_port(probe, "leaf0", 0);

	sim_set_adaptive(probe->sim, NO_NODE, true, 4);
	ck_assert_bad(set_info(probe, leaf, OPA_SWITCH_PORT_GROUP_TOP, 5), SIM_REFUSED_VALUE);
	ck_assert_bad(set_group(probe, leaf, 0x20), SIM_REFUSED_VALUE);
	ck_assert_bad(probe_get(probe, leaf, OPA_ATTR_PORT_GROUP_FORWARDING, ONE | 128),
		      SIM_REFUSED_MODIFIER);
	sim_set_adaptive(probe->sim, NO_NODE, false, 0);
	ck_assert_bad(set_info(probe, leaf, OPA_SWITCH_ADAPTIVE_ENABLED, 1), SIM_REFUSED_VALUE);
	probe_free(probe);
}
END_TEST

SUITE("adaptive devices", packets_spread_over_a_group_and_go_round_a_cut,
      a_fault_in_one_choice_is_caught, reordering_needs_the_receivers_consent,
      infiniband_refuses_what_a_switch_lacks, omnipath_refuses_what_a_switch_lacks)
