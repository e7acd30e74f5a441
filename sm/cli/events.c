#include <glib.h>

#include "ib/base/time.h"
#include "sm/cli/command.h"
#include "sm/cli/range.h"
#include "sm/core/journal.h"
#include "sm/core/json.h"
#include "sm/daemon/client.h"

#define FOLLOW_INTERVAL MILLISECONDS(250)

enum { SHOWN_BY_DEFAULT = 100 };

struct request {
	struct client_options client;
	struct range_options range;
	bool follow;
};

static error_t parse(int key, G_GNUC_UNUSED char *value, struct argp_state *state)
{
	struct request *request = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &request->client;
		state->child_inputs[1] = &request->range;
		return 0;
	case 'f':
		request->follow = true;
		return 0;
	case ARGP_KEY_END:
		if (request->follow && request->range.has_until)
			argp_error(state, "--follow has no end; leave out --until");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static void print_events(const struct request *request, const json_t *list)
{
	json_t *event;
	size_t i;

	if (request->client.json && !request->follow) {
		json_print(list);
		return;
	}
	json_array_foreach(list, i, event) {
		if (request->client.json) {
			json_dumpf(event, stdout, JSON_COMPACT);
			putchar('\n');
		} else {
			event_print(event, stdout);
		}
	}
}

static int events(int argc, char **argv)
{
	static const struct argp_option flags[] = {
		{ "follow", 'f', NULL, 0, "Go on printing events as they happen", 0 },
		{ 0 },
	};
	static const struct argp_child children[] = { { .argp = &client_argp },
						      { .argp = &range_argp },
						      { 0 } };
	static const struct argp argp = {
		.options = flags,
		.parser = parse,
		.children = children,
		.doc = "Print the daemon's latest 100 events, or all since some time.\v--hosts "
		       "shows only the events about those hosts, and about the cables and switches "
		       "that their paths used. The daemon keeps 10,000 events, across restarts. "
		       "The latest 1,000 from other masters are shown too, each marked with its "
		       "manager. --json prints an array, or with --follow one object a line.",
	};
	struct request request = { 0 };
	json_int_t after = 0, after_copied = 0;
	struct error err;

	argp_parse(&argp, argc, argv, 0, NULL, &request);
	for (int limit = request.range.has_since ? 0 : SHOWN_BY_DEFAULT;; limit = 0) {
		json_t *arguments = range_add(
			&request.range, json_pack("{sI sI si}", "after", after, "after_copied",
						  after_copied, "limit", limit));
		json_auto_t *result = client_call(&request.client, "events", arguments, &err);

		if (!result)
			return command_fail("%s", err.text);
		print_events(&request, json_object_get(result, "events"));
		if (!request.follow || fflush(stdout) || ferror(stdout))
			return EXIT_DONE;
		after = json_integer_at(result, "last");
		after_copied = json_integer_at(result, "last_copied");
		g_usleep(FOLLOW_INTERVAL);
	}
}

COMMAND("events", events, "Print what has happened in the fabric");
