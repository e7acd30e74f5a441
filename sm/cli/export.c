#include <argp.h>
#include <errno.h>
#include <glib.h>

#include "sm/cli/command.h"
#include "sm/core/json.h"
#include "sm/daemon/client.h"

struct export_options {
	struct client_options client;
	const char *folder;
	bool force;
};

static const struct {
	const char *name;
	int mode;
} files[] = { { "guid2lid", 0644 }, { "guid2mkey", 0600 }, { "partitions.conf", 0644 } };

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	struct export_options *options = state->input;

	if (key == ARGP_KEY_INIT)
		state->child_inputs[0] = &options->client;
	else if (key == 'o')
		options->folder = argument;
	else if (key == 'f')
		options->force = true;
	else if (key == ARGP_KEY_NO_ARGS ||
		 (key == ARGP_KEY_ARG && (state->arg_num || strcmp(argument, "opensm") != 0)))
		argp_error(state, "name the manager to export for, as in: maism export opensm");
	else if (key != ARGP_KEY_ARG)
		return ARGP_ERR_UNKNOWN;
	return 0;
}

static const struct argp export_argp = {
	.options =
		(const struct argp_option[]){
			{ "out", 'o', "DIR", 0, "Where to write them (default: the current folder)",
			  0 },
			{ "force", 'f', NULL, 0, "Replace files that are there already", 0 },
			{ 0 },
		},
	.parser = parse_option,
	.args_doc = "opensm",
	.doc = "Write guid2lid, guid2mkey and partitions.conf, with which OpenSM takes the fabric "
	       "over and renumbers nothing.\v"
	       "The first two belong in /var/cache/opensm, and the third in /etc/opensm.",
	.children = (const struct argp_child[]){ { .argp = &client_argp }, { 0 } },
};

static int write_files(const struct export_options *options, const json_t *texts, json_t *paths)
{
	g_autoptr(GError) error = NULL;

	if (g_mkdir_with_parents(options->folder, 0755))
		return command_fail("cannot create %s: %s", options->folder, g_strerror(errno));
	for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
		g_autofree char *path = g_build_filename(options->folder, files[i].name, NULL);

		if (!options->force && g_file_test(path, G_FILE_TEST_EXISTS))
			return command_fail("%s exists; choose another --out, or give --force",
					    path);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
		g_autofree char *path = g_build_filename(options->folder, files[i].name, NULL);
		g_autofree char *fresh = g_strconcat(path, ".new", NULL),
				*shown = g_filename_display_name(path);

		/* Written in place, a file would keep the mode of the one that it replaces. */
		if (!g_file_set_contents_full(fresh, json_text_at(texts, files[i].name), -1,
					      G_FILE_SET_CONTENTS_CONSISTENT, files[i].mode,
					      &error))
			return command_fail("%s", error->message);
		if (rename(fresh, path))
			return command_fail("cannot replace %s: %s", path, g_strerror(errno));
		json_array_append_new(paths, json_string(shown));
		if (!options->client.json)
			puts(shown);
	}
	return EXIT_DONE;
}

static int run_export(int argc, char **argv)
{
	struct export_options options = { .folder = "." };
	struct error err;

	argp_parse(&export_argp, argc, argv, 0, NULL, &options);

	json_auto_t *texts = client_call(&options.client, "export", NULL, &err);
	json_auto_t *report = json_pack("{s[]}", "files");

	if (!texts)
		return command_fail("%s", err.text);
	if (write_files(&options, texts, json_object_get(report, "files")))
		return EXIT_FAULT;
	if (options.client.json)
		json_print(report);
	return EXIT_DONE;
}

COMMAND("export", run_export, "Write the files with which OpenSM takes the fabric back");
