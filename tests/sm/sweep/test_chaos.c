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

START_TEST(adaptive_routes_stay_sound)
{
	struct error err;

	for (uint32_t seed = 0; seed < SEEDS; seed++)
		ck_assert_msg(chaos_run_adaptive(seed, seed % DIALECT_COUNT, FAULTS, &err) == 0,
			      "%s", err.text);
}
END_TEST

SUITE("chaos", infiniband_stays_sound, omnipath_stays_sound, adaptive_routes_stay_sound)
