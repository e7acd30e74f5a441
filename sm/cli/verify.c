/* maism verify: judges anyone's tables, from files or from the live fabric. */
#include <argp.h>
#include <errno.h>
#include <glib.h>

#include "ib/attr_adaptive.h"
#include "ib/base/time.h"
#include "ib/names.h"
#include "ib/topology/topology.h"
#include "sm/cli/command.h"
#include "sm/core/device.h"
#include "sm/core/json.h"
#include "sm/policy/policy.h"
#include "sm/sweep/sweep.h"
#include "sm/view/audit.h"
#include "sm/view/live_lanes.h"

enum {
	KEY_PSL = 0x100,
	KEY_SLVL,
	KEY_HOSTS_ONLY,
	KEY_STRICT,
	KEY_JSON,
	KEY_DEVICE,
	KEY_PORT,
	KEY_POLICY
};
enum { SA_SECONDS = 10 };

struct request {
	const char *topology, *tables, *levels, *maps, *policy;
	MaiPortSpec_t port;
	struct audit_rules rules;
	bool json;
};

static const struct argp_option options[] = {
	{ "psl", KEY_PSL, "FILE", 0, "The SL of each path, in lines of: SLID DLID SL", 0 },
	{ "slvl", KEY_SLVL, "FILE", 0,
	  "The switches' SL-to-VL tables, in lines of: GUID IN OUT and 8 bytes", 0 },
	{ "hosts-only", KEY_HOSTS_ONLY, NULL, 0, "Check only the paths between hosts", 0 },
	{ "strict", KEY_STRICT, NULL, 0, "Switches without hosts must reach the other switches too",
	  0 },
	{ "json", KEY_JSON, NULL, 0, "Print the verdict as JSON", 0 },
	{ NULL, 0, NULL, 0, "For the live fabric:", 0 },
	{ "device", KEY_DEVICE, "NAME", 0, "Read through this adapter", 0 },
	{ "port", KEY_PORT, "N", 0, "Read through this port of it", 0 },
	{ "policy", KEY_POLICY, "FILE", 0, "Take the keys and node names from this policy", 0 },
	{ 0 },
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	struct request *request = state->input;
	guint64 number = 0;

	switch (key) {
	case KEY_PSL:
		request->levels = argument;
		return 0;
	case KEY_SLVL:
		request->maps = argument;
		return 0;
	case KEY_HOSTS_ONLY:
		request->rules.hosts_only = true;
		return 0;
	case KEY_STRICT:
		request->rules.strict = true;
		return 0;
	case KEY_JSON:
		request->json = true;
		return 0;
	case KEY_DEVICE:
		request->port.device = argument;
		return 0;
	case KEY_PORT:
		if (!g_ascii_string_to_unsigned(argument, 10, 1, PORT_NUMBER_MAX, &number, NULL))
			argp_error(state, "--port takes a number from 1 to %d", PORT_NUMBER_MAX);
		request->port.port = number;
		return 0;
	case KEY_POLICY:
		request->policy = argument;
		return 0;
	case ARGP_KEY_ARG:
		*(state->arg_num ? &request->tables : &request->topology) = argument;
		return 0;
	case ARGP_KEY_END:
		if (state->arg_num && state->arg_num != 2)
			argp_error(state, "give both TOPOLOGY and LFTS, or neither");
		if (state->arg_num &&
		    (request->port.device || request->port.port || request->policy))
			argp_error(state, "--device, --port and --policy are for the live fabric, "
					  "not for files");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static FILE *open_dump(const char *path, struct error *err)
{
	FILE *in = fopen(path, "re");

	if (!in)
		error_set(err, -errno, "%s: cannot read it: %s", path, g_strerror(errno));
	return in;
}

static int read_lanes(struct lane_dump *lanes, const char *path,
		      int (*read)(struct lane_dump *, FILE *, const char *, struct error *),
		      struct error *err)
{
	FILE *in = path ? open_dump(path, err) : NULL;

	if (!in)
		return path ? -ENOENT : 0;
	int result = read(lanes, in, path, err);

	fclose(in);
	return result;
}

static json_t *judge(const struct request *request, const struct fabric *fabric,
		     const struct routes *routes, struct error *err)
{
	struct lane_dump *lanes = lane_dump_new(fabric);
	struct audit_rules rules = request->rules;
	json_t *report = NULL;

	rules.lanes = request->levels || request->maps ? lanes : NULL;
	if (read_lanes(lanes, request->levels, lane_dump_read_levels, err) == 0 &&
	    read_lanes(lanes, request->maps, lane_dump_read_maps, err) == 0)
		report = audit(fabric, routes, &rules);
	lane_dump_free(lanes);
	return report;
}

static json_t *judge_files(const struct request *request, struct error *err)
{
	struct fabric *fabric;
	struct routes *routes = NULL;
	json_t *report = NULL;

	if (topology_load(request->topology, DIALECT_INFINIBAND, &fabric, err))
		return NULL;
	FILE *in = open_dump(request->tables, err);

	if (in && dumps_read_tables(in, request->tables, fabric, &routes, err) == 0)
		report = judge(request, fabric, routes, err);
	if (in)
		fclose(in);
	shared_release(routes);
	shared_release(fabric);
	return report;
}

static bool may_use_lanes(const struct fabric *fabric)
{
	for (port_id id = 0; id < fabric->port_count; id++)
		if (port_joins_switches(fabric, id) && fabric->ports[id].vls > 1)
			return true;
	return false;
}

/* Tables that are sound on one lane are so on any, so only a loop is worth the SA's time. */
static json_t *judge_with_sa(const struct request *request, const MaiPortInfo_t *info,
			     const struct snapshot *snapshot, json_t *on_one_lane)
{
	struct sa_client client = { .key = request->policy ? snapshot->policy->secrets.sa_key : 0,
				    .timeout = SECONDS(SA_SECONDS) };
	struct lane_dump *lanes = lane_dump_new(snapshot->fabric);
	struct audit_rules rules = request->rules;
	json_t *report = on_one_lane, *note;
	struct error err;
	bool sampled;

	if (sa_client_open(info, &client, &err) ||
	    live_lanes_ask(&client, snapshot->fabric, lanes, &sampled, &err)) {
		note = json_sprintf("The SA did not tell the paths' SLs: %s.", err.text);
	} else {
		rules.lanes = lanes;
		json_decref(on_one_lane);
		report = audit(snapshot->fabric, snapshot->routes, &rules);
		note = json_sprintf("The paths' SLs are those that the SA gave%s.",
				    sampled ? " for each switch and one of its hosts" : "");
	}
	json_array_append_new(json_object_get(report, "notes"), note);
	lane_dump_free(lanes);
	return report;
}

static int check_readable(const struct snapshot *snapshot, struct error *err)
{
	for (node_id node = 0; node < snapshot->fabric->node_count; node++)
		if (mellanox_has_private_tables(
			    device_get(snapshot->devices[node], MELLANOX_ATTR_PRIVATE_INFO, 0, 0)))
			return error_set(
				err, -ENOTSUP,
				"switch %s forwards by private tables, which maism cannot read, so "
				"there is no verdict. Use the vendor's tools on this fabric",
				node_name(snapshot->fabric, node).text);
	return 0;
}

static json_t *judge_live(const struct request *request, struct error *err)
{
	struct policy *policy =
		request->policy ? policy_load(request->policy, err) : policy_default();
	struct snapshot *snapshot = NULL;
	json_t *report = NULL;
	MaiPortInfo_t info;

	if (!policy)
		return NULL;
	mai_init();
	if (!mai_attach(&request->port, &info, err->text, sizeof(err->text)) &&
	    !sweep_inspect(info.dev, info.port, policy, &snapshot, err) &&
	    !check_readable(snapshot, err))
		report = judge(request, snapshot->fabric, snapshot->routes, err);
	if (report && json_is_object(json_object_get(report, "credit_loop")) && !request->levels &&
	    !request->maps && may_use_lanes(snapshot->fabric))
		report = judge_with_sa(request, &info, snapshot, report);
	mai_shut_down();
	shared_release(snapshot);
	shared_release(policy);
	return report;
}

static int run_verify(int argc, char **argv)
{
	static const struct argp argp = {
		.options = options,
		.parser = parse_option,
		.args_doc = "[TOPOLOGY LFTS]",
		.doc = "Check forwarding tables, whichever manager wrote them. The exit status is "
		       "1 if a path is lost or there is a credit loop.\vTOPOLOGY is "
		       "ibnetdiscover's output. LFTS is that of dump_fts or ibroute, or one of "
		       "OpenSM's dumps. Without them, the live fabric is read, with its adaptive "
		       "tables, and nothing is written to it.",
	};
	struct request request = { 0 };
	struct error err;

	argp_parse(&argp, argc, argv, 0, NULL, &request);

	json_t *report =
		request.topology ? judge_files(&request, &err) : judge_live(&request, &err);

	if (!report)
		return command_fail("%s", err.text);
	bool sound = json_is_true(json_object_get(report, "sound"));

	if (request.json)
		json_print(report);
	else
		audit_print(report, stdout);
	json_decref(report);
	return sound ? EXIT_DONE : EXIT_FAULT;
}

COMMAND("verify", run_verify, "Check any manager's forwarding tables, from files or live");
