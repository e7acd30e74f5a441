#include "sm/pm/history/paths.h"

#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

struct doubt {
	node_id node;
	unsigned index;
};

struct paths *paths_new(const struct fabric *fabric, const GArray *own)
{
	struct paths *paths = g_new(struct paths, 1);

	*paths = (struct paths){ .own = own,
				 .is_own = g_new0(bool, fabric->port_count),
				 .lids = g_array_new(false, false, sizeof(lid_t)),
				 .marks = g_new0(uint32_t, fabric->port_count),
				 .doubts = g_array_new(false, false, sizeof(struct doubt)) };
	for (unsigned i = 0; i < own->len; i++)
		paths->is_own[g_array_index(own, port_id, i)] = true;
	return paths;
}

void paths_free(struct paths *paths)
{
	g_free(paths->is_own);
	g_array_unref(paths->lids);
	g_free(paths->marks);
	g_free(paths->exits);
	g_free(paths->reach);
	g_array_unref(paths->doubts);
	g_free(paths);
}

void paths_doubt(struct paths *paths, node_id node, unsigned index)
{
	g_array_append_vals(paths->doubts, &(struct doubt){ node, index }, 1);
}

/* The own port at that index, if it is a host's and has a cable; else NULL. */
static const struct port *host_at(const struct paths *paths, const struct fabric *fabric,
				  unsigned index)
{
	const struct port *port = &fabric->ports[g_array_index(paths->own, port_id, index)];

	return port->peer == NO_PORT || node_is_switch(&fabric->nodes[port->node]) ? NULL : port;
}

/* False if they have changed. */
static bool list_lids(struct paths *paths, const struct fabric *fabric)
{
	g_autoptr(GArray) old = paths->lids;
	GArray *lids = paths->lids = g_array_new(false, false, sizeof(lid_t));

	for (unsigned i = 0; i < paths->own->len; i++) {
		const struct port *port = host_at(paths, fabric, i);

		for (lid_t lid = port ? port->lid : 0;
		     lid && port_holds_lid(port, lid) && lids->len <= LID_UNICAST_MAX; lid++)
			g_array_append_val(lids, lid);
	}
	return old->len == lids->len &&
	       (!old->len || !memcmp(old->data, lids->data, old->len * sizeof(lid_t)));
}

static void read_entry(struct paths *paths, struct chart chart, node_id node, unsigned index)
{
	struct port_set exits =
		routes_exits(chart.routes, node, g_array_index(paths->lids, lid_t, index));
	uint64_t *words =
		paths->exits + port_id_of(chart.fabric, node, 0) * paths->words + index / 64;
	unsigned last = chart.fabric->nodes[node].port_count;

	for_each_port_in(&exits, number)
		if (number <= last)
			words[number * paths->words] |= UINT64_C(1) << index % 64;
}

static void read_all(struct paths *paths, struct chart chart)
{
	paths->words = paths->lids->len / 64 + 1;
	g_free(paths->exits);
	paths->exits = g_new0(uint64_t, chart.fabric->port_count * paths->words);
	for (node_id node = 0; node < chart.fabric->node_count; node++)
		for (unsigned i = 0;
		     node_is_switch(&chart.fabric->nodes[node]) && i < paths->lids->len; i++)
			read_entry(paths, chart, node, i);
}

static void read_doubted(struct paths *paths, struct chart chart)
{
	for (unsigned i = 0; i < paths->doubts->len; i++) {
		struct doubt doubt = g_array_index(paths->doubts, struct doubt, i);

		for (unsigned number = 0; number <= chart.fabric->nodes[doubt.node].port_count;
		     number++)
			paths->exits[port_id_of(chart.fabric, doubt.node, number) * paths->words +
				     doubt.index / 64] &= ~(UINT64_C(1) << doubt.index % 64);
		read_entry(paths, chart, doubt.node, doubt.index);
	}
}

/* The switches that have LIDs to pass on, each once, in a ring. */
struct line {
	node_id *nodes;
	bool *waits; /* by node */
	unsigned size, first, count;
};

static void line_up(struct line *line, node_id node)
{
	if (!line->waits[node])
		line->nodes[(line->first + line->count++) % line->size] = node;
	line->waits[node] = true;
}

static void pass_on(struct paths *paths, const struct fabric *fabric, node_id node,
		    struct line *line)
{
	const uint64_t *reach = paths->reach + node * paths->words;
	port_id first = port_id_of(fabric, node, 0);
	size_t words = paths->words;

	for (port_id port = first + 1; port <= first + fabric->nodes[node].port_count; port++) {
		const uint64_t *exits = paths->exits + port * words;
		port_id peer = fabric->ports[port].peer;
		uint64_t any = 0, digest = 0, news = 0;

		for (size_t w = 0; w < words; w++) {
			any |= reach[w] & exits[w];
			digest = (digest ^ digest >> 32 ^ (reach[w] & exits[w])) * GOLDEN_RATIO;
		}
		if (!any || peer == NO_PORT)
			continue;
		node_id next = fabric->ports[peer].node;
		uint64_t *far = paths->reach + next * words;

		paths->marks[port] = digest >> 32 | 1;
		for (size_t w = 0; w < words; w++) {
			news |= reach[w] & exits[w] & ~far[w];
			far[w] |= reach[w] & exits[w];
		}
		if (news && node_is_switch(&fabric->nodes[next]))
			line_up(line, next);
	}
}

static void spread(struct paths *paths, const struct fabric *fabric)
{
	g_autofree node_id *nodes = g_new(node_id, fabric->node_count);
	g_autofree bool *waits = g_new0(bool, fabric->node_count);
	struct line line = { nodes, waits, .size = fabric->node_count };

	g_free(paths->reach);
	paths->reach = g_new0(uint64_t, fabric->node_count * paths->words);
	memset(paths->marks, 0, fabric->port_count * sizeof(*paths->marks));
	for (unsigned i = 0; i < paths->own->len; i++) {
		const struct port *port = host_at(paths, fabric, i);

		if (!port)
			continue;
		node_id source = fabric->ports[port->peer].node;

		memset(paths->reach + source * paths->words, 0xff, paths->words * sizeof(uint64_t));
		line_up(&line, source);
	}
	while (line.count) {
		node_id node = nodes[line.first];

		line.first = (line.first + 1) % line.size;
		line.count--;
		waits[node] = false;
		pass_on(paths, fabric, node, &line);
	}
}

bool paths_walk(struct paths *paths, struct chart chart, bool afresh)
{
	bool same = list_lids(paths, chart.fabric);

	if (afresh || !same)
		read_all(paths, chart);
	else
		read_doubted(paths, chart);
	g_array_set_size(paths->doubts, 0);
	spread(paths, chart.fabric);
	return same;
}

bool paths_lead_to(const struct paths *paths, const struct fabric *fabric, port_id port)
{
	for (size_t w = 0; w < paths->words; w++)
		if (paths->reach[fabric->ports[port].node * paths->words + w] &
		    paths->exits[port * paths->words + w])
			return true;
	return false;
}

enum use paths_use(const struct paths *paths, const struct fabric *fabric, port_id port)
{
	port_id peer = fabric->ports[port].peer;

	if (peer == NO_PORT)
		return UNUSED;
	if (paths->marks[port] || paths->is_own[port] || paths->is_own[peer])
		return SENDS;
	return paths->marks[peer] ? RECEIVES : UNUSED;
}
