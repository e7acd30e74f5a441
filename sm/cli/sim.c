/* maism sim: serves a simulated fabric, runs programs on its hosts, and breaks it on request. */
#include <argp.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "hw/sim/server/control.h"
#include "hw/sim/server/link.h"
#include "hw/sim/server/server.h"
#include "hw/sim/twin.h"
#include "ib/names.h"
#include "ib/topology/topology.h"
#include "sm/cli/command.h"
#include "sm/core/json.h"

#define PRELOAD_NAME "libmaism-sim.so"

enum {
	OPTION_SOCKET = 0x100,
	OPTION_HOST,
	OPTION_VPORT,
	OPTION_JSON,
	OPTION_OMNIPATH,
	OPTION_SEED,
	OPTION_SMP_BUFFER,
	OPTION_IPOIB,
	OPTION_KEEP_LIDS,
	OPTION_WATCH,
};

enum { CALL_SECONDS = 60, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND };

struct request {
	const struct action *action;
	const char *socket, *host, *vport;
	bool json;
	struct sim_options options;
	char **words;
};

struct action {
	const char *name;
	struct argp argp;
	unsigned parse_flags;
	int (*run)(const struct request *request);
};

/* `twin` stays NULL if the fabric is a topology. */
static int load(const struct request *request, struct fabric **fabric, struct twin **twin,
		struct error *err)
{
	const char *path = request->words[0];

	if (!twin_is_file(path))
		return topology_load(path, request->options.dialect, fabric, err);

	int code = twin_load(path, twin, err);

	if (code)
		return code;
	if (request->options.dialect == DIALECT_OMNIPATH &&
	    (*twin)->fabric->dialect != DIALECT_OMNIPATH) {
		twin_free(*twin);
		return error_set(err, -EINVAL,
				 "%s is the twin of an InfiniBand fabric; leave out --omnipath",
				 path);
	}
	*fabric = shared_hold((*twin)->fabric);
	return 0;
}

static int serve(const struct request *request)
{
	struct sim_options options = request->options;
	struct fabric *fabric = NULL;
	struct twin *twin = NULL;
	unsigned lacking = 0;
	struct sim_server *server = NULL;
	struct rlimit files;
	struct error err;
	sigset_t endings;
	int ending, code;

	if (load(request, &fabric, &twin, &err))
		return command_fail("%s", err.text);
	/* Each program takes a few descriptors. */
	if (!getrlimit(RLIMIT_NOFILE, &files))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	sigemptyset(&endings);
	sigaddset(&endings, SIGINT);
	sigaddset(&endings, SIGTERM);
	sigaddset(&endings, SIGHUP);
	pthread_sigmask(SIG_BLOCK, &endings, NULL);
	options.dialect = fabric->dialect;

	struct sim *sim = twin ? sim_new_twin(twin, &options, &lacking) : sim_new(fabric, &options);

	if (lacking)
		fprintf(stderr,
			"%s could not be read then, or not simulated, and start as after "
			"power-on\n",
			counted(lacking, "block of the twin", "blocks of the twin").text);
	code = sim_server_start(sim, fabric, request->socket, &server, &err);
	if (!code) {
		fprintf(stderr, "Serving %s at %s\n", size_in_words(fabric_size(fabric)).text,
			request->socket);
		sigwait(&endings, &ending);
	}
	sim_server_stop(server);
	sim_free(sim);
	shared_release(fabric);
	twin_free(twin);
	return code ? command_fail("%s", err.text) : EXIT_DONE;
}

/* Returns an exit status, having said what went wrong. */
static int ask(const char *socket, char **words, json_t **result)
{
	const struct timeval patience = { .tv_sec = CALL_SECONDS };
	g_autoptr(GString) body = g_string_new(NULL);
	g_autofree char *reply = NULL;
	int fd, code;

	for (; *words; words++)
		g_string_append_len(body, *words, strlen(*words) + 1);
	if (body->len > LINK_INLINE_MAX) {
		command_fail("a command may have at most %d bytes", LINK_INLINE_MAX);
		return EXIT_USAGE;
	}
	fd = link_connect(socket);
	if (fd < 0)
		return command_fail("no simulator answers at %s: %s. Start one with `maism sim "
				    "serve TOPOLOGY --socket %s`",
				    socket, g_strerror(-fd), socket);
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	code = link_call(fd, (struct link_call){ .verb = LINK_CONTROL }, body->str, body->len,
			 &reply);
	close(fd);
	if (!reply || !reply[0])
		return command_fail(
			"the simulator at %s gave no answer: %s. See that it still runs, "
			"and is of this version",
			socket, g_strerror(-code));
	if (code) {
		command_fail("%s", reply);
		return code == -EINVAL ? EXIT_USAGE : EXIT_FAULT;
	}
	*result = json_loads(reply, JSON_DECODE_ANY, NULL);
	return *result ? EXIT_DONE : command_fail("what answers at %s is no simulator", socket);
}

/* One line for each plain value, with its place in the result as its name. */
static void print_values(const char *name, json_t *value)
{
	const char *key;
	json_t *member;
	size_t index;

	json_object_foreach(value, key, member) {
		g_autofree char *inner = name ? g_strconcat(name, ".", key, NULL) : g_strdup(key);

		print_values(inner, member);
	}
	json_array_foreach(value, index, member) {
		json_t *number = json_object_get(member, "port");
		g_autofree char *inner = g_strdup_printf(
			"%s[%lld]", name, number ? json_integer_value(number) : (long long)index);

		print_values(inner, member);
	}
	if (json_is_string(value))
		printf("%s: %s\n", name, json_string_value(value));
	else if (json_is_integer(value))
		printf("%s: %lld\n", name, json_integer_value(value));
	else if (json_is_boolean(value))
		printf("%s: %s\n", name, json_is_true(value) ? "yes" : "no");
}

static int control(const struct request *request)
{
	json_auto_t *result = NULL;
	int status = ask(request->socket, request->words, &result);

	if (status)
		return status;
	if (request->json)
		json_print(result);
	else if (json_is_string(result))
		fputs(json_string_value(result), stdout);
	else
		print_values(NULL, result);
	return json_is_false(json_object_get(result, "ok")) ? EXIT_FAULT : EXIT_DONE;
}

/* Beside the program: in a checkout's build/lib, or in an installed prefix's lib/maism. */
static char *find_preload(void)
{
	static const char *const folders[] = { "../lib", "../lib/maism" };
	g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
	g_autofree char *home = g_path_get_dirname(program ? program : ".");

	for (size_t i = 0; i < G_N_ELEMENTS(folders); i++) {
		g_autofree char *path = g_build_filename(home, folders[i], PRELOAD_NAME, NULL);

		if (!access(path, R_OK))
			return g_canonicalize_filename(path, NULL);
	}
	command_fail("cannot find " PRELOAD_NAME " in %s/../lib/maism. Run `make`, or install "
		     "maism again",
		     home);
	return NULL;
}

/* The loader would skip a library that it cannot name, and the program would meet real devices. */
static bool add_preload(const char *library, const char *root)
{
	g_autofree char *alias = g_build_filename(root, PRELOAD_NAME, NULL);
	const char *others = getenv("LD_PRELOAD");

	if (strpbrk(library, ": ")) {
		if (strpbrk(alias, ": ") || (symlink(library, alias) && errno != EEXIST)) {
			command_fail(
				"cannot preload %s, whose path has a space or a colon. Put the "
				"socket in a folder whose path has neither",
				library);
			return false;
		}
		library = alias;
	}
	g_autofree char *all = g_strjoin(":", others && *others ? others : library,
					 others && *others ? library : NULL, NULL);

	return g_setenv("LD_PRELOAD", all, true);
}

static int execute(const struct request *request)
{
	g_autofree char *library = find_preload();
	json_auto_t *host = NULL;
	char *words[] = { "vport", "host", (char *)request->host, (char *)request->vport, NULL };
	int status = library ? ask(request->socket, words + !request->vport, &host) : EXIT_FAULT;

	if (status)
		return status;
	g_autofree char *socket = g_canonicalize_filename(request->socket, NULL);
	g_autofree char *root = g_uri_unescape_string(json_text_at(host, "root"), NULL);
	g_autofree char *node = g_strdup_printf("%lld", json_integer_at(host, "node"));

	if (!root || !add_preload(library, root))
		return EXIT_FAULT;
	g_setenv(LINK_ENV_SOCKET, socket, true);
	g_setenv(LINK_ENV_NODE, node, true);
	g_setenv(LINK_ENV_ROOT, root, true);
	/* It may name a real daemon, which a rehearsal must not reach. */
	g_unsetenv("MAISM_SOCKET");
	execvp(request->words[0], request->words);
	status = errno;
	command_fail("cannot run %s: %s", request->words[0], g_strerror(status));
	return status == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static unsigned parse_number(struct argp_state *state, const char *text, unsigned min, unsigned max)
{
	guint64 value = 0;

	if (!g_ascii_string_to_unsigned(text, 10, min, max, &value, NULL))
		argp_error(state, "\"%s\" is not a number from %u to %u", text, min, max);
	return value;
}

static void check_complete(struct argp_state *state, const struct request *request)
{
	if (!request->socket || !request->socket[0])
		argp_error(state, "name the simulator's socket with --socket");
	else if (request->action->run == execute && !request->host)
		argp_error(state, "name a host with --host");
	else if (!request->words)
		argp_error(state, "%s is missing", request->action->argp.args_doc);
	else if (request->action->run == serve && request->words[1])
		argp_error(state, "give one TOPOLOGY, such as fattree2:8");
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct request *request = state->input;

	switch (key) {
	case OPTION_SOCKET:
		request->socket = value;
		return 0;
	case OPTION_HOST:
		request->host = value;
		return 0;
	case OPTION_VPORT:
		request->vport = value;
		return 0;
	case OPTION_JSON:
		request->json = true;
		return 0;
	case OPTION_OMNIPATH:
		request->options.dialect = DIALECT_OMNIPATH;
		return 0;
	case OPTION_SEED:
		request->options.seed = parse_number(state, value, 0, UINT32_MAX);
		return 0;
	case OPTION_SMP_BUFFER:
		request->options.smp_buffer = parse_number(state, value, 1, SIM_SMP_BUFFER_MAX);
		return 0;
	case OPTION_IPOIB:
		request->options.ipoib = true;
		return 0;
	case OPTION_KEEP_LIDS:
		request->options.keep_lids = true;
		return 0;
	case OPTION_WATCH:
		request->options.watch = true;
		return 0;
	case ARGP_KEY_ARGS:
		request->words = state->argv + state->next;
		return 0;
	case ARGP_KEY_END:
		check_complete(state, request);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static char *list_commands(int key, const char *text, void *input G_GNUC_UNUSED)
{
	return key == ARGP_KEY_HELP_EXTRA ? control_help() : (char *)text;
}

#define SOCKET_OPTION                                                                              \
	{                                                                                          \
		"socket", OPTION_SOCKET, "PATH", 0, "The simulator's socket", 0                    \
	}

static const struct argp_option serve_options[] = {
	SOCKET_OPTION,
	{ "omnipath", OPTION_OMNIPATH, NULL, 0, "Omni-Path devices instead of InfiniBand", 0 },
	{ "ipoib", OPTION_IPOIB, NULL, 0, "Hosts join their broadcast group once Active", 0 },
	{ "keep-lids", OPTION_KEEP_LIDS, NULL, 0, "Devices start with the file's LIDs", 0 },
	{ "watch", OPTION_WATCH, NULL, 0, "Look for a credit loop after every table write", 0 },
	{ "seed", OPTION_SEED, "N", 0, "Seed for random faults (default: 0)", 0 },
	{ "smp-buffer", OPTION_SMP_BUFFER, "N", 0, "SMPs that a device holds (default: 8)", 0 },
	{ 0 },
};

static const struct argp_option exec_options[] = {
	SOCKET_OPTION,
	{ "host", OPTION_HOST, "NAME", 0, "The node to run on: its description, GUID or LID", 0 },
	{ "vport", OPTION_VPORT, "GUID", 0, "Run in the machine that has this virtual port of it",
	  0 },
	{ 0 },
};

static const struct argp_option ctl_options[] = {
	SOCKET_OPTION,
	{ "json", OPTION_JSON, NULL, 0, "Print JSON", 0 },
	{ 0 },
};

static const struct action actions[] = {
	{ "serve",
	  { serve_options, parse_option, "TOPOLOGY",
	    .doc = "Run a simulated fabric until interrupted.\vTOPOLOGY is a file from "
		   "ibnetdiscover or ibsim, or a generator such as fattree2:8. A twin from `maism "
		   "doctor --out` starts live, with its LIDs, tables and P_Keys." },
	  0,
	  serve },
	{ "exec",
	  { exec_options, parse_option, "COMMAND...",
	    .doc = "Run an unmodified libibumad program on a simulated host." },
	  ARGP_IN_ORDER,
	  execute },
	{ "ctl",
	  { ctl_options, parse_option, "COMMAND...",
	    .doc = "Cause a fault in a simulated fabric, or inspect it.\vA NODE is a description, "
		   "GUID or LID. A PORT is a node and a number, as in leaf0[3] or leaf0:3. A HOST "
		   "is a node or one of its ports. The commands:",
	    .help_filter = list_commands },
	  0,
	  control },
};

static int run_sim(int argc, char **argv)
{
	bool help = argc > 1 && g_strv_contains((const char *[]){ "--help", "-?", NULL }, argv[1]);

	for (size_t i = 0; argc > 1 && i < G_N_ELEMENTS(actions); i++) {
		struct request request = { .action = &actions[i], .options.clock = SIM_CLOCK_REAL };
		g_autofree char *title = g_strconcat(argv[0], " ", actions[i].name, NULL);

		if (strcmp(argv[1], actions[i].name) != 0)
			continue;
		argv[1] = title;
		argp_parse(&actions[i].argp, argc - 1, argv + 1, actions[i].parse_flags, NULL,
			   &request);
		return actions[i].run(&request);
	}
	fputs("Usage: maism sim serve TOPOLOGY --socket PATH [OPTION...]\n"
	      "  or:  maism sim exec --socket PATH --host NAME -- COMMAND...\n"
	      "  or:  maism sim ctl --socket PATH COMMAND...\n"
	      "Simulate a fabric, run programs on its hosts, and cause faults in it.\n"
	      "Each of the three has its own --help.\n",
	      help ? stdout : stderr);
	return help ? EXIT_DONE : EXIT_USAGE;
}

COMMAND("sim", run_sim, "Serve a simulated fabric, run programs on it, cause faults");
