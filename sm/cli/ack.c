#include <glib.h>

#include "sm/cli/command.h"
#include "sm/cli/readout.h"
#include "sm/cli/table.h"
#include "sm/core/json.h"
#include "sm/daemon/client.h"
#include "sm/view/words.h"

enum { OPTION_UNDO = 0x100, OPTION_RESET };

struct options {
	struct client_options client;
	const char *port, *finding, *action;
};

static const struct argp_option flags[] = {
	{ "undo", OPTION_UNDO, NULL, 0, "Stop silencing its findings, or just FINDING", 0 },
	{ "reset", OPTION_RESET, NULL, 0,
	  "After a cable swap: forget its recent errors, and end any silencing", 0 },
	{ 0 },
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->client;
		return 0;
	case OPTION_UNDO:
	case OPTION_RESET:
		if (options->action)
			argp_error(state, "give only one of --undo and --reset");
		options->action = key == OPTION_UNDO ? "undo" : "reset";
		return 0;
	case ARGP_KEY_ARG:
		if (state->arg_num > 1)
			argp_error(state, "too many arguments; quote a name that has spaces");
		*(state->arg_num ? &options->finding : &options->port) = value;
		return 0;
	case ARGP_KEY_END:
		if (options->action && !options->port)
			argp_error(state, "--%s needs a port", options->action);
		if (options->finding && !g_strcmp0(options->action, "reset"))
			argp_error(state, "--reset is for the whole cable, and takes no finding");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static void print_findings(const json_t *ports)
{
	struct table *table = table_new("PORT\tOTHER END\tRATE\tOPEN\tSILENCED\tSERIAL");
	json_t *port;
	size_t index;

	json_array_foreach(ports, index, port) {
		g_autofree char *open = readout_list(json_object_get(port, "open"));
		g_autofree char *silenced = readout_list(json_object_get(port, "acknowledged"));
		g_autofree char *names = readout_list(json_object_get(port, "names"));

		table_cell(table, "%s",
			   *names ? names : words_port(json_object_get(port, "from")).text);
		table_cell(table, "%s",
			   *names ? "-" : words_port(json_object_get(port, "to")).text);
		table_cell(table, "%s", *names ? "-" : json_text_at(port, "rate"));
		table_cell(table, "%s", *open ? open : "-");
		table_cell(table, "%s", *silenced ? silenced : "-");
		table_cell(table, "%s",
			   *json_text_at(port, "serial") ? json_text_at(port, "serial") : "-");
	}
	table_print(table, stdout);
}

static int run_ack(int argc, char **argv)
{
	const struct argp parser = {
		.options = flags,
		.parser = parse_option,
		.args_doc = "[NAME [FINDING]]",
		.doc = "Silence the findings on a cable, forget its recent errors, or close a "
		       "problem that waits to be acknowledged. With no argument, list them "
		       "all.\vNAME is either end of a cable, as in leaf1[7]; a node or a server, "
		       "for all its cables; or a list of those. It can also be a name that `maism "
		       "ack` prints, such as that of a switch that has gone. Without FINDING, the "
		       "findings that are open now are silenced. They stay so, through restarts, "
		       "until --undo or --reset.",
		.children = (const struct argp_child[]){ { .argp = &client_argp }, { 0 } },
	};
	struct options options = { 0 };
	json_auto_t *ports = NULL;
	json_t *request = NULL;
	struct error err;

	argp_parse(&parser, argc, argv, 0, NULL, &options);
	if (options.port) {
		g_autofree char *port = g_utf8_make_valid(options.port, -1);
		g_autofree char *finding = g_utf8_make_valid(options.finding ?: "", -1);

		request = json_pack("{ss ss ss}", "port", port, "finding", finding, "action",
				    options.action ?: "silence");
	}
	ports = client_call(&options.client, request ? "ack" : "findings", request, &err);
	if (!ports)
		return command_fail("%s", err.text);
	if (options.client.json)
		json_print(ports);
	else if (json_array_size(ports))
		print_findings(ports);
	else
		puts("No findings.");
	return EXIT_DONE;
}

COMMAND("ack", run_ack, "List or silence findings and problems, or clear a cable's errors");
