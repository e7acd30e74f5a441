#include <glib.h>

#include "ib/verify/verify.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

START_TEST(the_thread_count_changes_no_verdict)
{
	/* Large enough that threads are started. */
	struct fabric *fabric = sample_addressed("fattree3:16", 2);
	struct routes *routes = sample_routes(fabric, 1);
	struct verifier *verifiers[] = { verifier_new(1), verifier_new(4) };
	node_id spine = sample_node(fabric, "spine9-2");
	char *texts[2];

	for (unsigned i = 0; i < 2; i++)
		ck_assert(verifier_check(verifiers[i], fabric, routes, VERIFY_ALL, NULL));
	memset(routes_edit(routes, spine) + 1000, 1, 200);
	for (unsigned i = 0; i < 2; i++) {
		struct verdict verdict;

		ck_assert(!verifier_check(verifiers[i], fabric, routes, VERIFY_ALL, &verdict));
		texts[i] = verdict_describe(&verdict, fabric);
		verifier_free(verifiers[i]);
	}
	ck_assert_str_eq(texts[0], texts[1]);
	ck_assert_contains(texts[0], "credit loop");
	ck_assert_contains(texts[0], "lost paths");
	g_free(texts[0]);
	g_free(texts[1]);
	shared_release(routes);
	shared_release(fabric);
}
END_TEST

SUITE("verify threads", the_thread_count_changes_no_verdict)
