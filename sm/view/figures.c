#include "sm/view/figures.h"

enum { EXACT_ENTRIES_MAX = 1 << 23 };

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

		for (unsigned number = 1; number <= fabric->nodes[node].port_count; number++)
			source.hosts += port_faces_worker(fabric, port_id_of(fabric, node, number));
		if (source.hosts)
			g_array_append_val(sources, source);
	}
	return sources;
}

/* The switches and their cables, compactly: nodes and ports themselves would not stay in cache. */
struct hops {
	struct stop {
		const uint8_t *table;
		port_id first_port;
		uint8_t port_count;
	} * stops; /* by node */
	lid_t top;
	node_id *next; /* by port: the switch at the far end, or NO_NODE */
};

static struct hops hops_new(const struct fabric *fabric, const struct routes *routes)
{
	struct hops hops = { g_new0(struct stop, fabric->node_count + 1), routes->top,
			     g_new(node_id, fabric->port_count + 1) };

	for (node_id id = 0; id < MIN(fabric->node_count, routes->node_count); id++)
		if (routes->lft[id])
			hops.stops[id] =
				(struct stop){ routes->lft[id]->port, fabric->nodes[id].first_port,
					       fabric->nodes[id].port_count };
	for (port_id id = 0; id < fabric->port_count; id++) {
		port_id peer = fabric->ports[id].peer;

		hops.next[id] = peer != NO_PORT && hops.stops[fabric->ports[peer].node].table ?
					fabric->ports[peer].node :
					NO_NODE;
	}
	return hops;
}

static void hops_destroy(struct hops *hops)
{
	g_free(hops->stops);
	g_free(hops->next);
}

/* The port by which a switch sends to a LID, or NO_PORT. */
static port_id hops_exit(const struct hops *hops, node_id node, lid_t lid)
{
	const struct stop *stop = &hops->stops[node];

	return stop->table && lid <= hops->top && stop->table[lid] <= stop->port_count ?
		       stop->first_port + stop->table[lid] :
		       NO_PORT;
}

/* With `sampled`, only one for each switch. */
static GArray *host_lids(const struct fabric *fabric, lid_t top, bool sampled)
{
	g_autofree port_id *owners = fabric_lid_owners(fabric, top);
	g_autofree bool *taken = g_new0(bool, fabric->node_count);
	GArray *lids = g_array_new(false, false, sizeof(lid_t));

	for (lid_t lid = 1; lid <= top; lid++) {
		if (owners[lid] == NO_PORT || !fabric->ports[owners[lid]].number ||
		    node_is_aggregation(node_of(fabric, owners[lid])))
			continue;
		node_id home = fabric->ports[fabric->ports[owners[lid]].peer].node;

		if (!taken[home])
			g_array_append_val(lids, lid);
		taken[home] = sampled;
	}
	return lids;
}

/*
 * Takes the paths to a LID one hop further, and returns how many switches they are at now. Those
 * that meet go on together. `met` is all zeroes, by switch.
 */
static unsigned advance(const struct hops *hops, lid_t lid, const struct source *from,
			unsigned count, struct source *to, uint32_t *met, uint32_t *paths)
{
	unsigned reached = 0;

	for (unsigned i = 0; i < count; i++) {
		struct source source = from[i];
		port_id exit = hops_exit(hops, source.node, lid);
		node_id next = exit == NO_PORT ? NO_NODE : hops->next[exit];

		if (next == NO_NODE)
			continue;
		if (!met[next])
			to[reached++].node = next;
		met[next] += source.hosts;
		if (paths)
			paths[exit] += source.hosts;
	}
	for (unsigned i = 0; i < reached; i++) {
		to[i].hosts = met[to[i].node];
		met[to[i].node] = 0;
	}
	return reached;
}

/* Returns the most cables between switches on a path, and adds to `paths` by port if it is given.
 */
static unsigned trace_hosts(const struct fabric *fabric, const struct routes *routes, bool sampled,
			    uint32_t *paths)
{
	g_autoptr(GArray) sources = find_sources(fabric);
	g_autoptr(GArray) lids = host_lids(fabric, routes->top, sampled);
	g_autofree uint32_t *met = g_new0(uint32_t, fabric->node_count + 1);
	g_autofree struct source *front = g_new0(struct source, sources->len + 1);
	struct hops hops = hops_new(fabric, routes);
	unsigned most = 0;

	for (unsigned i = 0; i < lids->len; i++) {
		const struct source *from = (const struct source *)sources->data;
		unsigned count = sources->len, cables = 0;

		while (cables < ROUTE_HOPS_MAX &&
		       (count = advance(&hops, g_array_index(lids, lid_t, i), from, count, front,
					met, paths))) {
			from = front;
			cables++;
		}
		most = MAX(most, cables);
	}
	hops_destroy(&hops);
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
