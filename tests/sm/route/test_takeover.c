/*
 * Takeovers from random predecessors on random damaged fabrics. ROUTE_SEEDS=FIRST-LAST runs other
 * seeds, such as the one that a failure names.
 */
#include <errno.h>

#include "sm/route/basis.h"
#include "tests/support/plans.h"
#include "tests/support/suite.h"

enum { SEEDS = 240 };

static const char *const shapes[] = {
	"fattree2:8",	   "fattree2:6:3",   "fattree3:4",    "fattree3:6:3",  "torus:4x4:1",
	"torus:3x3x3:1",   "torus:7:2",	     "torus:5x5:1",   "hyperx:4x3:2",  "dragonfly:3:1:1",
	"dragonfly:4:2:1", "dragonfly+:6:3", "random:24:4:1", "random:12:3:2", "fattree2:12",
};

/* How a predecessor routes between hosts. All but the last are free of credit loops. */
enum engine { UP_DOWN, FROM_THE_TOP, ANY_TURN_THAT_FITS, SHORTEST };

/* What it does about all other entries. */
enum rest { REST_ALIKE, REST_SHORTEST, REST_MISSING, REST_COUNT };

struct predecessor {
	GRand *random;
	const struct graph *graph;
	struct routes *routes;
};

static uint32_t below(GRand *random, uint32_t count)
{
	return g_rand_int_range(random, 0, (int)count);
}

/* Gives an entry to each switch that lacks one, by shortest paths whose turns `ranks` allow. */
static void grow(struct predecessor *it, const struct target *target, struct ranks *ranks)
{
	const struct graph *graph = it->graph;
	g_autofree uint32_t *queue = numbers_new(graph->count, target->root);
	uint32_t count = 1;

	routes_edit(it->routes, graph->vertex[target->root].node)[target->lid] = target->port;
	for (uint32_t head = 0; head < count; head++) {
		uint32_t pick = head + below(it->random, MIN(count - head, 3)), v = queue[pick];
		const struct vertex *vertex = &graph->vertex[v];
		port_id exit =
			graph_channel(graph, v, routes_port(it->routes, vertex->node, target->lid));
		unsigned first = below(it->random, vertex->ports);

		queue[pick] = queue[head];
		for (unsigned i = 0; i < vertex->ports; i++) {
			port_id back = graph_channel(graph, v, 1 + (first + i) % vertex->ports);

			if (back == NO_CHANNEL)
				continue;
			uint8_t *entry =
				routes_edit(it->routes, graph->vertex[graph->to[back]].node) +
				target->lid;

			if (*entry == NO_ROUTE &&
			    (!ranks || ranks_take(ranks, graph->reverse[back], exit)))
				*entry = graph->far_number[back];
			else if (*entry != graph->far_number[back])
				continue;
			queue[count++] = graph->to[back];
		}
	}
}

/* The switches without hosts come first, as the roots of OpenSM's updn and dnup do. */
static uint32_t *order_from_the_top(const struct graph *graph)
{
	g_autofree uint32_t *distance = numbers_new(graph->count, UINT32_MAX);
	g_autofree uint32_t *queue = numbers_new(graph->count, 0);
	uint32_t *order = numbers_in_order(graph->count), count = 0;

	for (uint32_t u = 0; u < graph->count; u++)
		if (graph->vertex[u].hosts)
			distance[queue[count++] = u] = 0;
	if (graph_flood(graph, queue, count, distance) == graph->count)
		for (uint32_t i = 0; i < graph->count; i++)
			order[i] = queue[graph->count - 1 - i];
	return order;
}

static bool is_host(const struct fabric *fabric, port_id port)
{
	return port != NO_PORT && !node_is_switch(node_of(fabric, port)) &&
	       !node_is_aggregation(node_of(fabric, port));
}

static struct routes *predecessor_routes(const struct fabric *fabric, enum engine engine,
					 enum rest rest, GRand *random)
{
	struct graph *graph = graph_new(fabric);
	struct predecessor it = { random, graph, routes_new(fabric->node_count, graph->top) };
	g_autofree port_id *owners = fabric_lid_owners(fabric, graph->top);
	g_autofree uint32_t *order = engine == FROM_THE_TOP ?
					     order_from_the_top(graph) :
					     graph_order_from(graph, below(random, graph->count));
	struct ranks *ranks = ranks_new(graph, NULL, NULL);

	ranks_set_up_down(ranks, order, NULL);
	if (engine == ANY_TURN_THAT_FITS)
		ranks_count(ranks);
	for (uint32_t t = 0; t < graph->target_count; t++) {
		const struct target *target = &graph->targets[t];
		bool for_host = is_host(fabric, owners[target->lid]);

		if (for_host || rest == REST_ALIKE)
			grow(&it, target, engine == SHORTEST ? NULL : ranks);
		else if (rest == REST_SHORTEST)
			grow(&it, target, NULL);
	}
	ranks_free(ranks);
	graph_free(graph);
	return it.routes;
}

/* Whether a packet arrives, whichever of the two entries each switch on its way holds. */
static bool always_arrives(const struct fabric *fabric, const struct routes *const tables[2],
			   node_id node, port_id to, unsigned hops)
{
	lid_t lid = fabric->ports[to].lid;

	for (unsigned i = 0; i < 2; i++) {
		uint8_t entry = routes_port(tables[i], node, lid);

		if (i && entry == routes_port(tables[0], node, lid))
			break;
		if (hops > ROUTE_HOPS_MAX || entry > fabric->nodes[node].port_count)
			return false;
		port_id peer = port_of(fabric, node, entry)->peer;

		if (peer != to &&
		    (peer == NO_PORT || !node_is_switch(node_of(fabric, peer)) ||
		     !always_arrives(fabric, tables, fabric->ports[peer].node, to, hops + 1)))
			return false;
	}
	return true;
}

static bool is_lost_on_the_way(const struct fabric *fabric, const struct routes *found,
			       const struct waves *waves, port_id from, port_id to)
{
	node_id leaf = fabric->ports[fabric->ports[from].peer].node;
	const struct routes *tables[2] = { found, found };

	if (!always_arrives(fabric, tables, leaf, to, 0))
		return false;
	for (unsigned i = 0; i < waves->count; i++) {
		tables[0] = tables[1];
		tables[1] = waves->wave[i].routes;
		if (!always_arrives(fabric, tables, leaf, to, 0))
			return true;
	}
	return false;
}

/* The pairs of hosts whose path works in `found`, and fails in some mix of blocks on the way. */
static unsigned count_lost(const struct plan *plan, const struct routes *found, GRand *random,
			   const char *label)
{
	const struct fabric *fabric = plan->fabric;
	const struct plan_outline *outline = plan_outline(plan);
	struct waves *waves = plan_waves(plan, found);
	unsigned lost = 0;

	assert_plan(plan, label);
	assert_waves(plan, found, waves, random, label);
	for (uint32_t from = 0; from < outline->host_count; from++)
		for (uint32_t to = 0; to < outline->host_count; to++)
			lost += is_host(fabric, outline->host_order[from]) &&
				is_host(fabric, outline->host_order[to]) &&
				is_lost_on_the_way(fabric, found, waves, outline->host_order[from],
						   outline->host_order[to]);
	shared_release(waves);
	return lost;
}

static struct fabric *damaged_fabric(unsigned seed, GRand *random, char **label)
{
	g_autofree char *topology = g_strdup_printf(
		"%s,drop-links=0.%02u,drop-hosts=0.%u,shuffle,seed=%u",
		shapes[seed % G_N_ELEMENTS(shapes)], seed / 2 % 3 * 10, seed / 7 % 3 * 3, seed);
	struct fabric *fabric = sample_addressed(topology, 0);
	bool aggregates = g_rand_boolean(random);

	for (node_id node = 0; aggregates && node < fabric->node_count; node++)
		if (!node_is_switch(&fabric->nodes[node]) && !below(random, 4))
			g_strlcpy(fabric->nodes[node].description,
				  "Mellanox Technologies Aggregation Node", DESCRIPTION_SIZE);
	*label = g_strdup_printf("seed %u, %s", seed, topology);
	return fabric;
}

/* As the sweep does it. */
static struct plan *take_over(const struct fabric *fabric, const struct routes *found)
{
	struct plan *plan;
	struct error err;
	int status = plan_adopt(fabric, found, &(struct plan_options){ 0 }, &plan, &err);

	ck_assert_msg(!status || status == -ENOENT, "%s", err.text);
	return status ? plan_of(fabric, 1) : plan;
}

START_TEST(no_path_between_hosts_is_lost_unless_those_paths_hold_a_loop)
{
	unsigned first = 1, last = SEEDS;

	route_seeds(&first, &last);
	for (unsigned seed = first; seed <= last; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		g_autofree char *label = NULL;
		struct fabric *fabric = damaged_fabric(seed, random, &label);
		enum engine engine = below(random, SHORTEST);
		enum rest rest = below(random, REST_COUNT);
		struct routes *found = predecessor_routes(fabric, engine, rest, random);
		struct plan *plan = take_over(fabric, found);
		unsigned lost = count_lost(plan, found, random, label);

		ck_assert_msg(!lost, "%s: %u paths are lost", label, lost);
		shared_release(plan);
		shared_release(found);
		shared_release(fabric);
	}
}
END_TEST

/* Paths between the spines go through any leaf, and so close loops that no host's path does. */
START_TEST(on_a_fat_tree_no_path_between_hosts_even_moves)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct fabric *fabric = sample_addressed("fattree3:6", 0);
	struct routes *found = predecessor_routes(fabric, FROM_THE_TOP, REST_SHORTEST, random);
	struct plan *plan = take_over(fabric, found);
	const struct plan_outline *outline = plan_outline(plan);
	struct route_trace before, after;

	ck_assert_contains(plan->reason, "hold a credit loop");
	ck_assert_uint_eq(count_lost(plan, found, random, "fattree3:6"), 0);
	for (uint32_t pair = 0; pair < outline->host_count * outline->host_count; pair++) {
		port_id from = outline->host_order[pair / outline->host_count];
		lid_t to = fabric->ports[outline->host_order[pair % outline->host_count]].lid;

		if (routes_trace(found, fabric, from, to, &before) &&
		    routes_trace(plan->routes, fabric, from, to, &after) &&
		    memcmp(before.exits, after.exits, before.count * sizeof(port_id)) != 0)
			ck_abort_msg("the path from port %u to LID %u moves", from, to);
	}
	shared_release(plan);
	shared_release(found);
	shared_release(fabric);
}
END_TEST

START_TEST(a_loop_costs_fewer_paths_than_fresh_tables_would)
{
	unsigned kept = 0, afresh = 0;

	for (unsigned seed = 1; seed <= 2 * G_N_ELEMENTS(shapes); seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		g_autofree char *label = NULL;
		struct fabric *fabric = damaged_fabric(seed, random, &label);
		struct routes *found = predecessor_routes(fabric, SHORTEST, REST_ALIKE, random);
		struct plan *plan = take_over(fabric, found), *fresh = plan_of(fabric, 1);

		kept += count_lost(plan, found, random, label);
		afresh += count_lost(fresh, found, random, label);
		shared_release(fresh);
		shared_release(plan);
		shared_release(found);
		shared_release(fabric);
	}
	ck_assert_uint_lt(kept, afresh * 2 / 3);
}
END_TEST

SUITE("takeover", no_path_between_hosts_is_lost_unless_those_paths_hold_a_loop,
      on_a_fat_tree_no_path_between_hosts_even_moves,
      a_loop_costs_fewer_paths_than_fresh_tables_would)
