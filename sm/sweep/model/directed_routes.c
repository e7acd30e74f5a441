/* The directed route to each node, along the cables that the model holds now. */
#include "sm/sweep/model/model.h"

/* What a search needs of a node, packed so that all of it stays in the cache. */
struct stop {
	port_id via;
	uint8_t hops; /* counting our own node; 0 until it is reached */
	bool is_switch;
};

struct search {
	const struct model *model;
	struct stop *stops; /* by node */
	node_id *queue;
	unsigned count;
	bool passed_over; /* some way was not fit */
};

static void step_out(struct search *search, port_id exit, unsigned hops)
{
	const struct port *ports = search->model->fabric->ports;
	node_id next = ports[ports[exit].peer].node;
	struct stop *stop = &search->stops[next];

	if (stop->hops)
		return;
	stop->via = exit;
	stop->hops = hops + 1;
	if (stop->is_switch)
		search->queue[search->count++] = next;
}

/* A way is fit if it avoids the cables and switches that are likely to lose an SMP. */
static void leave_switch(struct search *search, node_id node, bool fit_only)
{
	const struct fabric *fabric = search->model->fabric;
	port_id first = fabric->nodes[node].first_port,
		last = first + fabric->nodes[node].port_count;
	unsigned hops = search->stops[node].hops;
	bool silent = search->model->nodes[node].silent || search->model->nodes[node].doubted;

	for (port_id exit = first + 1; hops <= SMP_HOPS_MAX && exit <= last; exit++) {
		if (fabric->ports[exit].peer == NO_PORT)
			continue;
		if (fit_only && (silent || fabric->ports[exit].unrouted))
			search->passed_over = true;
		else
			step_out(search, exit, hops);
	}
}

static void spread(struct search *search, bool fit_only)
{
	for (unsigned at = 0; at < search->count; at++) {
		if (at + 1 < search->count)
			fabric_prefetch_peers(search->model->fabric, search->queue[at + 1]);
		leave_switch(search, search->queue[at], fit_only);
	}
}

void directed_routes_update(struct model *model)
{
	if (model->self == NO_PORT || !model_take_stale(model, STALE_DIRECTED_ROUTES))
		return;
	const struct fabric *fabric = model->fabric;
	node_id home = node_id_of(fabric, model->self);
	g_autofree struct stop *stops = g_new(struct stop, fabric->node_count);
	g_autofree node_id *queue = g_new(node_id, fabric->node_count);
	struct search search = { .model = model, .stops = stops, .queue = queue };

	for (node_id node = 0; node < fabric->node_count; node++)
		stops[node] = (struct stop){ NO_PORT, node == home,
					     node_is_switch(&fabric->nodes[node]) };
	if (node_is_switch(&fabric->nodes[home]))
		queue[search.count++] = home;
	else if (fabric->ports[model->self].peer != NO_PORT)
		step_out(&search, model->self, 1);
	spread(&search, true);
	if (search.passed_over)
		spread(&search, false);
	for (node_id node = 0; node < fabric->node_count; node++) {
		model->has_unreachable |= !stops[node].hops && !fabric->nodes[node].absent;
		model->nodes[node].reachable = stops[node].hops;
		model->nodes[node].via = stops[node].via;
	}
}

bool directed_routes_use(const struct model *model, port_id exit)
{
	return model->nodes[node_id_of(model->fabric, model->fabric->ports[exit].peer)].via == exit;
}

bool directed_route_through(struct model *model, port_id port, struct smp_path *path)
{
	const struct fabric *fabric = model->fabric;
	uint8_t backwards[SMP_HOPS_MAX];
	unsigned hops = 0;

	directed_routes_update(model);
	for (port_id exit = port; exit != NO_PORT;
	     exit = model->nodes[node_id_of(fabric, exit)].via) {
		/* Only switches forward. */
		if (hops == SMP_HOPS_MAX || !model->nodes[node_id_of(fabric, exit)].reachable ||
		    (exit != model->self && !node_is_switch(node_of(fabric, exit))))
			return false;
		backwards[hops++] = fabric->ports[exit].number;
	}
	path->hops = hops;
	for (unsigned hop = 1; hop <= hops; hop++)
		path->port[hop] = backwards[hops - hop];
	return hops > 0;
}

bool directed_route_to(struct model *model, port_id port, struct smp_path *path)
{
	if (port == model->self || end_port_of(model->fabric, port) == model->self) {
		path->hops = 0;
		return true;
	}
	directed_routes_update(model);
	return directed_route_through(model,
				      node_is_switch(node_of(model->fabric, port)) ?
					      model->nodes[node_id_of(model->fabric, port)].via :
					      model->fabric->ports[port].peer,
				      path);
}
