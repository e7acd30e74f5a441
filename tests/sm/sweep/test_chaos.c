#include "tests/support/chaos.h"
#include "tests/support/suite.h"

enum { SEEDS = 7, FAULTS = 24 };

static void run_seeds(enum dialect dialect)
{
	struct error err;

	for (uint32_t seed = 0; seed < SEEDS; seed++)
		ck_assert_msg(chaos_run(seed, dialect, FAULTS, &err) == 0, "%s", err.text);
}

START_TEST(infiniband_stays_sound)
{
	run_seeds(DIALECT_INFINIBAND);
}
END_TEST

START_TEST(omnipath_stays_sound)
{
	run_seeds(DIALECT_OMNIPATH);
}
END_TEST

START_TEST(rare_sequences_stay_sound)
{
	static const uint32_t seeds[] = {
		631, /* a live part rejoins, and a cable in it is cut before its tables are read */
		19, /* a switch falls silent while it holds a branch that a rebalance drops */
		1044, /* a multicast Set reaches a switch that has just been replaced */
	};
	struct error err;

	for (size_t i = 0; i < sizeof(seeds) / sizeof(seeds[0]); i++)
		ck_assert_msg(chaos_run(seeds[i],
					seeds[i] % 2 ? DIALECT_OMNIPATH : DIALECT_INFINIBAND, 100,
					&err) == 0,
			      "%s", err.text);
}
END_TEST

SUITE("chaos", rare_sequences_stay_sound, infiniband_stays_sound, omnipath_stays_sound)
