/* maism partition: shows every partition, and changes the tenants. */
#include <glib.h>

#include "ib/selection.h"
#include "sm/cli/command.h"
#include "sm/cli/order.h"
#include "sm/cli/table.h"
#include "sm/core/json.h"

enum { OPTION_PKEY = 0x100, OPTION_NO_IPOIB, OPTION_MTU, OPTION_RATE, OPTION_NO_INDEX0 };

#define GIVING "create", "add", "set"

static const struct argp_option flags[] = {
	{ "limited", 'l', NULL, 0, "These members reach only full members", 0 },
	{ "index0", 'i', NULL, 0, "Put the key at index 0, where ib0 and most programs look", 0 },
	{ "no-index0", OPTION_NO_INDEX0, NULL, 0, "Stop putting the key at index 0", 0 },
	{ "bounce", 'b', NULL, 0, "Reset each link whose index 0 cannot change while it is up", 0 },
	{ "pkey", OPTION_PKEY, "KEY", 0, "A new tenant's P_Key (default: a free one from 0x1000)",
	  0 },
	{ "no-ipoib", OPTION_NO_IPOIB, NULL, 0, "A new tenant has no IPoIB broadcast group", 0 },
	{ "mtu", OPTION_MTU, "BYTES", 0, "The MTU of a new tenant's IPoIB group (default: 2048)",
	  0 },
	{ "rate", OPTION_RATE, "RATE", 0, "The rate of a new tenant's IPoIB group (default: 10G)",
	  0 },
	{ 0 },
};

struct options {
	struct client_options client;
	json_t *arguments, *members;
	const char *action;
	bool limited, has_settings, is_about_members;
};

#define is_one_of(text, ...) g_strv_contains((const char *const[]){ __VA_ARGS__, NULL }, text)

static json_t *text_argument(const char *text, const struct argp_state *state)
{
	if (!g_utf8_validate(text, -1, NULL))
		argp_error(state, "an argument is not UTF-8");
	return json_string(text);
}

static void take_word(struct options *options, const char *text, const struct argp_state *state)
{
	if (!state->arg_num && !is_one_of(text, "list", "show", GIVING, "remove", "delete"))
		argp_error(state,
			   "the action must be list, show, create, add, set, remove or delete");
	else if (!state->arg_num)
		options->action = text;
	else if (state->arg_num == 1 && strcmp(options->action, "list") != 0)
		json_object_set_new(options->arguments, "partition", text_argument(text, state));
	else if (is_one_of(options->action, GIVING, "remove"))
		json_array_append_new(options->members, text_argument(text, state));
	else
		argp_error(state, "too many arguments for %s", options->action);
}

static void check(const struct options *options, const struct argp_state *state)
{
	const char *action = options->action;

	if (strcmp(action, "list") != 0 && state->arg_num < 2)
		argp_error(state, "name the partition, as in: %s red", action);
	else if (is_one_of(action, "add", "set", "remove") && state->arg_num < 3)
		argp_error(state, "name members, as in: %s red 'gpu[01-64]'", action);
	else if (options->has_settings && strcmp(action, "create") != 0)
		argp_error(state, "--pkey, --no-ipoib, --mtu and --rate go with create");
	else if (options->is_about_members && !is_one_of(action, GIVING))
		argp_error(state, "--limited, --index0 and --no-index0 go with create, add or set");
}

static error_t parse(int key, char *text, struct argp_state *state)
{
	struct options *options = state->input;

	options->has_settings |= key >= OPTION_PKEY && key <= OPTION_RATE;
	options->is_about_members |= key == 'l' || key == 'i' || key == OPTION_NO_INDEX0;
	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->client;
		return 0;
	case 'l':
		options->limited = true;
		return 0;
	case 'i':
	case OPTION_NO_INDEX0:
		return json_object_set_new(options->arguments, "index0", json_boolean(key == 'i'));
	case 'b':
		return json_object_set_new(options->arguments, "bounce", json_true());
	case OPTION_NO_IPOIB:
		return json_object_set_new(options->arguments, "ipoib", json_false());
	case OPTION_PKEY:
	case OPTION_MTU:
	case OPTION_RATE:
		return json_object_set_new(options->arguments,
					   key == OPTION_PKEY ? "pkey" :
					   key == OPTION_MTU  ? "mtu" :
								"rate",
					   text_argument(text, state));
	case ARGP_KEY_ARG:
		take_word(options, text, state);
		return 0;
	case ARGP_KEY_END:
		check(options, state);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const char *yes_or_no(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key)) ? "yes" : "no";
}

static void print_partitions(const json_t *list)
{
	struct table *table = table_new("NAME\tP_KEY\tIPOIB\t>MEMBERS\tSOURCE");
	const json_t *each;
	size_t i;

	json_array_foreach(list, i, each) {
		table_cell(table, "%s", json_text_at(each, "name"));
		table_cell(table, "%s", json_text_at(each, "pkey"));
		table_cell(table, "%s", yes_or_no(each, "ipoib"));
		table_cell(table, "%lld", json_integer_at(each, "member_count"));
		table_cell(table, "%s%s%s", json_text_at(each, "source"),
			   json_is_true(json_object_get(each, "transient")) ? ", transient" : "",
			   json_is_true(json_object_get(each, "in_force")) ? "" : ", not in force");
	}
	table_print(table, stdout);
}

/* Hosts that are alike in all else share a row. */
static void add_member(json_t *rows, const json_t *member)
{
	const json_t *ports = json_object_get(member, "ports");
	const char *name = json_text_at(member, "name");
	bool is_host =
		*name && g_ascii_isdigit(name[strlen(name) - 1]) && !g_str_has_prefix(name, "0x");
	g_autofree char *key = g_strdup_printf("%s %s %d %s", json_text_at(member, "membership"),
					       yes_or_no(member, "index0"), !json_array_size(ports),
					       is_host ? "" : name);

	if (!json_object_get(rows, key))
		json_object_set_new(rows, key, json_array());
	json_array_append(json_object_get(rows, key), (json_t *)member);
}

static void print_partition(json_t *partition)
{
	json_auto_t *list = json_pack("[O]", partition), *rows = json_object();
	struct table *table = table_new("MEMBER\tMEMBERSHIP\tINDEX 0\t>PORTS");
	json_t *each, *row;
	const char *key;
	size_t i;

	print_partitions(list);
	putchar('\n');
	json_array_foreach(json_object_get(partition, "members"), i, each)
		add_member(rows, each);
	json_object_foreach(rows, key, row) {
		const json_t *first = json_array_get(row, 0);
		g_autoptr(GPtrArray) names = g_ptr_array_new();
		size_t ports = 0;

		json_array_foreach(row, i, each) {
			g_ptr_array_add(names, (char *)json_text_at(each, "name"));
			ports += json_array_size(json_object_get(each, "ports"));
		}
		g_autofree char *words = names_in_words(names, SIZE_MAX);

		table_cell(table, "%s", words);
		table_cell(table, "%s", json_text_at(first, "membership"));
		table_cell(table, "%s", yes_or_no(first, "index0"));
		if (ports)
			table_cell(table, "%zu", ports);
		else
			table_cell(table, "%s", json_object_get(first, "ports") ? "absent" : "");
	}
	table_print(table, stdout);
}

static int show(const struct options *options)
{
	struct error err;
	json_auto_t *result = client_call(&options->client, "partitions", options->arguments, &err);

	if (!result)
		return command_fail("%s", err.text);
	if (options->client.json)
		json_print(result);
	else if (json_is_array(result))
		print_partitions(result);
	else
		print_partition(result);
	return EXIT_DONE;
}

static int partition(int argc, char **argv)
{
	const struct argp argp = {
		.options = flags,
		.parser = parse,
		.args_doc = "list\nshow|delete PARTITION\ncreate PARTITION [MEMBER...]\n"
			    "add|set|remove PARTITION MEMBER...",
		.doc = "Show every partition, or change a tenant: a partition that is made here "
		       "and not in the policy. A change returns when it is in force, on disk and "
		       "on the standbys.\vPARTITION is a name or a P_Key. MEMBER is a port's or a "
		       "virtual port's GUID, or hosts as in 'gpu[01-64]', and need not be on the "
		       "fabric yet. set removes the members that it does not name.",
		.children = (const struct argp_child[]){ { .argp = &client_argp }, { 0 } },
	};
	json_auto_t *members = json_array();
	struct options options = { .arguments = json_object(),
				   .members = members,
				   .action = "list" };

	argp_parse(&argp, argc, argv, 0, NULL, &options);
	if (is_one_of(options.action, "list", "show"))
		return show(&options);
	json_object_set_new(options.arguments, "action", json_string(options.action));
	json_object_set(options.arguments, options.limited ? "limited" : "members", members);
	return command_order(&options.client, "partition", options.arguments);
}

COMMAND("partition", partition, "Show the partitions, or change a tenant at run time");
