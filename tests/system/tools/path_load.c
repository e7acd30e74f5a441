/*
 * path_load QUERIES WINDOW LID...: asks the SA for paths between random pairs of the LIDs, with
 * WINDOW requests in flight. Prints answers a second, and the longest wait in seconds.
 */
#include <stdlib.h>

#include "ib/base/time.h"
#include "sm/sa/query/client.h"

static lid_t any_lid(GRand *random, char **lids, unsigned count)
{
	return strtoul(lids[g_rand_int_range(random, 0, count)], NULL, 10);
}

static bool ask(const struct sa_client *client, lid_t from, lid_t to, uint64_t *asked_at)
{
	Mai_t mad;
	uint8_t *record = mad.data + SA_HEADER_SIZE;

	memset(&mad, 0, offsetof(Mai_t, data) + IB_MAD_PAYLOAD_SIZE);
	mad.active = MAI_ACT_BASE | MAI_ACT_ADDRINFO | MAI_ACT_DATA;
	mad.addrInfo = (MaiAddrInfo_t){ .dlid = client->sm_lid, .sl = client->sm_sl };
	mad.base = (Mad_t){ UMAD_BASE_VERSION, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION,
			    UMAD_METHOD_GET, .aid = UMAD_SA_ATTR_PATH_REC };
	field_put(mad.data, SA_COMPONENTS, SA_BIT(ASKS_SLID) | SA_BIT(ASKS_DLID));
	field_put(record, PATH_SLID, from);
	field_put(record, PATH_DLID, to);
	uint64_t now = mai_now(client->channel);
	bool sent = mai_request(client->channel, &mad, SECONDS(20), 0) == VSTATUS_OK;

	asked_at[(uint16_t)mad.base.tid] = now;
	return sent;
}

static int load(const struct sa_client *client, unsigned queries, unsigned window, char **lids,
		unsigned count)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	uint64_t asked_at[UINT16_MAX + 1] = { 0 }; /* by TID */
	uint64_t start = mai_now(client->channel), longest = 0;
	Mai_t answer;

	for (unsigned sent = 0, done = 0; done < queries; done++) {
		for (; sent < MIN(queries, done + window); sent++)
			if (!ask(client, any_lid(random, lids, count), any_lid(random, lids, count),
				 asked_at))
				return fprintf(stderr, "cannot send query %u\n", sent);
		if (mai_recv(client->channel, &answer, SECONDS(30)) ||
		    answer.type == MAI_TYPE_ERROR || answer.base.status)
			return fprintf(stderr, "no path came after %u\n", done);
		longest = MAX(longest, answer.intime - asked_at[(uint16_t)answer.base.tid]);
	}
	printf("%.0f %.6f\n", queries * 1e6 / (mai_now(client->channel) - start), longest / 1e6);
	return 0;
}

int main(int argc, char **argv)
{
	struct sa_client client;
	MaiPortInfo_t info;
	struct error err = { "usage: path_load QUERIES WINDOW LID..." };

	mai_init();
	bool failed = argc < 4 ||
		      mai_attach(&(MaiPortSpec_t){ 0 }, &info, err.text, sizeof(err.text)) ||
		      sa_client_open(&info, &client, &err);

	if (failed)
		fprintf(stderr, "%s\n", err.text);
	else
		failed = load(&client, strtoul(argv[1], NULL, 0), strtoul(argv[2], NULL, 0),
			      argv + 3, argc - 3);
	mai_shut_down();
	return failed;
}
