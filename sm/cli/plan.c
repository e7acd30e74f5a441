/* maism plan: the daemon's own pipeline, with a file at each end. */
#include <argp.h>
#include <errno.h>
#include <glib.h>

#include "ib/cabling/extend.h"
#include "ib/lids.h"
#include "ib/names.h"
#include "ib/port_groups.h"
#include "ib/topology/topology.h"
#include "sm/cli/command.h"
#include "sm/core/headroom.h"
#include "sm/core/json.h"
#include "sm/policy/grants/grants.h"
#include "sm/view/addition.h"
#include "sm/view/plan_report.h"

enum {
	KEY_POLICY = 0x100,
	KEY_VLS,
	KEY_ADAPTIVE,
	KEY_GROUPS,
	KEY_FAIL,
	KEY_ADD,
	KEY_OUT,
	KEY_OMNIPATH,
	KEY_JSON
};

/* What a switch is taken to hold, since a topology does not say. */
enum { INFINIBAND_GROUPS = 1023, OMNIPATH_GROUPS = 255, OMNIPATH_TOP_LID = 8191 };

struct request {
	const char *topology, *policy, *out;
	unsigned lanes, groups;
	enum dialect dialect;
	GPtrArray *failures, *additions;
	bool adaptive, json;
};

static const struct argp_option options[] = {
	{ "policy", KEY_POLICY, "FILE", 0,
	  "Take the LMC, pinned LIDs and routing settings from this policy", 0 },
	{ "vls", KEY_VLS, "N", 0,
	  "The most data lanes that routes may use (default: 2, where that helps)", 0 },
	{ "adaptive", KEY_ADAPTIVE, NULL, 0, "Plan port groups too, as routing.adaptive does", 0 },
	{ "groups", KEY_GROUPS, "N", 0,
	  "Like --adaptive, for switches that hold this many groups instead of 1023, or 255 on "
	  "Omni-Path",
	  0 },
	{ "fail", KEY_FAIL, "LINK|SWITCH", 0,
	  "Report on the repair after this fails: a node, a server, a list, a port such as "
	  "'leaf0[19]', or 'leaf0<->spine1'. May be repeated",
	  0 },
	{ "add", KEY_ADD, "CABLE|FILE", 0,
	  "Add new equipment first: a cable such as 'leaf0[19]<->spine1', or a topology or cabling "
	  "plan. May be repeated",
	  0 },
	{ "out", KEY_OUT, "DIR", 0,
	  "Write fabric.topo, lfts, psl, slvl and order there, and groups if adaptive", 0 },
	{ "omnipath", KEY_OMNIPATH, NULL, 0, "Plan for Omni-Path", 0 },
	{ "json", KEY_JSON, NULL, 0, "Print the report as JSON", 0 },
	{ 0 },
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	struct request *request = state->input;
	guint64 number = 0;

	switch (key) {
	case KEY_POLICY:
		request->policy = argument;
		return 0;
	case KEY_VLS:
		if (!g_ascii_string_to_unsigned(argument, 10, 1, LANES_MAX, &number, NULL))
			argp_error(state, "--vls takes a number from 1 to %d", LANES_MAX);
		request->lanes = number;
		return 0;
	case KEY_ADAPTIVE:
		request->adaptive = true;
		return 0;
	case KEY_GROUPS:
		if (!g_ascii_string_to_unsigned(argument, 10, 1, GROUPS_MAX, &number, NULL))
			argp_error(state, "--groups takes a number from 1 to %d", GROUPS_MAX);
		request->groups = number;
		request->adaptive = true;
		return 0;
	case KEY_FAIL:
		g_ptr_array_add(request->failures, argument);
		return 0;
	case KEY_ADD:
		g_ptr_array_add(request->additions, argument);
		return 0;
	case KEY_OUT:
		request->out = argument;
		return 0;
	case KEY_OMNIPATH:
		request->dialect = DIALECT_OMNIPATH;
		return 0;
	case KEY_JSON:
		request->json = true;
		return 0;
	case ARGP_KEY_ARG:
		if (request->topology)
			argp_error(state, "give one TOPOLOGY");
		request->topology = argument;
		return 0;
	case ARGP_KEY_NO_ARGS:
		argp_error(state, "give a TOPOLOGY: a file, or a generator such as fattree2:36");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static struct policy *choose_policy(const struct request *request, struct error *err)
{
	struct policy *given =
		request->policy ? policy_load(request->policy, err) : policy_default();
	struct policy *policy = given ? policy_copy(given) : NULL;

	shared_release(given);
	if (policy && request->lanes)
		policy->routing.lanes = request->lanes;
	return policy;
}

/* The lowest, so that the most LIDs stay valid. */
static unsigned lmc_in_file(const struct fabric *fabric)
{
	unsigned lmc = UINT_MAX;

	for (const struct port *port = fabric->ports; port < fabric->ports + fabric->port_count;
	     port++)
		if (port->number && port->lid)
			lmc = MIN(lmc, port->lmc);
	return lmc == UINT_MAX ? 0 : lmc;
}

static int prepare(struct fabric *fabric, const struct policy *policy, struct error *err)
{
	struct lid_rules rules = { .lmc = policy->from_file ? policy->subnet.lmc :
							      lmc_in_file(fabric),
				   .pinned = policy->subnet.pinned_lids.at,
				   .pinned_count = policy->subnet.pinned_lids.count };
	unsigned without = lids_assign(fabric, &rules);

	policy_name_nodes(policy, fabric);
	if (without)
		return error_set(
			err, -ENOSPC,
			"%u ports are left without a LID: a subnet has %d, and each host port "
			"takes %u; use a smaller fabric or a lower LMC",
			without, LID_UNICAST_MAX, 1U << rules.lmc);
	return 0;
}

static int adapt(const struct request *request, const struct plan *plan, struct plan **adapted,
		 struct error *err)
{
	const struct fabric *fabric = plan->fabric;
	bool is_omnipath = fabric->dialect == DIALECT_OMNIPATH;
	struct group_room room = { request->groups ?:
					   (is_omnipath ? OMNIPATH_GROUPS : INFINIBAND_GROUPS),
				   is_omnipath ? OMNIPATH_TOP_LID : LID_UNICAST_MAX };
	struct group_limits limits = group_limits_even(fabric, room);
	int result = plan_adapt(plan, &limits, NULL, adapted, err);

	group_limits_destroy(&limits);
	return result;
}

static int conclude(const struct request *request, const struct plan *plan,
		    const struct plan *before, json_t *addition, struct error *err)
{
	struct plan *adapted = NULL;
	int result = request->adaptive ? adapt(request, plan, &adapted, err) : 0;

	plan = adapted ?: plan;
	if (!result && request->out)
		result = plan_write_files(plan, request->adaptive, request->out, err);
	json_t *report = result ? NULL : plan_report(plan, before, request->adaptive);

	shared_release(adapted);
	if (result)
		return result;
	if (addition)
		json_object_set(report, "addition", addition);
	if (request->json)
		json_print(report);
	else
		plan_report_print(report, stdout);
	if (addition && !request->json)
		addition_print(addition, stdout);
	json_decref(report);
	return 0;
}

/* A cabling plan holds only what is plugged in by hand. */
static void warn_of_hollow_directors(const struct fabric *fabric)
{
	node_id board = NO_NODE;

	for (node_id node = 0; board == NO_NODE && node < fabric->node_count; node++)
		if (node_is_board(&fabric->nodes[node]))
			board = node;
	for (port_id id = 0; board != NO_NODE && id < fabric->port_count; id++)
		if (port_joins_boards(fabric, id))
			return;
	if (board != NO_NODE)
		fprintf(stderr,
			"maism: warning: the topology has a director's boards, such as %s, but not "
			"the links between them, so the real fabric has paths that this one lacks; "
			"plan from the output of ibnetdiscover once it is built\n",
			node_name(fabric, board).text);
}

/* `original` is the fabric without the additions. */
static int route(const struct request *request, const struct fabric *original,
		 const struct fabric *fabric, const struct policy *policy, struct error *err)
{
	struct vl_query link = { .vls = policy->subnet.vl_cap };
	struct plan_options settings = { .lanes = policy_leaves_lanes(policy, &link) ? 2 : 1,
					 .threads = policy->routing.threads,
					 .router = policy->routing.router };
	struct fabric *damaged = request->failures->len ? fabric_copy(fabric) : NULL;
	struct plan *plan = NULL, *repaired = NULL;
	json_auto_t *addition = NULL;
	int result = 0;

	warn_of_hollow_directors(fabric);
	for (unsigned i = 0; !result && i < request->failures->len; i++)
		result = plan_fail(damaged, fabric, request->failures->pdata[i], err);
	result = result ?: plan_make(fabric, &settings, &plan, err);
	if (!result && fabric != original && !(addition = addition_json(original, plan, err)))
		result = -EINVAL;
	if (!result && damaged)
		result = plan_repair(plan, damaged, &repaired, err) ?:
				 conclude(request, repaired, plan, addition, err);
	else if (!result)
		result = conclude(request, plan, NULL, addition, err);
	shared_release(repaired);
	shared_release(plan);
	shared_release(damaged);
	return result;
}

static int extend_and_route(const struct request *request, const struct fabric *original,
			    const struct policy *policy, struct error *err)
{
	if (!request->additions->len)
		return route(request, original, original, policy, err);
	struct fabric *fabric = fabric_copy(original);
	int result = 0;

	for (unsigned i = 0; !result && i < request->additions->len; i++)
		result = fabric_extend(fabric, request->additions->pdata[i], err);
	result = result				      ?:
			 prepare(fabric, policy, err) ?:
							route(request, original, fabric, policy, err);
	shared_release(fabric);
	return result;
}

static int run_plan(int argc, char **argv)
{
	static const struct argp argp = {
		.options = options,
		.parser = parse_option,
		.args_doc = "TOPOLOGY",
		.doc = "Route and verify a fabric offline, and report on it.\v" TOPOLOGY_HELP,
	};
	g_autoptr(GPtrArray) failures = g_ptr_array_new();
	g_autoptr(GPtrArray) additions = g_ptr_array_new();
	struct request request = { .failures = failures, .additions = additions };
	struct fabric *fabric = NULL;
	struct error err;

	argp_parse(&argp, argc, argv, 0, NULL, &request);
	headroom_keep_freed();

	struct policy *policy = choose_policy(&request, &err);

	request.adaptive |= policy && policy->routing.adaptive;
	bool failed = !policy || topology_load(request.topology, request.dialect, &fabric, &err) ||
		      prepare(fabric, policy, &err) ||
		      extend_and_route(&request, fabric, policy, &err);

	shared_release(fabric);
	shared_release(policy);
	return failed ? command_fail("%s", err.text) : EXIT_DONE;
}

COMMAND("plan", run_plan, "Route and verify a topology offline, and report on it");
