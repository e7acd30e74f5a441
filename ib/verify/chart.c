#include "ib/verify/chart.h"

#include <glib.h>

static void *filled(size_t count, size_t size, int byte)
{
	return memset(g_malloc_n(count + 1, size), byte, count * size);
}

static void number_switches(struct chart *chart, const struct fabric *fabric)
{
	unsigned widest = 0;

	chart->switch_of = filled(fabric->node_count, sizeof(uint32_t), 0xff);
	for (node_id id = 0; id < fabric->node_count; id++)
		if (node_is_switch(&fabric->nodes[id]) && !fabric->nodes[id].absent)
			chart->switch_of[id] = chart->switch_count++;
	chart->switches = g_new(struct chart_switch, chart->switch_count + 1);
	for (node_id id = 0; id < fabric->node_count; id++) {
		if (chart->switch_of[id] == NOWHERE)
			continue;
		unsigned ports = fabric->nodes[id].port_count;

		chart->switches[chart->switch_of[id]] = (struct chart_switch){
			.node = id,
			.first_exit = chart->exit_count,
			.part = NOWHERE,
			.first_lid = NOWHERE,
			.port_count = ports,
		};
		chart->exit_count += ports + 1;
		widest = MAX(widest, ports);
	}
	chart->words = widest / 64 + 1;
}

static void chart_exits(struct chart *chart, const struct fabric *fabric)
{
	chart->exits = g_new(struct chart_exit, chart->exit_count + 1);
	for (uint32_t s = 0; s < chart->switch_count; s++) {
		struct chart_switch *at = &chart->switches[s];
		const struct port *ports = port_of(fabric, at->node, 0);

		if (s + 1 < chart->switch_count)
			fabric_prefetch_peers(fabric, at[1].node);
		for (unsigned p = 0; p <= at->port_count; p++) {
			struct chart_exit *exit = &chart->exits[at->first_exit + p];

			*exit = (struct chart_exit){ .from = s, .to = NOWHERE, .port = p };
			if (!p || ports[p].peer == NO_PORT)
				continue;
			const struct port *far = &fabric->ports[ports[p].peer];

			exit->to = chart->switch_of[far->node];
			exit->far_port = far->number;
			if (exit->to != NOWHERE)
				continue;
			at->has_hosts = true;
			at->has_workers =
				at->has_workers || !node_is_aggregation(&fabric->nodes[far->node]);
		}
	}
}

static void find_parts(struct chart *chart, const struct fabric *fabric)
{
	g_autofree uint32_t *queue = g_new(uint32_t, chart->switch_count + 1);

	for (uint32_t first = 0; first < chart->switch_count; first++) {
		if (chart->switches[first].part != NOWHERE)
			continue;
		chart->switches[first].part = queue[0] = first;
		for (uint32_t head = 0, tail = 1; head < tail && tail < chart->switch_count;
		     head++) {
			const struct chart_switch *at = &chart->switches[queue[head]];

			for (unsigned p = 1; p <= at->port_count; p++) {
				uint32_t to = chart->exits[at->first_exit + p].to;

				if (to != NOWHERE && chart->switches[to].part == NOWHERE &&
				    !port_of(fabric, at->node, p)->unrouted)
					chart->switches[queue[tail++] = to].part = first;
			}
		}
	}
}

/* Where routes_port() says NO_ROUTE, so must the chart's tables. */
static void take_tables(struct chart *chart, const struct fabric *fabric,
			const struct routes *routes, lid_t top)
{
	chart->routes = routes_copy(routes, fabric->node_count, top);
	chart->blank = filled(chart->size, 1, NO_ROUTE);
	for (uint32_t s = 0; s < chart->switch_count; s++) {
		node_id node = chart->switches[s].node;
		struct lft *const *lft = &chart->routes->lft[node];
		lid_t beyond = routes->top + 1;

		if (*lft && top > routes->top &&
		    memcmp((*lft)->port + beyond, chart->blank, top - routes->top) != 0)
			memset(routes_edit(chart->routes, node) + beyond, NO_ROUTE,
			       top - routes->top);
		chart->switches[s].table = *lft ? (*lft)->port : chart->blank;
	}
}

static void add_lids(struct chart *chart, const struct fabric *fabric, uint32_t s, unsigned p)
{
	struct chart_switch *at = &chart->switches[s];
	port_id id = port_id_of(fabric, at->node, p), holder = p ? fabric->ports[id].peer : id;
	const struct port *port = &fabric->ports[holder];
	lid_t end = MIN(port->lid + (1U << port->lmc), chart->routes->top + 1);
	bool clashes = false;

	for (lid_t lid = port->lid; lid && lid < end; lid++) {
		if (!chart->unheld[lid]) {
			if (!clashes && !chart->clash_count++) {
				chart->clash[0] = chart_holder(chart, fabric, lid);
				chart->clash[1] = holder;
			}
			clashes = true;
			continue;
		}
		chart->unheld[lid] = 0;
		chart->home[lid] = s;
		chart->home_port[lid] = p;
		chart->part[lid] = at->part;
		chart->next_lid[lid] = at->first_lid;
		at->first_lid = lid;
		if (chart->routes->lane[lid] < chart->lane_count)
			chart->lane[lid] = chart->routes->lane[lid];
		else
			chart->lane_missing = true;
	}
}

static void chart_lids(struct chart *chart, const struct fabric *fabric)
{
	chart->lane_count = CLAMP(chart->routes->lane_count, 1, LANES_MAX);
	chart->unheld = filled(chart->size, 1, 0xff);
	chart->lane = filled(chart->size, 1, 0);
	chart->home_port = filled(chart->size, 1, 0);
	chart->home = filled(chart->size, sizeof(uint32_t), 0xff);
	chart->part = filled(chart->size, sizeof(uint32_t), 0xff);
	chart->next_lid = filled(chart->size, sizeof(uint32_t), 0xff);
	for (uint32_t e = 0; e < chart->exit_count; e++) {
		const struct chart_exit *exit = &chart->exits[e];
		unsigned p = chart_exit_port(chart, e);

		if (!p || (exit->to == NOWHERE && exit->far_port))
			add_lids(chart, fabric, exit->from, p);
	}
}

struct chart *chart_new(const struct fabric *fabric, const struct routes *routes)
{
	struct chart *chart = g_new0(struct chart, 1);
	lid_t top = fabric_top_lid(fabric);

	chart->size = (top / LFT_BLOCK + 1) * LFT_BLOCK;
	number_switches(chart, fabric);
	chart_exits(chart, fabric);
	find_parts(chart, fabric);
	take_tables(chart, fabric, routes, top);
	chart_lids(chart, fabric);
	return chart;
}

void chart_free(struct chart *chart)
{
	if (!chart)
		return;
	void *arrays[] = { chart->switches, chart->exits,     chart->switch_of, chart->unheld,
			   chart->lane,	    chart->home_port, chart->home,	chart->part,
			   chart->next_lid, chart->blank };

	for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
		g_free(arrays[i]);
	shared_release(chart->routes);
	g_free(chart);
}
