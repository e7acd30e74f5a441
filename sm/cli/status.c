#include <glib.h>

#include "sm/cli/command.h"
#include "sm/cli/table.h"
#include "sm/core/json.h"
#include "sm/daemon/client.h"
#include "sm/view/words.h"

/* Tasks describe their own parts, each with a "text". */
static const struct part {
	const char *label, *member;
} parts[] = {
	{ "Routing", "routing" },
	{ "Adaptive", "adaptive" },
	{ "Balance", "balance" },
	{ "Last sweep", "sweep" },
	{ "Held", "held" },
	{ "Takeover", "takeover" },
	{ "SA", "sa" },
	{ "Congestion control", "congestion_control" },
	{ "Counters", "counters" },
	{ "Virtual ports", "virtual_ports" },
};

static void add_row(struct table *table, const char *label, const char *text)
{
	table_cell(table, "%s", label);
	table_cell(table, "%s", text);
}

static void add_part(struct table *table, const char *label, const json_t *part)
{
	if (*json_text_at(part, "text"))
		add_row(table, label, json_text_at(part, "text"));
	for (size_t i = 0; i < json_array_size(part); i++)
		add_row(table, i ? "" : label, json_text_at(json_array_get(part, i), "text"));
}

static void add_manager(struct table *table, const char *label, const json_t *manager)
{
	json_t *in_sync = json_object_get(manager, "in_sync");
	g_autoptr(GString) text = g_string_new(NULL);

	g_string_printf(text, "%s: %s", json_text_at(manager, "name"),
			json_text_at(manager, "state"));
	if (json_object_get(manager, "priority"))
		g_string_append_printf(
			text, ", priority %lld, %s", json_integer_at(manager, "priority"),
			json_is_true(json_object_get(manager, "maism")) ? "maism" : "not maism");
	if (in_sync)
		g_string_append(text, json_is_true(in_sync) ? ", has the master's state" :
							      ", lacks the master's state");
	if (*json_text_at(manager, "stranger"))
		g_string_append_printf(text, "; it %s", json_text_at(manager, "stranger"));
	add_row(table, label, text->str);
}

static void add_replication(struct table *table, const json_t *status)
{
	json_t *replication = json_object_get(status, "replication");
	const char *role = json_text_at(status, "role");
	const char *state = json_integer_at(replication, "standbys") ? "a standby follows" :
								       "no standby follows";

	if (strcmp(role, "standby") == 0)
		state = json_is_true(json_object_get(replication, "in_sync")) ?
				"follows the master" :
				"does not follow the master";
	else if (strcmp(role, "master") != 0)
		return;
	table_cell(table, "Replication");
	table_cell(table, "%s; %s", state,
		   json_is_true(json_object_get(replication, "authenticated")) ?
			   "authenticated" :
			   "not authenticated, as there is no replication secret or M_Key");
}

static void add_policy(struct table *table, const json_t *status)
{
	const char *path = json_string_value(json_object_get(status, "policy")) ?: "the default";
	json_int_t generation = json_integer_at(status, "policy_generation");

	table_cell(table, "Policy");
	if (json_is_false(json_object_get(status, "policy_from_file")))
		table_cell(table, "the fabric's, generation %lld; `maism policy` prints it",
			   generation);
	else if (generation)
		table_cell(table, "%s, generation %lld", path, generation);
	else
		table_cell(table, "%s", path);
}

static void add_identity(struct table *table, const json_t *status)
{
	json_t *port = json_object_get(status, "port"), *fabric = json_object_get(status, "fabric");
	const char *master = json_text_at(json_object_get(status, "master"), "name");

	table_cell(table, "Role");
	table_cell(table, "%s: %s", json_text_at(status, "role"), json_text_at(status, "reason"));
	add_row(table, "Master", *master ? master : "none");
	if (json_is_object(port)) {
		table_cell(table, "Port");
		table_cell(table, "%s port %lld, %s, priority %lld", json_text_at(port, "device"),
			   json_integer_at(port, "number"), json_text_at(port, "guid"),
			   json_integer_at(status, "priority"));
	}
	add_policy(table, status);
	if (json_is_object(fabric))
		add_row(table, "Fabric", words_size(fabric).text);
}

static void add_problems(struct table *table, const char *label, const json_t *problems,
			 json_int_t count)
{
	json_int_t unlisted = count - json_array_size(problems);
	json_t *item;
	size_t i;

	if (problems && !json_array_size(problems))
		add_row(table, label, "none");
	json_array_foreach(problems, i, item) {
		table_cell(table, "%s", i ? "" : label);
		table_cell(table, "%s: %s", json_text_at(item, "severity"),
			   json_text_at(item, "text"));
	}
	if (unlisted > 0) {
		table_cell(table, "%s", "");
		table_cell(table, "and %lld more", unlisted);
	}
}

static void print_status(const json_t *status)
{
	struct table *table = table_new("\t");
	json_t *item;
	size_t i;

	add_identity(table, status);
	for (i = 0; i < G_N_ELEMENTS(parts); i++)
		add_part(table, parts[i].label, json_object_get(status, parts[i].member));
	json_array_foreach(json_object_get(status, "managers"), i, item)
		add_manager(table, i ? "" : "Managers", item);
	add_replication(table, status);
	add_problems(table, "Problems", json_object_get(status, "problems"),
		     json_integer_at(status, "problem_count"));
	add_problems(table, "On the master", json_object_get(status, "master_problems"),
		     json_integer_at(status, "master_problem_count"));
	table_print(table, stdout);
}

static int status(int argc, char **argv)
{
	static const struct argp_child children[] = { { .argp = &client_argp }, { 0 } };
	static const struct argp argp = {
		.children = children,
		.doc = "Show the daemon's role, the fabric, the other managers and open "
		       "problems.\v"
		       "Exits 0 if the fabric has a working master and no open problem is an "
		       "error, "
		       "and 1 otherwise, or if the daemon does not answer.",
	};
	struct client_options options = { 0 };
	struct error err;

	argp_parse(&argp, argc, argv, 0, NULL, &options);

	json_auto_t *result = client_call(&options, "status", NULL, &err);

	if (!result)
		return command_fail("%s", err.text);
	if (options.json)
		json_print(result);
	else
		print_status(result);
	return json_is_true(json_object_get(result, "healthy")) ? EXIT_DONE : EXIT_FAULT;
}

COMMAND("status", status, "Show the daemon's role, the fabric and open problems");
