#include <errno.h>
#include <glib.h>

#include "ib/attr_ib.h"
#include "tests/support/probe.h"
#include "tests/support/suite.h"

#define ck_assert_bad(call, reason) ck_assert_refused(probe, call, SMP_STATUS_BAD_VALUE, reason)

static const char small[] = "Hca 2 \"a\"\n[1] \"s\"[1] # 4xNDR\n[2] \"s\"[3] # 4xNDR\n\n"
			    "Hca 1 \"b\"\n[1] \"s\"[2] # 4xFDR10\n\n"
			    "Switch 4 \"s\" # base port 0 lid 0\n[1] \"a\"[1] # 4xNDR\n"
			    "[2] \"b\"[1] # 4xFDR10\n[3] \"a\"[2] # 4xNDR\n";

static struct probe *tree(void)
{
	return probe_new("fattree2:4", (struct sim_options){ 0 });
}

START_TEST(states_go_in_order)
{
	struct probe *probe = tree();
	port_id host = probe_host(probe, 1), far = probe->fabric->ports[host].peer;

	probe_configure(probe);
	ck_assert_bad(probe_change(probe, host, IB_PORT_STATE, PORT_ACTIVE), SIM_REFUSED_STATE);
	ck_assert_bad(probe_change(probe, host, IB_PORT_STATE, PORT_INIT), SIM_REFUSED_SAME_STATE);
	ck_assert_bad(probe_change(probe, host, IB_PORT_PHYSICAL_STATE, 5), SIM_REFUSED_VALUE);
	ck_assert_int_eq(probe_change(probe, host, IB_PORT_STATE, PORT_ARMED), 0);
	ck_assert_bad(probe_change(probe, host, IB_PORT_STATE, PORT_ACTIVE), SIM_REFUSED_STATE);
	ck_assert_contains(probe_stats(probe).last_refusal, "node00001");
	ck_assert_int_eq(probe_change(probe, far, IB_PORT_STATE, PORT_ARMED), 0);
	ck_assert_int_eq(probe_change(probe, host, IB_PORT_STATE, PORT_ACTIVE), 0);

	probe_read_port(probe, host);
	field_put(probe->data, IB_PORT_STATE, PORT_ACTIVE);
	field_put(probe->data, IB_PORT_SUBNET_TIMEOUT, 3);
	ck_assert_bad(probe_write_port(probe, host), SIM_REFUSED_SAME_STATE);
	ck_assert_int_eq(field_get(probe->data, IB_PORT_SUBNET_TIMEOUT), 18);
	ck_assert_bad(probe_change(probe, host, IB_PORT_NEIGHBOR_MTU, 2), SIM_REFUSED_STATE);

	ck_assert_int_eq(probe_change(probe, far, IB_PORT_STATE, PORT_DOWN), 0);
	ck_assert_int_eq(probe_field(probe, host, IB_PORT_STATE), PORT_INIT);
	ck_assert_int_eq(probe_change(probe, far, IB_PORT_PHYSICAL_STATE, PHYSICAL_DISABLED), 0);
	ck_assert_int_eq(probe_field(probe, far, IB_PORT_PHYSICAL_STATE), PHYSICAL_DISABLED);
	ck_assert_int_eq(probe_field(probe, host, IB_PORT_STATE), PORT_DOWN);
	ck_assert_int_eq(probe_change(probe, far, IB_PORT_PHYSICAL_STATE, PHYSICAL_POLLING), 0);
	ck_assert_int_eq(probe_field(probe, host, IB_PORT_STATE), PORT_INIT);
	probe_free(probe);
}
END_TEST

START_TEST(bad_port_values_are_refused)
{
	static const struct {
		uint32_t field, value;
	} bad[] = {
		{ IB_PORT_LID, 0 },
		{ IB_PORT_LID, 0xc000 },
		{ IB_PORT_SM_LID, 0 },
		{ IB_PORT_LMC, 7 },
		{ IB_PORT_NEIGHBOR_MTU, 0 },
		{ IB_PORT_NEIGHBOR_MTU, 6 },
		{ IB_PORT_OPERATIONAL_VLS, 5 },
		{ IB_PORT_OPERATIONAL_VLS, 9 },
		{ IB_PORT_WIDTH_ENABLED, 8 },
		{ IB_PORT_SPEED_ENABLED, 8 },
		{ IB_PORT_STATE, 5 },
		{ IB_PORT_DOWN_DEFAULT_STATE, 3 },
	};
	struct probe *probe = tree();
	char texts[SIM_REFUSALS_KEPT][SIM_TEXT_SIZE];

	probe_configure(probe);
	for (unsigned round = 0; round < 3; round++)
		for (unsigned i = 0; i < G_N_ELEMENTS(bad); i++)
			ck_assert_bad(probe_change(probe, probe_host(probe, 1), bad[i].field,
						   bad[i].value),
				      SIM_REFUSED_VALUE);
	ck_assert_int_eq(sim_refusals(probe->sim, texts, SIM_REFUSALS_KEPT), SIM_REFUSALS_KEPT);
	ck_assert_contains(texts[SIM_REFUSALS_KEPT - 1], "default state");
	ck_assert_str_eq(sim_refusal_name(SIM_REFUSED_VALUE), "value");
	sim_reset_stats(probe->sim);
	ck_assert_int_eq(sim_refusals(probe->sim, texts, SIM_REFUSALS_KEPT), 0);
	probe_free(probe);
}
END_TEST

START_TEST(special_ports_keep_their_rules)
{
	struct probe *probe = probe_new(small, (struct sim_options){ 0 });
	port_id port0 = probe_port(probe, "s", 0), second = probe_port(probe, "a", 2);
	struct fabric *seen = fabric_copy(probe->fabric);

	for (port_id port = port0; port <= port0 + 2; port++) {
		probe_get(probe, port, UMAD_SM_ATTR_PORT_INFO, port - port0);
		attr_read_port_info(seen, port, probe->data);
	}
	ck_assert_int_eq(seen->ports[port0 + 1].rate.speed, SPEED_NDR);
	ck_assert_int_eq(seen->ports[port0 + 2].rate.speed, SPEED_QDR);
	probe_get(probe, port0, UMAD_SM_ATTR_MLNX_EXT_PORT_INFO, 2);
	ck_assert_int_eq(probe->data[15], 1);

	probe_read_port(probe, port0);
	field_put(probe->data, IB_PORT_LID, 8);
	field_put(probe->data, IB_PORT_SM_LID, 1);
	ck_assert_int_eq(probe_write_port(probe, port0), 0);
	ck_assert_bad(probe_change(probe, port0, IB_PORT_STATE, PORT_ARMED), SIM_REFUSED_VALUE);
	ck_assert_bad(probe_change(probe, port0, IB_PORT_LMC, 1), SIM_REFUSED_VALUE);
	ck_assert_bad(probe_change(probe, second, IB_PORT_LID, 9), SIM_REFUSED_MODIFIER);
	shared_release(seen);
	probe_free(probe);
}
END_TEST

START_TEST(enabled_rates_apply_at_the_next_training)
{
	struct probe *probe = tree();
	port_id up = probe_port(probe, "leaf0", 3);

	ck_assert_int_eq(probe_change(probe, up, IB_PORT_WIDTH_ENABLED, 1), 0);
	ck_assert_int_eq(probe_field(probe, up, IB_PORT_WIDTH_ACTIVE), 2);
	probe_change(probe, up, IB_PORT_STATE, PORT_DOWN);
	ck_assert_int_eq(probe_field(probe, up, IB_PORT_WIDTH_ACTIVE), 1);
	probe_change(probe, up, IB_PORT_WIDTH_ENABLED, 255);
	probe_change(probe, up, IB_PORT_STATE, PORT_DOWN);
	ck_assert_int_eq(probe_field(probe, up, IB_PORT_WIDTH_ACTIVE), 2);
	probe_free(probe);
}
END_TEST

START_TEST(tables_have_their_capacities)
{
	static const struct {
		uint16_t attribute;
		uint32_t last, beyond;
	} tables[] = {
		{ UMAD_SM_ATTR_LINEAR_FT, 767, 768 },
		{ UMAD_SM_ATTR_MCAST_FT, 127, 128 },
		{ UMAD_SM_ATTR_MCAST_FT, 0, 1 << 28 },
		{ UMAD_SM_ATTR_PKEY_TABLE, 4 << 16, 5 << 16 },
		{ UMAD_SM_ATTR_PKEY_TABLE, 1 << 16, 1 << 16 | 1 },
		{ UMAD_SM_ATTR_SLVL_TABLE, 0x404, 0x504 },
		{ UMAD_SM_ATTR_VL_ARB_TABLE, 3 << 16 | 1, 4 << 16 | 1 },
		{ UMAD_SM_ATTR_GUID_INFO, 0, 1 },
		{ UMAD_SM_ATTR_PORT_INFO, 4, 5 },
	};
	struct probe *probe = tree();
	port_id leaf = probe_port(probe, "leaf0", 0);

	for (unsigned i = 0; i < G_N_ELEMENTS(tables); i++) {
		ck_assert_int_eq(probe_get(probe, leaf, tables[i].attribute, tables[i].last), 0);
		ck_assert_bad(probe_set(probe, leaf, tables[i].attribute, tables[i].beyond, 64),
			      SIM_REFUSED_MODIFIER);
	}
	ck_assert_bad(probe_pkey(probe, leaf, 8, 0x8001), SIM_REFUSED_VALUE);
	for (unsigned i = 0; i < 2; i++) {
		probe_get(probe, leaf, UMAD_SM_ATTR_SWITCH_INFO, 0);
		field_put(probe->data, i ? IB_SWITCH_LINEAR_TOP : IB_SWITCH_MULTICAST_TOP, 0xd000);
		ck_assert_bad(probe_set(probe, leaf, UMAD_SM_ATTR_SWITCH_INFO, 0, 64),
			      SIM_REFUSED_VALUE);
	}
	ck_assert_refused(probe, probe_get(probe, probe->port, UMAD_SM_ATTR_LINEAR_FT, 0), 0x0c,
			  SIM_REFUSED_UNSUPPORTED);
	ck_assert_refused(probe, probe_set(probe, leaf, UMAD_SM_ATTR_NODE_INFO, 0, 64), 0x0c,
			  SIM_REFUSED_UNSUPPORTED);
	ck_assert_int_eq(probe_stats(probe).sets[UMAD_SM_ATTR_MCAST_FT], 2);
	probe_free(probe);
}
END_TEST

START_TEST(an_m_key_guards_until_its_lease_ends)
{
	struct probe *probe = tree();
	port_id host = probe_host(probe, 3);

	probe_configure(probe);
	probe_read_port(probe, host);
	field_put(probe->data, IB_PORT_M_KEY, 77);
	field_put(probe->data, IB_PORT_M_KEY_PROTECTION, 1);
	field_put(probe->data, IB_PORT_M_KEY_LEASE, 60);
	probe_write_port(probe, host);
	ck_assert_int_eq(probe_read_port(probe, host), 0);
	ck_assert_int_eq(field_get(probe->data, IB_PORT_M_KEY), 0);
	ck_assert_refused(probe, probe_write_port(probe, host), -ETIMEDOUT, SIM_REFUSED_M_KEY);
	ck_assert_int_eq(probe_field(probe, host, IB_PORT_M_KEY_VIOLATIONS), 1);
	ck_assert_int_eq(probe_stats(probe).traps, 1);

	probe->m_key = 77;
	ck_assert_int_eq(probe_change(probe, host, IB_PORT_M_KEY_PROTECTION, 2), 0);
	sim_advance(probe->sim, SECONDS(100));
	probe->m_key = 0;
	ck_assert_refused(probe, probe_read_port(probe, host), -ETIMEDOUT, SIM_REFUSED_M_KEY);
	sim_advance(probe->sim, SECONDS(59));
	ck_assert_int_eq(probe_read_port(probe, host), -ETIMEDOUT);
	sim_advance(probe->sim, SECONDS(1));
	ck_assert_int_eq(probe_read_port(probe, host), 0);
	ck_assert_int_eq(field_get(probe->data, IB_PORT_M_KEY), 77);
	probe_free(probe);
}
END_TEST

START_TEST(packets_keep_to_lanes_in_operation)
{
	struct probe *probe = tree();
	port_id from = probe_host(probe, 0), to = probe_host(probe, 1);
	port_id out = probe->fabric->ports[to].peer;

	probe_bring_up(probe);
	ck_assert_str_eq(probe_packet(probe, from, to, PKEY_DEFAULT, 3), "");
	probe_change(probe, out, IB_PORT_OPERATIONAL_VLS, 1);
	ck_assert_contains(probe_packet(probe, from, to, PKEY_DEFAULT, 3), "not in operation");
	memset(probe->data, 0, IB_SL2VL_SIZE);
	ck_assert_int_eq(probe_set(probe, out, UMAD_SM_ATTR_SLVL_TABLE, 0x30000, IB_SL2VL_SIZE), 0);
	ck_assert_str_eq(probe_packet(probe, from, to, PKEY_DEFAULT, 3), "");
	probe_free(probe);
}
END_TEST

START_TEST(a_switch_may_run_the_manager)
{
	struct probe *probe = tree();

	ck_assert_ptr_null(sim_attach(probe->sim, probe_port(probe, "spine0", 1), NULL, NULL));
	sim_detach(probe->endpoint);
	probe->port = probe_port(probe, "spine0", 0);
	probe->endpoint = sim_attach(probe->sim, probe->port, NULL, NULL);
	sim_register(probe->endpoint, &(struct sim_agent){ 0 });
	probe_bring_up(probe);
	ck_assert_str_eq(probe_packet(probe, probe->port, probe_host(probe, 5), PKEY_DEFAULT, 0),
			 "");
	ck_assert_str_eq(probe_packet(probe, probe_host(probe, 5), probe->port, PKEY_DEFAULT, 0),
			 "");
	probe_free(probe);
}
END_TEST

START_TEST(fdr10_that_is_turned_off_is_gone_at_the_next_training)
{
	struct probe *own = probe_new("fattree2:4,rate=4xFDR10", (struct sim_options){ 0 });
	port_id port = probe_host(own, 1);
	const uint8_t off[64] = { [3] = 1 }, beyond[64] = { [3] = 1, [11] = 2 };

	memcpy(own->data, beyond, sizeof(beyond));
	ck_assert_refused(own, probe_set(own, port, UMAD_SM_ATTR_MLNX_EXT_PORT_INFO, 1, 64),
			  SMP_STATUS_BAD_VALUE, SIM_REFUSED_VALUE);
	memcpy(own->data, off, sizeof(off));
	ck_assert_int_eq(probe_set(own, port, UMAD_SM_ATTR_MLNX_EXT_PORT_INFO, 1, 64), 0);
	ck_assert(own->data[7] == 1 && own->data[11] == 0 && own->data[15] == 1);
	sim_cut(own->sim, port);
	sim_restore(own->sim, port);
	ck_assert_int_eq(probe_get(own, port, UMAD_SM_ATTR_MLNX_EXT_PORT_INFO, 1), 0);
	ck_assert_uint_eq(own->data[15], 0);
	probe_free(own);
}
END_TEST

SUITE("simulated InfiniBand", states_go_in_order, bad_port_values_are_refused,
      special_ports_keep_their_rules, enabled_rates_apply_at_the_next_training,
      tables_have_their_capacities, an_m_key_guards_until_its_lease_ends,
      packets_keep_to_lanes_in_operation, a_switch_may_run_the_manager,
      fdr10_that_is_turned_off_is_gone_at_the_next_training)
