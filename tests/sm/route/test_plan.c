/* Fresh plans: shapes, balance, lanes and odd fabrics. */
#include "ib/lids.h"
#include "tests/support/plans.h"
#include "tests/support/suite.h"

START_TEST(shapes_are_found_from_cables_alone)
{
	static const struct {
		const char *topology, *shape;
		enum router router;
		double load; /* at most, as a multiple of the bound */
	} cases[] = {
		{ "fattree2:12,shuffle", "2-level fat tree", ROUTER_FAT_TREE, 1 },
		{ "fattree3:8,shuffle", "3-level fat tree", ROUTER_FAT_TREE, 1 },
		{ "fattree3:8:3,shuffle", "3-level fat tree", ROUTER_FAT_TREE, 1 },
		{ "fattree2:16,drop-links=0.1", "2-level fat tree", ROUTER_FAT_TREE, 1.1 },
		{ "fattree3:10,drop-links=0.05,drop-hosts=0.2,shuffle", "3-level fat tree",
		  ROUTER_FAT_TREE, 1.1 },
		{ "torus:5x5:2,shuffle", "2-dimensional grid", ROUTER_DIMENSION, 1.6 },
		{ "torus:3x3x3:1,shuffle", "3-dimensional grid", ROUTER_DIMENSION, 1.6 },
		{ "hyperx:5x5:3,shuffle", "2-dimensional grid", ROUTER_DIMENSION, 1.2 },
		{ "dragonfly:4:2:2", "general graph", ROUTER_GENERAL, 2.3 },
		{ "dragonfly+:8:5", "general graph", ROUTER_GENERAL, 1 },
		{ "random:40:5:2", "general graph", ROUTER_GENERAL, 2.3 },
	};

	for (unsigned i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct plan *plan = plan_topology(cases[i].topology, 0, 1);

		ck_assert_contains(plan_outline(plan)->shape, cases[i].shape);
		ck_assert_msg(plan->router == cases[i].router || strstr(plan->reason, "better"),
			      "%s: %s", cases[i].topology, router_name(plan->router));
		ck_assert_msg(plan->busiest_load <= cases[i].load * plan_outline(plan)->load_bound,
			      "%s: %lu against %lu", cases[i].topology, plan->busiest_load,
			      plan_outline(plan)->load_bound);
		shared_release(plan);
	}
}
END_TEST

START_TEST(a_pod_without_hosts_adds_no_level)
{
	struct fabric *fabric = sample_addressed("fattree3:6", 0);

	for (node_id host = 0; host < 9; host++)
		fabric_remove_node(fabric, host);
	struct plan *plan = plan_of(fabric, 1);

	assert_plan(plan, "empty pod");
	ck_assert_str_eq(plan_outline(plan)->shape, "3-level fat tree");
	shared_release(plan);
	shared_release(fabric);
}
END_TEST

START_TEST(shifts_meet_no_contention_on_a_complete_tree)
{
	struct plan *plan = plan_topology("fattree3:6,shuffle", 0, 1);
	const struct fabric *fabric = plan->fabric;
	g_autofree uint32_t *last_shift = g_new0(uint32_t, fabric->port_count);
	struct route_trace trace;
	unsigned shared = 0;

	for (uint32_t shift = 1; shift < plan_outline(plan)->host_count; shift++) {
		for (uint32_t i = 0; i < plan_outline(plan)->host_count; i++) {
			port_id to =
				plan_outline(plan)
					->host_order[(i + shift) % plan_outline(plan)->host_count];

			routes_trace(plan->routes, fabric, plan_outline(plan)->host_order[i],
				     fabric->ports[to].lid, &trace);
			while (trace.count--) {
				shared += last_shift[trace.exits[trace.count]] == shift;
				last_shift[trace.exits[trace.count]] = shift;
			}
		}
	}
	ck_assert_uint_eq(shared, 0);
	shared_release(plan);
}
END_TEST

START_TEST(lanes_lighten_a_general_graph_and_are_not_spent_on_a_tree)
{
	struct plan *one = plan_topology("random:60:4:2", 0, 1);
	struct plan *many = plan_topology("random:60:4:2", 0, 99);
	struct plan *tree = plan_topology("fattree2:8", 0, LANES_MAX),
		    *line = plan_topology("torus:3:1", 0, 2);

	ck_assert(!one->routes->lanes && many->routes->lanes);
	ck_assert_uint_lt(many->busiest_load, 0.8 * one->busiest_load);
	ck_assert(!tree->routes->lanes && !line->routes->lanes);
	shared_release(one);
	shared_release(many);
	shared_release(line);
	shared_release(tree);
}
END_TEST

/* The share of distant pairs whose paths to a port's first two LIDs differ. */
static double diversity(const struct plan *plan)
{
	const struct fabric *fabric = plan->fabric;
	unsigned pairs = 0, different = 0;
	struct route_trace a, b;

	for (uint32_t from = 0; from < plan_outline(plan)->host_count; from++) {
		for (uint32_t to = 0; to < plan_outline(plan)->host_count; to++) {
			lid_t lid = fabric->ports[plan_outline(plan)->host_order[to]].lid;

			routes_trace(plan->routes, fabric, plan_outline(plan)->host_order[from],
				     lid, &a);
			routes_trace(plan->routes, fabric, plan_outline(plan)->host_order[from],
				     lid + 1, &b);
			pairs += a.count > 3;
			different += a.count > 3 &&
				     (a.count != b.count ||
				      memcmp(a.exits, b.exits, a.count * sizeof(port_id)) != 0);
		}
	}
	return (double)different / pairs;
}

START_TEST(a_ports_lids_take_different_paths)
{
	static const struct {
		const char *topology;
		double least;
	} cases[] = { { "fattree3:6", 1 },
		      { "fattree2:12,drop-links=0.1", 0.9 },
		      { "dragonfly+:8:3", 0.9 },
		      { "hyperx:4x4:2", 0.3 } };

	for (unsigned i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct plan *plan = plan_topology(cases[i].topology, 1, 1);

		ck_assert_msg(diversity(plan) >= cases[i].least, "%s: %.2f", cases[i].topology,
			      diversity(plan));
		shared_release(plan);
	}
}
END_TEST

START_TEST(a_slow_cable_carries_less)
{
	struct fabric *fabric = sample_addressed("fattree2:16", 0);
	port_id slow = port_towards(fabric, "leaf3", "spine2");
	unsigned entries = 0;

	fabric->ports[slow].rate.width = fabric->ports[fabric->ports[slow].peer].rate.width = 1;
	struct plan *plan = plan_of(fabric, 1);

	assert_plan(plan, "slow cable");
	for (uint32_t i = 0; i < plan_outline(plan)->host_count; i++)
		entries += routes_port(plan->routes, fabric->ports[slow].node,
				       fabric->ports[plan_outline(plan)->host_order[i]].lid) ==
			   fabric->ports[slow].number;
	/* Of 120 remote hosts, its even share would be 15. */
	ck_assert_uint_ge(entries, 3);
	ck_assert_uint_le(entries, 5);
	ck_assert_uint_le(plan->busiest_load, 1.1 * plan_outline(plan)->load_bound);
	shared_release(plan);
	shared_release(fabric);
}
END_TEST

/* The same fabric, as if it had been discovered from its other end. */
static struct fabric *reversed(const struct fabric *fabric)
{
	struct fabric *copy = fabric_new(fabric->dialect);
	node_id last = fabric->node_count - 1;

	for (node_id id = 0; id <= last; id++) {
		const struct node *node = &fabric->nodes[last - id];

		fabric_add_node(copy, node->type, node->guid, node->port_count);
		memcpy(copy->nodes[id].description, node->description, sizeof(node->description));
	}
	for (port_id id = 0; id < fabric->port_count; id++) {
		const struct port *port = &fabric->ports[id];
		port_id twin = port_id_of(copy, last - port->node, port->number);

		copy->ports[twin].lid = port->lid;
		copy->ports[twin].rate = port->rate;
		if (port->peer != NO_PORT)
			fabric_connect(copy, twin,
				       port_id_of(copy, last - fabric->ports[port->peer].node,
						  fabric->ports[port->peer].number));
	}
	return copy;
}

START_TEST(the_order_of_discovery_makes_no_difference)
{
	static const char *const topologies[] = { "fattree3:8,drop-links=0.1,shuffle",
						  "torus:5x4:2,drop-links=0.05,shuffle",
						  "random:40:5:2" };

	for (unsigned i = 0; i < G_N_ELEMENTS(topologies); i++) {
		struct plan *plan = plan_topology(topologies[i], 0, 2);
		struct fabric *fabric = reversed(plan->fabric);
		struct plan *twin = plan_of(fabric, 2);
		const struct routes *a = plan->routes, *b = twin->routes;

		ck_assert(!a->lanes == !b->lanes);
		for (node_id id = 0, last = fabric->node_count - 1; id <= last; id++) {
			ck_assert_uint_eq(a->tree_uplink[id], b->tree_uplink[last - id]);
			if (a->lft[id])
				ck_assert_mem_eq(a->lft[id]->port, b->lft[last - id]->port,
						 a->top + 1);
		}
		shared_release(plan);
		shared_release(twin);
		shared_release(fabric);
	}
}
END_TEST

static node_id add_node(struct fabric *fabric, enum node_type type, unsigned ports)
{
	uint64_t guid = 0x100ULL * (fabric->node_count + 1);
	node_id node = fabric_add_node(fabric, type, guid, ports);

	fabric_set_port_guid(fabric, port_id_of(fabric, node, type != NODE_SWITCH), guid + 1);
	return node;
}

static void assert_routed(struct fabric *fabric, const char *shape)
{
	lids_assign(fabric, &(struct lid_rules){ 0 });
	for (enum router router = ROUTER_AUTO; router < ROUTER_COUNT; router++) {
		struct plan *plan;

		ck_assert_int_eq(plan_make(fabric,
					   &(struct plan_options){ .lanes = 2, .router = router },
					   &plan, NULL),
				 0);
		assert_plan(plan, shape);
		ck_assert_contains(plan_outline(plan)->shape, shape);
		struct waves *waves = plan_waves(plan, NULL);

		ck_assert_uint_eq(waves->count, 1);
		shared_release(waves);
		shared_release(plan);
	}
}

START_TEST(odd_fabrics_are_routed)
{
	struct fabric *fabric = fabric_new(DIALECT_INFINIBAND);

	assert_routed(fabric, "no switches");
	port_id a = port_id_of(fabric, add_node(fabric, NODE_ADAPTER, 1), 1);
	port_id b = port_id_of(fabric, add_node(fabric, NODE_ADAPTER, 1), 1);

	fabric_connect(fabric, a, b);
	assert_routed(fabric, "no switches");
	node_id first = add_node(fabric, NODE_SWITCH, PORT_NUMBER_MAX);

	fabric_connect(fabric, a, port_id_of(fabric, first, PORT_NUMBER_MAX));
	fabric_connect(fabric, port_id_of(fabric, first, 1), port_id_of(fabric, first, 2));
	assert_routed(fabric, "single switch");
	node_id second = add_node(fabric, NODE_SWITCH, PORT_NUMBER_MAX);

	fabric_connect(fabric, b, port_id_of(fabric, second, 1));
	assert_routed(fabric, "2 unconnected parts");
	node_id third = add_node(fabric, NODE_SWITCH, PORT_NUMBER_MAX);

	for (unsigned number = 3; number < 128; number++) {
		fabric_connect(fabric, port_id_of(fabric, first, number),
			       port_id_of(fabric, third, number));
		fabric_connect(fabric, port_id_of(fabric, second, number),
			       port_id_of(fabric, third, number + 127));
	}
	assert_routed(fabric, "2-level fat tree");
	fabric_connect(fabric, port_id_of(fabric, first, 200), port_id_of(fabric, second, 200));
	assert_routed(fabric, "general graph");
	shared_release(fabric);
}
END_TEST

START_TEST(a_router_that_does_not_suit_makes_way)
{
	struct fabric *fabric = sample_addressed("torus:5:1", 0);
	struct plan *plan;

	ck_assert_int_eq(
		plan_make(fabric, &(struct plan_options){ .router = ROUTER_FAT_TREE }, &plan, NULL),
		0);
	ck_assert_str_eq(router_name(plan->router), "general");
	ck_assert_contains(plan->reason, "the fat-tree router does not suit");
	shared_release(plan);
	ck_assert_int_eq(
		plan_make(fabric, &(struct plan_options){ .router = ROUTER_UP_DOWN }, &plan, NULL),
		0);
	ck_assert_str_eq(router_name(plan->router), "up-down");
	ck_assert_str_eq(plan->reason, "it was asked for");
	shared_release(plan);
	shared_release(fabric);
}
END_TEST

SUITE("route plan", shapes_are_found_from_cables_alone, a_pod_without_hosts_adds_no_level,
      shifts_meet_no_contention_on_a_complete_tree,
      lanes_lighten_a_general_graph_and_are_not_spent_on_a_tree, a_ports_lids_take_different_paths,
      a_slow_cable_carries_less, the_order_of_discovery_makes_no_difference, odd_fabrics_are_routed,
      a_router_that_does_not_suit_makes_way)
