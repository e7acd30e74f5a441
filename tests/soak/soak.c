/*
 * soak [FAULTS [FIRST_SEED [fabric|adaptive|managers]]]: the tests of random faults at length, all
 * unless one is named. Even seeds are InfiniBand, and odd ones Omni-Path. It fails on any fault,
 * and if the heap in use grows from one fabric to the next.
 */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/chaos.h"
#include "tests/support/rivalry.h"

enum { FAULTS_PER_FABRIC = 100, WARM_FABRICS = 4, GROWTH_ALLOWED = 256 << 10 };

static const struct trial {
	const char *name;
	int (*run)(uint32_t seed, enum dialect dialect, unsigned faults, struct error *err);
} trials[] = { { "fabric", chaos_run },
	       { "adaptive", chaos_run_adaptive },
	       { "managers", rivalry_run } };

static int soak(const struct trial *trial, unsigned faults, uint32_t seed)
{
	unsigned failures = 0;
	size_t warm = 0;
	struct error err;

	for (unsigned done = 0; done < faults; done += FAULTS_PER_FABRIC, seed++) {
		if (trial->run(seed, seed % 2 ? DIALECT_OMNIPATH : DIALECT_INFINIBAND,
			       FAULTS_PER_FABRIC, &err)) {
			printf("%s\n", err.text);
			fflush(stdout);
			failures++;
		}
		if (done <= WARM_FABRICS * FAULTS_PER_FABRIC)
			warm = mallinfo2().uordblks;
	}
	size_t last = mallinfo2().uordblks;

	printf("%s: %u faults, %u fabrics failed; heap in use %zu kB after warming up, %zu kB at "
	       "the "
	       "end\n",
	       trial->name, faults, failures, warm >> 10, last >> 10);
	return failures || last > warm + GROWTH_ALLOWED;
}

int main(int argc, char **argv)
{
	unsigned faults = argc > 1 ? strtoul(argv[1], NULL, 0) : 10000;
	uint32_t seed = argc > 2 ? strtoul(argv[2], NULL, 0) : 0;
	int status = -1;

	for (size_t i = 0; i < sizeof(trials) / sizeof(*trials); i++)
		if (argc < 4 || strcmp(argv[3], trials[i].name) == 0)
			status = soak(&trials[i], faults, seed) || status > 0;
	if (status < 0)
		fprintf(stderr,
			"soak: there is no test \"%s\"; name fabric, adaptive or managers\n",
			argv[3]);
	return status < 0 ? 2 : status;
}
