#include "tests/support/served.h"

#include <glib.h>
#include <unistd.h>

#include "ib/topology/topology.h"

static const char net[] = "Hca 1 \"left\"\n[1] \"middle\"[1]\n\n"
			  "Hca 2 \"right\"\n[2] \"middle\"[2]\n\n"
			  "Switch 4 \"middle\"\n[1] \"left\"[1]\n[2] \"right\"[2]\n";

struct served *served_new(enum dialect dialect)
{
	const struct sim_options options = { .dialect = dialect, .clock = SIM_CLOCK_REAL };
	struct served *served = g_new0(struct served, 1);
	struct error err = { "cannot make a scratch folder" };

	served->folder = g_dir_make_tmp("maism-XXXXXX", NULL);
	if (!served->folder || topology_parse("served", net, dialect, &served->fabric, &err))
		g_error("%s", err.text);
	served->socket = g_build_filename(served->folder, "socket", NULL);
	served->sim = sim_new(served->fabric, &options);
	if (sim_server_start(served->sim, served->fabric, served->socket, &served->server, &err))
		g_error("%s", err.text);
	return served;
}

void served_free(struct served *served)
{
	sim_server_stop(served->server);
	sim_free(served->sim);
	shared_release(served->fabric);
	if (rmdir(served->folder))
		g_error("the server left files in %s", served->folder);
	g_free(served->socket);
	g_free(served->folder);
	g_free(served);
}

int64_t served_call(const struct served *served, struct link_call call, int *fd)
{
	int connection = link_connect(served->socket);
	int64_t result = link_call(connection, call, NULL, 0, NULL);

	if (fd)
		*fd = connection;
	else
		close(connection);
	return result;
}
