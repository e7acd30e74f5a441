#include <glib.h>

#include "ib/base/hostlist.h"
#include "tests/support/suite.h"

START_TEST(lists_expand_as_slurms_do)
{
	static const char *const cases[][2] = {
		{ "gpu[08-10,3]", "gpu08 gpu09 gpu10 gpu3" },
		{ "n[9-11]", "n9 n10 n11" },
		{ "r[1-2]n[01,04]-ib,login", "r1n01-ib r1n04-ib r2n01-ib r2n04-ib login" },
		{ " a,\r\nb\tb,,a[1],a1 ", "a b a1" },
		{ "n[999999998-999999999]", "n999999998 n999999999" },
		{ "a[1][2][3][4-5],b[6]", "a1234 a1235 b6" },
		{ "", "" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_auto(GStrv) names = hostlist_expand(cases[i][0], NULL);
		g_autofree char *joined = g_strjoinv(" ", names);

		ck_assert_str_eq(joined, cases[i][1]);
	}
}
END_TEST

START_TEST(a_bad_list_is_refused_with_its_place)
{
	g_autofree char *long_name = g_strnfill(HOSTLIST_NAME_MAX + 1, 'x');
	const char *const cases[][2] = {
		{ "ok,gpu[3-1]", "at \"gpu[3-1]\" needs rising" },
		{ "gpu[1-2", "brackets" },
		{ "gpu[]", "brackets" },
		{ "gpu[1,]", "brackets" },
		{ "gpu[a-b]", "brackets" },
		{ "gpu[[1]]", "brackets" },
		{ "gpu[1234567890]", "brackets" },
		{ "gpu1]", "has not opened" },
		{ "a[0-999999999][0-999999999]", "65,536" },
		{ "a[1-65536][1][1][1][1]", "more than 4 brackets" },
		{ long_name, "255 bytes" },
	};
	struct error err;

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		ck_assert_ptr_null(hostlist_expand(cases[i][0], &err));
		ck_assert_contains(err.text, cases[i][1]);
	}
}
END_TEST

START_TEST(names_fold_into_ranges)
{
	static const char *const cases[][2] = {
		{ "gpu03 gpu01 gpu02 gpu07 login", "gpu[01-03,07],login" },
		{ "n9 n10 n010 n11 n", "n,n[9-11,010]" },
		{ "r1n1-ib r1n2-ib r2n1-ib r1n3", "r1n3,r1n[1-2]-ib,r2n1-ib" },
		{ "a1 a1", "a1" },
		{ "x12345678901 x12345678902", "x12345678901,x12345678902" },
		{ "", "" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_auto(GStrv) names = g_strsplit(cases[i][0], " ", 0);
		g_autofree char *folded = hostlist_fold((const char **)names, g_strv_length(names));

		ck_assert_str_eq(folded, cases[i][1]);
	}
}
END_TEST

START_TEST(what_is_folded_expands_to_the_same_names)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (unsigned round = 0; round < 100; round++) {
		g_autoptr(GHashTable) set =
			g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
		unsigned count;

		for (unsigned i = 0; i < 60; i++)
			g_hash_table_add(set,
					 g_strdup_printf("n%0*d", g_rand_int_range(random, 1, 4),
							 g_rand_int_range(random, 0, 14) +
								 (round % 2 ? 93 : 0)));
		g_autofree const char **names =
			(const char **)g_hash_table_get_keys_as_array(set, &count);
		g_autofree char *folded = hostlist_fold(names, count);
		g_auto(GStrv) back = hostlist_expand(folded, NULL);

		ck_assert_uint_eq(g_strv_length(back), count);
		for (unsigned i = 0; i < count; i++)
			ck_assert_msg(g_hash_table_contains(set, back[i]), "%s", folded);
	}
}
END_TEST

SUITE("hostlist", names_fold_into_ranges, what_is_folded_expands_to_the_same_names,
      lists_expand_as_slurms_do, a_bad_list_is_refused_with_its_place)
