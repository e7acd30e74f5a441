/* Numbers are printed as they are: a tree of JSON values would cost a daemon ten times as much. */
#include "sm/view/map.h"

#include <inttypes.h>
#include <math.h>
#include <zlib.h>

#include "ib/names.h"
#include "sm/core/json.h"
#include "sm/core/membership.h"
#include "sm/core/readings.h"
#include "sm/core/snapshot.h"
#include "sm/core/subnet.h"
#include "sm/policy/policy.h"
#include "sm/view/losses.h"

static void put_value(const char *before, json_t *value, FILE *out)
{
	fputs(before, out);
	json_dumpf(value, out, JSON_COMPACT | JSON_ENCODE_ANY);
	json_decref(value);
}

static bool starts_cable(const struct fabric *fabric, port_id port)
{
	return port < fabric->port_count && fabric->ports[port].peer != NO_PORT &&
	       port < fabric->ports[port].peer;
}

static void put_addresses(const struct fabric *fabric, const struct node *node, bool gone,
			  FILE *out)
{
	const char *comma = "";

	for (port_id id = node->first_port; id <= node->first_port + node->port_count; id++) {
		const struct port *port = &fabric->ports[id];

		if (!port_is_addressable(fabric, id))
			continue;
		fprintf(out, "%s[%u,%u,%u", comma, port->number, gone ? 0 : port->lid, port->lmc);
		if (port->guid && port->guid != node->guid)
			fprintf(out, ",\"0x%016" PRIx64 "\"", port->guid);
		fputc(']', out);
		comma = ",";
	}
}

/* Returns each node's place in the list. */
static uint32_t *put_nodes(const struct fabric *fabric, const struct fabric *whole, FILE *out)
{
	g_autofree uint32_t *levels = view_levels(whole);
	uint32_t *rows = g_new(uint32_t, whole->node_count + 1), count = 0;

	fputs(",\"nodes\":[", out);
	for (node_id id = 0; id < whole->node_count; id++) {
		const struct node *node = &whole->nodes[id];
		bool gone = id >= fabric->node_count || fabric->nodes[id].absent;

		if (node->absent)
			continue;
		struct name name = node_bare_name(whole, id), label = node_short_name(node);

		put_value(count ? ",\n[" : "\n[", json_string(name.text), out);
		put_value(",", json_string(strcmp(label.text, name.text) ? label.text : ""), out);
		fprintf(out, ",\"0x%016" PRIx64 "\",\"%s\",%u,%d,[", node->guid,
			view_node_type(node), levels[id], gone);
		put_addresses(whole, node, gone, out);
		fputc(']', out);
		if (node->system_guid && node->system_guid != node->guid)
			fprintf(out, ",\"0x%016" PRIx64 "\"", node->system_guid);
		fputc(']', out);
		rows[id] = count++;
	}
	fputs("]", out);
	return rows;
}

static const char *link_remark(const struct fabric *fabric, const struct port *near)
{
	if (near->state && MIN(near->state, fabric->ports[near->peer].state) != PORT_ACTIVE)
		return ",\"not_active\"";
	return near->unrouted ? ",\"unrouted\"" : "";
}

/* A fabric has few rates, so a cable has only the place of its own in `rates`. */
static unsigned rate_index(json_t *rates, struct link_rate rate)
{
	struct rate_name name = rate_name(rate);
	unsigned at = 0;

	while (at < json_array_size(rates) &&
	       strcmp(json_text_at(json_array_get(rates, at), "name"), name.text) != 0)
		at++;
	if (at == json_array_size(rates))
		json_array_append_new(
			rates, json_pack("{ss si}", "name", name.text, "mbps", rate_mbps(rate)));
	return at;
}

/* Those that are there come first, in the order of the readings. */
static void put_cables(const struct fabric *fabric, const struct fabric *whole,
		       const uint32_t *rows, FILE *out)
{
	json_t *rates = json_array();
	const char *comma = "";

	fputs(",\"cables\":[", out);
	for (unsigned gone = 0; gone < 2; gone++)
		for (port_id id = 0; id < whole->port_count; id++) {
			if (!starts_cable(whole, id) || starts_cable(fabric, id) == gone)
				continue;
			const struct port *near = &whole->ports[id],
					  *far = &whole->ports[near->peer];

			fprintf(out, "%s[%u,%u,%u,%u,%d%s]", comma, rows[near->node], near->number,
				rows[far->node], far->number,
				gone ? -1 : (int)rate_index(rates, near->rate),
				gone ? ",\"gone\"" : link_remark(whole, near));
			comma = ",\n";
		}
	put_value("],\"rates\":", rates, out);
}

static void put_fabric(const struct view *view, const GArray *losses, FILE *out)
{
	const struct fabric *fabric = view->fabric;
	struct fabric *whole =
		losses ? losses_undo(fabric, losses, view->subnet->observe) : shared_hold(fabric);

	fprintf(out, ",\"fabric\":{\"dialect\":\"%s\"",
		fabric->dialect == DIALECT_OMNIPATH ? "Omni-Path" : "InfiniBand");
	g_autofree uint32_t *rows = put_nodes(fabric, whole, out);

	put_cables(fabric, whole, rows, out);
	fputs("}", out);
	shared_release(whole);
}

struct cable_reading {
	float load; /* below 0 if unknown */
	unsigned health, findings;
	uint64_t errors;
};

/* The worse of its two ends. */
static struct cable_reading read_cable(const struct view *view, port_id id)
{
	const struct fabric *fabric = view->fabric;
	const port_id ends[] = { id, fabric->ports[id].peer };
	struct cable_reading cable = { .load = -0.01F };

	for (unsigned i = 0; i < G_N_ELEMENTS(ends); i++) {
		const struct port_reading *reading = readings_find(view->readings, fabric, ends[i]);

		if (view->planned_load && port_joins_switches(fabric, id))
			cable.load = MAX(cable.load, view->planned_load[ends[i]]);
		if (!reading)
			continue;
		cable.load = MAX(cable.load, reading->load);
		cable.health = MAX(cable.health, reading->health);
		cable.findings |= reading->findings & ~reading->acknowledged;
		cable.errors += reading->recent_errors;
	}
	return cable;
}

static void put_readings(const struct view *view, FILE *out)
{
	g_autoptr(GString) healths = g_string_new(NULL);
	json_t *notes = json_array(), *names = json_array();

	fprintf(out, ",\"readings\":{\"kind\":\"%s\",\"loads\":[",
		view->readings ? "measured" : "planned");
	for (port_id id = 0; id < view->fabric->port_count; id++) {
		if (!starts_cable(view->fabric, id))
			continue;
		struct cable_reading cable = read_cable(view, id);

		fprintf(out, healths->len ? ",%ld" : "%ld", lroundf(100 * cable.load));
		if (cable.errors || cable.findings)
			json_array_append_new(notes, json_pack("[i o o]", (int)healths->len,
							       json_count(cable.errors),
							       findings_json(cable.findings)));
		g_string_append_c(healths, '0' + cable.health);
	}
	fprintf(out, "],\"healths\":\"%s\"", healths->str);
	for (enum health health = 0; health <= HEALTH_BAD; health++)
		json_array_append_new(names, json_string(health_name(health)));
	put_value(",\"health_names\":", names, out);
	put_value(",\"notes\":", notes, out);
	fputs("}", out);
}

static void put_guest(const struct fabric *fabric, port_id host, unsigned index, uint64_t guid,
		      unsigned *count, FILE *out)
{
	fprintf(out, "%s[\"0x%016" PRIx64 "\",%u,%u,\"0x%016" PRIx64 "\"", (*count)++ ? ",\n" : "",
		fabric->nodes[fabric->ports[host].node].guid, fabric->ports[host].number, index,
		guid);
}

static const struct membership *hold_membership(const struct view *view)
{
	return view->subnet ? slot_hold(&view->subnet->membership) : NULL;
}

void map_write_virtual(const struct view *view, FILE *out)
{
	g_autoptr(GPtrArray) vports = vports_list(view->vports ?: &(struct vports){ 0 }, NO_PORT);
	const struct membership *membership = hold_membership(view);
	unsigned count = 0;

	fputc('[', out);
	for (unsigned at = 0; at < vports->len; at++) {
		const struct vport *vport = vports->pdata[at];

		put_guest(view->fabric, endpoint_host(vport->id), endpoint_index(vport->id),
			  vport->guid, &count, out);
		fprintf(out, ",\"0x%016" PRIx64 "\",%u,%d]", vport->node_guid, vport->lid,
			vport_in_service(vport));
	}
	for (unsigned at = 0; membership && at < membership->alias_count; at++) {
		const struct alias_guid *alias = &membership->aliases[at];
		port_id host = fabric_find_port(view->fabric, alias->port_guid);

		if (host == NO_PORT)
			continue;
		put_guest(view->fabric, host, alias->index, alias->guid, &count, out);
		fputc(']', out);
	}
	fputc(']', out);
	shared_release(membership);
}

static bool has_virtual(const struct view *view)
{
	const struct membership *membership = hold_membership(view);
	bool has_aliases = membership && membership->alias_count;

	shared_release(membership);
	return has_aliases || view->snapshot->vports.count;
}

/* By content, so that it holds across a restart and between the managers behind one address. */
static json_t *cabling_tag(const struct fabric *fabric, const GArray *losses)
{
	const struct {
		const void *bytes;
		size_t size;
	} parts[] = { { fabric->nodes, fabric->node_count * sizeof(struct node) },
		      { fabric->ports, fabric->port_count * sizeof(struct port) },
		      { losses->data,
			(size_t)losses->len * g_array_get_element_size((GArray *)losses) } };
	unsigned long sums[G_N_ELEMENTS(parts)];

	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
		sums[i] = crc32_z(0, parts[i].bytes, parts[i].size);
	return json_sprintf("%08lx%08lx%08lx", sums[0], sums[1], sums[2]);
}

static json_t *describe_live(const struct view *view, const GArray *losses)
{
	const struct snapshot *snapshot = view->snapshot;
	const struct readings *readings = view->readings;

	return json_pack("{so so so* so sf so* sb}", "cabling", cabling_tag(view->fabric, losses),
			 "poll", json_sprintf("%" PRIu64, readings ? readings->time : 0), "manager",
			 snapshot->self == NO_PORT ? NULL : json_port(view->fabric, snapshot->self),
			 "prefix", json_guid(snapshot->policy->subnet.prefix), "poll_interval",
			 snapshot->policy->pm.interval / 1e6, "polled",
			 readings ? json_real(readings->time / 1e6) : NULL, "has_virtual",
			 has_virtual(view));
}

static json_t *describe_file(const struct view *view)
{
	g_autofree char *name = g_filename_display_basename(view->source ?: "fabric");

	return json_pack("{ss}", "file", name);
}

static bool is_known(const json_t *known, const json_t *about, const char *tag)
{
	return json_equal(json_object_get(known, tag), json_object_get(about, tag));
}

void map_write(const struct view *view, FILE *out)
{
	if (json_is_true(json_object_get(view->known, "virtual"))) {
		fputs("{\"virtual\":", out);
		map_write_virtual(view, out);
		fputs("}\n", out);
		return;
	}
	g_autoptr(GArray) losses = view->subnet ? losses_recall(view->subnet->ledger) : NULL;
	json_auto_t *about = losses ? describe_live(view, losses) : describe_file(view);
	bool has_cabling = is_known(view->known, about, "cabling");

	json_object_set_new(about, "time", json_real(g_get_real_time() / 1e6));
	put_value("{\"about\":", json_incref(about), out);
	if (!has_cabling)
		put_fabric(view, losses, out);
	if ((view->readings || view->planned_load) &&
	    !(has_cabling && is_known(view->known, about, "poll")))
		put_readings(view, out);
	fputs("}\n", out);
}
