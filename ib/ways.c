#include "ib/ways.h"

#include <glib.h>

struct stop {
	node_id node;
	unsigned hops;
};

struct walk {
	const struct fabric *fabric;
	port_id to;
	way_visitor *visit;
	void *context;
	GArray *stops;
	uint8_t *seen; /* a bit for each node */
	bool arrives;
};

static void reach(struct walk *walk, node_id node, unsigned hops)
{
	if (!(walk->seen[node / 8] >> node % 8 & 1))
		g_array_append_vals(walk->stops, &(struct stop){ node, hops }, 1);
	walk->seen[node / 8] |= 1U << node % 8;
}

static void leave(struct walk *walk, port_id exit, unsigned hop)
{
	port_id peer = walk->fabric->ports[exit].peer;

	walk->visit(walk->context, exit, hop);
	if (peer != NO_PORT && node_is_switch(node_of(walk->fabric, peer)))
		reach(walk, walk->fabric->ports[peer].node, hop);
	else
		walk->arrives &= peer == walk->to;
}

static void cross_switch(struct walk *walk, const struct routes *routes, struct stop at, lid_t lid)
{
	const struct node *node = &walk->fabric->nodes[at.node];
	struct port_set exits = routes_exits(routes, at.node, lid);
	unsigned own = routes_port(routes, at.node, lid);

	walk->arrives &= own <= node->port_count;
	for_each_port_in(&exits, number) {
		port_id exit = node->first_port + number;

		if (!number)
			walk->arrives &= exit == walk->to;
		else if (number <= node->port_count &&
			 (number == own || walk->fabric->ports[exit].peer != NO_PORT))
			leave(walk, exit, at.hops + 1);
	}
}

bool routes_each_way(const struct routes *routes, const struct fabric *fabric, port_id from,
		     port_id to, lid_t lid, way_visitor *visit, void *context)
{
	g_autoptr(GArray) stops = g_array_new(false, false, sizeof(struct stop));
	g_autofree uint8_t *seen = g_malloc0(fabric->node_count / 8 + 1);
	struct walk walk = { fabric, to, visit, context, stops, seen, true };

	if (from == to)
		return true;
	if (node_is_switch(node_of(fabric, from)))
		reach(&walk, fabric->ports[from].node, 0);
	else
		leave(&walk, from, 1);
	for (unsigned next = 0; next < stops->len; next++)
		cross_switch(&walk, routes, g_array_index(stops, struct stop, next), lid);
	return walk.arrives;
}
