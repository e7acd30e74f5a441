#include "sm/view/audit.h"

#include <glib.h>
#include <inttypes.h>

#include "ib/names.h"
#include "ib/port_groups.h"
#include "sm/core/json.h"
#include "sm/view/words.h"

static const char *const cause_names[] = {
	[LOSS_NO_ENTRY] = "no_entry",	  [LOSS_NO_CABLE] = "no_cable",
	[LOSS_WRONG_PORT] = "wrong_port", [LOSS_CIRCLES] = "forwarding_loop",
	[LOSS_NO_LANE] = "no_lane",	  [LOSS_BAD_CHOICE] = "bad_choice",
};

G_GNUC_PRINTF(2, 3) static void note(json_t *notes, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	json_array_append_new(notes, json_vsprintf(format, args));
	va_end(args);
}

static void judge(const struct fabric *fabric, const struct routes *routes,
		  const struct lane_dump *lanes, bool hosts_only, struct verdict *verdict)
{
	struct traffic traffic = lanes ? lane_dump_traffic(lanes) : (struct traffic){ 0 };

	traffic.hosts_only = hosts_only;
	if (lanes || hosts_only)
		verify_traffic(fabric, routes, &traffic, verdict);
	else
		verify_routes(fabric, routes, VERIFY_ALL, verdict);
}

/* A loop that jobs alone can close is the more urgent one, so it is the one shown. */
static void explain_loop(const struct fabric *fabric, const struct routes *routes,
			 const struct audit_rules *rules, struct verdict *verdict, json_t *notes)
{
	struct verdict of_hosts = *verdict;

	if (!rules->hosts_only)
		judge(fabric, routes, rules->lanes, true, &of_hosts);
	if (of_hosts.loop_length) {
		verdict->loop_length = of_hosts.loop_length;
		memcpy(verdict->loop, of_hosts.loop, sizeof(verdict->loop));
		note(notes, "Traffic between hosts alone closes this loop.");
	} else {
		note(notes, "Only with traffic from or to switches does this loop close; "
			    "--hosts-only leaves that out.");
	}
	if (!rules->lanes && !routes->lanes)
		note(notes, "All paths were taken to be on one lane. If they use several, give "
			    "their SLs with --psl, and the lane maps with --slvl.");
}

static void explain_losses(const struct fabric *fabric, const struct routes *routes, json_t *notes)
{
	lid_t top = fabric_top_lid(fabric);
	unsigned missing = 0, with_top = 0;
	node_id example = NO_NODE;

	for (node_id node = 0; node < fabric->node_count; node++) {
		if (!node_is_switch(&fabric->nodes[node]) || fabric->nodes[node].absent)
			continue;
		with_top += routes_port(routes, node, top) != NO_ROUTE;
		if ((node >= routes->node_count || !routes->lft[node]) && !missing++)
			example = node;
	}
	if (missing)
		note(notes, "Switches without a table: %u, such as %s. Is the dump complete?",
		     missing, node_name(fabric, example).text);
	if (!with_top && top % LFT_BLOCK == 0)
		note(notes,
		     "No table holds LID %u. Some versions of dump_fts and ibroute leave the "
		     "highest LID out when it is a multiple of 64; `maism verify` without files "
		     "reads it.",
		     top);
}

static json_t *loop_json(const struct verdict *verdict, const struct fabric *fabric)
{
	json_t *cables = json_array();

	for (unsigned i = 0; i < MIN(verdict->loop_length, VERDICT_LOOP_MAX); i++) {
		const struct loop_link *link = &verdict->loop[i];
		json_t *cable = json_cable(fabric, link->exit);

		json_object_set_new(cable, "lane", json_integer(link->lane));
		json_object_set_new(cable, "lid",
				    link->lid ? json_integer(link->lid) : json_null());
		json_array_append_new(cables, cable);
	}
	return json_pack("{s:i, s:o}", "length", verdict->loop_length, "cables", cables);
}

static json_t *losses_json(const struct verdict *verdict, const struct fabric *fabric)
{
	json_t *examples = json_array();

	for (unsigned i = 0; i < MIN(verdict->lost_lids, VERDICT_LOST_MAX); i++) {
		const struct lost_path *lost = &verdict->lost[i];

		json_array_append_new(examples,
				      json_pack("{s:o, s:o, s:i, s:o, s:s}", "from",
						json_node(fabric, lost->from), "to",
						json_port(fabric, lost->to), "lid", lost->lid, "at",
						json_node(fabric, lost->at), "cause",
						cause_names[lost->cause]));
	}
	return json_pack("{s:o, s:o, s:i, s:o}", "count", json_count(verdict->lost_count),
			 "between_switches", json_count(verdict->lost_between_switches), "lids",
			 verdict->lost_lids, "examples", examples);
}

static unsigned describe_unaddressed(const struct fabric *fabric, GString *details)
{
	unsigned count = 0;
	port_id example = NO_PORT;

	for (port_id id = 0; id < fabric->port_count; id++) {
		lid_t lid = fabric->ports[id].lid;

		if (port_is_addressable(fabric, id) && (!lid || lid > LID_UNICAST_MAX) && !count++)
			example = id;
	}
	if (count)
		g_string_append_printf(details, "ports without a LID: %u, such as %s\n", count,
				       port_name(fabric, example).text);
	return count;
}

static unsigned explain_groups(const struct routes *routes, json_t *notes)
{
	unsigned count = 0;

	for (node_id node = 0; node < routes->node_count; node++)
		count += routes_group_top(routes, node) != NO_GROUP;
	if (count)
		note(notes, "Switches with port groups: %u. Every choice of theirs was judged.",
		     count);
	return count;
}

json_t *audit(const struct fabric *fabric, const struct routes *routes,
	      const struct audit_rules *rules)
{
	struct fabric_size size = fabric_size(fabric);
	json_t *notes = json_array();
	struct verdict verdict;

	judge(fabric, routes, rules->lanes, rules->hosts_only, &verdict);
	if (verdict.loop_length)
		explain_loop(fabric, routes, rules, &verdict, notes);

	json_t *losses = losses_json(&verdict, fabric);

	if (verdict.lost_count && verdict.lost_count == verdict.lost_between_switches &&
	    !rules->strict) {
		note(notes,
		     "Paths that are lost from a switch without hosts to another switch: %" PRIu64
		     ". Only a manager on such a switch needs them; --strict counts them.",
		     verdict.lost_count);
		verdict.lost_count = verdict.lost_lids = 0;
	}
	if (verdict.lost_count)
		explain_losses(fabric, routes, notes);

	g_autofree char *faults = verdict_describe(&verdict, fabric);
	g_autoptr(GString) details = g_string_new(faults);
	unsigned unaddressed = describe_unaddressed(fabric, details);

	return json_pack("{s:b, s:b, s:i, s:i, s:i, s:o, s:o, s:i, s:i, s:s, s:i, s:o}", "sound",
			 verdict_is_sound(&verdict) && !unaddressed, "hosts_only",
			 rules->hosts_only, "switches", size.switches, "host_ports",
			 size.host_ports, "aggregation_nodes", size.aggregation_nodes,
			 "credit_loop",
			 verdict.loop_length ? loop_json(&verdict, fabric) : json_null(),
			 "lost_paths", losses, "lid_clashes", verdict.clash_count,
			 "ports_without_lid", unaddressed, "details", details->str,
			 "adaptive_switches", explain_groups(routes, notes), "notes", notes);
}

void audit_print(const json_t *report, FILE *out)
{
	bool sound = json_is_true(json_object_get(report, "sound"));
	const json_t *line;
	size_t i;

	fprintf(out, "%s: %s, %s", sound ? "Sound" : "NOT SOUND",
		words_count(report, "switches", "switch", "switches").text,
		words_count(report, "host_ports", "host port", "host ports").text);
	if (json_integer_at(report, "aggregation_nodes"))
		fprintf(out, ", %s",
			words_count(report, "aggregation_nodes", "aggregation node",
				    "aggregation nodes")
				.text);
	fprintf(out, "%s%s\n%s",
		sound ? "; no path from or to a host is lost, and nothing can deadlock" : "",
		json_is_true(json_object_get(report, "hosts_only")) ? " (between hosts)" : "",
		json_text_at(report, "details"));
	json_array_foreach(json_object_get(report, "notes"), i, line)
		fprintf(out, "%s\n", json_string_value(line));
}
