#include "sm/pm/history/paths.h"

struct paths *paths_new(const struct fabric *fabric, const GArray *own)
{
	struct paths *paths = g_new(struct paths, 1);

	*paths = (struct paths){ .own = own,
				 .is_own = g_new0(bool, fabric->port_count),
				 .counts = g_new0(int32_t, fabric->port_count),
				 .lids = g_array_new(false, false, sizeof(lid_t)),
				 .sources = g_array_new(false, false, sizeof(node_id)),
				 .counted = g_new0(bool, LID_UNICAST_MAX + 1),
				 .visits = g_new0(uint32_t, fabric->node_count),
				 .stack = g_new(node_id, fabric->node_count) };
	for (unsigned i = 0; i < own->len; i++)
		paths->is_own[g_array_index(own, port_id, i)] = true;
	return paths;
}

void paths_free(struct paths *paths)
{
	g_free(paths->is_own);
	g_free(paths->counts);
	g_array_unref(paths->lids);
	g_array_unref(paths->sources);
	g_free(paths->counted);
	g_free(paths->visits);
	g_free(paths->stack);
	g_free(paths);
}

/* True the first time that a switch is reached in this visit. */
static bool reach(struct paths *paths, const struct fabric *fabric, node_id node)
{
	if (paths->visits[node] == paths->visit)
		return false;
	paths->visits[node] = paths->visit;
	return node_is_switch(&fabric->nodes[node]);
}

static void walk(struct paths *paths, struct chart chart, lid_t lid, int weight)
{
	const struct fabric *fabric = chart.fabric;
	unsigned waiting = 0;

	paths->visit++;
	for (unsigned i = 0; i < paths->sources->len; i++)
		if (reach(paths, fabric, g_array_index(paths->sources, node_id, i)))
			paths->stack[waiting++] = g_array_index(paths->sources, node_id, i);
	while (waiting) {
		node_id node = paths->stack[--waiting];
		struct port_set exits = routes_exits(chart.routes, node, lid);

		for_each_port_in(&exits, number) {
			port_id port = port_id_of(fabric, node, number);

			if (number > fabric->nodes[node].port_count ||
			    fabric->ports[port].peer == NO_PORT)
				continue;
			node_id next = fabric->ports[fabric->ports[port].peer].node;

			paths->counts[port] += weight;
			if (reach(paths, fabric, next))
				paths->stack[waiting++] = next;
		}
	}
	paths->counted[lid] = weight > 0;
}

/* Lists the hosts' LIDs, and returns their switches. */
static GArray *find_hosts(struct paths *paths, const struct fabric *fabric)
{
	GArray *sources = g_array_new(false, false, sizeof(node_id));

	paths->visit++;
	g_array_set_size(paths->lids, 0);
	for (unsigned i = 0; i < paths->own->len; i++) {
		const struct port *port = &fabric->ports[g_array_index(paths->own, port_id, i)];

		if (port->peer == NO_PORT || node_is_switch(&fabric->nodes[port->node]))
			continue;
		if (reach(paths, fabric, fabric->ports[port->peer].node))
			g_array_append_val(sources, fabric->ports[port->peer].node);
		for (lid_t lid = port->lid; lid <= LID_UNICAST_MAX && port_holds_lid(port, lid);
		     lid++)
			g_array_append_val(paths->lids, lid);
	}
	return sources;
}

void paths_count(struct paths *paths, struct chart chart, bool afresh)
{
	g_autoptr(GArray) old = paths->sources;

	paths->sources = find_hosts(paths, chart.fabric);
	if (afresh || old->len != paths->sources->len ||
	    (old->len &&
	     memcmp(old->data, paths->sources->data, old->len * sizeof(node_id)) != 0)) {
		memset(paths->counts, 0, chart.fabric->port_count * sizeof(*paths->counts));
		memset(paths->counted, false, LID_UNICAST_MAX + 1);
	}
	for (unsigned i = 0; i < paths->lids->len; i++)
		if (!paths->counted[g_array_index(paths->lids, lid_t, i)])
			walk(paths, chart, g_array_index(paths->lids, lid_t, i), 1);
}

bool paths_withdraw(struct paths *paths, struct chart chart, lid_t lid)
{
	if (lid > LID_UNICAST_MAX || !paths->counted[lid])
		return false;
	walk(paths, chart, lid, -1);
	return true;
}

enum use paths_use(const struct paths *paths, const struct fabric *fabric, port_id port)
{
	port_id peer = fabric->ports[port].peer;

	if (peer == NO_PORT)
		return UNUSED;
	if (paths->counts[port] || paths->is_own[port] || paths->is_own[peer])
		return SENDS;
	return paths->counts[peer] ? RECEIVES : UNUSED;
}
