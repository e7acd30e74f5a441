#include "tests/support/rivalry.h"
#include "tests/support/suite.h"

START_TEST(three_managers_keep_one_state_through_random_faults)
{
	struct error err;

	for (uint32_t seed = 0; seed < 2; seed++)
		ck_assert_msg(rivalry_run(seed, seed % 2, 40, &err) == 0, "%s", err.text);
}
END_TEST

SUITE("rivalry", three_managers_keep_one_state_through_random_faults)
