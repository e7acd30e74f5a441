/* The SA alone, through MAI: PathRecords a second. An argument names another topology. */
#include <time.h>

#include "tests/support/sa_rig.h"

enum { QUERIES = 2000000, WINDOW = 64 };

/* As rdma_cm asks: by GIDs, between random hosts, and each from its own source. */
static double ask_paths(struct sa_rig *rig, unsigned hosts)
{
	struct sa_question question =
		sa_rig_question(rig, SA_PATH,
				"service_id=1 gid=fe80:: to_gid=fe80:: reversible=1 path_count=1 "
				"pkey=0xffff traffic_class=0");
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autofree uint64_t *guids = g_new(uint64_t, hosts);
	g_autofree lid_t *lids = g_new(lid_t, hosts);
	uint8_t packet[RIG_PACKET_MAX], *record = packet + MAD_BASEHDR_SIZE + SA_HEADER_SIZE;
	uint32_t length = sa_rig_encode(rig, GET, &question, packet);

	for (unsigned host = 0; host < hosts; host++) {
		guids[host] = sa_rig_host(rig, host)->guid;
		lids[host] = sa_rig_host(rig, host)->lid;
	}
	clock_t start = clock();

	for (unsigned query = 1; query <= QUERIES; query++) {
		unsigned from = g_rand_int_range(random, 0, hosts);

		field_put(record + PATH_SGID, GID_GUID, guids[from]);
		field_put(record + PATH_DGID, GID_GUID, guids[g_rand_int_range(random, 0, hosts)]);
		sa_rig_deliver(rig, lids[from], packet, length);
		if (query % WINDOW == 0 || query == QUERIES)
			sa_rig_run(rig);
	}
	return (double)(clock() - start) / CLOCKS_PER_SEC;
}

int main(int argc, char **argv)
{
	struct sa_rig *rig =
		sa_rig_new(argc > 1 ? argv[1] : "fattree3:36", DIALECT_INFINIBAND, NULL);
	unsigned hosts = fabric_size(rig->fabric).host_ports;

	rig->only_count = true;
	double seconds = ask_paths(rig, hosts);
	bool right = rig->good_count == QUERIES;

	printf("PathRecords in process, %u hosts: %.0f a second of CPU time (goal 500,000)\n",
	       hosts, rig->good_count / seconds);
	sa_rig_free(rig);
	return !right;
}
