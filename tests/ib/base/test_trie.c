#include <glib.h>

#include "ib/base/shared.h"
#include "ib/base/trie.h"
#include "tests/support/suite.h"

enum { KEYS = 200 };

struct version {
	struct trie *trie;
	const void *objects[KEYS];
};

/* Some differ only in their last step. */
static uint64_t key_at(unsigned at)
{
	return (uint64_t)(at % 4) << 62 | at / 4;
}

static void count_change(void *count, uint64_t key G_GNUC_UNUSED, const void *before,
			 const void *after)
{
	ck_assert_ptr_ne(before, after);
	++*(unsigned *)count;
}

START_TEST(old_versions_stay_as_they_were)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct version now = { 0 };

	for (unsigned round = 0; round < 200; round++) {
		struct version old = now;
		unsigned differences = 0, visited = 0;

		shared_hold(old.trie);
		for (unsigned change = 0; change < round % 20; change++) {
			unsigned at = g_rand_int_range(random, 0, KEYS);
			struct shared *object =
				g_rand_boolean(random) ? g_new(struct shared, 1) : NULL;

			if (object)
				shared_init(object, g_free);
			trie_put(&now.trie, key_at(at), now.objects[at] = object);
			shared_release(object);
		}
		for (unsigned at = 0; at < KEYS; at++) {
			if (trie_find(old.trie, key_at(at)) != old.objects[at] ||
			    trie_find(now.trie, key_at(at)) != now.objects[at])
				ck_abort_msg("key %u is wrong in round %u", at, round);
			differences += old.objects[at] != now.objects[at];
		}
		trie_compare(old.trie, now.trie, count_change, &visited);
		ck_assert_uint_eq(visited, differences);
		shared_release(old.trie);
	}
	for (unsigned at = 0; at < KEYS; at++)
		trie_put(&now.trie, key_at(at), NULL);
	ck_assert_ptr_null(now.trie);
}

SUITE("trie", old_versions_stay_as_they_were)
