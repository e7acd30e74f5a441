#include <arpa/inet.h>
#include <glib.h>
#include <inttypes.h>
#include <unistd.h>

#include "ib/base/text.h"
#include "sm/core/json.h"
#include "sm/daemon/exporter.h"
#include "sm/daemon/protocol.h"
#include "sm/pm/scrape.h"
#include "tests/support/pm_rig.h"
#include "tests/support/suite.h"
#include "tests/support/testbed.h"

static char *scrape_in_pieces(struct pm_rig *rig, size_t size)
{
	struct scrape *scrape = scrape_new(&rig->subnet);
	GString *text = g_string_new(NULL);

	while (scrape_write(scrape, text, text->len + size))
		;
	scrape_free(scrape);
	return g_string_free(text, FALSE);
}

START_TEST(a_port_has_labels_and_bytes)
{
	for (enum dialect dialect = 0; dialect < DIALECT_COUNT; dialect++) {
		struct pm_rig *rig = pm_rig_new("fattree2:4", dialect, "");
		port_id port = pm_rig_port(rig, "leaf1[3]");
		g_autofree char *early = scrape_in_pieces(rig, 1), *text = NULL;
		g_autofree char *line = g_strdup_printf(
			"\nmaism_port_xmit_bytes_total{guid=\"0x%016" PRIx64
			"\",port=\"3\",name=\"leaf1\"} %d\n",
			node_of(rig->fabric, port)->guid, dialect == DIALECT_OMNIPATH ? 800 : 400);

		ck_assert_str_eq(early, "");
		rig->counters[port][COUNTER_XMIT_DATA] = 100;
		pm_rig_poll(rig);
		text = scrape_in_pieces(rig, 1 << 20);
		ck_assert(strstr(text, line));
		ck_assert(!strstr(text, "\nmaism_port_link_quality") ==
			  (dialect != DIALECT_OMNIPATH));
		pm_rig_free(rig);
	}
}
END_TEST

static void keep_result(void *place, json_t *answer)
{
	*(json_t **)place = protocol_result(answer, NULL);
	json_decref(answer);
}

static json_t *page_from(struct pm_rig *rig, struct exporter *exporter, json_int_t from)
{
	json_t *page = NULL;

	exporter_commands->run(
		&rig->subnet, exporter,
		control_call_new(json_pack("{sI}", "from", from), keep_result, &page));
	return page;
}

START_TEST(pieces_and_pages_make_the_same_text)
{
	struct pm_rig *rig = pm_rig_new("fattree2:16", DIALECT_OMNIPATH, "");
	g_autofree char *whole = NULL, *pieces = NULL;
	g_autoptr(GString) paged = g_string_new(NULL);
	struct exporter exporter = { 0 };
	json_int_t from = 0;
	unsigned pages = 0;

	pm_rig_poll(rig);
	whole = scrape_in_pieces(rig, 1 << 30);
	pieces = scrape_in_pieces(rig, 1);
	ck_assert(!strcmp(whole, pieces));
	do {
		json_auto_t *page = page_from(rig, &exporter, from);

		g_string_append(paged, json_text_at(page, "body"));
		from = json_integer_at(page, "next");
		pages++;
		/* A poll in between changes nothing in the pages that follow. */
		rig->counters[pm_rig_port(rig, "leaf1[3]")][COUNTER_UNCORRECTABLE_ERRORS]++;
		pm_rig_poll(rig);
	} while (from);
	ck_assert_uint_gt(pages, 1);
	ck_assert(!strcmp(whole, strstr(paged->str, "# HELP maism_port_")));
	ck_assert(strstr(paged->str, "\nmaism_pm_polls_total 1\n"));
	ck_assert(strstr(paged->str, "maism_mai_queued{manager=\"pm\",channel=\"0\"} 0\n"));
	json_decref(page_from(rig, &exporter, -1));
	json_decref(page_from(rig, &exporter, UINT32_MAX));
	exporter_stop(&exporter);
	pm_rig_free(rig);
}
END_TEST

START_TEST(a_hostile_name_stays_inside_its_label)
{
	static const char hostile[] = "a\"} 1\nevil{x=\"\\<b>\033[2J\xff";
	struct pm_rig *rig = pm_rig_new("fattree2:4", DIALECT_INFINIBAND, "");
	port_id port = pm_rig_port(rig, "leaf1[3]");
	g_autofree char *text = NULL;

	text_clean(node_of(rig->fabric, port)->description, hostile, sizeof(hostile));
	pm_rig_publish(rig);
	pm_rig_poll(rig);
	rig->counters[port][COUNTER_SYMBOL_ERRORS] = 100000;
	pm_rig_poll(rig);
	text = scrape_in_pieces(rig, 1 << 20);
	ck_assert(strstr(text, ",name=\"a\\\"} 1?evil{x=\\\"\\\\<b>?[2J?\"} 100000\n"));
	ck_assert(strstr(text, ",peer_name=\"a\\\"} 1?evil"));
	ck_assert(strstr(text, ",finding=\"symbol_errors\"} 1\n"));
	pm_rig_free(rig);
}
END_TEST

/* A socket that holds a free port of the loopback address. */
static int hold_port(struct sockaddr_in *address)
{
	int holder = socket(AF_INET, SOCK_STREAM, 0);
	socklen_t size = sizeof(*address);

	*address = (struct sockaddr_in){ .sin_family = AF_INET,
					 .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	ck_assert_int_eq(bind(holder, (struct sockaddr *)address, size), 0);
	ck_assert_int_eq(getsockname(holder, (struct sockaddr *)address, &size), 0);
	return holder;
}

static void assert_reply(const struct sockaddr_in *address, const char *request, const char *part)
{
	g_autoptr(GString) reply = g_string_new(NULL);
	int client = socket(AF_INET, SOCK_STREAM, 0);
	char chunk[4096];
	ssize_t size;

	ck_assert_int_eq(connect(client, (const struct sockaddr *)address, sizeof(*address)), 0);
	dprintf(client, "%s HTTP/1.0\r\n\r\n", request);
	while ((size = read(client, chunk, sizeof(chunk))) > 0)
		g_string_append_len(reply, chunk, size);
	close(client);
	ck_assert_msg(strstr(reply->str, part), "%s gave %.200s", request, reply->str);
}

START_TEST(http_follows_the_policy_and_waits_for_its_port)
{
	struct sockaddr_in address;
	int holder = hold_port(&address);
	g_autofree char *policy =
		g_strdup_printf("metrics: {listen: '127.0.0.1:%d'}", ntohs(address.sin_port));
	struct testbed *bed = testbed_new("fattree2:4", NULL);
	struct testbed_daemon *master =
		testbed_start(bed, &(struct testbed_options){ .policy = policy });
	g_autofree char *without_pm = g_strconcat(policy, "\npm: {enabled: false}", NULL);

	ck_assert(testbed_settle(bed));
	ck_assert_uint_eq(testbed_count_events(master, "metrics_listen", "already in use"), 1);
	close(holder);
	testbed_run_for(bed, SECONDS(11));
	ck_assert(!testbed_has_problem(master, "metrics_listen"));
	assert_reply(&address, "GET /metrics", "# TYPE maism_port_finding gauge\n");
	assert_reply(&address, "GET /", " 404 ");
	assert_reply(&address, "DELETE /metrics", " 405 ");

	json_decref(testbed_reload(master, without_pm, NULL));
	testbed_run_for(bed, SECONDS(1));
	assert_reply(&address, "GET /metrics", "\nmaism_sweeps_total ");

	json_decref(testbed_reload(master, "pm: {enabled: false}", NULL));
	testbed_run_for(bed, SECONDS(1));
	holder = socket(AF_INET, SOCK_STREAM, 0);
	setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	ck_assert_int_eq(bind(holder, (struct sockaddr *)&address, sizeof(address)), 0);
	close(holder);
	testbed_free(bed);
}
END_TEST

SUITE("scrape", a_port_has_labels_and_bytes, pieces_and_pages_make_the_same_text,
      a_hostile_name_stays_inside_its_label, http_follows_the_policy_and_waits_for_its_port)
