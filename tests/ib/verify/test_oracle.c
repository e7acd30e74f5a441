/* Random damage, judged by the verifier and by a plain search that shares nothing with it. */
#include <glib.h>

#include "ib/verify/verify.h"
#include "tests/support/plans.h"
#include "tests/support/suite.h"

struct truth {
	uint64_t lost;
	bool loop;
};

/* The exits for a LID that lead to a switch. Returns how many. */
static unsigned list_trunks(const struct fabric *fabric, const struct routes *routes, node_id node,
			    lid_t lid, port_id *trunks)
{
	struct port_set exits = routes_exits(routes, node, lid);
	unsigned count = 0;

	for_each_port_in(&exits, number) {
		if (!number || number > fabric->nodes[node].port_count)
			continue;
		port_id peer = port_of(fabric, node, number)->peer;

		if (peer != NO_PORT && node_is_switch(node_of(fabric, peer)))
			trunks[count++] = port_id_of(fabric, node, number);
	}
	return count;
}

/* Drops each turn into a channel that waits for none, until only loops are left. */
static bool has_loop(GArray *turns, size_t channels)
{
	for (unsigned before = turns->len + 1; turns->len < before;) {
		g_autofree bool *waits = g_new0(bool, channels);

		before = turns->len;
		for (unsigned i = 0; i < turns->len; i++)
			waits[g_array_index(turns, uint64_t, i) >> 32] = true;
		for (unsigned i = turns->len; i--;)
			if (!waits[(uint32_t)g_array_index(turns, uint64_t, i)])
				g_array_remove_index_fast(turns, i);
	}
	return turns->len;
}

static node_id *label_parts(const struct fabric *fabric)
{
	node_id *parts = g_new0(node_id, fabric->node_count);

	for (node_id node = 0; node < fabric->node_count; node++)
		parts[node] = node;
	for (bool changed = true; changed;) {
		changed = false;
		for (port_id id = 0; id < fabric->port_count; id++) {
			const struct port *port = &fabric->ports[id];

			if (port->peer != NO_PORT && !port->unrouted &&
			    parts[port->node] > parts[fabric->ports[port->peer].node]) {
				parts[port->node] = parts[fabric->ports[port->peer].node];
				changed = true;
			}
		}
	}
	return parts;
}

static void add_turn(GArray *turns, uint64_t from, uint64_t to)
{
	g_array_append_vals(turns, &(uint64_t){ from << 32 | to }, 1);
}

static uint64_t later_hop(const struct routes *routes, port_id exit)
{
	return exit * LANES_MAX + lanes_split(routes->lanes, exit);
}

static bool mostly(const void *random, port_id port G_GNUC_UNUSED)
{
	return g_rand_int_range((GRand *)random, 0, 8);
}

/* A packet has left by `exit` in that channel. Its first two turns are all that it adds. */
static void add_turns(GArray *turns, const struct fabric *fabric, const struct routes *routes,
		      port_id exit, uint64_t channel, lid_t lid, unsigned depth)
{
	port_id next[PORT_NUMBER_MAX];

	for (unsigned i = list_trunks(fabric, routes, fabric->ports[fabric->ports[exit].peer].node,
				      lid, next);
	     i--;) {
		add_turn(turns, channel, later_hop(routes, next[i]));
		if (depth)
			add_turns(turns, fabric, routes, next[i], later_hop(routes, next[i]), lid,
				  depth - 1);
	}
}

static struct truth find_truth(const struct fabric *fabric, const struct routes *routes)
{
	g_autofree port_id *owners = fabric_lid_owners(fabric, routes->top);
	g_autofree node_id *parts = label_parts(fabric);
	g_autoptr(GArray) turns = g_array_new(false, false, sizeof(uint64_t));
	struct truth truth = { 0 };

	for (node_id node = 0; node < fabric->node_count; node++)
		for (lid_t lid = 1; node_is_switch(&fabric->nodes[node]) &&
				    !fabric->nodes[node].absent && lid <= routes->top;
		     lid++) {
			port_id first[PORT_NUMBER_MAX];

			if (owners[lid] == NO_PORT)
				continue;
			truth.lost += !choices_work(fabric, routes, node, lid) &&
				      parts[node] == parts[fabric->ports[owners[lid]].node];
			for (unsigned i = list_trunks(fabric, routes, node, lid, first); i--;)
				add_turns(turns, fabric, routes, first[i], first[i] * LANES_MAX,
					  lid, routes->lanes != NULL);
		}
	truth.loop = has_loop(turns, fabric->port_count * LANES_MAX);
	return truth;
}

/* One port more in a group that many LIDs may share, or another group for one of them. */
static void damage_group(GRand *random, struct routes *routes, const struct port *at, lid_t lid)
{
	unsigned group = g_rand_int_range(random, 0, routes_group_top(routes, at->node) + 1) + 1;
	struct port_set ports = routes_group(routes, at->node, group);

	if (g_rand_boolean(random) || port_set_is_empty(&ports))
		port_set_add(&ports, at->number);
	routes_set_group(routes, at->node, group, &ports);
	if (g_rand_boolean(random))
		routes_set_group_of(routes, at->node, lid, group);
}

static void damage(GRand *random, struct fabric *fabric, struct routes *routes)
{
	lid_t lid = g_rand_int_range(random, 1, routes->top + 1);
	port_id port, other = g_rand_int_range(random, 0, fabric->port_count);

	do
		port = g_rand_int_range(random, 0, fabric->port_count);
	while (!node_is_switch(node_of(fabric, port)));

	struct port *at = &fabric->ports[port];

	switch (g_rand_int_range(random, routes->groups ? -8 : 0, 12)) {
	case -8 ... - 1:
		damage_group(random, routes, at, lid);
		break;
	case 0:
		fabric_disconnect(fabric, port);
		break;
	case 1:
		if (port_joins_switches(fabric, port))
			at->unrouted = fabric->ports[at->peer].unrouted = true;
		break;
	case 2:
		if (at->number && fabric->ports[other].number && other != port &&
		    !node_of(fabric, other)->absent && !node_of(fabric, port)->absent)
			fabric_connect(fabric, port, other);
		break;
	case 3:
		shared_release(routes->lanes);
		routes->lanes = lanes_where(fabric->port_count, mostly, random);
		break;
	case 4:
		fabric_remove_node(fabric, fabric->ports[other].node);
		break;
	case 5:
		routes_edit(routes, at->node)[lid] = g_rand_int(random);
		break;
	default:
		routes_set(routes, at->node, lid, at->number);
	}
}

static void assert_loop_is_real(const struct fabric *fabric, const struct routes *routes,
				const struct verdict *verdict)
{
	for (unsigned i = 0; i < verdict->loop_length; i++) {
		const struct loop_link *link = &verdict->loop[i];
		const struct port *exit = &fabric->ports[link->exit];
		const struct port *next =
			&fabric->ports[verdict->loop[(i + 1) % verdict->loop_length].exit];
		struct port_set exits = routes_exits(routes, exit->node, link->lid);
		struct port_set next_exits = routes_exits(routes, next->node, link->lid);

		ck_assert(port_set_has(&exits, exit->number) &&
			  lanes_split(routes->lanes, link->exit) == link->lane &&
			  fabric->ports[exit->peer].node == next->node &&
			  port_set_has(&next_exits, next->number));
	}
}

/* Returns a bit for the kind of verdict. */
static unsigned compare(struct verifier *verifier, const struct fabric *fabric,
			const struct routes *routes, enum verify_scope scope, const char *label)
{
	struct truth truth = find_truth(fabric, routes);
	struct verdict fresh, stepwise, followed;

	verify_routes(fabric, routes, scope, &fresh);
	verifier_check(verifier, fabric, routes, scope, &stepwise);
	verify_traffic(fabric, routes, &(struct traffic){ 0 }, &followed);

	g_autofree char *fresh_text = verdict_describe(&fresh, fabric),
			*stepwise_text = verdict_describe(&stepwise, fabric);

	ck_assert_msg(g_str_equal(fresh_text, stepwise_text), "%s: %s differs from %s", label,
		      stepwise_text, fresh_text);
	ck_assert_msg(!fresh.loop_length == !truth.loop && !followed.loop_length == !truth.loop,
		      "%s: loop", label);
	ck_assert_msg(fresh.lost_count == (scope == VERIFY_ALL ? truth.lost : 0) &&
			      followed.lost_count == truth.lost,
		      "%s: %" G_GUINT64_FORMAT " lost, not %" G_GUINT64_FORMAT, label,
		      followed.lost_count, truth.lost);
	assert_loop_is_real(fabric, routes, &fresh);
	assert_loop_is_real(fabric, routes, &followed);
	return 1 << (2 * truth.loop + !!truth.lost);
}

START_TEST(verdicts_are_true_whatever_came_before)
{
	static const char *const topologies[] = { "fattree3:4", "torus:4x4:4",
						  "random:14:3:5,drop-links=0.2", "dragonfly:2:2:2",
						  "torus:4:66" };
	unsigned kinds = 0;

	for (unsigned seed = 0; seed < 45; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		struct fabric *whole = sample_addressed(topologies[seed % G_N_ELEMENTS(topologies)],
							seed % 2),
			      *fabric = NULL;
		const struct lanes *lanes = seed % 3 ? lanes_everywhere(whole) : NULL;
		struct plan *plain = plan_on(whole, lanes);
		struct plan *plan =
			seed < 25 ? shared_hold(plain) : plan_with_every_choice(plain, NULL, NULL);
		struct routes *planned = plan->routes, *routes = NULL;
		struct verifier *verifier = verifier_new(1);

		memset(planned->tree_uplink, NO_ROUTE, planned->node_count);
		for (unsigned step = 0; step < 40; step++) {
			g_autofree char *label = g_strdup_printf("seed %u, step %u", seed, step);

			if (!step || g_rand_int_range(random, 0, 3) == 0) {
				shared_release(fabric);
				shared_release(routes);
				fabric = fabric_copy(whole);
				routes = routes_copy(planned, planned->node_count, planned->top);
			}
			damage(random, fabric, routes);
			kinds |= compare(verifier, fabric, routes,
					 g_rand_int_range(random, 0, 4) ? VERIFY_ALL : VERIFY_LOOPS,
					 label);
		}
		verifier_free(verifier);
		shared_release(fabric);
		shared_release(routes);
		shared_release(plan);
		shared_release(plain);
		shared_release(lanes);
		shared_release(whole);
	}
	ck_assert_uint_eq(kinds, 0xf);
}
END_TEST

SUITE("verify oracle", verdicts_are_true_whatever_came_before)
