/* A twin's file, as it may arrive. */
#include <glib/gstdio.h>
#include <infiniband/umad_sm.h>
#include <unistd.h>

#include "ib/twin/twin.h"
#include "tests/support/suite.h"
#include "tests/support/testbed.h"

#define HEADER "maism twin 1 infiniband\n"
#define NODES HEADER "node a1 1 1\nget 1 10 0 686f7374\nnode b2 2 4\n"
#define SOUND NODES "cable 3 a1 1\nfail 0 12 0 ffff\nend 2\n"

static struct error err;

static char *scratch_file(const char *bytes, ssize_t size)
{
	g_autofree char *folder = g_dir_make_tmp("maism-XXXXXX", NULL);
	char *path = g_build_filename(folder, "twin", NULL);

	ck_assert(
		g_file_set_contents_full(path, bytes, size, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
	return path;
}

static void discard(char *path)
{
	g_autofree char *folder = g_path_get_dirname(path);

	remove_tree(folder);
	g_free(path);
}

static struct twin *load(const char *bytes, ssize_t size)
{
	char *path = scratch_file(bytes, size);
	struct twin *twin = NULL;

	ck_assert(twin_load(path, &twin, &err) || twin_is_file(path));
	discard(path);
	return twin;
}

START_TEST(it_reads_as_an_editor_may_have_saved_it)
{
	struct twin *twin = load("\xef\xbb\xbf# from the site\r\n\r\nMAISM twin 1 InfiniBand\r\n"
				 "node A1 1 1 # host\r\n get\t1 10 0 686F7374 \r\nnode b2 2 4\r\n"
				 "cable 3 a1 1\r\nend 1",
				 -1);

	ck_assert_msg(twin, "%s", err.text);
	ck_assert_str_eq(twin->fabric->nodes[0].description, "host");
	ck_assert_uint_eq(port_of(twin->fabric, 0, 1)->peer, port_id_of(twin->fabric, 1, 3));
	twin_free(twin);
}
END_TEST

START_TEST(each_fault_is_named_with_its_line)
{
	static const char *const cases[][2] = {
		{ "", "cut short" },
		{ "Switch 4 \"s\"\n", "no twin from" },
		{ "maism twin 2 infiniband\n", "version 2" },
		{ "maism twin 1 ethernet\n", ":1: the twin is damaged: it names no dialect" },
		{ HEADER "end 0\n", "no node" },
		{ HEADER "get 1 10 0 00\n", ":2: the twin is damaged: an answer needs a port" },
		{ NODES, "cut short" },
		{ NODES "end 2\n", "counts other answers than it holds, which would be \"end 1\"" },
		{ NODES "get 1 16 0 ffff\nget 2 16 0 ffff\nfail 1 16 0 1c\nend 4\n",
		  "00b2 has two answers for port 1, attribute 16 and modifier 0" },
		{ NODES "node a1 1 1\n", "earlier node has this GUID" },
		{ NODES "node c3 1 ff\n", "a node needs" },
		{ NODES "node 100000000000000c3 1 1\n", "a node needs" },
		{ NODES "cable 5 a1 1\n", "ends at no port" },
		{ NODES "cable 0 a1 1\n", "ends at no port" },
		{ NODES "cable 1 c3 1\n", "ends at no port" },
		{ NODES "cable 1 a1 1\ncable 2 a1 1\n", ":6: the twin is damaged: a port has two" },
		{ NODES "get 0 99 0 00\n", "no twin holds this attribute" },
		{ NODES "get 0 17 0 000000000000000000\n", "does not fit" },
		{ NODES "get 0 17 0 0g\n", "does not fit" },
		{ NODES "get 0 17 0 00 00\n", "a word too many" },
		{ NODES "set 0 17 0 00\n", "no line starts so" },
		{ SOUND SOUND, "goes on after its end" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		ck_assert_msg(!load(cases[i][0], -1), "%s", cases[i][0]);
		ck_assert_contains(err.text, cases[i][1]);
	}
	ck_assert(!load(NODES "end 1\0\n", sizeof(NODES) + 6));
	ck_assert_contains(err.text, "not text");
}
END_TEST

START_TEST(no_cut_or_changed_byte_of_a_saved_file_goes_unseen)
{
	enum { GZIP_HEADER_SIZE = 10 };
	struct twin *twin = load(SOUND, -1);
	char *path = scratch_file("old", -1);
	g_autofree char *bytes = NULL;
	size_t size;

	ck_assert(!twin_save(twin, path, &err) && g_file_get_contents(path, &bytes, &size, NULL));
	twin_free(twin);
	discard(path);
	twin = load(bytes, size);
	ck_assert_uint_eq(
		twin_find(twin, port_id_of(twin->fabric, 1, 0), UMAD_SM_ATTR_SWITCH_INFO, 0)
			->status,
		ANSWER_SILENT);
	twin_free(twin);
	for (size_t at = GZIP_HEADER_SIZE; at < size; at++) {
		ck_assert(!load(bytes, at));
		ck_assert_contains(err.text, "cut short");
		bytes[at] ^= 1;
		ck_assert_msg(!load(bytes, size), "byte %zu", at);
		bytes[at] ^= 1;
	}
}
END_TEST

START_TEST(what_is_too_large_is_refused)
{
	static const char *const cases[][2] = { { "1 1", "65536 nodes" },
						{ "1 fe", "1048576 ports" },
						{ "2 fe", "pairs of ports" } };
	char *path = scratch_file(SOUND, -1);
	struct twin *twin;

	ck_assert(!truncate(path, TWIN_BYTES_MAX + 1L) && twin_load(path, &twin, &err));
	ck_assert_contains(err.text, "limit of 1073741824 bytes");
	discard(path);
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(GString) text = g_string_new(HEADER);

		for (unsigned guid = 1; guid <= TWIN_NODES_MAX + 1; guid++)
			g_string_append_printf(text, "node %x %s\n", guid, cases[i][0]);
		ck_assert(!load(text->str, -1));
		ck_assert_contains(err.text, cases[i][1]);
	}
}
END_TEST

START_TEST(only_a_regular_file_is_replaced)
{
	char *path = scratch_file("", 0);
	g_autofree char *folder = g_path_get_dirname(path);
	g_autofree char *below = g_build_filename(folder, "missing", "twin", NULL);

	ck_assert(twin_check_place(folder, &err));
	ck_assert_contains(err.text, "no regular file");
	ck_assert(twin_check_place(below, &err));
	ck_assert_contains(err.text, "No such file");
	discard(path);
}
END_TEST

SUITE("twin file", it_reads_as_an_editor_may_have_saved_it, each_fault_is_named_with_its_line,
      no_cut_or_changed_byte_of_a_saved_file_goes_unseen, what_is_too_large_is_refused,
      only_a_regular_file_is_replaced)
