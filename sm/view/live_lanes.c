#include "sm/view/live_lanes.h"

enum { PATHS_FOR_EACH_PAIR = 127 };

struct inquiry {
	const struct sa_client *client;
	const struct fabric *fabric;
	struct lane_dump *lanes;
	bool *heard_of; /* by destination LID */
	struct error *err;
};

static int ask_about(const struct inquiry *inquiry, enum sa_record type, lid_t lid,
		     struct sa_table *table)
{
	struct sa_question question;

	*table = (struct sa_table){ 0 };
	if (!lid || !sa_question_init(&question, inquiry->client->dialect, type))
		return 0;
	sa_question_put(&question, "lid", lid);
	if (type == SA_PATH)
		sa_question_put(&question, "path_count", PATHS_FOR_EACH_PAIR);
	return sa_client_ask(inquiry->client, &question, table, inquiry->err);
}

/* A sender that the SA does not tell us about is taken to use the first SL seen for that LID. */
static void add_paths(const struct inquiry *inquiry, const struct sa_table *paths, lid_t from)
{
	for (unsigned i = 0; i < paths->count; i++) {
		const uint8_t *record = sa_table_record(paths, i);
		lid_t to = field_get(record, PATH_DLID);
		unsigned sl = field_get(record, PATH_SL);

		lane_dump_add_level(inquiry->lanes, from, to, sl);
		if (!inquiry->heard_of[to])
			lane_dump_add_level(inquiry->lanes, 0, to, sl);
		inquiry->heard_of[to] = true;
	}
}

static int ask_paths(const struct inquiry *inquiry, node_id node, bool sampled)
{
	const struct fabric *fabric = inquiry->fabric;
	struct sa_table paths = { 0 };
	int result = 0;

	for (unsigned number = 0; !result && number <= fabric->nodes[node].port_count; number++) {
		port_id port = port_id_of(fabric, node, number);
		port_id sender = number ? fabric->ports[port].peer : port;

		if (sender == NO_PORT || !port_is_addressable(fabric, sender) ||
		    !fabric->ports[sender].lid)
			continue;
		if (!sampled || !paths.count) {
			g_free(paths.records);
			result = ask_about(inquiry, SA_PATH, fabric->ports[sender].lid, &paths);
		}
		if (!result)
			add_paths(inquiry, &paths, fabric->ports[sender].lid);
		if (!number)
			paths.count = 0;
	}
	g_free(paths.records);
	return result;
}

/* Omni-Path has no such record; its SLs are then taken for lanes. */
static int ask_maps(const struct inquiry *inquiry, node_id node)
{
	struct sa_table maps;
	int result = ask_about(inquiry, SA_SL_TO_VL, port_of(inquiry->fabric, node, 0)->lid, &maps);

	for (unsigned i = 0; !result && i < maps.count; i++) {
		const uint8_t *record = sa_table_record(&maps, i);
		unsigned in = sa_get(maps.layout, record, "in_port"),
			 out = sa_get(maps.layout, record, "port");

		if (MAX(in, out) <= inquiry->fabric->nodes[node].port_count)
			lane_dump_add_map(inquiry->lanes, node, in, out,
					  sa_bytes(maps.layout, record, "vls"));
	}
	g_free(maps.records);
	return result;
}

int live_lanes_ask(const struct sa_client *client, const struct fabric *fabric,
		   struct lane_dump *lanes, bool *sampled, struct error *err)
{
	struct fabric_size size = fabric_size(fabric);
	g_autofree bool *heard_of = g_new0(bool, LID_PERMISSIVE + 1);
	struct inquiry inquiry = { client, fabric, lanes, heard_of, err };
	int result = 0;

	*sampled = size.switches + size.host_ports > LIVE_LANES_SENDERS_MAX;
	for (node_id node = 0; !result && node < fabric->node_count; node++)
		if (node_is_switch(&fabric->nodes[node]) && !fabric->nodes[node].absent)
			result = ask_paths(&inquiry, node, *sampled) ?: ask_maps(&inquiry, node);
	return result;
}
