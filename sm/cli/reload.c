#include <glib.h>

#include "sm/cli/command.h"
#include "sm/core/json.h"
#include "sm/daemon/client.h"
#include "sm/policy/change.h"

struct request {
	struct client_options client;
	bool dry_run, force;
};

static error_t parse(int key, G_GNUC_UNUSED char *value, struct argp_state *state)
{
	struct request *request = state->input;

	if (key == ARGP_KEY_INIT)
		state->child_inputs[0] = &request->client;
	else if (key == 'n')
		request->dry_run = true;
	else if (key == 'f')
		request->force = true;
	else
		return ARGP_ERR_UNKNOWN;
	return 0;
}

static bool has_verdict(const json_t *result, const char *verdict)
{
	return strcmp(json_text_at(result, "shared"), verdict) == 0;
}

static void print_outcome(const json_t *result, bool dry_run, bool is_standby)
{
	g_autofree char *changes = policy_comparison_text(result);

	fputs(changes, stdout);
	if (has_verdict(result, "older"))
		puts("The policy in force is newer than this file, and stays. Only this host's own "
		     "settings and keys are taken from the file.");
	if (dry_run)
		puts("Nothing was applied.");
	else if (is_standby && has_verdict(result, "waits"))
		puts("This manager is not the master, so no device has changed. Give the master "
		     "the "
		     "same file, and reload there.");
	else if (!has_verdict(result, "older"))
		puts("Applied.");
	if (*json_text_at(result, "note"))
		printf("Note: %s.\n", json_text_at(result, "note"));
}

static int reload(int argc, char **argv)
{
	static const struct argp_option flags[] = {
		{ "dry-run", 'n', NULL, 0, "Only show what would change", 0 },
		{ "force", 'f', NULL, 0,
		  "Apply it even if it opens a partitioned fabric, removes the M_Key, or is older "
		  "than the policy in force",
		  0 },
		{ 0 },
	};
	static const struct argp_child children[] = { { .argp = &client_argp }, { 0 } };
	static const struct argp argp = {
		.options = flags,
		.parser = parse,
		.children = children,
		.doc = "Make the daemon read its policy again, show what changes and who loses a "
		       "partition, and return when the devices and the standbys hold it.\vExits 1 "
		       "if the policy is refused, and then nothing changes. Also exits 1 if some "
		       "devices do not take it, and names them.",
	};
	struct request request = { 0 };
	struct error err;

	argp_parse(&argp, argc, argv, 0, NULL, &request);

	json_auto_t *result = client_call(
		&request.client, "reload",
		json_pack("{sb sb}", "dry_run", request.dry_run, "force", request.force), &err);

	if (!result)
		return command_fail("%s", err.text);
	bool has_file = *json_text_at(result, "policy");
	bool is_standby = json_is_false(json_object_get(result, "master"));

	if (request.client.json)
		json_print(result);
	else if (!has_file)
		puts("The daemon was started without a policy file, so there is none to reload.");
	else
		print_outcome(result, request.dry_run, is_standby);
	if (has_file && !is_standby && !request.dry_run && has_verdict(result, "older"))
		return command_fail(
			"%s is older than the policy in force. Replace it with what `maism policy` "
			"prints, and edit that; or go back to it with `maism reload --force`",
			json_text_at(result, "policy"));
	return json_is_false(json_object_get(result, "complete")) ?
		       command_fail("%s", json_text_at(result, "warning")) :
		       EXIT_DONE;
}

COMMAND("reload", reload, "Make the daemon read its policy again");
