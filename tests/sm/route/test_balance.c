/* Balance as jobs see it: in a fresh plan, and right after a repair. */
#include "tests/support/plans.h"
#include "tests/support/suite.h"

static struct plan *plan_without_switch(const struct plan *old, const char *name, bool drained)
{
	struct fabric *fabric = fabric_copy(old->fabric);
	node_id node = sample_node(fabric, name);

	for (unsigned number = 1; drained && number <= fabric->nodes[node].port_count; number++) {
		struct port *port = port_of(fabric, node, number);

		if (port_joins_switches(fabric, port_id_of(fabric, node, number)))
			port->unrouted = fabric->ports[port->peer].unrouted = true;
	}
	if (!drained)
		fabric_remove_node(fabric, node);
	struct plan *plan = plan_after(old, fabric);

	shared_release(fabric);
	return plan;
}

START_TEST(a_repair_or_a_drain_leaves_no_hot_spot)
{
	static const struct {
		const char *topology, *name;
		bool drained;
		double factor;
	} cases[] = {
		{ "fattree2:16", "spine0", true, 1.25 },  { "fattree2:16", "spine3", false, 1.25 },
		{ "fattree3:8", "spine2-1", false, 1.5 }, { "hyperx:8x8:3", "sw5-5", false, 2 },
		{ "hyperx:8x8:3", "sw0-0", false, 2 },
	};

	for (unsigned i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct plan *whole = plan_topology(cases[i].topology, 0, 1);
		struct plan *plan = plan_without_switch(whole, cases[i].name, cases[i].drained);

		assert_plan(plan, cases[i].topology);
		ck_assert_msg(plan->busiest_load <= cases[i].factor * whole->busiest_load,
			      "%s without %s: %lu against %lu", cases[i].topology, cases[i].name,
			      plan->busiest_load, whole->busiest_load);
		shared_release(plan);
		shared_release(whole);
	}
}
END_TEST

static struct plan *plan_without_pod(const struct plan *old, unsigned pod)
{
	struct fabric *fabric = fabric_copy(old->fabric);
	g_autofree char *pattern = g_strdup_printf("^(leaf|spine)%u-", pod);

	for (node_id node = 0; node < fabric->node_count; node++)
		if (g_regex_match_simple(pattern, fabric->nodes[node].description, 0, 0))
			fabric_remove_node(fabric, node);
	struct plan *plan = plan_after(old, fabric);

	shared_release(fabric);
	return plan;
}

START_TEST(a_pod_returns_in_balance_with_no_path_lost)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct plan *whole = plan_topology("fattree3:16:3", 0, 1);

	for (unsigned pod = 0; pod < 3; pod += 2) {
		struct plan *down = plan_without_pod(whole, pod);
		struct plan *back = plan_after(down, whole->fabric);
		struct waves *going = plan_waves(down, whole->routes),
			     *coming = plan_waves(back, down->routes);

		assert_plan(down, "down");
		assert_waves(down, whole->routes, going, random, "down");
		assert_plan(back, "back");
		assert_waves(back, down->routes, coming, random, "back");
		ck_assert_uint_eq(going->host_paths_cut + coming->blanked, 0);
		ck_assert_uint_le(back->busiest_load, 1.25 * whole->busiest_load);
		/* The formula's own tables, if the root has stayed. */
		if (pod)
			ck_assert(
				!table_changes(whole->fabric, whole->routes, back->routes).changed);
		shared_release(coming);
		shared_release(going);
		shared_release(back);
		shared_release(down);
	}
	shared_release(whole);
}
END_TEST

/* Turns the last host of each leaf into an aggregation node, or takes it out. */
static struct plan *plan_with_aggregation(const char *topology, unsigned port, bool present)
{
	struct fabric *fabric = sample_addressed(topology, 0);

	for (port_id id = 0; id < fabric->port_count; id++) {
		struct node *node = node_of(fabric, id);
		port_id peer = fabric->ports[id].peer;

		if (node_is_switch(node) || peer == NO_PORT || fabric->ports[peer].number != port)
			continue;
		g_strlcpy(node->description, "Aggregation Node", sizeof(node->description));
		if (!present)
			fabric_disconnect(fabric, id);
	}
	struct plan *plan = plan_of(fabric, 1);

	assert_plan(plan, topology);
	shared_release(fabric);
	return plan;
}

START_TEST(aggregation_nodes_cost_the_hosts_nothing)
{
	const char *topology = "fattree2:12,drop-links=0.05,seed=3";
	struct plan *with = plan_with_aggregation(topology, 6, true);
	struct plan *without = plan_with_aggregation(topology, 6, false);

	ck_assert_uint_eq(fabric_size(with->fabric).aggregation_nodes, 12);
	ck_assert_uint_eq(fabric_size(with->fabric).host_ports, 60);
	ck_assert_uint_eq(with->busiest_load, without->busiest_load);
	ck_assert_uint_eq(plan_outline(with)->load_bound, plan_outline(without)->load_bound);
	shared_release(without);
	shared_release(with);
}
END_TEST

/* The most flows on one cable when each server sends to the next but `shift`, on all rails. */
static unsigned most_sharing(const struct plan *plan, unsigned rails, unsigned shift)
{
	const struct fabric *fabric = plan->fabric;
	g_autofree unsigned *flows = g_new0(unsigned, fabric->port_count);
	unsigned hosts = fabric_size(fabric).host_ports, most = 0;
	struct route_trace trace;

	for (node_id host = 0; host < hosts; host++) {
		routes_trace(plan->routes, fabric, port_id_of(fabric, host, 1),
			     port_of(fabric, (host + shift * rails) % hosts, 1)->lid, &trace);
		while (trace.count--) {
			unsigned sharers = ++flows[trace.exits[trace.count]];

			most = MAX(most, sharers);
		}
	}
	return most;
}

START_TEST(rails_meet_no_contention_whatever_the_guids)
{
	struct plan *plan = plan_topology("fattree3:12:4,rails=8,shuffle", 0, 1);
	const struct fabric *fabric = plan->fabric;

	ck_assert_str_eq(fabric->nodes[8 + 3].description, "node00001 mlx5_3");
	ck_assert_str_eq(node_of(fabric, port_of(fabric, 8 + 3, 1)->peer)->description, "leaf0-3");
	for (unsigned shift = 1; shift < 18; shift++)
		ck_assert_msg(most_sharing(plan, 8, shift) == 1, "shift %u", shift);
	shared_release(plan);
}
END_TEST

START_TEST(polishing_keeps_a_rail_spread)
{
	struct plan *plan = plan_topology("fattree2:32,rails=8,drop-hosts=0.1", 0, 1);

	ck_assert_uint_le(plan->busiest_load, 1.08 * plan_outline(plan)->load_bound);
	for (unsigned shift = 1; shift < fabric_size(plan->fabric).host_ports / 8; shift++)
		ck_assert_uint_le(most_sharing(plan, 8, shift), 3);
	shared_release(plan);
}
END_TEST

SUITE("route balance", a_repair_or_a_drain_leaves_no_hot_spot,
      a_pod_returns_in_balance_with_no_path_lost, aggregation_nodes_cost_the_hosts_nothing,
      rails_meet_no_contention_whatever_the_guids, polishing_keeps_a_rail_spread)
