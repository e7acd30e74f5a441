/*
 * `maism query` against an SA that says anything. Two bytes choose the dialect and the kind, and a
 * line holds the filters, with '|' between. The rest answers every request, from the RMPP header
 * on.
 */
#include "sm/sa/query/report.h"
#include "tests/support/puppet.h"

struct liar {
	struct hw_ops ops;
	struct puppet *puppet;
	const uint8_t *answer;
	size_t size;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int answer(struct hw_port *port, const struct hw_mad *mads, size_t count G_GNUC_UNUSED)
{
	const struct liar *liar = (const struct liar *)port->backend->ops;
	g_autofree uint8_t *packet =
		g_malloc0(MAD_BASEHDR_SIZE + MAX(liar->size, SA_HEADER_SIZE / 2));
	struct hw_mad reply = { packet, MAD_BASEHDR_SIZE + MAX(liar->size, SA_HEADER_SIZE / 2),
				.address = mads->address };

	memcpy(packet, mads->data, MAD_BASEHDR_SIZE);
	memcpy(packet + MAD_BASEHDR_SIZE, liar->answer, liar->size);
	packet[offsetof(struct umad_hdr, method)] |= UMAD_METHOD_RESP_MASK;
	rmpp_start_transfer(packet + MAD_BASEHDR_SIZE);
	puppet_deliver_mad(liar->puppet, &reply);
	return 1;
}

static void ask(const struct sa_client *client, const struct query_kind *kind, char **filters)
{
	struct sa_table table;
	struct report report = { kind, client->dialect, &table, directory_new(client, NULL) };
	struct error err;

	if (!query_run(client, report.directory, kind, filters, &table, &err))
		for (unsigned at = 0; at < MIN(table.count, 4); at++) {
			json_auto_t *record = report_record(&report, at),
				    *rows = report_rows(&report, at);

			g_assert(json_object_size(record) && json_is_array(rows));
		}
	g_free(table.records);
	directory_free(report.directory);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const uint8_t *end = size > 2 ? memchr(data + 2, '\n', size - 2) : NULL;
	unsigned kinds = 1;

	if (!end)
		return 0;
	g_autofree char *line = g_strndup((const char *)data + 2, end - data - 2);
	g_auto(GStrv) filters = g_strsplit(line, "|", 0);
	struct puppet *puppet = puppet_new();
	struct liar liar = { *puppet->backend.ops, puppet, end + 1, data + size - end - 1 };
	struct sa_client client = { .dialect = data[0] % DIALECT_COUNT,
				    .own_lid = 2,
				    .sm_lid = 1,
				    .key = 1,
				    .timeout = 3 };
	MaiPortInfo_t info;

	while (query_kinds[kinds].name)
		kinds++;
	liar.ops.post = answer;
	puppet->backend.ops = &liar.ops;
	puppet->ports[0].dialect = client.dialect;
	mai_init();
	if (mai_attach(&(MaiPortSpec_t){ .backend = &puppet->backend, .port = 1 }, &info, NULL,
		       0) ||
	    mai_open(MAI_GSI_QP, info.dev, info.port, &client.channel))
		abort();
	ask(&client, &query_kinds[data[1] % kinds], filters);
	mai_shut_down();
	puppet_free(puppet);
	return 0;
}
