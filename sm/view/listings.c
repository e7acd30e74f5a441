/* The formats that only list nodes and cables: JSON and Graphviz. */
#include <glib.h>
#include <inttypes.h>

#include "ib/vports.h"
#include "sm/core/json.h"
#include "sm/core/readings.h"
#include "sm/view/view.h"

static const char *state_name(uint8_t state)
{
	static const char *const names[] = { [PORT_DOWN] = "down",
					     [PORT_INIT] = "init",
					     [PORT_ARMED] = "armed",
					     [PORT_ACTIVE] = "active" };

	return state < G_N_ELEMENTS(names) ? names[state] : NULL;
}

static json_t *node_json(const struct fabric *fabric, node_id id, uint32_t level)
{
	const struct node *node = &fabric->nodes[id];
	json_t *object = json_node(fabric, id), *ports = json_array();

	for (port_id port = node->first_port; port <= node->first_port + node->port_count; port++)
		if (port_is_addressable(fabric, port))
			json_array_append_new(ports, json_pack("{s:i, s:o, s:i, s:i}", "port",
							       fabric->ports[port].number, "guid",
							       json_guid(fabric->ports[port].guid),
							       "lid", fabric->ports[port].lid,
							       "lmc", fabric->ports[port].lmc));
	json_object_update_new(object,
			       json_pack("{s:s, s:i, s:o, s:i, s:i, s:i, s:o}", "type",
					 view_node_type(node), "level", level, "system_guid",
					 json_guid(node->system_guid), "vendor_id", node->vendor_id,
					 "device_id", node->device_id, "port_count",
					 node->port_count, "addresses", ports));
	return object;
}

static json_t *cable_json(const struct view *view, port_id id)
{
	const struct port *port = &view->fabric->ports[id];
	json_t *object = json_cable(view->fabric, id);

	json_object_update_new(
		object,
		json_pack("{s:s?, s:b, s:o, s:o}", "state",
			  state_name(MIN(port->state, view->fabric->ports[port->peer].state)),
			  "routed", !port->unrouted, "from_counters",
			  reading_json(readings_find(view->readings, view->fabric, id)),
			  "to_counters",
			  reading_json(readings_find(view->readings, view->fabric, port->peer))));
	return object;
}

static json_t *keys_json(const uint16_t *keys, unsigned count)
{
	json_t *list = json_array();

	for (unsigned at = 0; at < count; at++)
		json_array_append_new(list, json_sprintf("0x%04x", keys[at]));
	return list;
}

static json_t *vport_json(const struct fabric *fabric, const struct vport *vport)
{
	static const char *const faults[] = { [VPORT_NO_GUID] = "no_guid",
					      [VPORT_DUPLICATE] = "duplicate_guid",
					      [VPORT_NOT_WANTED] = "not_wanted" };
	port_id host = endpoint_host(vport->id);

	return json_pack("{s:o, s:i, s:o, s:o, s:s, s:s?, s:s?, s:i, s:b, s:o, s:o}", "host",
			 json_port(fabric, host), "index", endpoint_index(vport->id), "guid",
			 json_guid(vport->guid), "node_guid", json_guid(vport->node_guid),
			 "description", vport->description, "state", state_name(vport->state),
			 "fault", faults[vport->fault], "lid",
			 vport->lid || vport->lacks_lid ? vport->lid : fabric->ports[host].lid,
			 "own_lid", vport->own_lid, "pkeys",
			 keys_json(vport->keys, vport->key_count), "inherited_pkeys",
			 keys_json(vport->keys + vport->key_count, vport->kept_count));
}

/* One at a time: the whole as a tree of values would take hundreds of megabytes. */
static void put_element(json_t *element, unsigned *count, FILE *out)
{
	g_autofree char *text = json_dumps(element, JSON_REAL_PRECISION(6));

	fputs((*count)++ ? ",\n    " : "\n    ", out);
	fputs(text, out);
	json_decref(element);
}

void view_write_json(const struct view *view, FILE *out)
{
	const struct fabric *fabric = view->fabric;
	g_autofree uint32_t *levels = view_levels(fabric);
	g_autoptr(GPtrArray) vports = vports_list(view->vports ?: &(struct vports){ 0 }, NO_PORT);
	unsigned nodes = 0, cables = 0, virtual = 0;

	fprintf(out, "{\n  \"dialect\": \"%s\",\n  \"nodes\": [",
		fabric->dialect == DIALECT_OMNIPATH ? "omnipath" : "infiniband");
	for (node_id id = 0; id < fabric->node_count; id++)
		if (!fabric->nodes[id].absent)
			put_element(node_json(fabric, id, levels[id]), &nodes, out);
	fputs("\n  ],\n  \"cables\": [", out);
	for (port_id id = 0; id < fabric->port_count; id++)
		if (fabric->ports[id].peer != NO_PORT && id < fabric->ports[id].peer)
			put_element(cable_json(view, id), &cables, out);
	if (vports->len)
		fputs("\n  ],\n  \"virtual_ports\": [", out);
	for (unsigned at = 0; at < vports->len; at++)
		put_element(vport_json(fabric, vports->pdata[at]), &virtual, out);
	fputs("\n  ]\n}\n", out);
}

/* Graphviz expands both backslash escapes and entities in a label. */
static void put_label(const char *text, FILE *out)
{
	for (; *text; text++)
		if (strchr("\"\\&<>", *text))
			fprintf(out, *text == '\\' ? "\\\\" : "&#%d;", *text);
		else
			fputc(*text, out);
}

static void put_dot_cable(const struct view *view, const uint32_t *levels, port_id id, FILE *out)
{
	const struct fabric *fabric = view->fabric;
	const struct port *upper = &fabric->ports[id], *lower = &fabric->ports[upper->peer];
	const struct port_reading *near = readings_find(view->readings, fabric, id);
	const struct port_reading *far = readings_find(view->readings, fabric, upper->peer);
	bool bad = (near && near->health == HEALTH_BAD) || (far && far->health == HEALTH_BAD);

	if (levels[upper->node] != levels[lower->node] ? levels[upper->node] < levels[lower->node] :
							 id > upper->peer)
		return;
	fprintf(out,
		"  \"0x%016" PRIx64 "\" -- \"0x%016" PRIx64
		"\" [taillabel=%u, headlabel=%u, tooltip=\"%s\"%s%s%s];\n",
		fabric->nodes[upper->node].guid, fabric->nodes[lower->node].guid, upper->number,
		lower->number, rate_name(upper->rate).text, bad ? ", color=red" : "",
		upper->unrouted ? ", style=dashed" : "",
		levels[upper->node] == levels[lower->node] ? ", constraint=false" : "");
}

void view_write_dot(const struct view *view, FILE *out)
{
	const struct fabric *fabric = view->fabric;
	g_autofree uint32_t *levels = view_levels(fabric);

	fputs("graph fabric {\n  ranksep=2;\n  edge [fontsize=8];\n", out);
	for (node_id id = 0; id < fabric->node_count; id++) {
		if (fabric->nodes[id].absent)
			continue;
		fprintf(out, "  \"0x%016" PRIx64 "\" [shape=%s, label=\"", fabric->nodes[id].guid,
			levels[id] ? "box" : "ellipse");
		put_label(node_name(fabric, id).text, out);
		fputs("\"];\n", out);
	}
	for (port_id id = 0; id < fabric->port_count; id++)
		if (fabric->ports[id].peer != NO_PORT)
			put_dot_cable(view, levels, id, out);
	fputs("}\n", out);
}
