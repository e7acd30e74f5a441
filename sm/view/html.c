/* One page that needs no other file: page.html, with the fabric put into it as JSON. */
#include <glib.h>
#include <math.h>

#include "ib/names.h"
#include "sm/core/json.h"
#include "sm/pm/readings.h"
#include "sm/view/view.h"

#define EMBED(name, path)                                                                          \
	__asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection");    \
	extern const char(name)[] __attribute__((visibility("hidden")))

EMBED(view_page_markup, "sm/view/page.html");
EMBED(view_page_script, "sm/view/page.js");

/* Inside a script element, only "<" can end the data or start anything else. */
static void put_row(json_t *row, unsigned *count, FILE *out)
{
	char *text = json_dumps(row, JSON_COMPACT);

	fputs((*count)++ ? ",\n" : "\n", out);
	for (const char *at = text; at && *at; at++)
		if (*at == '<')
			fputs("\\u003c", out);
		else
			fputc_unlocked(*at, out);
	free(text);
	json_decref(row);
}

/* [name, guid, type, level, [LIDs], [port GUIDs]] */
static json_t *node_row(const struct fabric *fabric, node_id id, uint32_t level)
{
	const struct node *node = &fabric->nodes[id];
	json_t *lids = json_array(), *guids = json_array();

	for (port_id port = node->first_port; port <= node->first_port + node->port_count; port++) {
		if (!port_is_addressable(fabric, port))
			continue;
		if (fabric->ports[port].lid)
			json_array_append_new(lids, json_integer(fabric->ports[port].lid));
		if (fabric->ports[port].guid != node->guid)
			json_array_append_new(guids, json_guid(fabric->ports[port].guid));
	}
	return json_pack("[s, o, s, i, o, o]", node_bare_name(fabric, id).text,
			 json_guid(node->guid), view_node_type(node), level, lids, guids);
}

/* [node, port, node, port, rate, Mb/s, load in per cent or -1, health, errors, [remarks]] */
static json_t *cable_row(const struct view *view, const uint32_t *rows, port_id id)
{
	const struct fabric *fabric = view->fabric;
	const struct port *near = &fabric->ports[id], *far = &fabric->ports[near->peer];
	const port_id ends[] = { id, near->peer };
	json_t *remarks = json_array();
	unsigned health = HEALTH_UNKNOWN, findings = 0;
	uint64_t errors = 0;
	float load = -0.01F;

	for (unsigned i = 0; i < G_N_ELEMENTS(ends); i++) {
		const struct port_reading *reading = readings_find(view->readings, fabric, ends[i]);

		if (view->planned_load && port_joins_switches(fabric, id))
			load = MAX(load, view->planned_load[ends[i]]);
		if (!reading)
			continue;
		load = MAX(load, reading->load);
		health = MAX(health, reading->health);
		findings |= reading->findings & ~reading->acknowledged;
		errors += reading->recent_errors;
	}
	for (enum finding finding = 0; finding < FINDING_COUNT; finding++)
		if (findings >> finding & 1)
			json_array_append_new(remarks, json_string(finding_name(finding)));
	if (near->unrouted)
		json_array_append_new(remarks, json_string("unrouted"));
	if (near->state && MIN(near->state, far->state) != PORT_ACTIVE)
		json_array_append_new(remarks, json_string("not_active"));
	return json_pack("[i, i, i, i, s, i, i, s, o, o]", rows[near->node], near->number,
			 rows[far->node], far->number, rate_name(near->rate).text,
			 rate_mbps(near->rate), (int)lroundf(100 * load), health_name(health),
			 json_count(errors), remarks);
}

void view_write_html(const struct view *view, FILE *out)
{
	const struct fabric *fabric = view->fabric;
	g_autofree uint32_t *levels = view_levels(fabric);
	g_autofree uint32_t *rows = g_new0(uint32_t, fabric->node_count + 1);
	unsigned nodes = 0, cables = 0;

	fputs(view_page_markup, out);
	fprintf(out,
		"<script id=\"fabric\" type=\"application/json\">{\"load\": \"%s\", \"nodes\": [",
		view->readings	   ? "measured" :
		view->planned_load ? "planned" :
				     "");
	for (node_id id = 0; id < fabric->node_count; id++) {
		rows[id] = nodes;
		if (!fabric->nodes[id].absent)
			put_row(node_row(fabric, id, levels[id]), &nodes, out);
	}
	fputs("], \"cables\": [", out);
	for (port_id id = 0; id < fabric->port_count; id++)
		if (fabric->ports[id].peer != NO_PORT && id < fabric->ports[id].peer)
			put_row(cable_row(view, rows, id), &cables, out);
	fprintf(out, "]}</script>\n<script>\n%s</script>\n", view_page_script);
}
