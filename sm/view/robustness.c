/* Cut vertices and bridges of the switch graph, by Hopcroft and Tarjan's low points. */
#include "sm/view/figures.h"

struct visit {
	uint32_t order, low; /* from 1; 0 before it is met */
	port_id entry, next; /* the port that it was entered by, and the next to try */
	uint32_t own, below; /* hosts on it, and in its subtree */
	uint32_t parted, largest; /* hosts in all subtrees that only it joins, and in the largest */
};

struct search {
	const struct fabric *fabric;
	struct visit *visits; /* by node */
	GArray *met; /* node_id, in order */
};

static node_id enter(struct search *search, port_id entry)
{
	node_id node = search->fabric->ports[entry].node;

	g_array_append_val(search->met, node);
	search->visits[node] = (struct visit){ .order = search->met->len,
					       .low = search->met->len,
					       .entry = entry,
					       .next = port_id_of(search->fabric, node, 1) };
	return node;
}

/* Returns the switch that it was entered from, or NO_NODE. */
static node_id leave(struct search *search, node_id node)
{
	struct visit *visit = &search->visits[node];
	port_id back = search->fabric->ports[visit->entry].peer;

	visit->below += visit->own;
	if (back == NO_PORT)
		return NO_NODE;
	struct visit *parent = &search->visits[search->fabric->ports[back].node];

	parent->low = MIN(parent->low, visit->low);
	parent->below += visit->below;
	if (visit->low >= parent->order) {
		parent->parted += visit->below;
		parent->largest = MAX(parent->largest, visit->below);
	}
	return search->fabric->ports[back].node;
}

static void explore(struct search *search, node_id root)
{
	const struct fabric *fabric = search->fabric;

	for (node_id node = enter(search, port_id_of(fabric, root, 0)); node != NO_NODE;) {
		struct visit *visit = &search->visits[node];
		port_id port = visit->next++;

		if (port > port_id_of(fabric, node, fabric->nodes[node].port_count)) {
			node = leave(search, node);
		} else if (!port_joins_switches(fabric, port)) {
			visit->own += port_faces_worker(fabric, port);
		} else if (port != visit->entry) {
			port_id peer = fabric->ports[port].peer;
			uint32_t order = search->visits[fabric->ports[peer].node].order;

			if (order)
				visit->low = MIN(visit->low, order);
			else
				node = enter(search, peer);
		}
	}
}

static void note(GArray *points, port_id port, uint32_t hosts)
{
	if (hosts)
		g_array_append_vals(points, &(struct weak_point){ port, hosts }, 1);
}

static void judge(const struct search *search, node_id node, uint32_t total, GArray *points)
{
	const struct visit *visit = &search->visits[node];
	uint32_t others = total - visit->own, rest = others - visit->parted;

	note(points, port_id_of(search->fabric, node, 0), others - MAX(rest, visit->largest));
	if (visit->low == visit->order)
		note(points, visit->entry, MIN(visit->below, total - visit->below));
}

static bool is_single_homed(const struct fabric *fabric, node_id node)
{
	node_id home = NO_NODE;

	for (unsigned number = 1; number <= fabric->nodes[node].port_count; number++) {
		port_id peer = port_of(fabric, node, number)->peer;

		if (peer == NO_PORT || !node_is_switch(node_of(fabric, peer)))
			continue;
		if (home != NO_NODE && home != fabric->ports[peer].node)
			return false;
		home = fabric->ports[peer].node;
	}
	return home != NO_NODE && !node_is_aggregation(&fabric->nodes[node]);
}

static int worst_first(const void *a, const void *b)
{
	const struct weak_point *x = a, *y = b;

	return x->hosts != y->hosts ? (int)(y->hosts - x->hosts) : (int)(x->port - y->port);
}

struct robustness figures_robustness(const struct fabric *fabric)
{
	struct robustness found = { .weak_points =
					    g_array_new(false, false, sizeof(struct weak_point)) };
	g_autofree struct visit *visits = g_new0(struct visit, fabric->node_count + 1);
	g_autoptr(GArray) met = g_array_new(false, false, sizeof(node_id));
	struct search search = { fabric, visits, met };

	for (node_id node = 0; node < fabric->node_count; node++) {
		if (!node_is_switch(&fabric->nodes[node])) {
			found.single_homed += is_single_homed(fabric, node);
		} else if (!fabric->nodes[node].absent && !visits[node].order) {
			g_array_set_size(met, 0);
			explore(&search, node);
			for (unsigned i = 0; i < met->len; i++)
				judge(&search, g_array_index(met, node_id, i), visits[node].below,
				      found.weak_points);
			found.parts++;
			found.largest_part = MAX(found.largest_part, visits[node].below);
		}
	}
	g_array_sort(found.weak_points, worst_first);
	return found;
}
