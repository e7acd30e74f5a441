/* Orders and traces that name servers and lists. */
#include "sm/core/ledger.h"
#include "sm/view/trace_servers.h"
#include "tests/support/incident.h"
#include "tests/support/suite.h"

static struct testbed_daemon *start(const char *policy)
{
	struct testbed *bed = testbed_new("fattree2:4,rails=2", NULL);

	return incident_start(bed, policy);
}

static unsigned active_cables(struct testbed *bed)
{
	struct fabric *fabric = sim_fabric(bed->sim);
	unsigned ends = 0;

	for (port_id port = 0; port < fabric->port_count; port++)
		ends += fabric->ports[port].number && fabric->ports[port].state == PORT_ACTIVE;
	shared_release(fabric);
	return ends / 2;
}

#define PORT_ORDER(action, target)                                                                 \
	"port", "{\"action\": \"" action "\", \"target\": \"" target "\"}"

START_TEST(servers_are_disabled_whole_and_come_back_by_name_after_a_restart)
{
	struct testbed_daemon *master = start(NULL);

	incident_refused(master, PORT_ORDER("disable", "node00002,node00000"),
			 "manager's own link");
	incident_refused(master, PORT_ORDER("disable", "leaf2:[3-4]"),
			 "They are: node[00002-00003] mlx5_0");
	incident_refused(master, PORT_ORDER("reset", "leaf2:[3-4]"), "would strand");
	ck_assert_uint_eq(active_cables(master->bed), 16);
	incident_order(master, PORT_ORDER("disable", "node0000[2-3]"));
	ck_assert_uint_eq(active_cables(master->bed), 12);
	incident_order(master, PORT_ORDER("enable", "node00002"));
	traffic_assert_sound(master);
	ck_assert_uint_eq(active_cables(master->bed), 14);
	master = incident_restart(master, NULL);
	incident_order(master, PORT_ORDER("enable", "node00003"));
	traffic_assert_sound(master);
	ck_assert_uint_eq(active_cables(master->bed), 16);
	testbed_free(master->bed);
}
END_TEST

START_TEST(a_list_is_drained_whole_or_not_at_all)
{
	struct testbed_daemon *master = start(NULL);

	incident_refused(master, "drain", "{\"target\": \"spine[0-1]\"}", "would strand");
	incident_refused(master, "drain", "{\"target\": \"node00001\"}", "They are: node00001");
	ck_assert(!ledger_has(master->subnet->ledger, LEDGER_DRAIN));
	incident_order(master, "drain", "{\"target\": \"leaf[1-2][3],spine0[2]\"}");
	incident_order(master, "undrain", "{\"target\": \"spine0:[1-4]\"}");
	ck_assert(!ledger_has(master->subnet->ledger, LEDGER_DRAIN));
	incident_refused(master, "undrain", "{\"target\": \"spine[0-1]\"}", "is not drained");
	testbed_free(master->bed);
}
END_TEST

START_TEST(a_drained_switch_that_left_before_a_restart_keeps_its_name)
{
	struct testbed_daemon *master = start(NULL);

	incident_order(master, "drain", "{\"target\": \"spine1\"}");
	sim_power(master->bed->sim, testbed_node(master->bed, "spine1"), false);
	master = incident_restart(master, NULL);

	json_auto_t *status = testbed_call(master, "status", NULL, NULL);

	ck_assert_contains(json_text_at(json_array_get(json_object_get(status, "held"), 0), "text"),
			   "spine1[0], which is away");
	incident_order(master, "undrain", "{\"target\": \"spine[0-1]\"}");
	ck_assert(!ledger_has(master->subnet->ledger, LEDGER_DRAIN));
	testbed_free(master->bed);
}
END_TEST

static void rename_node(struct testbed_daemon *master, const char *node, const char *name)
{
	sim_rename(master->bed->sim, testbed_node(master->bed, node), name);
	subnet_request_sweep(master->subnet, SWEEP_FULL);
	traffic_assert_sound(master);
}

START_TEST(a_servers_name_accepts_no_stranger)
{
	struct testbed_daemon *master = start(NULL);

	rename_node(master, "node00001 mlx5_0", "gpu1 mlx5_0");
	rename_node(master, "node00001 mlx5_1", "gpu1 mlx5_1");
	rename_node(master, "node00002 mlx5_0", "gpu1 mlx5_2");
	incident_refused(master, "accept", "{\"target\": \"gpu1\"}", "was \"node00002 mlx5_0\"");
	rename_node(master, "node00002 mlx5_0", "gpu1.site mlx5_2");
	incident_refused(master, "accept", "{\"target\": \"gpu1\"}", "was \"node00002 mlx5_0\"");
	rename_node(master, "node00002 mlx5_0", "node00002 mlx5_0");
	incident_order(master, "accept", "{\"target\": \"gpu1\"}");
	incident_refused(master, "accept", "{\"target\": \"gpu1\"}", "no new name");
	testbed_free(master->bed);
}
END_TEST

START_TEST(a_new_name_neither_escapes_an_order_nor_joins_one)
{
	struct testbed_daemon *master = start(NULL);

	rename_node(master, "node00002 mlx5_1", "spare mlx5_1");
	incident_refused(master, PORT_ORDER("disable", "node00002"), "now calls itself \"spare");
	rename_node(master, "node00003 mlx5_0", "new mlx5_0");
	incident_refused(master, PORT_ORDER("disable", "node00002,new"), "calls itself \"spare");
	rename_node(master, "node00003 mlx5_0", "node00003 mlx5_0");
	incident_order(master, PORT_ORDER("disable", "spare"));
	ck_assert_uint_eq(active_cables(master->bed), 15);
	incident_order(master, PORT_ORDER("enable", "spare"));
	traffic_assert_sound(master);

	/* While it boots, it shows no name of a host. */
	rename_node(master, "node00002 mlx5_1", "MT4123 ConnectX6");
	incident_order(master, PORT_ORDER("disable", "node00002"));
	ck_assert_uint_eq(active_cables(master->bed), 14);

	rename_node(master, "node00003 mlx5_0", "node00001 mlx5_9");
	incident_refused(master, PORT_ORDER("disable", "node00001"), "\"node00003 mlx5_0\" (0x");
	incident_order(master, PORT_ORDER("disable", "node00001 mlx5_0,node00001 mlx5_1"));
	incident_order(master, PORT_ORDER("disable", "leaf2[2]"));
	ck_assert_uint_eq(active_cables(master->bed), 11);
	incident_order(master, PORT_ORDER("enable", "node00001"));
	traffic_assert_sound(master);
	ck_assert_uint_eq(active_cables(master->bed), 13);
	testbed_free(master->bed);
}
END_TEST

START_TEST(servers_are_traced_rail_by_rail)
{
	struct testbed_daemon *master = start(NULL);
	const struct snapshot *snapshot = slot_hold(&master->subnet->snapshot);
	struct error err;
	json_auto_t *trace = trace_servers(snapshot, NULL, "node00000", "node0000[0-2]", &err);
	const json_t *paths = json_object_get(trace, "paths"), *last = json_array_get(paths, 3);

	ck_assert_uint_eq(json_array_size(paths), 4);
	ck_assert_str_eq(json_text_at(json_object_get(last, "from"), "name"), "node00000 mlx5_1");
	ck_assert_str_eq(json_text_at(json_object_get(last, "to"), "name"), "node00002 mlx5_1");
	ck_assert_ptr_null(trace_servers(snapshot, NULL, "node00000", "node0000[3-4]", &err));
	ck_assert_contains(err.text, "no node is called \"node00004\"");
	shared_release(snapshot);
	testbed_free(master->bed);
}
END_TEST

SUITE("servers", a_drained_switch_that_left_before_a_restart_keeps_its_name,
      servers_are_disabled_whole_and_come_back_by_name_after_a_restart,
      a_list_is_drained_whole_or_not_at_all, a_servers_name_accepts_no_stranger,
      a_new_name_neither_escapes_an_order_nor_joins_one, servers_are_traced_rail_by_rail)
