#include <errno.h>
#include <glib.h>
#include <infiniband/umad_sa.h>
#include <infiniband/umad_sa_mcm.h>

#include "ib/attr_opa.h"
#include "ib/pma_ib.h"
#include "ib/pma_opa.h"
#include "tests/support/probe.h"
#include "tests/support/suite.h"

static struct probe *running(enum dialect dialect)
{
	struct probe *probe = probe_new("fattree2:4", (struct sim_options){ .dialect = dialect });

	probe_bring_up(probe);
	return probe;
}

static node_id node_at(const struct probe *probe, port_id port)
{
	return probe->fabric->ports[port].node;
}

static unsigned state_of(struct probe *probe, port_id port)
{
	return probe_field(probe, port, probe->layout->port.state);
}

static struct sim_endpoint *listen_for(struct probe *probe, uint8_t class, uint8_t version)
{
	struct sim_endpoint *endpoint = sim_attach(probe->sim, probe->port, NULL, NULL);

	sim_register(endpoint, &(struct sim_agent){ class, version, .methods = { UINT64_MAX } });
	return endpoint;
}

static void answer(struct probe *probe, struct sim_endpoint *endpoint, struct sim_message *message,
		   uint8_t method)
{
	((uint8_t *)message->mad)[offsetof(struct umad_hdr, method)] = method;
	message->address.pkey_index = probe->pkey_index;
	ck_assert_int_eq(sim_send(endpoint, message), 0);
	g_free(message);
}

/* Represses the next trap, and returns its number; 0 if none came. */
static unsigned take_trap(struct probe *probe, struct sim_endpoint *manager, port_id issuer)
{
	struct sim_message *trap;

	if (sim_receive(manager, &trap))
		return 0;

	const uint8_t *notice =
		trap->mad + PROBE_HEADER_SIZE + smp_format(sim_dialect(probe->sim))->routed_data;
	unsigned number = field_get(notice, probe->layout->notice.number);

	ck_assert_int_eq(field_get(notice, probe->layout->notice.issuer_lid), probe_lid(issuer));
	answer(probe, manager, trap, UMAD_METHOD_TRAP_REPRESS);
	return number;
}

START_TEST(traps_repeat_until_repressed)
{
	for (enum dialect dialect = 0; dialect < DIALECT_COUNT; dialect++) {
		struct probe *probe = running(dialect);
		port_id host = probe_host(probe, 7), leaf = probe_port(probe, "leaf3", 0);

		sim_cut(probe->sim, host);
		sim_advance(probe->sim, SECONDS(3));
		ck_assert_int_eq(probe_stats(probe).traps, 3);

		struct sim_endpoint *manager = listen_for(probe, UMAD_CLASS_SUBN_LID_ROUTED,
							  smp_format(dialect)->class_version);

		sim_advance(probe->sim, SECONDS(1));
		ck_assert_int_eq(take_trap(probe, manager, leaf), 128);
		ck_assert_uint_eq(sim_next_timer(probe->sim), NEVER);

		sim_raise_trap(probe->sim, leaf + 3, 129);
		ck_assert_int_eq(take_trap(probe, manager, leaf), 129);
		host = probe_host(probe, 4);
		sim_rename(probe->sim, node_at(probe, host), "new name");
		ck_assert_int_eq(take_trap(probe, manager, host), 144);
		probe_get(probe, host, UMAD_SM_ATTR_NODE_DESC, 0);
		ck_assert_str_eq((char *)probe->data, "new name");

		struct sim_endpoint *rival = sim_attach(probe->sim, host, NULL, NULL);

		sim_hold_issm(rival, true);
		ck_assert_int_eq(take_trap(probe, manager, host), 144);
		sim_hold_issm(manager, true);
		ck_assert_int_eq(take_trap(probe, manager, host), 0);
		sim_detach(rival);
		sim_detach(manager);
		probe_free(probe);
	}
}
END_TEST

START_TEST(cables_are_cut_degraded_and_swapped)
{
	for (enum dialect dialect = 0; dialect < DIALECT_COUNT; dialect++) {
		struct probe *probe = running(dialect);
		port_id a = probe_host(probe, 2), b = probe_host(probe, 7),
			leaf = probe_port(probe, "leaf1", 0);
		uint32_t changed = probe->layout->sw.port_state_change;
		struct sim_port_facts facts;

		probe_get(probe, leaf, UMAD_SM_ATTR_SWITCH_INFO, 0);
		ck_assert_int_eq(field_get(probe->data, changed), 0);
		ck_assert_int_eq(sim_cut(probe->sim, leaf), -EINVAL);
		sim_cut(probe->sim, a);
		probe_get(probe, leaf, UMAD_SM_ATTR_SWITCH_INFO, 0);
		ck_assert_int_eq(field_get(probe->data, changed), 1);
		ck_assert_contains(probe_packet(probe, b, a, PKEY_DEFAULT, 0), "down");
		sim_restore(probe->sim, leaf + 1);
		ck_assert_contains(probe_packet(probe, b, a, PKEY_DEFAULT, 0), "not Active");
		ck_assert_int_eq(sim_counter(probe->sim, a, COUNTER_LINK_DOWNED), 1);

		sim_degrade(probe->sim, b, (struct link_rate){ .width = 1 });
		sim_port_facts(probe->sim, b, &facts);
		ck_assert(facts.rate.width == 1 && facts.state == PORT_INIT &&
			  facts.lid == probe_lid(b));
		sim_degrade(probe->sim, b, (struct link_rate){ 0 });
		sim_port_facts(probe->sim, b, &facts);
		ck_assert_int_eq(facts.rate.width, 4);

		ck_assert_int_eq(sim_swap_cables(probe->sim, a, b), 0);

		struct fabric *live = sim_fabric(probe->sim);

		ck_assert_int_eq(live->ports[a].peer, probe->fabric->ports[b].peer);
		ck_assert_int_eq(live->ports[leaf + 1].peer, b);
		shared_release(live);
		probe_free(probe);
	}
}
END_TEST

START_TEST(nodes_are_rebooted_replaced_and_silenced)
{
	for (enum dialect dialect = 0; dialect < DIALECT_COUNT; dialect++) {
		struct probe *probe = running(dialect);
		port_id leaf = probe_port(probe, "leaf1", 0),
			spine = probe_port(probe, "spine0", 0);
		node_id id = node_at(probe, leaf);
		struct routes *routes;

		sim_silence(probe->sim, node_at(probe, spine), true);
		ck_assert_int_eq(probe_read_port(probe, spine), -ETIMEDOUT);
		ck_assert_int_eq(probe_read_port(probe, leaf), 0);
		sim_silence(probe->sim, node_at(probe, spine), false);

		sim_reboot(probe->sim, id);
		routes = sim_routes(probe->sim);
		ck_assert_int_eq(routes_port(routes, id, probe_lid(probe->port)), NO_ROUTE);
		ck_assert_int_eq(routes_port(routes, node_at(probe, spine), probe_lid(probe->port)),
				 1);
		shared_release(routes);
		ck_assert_int_eq(probe_field(probe, leaf, probe->layout->port.lid), 0);
		ck_assert_int_eq(state_of(probe, probe_host(probe, 2)), PORT_INIT);
		sim_power(probe->sim, id, false);
		ck_assert_int_eq(state_of(probe, probe_host(probe, 2)), PORT_DOWN);

		ck_assert_int_eq(sim_replace(probe->sim, id, 0), -EINVAL);
		ck_assert_int_eq(sim_replace(probe->sim, id, probe->fabric->nodes[0].guid),
				 -EEXIST);
		ck_assert_int_eq(sim_replace(probe->sim, id, 0x1234), 0);
		probe_get(probe, leaf, UMAD_SM_ATTR_NODE_INFO, 0);
		ck_assert_int_eq(field_get(probe->data, probe->layout->node.port_guid), 0x1234);
		sim_duplicate_guid(probe->sim, 5, 6);
		probe_get(probe, probe_host(probe, 5), UMAD_SM_ATTR_NODE_INFO, 0);
		ck_assert_int_eq(field_get(probe->data, probe->layout->node.port_guid),
				 probe->fabric->ports[probe_host(probe, 6)].guid);
		probe_free(probe);
	}
}
END_TEST

START_TEST(partitions_are_enforced)
{
	for (enum dialect dialect = 0; dialect < DIALECT_COUNT; dialect++) {
		struct probe *probe = running(dialect);
		port_id a = probe_host(probe, 2), b = probe_host(probe, 7);
		port_id near = probe->fabric->ports[a].peer, far = probe->fabric->ports[b].peer;

		ck_assert_contains(probe_packet(probe, a, b, 5, 0), "sender is not in");
		ck_assert_contains(probe_packet(probe, a - 1, b, PKEY_DEFAULT, 0), "no end port");
		probe_pkey(probe, a, 3, 0x8005);
		probe_change(probe, near, probe->layout->port.enforce_inbound, 1);
		probe_change(probe, far, probe->layout->port.enforce_outbound, 1);
		probe_pkey(probe, near, 3, 0x0005);
		ck_assert_contains(probe_packet(probe, a, b, 5, 0), "P_Key in");
		probe_pkey(probe, near, 3, 0x8005);
		ck_assert_contains(probe_packet(probe, a, b, 5, 0), "P_Key out");
		probe_pkey(probe, far, 3, 0x8005);
		ck_assert_contains(probe_packet(probe, a, b, 5, 0), "receiver has no");
		probe_pkey(probe, b, 3, 0x0005);
		ck_assert_str_eq(probe_packet(probe, a, b, 5, 0), "");
		probe_pkey(probe, a, 3, 0x0005);
		ck_assert_contains(probe_packet(probe, a, b, 5, 0), "receiver has no");
		ck_assert_int_eq(sim_counter(probe->sim, near, COUNTER_RCV_CONSTRAINT_ERRORS), 1);
		ck_assert_int_eq(sim_counter(probe->sim, b, COUNTER_RCV_PACKETS), 3);
		probe_free(probe);
	}
}
END_TEST

static struct sim_delivery send_to_group(struct probe *probe)
{
	struct sim_delivery delivery = sim_send_packet(
		probe->sim, &(struct sim_packet){
				    .from = probe->port, .to = MLID_FIRST, .pkey = PKEY_DEFAULT });

	g_clear_pointer(&delivery.receivers, g_free);
	return delivery;
}

START_TEST(multicast_follows_the_tables_and_may_loop)
{
	for (enum dialect dialect = 0; dialect < DIALECT_COUNT; dialect++) {
		struct probe *probe = running(dialect);
		port_id leaf0 = probe_port(probe, "leaf0", 0),
			leaf1 = probe_port(probe, "leaf1", 0);
		struct error loop;

		sim_watch(probe->sim, true);
		probe_group(probe, leaf0, 0x0e);
		probe_group(probe, leaf1, 0x1e);
		probe_group(probe, probe_port(probe, "spine0", 0), 0x06);
		ck_assert_int_eq(send_to_group(probe).count, 3);
		ck_assert_ptr_null(send_to_group(probe).dropped);
		ck_assert_int_eq(probe_stats(probe).credit_loops, 0);
		probe_group(probe, probe_port(probe, "spine1", 0), 0x06);
		ck_assert_contains(send_to_group(probe).dropped, "loop");
		ck_assert(sim_has_credit_loop(probe->sim, &loop));
		probe_free(probe);
	}
}
END_TEST

/* Grants the next join if it may create the group, or the group exists. */
static bool serve_join(struct probe *probe, struct sim_endpoint *sa, bool exists)
{
	struct sim_message *request;

	if (sim_receive(sa, &request))
		return false;

	struct umad_sa_packet *mad = (void *)request->mad;

	if (exists || be64toh(mad->comp_mask) == 0x130c7)
		((struct umad_sa_mcmember_record *)(void *)mad->data)->mlid = htobe16(0xc007);
	else
		mad->mad_hdr.status = htobe16(0x0600);
	answer(probe, sa, request,
	       (mad->mad_hdr.method == UMAD_METHOD_SET ? 1 : mad->mad_hdr.method) | 0x80);
	return true;
}

START_TEST(hosts_keep_their_groups)
{
	static const uint8_t mgid[16] = { 0xff, 0x12, [15] = 1 };

	for (enum dialect dialect = 0; dialect < DIALECT_COUNT; dialect++) {
		struct probe *probe = running(dialect);
		port_id host = probe_host(probe, 5);

		sim_join(probe->sim, host, mgid, 0xffff);
		struct sim_endpoint *sa =
			listen_for(probe, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION);

		sim_advance(probe->sim, SECONDS(2));
		ck_assert(serve_join(probe, sa, false) && !sim_joined(probe->sim, host, mgid));
		ck_assert(serve_join(probe, sa, false));
		ck_assert_int_eq(sim_joined(probe->sim, host, mgid), 0xc007);
		sim_advance(probe->sim, SECONDS(60));
		ck_assert(!serve_join(probe, sa, true));

		probe_change(probe, host, probe->layout->port.client_reregister, 1);
		ck_assert_int_eq(probe_field(probe, host, probe->layout->port.client_reregister),
				 0);
		ck_assert(serve_join(probe, sa, true) && sim_joined(probe->sim, host, mgid));
		sim_leave(probe->sim, host, mgid);
		ck_assert(serve_join(probe, sa, true) && !sim_joined(probe->sim, host, mgid));
		sim_detach(sa);
		probe_free(probe);
	}
}
END_TEST

START_TEST(ipoib_joins_the_broadcast_group)
{
	static const uint8_t mgid[16] = { 0xff, 0x12,	     0x40, 0x1b, 0xff,
					  0xff, [12] = 0xff, 0xff, 0xff, 0xff };
	struct probe *probe = probe_new("fattree2:4", (struct sim_options){ .ipoib = true });
	struct sim_endpoint *sa = listen_for(probe, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION);

	probe_bring_up(probe);
	sim_advance(probe->sim, SECONDS(1));
	while (serve_join(probe, sa, true))
		;
	for (unsigned host = 0; host < 8; host++)
		ck_assert_int_eq(sim_joined(probe->sim, probe_host(probe, host), mgid), 0xc007);
	sim_cut(probe->sim, probe_host(probe, 3));
	ck_assert_int_eq(sim_joined(probe->sim, probe_host(probe, 3), mgid), 0);
	sim_detach(sa);
	probe_free(probe);
}
END_TEST

static int ask_pma(struct probe *probe, uint8_t *mad, port_id port)
{
	int length = probe_exchange(probe, mad, 256, probe_lid(port));

	return length < 0 ? length : (int)field_get(mad, FIELD(4, 0, 16));
}

static void counters_decode(const struct counter_layout *layout, const void *data, uint64_t *values)
{
	for (unsigned i = 0; i < layout->count; i++)
		values[layout->fields[i].counter] = field_get(data, layout->fields[i].field);
}

START_TEST(infiniband_counters_stick_grow_and_clear)
{
	struct probe *probe = running(DIALECT_INFINIBAND);
	port_id leaf = probe_port(probe, "leaf2", 0);
	uint8_t mad[PROBE_MAD_SIZE], *data = mad + IB_PMA_DATA_OFFSET;
	uint64_t values[COUNTER_COUNT];

	sim_set_counter(probe->sim, leaf + 2, COUNTER_SYMBOL_ERRORS, 70000);
	sim_set_counter_rate(probe->sim, leaf + 2, COUNTER_XMIT_DATA, UINT64_C(1) << 32);
	sim_advance(probe->sim, SECONDS(2));
	probe_header(probe, mad, UMAD_CLASS_PERF_MGMT, UMAD_METHOD_GET, IB_PMA_PORT_COUNTERS, 0);
	field_put(data, IB_PMA_PORT, IB_PMA_ALL_PORTS);
	ck_assert_int_eq(ask_pma(probe, mad, leaf), 0);
	counters_decode(&ib_port_counters, data, values);
	ck_assert(values[COUNTER_SYMBOL_ERRORS] == 0xffff &&
		  values[COUNTER_XMIT_DATA] == UINT32_MAX);

	probe_header(probe, mad, UMAD_CLASS_PERF_MGMT, UMAD_METHOD_SET, IB_PMA_PORT_COUNTERS, 0);
	field_put(data, IB_PMA_PORT, 2);
	field_put(data, IB_PMA_SELECT, 0x0fff);
	ck_assert_int_eq(ask_pma(probe, mad, leaf), 0);
	ck_assert_int_eq(sim_counter(probe->sim, leaf + 2, COUNTER_SYMBOL_ERRORS), 0);
	for (int number = 5; number > 0; number -= 3) {
		probe_header(probe, mad, UMAD_CLASS_PERF_MGMT, UMAD_METHOD_GET,
			     IB_PMA_PORT_COUNTERS_EXTENDED, 0);
		field_put(data, IB_PMA_PORT, number);
		ck_assert_int_eq(ask_pma(probe, mad, leaf), number == 5 ? 0x1c : 0);
	}
	counters_decode(&ib_extended_traffic, data, values);
	ck_assert_uint_eq(values[COUNTER_XMIT_DATA], UINT64_C(2) << 32);
	probe_free(probe);
}
END_TEST

static int ask_ports(struct probe *probe, uint8_t *mad, port_id port, uint16_t attribute,
		     unsigned count, unsigned ports, uint32_t mask)
{
	probe_header(probe, mad, UMAD_CLASS_PERF_MGMT,
		     attribute == OPA_PMA_CLEAR_PORT_STATUS ? UMAD_METHOD_SET : UMAD_METHOD_GET,
		     attribute, count << OPA_COUNT_SHIFT);
	field_put(mad + OPA_PMA_DATA_OFFSET, FIELD(24, 0, 64), ports);
	field_put(mad + OPA_PMA_DATA_OFFSET, OPA_PMA_VL_MASK, mask);
	return ask_pma(probe, mad, port);
}

START_TEST(omnipath_counters_come_by_mask)
{
	struct probe *probe = running(DIALECT_OMNIPATH);
	port_id leaf = probe_port(probe, "leaf2", 0);
	uint8_t mad[PROBE_MAD_SIZE], *records = mad + OPA_PMA_DATA_OFFSET + OPA_PMA_REQUEST_SIZE;
	uint64_t values[COUNTER_COUNT];

	sim_set_counter(probe->sim, leaf + 2, COUNTER_RCV_ERRORS, 9);
	ck_assert_int_eq(ask_ports(probe, mad, leaf, OPA_PMA_ERROR_COUNTERS, 2, 0x6, 0), 0);
	counters_decode(&opa_error_counters, records + OPA_ERROR_RECORD_SIZE + 8, values);
	ck_assert_int_eq(values[COUNTER_RCV_ERRORS], 9);
	ck_assert_int_eq(ask_ports(probe, mad, leaf, OPA_PMA_DATA_COUNTERS, 1, 0x4, 1), 0);
	ck_assert_int_eq(field_get(records, OPA_DATA_ERROR_SUM), 9);
	ck_assert_int_eq(ask_ports(probe, mad, leaf, OPA_PMA_DATA_COUNTERS, 1, 0x6, 0),
			 OPA_PMA_STATUS_BAD_COUNT);
	ck_assert_int_eq(ask_ports(probe, mad, leaf, OPA_PMA_DATA_COUNTERS, 4, 0x1e, 0xff),
			 OPA_PMA_STATUS_TOO_LARGE);
	ck_assert_int_eq(ask_ports(probe, mad, leaf, OPA_PMA_ERROR_INFO, 1, 0x20, 0), 0x1c);
	ck_assert_int_eq(ask_ports(probe, mad, leaf, OPA_PMA_CLEAR_PORT_STATUS, 1, 0x6, UINT32_MAX),
			 0);
	ck_assert_int_eq(sim_counter(probe->sim, leaf + 2, COUNTER_RCV_ERRORS), 0);

	sim_set_counter(probe->sim, probe->port, COUNTER_XMIT_WAIT, 4);
	probe_header(probe, mad, UMAD_CLASS_PERF_MGMT, UMAD_METHOD_GET, OPA_PMA_PORT_STATUS,
		     1 << 24);
	ck_assert_int_eq(probe_exchange(probe, mad, 40, LID_PERMISSIVE), 24 + OPA_STATUS_SIZE);
	counters_decode(&opa_traffic_counters, mad + 24 + OPA_STATUS_TRAFFIC_OFFSET, values);
	ck_assert_int_eq(values[COUNTER_XMIT_WAIT], 4);
	probe_free(probe);
}
END_TEST

SUITE("simulated fabric", traps_repeat_until_repressed, cables_are_cut_degraded_and_swapped,
      nodes_are_rebooted_replaced_and_silenced, partitions_are_enforced,
      multicast_follows_the_tables_and_may_loop, hosts_keep_their_groups,
      ipoib_joins_the_broadcast_group, infiniband_counters_stick_grow_and_clear,
      omnipath_counters_come_by_mask)
