#include <glib.h>
#include <mai.h>
#include <unistd.h>

#include "sm/cli/command.h"
#include "sm/core/headroom.h"
#include "sm/daemon/client.h"
#include "sm/daemon/daemon.h"
#include "sm/policy/policy.h"

#define DEFAULT_STATE_DIRECTORY "/var/lib/maism"

enum { POLICY = 256, STATE_DIR, SOCKET, DEVICE, PORT, PRIORITY, VLS, ONCE, OBSERVE, FORCE };

static const struct argp_option flags[] = {
	{ "policy", POLICY, "FILE", 0,
	  "The policy (default: " POLICY_DEFAULT_PATH ", if it exists)", 0 },
	{ "state-dir", STATE_DIR, "DIR", 0,
	  "Where state and history are kept (default: " DEFAULT_STATE_DIRECTORY ")", 0 },
	{ "socket", SOCKET, "PATH", 0,
	  "The control socket (default: $MAISM_SOCKET, or /run/maism/maism.sock)", 0 },
	{ "device", DEVICE, "NAME", 0, "The adapter (default: the first that has a link)", 0 },
	{ "port", PORT, "N", 0, "Its port, from 1", 0 },
	{ "priority", PRIORITY, "N", 0, "0 to 15; the highest becomes master", 0 },
	{ "vls", VLS, "N", 0,
	  "The most data lanes that routes may use (default: 2, where that helps)", 0 },
	{ "once", ONCE, NULL, 0, "Bring the fabric up and exit; 0 if every link is Active", 0 },
	{ "observe", OBSERVE, NULL, 0,
	  "Monitor beside another manager: write nothing, and stand for no election", 0 },
	{ "force", FORCE, NULL, 0,
	  "Take the fabric even if that removes partitions in use, or its master has another "
	  "SM_Key",
	  0 },
	{ 0 },
};

static unsigned number(struct argp_state *state, const char *flag, const char *text, unsigned least,
		       unsigned most)
{
	guint64 value = 0;

	if (!g_ascii_string_to_unsigned(text, 10, least, most, &value, NULL))
		argp_error(state, "%s takes a number from %u to %u, not \"%s\"", flag, least, most,
			   text);
	return value;
}

static error_t parse(int key, char *value, struct argp_state *state)
{
	struct daemon_options *options = state->input;

	switch (key) {
	case POLICY:
		options->policy_path = value;
		return 0;
	case STATE_DIR:
		options->state_directory = value;
		return 0;
	case SOCKET:
		options->socket_path = value;
		return 0;
	case DEVICE:
		options->device = value;
		return 0;
	case PORT:
		options->port = number(state, "--port", value, 1, PORT_NUMBER_MAX);
		return 0;
	case PRIORITY:
		options->has_priority = true;
		options->priority = number(state, "--priority", value, 0, 15);
		return 0;
	case VLS:
		options->lanes = number(state, "--vls", value, 1, 15);
		return 0;
	case ONCE:
		options->once = true;
		return 0;
	case OBSERVE:
		options->observe = true;
		return 0;
	case FORCE:
		options->force = true;
		return 0;
	case ARGP_KEY_END:
		if (options->observe && (options->once || options->force))
			argp_error(state, "--observe cannot be used with --once or --force");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static int run(int argc, char **argv)
{
	static const struct argp argp = {
		.options = flags,
		.parser = parse,
		.doc = "Run the subnet manager, in the foreground.\vFlags override the policy. "
		       "SIGHUP reloads the policy and sweeps the whole fabric. SIGTERM and SIGINT "
		       "hand over to a standby, if there is one, and stop.",
	};
	struct daemon_options options = {
		.policy_path = access(POLICY_DEFAULT_PATH, F_OK) ? NULL : POLICY_DEFAULT_PATH,
		.state_directory = DEFAULT_STATE_DIRECTORY,
		.socket_path = client_default_socket(),
		.log = stderr,
		.service = true,
	};
	struct error err;

	argp_parse(&argp, argc, argv, 0, NULL, &options);
	headroom_keep_freed();
	daemon_block_signals();
	mai_init();

	struct daemon *daemon = daemon_new(&options, &err);
	bool failed = !daemon || daemon_run(daemon, &err);

	daemon_free(daemon);
	mai_shut_down();
	return failed ? command_fail("%s", err.text) : EXIT_DONE;
}

COMMAND("run", run, "Run the subnet manager");
