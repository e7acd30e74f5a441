/* Prints a generated fabric in ibnetdiscover's format and with no LIDs, for ibsim to load. */
#include "ib/topology/topology.h"

int main(int argc, char **argv)
{
	struct error err = { "usage: write_topology TOPOLOGY" };
	struct fabric *fabric;

	if (argc != 2 || topology_load(argv[1], DIALECT_INFINIBAND, &fabric, &err)) {
		fprintf(stderr, "%s\n", err.text);
		return 1;
	}
	topology_write(fabric, stdout);
	shared_release(fabric);
	return fflush(stdout) != 0;
}
