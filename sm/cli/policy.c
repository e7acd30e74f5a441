#include <glib.h>

#include "ib/base/text.h"
#include "sm/cli/command.h"
#include "sm/core/json.h"
#include "sm/daemon/client.h"
#include "sm/policy/file/dump.h"

enum { OPTION_NAMES = 0x100, OPTION_TOPOLOGY };

struct request {
	struct client_options client;
	bool names, topology;
};

static error_t parse(int key, G_GNUC_UNUSED char *value, struct argp_state *state)
{
	struct request *request = state->input;

	if (key == ARGP_KEY_INIT)
		state->child_inputs[0] = &request->client;
	else if (key == OPTION_NAMES)
		request->names = true;
	else if (key == OPTION_TOPOLOGY)
		request->topology = true;
	else
		return ARGP_ERR_UNKNOWN;
	return 0;
}

static void print_yaml(json_t *policy)
{
	g_autofree char *yaml = yaml_from_json(policy);

	fputs(yaml, stdout);
}

static void print_policy(const json_t *result)
{
	json_t *limit;
	size_t i;

	if (json_integer_at(result, "generation"))
		printf("# Generation %lld of the fabric's policy, with this host's own settings.\n",
		       json_integer_at(result, "generation"));
	if (json_array_size(json_object_get(result, "node_names")))
		puts("# `maism policy --names` prints the node name map that goes with it.");
	if (json_is_true(json_object_get(result, "has_topology")))
		puts("# `maism policy --topology` prints the plan for topology.file.");
	print_yaml(json_object_get(result, "policy"));
	json_array_foreach(json_object_get(result, "limited_by"), i, limit) {
		puts("---\n# A port keeps a partition only if this policy gives it too.");
		print_yaml(limit);
	}
}

static void print_plan(const char *text)
{
	g_auto(GStrv) lines = g_strsplit(text, "\n", 0);

	for (char **line = lines; *line && (**line || line[1]); line++) {
		g_auto(GStrv) cells = g_strsplit(*line, "\t", 0);

		for (char **cell = cells; *cell; cell++) {
			text_clean(*cell, *cell, strlen(*cell));
			printf("%s%s", cell == cells ? "" : "\t", *cell);
		}
		putchar('\n');
	}
}

static int policy(int argc, char **argv)
{
	static const struct argp_option flags[] = {
		{ "names", OPTION_NAMES, NULL, 0, "Print its node name map instead", 0 },
		{ "topology", OPTION_TOPOLOGY, NULL, 0, "Print its cabling plan instead", 0 },
		{ 0 },
	};
	static const struct argp_child children[] = { { .argp = &client_argp }, { 0 } };
	static const struct argp argp = {
		.options = flags,
		.parser = parse,
		.children = children,
		.doc = "Print the policy in force, as a file for this host.\vIt leaves out "
		       "settings "
		       "at their default, the flags of `maism run`, and all that is in the keys "
		       "file. If policies are in conflict, it prints each.",
	};
	struct request request = { 0 };
	struct error err;
	json_t *line;
	size_t i;

	argp_parse(&argp, argc, argv, 0, NULL, &request);

	json_t *arguments = json_pack("{sb}", "topology", request.topology);
	json_auto_t *result = client_call(&request.client, "policy", arguments, &err);

	if (!result)
		return command_fail("%s", err.text);
	if (request.topology && !*json_text_at(result, "topology"))
		return command_fail("the policy in force has no plan; name one in topology.file");
	if (request.client.json)
		json_print(result);
	else if (request.topology)
		print_plan(json_text_at(result, "topology"));
	else if (!request.names)
		print_policy(result);
	else
		json_array_foreach(json_object_get(result, "node_names"), i, line)
			puts(json_string_value(line));
	return EXIT_DONE;
}

COMMAND("policy", policy, "Print the policy in force");
