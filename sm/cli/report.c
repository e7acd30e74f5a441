#include <glib.h>

#include "sm/cli/command.h"
#include "sm/cli/range.h"
#include "sm/core/json.h"
#include "sm/daemon/client.h"
#include "sm/pm/ranking.h"
#include "sm/view/words.h"

enum { LINES_SHOWN = 10 };

struct options {
	struct client_options client;
	struct range_options range;
	guint64 count;
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->client;
		state->child_inputs[1] = &options->range;
		return 0;
	case 'n':
		if (!g_ascii_string_to_unsigned(value, 10, 1, RANKING_MAX, &options->count, NULL))
			argp_error(state, "--count takes a number from 1 to %d", RANKING_MAX);
		return 0;
	case ARGP_KEY_END:
		if (!options->range.hosts || !options->range.has_since)
			argp_error(
				state,
				"give --hosts and --since, as in: --hosts gpu[01-64] --since 8h");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static struct name time_at(const json_t *object, const char *key)
{
	return range_time(json_number_at(object, key));
}

static void print_cable(size_t rank, const json_t *cable)
{
	const json_t *errors = json_object_get(cable, "errors");

	printf("\n%2zu. %s\n    %s\n", rank, words_cable(cable, "<->").text,
	       json_text_at(cable, "text"));
	if (json_object_get(cable, "last_cut"))
		printf("    last down at %s\n", time_at(cable, "last_cut").text);
	if (json_object_size(errors) >
	    (json_object_get(cable, "last_cut") && json_object_get(errors, "link_downed")))
		printf("    errors from %s to %s\n", time_at(cable, "first_error").text,
		       time_at(cable, "last_error").text);
	if (json_number_at(cable, "peak_congestion") >= .01)
		printf("    waited most from %s\n", time_at(cable, "peak_time").text);
}

static void print_cables(const json_t *report)
{
	const json_t *cables = json_object_get(report, "cables");
	size_t left_out = json_integer_at(report, "suspect_cables") - json_array_size(cables);

	if (json_array_size(cables))
		printf("%s had trouble while they did. The likeliest cause is first.\n",
		       words_count(report, "suspect_cables", "cable", "cables").text);
	else if (json_number_at(report, "measured_seconds") > 0)
		puts("None had errors or congestion, went down or ran slow while they did.");
	for (size_t i = 0; i < json_array_size(cables); i++)
		print_cable(i + 1, json_array_get(cables, i));
	if (left_out)
		printf("\n... and %zu more; -n shows them.\n", left_out);
}

static void print_reroute(const json_t *reroute, FILE *out)
{
	fprintf(out, "%s paths moved on %s, left %lld and took %lld\n",
		time_at(reroute, "time").text,
		words_count(reroute, "cables_changed", "cable", "cables").text,
		json_integer_at(reroute, "cables_left"), json_integer_at(reroute, "cables_taken"));
}

/* In the report's own zone, where the log has UTC. */
static void print_event(const json_t *event, FILE *out)
{
	g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(json_text_at(event, "time"), NULL);

	fprintf(out, "%s %s\n", range_time(time ? (double)g_date_time_to_unix(time) : 0).text,
		json_text_at(event, "text"));
}

static void print_latest(const char *title, const json_t *list,
			 void (*print)(const json_t *item, FILE *out))
{
	size_t count = json_array_size(list);

	if (count)
		printf("\n%s%s:\n", title,
		       count > LINES_SHOWN ? ", the latest; --json has more" : "");
	for (size_t i = count - MIN(count, LINES_SHOWN); i < count; i++)
		print(json_array_get(list, i), stdout);
}

static void print_report(const json_t *report)
{
	const json_t *notes = json_object_get(report, "notes");

	printf("From %s to %s\n", time_at(report, "since").text, time_at(report, "until").text);
	if (json_integer_at(report, "host_ports"))
		printf("The paths of %s (%s) used %s.\n", json_text_at(report, "hosts"),
		       words_count(report, "host_ports", "port", "ports").text,
		       words_count(report, "cables_used", "cable", "cables").text);
	else
		puts("None of those hosts was in the fabric.");
	for (size_t i = 0; i < json_array_size(notes); i++)
		puts(json_string_value(json_array_get(notes, i)));
	if (json_integer_at(report, "host_ports"))
		print_cables(report);
	print_latest("Reroutes", json_object_get(report, "reroutes"), print_reroute);
	print_latest("Events", json_object_get(report, "events"), print_event);
}

static int run_report(int argc, char **argv)
{
	static const struct argp_option flags[] = {
		{ "count", 'n', "N", 0, "Show up to N cables (default: 20)", 0 },
		{ 0 },
	};
	const struct argp parser = {
		.options = flags,
		.parser = parse_option,
		.doc = "Say what went wrong on the cables that some hosts' paths used at the "
		       "time.\vIt needs --hosts and --since. The paths are those between all of "
		       "the hosts' adapters, including every alternative that the routes allowed "
		       "at the time. It exits 0 whatever it finds.",
		.children = (const struct argp_child[]){ { .argp = &client_argp },
							 { .argp = &range_argp },
							 { 0 } },
	};
	struct options options = { 0 };
	struct error err;

	argp_parse(&parser, argc, argv, 0, NULL, &options);

	json_auto_t *report = client_call(
		&options.client, "report",
		range_add(&options.range, json_pack("{sI}", "count", (json_int_t)options.count)),
		&err);

	if (!report)
		return command_fail("%s", err.text);
	if (options.client.json)
		json_print(report);
	else
		print_report(report);
	return EXIT_DONE;
}

COMMAND("report", run_report, "Say which cables may have slowed a job");
