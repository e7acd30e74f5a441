/* maism verify: judges anyone's tables, from files or from the live fabric. */
#include <argp.h>
#include <errno.h>
#include <glib.h>

#include "ib/topology/topology.h"
#include "sm/cli/command.h"
#include "sm/core/json.h"
#include "sm/view/audit.h"

enum { KEY_PSL = 0x100, KEY_SLVL, KEY_HOSTS_ONLY, KEY_STRICT, KEY_JSON };

struct request {
	const char *topology, *tables, *levels, *maps;
	struct audit_rules rules;
	bool json;
};

static const struct argp_option options[] = {
	{ "psl", KEY_PSL, "FILE", 0, "The SL of each path, in lines of: SLID DLID SL", 0 },
	{ "slvl", KEY_SLVL, "FILE", 0,
	  "The switches' SL-to-VL tables, in lines of: GUID IN OUT and 8 bytes", 0 },
	{ "hosts-only", KEY_HOSTS_ONLY, NULL, 0, "Judge only the paths between hosts", 0 },
	{ "strict", KEY_STRICT, NULL, 0, "Switches without hosts must reach the other switches too",
	  0 },
	{ "json", KEY_JSON, NULL, 0, "Print the verdict as JSON", 0 },
	{ 0 },
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	struct request *request = state->input;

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
	case ARGP_KEY_ARG:
		*(state->arg_num ? &request->tables : &request->topology) = argument;
		return 0;
	case ARGP_KEY_END:
		if (state->arg_num != 2)
			argp_error(state, "give both TOPOLOGY and LFTS, or neither");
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

static int run_verify(int argc, char **argv)
{
	static const struct argp argp = {
		.options = options,
		.parser = parse_option,
		.args_doc = "[TOPOLOGY LFTS]",
		.doc = "Judge forwarding tables, whoever wrote them. The exit status is 1 if a "
		       "path is lost or there is a credit loop.\v"
		       "TOPOLOGY is ibnetdiscover's output. LFTS is that of dump_fts or ibroute, "
		       "or one of OpenSM's dumps. Without them, the live fabric is read, and "
		       "nothing is written to it.",
	};
	struct request request = { 0 };
	struct error err;

	argp_parse(&argp, argc, argv, 0, NULL, &request);

	json_t *report = judge_files(&request, &err);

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

COMMAND("verify", run_verify, "Judge anyone's forwarding tables, from files or live");
