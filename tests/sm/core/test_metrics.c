#include "sm/core/metrics.h"
#include "tests/support/suite.h"

START_TEST(families_and_samples)
{
	g_autoptr(GString) text = g_string_new(NULL);
	struct metrics metrics = { .text = text };

	metrics_counter(&metrics, "a_total", "All.", UINT64_MAX);
	metrics_gauge(&metrics, "b", "Some.", -0.25);
	metrics_family(&metrics, METRIC_GAUGE, "c", "More.");
	metrics_sample(&metrics, 1e15, "x", "\"\\\n", "y", "", NULL);
	ck_assert_str_eq(text->str, "# HELP a_total All.\n# TYPE a_total counter\n"
				    "a_total 18446744073709551615\n"
				    "# HELP b Some.\n# TYPE b gauge\nb -0.25\n"
				    "# HELP c More.\n# TYPE c gauge\n"
				    "c{x=\"\\\"\\\\\\n\",y=\"\"} 1000000000000000\n");
}
END_TEST

SUITE("metrics", families_and_samples)
