#include "sm/view/figures.h"

enum { EXACT_ENTRIES_MAX = 1 << 23, FLOWS_WANTED = 1 << 14, PATTERNS_MAX = 64 };

/* A switch, and the hosts on it. */
struct source {
	node_id node;
	uint32_t hosts;
};

static GArray *find_sources(const struct fabric *fabric)
{
	GArray *sources = g_array_new(false, false, sizeof(struct source));

	for (node_id node = 0; node < fabric->node_count; node++) {
		struct source source = { node, 0 };

		for (unsigned number = 1; number <= fabric->nodes[node].port_count; number++) {
			port_id peer = port_of(fabric, node, number)->peer;

			source.hosts += peer != NO_PORT && !node_is_switch(node_of(fabric, peer));
		}
		if (source.hosts && node_is_switch(&fabric->nodes[node]))
			g_array_append_val(sources, source);
	}
	return sources;
}

/* By port: the switch at the far end, or NO_NODE. The ports themselves would not stay in cache. */
static node_id *find_next_switches(const struct fabric *fabric)
{
	node_id *next = g_new(node_id, fabric->port_count + 1);

	for (port_id id = 0; id < fabric->port_count; id++)
		next[id] = port_joins_switches(fabric, id) ?
				   fabric->ports[fabric->ports[id].peer].node :
				   NO_NODE;
	return next;
}

/* With `sampled`, only one for each switch. */
static GArray *host_lids(const struct fabric *fabric, lid_t top, bool sampled)
{
	g_autofree port_id *owners = fabric_lid_owners(fabric, top);
	g_autofree bool *taken = g_new0(bool, fabric->node_count);
	GArray *lids = g_array_new(false, false, sizeof(lid_t));

	for (lid_t lid = 1; lid <= top; lid++) {
		if (owners[lid] == NO_PORT || !fabric->ports[owners[lid]].number)
			continue;
		node_id home = fabric->ports[fabric->ports[owners[lid]].peer].node;

		if (!taken[home])
			g_array_append_val(lids, lid);
		taken[home] = sampled;
	}
	return lids;
}

/*
 * Returns the most cables between switches on a path, and adds to `paths` by port if it is given.
 * Many paths to one LID meet at their second switch, so each of those is traced only once.
 */
static unsigned trace_hosts(const struct fabric *fabric, const struct routes *routes, bool sampled,
			    uint32_t *paths)
{
	g_autoptr(GArray) sources = find_sources(fabric);
	g_autoptr(GArray) lids = host_lids(fabric, routes->top, sampled);
	g_autofree node_id *next = find_next_switches(fabric);
	g_autofree uint32_t *met = g_new0(uint32_t, fabric->node_count + 1); /* hosts, by switch */
	g_autofree node_id *seconds = g_new(node_id, sources->len + 1);
	struct route_trace trace;
	unsigned most = 0;

	for (unsigned i = 0; i < lids->len; i++) {
		lid_t lid = g_array_index(lids, lid_t, i);
		unsigned count = 0;

		for (unsigned j = 0; j < sources->len; j++) {
			struct source from = g_array_index(sources, struct source, j);
			port_id exit = routes_exit(routes, fabric, from.node, lid);
			node_id second = exit == NO_PORT ? NO_NODE : next[exit];

			if (second == NO_NODE)
				continue;
			if (!met[second])
				seconds[count++] = second;
			met[second] += from.hosts;
			if (paths)
				paths[exit] += from.hosts;
		}
		while (count--) {
			node_id second = seconds[count];

			routes_trace(routes, fabric, port_id_of(fabric, second, 0), lid, &trace);
			most = MAX(most, trace.count);
			for (unsigned hop = 0; paths && hop + 1 < trace.count; hop++)
				paths[trace.exits[hop]] += met[second];
			met[second] = 0;
		}
	}
	return most;
}

struct longest_path figures_longest_path(const struct fabric *fabric, const struct routes *routes)
{
	bool exact = (uint64_t)fabric_size(fabric).switches * routes->top <= EXACT_ENTRIES_MAX;

	return (struct longest_path){ trace_hosts(fabric, routes, !exact, NULL), exact };
}

float *figures_loads(const struct fabric *fabric, const struct routes *routes)
{
	g_autofree uint32_t *paths = g_new0(uint32_t, fabric->port_count + 1);
	float *loads = g_new0(float, fabric->port_count + 1);
	uint32_t busiest = 1;

	trace_hosts(fabric, routes, false, paths);
	for (port_id id = 0; id < fabric->port_count; id++)
		busiest = MAX(busiest, paths[id]);
	for (port_id id = 0; id < fabric->port_count; id++)
		loads[id] = (float)paths[id] / busiest;
	return loads;
}

struct tally {
	double got, possible; /* Mb/s */
};

/* Each host sends to its neighbour in the list. A cable's rate is shared equally. */
static void run_pattern(const struct fabric *fabric, const struct routes *routes,
			const port_id *hosts, uint32_t count, struct tally *tally)
{
	g_autofree uint32_t *sharers = g_new0(uint32_t, fabric->port_count);
	g_autofree uint32_t *starts = g_new0(uint32_t, count + 1); /* by sender, in `exits` */
	g_autoptr(GArray) exits = g_array_new(false, false, sizeof(port_id));
	const struct port *ports = fabric->ports;
	struct route_trace trace;

	for (uint32_t i = 0; i < count; i++) {
		if (routes_trace(routes, fabric, hosts[i], ports[hosts[i ^ 1]].lid, &trace))
			g_array_append_vals(exits, trace.exits, trace.count);
		starts[i + 1] = exits->len;
	}
	for (unsigned i = 0; i < exits->len; i++)
		sharers[g_array_index(exits, port_id, i)]++;
	for (uint32_t i = 0; i < count; i++) {
		double share =
			MIN(rate_mbps(ports[hosts[i]].rate), rate_mbps(ports[hosts[i ^ 1]].rate));

		tally->possible += share;
		for (uint32_t hop = starts[i]; hop < starts[i + 1]; hop++) {
			port_id exit = g_array_index(exits, port_id, hop);

			share = MIN(share, (double)rate_mbps(ports[exit].rate) / sharers[exit]);
		}
		tally->got += starts[i] < starts[i + 1] ? share : 0;
	}
}

struct bisection figures_bisection(const struct fabric *fabric, const struct routes *routes,
				   const port_id *hosts, uint32_t count)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autofree port_id *workers = g_new(port_id, count + 1);
	struct tally tally = { 0 };
	uint32_t worker_count = 0;

	for (uint32_t i = 0; i < count; i++)
		if (port_is_addressable(fabric, hosts[i]) &&
		    !node_is_aggregation(node_of(fabric, hosts[i])))
			workers[worker_count++] = hosts[i];
	if (worker_count < 2)
		return (struct bisection){ 0 };
	unsigned patterns = CLAMP(FLOWS_WANTED / worker_count, 1, PATTERNS_MAX);

	for (unsigned pattern = 0; pattern < patterns; pattern++) {
		for (uint32_t i = worker_count - 1; i; i--) {
			uint32_t other = g_rand_int_range(random, 0, i + 1);
			port_id moved = workers[other];

			workers[other] = workers[i];
			workers[i] = moved;
		}
		run_pattern(fabric, routes, workers, worker_count & ~1U, &tally);
	}
	return (struct bisection){ tally.got / patterns / 2 / 1000,
				   tally.possible ? tally.got / tally.possible : 0 };
}
