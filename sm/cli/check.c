#include <argp.h>

#include "ib/names.h"
#include "ib/topology/topology.h"
#include "sm/cli/command.h"
#include "sm/cli/table.h"
#include "sm/core/json.h"
#include "sm/policy/file/load.h"
#include "sm/policy/file/reference.h"
#include "sm/policy/review.h"

enum { OPTION_OMNIPATH = 256, OPTION_JSON, OPTION_PRINT };

struct check_options {
	const char *policy, *topology;
	enum dialect dialect;
	bool json;
	char *(*print)(void);
};

static const struct {
	const char *name;
	char *(*print)(void);
} printers[] = {
	{ "defaults", reference_default_policy },
	{ "schema", reference_json_schema },
	{ "reference", reference_markdown },
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	struct check_options *options = state->input;

	switch (key) {
	case 't':
		options->topology = argument;
		return 0;
	case OPTION_OMNIPATH:
		options->dialect = DIALECT_OMNIPATH;
		return 0;
	case OPTION_JSON:
		options->json = true;
		return 0;
	case OPTION_PRINT:
		for (size_t i = 0; i < G_N_ELEMENTS(printers); i++)
			if (strcmp(argument, printers[i].name) == 0)
				options->print = printers[i].print;
		if (!options->print)
			argp_error(state, "--print takes defaults, schema or reference");
		return 0;
	case ARGP_KEY_ARG:
		if (options->policy)
			return ARGP_ERR_UNKNOWN;
		options->policy = argument;
		return 0;
	case ARGP_KEY_END:
		if (!options->policy == !options->print)
			argp_error(state, "give either a POLICY to check, or --print");
		return 0;
	}
	return ARGP_ERR_UNKNOWN;
}

static const struct argp check_argp = {
	.options =
		(const struct argp_option[]){
			{ "topology", 't', "TOPOLOGY", 0,
			  "Show each partition's members on this fabric: a file from "
			  "ibnetdiscover, or a generator such as fattree2:8",
			  0 },
			{ "omnipath", OPTION_OMNIPATH, NULL, 0, "That fabric is Omni-Path", 0 },
			{ "json", OPTION_JSON, NULL, 0, "Print the faults and the report as JSON",
			  0 },
			{ "print", OPTION_PRINT, "WHAT", 0,
			  "Check nothing, but print WHAT: defaults (a commented policy), schema "
			  "(JSON Schema) or reference (every setting)",
			  0 },
			{ 0 },
		},
	.parser = parse_option,
	.args_doc = "POLICY\n--print WHAT",
	.doc = "Check a policy and its keys file, and report every fault.\v"
	       "Exits 0 if there is no error, whatever the warnings.",
};

static json_t *faults_to_json(const struct faults *faults)
{
	json_t *list = json_array();

	for (unsigned i = 0; i < faults_listed(faults); i++) {
		const struct fault *fault = faults_at(faults, i);
		g_autofree char *file = fault->file ? g_utf8_make_valid(fault->file, -1) : NULL;

		json_array_append_new(list,
				      json_pack("{ss? si si ss ss}", "file", file, "line",
						fault->place.line, "column", fault->place.column,
						"severity", fault->warning ? "warning" : "error",
						"message", fault->text));
	}
	return list;
}

static json_t *classes_to_json(const struct policy *policy)
{
	json_t *list = json_array();
	uint8_t sls[SL_COUNT];

	policy_class_sls(policy, sls);
	for (unsigned i = 0; i < policy->qos.classes.count; i++)
		json_array_append_new(
			list,
			json_pack("{ss si}", "name", policy->qos.classes.at[i].name, "sl", sls[i]));
	return list;
}

static void print_names(const char *label, const json_t *names)
{
	const json_t *name;
	size_t index;

	json_array_foreach(names, index, name)
		printf("%s%s%s", index ? ", " : label, json_string_value(name),
		       index + 1 == json_array_size(names) ? "\n" : "");
}

static void print_grants(const json_t *report)
{
	struct table *table = table_new("PARTITION\tPKEY\t>FULL\t>LIMITED");
	const json_t *entry;
	size_t index;

	json_array_foreach(json_object_get(report, "partitions"), index, entry) {
		table_cell(table, "%s", json_text_at(entry, "name"));
		table_cell(table, "%s", json_text_at(entry, "pkey"));
		table_cell(table, "%d", (int)json_integer_at(entry, "full"));
		table_cell(table, "%d", (int)json_integer_at(entry, "limited"));
	}
	table_print(table, stdout);
	json_array_foreach(json_object_get(report, "grants"), index, entry) {
		const json_t *ports = json_object_get(entry, "ports");
		g_autoptr(GString) names = g_string_new(NULL);

		review_append_ports(names, ports, json_array_size(ports));
		printf("\n%s\n", names->str);
		print_names("  full:    ", json_object_get(entry, "full"));
		print_names("  limited: ", json_object_get(entry, "limited"));
		if (*json_text_at(entry, "index0"))
			printf("  index 0: %s\n", json_text_at(entry, "index0"));
	}
	putchar('\n');
}

static void print_report(const char *path, const json_t *report, struct faults *faults)
{
	const json_t *classes = json_object_get(report, "classes"), *class;
	size_t index;

	if (json_object_get(report, "grants"))
		print_grants(report);
	json_array_foreach(json_array_size(classes) > 1 ? classes : NULL, index, class)
		printf("QoS class %s has SL %d\n", json_text_at(class, "name"),
		       (int)json_integer_at(class, "sl"));
	fflush(stdout);
	faults_print(faults);
	if (faults->errors)
		command_fail("%s is refused, with %s", path,
			     counted(faults->errors, "error", "errors").text);
	else
		printf("%s is valid\n", path);
}

static int check(const struct check_options *options, struct fabric *fabric)
{
	FAULTS(faults);
	struct policy *policy = policy_read_file(options->policy, &faults);
	json_auto_t *report = json_object();

	if (policy && fabric) {
		policy_name_nodes(policy, fabric);
		json_object_update_new(report, review_fabric(policy, fabric, &faults));
	}
	if (policy) {
		review_policy(policy, &faults);
		json_object_set_new(report, "classes", classes_to_json(policy));
	}
	faults_sort(&faults);
	json_object_set_new(report, "valid", json_boolean(!faults.errors));
	json_object_set_new(report, "faults", faults_to_json(&faults));
	if (options->json)
		json_print(report);
	else
		print_report(options->policy, report, &faults);
	shared_release(policy);
	return faults.errors ? EXIT_FAULT : EXIT_DONE;
}

static int run_check(int argc, char **argv)
{
	struct check_options options = { 0 };
	struct fabric *fabric = NULL;
	struct error err;

	argp_parse(&check_argp, argc, argv, 0, NULL, &options);
	if (options.print) {
		g_autofree char *text = options.print();

		fputs(text, stdout);
		return EXIT_DONE;
	}
	if (options.topology && topology_load(options.topology, options.dialect, &fabric, &err))
		return command_fail("%s", err.text);

	int status = check(&options, fabric);

	shared_release(fabric);
	return status;
}

COMMAND("check", run_check, "Check a policy, and show what it gives each port");
