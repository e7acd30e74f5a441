/* maism query: SA records, over the wire, from whichever SA is master. */
#include <argp.h>
#include <errno.h>

#include "ib/base/time.h"
#include "sm/cli/command.h"
#include "sm/cli/route_table.h"
#include "sm/cli/table.h"
#include "sm/policy/policy.h"
#include "sm/sa/query/report.h"

enum { JSON = 0x100, TRUSTED, POLICY, DEVICE, PORT, TIMEOUT, NAME_MAP };
enum { ROWS_HELD = 1 << 14 };

struct options {
	const struct query_kind *kind;
	char **filters;
	bool json, trusted;
	const char *policy, *name_map;
	MaiPortSpec_t port;
	uint64_t seconds;
};

static const struct argp_option option_table[] = {
	{ "json", JSON, NULL, 0, "Print every field of each record, as JSON", 0 },
	{ "trusted", TRUSTED, NULL, 0, "Send the SA key: the policy's, or else the usual one, 1",
	  0 },
	{ "policy", POLICY, "FILE", 0, "Take the SA key and node names from this policy", 0 },
	{ "node-name-map", NAME_MAP, "FILE", 0, "Call nodes what this file calls them", 0 },
	{ "device", DEVICE, "NAME", 0, "Ask through this adapter", 0 },
	{ "port", PORT, "N", 0, "Ask through this port of it", 0 },
	{ "timeout", TIMEOUT, "SECONDS", 0, "Wait this long for an answer to begin (default: 6)",
	  0 },
	{ 0 },
};

static uint64_t parse_count(struct argp_state *state, const char *option, const char *text,
			    unsigned most)
{
	guint64 value = 0;

	if (!g_ascii_string_to_unsigned(text, 10, 1, most, &value, NULL))
		argp_error(state, "--%s takes a number from 1 to %u", option, most);
	return value;
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct options *options = state->input;

	switch (key) {
	case JSON:
		options->json = true;
		return 0;
	case TRUSTED:
		options->trusted = true;
		return 0;
	case POLICY:
		options->policy = text;
		return 0;
	case NAME_MAP:
		options->name_map = text;
		return 0;
	case DEVICE:
		options->port.device = text;
		return 0;
	case PORT:
		options->port.port = parse_count(state, "port", text, PORT_NUMBER_MAX);
		return 0;
	case TIMEOUT:
		options->seconds = parse_count(state, "timeout", text, 600);
		return 0;
	case ARGP_KEY_ARGS:
		options->kind = query_kind(state->argv[state->next]);
		options->filters = &state->argv[state->next + 1];
		if (!options->kind)
			argp_error(state, "there is no kind of record called \"%s\"",
				   state->argv[state->next]);
		return 0;
	case ARGP_KEY_NO_ARGS:
		argp_error(state, "name a kind of record, such as node, link or path");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static char *list_kinds(int key, const char *text, void *input G_GNUC_UNUSED)
{
	if (key != ARGP_KEY_HELP_POST_DOC)
		return (char *)text;
	GString *help = g_string_new("Kinds:\n");

	for (const struct query_kind *kind = query_kinds; kind->name; kind++)
		g_string_append_printf(help, "  %-13s %s\n", kind->name, kind->summary);
	g_string_append_printf(help, "\n%s", text);
	return g_string_free(help, false);
}

static void append_text(GString *text, json_t *value)
{
	const char *key;
	size_t index = 0;
	json_t *part;

	if (json_is_string(value)) {
		g_string_append(text, json_string_value(value));
	} else if (json_is_number(value)) {
		char digits[G_ASCII_DTOSTR_BUF_SIZE];

		if (json_is_real(value))
			snprintf(digits, sizeof(digits), "%.4g", json_real_value(value));
		else
			snprintf(digits, sizeof(digits), "%lld", json_integer_value(value));
		g_string_append(text, digits);
	} else if (json_is_boolean(value)) {
		g_string_append(text, json_is_true(value) ? "yes" : "no");
	} else if (json_is_array(value)) {
		json_array_foreach(value, index, part)
			append_text(g_string_append(text, index ? " " : ""), part);
	} else if (json_is_object(value)) {
		json_object_foreach(value, key, part)
			append_text(g_string_append(text, index++ ? ":" : ""), part);
	}
}

static struct table *start_table(json_t *row)
{
	g_autoptr(GString) headings = g_string_new(NULL);
	const char *key;
	json_t *value;

	json_object_foreach(row, key, value)
		g_string_append_printf(headings, "%s%s%s", headings->len ? "\t" : "",
				       json_is_number(value) ? ">" : "", key);
	g_string_ascii_up(headings);
	g_string_replace(headings, "_GBPS", " Gb/s", 0);
	g_string_replace(headings, "_", " ", 0);
	return table_new(headings->str);
}

/* Returns whether there was a row to print. */
static bool print_table(const struct report *report)
{
	g_autoptr(GString) text = g_string_new(NULL);
	struct table *table = NULL;
	unsigned count = 0;

	if (report->kind->type == SA_LFT)
		return route_table_print(report, stdout);
	for (unsigned at = 0; at < report->table->count && !ferror(stdout); at++) {
		json_auto_t *rows = report_rows(report, at);
		json_t *row, *value;
		const char *key;
		size_t index;

		json_array_foreach(rows, index, row) {
			table = table ?: start_table(row);
			json_object_foreach(row, key, value) {
				append_text(g_string_truncate(text, 0), value);
				table_cell(table, "%s", text->len ? text->str : "-");
			}
			if (++count % ROWS_HELD == 0)
				table_flush(table, stdout);
		}
	}
	if (table)
		table_print(table, stdout);
	return table;
}

/* One record a line, so that a large table is never in memory as JSON. */
static bool print_json(const struct report *report)
{
	putchar('[');
	for (unsigned at = 0; at < report->table->count; at++) {
		json_auto_t *record = report_record(report, at);
		g_autofree char *text = json_dumps(record, JSON_REAL_PRECISION(12));

		fputs(at ? ",\n  " : "\n  ", stdout);
		fputs(text, stdout);
	}
	puts(report->table->count ? "\n]" : "]");
	return report->table->count;
}

static int ask_and_print(const struct options *options, const struct sa_client *client,
			 const struct name_map *names, struct error *err)
{
	struct sa_table table;
	struct report report = { options->kind, client->dialect, &table,
				 directory_new(client, names) };
	int failure =
		query_run(client, report.directory, options->kind, options->filters, &table, err);

	if (!failure && options->kind->type == SA_NODE)
		directory_learn(report.directory, &table);
	if (!failure && !(options->json ? print_json : print_table)(&report))
		fprintf(stderr, "maism: the SA at LID %u has no %s record%s\n", client->sm_lid,
			options->kind->name, *options->filters ? " that matches" : "s");
	g_free(table.records);
	directory_free(report.directory);
	return failure;
}

static int query(const struct options *options, const struct policy *policy,
		 const struct name_map *names, struct error *err)
{
	struct sa_client client = { .key = options->trusted ? policy->secrets.sa_key : 0,
				    .timeout = SECONDS(options->seconds) };
	MaiPortInfo_t info;

	mai_init();
	int failure = mai_attach(&options->port, &info, err->text, sizeof(err->text)) ? -ENODEV : 0;

	failure = failure				      ?:
			  sa_client_open(&info, &client, err) ?:
			  ask_and_print(options, &client, names, err);
	mai_shut_down();
	return failure;
}

static int run_query(int argc, char **argv)
{
	static const struct argp argp = {
		option_table,
		parse_option,
		"KIND [FILTER]...",
		"Ask the subnet administrator for records, from any host.\v"
		"A FILTER is a node (a server's or switch's name, a description, a LID, a GUID or "
		"a GID, and "
		"perhaps a port, as in leaf1[7]), a list of nodes as in gpu[01-04], or "
		"FIELD=VALUE, with any field that --json "
		"shows.\n\n"
		"  maism query path node17\n"
		"  maism query port leaf1 state=down\n"
		"  maism query member --trusted ff12:401b:ffff::ffff:ffff",
		.help_filter = list_kinds,
	};
	struct options options = { .seconds = 6 };
	struct error err;

	argp_parse(&argp, argc, argv, 0, NULL, &options);
	struct policy *policy =
		options.policy ? policy_load(options.policy, &err) : policy_default();
	struct name_map *names =
		policy && options.name_map ? name_map_load(options.name_map, &err) : NULL;
	int failure = -EINVAL;

	if (policy && (names || !options.name_map))
		failure = query(&options, policy, names ?: policy->names, &err);
	shared_release(names);
	shared_release(policy);
	if (failure)
		command_fail("%s", err.text);
	return !failure ? EXIT_DONE : failure == -EDOM ? EXIT_USAGE : EXIT_FAULT;
}

COMMAND("query", run_query, "Ask the subnet administrator for records");
