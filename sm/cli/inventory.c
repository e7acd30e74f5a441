/* maism inventory: the models and firmware of devices, and the plugs of cables. */
#include <glib.h>
#include <unistd.h>

#include "ib/base/hostlist.h"
#include "sm/cli/command.h"
#include "sm/cli/table.h"
#include "sm/core/json.h"
#include "sm/daemon/client.h"
#include "sm/view/words.h"

enum { KEY_CSV = 0x200, KEY_REFRESH };
enum { STALLS_MAX = 6, NAMES_ROOM = 200, ROWS_HELD = 1 << 14 };

struct request {
	struct client_options client;
	const char *nodes;
	bool csv, refresh;
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	struct request *request = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &request->client;
		return 0;
	case KEY_CSV:
		request->csv = true;
		return 0;
	case KEY_REFRESH:
		request->refresh = true;
		return 0;
	case ARGP_KEY_ARG:
		if (request->nodes || !g_utf8_validate(argument, -1, NULL))
			argp_error(state, "give one list, in UTF-8, as in gpu[01-04],leaf1");
		request->nodes = argument;
		return 0;
	case ARGP_KEY_END:
		if (request->csv && request->client.json)
			argp_error(state, "give --csv or --json, and not both");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

/* Asks until all is read, or nothing more comes. */
static json_t *ask(const struct request *request, struct error *err)
{
	json_int_t fewest = G_MAXINT64;
	bool shows_progress = isatty(STDERR_FILENO);

	for (unsigned stalls = 0;;) {
		json_t *answer =
			client_call(&request->client, "inventory",
				    json_pack("{ss* ss sb sb}", "nodes", request->nodes, "format",
					      request->csv ? "csv" : "json", "refresh",
					      request->refresh && fewest == G_MAXINT64,
					      "only_whole", stalls < STALLS_MAX),
				    err);
		json_int_t unread = json_integer_at(answer, "unread"),
			   all = json_integer_at(answer, "all");

		if (shows_progress && fewest != G_MAXINT64)
			fputs("\r\033[K", stderr);
		if (!answer || json_object_get(answer, "body"))
			return answer;
		if (shows_progress)
			fprintf(stderr, "Reading modules: %lld of %lld", all - unread, all);
		stalls += unread >= fewest;
		fewest = MIN(fewest, unread);
		json_decref(answer);
	}
}

static const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "-";
}

/* `models` has the names of the nodes of each kind. */
static void count_node(json_t *models, const json_t *record)
{
	g_autofree char *kind =
		g_strjoin("\t", text_at(record, "vendor"), text_at(record, "model"),
			  text_at(record, "firmware"), text_at(record, "psid"), NULL);
	struct node node = { .type = g_str_equal(text_at(record, "type"), "switch") ?
					     NODE_SWITCH :
					     NODE_ADAPTER };

	g_strlcpy(node.description, text_at(record, "name"), sizeof(node.description));
	struct name name = node_host_name(&node);

	if (!*name.text)
		name = json_object_get(record, "has_namesake") ? words_node(record) :
								 node_short_name(&node);
	if (!json_object_get(models, kind))
		json_object_set_new(models, kind, json_array());
	json_array_append_new(json_object_get(models, kind), json_string(name.text));
}

static void print_models(json_t *models)
{
	struct table *table = table_new("VENDOR\tMODEL\tFIRMWARE\tPSID\t>COUNT\tNODES");
	const char *kind;
	json_t *list;

	json_object_foreach(models, kind, list) {
		g_auto(GStrv) cells = g_strsplit(kind, "\t", 0);
		g_autofree const char **names = g_new(const char *, json_array_size(list));

		for (size_t i = 0; i < json_array_size(list); i++)
			names[i] = json_string_value(json_array_get(list, i));
		g_autofree char *folded = hostlist_fold(names, json_array_size(list));

		for (char **cell = cells; *cell; cell++)
			table_cell(table, "%s", *cell);
		table_cell(table, "%zu", json_array_size(list));
		table_cell(table, "%.*s%s", NAMES_ROOM, folded,
			   strlen(folded) > NAMES_ROOM ? "..." : "");
	}
	table_print(table, stdout);
	putchar('\n');
}

static void add_port(struct table *table, const json_t *port)
{
	static const char *const texts[] = { "vendor", "part", "serial" };
	static const char *const numbers[] = { "length_m", "temperature_c", "lowest_rx_dbm",
					       "lowest_tx_dbm" };
	const json_t *module = json_object_get(port, "module");

	table_cell(table, "%s", words_port(json_object_get(port, "from")).text);
	table_cell(table, "%s", words_port(json_object_get(port, "to")).text);
	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
		table_cell(table, "%s", text_at(module, texts[i]));
	for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
		if (json_is_number(json_object_get(module, numbers[i])))
			table_cell(table, "%.1f", json_number_at(module, numbers[i]));
		else
			table_cell(table, "-");
	if (json_is_object(module))
		table_cell(table, "%lld min",
			   MAX(time(NULL) - json_integer_at(module, "time"), 0) / 60);
	else
		table_cell(table, "-");
	table_cell(table, "%s", json_text_at(port, "note"));
}

/* Each record has a line of its own, and the nodes come first. */
static void print_tables(const char *body)
{
	struct table *table = table_new("PORT\tFAR END\tVENDOR\tPART\tSERIAL\t>METRES\t>TEMP "
					"C\t>RX dBm\t>TX dBm\t>AGE\tNOTE");
	json_auto_t *models = json_object();
	unsigned rows = 0;

	for (const char *line = body; (line = strchr(line, '\n')) && *++line;) {
		json_auto_t *record =
			json_loadb(line, strcspn(line, "\n"), JSON_DISABLE_EOF_CHECK, NULL);

		if (json_object_get(record, "model"))
			count_node(models, record);
		if (!json_object_get(record, "from"))
			continue;
		if (!rows)
			print_models(models);
		add_port(table, record);
		if (++rows % ROWS_HELD == 0)
			table_flush(table, stdout);
	}
	table_print(table, stdout);
}

static int run_inventory(int argc, char **argv)
{
	static const struct argp_option options[] = {
		{ "csv", KEY_CSV, NULL, 0,
		  "Print a row for each end of each cable, for a spreadsheet", 0 },
		{ "refresh", KEY_REFRESH, NULL, 0, "Read again what has been read before", 0 },
		{ 0 },
	};
	static const struct argp_child children[] = { { .argp = &client_argp }, { 0 } };
	static const struct argp argp = {
		.options = options,
		.parser = parse_option,
		.args_doc = "[NODES]",
		.doc = "List the models and firmware of devices, and each cable's vendor, part, "
		       "serial number, length, "
		       "temperature and optical power.\v"
		       "NODES is a server, a switch, a port or a list, as in gpu[01-04],leaf1[7]. "
		       "What the master "
		       "has not read yet is read now, which takes minutes on a large fabric.",
		.children = children,
	};
	struct request request = { 0 };
	struct error err;

	argp_parse(&argp, argc, argv, 0, NULL, &request);

	json_auto_t *answer = ask(&request, &err);

	if (!answer)
		return command_fail("%s", err.text);
	if (request.csv || request.client.json)
		fputs(json_text_at(answer, "body"), stdout);
	else
		print_tables(json_text_at(answer, "body"));
	return json_integer_at(answer, "unread") ?
		       command_fail("%lld ports and devices are still unread, since the fabric "
				    "keeps the manager busy; "
				    "see `maism status`",
				    json_integer_at(answer, "unread")) :
		       EXIT_DONE;
}

COMMAND("inventory", run_inventory,
	"List models, firmware, and each cable's serial number and readings");
