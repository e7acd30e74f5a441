/* The commands that give the sweep an order, and wait until the fabric has followed it. */
#include <glib.h>

#include "sm/cli/command.h"
#include "sm/cli/order.h"

#define TARGET_HELP                                                                                \
	"A switch is named by its name, GUID or LID, and a cable by the port at either end, as "   \
	"in "                                                                                      \
	"leaf1[7]. A server's name means all its cables. A list, such as spine[1-2],leaf1:[7-8], " \
	"is "                                                                                      \
	"carried out whole or not at all."

struct options {
	struct client_options client;
	const char *words[2];
	unsigned word_count;
	bool force, all, dry_run;
};

static error_t parse(int key, char *text, struct argp_state *state)
{
	static const char *const actions[] = { "disable", "enable", "reset", NULL };
	struct options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->client;
		return 0;
	case 'f':
		options->force = true;
		return 0;
	case 'n':
		options->dry_run = true;
		return 0;
	case 'a':
		options->all = true;
		return 0;
	case ARGP_KEY_ARG:
		if (state->arg_num >= options->word_count)
			argp_error(state, "too many arguments; quote a name that has spaces, and "
					  "join a list with commas");
		else if (state->arg_num + 1 < options->word_count &&
			 !g_strv_contains(actions, text))
			argp_error(state, "the action must be disable, enable or reset");
		else if (!g_utf8_validate(text, -1, NULL))
			argp_error(state, "that name is not UTF-8; give a GUID or a LID instead");
		else
			options->words[state->arg_num] = text;
		return 0;
	case ARGP_KEY_END:
		if (options->all && state->arg_num)
			argp_error(state, "give a node or --all, and not both");
		else if (!options->all && state->arg_num < options->word_count)
			argp_error(state,
				   options->word_count > 1 ?
					   "give an action and a cable, as in: disable 'leaf1[7]'" :
					   "name a node, or a cable as in 'leaf1[7]'");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static int order(const char *command, struct argp argp, unsigned word_count, int argc, char **argv)
{
	struct options options = { .word_count = word_count };

	argp.parser = parse;
	argp.children = (const struct argp_child[]){ { .argp = &client_argp }, { 0 } };
	argp_parse(&argp, argc, argv, 0, NULL, &options);

	json_t *arguments = json_pack("{ss* ss* sb sb sb}", "target", options.words[word_count > 1],
				      "action", options.words[0], "force", options.force, "all",
				      options.all, "dry_run", options.dry_run);

	return command_order(&options.client, command, arguments);
}

static int drain(int argc, char **argv)
{
	static const struct argp_option flags[] = {
		{ "force", 'f', NULL, 0, "Drain it even if hosts have no other way in", 0 },
		{ 0 },
	};

	return order("drain",
		     (struct argp){ .options = flags,
				    .args_doc = "SWITCH|CABLE",
				    .doc = "Move traffic off a switch or a cable without losing a "
					   "path, and return when that is done.\v" TARGET_HELP },
		     1, argc, argv);
}

static int undrain(int argc, char **argv)
{
	return order("undrain",
		     (struct argp){ .args_doc = "SWITCH|CABLE",
				    .doc = "Let a drained switch or cable carry traffic again, "
					   "from the next rebalance on.\v" TARGET_HELP },
		     1, argc, argv);
}

static int port(int argc, char **argv)
{
	static const struct argp_option flags[] = {
		{ "force", 'f', NULL, 0,
		  "Disable it even if hosts behind a switch have no other way in", 0 },
		{ 0 },
	};

	return order("port",
		     (struct argp){ .options = flags,
				    .args_doc = "disable|enable|reset CABLE|SERVER",
				    .doc = "Disable links until they are enabled again, or reset "
					   "them so that they retrain. Drain a cable first to lose "
					   "no packet.\v" TARGET_HELP },
		     2, argc, argv);
}

static int accept_name(int argc, char **argv)
{
	static const struct argp_option flags[] = {
		{ "all", 'a', NULL, 0, "Accept every new name", 0 },
		{ 0 },
	};

	return order(
		"accept",
		(struct argp){
			.options = flags,
			.args_doc = "NODE",
			.doc = "Accept a node's new name, and return when it has the partitions "
			       "that the policy gives that name.\vA host can rename itself, so "
			       "groups go by a node's first name until another is accepted. `maism "
			       "status` lists those that wait. A server's name or a list accepts "
			       "all its adapters, if they were one server before." },
		1, argc, argv);
}

static int rebalance(int argc, char **argv)
{
	static const struct argp_option flags[] = {
		{ "dry-run", 'n', NULL, 0, "Only compare the routes with newly computed ones", 0 },
		{ 0 },
	};

	return order(
		"rebalance",
		(struct argp){ .options = flags,
			       .doc = "Move routes to even out the load, without losing a path, "
				      "and return when they are written.\vThe daemon does this by "
				      "itself after routing.rebalance_delay. This command skips "
				      "that delay, ignores routing.rebalance_gain, and works with "
				      "routing.rebalance off too." },
		0, argc, argv);
}

COMMAND("accept", accept_name, "Accept a node's new name, so that the policy matches it");
COMMAND("drain", drain, "Move traffic off a switch or cable before maintenance");
COMMAND("undrain", undrain, "Let a drained switch or cable carry traffic again");
COMMAND("port", port, "Disable, enable or reset a link");
COMMAND("rebalance", rebalance, "Even out the load on the links now");
