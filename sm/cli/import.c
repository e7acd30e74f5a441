#include <argp.h>

#include "ib/base/text.h"
#include "sm/cli/command.h"
#include "sm/policy/import/import.h"

enum {
	OPTION_SOURCE = 256,
	OPTION_KEYS = OPTION_SOURCE + SOURCE_COUNT,
	OPTION_ACCEPT,
	OPTION_INSTANCE
};

struct import_options {
	struct import_request request;
	const char *peer;
	bool accept_loss;
};

static void check_usage(const struct import_options *options, struct argp_state *state)
{
	const struct source *sources = options->request.sources;
	bool any_opensm = false;

	for (unsigned kind = 0; kind < SOURCE_OPA_FM; kind++)
		any_opensm |= sources[kind].path != NULL;
	if (g_strcmp0(options->peer, "opensm") == 0) {
		if (!any_opensm || sources[SOURCE_OPA_FM].path || options->request.instance)
			argp_error(state,
				   "name OpenSM's files with --conf, --partitions, --qos-policy, "
				   "--guid2lid or --guid2mkey");
	} else if (g_strcmp0(options->peer, "opa-fm") != 0) {
		argp_error(state, "say which manager's files these are: opensm or opa-fm");
	} else if (any_opensm || !sources[SOURCE_OPA_FM].path) {
		argp_error(state, "opa-fm has one file: give the path of its opafm.xml");
	}
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	struct import_options *options = state->input;

	if (key >= OPTION_SOURCE && key < OPTION_KEYS)
		options->request.sources[key - OPTION_SOURCE].path = argument;
	else if (key == OPTION_KEYS)
		options->request.keys_path = argument;
	else if (key == OPTION_ACCEPT)
		options->accept_loss = true;
	else if (key == OPTION_INSTANCE)
		options->request.instance = argument;
	else if (key == ARGP_KEY_ARG && state->arg_num == 0)
		options->peer = argument;
	else if (key == ARGP_KEY_ARG && state->arg_num == 1)
		options->request.sources[SOURCE_OPA_FM].path = argument;
	else if (key == ARGP_KEY_END)
		check_usage(options, state);
	else
		return ARGP_ERR_UNKNOWN;
	return 0;
}

static const struct argp import_argp = {
	.options =
		(const struct argp_option[]){
			{ "conf", OPTION_SOURCE + SOURCE_CONF, "FILE", 0,
			  "OpenSM's opensm.conf, or NVIDIA's", 0 },
			{ "partitions", OPTION_SOURCE + SOURCE_PARTITIONS, "FILE", 0,
			  "OpenSM's partitions.conf", 0 },
			{ "qos-policy", OPTION_SOURCE + SOURCE_QOS_POLICY, "FILE", 0,
			  "OpenSM's qos-policy.conf", 0 },
			{ "guid2lid", OPTION_SOURCE + SOURCE_GUID2LID, "FILE", 0,
			  "Pin the LIDs in OpenSM's guid2lid", 0 },
			{ "guid2mkey", OPTION_SOURCE + SOURCE_GUID2MKEY, "FILE", 0,
			  "Adopt the keys in OpenSM's guid2mkey", 0 },
			{ "instance", OPTION_INSTANCE, "NAME", 0,
			  "Which instance of opa-fm; by default the first that starts", 0 },
			{ "keys-out", OPTION_KEYS, "FILE", 0,
			  "Write the keys, if there are any, to this new file, and name it in the "
			  "policy",
			  0 },
			{ "accept-loss", OPTION_ACCEPT, NULL, 0,
			  "Print the policy even though it drops a feature such as "
			  "SHARP",
			  0 },
			{ 0 },
		},
	.parser = parse_option,
	.args_doc = "opensm\nopa-fm OPAFM_XML",
	.doc = "Print a policy made from the files of OpenSM or opa-fm.\v"
	       "Every setting that matters and is not carried over is listed on standard error, "
	       "and "
	       "at the top of the policy. Keys are never printed.",
};

static int write_keys(const char *path, const char *keys)
{
	g_autoptr(GError) error = NULL;

	if (g_file_test(path, G_FILE_TEST_EXISTS))
		return command_fail("%s exists, and may hold keys in use; name a new file", path);
	if (!g_file_set_contents_full(path, keys, -1,
				      G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE,
				      0600, &error))
		return command_fail("%s", error->message);
	return EXIT_DONE;
}

static int import(const struct import_options *options)
{
	FAULTS(faults);
	struct import_result result = import_run(&options->request, &faults);
	g_autofree char *policy = result.policy, *keys = result.keys;

	faults_print(&faults);
	if (!policy)
		return command_fail("nothing was imported");
	if (result.grave_losses && !options->accept_loss)
		return command_fail(
			"nothing was imported: the fabric would lose what is marked above; "
			"--accept-loss goes ahead without it");
	if (keys && write_keys(options->request.keys_path, keys))
		return EXIT_FAULT;
	fputs(policy, stdout);
	return EXIT_DONE;
}

static int run_import(int argc, char **argv)
{
	g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
	struct import_options options = { 0 };
	struct error err;

	argp_parse(&import_argp, argc, argv, 0, NULL, &options);
	for (struct source *source = options.request.sources;
	     source < options.request.sources + SOURCE_COUNT; source++) {
		char *text = NULL;

		if (source->path &&
		    text_read_file(source->path, IMPORT_BYTES_MAX, &text, NULL, &err))
			return command_fail("%s", err.text);
		g_ptr_array_add(texts, text);
		source->text = text;
	}
	if (options.request.keys_path) {
		g_ptr_array_add(texts, g_canonicalize_filename(options.request.keys_path, NULL));
		options.request.keys_path = texts->pdata[texts->len - 1];
	}
	return import(&options);
}

COMMAND("import", run_import, "Make a policy from the files of OpenSM or opa-fm");
