#include <glib.h>

#include "sm/cli/command.h"
#include "sm/cli/range.h"
#include "sm/cli/readout.h"
#include "sm/cli/table.h"
#include "sm/core/json.h"
#include "sm/daemon/client.h"
#include "sm/pm/history/history.h"
#include "sm/view/words.h"

enum { OPTION_BY = 0x100, USUAL_COUNT = 30 };

struct options {
	struct client_options client;
	struct range_options range;
	const char *port, *by;
	guint64 count;
};

static const struct argp_option flags[] = {
	{ "by", OPTION_BY, "PERIOD", 0,
	  "minute, hour or day (default: the shortest that reaches back to --since)", 0 },
	{ "count", 'n', "N", 0, "Show the latest N periods (default: 30, or all since --since)",
	  0 },
	{ 0 },
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->client;
		state->child_inputs[1] = &options->range;
		return 0;
	case OPTION_BY:
		if (!history_span(value))
			argp_error(state, "--by takes minute, hour or day");
		options->by = value;
		return 0;
	case 'n':
		if (!g_ascii_string_to_unsigned(value, 10, 1, INT32_MAX, &options->count, NULL))
			argp_error(state, "--count takes a whole number from 1");
		return 0;
	case ARGP_KEY_ARG:
		if (state->arg_num)
			argp_error(state, "give one port or list; quote a name that has spaces");
		options->port = value;
		return 0;
	case ARGP_KEY_END:
		if (!options->port == !options->range.hosts)
			argp_error(state, "name a port, as leaf1[7], or else give --hosts");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static void add_period(struct table *table, const json_t *period)
{
	static const char *const rates[] = { "xmit_bytes", "rcv_bytes", "xmit_wait" };
	g_autofree char *errors = readout_list(json_object_get(period, "errors"));
	double seconds = json_number_at(period, "seconds");

	table_cell(table, "%s", range_time(json_number_at(period, "start")).text);
	for (size_t i = 0; i < G_N_ELEMENTS(rates); i++)
		table_cell(
			table, "%s",
			readout_amount(seconds > 0 ? json_number_at(period, rates[i]) / seconds : 0)
				.text);
	table_cell(table, "%s", errors);
}

static void print_history(const json_t *history)
{
	const json_t *cable = json_object_get(history, "cable");
	const json_t *periods = json_object_get(history, "periods");
	struct table *table;

	printf("%s", cable ? words_port(json_object_get(cable, "from")).text :
			     json_text_at(history, "hosts"));
	if (json_is_object(json_object_get(cable, "to")))
		printf(", cabled to %s", words_port(json_object_get(cable, "to")).text);
	if (!json_array_size(periods)) {
		puts(": nothing is recorded for that time.");
		return;
	}
	printf("%s, by the %s:\n", cable ? "" : ", in all", json_text_at(history, "by"));
	table = table_new("FROM\t>SENT B/s\t>RECEIVED B/s\t>WAITS/s\tERRORS");
	for (size_t i = 0; i < json_array_size(periods); i++)
		add_period(table, json_array_get(periods, i));
	table_print(table, stdout);
}

static const char *span_for(const struct range_options *range)
{
	int64_t age = range->has_since ? (g_get_real_time() - range->since) / G_USEC_PER_SEC : 0;
	const struct history_span *span = history_span("minute");

	while (span->seconds != SPAN_DAY && age > (int64_t)span->seconds * span->kept)
		span++;
	return span->name;
}

static int run_history(int argc, char **argv)
{
	const struct argp parser = {
		.options = flags,
		.parser = parse_option,
		.args_doc = "PORT\n--hosts LIST",
		.doc = "Show the traffic and errors of a port over time, or the sums for a server "
		       "or a list.\vA day of minutes, 30 days of hours and two years of days are "
		       "kept, as far as the policy's history size allows. PORT may be on a node "
		       "that has gone. Each manager records history only while it is master, and "
		       "can still show it as a standby.",
		.children = (const struct argp_child[]){ { .argp = &client_argp },
							 { .argp = &range_argp },
							 { 0 } },
	};
	struct options options = { 0 };
	json_auto_t *history = NULL;
	g_autofree char *port = NULL;
	struct error err;

	argp_parse(&parser, argc, argv, 0, NULL, &options);
	port = options.port ? g_utf8_make_valid(options.port, -1) : NULL;
	options.count = options.count ?: options.range.has_since ? INT32_MAX : USUAL_COUNT;
	history = client_call(
		&options.client, "history",
		range_add(&options.range, json_pack("{ss* ss sI}", "port", port, "by",
						    options.by ?: span_for(&options.range), "count",
						    (json_int_t)options.count)),
		&err);
	if (!history)
		return command_fail("%s", err.text);
	if (options.client.json)
		json_print(history);
	else
		print_history(history);
	return EXIT_DONE;
}

COMMAND("history", run_history, "Show a port's traffic and errors over time");
