/*
 * From a cut cable until every host path works again, on the simulator in real time. maism and
 * OpenSM each run unmodified, through `maism sim exec`. An argument names another topology.
 */
#include <signal.h>
#include <sys/wait.h>

#include "hw/sim/server/server.h"
#include "ib/topology/topology.h"
#include "tests/support/testbed.h"

#define PATIENCE SECONDS(600)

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

/* A packet for each path that crosses the cable. The hosts of one switch share their paths. */
static GArray *paths_across(struct sim *sim, port_id cable)
{
	GArray *packets = g_array_new(false, false, sizeof(struct sim_packet));
	struct fabric *live = sim_fabric(sim);
	struct routes *routes = sim_routes(sim);
	uint32_t hosts = fabric_size(live).host_ports;
	struct route_trace trace;

	for (node_id from = 0; from < hosts; from++) {
		port_id sender = port_id_of(live, from, 1);

		for (node_id to = 0;
		     to < hosts && live->ports[live->ports[sender].peer].number == 1; to++) {
			struct sim_packet packet = { .from = sender,
						     .to = port_of(live, to, 1)->lid,
						     .pkey = PKEY_DEFAULT };

			routes_trace(routes, live, sender, packet.to, &trace);
			for (unsigned hop = 0; hop < trace.count; hop++)
				if (trace.exits[hop] == cable ||
				    trace.exits[hop] == live->ports[cable].peer)
					g_array_append_val(packets, packet);
		}
	}
	shared_release(routes);
	shared_release(live);
	return packets;
}

static bool arrives(struct sim *sim, const struct sim_packet *packet)
{
	struct sim_delivery delivery = sim_send_packet(sim, packet);

	g_free(delivery.receivers);
	return delivery.count;
}

static double time_repair(struct sim *sim, port_id cable, uint64_t *smps)
{
	g_autoptr(GArray) broken = paths_across(sim, cable);
	struct sim_stats stats;

	g_assert(broken->len);
	sim_reset_stats(sim);
	uint64_t cut = sim_now(sim);

	sim_cut(sim, cable);
	for (unsigned at = 0; at < broken->len; at++)
		while (!arrives(sim, &g_array_index(broken, struct sim_packet, at)) &&
		       sim_now(sim) < cut + PATIENCE)
			g_usleep(500);
	double milliseconds = (sim_now(sim) - cut) / 1e3;

	sim_stats(sim, &stats);
	*smps = stats.smps;
	return milliseconds;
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

static double measure(const struct fabric *fabric, const char *name, const char *command,
		      unsigned cuts)
{
	g_autofree char *folder = g_dir_make_tmp("maism-XXXXXX", NULL),
			*socket = g_build_filename(folder, "sim", NULL);
	struct sim *sim = sim_new(fabric, &(struct sim_options){ .clock = SIM_CLOCK_REAL });
	uint32_t hosts = fabric_size(fabric).host_ports;
	struct sim_server *server;
	struct error err;
	double longest = 0;

	if (sim_server_start(sim, fabric, socket, &server, &err))
		g_error("%s", err.text);
	GPid pid = start_manager(folder, socket, command);

	for (unsigned cut = 1; cut <= cuts; cut++) {
		node_id leaf =
			fabric->ports[port_of(fabric, hosts * cut / (cuts + 1), 1)->peer].node;
		uint64_t smps;

		await_quiet(sim, pid);
		double milliseconds = time_repair(
			sim, port_id_of(fabric, leaf, fabric->nodes[leaf].port_count), &smps);

		printf("%s: %.0f ms and %" G_GUINT64_FORMAT " SMPs\n", name, milliseconds, smps);
		longest = MAX(longest, milliseconds);
	}
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
	sim_server_stop(server);
	sim_free(sim);
	remove_tree(folder);
	return longest;
}

int main(int argc, char **argv)
{
	g_autofree char *root = g_get_current_dir();
	g_autofree char *maism = g_strdup_printf(
		"'%s/build/bin/maism' run --state-dir state --socket control", root);
	g_autofree char *opensm = g_strdup_printf(
		"'%s/build/peers/usr/sbin/opensm' -F /dev/null -f log -R ftree,updn", root);
	struct fabric *fabric;
	struct error err;

	setlinebuf(stdout);
	if (topology_load(argc > 1 ? argv[1] : "fattree3:36", DIALECT_INFINIBAND, &fabric, &err))
		g_error("%s", err.text);
	double ours = measure(fabric, "maism", maism, 3),
	       theirs = measure(fabric, "OpenSM", opensm, 1);

	printf("one cut cable among %u hosts: our slowest repair is %.0fx faster\n",
	       fabric_size(fabric).host_ports, theirs / ours);
	shared_release(fabric);
	return 0;
}
