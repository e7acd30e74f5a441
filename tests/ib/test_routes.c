/* Tables that are copied, edited and retired in any order stay what plain arrays would be. */
#include <glib.h>

#include "ib/routes.h"
#include "tests/support/suite.h"

enum { TOP = 70 * LFT_BLOCK - 1, BLOCKS = (TOP + 1) / LFT_BLOCK, VERSIONS = 4 };

struct version {
	struct routes *routes;
	uint8_t plain[TOP + 1];
};

static void change(GRand *random, struct version *version, const struct version *other)
{
	lid_t lid = g_rand_int_range(random, 0, TOP + 1);
	uint8_t port = g_rand_int_range(random, 0, 3);
	struct routes *old = version->routes;

	switch (g_rand_int_range(random, 0, 10)) {
	case 0:
		routes_edit(old, 0)[lid] = version->plain[lid] = port;
		break;
	case 1:
		routes_prepare_edits(old);
		break;
	case 2 ... 5:
		version->routes = routes_copy(other->routes, 1, TOP);
		memmove(version->plain, other->plain, sizeof(version->plain));
		shared_release(old);
		break;
	default:
		routes_set(old, 0, lid, version->plain[lid] = port);
	}
}

static bool differences_are_true(const struct version *a, const struct version *b)
{
	for (unsigned block = 0; block < BLOCKS; block++) {
		unsigned found =
			lft_next_difference(a->routes->lft[0], b->routes->lft[0], block, BLOCKS);

		block = table_next_difference(a->plain, b->plain, block, BLOCKS);
		if (found != block)
			return false;
	}
	return true;
}

START_TEST(copies_and_their_differences_are_exact)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct version versions[VERSIONS];

	for (unsigned i = 0; i < VERSIONS; i++) {
		versions[i].routes = routes_new(1, TOP);
		routes_edit(versions[i].routes, 0);
		memset(versions[i].plain, NO_ROUTE, TOP + 1);
	}
	for (unsigned step = 0; step < 5000; step++) {
		struct version *version = &versions[g_rand_int_range(random, 0, VERSIONS)];
		bool exact = true;

		change(random, version, &versions[g_rand_int_range(random, 0, VERSIONS)]);
		for (unsigned i = 0; i < VERSIONS; i++)
			exact &= !memcmp(versions[i].routes->lft[0]->port, versions[i].plain,
					 TOP + 1) &&
				 differences_are_true(version, &versions[i]);
		ck_assert_msg(exact, "step %u", step);
	}
	for (unsigned i = 0; i < VERSIONS; i++)
		shared_release(versions[i].routes);
}
END_TEST

SUITE("routes", copies_and_their_differences_are_exact)
