/* maism trace: the daemon's path from one node to another, hop by hop. */
#include "sm/cli/trace.h"

#include <glib.h>

#include "sm/cli/command.h"
#include "sm/cli/table.h"
#include "sm/core/json.h"
#include "sm/daemon/client.h"
#include "sm/view/words.h"

struct request {
	struct client_options client;
	const char *ends[2];
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	struct request *request = state->input;

	if (key == ARGP_KEY_INIT)
		state->child_inputs[0] = &request->client;
	else if (key == ARGP_KEY_ARG && state->arg_num < 2 && g_utf8_validate(argument, -1, NULL))
		request->ends[state->arg_num] = argument;
	else if (key == ARGP_KEY_ARG || (key == ARGP_KEY_END && state->arg_num != 2))
		argp_error(state, "give two nodes, each by description (in UTF-8), GUID or LID");
	else
		return ARGP_ERR_UNKNOWN;
	return 0;
}

/* The errors of both ends, as "symbol_errors 12, link_downs 1". */
static void add_errors(struct table *table, const json_t *hop)
{
	const json_t *near = json_object_get(hop, "from_counters"),
		     *far = json_object_get(hop, "to_counters");
	json_t *far_errors = json_object_get(far, "errors"), *value;
	json_t *errors = json_copy(json_object_get(near, "errors")) ?: json_object();
	g_autoptr(GString) text = g_string_new(NULL);
	const char *name;

	json_object_foreach(far_errors, name, value)
		json_object_set_new(errors, name,
				    json_count((uint64_t)json_integer_at(errors, name) +
					       json_integer_value(value)));
	json_object_foreach(errors, name, value)
		g_string_append_printf(text, "%s%s %lld", text->len ? ", " : "", name,
				       json_integer_value(value));
	table_cell(table, "%s",
		   text->len				       ? text->str :
		   json_is_object(near) || json_is_object(far) ? "none" :
								 "-");
	json_decref(errors);
}

static void add_hop(struct table *table, size_t number, const json_t *hop)
{
	const json_t *near = json_object_get(hop, "from_counters");
	const char *health = json_text_at(near, "health");
	const char *far_health = json_text_at(json_object_get(hop, "to_counters"), "health");

	table_cell(table, "%zu", number);
	table_cell(table, "%s", words_port(json_object_get(hop, "from")).text);
	table_cell(table, "%s", words_port(json_object_get(hop, "to")).text);
	table_cell(table, "%s", json_text_at(hop, "rate"));
	table_cell(table, "%lld", json_integer_at(hop, "lane"));
	if (json_is_object(near))
		table_cell(table, "%.0f%%", 100 * json_number_at(near, "load"));
	else
		table_cell(table, "-");
	if (strcmp(health, far_health) == 0)
		table_cell(table, "%s", health[0] ? health : "-");
	else
		table_cell(table, "%s/%s", health[0] ? health : "-",
			   far_health[0] ? far_health : "-");
	add_errors(table, hop);
}

static void print_hops(const json_t *hops)
{
	const json_t *hop;
	size_t i;

	if (!json_array_size(hops))
		return;
	struct table *table = table_new(">HOP\tFROM\tTO\tRATE\t>LANE\t>LOAD\tHEALTH\tERRORS");

	json_array_foreach(hops, i, hop)
		add_hop(table, (size_t)json_integer_at(hop, "hop") ?: i + 1, hop);
	table_print(table, stdout);
}

void print_trace(const json_t *trace)
{
	const json_t *others = json_object_get(trace, "other_hops");

	printf("%s (LID %lld) to %s (LID %lld), on SL %lld\n",
	       words_port(json_object_get(trace, "from")).text, json_integer_at(trace, "from_lid"),
	       words_port(json_object_get(trace, "to")).text, json_integer_at(trace, "to_lid"),
	       json_integer_at(trace, "sl"));
	print_hops(json_object_get(trace, "hops"));
	if (json_array_size(others))
		puts("With adaptive routing, packets may also take these cables:");
	print_hops(others);
	if (!json_is_true(json_object_get(trace, "arrives")))
		puts(json_array_size(others) ? "Some way ends early: not all packets arrive." :
					       "The path ends here: packets do not arrive.");
	if (!json_is_true(json_object_get(trace, "share_partition")))
		puts("They share no partition in which one is a full member, so they cannot talk.");
}

static int run_trace(int argc, char **argv)
{
	static const struct argp_child children[] = { { .argp = &client_argp }, { 0 } };
	static const struct argp argp = {
		.parser = parse_option,
		.args_doc = "FROM TO",
		.doc = "Show each hop from one node to another, with its speed, lane, load and "
		       "errors. The exit status is 1 if packets do not arrive.\v"
		       "Servers, and lists such as gpu[01-04], are traced rail by rail. One node "
		       "is named by its description, a GUID or a "
		       "LID. A port may follow, as in 'node7[2]'. A virtual port is named by its "
		       "GUID, its own LID, or its host and index, as in 'node7[1]/3'.",
		.children = children,
	};
	struct request request = { 0 };
	struct error err;

	argp_parse(&argp, argc, argv, 0, NULL, &request);

	json_t *trace = client_call(
		&request.client, "trace",
		json_pack("{s:s, s:s}", "from", request.ends[0], "to", request.ends[1]), &err);

	if (!trace)
		return command_fail("%s", err.text);
	const json_t *paths = json_object_get(trace, "paths");
	bool arrives = json_is_true(json_object_get(trace, "arrives"));

	if (request.client.json)
		json_print(trace);
	for (size_t i = 0; !request.client.json && i < MAX(json_array_size(paths), 1); i++) {
		fputs(i ? "\n" : "", stdout);
		print_trace(paths ? json_array_get(paths, i) : trace);
	}
	json_decref(trace);
	return arrives ? EXIT_DONE : EXIT_FAULT;
}

COMMAND("trace", run_trace, "Show the path between two nodes, hop by hop");
