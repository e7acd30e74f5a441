#include <glib.h>

#include "ib/base/time.h"
#include "sm/cli/command.h"
#include "sm/core/journal.h"
#include "sm/core/json.h"
#include "sm/daemon/client.h"
#include "sm/policy/file/values.h"

#define FOLLOW_INTERVAL MILLISECONDS(250)

enum { SHOWN_BY_DEFAULT = 100 };

struct request {
	struct client_options client;
	bool follow, has_since;
	int64_t since;
};

static bool parse_time(const char *text, int64_t *time)
{
	g_autoptr(GTimeZone) local = g_time_zone_new_local();
	g_autofree char *whole = g_strconcat(text, strchr(text, ':') ? "" : "T00:00:00", NULL);
	g_autoptr(GDateTime) moment = g_date_time_new_from_iso8601(whole, local);
	const struct setting duration = { .type = &type_duration, .size = sizeof(uint64_t) };
	uint64_t ago;

	if (moment)
		*time = g_date_time_to_unix(moment) * G_USEC_PER_SEC +
			g_date_time_get_microsecond(moment);
	else if (value_read(&duration, text, (struct place){ 0 }, NULL, &ago))
		*time = g_get_real_time() - MIN(ago, (uint64_t)g_get_real_time());
	else
		return false;
	return true;
}

static error_t parse(int key, char *value, struct argp_state *state)
{
	struct request *request = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &request->client;
		return 0;
	case 'f':
		request->follow = true;
		return 0;
	case 's':
		request->has_since = true;
		if (!parse_time(value, &request->since))
			argp_error(state,
				   "--since takes an age such as 90s, 15m or 2h, a date such as "
				   "2026-03-01, or a time such as 2026-03-01T14:30:00; not \"%s\"",
				   value);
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
		{ "since", 's', "WHEN", 0,
		  "All from then on: an age such as 15m, a date, or a time such as "
		  "2026-03-01T14:30:00 (local, unless it ends in Z)",
		  0 },
		{ 0 },
	};
	static const struct argp_child children[] = { { .argp = &client_argp }, { 0 } };
	static const struct argp argp = {
		.options = flags,
		.parser = parse,
		.children = children,
		.doc = "Print the daemon's latest 100 events.\vIt keeps 10,000, across restarts. "
		       "The latest 1,000 of other masters are among them, each marked with its "
		       "manager. "
		       "--json prints an array, or with --follow one object a line.",
	};
	struct request request = { 0 };
	json_int_t after = 0, after_copied = 0;
	struct error err;

	argp_parse(&argp, argc, argv, 0, NULL, &request);
	for (int limit = request.has_since ? 0 : SHOWN_BY_DEFAULT;; limit = 0) {
		json_t *arguments =
			json_pack("{sI sI sI si}", "after", after, "after_copied", after_copied,
				  "since", (json_int_t)request.since, "limit", limit);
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
