/*
 * From a cut cable until every host path works again, on the simulator in real time. maism and
 * OpenSM each run unmodified, through `maism sim exec`, and every host is in the broadcast group.
 * An argument names another topology. BASELINE in the environment names another build of maism, to
 * measure in OpenSM's place.
 */
#include <infiniband/umad_sm.h>
#include <signal.h>
#include <sys/wait.h>

#include "hw/sim/server/server.h"
#include "ib/names.h"
#include "ib/topology/topology.h"
#include "tests/support/testbed.h"

#define PATIENCE SECONDS(600)

enum { CUTS = 24, FEW_CUTS = 9 };

struct contender {
	const char *name;
	char *command;
	unsigned cuts;
	bool audits; /* each cut comes during a full sweep */
};

static bool all_active(struct sim *sim)
{
	struct fabric *live = sim_fabric(sim);
	bool active = true;

	for (port_id port = 0; port < live->port_count; port++)
		active &=
			live->ports[port].peer == NO_PORT || live->ports[port].state == PORT_ACTIVE;
	shared_release(live);
	return active;
}

static void await_quiet(struct sim *sim, GPid manager)
{
	struct sim_stats stats;

	for (uint64_t before = UINT64_MAX; waitpid(manager, NULL, WNOHANG) == 0;
	     before = stats.smps) {
		g_usleep(SECONDS(1));
		sim_stats(sim, &stats);
		if (stats.smps - before < 10 && all_active(sim))
			return;
	}
	g_error("the manager has exited");
}

/* The hosts of one switch share their paths, so the one on its first port stands for all. */
static bool stands_for_its_switch(const struct fabric *fabric, port_id host)
{
	return fabric->ports[fabric->ports[host].peer].number == 1;
}

static bool leaves_by(const struct fabric *fabric, const struct routes *routes, port_id port,
		      lid_t lid)
{
	return routes_port(routes, fabric->ports[port].node, lid) == fabric->ports[port].number;
}

/* A packet for each path between hosts that crosses the cable. */
static GArray *paths_across(const struct fabric *live, const struct routes *routes, port_id cable)
{
	GArray *packets = g_array_new(false, false, sizeof(struct sim_packet));
	uint32_t hosts = fabric_size(live).host_ports;
	port_id far = live->ports[cable].peer;
	struct route_trace trace;

	for (node_id to = 0; to < hosts; to++) {
		struct sim_packet packet = { .to = port_of(live, to, 1)->lid,
					     .pkey = PKEY_DEFAULT };

		if (!leaves_by(live, routes, cable, packet.to) &&
		    !leaves_by(live, routes, far, packet.to))
			continue;
		for (node_id from = 0; from < hosts; from++) {
			packet.from = port_id_of(live, from, 1);
			if (!stands_for_its_switch(live, packet.from))
				continue;
			routes_trace(routes, live, packet.from, packet.to, &trace);
			for (unsigned hop = 0; hop < trace.count; hop++)
				if (trace.exits[hop] == cable || trace.exits[hop] == far)
					g_array_append_val(packets, packet);
		}
	}
	return packets;
}

static bool arrives(struct sim *sim, const struct sim_packet *packet)
{
	struct sim_delivery delivery = sim_send_packet(sim, packet);

	g_free(delivery.receivers);
	return delivery.count;
}

/* A manager might mend the broken paths at the cost of others. */
static bool changed_lids_are_reached(struct sim *sim, const struct routes *before)
{
	struct routes *routes = sim_routes(sim);
	struct fabric *live = sim_fabric(sim);
	g_autofree bool *changed = g_new0(bool, routes->top + 1);
	uint32_t hosts = fabric_size(live).host_ports;
	struct route_trace trace;
	bool reached = true;

	for (node_id node = 0; node < live->node_count; node++)
		for (lid_t lid = 1; routes->lft[node] && lid <= routes->top; lid++)
			changed[lid] |=
				routes->lft[node]->port[lid] != routes_port(before, node, lid);
	for (node_id to = 0; to < hosts; to++) {
		lid_t lid = port_of(live, to, 1)->lid;

		for (node_id from = 0; reached && changed[lid] && from < hosts; from++)
			reached =
				!stands_for_its_switch(live, port_id_of(live, from, 1)) ||
				routes_trace(routes, live, port_id_of(live, from, 1), lid, &trace);
	}
	shared_release(routes);
	shared_release(live);
	return reached;
}

/* The tables have been as they are since `time`, if not for longer. */
struct last_write {
	uint64_t count, time, smps;
};

static void watch_writes(struct sim *sim, struct last_write *last)
{
	struct sim_stats stats;

	sim_stats(sim, &stats);
	if (stats.sets[UMAD_SM_ATTR_LINEAR_FT] != last->count)
		*last = (struct last_write){ stats.sets[UMAD_SM_ATTR_LINEAR_FT], sim_now(sim),
					     stats.smps };
}

/* Packets go in random order, so that few get through, and slow the simulator, before the end. */
static double time_repair(struct sim *sim, port_id cable, uint64_t *smps)
{
	struct fabric *live = sim_fabric(sim);
	struct routes *before = sim_routes(sim);
	g_autoptr(GArray) broken = paths_across(live, before, cable);
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct last_write last = { 0 };

	g_assert(broken->len);
	sim_reset_stats(sim);
	uint64_t cut = sim_now(sim);

	sim_cut(sim, cable);
	while (broken->len && sim_now(sim) < cut + PATIENCE) {
		unsigned at = g_rand_int_range(random, 0, (int)broken->len);

		while (!arrives(sim, &g_array_index(broken, struct sim_packet, at)) &&
		       sim_now(sim) < cut + PATIENCE)
			g_usleep(1000);
		watch_writes(sim, &last);
		g_array_remove_index_fast(broken, at);
	}
	while (broken->len || !changed_lids_are_reached(sim, before)) {
		if (sim_now(sim) > cut + PATIENCE)
			g_error("the paths were not repaired");
		watch_writes(sim, &last);
	}
	shared_release(before);
	shared_release(live);
	*smps = last.smps;
	return (last.time - cut) / 1e3;
}

static port_id first_trunk(const struct fabric *fabric, node_id node, node_id other_than)
{
	for (unsigned number = fabric->nodes[node].port_count; number; number--) {
		port_id port = port_id_of(fabric, node, number);

		if (port_joins_switches(fabric, port) &&
		    fabric->ports[fabric->ports[port].peer].node != other_than)
			return port;
	}
	g_error("%s has too few cables to other switches", node_name(fabric, node).text);
}

/*
 * Cables between switches, at random. The last two are the hardest: maism roots its routes and its
 * multicast tree at the first host's switch, and sends its SMPs through it.
 */
static void choose_cables(const struct fabric *fabric, port_id cables[CUTS])
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct fabric *left = fabric_copy(fabric);
	node_id root = fabric->ports[port_of(fabric, 0, 1)->peer].node;

	cables[CUTS - 1] = first_trunk(left, root, NO_NODE);
	node_id above = fabric->ports[fabric->ports[cables[CUTS - 1]].peer].node;

	fabric_disconnect(left, cables[CUTS - 1]);
	cables[CUTS - 2] = first_trunk(left, above, root);
	fabric_disconnect(left, cables[CUTS - 2]);
	for (unsigned cut = 0; cut < CUTS - 2;) {
		cables[cut] = g_rand_int_range(random, 0, (int)fabric->port_count);
		if (port_joins_switches(left, cables[cut]))
			fabric_disconnect(left, cables[cut++]);
	}
	shared_release(left);
}

static GPid start_manager(const char *folder, const char *socket, const char *command)
{
	g_autofree char *program = g_canonicalize_filename("build/bin/maism", NULL);
	g_autofree char *line = g_strdup_printf(
		"'%s' sim exec --socket '%s' --host node00000 -- %s", program, socket, command);
	g_auto(GStrv) argv = NULL;
	GPid pid;

	g_setenv("OSM_TMP_DIR", folder, true);
	g_setenv("OSM_CACHE_DIR", folder, true);
	if (!g_shell_parse_argv(line, NULL, &argv, NULL) ||
	    !g_spawn_async(folder, argv, NULL,
			   G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDOUT_TO_DEV_NULL |
				   G_SPAWN_STDERR_TO_DEV_NULL,
			   NULL, NULL, &pid, NULL))
		g_error("cannot run %s", line);
	return pid;
}

static int by_time(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

/* Cuts one cable after another, and leaves them cut. Returns the median. */
static double measure(const struct fabric *fabric, const struct contender *contender)
{
	g_autofree char *folder = g_dir_make_tmp("maism-XXXXXX", NULL),
			*socket = g_build_filename(folder, "sim", NULL);
	struct sim *sim =
		sim_new(fabric, &(struct sim_options){ .clock = SIM_CLOCK_REAL, .ipoib = true });
	double milliseconds[CUTS];
	struct sim_server *server;
	port_id cables[CUTS];
	struct error err;

	choose_cables(fabric, cables);
	if (sim_server_start(sim, fabric, socket, &server, &err))
		g_error("%s", err.text);
	GPid pid = start_manager(folder, socket, contender->command);

	for (unsigned cut = 0; cut < contender->cuts; cut++) {
		uint64_t smps;

		if (!contender->audits || !cut)
			await_quiet(sim, pid);
		if (contender->audits) {
			kill(pid, SIGHUP);
			g_usleep(SECONDS(2));
		}
		milliseconds[cut] = time_repair(sim, cables[cut], &smps);
		printf("%s, %s: %.1f ms and %" G_GUINT64_FORMAT " SMPs\n", contender->name,
		       cable_name(fabric, cables[cut]).text, milliseconds[cut], smps);
	}
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
	sim_server_stop(server);
	sim_free(sim);
	remove_tree(folder);
	qsort(milliseconds, contender->cuts, sizeof(*milliseconds), by_time);
	printf("%s, %u cuts among %u hosts: median %.1f ms, longest %.1f ms\n", contender->name,
	       contender->cuts, fabric_size(fabric).host_ports, milliseconds[contender->cuts / 2],
	       milliseconds[contender->cuts - 1]);
	return milliseconds[contender->cuts / 2];
}

static char *command_for(const char *program, const char *arguments)
{
	g_autofree char *path = g_canonicalize_filename(program, NULL);

	return g_strdup_printf("'%s' %s", path, arguments);
}

static void compare(const char *topology, bool is_huge)
{
	const char *run = "run --state-dir state --socket control",
		   *baseline = g_getenv("BASELINE");
	g_autofree char *maism = command_for("build/bin/maism", run);
	g_autofree char *other = baseline ? command_for(baseline, run) :
					    command_for("build/peers/usr/sbin/opensm",
							"-F /dev/null -f log -R ftree,updn");
	struct contender ours = { "maism", maism, is_huge ? FEW_CUTS : CUTS, false };
	struct contender theirs = { baseline ? "the baseline" : "OpenSM", other,
				    baseline ? ours.cuts : 1, false };
	struct fabric *fabric;
	struct error err;

	if (topology_load(topology, DIALECT_INFINIBAND, &fabric, &err))
		g_error("%s", err.text);
	double median = measure(fabric, &ours);

	if (!is_huge)
		printf("a full sweep makes it %.2fx as long\n",
		       measure(fabric, &(struct contender){ "maism during a full sweep", maism,
							    FEW_CUTS, true }) /
			       median);
	if (!is_huge || baseline)
		printf("maism is %.1fx faster\n", measure(fabric, &theirs) / median);
	shared_release(fabric);
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	compare(argc > 1 ? argv[1] : "fattree3:36", false);
	if (argc == 1)
		compare("fattree3:56", true);
	return 0;
}
