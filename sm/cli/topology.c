/* maism topology: the daemon's fabric or a file's, in several formats or against a cabling plan. */
#include <errno.h>
#include <glib.h>

#include "ib/lids.h"
#include "ib/topology/topology.h"
#include "sm/cli/command.h"
#include "sm/core/json.h"
#include "sm/daemon/client.h"
#include "sm/route/plan.h"
#include "sm/view/diff.h"
#include "sm/view/figures.h"
#include "sm/view/view.h"

enum { KEY_FORMAT = 0x200, KEY_DIFF, KEY_PARTIAL, KEY_HOSTS, KEY_OMNIPATH };

struct request {
	struct client_options client;
	const char *topology, *intended, *host_list;
	char **hosts;
	const struct view_format *format;
	enum dialect dialect;
	bool is_part;
};

static const struct argp_option options[] = {
	{ "format", KEY_FORMAT, "NAME", 0, VIEW_FORMAT_NAMES "; the first is the default", 0 },
	{ "hosts", KEY_HOSTS, "LIST", 0, "Tell Slurm of these hosts only, as in gpu[01-64]", 0 },
	{ "diff", KEY_DIFF, "FILE", 0,
	  "List the cables that are missing, extra, miswired, narrower or slower against this "
	  "intended topology; the exit status is 1 if there are any",
	  0 },
	{ "partial", KEY_PARTIAL, NULL, 0,
	  "FILE plans only a part of the fabric, so nothing is extra", 0 },
	{ "omnipath", KEY_OMNIPATH, NULL, 0, "TOPOLOGY is an Omni-Path fabric", 0 },
	{ 0 },
};

static void settle_format(struct request *request, struct argp_state *state)
{
	const struct view_format *json = view_format_find("json");
	struct error err;

	if (request->format && request->format != json &&
	    (request->intended || request->client.json))
		argp_error(state, "--format %s cannot be used with --diff or --json",
			   request->format->name);
	request->client.json |= request->format == json;
	if (!request->format)
		request->format = request->client.json ? json : view_format_find("ibnetdiscover");
	if (request->host_list &&
	    !(request->hosts = view_parse_hosts(request->format, request->host_list, &err)))
		argp_error(state, "%s", err.text);
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	struct request *request = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &request->client;
		return 0;
	case KEY_FORMAT:
		request->format = view_format_find(argument);
		if (!request->format)
			argp_error(state, "--format takes " VIEW_FORMAT_NAMES);
		return 0;
	case KEY_DIFF:
		request->intended = argument;
		return 0;
	case KEY_HOSTS:
		request->host_list = argument;
		return 0;
	case KEY_PARTIAL:
		request->is_part = true;
		return 0;
	case KEY_OMNIPATH:
		request->dialect = DIALECT_OMNIPATH;
		return 0;
	case ARGP_KEY_ARG:
		if (request->topology)
			argp_error(state, "give one TOPOLOGY at most");
		request->topology = argument;
		return 0;
	case ARGP_KEY_END:
		if (request->dialect == DIALECT_OMNIPATH && !request->topology &&
		    !request->intended)
			argp_error(state, "--omnipath goes with a TOPOLOGY or --diff; a daemon "
					  "knows its own fabric");
		if (request->is_part && !request->intended)
			argp_error(state, "--partial goes with --diff");
		settle_format(request, state);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static json_t *ask_daemon(const struct request *request, const char *format, struct error *err)
{
	json_auto_t *answer = client_call(&request->client, "topology",
					  json_pack("{ss ss* sb}", "format", format, "hosts",
						    request->host_list, "plain", true),
					  err);

	/* A daemon that has not been restarted since an upgrade passes over what is new to it. */
	if (request->host_list && json_object_get(answer, "text")) {
		error_set(err, -ENOTSUP, "the daemon is too old for --hosts; restart it");
		return NULL;
	}
	return json_incref(json_object_get(answer, "body") ?: json_object_get(answer, "text"));
}

/* NULL if it cannot be routed: the drawing is still worth having. */
static float *plan_loads(const struct fabric *fabric)
{
	struct fabric *addressed = fabric_copy(fabric);
	struct plan *plan = NULL;
	struct error ignored;
	float *loads = NULL;

	if (!lids_assign(addressed, &(struct lid_rules){ 0 }) &&
	    plan_make(addressed, &(struct plan_options){ 0 }, &plan, &ignored) == 0)
		loads = figures_loads(addressed, plan->routes);
	shared_release(plan);
	shared_release(addressed);
	return loads;
}

static int show_file(const struct request *request, struct error *err)
{
	struct fabric *fabric;
	int result = topology_load(request->topology, request->dialect, &fabric, err);

	if (result)
		return result;
	g_autofree float *loads = request->format->shows_load ? plan_loads(fabric) : NULL;

	request->format->write(&(struct view){ .fabric = fabric,
					       .planned_load = loads,
					       .source = request->topology,
					       .hosts = (const char **)request->hosts },
			       stdout);
	shared_release(fabric);
	return 0;
}

static int show_live(const struct request *request, struct error *err)
{
	json_t *answer = ask_daemon(request, request->format->name, err);

	if (!answer)
		return -EIO;
	fputs(json_string_value(answer), stdout);
	json_decref(answer);
	return 0;
}

/* A file may leave its rates open too. */
static int load_found(const struct request *request, struct cabling_plan **found, struct error *err)
{
	if (request->topology)
		return cabling_plan_load(request->topology, request->dialect, found, err);
	json_auto_t *answer = ask_daemon(request, "ibnetdiscover", err);

	return answer ? cabling_plan_parse("the daemon's topology", json_string_value(answer),
					   request->dialect, found, err) :
			-EIO;
}

static int run_diff(const struct request *request)
{
	struct cabling_plan *intended = NULL, *found = NULL;
	struct error err;

	if (load_found(request, &found, &err) ||
	    cabling_plan_load(request->intended, found->fabric->dialect, &intended, &err)) {
		shared_release(found);
		return command_fail("%s", err.text);
	}
	json_auto_t *diff =
		diff_cabling(intended, found->fabric, request->is_part ? COMPARE_PART : 0);

	if (request->client.json)
		json_print(diff);
	else
		diff_print(diff, stdout);
	shared_release(found);
	shared_release(intended);
	return json_is_true(json_object_get(diff, "matches")) ? EXIT_DONE : EXIT_FAULT;
}

static int run_topology(int argc, char **argv)
{
	static const struct argp_child children[] = { { .argp = &client_argp }, { 0 } };
	static const struct argp argp = {
		.options = options,
		.parser = parse_option,
		.args_doc = "[TOPOLOGY]",
		.doc = "Print the fabric that the daemon sees, or TOPOLOGY, which needs no "
		       "daemon.\v" TOPOLOGY_HELP,
		.children = children,
	};
	struct request request = { 0 };
	struct error err;

	argp_parse(&argp, argc, argv, 0, NULL, &request);
	if (request.intended)
		return run_diff(&request);
	int failure = request.topology ? show_file(&request, &err) : show_live(&request, &err);

	g_strfreev(request.hosts);
	return failure ? command_fail("%s", err.text) : EXIT_DONE;
}

COMMAND("topology", run_topology, "Print or draw the fabric, or compare it with a cabling plan");
