#include <errno.h>
#include <glib.h>
#include <unistd.h>

#include "ib/base/text.h"
#include "tests/support/suite.h"

START_TEST(cleaning_leaves_only_harmless_text)
{
	static const char *const cases[][2] = {
		{ "a \"b\" <c> \\", "a \"b\" <c> \\" },
		{ "\033[2J\n\t\x7f", "?[2J???" },
		{ "caf\xc3\xa9 \xe6\x97\xa5", "caf\xc3\xa9 \xe6\x97\xa5" },
		{ "\xff\xc0\x80x\xe6\x97", "???x??" },
		{ "\xc2\x9b|\xe2\x80\xae|\xe2\x80\xa8|\xed\xa0\x80|\xef\xbb\xbf",
		  "??|???|???|???|???" },
	};
	char out[64];

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		text_clean(out, cases[i][0], strlen(cases[i][0]));
		ck_assert_str_eq(out, cases[i][1]);
	}
	text_clean(out, "ab\0cd", 5);
	ck_assert_str_eq(out, "ab");
	text_clean(out, "a\xc3\xa9", 2);
	ck_assert_str_eq(out, "a?");
}
END_TEST

/* Through a pipe, which has no size. */
static int read_bytes(const char *bytes, size_t size, size_t limit, char **text, struct error *err)
{
	int ends[2];
	size_t length = 0;

	ck_assert_int_eq(pipe(ends), 0);
	ck_assert_int_eq(write(ends[1], bytes, size), size);
	close(ends[1]);

	g_autofree char *path = g_strdup_printf("/dev/fd/%d", ends[0]);
	int result = text_read_file(path, limit, text, &length, err);

	close(ends[0]);
	ck_assert(result || length == strlen(*text));
	return result;
}

START_TEST(files_read_as_people_save_them)
{
	static const char saved[] = "\xef\xbb\xbfone\r\ntwo\r\r\nthree\rf\xe9our\n";
	g_autofree char *text = NULL, *long_text = NULL, *late = g_strnfill(1000, 'x');

	ck_assert_int_eq(read_bytes(saved, strlen(saved), 100, &text, NULL), 0);
	ck_assert_str_eq(text, "one\ntwo\nthree\nf?our\n");
	late[700] = '\xff';
	ck_assert_int_eq(read_bytes(late, 1000, 1000, &long_text, NULL), 0);
	late[700] = '?';
	ck_assert_str_eq(long_text, late);
}
END_TEST

START_TEST(unreadable_files_are_refused_with_the_cause)
{
	struct error err;
	char *text = NULL;

	ck_assert_int_eq(read_bytes("\xff\xfex\0", 4, 100, &text, &err), -EILSEQ);
	ck_assert_contains(err.text, "UTF-16");
	ck_assert_int_eq(read_bytes("12345", 5, 4, &text, &err), -EFBIG);
	ck_assert_int_eq(text_read_file("/dev/zero", 1 << 20, &text, NULL, &err), -EFBIG);
	ck_assert_int_eq(text_read_file("/", 1 << 20, &text, NULL, &err), -EISDIR);
	ck_assert_int_eq(text_read_file("/no/such", 1, &text, NULL, &err), -ENOENT);
	ck_assert_contains(err.text, "/no/such");
	ck_assert_ptr_null(text);
}
END_TEST

START_TEST(guids_have_three_spellings)
{
	static const char *const good[] = { "0x2C90300000010", "0002c90300000010",
					    "0002:c903:0000:0010", "00:02:c9:03:00:00:00:10" };
	static const char *const bad[] = { "",	  "0x",	 "12",	 "0x12g", "0x00000000000000001",
					   "12:", ":12", "1::2", " 0x1" };
	uint64_t guid;

	for (size_t i = 0; i < G_N_ELEMENTS(good); i++)
		ck_assert_msg(text_parse_guid(good[i], &guid) && guid == 0x2c90300000010, "%s",
			      good[i]);
	for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
		ck_assert_msg(!text_parse_guid(bad[i], &guid), "%s", bad[i]);
}
END_TEST

SUITE("text", cleaning_leaves_only_harmless_text, files_read_as_people_save_them,
      unreadable_files_are_refused_with_the_cause, guids_have_three_spellings)
