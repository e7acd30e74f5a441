/*
 * soak [FAULTS [FIRST_SEED]]: the chaos test at length. Even seeds are InfiniBand, and odd ones
 * Omni-Path. It fails on any fault, and if the heap in use grows from one fabric to the next.
 */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/support/chaos.h"

enum { FAULTS_PER_FABRIC = 100, WARM_FABRICS = 4, GROWTH_ALLOWED = 256 << 10 };

int main(int argc, char **argv)
{
	unsigned faults = argc > 1 ? strtoul(argv[1], NULL, 0) : 10000, failures = 0;
	uint32_t seed = argc > 2 ? strtoul(argv[2], NULL, 0) : 0;
	size_t warm = 0;
	struct error err;

	for (unsigned done = 0; done < faults; done += FAULTS_PER_FABRIC, seed++) {
		if (chaos_run(seed, seed % 2 ? DIALECT_OMNIPATH : DIALECT_INFINIBAND,
			      FAULTS_PER_FABRIC, &err)) {
			printf("%s\n", err.text);
			failures++;
		}
		if (done <= WARM_FABRICS * FAULTS_PER_FABRIC)
			warm = mallinfo2().uordblks;
	}
	size_t last = mallinfo2().uordblks;

	printf("%u faults, %u fabrics failed; heap in use %zu kB after warming up, %zu kB at the "
	       "end\n",
	       faults, failures, warm >> 10, last >> 10);
	return failures || last > warm + GROWTH_ALLOWED;
}
