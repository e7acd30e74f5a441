#include "sm/sweep/paths.h"

struct search {
	struct sweep *sweep;
	node_id *queue;
	uint8_t *hops; /* by node, counting it too; 0 until it is reached */
	unsigned count;
	bool passed_over; /* some way was not fit */
};

/* A way is fit if it avoids the cables and switches that are likely to lose an SMP. */
static void step_out(struct search *search, port_id exit, bool fit_only)
{
	struct sweep *sweep = search->sweep;
	const struct port *port = &sweep->fabric->ports[exit];

	if (port->peer == NO_PORT || search->hops[port->node] > SMP_HOPS_MAX)
		return;
	if (fit_only && (port->unrouted || sweep->nodes[port->node].silent)) {
		search->passed_over = true;
		return;
	}
	node_id next = node_id_of(sweep, port->peer);

	if (search->hops[next])
		return;
	sweep->nodes[next].reachable = true;
	sweep->nodes[next].via = exit;
	search->hops[next] = search->hops[port->node] + 1;
	if (node_is_switch(&sweep->fabric->nodes[next]))
		search->queue[search->count++] = next;
}

static void spread(struct search *search, bool fit_only)
{
	const struct fabric *fabric = search->sweep->fabric;

	for (unsigned at = 0; at < search->count; at++)
		for (unsigned number = 1; number <= fabric->nodes[search->queue[at]].port_count;
		     number++)
			step_out(search, port_id_of(fabric, search->queue[at], number), fit_only);
}

void paths_update(struct sweep *sweep)
{
	if (!sweep->paths_stale || sweep->self == NO_PORT)
		return;
	const struct fabric *fabric = sweep->fabric;
	node_id home = node_id_of(sweep, sweep->self);
	struct search search = { sweep, g_new(node_id, fabric->node_count),
				 g_malloc0(fabric->node_count), 0, false };

	for (node_id node = 0; node < fabric->node_count; node++) {
		sweep->nodes[node].reachable = node == home;
		sweep->nodes[node].via = NO_PORT;
	}
	search.hops[home] = 1;
	if (node_is_switch(&fabric->nodes[home]))
		search.queue[search.count++] = home;
	else
		step_out(&search, sweep->self, false);
	spread(&search, true);
	if (search.passed_over)
		spread(&search, false);
	g_free(search.queue);
	g_free(search.hops);
	sweep->paths_stale = false;
}

bool paths_use(const struct sweep *sweep, port_id exit)
{
	return sweep->nodes[node_id_of(sweep, sweep->fabric->ports[exit].peer)].via == exit;
}

bool path_through(struct sweep *sweep, port_id port, struct smp_path *path)
{
	const struct fabric *fabric = sweep->fabric;
	uint8_t backwards[SMP_HOPS_MAX];
	unsigned hops = 0;

	paths_update(sweep);
	for (port_id exit = port; exit != NO_PORT;
	     exit = sweep->nodes[node_id_of(sweep, exit)].via) {
		/* Only switches forward. */
		if (hops == SMP_HOPS_MAX || !sweep->nodes[node_id_of(sweep, exit)].reachable ||
		    (exit != sweep->self && !node_is_switch(node_of(fabric, exit))))
			return false;
		backwards[hops++] = fabric->ports[exit].number;
	}
	path->hops = hops;
	for (unsigned hop = 1; hop <= hops; hop++)
		path->port[hop] = backwards[hops - hop];
	return hops > 0;
}

bool path_to(struct sweep *sweep, port_id port, struct smp_path *path)
{
	if (port == sweep->self || end_port_of(sweep->fabric, port) == sweep->self) {
		path->hops = 0;
		return true;
	}
	paths_update(sweep);
	return path_through(sweep,
			    node_is_switch(node_of(sweep->fabric, port)) ?
				    sweep->nodes[node_id_of(sweep, port)].via :
				    sweep->fabric->ports[port].peer,
			    path);
}
