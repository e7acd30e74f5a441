/*
 * Random damaged fabrics under random changes. ROUTE_SEEDS=FIRST-LAST runs other seeds, such as the
 * one that a failure names.
 */
#include <stdio.h>

#include "ib/lids.h"
#include "ib/verify/verify.h"
#include "sm/route/basis.h"
#include "tests/support/plans.h"
#include "tests/support/suite.h"

enum { SEEDS = 60, ADAPTIVE_SEEDS = 20, STEPS = 12 };

static const char *const shapes[] = {
	"fattree2:8",	   "fattree2:6:3",   "fattree3:4",     "fattree3:6:3",	"torus:4x4:1",
	"torus:3x3x3:1",   "torus:7:2",	     "torus:5x5:1",    "hyperx:4x3:2",	"dragonfly:3:1:1",
	"dragonfly:4:2:1", "dragonfly+:6:3", "dragonfly+:4:2", "random:24:4:1", "random:12:3:2",
};

struct run {
	GRand *random;
	struct fabric *whole, *fabric;
	unsigned lmc;
	bool adapts;
	guint32 limits_seed;
	struct routes *left; /* by waves that were cut short, or NULL */
	bool physical; /* the step does more than mark cables */
};

static uint32_t below(struct run *run, uint32_t count)
{
	return g_rand_int_range(run->random, 0, (int)count);
}

static port_id any_port(struct run *run, const struct fabric *fabric,
			bool (*suits)(const struct fabric *, port_id))
{
	for (unsigned try = 0; try < 1000; try++) {
		port_id id = below(run, fabric->port_count);

		if (suits(fabric, id))
			return id;
	}
	return NO_PORT;
}

static bool is_host_port(const struct fabric *fabric, port_id id)
{
	return !node_is_switch(node_of(fabric, id)) && fabric->ports[id].peer != NO_PORT;
}

static bool is_free_port(const struct fabric *fabric, port_id id)
{
	return node_is_switch(node_of(fabric, id)) && !node_of(fabric, id)->absent &&
	       fabric->ports[id].number && fabric->ports[id].peer == NO_PORT;
}

static void cut_cable(struct run *run)
{
	port_id id = any_port(run, run->fabric, port_joins_switches);

	if (id != NO_PORT)
		fabric_disconnect(run->fabric, id);
}

static void remove_switch(struct run *run)
{
	port_id id = any_port(run, run->fabric, port_joins_switches);

	if (id != NO_PORT)
		fabric_remove_node(run->fabric, run->fabric->ports[id].node);
}

static void remove_host(struct run *run)
{
	port_id id = any_port(run, run->fabric, is_host_port);

	if (id != NO_PORT)
		fabric_remove_node(run->fabric, run->fabric->ports[id].node);
}

/* Brings back about half of what is missing. */
static void restore(struct run *run)
{
	struct fabric *fabric = run->fabric;

	for (node_id node = 0; node < run->whole->node_count; node++)
		fabric->nodes[node].absent &= g_rand_boolean(run->random);
	for (port_id id = 0; id < run->whole->port_count; id++) {
		port_id peer = run->whole->ports[id].peer;

		if (peer == NO_PORT || node_of(fabric, id)->absent ||
		    node_of(fabric, peer)->absent || fabric->ports[id].peer != NO_PORT ||
		    fabric->ports[peer].peer != NO_PORT)
			continue;
		fabric_connect(fabric, id, peer);
		fabric->ports[id].rate = fabric->ports[peer].rate = run->whole->ports[id].rate;
	}
}

static void swap_cables(struct run *run)
{
	struct fabric *fabric = run->fabric;
	bool (*kind)(const struct fabric *, port_id) =
		below(run, 2) ? is_host_port : port_joins_switches;
	port_id a = any_port(run, fabric, kind), b = any_port(run, fabric, kind);

	if (a == NO_PORT || b == NO_PORT || a == b || fabric->ports[a].peer == b)
		return;
	port_id far_a = fabric->ports[a].peer, far_b = fabric->ports[b].peer;

	fabric_connect(fabric, a, far_b);
	fabric_connect(fabric, b, far_a);
}

static void add_switch(struct run *run)
{
	struct fabric *fabric = run->fabric;
	node_id node = fabric_add_node(fabric, NODE_SWITCH, 0xadd000 + fabric->node_count, 3);

	fabric_set_port_guid(fabric, port_id_of(fabric, node, 0), fabric->nodes[node].guid);
	for (unsigned number = 1; number <= 3; number++) {
		port_id own = port_id_of(fabric, node, number),
			far = any_port(run, fabric, is_free_port);

		if (far != NO_PORT && far != own)
			fabric_connect(fabric, own, far);
	}
}

static void replace_switch(struct run *run)
{
	struct fabric *fabric = run->fabric;
	port_id id = any_port(run, fabric, port_joins_switches), peers[PORT_NUMBER_MAX + 1];

	if (id == NO_PORT)
		return;
	node_id node = fabric->ports[id].node;
	unsigned count = fabric->nodes[node].port_count;

	for (unsigned number = 1; number <= count; number++)
		peers[number] = port_of(fabric, node, number)->peer;
	fabric_remove_node(fabric, node);
	fabric_reuse_node(fabric, node, NODE_SWITCH, (uint64_t)g_rand_int(run->random) << 32 | 1);
	fabric_set_port_guid(fabric, port_id_of(fabric, node, 0), fabric->nodes[node].guid);
	for (unsigned number = 1; number <= count; number++)
		if (peers[number] != NO_PORT)
			fabric_connect(fabric, port_id_of(fabric, node, number), peers[number]);
}

static void change_lids(struct run *run)
{
	port_id a = any_port(run, run->fabric, is_host_port);
	port_id b = any_port(run, run->fabric, is_host_port);

	if (a == NO_PORT || b == NO_PORT || !below(run, 3)) {
		run->lmc = below(run, 3);
		return;
	}
	lid_t lid = run->fabric->ports[a].lid;

	run->fabric->ports[a].lid = run->fabric->ports[b].lid;
	run->fabric->ports[b].lid = lid;
}

static void toggle_flush(struct run *run)
{
	port_id id = any_port(run, run->fabric, port_joins_switches);
	struct port *ports = run->fabric->ports;

	if (id != NO_PORT)
		ports[id].unrouted = ports[ports[id].peer].unrouted = !ports[id].unrouted;
}

/* An aggregation node's paths are no load. */
static void rename_host(struct run *run)
{
	port_id id = any_port(run, run->fabric, is_host_port);
	struct node *node = id == NO_PORT ? NULL : node_of(run->fabric, id);

	if (node)
		g_strlcpy(node->description,
			  node_is_aggregation(node) ? "host" : "Aggregation Node",
			  sizeof(node->description));
}

static void add_host(struct run *run)
{
	struct fabric *fabric = run->fabric;
	port_id far = any_port(run, fabric, is_free_port);

	if (far == NO_PORT)
		return;
	node_id node = fabric_add_node(fabric, NODE_ADAPTER, 0xadd000 + fabric->node_count, 1);

	fabric_set_port_guid(fabric, port_id_of(fabric, node, 1), fabric->nodes[node].guid);
	fabric_connect(fabric, port_id_of(fabric, node, 1), far);
}

static void (*const changes[])(struct run *) = {
	cut_cable,    cut_cable,    cut_cable,	 remove_switch,	 remove_host, restore,
	restore,      swap_cables,  add_switch,	 replace_switch, change_lids, toggle_flush,
	toggle_flush, toggle_flush, rename_host, rename_host,	 add_host,
};

/* Both ends of a cable agree, as they do in a fabric that was discovered. */
static void even_out(struct fabric *fabric, GRand *random)
{
	for (port_id id = 0; id < fabric->port_count; id++) {
		struct port *port = &fabric->ports[id];

		if (port->peer == NO_PORT || port->peer < id)
			continue;
		struct port *peer = &fabric->ports[port->peer];

		if (!port->rate.width || port->rate.width != peer->rate.width)
			port->rate = peer->rate =
				(struct link_rate){ 2 << g_rand_boolean(random), SPEED_EDR };
		port->unrouted = peer->unrouted = port->unrouted && peer->unrouted;
	}
}

static void change(struct run *run)
{
	struct fabric *old = run->fabric;

	run->fabric = fabric_copy(old);
	run->physical = false;
	shared_release(old);
	for (unsigned count = below(run, 4) ? 1 : 3; count--;) {
		void (*apply)(struct run *) = changes[below(run, G_N_ELEMENTS(changes))];

		apply(run);
		run->physical |= apply != toggle_flush;
	}
	even_out(run->fabric, run->random);
	lids_assign(run->fabric, &(struct lid_rules){ .lmc = run->lmc });
}

static bool mostly(const void *random, port_id port G_GNUC_UNUSED)
{
	return g_rand_int_range((GRand *)random, 0, 6);
}

/* None, all, or most cables are split. */
static const struct lanes *some_lanes(struct run *run)
{
	unsigned kind = below(run, 3);

	return !kind	 ? NULL :
	       kind == 1 ? lanes_everywhere(run->fabric) :
			   lanes_where(run->fabric->port_count, mostly, run->random);
}

/* What the switches hold: one that is new at its index holds nothing. */
static struct routes *held_after(const struct routes *routes, const struct fabric *old,
				 const struct fabric *fabric)
{
	struct routes *have = routes_copy(routes, fabric->node_count, routes->top);

	for (node_id node = 0; node < old->node_count; node++) {
		if (old->nodes[node].guid == fabric->nodes[node].guid)
			continue;
		g_clear_pointer(&have->lft[node], shared_release);
		routes_drop_groups(have, node);
	}
	return have;
}

static void assert_within(const struct plan *plan, const struct group_limits *limits,
			  const char *label)
{
	const struct routes *routes = plan->routes;
	g_autofree port_id *owners = fabric_lid_owners(plan->fabric, routes->top);
	bool holds = true;

	for (node_id node = 0; node < routes->node_count; node++) {
		holds &= routes_group_top(routes, node) <= limits->room[node].groups;
		for (lid_t lid = 1; routes_group_table(routes, node) && lid <= routes->top; lid++) {
			unsigned group = routes_group_of(routes, node, lid);
			struct port_set ports = routes_group(routes, node, group);

			holds &= !group ||
				 (lid <= limits->room[node].top_lid && owners[lid] != NO_PORT &&
				  limits->reorders[owners[lid]] && port_set_count(&ports) > 1 &&
				  port_set_has(&ports, routes_port(routes, node, lid)));
			for_each_port_in(&ports, port)
				holds &= !port_of(plan->fabric, node, port)->unrouted ||
					 plan->basis->graph->has_bridges;
		}
	}
	ck_assert_msg(holds, "%s: a group breaks its limits", label);
}

/* Tables are mostly small, and some switches and hosts stay static. It releases `plain`. */
static struct plan *adapt(struct run *run, struct plan *plain, const struct routes *have,
			  const char *label)
{
	const struct fabric *fabric = plain->fabric;
	g_autofree struct group_room *room = g_new(struct group_room, fabric->node_count);
	g_autofree bool *reorders = g_new(bool, fabric->port_count);
	struct group_limits limits = { room, reorders };
	struct plan *plan;

	if (!below(run, 8))
		run->limits_seed = g_rand_int(run->random);
	g_autoptr(GRand) random = g_rand_new_with_seed(run->limits_seed);
	int most = (int[]){ 0, 2, 3, 6, 100, 100 }[run->limits_seed % 6];
	bool is_mixed = g_rand_boolean(random), is_balanced = !g_rand_int_range(random, 0, 4);

	for (node_id node = 0; node < fabric->node_count; node++)
		room[node] =
			(struct group_room){ is_mixed ? g_rand_int_range(random, 0, most + 1) :
							most,
					     is_mixed && node % 3 ? LID_UNICAST_MAX : 40 + most };
	for (port_id id = 0; id < fabric->port_count; id++)
		reorders[id] = fabric->ports[id].number && (!is_mixed || id * 7 % 11 > 1);
	if (is_balanced)
		ck_assert_msg(!plan_adapt(plain, &limits, have, &plan, NULL), "%s: refused", label);
	else
		plan = plan_with_every_choice(plain, &limits, have);
	assert_within(plan, &limits, label);
	ck_assert(!table_changes(fabric, plain->routes, plan->routes).changed);
	shared_release(plain);
	return plan;
}

/* Checks the step from `old` to `plan`, and releases `old`. */
static struct plan *step(struct run *run, struct plan *old, struct plan *plan, bool lossless,
			 const char *label)
{
	struct routes *have = held_after(old->routes, old->fabric, plan->fabric);

	if (run->adapts)
		plan = adapt(run, plan, have, label);
	struct waves *waves = plan_waves(plan, have);

	assert_plan(plan, label);
	assert_waves(plan, have, waves, run->random, label);
	ck_assert_msg(!lossless || !waves->blanked, "%s: working entries are blanked", label);

	/* A master that dies in the middle leaves tables that its successor can take on. */
	unsigned last = below(run, waves->count);
	const struct routes *left = waves->wave[last].routes;
	struct waves *rest = plan_waves(plan, left);

	assert_waves(plan, left, rest, run->random, label);
	shared_release(rest);
	/* So does the next change, if it comes halfway through a wave. */
	if (run->left) {
		struct routes *halfway = held_after(run->left, old->fabric, plan->fabric);

		rest = plan_waves(plan, halfway);
		g_autofree char *place = g_strconcat(label, ", from halfway", NULL);

		assert_waves(plan, halfway, rest, run->random, place);
		shared_release(rest);
		shared_release(halfway);
		g_clear_pointer(&run->left, shared_release);
	}
	if (run->adapts && last && !below(run, 2))
		run->left =
			routes_mix(plan->fabric, waves->wave[last - 1].routes, left, run->random);
	shared_release(waves);
	shared_release(have);
	shared_release(old);
	return plan;
}

static struct plan *hand_over(struct run *run, struct plan *old, const char *label)
{
	struct plan *plan;
	struct error err;

	if (!fabric_size(old->fabric).switches)
		return old;
	ck_assert_msg(!plan_adopt(old->fabric, old->routes, &old->options, &plan, &err), "%s: %s",
		      label, err.text);
	if (old->unmoved_entries)
		return step(run, old, plan, true, label);
	ck_assert_msg(!table_changes(old->fabric, old->routes, plan->routes).changed,
		      "%s: adoption changes tables", label);
	return step(run, old, plan, true, label);
}

static struct plan *change_lanes(struct run *run, struct plan *old, const char *label)
{
	const struct lanes *lanes = some_lanes(run);
	struct plan *plan;
	struct error err;

	ck_assert_msg(!plan_repair_on(old, old->fabric, lanes, &plan, &err), "%s: %s", label,
		      err.text);
	shared_release(lanes);
	return step(run, old, plan, true, label);
}

static void replace_all(struct run *run, const struct plan *old, const char *label)
{
	struct plan_options options = { .lanes = 1 + below(run, 3),
					.router = below(run, ROUTER_ADOPTED) };
	struct plan *plan;

	ck_assert_msg(!plan_make(old->fabric, &options, &plan, NULL), "%s: no plan", label);
	if (run->adapts)
		plan = adapt(run, plan, old->routes, label);
	struct waves *waves = plan_waves(plan, old->routes);

	assert_plan(plan, label);
	assert_waves(plan, old->routes, waves, run->random, label);
	shared_release(waves);
	shared_release(plan);
}

static void run_seed(unsigned seed, bool adapts)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);
	struct run run = { .random = random, .adapts = adapts, .limits_seed = seed / 2 };
	g_autofree char *topology = g_strdup_printf(
		"%s,drop-links=0.%02u,drop-hosts=0.%u,shuffle,seed=%u",
		shapes[seed % G_N_ELEMENTS(shapes)], below(&run, 2) * 15, below(&run, 3), seed);
	char label[256];
	struct plan_balance balance;

	run.lmc = !below(&run, 4);
	run.whole = sample_addressed(topology, run.lmc);
	run.fabric = shared_hold(run.whole);
	const struct lanes *lanes = some_lanes(&run);
	struct plan *plan = plan_on(run.fabric, lanes);

	shared_release(lanes);
	if (adapts)
		plan = adapt(&run, plan, NULL, topology);
	for (unsigned i = 0; i < STEPS; i++) {
		g_snprintf(label, sizeof(label), "seed %u (%s), step %u", seed, topology, i);
		if (!i)
			assert_plan(plan, label);
		change(&run);
		plan = step(&run, plan, plan_after(plan, run.fabric), !run.physical, label);
		struct plan *better = below(&run, 4) ? NULL : plan_rebalance(plan, &balance);

		if (better)
			plan = step(&run, plan, better, true, label);
		if (!below(&run, 6))
			plan = hand_over(&run, plan, label);
		if (!below(&run, 8))
			plan = change_lanes(&run, plan, label);
	}
	replace_all(&run, plan, label);
	shared_release(plan);
	shared_release(run.left);
	shared_release(run.fabric);
	shared_release(run.whole);
}

START_TEST(every_change_is_repaired_in_safe_waves)
{
	unsigned first = 1, last = SEEDS;

	route_seeds(&first, &last);
	for (unsigned seed = first; seed <= last; seed++)
		run_seed(seed, false);
}
END_TEST

START_TEST(so_it_is_with_port_groups_in_small_tables)
{
	unsigned first = 1, last = ADAPTIVE_SEEDS;

	route_seeds(&first, &last);
	for (unsigned seed = first; seed <= last; seed++)
		run_seed(seed, true);
}
END_TEST

SUITE("route chaos", every_change_is_repaired_in_safe_waves,
      so_it_is_with_port_groups_in_small_tables)
