#include <errno.h>
#include <glib.h>

#include "ib/attr_opa.h"
#include "tests/support/probe.h"
#include "tests/support/suite.h"

#define ck_assert_bad(call, reason) ck_assert_refused(probe, call, SMP_STATUS_BAD_VALUE, reason)
#define COUNT(n) ((uint32_t)(n) << OPA_COUNT_SHIFT)

static struct probe *tree(void)
{
	return probe_new("fattree2:4", (struct sim_options){ .dialect = DIALECT_OMNIPATH });
}

static int set_state(struct probe *probe, port_id port, unsigned state, unsigned physical)
{
	memset(probe->data, 0, OPA_PORT_STATE_INFO_SIZE);
	field_put(probe->data, OPA_STATE_LOGICAL, state);
	field_put(probe->data, OPA_STATE_PHYSICAL, physical);
	return probe_set(probe, port, OPA_ATTR_PORT_STATE_INFO,
			 COUNT(1) | probe->fabric->ports[port].number, OPA_PORT_STATE_INFO_SIZE);
}

START_TEST(ports_come_up_by_the_drivers_rules)
{
	struct probe *probe = tree();
	port_id host = probe_host(probe, 1), far = probe->fabric->ports[host].peer;

	ck_assert_bad(set_state(probe, host, PORT_ARMED, 0), SIM_REFUSED_STATE);
	probe_configure(probe);
	ck_assert_int_eq(probe_field(probe, far, OPA_PORT_NEIGHBOR_GUID),
			 node_of(probe->fabric, host)->guid);
	ck_assert_int_eq(set_state(probe, far, 0, PHYSICAL_POLLING), 0);
	ck_assert_bad(set_state(probe, host, PORT_ARMED, 0), SIM_REFUSED_STATE);
	ck_assert_contains(probe_stats(probe).last_refusal, "configuration");
	probe_configure(probe);
	ck_assert_bad(set_state(probe, host, PORT_ARMED, PHYSICAL_POLLING), SIM_REFUSED_VALUE);
	ck_assert_bad(set_state(probe, host, PORT_ACTIVE, 0), SIM_REFUSED_STATE);
	ck_assert_int_eq(probe_change(probe, host, OPA_PORT_ACTIVE_OPTIMIZE, 1), 0);
	ck_assert_int_eq(set_state(probe, far, PORT_ARMED, 0), 0);
	ck_assert_bad(set_state(probe, far, PORT_ACTIVE, 0), SIM_REFUSED_NEIGHBOR);
	ck_assert_int_eq(set_state(probe, host, PORT_ARMED, 0), 0);
	ck_assert_bad(set_state(probe, far, PORT_ACTIVE, 0), SIM_REFUSED_NEIGHBOR);
	ck_assert_int_eq(set_state(probe, far, PORT_ACTIVE, 0), 0);
	ck_assert_int_eq(probe_field(probe, host, OPA_PORT_STATE), PORT_ACTIVE);
	ck_assert_int_eq(set_state(probe, host, PORT_ACTIVE, 0), 0);

	ck_assert_bad(set_state(probe, host, PORT_DOWN, 0), SIM_REFUSED_STATE);
	ck_assert_bad(probe_set(probe, host, OPA_ATTR_SC_TO_VLT, COUNT(1), 32), SIM_REFUSED_STATE);
	ck_assert_bad(probe_set(probe, host, OPA_ATTR_SC_TO_VLNT, COUNT(1), 32), SIM_REFUSED_STATE);
	ck_assert_bad(probe_change(probe, host, OPA_PORT_LID, 0), SIM_REFUSED_VALUE);
	ck_assert_bad(probe_change(probe, host, OPA_PORT_SM_LID, 1 << 24), SIM_REFUSED_VALUE);
	ck_assert_bad(probe_change(probe, host, OPA_PORT_NEIGHBOR_MTU, 8), SIM_REFUSED_VALUE);
	ck_assert_bad(probe_change(probe, host, OPA_PORT_OPERATIONAL_VLS, 9), SIM_REFUSED_VALUE);
	ck_assert_bad(probe_change(probe, host, OPA_PORT_WIDTH_ENABLED, 16), SIM_REFUSED_VALUE);
	probe_free(probe);
}
END_TEST

START_TEST(smps_need_the_management_pkey)
{
	struct probe *probe = tree();
	port_id leaf = probe_port(probe, "leaf0", 0);

	probe->pkey_index = 0;
	ck_assert_refused(probe, probe_read_port(probe, probe->port), -ETIMEDOUT,
			  SIM_REFUSED_P_KEY);
	probe->pkey_index = OPA_PKEY_INDEX_LIMITED;
	ck_assert_int_eq(probe_read_port(probe, probe->port), 0);
	ck_assert_refused(probe, probe_read_port(probe, leaf), -ETIMEDOUT, SIM_REFUSED_P_KEY);
	ck_assert_bad(probe_pkey(probe, probe->port, OPA_PKEY_INDEX_LIMITED, 0), SIM_REFUSED_VALUE);

	sim_allow_management(probe->sim, probe->port, false);
	ck_assert_int_eq(probe_field(probe, probe->port, OPA_PORT_MANAGEMENT_ALLOWED), 0);
	probe_get(probe, probe->port, UMAD_SM_ATTR_PKEY_TABLE, COUNT(1));
	ck_assert_int_eq(field_get(probe->data, FIELD(4, 0, 16)), 0);
	probe_pkey(probe, probe->port, OPA_PKEY_INDEX_FULL, 0xffff);
	probe->pkey_index = OPA_PKEY_INDEX_FULL;
	ck_assert_refused(probe, probe_read_port(probe, leaf), -ETIMEDOUT, SIM_REFUSED_P_KEY);
	probe_free(probe);
}
END_TEST

START_TEST(only_node_info_is_served_in_the_old_format)
{
	struct probe *probe = tree();

	for (unsigned attribute = UMAD_SM_ATTR_NODE_DESC; attribute <= UMAD_SM_ATTR_NODE_INFO;
	     attribute++) {
		struct umad_smp smp = { 1,
					UMAD_CLASS_SUBN_DIRECTED_ROUTE,
					1,
					UMAD_METHOD_GET,
					.attr_id = htobe16(attribute),
					.dr_slid = 0xffff,
					.dr_dlid = 0xffff };
		bool served = attribute == UMAD_SM_ATTR_NODE_INFO;

		ck_assert_int_eq(
			probe_exchange(probe, (uint8_t *)&smp, sizeof(smp), LID_PERMISSIVE), 256);
		ck_assert_int_eq(be16toh(smp.status), served ? 0x8000 : 0x800c);
		ck_assert_int_eq(smp.data[0], served ? OPA_VERSION : 0);
	}
	probe_free(probe);
}
END_TEST

START_TEST(requests_cover_several_ports_and_blocks)
{
	struct probe *probe = tree();
	port_id leaf = probe_port(probe, "leaf0", 0);
	uint8_t held[SIM_ATTRIBUTE_MAX];

	ck_assert_int_eq(probe_get(probe, leaf, UMAD_SM_ATTR_PORT_INFO, COUNT(5)), 0);
	ck_assert_int_eq(probe->length, 5 * 248);
	ck_assert_int_eq(field_get(probe->data + 3 * 248, OPA_PORT_NEIGHBOR_IS_SWITCH), 1);
	ck_assert_bad(probe_get(probe, leaf, UMAD_SM_ATTR_PORT_INFO, COUNT(5) | 1),
		      SIM_REFUSED_MODIFIER);
	ck_assert_bad(probe_get(probe, leaf, UMAD_SM_ATTR_PORT_INFO, 1), SIM_REFUSED_MODIFIER);
	ck_assert_bad(probe_get(probe, probe->port, UMAD_SM_ATTR_PORT_INFO, COUNT(2)),
		      SIM_REFUSED_MODIFIER);
	ck_assert_bad(probe_get(probe, leaf, UMAD_SM_ATTR_LINEAR_FT, COUNT(30)),
		      SIM_REFUSED_MODIFIER);
	ck_assert_bad(probe_get(probe, leaf, UMAD_SM_ATTR_NODE_INFO, 1), SIM_REFUSED_MODIFIER);
	ck_assert_bad(probe_set(probe, leaf, UMAD_SM_ATTR_LINEAR_FT, COUNT(2), 64),
		      SIM_REFUSED_VALUE);

	memset(probe->data, 3, sizeof(probe->data));
	ck_assert_int_eq(probe_set(probe, leaf, UMAD_SM_ATTR_LINEAR_FT, COUNT(29) | 1, 29 * 64), 0);
	ck_assert_int_eq(sim_read(probe->sim, leaf, UMAD_SM_ATTR_LINEAR_FT, COUNT(2) | 29, held),
			 128);
	ck_assert(held[63] == 3 && held[64] == NO_ROUTE);
	ck_assert_int_eq(probe_set(probe, leaf, OPA_ATTR_SC_TO_SC, 0x01030101, 32), 0);
	sim_read(probe->sim, leaf, OPA_ATTR_SC_TO_SC, COUNT(1) | 0x402, held);
	ck_assert_int_eq(held[9], 3);
	ck_assert_int_eq(
		probe_set(probe, leaf, OPA_ATTR_SC_TO_VLT, COUNT(1) | OPA_ALL_PORTS | 2, 32), 0);
	sim_read(probe->sim, leaf, OPA_ATTR_SC_TO_VLT, COUNT(4) | 1, held);
	ck_assert(held[9] == 9 && held[3 * 32 + 9] == 3);
	ck_assert_bad(probe_set(probe, leaf, OPA_ATTR_BUFFER_CONTROL, COUNT(1) | 1, 136),
		      SIM_REFUSED_VALUE);

	probe->data[0] = 0x80;
	ck_assert_int_eq(probe_set(probe, leaf, UMAD_SM_ATTR_LED_INFO, COUNT(1) | 2, 8), 0);
	ck_assert_int_eq(probe_field(probe, leaf + 2, OPA_PORT_LED), 1);
	ck_assert_int_eq(probe_get(probe, leaf, UMAD_SM_ATTR_CABLE_INFO, 128 << 19 | 63 << 13 | 1),
			 0);
	ck_assert_bad(probe_get(probe, leaf, UMAD_SM_ATTR_CABLE_INFO, 100 << 19 | 63 << 13 | 1),
		      SIM_REFUSED_MODIFIER);
	probe_free(probe);
}
END_TEST

static uint8_t *segment(uint8_t *at, uint16_t attribute, uint32_t modifier, unsigned size)
{
	memset(at, 0, OPA_SEGMENT_HEADER_SIZE + size);
	field_put(at, OPA_SEGMENT_ATTRIBUTE, attribute);
	field_put(at, OPA_SEGMENT_WORDS, size / 8);
	field_put(at, OPA_SEGMENT_MODIFIER, modifier);
	return at + OPA_SEGMENT_HEADER_SIZE + size;
}

START_TEST(an_aggregate_stops_at_its_first_failure)
{
	struct probe *probe = tree();
	port_id host = probe_host(probe, 1);
	uint8_t held[SIM_ATTRIBUTE_MAX];

	for (unsigned unknown = 0; unknown < 2; unknown++) {
		uint8_t *second = segment(probe->data, OPA_ATTR_SL_TO_SC, 0, 32);
		uint8_t *end = segment(
			segment(second, unknown ? 0x77 : UMAD_SM_ATTR_PKEY_TABLE, COUNT(1), 64),
			OPA_ATTR_SC_TO_SL, 0, 32);

		ck_assert_int_eq(probe_set(probe, host, OPA_ATTR_AGGREGATE, 3, end - probe->data),
				 unknown ? 0x0c : 0x1c);
		ck_assert_int_eq(field_get(second, OPA_SEGMENT_ERROR), unknown);
	}
	sim_read(probe->sim, host, OPA_ATTR_SL_TO_SC, 0, held);
	ck_assert_int_eq(held[5], 0);
	sim_read(probe->sim, host, OPA_ATTR_SC_TO_SL, 0, held);
	ck_assert_int_eq(held[5], 5);
	segment(probe->data, OPA_ATTR_SL_TO_SC, 0, 32);
	ck_assert_bad(probe_set(probe, host, OPA_ATTR_AGGREGATE, 2, 40), SIM_REFUSED_VALUE);
	ck_assert_bad(probe_set(probe, host, OPA_ATTR_AGGREGATE, 1, 32), SIM_REFUSED_VALUE);
	ck_assert_bad(probe_set(probe, host, OPA_ATTR_AGGREGATE, 0, 40), SIM_REFUSED_MODIFIER);
	probe_free(probe);
}
END_TEST

START_TEST(a_lane_needs_every_one_of_its_tables)
{
	struct probe *probe = tree();
	port_id from = probe->port, to = probe_host(probe, 1);

	probe_bring_up(probe);
	ck_assert_str_eq(probe_packet(probe, from, to, PKEY_DEFAULT, 0), "");
	ck_assert_contains(probe_packet(probe, from, to, PKEY_DEFAULT, 15), "SC15");
	ck_assert_contains(probe_packet(probe, from, to, PKEY_DEFAULT, 9), "not in operation");
	ck_assert_contains(probe_packet(probe, from, to, PKEY_DEFAULT, 1), "no buffer space");
	memset(probe->data, 0, sizeof(probe->data));
	field_put(probe->data, OPA_BUFFER_DEDICATED(1), 10);
	probe_set(probe, from, OPA_ATTR_BUFFER_CONTROL, COUNT(1), OPA_BUFFER_CONTROL_SIZE);
	ck_assert_contains(probe_packet(probe, from, to, PKEY_DEFAULT, 1), "no weight");
	memset(probe->data, 1, sizeof(probe->data));
	probe_set(probe, from, UMAD_SM_ATTR_VL_ARB_TABLE, COUNT(1), OPA_ARBITRATION_SIZE);
	probe_change(probe, from, field_at(OPA_PORT_NEIGHBOR_MTU, 1), 0);
	ck_assert_contains(probe_packet(probe, from, to, PKEY_DEFAULT, 1), "MTU");
	probe_free(probe);

	probe = tree();
	memset(probe->data, 1, OPA_MAP_SIZE);
	probe_set(probe, to, OPA_ATTR_SC_TO_VLNT, COUNT(1), 32);
	probe_bring_up(probe);
	ck_assert_contains(probe_packet(probe, from, to, PKEY_DEFAULT, 0), "credits");
	probe_free(probe);
}
END_TEST

SUITE("simulated Omni-Path", ports_come_up_by_the_drivers_rules, smps_need_the_management_pkey,
      only_node_info_is_served_in_the_old_format, requests_cover_several_ports_and_blocks,
      an_aggregate_stops_at_its_first_failure, a_lane_needs_every_one_of_its_tables)
