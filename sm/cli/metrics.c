#include <errno.h>
#include <glib.h>

#include "sm/cli/command.h"
#include "sm/core/json.h"
#include "sm/daemon/client.h"

enum { OPTION_SOCKET = 0x100, OPTION_JSON };

static const struct argp_option flags[] = {
	{ "socket", OPTION_SOCKET, "PATH", 0,
	  "The daemon's socket (default: $MAISM_SOCKET, or /run/maism/maism.sock)", 0 },
	{ "json", OPTION_JSON, NULL, OPTION_HIDDEN, NULL, 0 },
	{ 0 },
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct client_options *client = state->input;

	if (key == OPTION_SOCKET)
		client->socket = value;
	else if (key == OPTION_JSON)
		argp_error(state, "metrics come only in Prometheus's format; for JSON, use "
				  "`maism top --json` or `maism status --json`");
	else
		return ARGP_ERR_UNKNOWN;
	return 0;
}

static int run_metrics(int argc, char **argv)
{
	const struct argp parser = {
		.options = flags,
		.parser = parse_option,
		.doc = "Print the daemon's metrics in Prometheus's text format: every port's "
		       "counters, sweeps, the SA, and the queues.",
	};
	struct client_options client = { .socket = client_default_socket() };
	json_int_t from = 0;
	struct error err;

	argp_parse(&parser, argc, argv, 0, NULL, &client);
	do {
		json_auto_t *page =
			client_call(&client, "metrics", json_pack("{sI}", "from", from), &err);

		if (!page)
			return command_fail("%s", err.text);
		if (fputs(json_text_at(page, "body"), stdout) < 0)
			return command_fail("cannot write the metrics: %s", g_strerror(errno));
		from = json_integer_at(page, "next");
	} while (from);
	return EXIT_DONE;
}

COMMAND("metrics", run_metrics, "Print metrics for Prometheus");
