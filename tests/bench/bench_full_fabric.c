/* A fabric that nearly fills the LID space, with simulator and daemon in this one process. */
#include <sys/resource.h>

#include "tests/support/testbed.h"

int main(int argc, char **argv)
{
	int64_t start = g_get_monotonic_time();
	struct testbed *bed = testbed_new(argc > 1 ? argv[1] : "fattree3:56", NULL);
	struct testbed_daemon *master = testbed_start(bed, NULL);
	bool up = testbed_run_until(bed, master->subnet->settled_sweeps, SECONDS(60)) &&
		  master->subnet->sound;
	double seconds = (g_get_monotonic_time() - start) / 1e6;
	struct fabric_size size = fabric_size(bed->fabric);
	struct error err = { "it did not settle" };
	struct sim_stats stats;
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	sim_stats(bed->sim, &stats);
	up = up && testbed_check_fabric(bed, &err) == 0;
	if (up)
		printf("%u hosts and %u switches are up after %.1f s and %" G_GUINT64_FORMAT
		       " SMPs, in %ld MB for simulator and daemon\n",
		       size.host_ports, size.switches, seconds, stats.smps,
		       usage.ru_maxrss * 1024 / 1000000);
	else
		puts(err.text);
	testbed_free(bed);
	return !up;
}
