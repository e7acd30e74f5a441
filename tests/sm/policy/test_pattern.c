#include "sm/policy/pattern.h"
#include "tests/support/suite.h"

START_TEST(patterns_match_a_description_or_its_first_word)
{
	static const struct {
		const char *pattern, *description;
		bool matches;
	} cases[] = {
		{ "gpu[001-128]", "gpu007 mlx5_0", true },
		{ "gpu[001-128]", "gpu7", false },
		{ "gpu[001-128]", "gpu129", false },
		{ "gpu[001-128]", "gpu0071", false },
		{ "gpu[8-12,40]", "gpu10", true },
		{ "gpu[8-12,40]", "gpu40", true },
		{ "gpu[8-12]", "gpu08", false },
		{ "r[1-2]n[1-20]0", "r2n100", true },
		{ "gpu1", "gpu1 HCA-1", true },
		{ "gpu1", "gpu10 HCA-1", false },
		{ "gpu1", "GPU1", false },
		{ "* mlx5_?", "a b mlx5_3", true },
		{ "* mlx5_?", "a mlx5_10", false },
		{ "n?", "n\xc3\xa9", true },
		{ "*", "", true },
		{ "[0-9]", "0", true },
		{ "=gpu1", "gpu1", true },
		{ "=gpu1", "gpu1 hfi1_0", false },
		{ "=gpu?", "gpu", true },
		{ "=gpu?", "gpu1", true },
		{ "=gpu?", "gpu12", false },
		{ "=gpu?1", "gpu/1", false },
		{ "=gpu[1-4]*", "gpu1 hfi1_0", true },
		{ "=gpu[1-4]*", "gpu12 hfi1_0", false },
		{ "=gpu[1-4]0", "gpu10", true },
		{ "=g*_0", "gpu1 hfi1_0", true },
		{ "=g*_0", "g_0", true },
		{ "=g*_0", "gpu1/hfi1_0", false },
		{ "=*1*1*1", "1/11a1", true },
		{ "=*Rack1*", "a/Rack1:b", true },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		ck_assert_msg(pattern_is_valid(cases[i].pattern) &&
				      pattern_matches(cases[i].pattern, cases[i].description) ==
					      cases[i].matches,
			      "%s against %s", cases[i].pattern, cases[i].description);
	for (const char *bad = "a[\0a]\0a[]\0a[1-]\0a[2-1]\0a[1,]\0a[b]\0a[1234567890]\0"; *bad;
	     bad += strlen(bad) + 1)
		ck_assert_msg(!pattern_is_valid(bad), "%s", bad);
}
END_TEST

static void append_random(GString *text, GRand *random, const char *const *pieces, int count)
{
	for (int left = g_rand_int_range(random, 1, 5); left; left--)
		g_string_append(text, pieces[g_rand_int_range(random, 0, count)]);
}

START_TEST(the_index_finds_what_a_scan_would)
{
	static const char *const pieces[] = { "n", "0",	     "1",	"9",	   "10",     " x",
					      "*", "[0-11]", "[01-19]", "[9-101]", "[1,10]", "?" };
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct fabric *fabric = fabric_new(DIALECT_INFINIBAND);

	for (node_id node = 0; node < 300; node++) {
		g_autoptr(GString) description = g_string_new(NULL);

		append_random(description, random, pieces, 6);
		fabric_add_node(fabric, NODE_ADAPTER, node + 1, 1);
		g_strlcpy(fabric->nodes[node].description, description->str, DESCRIPTION_SIZE);
	}

	struct description_index *index = description_index_new(fabric);

	for (int round = 0; round < 1000; round++) {
		g_autoptr(GString) pattern = g_string_new(round % 2 ? "=" : "");
		g_autoptr(GArray) nodes = g_array_new(FALSE, FALSE, sizeof(node_id));
		bool found[300] = { 0 }, agree = true;

		append_random(pattern, random, pieces, G_N_ELEMENTS(pieces));
		description_index_find(index, pattern->str, nodes);
		for (unsigned i = 0; i < nodes->len; i++)
			found[g_array_index(nodes, node_id, i)] = true;
		for (node_id node = 0; node < 300; node++)
			agree &= found[node] ==
				 pattern_matches(pattern->str, fabric->nodes[node].description);
		ck_assert_msg(agree, "%s", pattern->str);
	}
	description_index_free(index);
	shared_release(fabric);
}
END_TEST

SUITE("policy pattern", patterns_match_a_description_or_its_first_word,
      the_index_finds_what_a_scan_would)
