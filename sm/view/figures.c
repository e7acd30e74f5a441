#include "sm/view/figures.h"

enum { EXACT_ENTRIES_MAX = 1 << 23, FLOWS_WANTED = 1 << 14, PATTERNS_MAX = 64, UNKNOWN = 0xffff };

/* The switches alone, densely numbered: the fabric's own arrays are too large for the cache. */
struct mesh {
	uint32_t count;
	uint32_t *index; /* by node */
	struct mesh_switch {
		const uint8_t *table;
		const uint32_t *next; /* by port; `count` where no switch follows */
		uint8_t port_count;
		uint8_t hosts;
	} * switches;
	uint32_t *next;
};

static struct mesh mesh_new(const struct fabric *fabric, const struct routes *routes)
{
	struct mesh mesh = { .index = g_new(uint32_t, fabric->node_count + 1),
			     .next = g_new(uint32_t, fabric->port_count + 1) };

	for (node_id node = 0; node < fabric->node_count; node++)
		mesh.index[node] =
			node < routes->node_count && routes->lft[node] ? mesh.count++ : NO_NODE;
	mesh.switches = g_new0(struct mesh_switch, mesh.count + 1);
	for (port_id id = 0; id < fabric->port_count; id++) {
		const struct port *port = &fabric->ports[id];

		if (mesh.index[port->node] == NO_NODE)
			continue;
		struct mesh_switch *at = &mesh.switches[mesh.index[port->node]];
		uint32_t far = port->peer == NO_PORT ? NO_NODE :
						       mesh.index[fabric->ports[port->peer].node];

		if (!port->number)
			*at = (struct mesh_switch){ routes->lft[port->node]->port, &mesh.next[id],
						    node_of(fabric, id)->port_count, 0 };
		at->hosts += port->peer != NO_PORT && far == NO_NODE;
		mesh.next[id] = MIN(far, mesh.count);
	}
	return mesh;
}

static void mesh_free(struct mesh *mesh)
{
	g_free(mesh->index);
	g_free(mesh->switches);
	g_free(mesh->next);
}

static uint32_t mesh_hop(const struct mesh *mesh, uint32_t s, lid_t lid)
{
	const struct mesh_switch *at = &mesh->switches[s];

	return at->table[lid] <= at->port_count ? at->next[at->table[lid]] : mesh->count;
}

/* `depth` counts switches on the way, and has room for one more than there are. */
static unsigned deepest(const struct mesh *mesh, lid_t lid, uint16_t *depth, uint32_t *trail)
{
	unsigned most = 1;

	memset(depth, 0xff, mesh->count * sizeof(*depth));
	depth[mesh->count] = 0;
	for (uint32_t from = 0; from < mesh->count; from++) {
		uint32_t length = 0, s = from;

		if (!mesh->switches[from].hosts)
			continue;
		for (; depth[s] == UNKNOWN && length < mesh->count; s = mesh_hop(mesh, s, lid))
			trail[length++] = s;
		for (; length--; s = trail[length])
			depth[trail[length]] = depth[s] + 1;
		most = MAX(most, depth[from]);
	}
	return most - 1;
}

struct longest_path figures_longest_path(const struct fabric *fabric, const struct routes *routes)
{
	struct mesh mesh = mesh_new(fabric, routes);
	struct longest_path longest = { .exact = (uint64_t)mesh.count * routes->top <=
						 EXACT_ENTRIES_MAX };
	g_autofree port_id *owners = fabric_lid_owners(fabric, routes->top);
	g_autofree uint16_t *depth = g_new(uint16_t, mesh.count + 1);
	g_autofree uint32_t *trail = g_new(uint32_t, mesh.count + 1);
	g_autofree bool *tried = g_new0(bool, fabric->node_count);

	for (lid_t lid = 1; lid <= routes->top; lid++) {
		if (owners[lid] == NO_PORT || !fabric->ports[owners[lid]].number)
			continue;
		node_id home = fabric->ports[fabric->ports[owners[lid]].peer].node;
		unsigned cables =
			longest.exact || !tried[home] ? deepest(&mesh, lid, depth, trail) : 0;

		longest.cables = MAX(longest.cables, cables);
		tried[home] = true;
	}
	mesh_free(&mesh);
	return longest;
}

float *figures_loads(const struct fabric *fabric, const struct routes *routes)
{
	struct mesh mesh = mesh_new(fabric, routes);
	g_autofree port_id *owners = fabric_lid_owners(fabric, routes->top);
	g_autofree uint32_t *paths = g_new0(uint32_t, fabric->port_count + 1);
	float *loads = g_new0(float, fabric->port_count + 1);
	uint32_t busiest = 1;

	for (lid_t lid = 1; lid <= routes->top; lid++) {
		if (owners[lid] == NO_PORT || !fabric->ports[owners[lid]].number)
			continue;
		for (uint32_t from = 0; from < mesh.count; from++)
			for (uint32_t s = from, next; mesh.switches[from].hosts &&
						      (next = mesh_hop(&mesh, s, lid)) < mesh.count;
			     s = next)
				paths[mesh.switches[s].next - mesh.next +
				      mesh.switches[s].table[lid]] += mesh.switches[from].hosts;
	}
	for (port_id id = 0; id < fabric->port_count; id++)
		busiest = MAX(busiest, paths[id]);
	for (port_id id = 0; id < fabric->port_count; id++)
		loads[id] = (float)paths[id] / busiest;
	mesh_free(&mesh);
	return loads;
}

struct tally {
	double got, possible; /* Mb/s */
};

struct flow {
	uint32_t at; /* a switch; the mesh's count once it has left the last */
	lid_t to;
	double possible, got;
};

struct crossing {
	uint32_t flow;
	port_id exit;
};

/* All flows make one hop at a time, so that their reads of the tables overlap. */
static void advance(const struct mesh *mesh, struct flow *flows, uint32_t count, GArray *crossings)
{
	g_autofree uint8_t *ports = g_malloc0(count);

	for (unsigned hops = 0, moving = count; moving && hops < ROUTE_HOPS_MAX; hops++) {
		for (uint32_t i = 0; i < count; i++)
			if (flows[i].at < mesh->count)
				ports[i] = mesh->switches[flows[i].at].table[flows[i].to];
		moving = 0;
		for (uint32_t i = 0; i < count; i++) {
			const struct mesh_switch *at = &mesh->switches[flows[i].at];

			if (flows[i].at == mesh->count)
				continue;
			if (ports[i] > at->port_count) {
				flows[i] = (struct flow){ mesh->count, 0, flows[i].possible, 0 };
				continue;
			}
			struct crossing crossing = { i, at->next - mesh->next + ports[i] };

			g_array_append_val(crossings, crossing);
			flows[i].at = at->next[ports[i]];
			moving++;
		}
	}
}

/* Each host sends to its neighbour in the list. A cable's rate is shared equally. */
static void run_pattern(const struct fabric *fabric, const struct mesh *mesh, const port_id *hosts,
			uint32_t count, struct tally *tally)
{
	g_autofree uint32_t *sharers = g_new0(uint32_t, fabric->port_count);
	g_autofree struct flow *flows = g_new0(struct flow, count);
	g_autoptr(GArray) crossings = g_array_new(false, false, sizeof(struct crossing));

	for (uint32_t i = 0; i < count; i++) {
		const struct port *from = &fabric->ports[hosts[i]],
				  *to = &fabric->ports[hosts[i ^ 1]];
		uint32_t first = mesh->index[fabric->ports[from->peer].node];
		double possible = MIN(rate_mbps(from->rate), rate_mbps(to->rate));

		flows[i] =
			(struct flow){ MIN(first, mesh->count), to->lid, possible,
				       first != NO_NODE || from->peer == hosts[i ^ 1] ? possible :
											0 };
	}
	advance(mesh, flows, count, crossings);

	const struct crossing *first = (struct crossing *)crossings->data;

	for (unsigned i = 0; i < crossings->len; i++)
		sharers[first[i].exit]++;
	for (unsigned i = 0; i < crossings->len; i++) {
		double fair = (double)rate_mbps(fabric->ports[first[i].exit].rate) /
			      sharers[first[i].exit];

		flows[first[i].flow].got = MIN(flows[first[i].flow].got, fair);
	}
	for (uint32_t i = 0; i < count; i++) {
		tally->got += flows[i].got;
		tally->possible += flows[i].possible;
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
	struct mesh mesh = mesh_new(fabric, routes);

	for (unsigned pattern = 0; pattern < patterns; pattern++) {
		for (uint32_t i = worker_count - 1; i; i--) {
			uint32_t other = g_rand_int_range(random, 0, i + 1);
			port_id moved = workers[other];

			workers[other] = workers[i];
			workers[i] = moved;
		}
		run_pattern(fabric, &mesh, workers, worker_count & ~1U, &tally);
	}
	mesh_free(&mesh);
	return (struct bisection){ tally.got / patterns / 2 / 1000,
				   tally.possible ? tally.got / tally.possible : 0 };
}
