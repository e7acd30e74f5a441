#include "sm/view/view.h"

#include <errno.h>
#include <glib.h>

#include "ib/base/hostlist.h"
#include "ib/base/text.h"
#include "ib/topology/topology.h"
#include "sm/core/json.h"
#include "sm/core/snapshot.h"
#include "sm/core/subnet.h"
#include "sm/view/figures.h"
#include "sm/view/map.h"
#include "sm/view/trace_servers.h"

enum { LEAF_FRACTION = 4 }; /* a leaf has over a quarter as many hosts as the fullest switch */

static void write_ibnetdiscover(const struct view *view, FILE *out)
{
	topology_write(view->fabric, out);
}

static const struct view_format formats[] = {
	{ "ibnetdiscover", .write = write_ibnetdiscover },
	{ "json", .write = view_write_json },
	{ "dot", .write = view_write_dot },
	{ "slurm", view_write_slurm, .takes_hosts = true },
	{ "slurm-block", view_write_slurm_blocks, .takes_hosts = true },
	{ "slurm-yaml", view_write_slurm_yaml, .takes_hosts = true },
	{ "html", view_write_html, .shows_load = true },
};

const struct view_format *view_format_find(const char *name)
{
	for (size_t i = 0; name && i < G_N_ELEMENTS(formats); i++)
		if (strcmp(formats[i].name, name) == 0)
			return &formats[i];
	return NULL;
}

char **view_parse_hosts(const struct view_format *format, const char *list, struct error *err)
{
	g_autofree char *clean = g_strdelimit(g_strdup(list), "\t\r\n", ' ');

	text_clean(clean, clean, strlen(clean));
	g_auto(GStrv) hosts = hostlist_expand(clean, err);

	if (!format->takes_hosts)
		error_set(err, -EINVAL, "only Slurm's formats take a list of hosts");
	else if (hosts && !*hosts)
		error_set(err, -EINVAL, "the list of hosts is empty; give one such as gpu[01-64]");
	else
		return g_steal_pointer(&hosts);
	return NULL;
}

const char *view_node_type(const struct node *node)
{
	if (node_is_switch(node))
		return "switch";
	if (node->type == NODE_ROUTER)
		return "router";
	return node_is_aggregation(node) ? "aggregation_node" : "adapter";
}

static void rise(const struct fabric *fabric, uint32_t *levels, node_id *queue, uint32_t tail)
{
	for (uint32_t head = 0; head < tail; head++)
		for (unsigned number = 1; number <= fabric->nodes[queue[head]].port_count;
		     number++) {
			port_id port = port_id_of(fabric, queue[head], number);

			if (!port_joins_switches(fabric, port))
				continue;
			node_id far = fabric->ports[fabric->ports[port].peer].node;

			if (!levels[far])
				levels[queue[tail++] = far] = levels[queue[head]] + 1;
		}
}

uint32_t *view_levels(const struct fabric *fabric)
{
	uint32_t *levels = g_new0(uint32_t, fabric->node_count + 1), fullest = 0, tail = 0;
	g_autofree uint32_t *hosts = g_new0(uint32_t, fabric->node_count + 1);
	g_autofree node_id *queue = g_new(node_id, fabric->node_count + 1);

	for (port_id id = 0; id < fabric->port_count; id++)
		if (port_faces_worker(fabric, id)) {
			hosts[fabric->ports[id].node]++;
			fullest = MAX(fullest, hosts[fabric->ports[id].node]);
		}
	for (node_id node = 0; node < fabric->node_count; node++)
		if (hosts[node] * LEAF_FRACTION > fullest)
			levels[queue[tail++] = node] = 1;
	rise(fabric, levels, queue, tail);
	/* Parts that have no such leaf start from a switch with any host, or else from any. */
	for (unsigned pass = 0; pass < 2; pass++)
		for (node_id node = 0; node < fabric->node_count; node++)
			if (node_is_switch(&fabric->nodes[node]) && !levels[node] &&
			    (pass || hosts[node])) {
				levels[queue[0] = node] = 1;
				rise(fabric, levels, queue, 1);
			}
	return levels;
}

static json_t *as_text(const struct view *view, void (*write)(const struct view *, FILE *),
		       const char *key, struct error *err)
{
	char *text = NULL;
	size_t size = 0;
	FILE *out = open_memstream(&text, &size);

	if (out)
		write(view, out);

	json_t *result = out && !fclose(out) ?
				 json_pack("{so}", key, json_stringn_nocheck(text, size)) :
				 NULL;

	if (!result)
		error_set(err, -ENOMEM, "the daemon has no memory for the topology");
	free(text);
	return result;
}

static json_t *answer_map(struct view *view, const json_t *arguments, struct error *err)
{
	view->known = arguments;
	return as_text(view, map_write, "body", err);
}

static json_t *answer_topology(struct view *view, const json_t *arguments, struct error *err)
{
	const struct view_format *format = view_format_find(json_text_at(arguments, "format"));

	if (!format) {
		error_set(err, -EINVAL, "the format is one of " VIEW_FORMAT_NAMES);
		return NULL;
	}
	g_auto(GStrv) hosts = NULL;

	if (json_object_get(arguments, "hosts") &&
	    !(hosts = view_parse_hosts(format, json_text_at(arguments, "hosts"), err)))
		return NULL;
	view->hosts = (const char **)hosts;
	return as_text(view, format->write,
		       json_is_true(json_object_get(arguments, "plain")) ? "body" : "text", err);
}

static json_t *answer_trace(struct view *view, const json_t *arguments, struct error *err)
{
	return trace_servers(view->snapshot, view->readings, json_text_at(arguments, "from"),
			     json_text_at(arguments, "to"), err);
}

static void serve(struct subnet *subnet, struct control_call *call,
		  json_t *(*answer)(struct view *, const json_t *, struct error *))
{
	const struct snapshot *snapshot = slot_hold(&subnet->snapshot);
	const struct readings *readings = slot_hold(&subnet->counters);
	struct error err = { "the daemon has not seen the fabric yet; `maism status` says why" };
	json_t *result = NULL;

	if (snapshot)
		result = answer(&(struct view){ .fabric = snapshot->fabric,
						.readings = readings,
						.vports = &snapshot->vports,
						.subnet = subnet,
						.snapshot = snapshot },
				control_arguments(call), &err);
	shared_release(readings);
	shared_release(snapshot);
	if (result)
		control_reply(call, result);
	else
		control_fail(call, "%s", err.text);
}

static void run_topology(struct subnet *subnet, void *state G_GNUC_UNUSED,
			 struct control_call *call)
{
	serve(subnet, call, answer_topology);
}

static void run_map(struct subnet *subnet, void *state G_GNUC_UNUSED, struct control_call *call)
{
	serve(subnet, call, answer_map);
}

static void run_trace(struct subnet *subnet, void *state G_GNUC_UNUSED, struct control_call *call)
{
	serve(subnet, call, answer_trace);
}

const struct control_command view_commands[] = {
	{ .name = "topology", .run = run_topology },
	{ .name = "map", .run = run_map },
	{ .name = "trace", .run = run_trace },
	{ 0 },
};
