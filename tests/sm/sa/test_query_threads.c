#include <errno.h>

#include "sm/core/json.h"
#include "sm/sa/query/report.h"
#include "tests/support/sa_rig.h"
#include "tests/support/suite.h"

struct asking {
	struct sa_client client;
	struct name_map *map;
	struct error err;
	int failure;
	GString *text; /* the rows, or else the records, as compact JSON */
	unsigned count;
};

/* `words` is the kind and its filters, with '|' between. */
static const char *run(struct asking *asking, bool rows, const char *words)
{
	g_auto(GStrv) list = g_strsplit(words, "|", 0);
	struct sa_table table;
	struct report report = { query_kind(*list), asking->client.dialect, &table,
				 directory_new(&asking->client, asking->map) };

	asking->failure = query_run(&asking->client, report.directory, report.kind, list + 1,
				    &table, &asking->err);
	asking->count = table.count;
	g_string_assign(asking->text, asking->failure ? asking->err.text : "");
	for (unsigned at = 0; at < table.count; at++) {
		json_auto_t *value = (rows ? report_rows : report_record)(&report, at);
		char *line = json_dumps(value, JSON_COMPACT | JSON_REAL_PRECISION(6));

		g_string_append(asking->text, line);
		free(line);
	}
	g_free(table.records);
	directory_free(report.directory);
	return asking->text->str;
}

static unsigned count(struct asking *asking, const char *words)
{
	const char *text = run(asking, false, words);

	ck_assert_msg(!asking->failure, "%s: %s", words, text);
	return asking->count;
}

static void assert_says(struct asking *asking, bool rows, const char *words, const char *part)
{
	const char *text = run(asking, rows, words);

	ck_assert_contains(text, part);
}

static struct sa_rig *start(struct asking *asking, const char *topology, enum dialect dialect,
			    const char *policy)
{
	struct sa_rig *rig = sa_rig_new(topology, dialect, policy);

	for (unsigned host = 1; host < 4; host++)
		sa_rig_ask(rig, host, SET, SA_MEMBER, "mgid=%s port_gid=%s join_state=9",
			   dialect ? "ff12:401b:8001::ffff:ffff" : RIG_BROADCAST,
			   sa_rig_gid(rig, host));
	sa_rig_ask(rig, 2, SET, SA_SERVICE, "service_id=7 gid=%s service_name=a\"b\033",
		   sa_rig_gid(rig, 2));
	*asking = (struct asking){ .client = sa_rig_connect(rig, 0), .text = g_string_new(NULL) };
	return rig;
}

static void finish(struct asking *asking, struct sa_rig *rig)
{
	g_string_free(asking->text, true);
	shared_release(asking->map);
	sa_rig_free(rig);
}

START_TEST(both_dialects_read_alike)
{
	for (enum dialect dialect = 0; dialect < DIALECT_COUNT; dialect++) {
		struct asking asking;
		struct sa_rig *rig = start(&asking, "fattree2:4", dialect, NULL);

		asking.client.key = 1;
		for (const struct query_kind *kind = query_kinds; kind->name; kind++) {
			run(&asking, true, kind->name);
			ck_assert_msg(!asking.failure || asking.failure == -ENOTSUP ||
					      kind->type == SA_MULTIPATH,
				      "%s: %s", kind->name, asking.text->str);
		}
		assert_says(&asking, true, "nodes|leaf1", "\"name\":\"leaf1\"");
		assert_says(&asking, false, "port|leaf1[3]", "\"rate_gbps\":100.0");
		assert_says(&asking, false, "link|node00003", "\"to_name\":\"leaf1\"");
		assert_says(&asking, false, "path|node00005",
			    "\"mtu_bytes\":4096,\"rate_gbps\":100.0");
		assert_says(&asking, false, "member|node00002",
			    "\"join_state\":[\"full\",\"send_only_full\"]");
		assert_says(&asking, false, "service", "\"service_name\":\"a\\\"b?\"");
		assert_says(&asking, true, "sm", "\"priority\":3,\"state\":\"master\"");
		assert_says(&asking, false, "lft|leaf1", "{\"name\":\"leaf1\"");
		assert_says(&asking, true, "mft|leaf1",
			    dialect ? "\"mlid\":\"0xc010\",\"ports\":[112,113,117,120]" :
				      "\"mlid\":\"0xc040\",\"ports\":[16,17,21,24]");
		assert_says(&asking, true, "vlarb|leaf1",
			    "\"entries\":[{\"vl\":1,\"weight\":35}]}");
		ck_assert_uint_eq(count(&asking, "switches"), 6);
		ck_assert_uint_eq(count(&asking, "port|leaf1"), 5);
		ck_assert_uint_eq(count(&asking, "port|state=down"), 0);
		ck_assert_uint_eq(count(&asking, "node|type=host"), 8);
		ck_assert_uint_eq(count(&asking, "link|leaf1|spine0"), 1);
		ck_assert_uint_eq(count(&asking, "path"), 14);
		ck_assert_uint_eq(
			count(&asking, "multipath|node00001,node00002|node00003,node00004"), 4);
		ck_assert_uint_eq(count(&asking, "group"), 1);
		ck_assert_uint_eq(count(&asking, "member"), 3);
		ck_assert_uint_eq(count(&asking, "service|node00001"), 0);
		finish(&asking, rig);
	}
}
END_TEST

START_TEST(a_node_may_be_named_in_any_way)
{
	struct asking asking;
	struct sa_rig *rig = start(&asking, "fattree2:16", DIALECT_INFINIBAND, "subnet: {lmc: 2}");
	const struct port *host = sa_rig_host(rig, 70);
	g_autofree char *all = g_strdup_printf(
		"node00070 mlx5_0,NODE00070,node00070[1],%u,%u,%#" PRIx64 ",%#" PRIx64 ",%s",
		host->lid, host->lid + 3, host->guid, rig->fabric->nodes[70].guid,
		sa_rig_gid(rig, 70));
	g_auto(GStrv) names = g_strsplit(all, ",", 0);
	g_autofree char *map =
		g_strdup_printf("%#" PRIx64 " \"login\"\n", rig->fabric->nodes[70].guid);

	for (char **name = names; *name; name++) {
		g_autofree char *words = g_strconcat("node|", *name, NULL);

		assert_says(&asking, true, words, "[{\"name\":\"node00070 mlx5_0\"");
		ck_assert_uint_eq(asking.count, 1);
	}
	ck_assert_ptr_null(strstr(run(&asking, true, "link"), "null"));
	ck_assert_uint_eq(count(&asking, "node|node000[08-11],leaf0"), 5);
	ck_assert_uint_eq(count(&asking, "link|leaf1[1],leaf0"), 1 + count(&asking, "link|leaf0"));
	asking.map = name_map_parse(map);
	assert_says(&asking, true, "link|login", "[{\"name\":\"login\"");
	finish(&asking, rig);
}
END_TEST

START_TEST(a_refusal_says_what_to_do)
{
	static const struct {
		const char *words, *text;
		int failure;
	} cases[] = {
		{ "node|nobody", "no node is called \"nobody\"", -ENOENT },
		{ "node|", "no node is called", -ENOENT },
		{ "node|leaf0|leaf1", "one node too many", -EDOM },
		{ "node|colour=red", "it has lid, ", -EDOM },
		{ "node|ports=256", "a number from 0 to 255", -EDOM },
		{ "path|mtu_bytes=1500", "an MTU in bytes", -EDOM },
		{ "service|service_key=0x12", "two hex digits", -EDOM },
		{ "group|leaf0", "belongs to no node", -EDOM },
		{ "member", "add --trusted", -EDOM },
		{ "pkey", "add --trusted", -EPROTO },
		{ "multipath|leaf0", "two lists", -EDOM },
		{ "fabric", "InfiniBand has no fabric records", -ENOTSUP },
		{ "port", "add a filter", -EPROTO },
	};
	struct asking asking;
	struct sa_rig *rig =
		start(&asking, "fattree2:4", DIALECT_INFINIBAND, "sa: {reply_size: 2KiB}");

	for (size_t at = 0; at < G_N_ELEMENTS(cases); at++) {
		assert_says(&asking, false, cases[at].words, cases[at].text);
		ck_assert_int_eq(asking.failure, cases[at].failure);
	}
	ck_assert_ptr_null(query_kind("nod"));
	asking.client.sm_lid = 99;
	assert_says(&asking, false, "node", "the SA at LID 99 does not answer");
	finish(&asking, rig);
}
END_TEST

SUITE("query", both_dialects_read_alike, a_node_may_be_named_in_any_way, a_refusal_says_what_to_do)
