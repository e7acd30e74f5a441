/*
 * Every host joins the broadcast group at once, with the whole daemon and the simulator in one
 * thread. An argument names another topology.
 */
#include <time.h>

#include "sm/policy/grants/grants.h"
#include "tests/support/testbed.h"

static unsigned reached(struct testbed *bed, lid_t mlid)
{
	struct sim_delivery delivery =
		sim_send_packet(bed->sim, &(struct sim_packet){ port_id_of(bed->fabric, 0, 1), mlid,
								PKEY_DEFAULT, .bytes = 256 });

	g_free(delivery.receivers);
	return delivery.count;
}

int main(int argc, char **argv)
{
	struct testbed *bed = testbed_new(argc > 1 ? argv[1] : "fattree3:36", NULL);
	struct testbed_daemon *daemon =
		testbed_start(bed, &(struct testbed_options){ .policy = "pm: {enabled: false}" });
	unsigned hosts = fabric_size(bed->fabric).host_ports, count, members = 0;
	uint8_t mgid[16];

	if (!testbed_settle(bed))
		return 1;
	memcpy(mgid, grants_groups(testbed_snapshot(daemon)->grants, &count)->mgid, sizeof(mgid));
	uint64_t start = sim_now(bed->sim);
	clock_t cpu_start = clock();

	for (node_id host = 0; host < hosts; host++)
		sim_join(bed->sim, port_id_of(bed->fabric, host, 1), mgid,
			 PKEY_DEFAULT | PKEY_FULL);
	for (unsigned round = 0; round < 1000 && reached(bed, MLID_FIRST) < hosts - 1; round++)
		testbed_run_for(bed, MILLISECONDS(10));
	/* The simulator's clock counts only waiting, so the work is added to it. */
	double work = (double)(clock() - cpu_start) / CLOCKS_PER_SEC;
	double waiting = (sim_now(bed->sim) - start) / 1e6;

	for (node_id host = 0; host < hosts; host++)
		members +=
			sim_joined(bed->sim, port_id_of(bed->fabric, host, 1), mgid) == MLID_FIRST;
	bool right = members == hosts && reached(bed, MLID_FIRST) == hosts - 1;

	printf("%u of %u hosts joined, and a broadcast reaches %s, after %.2f s (goal 2 s): "
	       "%.2f s of CPU time and %.2f s of waiting\n",
	       members, hosts, right ? "them all" : "too few", work + waiting, work, waiting);
	testbed_free(bed);
	return !right;
}
