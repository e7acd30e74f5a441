/* `maism demo`: a simulated fabric and a real daemon in one process, and a short tour of both. */
#include <argp.h>
#include <errno.h>
#include <glib/gstdio.h>
#include <signal.h>

#include "hw/sim/backend.h"
#include "hw/sim/server/server.h"
#include "ib/base/union_find.h"
#include "ib/names.h"
#include "ib/topology/topology.h"
#include "sm/cli/command.h"
#include "sm/cli/trace.h"
#include "sm/core/journal.h"
#include "sm/daemon/daemon.h"
#include "sm/sa/query/client.h"

#define DEFAULT_TOPOLOGY "fattree2:16"
#define PATIENCE SECONDS(120)

struct demo {
	const char *topology;
	enum dialect dialect;
	bool keep;

	struct fabric *fabric;
	port_id first_host, last_host; /* the manager runs on the first */
	struct sim *sim;
	struct hw_backend *backend;
	char *directory, *control_socket, *sim_socket;
	struct sim_server *server;
	struct daemon *daemon;
	struct subnet *subnet;
	uint64_t last_event;
};

static void heading(const char *text)
{
	printf("\n== %s\n", text);
}

static void print_events(struct demo *demo)
{
	for (struct event *event; (event = journal_next(demo->subnet->journal, demo->last_event));
	     g_free(event)) {
		demo->last_event = event->id;
		printf("log: %s\n", event->text);
	}
	fflush(stdout);
}

static int await(struct demo *demo, bool (*has_happened)(struct demo *demo), const char *what,
		 struct error *err)
{
	for (uint64_t limit = sim_now(demo->sim) + PATIENCE; !has_happened(demo); g_usleep(200))
		if (sim_now(demo->sim) > limit || daemon_has_stopped(demo->daemon))
			return error_set(err, -ETIMEDOUT,
					 "%s did not happen; the log above may say why", what);
	return 0;
}

static bool has_settled(struct demo *demo)
{
	return demo->subnet->settled_sweeps;
}

static lid_t lid_of(struct demo *demo, port_id port)
{
	struct sim_port_facts facts;

	sim_port_facts(demo->sim, port, &facts);
	return facts.lid;
}

static uint64_t field_of(const struct sa_table *table, const char *name)
{
	return field_get(sa_table_record(table, 0), sa_element(sa_field(table->layout, name), 0));
}

static int ask_for_path(struct demo *demo, const MaiPortInfo_t *port, struct error *err)
{
	struct sa_client client = { .dialect = demo->dialect,
				    .own_lid = lid_of(demo, demo->last_host),
				    .sm_lid = lid_of(demo, demo->first_host),
				    .timeout = SECONDS(10) };
	struct sa_question question;
	struct sa_table table = { 0 };

	mai_open(MAI_GSI_QP, port->dev, port->port, &client.channel);
	sa_question_init(&question, demo->dialect, SA_PATH);
	sa_question_put(&question, "lid", client.own_lid);
	sa_question_put(&question, "to_lid", client.sm_lid);

	int failure = sa_client_ask(&client, &question, &table, err);

	if (!failure && !table.count)
		failure = error_set(err, -ENOENT, "the SA knows no path between the two hosts");
	if (!failure)
		printf("LID %u to LID %u: %g Gb/s, MTU %u, SL %u, P_Key 0x%04x\n", client.own_lid,
		       client.sm_lid, rate_code_mbps(field_of(&table, "rate")) / 1000.0,
		       mtu_bytes(field_of(&table, "mtu")), (unsigned)field_of(&table, "sl"),
		       (unsigned)field_of(&table, "pkey"));
	g_free(table.records);
	return failure;
}

static int show_path_query(struct demo *demo, struct error *err)
{
	const struct port *host = &demo->fabric->ports[demo->last_host];
	MaiPortSpec_t spec = { .backend = sim_backend_new(demo->sim, host->node),
			       .port = host->number };
	MaiPortInfo_t port;
	int failure = -ENODEV;

	heading("A host asks the subnet administrator for a path");
	if (mai_attach(&spec, &port, err->text, sizeof(err->text)) == VSTATUS_OK) {
		failure = ask_for_path(demo, &port, err);
		mai_detach(port.dev, port.port);
	}
	sim_backend_free(spec.backend);
	return failure;
}

static int show_trace(struct demo *demo, struct error *err)
{
	json_t *ends =
		json_pack("{so so}", "from", json_sprintf("%u", lid_of(demo, demo->last_host)),
			  "to", json_sprintf("%u", lid_of(demo, demo->first_host)));
	json_auto_t *trace = daemon_call(demo->daemon, "trace", ends, err);

	if (trace)
		print_trace(trace);
	return trace ? 0 : -EIO;
}

/* Without it, the two hosts are still joined. */
static bool is_redundant(const struct fabric *fabric, port_id cable, port_id from, port_id to)
{
	g_autofree uint32_t *parts = union_find_new(fabric->port_count);

	for (port_id port = 0; port < fabric->port_count; port++)
		if (fabric->ports[port].peer != NO_PORT && port != cable &&
		    fabric->ports[port].peer != cable)
			union_find_join(parts, end_port_of(fabric, port),
					end_port_of(fabric, fabric->ports[port].peer));
	return union_find_root(parts, from) == union_find_root(parts, to);
}

/* A cable on the traced path that the fabric can do without, or NO_PORT. */
static port_id choose_cable(struct demo *demo)
{
	struct routes *routes = sim_routes(demo->sim);
	struct fabric *live = sim_fabric(demo->sim);
	struct route_trace trace;
	port_id cable = NO_PORT;

	routes_trace(routes, live, demo->last_host, lid_of(demo, demo->first_host), &trace);
	for (unsigned hop = 0; hop < trace.count && cable == NO_PORT; hop++)
		if (is_redundant(live, trace.exits[hop], demo->last_host, demo->first_host))
			cable = trace.exits[hop];
	shared_release(routes);
	shared_release(live);
	return cable;
}

static bool packets_arrive(struct demo *demo)
{
	struct sim_port_facts sender;

	sim_port_facts(demo->sim, demo->last_host, &sender);
	struct sim_delivery delivery = sim_send_packet(
		demo->sim, &(struct sim_packet){ .from = demo->last_host,
						 .to = lid_of(demo, demo->first_host),
						 .pkey = sender.pkeys[0] });

	g_free(delivery.receivers);
	return delivery.count;
}

static int show_repair(struct demo *demo, struct error *err)
{
	port_id cable = choose_cable(demo);

	if (cable == NO_PORT) {
		heading("That path has no alternative, so no cable is cut");
		return 0;
	}
	heading("A cable on that path is cut");
	uint64_t settled = demo->subnet->settled_sweeps, cut = sim_now(demo->sim);

	sim_cut(demo->sim, cable);
	int failure = await(demo, packets_arrive, "the repair", err);
	uint64_t repaired = sim_now(demo->sim);

	while (!failure && demo->subnet->settled_sweeps == settled &&
	       sim_now(demo->sim) < cut + PATIENCE)
		g_usleep(MILLISECONDS(1));
	print_events(demo);
	if (failure)
		return failure;
	printf("Packets arrived again %.1f ms after the cut, by this path:\n",
	       (repaired - cut) / 1000.0);
	return show_trace(demo, err);
}

static int give_tour(struct demo *demo, struct error *err)
{
	heading("The manager finds the fabric, proves its routes free of deadlock, and writes "
		"them");
	int failure = await(demo, has_settled, "the bring-up", err);

	print_events(demo);
	if (!failure && !demo->subnet->sound)
		failure = error_set(err, -EIO,
				    "some links did not become Active; the log above says why");
	if (failure || demo->first_host == demo->last_host || !lid_of(demo, demo->last_host))
		return failure;
	if ((failure = show_path_query(demo, err)))
		return failure;
	heading("`maism trace` follows that path");
	return show_trace(demo, err) ?: show_repair(demo, err);
}

static void stay_up(struct demo *demo, const sigset_t *stop)
{
	g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
	unsigned host = lid_of(demo, demo->last_host);
	uint64_t guid = node_of(demo->fabric, demo->last_host)->guid;

	heading("The fabric stays up until Ctrl-C. In another terminal, try:");
	printf("export MAISM_SOCKET=%s SIM=%s\nalias maism=%s\n"
	       "maism status\nmaism top\nmaism trace %u %u\nmaism topology --format html > "
	       "fabric.html\n"
	       "maism sim exec --socket $SIM --host 0x%016" G_GINT64_MODIFIER "x -- %s query node\n"
	       "maism sim ctl --socket $SIM --help\n\n",
	       demo->control_socket, demo->sim_socket, program, host,
	       lid_of(demo, demo->first_host), guid, program);
	do
		print_events(demo);
	while (sigtimedwait(stop, NULL, &(struct timespec){ .tv_nsec = 100000000 }) < 0 &&
	       !daemon_has_stopped(demo->daemon));
}

static void *serve(void *daemon)
{
	struct error err;

	if (daemon_run(daemon, &err))
		command_fail("%s", err.text);
	return NULL;
}

static int run_daemon(struct demo *demo, const sigset_t *stop, struct error *err)
{
	const struct port *host = &demo->fabric->ports[demo->first_host];
	struct daemon_options options = { .backend = demo->backend,
					  .port = host->number,
					  .state_directory = demo->directory,
					  .socket_path = demo->control_socket };
	pthread_t thread;

	demo->daemon = daemon_new(&options, err);
	if (!demo->daemon)
		return -EIO;
	demo->subnet = daemon_subnet(demo->daemon);

	int failure = pthread_create(&thread, NULL, serve, demo->daemon);

	if (failure) {
		failure =
			error_set(err, -failure, "cannot start a thread: %s", g_strerror(failure));
	} else {
		failure = give_tour(demo, err);
		if (!failure && demo->keep)
			stay_up(demo, stop);
		daemon_stop(demo->daemon);
		pthread_join(thread, NULL);
	}
	daemon_free(demo->daemon);
	return failure;
}

static int open_sockets(struct demo *demo, struct error *err)
{
	g_autoptr(GError) error = NULL;

	demo->directory = g_dir_make_tmp("maism-demo-XXXXXX", &error);
	if (!demo->directory)
		return error_set(err, -EIO, "%s; set TMPDIR to a writable folder", error->message);
	demo->control_socket = g_build_filename(demo->directory, "maism.sock", NULL);
	demo->sim_socket = g_build_filename(demo->directory, "sim.sock", NULL);
	return sim_server_start(demo->sim, demo->fabric, demo->sim_socket, &demo->server, err);
}

static void remove_folder(const char *path)
{
	g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);

	for (const char *name; folder && (name = g_dir_read_name(folder));) {
		g_autofree char *file = g_build_filename(path, name, NULL);

		g_unlink(file);
	}
	g_rmdir(path);
}

static int find_hosts(struct demo *demo, struct error *err)
{
	const struct fabric *fabric = demo->fabric;

	demo->first_host = demo->last_host = NO_PORT;
	for (port_id port = 0; port < fabric->port_count; port++) {
		const struct node *node = node_of(fabric, port);

		if (node->type != NODE_ADAPTER || node_is_aggregation(node) ||
		    fabric->ports[port].peer == NO_PORT)
			continue;
		demo->first_host = MIN(demo->first_host, port);
		demo->last_host = port;
	}
	return demo->first_host != NO_PORT ?
		       0 :
		       error_set(err, -EINVAL, "%s has no host for the manager to run on",
				 demo->topology);
}

static int run_simulator(struct demo *demo, struct error *err)
{
	sigset_t stop;

	/* Before any thread starts, so that only stay_up() gets them and the folder goes. */
	sigemptyset(&stop);
	sigaddset(&stop, SIGINT);
	sigaddset(&stop, SIGTERM);
	sigaddset(&stop, SIGHUP);
	if (demo->keep)
		pthread_sigmask(SIG_BLOCK, &stop, NULL);
	printf("Simulating %s: %s, with %s.\n", demo->topology,
	       demo->dialect == DIALECT_OMNIPATH ? "Omni-Path" : "InfiniBand",
	       size_in_words(fabric_size(demo->fabric)).text);
	demo->sim = sim_new(demo->fabric, &(struct sim_options){ .dialect = demo->dialect,
								 .clock = SIM_CLOCK_REAL });
	demo->backend = sim_backend_new(demo->sim, demo->fabric->ports[demo->first_host].node);
	mai_init();

	int failure = (demo->keep ? open_sockets(demo, err) : 0) ?: run_daemon(demo, &stop, err);

	mai_shut_down();
	sim_server_stop(demo->server);
	sim_backend_free(demo->backend);
	sim_free(demo->sim);
	if (demo->directory)
		remove_folder(demo->directory);
	g_free(demo->directory);
	g_free(demo->control_socket);
	g_free(demo->sim_socket);
	return failure;
}

static error_t parse(int key, char *text, struct argp_state *state)
{
	struct demo *demo = state->input;

	if (key == 'o')
		demo->dialect = DIALECT_OMNIPATH;
	else if (key == 'k')
		demo->keep = true;
	else if (key == ARGP_KEY_ARG && !state->arg_num)
		demo->topology = text;
	else
		return ARGP_ERR_UNKNOWN;
	return 0;
}

static int run_demo(int argc, char **argv)
{
	static const struct argp_option flags[] = {
		{ "omnipath", 'o', NULL, 0, "Simulate Omni-Path instead of InfiniBand", 0 },
		{ "keep", 'k', NULL, 0, "Stay up afterwards, and print commands to try", 0 },
		{ 0 },
	};
	static const struct argp argp = {
		.options = flags,
		.parser = parse,
		.args_doc = "[TOPOLOGY]",
		.doc = "Bring a simulated fabric up, ask for a path, cut a cable and watch the "
		       "repair. It needs no hardware and no root.\v" TOPOLOGY_HELP
		       " The default is " DEFAULT_TOPOLOGY "."
	};
	struct demo demo = { .topology = DEFAULT_TOPOLOGY };
	struct error err;

	argp_parse(&argp, argc, argv, 0, NULL, &demo);
	int failure = topology_load(demo.topology, demo.dialect, &demo.fabric, &err);

	if (failure)
		return command_fail("%s", err.text);
	demo.dialect = demo.fabric->dialect;
	failure = find_hosts(&demo, &err) ?: run_simulator(&demo, &err);
	shared_release(demo.fabric);
	if (!failure && !demo.keep)
		puts("\nDone. `maism demo --keep` leaves the fabric up to try commands on.");
	return failure ? command_fail("%s", err.text) : EXIT_DONE;
}

COMMAND("demo", run_demo, "Show a simulated fabric coming up and being repaired");
