#include "sm/view/plan_report.h"

#include <errno.h>
#include <math.h>

#include "ib/base/parallel.h"
#include "ib/base/text.h"
#include "ib/port_groups.h"
#include "ib/selection.h"
#include "sm/core/json.h"
#include "sm/view/figures.h"
#include "sm/view/words.h"

enum { WEAK_POINTS_SHOWN = 8 };

static int fail_between(struct fabric *fabric, const struct fabric *whole, char **names,
			struct error *err)
{
	g_autoptr(GArray) near = selection_find(whole, g_strstrip(names[0]), 0, err);
	g_autoptr(GArray) far = near ? selection_find(whole, g_strstrip(names[1]), 0, err) : NULL;

	if (!far)
		return -ENOENT;
	g_autoptr(GArray) near_ports = selection_ports(whole, near);
	g_autoptr(GArray) far_ports = selection_ports(whole, far);
	g_autofree bool *is_far = g_new0(bool, whole->port_count);
	unsigned cut = 0;

	for (unsigned i = 0; i < far_ports->len; i++)
		is_far[g_array_index(far_ports, port_id, i)] = true;
	for (unsigned i = 0; i < near_ports->len; i++) {
		port_id port = g_array_index(near_ports, port_id, i),
			peer = whole->ports[port].peer;

		if (peer != NO_PORT && is_far[peer]) {
			fabric_disconnect(fabric, port);
			cut++;
		}
	}
	return cut ? 0 : error_set(err, -ENOENT, "no cable joins %s and %s", names[0], names[1]);
}

int plan_fail(struct fabric *fabric, const struct fabric *whole, const char *name,
	      struct error *err)
{
	g_auto(GStrv) names = g_strsplit(name, "<->", 2);

	if (g_strv_length(names) == 2)
		return fail_between(fabric, whole, names, err);
	g_autoptr(GArray) selection = selection_find(whole, name, 0, err);

	for (unsigned i = 0; selection && i < selection->len; i++) {
		struct selected one = g_array_index(selection, struct selected, i);

		if (one.number <= 0)
			fabric_remove_node(fabric, one.node);
		else if (whole->ports[one.port].peer == NO_PORT)
			return error_set(err, -ENOENT, "%s has no cable to fail",
					 port_name(whole, one.port).text);
		else
			fabric_disconnect(fabric, one.port);
	}
	return selection ? 0 : -ENOENT;
}

static json_t *weak_points_json(const struct fabric *fabric, const GArray *points)
{
	json_t *list = json_array();

	for (unsigned i = 0; i < points->len; i++) {
		struct weak_point point = g_array_index(points, struct weak_point, i);
		const struct port *port = &fabric->ports[point.port];

		json_array_append_new(list,
				      json_pack("{s:o, s:i}", port->number ? "cable" : "switch",
						port->number ? json_cable(fabric, point.port) :
							       json_node(fabric, port->node),
						"hosts_cut_off", point.hosts));
	}
	return list;
}

static json_t *failure_json(const struct plan *plan, const struct plan *before,
			    const struct robustness *now)
{
	struct robustness was = figures_robustness(before->fabric);
	g_autofree port_id *owners = fabric_lid_owners(plan->fabric, plan->routes->top);
	json_int_t entries = 0, switches = 0;

	g_array_unref(was.weak_points);
	for (node_id node = 0; node < plan->fabric->node_count; node++) {
		json_int_t so_far = entries;

		if (plan->fabric->nodes[node].absent ||
		    plan->routes->lft[node] == before->routes->lft[node])
			continue;
		for (lid_t lid = 1; lid <= plan->routes->top; lid++)
			entries += owners[lid] != NO_PORT &&
				   routes_port(plan->routes, node, lid) !=
					   routes_port(before->routes, node, lid);
		switches += entries > so_far;
	}
	return json_pack("{s:i, s:I, s:I, s:o}", "hosts_cut_off",
			 was.largest_part - now->largest_part, "entries_changed", entries,
			 "switches_changed", switches, "busiest_load_before",
			 json_count(before->busiest_load));
}

/* The slowest first. */
enum {
	FIGURE_ADAPTIVE_SHARES,
	FIGURE_ADAPTIVE_LOAD,
	FIGURE_SHARES,
	FIGURE_LONGEST,
	FIGURE_ROBUSTNESS,
	FIGURE_COUNT
};

struct plan_figures {
	const struct plan *plan;
	struct shares shares, adaptive_shares;
	double adaptive_load;
	struct longest_path longest;
	struct robustness robustness;
};

static struct shares find_shares(const struct plan *plan, bool adaptive)
{
	struct routes *routes =
		routes_copy(plan->routes, plan->routes->node_count, plan->routes->top);

	if (!adaptive)
		g_clear_pointer(&routes->groups, shared_release);
	struct shares shares = shares_find(plan->fabric, routes, plan_outline(plan)->host_order,
					   plan_outline(plan)->host_count);

	shared_release(routes);
	return shares;
}

static void find_figure(void *context, unsigned figure, unsigned worker G_GNUC_UNUSED)
{
	struct plan_figures *figures = context;
	const struct plan *plan = figures->plan;

	if (figure == FIGURE_SHARES)
		figures->shares = find_shares(plan, false);
	else if (figure == FIGURE_LONGEST)
		figures->longest = figures_longest_path(plan->fabric, plan->routes);
	else if (figure == FIGURE_ROBUSTNESS)
		figures->robustness = figures_robustness(plan->fabric);
	else if (figure == FIGURE_ADAPTIVE_SHARES && plan->routes->groups)
		figures->adaptive_shares = find_shares(plan, true);
	else if (plan->routes->groups)
		figures->adaptive_load = shares_busiest_load(plan->fabric, plan->routes);
}

static double in_thousandths(double share)
{
	return round(share * 1000) / 1000;
}

static json_t *shares_json(const struct plan_figures *figures, bool adaptive)
{
	struct shares shares = adaptive ? figures->adaptive_shares : figures->shares;
	double load = adaptive ? figures->adaptive_load : (double)figures->plan->busiest_load;

	return json_pack("{s:f, s:f, s:f}", "permutation", in_thousandths(shares.permutation),
			 "ring", in_thousandths(shares.ring), "all_to_all",
			 in_thousandths(shares_all_to_all(figures->plan->fabric,
							  figures->robustness.largest_part, load)));
}

static json_t *groups_json(const struct routes *routes)
{
	unsigned switches = 0, most = 0;

	for (node_id node = 0; node < routes->node_count; node++) {
		switches += routes_group_top(routes, node) > 0;
		most = MAX(most, routes_group_top(routes, node));
	}
	return json_pack("{s:i, s:i}", "switches", switches, "most_on_one_switch", most);
}

json_t *plan_report(const struct plan *plan, const struct plan *before, bool adaptive)
{
	const struct fabric *fabric = plan->fabric;
	struct fabric_size size = fabric_size(fabric);
	struct plan_figures figures = { .plan = plan };

	parallel_for(parallel_threads(plan->options.threads), FIGURE_COUNT, find_figure, &figures);
	struct longest_path longest = figures.longest;
	struct robustness robustness = figures.robustness;
	char reason[sizeof(plan->reason)];

	/* It may have been cut in the middle of a node's name. */
	text_clean(reason, plan->reason, sizeof(reason) - 1);

	json_t *report = json_pack(
		"{s:s, s:i, s:i, s:i, s:i, s:i, s:i, s:s, s:s, s:s, s:i, s:b, s:{s:i, s:b}, "
		"s:{s:o, s:o, s:o}, s:{s:f, s:f}, s:i, s:o}",
		"dialect", fabric->dialect == DIALECT_OMNIPATH ? "omnipath" : "infiniband",
		"switches", size.switches, "host_ports", size.host_ports, "aggregation_nodes",
		size.aggregation_nodes, "cables", size.cables, "parts", robustness.parts, "top_lid",
		fabric_top_lid(fabric), "shape", plan_outline(plan)->shape, "router",
		router_name(plan->router), "reason", reason, "lanes",
		lanes_count(plan->routes->lanes), "verified", true, "longest_path", "cables",
		longest.cables, "exact", longest.exact, "busiest_link", "load",
		json_count(plan->busiest_load), "lower_bound",
		json_count(plan_outline(plan)->load_bound), "cable",
		plan->busiest_port == NO_PORT ? json_null() :
						json_cable(fabric, plan->busiest_port),
		"bisection", "gbps", round(figures.shares.bisection_gbps), "share",
		in_thousandths(figures.shares.permutation), "single_homed_hosts",
		robustness.single_homed, "single_points_of_failure",
		weak_points_json(fabric, robustness.weak_points));

	json_object_set_new(
		report, "modelled_share",
		json_pack("{s:o, s:o*}", "static", shares_json(&figures, false), "adaptive",
			  adaptive ? shares_json(&figures, plan->routes->groups) : NULL));
	if (adaptive)
		json_object_set_new(report, "port_groups", groups_json(plan->routes));
	if (before)
		json_object_set_new(report, "failure", failure_json(plan, before, &robustness));
	g_array_unref(robustness.weak_points);
	return report;
}

static void print_busiest(const json_t *busiest, FILE *out)
{
	json_int_t load = json_integer_at(busiest, "load"),
		   bound = json_integer_at(busiest, "lower_bound");

	if (!load) {
		fputs("Busiest link   none: no path between hosts crosses a cable between "
		      "switches\n",
		      out);
		return;
	}
	fprintf(out, "Busiest link   %s, %.2f times the lower bound of %lld: ",
		counted(load, "path", "paths").text, (double)load / MAX(bound, 1), bound);
	fprintf(out, "%s\n", words_cable(json_object_get(busiest, "cable"), "->").text);
}

static void print_weak_points(const json_t *report, FILE *out)
{
	const json_t *points = json_object_get(report, "single_points_of_failure");
	size_t count = json_array_size(points);

	fprintf(out,
		"Single points of failure\n  the switch of each host that is cabled to only one: "
		"%s\n",
		words_count(report, "single_homed_hosts", "host", "hosts").text);
	for (size_t i = 0; i < MIN(count, WEAK_POINTS_SHOWN); i++) {
		const json_t *point = json_array_get(points, i),
			     *cable = json_object_get(point, "cable");

		fprintf(out, "  %s %s", cable ? "cable" : "switch",
			words_node(json_object_get(point, "switch")).text);
		if (cable)
			fputs(words_cable(cable, "<->").text, out);
		fprintf(out, ": %s%s\n",
			words_count(point, "hosts_cut_off", "host port", "host ports").text,
			cable ? "" : " on other switches");
	}
	if (count > WEAK_POINTS_SHOWN)
		fprintf(out, "  and %zu more, which --json lists\n", count - WEAK_POINTS_SHOWN);
	else if (!count)
		fputs("  no other switch, and no cable between switches\n", out);
}

static void print_shares(const json_t *shares, const char *routes, FILE *out)
{
	fprintf(out, "  %-12s permutation %.0f%%, ring %.0f%%, all-to-all %.0f%%\n", routes,
		100 * json_number_at(shares, "permutation"), 100 * json_number_at(shares, "ring"),
		100 * json_number_at(shares, "all_to_all"));
}

static void print_model(const json_t *report, FILE *out)
{
	const json_t *shares = json_object_get(report, "modelled_share");
	const json_t *groups = json_object_get(report, "port_groups");

	fputs("Line rate      the share that a host gets, by a model and not measured\n", out);
	print_shares(json_object_get(shares, "static"), "static", out);
	if (!groups) {
		fputs("  adaptive     add --adaptive to see\n", out);
		return;
	}
	print_shares(json_object_get(shares, "adaptive"), "adaptive", out);
	if (json_integer_at(groups, "switches"))
		fprintf(out,
			"Port groups    on %s, at most %lld on one; every choice is verified\n",
			words_count(groups, "switches", "switch", "switches").text,
			json_integer_at(groups, "most_on_one_switch"));
	else
		fputs("Port groups    none: no second port is safe, as short, and a help by the "
		      "model\n",
		      out);
}

void plan_report_print(const json_t *report, FILE *out)
{
	const json_t *longest = json_object_get(report, "longest_path");
	const json_t *bisection = json_object_get(report, "bisection");
	const json_t *failure = json_object_get(report, "failure");
	json_int_t parts = json_integer_at(report, "parts");

	fprintf(out, "Fabric         %s, LIDs up to %lld\n", words_size(report).text,
		json_integer_at(report, "top_lid"));
	if (parts > 1)
		fprintf(out, "Parts          %lld, which no cable joins\n", parts);
	fprintf(out, "Shape          %s\nRouter         %s: %s\nLanes          %lld\n",
		json_text_at(report, "shape"), json_text_at(report, "router"),
		json_text_at(report, "reason"), json_integer_at(report, "lanes"));
	fprintf(out, "Verified       every LID is reachable%s, and there is no credit loop\n",
		parts > 1 ? " within its part" : "");
	fprintf(out, "Longest path   %s between switches%s\n",
		words_count(longest, "cables", "cable", "cables").text,
		json_is_true(json_object_get(longest, "exact")) ? "" :
								  ", to one host of each switch");
	print_busiest(json_object_get(report, "busiest_link"), out);
	fprintf(out,
		"Bisection      about %.0f Gb/s each way between hosts paired at random: %.0f%% of "
		"their rate\n",
		json_number_at(bisection, "gbps"), 100 * json_number_at(bisection, "share"));
	print_model(report, out);
	if (failure)
		fprintf(out, "Failure        %s cut off; %s on %s; the busiest link had %s\n",
			words_count(failure, "hosts_cut_off", "host port is", "host ports are")
				.text,
			words_count(failure, "entries_changed", "entry changes", "entries change")
				.text,
			words_count(failure, "switches_changed", "switch", "switches").text,
			words_count(failure, "busiest_load_before", "path", "paths").text);
	print_weak_points(report, out);
}
